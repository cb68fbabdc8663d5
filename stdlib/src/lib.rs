//! The OpenCL builtins, prepared as IR at build time.
//!
//! Nothing happens at start-up: a name is found by binary search, and only the functions in use are decoded.

mod link;
mod table;

pub use link::{import, link};
use quadrille_frontend::builtins::{Builtins, Overload};

impl Builtins for table::Library {
    fn overloads(&self, name: &str) -> Vec<Overload> {
        self.overloads.find(name).map_or_else(Vec::new, |index| self.overloads.decode(index))
    }
}

/// The library's signatures for 32- or 64-bit pointers.
pub fn builtins(pointer_bits: u32) -> &'static dyn Builtins {
    table::library(pointer_bits)
}
