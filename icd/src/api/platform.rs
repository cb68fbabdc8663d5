//! Platforms. Each device has a platform of its own, so a context never spans two.

use std::ffi::{c_char, c_void};
use std::sync::LazyLock;

use opencl_sys::*;
use quadrille_hostrt as hostrt;

use super::device::Device;
use super::program;
use crate::ffi::{Code, Result, c_bytes, require, status, store_handles};
use crate::object::{Kind, Object, Ref};
use crate::reply::{Reply, UNKNOWN_QUERY, answer};

pub const NAME: &str = "Quadrille";
/// It has no other number: programs search it for "1.0" and the like. `CL_DRIVER_VERSION` gives our own.
pub const VERSION: &str = "OpenCL 3.0 Quadrille";
pub const NUMERIC_VERSION: cl_version = version(3, 0);
/// The extensions to the API. Those to the language come from the device.
pub const EXTENSIONS: [&str; 2] = ["cl_khr_icd", "cl_khr_il_program"];

pub const fn version(major: u32, minor: u32) -> cl_version {
    major << (CL_VERSION_MINOR_BITS + CL_VERSION_PATCH_BITS) | minor << CL_VERSION_PATCH_BITS
}

pub struct Platform {
    pub device: Option<Ref<Device>>,
}

impl Kind for Platform {
    const INVALID: cl_int = CL_INVALID_PLATFORM;
}

/// Never empty: when no device opens, one platform has none, and standard error says why.
pub static PLATFORMS: LazyLock<Vec<Ref<Platform>>> = LazyLock::new(|| {
    let devices = hostrt::Device::all().inspect_err(|error| hostrt::log(&error.to_string())).unwrap_or_default();
    let mut devices: Vec<_> =
        devices.into_iter().enumerate().map(|(index, device)| Some(Device::new(device, index))).collect();
    if devices.is_empty() {
        devices.push(None);
    }
    devices.into_iter().map(|device| Object::new(Platform { device })).collect()
});

impl Platform {
    /// Null stands for the first platform.
    pub unsafe fn or_default(handle: cl_platform_id) -> Result<Ref<Self>> {
        if handle.is_null() { Ok(PLATFORMS[0].clone()) } else { Object::get(handle) }
    }

    pub fn device_of_type(&self, wanted: cl_device_type) -> Result<&Ref<Device>> {
        let known = CL_DEVICE_TYPE_DEFAULT
            | CL_DEVICE_TYPE_CPU
            | CL_DEVICE_TYPE_GPU
            | CL_DEVICE_TYPE_ACCELERATOR
            | CL_DEVICE_TYPE_CUSTOM;
        require(wanted == CL_DEVICE_TYPE_ALL || (wanted != 0 && wanted & !known == 0), CL_INVALID_DEVICE_TYPE)?;
        let device = self.device.as_ref().filter(|device| wanted & (device.cl_type() | CL_DEVICE_TYPE_DEFAULT) != 0);
        device.ok_or(Code(CL_DEVICE_NOT_FOUND))
    }
}

pub unsafe extern "C" fn ids(room: cl_uint, platforms: *mut cl_platform_id, count: *mut cl_uint) -> cl_int {
    status(|| {
        require(if platforms.is_null() { !count.is_null() } else { room > 0 }, CL_INVALID_VALUE)?;
        store_handles(&PLATFORMS.iter().map(Object::handle).collect::<Vec<_>>(), room, platforms, count);
        Ok(())
    })
}

pub unsafe extern "C" fn info(
    platform: cl_platform_id,
    query: cl_platform_info,
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> cl_int {
    answer(room, out, size, || {
        let platform = Platform::or_default(platform)?;
        Ok(match query {
            CL_PLATFORM_PROFILE => Reply::text(platform.device.as_ref().map_or("FULL_PROFILE", |it| it.profile())),
            CL_PLATFORM_VERSION => Reply::text(VERSION),
            CL_PLATFORM_NUMERIC_VERSION => Reply::of(NUMERIC_VERSION),
            CL_PLATFORM_NAME | CL_PLATFORM_VENDOR => Reply::text(NAME),
            CL_PLATFORM_EXTENSIONS => Reply::text(EXTENSIONS.join(" ")),
            CL_PLATFORM_EXTENSIONS_WITH_VERSION => Reply::versions(EXTENSIONS.map(|name| (name, version(1, 0)))),
            CL_PLATFORM_HOST_TIMER_RESOLUTION => Reply::of::<cl_ulong>(0),
            CL_PLATFORM_ICD_SUFFIX_KHR => Reply::text("QUADRILLE"),
            _ => return Err(UNKNOWN_QUERY),
        })
    })
}

pub unsafe extern "C" fn unload_compiler(platform: cl_platform_id) -> cl_int {
    status(|| Object::<Platform>::get(platform).map(drop))
}

pub unsafe extern "C" fn function_address(name: *const c_char) -> *mut c_void {
    match c_bytes(name) {
        Some(b"clIcdGetPlatformIDsKHR") => ids as *mut c_void,
        Some(b"clGetPlatformInfo") => info as *mut c_void,
        Some(b"clGetKernelSubGroupInfoKHR") => super::sub_groups::info as *mut c_void,
        Some(b"clCreateProgramWithILKHR") => program::create_with_il as *mut c_void,
        _ => std::ptr::null_mut(),
    }
}

pub unsafe extern "C" fn function_address_for(platform: cl_platform_id, name: *const c_char) -> *mut c_void {
    Object::<Platform>::get(platform).map_or(std::ptr::null_mut(), |_| function_address(name))
}

/// Tells the `opencl` device not to run on this library, under whatever name it is installed.
#[unsafe(no_mangle)]
static QUADRILLE_ICD: u8 = 1;

// The three symbols that loaders look for. The table holds other names, which the loader's own cannot shadow.

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetExtensionFunctionAddress(name: *const c_char) -> *mut c_void {
    function_address(name)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clIcdGetPlatformIDsKHR(room: cl_uint, out: *mut cl_platform_id, count: *mut cl_uint) -> cl_int {
    ids(room, out, count)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetPlatformInfo(
    platform: cl_platform_id,
    query: cl_platform_info,
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> cl_int {
    info(platform, query, room, out, size)
}
