//! Keeps every line as it was when it was first fetched.
//!
//! The size and policy of the real L2 are not known, so no program of ours may count on an eviction. Lines are copied
//! only when a store is about to change one that has been fetched.

use super::{Line, Memory, lines};
use rustc_hash::FxHashMap;

const PAGE_LINES: u32 = u64::BITS;

#[derive(Default)]
struct Page {
    fetched: u64,
    /// The lines that `copies` has, in order.
    copied: u64,
    copies: Vec<Line>,
}

impl Page {
    fn rank(&self, bit: u64) -> usize {
        (self.copied & (bit - 1)).count_ones() as usize
    }
}

#[derive(Default)]
pub struct StaleLines {
    pages: FxHashMap<u32, Page>,
}

fn place(line: u32) -> (u32, u64) {
    (line / PAGE_LINES, 1 << (line % PAGE_LINES))
}

impl StaleLines {
    /// Notes a fetch, and gives the line if memory no longer has it as it was.
    pub fn fetch(&mut self, line: u32) -> Option<Line> {
        let (page, bit) = place(line);
        let page = self.pages.entry(page).or_default();
        page.fetched |= bit;
        (page.copied & bit != 0).then(|| page.copies[page.rank(bit)])
    }

    /// The lines that stores have changed since they were fetched, by number.
    pub fn copies(&self) -> impl Iterator<Item = (u32, Line)> {
        self.pages.iter().flat_map(|(number, page)| {
            let lines = (0..PAGE_LINES).filter(|line| page.copied >> line & 1 != 0);
            lines.map(move |line| number * PAGE_LINES + line).zip(page.copies.iter().copied())
        })
    }

    pub fn before_store(&mut self, memory: &Memory, address: u32, length: u32) {
        for line in lines(address, length) {
            let (page, bit) = place(line);
            if let Some(page) = self.pages.get_mut(&page).filter(|page| page.fetched & !page.copied & bit != 0) {
                page.copies.insert(page.rank(bit), memory.line(line));
                page.copied |= bit;
            }
        }
    }
}
