//! Rebuilds addresses as a base, then the parts that change least, then a constant.
//!
//! Accesses that differ by a constant then share everything else, and what a loop does not change can leave it.

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashMap;

use crate::analysis::{Cfg, Decomposer, Flow, Homes, Linear, Term, instructions, strip_offset};
use crate::opt::context::Scope;
use crate::opt::edit::{Emit, int_type, rewrite};
use crate::{BinaryOp, Builder, Cast, Function, Op, Value};

fn is_access(op: Op) -> bool {
    matches!(op, Op::Load { .. } | Op::Store { .. } | Op::Atomic(_))
}

/// Returns whether anything changed. Invariant code must have left its loops already.
pub fn reassociate_addresses(function: &mut Function, scope: &Scope) -> bool {
    let (flow, pointer_bits) = (Flow::new(function), scope.pointer_bits());
    let homes = Homes::new(function, &flow.cfg);
    let depth = |value: Value| flow.loops.depth(homes.of(value));
    let ranges = (pointer_bits == 64).then(|| scope.ranges(function, &flow));
    let mut decomposer = Decomposer { function, pointer_bits, ranges: ranges.as_ref(), opens: &|_| true };
    let is_open = find_open(&decomposer, &flow.cfg, &depth, !scope.tuning().narrows);
    let opens = |value: Value| is_open[value.index()] || function.values[value].op == Op::PtrAdd;
    decomposer.opens = &opens;
    let mut sums = FxHashMap::default();
    for (value, inst) in instructions(function, &flow.cfg).filter(|(_, inst)| is_access(inst.op)) {
        if is_open[strip_offset(function, inst.args[0], pointer_bits).0.index()] {
            sums.insert(value, decomposer.decompose(inst.args[0]));
        }
    }
    if sums.is_empty() {
        return false;
    }
    rewrite(function, flow.cfg.order(), &mut |builder, value| {
        builder.function.values[value].args[0] = build_address(builder, sums.get(&value)?, &depth, pointer_bits)?;
        None
    });
    true
}

/// Finds the sums worth taking apart: those that hold a constant, or that mix a loop's values with invariants.
/// Where wide arithmetic is cheap it takes `all`, so that `a + b` gets the same root as its neighbour `a + (b + 1)`.
fn find_open(decomposer: &Decomposer, cfg: &Cfg, depth: &dyn Fn(Value) -> u32, all: bool) -> Vec<bool> {
    let function = decomposer.function;
    let mut is_compared = vec![false; function.values.len()];
    for (_, inst) in instructions(function, cfg).filter(|(_, inst)| matches!(inst.op, Op::Compare(_))) {
        inst.args.iter().for_each(|arg| is_compared[arg.index()] = true);
    }
    let mut is_open = vec![false; function.values.len()];
    for (value, inst) in instructions(function, cfg) {
        let Some(parts) = decomposer.parts(value) else { continue };
        let is_constant = |part: Value| function.as_constant(part).is_some();
        let adds_constant = parts.iter().any(|&(part, _)| is_constant(part));
        let is_mixed = inst.op != Op::PtrAdd && parts.iter().any(|&(part, _)| depth(part) < depth(value));
        // What a condition says of a sum would be lost with the sum, unless it only adds a constant.
        is_open[value.index()] = (!is_compared[value.index()] || adds_constant)
            && (all || adds_constant || is_mixed || parts.iter().any(|&(part, _)| is_open[part.index()]));
    }
    is_open
}

/// Computes a pointer from its sum, adding the terms of each `depth` together and the shallowest first.
pub fn build_address(
    builder: &mut Builder,
    sum: &Linear,
    depth: &dyn Fn(Value) -> u32,
    pointer_bits: u32,
) -> Option<Value> {
    let (roots, mut terms): (Vec<_>, Vec<_>) =
        sum.terms.iter().partition(|(term, _)| builder.function.type_of(term.value()).space().is_some());
    let &[(Term::Value(mut pointer), 1)] = &roots[..] else { return None };
    let floor = depth(pointer);
    let level = |&(term, _): &(Term, i64)| depth(term.value()).max(floor);
    terms.sort_by_key(|term| (level(term), term.1 < 0));
    for terms in terms.chunk_by(|a, b| level(a) == level(b)) {
        let offset = build_sum(builder, &Linear { terms: terms.into(), constant: 0 }, pointer_bits);
        pointer = builder.ptr_add(pointer, offset);
    }
    Some(builder.offset(pointer, sum.constant, pointer_bits))
}

/// Computes a sum of integers, with one shift for what their factors have in common.
pub fn build_sum(builder: &mut Builder, sum: &Linear, bits: u32) -> Value {
    // Terms may have cancelled, or wrapped to zero.
    let terms = || sum.terms.iter().filter(|(_, factor)| factor.trailing_zeros() < bits);
    let shift = terms().map(|(_, factor)| factor.trailing_zeros()).min().unwrap_or(0);
    let mut total = builder.constant(int_type(bits), 0);
    for (index, &(term, factor)) in terms().enumerate() {
        let mut value = term.value();
        if builder.function.type_of(value) != int_type(bits) {
            value = builder.cast(Cast::SignExtend, int_type(bits), value);
        }
        let product = builder.with_constant(BinaryOp::Mul, value, (factor >> shift).unsigned_abs());
        total = match (index, factor < 0) {
            (_, true) => builder.binary(BinaryOp::Sub, total, product),
            (0, _) => product,
            _ => builder.binary(BinaryOp::Add, total, product),
        };
    }
    let total = builder.with_constant(BinaryOp::Shl, total, shift.into());
    builder.with_constant(BinaryOp::Add, total, sum.constant as u64)
}

/// Adds each constant offset just ahead of its access, so that it holds no register meanwhile.
pub fn sink_offsets(function: &mut Function, cfg: &Cfg, pointer_bits: u32) {
    let mut latest = SecondaryMap::<Value, Option<(Value, crate::Block)>>::new();
    rewrite(function, cfg.order(), &mut |builder, value| {
        let inst = &builder.function.values[value];
        let pointer = *inst.args.first().filter(|_| is_access(inst.op))?;
        let (root, offset) = strip_offset(builder.function, pointer, pointer_bits);
        let near = latest[pointer].filter(|near| near.1 == builder.block).map(|near| near.0);
        let near = near.unwrap_or_else(|| builder.offset(root, offset, pointer_bits));
        latest[pointer] = Some((near, builder.block));
        builder.function.values[value].args[0] = near;
        None
    });
}
