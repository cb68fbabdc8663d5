//! Code generation for V3D 4.2 and 7.1: machine IR in, instruction words and uniforms out.

mod code;
pub mod mir;

pub use code::{Addresses, Code, Entry, Uniform};
use quadrille_qpu_asm::v3d::{Threads, Version};
pub use quadrille_regalloc::{BlockSize, Cause, Error};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub version: Version,
    pub threads: Threads,
    /// Runs regalloc2's checker on the allocation, and checks the words for hazards.
    pub verify: bool,
    /// How many registers of the file may hold values. Anything below 8 means 8.
    pub register_limit: Option<u8>,
}

/// How many values can be live at once without spilling.
pub fn unspilled_values(version: Version, threads: Threads) -> u32 {
    u32::from(threads.registers()) - u32::from(version == Version::V71) - quadrille_regalloc::convention::SLACK
}

/// The most values that are live at once in any function, not counting constants. So far this is only a bound.
pub fn max_pressure(program: &mir::Program) -> u32 {
    program.functions.values().map(|function| function.regs.len() as u32).max().unwrap_or(0)
}

pub fn compile(program: &mir::Program, _: &Options) -> Result<Code, Error> {
    quadrille_regalloc::check_shape(program)?;
    Err(Error::Input("passes for V3D, which are not written yet"))
}
