//! The compiler pipeline and its QPU, PTX and OpenCL C targets.

pub mod pipeline;
pub mod qpu;
