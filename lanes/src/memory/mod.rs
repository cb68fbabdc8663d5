//! What every chip's loads and stores start from: where an access goes, and how it is kept inside the launch's memory.
//!
//! Private memory is interleaved, so that one word of every lane makes one row.

mod access;
mod arena;
mod load;
mod watch;

pub use access::{Access, Area, lines_of};
pub use arena::Arena;
