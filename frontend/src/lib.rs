//! OpenCL C and SPIR-V to IR.

pub mod builtins;
mod c;
mod environment;
mod options;
pub mod spirv;

pub use builtins::Builtins;
pub use c::{Compiled, Diagnostics, Library, STACK_BYTES, compile, compile_library};
pub use environment::Environment;
pub use options::{OptionError, Options, Standard, split_words};
