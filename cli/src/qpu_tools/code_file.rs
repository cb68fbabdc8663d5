//! The forms in which QPU code is kept in files.

use std::path::{Path, PathBuf};

use goblin::elf::{
    Elf,
    header::{ELFMAG, EM_VIDEOCORE},
};
use quadrille_backend::qpu::object;
use quadrille_qpu_asm::INSTRUCTION_BYTES;

use super::board::{self, Board, InstructionSet};
use crate::{Result, files};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Little-endian instructions, bare or in an ELF object
    Binary,
    /// 32-bit words as in a C array, low word first
    Hex,
    /// Assembly text
    Asm,
}

impl Format {
    pub fn of(path: &Path) -> Self {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("hex") => Self::Hex,
            Some("qasm" | "asm" | "s") => Self::Asm,
            _ => Self::Binary,
        }
    }
}

#[derive(clap::Args)]
pub struct CodeFile {
    /// QPU code; - is standard input
    pub file: PathBuf,
    /// What the file holds [default: hex for .hex; asm for .qasm, .asm and .s; else binary]
    #[arg(short, long)]
    format: Option<Format>,
    /// The board that the code is for [default: QUADRILLE_BOARD, this Pi, or else pi3b]
    #[arg(long, value_parser = board::parser())]
    board: Option<Board>,
}

/// A run of instructions, and the names of those that have one, by index.
pub struct Section {
    pub words: Vec<u64>,
    pub symbols: Vec<(usize, String)>,
}

impl CodeFile {
    /// One section, unless an ELF object has several of code.
    pub fn read(&self) -> Result<(Board, Vec<Section>)> {
        let (bytes, board) = (files::read(&self.file)?, self.board.map_or_else(board::usual, Ok)?);
        let words = match self.format.unwrap_or(Format::of(&self.file)) {
            Format::Binary if bytes.starts_with(ELFMAG) => {
                return self.read_elf(board, &bytes).map_err(|error| self.blame(&error));
            }
            Format::Binary => from_bytes(&bytes),
            Format::Hex => from_hex(&String::from_utf8_lossy(&bytes)),
            Format::Asm => Ok(assemble(board, &self.file, &bytes)?.into_iter().map(|(word, _)| word).collect()),
        };
        Ok((board, vec![Section { words: words.map_err(|error| self.blame(&error))?, symbols: Vec::new() }]))
    }

    fn read_elf(&self, board: Board, bytes: &[u8]) -> Result<(Board, Vec<Section>)> {
        let elf = Elf::parse(bytes)?;
        let suits = |board: &Board| object::flags(board.gpu()) == elf.header.e_flags;
        let own = [Board::DEFAULT].into_iter().chain(Board::all()).find(suits);
        let board = match own.filter(|_| elf.header.e_machine == EM_VIDEOCORE && !suits(&board)) {
            Some(own) if self.board.is_none() => own,
            Some(Board::Vc4(_)) => return Err("the object's code is for the Pi 0 to 3".into()),
            Some(own) => return Err(format!("the object's code is for --board {}", own.name()).into()),
            None => board,
        };
        Ok((board, elf_sections(&elf, bytes)?))
    }

    fn blame(&self, error: &dyn std::fmt::Display) -> Box<dyn std::error::Error + Send + Sync> {
        format!("{}: {error}", files::name(&self.file)).into()
    }
}

/// Each instruction with its line.
pub fn assemble(board: Board, path: &Path, text: &[u8]) -> Result<Vec<(u64, usize)>> {
    board
        .assemble(&String::from_utf8_lossy(text))
        .map_err(|error| format!("{}:{}: {}", files::name(path), error.line, error.message).into())
}

pub fn to_bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub fn to_hex(words: &[u64]) -> String {
    words.iter().map(|word| format!("{:#010x}, {:#010x},\n", *word as u32, word >> 32)).collect()
}

fn from_bytes(bytes: &[u8]) -> Result<Vec<u64>> {
    match bytes.as_chunks() {
        (words, []) => Ok(words.iter().copied().map(u64::from_le_bytes).collect()),
        _ => Err(format!("{} bytes are not a whole number of 8-byte instructions", bytes.len()).into()),
    }
}

fn from_hex(text: &str) -> Result<Vec<u64>> {
    let mut bytes = Vec::new();
    let mut rest = text;
    let is_separator = |c: char| c.is_whitespace() || matches!(c, ',' | '\0' | '\u{feff}');
    loop {
        rest = rest.trim_start_matches(is_separator);
        let comments = [("//", "\n"), ("/*", "*/")];
        if let Some((inside, end)) = comments.iter().find_map(|(start, end)| Some((rest.strip_prefix(start)?, end))) {
            rest = inside.split_once(end).map_or("", |(_, after)| after);
            continue;
        }
        if rest.is_empty() {
            return from_bytes(&bytes);
        }
        let (number, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(rest.len()));
        let Some(word) = number.strip_prefix("0x").and_then(|digits| u32::from_str_radix(digits, 16).ok()) else {
            let line = 1 + text[..text.len() - rest.len()].matches('\n').count();
            return Err(format!("line {line}: expected a 32-bit word such as 0x009e7000").into());
        };
        bytes.extend(word.to_le_bytes());
        rest = after;
    }
}

fn elf_sections(elf: &Elf, bytes: &[u8]) -> Result<Vec<Section>> {
    let mut sections = Vec::new();
    for (index, header) in elf.section_headers.iter().enumerate().filter(|(_, header)| header.is_executable()) {
        let code = header.file_range().and_then(|range| bytes.get(range)).ok_or("a section lies outside the file")?;
        let symbols = elf.syms.iter().filter(|symbol| symbol.st_shndx == index).filter_map(|symbol| {
            let name = elf.strtab.get_at(symbol.st_name).filter(|name| !name.is_empty())?;
            Some(((symbol.st_value / u64::from(INSTRUCTION_BYTES)) as usize, name.to_string()))
        });
        sections.push(Section { words: from_bytes(code)?, symbols: symbols.collect() });
    }
    if sections.is_empty() { Err("the object has no code".into()) } else { Ok(sections) }
}
