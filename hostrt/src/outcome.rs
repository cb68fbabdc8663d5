//! What a finished command reports.

use std::time::Duration;

use serde::Serialize;

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// The time on the device, where the device measures or models it. Otherwise the host's clock counts.
    pub duration: Option<Duration>,
    /// Present after a QPU launch.
    pub stats: Option<LaunchStats>,
}

/// One line of `QUADRILLE_STATS`. Only the emulator counts instructions and slots.
#[derive(Clone, Debug, Default, Serialize)]
pub struct LaunchStats {
    pub kernel: String,
    /// Issued on all QPUs, with no-ops and without stalls.
    pub instructions: u64,
    /// Modelled time from the first instruction to the last DMA, with the host's cost of each piece but the first.
    pub slots: u64,
    /// Values that the register allocator keeps outside registers.
    pub spills: u32,
    /// How often the QPUs were started.
    pub pieces: u32,
}
