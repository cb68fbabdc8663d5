//! The machine IR of V3D.
//!
//! A job is `[N, 1, 1]` groups of exactly 16 work-items, so each group is one thread with all its lanes live. The chip
//! has every [`Alu`] operation but `V8*`, `FMinAbs` and `FMaxAbs`, and every [`Relation`] but `FlushedLess` and
//! `MagnitudeLess`. Any tests can be joined. `Return` in the main function drains the TMU and ends the thread.

pub use quadrille_mir::{
    Alu, Block, ChipOp, Condition, FuncId, Operand, Operands, Reg, Relation, Sfu, Spread, Terminator, Test,
};
use quadrille_qpu_asm::v3d::tmu;
use smallvec::{SmallVec, smallvec};

pub type Op = quadrille_mir::Op<V3dOp>;
pub type Inst = quadrille_mir::Inst<V3dOp>;
pub type BlockData = quadrille_mir::BlockData<V3dOp>;
pub type Function = quadrille_mir::Function<V3dOp>;
pub type Program = quadrille_mir::Program<V3dOp>;

/// Lanes where an access's `condition` fails touch nothing, and get junk.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum V3dOp {
    /// The group's number in the job. Only in the main function's first block.
    ThreadNumber,
    /// One result for each element. It is issued before any later store, atomic or call.
    ///
    /// An ordered one keeps its place among stores, atomics, fences and barriers, and sees this thread's earlier stores.
    /// Any other reads memory that no earlier store of the launch touched, so it may move up, and goes if it is unused.
    Load { kind: tmu::Type, address: Operand, condition: Option<Condition>, is_ordered: bool },
    /// Four values need two threads a QPU.
    Store { kind: tmu::Type, address: Operand, values: SmallVec<[Operand; 4]>, condition: Option<Condition> },
    /// Gives the old word, and is ordered like a load. A thread switch follows within the block, since threads on one
    /// QPU may be waiting for each other.
    Atomic { access: tmu::Access, address: Operand, operands: SmallVec<[Operand; 2]>, condition: Option<Condition> },
    /// Waits until all earlier accesses are done.
    Fence,
    /// A fence, and then a wait for the rest of the supergroup.
    Barrier,
    /// Points the second uniform stream at lane 0's address.
    UniformSeek(Operand),
    /// Its next word. The seek is in the same block, with no call or yield between.
    UniformRead,
    /// Saves the registers in the thread's frame and ends it. A job that starts at the resume entry goes on from here.
    Yield,
}

/// Lists the operands of a `V3dOp`, by shared or by mutable reference.
macro_rules! operands {
    ($op:expr, $operands:ident) => {{
        let (mut all, condition): (Operands<_>, _) = match $op {
            Self::Load { address, condition, .. } => (smallvec![address], condition),
            Self::Store { address, values, condition, .. } => {
                ([address].into_iter().chain(values).collect(), condition)
            }
            Self::Atomic { address, operands, condition, .. } => {
                ([address].into_iter().chain(operands).collect(), condition)
            }
            Self::UniformSeek(address) => return smallvec![address],
            Self::ThreadNumber | Self::Fence | Self::Barrier | Self::UniformRead | Self::Yield => return smallvec![],
        };
        if let Some(condition) = condition {
            all.extend(condition.$operands());
        }
        all
    }};
}

impl ChipOp for V3dOp {
    fn name(&self) -> String {
        let (name, condition) = match self {
            Self::Load { kind, condition, is_ordered, .. } => {
                (format!("load{}.{}", if *is_ordered { "_ordered" } else { "" }, kind.name()), condition)
            }
            Self::Store { kind, condition, .. } => (format!("store.{}", kind.name()), condition),
            Self::Atomic { access, condition, .. } => (format!("atomic.{}", access.name()), condition),
            Self::ThreadNumber => return "thread_number".into(),
            Self::Fence => return "fence".into(),
            Self::Barrier => return "barrier".into(),
            Self::UniformSeek(_) => return "uniform_seek".into(),
            Self::UniformRead => return "uniform_read".into(),
            Self::Yield => return "yield".into(),
        };
        condition.as_ref().map_or(name.clone(), |condition| format!("{name} if {condition}"))
    }

    fn operands(&self) -> Operands<&Operand> {
        operands!(self, operands)
    }

    fn operands_mut(&mut self) -> Operands<&mut Operand> {
        operands!(self, operands_mut)
    }

    fn has_effect(&self) -> bool {
        !matches!(self, Self::ThreadNumber | Self::Load { is_ordered: false, .. })
    }
}
