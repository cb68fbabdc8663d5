//! The `quadrille` command.

mod array;
mod build_options;
mod compile;
mod devices;
mod doctor;
mod driver;
mod files;
mod install;
mod profile;
mod progress;
mod qpu_tools;
mod run;
mod selftest;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use quadrille_backend::pipeline::BuildError;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// An OpenCL compiler and driver for the Raspberry Pi's GPU
#[derive(Parser)]
#[command(name = "quadrille", version, after_help = ENVIRONMENT)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const ENVIRONMENT: &str = "\
Environment:
  QUADRILLE_DEVICE      vc4, v3d, emulator, cuda, opencl or interpreter. Unset: a Pi's GPU, and elsewhere the emulator
  QUADRILLE_BOARD       The emulated board: pi1, zero, pi2, pi3b, pi3b+, pi4 or pi5. Unset: pi3b
  QUADRILLE_MEMORY      The emulated board's memory in MiB
  QUADRILLE_VC4_ROUTE   firmware or cma for memory, and registers or mailbox for launches, such as cma,registers
  QUADRILLE_TIMEOUT     Seconds after which a launch is stopped
  QUADRILLE_STATS       A file that gets one line of JSON for each QPU launch
  QUADRILLE_CACHE       The directory that keeps generated code, or 0 for none. Unset: ~/.cache/quadrille
  QUADRILLE_DUMP        PASS[,PASS...] or all: prints the program after those passes
  QUADRILLE_VERIFY      1 runs the compiler's own checks
  QUADRILLE_SPECIALIZE  0 runs the same code for all sizes and arguments";

#[derive(Subcommand)]
enum Command {
    /// Compile OpenCL C or SPIR-V to a QPU object, PTX or portable OpenCL C
    Compile(compile::Arguments),
    /// Run a kernel once and show its results
    Run(run::Arguments),
    /// Show where the launches of any OpenCL program spent their time
    Profile(profile::Arguments),
    /// List the devices that kernels can run on
    Devices(devices::Arguments),
    /// Say what keeps this machine's GPU or the OpenCL driver from working, and how to fix it
    Doctor,
    /// Check a device against known results, and print a report for a bug
    Selftest(selftest::Arguments),
    /// Print a value for OCL_ICD_VENDORS that selects the OpenCL driver, and build the driver if it is missing
    Driver,
    /// Install the OpenCL driver and register it with the ICD loader
    Install(install::Arguments),
    /// Assemble QPU code and check its hazards
    Asm(qpu_tools::asm::Arguments),
    /// Disassemble QPU code
    Disasm(qpu_tools::disasm::Arguments),
    /// Run raw QPU code on the emulator and report its instructions, time and stalls
    Emulate(qpu_tools::emulate::Arguments),
}

fn main() -> ExitCode {
    let result = match Cli::parse_from(build_options::mark(std::env::args_os())).command {
        Command::Compile(arguments) => compile::main(arguments),
        Command::Run(arguments) => run::main(arguments),
        Command::Profile(arguments) => profile::main(arguments),
        Command::Devices(arguments) => devices::main(arguments),
        Command::Doctor => doctor::main(),
        Command::Selftest(arguments) => selftest::main(arguments),
        Command::Driver => driver::main(),
        Command::Install(arguments) => install::main(arguments),
        Command::Asm(arguments) => qpu_tools::asm::main(arguments),
        Command::Disasm(arguments) => qpu_tools::disasm::main(arguments),
        Command::Emulate(arguments) => qpu_tools::emulate::main(arguments),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    let is_log = error.is::<BuildError>() || matches!(error.downcast_ref(), Some(quadrille_hostrt::Error::Build(_)));
    files::warn(&format!("{}{error}", if is_log { "" } else { "error: " }));
    ExitCode::FAILURE
}
