//! What the board and the emulator have in common.

use std::marker::PhantomData;
use std::ops::{Deref, Range};

use quadrille_emulator::Report;
use quadrille_qpu_asm::{Assumption, Quirks};

use crate::device::Mapped;
use crate::{DeviceInfo, Error, Result};

/// Twelve QPUs and the memory that they reach.
pub(crate) trait Machine: Send + Sync {
    fn info(&self) -> &DeviceInfo;

    /// Zeroed memory whose bus address is a multiple of [`BUFFER_ALIGNMENT`](crate::BUFFER_ALIGNMENT). The caller
    /// adds the padding around buffers.
    fn allocate(&self, bytes: usize) -> Result<Mapped>;

    /// The assumptions that are false on this chip, with those of `known`, which need no probe.
    fn quirks(&self, known: Quirks) -> Result<Quirks>;

    /// Starts the QPUs with cold caches and waits until all have ended. Calls never overlap. Only the emulator
    /// has a report.
    fn execute(&self, piece: &Piece) -> Result<Option<Report>, Trap>;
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

/// One run of the QPUs. A launch that yields has several.
pub(crate) struct Piece<'a> {
    /// For each QPU to start, the bus addresses of its code and of its uniforms.
    pub entries: &'a [(u32, u32)],
    /// Exactly the memory that the launch may touch.
    pub ranges: &'a Reach<'a>,
    /// Where else the emulator lets it load from, as the board does. The report then names the instruction.
    pub excused: &'a [Range<u32>],
    /// Whether the launch's time is up. A board cannot stop in the middle of a piece, and need not ask.
    pub is_late: &'a dyn Fn() -> bool,
    /// Whether the report should have a sample for each instruction.
    pub profile: bool,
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
pub(crate) struct Trap {
    pub message: String,
    /// The bus address of the instruction at fault, if it is known.
    pub code_address: Option<u32>,
}
