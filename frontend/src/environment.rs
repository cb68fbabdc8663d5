//! What the device and the host program give to a compilation.

/// The device that a program is compiled for, as far as the language can see it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Environment {
    /// 32 or 64.
    pub pointer_bits: u32,
    /// The value of `__OPENCL_VERSION__`.
    pub opencl_version: u32,
    /// Whether `__EMBEDDED_PROFILE__` is defined.
    pub embedded_profile: bool,
    /// Each becomes a macro and may be named in `#pragma OPENCL EXTENSION`. With `cl_khr_fp64`, unsuffixed literals
    /// are always double.
    pub extensions: Vec<String>,
    /// Macros such as `__opencl_c_int64`, defined from `-cl-std=CL2.0` on.
    pub features: Vec<String>,
    /// Names and contents of headers that `#include` finds before any file.
    pub headers: Vec<(String, Vec<u8>)>,
}

impl Environment {
    /// A full-profile OpenCL 3.0 device with no extensions.
    pub fn new(pointer_bits: u32) -> Self {
        Self {
            pointer_bits,
            opencl_version: 300,
            embedded_profile: false,
            extensions: Vec::new(),
            features: Vec::new(),
            headers: Vec::new(),
        }
    }

    pub fn has_extension(&self, name: &str) -> bool {
        self.extensions.iter().any(|extension| extension == name)
    }
}
