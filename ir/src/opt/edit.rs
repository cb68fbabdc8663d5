//! Small changes to a function that several passes make.

use cranelift_entity::EntityRef;

use crate::analysis::Cfg;
use crate::eval::mask;
use crate::{BinaryOp, Block, Builder, Cast, Comparison, Edge, Function, Op, Scalar, Terminator, Type, Value};

/// Values that stand for others, to be put in place in one sweep.
#[derive(Default)]
pub struct Substitution(Vec<Option<Value>>);

impl Substitution {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, old: Value, new: Value) {
        if self.0.len() <= old.index() {
            self.0.resize(old.index() + 1, None);
        }
        self.0[old.index()] = Some(new).filter(|&new| new != old);
    }

    #[inline]
    pub fn resolve(&mut self, value: Value) -> Value {
        let mut end = value;
        while let Some(&Some(next)) = self.0.get(end.index()) {
            end = next;
        }
        let mut link = value;
        while link != end {
            link = self.0[link.index()].replace(end).unwrap_or(end);
        }
        end
    }

    pub fn apply(mut self, function: &mut Function) {
        if self.is_empty() {
            return;
        }
        for block in function.blocks.values_mut() {
            for &value in &block.body {
                for arg in &mut function.values[value].args {
                    *arg = self.resolve(*arg);
                }
            }
            block.terminator.map_operands(|value| self.resolve(value));
        }
    }
}

/// Calls `visit` with each operand in the reachable blocks, and the block that has it.
pub fn for_each_use(function: &Function, cfg: &Cfg, mut visit: impl FnMut(Value, Block)) {
    for &block in cfg.order() {
        let data = &function.blocks[block];
        data.body.iter().flat_map(|&value| &function.values[value].args).for_each(|&arg| visit(arg, block));
        data.terminator.operands().for_each(|operand| visit(operand, block));
    }
}

/// Offers each instruction of some blocks to `rewrite`, with a builder just ahead of it. If that returns a value,
/// the instruction goes and the value takes its place. Returns whether any went.
pub fn rewrite(
    function: &mut Function,
    blocks: &[Block],
    rewrite: &mut dyn FnMut(&mut Builder, Value) -> Option<Value>,
) -> bool {
    let mut substitution = Substitution::default();
    for &block in blocks {
        let body = std::mem::take(&mut function.blocks[block].body);
        function.blocks[block].body.reserve(body.len());
        let mut builder = Builder::new(function, block);
        for value in body {
            builder.position = builder.function.values[value].position;
            match rewrite(&mut builder, value) {
                Some(new) => substitution.insert(value, new),
                None => builder.function.blocks[block].body.push(value),
            }
        }
    }
    let changed = !substitution.is_empty();
    substitution.apply(function);
    changed
}

pub fn edge_mut(function: &mut Function, (block, index): (Block, usize)) -> &mut Edge {
    &mut function.blocks[block].terminator.edges_mut()[index]
}

pub fn edge(function: &Function, (block, index): (Block, usize)) -> &Edge {
    &function.blocks[block].terminator.edges()[index]
}

/// Sends some edges, which have one target, through a new block.
pub fn funnel(function: &mut Function, edges: &[(Block, usize)]) -> Block {
    let block = function.add_block();
    let mut onward = edge(function, edges[0]).clone();
    if let &[only] = edges {
        *edge_mut(function, only) = block.into();
    } else {
        for arg in &mut onward.args {
            *arg = function.add_param(block, function.type_of(*arg));
        }
        edges.iter().for_each(|&edge| edge_mut(function, edge).target = block);
    }
    function.blocks[block].terminator = Terminator::Jump(onward);
    block
}

pub fn int_type(bits: u32) -> Type {
    Type::of(Scalar::int(bits).expect("every scalar in memory has the width of an integer"))
}

/// The alignment of an address that lies `offset` past an aligned one.
pub fn align_at(align: u16, offset: i64) -> u16 {
    1 << (offset | i64::from(align)).trailing_zeros()
}

/// A comparison of two pointers, as one of their offsets from a third. Pointers that are put in order lie in one
/// object, which does not wrap around.
pub fn between_offsets(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::ULt => Comparison::SLt,
        Comparison::ULe => Comparison::SLe,
        other => other,
    }
}

/// Shorthands for the optimizer's own code.
pub trait Emit {
    fn with_constant(&mut self, op: BinaryOp, value: Value, constant: u64) -> Value;
    fn offset(&mut self, pointer: Value, offset: i64, pointer_bits: u32) -> Value;
    /// Truncates or zero-extends an integer.
    fn resize(&mut self, value: Value, bits: u32) -> Value;
    /// The same bits as another scalar type.
    fn reinterpret(&mut self, value: Value, ty: Type, pointer_bits: u32) -> Value;
    /// One element of a vector, or a scalar itself.
    fn element(&mut self, value: Value, index: u8) -> Value;
    /// A vector, or the only element.
    fn gather(&mut self, elements: &[Value]) -> Value;
}

impl Emit for Builder<'_> {
    fn with_constant(&mut self, op: BinaryOp, value: Value, constant: u64) -> Value {
        if matches!((op, constant), (BinaryOp::Add | BinaryOp::Shl | BinaryOp::LShr, 0) | (BinaryOp::Mul, 1)) {
            return value;
        }
        let constant = self.constant(self.function.type_of(value), constant);
        self.binary(op, value, constant)
    }

    fn offset(&mut self, pointer: Value, offset: i64, pointer_bits: u32) -> Value {
        if offset as u64 & mask(pointer_bits) == 0 {
            return pointer;
        }
        let offset = self.constant(int_type(pointer_bits), offset as u64);
        self.ptr_add(pointer, offset)
    }

    fn resize(&mut self, value: Value, bits: u32) -> Value {
        match self.function.type_of(value).scalar.bits(0).cmp(&bits) {
            std::cmp::Ordering::Less => self.cast(Cast::ZeroExtend, int_type(bits), value),
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater => self.cast(Cast::Truncate, int_type(bits), value),
        }
    }

    fn reinterpret(&mut self, mut value: Value, ty: Type, pointer_bits: u32) -> Value {
        let from = self.function.type_of(value);
        if from == ty {
            return value;
        }
        if !from.scalar.is_int() && !ty.scalar.is_int() {
            value = self.cast(Cast::Bits, int_type(from.scalar.bits(pointer_bits)), value);
        }
        self.cast(Cast::Bits, ty, value)
    }

    fn element(&mut self, value: Value, index: u8) -> Value {
        let inst = &self.function.values[value];
        match inst.op {
            _ if !inst.ty.is_vector() => value,
            Op::Build => inst.args[usize::from(index)],
            Op::Const(_) | Op::Undef => {
                let element = crate::Inst::new(inst.op, inst.ty.element(), &[]);
                self.function.values.push(element)
            }
            _ => self.extract(value, index),
        }
    }

    fn gather(&mut self, elements: &[Value]) -> Value {
        match *elements {
            [only] => only,
            _ => self.push(Op::Build, self.function.type_of(elements[0]).with_width(elements.len() as u8), elements),
        }
    }
}
