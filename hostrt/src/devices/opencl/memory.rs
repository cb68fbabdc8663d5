//! Buffers of the underlying device.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use opencl_sys::*;

use super::Foreign;
use super::api::{Object, call};
use crate::Result;
use crate::device::{Copier, Memory, Move, Ticket};

pub struct Allocation {
    pub buffer: Object,
    /// Unlike its handle, this is never used again.
    pub id: u64,
    device: Arc<Foreign>,
}

impl Allocation {
    pub(super) fn new(device: &Arc<Foreign>, bytes: usize) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let context = &device.connection()?.context;
        // SAFETY: it is given no host memory.
        let buffer = unsafe {
            Object::create(context.table().clReleaseMemObject, |status| {
                Ok(call!(context, clCreateBuffer(CL_MEM_READ_WRITE, bytes, null_mut(), status)))
            })
        }?;
        let allocation = Self { buffer, id: NEXT_ID.fetch_add(1, Ordering::Relaxed), device: device.clone() };
        // Drivers allocate at the first use, which is too late to say that memory is full.
        // SAFETY: a fill has no side on the host.
        unsafe { device.start(&allocation, 0..1, Move::Fill(&[0]), false) }?;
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
}

impl Memory for Allocation {
    fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        let (run, what) = (offset..offset + into.len(), Move::Read(into.as_mut_ptr()));
        // SAFETY: the slice has the bytes, and is borrowed until the ticket is done.
        unsafe { self.device.start(self, run, what, false) }?.wait().map(drop)
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        let (run, what) = (offset..offset + bytes.len(), Move::Write(bytes.as_ptr()));
        // SAFETY: as in `read`.
        unsafe { self.device.start(self, run, what, false) }?.wait().map(drop)
    }
}

impl Copier for Arc<Foreign> {
    fn takes(&self, _is_read: bool, _bytes: usize) -> bool {
        true
    }

    unsafe fn start(&self, memory: &dyn Memory, run: Range<usize>, what: Move, is_timed: bool) -> Result<Ticket> {
        let (buffer, at, size) = (memory.downcast::<Allocation>()?.buffer.raw, run.start, run.len());
        // SAFETY: the buffers are alive, the caller vouches for the host's side, and a pattern is copied at once.
        self.enqueue(Vec::new(), is_timed, |queue, event| unsafe {
            let write = |blocks, host: *const u8, event| {
                Ok(call!(queue, clEnqueueWriteBuffer(buffer, blocks, at, size, host.cast(), 0, null(), event)))
            };
            Ok(match what {
                Move::Read(host) => {
                    call!(queue, clEnqueueReadBuffer(buffer, CL_FALSE, at, size, host.cast(), 0, null(), event))
                }
                Move::Write(host) => return write(CL_FALSE, host, event),
                Move::Copy(source, from) => {
                    let source = source.downcast::<Allocation>()?.buffer.raw;
                    call!(queue, clEnqueueCopyBuffer(source, buffer, from, at, size, 0, null(), event))
                }
                Move::Fill(pattern) => {
                    // Drivers fill a byte at a time if they are told to.
                    let wide = pattern.repeat(16_usize.div_ceil(pattern.len()));
                    let fits = |unit: &&[u8]| {
                        let length = unit.len();
                        length.is_power_of_two() && length <= 128 && (at | size).is_multiple_of(length)
                    };
                    let Some(unit) = [&wide[..], pattern].into_iter().find(fits) else {
                        return write(CL_TRUE, pattern.repeat(size / pattern.len()).as_ptr(), event);
                    };
                    let (unit, length) = (unit.as_ptr().cast(), unit.len());
                    call!(queue, clEnqueueFillBuffer(buffer, unit, length, at, size, 0, null(), event))
                }
            })
        })
    }
}
