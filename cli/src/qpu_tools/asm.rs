//! `quadrille asm`.

use std::path::PathBuf;

use quadrille_qpu_asm::{Instruction, disassemble, hazard};

use super::code_file::{self, Format};
use crate::{Result, files};

const SYNTAX: &str = "\
The syntax is vc4asm's, without macros or expressions:
  loop:  add.setf r0, ra1, -1; fmul rb2, r1, r2   # both ALUs
         brr.anynz -, r:loop
         ldi r1, 0x12345678
         mov r2, r1>>3
         nop; ldtmu0";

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
    /// Accept code that breaks a hazard rule
    #[arg(long)]
    no_check: bool,
}

pub fn main(arguments: Arguments) -> Result {
    let lines = code_file::assemble(&arguments.file, &files::read(&arguments.file)?)?;
    let words: Vec<u64> = lines.iter().map(|&(word, _)| word).collect();
    if !arguments.no_check {
        // What does not decode is data.
        let code: Vec<_> = words.iter().map(|&word| Instruction::decode(word).unwrap_or(Instruction::NOP)).collect();
        hazard::check_program(&code).map_err(|hazard::Violation { index, instruction, rule }| {
            let place = format!("{}:{}", files::name(&arguments.file), lines[index].1);
            format!("{place}: `{instruction}`: {rule} (--no-check accepts it)")
        })?;
    }
    let bytes = match arguments.format.or(arguments.output.as_deref().map(Format::of)).unwrap_or(Format::Hex) {
        Format::Binary => code_file::to_bytes(&words),
        Format::Hex => code_file::to_hex(&words).into(),
        Format::Asm => disassemble(&words).into(),
    };
    let output = arguments.output.unwrap_or("-".into());
    files::expect_different(&arguments.file, &output)?;
    files::write(&output, &bytes)
}
