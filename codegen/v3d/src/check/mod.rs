//! Checks finished words and their uniforms, as decoded afresh: for hazards, and against their machine IR.

mod decoder;
mod memory;
mod stream;
#[cfg(test)]
mod tests;

use quadrille_qpu_asm::v3d::Instruction;
use quadrille_qpu_asm::v3d::hazard::check_program;

use crate::{Code, Error, Options, mir};
use decoder::Decoder;

pub fn check(program: &mir::Program, code: &Code, options: &Options) -> Result<(), Error> {
    let words = decoded(code, options)?;
    check_program(&words, options.version, options.threads).map_err(|violation| Error::Check(violation.to_string()))?;
    quadrille_regalloc::check::check(program, &code.blocks, &Decoder::new(&words, code, options))
}

fn decoded(code: &Code, options: &Options) -> Result<Vec<Instruction>, Error> {
    let decode = |&word: &u64| {
        Instruction::decode(word, options.version).map_err(|error| Error::Check(format!("{word:#018x}: {error}")))
    };
    code.words.iter().map(decode).collect()
}
