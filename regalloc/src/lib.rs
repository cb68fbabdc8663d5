//! The parts of code generation that know no chip: liveness, the spiller, and regalloc2 over a described register file.
//!
//! A chip adds its own instructions to the working form ([`lir::Chip`]), and runs these passes among its own.
//! `docs/internals/regalloc.md` shows the order.

pub mod allocate;
mod assigned;
pub mod bits;
pub mod check;
pub mod colouring;
pub mod constants;
pub mod convention;
mod display;
pub mod flow;
pub mod fold;
pub mod frequency;
pub mod lir;
pub mod liveness;
pub mod lower;
mod pressure;
pub mod spill;
pub mod tidy;
pub mod webs;

pub use pressure::Pressure;
use quadrille_mir as mir;

/// Why a word is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    Work,
    Spill,
    /// A copy between registers that found no idle ALU.
    Copy,
    /// A branch, an empty delay slot, or the end of the program.
    Branch,
    /// A no-op that keeps two instructions apart.
    Hazard,
}

/// Words that run together, at most once each time that a block of the input does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BlockSize {
    /// A block that only follows another, as cold and in as many loops, may count as part of that one.
    pub source: (mir::FuncId, mir::Block),
    pub words: u32,
    pub spill_words: u32,
    /// How often those go to RAM.
    pub ram_spills: u32,
}

/// Any of these is a fault in the compiler, not in the kernel.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("register allocation needs {0}")]
    Input(&'static str),
    #[error("register allocation failed: {0}")]
    Allocation(String),
    #[error("the allocated code is wrong: {0}")]
    Check(String),
}

pub fn check_shape<O>(program: &mir::Program<O>) -> Result<(), Error> {
    if program.functions.is_empty() || program.functions.values().any(|function| function.blocks.is_empty()) {
        return Err(Error::Input("a main function, and a block in every function"));
    }
    Ok(())
}
