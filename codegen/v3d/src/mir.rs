//! The machine IR of V3D.
//!
//! A job is `[N, 1, 1]` groups of exactly 16 work-items, so each group is one thread with all its lanes live. The chip
//! has every [`Alu`] operation but `V8*`, `FMinAbs` and `FMaxAbs`, and every [`Relation`] but `FlushedLess` and
//! `MagnitudeLess`. Any tests can be joined. `Return` in the main function drains the TMU and ends the thread.

pub use quadrille_mir::{
    Alu, Block, ChipOp, Condition, FromText, FuncId, Operand, Operands, Reg, Relation, Sfu, Spread, Terminator, Test,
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
        match self {
            Self::Load { kind, is_ordered, .. } => {
                format!("load{}.{}", if *is_ordered { "_ordered" } else { "" }, kind.name())
            }
            Self::Store { kind, .. } => format!("store.{}", kind.name()),
            Self::Atomic { access, .. } => format!("atomic.{}", access.name()),
            Self::ThreadNumber => "thread_number".into(),
            Self::Fence => "fence".into(),
            Self::Barrier => "barrier".into(),
            Self::UniformSeek(_) => "uniform_seek".into(),
            Self::UniformRead => "uniform_read".into(),
            Self::Yield => "yield".into(),
        }
    }

    fn condition(&self) -> Option<&Condition> {
        match self {
            Self::Load { condition, .. } | Self::Store { condition, .. } | Self::Atomic { condition, .. } => {
                condition.as_ref()
            }
            _ => None,
        }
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

impl FromText for V3dOp {
    fn from_text(name: &str, operands: &[Operand], condition: Option<Condition>) -> Option<Self> {
        let (name, suffix) = name.split_once('.').unwrap_or((name, ""));
        let kind = tmu::Type::from_name(suffix);
        Some(match (name, operands) {
            ("load" | "load_ordered", &[address]) => {
                Self::Load { kind: kind?, address, condition, is_ordered: name != "load" }
            }
            ("store", &[address, ref values @ ..]) if kind?.elements() == values.len() => {
                Self::Store { kind: kind?, address, values: values.into(), condition }
            }
            ("atomic", &[address, ref operands @ ..]) => {
                Self::Atomic { access: tmu::Access::from_name(suffix)?, address, operands: operands.into(), condition }
            }
            _ if condition.is_some() || !suffix.is_empty() => return None,
            ("uniform_seek", &[address]) => Self::UniformSeek(address),
            (_, []) => {
                let plain = [Self::ThreadNumber, Self::Fence, Self::Barrier, Self::UniformRead, Self::Yield];
                plain.into_iter().find(|op| op.name() == name)?
            }
            _ => return None,
        })
    }
}
