//! The GPU of a Raspberry Pi 4 or 5, reached through Linux's render node. It needs no root.
//!
//! Linux orders the jobs of one file, keeps each job's memory alive, and resets a GPU that stands still. It does not
//! say whether a job ran to its end, so every job leaves its own evidence in memory. All processes share one address
//! space, so nothing but a kernel's guards keeps it from the desktop's buffers.

mod counters;
mod doctor;
mod drm;
mod machine;
mod obstacle;
pub(super) mod probes;

use std::sync::Arc;

pub use doctor::diagnose;
use machine::V3d;

use super::System;
use crate::{Device, Error, Result};

/// Whether this machine has the GPU, be it usable or not. A container may hide the device tree.
pub fn is_present(system: &dyn System) -> bool {
    let names = system.text("/proc/device-tree/compatible");
    ["brcm,bcm2711", "brcm,bcm2838", "brcm,bcm2712"].iter().any(|chip| names.contains(chip))
        || drm::find_node(system).is_some()
}

impl Device {
    /// Opens the GPU of a Pi 4 or 5. An error has the obstacle and its fix.
    pub fn v3d(system: Arc<dyn System>) -> Result<Self> {
        let v3d = V3d::open(system.clone()).map_err(|obstacle| Error::Unavailable(obstacle.to_string()))?;
        Ok(Self::of_machine(v3d).reopened_by(move || Self::v3d(system.clone())))
    }
}
