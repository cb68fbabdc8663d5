//! What a finished command reports.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default)]
pub(crate) struct Outcome {
    /// The time on the device, where the device measures or models it. Otherwise the host's clock counts.
    pub duration: Option<Duration>,
    /// Present after a QPU launch.
    pub stats: Option<LaunchStats>,
    /// A mistake of the kernel's that did not stop it.
    pub warning: Option<String>,
}

/// One line of `QUADRILLE_STATS`. Only the emulator counts instructions and slots.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LaunchStats {
    pub kernel: String,
    /// Issued on all QPUs, with no-ops and without stalls.
    pub instructions: u64,
    /// Modelled time from the first instruction to the last DMA, with the host's cost of each piece but the first.
    pub slots: u64,
    /// Those slots on the emulated board. On a real one, the host's time if the launch ran by itself, and otherwise 0.
    pub seconds: f64,
    /// How many QPUs the chip has, and the most that were given work at once.
    pub qpus: u32,
    pub busy_qpus: u32,
    /// Values that the register allocator keeps outside registers.
    pub spills: u32,
    /// How often the QPUs were started for it. On a board that is 0 if it shared the start of an earlier launch.
    pub pieces: u32,
    /// The host's cost of starting one piece.
    pub launch_slots: u64,
    /// Work-items in a batch.
    pub lanes: u32,
    /// Batches in flight on a QPU.
    pub batches: u32,
    pub code_words: usize,
    pub dram_read_bytes: u64,
    pub dram_written_bytes: u64,
    /// The least time in which the DRAM can move those bytes.
    pub dram_slots: u64,
    /// Slots spent waiting, summed over QPUs, by what for.
    #[serde(skip_deserializing)]
    pub stalls: BTreeMap<&'static str, u64>,
    /// Filled if [`Settings::profile_lines`](crate::Settings::profile_lines) is set.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<LineProfile>,
    /// With those, a checksum of the program's source, which tells the `program.cl` of one from another's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<u32>,
    /// With those, at a program's first launch, the text of each of its files.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sources: BTreeMap<String, String>,
}

/// What a QPU spends its time on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeUse {
    /// Issuing instructions, by the share of their lanes that are active.
    Alu,
    /// The rest of that.
    IdleLanes,
    /// Waiting for a load.
    Tmu,
    /// Waiting for the VPM, its DMA engines or the mutex that guards them.
    Dma,
    /// Waiting for instructions or uniforms.
    Fetch,
    Spill,
    Barrier,
    /// Issuing instructions that only make float arithmetic follow IEEE 754.
    Rounding,
}

impl TimeUse {
    pub const ALL: [Self; 8] =
        [Self::Alu, Self::IdleLanes, Self::Tmu, Self::Dma, Self::Fetch, Self::Spill, Self::Barrier, Self::Rounding];

    pub fn name(self) -> &'static str {
        ["ALU", "idle", "TMU", "DMA", "fetch", "spill", "barrier", "round"][self as usize]
    }
}

/// The time of one source line. Line 0 has the code that belongs to none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LineProfile {
    pub file: String,
    pub line: u32,
    /// Empty if the source is not known.
    #[serde(default)]
    pub text: String,
    /// Summed over QPUs, in the order of [`TimeUse::ALL`].
    pub slots: [u64; TimeUse::ALL.len()],
}
