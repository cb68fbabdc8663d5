//! Assembly text, in the spelling of Mesa's disassembler. docs/qpu-tools.md has the syntax.

mod parse;
mod print;

use super::{Instruction, Version};
use crate::AssembleError;
use crate::text::{list, read_lines};

/// Gives each instruction's word and the line that it came from.
pub fn assemble_lines(text: &str, version: Version) -> Result<Vec<(u64, usize)>, AssembleError> {
    read_lines(text, |text, index, labels| parse::statement(text, version, index, labels))
}

pub fn assemble(text: &str, version: Version) -> Result<Vec<u64>, AssembleError> {
    assemble_lines(text, version).map(|lines| lines.into_iter().map(|(word, _)| word).collect())
}

/// Text that [`assemble`] turns back into the same words.
pub fn disassemble(words: &[u64], version: Version) -> String {
    disassemble_with(words, version, &mut |_| None)
}

/// Like [`disassemble`], with a comment on each instruction for whose index `comment` gives one.
pub fn disassemble_with(words: &[u64], version: Version, comment: &mut dyn FnMut(usize) -> Option<String>) -> String {
    let target = |word, index| match Instruction::decode(word, version) {
        Ok(Instruction::Branch(branch)) => branch.target_index(index),
        _ => None,
    };
    list(words, target, |word, label| print::statement(word, version, label), comment)
}
