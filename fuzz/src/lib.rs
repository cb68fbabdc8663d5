//! Random kernels, bytes and calls. `docs/internals/fuzzing.md` says how to run them.

pub mod bytes;
pub mod kernels;
