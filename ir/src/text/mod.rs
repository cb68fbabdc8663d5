//! The text form: `Display` prints it and [`parse`] reads it. `docs/ir.md` has the grammar.
//!
//! Printing what was parsed from printed text gives that text again, value and block numbers included.

mod body;
mod lexer;
mod names;
mod parser;
mod printer;
#[cfg(test)]
mod tests;

pub use lexer::ParseError;
pub use parser::parse;
