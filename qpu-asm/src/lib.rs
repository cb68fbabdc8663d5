//! The instruction set of the VideoCore IV QPU. [`v3d`] has that of the Raspberry Pi 4 and 5.
//!
//! An [`Instruction`] says what is computed; [`Instruction::encode`] finds the read ports and write files for it.
//! [`alu`] has the chip's arithmetic, [`setup`] the words that program the VPM and its DMA engines, and [`hazard`]
//! the rules on which instructions may share or follow one another.

pub mod alu;
mod assumptions;
mod decode;
mod encode;
pub mod hazard;
mod instruction;
mod layout;
mod operand;
pub mod setup;
mod text;
pub mod v3d;

pub use assumptions::{ASSUMPTIONS, Assumption, Quirks, READ_AHEAD_INSTRUCTIONS};
pub use decode::DecodeError;
pub use encode::EncodeError;
pub use instruction::{
    AddOp, Alu, Branch, BranchCond, Cond, Flag, Immediate, Instruction, Load, MulOp, Operation, Rotate, Signal, Write,
};
pub use operand::{Dest, File, Input, Pack, Sfu, SmallImmediate, Source, Unpack};
pub use text::{AssembleError, assemble, assemble_lines, disassemble, disassemble_with, parse_constant};

pub const LANES: usize = 16;
pub const QPUS: usize = 12;
pub const INSTRUCTION_BYTES: u32 = 8;
/// Instructions after a branch that run whether or not it is taken.
pub const BRANCH_DELAY_SLOTS: usize = 3;
/// Instructions that run after the end signal.
pub const END_DELAY_SLOTS: usize = 2;
/// The link value, and the base of a relative target, lie this many bytes after the branch.
pub const BRANCH_BASE: u32 = (BRANCH_DELAY_SLOTS as u32 + 1) * INSTRUCTION_BYTES;
