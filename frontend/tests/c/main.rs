//! The OpenCL C front end, with the real builtin library.
//!
//! A file in `run/` is a kernel that checks itself on the interpreter; see `run/check.h`. A file in `messages/` holds
//! programs, split by `// ---`, whose lines say which error or warning they cause. Either may have a line
//! `// options: ...`.

mod input;
mod ir;
mod limits;
mod messages;
mod results;

use std::path::{Path, PathBuf};

use quadrille_frontend::{Compiled, Diagnostics, Environment, Options, STACK_BYTES};
use quadrille_ir::Module;

/// Compiles on a thread with the stack that the front end asks for, and verifies the result.
fn compile_in(name: &str, source: &[u8], options: &str, environment: &Environment) -> Result<Compiled, Diagnostics> {
    let options = Options::parse_line(options).unwrap();
    let builtins = quadrille_stdlib::builtins(environment.pointer_bits);
    let compile = || quadrille_frontend::compile(name, source, &options, environment, builtins);
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    let compiled = std::thread::scope(|scope| thread.spawn_scoped(scope, compile).unwrap().join().unwrap())?;
    quadrille_ir::verify(&compiled.module).unwrap_or_else(|error| panic!("{error}\n{}", compiled.module));
    Ok(compiled)
}

fn compile(source: &str, options: &str) -> Result<Compiled, Diagnostics> {
    compile_in("test.cl", source.as_bytes(), options, &Environment::new(32))
}

fn module(source: &str, options: &str) -> Module {
    compile(source, options).unwrap_or_else(|diagnostics| panic!("{diagnostics}")).module
}

/// The paths and texts of the programs in a directory beside this file.
fn programs(directory: &str) -> Vec<(PathBuf, String)> {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/c").join(directory).read_dir().unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "cl"));
    paths.sort();
    assert!(!paths.is_empty());
    paths.into_iter().map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn options_of(source: &str) -> &str {
    source.lines().find_map(|line| line.strip_prefix("// options:")).unwrap_or("")
}
