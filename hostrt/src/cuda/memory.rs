//! Device memory.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use super::Gpu;
use super::driver::{Address, Driver, Handle, Status};
use crate::Result;
use crate::device::Memory;

/// How much of a fill comes from the host. Copies on the device double it from there.
const FILL_SEED_BYTES: usize = 1 << 16;

pub struct Allocation {
    gpu: Arc<Gpu>,
    address: Address,
}

impl Allocation {
    pub(super) fn new(gpu: &Arc<Gpu>, bytes: usize) -> Result<Self> {
        // SAFETY: it writes one address.
        let address = gpu.enter(|driver| driver.fetch(|address| unsafe { (driver.cuMemAlloc_v2)(address, bytes) }))?;
        let allocation = Self { gpu: gpu.clone(), address };
        // SAFETY: the allocation has that many bytes.
        allocation.complete(|driver| unsafe { (driver.cuMemsetD8_v2)(address, 0, bytes) })?;
        Ok(allocation)
    }

    pub fn at(&self, offset: usize) -> Address {
        self.address + offset as Address
    }

    /// Makes a call and waits for the work that it starts.
    fn complete(&self, call: impl FnOnce(&Driver) -> Status) -> Result<()> {
        self.gpu.enter(|driver| {
            driver.check(call(driver))?;
            // SAFETY: every context has this stream.
            driver.check(unsafe { (driver.cuStreamSynchronize)(Handle::DEFAULT_STREAM) })
        })
    }
}

impl Memory for Allocation {
    fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        // SAFETY: the slice has the bytes, and the runtime has checked the device's side.
        self.complete(|driver| unsafe {
            (driver.cuMemcpyDtoH_v2)(into.as_mut_ptr().cast(), self.at(offset), into.len())
        })
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        // SAFETY: as in `read`.
        self.complete(|driver| unsafe { (driver.cuMemcpyHtoD_v2)(self.at(offset), bytes.as_ptr().cast(), bytes.len()) })
    }

    fn copy_from(&self, offset: usize, source: &dyn Memory, from: Range<usize>) -> Result<()> {
        let source = source.downcast::<Self>()?.at(from.start);
        // SAFETY: the runtime has checked both ranges.
        self.complete(|driver| unsafe { (driver.cuMemcpyDtoD_v2)(self.at(offset), source, from.len()) })
    }

    fn fill(&self, range: Range<usize>, pattern: &[u8]) -> Result<()> {
        let seed = pattern.repeat(range.len().min(FILL_SEED_BYTES).div_ceil(pattern.len()));
        self.write(range.start, &seed)?;
        let mut done = seed.len();
        while done < range.len() {
            let more = done.min(range.len() - done);
            self.copy_from(range.start + done, self, range.start..range.start + more)?;
            done += more;
        }
        Ok(())
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: no launch uses it any more. It fails only once the context is lost, and the memory with it.
        let _ = self.gpu.enter(|driver| driver.check(unsafe { (driver.cuMemFree_v2)(self.address) }));
    }
}
