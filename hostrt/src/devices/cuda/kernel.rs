//! Loading and launching kernels.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CString, c_int, c_void};
use std::ptr::null;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use quadrille_backend::ptx::{self, LaunchRecord};
use quadrille_ir::NdRange;
use smallvec::SmallVec;

use super::Gpu;
use super::driver::{Address, Driver, Handle, LaunchAttribute, LaunchConfig, c_string};
use super::memory::Allocation;
use crate::device::{DeviceArg, Dispatch, Executable, Ticket};
use crate::{Outcome, Result};

const MAX_DYNAMIC_SHARED_BYTES: c_int = 8;

pub struct Loaded {
    gpu: Arc<Gpu>,
    module: Handle,
    function: Handle,
    threads: Option<NdRange>,
    groups_in_block: u32,
    /// The most dynamic shared memory that the driver has been told to allow it.
    shared_limit: AtomicU32,
    /// The byte that makes loops end, if the code looks at one.
    stop_flag: Option<Address>,
}

impl Loaded {
    pub(super) fn new(gpu: &Arc<Gpu>, code: ptx::Kernel) -> Result<Self> {
        let module = gpu.enter(|driver| driver.jit(code.text))?;
        let (function, shared_limit) = Default::default();
        let mut loaded = Self {
            gpu: gpu.clone(),
            module,
            function,
            threads: code.threads,
            groups_in_block: code.groups_in_block,
            shared_limit,
            stop_flag: None,
        };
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
    fn enqueue(&self, driver: &Driver, stream: Handle, launch: &Dispatch) -> Result<bool> {
        let range = self.threads.unwrap_or(launch.range);
        let (words, shared) = encode(&launch.args)?;
        let shared = match self.groups_in_block {
            1 => shared,
            groups => groups * shared.next_multiple_of(ptx::LOCAL_ALIGNMENT),
        };
        if shared > self.shared_limit.load(Ordering::Relaxed) {
            // The padding between arguments may take the total past the default limit.
            // SAFETY: the function is alive.
            driver.check(unsafe {
                (driver.cuFuncSetAttribute)(self.function, MAX_DYNAMIC_SHARED_BYTES, shared as c_int)
            })?;
            self.shared_limit.store(shared, Ordering::Relaxed);
        }
        let pointers = launch.args.iter().zip(&words).map(|(arg, word)| match arg {
            DeviceArg::Bytes(bytes) => bytes.as_ptr().cast(),
            _ => word.as_ptr().cast(),
        });
        let mut pointers: SmallVec<[*const c_void; 16]> = pointers.chain([null()]).collect();
        let mut grids = LaunchRecord::cover(&range);
        for (record, grid) in grids.by_ref() {
            let record = record.to_words();
            pointers[words.len()] = record.as_ptr().cast();
            // SAFETY: the runtime has checked the size of each argument, and the driver copies them before it returns.
            driver.check(unsafe {
                let (function, args, block @ [x, y, z]) = (self.function, pointers.as_ptr(), range.local);
                match driver.cuLaunchKernelEx.filter(|_| self.gpu.can_start_early && !launch.is_timed) {
                    Some(start) => {
                        let attributes = &LaunchAttribute::STARTS_EARLY;
                        let config =
                            LaunchConfig { grid, block, shared_bytes: shared, stream, attributes, attribute_count: 1 };
                        start(&config, function, args, null())
                    }
                    None => (driver.cuLaunchKernel)(
                        function,
                        grid[0],
                        grid[1],
                        grid[2],
                        x,
                        y,
                        z,
                        shared,
                        stream,
                        args,
                        null(),
                    ),
                }
            })?;
            if launch.check_time().is_err() {
                break;
            }
        }
        Ok(grids.next().is_none())
    }

    /// Runs a launch whose loops end when the byte at `flag` is set.
    fn run_until_timeout(&self, driver: &Driver, launch: &Dispatch, flag: Address) -> Result<Outcome> {
        // It does not wait for the kernel, and so can tell it to stop.
        let side = self.gpu.side_stream.get_or_init(|| driver.new_stream()).clone()?;
        // SAFETY: the flag is a byte of our module, and the stream is alive.
        let set = |value| unsafe {
            driver.check((driver.cuMemsetD8Async)(flag, value, 1, side))?;
            driver.check((driver.cuStreamSynchronize)(side))
        };
        // The work of other contexts does not count towards the timeout.
        self.gpu.submit(driver, false, &|_, _| Ok(()))?.wait_in(driver)?;
        let launch = &Dispatch { started: Instant::now(), args: launch.args.clone(), ..*launch };
        let is_whole = Cell::new(true);
        let enqueue = |driver: &Driver, stream| self.enqueue(driver, stream, launch).map(|covers| is_whole.set(covers));
        let submitted = self.gpu.submit(driver, launch.is_timed, &enqueue)?;
        if let Err(timeout) = launch.poll(&|| submitted.is_done(driver)) {
            set(1)?;
            submitted.wait_in(driver)?;
            return set(0).and(Err(timeout));
        }
        let outcome = submitted.wait_in(driver)?;
        if is_whole.get() { Ok(outcome) } else { launch.check_time().map(|()| outcome) }
    }

    fn submit(&self, launch: &Dispatch) -> Result<Ticket> {
        let enqueue = |driver: &Driver, stream| self.enqueue(driver, stream, launch).map(drop);
        self.gpu.enter(|driver| Ok(self.gpu.submit(driver, launch.is_timed, &enqueue)? as Ticket))
    }
}

/// What is passed for each argument that is not plain bytes, and the size of dynamic shared memory.
fn encode(args: &[DeviceArg]) -> Result<(SmallVec<[[u8; 8]; 16]>, u32)> {
    let mut shared = 0u32;
    let encoded = args.iter().map(|arg| {
        Ok(Address::to_le_bytes(match *arg {
            DeviceArg::Bytes(_) | DeviceArg::Null => 0,
            DeviceArg::Buffer { memory, offset, .. } => memory.downcast::<Allocation>()?.at(offset),
            DeviceArg::Local { bytes } => {
                let offset = shared.next_multiple_of(ptx::LOCAL_ALIGNMENT);
                shared = offset + bytes;
                offset.into()
            }
        }))
    });
    Ok((encoded.collect::<Result<_>>()?, shared))
}

impl Executable for Loaded {
    fn start(&self, launch: &Dispatch, _: &[Ticket]) -> Result<Option<Ticket>> {
        self.submit(launch).map(Some)
    }

    fn run(&self, launch: &Dispatch) -> Result<Outcome> {
        match self.stop_flag {
            Some(flag) => self.gpu.enter_alone(|driver| self.run_until_timeout(driver, launch, flag)),
            None => self.submit(launch)?.wait(),
        }
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: no launch uses it any more. It fails only once the context is lost, and the module with it.
        let _ = self.gpu.enter(|driver| driver.check(unsafe { (driver.cuModuleUnload)(self.module) }));
    }
}
