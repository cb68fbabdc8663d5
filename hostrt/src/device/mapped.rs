//! Device memory that the host addresses directly.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ops::Range;
use std::ptr::NonNull;

use memmap2::{MmapMut, MmapRaw};

use super::backend::copy_through_host;
use super::{Memory, aligned};
use crate::{Error, Result};

/// How the host may touch device memory. Only for `Any` is a pointer handed out, so maps of the rest are copies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum HostAccess {
    Any,
    /// Writes are quick, but every read waits for the DRAM, so it should be as wide as can be.
    WriteCombined,
    /// The same for reads, and any access that is not aligned faults.
    Aligned,
}

/// Bytes that both the host and the device reach. Like a [`Cell`], it changes through a shared reference,
/// and so is not `Sync`: no two threads can touch it at once.
pub(crate) struct Mapped {
    pointer: NonNull<u8>,
    bytes: usize,
    address: u32,
    access: HostAccess,
    _owner: Box<dyn Send + Sync>,
}

// SAFETY: the pointer is valid on every thread while the owner lives, and nothing else on the host uses its bytes.
unsafe impl Send for Mapped {}

impl Mapped {
    /// `address` is where the device sees the memory. Dropping `owner` frees it.
    ///
    /// # Safety
    /// Until `owner` is dropped, `pointer` must be valid for `bytes` that nothing else on the host uses.
    pub unsafe fn new(pointer: NonNull<u8>, bytes: usize, address: u32, owner: Box<dyn Send + Sync>) -> Self {
        Self { pointer, bytes, address, access: HostAccess::Any, _owner: owner }
    }

    pub fn with_access(self, access: HostAccess) -> Self {
        Self { access, ..self }
    }

    /// Zeroed pages of the host's own.
    pub fn anonymous(bytes: usize) -> Result<Self> {
        let pages = MmapRaw::from(MmapMut::map_anon(bytes).map_err(|error| Error::OutOfMemory(error.to_string()))?);
        let pointer = NonNull::new(pages.as_mut_ptr()).expect("a mapping is never at address 0");
        // SAFETY: the mapping is new, has `bytes` bytes, and stays where it is when its handle moves.
        Ok(unsafe { Self::new(pointer, bytes, 0, Box::new(pages)) })
    }

    pub fn address(&self) -> u32 {
        self.address
    }

    pub fn len(&self) -> usize {
        self.bytes
    }

    /// Keeps the memory, but exposes only a part of it.
    pub fn narrow(self, range: Range<usize>) -> Self {
        let pointer = self.at(range.start, range.len());
        Self { pointer, bytes: range.len(), address: self.address + range.start as u32, ..self }
    }

    pub fn cells(&self, offset: usize, bytes: usize) -> &[Cell<u8>] {
        assert!(self.access == HostAccess::Any, "cells allow any access");
        // SAFETY: `at` checks the bounds, and cells may alias within the one thread that has `self`.
        unsafe { std::slice::from_raw_parts(self.at(offset, bytes).as_ptr().cast(), bytes) }
    }

    fn at(&self, offset: usize, bytes: usize) -> NonNull<u8> {
        assert!(offset <= self.bytes && bytes <= self.bytes - offset, "access outside device memory");
        // SAFETY: the offset is within the allocation.
        unsafe { self.pointer.add(offset) }
    }
}

impl Memory for Mapped {
    fn host_pointer(&self) -> Option<NonNull<u8>> {
        (self.access == HostAccess::Any).then_some(self.pointer)
    }

    fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        // SAFETY: `at` checks the bounds, and `copy_to` allows the overlap that a mapped destination can bring.
        unsafe {
            let from = self.at(offset, into.len()).as_ptr();
            if self.access != HostAccess::Any {
                aligned::read(from, into)
            } else {
                from.copy_to(into.as_mut_ptr(), into.len())
            }
        }
        Ok(())
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        // SAFETY: as in `read`.
        unsafe {
            let to = self.at(offset, bytes.len()).as_ptr();
            if self.access == HostAccess::Aligned {
                aligned::write(to, bytes)
            } else {
                to.copy_from(bytes.as_ptr(), bytes.len())
            }
        }
        Ok(())
    }

    fn copy_from(&self, offset: usize, source: &dyn Memory, from: Range<usize>) -> Result<()> {
        let source = source.downcast::<Self>()?;
        if self.access != HostAccess::Any || source.access != HostAccess::Any {
            return copy_through_host(self, offset, source, from);
        }
        let source = source.at(from.start, from.len());
        // SAFETY: `at` checks the bounds of both sides.
        unsafe { self.at(offset, from.len()).copy_from(source, from.len()) };
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::marker::PhantomData;

    use super::*;

    /// Its own constant hides the trait's wherever it exists.
    struct Probe<T: ?Sized>(PhantomData<T>);

    trait NotSync {
        const IS_SYNC: bool = false;
    }

    impl<T: ?Sized> NotSync for Probe<T> {}

    impl<T: Sync + ?Sized> Probe<T> {
        const IS_SYNC: bool = true;
    }

    #[test]
    fn threads_cannot_share_memory_that_changes_through_a_shared_reference() {
        assert_eq!(
            [Probe::<u8>::IS_SYNC, Probe::<Mapped>::IS_SYNC, Probe::<dyn Memory>::IS_SYNC],
            [true, false, false]
        );
    }
}
