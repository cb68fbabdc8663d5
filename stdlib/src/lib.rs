//! The OpenCL builtins, prepared as IR at build time.
