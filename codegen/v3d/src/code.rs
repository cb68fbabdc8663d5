//! Finished code, and the uniforms that go with it.

use quadrille_qpu_asm::INSTRUCTION_BYTES;
use quadrille_regalloc::{BlockSize, Cause};
use serde::{Deserialize, Serialize};

/// A word of the main uniform stream, which all threads share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Uniform {
    Const(u32),
    Parameter(u32),
    /// The address of this word of the code.
    Code(u32),
    /// The address of this uniform.
    Uniforms(u32),
    /// The address of the first thread's frame.
    Frames,
}

/// Where a job's parts lie. They must stay there until every thread that has yielded is done.
#[derive(Clone, Copy, Debug, Default)]
pub struct Addresses {
    pub code: u32,
    /// A multiple of 8.
    pub uniforms: u32,
    /// A multiple of 64. The threads' frames follow one another.
    pub frames: u32,
}

impl Uniform {
    pub fn resolve(self, addresses: Addresses, parameter: impl FnOnce(u32) -> u32) -> u32 {
        match self {
            Uniform::Const(value) => value,
            Uniform::Parameter(number) => parameter(number),
            Uniform::Code(word) => addresses.code.wrapping_add(INSTRUCTION_BYTES * word),
            Uniform::Uniforms(index) => addresses.uniforms.wrapping_add(4 * index),
            Uniform::Frames => addresses.frames,
        }
    }
}

/// Where a job starts, as indices into the words and the uniforms. The default is the main entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub word: u32,
    pub uniform: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Code {
    /// Position independent, and never a single segment.
    pub words: Vec<u64>,
    pub uniforms: Vec<Uniform>,
    /// If the program yields. There, a thread whose frame starts with 0 just ends; any other clears that word and goes on.
    pub resume: Option<Entry>,
    /// One for each word.
    pub origins: Vec<(u32, Cause)>,
    /// In the order of the words.
    pub blocks: Vec<BlockSize>,
    /// How many values are spilled.
    pub spills: u32,
    /// For each thread: a multiple of 64, and 0 if it neither spills nor yields.
    pub frame_bytes: u32,
    /// Estimated slots, if a loop goes round 8 times and a branch goes either way, or to a cold block once in 64.
    pub cost: f64,
    /// The part of `cost` that goes to spills.
    pub spill_cost: f64,
}
