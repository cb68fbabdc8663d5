//! The constants of the timing model. docs/internals/emulator.md says which measurements fix each.

/// Model time, in ticks.
pub(crate) type Time = u64;

/// The time of one instruction.
pub(crate) const SLOT: Time = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Board {
    Pi1,
    Zero,
    Pi2,
    /// Also the Zero 2 W.
    Pi3B,
    /// Also the 3A+.
    Pi3BPlus,
}

/// Costs in slots.
#[derive(Clone, Debug, PartialEq)]
pub struct Timing {
    pub v3d_mhz: u32,
    /// From a TMU write to the load signal, if every line is in the TMU's cache.
    pub tmu_latency: f64,
    /// How long a gather occupies its TMU at least.
    pub tmu_request: f64,
    /// How long each line that misses occupies the TMU.
    pub tmu_miss: f64,
    /// What a miss in the instruction or uniform cache adds to the L2's latency.
    pub instruction_miss: f64,
    pub uniform_miss: f64,
    pub l2_latency: f64,
    /// How long a line occupies the L2, which all QPUs share.
    pub l2_line: f64,
    /// What a miss in the L2 adds, besides the transfer.
    pub dram_latency: f64,
    /// How long 32 bytes occupy the DRAM.
    pub dram_burst: f64,
    /// How long 32 bytes occupy the SoC's 128 KB cache, on the boards whose GPU memory goes through it.
    pub soc_cache_burst: Option<f64>,
    /// From a VPM read set-up to the first read.
    pub vpm_latency: f64,
    /// How long a vector occupies the VPM's read or write port, which all QPUs share.
    pub vpm_vector: f64,
    /// A DMA occupies its engine for a fixed time, and for each row and each 32 bytes that a row touches.
    pub store_start: f64,
    pub store_row: f64,
    pub store_burst: f64,
    pub load_start: f64,
    pub load_row: f64,
    pub load_burst: f64,
    /// From releasing the mutex or a semaphore until a waiting QPU goes on.
    pub wake: f64,
}

impl Board {
    pub const ALL: [Board; 5] = [Board::Pi1, Board::Zero, Board::Pi2, Board::Pi3B, Board::Pi3BPlus];

    pub fn name(self) -> &'static str {
        ["pi1", "zero", "pi2", "pi3b", "pi3b+"][self as usize]
    }

    pub fn timing(self) -> Timing {
        let (v3d_mhz, sdram_mhz) = match self {
            Board::Pi1 => (250, 400.0),
            Board::Pi2 => (250, 450.0),
            Board::Zero | Board::Pi3B => (300, 450.0),
            Board::Pi3BPlus => (300, 500.0),
        };
        // A DMA program's reads and writes together reached 1.34 GB/s at 450 MHz.
        let bytes_a_microsecond = 1340.0 * sdram_mhz / 450.0;
        Timing {
            v3d_mhz,
            tmu_latency: 9.0,
            tmu_request: 4.0,
            tmu_miss: 4.0,
            instruction_miss: 10.0,
            uniform_miss: 10.0,
            l2_latency: 2.0,
            l2_line: 1.0,
            dram_latency: 6.0,
            dram_burst: 32.0 / bytes_a_microsecond * f64::from(v3d_mhz) / 4.0,
            soc_cache_burst: matches!(self, Board::Pi1 | Board::Zero).then_some(1.0),
            vpm_latency: 5.0,
            vpm_vector: 1.0,
            store_start: 10.0,
            store_row: 0.5,
            store_burst: 1.5,
            load_start: 13.0,
            load_row: 0.0,
            load_burst: 2.4,
            wake: 3.0,
        }
    }
}

impl Timing {
    pub fn seconds(&self, slots: u64) -> f64 {
        slots as f64 * 4e-6 / f64::from(self.v3d_mhz)
    }
}

pub(crate) fn ticks(slots: f64) -> Time {
    (slots * SLOT as f64).round() as Time
}
