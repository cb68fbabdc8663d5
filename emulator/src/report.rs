//! What a run counted.

use crate::timing::{SLOT, Time};

/// What a QPU waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    Instruction,
    Uniform,
    Tmu,
    Vpm,
    DmaLoad,
    DmaStore,
    Mutex,
    Semaphore,
}

impl Stall {
    pub const ALL: [Stall; 8] = {
        use Stall::*;
        [Instruction, Uniform, Tmu, Vpm, DmaLoad, DmaStore, Mutex, Semaphore]
    };

    pub fn name(self) -> &'static str {
        ["instruction", "uniform", "tmu", "vpm", "dma_load", "dma_store", "mutex", "semaphore"][self as usize]
    }
}

/// Time spent waiting, summed over QPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stalls([Time; Stall::ALL.len()]);

impl Stalls {
    pub fn slots(&self, cause: Stall) -> u64 {
        self.0[cause as usize].div_ceil(SLOT)
    }

    pub fn total_slots(&self) -> u64 {
        Stall::ALL.into_iter().map(|cause| self.slots(cause)).sum()
    }

    pub(crate) fn total(&self) -> Time {
        self.0.iter().sum()
    }

    pub(crate) fn add(&mut self, cause: Stall, time: Time) {
        self.0[cause as usize] += time;
    }

    pub(crate) fn since(&self, earlier: &Stalls) -> Stalls {
        Stalls(std::array::from_fn(|cause| self.0[cause] - earlier.0[cause]))
    }
}

impl std::ops::AddAssign for Stalls {
    fn add_assign(&mut self, other: Stalls) {
        Stall::ALL.into_iter().for_each(|cause| self.add(cause, other.0[cause as usize]));
    }
}

/// The share of one instruction, over all QPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    pub address: u32,
    pub instructions: u64,
    pub stalls: Stalls,
    pub dram_read_bytes: u64,
    pub dram_written_bytes: u64,
    /// If it moves a register to nowhere: the lanes of that register, and those that were not zero.
    pub shown_lanes: u64,
    pub nonzero_lanes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// Issued, summed over QPUs, with no-ops but not stalls.
    pub instructions: u64,
    /// From the first instruction fetch until the last QPU and DMA have finished. A slot is four V3D clocks.
    pub slots: u64,
    pub stalls: Stalls,
    pub dram_read_bytes: u64,
    pub dram_written_bytes: u64,
    /// Host interrupts raised. A launch through the mailbox waits for one.
    pub interrupts: u32,
    /// The slots until the last of them.
    pub interrupt_slots: u64,
    /// The address of the first instruction whose load needed [`crate::Memory::excuse_loads`].
    pub stray_load: Option<u32>,
    /// Every instruction that ran, by address, if [`crate::RunOptions::profile`] was set.
    pub profile: Vec<Sample>,
}
