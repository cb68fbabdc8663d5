//! Why a run stopped.

use quadrille_qpu_asm::{DecodeError, hazard};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Fault(Box<Fault>),
    #[error("the launch was stopped before it ended")]
    Stopped,
    #[error("a launch runs 1 to 12 programs, not {0}")]
    Programs(usize),
}

impl Error {
    /// The bus address of the instruction at fault.
    pub fn code_address(&self) -> Option<u32> {
        match self {
            Error::Fault(fault) => Some(fault.address),
            _ => None,
        }
    }

    pub fn rule(&self) -> Option<&Rule> {
        match self {
            Error::Fault(fault) => Some(&fault.rule),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("QPU {qpu} (program {program}) at {address:#010x}, `{instruction}`: {rule}")]
pub struct Fault {
    pub qpu: usize,
    /// The index of its entry in the launch.
    pub program: usize,
    pub address: u32,
    pub instruction: String,
    pub rule: Rule,
}

/// A way to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unit {
    #[error("an instruction fetch")]
    Instruction,
    #[error("a uniform read")]
    Uniform,
    #[error("a TMU load in lane {0}")]
    Tmu(usize),
    #[error("a DMA load")]
    DmaLoad,
    #[error("a DMA store")]
    DmaStore,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rule {
    #[error(transparent)]
    Hazard(#[from] hazard::Rule),
    #[error(transparent)]
    Encoding(#[from] DecodeError),
    #[error("{unit} at {address:#010x} is outside the memory that the launch may use")]
    OutOfBounds { unit: Unit, address: u32 },
    #[error("{unit} at {address:#010x} is not aligned")]
    Misaligned { unit: Unit, address: u32 },
    #[error("more than {} gathers are outstanding on one TMU", hazard::MAX_TMU_REQUESTS)]
    TmuOverflow,
    #[error("no gather is outstanding on this TMU, so the load would hang")]
    TmuEmpty,
    #[error("tmurs cannot change once a TMU has been used")]
    LateNoSwap,
    #[error("{0:#010x} is not a set-up word that is known to work")]
    BadSetup(u32),
    #[error("this program has not written the {0}")]
    MissingSetup(&'static str),
    #[error("a VPM read set-up came before the last one's vectors were all read")]
    VpmReadsQueued,
    #[error("every vector of the VPM read set-up has been read, so this read would hang")]
    VpmEmpty,
    #[error("VPM row {row} is written while a read of it is set up")]
    VpmReadPending { row: u32 },
    #[error("VPM row {row} is in use by a DMA that QPU {owner} has not waited for")]
    VpmInFlight { row: u32, owner: usize },
    #[error("QPU {owner} wrote VPM row {row} and has not since read the VPM or started a DMA store")]
    VpmUnflushed { row: u32, owner: usize },
    #[error("a DMA must stay within the VPM's 64 rows, and each of its rows within one row or 16-word column")]
    DmaShape,
    #[error("a DMA load needs the mutex")]
    UnlockedLoad,
    #[error("the mutex is released by a QPU that does not hold it")]
    MutexNotHeld,
    #[error("the QPU fetches ahead into what is no instruction, and hangs")]
    ReadAhead,
    #[error("the program ends with {0}")]
    UntidyEnd(&'static str),
    #[error("deadlock: {0}")]
    Deadlock(String),
}

/// The rule is boxed so that the usual result fits a register.
pub(crate) type Checked<T = ()> = Result<T, Box<Rule>>;

#[inline(always)]
pub(crate) fn require(holds: bool, rule: impl FnOnce() -> Rule) -> Checked {
    if holds { Ok(()) } else { Err(Box::new(rule())) }
}
