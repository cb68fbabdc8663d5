//! Answers to the `clGet*Info` calls.

use std::ffi::c_void;

use opencl_sys::*;

use crate::ffi::{Code, Result, require, status, store};

pub const UNKNOWN_QUERY: Code = Code(CL_INVALID_VALUE);

/// A C type without padding.
pub trait Plain: Copy {}
impl Plain for u8 {}
impl Plain for i32 {}
impl Plain for u32 {}
impl Plain for u64 {}
impl Plain for isize {}
impl Plain for usize {}
impl Plain for *mut c_void {}
impl Plain for cl_image_format {}
impl Plain for cl_name_version {}

pub struct Reply(Vec<u8>);

impl Reply {
    pub fn array<T: Plain>(items: &[T]) -> Self {
        // SAFETY: every byte of a `Plain` type is initialised.
        Self(unsafe { std::slice::from_raw_parts(items.as_ptr().cast(), size_of_val(items)) }.to_vec())
    }

    pub fn of<T: Plain>(value: T) -> Self {
        Self::array(&[value])
    }

    pub fn flag(value: bool) -> Self {
        Self::of(cl_bool::from(value))
    }

    pub fn null() -> Self {
        Self::of(std::ptr::null_mut::<c_void>())
    }

    pub fn empty() -> Self {
        Self(Vec::new())
    }

    pub fn text(text: impl AsRef<[u8]>) -> Self {
        Self([text.as_ref(), &[0]].concat())
    }

    pub fn versions<'a>(items: impl IntoIterator<Item = (&'a str, cl_version)>) -> Self {
        let entry = |(name, version): (&str, _)| {
            let name = std::array::from_fn(|index| name.as_bytes().get(index).copied().unwrap_or(0));
            cl_name_version { version, name }
        };
        Self::array(&items.into_iter().map(entry).collect::<Vec<_>>())
    }
}

/// The body of an info call.
pub unsafe fn answer(room: usize, out: *mut c_void, size: *mut usize, query: impl FnOnce() -> Result<Reply>) -> cl_int {
    status(|| {
        let Reply(bytes) = query()?;
        if !out.is_null() {
            require(room >= bytes.len(), CL_INVALID_VALUE)?;
            // SAFETY: the caller gave `room` bytes.
            unsafe { out.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
        }
        store(size, bytes.len());
        Ok(())
    })
}
