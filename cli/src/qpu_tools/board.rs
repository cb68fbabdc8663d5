//! `--board`, and the instruction set that it picks.

use clap::builder::{PossibleValuesParser, TypedValueParser};
pub use quadrille_hostrt::Board;
use quadrille_qpu_asm::v3d::{Threads, Version};
use quadrille_qpu_asm::{self as vc4_asm, AssembleError, v3d as v3d_asm};

use crate::Result;

pub fn parser() -> impl TypedValueParser<Value = Board> {
    PossibleValuesParser::new(Board::all().map(Board::name)).try_map(|name| Board::from_name(&name).ok_or(name))
}

/// The one that `QUADRILLE_BOARD` names, or else this Pi, or else the default.
pub fn usual() -> Result<Board> {
    Ok(Board::from_environment()?.or_else(Board::local).unwrap_or(Board::DEFAULT))
}

pub trait InstructionSet {
    /// Each instruction with its line.
    fn assemble(self, text: &str) -> std::result::Result<Vec<(u64, usize)>, AssembleError>;

    fn disassemble(self, words: &[u64], comment: &mut dyn FnMut(usize) -> Option<String>) -> String;

    fn instruction(self, word: u64) -> Option<String>;

    /// The index of the first instruction that breaks a hazard rule, and the rule. What does not decode is data.
    fn first_hazard(self, words: &[u64]) -> Option<(usize, String)>;
}

impl InstructionSet for Board {
    fn assemble(self, text: &str) -> std::result::Result<Vec<(u64, usize)>, AssembleError> {
        match self {
            Board::Vc4(_) => vc4_asm::assemble_lines(text),
            Board::V3d(board) => v3d_asm::assemble_lines(text, board.chip().version),
        }
    }

    fn disassemble(self, words: &[u64], comment: &mut dyn FnMut(usize) -> Option<String>) -> String {
        match self {
            Board::Vc4(_) => vc4_asm::disassemble_with(words, comment),
            Board::V3d(board) => v3d_asm::disassemble_with(words, board.chip().version, comment),
        }
    }

    fn instruction(self, word: u64) -> Option<String> {
        match self {
            Board::Vc4(_) => vc4_asm::Instruction::decode(word).ok().map(|it| it.to_string()),
            Board::V3d(board) => v3d_asm::Instruction::decode(word, board.chip().version).ok().map(|it| it.to_string()),
        }
    }

    fn first_hazard(self, words: &[u64]) -> Option<(usize, String)> {
        match self {
            Board::Vc4(_) => {
                let decode = |&word| vc4_asm::Instruction::decode(word).unwrap_or(vc4_asm::Instruction::NOP);
                let violation = vc4_asm::hazard::check_program(&words.iter().map(decode).collect::<Vec<_>>()).err()?;
                Some((violation.index, violation.rule.to_string()))
            }
            Board::V3d(board) => {
                let version = board.chip().version;
                let violation =
                    v3d_asm::hazard::check_program(&v3d_code(words, version), version, Threads::Two).err()?;
                Some((violation.index, violation.rule.to_string()))
            }
        }
    }
}

pub fn v3d_code(words: &[u64], version: Version) -> Vec<v3d_asm::Instruction> {
    words.iter().map(|&word| v3d_asm::Instruction::decode(word, version).unwrap_or(v3d_asm::Instruction::NOP)).collect()
}
