//! Checks finished words, as decoded afresh: for ports and hazards along every path, and against their machine IR.

mod decoder;
mod memory;
#[cfg(test)]
mod tests;

use quadrille_qpu_asm::Instruction;
use quadrille_qpu_asm::hazard::check_program;

use crate::registers::Register;
use crate::{Code, Error, mir};
use decoder::Decoder;

pub fn check(program: &mir::Program, code: &Code) -> Result<(), Error> {
    let decoder = decoded(code)?;
    check_program(&decoder.words).map_err(|violation| Error::Check(violation.to_string()))?;
    quadrille_regalloc::check::check(program, &code.blocks, &decoder)
}

fn decoded(code: &Code) -> Result<Decoder, Error> {
    let decode =
        |&word: &u64| Instruction::decode(word).map_err(|error| Error::Check(format!("{word:#018x}: {error}")));
    let words = code.words.iter().map(decode).collect::<Result<_, _>>()?;
    let bases = if code.spill_rows_used > 0 { &Register::SPILL_BASES[..] } else { &[] };
    Ok(Decoder { words, parameters: code.parameters.iter().copied().collect(), bases })
}
