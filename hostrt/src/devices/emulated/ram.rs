//! An emulated board's memory. The host gives it pages only as they are written.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use memmap2::{MmapOptions, MmapRaw, UncheckedAdvice};
use quadrille_emulator::Memory;

use crate::device::Mapped;
use crate::devices::qpu::{Heap, Reach};
use crate::sync::lock;
use crate::{BUFFER_ALIGNMENT, Error, Result};

/// A multiple of every host's page size.
const PAGE_BYTES: usize = 64 << 10;

/// Its free parts are always zero.
pub(super) struct Ram {
    pages: MmapRaw,
    address: u32,
    heap: Mutex<Heap>,
}

struct Block {
    ram: Arc<Ram>,
    range: Range<usize>,
}

impl Ram {
    pub fn new(address: u32, bytes: usize) -> Result<Arc<Self>> {
        let pages = MmapOptions::new().len(bytes).no_reserve_swap().map_anon().map_err(|error| {
            Error::OutOfMemory(format!("cannot map {} MiB for the emulator (QUADRILLE_MEMORY): {error}", bytes >> 20))
        })?;
        Ok(Arc::new(Self { pages: pages.into(), address, heap: Mutex::new(Heap::new(bytes)) }))
    }

    pub fn allocate(self: &Arc<Self>, bytes: usize) -> Result<Mapped> {
        let range = bytes.checked_next_multiple_of(BUFFER_ALIGNMENT).and_then(|bytes| lock(&self.heap).take(bytes));
        let range = range.ok_or_else(|| Error::OutOfMemory(format!("there is no room for {bytes} more bytes")))?;
        let (pointer, address) = (self.at(&range), self.address + range.start as u32);
        // SAFETY: the heap hands out each byte once, and the block keeps the mapping alive.
        Ok(unsafe { Mapped::new(pointer, bytes, address, Box::new(Block { ram: self.clone(), range })) })
    }

    /// The whole words of `reach`, which is memory of this RAM, for one run of the emulator.
    pub fn lend<T>(&self, reach: &Reach, run: impl FnOnce(&mut Memory, &[Range<u32>]) -> T) -> T {
        let (mut memory, words) = (Memory::new(), joined(reach));
        for range in &words {
            let offsets = (range.start - self.address) as usize..(range.end - self.address) as usize;
            // SAFETY: the launch has locked its buffers and its workspace, and the ranges are disjoint.
            let bytes = unsafe { std::slice::from_raw_parts_mut(self.at(&offsets).as_ptr(), offsets.len()) };
            memory.map(range.start, bytes).expect("the ranges are disjoint and aligned");
        }
        run(&mut memory, &words)
    }

    fn at(&self, range: &Range<usize>) -> NonNull<u8> {
        assert!(range.start <= range.end && range.end <= self.pages.len(), "outside the emulator's memory");
        NonNull::new(self.pages.as_mut_ptr().wrapping_add(range.start)).expect("a mapping is never at address 0")
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let Range { start, end } = self.range;
        let pages = start.next_multiple_of(PAGE_BYTES)..end / PAGE_BYTES * PAGE_BYTES;
        // SAFETY: nothing else uses the block. Dropped pages of a private mapping come back as zeros.
        unsafe {
            let is_dropped = !pages.is_empty()
                && self.ram.pages.unchecked_advise_range(UncheckedAdvice::DontNeed, pages.start, pages.len()).is_ok();
            for rest in if is_dropped { [start..pages.start, pages.end..end] } else { [start..end, 0..0] } {
                self.ram.at(&rest).write_bytes(0, rest.len());
            }
        }
        lock(&self.ram.heap).give_back(start..end);
    }
}

/// The whole words of `ranges`, with none twice.
pub(super) fn joined(ranges: &[Range<u32>]) -> Vec<Range<u32>> {
    let mut words: Vec<_> = ranges.iter().map(|range| range.start..range.end.next_multiple_of(4)).collect();
    words.sort_unstable_by_key(|range| range.start);
    words.dedup_by(|next, kept| {
        let joins = next.start <= kept.end;
        if joins {
            kept.end = kept.end.max(next.end);
        }
        joins
    });
    words
}
