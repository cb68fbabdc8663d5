//! Generic pointers, which the IR does not have.
//!
//! A front end gives a generic pointer the type of a global one, and says what it does with it by calling the
//! [`Marker`]s. [`Markers::resolve`] then finds out where each points (`infer.rs`) and gives it that space's own type
//! (`rewrite.rs`), with a copy of a function for each way in which it is called. Such a pointer costs nothing.
//!
//! A pointer that may point to several spaces, or that goes through memory or to another module, carries a tag in its
//! top four bits, and each access tests it. A global address is its own generic one. So no target may have global
//! addresses that start with a tag, nor local or private ones that use those bits.

mod infer;
mod rewrite;

use std::collections::BTreeMap;

use quadrille_ir::{
    BinaryOp, Builder, Cast, Comparison, FuncId, Function, Inlining, Linkage, Module, Op, Space, Terminator, Type,
    Value,
};

/// The type of a generic pointer in IR.
pub(crate) const GENERIC: Type = Type::ptr(Space::Global);
/// The spaces that a generic pointer may point to. Testing for them in this order leaves the commonest as the default.
pub(crate) const SPACES: [Space; 3] = [Space::Private, Space::Local, Space::Global];
const TAG_BITS: u32 = 4;
const TEST_PREFIX: &str = "__generic_is";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Marker {
    /// The generic pointer for one of this space.
    From(Space),
    /// The pointer of this space, for a generic one that points there.
    To(Space),
    /// Whether a generic pointer points to this space. Null is global.
    Is(Space),
    /// Its operand, which is generic. An access through the result, or at an offset from it, finds the right space.
    Generic,
}

/// The functions that stand for markers in one module.
#[derive(Default)]
pub(crate) struct Markers {
    functions: BTreeMap<Marker, FuncId>,
    by_function: BTreeMap<FuncId, Marker>,
}

/// Whether any function tests a tag, which needs the addresses that this module's description asks for.
pub fn tests_pointer_tags(module: &Module) -> bool {
    module.functions.values().any(|function| function.name.starts_with(TEST_PREFIX))
}

impl Markers {
    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }

    pub fn call(&mut self, module: &mut Module, builder: &mut Builder, marker: Marker, operand: Value) -> Value {
        let size_type = module.size_type();
        let id = *self.functions.entry(marker).or_insert_with(|| module.functions.push(define(marker, size_type)));
        self.by_function.insert(id, marker);
        builder.push(Op::Call(id), module.functions[id].result, &[operand])
    }

    pub fn of(&self, op: Op) -> Option<Marker> {
        self.by_function.get(&op.callee()?).copied()
    }

    /// The module must be well formed and free of recursion.
    pub fn resolve(&mut self, module: &mut Module) -> Result<(), &'static str> {
        if self.is_empty() { Ok(()) } else { rewrite::module(module, self) }
    }
}

/// A Pi 0 to 3 has no memory there. On a Pi 4 or 5 Linux hands out addresses from 0 upwards, and gets there late.
fn tag(space: Space) -> u64 {
    match space {
        Space::Global => 0,
        Space::Local => 0xa,
        Space::Private => 0xb,
        Space::Constant => unreachable!("such a pointer is never tagged"),
    }
}

/// What a marker does where nothing is known of its operand.
fn define(marker: Marker, size_type: Type) -> Function {
    let (name, from, to) = match marker {
        Marker::From(space) => (format!("__generic_from_{space}"), Type::ptr(space), GENERIC),
        Marker::To(space) => (format!("__generic_to_{space}"), GENERIC, Type::ptr(space)),
        Marker::Is(space) => (format!("{TEST_PREFIX}_{space}"), GENERIC, Type::BOOL),
        Marker::Generic => ("__generic".into(), GENERIC, GENERIC),
    };
    let declaration = Function::declare(name, vec![from], to);
    let mut function = Function { linkage: Linkage::Internal, inlining: Inlining::Always, ..declaration };
    let mut builder = Builder::define(&mut function);
    let pointer = builder.function.blocks[Function::ENTRY].params[0];
    let shift = size_type.scalar.bits(0) - TAG_BITS;
    let address = builder.cast(Cast::Bits, size_type, pointer);
    let mut with = |op, operand, bits| {
        let constant = builder.constant(size_type, bits);
        builder.push(op, if matches!(op, Op::Compare(_)) { Type::BOOL } else { size_type }, &[operand, constant])
    };
    let result = match marker {
        Marker::From(space @ (Space::Local | Space::Private)) => {
            let is_null = with(Op::Compare(Comparison::Eq), address, 0);
            let tagged = with(Op::Binary(BinaryOp::Or), address, tag(space) << shift);
            let address = builder.select(is_null, address, tagged);
            builder.cast(Cast::Bits, to, address)
        }
        Marker::To(Space::Local | Space::Private) => {
            let address = with(Op::Binary(BinaryOp::And), address, (1 << shift) - 1);
            builder.cast(Cast::Bits, to, address)
        }
        Marker::Is(Space::Global) => {
            let found = with(Op::Binary(BinaryOp::LShr), address, shift.into());
            let tests =
                [Space::Local, Space::Private].map(|space| with(Op::Compare(Comparison::Ne), found, tag(space)));
            builder.binary(BinaryOp::And, tests[0], tests[1])
        }
        Marker::Is(space @ (Space::Local | Space::Private)) => {
            let found = with(Op::Binary(BinaryOp::LShr), address, shift.into());
            with(Op::Compare(Comparison::Eq), found, tag(space))
        }
        _ if from == to => pointer,
        _ => builder.constant(to, 0),
    };
    builder.terminate(Terminator::Return(Some(result)));
    function
}
