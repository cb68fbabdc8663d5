//! OpenCL C and SPIR-V to IR.

pub mod builtins;
mod c;
mod environment;
mod options;
pub mod spirv;

pub use builtins::Builtins;
pub use c::{Compiled, Diagnostics, compile};
pub use environment::Environment;
pub use options::{OptionError, Options, Standard, split_words};
