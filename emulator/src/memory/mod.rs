//! The caller's memory, and the caches and DRAM in front of it.

mod cache;
mod dram;
mod hierarchy;
mod stale;

pub(crate) use cache::Cache;
pub(crate) use dram::{BURST_BYTES, Direction};
pub(crate) use hierarchy::Hierarchy;
pub(crate) use stale::StaleLines;

use std::cell::Cell;
use std::ops::Range;

pub(crate) const LINE_BYTES: u32 = 64;
const LINE_WORDS: usize = 16;

/// The lines that `bytes` from `start` touch.
pub(crate) fn lines(start: u32, bytes: u32) -> impl Iterator<Item = u32> {
    start / LINE_BYTES..=(start + (bytes - 1)) / LINE_BYTES
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Line {
    pub words: [u32; LINE_WORDS],
    /// A bit for each word that the launch may read.
    pub readable: u16,
}

impl Line {
    #[inline(always)]
    pub fn word(&self, index: usize) -> Option<u32> {
        let index = index % LINE_WORDS;
        (self.readable >> index & 1 != 0).then_some(self.words[index])
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MapError {
    #[error("the memory at {0:#010x} overlaps other memory")]
    Overlap(u32),
    #[error("the memory at {0:#010x} runs past the last bus address")]
    TooLong(u32),
    #[error("the memory at {0:#010x} does not start on a word")]
    Misaligned(u32),
}

/// Sorted ranges that neither overlap nor touch.
struct Ranges(Vec<Range<u64>>);

impl Ranges {
    fn new(ranges: &[Range<u32>]) -> Ranges {
        let widen = |range: &Range<u32>| u64::from(range.start)..u64::from(range.end);
        let mut ranges: Vec<Range<u64>> = ranges.iter().filter(|range| !range.is_empty()).map(widen).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let joins = next.start <= kept.end;
            kept.end = if joins { kept.end.max(next.end) } else { kept.end };
            joins
        });
        Ranges(ranges)
    }

    /// The first range that ends after `address`.
    fn after(&self, address: u64) -> Option<&Range<u64>> {
        self.0.get(self.0.partition_point(|range| range.end <= address))
    }

    /// The first address of `span` that is in no range.
    fn gap(&self, span: Range<u64>) -> Option<u64> {
        let covered =
            self.after(span.start).filter(|range| range.start <= span.start).map_or(span.start, |range| range.end);
        (covered < span.end).then_some(covered)
    }
}

/// The bytes that a launch sees at bus addresses. They are borrowed, not copied.
pub struct Memory<'a> {
    /// By address.
    regions: Vec<(u32, &'a mut [u8])>,
    readable: Ranges,
    writable: Ranges,
    excused: Ranges,
    /// The instruction that made the first excused read.
    stray_reader: Cell<Option<u32>>,
}

impl Default for Memory<'_> {
    fn default() -> Self {
        Memory::new()
    }
}

fn span(address: u32, bytes: usize) -> Range<u64> {
    u64::from(address)..u64::from(address) + bytes as u64
}

impl<'a> Memory<'a> {
    pub fn new() -> Memory<'a> {
        let everything = || Ranges(std::iter::once(0..1 << 32).collect());
        let (readable, writable, excused) = (everything(), everything(), Ranges::new(&[]));
        Memory { regions: Vec::new(), readable, writable, excused, stray_reader: Cell::new(None) }
    }

    /// Bus aliases are distinct addresses: a program must use the one given here.
    pub fn map(&mut self, address: u32, bytes: &'a mut [u8]) -> Result<(), MapError> {
        let new = span(address, bytes.len());
        let index = self.regions.partition_point(|(start, bytes)| span(*start, bytes.len()).end <= new.start);
        if !address.is_multiple_of(4) {
            return Err(MapError::Misaligned(address));
        }
        if new.end > 1 << 32 {
            return Err(MapError::TooLong(address));
        }
        if !new.is_empty() {
            if self.regions.get(index).is_some_and(|(start, _)| u64::from(*start) < new.end) {
                return Err(MapError::Overlap(address));
            }
            self.regions.insert(index, (address, bytes));
        }
        Ok(())
    }

    /// Makes any other access a fault, where otherwise all that is mapped may be used. Code and uniforms must be
    /// readable too. A word may be read if any of its bytes may.
    pub fn restrict(&mut self, readable: &[Range<u32>], writable: &[Range<u32>]) {
        let words = |range: &Range<u32>| range.start & !3..range.end.saturating_add(3) & !3;
        self.readable = Ranges::new(&readable.iter().filter(|range| !range.is_empty()).map(words).collect::<Vec<_>>());
        self.writable = Ranges::new(writable);
    }

    /// Lets the run go on after a forbidden load of data that lies wholly in these ranges. What is not mapped reads
    /// as 0, and [`Report::stray_load`](crate::Report::stray_load) names the instruction.
    pub fn excuse_loads(&mut self, ranges: &[Range<u32>]) {
        self.excused = Ranges::new(ranges);
    }

    /// Notes a forbidden load by the instruction at `reader`, and says whether the run may go on.
    #[cold]
    pub(crate) fn excuse(&self, address: u32, length: usize, reader: u32) -> bool {
        self.stray_reader.set(self.stray_reader.get().or(Some(reader)));
        self.excused.gap(span(address, length)).is_none()
    }

    pub(crate) fn excused_word(&self, address: u32, reader: u32) -> Option<u32> {
        self.excuse(address & !3, 4, reader).then(|| self.word(address & !3))
    }

    pub(crate) fn take_stray_reader(&self) -> Option<u32> {
        self.stray_reader.take()
    }

    /// The region that may hold `address`, and the offset in it.
    fn locate(&self, address: u32) -> Option<(usize, usize)> {
        let index = self.regions.partition_point(|(start, _)| *start <= address).checked_sub(1)?;
        Some((index, (address - self.regions[index].0) as usize))
    }

    /// The bytes from `address` to the end of their region.
    fn tail(&self, address: u32) -> &[u8] {
        self.locate(address).and_then(|(index, offset)| self.regions[index].1.get(offset..)).unwrap_or_default()
    }

    /// Bytes that lie in one region, whatever the launch may do with them.
    pub fn bytes(&self, address: u32, length: usize) -> Option<&[u8]> {
        self.tail(address).get(..length)
    }

    pub fn bytes_mut(&mut self, address: u32, length: usize) -> Option<&mut [u8]> {
        let (index, offset) = self.locate(address)?;
        self.regions[index].1.get_mut(offset..)?.get_mut(..length)
    }

    /// Fails with the first address that is not allowed.
    pub(crate) fn check(&self, direction: Direction, address: u32, length: usize) -> Result<(), u32> {
        let allowed = if direction == Direction::Read { &self.readable } else { &self.writable };
        let mapped = self.tail(address).len();
        match allowed.gap(span(address, length.min(mapped))) {
            Some(gap) => Err(gap as u32),
            None if mapped < length => Err(address.wrapping_add(mapped as u32)),
            None => Ok(()),
        }
    }

    /// The bytes of a word that lie past the end of a region read as 0.
    pub(crate) fn word(&self, address: u32) -> u32 {
        self.tail(address).iter().take(4).rev().fold(0, |word, &byte| word << 8 | u32::from(byte))
    }

    /// Writes the bytes of a line that are mapped.
    pub(crate) fn put_line(&mut self, number: u32, line: &Line) {
        for (offset, byte) in (0..LINE_BYTES).zip(line.words.iter().flat_map(|word| word.to_le_bytes())) {
            self.bytes_mut(number * LINE_BYTES + offset, 1).into_iter().for_each(|place| place[0] = byte);
        }
    }

    pub(crate) fn line(&self, line: u32) -> Line {
        let address = line * LINE_BYTES;
        let whole = self.readable.gap(span(address, LINE_BYTES as usize)).is_none();
        if let Some(bytes) = self.bytes(address, LINE_BYTES as usize).filter(|_| whole) {
            let words = bytes.as_chunks().0;
            return Line { words: std::array::from_fn(|index| u32::from_le_bytes(words[index])), readable: u16::MAX };
        }
        let addresses: [u32; LINE_WORDS] = std::array::from_fn(|index| address + 4 * index as u32);
        let may_read = |address| u16::from(self.check(Direction::Read, address, 1).is_ok());
        Line {
            words: addresses.map(|address| self.word(address)),
            readable: addresses.into_iter().rev().fold(0, |mask, address| mask << 1 | may_read(address)),
        }
    }
}
