//! The machine IR of the VideoCore IV.
//!
//! A QPU's first two uniforms say where it may spill: its first VPM row, and a RAM address aligned to 64 bytes. The
//! main function finds the stream at the third. A callee may move it.

mod flags;
mod opcodes;

pub use quadrille_mir::{
    Alu, Block, ChipOp, Condition, FromText, FuncId, Operand, Operands, Reg, Relation, Sfu, Spread, Terminator, Test,
};
pub use quadrille_qpu_asm::Flag;
use smallvec::{SmallVec, smallvec};

pub use flags::Chain;
pub use opcodes::{Opcodes, special_function};

pub type Op = quadrille_mir::Op<Vc4Op>;
pub type Inst = quadrille_mir::Inst<Vc4Op>;
pub type BlockData = quadrille_mir::BlockData<Vc4Op>;
pub type Function = quadrille_mir::Function<Vc4Op>;
pub type Program = quadrille_mir::Program<Vc4Op>;

/// All but `TmuLoad` have effects and keep their order, except that the uniform stream is independent of the others.
/// Each is indivisible: no spill code that uses the same unit lands inside it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Vc4Op {
    /// Gathers a word a lane. It may move earlier in its block, but is complete before any later `DmaStore` or call.
    TmuLoad(Operand),
    UniformSeek(Operand),
    /// The next word of the uniform stream. Like a `TmuLoad`, it is complete before any later `DmaStore` or call.
    UniformRead,
    /// Writes a set-up word, then up to four vectors.
    VpmWrite {
        setup: Operand,
        values: SmallVec<[Operand; 4]>,
    },
    /// Writes a set-up word, then reads one vector for each of up to four results.
    VpmRead {
        setup: Operand,
    },
    DmaStore {
        setup: Operand,
        stride: Operand,
        address: Operand,
    },
    DmaStoreWait,
    /// Only while the mutex is held. `pitch` is the extended pitch set-up, if `setup` asks for one.
    DmaLoad {
        setup: Operand,
        pitch: Option<Operand>,
        address: Operand,
    },
    DmaLoadWait,
    /// Whether the mutex is held is the same on every path to an instruction, and it is never held at a call.
    MutexAcquire,
    MutexRelease,
    /// Branches to code outside the program with the return address in [`ROUTINE_LINK`]. That register, the
    /// accumulators, flags, set-up words and uniform stream are lost; all other registers and VPM rows survive.
    /// The routine's last delay slot must leave no hazard behind.
    CallRoutine(Operand),
}

/// The register of file A that holds a routine's return address.
pub const ROUTINE_LINK: u8 = 31;

/// Lists the operands of a `Vc4Op`, by shared or by mutable reference.
macro_rules! operands {
    ($op:expr) => {
        match $op {
            Self::TmuLoad(only) | Self::UniformSeek(only) | Self::VpmRead { setup: only } | Self::CallRoutine(only) => {
                smallvec![only]
            }
            Self::VpmWrite { setup, values } => [setup].into_iter().chain(values).collect(),
            Self::DmaStore { setup, stride, address } => smallvec![setup, stride, address],
            Self::DmaLoad { setup, pitch, address } => [setup, address].into_iter().chain(pitch).collect(),
            Self::UniformRead | Self::DmaStoreWait | Self::DmaLoadWait | Self::MutexAcquire | Self::MutexRelease => {
                SmallVec::new()
            }
        }
    };
}

impl ChipOp for Vc4Op {
    fn name(&self) -> String {
        String::from(match self {
            Self::TmuLoad(_) => "tmu_load",
            Self::UniformSeek(_) => "uniform_seek",
            Self::UniformRead => "uniform_read",
            Self::VpmWrite { .. } => "vpm_write",
            Self::VpmRead { .. } => "vpm_read",
            Self::DmaStore { .. } => "dma_store",
            Self::DmaStoreWait => "dma_store_wait",
            Self::DmaLoad { .. } => "dma_load",
            Self::DmaLoadWait => "dma_load_wait",
            Self::MutexAcquire => "mutex_acquire",
            Self::MutexRelease => "mutex_release",
            Self::CallRoutine(_) => "call_routine",
        })
    }

    fn operands(&self) -> Operands<&Operand> {
        operands!(self)
    }

    fn operands_mut(&mut self) -> Operands<&mut Operand> {
        operands!(self)
    }

    fn has_effect(&self) -> bool {
        !matches!(self, Self::TmuLoad(_))
    }
}

impl FromText for Vc4Op {
    fn from_text(name: &str, operands: &[Operand], condition: Option<Condition>) -> Option<Self> {
        let candidates = match *operands {
            [] => {
                vec![Self::UniformRead, Self::DmaStoreWait, Self::DmaLoadWait, Self::MutexAcquire, Self::MutexRelease]
            }
            [only] => {
                vec![
                    Self::TmuLoad(only),
                    Self::UniformSeek(only),
                    Self::VpmRead { setup: only },
                    Self::CallRoutine(only),
                ]
            }
            [setup, address] => vec![Self::DmaLoad { setup, pitch: None, address }],
            [setup, second, third] => vec![
                Self::DmaStore { setup, stride: second, address: third },
                Self::DmaLoad { setup, address: second, pitch: Some(third) },
            ],
            _ => Vec::new(),
        };
        let write = operands.split_first().map(|(&setup, values)| Self::VpmWrite { setup, values: values.into() });
        candidates.into_iter().chain(write).find(|op| op.name() == name && condition.is_none())
    }
}
