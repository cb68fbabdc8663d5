//! The devices of other OpenCL platforms, which get our programs as plain OpenCL C.
#![allow(unsafe_code)]

mod api;
mod kernel;
mod memory;
mod ticket;

use std::ffi::OsStr;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use api::{Object, call};
use opencl_sys::*;
use quadrille_backend::opencl;
use quadrille_backend::pipeline::{Profile, little_endian};
use quadrille_ir::LaunchFacts;

use crate::device::{Backend, Copier, Executable, KernelIr, Memory, USEFUL_GROUP, c_text, portable_name};
use crate::{Device, DeviceClass, DeviceInfo, DeviceKind, Error, Result, Settings};

const VENDORS: &str = "/etc/OpenCL/vendors";

struct Foreign {
    device: Object,
    info: DeviceInfo,
    /// Whether it takes `-cl-fp32-correctly-rounded-divide-sqrt`.
    rounds_division: bool,
    connection: OnceLock<Result<Connection>>,
    /// OpenCL cannot stop a kernel, so after a timeout all later work would wait for it.
    is_stuck: AtomicBool,
}

struct Connection {
    queue: Object,
    context: Object,
}

pub(crate) fn devices() -> Result<Vec<Device>> {
    static DEVICES: LazyLock<Result<Vec<Device>>> = LazyLock::new(|| devices_in(Path::new(VENDORS)));
    DEVICES.clone()
}

/// The devices of the drivers that the `.icd` files in a directory name.
pub(crate) fn devices_in(vendors: &Path) -> Result<Vec<Device>> {
    let entries = vendors.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> = entries.filter(|path| path.extension() == Some(OsStr::new("icd"))).collect();
    files.sort();
    let (mut devices, mut problems) = (Vec::new(), String::new());
    for file in files {
        match open(&file) {
            Ok(found) => devices.extend(found),
            Err(error) => problems += &format!("; {}: {error}", file.display()),
        }
    }
    if devices.is_empty() {
        let place = vendors.display();
        return Err(Error::Unavailable(format!(
            "the `opencl` device needs another OpenCL platform in {place}{problems}"
        )));
    }
    Ok(devices)
}

fn open(file: &Path) -> Result<Vec<Device>> {
    let library = std::fs::read_to_string(file).map_err(|error| Error::Unavailable(error.to_string()))?;
    let devices = api::devices(OsStr::new(library.trim()))?.into_iter();
    devices.map(|device| Ok(Device::new(Arc::new(Foreign::new(device)?)))).collect()
}

impl Foreign {
    fn new(device: Object) -> Result<Self> {
        // SAFETY: `query` passes a buffer with its size.
        let bytes = |name| {
            api::query(&|size, into, needed| Ok(unsafe { call!(device, clGetDeviceInfo(name, size, into, needed)) }))
        };
        let number = |name| bytes(name).map(|bytes| little_endian(&bytes));
        let text = |name| bytes(name).map(|bytes| c_text(&bytes));
        let clamp = |number: u64| number.try_into().unwrap_or(u32::MAX);
        let item_sizes: Vec<_> =
            bytes(CL_DEVICE_MAX_WORK_ITEM_SIZES)?.chunks(size_of::<usize>()).map(little_endian).collect();
        let float = number(CL_DEVICE_SINGLE_FP_CONFIG)?;
        let class = match number(CL_DEVICE_TYPE)? {
            ty if ty & CL_DEVICE_TYPE_CPU != 0 => DeviceClass::Cpu,
            ty if ty & CL_DEVICE_TYPE_GPU != 0 => DeviceClass::Gpu,
            _ => DeviceClass::Accelerator,
        };
        let info = DeviceInfo {
            kind: DeviceKind::OpenCl,
            class,
            name: portable_name(&bytes(CL_DEVICE_NAME)?),
            vendor: "Quadrille".into(),
            vendor_id: clamp(number(CL_DEVICE_VENDOR_ID)?),
            profile: Profile {
                pointer_bits: clamp(number(CL_DEVICE_ADDRESS_BITS)?),
                is_embedded: text(CL_DEVICE_PROFILE)? != "FULL_PROFILE",
                has_double: text(CL_DEVICE_EXTENSIONS)?.contains("cl_khr_fp64"),
            },
            has_ieee_float: float & CL_FP_DENORM != 0 && float & CL_FP_ROUND_TO_NEAREST != 0,
            compute_units: clamp(number(CL_DEVICE_MAX_COMPUTE_UNITS)?),
            clock_mhz: clamp(number(CL_DEVICE_MAX_CLOCK_FREQUENCY)?),
            max_group_size: clamp(number(CL_DEVICE_MAX_WORK_GROUP_SIZE)?),
            max_item_sizes: std::array::from_fn(|axis| item_sizes.get(axis).map_or(1, |&size| clamp(size))),
            preferred_multiple: if class == DeviceClass::Gpu { 32 } else { 16 },
            global_memory: number(CL_DEVICE_GLOBAL_MEM_SIZE)?,
            max_allocation: number(CL_DEVICE_MAX_MEM_ALLOC_SIZE)?,
            local_memory: number(CL_DEVICE_LOCAL_MEM_SIZE)?,
            has_dedicated_local_memory: number(CL_DEVICE_LOCAL_MEM_TYPE)? == u64::from(CL_LOCAL),
            cache: number(CL_DEVICE_GLOBAL_MEM_CACHE_SIZE)?,
            cache_line: clamp(number(CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE)?),
            has_unified_memory: false,
        };
        let rounds_division = float & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0;
        Ok(Self { device, info, rounds_division, connection: OnceLock::new(), is_stuck: AtomicBool::new(false) })
    }

    fn connection(&self) -> Result<&Connection> {
        if self.is_stuck.load(Ordering::Relaxed) {
            return Err(Error::Device("the underlying OpenCL device still runs a kernel that timed out".into()));
        }
        self.connection.get_or_init(|| crate::with_default_floats(|| self.connect())).as_ref().map_err(Error::clone)
    }

    fn connect(&self) -> Result<Connection> {
        let (table, device) = (self.device.table(), self.device.raw);
        // SAFETY: the calls are given one live device, and each object goes with its own release function.
        unsafe {
            let create = api::function(table.clCreateContext)?;
            let context = Object::create(table.clReleaseContext, |status| {
                Ok(create(null(), 1, &device, None, null_mut(), status))
            })?;
            let queue = Object::create(table.clReleaseCommandQueue, |status| {
                Ok(call!(context, clCreateCommandQueue(device, CL_QUEUE_PROFILING_ENABLE, status)))
            })?;
            Ok(Connection { queue, context })
        }
    }
}

impl Backend for Arc<Foreign> {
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

    /// No larger, so that the underlying driver's own checks see where a buffer ends.
    fn reusable_size(&self, bytes: usize) -> Option<usize> {
        Some(bytes)
    }

    fn largest_useful_group(&self) -> u32 {
        // A driver for a CPU pays for each group that it starts.
        if self.info.class == DeviceClass::Cpu { self.info.max_group_size } else { USEFUL_GROUP }
    }

    fn compile(&self, kernel: KernelIr, facts: &LaunchFacts, settings: &Settings) -> Result<Box<dyn Executable>> {
        // Another driver's buffers may have any 32-bit address, even one that looks like a tag.
        if kernel.module.pointer_bits == 32 && quadrille_backend::pipeline::tests_pointer_tags(kernel.module) {
            return Err(Error::Build("error: on this device each generic pointer must keep to one space\n".into()));
        }
        let options = settings.text_options();
        let entry = crate::cache::Entry::new(settings, kernel, &("opencl", facts, options));
        let code = entry.get_or_generate(|| opencl::compile(kernel.module, kernel.id, facts, &options))?;
        settings.list(&|| code.text.clone());
        Ok(Box::new(kernel::Built::new(self, code)?))
    }
}
