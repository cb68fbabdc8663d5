//! OpenCL C and SPIR-V to IR.
