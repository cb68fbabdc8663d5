//! Passes that treat a launch as a whole, for targets that run work-items in lanes.
//!
//! Work-items that cooperate get their local memory rearranged (`arena`), and smaller groups (`fold`, `strips`). The
//! others leave their groups and their padding (`trim`), and are numbered so that neighbouring lanes touch neighbouring memory
//! (`order`). Each of these may change the launch's sizes in the facts, and the target must then launch those.

mod arena;
mod columns;
mod fold;
mod mailboxes;
mod order;
mod owners;
mod strides;
mod strips;
mod trace;
mod trim;
mod variables;

pub use arena::arena_of;
pub use owners::sole_stores;

use super::Context;
use super::edit::{Emit, for_each_use, int_type, rewrite};
use super::pipeline::{for_each_function, settle};
use super::specialize::specialize_function;
use crate::analysis::{CallGraph, Cfg, instructions};
use crate::{BinaryOp, Builder, Flags, FuncId, Function, Global, Inst, LaunchFacts, Module, Op, Query, Space, Value};

/// The work-items that are taken to run side by side.
const LANES: usize = 16;
const LINE_BYTES: u32 = 64;

pub fn regroup(module: &mut Module, context: &mut Context, graph: &CallGraph) {
    if !context.tuning.regroups {
        return;
    }
    let (all, callees) = (&graph.order, &graph.order[..graph.order.len() - 1]);
    let may_renumber = !has_any(module, callees, |inst| matches!(inst.op, Op::Query(..)));
    // A work-item may wait for one that is near it, and only such a one is sure to be running.
    let may_wait =
        |inst: &Inst| matches!(inst.op, Op::Atomic(_) | Op::Fence(_)) || inst.flags.contains(Flags::VOLATILE);
    let may_reorder = may_renumber && !has_any(module, all, may_wait);
    if context.tuning.has_arena
        && has_any(module, all, needs_group)
        && arena::stage(module, context, graph, may_renumber, may_reorder)
    {
        // A new branch may have come between a vector and its use.
        super::scalarize(module);
        simplify(module, context, graph);
        if let Some(arena) = arena_of(module).filter(|&arena| may_reorder && is_only_local(module, context, arena))
            && fold::fold_groups(module, context, arena)
        {
            super::scalarize(module);
            simplify(module, context, graph);
        }
    }
    if has_any(module, all, needs_group) {
        return;
    }
    if may_reorder && !has_any(module, all, uses_group) && trim::trim(module, context, graph) {
        simplify(module, context, graph);
    }
    if may_reorder && order::reorder(module, context)
        || all.iter().fold(false, |changed, &id| derive_ids(&mut module.functions[id]) | changed)
    {
        simplify(module, context, graph);
    }
    context.tuning.regroups = false;
}

/// Whether the kernel uses the arena, and no other local memory.
fn is_only_local(module: &Module, context: &Context, arena: Global) -> bool {
    let function = &module.functions[context.kernel];
    let (cfg, mut roots) = (Cfg::new(function), Vec::new());
    for_each_use(function, &cfg, |value, _| {
        let inst = &function.values[value];
        let is_root = matches!(inst.op, Op::GlobalAddr(_)) || function.blocks[Function::ENTRY].params.contains(&value);
        roots.extend((inst.ty.space() == Some(Space::Local) && is_root).then_some(inst.op));
    });
    !roots.is_empty() && roots.iter().all(|&root| root == Op::GlobalAddr(arena))
}

fn has_any(module: &Module, ids: &[FuncId], test: impl Fn(&Inst) -> bool) -> bool {
    let mut functions = ids.iter().map(|&id| &module.functions[id]).filter(|function| function.is_defined());
    functions.any(|function| instructions(function, &Cfg::new(function)).any(|(_, inst)| test(inst)))
}

fn simplify(module: &mut Module, context: &Context, graph: &CallGraph) {
    for_each_function(module, &graph.order, context, graph, false, &mut |function, scope| {
        specialize_function(function, scope.context);
        settle(function, scope);
    });
}

/// Whether an instruction only makes sense with the whole group at hand.
fn needs_group(inst: &Inst) -> bool {
    matches!(inst.op, Op::Barrier(_) | Op::SubGroup(_)) || inst.ty.space() == Some(Space::Local)
}

/// Whether an instruction needs its group, or asks about it.
pub fn uses_group(inst: &Inst) -> bool {
    needs_group(inst) || matches!(inst.op, Op::Query(Query::LocalId | Query::GroupId, _))
}

/// Computes local and group ids from global ones. Returns whether there were any.
fn derive_ids(function: &mut Function) -> bool {
    function.is_defined()
        && rewrite(function, Cfg::new(function).order(), &mut |builder, value| {
            let Inst { op, ty, .. } = builder.function.values[value];
            let Op::Query(query @ (Query::LocalId | Query::GroupId), dimension) = op else { return None };
            let [id, offset, size] = [Query::GlobalId, Query::GlobalOffset, Query::LocalSize]
                .map(|part| builder.push(Op::Query(part, dimension), ty, &[]));
            let index = builder.binary(BinaryOp::Sub, id, offset);
            Some(builder.binary(if query == Query::LocalId { BinaryOp::URem } else { BinaryOp::UDiv }, index, size))
        })
}

/// The global and the local size, if they are known and the launch has no offset.
fn plain_sizes(facts: &LaunchFacts) -> Option<([u64; 3], [u64; 3])> {
    let ([Some(x), Some(y), Some(z)], [Some(a), Some(b), Some(c)]) = (facts.global_size, facts.local_size) else {
        return None;
    };
    let is_small = x.checked_mul(y)?.checked_mul(z)? < 1 << 31;
    let is_even =
        [(x, a), (y, b), (z, c)].iter().all(|&(global, local)| global > 0 && global.is_multiple_of(local.into()));
    (is_small && is_even && facts.offset == [Some(0); 3] && facts.dimensions.is_some())
        .then_some(([x, y, z], [a, b, c].map(u64::from)))
}

fn query(builder: &mut Builder, query: Query, dimension: usize, bits: u32) -> Value {
    builder.push(Op::Query(query, dimension as u8), int_type(bits), &[])
}

/// `number / unit % size`.
fn digit_of(builder: &mut Builder, number: Value, unit: u64, size: u64) -> Value {
    let quotient = builder.with_constant(BinaryOp::UDiv, number, unit);
    builder.with_constant(BinaryOp::URem, quotient, size)
}

/// Runs `body` with a builder at the start of the function.
fn at_entry<T>(function: &mut Function, body: impl FnOnce(&mut Builder) -> T) -> T {
    let rest = std::mem::take(&mut function.blocks[Function::ENTRY].body);
    let result = body(&mut Builder::new(function, Function::ENTRY));
    function.blocks[Function::ENTRY].body.extend(rest);
    result
}
