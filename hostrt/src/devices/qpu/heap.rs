//! Hands out parts of an address range.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Best fit, with neighbouring free ranges joined.
#[derive(Default)]
pub(crate) struct Heap {
    /// The end of each free range, by its start.
    ends: BTreeMap<usize, usize>,
    /// The length and start of each free range.
    by_length: BTreeSet<(usize, usize)>,
}

impl Heap {
    pub fn new(bytes: usize) -> Self {
        let mut heap = Self::default();
        heap.insert(0..bytes);
        heap
    }

    pub fn take(&mut self, bytes: usize) -> Option<Range<usize>> {
        let &(length, start) = self.by_length.range((bytes, 0)..).next()?;
        self.remove(start);
        self.insert(start + bytes..start + length);
        Some(start..start + bytes)
    }

    pub fn give_back(&mut self, range: Range<usize>) {
        let before = self.ends.range(..range.start).next_back().filter(|&(_, &end)| end == range.start);
        let start = before.map_or(range.start, |(&start, _)| start);
        self.remove(start);
        let end = self.remove(range.end).unwrap_or(range.end);
        self.insert(start..end);
    }

    fn insert(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.ends.insert(range.start, range.end);
            self.by_length.insert((range.len(), range.start));
        }
    }

    /// The end of the free range that starts here, if one does.
    fn remove(&mut self, start: usize) -> Option<usize> {
        self.ends.remove(&start).inspect(|end| _ = self.by_length.remove(&(end - start, start)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_are_reused_and_joined() {
        let mut heap = Heap::new(100);
        let [a, b, c] = [30, 20, 10].map(|bytes| heap.take(bytes).unwrap());
        assert_eq!(heap.take(41), None);
        heap.give_back(b.clone());
        assert_eq!(heap.take(20), Some(b.clone()));
        [a, c, b].into_iter().for_each(|range| heap.give_back(range));
        assert_eq!(heap.take(100), Some(0..100));
    }
}
