//! The one way to a buffer's memory: holding its lock.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};

use smallvec::SmallVec;

use super::Buffer;
use crate::device::{DeviceArg, Lease, Memory, Move, Ticket};
use crate::fork::Owned;
use crate::sync::lock;
use crate::{Context, Result};

pub(super) struct Allocation {
    contents: Owned<Mutex<Lease>>,
    pub bytes: usize,
    /// Null unless the host addresses the memory.
    pub host_pointer: AtomicPtr<u8>,
    /// It must read as zero, and does not yet. Clearing waits for the first use, which often overwrites it all.
    pub is_stale: AtomicBool,
    pub context: Context,
}

impl Allocation {
    pub fn new(context: &Context, bytes: usize) -> Result<Self> {
        context.device().origin().check()?;
        let (block, is_zero) = context.spare().lease(bytes)?;
        let host_pointer =
            AtomicPtr::new(block.memory.host_pointer().map_or(std::ptr::null_mut(), |start| start.as_ptr()));
        let contents = Owned::new(Mutex::new(block));
        Ok(Self { contents, bytes, host_pointer, is_stale: AtomicBool::new(!is_zero), context: context.clone() })
    }
}

/// The allocations of some buffers, locked.
pub(crate) struct Held<'a>(SmallVec<[(&'a Allocation, MutexGuard<'a, Lease>); 8]>);

/// Each allocation once and in one order, so that two threads never wait for each other.
fn allocations<'a>(buffers: impl IntoIterator<Item = &'a Buffer>) -> SmallVec<[&'a Allocation; 8]> {
    let mut allocations: SmallVec<[_; 8]> = buffers.into_iter().map(|buffer| &*buffer.0.allocation).collect();
    allocations.sort_unstable_by_key(|&allocation| std::ptr::from_ref(allocation));
    allocations.dedup_by(|a, b| std::ptr::eq(*a, *b));
    allocations
}

impl<'a> Held<'a> {
    /// For work that goes to the device in order.
    pub fn new(buffers: impl IntoIterator<Item = &'a Buffer>) -> Self {
        Self(allocations(buffers).into_iter().map(|allocation| (allocation, lock(&allocation.contents))).collect())
    }

    /// Likewise, unless another thread has one of them.
    pub fn at_once(buffers: impl IntoIterator<Item = &'a Buffer>) -> Option<Self> {
        let held = allocations(buffers).into_iter().map(|allocation| match allocation.contents.try_lock() {
            Ok(contents) => Some((allocation, contents)),
            Err(TryLockError::Poisoned(poisoned)) => Some((allocation, poisoned.into_inner())),
            Err(TryLockError::WouldBlock) => None,
        });
        held.collect::<Option<_>>().map(Self)
    }

    /// Waits until the device has finished with them too.
    pub fn idle(buffers: impl IntoIterator<Item = &'a Buffer> + Clone) -> Self {
        // Without the locks at first, so that other threads can go on giving the device work.
        let tickets: SmallVec<[_; 8]> = Self::new(buffers.clone()).tickets().cloned().collect();
        tickets.iter().for_each(|ticket| _ = ticket.wait());
        let mut held = Self::new(buffers);
        held.settle();
        held
    }

    /// Waits for the work on them. Its failure is for its own command to report.
    pub fn settle(&mut self) {
        self.0.iter_mut().filter_map(|(_, contents)| contents.last.take()).for_each(|ticket| _ = ticket.wait());
    }

    /// Notes work that uses them all.
    pub fn lend(&mut self, ticket: &Ticket) {
        self.0.iter_mut().for_each(|(_, contents)| contents.last = Some(Arc::clone(ticket)));
    }

    /// Zeroes those that are stale, but for one that is about to be overwritten. The device may do so later, in order.
    pub fn clear_stale(&mut self, overwritten: Option<&Buffer>) -> Result<()> {
        for (allocation, contents) in &mut self.0 {
            if !allocation.is_stale.load(Ordering::Relaxed) || overwritten.is_some_and(|it| it.lies_in(allocation)) {
                continue;
            }
            let (memory, all) = (&*contents.memory, 0..allocation.bytes);
            match allocation.context.device().0.copier() {
                // SAFETY: a fill has no side on the host.
                Some(copier) => contents.last = Some(unsafe { copier.start(memory, all, Move::Fill(&[0]), false) }?),
                None => memory.fill(all, &[0])?,
            }
            allocation.is_stale.store(false, Ordering::Release);
        }
        Ok(())
    }

    pub fn memory(&self, buffer: &Buffer) -> &dyn Memory {
        let found = self.0.iter().find(|(allocation, _)| buffer.lies_in(allocation));
        &*found.expect("the buffer is among those that are held").1.memory
    }

    pub fn arg(&self, buffer: &Buffer) -> DeviceArg<'_> {
        DeviceArg::Buffer { memory: self.memory(buffer), offset: buffer.0.offset, bytes: buffer.0.bytes }
    }

    fn tickets(&self) -> impl Iterator<Item = &Ticket> {
        self.0.iter().filter_map(|(_, contents)| contents.last.as_ref())
    }
}
