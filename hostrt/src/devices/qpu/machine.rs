//! What boards and emulators have in common.

use std::fmt::Display;
use std::marker::PhantomData;
use std::ops::{Deref, Range};
use std::sync::atomic::AtomicU64;

use quadrille_backend::qpu::{Options, Step};
use quadrille_ir::LaunchFacts;
use quadrille_qpu_asm::{Assumption, Quirks};

use super::{Code, Counts, Gpu, Probe};
use crate::device::{Executable, KernelIr, Mapped};
use crate::{DeviceInfo, Error, Result, Settings};

/// QPUs and the memory that they reach.
pub(crate) trait Machine: Send + Sync {
    fn info(&self) -> &DeviceInfo;

    fn gpu(&self) -> Gpu;

    /// The safest first.
    fn probes(&self) -> Vec<&'static dyn Probe>;

    /// Zeroed memory whose bus address is a multiple of [`BUFFER_ALIGNMENT`](crate::BUFFER_ALIGNMENT). The caller
    /// adds the padding around buffers.
    fn allocate(&self, bytes: usize) -> Result<Mapped>;

    /// The assumptions that are false on this chip, with those of `known`, which need no probe.
    fn quirks(&self, known: Quirks) -> Result<Quirks>;

    /// Starts the QPUs with cold caches and waits until all have ended. Calls never overlap. Only an emulator counts.
    fn execute(&self, piece: &Piece) -> Result<Option<Counts>, Trap>;

    /// Gives a board with V3D these jobs back to back, and waits for all. Returns whether each has run undisturbed.
    fn execute_jobs(&self, jobs: &[Job]) -> Vec<Result<(), Trap>> {
        vec![Err(Trap::new(Start::FOREIGN)); jobs.len()]
    }

    /// Runs `work`, and returns what the chip's performance counters saw of it, if they can be read.
    fn count_during(&self, work: &mut dyn FnMut()) -> Vec<(&'static str, u64)> {
        work();
        Vec::new()
    }

    /// Adds the machine's own checks to code that was generated from the other arguments.
    fn checked(&self, code: Code, _: KernelIr, _: &LaunchFacts, _: &Options, _: &Settings) -> Box<dyn Executable> {
        Box::new(code)
    }
}

impl dyn Machine + '_ {
    /// What code for this chip must do without. It is an error if no code can.
    pub fn tolerated_quirks(&self, known: Quirks) -> Result<Quirks> {
        let quirks = self.quirks(known)?;
        match quirks.assumptions().find(|assumption| assumption.fallback.is_none()) {
            Some(Assumption { name, statement, .. }) => Err(Error::Unavailable(format!(
                "this GPU cannot run kernels, because `{name}` is false on it. All generated code needs this: \
                 {statement} Please put the report of `quadrille selftest` in a bug"
            ))),
            None => Ok(quirks),
        }
    }
}

/// What sets the QPUs going.
#[derive(Clone, Debug)]
pub(crate) enum Start {
    /// For each QPU of a VideoCore IV, the bus addresses of its code and of its uniforms.
    Programs(Vec<(u32, u32)>),
    /// The words of a compute job for V3D.
    Job([u32; 7]),
}

impl Start {
    pub const FOREIGN: &str = "internal error: the code is for another GPU";

    /// `None` once the launch is done.
    pub fn of(step: &Step) -> Option<Self> {
        match step {
            Step::Run(entries) => {
                Some(Self::Programs(entries.iter().map(|entry| (entry.code, entry.uniforms)).collect()))
            }
            &Step::Job(words) => Some(Self::Job(words)),
            Step::Done => None,
        }
    }
}

/// A compute job, with an address in each allocation that it uses.
pub(crate) struct Job {
    pub words: [u32; 7],
    pub addresses: Vec<u32>,
}

impl Job {
    pub fn of(start: &Start, ranges: &[Range<u32>]) -> Option<Self> {
        let &Start::Job(words) = start else { return None };
        Some(Self { words, addresses: ranges.iter().map(|range| range.start).collect() })
    }
}

/// One run of the QPUs. A launch that yields has several.
pub(crate) struct Piece<'a> {
    pub start: &'a Start,
    /// Exactly the memory that the launch may touch.
    pub ranges: &'a Reach<'a>,
    /// Where else the emulator lets it load from, as the board does. The counts then name the instruction.
    pub excused: &'a [Range<u32>],
    /// Whether the launch's time is up. A board cannot stop in the middle of a piece, and need not ask.
    pub is_late: &'a dyn Fn() -> bool,
    /// Whether to count for each instruction.
    pub profile: bool,
    /// The end of the kernel's code. Time in the routines after it counts towards the line that called them.
    pub routines: Option<u32>,
    /// An address, and where the emulator counts the jumps to it.
    pub watch: Option<(u32, &'a AtomicU64)>,
}

impl<'a> Piece<'a> {
    pub fn new(start: &'a Start, ranges: &'a Reach<'a>) -> Self {
        Self { start, ranges, excused: &[], is_late: &|| false, profile: false, routines: None, watch: None }
    }
}

/// Bus addresses of memory that this thread has borrowed, and that no other can therefore touch.
#[derive(Default)]
pub(crate) struct Reach<'a>(Vec<Range<u32>>, PhantomData<&'a Mapped>);

impl<'a> Reach<'a> {
    /// From runs of bytes within the memory.
    pub fn of(parts: impl IntoIterator<Item = (&'a Mapped, Range<usize>)>) -> Self {
        let addresses = |(memory, run): (&Mapped, Range<usize>)| {
            assert!(run.start <= run.end && run.end <= memory.len(), "outside device memory");
            memory.address() + run.start as u32..memory.address() + run.end as u32
        };
        Self(parts.into_iter().map(addresses).collect(), PhantomData)
    }
}

impl Deref for Reach<'_> {
    type Target = [Range<u32>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// Why a piece did not end normally.
#[derive(Clone)]
pub(crate) struct Trap {
    pub message: String,
    /// The bus address of the instruction at fault, if it is known.
    pub code_address: Option<u32>,
}

impl Trap {
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), code_address: None }
    }
}
