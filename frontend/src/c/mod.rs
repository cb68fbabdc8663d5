//! OpenCL C to IR: preprocess, parse and check, lower.

mod check;
mod lexer;
mod library;
mod limits;
mod literal;
mod lower;
mod parse;
mod preprocess;
mod report;
mod source;
mod token;
mod tree;
mod types;

use quadrille_ir::Module;

use self::check::Checker;
pub use self::library::{Library, compile_library};
pub use self::limits::STACK_BYTES;
use self::lower::Output;
use self::parse::Dialect;
use self::preprocess::{Preprocessed, Vocabulary};
use self::report::{Checked, Report};
use self::source::Sources;
use self::token::Names;
use self::tree::Program;
use crate::{Builtins, Environment, Options, Standard};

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
///
/// Source that is nested up to the limits needs a stack of [`STACK_BYTES`].
pub fn compile(
    name: &str,
    source: &[u8],
    options: &Options,
    environment: &Environment,
    builtins: &dyn Builtins,
) -> Result<Compiled, Diagnostics> {
    let mut unit = Unit::preprocess(name, source, options, environment)?;
    let program = unit.parse(Dialect::Program, builtins)?;
    let mut output = Output::new(environment.pointer_bits);
    lower::lower(&program, &unit.names, Some(&unit.sources), "", &mut output);
    output
        .markers
        .resolve(&mut output.module)
        .map_err(|cause| Diagnostics { log: format!("{name}: error: {cause}\n") })?;
    Ok(Compiled { module: output.module, log: unit.report.render(&unit.sources) })
}

/// A preprocessed translation unit.
struct Unit<'a> {
    options: &'a Options,
    environment: &'a Environment,
    names: Names,
    sources: Sources,
    report: Report,
    text: Preprocessed,
}

impl<'a> Unit<'a> {
    fn preprocess(
        name: &str,
        source: &[u8],
        options: &'a Options,
        environment: &'a Environment,
    ) -> Result<Self, Diagnostics> {
        let (names, sources, report) = (Names::new(), Sources::default(), Report::new(options));
        let mut unit = Self { options, environment, names, sources, report, text: Preprocessed::default() };
        let text = preprocess::preprocess(
            (name, source),
            options,
            environment,
            Vocabulary { has_builtin: check::is_compiler_builtin, has_attribute: parse::is_attribute },
            &mut unit.names,
            &mut unit.sources,
            &mut unit.report,
        );
        unit.text = unit.explain(text)?;
        Ok(unit)
    }

    fn parse(&mut self, dialect: Dialect, builtins: &dyn Builtins) -> Result<Program, Diagnostics> {
        let mut check =
            Checker::new(self.environment.pointer_bits, self.options, builtins, &mut self.names, &mut self.report);
        check.is_library = !matches!(dialect, Dialect::Program);
        check.contracts = !check.is_library;
        check.has_double = self.environment.has_extension("cl_khr_fp64");
        check.has_generic = self.options.standard >= Standard::Cl20;
        let program = parse::parse(&self.text, check, dialect, self.options.standard >= Standard::Cl20);
        self.explain(program)
    }

    fn explain<T>(&self, result: Checked<T>) -> Result<T, Diagnostics> {
        result.map_err(|_| Diagnostics { log: self.report.render(&self.sources) })
    }
}
