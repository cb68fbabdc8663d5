//! Compiles the builtin library, whose files call each other's functions in any order.

use std::collections::BTreeMap;
use std::path::Path;

use quadrille_ir::Module;

use super::lower::{Output, lower};
use super::parse::Dialect;
use super::{Diagnostics, Unit};
use crate::builtins::Overload;
use crate::{Builtins, Environment, Options};

/// The builtins for one pointer width. Every function and variable in the module has its own name.
pub struct Library {
    pub module: Module,
    pub overloads: BTreeMap<String, Vec<Overload>>,
}

impl Builtins for BTreeMap<String, Vec<Overload>> {
    fn overloads(&self, name: &str) -> Vec<Overload> {
        self.get(name).cloned().unwrap_or_default()
    }
}

/// Compiles files, given by path and contents, in the library's dialect. A warning is an error.
pub fn compile_library(files: &[(String, Vec<u8>)], pointer_bits: u32) -> Result<Library, Diagnostics> {
    let options = Options { warnings_are_errors: true, ..Options::default() };
    let environment = Environment { extensions: vec!["cl_khr_fp64".into()], ..Environment::new(pointer_bits) };
    let mut overloads = BTreeMap::new();
    let mut units = Vec::new();
    for (path, source) in files {
        let mut unit = Unit::preprocess(path, source, &options, &environment)?;
        unit.parse(Dialect::LibrarySignatures(&mut overloads), &BTreeMap::new())?;
        units.push(unit);
    }
    let mut output = Output::new(pointer_bits);
    let mut log = String::new();
    for ((path, _), mut unit) in files.iter().zip(units) {
        let prefix = format!("__cl_{}__", Path::new(path).file_stem().unwrap_or_default().display());
        match unit.parse(Dialect::Library(&prefix), &overloads) {
            Ok(program) => lower(&program, &unit.names, None, &prefix, &mut output),
            Err(diagnostics) => log += &diagnostics.log,
        }
    }
    if log.is_empty() { Ok(Library { module: output.module, overloads }) } else { Err(Diagnostics { log }) }
}
