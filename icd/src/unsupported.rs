//! Entry points of the optional features that no device has. Each gives the error that the specification names.

use std::ffi::c_void;

use opencl_sys::*;

/// An entry point that returns `code`. It has one parameter for each letter.
macro_rules! fails {
    ($code:expr, $($parameter:ident)*) => {{
        extern "C" fn entry<$($parameter),*>($(_: $parameter),*) -> cl_int {
            $code
        }
        Some(entry)
    }};
}

/// An entry point that returns null, and `code` through a last parameter after those that the letters stand for.
macro_rules! creates_nothing {
    ($code:expr, $($parameter:ident)*) => {{
        unsafe extern "C" fn entry<$($parameter),*>($(_: $parameter,)* error: *mut cl_int) -> *mut std::ffi::c_void {
            crate::ffi::created(error, || Err(crate::ffi::Code($code)))
        }
        Some(entry)
    }};
}

pub(crate) use {creates_nothing, fails};

pub extern "C" fn svm_alloc(_: cl_context, _: cl_svm_mem_flags, _: usize, _: cl_uint) -> *mut c_void {
    std::ptr::null_mut()
}

pub extern "C" fn svm_free(_: cl_context, _: *mut c_void) {}
