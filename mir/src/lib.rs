//! The machine IR: strict SSA over 16-lane words, on the control-flow graph that the QPU itself runs.
//!
//! Every instruction defines all 16 lanes of its result. A masked write is a [`Op::Select`], so moves and spills
//! need not know which work-items are active. Flags, fixed registers, hazards and delay slots do not appear here.
//! Whatever reaches memory or other QPUs is a [`ChipOp`].

mod alu;
mod condition;
mod display;
mod operands;
mod parse;

use cranelift_entity::{PrimaryMap, entity_impl};
use smallvec::SmallVec;

pub use alu::{Alu, Sfu};
pub use condition::{Condition, Relation, Test};
pub use operands::Operands;
pub use parse::{FromText, ParseError, parse};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reg(u32);
entity_impl!(Reg, "%");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Block(u32);
entity_impl!(Block, "block");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FuncId(u32);
entity_impl!(FuncId, "fn");

/// Which lanes of a register are sure to be equal, so that several values can share one when spilled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spread {
    Uniform,
    /// Lanes 8 to 15 repeat lanes 0 to 7, as when a QPU runs 8 work-items.
    Mirrored,
    Varying,
}

/// Any operand may stand anywhere. The allocator decides which to keep in a register and which to recreate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Reg(Reg),
    Const(u32),
    /// A word that the host supplies before each launch.
    Parameter(u32),
    /// The lane's number, 0 to 15.
    Lane,
}

impl Operand {
    /// Any word at all, perhaps not the same in every lane. As a jump's argument it costs nothing.
    pub const UNDEFINED: Operand = Operand::Parameter(u32::MAX);
}

/// An operation that only one chip has.
pub trait ChipOp: Clone + std::fmt::Debug + Eq + std::hash::Hash {
    /// Its spelling in the text form.
    fn name(&self) -> String;
    fn operands(&self) -> Operands<&Operand>;
    fn operands_mut(&mut self) -> Operands<&mut Operand>;
    /// Whether it must run even if its results are unused.
    fn has_effect(&self) -> bool;
    /// The lanes that take part, if not all do. Its inputs are the last of the operands.
    fn condition(&self) -> Option<&Condition> {
        None
    }
    /// The operands before those.
    fn own_operands(&self) -> Operands<Operand> {
        let (all, tested) = (self.operands(), self.condition().map_or(0, |condition| condition.operands().count()));
        all[..all.len() - tested].iter().map(|&&operand| operand).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op<C> {
    Alu(Alu, [Operand; 2]),
    Select {
        condition: Condition,
        if_true: Operand,
        if_false: Operand,
    },
    Sfu(Sfu, Operand),
    /// Lane `i` moves to lane `i + by`, modulo 16. `by` is any word, the same in all lanes.
    Rotate {
        value: Operand,
        by: Operand,
    },
    /// Lane 0 in every lane.
    Broadcast(Operand),
    /// Moves a register to nowhere, so that a profiler can see it.
    Show(Operand),
    /// There is no recursion.
    Call {
        callee: FuncId,
        args: Vec<Operand>,
    },
    Chip(C),
}

impl<C> From<C> for Op<C> {
    fn from(own: C) -> Self {
        Self::Chip(own)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Inst<C> {
    pub op: Op<C>,
    pub results: SmallVec<[Reg; 1]>,
    /// The caller's name for the source position. It is handed back with the code.
    pub origin: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Terminator {
    Jump {
        target: Block,
        args: Vec<Operand>,
    },
    /// Goes to the first block if the condition holds in any lane (or with `all`, in every lane), else to the
    /// second. Both have no other predecessor and no parameters.
    Branch {
        condition: Condition,
        all: bool,
        targets: [Block; 2],
    },
    /// In the main function this ends the program.
    Return(Vec<Operand>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct BlockData<C> {
    pub params: Vec<Reg>,
    pub insts: Vec<Inst<C>>,
    pub terminator: Terminator,
    /// The origin of the terminator.
    pub origin: u32,
    pub loop_depth: u32,
    /// Seldom run: it is placed after the rest of the function.
    pub cold: bool,
}

/// Block 0 is the entry and has the function's parameters. Blocks are in reverse postorder, and loops are contiguous.
#[derive(Clone, Debug, PartialEq)]
pub struct Function<C> {
    pub blocks: PrimaryMap<Block, BlockData<C>>,
    pub regs: PrimaryMap<Reg, Spread>,
}

/// Callees come before their callers, and the main function is last.
#[derive(Clone, Debug, PartialEq)]
pub struct Program<C> {
    pub functions: PrimaryMap<FuncId, Function<C>>,
}

impl<C> Default for Function<C> {
    fn default() -> Self {
        Self { blocks: PrimaryMap::new(), regs: PrimaryMap::new() }
    }
}

impl<C> Default for Program<C> {
    fn default() -> Self {
        Self { functions: PrimaryMap::new() }
    }
}
