//! Joins modules, and takes parts out of them.
//!
//! Exported functions and variables with one name are one symbol. The others stay apart whatever their names.

mod calls;
#[cfg(test)]
mod tests;
mod transfer;

use std::fmt;

use rustc_hash::{FxHashMap, FxHashSet};

pub use calls::{Recursion, callees_first};
use transfer::{Mode, Transfer};

use crate::{FileId, FuncId, Global, Module, Op, Position};

/// One reason why modules do not make a program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// `file:line:column`, where it is known.
    pub place: Option<String>,
    pub message: String,
}

/// Prints as a build log, one problem a line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LinkError(pub Vec<Problem>);

impl fmt::Display for LinkError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, Problem { place, message }) in self.0.iter().enumerate() {
            if index > 0 {
                writeln!(f)?;
            }
            if let Some(place) = place {
                write!(f, "{place}: ")?;
            }
            write!(f, "error: {message}")?;
        }
        Ok(())
    }
}

impl std::error::Error for LinkError {}

/// Starts the symbol of the form that a kernel has when it is called.
pub const CALLED_KERNEL: &str = "__called_";

/// The name that a function has in the source. An overloaded one's symbol starts as in the Itanium ABI.
fn source_name(symbol: &str) -> &str {
    let demangled = symbol.strip_prefix("_Z").and_then(|rest| {
        let (length, rest) = rest.split_at(rest.find(|it: char| !it.is_ascii_digit())?);
        rest.get(..length.parse().ok()?)
    });
    demangled.or(symbol.strip_prefix(CALLED_KERNEL)).unwrap_or(symbol)
}

fn unless_problems<T>(value: T, mut problems: Vec<Problem>) -> Result<T, LinkError> {
    // Both forms of a kernel have the same problem.
    problems.dedup();
    if problems.is_empty() { Ok(value) } else { Err(LinkError(problems)) }
}

/// Adds to a module, at a cost that depends only on what is added.
struct Linker {
    module: Module,
    functions: FxHashMap<String, FuncId>,
    globals: FxHashMap<String, Global>,
    files: FxHashMap<String, FileId>,
}

impl Linker {
    /// `module` has no symbols yet.
    fn new(module: Module) -> Self {
        Self { module, functions: FxHashMap::default(), globals: FxHashMap::default(), files: FxHashMap::default() }
    }

    /// Adds all of `other`. A symbol that both define is an error, unless one is weak.
    fn add(&mut self, other: &Module) -> Result<(), LinkError> {
        let (ours, theirs) = (self.module.pointer_bits, other.pointer_bits);
        if ours != theirs {
            let message = format!("cannot link code for {theirs}-bit pointers with code for {ours}-bit pointers");
            return Err(LinkError(vec![Problem { place: None, message }]));
        }
        let mut transfer = Transfer::new(self, other, Mode::Add);
        for function in other.functions.keys() {
            transfer.function(function);
        }
        for global in other.globals.keys() {
            transfer.global(global);
        }
        transfer.finish()
    }
}

/// Joins modules. Symbols may stay undefined, as in a library: [`check`] tells whether the result can run.
pub fn link(modules: &[&Module]) -> Result<Module, LinkError> {
    let Some(first) = modules.first() else {
        return Err(LinkError(vec![Problem { place: None, message: "there is nothing to link".into() }]));
    };
    let mut linker = Linker::new(Module::new(first.pointer_bits));
    let problems = modules.iter().filter_map(|module| linker.add(module).err()).flat_map(|error| error.0).collect();
    unless_problems(linker.module, problems)
}

/// A module of `roots`, numbered from 0 in their order, and all that they use. Files and formats keep their
/// numbers, so positions and `printf` output mean the same in both modules.
pub fn extract(module: &Module, roots: &[FuncId]) -> Module {
    let tables =
        Module { formats: module.formats.clone(), files: module.files.clone(), ..Module::new(module.pointer_bits) };
    let mut linker = Linker::new(tables);
    let mut transfer = Transfer::new(&mut linker, module, Mode::Extract);
    for &root in roots {
        transfer.function(root);
    }
    transfer.drain();
    linker.module
}

/// Reports the first use of each symbol that nothing defines, and recursion.
pub fn check(module: &Module) -> Result<(), LinkError> {
    let mut problems = Vec::new();
    let mut reported = FxHashSet::default();
    let mut undefined = |name: &'_ String, kind: &str, position: Position| {
        if reported.insert(name.clone()) {
            let message = format!("undefined {kind} '{}'", source_name(name));
            problems.push(Problem { place: module.describe(position), message });
        }
    };
    let missing = |global| Some(&module.globals[global]).filter(|data| !data.is_defined()).map(|data| &data.name);
    for function in module.functions.values() {
        for inst in function.live_values().map(|value| &function.values[value]) {
            if let Some(callee) = inst.op.callee().filter(|&callee| !module.functions[callee].is_defined()) {
                undefined(&module.functions[callee].name, "function", inst.position);
            } else if let Op::GlobalAddr(global) = inst.op
                && let Some(name) = missing(global)
            {
                undefined(name, "variable", inst.position);
            }
        }
    }
    for name in module.globals.values().flat_map(|global| &global.relocations).filter_map(|to| missing(to.target)) {
        undefined(name, "variable", Position::NONE);
    }
    if let Err(recursion) = callees_first(module, module.functions.keys()) {
        problems.push(recursion.problem(module));
    }
    unless_problems((), problems)
}
