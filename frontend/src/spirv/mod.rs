//! SPIR-V's Kernel flavour to IR.
//!
//! Types keep the layout that the module's own addressing model gives them, whatever the target's pointer width,
//! because producers write sizes and offsets into the code. A struct or array value is a pointer to bytes that never
//! change. The reader checks what it needs in order to go on, and leaves operand types to the IR's verifier.

mod address_map;
mod annotations;
mod arithmetic;
mod binary;
mod body;
mod composite;
mod constants;
mod control;
mod generic;
mod image;
mod kernel;
mod library;
mod memory;
mod pointer_width;
mod reader;
mod sub_groups;
#[cfg(test)]
mod tests;
mod types;

use crate::{Builtins, Compiled, Diagnostics, Environment, Options};

pub use binary::is_spirv;

/// The `SpecId` of a specialisation constant, and its value in little-endian bytes.
pub type Specialization = (u32, Vec<u8>);

type Id = u32;

/// An error is the cause alone. The reader adds the instruction and the position.
type Result<T> = std::result::Result<T, String>;

/// Reads a module for the pointer width of `environment`. `name` appears in messages.
pub fn read(
    name: &str,
    bytes: &[u8],
    options: &Options,
    environment: &Environment,
    specializations: &[Specialization],
    builtins: &dyn Builtins,
) -> std::result::Result<Compiled, Diagnostics> {
    let words = binary::words(bytes).map_err(|cause| diagnose(name, &cause))?;
    let instructions = binary::instructions(&words).map_err(|cause| diagnose(name, &cause))?;
    let annotations = annotations::Annotations::new(&instructions).map_err(|cause| diagnose(name, &cause))?;
    let mut reader = reader::Reader::new(&annotations, options, environment.pointer_bits, specializations, builtins);
    match reader.read(&instructions) {
        Ok(()) => Ok(Compiled { module: reader.module, log: String::new() }),
        Err(cause) => Err(diagnose(reader.module.describe(reader.position).as_deref().unwrap_or(name), &cause)),
    }
}

/// The `SpecId` of each specialisation constant, and the size of its value. A boolean has one byte.
pub fn specialization_constants(name: &str, bytes: &[u8]) -> std::result::Result<Vec<(u32, usize)>, Diagnostics> {
    let list = || {
        let words = binary::words(bytes)?;
        let instructions = binary::instructions(&words)?;
        Ok(annotations::Annotations::new(&instructions)?.specialization_constants(&instructions))
    };
    list().map_err(|cause: String| diagnose(name, &cause))
}

fn diagnose(place: &str, cause: &str) -> Diagnostics {
    Diagnostics { log: format!("{place}: error: {cause}\n") }
}

fn invalid<T>(what: impl std::fmt::Display) -> Result<T> {
    Err(format!("invalid SPIR-V: {what}"))
}
