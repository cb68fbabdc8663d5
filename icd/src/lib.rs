//! The OpenCL C API as an installable client driver.
