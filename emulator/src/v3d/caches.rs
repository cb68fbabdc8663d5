//! Each slice's caches, the L2 and the DRAM. Their real sizes are unknown.
//!
//! The L2 is coherent, so it holds no data here. A slice's TMU cache does, and goes stale when another slice stores.
//! Uniforms are read as they were when the job began.

use super::Config;
use super::timing::Costs;
use crate::Memory;
use crate::bandwidth::Bandwidth;
use crate::memory::{Cache, Direction, LINE_BYTES, Line, StaleLines};
use crate::timing::Time;

/// A line, and the [`Slice::epoch`] in which it was read.
#[derive(Clone, Copy, Default)]
struct Snapshot(Line, u64);

struct Slice {
    /// 4 KB.
    data: Cache<Snapshot, 16, 4>,
    /// A snapshot from an earlier one is read again, at no cost.
    epoch: u64,
    /// 1 KB.
    uniforms: Cache<Line, 4, 4>,
    tmu: Bandwidth,
}

pub struct L2 {
    /// 128 KB. Whether each is dirty.
    lines: Cache<bool, 256, 8>,
    port: Bandwidth,
    dram: Bandwidth,
    pub costs: Costs,
    /// Bytes moved in each [`Direction`].
    pub traffic: [u64; 2],
}

impl L2 {
    fn transfer(&mut self, direction: Direction, time: Time) -> Time {
        self.traffic[direction as usize] += u64::from(LINE_BYTES);
        self.dram.book(time, self.costs.dram_line[direction as usize])
    }

    /// When a line reaches the cache that asked for it.
    pub fn read(&mut self, line: u32, time: Time) -> Time {
        let time = self.port.book(time, self.costs.l2_line);
        let ready = match self.lines.find(line) {
            Some(entry) => entry.ready,
            None => {
                let ready = self.transfer(Direction::Read, time) + self.costs.dram_latency;
                let entry = self.lines.replace(line);
                (entry.value, entry.ready) = (false, ready);
                ready
            }
        };
        time.max(ready) + self.costs.l2_latency
    }

    /// When a store is done. The DRAM is charged at once for the write-back, and for a fill unless the line is whole.
    pub fn write(&mut self, line: u32, is_whole: bool, time: Time) -> Time {
        let mut done = self.port.book(time, self.costs.l2_line);
        let (entry, missed) = self.lines.entry(line);
        let was_dirty = std::mem::replace(&mut entry.value, true) && !missed;
        if missed {
            entry.ready = done;
        }
        if missed && !is_whole {
            done = self.transfer(Direction::Read, done) + self.costs.dram_latency;
        }
        if !was_dirty {
            done = done.max(self.transfer(Direction::Write, time));
        }
        done + self.costs.l2_latency
    }

    pub fn atomics(&mut self, lanes: u32, time: Time) -> Time {
        self.port.book(time, self.costs.l2_atomic * Time::from(lanes)) + self.costs.l2_latency
    }
}

pub struct Caches {
    slices: Vec<Slice>,
    pub l2: L2,
    pub(super) at_start: StaleLines,
    is_coherent: bool,
}

impl Caches {
    pub fn new(config: &Config) -> Caches {
        let slice = |_| Slice { data: Cache::new(), epoch: 1, uniforms: Cache::new(), tmu: Bandwidth::new() };
        let costs = Costs::new(&config.timing);
        Caches {
            slices: (0..config.chip.slices).map(slice).collect(),
            l2: L2 { lines: Cache::new(), port: Bandwidth::new(), dram: Bandwidth::new(), costs, traffic: [0; 2] },
            at_start: StaleLines::default(),
            is_coherent: !config.delays_stores(),
        }
    }

    /// A line of uniforms, and when it arrives.
    pub fn uniforms(&mut self, slice: usize, line: u32, time: Time, memory: &Memory) -> (&Line, Time) {
        let (entry, missed) = self.slices[slice].uniforms.entry(line);
        if missed {
            entry.value = self.at_start.fetch(line).unwrap_or_else(|| memory.line(line));
            entry.ready = self.l2.read(line, time) + self.l2.costs.uniform_miss;
        }
        (&entry.value, entry.ready)
    }

    /// A line for a load, when it arrives, and whether it missed.
    #[inline(always)]
    pub fn data(&mut self, slice: usize, line: u32, time: Time, memory: &Memory) -> (&Line, Time, bool) {
        let slice = &mut self.slices[slice];
        let (entry, missed) = slice.data.entry(line);
        if missed {
            entry.ready = self.l2.read(line, time);
        }
        if missed || entry.value.1 != slice.epoch {
            entry.value = Snapshot(memory.line(line), slice.epoch);
        }
        (&entry.value.0, entry.ready, missed)
    }

    /// Takes a turn in a slice's TMU, and says when it is over.
    pub fn book_tmu(&mut self, slice: usize, time: Time, length: Time) -> Time {
        self.slices[slice].tmu.book(time, length)
    }

    /// To be called before a slice changes a line in memory.
    pub fn before_store(&mut self, slice: usize, line: u32, memory: &Memory) {
        self.at_start.fetch(line);
        self.at_start.before_store(memory, line * LINE_BYTES, 1);
        if self.is_coherent {
            self.slices.iter_mut().for_each(|slice| slice.epoch += 1);
        } else if let Some(entry) = self.slices[slice].data.find(line) {
            entry.value.1 = 0;
        }
    }

    /// Lets a slice see all stores so far, as after a barrier.
    pub fn refresh(&mut self, slice: usize) {
        self.slices[slice].epoch += 1;
    }
}
