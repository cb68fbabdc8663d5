//! The time that memory outside V3D takes. It is coherent, so it holds no data here.

use super::{Cache, LINE_BYTES};
use crate::Timing;
use crate::bandwidth::Bandwidth;
use crate::timing::{Time, ticks};

/// The least that one transfer moves.
pub const BURST_BYTES: u32 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

/// The SoC's 128 KB cache. It keeps its lines between launches.
struct SocCache {
    lines: Cache<(), 512, 4>,
    burst: Time,
}

pub struct Dram {
    bus: Bandwidth,
    burst: Time,
    latency: Time,
    soc_cache: Option<Box<SocCache>>,
    /// Bytes moved in each [`Direction`].
    pub traffic: [u64; 2],
}

impl Dram {
    pub fn new(timing: &Timing) -> Dram {
        Dram {
            bus: Bandwidth::new(),
            burst: ticks(timing.dram_burst),
            latency: ticks(timing.dram_latency),
            soc_cache: timing
                .soc_cache_burst
                .map(|burst| Box::new(SocCache { lines: Cache::new(), burst: ticks(burst) })),
            traffic: [0; 2],
        }
    }

    /// Moves `bursts` from `address` on. Says when the bus is done with them, and how much later a read has its data.
    #[inline]
    pub fn transfer(&mut self, direction: Direction, address: u32, bursts: u32, time: Time) -> (Time, Time) {
        if let Some(cache) = &mut self.soc_cache
            && !cache.lines.entry(address / LINE_BYTES).1
        {
            return (self.bus.book(time, cache.burst * Time::from(bursts)), 0);
        }
        self.traffic[direction as usize] += u64::from(bursts * BURST_BYTES);
        (self.bus.book(time, self.burst * Time::from(bursts)), self.latency)
    }
}
