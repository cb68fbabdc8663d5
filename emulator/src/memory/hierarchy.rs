//! V3D's L2, through which instructions, uniforms and gathers come. DMA goes around it, so its lines go stale.

use super::dram::Dram;
use super::stale::StaleLines;
use super::{BURST_BYTES, Cache, Direction, LINE_BYTES, Line, Memory};
use crate::bandwidth::Bandwidth;
use crate::timing::{Time, ticks};
use crate::{Config, Waivers};

pub struct Hierarchy {
    /// 32 KB.
    l2: Cache<Line, 128, 4>,
    port: Bandwidth,
    line_time: Time,
    latency: Time,
    pub stale: Option<StaleLines>,
    pub dram: Dram,
}

impl Hierarchy {
    pub fn new(config: &Config) -> Hierarchy {
        // Odd seeds evict, so that a program cannot count on stale data either.
        let keeps_stale = !config.waivers.contains(Waivers::EVICTION) && config.seed.is_multiple_of(2);
        Hierarchy {
            l2: Cache::new(),
            port: Bandwidth::new(),
            line_time: ticks(config.timing.l2_line),
            latency: ticks(config.timing.l2_latency),
            stale: keeps_stale.then(StaleLines::default),
            dram: Dram::new(&config.timing),
        }
    }

    pub fn clear_caches(&mut self) {
        self.l2.clear();
        self.stale = self.stale.take().map(|_| StaleLines::default());
    }

    /// A line, and when it reaches the cache that asked for it.
    pub fn fetch(&mut self, memory: &Memory, line: u32, time: Time) -> (&Line, Time) {
        let time = self.port.book(time, self.line_time);
        let (entry, missed) = self.l2.entry(line);
        if missed {
            entry.value = self.stale.as_mut().and_then(|stale| stale.fetch(line)).unwrap_or_else(|| memory.line(line));
            let (done, latency) =
                self.dram.transfer(Direction::Read, line * LINE_BYTES, LINE_BYTES / BURST_BYTES, time);
            entry.ready = done + latency;
        }
        (&entry.value, time.max(entry.ready) + self.latency)
    }
}
