//! What each kind of device implements.
//!
//! The runtime checks bounds, arguments and sizes before it calls these methods. It may use different allocations from
//! several threads. `start` returns a [`Ticket`] at once. Every other method returns when its work is complete, and is
//! called only when the tickets that use its memory are done.

use std::any::Any;
use std::ops::Range;
use std::ptr::NonNull;
use std::time::{Duration, Instant};

use quadrille_backend::qpu;
use quadrille_ir::{FuncId, LaunchFacts, Module, NdRange};

use super::{Copier, DeviceInfo, Ticket};
use crate::devices::qpu::Machine;
use crate::{Error, Outcome, Result, Settings};

pub(crate) const USEFUL_GROUP: u32 = 256;

pub(crate) trait Backend: Send + Sync {
    fn info(&self) -> &DeviceInfo;

    /// The QPUs, if the device has them.
    fn machine(&self) -> Option<&dyn Machine> {
        None
    }

    /// Fails if the device cannot run kernels. A board may probe its chip here.
    fn check(&self, _settings: &Settings) -> Result<()> {
        Ok(())
    }

    /// Without one, the host makes all transfers through [`Memory`].
    fn copier(&self) -> Option<&dyn Copier> {
        None
    }

    /// Memory at a multiple of [`BUFFER_ALIGNMENT`](crate::BUFFER_ALIGNMENT).
    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>>;

    /// Whether new memory is zero. Otherwise the runtime clears it, unless it is overwritten first.
    fn zeroes_memory(&self) -> bool {
        true
    }

    /// The size to allocate for a buffer, if the memory is worth keeping for later buffers that come to that size.
    fn reusable_size(&self, _bytes: usize) -> Option<usize> {
        None
    }

    /// Generates code that is right for every launch that fits `facts`. It is called on a thread with a large
    /// stack, and the runtime keeps the result.
    fn compile(&self, kernel: KernelIr, facts: &LaunchFacts, settings: &Settings) -> Result<Box<dyn Executable>>;

    /// Takes the code of a QPU object, if this device can run it.
    fn adopt(&self, _kernel: KernelIr, _code: &qpu::Kernel, _settings: &Settings) -> Option<Box<dyn Executable>> {
        None
    }

    /// The most work-items in a group whose size is left to us. Larger groups seldom gain, and balance worse.
    fn largest_useful_group(&self) -> u32 {
        USEFUL_GROUP
    }
}

/// One kernel with all that it uses. `printf` is lowered already, and its buffer is an ordinary last argument.
#[derive(Clone, Copy)]
pub(crate) struct KernelIr<'a> {
    pub module: &'a Module,
    pub id: FuncId,
}

/// The largest piece that a copy or fill stages on the host.
const STAGING_BYTES: usize = 1 << 20;

/// One allocation. It is not `Sync`, so only the thread that holds its lock can reach it.
pub(crate) trait Memory: Any + Send {
    /// Where the host sees it, if it does. Maps then need no copy.
    fn host_pointer(&self) -> Option<NonNull<u8>> {
        None
    }

    fn read(&self, offset: usize, into: &mut [u8]) -> Result<()>;

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()>;

    /// `source` is on the same device. It may be this allocation, but the bytes do not overlap.
    fn copy_from(&self, offset: usize, source: &dyn Memory, from: Range<usize>) -> Result<()> {
        copy_through_host(self, offset, source, from)
    }

    /// The length of `range` is a multiple of the pattern's.
    fn fill(&self, range: Range<usize>, pattern: &[u8]) -> Result<()> {
        let staging = pattern.repeat(range.len().clamp(1, STAGING_BYTES / 16).div_ceil(pattern.len()));
        let mut starts = range.clone().step_by(staging.len());
        starts.try_for_each(|start| self.write(start, &staging[..staging.len().min(range.end - start)]))
    }
}

pub(super) fn copy_through_host(
    to: &(impl Memory + ?Sized),
    offset: usize,
    source: &dyn Memory,
    from: Range<usize>,
) -> Result<()> {
    let mut staging = vec![0; from.len().min(STAGING_BYTES)];
    for done in (0..from.len()).step_by(STAGING_BYTES) {
        let piece = &mut staging[..(from.len() - done).min(STAGING_BYTES)];
        source.read(from.start + done, piece)?;
        to.write(offset + done, piece)?;
    }
    Ok(())
}

impl dyn Memory {
    /// The type that the device's own `allocate` made.
    pub fn downcast<T: Memory>(&self) -> Result<&T> {
        (self as &dyn Any).downcast_ref().ok_or(Error::WrongContext)
    }
}

/// One compiled variant of a kernel.
pub(crate) trait Executable: Send + Sync {
    /// Called when a launch is enqueued, to refuse one that will not fit before anything runs. Its buffers
    /// may be in use, and are shown as null.
    fn check(&self, _launch: &Dispatch) -> Result<()> {
        Ok(())
    }

    /// Gives the device a launch that has no timeout, without waiting for anything. `None` if it must be run instead.
    ///
    /// If one of `after` fails and the device survives that, as when a guard has caught a store, the launch must not
    /// run. A device that cannot see to that returns `None` until they have succeeded.
    fn start(&self, _launch: &Dispatch, _after: &[Ticket]) -> Result<Option<Ticket>> {
        Ok(None)
    }

    fn run(&self, launch: &Dispatch) -> Result<Outcome>;
}

/// One launch of at least one work-item.
pub(crate) struct Dispatch<'a> {
    pub kernel: KernelIr<'a>,
    pub range: NdRange,
    /// One for each parameter of the kernel.
    pub args: Vec<DeviceArg<'a>>,
    pub settings: &'a Settings,
    /// Differs between contexts. Scratch memory that another context has used must be cleared.
    pub context: u64,
    /// Whether anyone wants to know how long it takes.
    pub is_timed: bool,
    pub started: Instant,
}

impl Dispatch<'_> {
    /// Fails once the launch has outlasted its timeout.
    pub fn check_time(&self) -> Result<()> {
        let passed = self.settings.timeout.filter(|&timeout| self.started.elapsed() > timeout);
        passed.map_or(Ok(()), |timeout| Err(Error::Timeout(timeout)))
    }

    /// With a timeout, waits until the launch is done or out of time. Without one, returns at once.
    pub fn poll(&self, is_done: &dyn Fn() -> bool) -> Result<()> {
        while self.settings.timeout.is_some() && !is_done() {
            self.check_time()?;
            std::thread::sleep((self.started.elapsed() / 8).min(Duration::from_millis(10)));
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub(crate) enum DeviceArg<'a> {
    /// A scalar, a vector (of four elements where it has three) or a struct.
    Bytes(&'a [u8]),
    /// `offset` is a multiple of [`BUFFER_ALIGNMENT`](crate::BUFFER_ALIGNMENT).
    Buffer {
        memory: &'a dyn Memory,
        offset: usize,
        bytes: usize,
    },
    Null,
    Local {
        bytes: u32,
    },
}

/// A device's name as we report it. Clients that find the maker's name in it write inline PTX, which is not OpenCL C.
pub(crate) fn portable_name(buffer: &[u8]) -> String {
    c_text(buffer).replace("NVIDIA ", "")
}

/// The string that another driver has left in a buffer.
pub(crate) fn c_text(buffer: &[u8]) -> String {
    String::from_utf8_lossy(buffer.split(|&byte| byte == 0).next().unwrap_or_default()).trim().into()
}
