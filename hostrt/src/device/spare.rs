//! Keeps the memory of released buffers for new ones, since drivers are slow to allocate and to free.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, Weak};

use super::{Backend, Memory, Ticket};
use crate::fork::Owned;
use crate::sync::lock;
use crate::{Error, Result};

/// At most one part in this many of a device's memory is kept.
const KEPT_SHARE: u64 = 16;
const MOST_KEPT: usize = 256;

/// The contexts of a device share one, and the last of them frees what it holds.
pub(crate) struct Spare {
    device: Arc<dyn Backend>,
    kept: Owned<Mutex<Kept>>,
}

#[derive(Default)]
struct Kept {
    /// With their sizes, oldest first.
    allocations: VecDeque<(usize, Block)>,
    bytes: usize,
}

/// An allocation.
pub(crate) struct Block {
    pub memory: Box<dyn Memory>,
    /// The latest work on it that the device may not have finished.
    pub last: Option<Ticket>,
}

impl Drop for Block {
    fn drop(&mut self) {
        self.last.take().map(|ticket| ticket.wait());
    }
}

/// A block that becomes spare when it is dropped.
pub(crate) struct Lease {
    block: Option<Block>,
    /// `None` if the device reuses nothing.
    size: Option<usize>,
    spare: Arc<Spare>,
}

impl Spare {
    /// The one that `shared` refers to, or else a new one.
    pub fn of(device: &Arc<dyn Backend>, shared: &mut Weak<Self>) -> Arc<Self> {
        let spare = shared
            .upgrade()
            .unwrap_or_else(|| Arc::new(Self { device: device.clone(), kept: Owned::new(Mutex::default()) }));
        *shared = Arc::downgrade(&spare);
        spare
    }

    /// Memory for `bytes`, and whether it is zero.
    pub fn lease(self: &Arc<Self>, bytes: usize) -> Result<(Lease, bool)> {
        let size = self.device.reusable_size(bytes);
        let (block, is_zero) = match size.and_then(|size| self.take(size)) {
            Some(block) => (block, false),
            None => {
                let memory = self.make_room(|| self.device.allocate(size.unwrap_or(bytes)))?;
                (Block { memory, last: None }, self.device.zeroes_memory())
            }
        };
        Ok((Lease { block: Some(block), size, spare: self.clone() }, is_zero))
    }

    /// Tries something that needs device memory. If there is too little, frees what is kept and tries again.
    pub fn make_room<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        attempt().or_else(|error| {
            let lacks_room = matches!(error, Error::OutOfMemory(_) | Error::OutOfResources(_));
            if lacks_room && self.free_down_to(0) { attempt() } else { Err(error) }
        })
    }

    fn take(&self, size: usize) -> Option<Block> {
        let mut kept = lock(&self.kept);
        let newest = kept.allocations.iter().rposition(|&(kept_size, _)| kept_size == size)?;
        kept.bytes -= size;
        kept.allocations.remove(newest).map(|(_, block)| block)
    }

    fn keep(&self, size: usize, block: Block) {
        let limit = usize::try_from(self.device.info().global_memory / KEPT_SHARE).unwrap_or(usize::MAX / 2);
        if size <= limit {
            let mut kept = lock(&self.kept);
            kept.allocations.push_back((size, block));
            kept.bytes += size;
            drop(kept);
            self.free_down_to(limit);
        }
    }

    /// Returns whether it freed anything.
    fn free_down_to(&self, bytes: usize) -> bool {
        let oldest = || {
            let mut kept = lock(&self.kept);
            let is_over = kept.bytes > bytes || kept.allocations.len() > MOST_KEPT;
            kept.allocations.pop_front_if(|_| is_over).inspect(|(size, _)| kept.bytes -= size)
        };
        std::iter::from_fn(oldest).count() > 0
    }
}

impl Deref for Lease {
    type Target = Block;

    fn deref(&self) -> &Block {
        self.block.as_ref().expect("only dropping a lease takes its block")
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Block {
        self.block.as_mut().expect("only dropping a lease takes its block")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((size, block)) = self.size.zip(self.block.take()) {
            self.spare.keep(size, block);
        }
    }
}
