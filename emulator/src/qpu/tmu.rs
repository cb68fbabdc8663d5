//! Gathers through the texture units.

use super::{Chip, QPUS_PER_SLICE, Qpu};
use crate::error::{Checked, require};
use crate::memory::{Cache, LINE_BYTES, Line};
use crate::predecode::reg;
use crate::timing::{Time, ticks};
use crate::vector::{Reg, Vector};
use crate::{Memory, Quirks, Rule, Stall, Timing, Unit};
use quadrille_qpu_asm::LANES;
use quadrille_qpu_asm::hazard::MAX_TMU_REQUESTS;

pub struct Tmu {
    /// 4 KB, direct-mapped: lines 4 KB apart were measured to evict one another.
    cache: Cache<Line, 64, 1>,
    free: Time,
    latency: Time,
    request: Time,
    miss: Time,
}

impl Tmu {
    pub fn new(timing: &Timing) -> Tmu {
        let [latency, request, miss] = [timing.tmu_latency, timing.tmu_request, timing.tmu_miss].map(ticks);
        Tmu { cache: Cache::new(), free: 0, latency, request, miss }
    }

    pub fn clear_cache(&mut self) {
        self.cache.clear();
    }
}

#[derive(Clone, Copy, Default)]
struct Request {
    addresses: Vector,
    words: Vector,
    ready: Time,
}

#[derive(Default)]
struct Queue {
    ring: [Request; MAX_TMU_REQUESTS],
    sent: usize,
    outstanding: usize,
}

impl Queue {
    /// The request that was sent `age` before the next.
    #[inline(always)]
    fn at(&mut self, age: usize) -> &mut Request {
        &mut self.ring[self.sent.wrapping_sub(age) % MAX_TMU_REQUESTS]
    }
}

/// One QPU's requests to its two TMUs.
#[derive(Default)]
pub struct Gathers {
    queues: [Queue; 2],
    no_swap: bool,
    used: bool,
}

impl Gathers {
    pub fn clear(&mut self) {
        self.queues.iter_mut().for_each(|queue| queue.outstanding = 0);
        (self.no_swap, self.used) = (false, false);
    }

    pub fn is_busy(&self) -> bool {
        self.queues.iter().any(|queue| queue.outstanding > 0)
    }

    pub fn set_no_swap(&mut self, no_swap: bool) -> Checked {
        self.no_swap = no_swap;
        require(!self.used, || Rule::LateNoSwap)
    }
}

#[inline(always)]
fn is_one_line(addresses: &Vector) -> bool {
    addresses.0.into_iter().fold(0, |differing, address| differing | (address ^ addresses.0[0])) < LINE_BYTES
}

impl Qpu {
    #[inline(always)]
    pub(super) fn gather(&mut self, unit: usize, addresses: Reg, chip: &mut Chip, memory: &Memory) -> Checked {
        let swapped = !self.gathers.no_swap && self.number % QPUS_PER_SLICE >= 2;
        let is_overrun = chip.has(Quirks::ONE_TMU)
            && self.gathers.queues.iter().map(|queue| queue.outstanding).sum::<usize>() >= MAX_TMU_REQUESTS;
        // Boards have been seen to give wrong data for too many gathers, and to hang.
        require(!is_overrun || chip.config.seed.is_multiple_of(2), || Rule::TmuOverflow)?;
        let tmu = &mut chip.tmus[self.slice()][(unit ^ usize::from(swapped)) % 2];
        self.gathers.used = true;
        let queue = &mut self.gathers.queues[unit % 2];
        require(queue.outstanding < MAX_TMU_REQUESTS, || Rule::TmuOverflow)?;
        let request = queue.at(0);
        request.addresses = self.registers[addresses];

        let start = self.time.max(tmu.free);
        let (mut time, mut ready, mut lane) = (start, start, 0);
        while lane < LANES {
            let line = request.addresses.0[lane] / LINE_BYTES;
            let (entry, missed) = tmu.cache.entry(line);
            if missed {
                let (data, arrives) = chip.below.fetch(memory, line, time);
                (entry.value, entry.ready) = (*data, arrives);
                time += tmu.miss;
            }
            ready = ready.max(entry.ready);
            if lane == 0 && entry.value.readable == u16::MAX && is_one_line(&request.addresses) {
                request.words =
                    Vector::from_fn(|lane| entry.value.words[request.addresses.0[lane] as usize / 4 % LANES]);
                break;
            }
            while let Some(&address) = request.addresses.0.get(lane).filter(|&address| address / LINE_BYTES == line) {
                let word = entry.value.word(address as usize / 4).or_else(|| memory.excused_word(address, self.pc));
                request.words.0[lane] =
                    word.ok_or_else(|| Box::new(Rule::OutOfBounds { unit: Unit::Tmu(lane), address }))?;
                lane += 1;
            }
        }
        if is_overrun {
            request.words = chip.noise.vector();
        }
        tmu.free = time.max(start + tmu.request);
        request.ready = ready + tmu.latency;
        (queue.sent, queue.outstanding) = (queue.sent.wrapping_add(1), queue.outstanding + 1);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn receive_gather(&mut self, unit: usize) -> Checked {
        let queue = &mut self.gathers.queues[unit % 2];
        require(queue.outstanding > 0, || Rule::TmuEmpty)?;
        let request = queue.at(queue.outstanding);
        let ready = request.ready;
        self.registers[reg::R4] = request.words;
        queue.outstanding -= 1;
        self.wait_until(ready, Stall::Tmu);
        Ok(())
    }

    /// Lets a store to `length` bytes at `address` overtake this QPU's outstanding gathers.
    pub fn overtake_gathers(&mut self, address: u32, length: u32, memory: &Memory) {
        let (first, length) = (address & !3, length + address % 4);
        for queue in &mut self.gathers.queues {
            for age in 1..=queue.outstanding {
                let Request { addresses, words, .. } = queue.at(age);
                let is_hit = |address: u32| (address & !3).wrapping_sub(first) < length;
                if addresses.0.into_iter().fold(false, |any, address| any | is_hit(address)) {
                    for (word, address) in words.0.iter_mut().zip(addresses.0).filter(|(_, address)| is_hit(*address)) {
                        *word = memory.word(address & !3);
                    }
                }
            }
        }
    }
}
