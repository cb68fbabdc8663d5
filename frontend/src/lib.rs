//! OpenCL C and SPIR-V to IR.

pub mod builtins;
mod c;
mod environment;
mod generic;
pub mod half;
mod options;
pub mod spirv;

pub use builtins::Builtins;
pub use c::{Compiled, Diagnostics, Library, STACK_BYTES, compile, compile_library};
pub use environment::Environment;
pub use generic::tests_pointer_tags;
pub use options::{OptionError, Options, Standard, split_words};
