//! Measures the error of the math functions, for the tests and for the table in docs/builtins.md.

mod catalog;
mod measure;
mod reference;

pub use catalog::{FUNCTIONS, Function};
pub use measure::Trial;
