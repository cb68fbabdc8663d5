//! Splits a module into instructions, by rspirv's grammar.
//!
//! Operands stay words. rspirv's own parser panics on some damaged modules, and rejects valid `OpSpecConstantOp`s
//! whose operation has a list of operands.

use std::sync::LazyLock;

use rspirv::grammar::{self, CoreInstructionTable, OperandKind};
use rspirv::spirv::{MAGIC_NUMBER, Op};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Id, Result, invalid};

/// The specification's own limit.
const ID_LIMIT: u32 = 4_194_303;
const SIZE_LIMIT: usize = 16 << 20;
const HEADER_WORDS: usize = 5;

#[derive(Clone, Copy)]
pub struct Instruction<'a> {
    pub opcode: Op,
    /// The result's type, or 0.
    pub ty: Id,
    /// The result, or 0.
    pub id: Id,
    /// Where it starts in the module.
    pub word: u32,
    pub operands: &'a [u32],
}

impl<'a> Instruction<'a> {
    pub fn get(&self, index: usize) -> Result<u32> {
        self.operands.get(index).copied().map_or_else(|| invalid("an operand is missing"), Ok)
    }

    /// The operands from `index` on.
    pub fn rest(&self, index: usize) -> &'a [u32] {
        self.operands.get(index..).unwrap_or_default()
    }

    /// Says which instruction an error is about.
    pub fn blame(&self, cause: String) -> String {
        format!("{cause} (Op{:?} at word {})", self.opcode, self.word)
    }
}

/// The string at the start of `words`, and the words after it.
pub fn string(words: &[u32]) -> Result<(String, &[u32])> {
    let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).collect();
    let Some(rest) = words.get(bytes.len() / 4 + 1..) else { return invalid("a string has no end") };
    Ok((String::from_utf8_lossy(&bytes).into_owned(), rest))
}

/// Whether the bytes start with SPIR-V's magic number, in either byte order.
pub fn is_spirv(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC_NUMBER.to_le_bytes()) || bytes.starts_with(&MAGIC_NUMBER.to_be_bytes())
}

pub fn words(bytes: &[u8]) -> Result<Vec<u32>> {
    if !is_spirv(bytes) {
        return Err("this is not SPIR-V: it does not start with the magic number".into());
    }
    if bytes.len() > SIZE_LIMIT {
        return Err(format!("the module exceeds the SPIR-V size limit of {} MiB", SIZE_LIMIT >> 20));
    }
    let (words, []) = bytes.as_chunks() else { return invalid("the module is cut off within a word") };
    let read = if words[0] == MAGIC_NUMBER.to_le_bytes() { u32::from_le_bytes } else { u32::from_be_bytes };
    Ok(words.iter().copied().map(read).collect())
}

pub fn grammar(opcode: u32) -> Result<&'static grammar::Instruction<'static>> {
    static TABLE: LazyLock<FxHashMap<u32, &grammar::Instruction>> =
        LazyLock::new(|| CoreInstructionTable::iter().map(|entry| (entry.opcode as u32, entry)).collect());
    TABLE.get(&opcode).copied().map_or_else(|| invalid(format!("opcode {opcode} is unknown")), Ok)
}

pub fn instructions(words: &[u32]) -> Result<Vec<Instruction<'_>>> {
    let Some((&[_, version, _, bound, _], mut rest)) = words.split_first_chunk::<HEADER_WORDS>() else {
        return invalid("the module is cut off within its header");
    };
    let [_, minor, major, _] = version.to_le_bytes();
    if major != 1 {
        return Err(format!("SPIR-V {major}.{minor} is not supported"));
    }
    if bound > ID_LIMIT {
        return Err(format!("the module's bound of {bound} exceeds the SPIR-V id limit of {ID_LIMIT}"));
    }
    let mut instructions = Vec::new();
    let mut defined = FxHashSet::default();
    while let Some(&first) = rest.first() {
        let word = (words.len() - rest.len()) as u32;
        let Some([_, operands @ ..]) = rest.split_off(..(first >> 16) as usize) else {
            return invalid(format!("the instruction at word {word} is empty, or the module is cut off within it"));
        };
        let grammar = grammar(first & 0xffff).map_err(|cause| format!("{cause} (at word {word})"))?;
        let mut instruction = Instruction { opcode: grammar.opcode, ty: 0, id: 0, word, operands };
        for operand in grammar.operands.iter().take(2) {
            let field = match operand.kind {
                OperandKind::IdResultType => &mut instruction.ty,
                OperandKind::IdResult => &mut instruction.id,
                _ => break,
            };
            match instruction.operands.split_off_first() {
                Some(&id) if (1..bound).contains(&id) => *field = id,
                _ => return invalid(instruction.blame("an id is missing or out of bounds".into())),
            }
        }
        if instruction.id != 0 && !defined.insert(instruction.id) {
            return invalid(instruction.blame(format!("%{} is defined twice", instruction.id)));
        }
        instructions.push(instruction);
    }
    Ok(instructions)
}
