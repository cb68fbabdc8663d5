//! Everything after allocation: real operations, their words, and the layout of the program.

mod cleanup;
mod delay;
mod expand;
mod layout;
mod memory;
mod op;
mod schedule;
mod slots;

pub use expand::expand;
pub use layout::assemble;
pub use memory::{Memory, SLOT_BYTES};

use quadrille_qpu_asm::BranchCond;
use quadrille_regalloc::flow;

type Exit = flow::Exit<BranchCond>;
type Block = flow::Block<op::Op>;
pub type Function = flow::Function<op::Op>;

/// A function's operations on real registers, one a line.
pub fn listing(function: &Function) -> String {
    let block = |(b, block): (usize, &Block)| {
        let ops: String = block.ops.iter().map(|op| format!("    {}\n", op.instruction)).collect();
        format!("block{b}:\n{ops}    {:?}\n", block.exit)
    };
    function.blocks.iter().enumerate().map(block).collect()
}
