//! From a kernel's optimised IR to machine IR, with one work-item in each of 16 lanes. It knows no chip.
//!
//! [`lower`] turns values into words and control flow into masks, guards memory accesses, and wraps the kernel in a
//! walk over the launch that stops when its [`fuel`] runs out. All that differs between chips comes from a [`Chip`].
//! `docs/internals/qpu-backend.md` describes the design.

pub mod abi;
mod analysed;
pub mod atomics;
mod chip;
pub mod emit;
pub mod fuel;
mod lower;
pub mod memory;
mod nesting;
mod tiling;

pub use analysed::{Analysed, Constants, local_arg_offset};
pub use chip::{Chip, Isa, Routine, Run};
pub use lower::{Findings, LEAST_UNCHECKED, Lowered, Lowerer, Policy, Site, Words, is_rounded, lower, words_in};
pub use tiling::{Grouping, MAX_GROUP_SIZE, Tiling};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the kernel's variables pass the limit of {} bytes", analysed::MAX_STATIC_BYTES)]
    Variables,
    /// A fault in the compiler, not in the kernel.
    #[error("internal compiler error: the QPU back end cannot lower {0}")]
    Unsupported(String),
}
