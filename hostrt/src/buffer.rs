//! Buffers and sub-buffers.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use bytemuck::Pod;

use crate::device::{DeviceArg, Memory};
use crate::sync::{DropHooks, lock};
use crate::{Context, Error, Rect, Result};

/// Every buffer and sub-buffer starts at a multiple of this many bytes.
pub const BUFFER_ALIGNMENT: usize = quadrille_backend::qpu::BUFFER_ALIGNMENT as usize;

/// Device memory. Clones refer to the same buffer.
///
/// Its methods act at once, apart from any queue. They wait for a kernel that is using the buffer, but not for one
/// that is merely enqueued.
#[derive(Clone)]
pub struct Buffer(Arc<View>);

struct View {
    on_drop: DropHooks,
    _parent: Option<Buffer>,
    allocation: Arc<Allocation>,
    offset: usize,
    bytes: usize,
}

struct Allocation {
    memory: Box<dyn Memory>,
    /// Held during every use of `memory`.
    in_use: Mutex<()>,
    context: Context,
}

impl Buffer {
    /// A buffer of zeros.
    pub fn new(context: &Context, bytes: usize) -> Result<Self> {
        let limit = context.device().info().max_allocation;
        if bytes == 0 || bytes as u64 > limit {
            return Err(Error::BufferSize { bytes, limit });
        }
        let memory = context.device().0.allocate(bytes)?;
        let allocation = Arc::new(Allocation { memory, in_use: Mutex::new(()), context: context.clone() });
        Ok(Self(Arc::new(View { on_drop: DropHooks::default(), _parent: None, allocation, offset: 0, bytes })))
    }

    /// A buffer that holds a copy of `contents`.
    pub fn from_slice<T: Pod>(context: &Context, contents: &[T]) -> Result<Self> {
        let buffer = Self::new(context, size_of_val(contents))?;
        buffer.write(0, bytemuck::cast_slice(contents))?;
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

    /// Copies the box `from` of this buffer to the box `to` of `host`.
    pub fn read_rect(&self, from: Rect, to: Rect, host: &mut [u8]) -> Result<()> {
        let mut rows = self.locate(from)?.paired(to)?;
        let _in_use = lock(&self.0.allocation.in_use);
        rows.try_for_each(|(from, to)| self.memory().read(from.start, host.get_mut(to).ok_or(Error::OutOfBounds)?))
    }

    /// Copies the box `from` of `host` to the box `to` of this buffer.
    pub fn write_rect(&self, to: Rect, from: Rect, host: &[u8]) -> Result<()> {
        let mut rows = self.locate(to)?.paired(from)?;
        let _in_use = lock(&self.0.allocation.in_use);
        rows.try_for_each(|(to, from)| self.memory().write(to.start, host.get(from).ok_or(Error::OutOfBounds)?))
    }

    /// Copies the box `from` of `source` to the box `to` of this buffer.
    pub fn copy_rect(&self, to: Rect, source: &Self, from: Rect) -> Result<()> {
        self.check_copy(to, source, from)?;
        let mut rows = self.locate(to)?.paired(source.locate(from)?)?;
        let _in_use = Self::lock_all([self, source]);
        rows.try_for_each(|(to, from)| self.memory().copy_from(to.start, source.memory(), from))
    }

    /// Repeats `pattern` over `bytes`, which must be a multiple of its length.
    pub fn fill(&self, offset: usize, bytes: usize, pattern: &[u8]) -> Result<()> {
        let range = self.locate(Rect::linear(offset, bytes)?)?.span();
        if !bytes.is_multiple_of(pattern.len()) {
            return Err(Error::OutOfBounds);
        }
        let _in_use = lock(&self.0.allocation.in_use);
        self.memory().fill(range, pattern)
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

    /// Takes every lock once and in one order, so that two threads never wait for each other.
    pub(crate) fn lock_all<'a>(buffers: impl IntoIterator<Item = &'a Self>) -> Vec<MutexGuard<'a, ()>> {
        let mut allocations: Vec<_> = buffers.into_iter().map(|buffer| &buffer.0.allocation).collect();
        allocations.sort_unstable_by_key(|allocation| Arc::as_ptr(allocation));
        allocations.dedup_by(|a, b| Arc::ptr_eq(a, b));
        allocations.into_iter().map(|allocation| lock(&allocation.in_use)).collect()
    }

    pub(crate) fn as_arg(&self) -> DeviceArg<'_> {
        DeviceArg::Buffer { memory: self.memory(), offset: self.0.offset, bytes: self.0.bytes }
    }

    pub(crate) fn memory(&self) -> &dyn Memory {
        &*self.0.allocation.memory
    }

    /// Where a box of this buffer lies in the allocation.
    pub(crate) fn locate(&self, rect: Rect) -> Result<Rect> {
        self.check_bounds(rect).map(|()| rect.shifted(self.0.offset))
    }

    fn range(&self) -> Range<usize> {
        self.0.offset..self.0.offset + self.0.bytes
    }
}
