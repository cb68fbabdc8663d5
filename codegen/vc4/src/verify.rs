//! Checks finished words, as decoded afresh, for ports and hazards along every path.

use quadrille_qpu_asm::Instruction;
use quadrille_qpu_asm::hazard::check_program;

use crate::Error;

pub fn verify(words: &[u64]) -> Result<(), Error> {
    let decode =
        |&word: &u64| Instruction::decode(word).map_err(|error| Error::Check(format!("{word:#018x}: {error}")));
    let code: Vec<Instruction> = words.iter().map(decode).collect::<Result<_, _>>()?;
    check_program(&code).map_err(|violation| Error::Check(violation.to_string()))?;
    let partial_rotation = |instruction: &&Instruction| matches!(instruction, Instruction::Alu(alu) if alu.rotate.is_some() && !alu.rotates_fully());
    match code.iter().find(partial_rotation) {
        Some(instruction) => Err(Error::Check(format!("`{instruction}` rotates only within quads"))),
        None => Ok(()),
    }
}
