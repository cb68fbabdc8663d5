//! The OpenCL builtins, prepared as IR at build time.

use quadrille_frontend::builtins::{Builtins, Overload};
use quadrille_ir::Module;

struct Library;

impl Builtins for Library {
    fn overloads(&self, _name: &str) -> Vec<Overload> {
        Vec::new()
    }
}

/// The library's signatures for 32- or 64-bit pointers.
pub fn builtins(_pointer_bits: u32) -> &'static dyn Builtins {
    &Library
}

/// Defines every declared function that the library has, and whatever those call. Other declarations stay.
pub fn link(_module: &mut Module) {}
