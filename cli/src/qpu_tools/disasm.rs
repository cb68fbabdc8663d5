//! `quadrille disasm`.

use std::collections::HashMap;
use std::path::PathBuf;

use quadrille_qpu_asm::INSTRUCTION_BYTES;

use super::board::InstructionSet;
use super::code_file::CodeFile;
use crate::{Result, files};

#[derive(clap::Args)]
#[command(after_help = "`quadrille asm` turns the text back into the same bits.")]
pub struct Arguments {
    #[command(flatten)]
    code: CodeFile,
    /// Where to write the text; - is standard output
    #[arg(short, long, default_value = "-")]
    output: PathBuf,
    /// Show each instruction's offset and bits
    #[arg(short, long)]
    words: bool,
}

pub fn main(arguments: Arguments) -> Result {
    let (mut words, mut names) = (Vec::new(), HashMap::new());
    let (board, sections) = arguments.code.read()?;
    for section in sections {
        names.extend(section.symbols.into_iter().map(|(index, name)| (index.saturating_add(words.len()), name)));
        words.extend(section.words);
    }
    let text = board.disassemble(&words, &mut |index| {
        let bits =
            arguments.words.then(|| format!("{:04x}: {:016x}", index * INSTRUCTION_BYTES as usize, words[index]));
        bits.into_iter().chain(names.remove(&index)).reduce(|bits, name| format!("{bits} {name}"))
    });
    files::expect_different(&arguments.code.file, &arguments.output)?;
    files::write(&arguments.output, text.as_bytes())
}
