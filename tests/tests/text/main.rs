//! The PTX and OpenCL C targets, as far as they can be checked without a GPU.

mod opencl;
mod ptx;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Set in a test that runs again in a process of its own.
const SCRATCH: &str = "QUADRILLE_TEST_SCRATCH";

/// The directory that the parent prepared, if this is such a process.
fn scratch() -> Option<PathBuf> {
    std::env::var_os(SCRATCH).map(PathBuf::from)
}

/// Runs the current test in a process of its own, for drivers that are set up by the environment.
fn run_again(scratch: &Path, environment: &[(&str, &OsStr)]) {
    let name = std::thread::current().name().expect("a test's thread has its name").to_owned();
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = succeed(command.args(["--exact", &name]).env(SCRATCH, scratch).envs(environment.iter().copied()));
    assert!(output.contains("1 passed"), "{output}");
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?}\n{text}");
    text
}

/// The source of the cases, the benchmark's kernels and a kernel with every kind of argument.
fn all_sources() -> Vec<String> {
    let cases = quadrille_tests::cases::FILES.map(|file| quadrille_tests::cases::CaseFile::read(file).source);
    let bench = quadrille_tests::bench::cases().iter().map(|case| &*case.source);
    bench.chain([quadrille_tests::devices::ARGUMENTS]).map(String::from).chain(cases).collect()
}
