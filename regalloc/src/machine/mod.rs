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
pub use memory::Memory;

use quadrille_qpu_asm::BranchCond;
use smallvec::{SmallVec, smallvec};

use op::{Access, Op, Resources};

/// How a block ends. Targets are indices into the same list of blocks.
#[derive(Clone, Copy, Debug)]
enum Exit {
    Jump(usize),
    Branch {
        cond: BranchCond,
        taken: usize,
        other: usize,
    },
    /// `callee` is a function until layout, and then its first block.
    Call {
        callee: usize,
        next: usize,
    },
    /// Calls the address in a register of file A.
    Routine {
        register: u8,
        next: usize,
    },
    Return {
        register: u8,
    },
    End,
}

impl Exit {
    fn successors_mut(&mut self) -> SmallVec<[&mut usize; 2]> {
        match self {
            Exit::Jump(next) | Exit::Call { next, .. } | Exit::Routine { next, .. } => smallvec![next],
            Exit::Branch { taken, other, .. } => smallvec![taken, other],
            Exit::Return { .. } | Exit::End => smallvec![],
        }
    }

    fn successors(mut self) -> SmallVec<[usize; 2]> {
        self.successors_mut().into_iter().map(|target| *target).collect()
    }
}

#[derive(Clone, Debug)]
struct Block {
    ops: Vec<Op>,
    exit: Exit,
    /// What the exit reads and overwrites, a callee's work included.
    exit_access: Access,
    live_in: Resources,
    origin: u32,
    weight: f32,
    cold: bool,
    /// Its stores to RAM and loads from there.
    ram_spills: u32,
    /// The function and block of the input. The function is known only from layout on.
    source: (usize, usize),
}

pub struct Function {
    blocks: Vec<Block>,
    /// The file registers that it and its callees may overwrite.
    pub clobbers: u64,
}
