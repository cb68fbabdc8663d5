//! How a kernel uses the hardware threads.
//!
//! A job has a thread for each runner, as a group of 16 lanes, and those threads last for the whole piece. A team is a
//! supergroup, which is what a barrier joins.

use quadrille_lanes::Tiling;
use quadrille_qpu_asm::v3d::{Chip, Job, Threads};
use serde::{Deserialize, Serialize};

/// The most groups in a supergroup.
pub const MAX_TEAM_SIZE: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub chip: Chip,
    pub tiling: Tiling,
    /// Two until registers are allocated. Code for two is also right for four.
    pub threads: Threads,
    /// The code may have barriers, so each team needs a supergroup of its own. Otherwise teams share them.
    pub meets: bool,
    pub checks_barriers: bool,
    /// Work-items may pass data to one another with no barrier between.
    pub orders_by_atomics: bool,
}

impl Plan {
    /// How many teams of a size run at once.
    pub fn max_teams(&self, team_size: u32) -> u32 {
        let teams = self.chip.qpus() as u32 * self.threads as u32 / team_size;
        if self.meets { teams.min(Job::RESIDENT_SUPERGROUPS as u32) } else { teams }
    }
}
