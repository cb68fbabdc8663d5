//! How a kernel divides the VPM.

use quadrille_lanes::Tiling;
use quadrille_lanes::abi::{CONTROL_WORDS, ROW_BYTES};
use quadrille_qpu_asm::Quirks;
use serde::{Deserialize, Serialize};

pub const QPUS: u32 = quadrille_qpu_asm::QPUS as u32;

/// A small buffer that atomics work on. It stays in the VPM for the whole launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resident {
    pub arg: u32,
    pub bytes: u32,
    pub first_row: u32,
}

impl Resident {
    pub fn rows(&self) -> u32 {
        self.bytes.div_ceil(ROW_BYTES)
    }
}

/// From row 0 the VPM holds each QPU's staging rows, each QPU's spill rows and each team's rows. Resident buffers
/// are at the top.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub tiling: Tiling,
    /// Rows through which a QPU's DMA passes: 1, 2 or 4, so that a column never crosses a block of 16 rows.
    pub staging_rows: u32,
    pub spill_rows: u32,
    /// The rows of a team's local memory, or 0 if it is in RAM.
    pub local_rows: u32,
    pub residents: Vec<Resident>,
    /// Small windows may have all their rows added to at once.
    pub has_tallies: bool,
    /// The QPUs of a team may disagree on when to yield, or on reaching a barrier, so each barrier checks.
    pub checks_barriers: bool,
    pub quirks: Quirks,
}

impl Plan {
    /// Each control word takes a row.
    pub fn team_rows(&self) -> u32 {
        self.local_rows + if self.checks_barriers { CONTROL_WORDS } else { 0 }
    }

    /// Whether reading rows that other QPUs write needs the mutex.
    pub fn locks_shared_reads(&self) -> bool {
        self.quirks.contains(Quirks::TORN_VPM_READS)
    }

    /// How many teams of a size the QPUs and the VPM have room for.
    pub fn max_teams(&self, team_size: u32) -> u32 {
        let free_rows = self.quirks.vpm_rows().saturating_sub(self.residents.iter().map(Resident::rows).sum());
        (QPUS / team_size).min(free_rows / (team_size * (self.staging_rows + self.spill_rows) + self.team_rows()))
    }
}
