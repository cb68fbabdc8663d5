//! The uniform stream and the cache behind it.

use super::{Chip, Qpu};
use crate::error::Checked;
use crate::memory::{Cache, LINE_BYTES, Line};
use crate::timing::{Time, ticks};
use crate::{Memory, Rule, Stall, Timing, Unit};

/// Its real size is unknown. This is the least that gives each QPU of the slice two lines.
pub struct UniformCache {
    lines: Cache<Line, 1, 8>,
    miss: Time,
}

impl UniformCache {
    pub fn new(timing: &Timing) -> UniformCache {
        UniformCache { lines: Cache::new(), miss: ticks(timing.uniform_miss) }
    }

    pub fn clear(&mut self) {
        self.lines.clear();
    }
}

pub struct UniformStream {
    address: u32,
    /// The line at `address`. Until it is fetched, no word of it is readable.
    line: Line,
    ready: Time,
}

impl UniformStream {
    pub fn at(address: u32) -> UniformStream {
        UniformStream { address, line: Line::default(), ready: 0 }
    }
}

impl Qpu {
    /// Starts the fetch at once, so that instructions before the first read hide some of it.
    #[inline(never)]
    pub(super) fn seek_uniforms(&mut self, address: u32, chip: &mut Chip, memory: &Memory) {
        let (line, cache) = (address / LINE_BYTES, &mut chip.uniform_caches[self.slice()]);
        let (entry, missed) = cache.lines.entry(line);
        if missed {
            let (data, ready) = chip.below.fetch(memory, line, self.time);
            (entry.value, entry.ready) = (*data, ready + cache.miss);
            // The stream reads ahead, by how much is unknown, so the next line may go stale too.
            if let Some(stale) = &mut chip.below.stale {
                stale.fetch(line + 1);
            }
        }
        self.uniforms = UniformStream { address, line: entry.value, ready: entry.ready };
    }

    #[inline(always)]
    pub(super) fn read_uniform(&mut self, chip: &mut Chip, memory: &Memory) -> Checked<u32> {
        let address = self.uniforms.address;
        if self.uniforms.line.readable == 0 {
            self.seek_uniforms(address, chip, memory);
        }
        let word = self.uniforms.line.word(address as usize / 4).or_else(|| memory.excused_word(address, self.pc));
        self.wait_until(self.uniforms.ready, Stall::Uniform);
        self.uniforms.address = address.wrapping_add(4);
        if self.uniforms.address % LINE_BYTES < 4 {
            self.uniforms.line.readable = 0;
        }
        word.ok_or_else(|| Box::new(Rule::OutOfBounds { unit: Unit::Uniform, address }))
    }
}
