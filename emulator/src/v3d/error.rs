//! Why a job stopped.

use quadrille_qpu_asm::v3d::{DecodeError, JobError, hazard};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Fault(Box<Fault>),
    #[error(transparent)]
    Job(#[from] JobError),
    #[error("the job was stopped before it ended")]
    Stopped,
    #[error("a chip has 1 to 4 slices, not {0}")]
    Slices(u8),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("QPU {qpu} (batch {batch}) at {address:#010x}, `{instruction}`: {rule}")]
pub struct Fault {
    pub qpu: usize,
    /// Counted from the start of the job.
    pub batch: u32,
    pub address: u32,
    pub instruction: String,
    pub rule: Rule,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rule {
    #[error(transparent)]
    Hazard(#[from] hazard::Rule),
    #[error(transparent)]
    Encoding(#[from] DecodeError),
    #[error("`{0}` serves graphics, and is not emulated")]
    Graphics(String),
    #[error("{access} at {address:#010x} is outside the memory that the job may use")]
    OutOfBounds { access: &'static str, address: u32 },
    #[error("{access} at {address:#010x} is not aligned")]
    Misaligned { access: &'static str, address: u32 },
    #[error("{0:#04x} does not configure a lookup that is known to work with the data that it was given")]
    BadLookup(u8),
    #[error("the TMU is configured again while bytes of its last configuration are unused")]
    UnusedConfig,
    #[error("more than {0} words are queued for or from the TMU, which would lose data")]
    TmuOverflow(usize),
    #[error("no result is outstanding, so ldtmu would hang")]
    TmuEmpty,
    #[error("ldunifa comes before any write to unifa")]
    NoUnifa,
    #[error("the lanes do not agree on {0}")]
    LanesDiffer(&'static str),
    #[error("the thread switches with no lookup or barrier to wait for")]
    IdleSwitch,
    #[error("the thread {event} with {left}")]
    Untidy { event: &'static str, left: &'static str },
    #[error("deadlock: {arrived} of a supergroup's {batches} batches wait at a barrier that the rest cannot reach")]
    Deadlock { arrived: u32, batches: u32 },
    #[error("no batch has started for so long that Linux would reset the GPU")]
    Watchdog,
}

/// The rule is boxed so that the usual result fits a register.
pub(super) type Checked<T = ()> = Result<T, Box<Rule>>;

#[cold]
pub(super) fn broken<T>(rule: Rule) -> Checked<T> {
    Err(Box::new(rule))
}
