//! A real chip as a machine. It reports nothing about a run, so its driver knows nothing of the emulator.

use quadrille_emulator::Report;
use quadrille_qpu_asm::Quirks;

use super::{Machine, Piece, Trap};
use crate::device::Mapped;
use crate::{DeviceInfo, Result};

/// The methods are those of [`Machine`].
pub(crate) trait Hardware: Send + Sync {
    fn info(&self) -> &DeviceInfo;

    fn allocate(&self, bytes: usize) -> Result<Mapped>;

    fn quirks(&self, known: Quirks) -> Result<Quirks>;

    /// Runs the [entries](Piece::entries) of a piece.
    fn run(&self, entries: &[(u32, u32)]) -> Result<(), String>;
}

impl<T: Hardware> Machine for T {
    fn info(&self) -> &DeviceInfo {
        Hardware::info(self)
    }

    fn allocate(&self, bytes: usize) -> Result<Mapped> {
        Hardware::allocate(self, bytes)
    }

    fn quirks(&self, known: Quirks) -> Result<Quirks> {
        Hardware::quirks(self, known)
    }

    fn execute(&self, piece: &Piece) -> Result<Option<Report>, Trap> {
        self.run(piece.entries).map(|()| None).map_err(|message| Trap { message, code_address: None })
    }
}
