//! How a launch's work-items are spread over lanes and runners.
//!
//! A *batch* is the work-items in the lanes of one register. A runner takes several batches in step, and together they
//! are a *tile* of the index space. Where work-items cooperate, a *team* of runners holds all tiles of one group at
//! once, so a barrier is only a meeting of runners and nothing is saved across it.

use quadrille_ir::LaunchFacts;
use serde::{Deserialize, Serialize};

use crate::abi::IDLE_LANE;

/// The most work-items in a group.
pub const MAX_GROUP_SIZE: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grouping {
    /// Work-items do not cooperate: tiles ignore group borders, and every team is one runner.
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

    /// Whether a full batch of boxes has work-items with consecutive linear ids, and so is a sub-group.
    pub fn follows_linear_ids(&self, local: [Option<u32>; 3]) -> bool {
        let is_flat = |sizes: &[Option<u32>]| sizes.iter().all(|&size| size == Some(1));
        let fills_lanes = local[self.lane_dimension].is_some_and(|size| size % self.lanes == 0);
        is_flat(&local[..self.lane_dimension]) && (fills_lanes || is_flat(&local[self.lane_dimension + 1..]))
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
