//! A set-associative cache that replaces the line least recently used.

use crate::timing::Time;

#[derive(Clone, Copy, Default)]
pub struct Entry<T> {
    pub value: T,
    /// When the line arrives.
    pub ready: Time,
    used: u64,
}

/// Lines are named by their address divided by [`super::LINE_BYTES`].
pub struct Cache<T, const SETS: usize, const WAYS: usize> {
    tags: [[u32; WAYS]; SETS],
    entries: Box<[[Entry<T>; WAYS]; SETS]>,
    uses: u64,
}

const EMPTY: u32 = u32::MAX;

impl<T: Copy + Default, const SETS: usize, const WAYS: usize> Cache<T, SETS, WAYS> {
    pub fn new() -> Self {
        // `Box::new` would build it on the stack first, which may be a host program's small one.
        let entries = vec![[Entry::default(); WAYS]; SETS].try_into().ok().expect("it has every set");
        Cache { tags: [[EMPTY; WAYS]; SETS], entries, uses: 0 }
    }

    /// Every entry used from now on is more recent than the empty ones, so those are replaced first.
    pub fn clear(&mut self) {
        self.tags.as_flattened_mut().fill(EMPTY);
    }

    #[inline(always)]
    fn touch(&mut self, set: usize, way: usize) -> &mut Entry<T> {
        let entry = &mut self.entries[set][way];
        if WAYS > 1 {
            self.uses += 1;
            entry.used = self.uses;
        }
        entry
    }

    #[inline(always)]
    fn way_of(&self, line: u32) -> Option<usize> {
        let tags = self.tags[line as usize % SETS].iter().enumerate();
        let matches = tags.fold(0u32, |matches, (way, &tag)| matches | u32::from(tag == line) << way);
        (matches != 0).then_some(matches.trailing_zeros() as usize % WAYS)
    }

    #[inline(always)]
    pub fn find(&mut self, line: u32) -> Option<&mut Entry<T>> {
        self.way_of(line).map(|way| self.touch(line as usize % SETS, way))
    }

    /// Gives `line` an entry, which the caller fills.
    #[inline(always)]
    pub fn replace(&mut self, line: u32) -> &mut Entry<T> {
        let set = line as usize % SETS;
        let way = (0..WAYS).min_by_key(|&way| self.entries[set][way].used).unwrap_or(0);
        self.tags[set][way] = line;
        self.touch(set, way)
    }

    /// The line's entry, and whether it is new and must be filled.
    #[inline(always)]
    pub fn entry(&mut self, line: u32) -> (&mut Entry<T>, bool) {
        match self.way_of(line) {
            Some(way) => (self.touch(line as usize % SETS, way), false),
            None => (self.replace(line), true),
        }
    }
}
