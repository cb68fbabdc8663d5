//! Buffers of the underlying device.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use opencl_sys::*;

use super::Foreign;
use super::api::{Object, call, check};
use crate::Result;
use crate::device::Memory;

pub struct Allocation {
    pub buffer: Object,
    device: Arc<Foreign>,
}

impl Allocation {
    pub(super) fn new(device: &Arc<Foreign>, bytes: usize) -> Result<Self> {
        let context = &device.connection()?.context;
        // SAFETY: it is given no host memory.
        let buffer = unsafe {
            Object::create(context.table().clReleaseMemObject, |status| {
                Ok(call!(context, clCreateBuffer(CL_MEM_READ_WRITE, bytes, null_mut(), status)))
            })
        }?;
        let allocation = Self { buffer, device: device.clone() };
        allocation.fill(0..bytes, &[0; 16][..1 << bytes.trailing_zeros().min(4)])?;
        Ok(allocation)
    }

    pub fn part(&self, origin: usize, size: usize) -> Result<Object> {
        let (region, kind) = (cl_buffer_region { origin, size }, CL_BUFFER_CREATE_TYPE_REGION);
        // SAFETY: this kind of sub-buffer is described by a region.
        unsafe {
            Object::create(self.buffer.table().clReleaseMemObject, |status| {
                Ok(call!(self.buffer, clCreateSubBuffer(0, kind, (&raw const region).cast(), status)))
            })
        }
    }

    /// Enqueues a command and waits for it.
    fn complete(&self, enqueue: impl FnOnce(&Object) -> Result<cl_int>) -> Result<()> {
        let queue = &self.device.connection()?.queue;
        check(enqueue(queue)?)?;
        // SAFETY: the queue is alive.
        check(unsafe { call!(queue, clFinish()) })
    }
}

impl Memory for Allocation {
    fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        let (buffer, size, host) = (self.buffer.raw, into.len(), into.as_mut_ptr().cast());
        // SAFETY: the slice has the bytes, and the call blocks.
        self.complete(|queue| unsafe {
            Ok(call!(queue, clEnqueueReadBuffer(buffer, CL_TRUE, offset, size, host, 0, null(), null_mut())))
        })
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        let (buffer, size, host) = (self.buffer.raw, bytes.len(), bytes.as_ptr().cast());
        // SAFETY: as in `read`.
        self.complete(|queue| unsafe {
            Ok(call!(queue, clEnqueueWriteBuffer(buffer, CL_TRUE, offset, size, host, 0, null(), null_mut())))
        })
    }

    fn copy_from(&self, offset: usize, source: &dyn Memory, from: Range<usize>) -> Result<()> {
        let (source, target) = (source.downcast::<Self>()?.buffer.raw, self.buffer.raw);
        // SAFETY: both buffers are alive.
        self.complete(|queue| unsafe {
            Ok(call!(queue, clEnqueueCopyBuffer(source, target, from.start, offset, from.len(), 0, null(), null_mut())))
        })
    }

    fn fill(&self, range: Range<usize>, pattern: &[u8]) -> Result<()> {
        let (buffer, size, host) = (self.buffer.raw, pattern.len(), pattern.as_ptr().cast());
        if !size.is_power_of_two() || size > 128 || !range.start.is_multiple_of(size) {
            return self.write(range.start, &pattern.repeat(range.len() / size));
        }
        // SAFETY: the pattern has the bytes, and is copied before the call returns.
        self.complete(|queue| unsafe {
            Ok(call!(queue, clEnqueueFillBuffer(buffer, host, size, range.start, range.len(), 0, null(), null_mut())))
        })
    }
}
