//! A checked program: typed expression trees, and flat lists of statements.
//!
//! The checker has made every conversion explicit and chosen the IR operations, so lowering cannot fail.

use cranelift_entity::{PrimaryMap, entity_impl};
use quadrille_ir::{Flags, Format, Inlining, KernelInfo, Op, Unroll};
use smallvec::SmallVec;

use super::source::Location;
use super::token::Name;
use super::types::{Qualified, Qualifiers, Ty, Types};
use crate::generic::Marker;

macro_rules! indices {
    ($($name:ident $prefix:literal)*) => {$(
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $name(u32);
        entity_impl!($name, $prefix);
    )*};
}

indices!(ExprId "expr" VariableId "variable" FunctionId "function" Label "label" BodyId "body");

/// A run of [`Program::operands`].
#[derive(Clone, Copy)]
pub struct List {
    start: u32,
    length: u32,
}

/// The elements that a swizzle picks, four bits each. A 3-vector's fourth is its padding.
#[derive(Clone, Copy, Default)]
pub struct Picks(pub u64);

impl Picks {
    pub fn get(self, index: u8) -> u8 {
        (self.0 >> (4 * index) & 15) as u8
    }
}

impl FromIterator<u8> for Picks {
    fn from_iter<I: IntoIterator<Item = u8>>(elements: I) -> Self {
        Self(elements.into_iter().zip(0..16).map(|(element, index)| u64::from(element) << (4 * index)).sum())
    }
}

#[derive(Clone, Copy)]
pub enum ExprKind {
    /// These bits in every element; all zeros for an aggregate.
    Const(u64),
    Variable(VariableId),
    /// A compound literal: the statements initialise the variable.
    Literal(VariableId, BodyId),
    Deref(ExprId),
    /// A member or element, at a byte offset that is a multiple of `stride`.
    Part {
        base: ExprId,
        offset: ExprId,
        stride: u32,
    },
    /// A place if its operand is one.
    Swizzle(ExprId, Picks),
    Load(ExprId),
    Address(ExprId),
    Op(Op, Flags, List),
    Splat(ExprId),
    /// The elements of scalars and vectors, in order.
    Vector(List),
    Call(FunctionId, List),
    /// Calls a function of scalars on each element.
    Map(FunctionId, List),
    /// `&&` or `||` on `bool`s, where the right operand must not be evaluated unless needed.
    ShortCircuit {
        is_and: bool,
        left: ExprId,
        right: ExprId,
    },
    /// `?:` on a `bool`, where only one arm may be evaluated.
    Conditional([ExprId; 3]),
    /// Discards the first operand.
    Sequence(ExprId, ExprId),
    Assign(ExprId, ExprId),
    /// Stores `value`, in which `Bound(place)` is what the place held. Yields that if `is_postfix`.
    Update {
        place: ExprId,
        value: ExprId,
        is_postfix: bool,
    },
    /// Evaluates the first operand once, and then the second, in which `Bound(first)` is its value.
    Let(ExprId, ExprId),
    Bound(ExprId),
    /// Something about a generic pointer.
    Marker(Marker, ExprId),
    /// A statement expression and its result.
    Block(BodyId, ExprId),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Category {
    Value,
    /// An lvalue.
    Place,
    /// Part of a value: it is read like a place, but cannot be assigned.
    Temporary,
}

#[derive(Clone, Copy)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: Ty,
    pub category: Category,
    /// Those of a place.
    pub qualifiers: Qualifiers,
    /// It is cheap, has no effect and cannot fault, so it may be evaluated when the source would not.
    pub is_harmless: bool,
    pub height: u16,
    pub at: Location,
}

impl Expr {
    pub fn qualified(&self) -> Qualified {
        Qualified { ty: self.ty, qualifiers: self.qualifiers }
    }
}

/// The values of an object's parts by byte offset, in the order of evaluation. The rest is zero.
#[derive(Default)]
pub struct Initializer {
    pub parts: SmallVec<[(u32, ExprId); 1]>,
}

/// The values `low..=high`, which are compared in the sign of the switch's type.
#[derive(Clone, Copy)]
pub struct Case {
    pub low: i128,
    pub high: i128,
    pub label: Label,
    pub at: Location,
}

pub enum Statement {
    Evaluate(ExprId),
    Initialize(VariableId, Initializer),
    Label(Label),
    LoopHead(Label, Unroll),
    Goto(Label),
    /// Goes to the first label if the `bool` holds.
    Branch(ExprId, [Label; 2]),
    /// The cases are sorted.
    Switch(ExprId, Vec<Case>, Label),
    Return(Option<ExprId>),
}

/// The contents of a variable in constant memory, or the first of one in global memory.
#[derive(Clone, Default)]
pub struct Data {
    pub bytes: Vec<u8>,
    /// Offsets of pointers, which hold an offset into the variable.
    pub relocations: std::collections::BTreeMap<u32, VariableId>,
}

pub struct Variable {
    pub name: Name,
    /// Its space says where it lives.
    pub ty: Qualified,
    /// What an attribute asks for, or 0. It is no part of the type, so no pointer or `typeof` inherits it.
    pub align: u16,
    pub at: Location,
    pub is_exported: bool,
    pub is_weak: bool,
    /// Nothing changes it after its initialiser, which runs before every use, and nothing takes its address.
    pub is_fixed: bool,
    /// The value of a `const` scalar.
    pub value: Option<u64>,
    /// For a private variable, the table that can stand in for it if it is fixed.
    pub data: Option<Data>,
    /// A `global` variable that this file defines as zeros, unless it has data.
    pub is_zeroed: bool,
}

pub struct Definition {
    pub params: Vec<VariableId>,
    pub body: BodyId,
    pub calls: Vec<(FunctionId, Location)>,
}

pub struct Function {
    pub name: Name,
    pub symbol: String,
    pub params: SmallVec<[Ty; 4]>,
    pub result: Ty,
    pub at: Location,
    pub is_static: bool,
    pub is_exported: bool,
    pub is_weak: bool,
    pub is_overloadable: bool,
    pub has_prototype: bool,
    pub inlining: Inlining,
    pub kernel: Option<KernelInfo>,
    pub definition: Option<Definition>,
}

pub struct Program {
    pub types: Types,
    pub exprs: PrimaryMap<ExprId, Expr>,
    operands: Vec<ExprId>,
    pub bodies: PrimaryMap<BodyId, Vec<Statement>>,
    pub variables: PrimaryMap<VariableId, Variable>,
    pub functions: PrimaryMap<FunctionId, Function>,
    pub formats: PrimaryMap<Format, Vec<u8>>,
}

impl Program {
    pub fn new(pointer_bits: u32) -> Self {
        Self {
            types: Types::new(pointer_bits),
            exprs: PrimaryMap::new(),
            operands: Vec::new(),
            bodies: PrimaryMap::new(),
            variables: PrimaryMap::new(),
            functions: PrimaryMap::new(),
            formats: PrimaryMap::new(),
        }
    }

    pub fn add_list(&mut self, operands: &[ExprId]) -> List {
        let start = self.operands.len() as u32;
        self.operands.extend_from_slice(operands);
        List { start, length: operands.len() as u32 }
    }

    pub fn list(&self, list: List) -> &[ExprId] {
        &self.operands[list.start as usize..][..list.length as usize]
    }

    pub fn as_constant(&self, expr: ExprId) -> Option<u64> {
        if let ExprKind::Const(bits) = self.exprs[expr].kind { Some(bits) } else { None }
    }
}
