//! Gives each element of a wide vector a work-item of its own.
//!
//! The scalar work is repeated by every element's work-item, so it must have no effects. Each element must touch
//! only memory that the other elements of the same vector leave alone.

use rustc_hash::FxHashMap;

use super::context::Scope;
use super::edit::{Emit, Substitution, align_at, int_type, rewrite};
use super::memory::{Action, Location, Memory, build_address};
use super::pipeline::{flatten, for_each_function, has_barriers};
use super::{Context, Error};
use crate::analysis::{CallGraph, Decomposer, Flow, Linear, Term, instructions};
use crate::{BinaryOp, Builder, Cast, Comparison, Function, Inst, Module, Op, Query, Type, Value};

/// With more accesses than this a kernel is left alone.
const MOST_ACCESSES: usize = 256;
const MOST_PACKED_BYTES: u32 = 8;

/// Rewrites a kernel whose vector work is all elementwise at one width, to run that many times as many work-items in
/// dimension 0. Returns the width, or 1 if the kernel stays as it is. The launch must multiply its global size and
/// offset in dimension 0 by this, as is done here to the facts, which must know both.
pub fn split_elements(module: &mut Module, context: &mut Context) -> Result<u32, Error> {
    let is_wide = |function: &Function| function.values.values().any(|inst| inst.ty.width >= 4);
    let Some((size, offset)) = context.facts.global_size[0].zip(context.facts.offset[0]) else { return Ok(1) };
    if !is_wide(&module.functions[context.kernel]) || has_barriers(module) || size.saturating_add(offset) >= 1 << 27 {
        return Ok(1);
    }
    let graph = flatten(module, context, true)?;
    let asks_for_ids =
        |&id: &crate::FuncId| module.functions[id].values.values().any(|inst| matches!(inst.op, Op::Query(..)));
    if graph.order.iter().filter(|&&id| id != context.kernel).any(asks_for_ids) {
        return Ok(1);
    }
    let mut width = None;
    for_each_function(module, &[context.kernel], context, &graph, true, &mut |function, scope| {
        let flow = Flow::new(function);
        width = common_width(function, &flow, scope, &graph).filter(|_| is_independent(function, &flow, scope));
        if let Some(width) = width {
            split(function, &flow, width, scope.pointer_bits());
        }
    });
    let width = width.map_or(1, u32::from);
    context.facts.global_size[0] = Some(size * u64::from(width));
    context.facts.offset[0] = Some(offset * u64::from(width));
    Ok(width)
}

/// The width of every vector, if the kernel can be split and would gain by it.
fn common_width(function: &Function, flow: &Flow, scope: &Scope, graph: &CallGraph) -> Option<u8> {
    let is_vector = |value: &Value| function.type_of(*value).is_vector();
    let width = instructions(function, &flow.cfg)
        .map(|(_, inst)| inst.ty.width)
        .find(|&width| width > 1)
        .filter(|&width| width >= 4)?;
    // Lanes that take a few bytes each already load and store whole words.
    let is_packed = |inst: &Inst| inst.ty.scalar.bits(64) < 32 && inst.ty.bytes(64) <= MOST_PACKED_BYTES;
    let mut loads =
        instructions(function, &flow.cfg).filter(|it| matches!(it.1.op, Op::Load { .. }) && is_vector(&it.0));
    if loads.next().is_some_and(|first| is_packed(first.1)) && loads.all(|(_, inst)| is_packed(inst)) {
        return None;
    }
    let (mut scalar_work, mut vector_work) = (0u64, 0u64);
    for &block in flow.cfg.order() {
        let weight = 1 << (3 * flow.loops.depth(block).min(8));
        let data = &function.blocks[block];
        for &value in data.params.iter().chain(&data.body) {
            let inst = &function.values[value];
            let is_wide = inst.ty.is_vector() || inst.args.iter().any(is_vector);
            let is_elementwise = match inst.op {
                Op::Query(query, dimension) => {
                    dimension > 0 || matches!(query, Query::GlobalId | Query::GlobalSize | Query::GlobalOffset)
                }
                Op::Cast(Cast::Bits) => function.type_of(inst.args[0]).width == inst.ty.width,
                Op::Store { .. } => is_wide,
                Op::Call(callee) => !is_wide && graph.of_function(callee).is_empty(),
                Op::Extract(_) | Op::SlotAddr(_) => false,
                Op::GlobalAddr(global) => scope.module.globals[global].space == crate::Space::Constant,
                Op::Param => inst.ty.space() != Some(crate::Space::Local),
                op => op.is_pure() || matches!(op, Op::Load { .. }),
            };
            let has_width = |value: &Value| [1, width].contains(&function.type_of(*value).width);
            if !is_elementwise || !has_width(&value) || !inst.args.iter().all(has_width) {
                return None;
            }
            let cost = u64::from(scope.context.cost(function, &Inst { ty: inst.ty.element(), ..inst.clone() }));
            match inst.op {
                Op::Param => {}
                Op::Build => {
                    scalar_work += weight * 2 * inst.args.windows(2).filter(|pair| pair[0] != pair[1]).count() as u64
                }
                Op::Load { .. } | Op::Store { .. } if is_wide => vector_work += weight * 8,
                _ if is_wide => vector_work += weight * cost,
                _ => scalar_work += weight * cost,
            }
        }
    }
    (scalar_work <= vector_work).then_some(width)
}

/// Whether no element can touch what another element of the same work-item stores.
fn is_independent(function: &Function, flow: &Flow, scope: &Scope) -> bool {
    let memory = Memory::new(function, flow, scope);
    let mut accesses = Vec::<(Location, bool, bool)>::new();
    for (_, inst) in instructions(function, &flow.cfg) {
        match (memory.action(function, inst), inst.op) {
            (Action::None, _) => {}
            (Action::Load(at) | Action::Store(at), Op::Load { align } | Op::Store { align })
                if accesses.len() < MOST_ACCESSES =>
            {
                accesses.push((at, u32::from(align) >= at.bytes, matches!(inst.op, Op::Store { .. })));
            }
            _ => return false,
        }
    }
    accesses.iter().filter(|(.., is_store)| *is_store).all(|(stored, is_aligned, _)| {
        accesses.iter().all(|(other, is_other_aligned, _)| {
            // In a loop, one root is not one address.
            let is_fixed = flow.loops.is_empty() && flow.loops.is_reducible();
            let is_in_step = (*is_aligned && *is_other_aligned)
                || (is_fixed && (stored.root, stored.offset) == (other.root, other.offset));
            let is_apart = if is_fixed { !stored.may_overlap(other) } else { stored.classes & other.classes == 0 };
            is_apart || (is_in_step && stored.bytes == other.bytes && other.ty.is_vector())
        })
    })
}

fn split(function: &mut Function, flow: &Flow, width: u8, pointer_bits: u32) {
    let decomposer = Decomposer { function, pointer_bits, ranges: None, opens: &|_| true };
    let mut addresses = FxHashMap::default();
    for (value, inst) in instructions(function, &flow.cfg) {
        if matches!(inst.op, Op::Store { .. }) || (matches!(inst.op, Op::Load { .. }) && inst.ty.is_vector()) {
            addresses.insert(value, decomposer.decompose(inst.args[0]));
        }
    }
    let params = std::mem::take(&mut function.blocks[Function::ENTRY].params);
    let body = std::mem::take(&mut function.blocks[Function::ENTRY].body);
    let types: Vec<Type> = params.iter().map(|&param| function.type_of(param)).collect();
    function.values.values_mut().for_each(|inst| inst.ty = inst.ty.element());
    let mut builder = Builder::new(function, Function::ENTRY);
    let id = builder.push(Op::Query(Query::GlobalId, 0), int_type(pointer_bits), &[]);
    let element = builder.with_constant(BinaryOp::And, id, u64::from(width - 1));
    let mut substitution = Substitution::default();
    for (old, ty) in params.into_iter().zip(types) {
        let param = builder.function.add_param(Function::ENTRY, ty);
        let elements: Vec<Value> = (0..ty.width).map(|index| builder.element(param, index)).collect();
        substitution.insert(old, pick(&mut builder, &elements, element));
    }
    let prologue = std::mem::replace(&mut function.blocks[Function::ENTRY].body, body);
    let splitter = Splitter { addresses, id, element, width, pointer_bits };
    rewrite(function, flow.cfg.order(), &mut |builder, value| splitter.visit(builder, value));
    function.blocks[Function::ENTRY].body.splice(..0, prologue);
    substitution.apply(function);
}

struct Splitter {
    /// The address of each vector access.
    addresses: FxHashMap<Value, Linear>,
    /// The new global id, and its element.
    id: Value,
    element: Value,
    width: u8,
    pointer_bits: u32,
}

impl Splitter {
    fn visit(&self, builder: &mut Builder, value: Value) -> Option<Value> {
        let inst = builder.function.values[value].clone();
        match inst.op {
            Op::Query(_, 0) => {
                let scaled = builder.push(inst.op, inst.ty, &[]);
                return Some(builder.with_constant(BinaryOp::LShr, scaled, self.width.trailing_zeros().into()));
            }
            Op::Build => return Some(pick(builder, &inst.args, self.element)),
            Op::Map(callee) => builder.function.values[value].op = Op::Call(callee),
            Op::Load { align } | Op::Store { align } => {
                let bytes =
                    builder.function.type_of(inst.args.get(1).copied().unwrap_or(value)).bytes(self.pointer_bits);
                let pointer = self.element_address(builder, self.addresses.get(&value)?, inst.args[0], bytes);
                let (access, align) = (&mut builder.function.values[value], align_at(align, bytes.into()));
                access.op = if inst.args.len() == 1 { Op::Load { align } } else { Op::Store { align } };
                access.args[0] = pointer;
            }
            _ => {}
        }
        None
    }

    /// Where neighbouring work-items had neighbouring vectors, the new id alone places the element.
    fn element_address(&self, builder: &mut Builder, address: &Linear, pointer: Value, bytes: u32) -> Value {
        let is_id = |term| matches!(term, Term::Value(value) if builder.function.values[value].op == Op::Query(Query::GlobalId, 0));
        let stride = i64::from(bytes) * i64::from(self.width);
        let mut address = address.clone();
        let folded = address
            .terms
            .iter_mut()
            .find(|(term, factor)| is_id(*term) && *factor == stride)
            .map(|term| *term = (Term::Value(self.id), bytes.into()));
        folded
            .and_then(|()| build_address(builder, &address, &|value| (value == self.id).into(), self.pointer_bits))
            .unwrap_or_else(|| {
                let offset = builder.with_constant(BinaryOp::Mul, self.element, bytes.into());
                builder.ptr_add(pointer, offset)
            })
    }
}

/// The value for this work-item's element.
fn pick(builder: &mut Builder, values: &[Value], element: Value) -> Value {
    let mut chosen = values[0];
    for index in (1..values.len()).filter(|&index| values[index] != values[index - 1]) {
        let before = builder.constant(builder.function.type_of(element), index as u64 - 1);
        let is_reached = builder.compare(Comparison::ULt, before, element);
        chosen = builder.select(is_reached, values[index], chosen);
    }
    chosen
}
