//! The instruction set of the QPUs in V3D 4.2 (Raspberry Pi 4) and 7.1 (Raspberry Pi 5).
//!
//! An [`Instruction`] says what is computed, and [`Instruction::encode`] fits it to a [`Version`]. [`alu`] has the
//! arithmetic, [`hazard`] the rules on which instructions may share or follow one another, [`tmu`] the bytes that
//! configure a memory access, and [`Job`] the words that start a dispatch.

pub mod alu;
mod decode;
mod encode;
pub mod hazard;
mod instruction;
mod job;
mod layout;
mod op;
mod opcodes;
mod text;
pub mod tmu;

use serde::{Deserialize, Serialize};

pub use decode::DecodeError;
pub use encode::EncodeError;
pub use instruction::{
    Alu, Branch, BranchCond, Cond, DeadLanes, Dest, Flag, Flags, Input, Instruction, Magic, Operation, Pack, Rotate,
    Signals, Source, Target, UniformTarget, Unpack, small_immediate, small_immediates,
};
pub use job::{Job, JobError};
pub use op::Op;
pub use text::{assemble, assemble_lines, disassemble, disassemble_with};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Version {
    V42,
    V71,
}

impl Version {
    /// Where `ldunif`, `ldunifa` and the broadcasts put their value.
    pub fn broadcast_register(self) -> Source {
        if self == Version::V42 { Source::Acc(5) } else { Source::File(0) }
    }

    /// At entry, the first holds the group's x and y. The second holds its z and the index in the group.
    pub fn payload_registers(self) -> [u8; 2] {
        [if self == Version::V42 { 0 } else { 3 }, 2]
    }
}

/// What a GPU's identity registers say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chip {
    pub version: Version,
    pub revision: u8,
    /// Each has [`QPUS_PER_SLICE`] QPUs and one TMU.
    pub slices: u8,
}

impl Chip {
    pub fn qpus(self) -> usize {
        usize::from(self.slices) * QPUS_PER_SLICE
    }
}

/// How many threads share a QPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Threads {
    #[default]
    Two = 2,
    Four = 4,
}

impl Threads {
    pub const fn registers(self) -> u8 {
        128 / self as u8
    }

    /// The most results that a thread may have outstanding, and the most writes that make one lookup.
    #[inline]
    pub const fn tmu_words(self) -> usize {
        16 / self as usize
    }
}

pub const QPUS_PER_SLICE: usize = 4;
/// V3D 7.1 has none.
pub const ACCUMULATORS: u8 = 6;
