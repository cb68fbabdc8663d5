//! What one lookup does to memory, and how long it takes.

use super::Shared;
use super::lanes::lane_bits;
use crate::Memory;
use crate::memory::{Direction, LINE_BYTES};
use crate::timing::Time;
use crate::v3d::Rule;
use crate::v3d::error::{Checked, broken};
use crate::vector::Vector;
use quadrille_qpu_asm::LANES;
use quadrille_qpu_asm::v3d::Version;
use quadrille_qpu_asm::v3d::tmu::{Access, Lookup, Type, element_address};
use std::ops::Range;

#[derive(Clone, Copy)]
pub struct Request {
    addresses: Vector,
    /// The data on the way in, and the results on the way out.
    pub words: [Vector; 4],
    lookup: Lookup,
    lanes: u16,
    version: Version,
    /// How many words of a lane it touches.
    elements: usize,
    /// Whether some lane's vector runs on into the next line.
    crosses: bool,
    /// The lowest and the highest byte that it may touch.
    span: [u32; 2],
}

#[inline(always)]
fn each_lane(mut lanes: u16) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (lanes != 0).then_some(lanes.trailing_zeros() as usize % LANES);
        lanes &= lanes.wrapping_sub(1);
        lane
    })
}

/// Splits a request into the lanes and elements that lie in one line.
struct Lines {
    lines: Vector,
    left: u16,
    elements: Range<usize>,
}

impl Lines {
    fn new() -> Lines {
        Lines { lines: Vector::default(), left: 0, elements: 0..0 }
    }

    #[inline(always)]
    fn next(&mut self, request: &Request) -> Option<(u32, u16, Range<usize>)> {
        if self.left == 0 {
            let first = self.elements.end;
            if first == request.elements || request.lanes == 0 {
                return None;
            }
            self.elements = first..if request.crosses { first + 1 } else { request.elements };
            self.lines = Vector::from_fn(|lane| request.address(lane, first) / LINE_BYTES);
            self.left = request.lanes;
        }
        let line = self.lines.0[self.left.trailing_zeros() as usize % LANES];
        let lanes = lane_bits!(lane => self.lines.0[lane] == line) & self.left;
        self.left &= !lanes;
        Some((line, lanes, self.elements.clone()))
    }
}

impl Request {
    #[inline(always)]
    pub fn new(lookup: Lookup, addresses: &Vector, lanes: u16, version: Version) -> Checked<Request> {
        let elements = if matches!(lookup.access, Access::Load | Access::Store) { lookup.kind.elements() } else { 1 };
        let (size, words) = (lookup.kind.bytes(), [Vector::default(); 4]);
        // Idle lanes take a busy one's address, so that they need no care in what follows.
        let addresses = Vector::splat(addresses.0[lanes.trailing_zeros() as usize % LANES]).with(lanes, addresses);
        let (mut low, mut high, mut bits, mut furthest) = (u32::MAX, 0, 0, 0);
        for address in addresses.0 {
            (low, high) = (low.min(address), high.max(address));
            (bits, furthest) = (bits | address, furthest.max(address % LINE_BYTES));
        }
        let length = size * elements as u32;
        let wraps = version == Version::V42 && elements > 1;
        let span = if wraps { [low & !15, high | 15] } else { [low, high.saturating_add(length - 1)] };
        let crosses = !wraps && furthest + length > LINE_BYTES;
        let request = Request { addresses, words, lookup, lanes, version, elements, crosses, span };
        if bits & (size - 1) != 0 && lanes != 0 {
            let address = addresses.0.into_iter().find(|address| !address.is_multiple_of(size)).unwrap_or(low);
            return broken(Rule::Misaligned { access: request.name(), address });
        }
        Ok(request)
    }

    fn name(&self) -> &'static str {
        match self.lookup.access {
            Access::Load => "a load",
            Access::Store => "a store",
            Access::Prefetch => "a prefetch",
            _ => "an atomic",
        }
    }

    #[inline(always)]
    fn address(&self, lane: usize, element: usize) -> u32 {
        element_address(self.version, self.addresses.0[lane], element)
    }

    pub fn overlaps(&self, other: &Request) -> bool {
        self.span[0] <= other.span[1] && other.span[0] <= self.span[1]
    }

    fn span_length(&self) -> usize {
        ((self.span[1] - self.span[0]) as usize).saturating_add(1)
    }

    /// Says when a lookup that needs the TMU for `length` more, and whose lines are there at `ready`, is done.
    #[inline(always)]
    fn finish(&self, slice: usize, time: Time, length: Time, ready: Time, shared: &mut Shared) -> Time {
        let costs = &shared.caches.l2.costs;
        let (length, latency) = (length + costs.tmu_lookup + costs.tmu_word * self.elements as Time, costs.tmu_latency);
        shared.caches.book_tmu(slice, time, length).max(ready) + latency
    }

    /// Says when the results arrive. `reader` is the instruction's address.
    #[inline(always)]
    pub fn load(
        &mut self,
        slice: usize,
        time: Time,
        reader: u32,
        shared: &mut Shared,
        memory: &Memory,
    ) -> Checked<Time> {
        let (mut lines, mut length, mut ready) = (Lines::new(), 0, time);
        let (hit, miss) = (shared.caches.l2.costs.tmu_line, shared.caches.l2.costs.tmu_miss);
        while let Some((number, lanes, elements)) = lines.next(self) {
            let (line, arrival, missed) = shared.caches.data(slice, number, time, memory);
            (length, ready) = (length + hit + if missed { miss } else { 0 }, ready.max(arrival));
            if line.readable == u16::MAX && lanes.count_ones() >= 4 {
                for element in elements {
                    let words =
                        Vector::from_fn(|lane| line.words[(self.address(lane, element) % LINE_BYTES / 4) as usize]);
                    self.words[element % 4] = self.words[element % 4].with(lanes, &words);
                }
                continue;
            }
            for lane in each_lane(lanes) {
                for element in elements.clone() {
                    let address = self.address(lane, element);
                    match line.word(address as usize / 4).or_else(|| memory.excused_word(address, reader)) {
                        Some(word) => self.words[element % 4].0[lane] = word,
                        None => return broken(Rule::OutOfBounds { access: self.name(), address }),
                    }
                }
            }
        }
        if self.lookup.kind.bytes() < 4 {
            let (unused, is_signed) =
                (32 - 8 * self.lookup.kind.bytes(), matches!(self.lookup.kind, Type::I8 | Type::I16));
            self.words[0] = Vector::from_fn(|lane| {
                let top = self.words[0].0[lane] >> (self.addresses.0[lane] % 4 * 8) << unused;
                if is_signed { (top as i32 >> unused) as u32 } else { top >> unused }
            });
        }
        Ok(self.finish(slice, time, length, ready, shared))
    }

    /// Checks and times a store or an atomic, which [`Request::apply`] then carries out. Says when it is done.
    #[inline(always)]
    pub fn start_store(&self, slice: usize, time: Time, shared: &mut Shared, memory: &Memory) -> Checked<Time> {
        let (size, is_atomic) = (self.lookup.kind.bytes(), self.lookup.access != Access::Store);
        self.check(Direction::Write, memory)?;
        let (mut lines, mut length, mut ready, l2) = (Lines::new(), 0, time, &mut shared.caches.l2);
        while let Some((line, lanes, elements)) = lines.next(self) {
            let is_whole = !is_atomic && lanes.count_ones() * size * elements.len() as u32 >= LINE_BYTES;
            length += l2.costs.tmu_line + l2.costs.tmu_miss;
            ready = ready.max(l2.write(line, is_whole, time));
        }
        if is_atomic {
            self.check(Direction::Read, memory)?;
            ready = ready.max(l2.atomics(self.lanes.count_ones(), time));
        }
        Ok(self.finish(slice, time, length, ready, shared))
    }

    fn check(&self, direction: Direction, memory: &Memory) -> Checked {
        if self.span[1] < u32::MAX && memory.check(direction, self.span[0], self.span_length()).is_ok() {
            return Ok(());
        }
        let addresses = each_lane(self.lanes).flat_map(|lane| (0..self.elements).map(move |element| (lane, element)));
        let size = self.lookup.kind.bytes() as usize;
        let mut verdicts = addresses.map(|(lane, element)| memory.check(direction, self.address(lane, element), size));
        verdicts
            .find_map(Result::err)
            .map_or(Ok(()), |address| broken(Rule::OutOfBounds { access: self.name(), address }))
    }

    /// The order in which lanes reach one address is not known.
    pub fn apply(&mut self, slice: usize, shared: &mut Shared, memory: &mut Memory) {
        let (mut lines, shuffle) = (Lines::new(), shared.noise.word() as usize % LANES);
        let (size, access) = (self.lookup.kind.bytes() as usize, self.lookup.access);
        while let Some((line, lanes, elements)) = lines.next(self) {
            shared.caches.before_store(slice, line, memory);
            let (early, late) = (lanes >> shuffle << shuffle, lanes & ((1 << shuffle) - 1));
            let lanes = each_lane(early).chain(each_lane(late));
            if let (Access::Store, 4, Some(bytes)) =
                (access, size, memory.bytes_mut(line * LINE_BYTES, LINE_BYTES as usize))
            {
                let words = bytes.as_chunks_mut::<4>().0;
                for lane in lanes {
                    for element in elements.clone() {
                        let index = self.address(lane, element) % LINE_BYTES / 4;
                        words[index as usize] = self.words[element].0[lane].to_le_bytes();
                    }
                }
                continue;
            }
            for (lane, element) in lanes.flat_map(|lane| elements.clone().map(move |element| (lane, element))) {
                let address = self.address(lane, element);
                let old = memory.word(address);
                let new = access.apply(old, [self.words[element].0[lane], self.words[1].0[lane]]);
                if let Some(bytes) = memory.bytes_mut(address, size) {
                    bytes.copy_from_slice(&new.to_le_bytes()[..size]);
                }
                self.words[element].0[lane] = old;
            }
        }
    }
}
