//! Predecoded code, kept from launch to launch, and the instruction caches that lead to it.

use crate::launch::Watch;
use crate::memory::{Cache, Hierarchy, LINE_BYTES, Line, Memory};
use crate::predecode::Op;
use crate::qpu::SLICES;
use crate::timing::{Time, ticks};
use crate::{Config, Waivers};
use quadrille_qpu_asm::INSTRUCTION_BYTES;
use rustc_hash::FxHashMap;

pub const OPS_PER_LINE: usize = (LINE_BYTES / INSTRUCTION_BYTES) as usize;
/// More than this much predecoded code is dropped between launches.
const MAX_KEPT_OPS: usize = 1 << 17;

/// 4 KB. Each line holds the index of its first op.
type InstructionCache = Cache<usize, 16, 4>;

pub struct Code {
    pub watch: Watch,
    /// A line's ops are adjacent, and start at a multiple of [`OPS_PER_LINE`].
    pub ops: Vec<Op>,
    /// What each op was made from; `None` if that was outside the launch's memory.
    pub words: Vec<Option<u64>>,
    first_op: FxHashMap<u32, usize>,
    caches: [InstructionCache; SLICES],
    miss: Time,
    waivers: Waivers,
}

impl Code {
    pub fn new(config: &Config) -> Code {
        Code {
            watch: Watch::default(),
            ops: Vec::new(),
            words: Vec::new(),
            first_op: FxHashMap::default(),
            caches: std::array::from_fn(|_| Cache::new()),
            miss: ticks(config.timing.instruction_miss),
            waivers: config.waivers,
        }
    }

    pub fn clear_caches(&mut self) {
        self.caches.iter_mut().for_each(Cache::clear);
        if self.ops.len() > MAX_KEPT_OPS {
            self.ops.clear();
            self.words.clear();
            self.first_op.clear();
        }
    }

    /// The first op of a line that is in a slice's cache, and when it arrives there.
    #[inline(always)]
    pub fn cached(&mut self, slice: usize, line: u32) -> Option<(usize, Time)> {
        self.caches[slice].find(line).map(|entry| (entry.value, entry.ready))
    }

    #[inline(never)]
    pub fn fetch(
        &mut self,
        slice: usize,
        line: u32,
        time: Time,
        below: &mut Hierarchy,
        memory: &Memory,
    ) -> (usize, Time) {
        let (data, ready) = below.fetch(memory, line, time);
        let first = self.predecode(line, data);
        let entry = self.caches[slice].replace(line);
        (entry.value, entry.ready) = (first, ready + self.miss);
        (first, entry.ready)
    }

    /// Only the words that differ from those last seen at this address are decoded.
    fn predecode(&mut self, line: u32, data: &Line) -> usize {
        let first = *self.first_op.entry(line).or_insert(self.ops.len());
        if first == self.ops.len() {
            self.ops.resize(first + OPS_PER_LINE, Op::new(None, self.waivers));
            self.words.resize(first + OPS_PER_LINE, None);
        }
        for index in 0..OPS_PER_LINE {
            let halves = data.word(2 * index).zip(data.word(2 * index + 1));
            let word = halves.map(|(low, high)| u64::from(high) << 32 | u64::from(low));
            if std::mem::replace(&mut self.words[first + index], word) != word {
                self.ops[first + index] = Op::new(word, self.waivers);
            }
        }
        first
    }
}
