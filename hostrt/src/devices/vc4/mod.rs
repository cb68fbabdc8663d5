//! The GPU of a Raspberry Pi 0 to 3, reached through Linux alone. `docs/raspberry-pi.md` explains the routes.
//!
//! The GPU has no MMU and nothing can stop a QPU from outside, so one rule shapes this module: from just before a
//! piece starts until it is known to have ended, its memory must outlive any process. A mark in the file system
//! covers that time. Firmware memory stays allocated by itself, a keeper process holds CMA memory, and whoever next
//! finds the mark resets the GPU and sees all QPUs answer before anything is freed.

mod board;
mod control;
mod doctor;
mod gl_clients;
mod idle;
mod keeper;
mod lock;
mod machine;
mod mailbox;
mod memory;
mod obstacle;
mod power;
pub(super) mod probes;
mod programs;
mod route;
mod session;
mod v3d;
mod verdict;

pub use doctor::diagnose;
pub use route::{LaunchRoute, MemoryRoute, Route};

pub use super::{Diagnosis, Linux, Obstacle, Registers, System};

use std::sync::Arc;

use board::Board;
use machine::Vc4;

use crate::{Device, Error, Result};

/// Whether this is a Raspberry Pi with a VideoCore IV, be it usable or not.
pub(crate) fn is_present(system: &dyn System) -> bool {
    Board::detect(system).is_ok()
}

impl Device {
    /// Opens a board's GPU, which stays unpowered until it has work. An error has each obstacle and its fix.
    pub fn vc4(system: Arc<dyn System>, route: Route) -> Result<Self> {
        let vc4 = Vc4::open(system.clone(), route).map_err(|obstacles| {
            Error::Unavailable(obstacles.iter().map(Obstacle::to_string).collect::<Vec<_>>().join("\n"))
        })?;
        Ok(Self::of_machine(vc4).reopened_by(move || Self::vc4(system.clone(), route)))
    }
}
