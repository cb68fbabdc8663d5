//! Keeps the host's time out of a launch's timing.
//!
//! An idle GPU stamps the start event at once, and then waits for the host to finish submitting the kernel. So a
//! timed launch is queued behind a one-thread kernel that ends when the host has submitted everything. That kernel
//! also gives up by itself, since a driver may wait for the GPU while it launches.
#![allow(unsafe_code)]

use std::ptr::null;
use std::sync::atomic::{AtomicU32, Ordering};

use super::driver::{Driver, Handle};
use crate::Result;

const MAPPED_TO_DEVICE: u32 = 2;
const PTX: &str = "
.version 7.7
.target sm_70
.address_size 64
.visible .entry gate(.param .u64 flag)
{
    .reg .b64 %address;
    .reg .b32 %is_open, %polls;
    .reg .pred %waits;
    ld.param.u64 %address, [flag];
    mov.u32 %polls, 0;
poll:
    ld.volatile.global.u32 %is_open, [%address];
    add.u32 %polls, %polls, 1;
    setp.eq.u32 %waits, %is_open, 0;
    setp.lt.and.u32 %waits, %polls, 200, %waits;
    @%waits bra poll;
    ret;
}";

pub struct Gate {
    function: Handle,
    is_open: &'static AtomicU32,
}

impl Gate {
    pub fn new(driver: &Driver) -> Result<Self> {
        let module = driver.jit(PTX.into())?;
        // SAFETY: the module is never unloaded. The driver allocates an aligned word, which is never freed.
        unsafe {
            let function = driver.fetch(|found| (driver.cuModuleGetFunction)(found, module, c"gate".as_ptr()))?;
            let word = driver.fetch(|word| (driver.cuMemHostAlloc)(word, size_of::<u32>(), MAPPED_TO_DEVICE))?;
            Ok(Self { function, is_open: AtomicU32::from_ptr(word) })
        }
    }

    /// Holds back the work that `submit` enqueues until it returns.
    pub fn hold<T>(&self, driver: &Driver, submit: impl FnOnce() -> Result<T>) -> Result<T> {
        self.is_open.store(0, Ordering::SeqCst);
        let (flag, stream) = (self.is_open.as_ptr(), Handle::DEFAULT_STREAM);
        let args = [(&raw const flag).cast()];
        // SAFETY: the kernel takes one pointer, and the GPU sees mapped memory at the host's address.
        let status =
            unsafe { (driver.cuLaunchKernel)(self.function, 1, 1, 1, 1, 1, 1, 0, stream, args.as_ptr(), null()) };
        let result = driver.check(status).and_then(|()| submit());
        self.is_open.store(1, Ordering::SeqCst);
        result
    }
}
