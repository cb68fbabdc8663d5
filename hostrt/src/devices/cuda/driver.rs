//! NVIDIA's driver API, loaded at run time.
#![allow(unsafe_code, non_snake_case)]

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr::null;
use std::sync::LazyLock;

use libloading::Library;

use crate::device::c_text;
use crate::{Error, Result};

const LIBRARY: &str = "libcuda.so.1";

const JIT_ERROR_LOG: c_int = 5;
const JIT_ERROR_LOG_BYTES: c_int = 6;

const STREAM_NON_BLOCKING: c_uint = 1;
const EVENT_WITHOUT_TIME: c_uint = 2;

pub type Status = c_int;
pub type Address = u64;

const OUT_OF_MEMORY: Status = 2;
pub const NOT_READY: Status = 600;
const OUT_OF_RESOURCES: Status = 701;
/// A kernel did something illegal.
const FAULTS: [Status; 7] = [700, 714, 715, 716, 717, 718, 719];

/// A context, module, function, stream or event.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Handle(usize);

/// `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub stream: Handle,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: c_uint,
}

/// `CUlaunchAttribute`: a number, padding, and a union of 64 bytes.
#[repr(C, align(8))]
pub struct LaunchAttribute([c_int; 18]);

impl LaunchAttribute {
    /// `PROGRAMMATIC_STREAM_SERIALIZATION`: the kernel waits for the one before by itself.
    pub const STARTS_EARLY: Self = Self([6, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
}

type LaunchEx = unsafe extern "C" fn(*const LaunchConfig, Handle, *const *const c_void, *const c_void) -> Status;

macro_rules! functions {
    ($($name:ident($($param:ty),*);)*) => {
        pub struct Driver {
            $(pub $name: unsafe extern "C" fn($($param),*) -> Status,)*
            /// Since CUDA 11.8.
            pub cuLaunchKernelEx: Option<LaunchEx>,
        }

        impl Driver {
            /// # Safety
            /// The library must be NVIDIA's driver.
            unsafe fn find(library: &'static Library) -> Result<Self, libloading::Error> {
                // SAFETY: these are the signatures in cuda.h, and the library is never unloaded.
                unsafe {
                    let cuLaunchKernelEx = library.get(b"cuLaunchKernelEx").ok().map(|function| *function);
                    Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* cuLaunchKernelEx })
                }
            }
        }
    };
}

functions! {
    cuInit(c_uint);
    cuGetErrorString(Status, *mut *const c_char);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGet(*mut c_int, c_int);
    cuDeviceGetName(*mut c_char, c_int, c_int);
    cuDeviceGetAttribute(*mut c_int, c_int, c_int);
    cuDeviceTotalMem_v2(*mut usize, c_int);
    cuDevicePrimaryCtxRetain(*mut Handle, c_int);
    cuCtxPushCurrent_v2(Handle);
    cuCtxPopCurrent_v2(*mut Handle);
    cuMemAlloc_v2(*mut Address, usize);
    cuMemHostAlloc(*mut *mut u8, usize, c_uint);
    cuMemFree_v2(Address);
    cuMemsetD8Async(Address, u8, usize, Handle);
    cuMemsetD32Async(Address, u32, usize, Handle);
    cuMemcpyHtoDAsync_v2(Address, *const u8, usize, Handle);
    cuMemcpyDtoHAsync_v2(*mut u8, Address, usize, Handle);
    cuMemcpyDtoDAsync_v2(Address, Address, usize, Handle);
    cuModuleLoadDataEx(*mut Handle, *const c_char, c_uint, *const c_int, *mut usize);
    cuModuleUnload(Handle);
    cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    cuModuleGetGlobal_v2(*mut Address, *mut usize, Handle, *const c_char);
    cuFuncSetAttribute(Handle, c_int, c_int);
    cuLaunchKernel(
        Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *const *const c_void, *const c_void
    );
    cuStreamCreate(*mut Handle, c_uint);
    cuStreamSynchronize(Handle);
    cuEventCreate(*mut Handle, c_uint);
    cuEventRecord(Handle, Handle);
    cuEventQuery(Handle);
    cuEventSynchronize(Handle);
    cuEventElapsedTime(*mut f32, Handle, Handle);
}

impl Driver {
    pub fn get() -> Result<&'static Self> {
        static DRIVER: LazyLock<Result<Driver>> = LazyLock::new(Driver::load);
        DRIVER.as_ref().map_err(Error::clone)
    }

    fn load() -> Result<Self> {
        let unavailable = |why: String| Error::Unavailable(format!("the `cuda` device needs NVIDIA's driver: {why}"));
        // SAFETY: the library of this name is the driver, whose initialisers are safe to run.
        let found = unsafe { Library::new(LIBRARY).and_then(|library| Self::find(Box::leak(Box::new(library)))) };
        let driver = found.map_err(|error| unavailable(error.to_string()))?;
        // SAFETY: it takes only flags.
        driver.check(unsafe { (driver.cuInit)(0) }).map_err(|error| unavailable(error.to_string()))?;
        Ok(driver)
    }

    pub fn check(&self, status: Status) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let mut text = null();
        // SAFETY: the driver leaves null or a static string.
        let text = unsafe {
            (self.cuGetErrorString)(status, &mut text);
            if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
        };
        let message = format!("{} (CUDA error {status})", text.to_string_lossy());
        Err(match status {
            OUT_OF_MEMORY => Error::OutOfMemory(message),
            OUT_OF_RESOURCES => Error::OutOfResources(message),
            _ if FAULTS.contains(&status) => Error::Fault(message + "; CUDA refuses all further work in this process"),
            _ => Error::Device(message),
        })
    }

    /// Compiles PTX to a module.
    pub fn jit(&self, text: String) -> Result<Handle> {
        let (text, mut log) = (c_string(text), vec![0u8; 1 << 14]);
        let (options, mut values) = ([JIT_ERROR_LOG, JIT_ERROR_LOG_BYTES], [log.as_mut_ptr() as usize, log.len()]);
        // SAFETY: the text is terminated, and the options name the log with its size.
        let module = self.fetch(|module| unsafe {
            (self.cuModuleLoadDataEx)(module, text.as_ptr(), 2, options.as_ptr(), values.as_mut_ptr())
        });
        module.map_err(|error| match error {
            Error::Device(why) => {
                Error::Build(format!("error: NVIDIA's driver refused the PTX: {why}\n{}\n", c_text(&log)))
            }
            other => other,
        })
    }

    /// A stream that waits for no other.
    pub fn new_stream(&self) -> Result<Handle> {
        // SAFETY: it writes one handle.
        self.fetch(|stream| unsafe { (self.cuStreamCreate)(stream, STREAM_NON_BLOCKING) })
    }

    pub fn new_event(&self, is_timed: bool) -> Result<Handle> {
        // SAFETY: it writes one handle.
        self.fetch(|event| unsafe { (self.cuEventCreate)(event, if is_timed { 0 } else { EVENT_WITHOUT_TIME }) })
    }

    /// The result of a call that writes one.
    pub fn fetch<T: Default>(&self, call: impl FnOnce(&mut T) -> Status) -> Result<T> {
        let mut result = T::default();
        self.check(call(&mut result)).map(|()| result)
    }
}

pub fn c_string(text: impl Into<Vec<u8>>) -> CString {
    CString::new(text).expect("PTX has no NUL")
}
