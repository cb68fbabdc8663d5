//! The firmware's property interface.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::Obstacle;
use crate::devices::system::{System, VCIO, drain_writes};

/// `_IOWR(100, 0, char *)`, whose size field is that of this process's pointers.
const PROPERTY_REQUEST: u32 = 0xc000_6400 | (size_of::<usize>() as u32) << 16;
/// In the status of a message and of a tag, and as the result of a call that timed out or has other users.
const TOP_BIT: u32 = 1 << 31;
const CORE_CLOCK: u32 = 4;
const V3D_CLOCK: u32 = 5;
/// Linux gives up on the firmware after one second, and may never get an answer from it again.
pub const EXECUTE_LIMIT: Duration = Duration::from_millis(900);

#[derive(Clone, Copy)]
enum Tag {
    GpuMemory = 0x1_0006,
    MaximumClock = 0x3_0004,
    MinimumClock = 0x3_0007,
    Allocate = 0x3_000c,
    Lock = 0x3_000d,
    Unlock = 0x3_000e,
    Release = 0x3_000f,
    Execute = 0x3_0011,
    EnableQpus = 0x3_0012,
}

/// The firmware's answer to switching the QPUs on or off.
pub enum Switch {
    Done,
    /// It seems to mean that they have other users, and so stay on.
    Shared,
    Refused,
}

/// Programs for the firmware to run.
pub struct Job {
    pub programs: u32,
    /// The bus address of their uniform and code addresses.
    pub list: u32,
    pub limit: Duration,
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

    /// Sends one message, whose requests the firmware works through with no other program's between them. Each
    /// answer takes the place of its question.
    fn call_all(&self, requests: &mut [(Tag, Vec<u32>)]) -> io::Result<()> {
        let mut message = vec![0; 2];
        for (tag, values) in &*requests {
            let bytes = size_of_val(&values[..]) as u32;
            message.extend([*tag as u32, bytes, bytes].iter().chain(values));
        }
        message.push(0);
        message[0] = size_of_val(&message[..]) as u32;
        drain_writes();
        // SAFETY: the first word has the size of the message.
        unsafe { self.system.ioctl(&self.device, PROPERTY_REQUEST, &mut message) }?;
        let mut answers = &message[2..];
        for (tag, values) in requests {
            if message[1] != TOP_BIT || answers[2] & TOP_BIT == 0 {
                let problem = format!("it refuses the tag {:#x}", *tag as u32);
                return Err(io::Error::new(io::ErrorKind::Unsupported, problem));
            }
            let (answer, rest) = answers[3..].split_at(values.len());
            values.copy_from_slice(answer);
            answers = rest;
        }
        Ok(())
    }

    fn call<const N: usize>(&self, tag: Tag, values: [u32; N]) -> io::Result<[u32; N]> {
        let mut requests = [(tag, values.into())];
        self.call_all(&mut requests).map(|()| std::array::from_fn(|index| requests[0].1[index]))
    }

    /// What `gpu_mem` gives the firmware.
    pub fn gpu_mebibytes(&self) -> io::Result<u32> {
        self.call(Tag::GpuMemory, [0; 2]).map(|[_, bytes]| bytes >> 20)
    }

    pub fn clock_mhz(&self) -> io::Result<u32> {
        self.mhz(Tag::MaximumClock, V3D_CLOCK)
    }

    /// The lowest and the highest rate of the clock that drives the path to memory.
    pub fn core_mhz(&self) -> io::Result<[u32; 2]> {
        Ok([self.mhz(Tag::MinimumClock, CORE_CLOCK)?, self.mhz(Tag::MaximumClock, CORE_CLOCK)?])
    }

    fn mhz(&self, tag: Tag, clock: u32) -> io::Result<u32> {
        self.call(tag, [clock, 0]).map(|[_, hertz]| hertz / 1_000_000)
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

    pub fn switch_qpus(&self, on: bool) -> io::Result<Switch> {
        self.call(Tag::EnableQpus, [on.into()]).map(|[status]| match status {
            0 => Switch::Done,
            TOP_BIT => Switch::Shared,
            _ => Switch::Refused,
        })
    }

    /// Flushes the caches and runs programs, for each job in turn. Returns whether each one's interrupt came in time.
    /// With `switches`, the QPUs are switched on before and off after, which leaves any count of users as it was.
    pub fn execute(&self, jobs: &[Job], switches: bool) -> io::Result<bool> {
        let switch = |on: bool| switches.then(|| (Tag::EnableQpus, vec![on.into()]));
        let runs = jobs.iter().map(|job| (Tag::Execute, vec![job.programs, job.list, 0, job.limit.as_millis() as u32]));
        let mut requests = Vec::from_iter(switch(true).into_iter().chain(runs).chain(switch(false)));
        self.call_all(&mut requests)?;
        Ok(requests.iter().all(|(tag, answer)| !matches!(tag, Tag::Execute) || answer[0] == 0))
    }
}
