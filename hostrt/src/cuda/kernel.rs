//! Loading and launching kernels.
#![allow(unsafe_code)]

use std::ffi::{CString, c_int, c_void};
use std::sync::Arc;
use std::time::Duration;

use quadrille_backend::ptx::{self, LaunchRecord};
use quadrille_ir::NdRange;

use super::Gpu;
use super::driver::{Address, Driver, Handle, NOT_READY, c_string};
use super::gate::Gate;
use super::memory::Allocation;
use crate::device::{DeviceArg, Dispatch, Executable};
use crate::sync::lock;
use crate::{Outcome, Result};

const MAX_DYNAMIC_SHARED_BYTES: c_int = 8;
const STREAM_NON_BLOCKING: u32 = 1;

/// What every launch on a GPU uses.
pub struct Launcher {
    start: Handle,
    end: Handle,
    /// It does not wait for the kernel, and so can tell it to stop.
    side_stream: Handle,
    gate: Option<Gate>,
}

impl Launcher {
    fn new(driver: &Driver) -> Result<Self> {
        // SAFETY: it writes one handle.
        let event = || driver.fetch(|event| unsafe { (driver.cuEventCreate)(event, 0) });
        // SAFETY: it writes one handle.
        let side_stream = driver.fetch(|stream| unsafe { (driver.cuStreamCreate)(stream, STREAM_NON_BLOCKING) })?;
        Ok(Self { start: event()?, end: event()?, side_stream, gate: None })
    }
}

pub struct Loaded {
    gpu: Arc<Gpu>,
    module: Handle,
    function: Handle,
    threads: Option<NdRange>,
    /// The byte that makes loops end, if the code looks at one.
    stop_flag: Option<Address>,
}

impl Loaded {
    pub(super) fn new(gpu: &Arc<Gpu>, code: ptx::Kernel) -> Result<Self> {
        let module = gpu.enter(|driver| driver.jit(code.text))?;
        let mut loaded =
            Self { gpu: gpu.clone(), module, function: Handle::default(), threads: code.threads, stop_flag: None };
        gpu.enter(|driver| {
            let (symbol, flag) = (c_string(code.symbol), code.stop_flag.map(c_string));
            // SAFETY: the module is alive and the name is terminated.
            loaded.function =
                driver.fetch(|found| unsafe { (driver.cuModuleGetFunction)(found, module, symbol.as_ptr()) })?;
            let find = |name: CString| {
                // SAFETY: likewise.
                driver.fetch(|address| unsafe { (driver.cuModuleGetGlobal_v2)(address, &mut 0, module, name.as_ptr()) })
            };
            loaded.stop_flag = flag.map(find).transpose()?;
            Ok(())
        })?;
        Ok(loaded)
    }

    /// Enqueues one grid after another until they cover the range or time is up. Returns whether they cover it.
    fn start(&self, driver: &Driver, launch: &Dispatch, launcher: &Launcher) -> Result<bool> {
        let range = self.threads.unwrap_or(launch.range);
        let (args, shared) = encode(&launch.args)?;
        if shared > 0 {
            // The padding between arguments may take the total past the default limit.
            // SAFETY: the function is alive.
            driver.check(unsafe {
                (driver.cuFuncSetAttribute)(self.function, MAX_DYNAMIC_SHARED_BYTES, shared as c_int)
            })?;
        }
        let mut pointers: Vec<*const c_void> = args.iter().map(|arg| arg.as_ptr().cast()).collect();
        pointers.push(std::ptr::null());
        let (stream, [x, y, z]) = (Handle::DEFAULT_STREAM, range.local);
        // SAFETY: the event is alive.
        driver.check(unsafe { (driver.cuEventRecord)(launcher.start, stream) })?;
        let mut grids = LaunchRecord::cover(&range);
        for (record, [width, height, depth]) in grids.by_ref() {
            let words = record.to_words();
            pointers[args.len()] = words.as_ptr().cast();
            // SAFETY: the runtime has checked the size of each argument, and the driver copies them before it returns.
            driver.check(unsafe {
                let (function, args) = (self.function, pointers.as_ptr());
                (driver.cuLaunchKernel)(function, width, height, depth, x, y, z, shared, stream, args, std::ptr::null())
            })?;
            if launch.check_time().is_err() {
                break;
            }
        }
        // SAFETY: the event is alive.
        driver.check(unsafe { (driver.cuEventRecord)(launcher.end, stream) })?;
        Ok(grids.next().is_none())
    }

    fn finish(&self, driver: &Driver, launch: &Dispatch, launcher: &Launcher) -> Result<Duration> {
        // SAFETY: the event is alive.
        let wait = || driver.check(unsafe { (driver.cuEventSynchronize)(launcher.end) });
        // SAFETY: likewise.
        let is_done = || unsafe { (driver.cuEventQuery)(launcher.end) } != NOT_READY;
        if let (Err(timeout), Some(flag)) = (launch.poll(&is_done), self.stop_flag) {
            // SAFETY: the flag is a byte of our module.
            let set = |value, stream| driver.check(unsafe { (driver.cuMemsetD8Async)(flag, value, 1, stream) });
            set(1, launcher.side_stream)?;
            wait()?;
            // SAFETY: the stream is alive.
            driver.check(unsafe { (driver.cuStreamSynchronize)(launcher.side_stream) })?;
            set(0, Handle::DEFAULT_STREAM)?;
            return Err(timeout);
        }
        wait()?;
        // SAFETY: it writes one float.
        let millis = driver.fetch(|time| unsafe { (driver.cuEventElapsedTime)(time, launcher.start, launcher.end) })?;
        Ok(Duration::try_from_secs_f32(millis / 1e3).unwrap_or_default())
    }
}

/// The bytes of each argument, and the size of dynamic shared memory.
fn encode(args: &[DeviceArg]) -> Result<(Vec<Vec<u8>>, u32)> {
    let mut shared = 0u32;
    let encoded = args.iter().map(|arg| match *arg {
        DeviceArg::Bytes(bytes) => Ok(bytes.to_vec()),
        DeviceArg::Buffer { memory, offset, .. } => {
            Ok(memory.downcast::<Allocation>()?.at(offset).to_le_bytes().into())
        }
        DeviceArg::Null => Ok(Address::default().to_le_bytes().into()),
        DeviceArg::Local { bytes } => {
            let offset = shared.next_multiple_of(ptx::LOCAL_ALIGNMENT);
            shared = offset + bytes;
            Ok(offset.to_le_bytes().into())
        }
    });
    Ok((encoded.collect::<Result<_>>()?, shared))
}

impl Executable for Loaded {
    fn run(&self, launch: &Dispatch) -> Result<Outcome> {
        let mut launcher = lock(&self.gpu.launcher);
        let enter = if self.stop_flag.is_some() { Gpu::enter_alone } else { Gpu::enter };
        enter(&self.gpu, |driver: &Driver| {
            let launcher = match &mut *launcher {
                Some(launcher) => launcher,
                none => none.insert(Launcher::new(driver)?),
            };
            if launch.is_timed && launcher.gate.is_none() {
                launcher.gate = Some(Gate::new(driver)?);
            }
            let is_whole = match launcher.gate.as_ref().filter(|_| launch.is_timed) {
                Some(gate) => gate.hold(driver, || self.start(driver, launch, launcher))?,
                None => self.start(driver, launch, launcher)?,
            };
            let duration = self.finish(driver, launch, launcher)?;
            if !is_whole {
                launch.check_time()?;
            }
            Ok(Outcome { duration: Some(duration), ..Outcome::default() })
        })
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: no launch uses it any more. It fails only once the context is lost, and the module with it.
        let _ = self.gpu.enter(|driver| driver.check(unsafe { (driver.cuModuleUnload)(self.module) }));
    }
}
