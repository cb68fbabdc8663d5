//! Entry points of the optional features that no device has. Each gives the error that the specification names.

use std::ffi::c_void;

use opencl_sys::*;

use crate::api::context::Context;
use crate::ffi::{require, status, store};
use crate::object::Object;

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

pub unsafe extern "C" fn image_formats(
    context: cl_context,
    _flags: cl_mem_flags,
    _image_type: cl_mem_object_type,
    room: cl_uint,
    formats: *mut cl_image_format,
    count: *mut cl_uint,
) -> cl_int {
    status(|| {
        Object::<Context>::get(context)?;
        require(room > 0 || formats.is_null(), CL_INVALID_VALUE)?;
        store(count, 0);
        Ok(())
    })
}

pub extern "C" fn svm_alloc(_: cl_context, _: cl_svm_mem_flags, _: usize, _: cl_uint) -> *mut c_void {
    std::ptr::null_mut()
}

pub extern "C" fn svm_free(_: cl_context, _: *mut c_void) {}
