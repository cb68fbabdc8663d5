//! The compiler pipeline and its QPU, PTX and OpenCL C targets.

mod atomics;
pub mod opencl;
pub mod pipeline;
pub mod ptx;
pub mod qpu;
pub mod text;
pub mod v3d;
