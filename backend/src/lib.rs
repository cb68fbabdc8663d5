//! The compiler pipeline and its QPU, PTX and OpenCL C targets.

pub mod opencl;
pub mod pipeline;
pub mod ptx;
pub mod qpu;
pub mod text;
pub mod v3d;
pub mod vc4;
