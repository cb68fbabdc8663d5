//! Builds, generates and interprets machine IR, for the tests of each chip's code generator.

mod build;
mod generate;
mod interpret;

pub use build::{Builder, Io, program, test};
pub use generate::{Generator, SCRATCH_VECTORS, generate, seeds};
pub use quadrille_random::Random;

pub use interpret::{Machine, Registers, Vector, interpret};
use quadrille_mir::{Alu, ChipOp, Operand, Relation};

/// How many words of input a harness provides, and how many vectors of output for each QPU or thread.
pub const INPUT_WORDS: u32 = 1024;
pub const OUTPUT_VECTORS: u32 = 640;

pub fn input_word(index: u32) -> u32 {
    (index + 1).wrapping_mul(0x9e37_79b9).rotate_left(index)
}

/// How test programs are written for one chip.
pub trait Target: Sized {
    type Op: ChipOp;

    /// The operations that only this chip has.
    const ALUS: &[Alu];
    /// The relations that it has on floats.
    const FLOAT_RELATIONS: &[Relation];
    /// Whether a condition may join any tests. Otherwise they are all of a kind, and all hold or all fail.
    const JOINS_ANY_TESTS: bool;

    /// Starts the main function.
    fn io(builder: &mut Builder<Self>) -> Io;
    /// Gathers a word a lane from memory that nothing stores to.
    fn load(address: Operand) -> Self::Op;
    /// Starts to store up to four values at vector `index` of the output.
    fn store(builder: &mut Builder<Self>, io: Io, index: u32, values: &[Operand]);
    /// What the main function must do last.
    fn end(builder: &mut Builder<Self>);
    /// Points a uniform stream at an address, and reads its next word.
    fn stream(address: Operand) -> [Self::Op; 2];
    /// A random statement of the chip's own. Its stores keep to the first [`SCRATCH_VECTORS`] of the output.
    fn statement(generator: &mut Generator<Self>, builder: &mut Builder<Self>);
}
