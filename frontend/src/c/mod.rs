//! OpenCL C to IR.

use quadrille_ir::Module;

use crate::{Builtins, Environment, Options};

/// A program that compiled, with its warnings.
#[derive(Clone, Debug)]
pub struct Compiled {
    pub module: Module,
    pub log: String,
}

/// The errors and warnings of a program that did not compile.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{log}")]
pub struct Diagnostics {
    pub log: String,
}

/// Compiles one translation unit. `name` appears in messages, and its directory is searched for `#include "..."`.
pub fn compile(
    name: &str,
    _source: &[u8],
    _options: &Options,
    _environment: &Environment,
    _builtins: &dyn Builtins,
) -> Result<Compiled, Diagnostics> {
    Err(Diagnostics { log: format!("{name}: this build has no OpenCL C parser") })
}
