//! `--board`, and the instruction set that it picks.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use quadrille_emulator::{self as emulator, v3d};
use quadrille_qpu_asm::v3d::{Threads, Version};
use quadrille_qpu_asm::{self as vc4_asm, AssembleError, v3d as v3d_asm};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Board {
    Vc4(emulator::Board),
    V3d(v3d::Board),
}

impl Board {
    pub const DEFAULT: Board = Board::Vc4(emulator::Board::Pi3B);

    fn all() -> impl Iterator<Item = Board> {
        emulator::Board::ALL.map(Board::Vc4).into_iter().chain(v3d::Board::ALL.map(Board::V3d))
    }

    pub fn parser() -> impl TypedValueParser<Value = Board> {
        PossibleValuesParser::new(Board::all().map(Board::name))
            .try_map(|name| Board::all().find(|board| board.name() == name).ok_or("no such board"))
    }

    /// This Pi, or the default on another machine.
    pub fn local() -> Board {
        Board::compatible_with(&std::fs::read_to_string("/proc/device-tree/compatible").unwrap_or_default())
    }

    fn compatible_with(names: &str) -> Board {
        let by_name = [
            ("brcm,bcm2712", Board::V3d(v3d::Board::Pi5)),
            ("brcm,bcm2711", Board::V3d(v3d::Board::Pi4)),
            ("raspberrypi,3-model-b-plus", Board::Vc4(emulator::Board::Pi3BPlus)),
            ("raspberrypi,3-model-a-plus", Board::Vc4(emulator::Board::Pi3BPlus)),
            ("raspberrypi,2-model-b", Board::Vc4(emulator::Board::Pi2)),
            ("brcm,bcm2837", Board::DEFAULT),
            ("raspberrypi,model-zero", Board::Vc4(emulator::Board::Zero)),
            ("brcm,bcm2835", Board::Vc4(emulator::Board::Pi1)),
        ];
        by_name.into_iter().find(|(name, _)| names.contains(name)).map_or(Board::DEFAULT, |(_, board)| board)
    }

    pub fn name(self) -> &'static str {
        match self {
            Board::Vc4(board) => board.name(),
            Board::V3d(board) => board.name(),
        }
    }

    pub fn seconds(self, slots: u64) -> f64 {
        match self {
            Board::Vc4(board) => board.timing().seconds(slots),
            Board::V3d(board) => board.timing().seconds(slots),
        }
    }

    /// Each instruction with its line.
    pub fn assemble(self, text: &str) -> Result<Vec<(u64, usize)>, AssembleError> {
        match self {
            Board::Vc4(_) => vc4_asm::assemble_lines(text),
            Board::V3d(board) => v3d_asm::assemble_lines(text, board.chip().version),
        }
    }

    pub fn disassemble(self, words: &[u64], comment: &mut dyn FnMut(usize) -> Option<String>) -> String {
        match self {
            Board::Vc4(_) => vc4_asm::disassemble_with(words, comment),
            Board::V3d(board) => v3d_asm::disassemble_with(words, board.chip().version, comment),
        }
    }

    pub fn instruction(self, word: u64) -> Option<String> {
        match self {
            Board::Vc4(_) => vc4_asm::Instruction::decode(word).ok().map(|it| it.to_string()),
            Board::V3d(board) => v3d_asm::Instruction::decode(word, board.chip().version).ok().map(|it| it.to_string()),
        }
    }

    /// The index of the first instruction that breaks a hazard rule, and the rule. What does not decode is data.
    pub fn first_hazard(self, words: &[u64]) -> Option<(usize, String)> {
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

#[cfg(test)]
mod tests {
    use super::Board;

    #[test]
    fn the_device_tree_names_the_board() {
        let boards = [
            ("5-model-b\0brcm,bcm2712", "pi5"),
            ("400\0brcm,bcm2711", "pi4"),
            ("3-model-b-plus\0brcm,bcm2837", "pi3b+"),
            ("model-zero-2-w\0brcm,bcm2837", "pi3b"),
            ("2-model-b-rev2\0brcm,bcm2837", "pi2"),
            ("model-zero-w\0brcm,bcm2835", "zero"),
            ("model-b-plus\0brcm,bcm2835", "pi1"),
        ];
        for (names, board) in boards {
            assert_eq!(Board::compatible_with(&format!("raspberrypi,{names}\0")).name(), board);
        }
        assert_eq!(Board::compatible_with(""), Board::DEFAULT);
    }
}
