//! The compiler pipeline and its QPU, PTX and OpenCL C targets.

pub mod opencl;
pub mod pipeline;
pub mod qpu;
pub mod ptx;
pub mod text;
