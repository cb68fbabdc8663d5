//! The constants of the timing model. docs/internals/v3d.md says which measurements fix each.

use super::Board;
use crate::memory::LINE_BYTES;
use crate::timing::{Time, ticks};

/// In slots of four V3D clocks, unless named otherwise.
#[derive(Clone, Debug, PartialEq)]
pub struct Timing {
    pub v3d_mhz: u32,
    pub dram_latency_ns: f64,
    pub dram_read_bytes_per_ns: f64,
    pub dram_write_bytes_per_ns: f64,
    pub l2_latency: f64,
    /// How long a line, and one lane's atomic, occupy the L2, which all QPUs share.
    pub l2_line: f64,
    pub l2_atomic: f64,
    /// What a miss in the uniform cache adds to the L2's latency.
    pub uniform_miss: f64,
    /// From the end of a lookup's turn in the TMU until `ldtmu`.
    pub tmu_latency: f64,
    /// A lookup occupies its slice's TMU for a fixed time, for each word of a lane, for each line, and for each line
    /// that goes to or comes from the L2.
    pub tmu_lookup: f64,
    pub tmu_word: f64,
    pub tmu_line: f64,
    pub tmu_miss: f64,
    /// What a special function or a lane move adds to its slot.
    pub sfu: f64,
    /// From the last thread's arrival at a barrier until all go on.
    pub barrier: f64,
    /// From a thread's end until a new one can run in its place.
    pub thread_start: f64,
    /// Between one batch and the next.
    pub batch: f64,
}

impl Board {
    pub fn timing(self) -> Timing {
        let (v3d_mhz, dram_read_bytes_per_ns, dram_write_bytes_per_ns) = match self {
            Board::Pi4 => (500, 7.3, 3.8),
            Board::Pi5 => (960, 12.4, 6.4),
        };
        Timing {
            v3d_mhz,
            dram_latency_ns: 100.0,
            dram_read_bytes_per_ns,
            dram_write_bytes_per_ns,
            l2_latency: 8.0,
            l2_line: 0.5,
            l2_atomic: 2.0,
            uniform_miss: 24.0,
            tmu_latency: 8.0,
            tmu_lookup: 1.0,
            tmu_word: 1.0,
            tmu_line: 0.25,
            tmu_miss: 0.5,
            sfu: 1.0,
            barrier: 16.0,
            thread_start: 16.0,
            batch: 2.0,
        }
    }
}

impl Timing {
    pub fn seconds(&self, slots: u64) -> f64 {
        slots as f64 * self.slot_ns() * 1e-9
    }

    fn slot_ns(&self) -> f64 {
        4e3 / f64::from(self.v3d_mhz)
    }

    pub(super) fn ticks_of_ns(&self, ns: f64) -> Time {
        ticks(ns / self.slot_ns())
    }
}

/// [`Timing`] in ticks, as far as the inner loops need it.
pub(super) struct Costs {
    pub dram_latency: Time,
    /// Of a line, in each direction.
    pub dram_line: [Time; 2],
    pub l2_latency: Time,
    pub l2_line: Time,
    pub l2_atomic: Time,
    pub uniform_miss: Time,
    pub tmu_latency: Time,
    pub tmu_lookup: Time,
    pub tmu_word: Time,
    pub tmu_line: Time,
    pub tmu_miss: Time,
    pub sfu: Time,
}

impl Costs {
    pub fn new(timing: &Timing) -> Costs {
        let rates = [timing.dram_read_bytes_per_ns, timing.dram_write_bytes_per_ns];
        Costs {
            dram_latency: timing.ticks_of_ns(timing.dram_latency_ns),
            dram_line: rates.map(|rate| timing.ticks_of_ns(f64::from(LINE_BYTES) / rate)),
            l2_latency: ticks(timing.l2_latency),
            l2_line: ticks(timing.l2_line),
            l2_atomic: ticks(timing.l2_atomic),
            uniform_miss: ticks(timing.uniform_miss),
            tmu_latency: ticks(timing.tmu_latency),
            tmu_lookup: ticks(timing.tmu_lookup),
            tmu_word: ticks(timing.tmu_word),
            tmu_line: ticks(timing.tmu_line),
            tmu_miss: ticks(timing.tmu_miss),
            sfu: ticks(timing.sfu),
        }
    }
}
