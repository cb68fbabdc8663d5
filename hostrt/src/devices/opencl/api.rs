//! Another vendor's OpenCL driver, called through its dispatch table as the ICD loader would.
#![allow(unsafe_code)]

use std::ffi::{OsStr, c_char, c_void};
use std::ptr::null_mut;

use libloading::Library;
use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::*;

use crate::{Error, Result};

/// Our own driver exports this, under whatever name it is installed.
const OWN_SYMBOL: &[u8] = b"QUADRILLE_ICD";

/// One of a driver's objects, and the function that releases it.
pub struct Object {
    pub raw: *mut c_void,
    release: Release,
}

type Release = Option<unsafe extern "C" fn(*mut c_void) -> cl_int>;

// SAFETY: OpenCL objects may be used from any thread. The one exception, setting a kernel's arguments, is locked.
unsafe impl Send for Object {}
// SAFETY: as for `Send`.
unsafe impl Sync for Object {}

impl Object {
    /// A platform or a device, which is never released.
    ///
    /// # Safety
    /// `raw` must be an object of an installable driver that stays loaded.
    pub unsafe fn lasting(raw: *mut c_void) -> Self {
        Self { raw, release: None }
    }

    /// The result of a call that takes a place for its status.
    ///
    /// # Safety
    /// Where it succeeds, `call` must return an object that `release` takes.
    pub unsafe fn create(release: Release, call: impl FnOnce(&mut cl_int) -> Result<*mut c_void>) -> Result<Self> {
        let mut status = CL_SUCCESS;
        let raw = call(&mut status)?;
        check(status).map(|()| Self { raw, release })
    }

    pub fn table(&self) -> &'static cl_icd_dispatch {
        // SAFETY: the ICD extension makes a pointer to the table the first field of every object.
        unsafe { &**self.raw.cast::<*const cl_icd_dispatch>() }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: we hold one reference.
        self.release.map(|release| unsafe { release(self.raw) });
    }
}

/// Calls a function of an object's driver, with the object as its first argument. It returns early if there is none.
macro_rules! call {
    ($object:expr, $name:ident($($arg:expr),*)) => {
        $crate::devices::opencl::api::function($object.table().$name)?($object.raw, $($arg),*)
    };
}
pub(super) use call;

pub fn function<F>(entry: Option<F>) -> Result<F> {
    entry.ok_or_else(|| Error::Device("the underlying OpenCL driver lacks a function of OpenCL 1.2".into()))
}

pub fn check(status: cl_int) -> Result<()> {
    let message = || format!("the underlying OpenCL driver returned error {status}");
    match status {
        CL_SUCCESS => Ok(()),
        CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY => Err(Error::OutOfMemory(message())),
        CL_OUT_OF_RESOURCES | CL_INVALID_WORK_GROUP_SIZE => Err(Error::OutOfResources(message())),
        CL_MISALIGNED_SUB_BUFFER_OFFSET => {
            Err(Error::Device(message() + ": it needs sub-buffers to be aligned further"))
        }
        _ => Err(Error::Device(message())),
    }
}

/// The answer of a query that takes a size, a buffer and a place for the size needed.
pub fn query(ask: &dyn Fn(usize, *mut c_void, *mut usize) -> Result<cl_int>) -> Result<Vec<u8>> {
    let mut size = 0;
    check(ask(0, null_mut(), &mut size)?)?;
    let mut answer = vec![0; size];
    check(ask(size, answer.as_mut_ptr().cast(), null_mut())?).map(|()| answer)
}

/// The objects that a function such as `clGetDeviceIDs` lists.
///
/// # Safety
/// They must be platforms or devices.
unsafe fn list(ask: &dyn Fn(cl_uint, *mut *mut c_void, *mut cl_uint) -> Result<cl_int>) -> Result<Vec<Object>> {
    let mut count = 0;
    check(ask(0, null_mut(), &mut count)?)?;
    let mut found = vec![null_mut(); count as usize];
    check(ask(count, found.as_mut_ptr(), null_mut())?)?;
    // SAFETY: the caller vouches for them.
    Ok(found.into_iter().map(|raw| unsafe { Object::lasting(raw) }).collect())
}

/// The devices of the driver in a library, which stays loaded.
pub fn devices(library: &OsStr) -> Result<Vec<Object>> {
    type Lookup = unsafe extern "C" fn(*const c_char) -> Option<ListPlatforms>;
    type ListPlatforms = unsafe extern "C" fn(cl_uint, *mut cl_platform_id, *mut cl_uint) -> cl_int;
    let unavailable = |error: libloading::Error| Error::Unavailable(error.to_string());
    // SAFETY: the system lists the library as an installable driver, whose entry points have these signatures.
    unsafe {
        let library = Box::leak(Box::new(Library::new(library).map_err(unavailable)?));
        if library.get::<*const c_void>(OWN_SYMBOL).is_ok() {
            return Err(Error::Unavailable("it is Quadrille itself".into()));
        }
        let lookup = library.get::<Lookup>(b"clGetExtensionFunctionAddress").map_err(unavailable)?;
        let list_platforms = function(lookup(c"clIcdGetPlatformIDsKHR".as_ptr()))?;
        let of_platform = |platform: Object| {
            list(&|room, ids, count| Ok(call!(platform, clGetDeviceIDs(CL_DEVICE_TYPE_ALL, room, ids, count))))
        };
        let platforms = list(&|room, ids, count| Ok(list_platforms(room, ids, count)))?;
        Ok(platforms.into_iter().filter_map(|platform| of_platform(platform).ok()).flatten().collect())
    }
}
