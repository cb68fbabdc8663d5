//! Pointers, error codes and panics at the C boundary.

use std::ffi::{CStr, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

use opencl_sys::*;
use quadrille_hostrt::{Error, with_default_floats};

/// An OpenCL error code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub cl_int);

pub type Result<T = ()> = std::result::Result<T, Code>;

impl From<Error> for Code {
    fn from(error: Error) -> Self {
        Self(match error {
            Error::Unavailable(_) => CL_DEVICE_NOT_AVAILABLE,
            Error::Build(_) => CL_BUILD_PROGRAM_FAILURE,
            Error::Options(_) => CL_INVALID_BUILD_OPTIONS,
            Error::Binary(_) => CL_INVALID_BINARY,
            Error::NoKernel(_) => CL_INVALID_KERNEL_NAME,
            Error::Argument(_) => CL_INVALID_KERNEL_ARGS,
            Error::GlobalSize(_) => CL_INVALID_GLOBAL_WORK_SIZE,
            Error::GlobalOffset(_) => CL_INVALID_GLOBAL_OFFSET,
            Error::GroupSize(_) => CL_INVALID_WORK_GROUP_SIZE,
            Error::ItemSize(_) => CL_INVALID_WORK_ITEM_SIZE,
            Error::BufferSize { .. } => CL_INVALID_BUFFER_SIZE,
            Error::ImageFormat(..) => CL_INVALID_IMAGE_FORMAT_DESCRIPTOR,
            Error::ImageSize(_) => CL_INVALID_IMAGE_SIZE,
            Error::FormatMismatch => CL_IMAGE_FORMAT_MISMATCH,
            Error::OutOfBounds => CL_INVALID_VALUE,
            Error::Overlap => CL_MEM_COPY_OVERLAP,
            Error::Misaligned => CL_MISALIGNED_SUB_BUFFER_OFFSET,
            Error::WrongContext => CL_INVALID_CONTEXT,
            Error::OutOfMemory(_) => CL_MEM_OBJECT_ALLOCATION_FAILURE,
            Error::OutOfResources(_) | Error::Fault(_) | Error::Timeout(_) | Error::Device(_) => CL_OUT_OF_RESOURCES,
            Error::DependencyFailed => CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
            Error::Cancelled(code) => code,
        })
    }
}

pub fn require(holds: bool, code: cl_int) -> Result {
    if holds { Ok(()) } else { Err(Code(code)) }
}

fn guarded<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    with_default_floats(|| catch_unwind(AssertUnwindSafe(body))).unwrap_or(Err(Code(CL_OUT_OF_HOST_MEMORY)))
}

/// The body of an entry point that returns its error code.
pub fn status(body: impl FnOnce() -> Result) -> cl_int {
    guarded(body).map_or_else(|Code(code)| code, |()| CL_SUCCESS)
}

/// The body of an entry point that returns a pointer, and its error code through `error`.
pub unsafe fn created(error: *mut cl_int, body: impl FnOnce() -> Result<*mut c_void>) -> *mut c_void {
    let result = guarded(body);
    store(error, result.map_or_else(|Code(code)| code, |_| CL_SUCCESS));
    result.unwrap_or(std::ptr::null_mut())
}

/// Writes an optional result.
pub unsafe fn store<T>(out: *mut T, value: T) {
    if !out.is_null() {
        // SAFETY: the caller gave room for one `T`.
        unsafe { out.write_unaligned(value) };
    }
}

/// An array that is null exactly when it is empty, as most of the API's lists must be.
pub unsafe fn list<'a, T>(items: *const T, count: usize, code: cl_int) -> Result<&'a [T]> {
    require(items.is_null() == (count == 0), code)?;
    // SAFETY: the caller gave `count` elements.
    Ok(if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(items, count) } })
}

/// An array that must have elements.
pub unsafe fn nonempty<'a, T>(items: *const T, count: usize, code: cl_int) -> Result<&'a [T]> {
    require(count > 0, code)?;
    list(items, count, code)
}

/// An origin or a region.
pub unsafe fn triple(numbers: *const usize) -> Result<[usize; 3]> {
    // SAFETY: the caller gave three numbers.
    unsafe { numbers.cast::<[usize; 3]>().as_ref() }.copied().ok_or(Code(CL_INVALID_VALUE))
}

/// Pairs of a name and a value, with the 0 that ends them. Empty for a null pointer.
pub unsafe fn property_list<T: Copy + Default + PartialEq>(properties: *const T) -> Vec<T> {
    if properties.is_null() {
        return Vec::new();
    }
    // SAFETY: each name is followed by a value and another name, up to a name of 0.
    unsafe {
        let end = (0..).step_by(2).find(|&index| *properties.add(index) == T::default()).unwrap_or(0);
        std::slice::from_raw_parts(properties, end + 1).to_vec()
    }
}

/// A string that ends in a NUL.
pub unsafe fn c_bytes<'a>(text: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: the caller gave a C string.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes())
}

pub unsafe fn c_string(text: *const c_char) -> Option<String> {
    c_bytes(text).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
}

/// Answers a call that lists handles into an optional array and an optional count.
pub unsafe fn store_handles(handles: &[*mut c_void], room: cl_uint, out: *mut *mut c_void, count: *mut cl_uint) {
    if !out.is_null() {
        // SAFETY: the caller gave room for `room` handles.
        unsafe { out.copy_from(handles.as_ptr(), handles.len().min(room as usize)) };
    }
    store(count, handles.len() as cl_uint);
}

/// A pointer of the application's that another thread uses: user data, or the memory of a transfer.
#[derive(Clone, Copy)]
pub struct Shared(*mut c_void);

// SAFETY: OpenCL lets callbacks and commands run on any thread, and obliges the application to allow for that.
unsafe impl Send for Shared {}
// SAFETY: as for `Send`.
unsafe impl Sync for Shared {}

impl Shared {
    pub fn new(pointer: *const c_void) -> Self {
        Self(pointer.cast_mut())
    }

    pub fn get(self) -> *mut c_void {
        self.0
    }

    pub unsafe fn bytes<'a>(self, count: usize) -> &'a [u8] {
        // SAFETY: the application keeps the bytes valid and unchanged until the command has finished.
        unsafe { std::slice::from_raw_parts(self.0.cast(), count) }
    }
}

/// The callback of builds and destructors.
pub type Notify = Option<unsafe extern "C" fn(*mut c_void, *mut c_void)>;

/// A destructor callback as a function for the runtime to call.
pub unsafe fn destructor(handle: *mut c_void, notify: Notify, data: *mut c_void) -> Result<impl FnOnce() + Send> {
    let notify = notify.ok_or(Code(CL_INVALID_VALUE))?;
    let (handle, data) = (Shared::new(handle), Shared::new(data));
    // SAFETY: the application registered this function with this data.
    Ok(move || unsafe { notify(handle.get(), data.get()) })
}
