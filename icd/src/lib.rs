//! The OpenCL C API as an installable client driver.
//!
//! This crate checks arguments and turns handles into objects. `quadrille-hostrt` does the work.
//!
//! # Safety
//! Every `unsafe fn` here has the one contract that the OpenCL specification gives its callers: a handle is null or
//! names a live object of some type, and a pointer is null or valid for as many elements as the call says. All
//! dereferencing rests on that, and goes through the helpers in `ffi`, `object` and `reply`.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

mod api;
mod dispatch;
mod ffi;
mod object;
mod reply;
mod unsupported;
