//! Buffers as the host sees them.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use crate::device::{Mapped, Memory};
use crate::{Buffer, Rect, Result};

/// A part of a buffer at a host address. Where the host can address the device's memory, nothing is copied.
pub struct Mapping {
    buffer: Buffer,
    rect: Rect,
    on_host: Rect,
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
        let rect = Rect::linear(offset, bytes)?;
        Self::of_rect(buffer, rect, place.map(|place| (place, rect)))
    }

    /// Maps a box. A `place` is where its first byte goes, with a box of the same size whose pitches hold there.
    pub fn of_rect(buffer: &Buffer, rect: Rect, place: Option<(NonNull<u8>, Rect)>) -> Result<Self> {
        let span = buffer.locate(rect)?.span();
        let (pointer, is_copy, _staging) = match (place, buffer.host_pointer()?) {
            (Some((place, _)), _) => (place, true, None),
            // SAFETY: `locate` has checked that the span is within the allocation.
            (None, Some(base)) => (unsafe { base.add(span.start) }, false, None),
            (None, None) => {
                // The copy is as aligned as the original.
                let skew = span.start % crate::BUFFER_ALIGNMENT;
                let staging = Mapped::anonymous(skew + span.len())?.narrow(skew..skew + span.len());
                (staging.host_pointer().expect("host memory is mapped"), true, Some(staging))
            }
        };
        let on_host = place.map_or(rect, |(_, rect)| rect).at_start();
        Ok(Self { buffer: buffer.clone(), rect, on_host, pointer, is_copy, _staging })
    }

    /// The distances between rows and between slices at the pointer.
    pub fn pitches(&self) -> [usize; 2] {
        self.on_host.pitches()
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
        unsafe { self.buffer.read_rows(self.rect, self.on_host, self.pointer.as_ptr()) }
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
        unsafe { self.buffer.write_rows(self.rect, self.on_host, self.pointer.as_ptr()) }
    }
}
