//! How a kernel's work is spread over the QPUs and how it divides the VPM.
//!
//! A *batch* is the work-items in the lanes of one register. A QPU runs several batches in step, and together they
//! are a *tile* of the index space. Where work-items cooperate, a *team* of QPUs holds all tiles of one group at
//! once, so a barrier is only a meeting of QPUs and nothing is saved across it.

use quadrille_ir::LaunchFacts;
use quadrille_qpu_asm::Quirks;
use serde::{Deserialize, Serialize};

use super::abi::{CONTROL_ROWS, IDLE_LANE, ROW_BYTES};

pub const QPUS: u32 = quadrille_qpu_asm::QPUS as u32;

/// The most work-items in a group.
pub const MAX_GROUP_SIZE: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grouping {
    /// Work-items do not cooperate: tiles ignore group borders, and every team is one QPU.
    Free,
    /// Tiles are boxes within a group.
    Boxes,
    /// A group's work-items fill the lanes in order, and a table gives each its ids.
    Table,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tiling {
    pub grouping: Grouping,
    pub lanes: u32,
    pub batches: u32,
    pub lane_dimension: usize,
    pub batch_dimension: usize,
    /// How many teams go side by side along dimension 1, so that they load the same lines at the same time.
    pub abreast: u32,
    /// Each row of tiles is shifted by one more than the last, so that no team is left with the slowest column.
    pub is_skewed: bool,
}

impl Tiling {
    /// The work-items of a tile along a dimension.
    pub fn extent(&self, dimension: usize) -> u32 {
        let along = |own, count| if own == dimension { count } else { 1 };
        along(self.lane_dimension, self.lanes) * along(self.batch_dimension, self.batches)
    }

    /// What an id gains from one batch to the next.
    pub fn batch_step(&self, dimension: usize) -> u32 {
        if dimension == self.batch_dimension && self.batches > 1 { self.extent(dimension) / self.batches } else { 0 }
    }

    pub fn team_size(&self, local: [u32; 3]) -> u32 {
        match self.grouping {
            Grouping::Free => 1,
            Grouping::Boxes => (0..3).map(|d| local[d].div_ceil(self.extent(d))).product(),
            Grouping::Table => local.iter().product::<u32>().div_ceil(self.lanes * self.batches),
        }
    }

    pub fn known_team_size(&self, facts: &LaunchFacts) -> Option<u32> {
        match (self.grouping, facts.local_size) {
            (Grouping::Free, _) => Some(1),
            (_, [Some(x), Some(y), Some(z)]) => Some(self.team_size([x, y, z])),
            _ => None,
        }
    }

    /// The size of one step of a team's walk: a tile in work-items, or else one group.
    pub fn walk_unit(&self, dimension: usize) -> u32 {
        if self.grouping == Grouping::Free { self.extent(dimension) } else { 1 }
    }

    /// How far a team moves along a dimension when it has finished the faster ones.
    pub fn walk_stride(&self, dimension: usize) -> u32 {
        self.walk_unit(dimension) * if dimension == 1 { self.abreast } else { 1 }
    }

    /// The context's entry for the work-item with this number in its group.
    pub fn table_entry(item: u32, [x, y, z]: [u32; 3]) -> u32 {
        if item < x * y * z { (item % x) | (item / x % y) << 8 | (item / x / y) << 16 } else { IDLE_LANE }
    }

    /// The steps of the walk along a dimension.
    pub fn walk_steps(&self, dimension: usize, global: u64, local: u32) -> u64 {
        global.div_ceil(if self.grouping == Grouping::Free { self.extent(dimension) } else { local }.into())
    }

    pub fn known_walk_steps(&self, dimension: usize, facts: &LaunchFacts) -> Option<u64> {
        let local = facts.local_size[dimension].or((self.grouping == Grouping::Free).then_some(1))?;
        Some(self.walk_steps(dimension, facts.global_size[dimension]?, local))
    }
}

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
    /// The QPUs of a team may disagree on when to yield, or on reaching a barrier, so each barrier checks.
    pub checks_barriers: bool,
    pub quirks: Quirks,
}

impl Plan {
    pub fn team_rows(&self) -> u32 {
        self.local_rows + if self.checks_barriers { CONTROL_ROWS } else { 0 }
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
