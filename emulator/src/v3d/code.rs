//! A job's predecoded code, and the instruction caches that lead to it.

use super::caches::L2;
use super::predecode::{Op, Predecoder};
use super::{Config, Rule};
use crate::Memory;
use crate::code::OPS_PER_LINE;
use crate::launch::Watch;
use crate::memory::{Cache, LINE_BYTES};
use crate::timing::Time;
use quadrille_qpu_asm::INSTRUCTION_BYTES;
use rustc_hash::FxHashMap;

pub struct Code {
    pub watch: Watch,
    /// A line's ops are adjacent.
    pub ops: Vec<Op>,
    pub predecoder: Predecoder,
    first_op: FxHashMap<u32, usize>,
    /// 4 KB for each slice. Each line holds the index of its first op.
    caches: Vec<Cache<usize, 16, 4>>,
}

impl Code {
    pub fn new(config: &Config) -> Code {
        Code {
            watch: Watch::default(),
            ops: Vec::new(),
            predecoder: Predecoder::new(config),
            first_op: FxHashMap::default(),
            caches: (0..config.chip.slices).map(|_| Cache::new()).collect(),
        }
    }

    /// The index of the op at an address, and when it reaches the slice.
    #[inline(always)]
    pub fn fetch(&mut self, slice: usize, address: u32, time: Time, l2: &mut L2, memory: &Memory) -> (usize, Time) {
        let line = address / LINE_BYTES;
        let (first, ready) = match self.caches[slice].find(line) {
            Some(entry) => (entry.value, entry.ready),
            None => self.miss(slice, line, l2.read(line, time), memory),
        };
        (first + (address % LINE_BYTES / INSTRUCTION_BYTES) as usize, ready)
    }

    #[inline(never)]
    fn miss(&mut self, slice: usize, line: u32, ready: Time, memory: &Memory) -> (usize, Time) {
        let first = *self.first_op.entry(line).or_insert(self.ops.len());
        if first == self.ops.len() {
            let words = memory.line(line);
            for index in 0..OPS_PER_LINE {
                let address = line * LINE_BYTES + index as u32 * INSTRUCTION_BYTES;
                self.ops.push(match (words.word(2 * index), words.word(2 * index + 1)) {
                    (Some(low), Some(high)) => self.predecoder.op(u64::from(high) << 32 | u64::from(low)),
                    _ => self.predecoder.fault(Rule::OutOfBounds { access: "an instruction fetch", address }),
                });
            }
        }
        let entry = self.caches[slice].replace(line);
        (entry.value, entry.ready) = (first, ready);
        (first, ready)
    }
}
