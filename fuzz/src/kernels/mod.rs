//! Random valid kernels, which every way of running them must agree on.

mod case;
mod check;
mod generate;
mod shrink;
mod tree;
mod types;

pub use case::{Argument, Case};
pub use check::{Checker, Failure, Knowledge, Verdict, Way};
pub use generate::{FIRST_EXTENSION_SEED, FIRST_LIBRARY_SEED, generate};
pub use shrink::shrink;
