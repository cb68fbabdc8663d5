//! Buffers as the host sees them.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use crate::device::{Mapped, Memory};
use crate::{Buffer, Rect, Result};

/// A part of a buffer at a host address. Where the host can address the device's memory, nothing is copied.
pub struct Mapping {
    buffer: Buffer,
    offset: usize,
    bytes: usize,
    pointer: NonNull<u8>,
    is_copy: bool,
    _staging: Option<Mapped>,
}

// SAFETY: the pointer is valid on every thread, and only `unsafe` methods go through it.
unsafe impl Send for Mapping {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Maps `bytes` from `offset`, at `place` if one is given.
    pub fn new(buffer: &Buffer, offset: usize, bytes: usize, place: Option<NonNull<u8>>) -> Result<Self> {
        let start = buffer.locate(Rect::linear(offset, bytes)?)?.span().start;
        let (pointer, is_copy, _staging) = match (place, buffer.host_pointer()?) {
            (Some(place), _) => (place, true, None),
            // SAFETY: `locate` has checked that `start` is within the allocation.
            (None, Some(base)) => (unsafe { base.add(start) }, false, None),
            (None, None) => {
                // The copy is as aligned as the original.
                let skew = start % crate::BUFFER_ALIGNMENT;
                let staging = Mapped::anonymous(skew + bytes)?.narrow(skew..skew + bytes);
                (staging.host_pointer().expect("host memory is mapped"), true, Some(staging))
            }
        };
        Ok(Self { buffer: buffer.clone(), offset, bytes, pointer, is_copy, _staging })
    }

    pub fn pointer(&self) -> NonNull<u8> {
        self.pointer
    }

    /// Makes the buffer's contents visible at the pointer.
    ///
    /// # Safety
    /// A `place` given to [`Mapping::new`] must be valid, and nothing else may use the mapped bytes meanwhile.
    pub unsafe fn load(&self) -> Result<()> {
        if !self.is_copy {
            return Ok(());
        }
        // SAFETY: the caller vouches for the bytes.
        self.buffer.read(self.offset, unsafe { std::slice::from_raw_parts_mut(self.pointer.as_ptr(), self.bytes) })
    }

    /// Makes what the host wrote at the pointer visible to the device.
    ///
    /// # Safety
    /// As for [`Mapping::load`].
    pub unsafe fn store(&self) -> Result<()> {
        if !self.is_copy {
            return Ok(());
        }
        // SAFETY: the caller vouches for the bytes.
        self.buffer.write(self.offset, unsafe { std::slice::from_raw_parts(self.pointer.as_ptr(), self.bytes) })
    }
}
