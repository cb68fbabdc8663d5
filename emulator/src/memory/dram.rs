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

/// The SoC's 128 KB write-back cache. It keeps its lines between launches.
struct SocCache {
    /// Whether each is dirty.
    lines: Cache<bool, 512, 4>,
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
        let mut moved = [0; 2];
        let mut cached = 0;
        match &mut self.soc_cache {
            None => moved[direction as usize] = bursts,
            Some(cache) => {
                let (entry, missed) = cache.lines.entry(address / LINE_BYTES);
                let is_fetched = missed && direction == Direction::Read;
                moved = [is_fetched, missed && entry.value].map(|moves| u32::from(moves) * LINE_BYTES / BURST_BYTES);
                entry.value = direction == Direction::Write || (entry.value && !missed);
                cached = if is_fetched { 0 } else { cache.burst * Time::from(bursts) };
            }
        }
        self.traffic = [0, 1].map(|index| self.traffic[index] + u64::from(moved[index] * BURST_BYTES));
        let done = self.bus.book(time, cached.max(self.burst * Time::from(moved[0] + moved[1])));
        (done, if moved[Direction::Read as usize] > 0 { self.latency } else { 0 })
    }
}
