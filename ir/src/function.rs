//! Functions, blocks and values.

use cranelift_entity::{PrimaryMap, entity_impl};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Flags, KernelInfo, Linkage, Op, Position, Type};

/// An instruction and the value that it defines.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Value(u32);
entity_impl!(Value, "v");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Block(u32);
entity_impl!(Block, "block");

/// A private variable in memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot(u32);
entity_impl!(Slot, "slot");

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Inst {
    pub op: Op,
    pub ty: Type,
    pub flags: Flags,
    pub args: SmallVec<[Value; 4]>,
    pub position: Position,
}

/// A derived one would copy the operands through an iterator.
impl Clone for Inst {
    #[inline]
    fn clone(&self) -> Self {
        Self { args: SmallVec::from_slice(&self.args), ..*self }
    }
}

impl Inst {
    pub fn new(op: Op, ty: Type, args: &[Value]) -> Self {
        Self { op, ty, flags: Flags::empty(), args: SmallVec::from_slice(args), position: Position::NONE }
    }
}

/// A jump, with one argument for each parameter of its target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    pub target: Block,
    pub args: Vec<Value>,
}

impl From<Block> for Edge {
    fn from(target: Block) -> Self {
        Self { target, args: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Terminator {
    Jump(Edge),
    /// Takes the first edge if the scalar `Bool` holds, and the second if not.
    Branch(Value, [Edge; 2]),
    Return(Option<Value>),
}

impl Terminator {
    #[inline]
    pub fn edges(&self) -> &[Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_ref(edge),
            Self::Branch(_, edges) => edges,
            Self::Return(_) => &[],
        }
    }

    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_mut(edge),
            Self::Branch(_, edges) => edges,
            Self::Return(_) => &mut [],
        }
    }

    /// Every value that the terminator reads, edge arguments included.
    pub fn operands(&self) -> impl Iterator<Item = Value> {
        let own = match *self {
            Self::Jump(_) => None,
            Self::Branch(condition, _) => Some(condition),
            Self::Return(value) => value,
        };
        own.into_iter().chain(self.edges().iter().flat_map(|edge| edge.args.iter().copied()))
    }

    pub fn map_operands(&mut self, mut replace: impl FnMut(Value) -> Value) {
        if let Self::Branch(value, _) | Self::Return(Some(value)) = self {
            *value = replace(*value);
        }
        for arg in self.edges_mut().iter_mut().flat_map(|edge| &mut edge.args) {
            *arg = replace(*arg);
        }
    }
}

/// What the source asks for the loop that a block heads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unroll {
    #[default]
    Auto,
    Full,
    /// One means never.
    By(u32),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlockData {
    pub params: Vec<Value>,
    pub body: Vec<Value>,
    pub terminator: Terminator,
    pub unroll: Unroll,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SlotData {
    pub bytes: u32,
    pub align: u16,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Inlining {
    #[default]
    Auto,
    Always,
    Never,
}

/// A definition, or a declaration if it has no blocks.
///
/// Block 0 is the entry: its parameters are the function's, and no edge leads to it. The order of the other blocks
/// means nothing. Values that no reachable block lists are garbage, as are unreachable blocks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub params: Vec<Type>,
    pub result: Type,
    pub linkage: Linkage,
    pub inlining: Inlining,
    pub kernel: Option<KernelInfo>,
    pub position: Position,
    pub values: PrimaryMap<Value, Inst>,
    pub blocks: PrimaryMap<Block, BlockData>,
    pub slots: PrimaryMap<Slot, SlotData>,
}

impl Function {
    pub const ENTRY: Block = Block(0);

    pub fn declare(name: impl Into<String>, params: Vec<Type>, result: Type) -> Self {
        Self {
            name: name.into(),
            params,
            result,
            linkage: Linkage::Exported,
            inlining: Inlining::Auto,
            kernel: None,
            position: Position::NONE,
            values: PrimaryMap::new(),
            blocks: PrimaryMap::new(),
            slots: PrimaryMap::new(),
        }
    }

    pub fn is_defined(&self) -> bool {
        !self.blocks.is_empty()
    }

    /// Adds an empty block that returns nothing.
    pub fn add_block(&mut self) -> Block {
        let terminator = Terminator::Return(None);
        self.blocks.push(BlockData { params: Vec::new(), body: Vec::new(), terminator, unroll: Unroll::Auto })
    }

    pub fn add_param(&mut self, block: Block, ty: Type) -> Value {
        let param = self.values.push(Inst::new(Op::Param, ty, &[]));
        self.blocks[block].params.push(param);
        param
    }

    /// A constant, cut to the width of its type. The caller cuts a pointer to the module's width.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let mask = u64::MAX.unbounded_shr(64 - ty.scalar.bits(64));
        self.values.push(Inst::new(Op::Const(bits & mask), ty, &[]))
    }

    pub fn undef(&mut self, ty: Type) -> Value {
        self.values.push(Inst::new(Op::Undef, ty, &[]))
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.values[value].ty
    }

    pub fn as_constant(&self, value: Value) -> Option<u64> {
        match self.values[value].op {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }
}
