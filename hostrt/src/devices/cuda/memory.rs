//! Device memory.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use super::Gpu;
use super::driver::{Address, Driver, Handle};
use crate::Result;
use crate::device::{Copier, Memory, Move, Ticket};

/// The most that the driver copies from ordinary memory without waiting for the GPU.
const INLINE_BYTES: usize = 1 << 16;

pub struct Allocation {
    gpu: Arc<Gpu>,
    address: Address,
}

impl Allocation {
    pub(super) fn new(gpu: &Arc<Gpu>, bytes: usize) -> Result<Self> {
        // SAFETY: it writes one address.
        let address = gpu.enter(|driver| driver.fetch(|address| unsafe { (driver.cuMemAlloc_v2)(address, bytes) }))?;
        Ok(Self { gpu: gpu.clone(), address })
    }

    pub fn at(&self, offset: usize) -> Address {
        self.address + offset as Address
    }
}

impl Memory for Allocation {
    fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        self.gpu.download(self.at(offset), into)
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.gpu.upload(self.at(offset), bytes)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: no launch uses it any more. It fails only once the context is lost, and the memory with it.
        let _ = self.gpu.enter(|driver| driver.check(unsafe { (driver.cuMemFree_v2)(self.address) }));
    }
}

impl Copier for Arc<Gpu> {
    fn takes(&self, is_read: bool, bytes: usize) -> bool {
        !is_read && bytes <= INLINE_BYTES
    }

    unsafe fn start(&self, memory: &dyn Memory, run: Range<usize>, what: Move, is_timed: bool) -> Result<Ticket> {
        let (to, bytes) = (memory.downcast::<Allocation>()?.at(run.start), run.len());
        let enqueue = |driver: &Driver, stream| match what {
            Move::Read(_) => unreachable!("it takes no reads"),
            // SAFETY: the caller vouches for the bytes.
            Move::Write(from) => send(driver, stream, to, unsafe { std::slice::from_raw_parts(from, bytes) }.into()),
            Move::Copy(source, from) => copy(driver, stream, to, source.downcast::<Allocation>()?.at(from), bytes),
            Move::Fill(pattern) => fill(driver, stream, to, bytes, pattern),
        };
        self.enter(|driver| Ok(self.submit(driver, is_timed, &enqueue)? as Ticket))
    }

    fn start_from_copy(&self, memory: &dyn Memory, bytes: &[u8]) -> Result<Option<Ticket>> {
        if self.takes(false, bytes.len()) {
            // SAFETY: `send` is given a copy.
            return unsafe { self.start(memory, 0..bytes.len(), Move::Write(bytes.as_ptr()), false) }.map(Some);
        }
        self.post(memory.downcast::<Allocation>()?.address, bytes)
    }
}

/// It takes a copy, because the driver would read memory that the application has pinned only later.
fn send(driver: &Driver, stream: Handle, to: Address, bytes: Vec<u8>) -> Result<()> {
    // SAFETY: the runtime has checked the device's side, and the driver stages ordinary memory before it returns.
    driver.check(unsafe { (driver.cuMemcpyHtoDAsync_v2)(to, bytes.as_ptr(), bytes.len(), stream) })
}

fn copy(driver: &Driver, stream: Handle, to: Address, from: Address, bytes: usize) -> Result<()> {
    // SAFETY: the runtime has checked both ranges.
    driver.check(unsafe { (driver.cuMemcpyDtoDAsync_v2)(to, from, bytes, stream) })
}

fn fill(driver: &Driver, stream: Handle, to: Address, bytes: usize, pattern: &[u8]) -> Result<()> {
    let repeats = |unit: usize| pattern.chunks(unit).all(|part| part == &pattern[..part.len()]);
    if repeats(1) {
        // SAFETY: the runtime has checked the range.
        return driver.check(unsafe { (driver.cuMemsetD8Async)(to, pattern[0], bytes, stream) });
    }
    if pattern.len().is_power_of_two() && repeats(4) && (to | bytes as Address).is_multiple_of(4) {
        let word = u32::from_le_bytes(std::array::from_fn(|index| pattern[index % pattern.len()]));
        // SAFETY: likewise, and it is aligned.
        return driver.check(unsafe { (driver.cuMemsetD32Async)(to, word, bytes / 4, stream) });
    }
    // The host sends a seed, and copies on the device double it.
    let seed = pattern.repeat((bytes.min(INLINE_BYTES) / pattern.len()).max(1));
    let mut done = seed.len();
    send(driver, stream, to, seed)?;
    while done < bytes {
        let more = done.min(bytes - done);
        copy(driver, stream, to + done as Address, to, more)?;
        done += more;
    }
    Ok(())
}
