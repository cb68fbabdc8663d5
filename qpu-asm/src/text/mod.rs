//! Assembly text, in vc4asm's spelling. docs/qpu-tools.md has the syntax.

mod parse;
mod parse_operand;
mod print;

pub(crate) use parse_operand::Parsed;
pub use parse_operand::constant as parse_constant;

use crate::{INSTRUCTION_BYTES, Instruction};
use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct AssembleError {
    /// Counted from 1.
    pub line: usize,
    pub message: String,
}

/// The index of the instruction at each label.
pub(crate) type Labels<'a> = HashMap<&'a str, usize>;

/// Gives each instruction's word and the line that it came from.
pub fn assemble_lines(text: &str) -> Result<Vec<(u64, usize)>, AssembleError> {
    read_lines(text, parse::statement)
}

pub(crate) fn long_word(text: &str) -> Parsed<u64> {
    let value = parse_operand::integer(text.trim()).and_then(|value| u64::try_from(value).ok());
    value.ok_or_else(|| format!("`{}` is not a 64-bit word", text.trim()))
}

/// Deals with comments, labels and `.long`. `statement` is given each other line, with its index.
pub(crate) fn read_lines(
    text: &str,
    statement: impl Fn(&str, usize, &Labels) -> Parsed<u64>,
) -> Result<Vec<(u64, usize)>, AssembleError> {
    let mut labels = Labels::new();
    let mut statements = Vec::new();
    for (text, line) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        let mut text =
            text.split('#').next().unwrap_or_default().trim_matches(|c: char| c.is_whitespace() || c == '\0');
        while let Some((label, rest)) = split_label(text) {
            if labels.insert(label, statements.len()).is_some() {
                return Err(AssembleError { line, message: format!("label `{label}` is defined twice") });
            }
            text = rest.trim_start();
        }
        if !text.is_empty() {
            statements.push((text, line));
        }
    }
    let assemble = |(index, (text, line)): (usize, (&str, usize))| {
        let word = match text.strip_prefix(".long") {
            Some(value) => long_word(value),
            None if text.starts_with('.') => Err(format!("`{text}`: the only directive is `.long`")),
            None => statement(text, index, &labels),
        };
        word.map(|word| (word, line)).map_err(|message| AssembleError { line, message })
    };
    statements.into_iter().enumerate().map(assemble).collect()
}

pub fn assemble(text: &str) -> Result<Vec<u64>, AssembleError> {
    Ok(assemble_lines(text)?.into_iter().map(|(word, _)| word).collect())
}

/// Splits `:label` or `label:` from the start of a line.
fn split_label(text: &str) -> Option<(&str, &str)> {
    let bare = text.strip_prefix(':').unwrap_or(text);
    let (label, rest) =
        bare.split_at(bare.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(bare.len()));
    let rest = if bare.len() < text.len() { rest } else { rest.strip_prefix(':')? };
    (!label.is_empty()).then_some((label, rest))
}

/// Text that [`assemble`] turns back into the same words.
pub fn disassemble(words: &[u64]) -> String {
    disassemble_with(words, &mut |_| None)
}

/// Like [`disassemble`], with a comment on each instruction for whose index `comment` gives one.
pub fn disassemble_with(words: &[u64], comment: &mut dyn FnMut(usize) -> Option<String>) -> String {
    let target = |word, index| match Instruction::decode(word) {
        Ok(Instruction::Branch(branch)) => branch.target(index),
        _ => None,
    };
    list(words, target, print::statement, comment)
}

/// Labels what `target` says that a word at an index branches to. `statement` is given the word with that label.
pub(crate) fn list(
    words: &[u64],
    target: impl Fn(u64, usize) -> Option<usize>,
    statement: impl Fn(u64, Option<&str>) -> String,
    comment: &mut dyn FnMut(usize) -> Option<String>,
) -> String {
    let target = |index: usize| target(words[index], index).filter(|&target| target < words.len());
    let label = |index: usize| format!("L{:x}", index * INSTRUCTION_BYTES as usize);
    let targets: BTreeSet<usize> = (0..words.len()).filter_map(target).collect();
    let mut text = String::new();
    for (index, &word) in words.iter().enumerate() {
        if targets.contains(&index) {
            _ = writeln!(text, ":{}", label(index));
        }
        let statement = statement(word, target(index).map(label).as_deref());
        _ = match comment(index) {
            Some(comment) => writeln!(text, "    {statement:55} # {}", comment.replace(char::is_control, " ")),
            None => writeln!(text, "    {statement}"),
        };
    }
    text
}
