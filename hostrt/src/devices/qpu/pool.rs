//! A board's memory: large chunks from the system, and buffers within them.
#![allow(unsafe_code)]

use std::io;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

use memmap2::MmapRaw;

use super::Heap;
use crate::BUFFER_ALIGNMENT;
use crate::device::{HostAccess, Mapped, Memory};
use crate::fork::Owned;
use crate::sync::lock;

/// Small buffers share a chunk, as each chunk takes several calls to the system.
const CHUNK_BYTES: usize = 4 << 20;

/// Dropping its lease frees it.
pub(crate) struct Chunk<L> {
    pages: MmapRaw,
    address: u32,
    access: HostAccess,
    heap: Mutex<Heap>,
    /// From here on it is known to be zero.
    untouched: AtomicUsize,
    pub lease: L,
}

struct Block<L> {
    chunk: Arc<Chunk<L>>,
    range: Range<usize>,
}

impl<L> Drop for Block<L> {
    fn drop(&mut self) {
        lock(&self.chunk.heap).give_back(self.range.clone());
    }
}

impl<L: Send + Sync + 'static> Chunk<L> {
    /// `pages` must be a new mapping of memory that nothing else on the host uses.
    pub fn new(pages: MmapRaw, address: u32, access: HostAccess, lease: L) -> Self {
        Self { heap: Mutex::new(Heap::new(pages.len())), untouched: pages.len().into(), pages, address, access, lease }
    }

    pub fn already_zeroed(self) -> Self {
        Self { untouched: 0.into(), ..self }
    }

    pub fn bytes(&self) -> usize {
        self.pages.len()
    }

    pub fn contains(&self, address: u32) -> bool {
        (address.wrapping_sub(self.address) as usize) < self.bytes()
    }

    fn take(self: &Arc<Self>, bytes: usize) -> Option<Mapped> {
        let range = lock(&self.heap).take(bytes)?;
        let pointer =
            NonNull::new(self.pages.as_mut_ptr().wrapping_add(range.start)).expect("no mapping is at address 0");
        let address = self.address + range.start as u32;
        let stale = self.untouched.fetch_max(range.end, Ordering::Relaxed).saturating_sub(range.start).min(bytes);
        let block = Box::new(Owned::new(Block { chunk: self.clone(), range }));
        // SAFETY: the heap hands out each byte once, and the block keeps the mapping alive.
        let mapped = unsafe { Mapped::new(pointer, bytes, address, block) }.with_access(self.access);
        mapped.fill(0..stale, &[0; 4]).ok()?;
        Some(mapped)
    }
}

/// A chunk lasts as long as any buffer in it.
pub(crate) struct Pool<L>(Mutex<Vec<Weak<Chunk<L>>>>);

impl<L> Default for Pool<L> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<L: Send + Sync + 'static> Pool<L> {
    pub fn chunks(&self) -> Vec<Arc<Chunk<L>>> {
        let mut chunks = lock(&self.0);
        chunks.retain(|chunk| chunk.strong_count() > 0);
        chunks.iter().filter_map(Weak::upgrade).collect()
    }

    /// Zeroed memory. `grow` makes a chunk of a size that is a multiple of `page`.
    pub fn allocate(
        &self,
        bytes: usize,
        page: usize,
        grow: impl Fn(usize) -> io::Result<Chunk<L>>,
    ) -> io::Result<Mapped> {
        let least = bytes.max(1).checked_next_multiple_of(page).ok_or(io::ErrorKind::OutOfMemory)?;
        let rounded = bytes.max(1).next_multiple_of(BUFFER_ALIGNMENT);
        if let Some(mapped) = self.chunks().iter().find_map(|chunk| chunk.take(rounded)) {
            return Ok(mapped.narrow(0..bytes));
        }
        let chunk = Arc::new(grow(least.max(CHUNK_BYTES)).or_else(|_| grow(least))?);
        let mapped = chunk.take(rounded).expect("a new chunk is large enough");
        lock(&self.0).push(Arc::downgrade(&chunk));
        Ok(mapped.narrow(0..bytes))
    }
}
