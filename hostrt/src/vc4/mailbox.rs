//! The firmware's property interface.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::Obstacle;
use super::system::{System, VCIO, drain_writes};

/// `_IOWR(100, 0, char *)`, whose size field is that of this process's pointers.
const PROPERTY_REQUEST: u32 = 0xc000_6400 | (size_of::<usize>() as u32) << 16;
/// In the status of a message and of a tag, and as the result of a call that timed out or was already done.
const TOP_BIT: u32 = 1 << 31;
const V3D_CLOCK: u32 = 5;
/// Linux gives up on the firmware after one second, and may never get an answer from it again.
pub const EXECUTE_LIMIT: Duration = Duration::from_millis(900);

#[derive(Clone, Copy)]
enum Tag {
    GpuMemory = 0x1_0006,
    MaximumClock = 0x3_0004,
    Allocate = 0x3_000c,
    Lock = 0x3_000d,
    Unlock = 0x3_000e,
    Release = 0x3_000f,
    Execute = 0x3_0011,
    EnableQpus = 0x3_0012,
}

pub struct Mailbox {
    system: Arc<dyn System>,
    pub device: File,
}

impl Mailbox {
    pub fn open(system: &Arc<dyn System>) -> Result<Self, Obstacle> {
        let device = system.open_device(VCIO).map_err(|error| Obstacle::device(&**system, VCIO, &error))?;
        Ok(Self { system: system.clone(), device })
    }

    /// The answer takes the place of the question.
    fn call<const N: usize>(&self, tag: Tag, values: [u32; N]) -> io::Result<[u32; N]> {
        let bytes = 4 * N as u32;
        let mut message = [&[24 + bytes, 0, tag as u32, bytes, bytes][..], &values, &[0]].concat();
        drain_writes();
        // SAFETY: the first word has the size of the message.
        unsafe { self.system.ioctl(&self.device, PROPERTY_REQUEST, &mut message) }?;
        if message[1] != TOP_BIT || message[4] & TOP_BIT == 0 {
            return Err(io::Error::new(io::ErrorKind::Unsupported, format!("it refuses the tag {:#x}", tag as u32)));
        }
        Ok(std::array::from_fn(|index| message[5 + index]))
    }

    /// What `gpu_mem` gives the firmware.
    pub fn gpu_mebibytes(&self) -> io::Result<u32> {
        self.call(Tag::GpuMemory, [0; 2]).map(|[_, bytes]| bytes >> 20)
    }

    pub fn clock_mhz(&self) -> io::Result<u32> {
        self.call(Tag::MaximumClock, [V3D_CLOCK, 0]).map(|[_, hertz]| hertz / 1_000_000)
    }

    /// A handle, or `None` if the heap has no room.
    pub fn allocate(&self, bytes: u32, align: u32, flags: u32) -> io::Result<Option<u32>> {
        self.call(Tag::Allocate, [bytes, align, flags]).map(|[handle, ..]| (handle != 0).then_some(handle))
    }

    /// Pins an allocation, and gives its bus address.
    pub fn lock(&self, handle: u32) -> io::Result<Option<u32>> {
        self.call(Tag::Lock, [handle]).map(|[address]| (address != 0).then_some(address))
    }

    pub fn release(&self, handle: u32) -> io::Result<()> {
        self.call(Tag::Unlock, [handle]).and_then(|_| self.call(Tag::Release, [handle])).map(drop)
    }

    /// Returns whether the firmware agrees.
    pub fn enable_qpus(&self, enable: bool) -> io::Result<bool> {
        self.call(Tag::EnableQpus, [enable.into()]).map(|[status]| matches!(status, 0 | TOP_BIT))
    }

    /// Flushes the caches and runs programs. `list` is the bus address of their uniform and code addresses. Returns
    /// whether an interrupt came in time.
    pub fn execute(&self, programs: u32, list: u32) -> io::Result<bool> {
        self.call(Tag::Execute, [programs, list, 0, EXECUTE_LIMIT.as_millis() as u32]).map(|[status, ..]| status == 0)
    }
}
