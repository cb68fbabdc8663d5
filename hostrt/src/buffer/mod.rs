//! Buffers and sub-buffers.

mod held;
mod transfer;

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytemuck::Pod;
use held::Allocation;
pub(crate) use held::Held;

use crate::sync::DropHooks;
use crate::{Context, Error, Rect, Result};

/// Every buffer and sub-buffer starts at a multiple of this many bytes.
pub const BUFFER_ALIGNMENT: usize = quadrille_backend::qpu::BUFFER_ALIGNMENT as usize;

/// Device memory. Clones refer to the same buffer.
///
/// Its methods act at once, apart from any queue. They wait for the commands on the buffer that the device has
/// been given, but not for those that a queue still holds.
#[derive(Clone)]
pub struct Buffer(Arc<View>);

struct View {
    on_drop: DropHooks,
    _parent: Option<Buffer>,
    allocation: Arc<Allocation>,
    offset: usize,
    bytes: usize,
}

impl Buffer {
    /// A buffer of zeros.
    pub fn new(context: &Context, bytes: usize) -> Result<Self> {
        let limit = context.device().info().max_allocation;
        if bytes == 0 || bytes as u64 > limit {
            return Err(Error::BufferSize { bytes, limit });
        }
        let allocation = Arc::new(Allocation::new(context, bytes)?);
        Ok(Self(Arc::new(View { on_drop: DropHooks::default(), _parent: None, allocation, offset: 0, bytes })))
    }

    /// A buffer that holds a copy of `contents`.
    pub fn from_slice<T: Pod>(context: &Context, contents: &[T]) -> Result<Self> {
        let buffer = Self::new(context, size_of_val(contents))?;
        let (bytes, mut held) = (bytemuck::cast_slice(contents), Held::new([&buffer]));
        let started = context.device().0.copier().map(|copier| copier.start_from_copy(held.memory(&buffer), bytes));
        let has_started = started.transpose()?.flatten().map(|ticket| held.lend(&ticket)).is_some();
        drop(held);
        if has_started {
            buffer.0.allocation.is_stale.store(false, Ordering::Release);
        } else {
            buffer.write(0, bytes)?;
        }
        Ok(buffer)
    }

    /// A buffer that shares a part of this one's memory.
    pub fn sub_buffer(&self, offset: usize, bytes: usize) -> Result<Self> {
        let start = self.locate(Rect::linear(offset, bytes)?)?.span().start;
        if !offset.is_multiple_of(BUFFER_ALIGNMENT) {
            return Err(Error::Misaligned);
        }
        let (allocation, _parent) = (self.0.allocation.clone(), Some(self.clone()));
        Ok(Self(Arc::new(View { on_drop: DropHooks::default(), _parent, allocation, offset: start, bytes })))
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.0.bytes
    }

    pub fn context(&self) -> &Context {
        &self.0.allocation.context
    }

    /// Calls `hook` when no handle or command refers to the buffer any more. Hooks run in reverse order.
    pub fn on_drop(&self, hook: impl FnOnce() + Send + 'static) {
        self.0.on_drop.add(Box::new(hook));
    }

    /// A copy of all the whole elements that it holds.
    pub fn to_vec<T: Pod>(&self) -> Result<Vec<T>> {
        let mut contents = vec![T::zeroed(); self.size() / size_of::<T>().max(1)];
        self.read(0, bytemuck::cast_slice_mut(&mut contents))?;
        Ok(contents)
    }

    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        self.read_rect(Rect::linear(offset, into.len())?, Rect::linear(0, into.len())?, into)
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.write_rect(Rect::linear(offset, bytes.len())?, Rect::linear(0, bytes.len())?, bytes)
    }

    /// Fails unless the box lies within the buffer.
    pub fn check_bounds(&self, rect: Rect) -> Result<()> {
        if rect.span().end <= self.size() { Ok(()) } else { Err(Error::OutOfBounds) }
    }

    /// Fails where [`copy_rect`](Self::copy_rect) would refuse.
    pub fn check_copy(&self, to: Rect, source: &Self, from: Rect) -> Result<()> {
        self.context().expect_same(source.context())?;
        let (to, from) = (self.locate(to)?, source.locate(from)?);
        if self.overlaps(source) && to.overlaps(from) { Err(Error::Overlap) } else { Ok(()) }
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.range(), other.range());
        Arc::ptr_eq(&self.0.allocation, &other.0.allocation) && ours.start < theirs.end && theirs.start < ours.end
    }

    /// Where the host sees the allocation, if it does.
    pub(crate) fn host_pointer(&self) -> Result<Option<NonNull<u8>>> {
        let allocation = &self.0.allocation;
        let start = NonNull::new(allocation.host_pointer.load(Ordering::Relaxed));
        if start.is_some() && allocation.is_stale.load(Ordering::Acquire) {
            let mut held = Held::new([self]);
            held.clear_stale(None)?;
            held.settle();
        }
        Ok(start)
    }

    fn lies_in(&self, allocation: &Allocation) -> bool {
        std::ptr::eq(&*self.0.allocation, allocation)
    }

    /// Where a box of this buffer lies in the allocation.
    pub(crate) fn locate(&self, rect: Rect) -> Result<Rect> {
        self.context().device().origin().check()?;
        self.check_bounds(rect).map(|()| rect.shifted(self.0.offset))
    }

    fn range(&self) -> Range<usize> {
        self.0.offset..self.0.offset + self.0.bytes
    }
}
