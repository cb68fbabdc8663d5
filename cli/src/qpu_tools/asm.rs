//! `quadrille asm`.

use std::path::PathBuf;

use super::board::{self, Board, InstructionSet};
use super::code_file::{self, Format};
use crate::{Result, files};

const SYNTAX: &str = "\
Up to the Pi 3, the syntax is vc4asm's, without macros or expressions:
  loop:  add.setf r0, ra1, -1; fmul rb2, r1, r2   # both ALUs
         brr.anynz -, r:loop
         ldi r1, 0x12345678
         mov r2, r1>>3
         nop; ldtmu0

For the Pi 4 and 5, it is that of Mesa's disassembler:
  loop:  sub.pushz rf4, rf4, 1; fmul rf5, rf5, rf6
         b.anyna loop
         add tmua, rf7, rf8; ldunifrf.rf9";

#[derive(clap::Args)]
#[command(after_help = SYNTAX)]
pub struct Arguments {
    /// Assembly text; - is standard input
    file: PathBuf,
    /// Where to write the code; - is standard output [default: hex on standard output]
    #[arg(short, long)]
    output: Option<PathBuf>,
    /// What to write [default: hex for .hex, else binary]
    #[arg(short, long)]
    format: Option<Format>,
    /// The board whose instruction set to use [default: QUADRILLE_BOARD, this Pi, or else pi3b]
    #[arg(long, value_parser = board::parser())]
    board: Option<Board>,
    /// Accept code that breaks a hazard rule
    #[arg(long)]
    no_check: bool,
}

pub fn main(arguments: Arguments) -> Result {
    let board = arguments.board.map_or_else(board::usual, Ok)?;
    let lines = code_file::assemble(board, &arguments.file, &files::read(&arguments.file)?)?;
    let words: Vec<u64> = lines.iter().map(|&(word, _)| word).collect();
    if !arguments.no_check
        && let Some((index, rule)) = board.first_hazard(&words)
    {
        let place = format!("{}:{}", files::name(&arguments.file), lines[index].1);
        let instruction = board.instruction(words[index]).unwrap_or_default();
        return Err(format!("{place}: `{instruction}`: {rule} (--no-check accepts it)").into());
    }
    let bytes = match arguments.format.or(arguments.output.as_deref().map(Format::of)).unwrap_or(Format::Hex) {
        Format::Binary => code_file::to_bytes(&words),
        Format::Hex => code_file::to_hex(&words).into(),
        Format::Asm => board.disassemble(&words, &mut |_| None).into(),
    };
    let output = arguments.output.unwrap_or("-".into());
    files::expect_different(&arguments.file, &output)?;
    files::write(&output, &bytes)
}
