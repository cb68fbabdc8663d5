//! NVIDIA GPUs, through PTX and the driver's own compiler.
#![allow(unsafe_code)]

mod driver;
mod kernel;
mod memory;
mod staging;
mod stream;

use std::ffi::c_int;
use std::sync::{Arc, LazyLock, OnceLock, PoisonError, RwLock};

use driver::{Driver, Handle};
use quadrille_backend::pipeline::Target;
use quadrille_backend::ptx;
use quadrille_ir::LaunchFacts;

use crate::device::{Backend, Copier, Executable, KernelIr, Memory, portable_name};
use crate::{Device, DeviceClass, DeviceInfo, DeviceKind, Error, Result, Settings};

/// The compute capability that our PTX needs.
const OLDEST_ARCHITECTURE: u32 = 7;
/// From this one on, a kernel can start while the one before is still being wound up.
const EARLY_ARCHITECTURE: c_int = 9;
const NVIDIA_VENDOR_ID: u32 = 0x10de;
/// What the driver rounds a size up to in any case.
const LEAST_ALLOCATION: usize = 512;

/// `CUdevice_attribute`.
#[derive(Clone, Copy)]
enum Attribute {
    BlockX = 2,
    BlockY = 3,
    BlockZ = 4,
    SharedMemory = 8,
    WarpSize = 10,
    ClockKhz = 13,
    Multiprocessors = 16,
    CacheBytes = 38,
    Architecture = 75,
}

struct Gpu {
    driver: &'static Driver,
    device: c_int,
    info: DeviceInfo,
    can_start_early: bool,
    /// Made on first use, since listing devices should take no GPU memory.
    context: OnceLock<Result<Handle>>,
    stream: stream::Stream,
    /// For stopping kernels.
    side_stream: OnceLock<Result<Handle>>,
    staging: staging::Staging,
    /// Shared by the threads that are in the driver.
    callers: RwLock<()>,
}

pub(crate) fn devices() -> Result<Vec<Device>> {
    static DEVICES: LazyLock<Result<Vec<Device>>> = LazyLock::new(find);
    DEVICES.clone()
}

fn find() -> Result<Vec<Device>> {
    let driver = Driver::get()?;
    let mut devices = Vec::new();
    // SAFETY: it writes one integer.
    for ordinal in 0..driver.fetch(|count| unsafe { (driver.cuDeviceGetCount)(count) })? {
        // SAFETY: it writes one integer.
        let device = driver.fetch(|device| unsafe { (driver.cuDeviceGet)(device, ordinal) })?;
        if let Some(info) = describe(driver, device)? {
            // SAFETY: it writes one integer.
            let architecture = driver.fetch(|value| unsafe {
                (driver.cuDeviceGetAttribute)(value, Attribute::Architecture as c_int, device)
            })?;
            let can_start_early = architecture >= EARLY_ARCHITECTURE && driver.cuLaunchKernelEx.is_some();
            let (context, stream, side_stream, staging, callers) = Default::default();
            let gpu = Gpu { driver, device, info, context, stream, side_stream, staging, callers, can_start_early };
            devices.push(Device::new(Arc::new(gpu)));
        }
    }
    if devices.is_empty() {
        let needed = format!("the `cuda` device needs a GPU of compute capability {OLDEST_ARCHITECTURE}.0 or later");
        return Err(Error::Unavailable(needed));
    }
    Ok(devices)
}

/// `None` if the GPU is too old.
fn describe(driver: &Driver, device: c_int) -> Result<Option<DeviceInfo>> {
    let attribute = |attribute: Attribute| {
        // SAFETY: it writes one integer.
        let value = driver.fetch(|value| unsafe { (driver.cuDeviceGetAttribute)(value, attribute as c_int, device) });
        value.map(|value| value as u32)
    };
    let mut name = [0u8; 256];
    // SAFETY: it is told the room that the name has.
    driver.check(unsafe { (driver.cuDeviceGetName)(name.as_mut_ptr().cast(), name.len() as c_int, device) })?;
    // SAFETY: it writes one size.
    let memory = driver.fetch(|bytes| unsafe { (driver.cuDeviceTotalMem_v2)(bytes, device) })? as u64;
    let info = DeviceInfo {
        kind: DeviceKind::Cuda,
        class: DeviceClass::Gpu,
        name: portable_name(&name),
        vendor: "Quadrille".into(),
        vendor_id: NVIDIA_VENDOR_ID,
        profile: Target::Ptx.profile(),
        has_ieee_float: true,
        compute_units: attribute(Attribute::Multiprocessors)?,
        clock_mhz: attribute(Attribute::ClockKhz)? / 1000,
        max_group_size: ptx::MAX_BLOCK,
        max_item_sizes: [attribute(Attribute::BlockX)?, attribute(Attribute::BlockY)?, attribute(Attribute::BlockZ)?],
        preferred_multiple: attribute(Attribute::WarpSize)?,
        global_memory: memory,
        max_allocation: memory / 4,
        local_memory: attribute(Attribute::SharedMemory)?.into(),
        has_dedicated_local_memory: true,
        cache: attribute(Attribute::CacheBytes)?.into(),
        cache_line: 128,
        has_unified_memory: false,
    };
    Ok((attribute(Attribute::Architecture)? >= OLDEST_ARCHITECTURE).then_some(info))
}

impl Gpu {
    fn enter<T>(&self, work: impl FnOnce(&Driver) -> Result<T>) -> Result<T> {
        let _shared = self.callers.read().unwrap_or_else(PoisonError::into_inner);
        self.in_context(work)
    }

    /// For a kernel that may have to be stopped. Some calls wait for it inside the driver's lock, and would keep out
    /// the call that stops it.
    fn enter_alone<T>(&self, work: impl FnOnce(&Driver) -> Result<T>) -> Result<T> {
        let _alone = self.callers.write().unwrap_or_else(PoisonError::into_inner);
        self.in_context(work)
    }

    /// Runs `work` with our context current, and leaves the thread's own as it was.
    fn in_context<T>(&self, work: impl FnOnce(&Driver) -> Result<T>) -> Result<T> {
        let driver = self.driver;
        // SAFETY: it writes one handle, which we never release.
        let retain = || driver.fetch(|context| unsafe { (driver.cuDevicePrimaryCtxRetain)(context, self.device) });
        let context = self.context.get_or_init(retain).clone()?;
        // SAFETY: the context is alive.
        driver.check(unsafe { (driver.cuCtxPushCurrent_v2)(context) })?;
        let result = work(driver);
        // SAFETY: it writes one handle.
        unsafe { (driver.cuCtxPopCurrent_v2)(&mut Handle::default()) };
        result
    }
}

impl Backend for Arc<Gpu> {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        Ok(Box::new(memory::Allocation::new(self, bytes)?))
    }

    fn copier(&self) -> Option<&dyn Copier> {
        Some(self)
    }

    fn zeroes_memory(&self) -> bool {
        false
    }

    /// Sizes that differ by a few percent share memory.
    fn reusable_size(&self, bytes: usize) -> Option<usize> {
        Some(bytes.next_multiple_of((bytes.next_power_of_two() / 32).clamp(LEAST_ALLOCATION, 2 << 20)))
    }

    fn compile(&self, kernel: KernelIr, facts: &LaunchFacts, settings: &Settings) -> Result<Box<dyn Executable>> {
        let gpu = ptx::Gpu {
            multiprocessors: self.info.compute_units,
            can_stop: settings.timeout.is_some(),
            starts_early: self.can_start_early,
            tile: None,
        };
        let options = settings.text_options();
        let entry = crate::cache::Entry::new(settings, kernel, &("ptx", facts, &gpu, options));
        let code = entry.get_or_generate(|| ptx::compile(kernel.module, kernel.id, facts, &gpu, &options))?;
        settings.list(&|| code.text.clone());
        Ok(Box::new(kernel::Loaded::new(self, code)?))
    }
}
