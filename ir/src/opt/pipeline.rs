//! The order of the passes.

use super::branches::Change;
use super::context::Scope;
use super::dead::forward_params;
use super::groups::regroup;
use super::halves::join_halves;
use super::inline::inline_calls;
use super::local_arrays::may_have_local_arrays;
use super::passes::*;
use super::simplify::Effort;
use super::specialize::specialize_function;
use super::sub_groups::drop_settled_collectives;
use super::{Context, Error};
use crate::analysis::{Aliases, CallGraph, Cfg, Flow};
use crate::{FuncId, Function, Module, Op, Type, link};

/// The most times that passes which feed one another are repeated.
const ROUNDS: usize = 6;
/// The most that full unrolling adds to a function, beyond twice its own size.
const UNROLL_BUDGET: u32 = 24_000;

/// Fewer unused values than this are not worth removing early.
const LEAST_GARBAGE: usize = 4096;

type Pass<'a> = dyn FnMut(&mut Function, &Scope) + 'a;

/// Cheap clean-up that holds for every target and launch: variables to SSA, integer folding, dead code.
pub fn tidy(module: &mut Module) {
    let context = Context::new(FuncId::from_u32(0));
    let graph = CallGraph::new(module, module.functions.keys());
    let aliases = Aliases::new(module, None, &context.facts, false);
    for &id in &graph.order {
        let mut function = take(module, id);
        if function.is_defined() {
            let scope = Scope {
                module,
                id,
                context: &context,
                graph: &graph,
                aliases: &aliases,
                is_targeted: false,
                keeps_vectors: true,
            };
            settle(&mut function, &scope);
        }
        module.functions[id] = function;
    }
}

/// Optimizes a kernel, which should be scalarized, and all that it calls. Everything else is dropped.
pub fn optimize(module: &mut Module, context: &mut Context) -> Result<(), Error> {
    // The ranges of the global ids would fold each store of a local array in its own way, so that none is like another.
    let mut early = context.clone();
    if context.tuning.forwards_local_arrays && has_barriers(module) {
        for (global, local) in early.facts.global_size.iter_mut().zip(context.facts.local_size) {
            global.take_if(|global| local.is_some_and(|local| *global > local.into()));
        }
    }
    let graph = flatten(module, &early, false)?;
    for_each_function(module, &graph.order, &early, &graph, false, &mut open_loops);
    if early.facts.global_size != context.facts.global_size {
        for_each_function(module, &graph.order, context, &graph, false, &mut refold);
    }
    for_each_function(module, &graph.order, context, &graph, false, &mut open_up);
    regroup(module, context, &graph);
    quadrille_dump::after("regroup", || &*module);
    for_each_function(module, &graph.order, context, &graph, false, &mut optimize_function);
    *module = link::extract(module, &[context.kernel]);
    context.kernel = FuncId::from_u32(0);
    Ok(())
}

/// Inlines calls, and returns those that are left. Folding may leave a function with fewer callers, so it is tried twice.
pub fn flatten(module: &mut Module, context: &Context, keeps_vectors: bool) -> Result<CallGraph, Error> {
    let mut graph = CallGraph::new(module, [context.kernel]);
    let mut unsettled = graph.order.clone();
    for _ in 0..2 {
        for_each_function(module, &unsettled, context, &graph, keeps_vectors, &mut settle);
        if graph.order.len() == 1 {
            return Ok(graph);
        }
        graph = CallGraph::new(module, [context.kernel]);
        let grown = inline_calls(module, context, &graph)?;
        if grown.is_empty() {
            return Ok(graph);
        }
        graph = CallGraph::new(module, [context.kernel]);
        unsettled = graph.order.iter().copied().filter(|&id| grown.contains(id)).collect();
    }
    for_each_function(module, &unsettled, context, &graph, keeps_vectors, &mut settle);
    Ok(graph)
}

/// Takes a function out of its module, leaving a declaration.
pub fn take(module: &mut Module, id: FuncId) -> Function {
    std::mem::replace(&mut module.functions[id], Function::declare("", Vec::new(), Type::VOID))
}

pub fn for_each_function(
    module: &mut Module,
    ids: &[FuncId],
    context: &Context,
    graph: &CallGraph,
    keeps_vectors: bool,
    pass: &mut Pass,
) {
    let aliases = Aliases::new(module, Some(context.kernel), &context.facts, true);
    for &id in ids {
        let mut function = take(module, id);
        if function.is_defined() {
            pass(
                &mut function,
                &Scope { module, id, context, graph, aliases: &aliases, is_targeted: true, keeps_vectors },
            );
        }
        module.functions[id] = function;
    }
}

/// Promotes what it can, folds, and leaves the function compact.
pub fn settle(function: &mut Function, scope: &Scope) {
    promote_slots(function, scope);
    refold(function, scope);
}

fn refold(function: &mut Function, scope: &Scope) {
    for _ in 0..ROUNDS {
        fold(function, scope, Effort::Quick);
        if !promote_slots(function, scope) {
            break;
        }
    }
    *function = function.compacted();
}

fn fold(function: &mut Function, scope: &Scope, effort: Effort) {
    let cfg = Cfg::new(function);
    forward_params(function, &cfg);
    // Every pass keeps tables as long as the function's, so garbage crowds them out of the processor's cache.
    let placed: usize = cfg.order().iter().map(|&block| function.blocks[block].body.len()).sum();
    if function.values.len() > 2 * placed + LEAST_GARBAGE {
        *function = function.compacted();
    }
    simplify(function, scope, effort);
    if clean(function, scope) == Change::Paths && scope.is_targeted {
        simplify(function, scope, Effort::Quick);
        clean(function, scope);
    }
}

fn clean(function: &mut Function, scope: &Scope) -> Change {
    let mut change = Change::None;
    for _ in 0..ROUNDS {
        let cfg = Cfg::new(function);
        forward_params(function, &cfg);
        remove_dead_code(function, &cfg, scope);
        match simplify_branches(function, &cfg, scope) {
            Change::None => break,
            made => change = change.max(made),
        }
    }
    change
}

fn has_loops(function: &Function) -> bool {
    Cfg::new(function).has_cycles()
}

pub fn has_barriers(module: &Module) -> bool {
    module.functions.values().any(|function| function.values.values().any(|inst| matches!(inst.op, Op::Barrier(_))))
}

/// Rotates loops, and removes the local arrays that need nothing more.
fn open_loops(function: &mut Function, scope: &Scope) {
    if drop_settled_collectives(function, scope) {
        fold(function, scope, Effort::Quick);
        fold(function, scope, Effort::Quick);
    }
    if has_loops(function) && rotate_loops(function, scope) {
        fold(function, scope, Effort::Quick);
        if open_single_rounds(function, scope) {
            fold(function, scope, Effort::Quick);
        }
    }
    if may_have_local_arrays(function, scope) {
        remove_local_arrays(function, scope);
    }
}

/// Removes the loops and arrays that hide what a kernel does.
fn open_up(function: &mut Function, scope: &Scope) {
    if may_have_local_arrays(function, scope) {
        fold(function, scope, Effort::Thorough);
        remove_local_arrays(function, scope);
    }
    if has_loops(function) {
        unroll_and_promote(function, scope);
    }
    // A local array may be filled from a private array, or from another.
    if may_have_local_arrays(function, scope) {
        remove_local_arrays(function, scope);
    }
}

fn optimize_function(function: &mut Function, scope: &Scope) {
    // A forwarded pointer or index may be all that kept a slot in memory.
    if forward_memory(function, scope) && !function.slots.is_empty() {
        refold(function, scope);
    }
    if pack_counters(function, scope) {
        settle(function, scope);
    }
    if index_by_selects(function, scope) {
        settle(function, scope);
    }
    if scope.context.float_env.has_half_unit && join_halves(function) {
        fold(function, scope, Effort::Thorough);
    }
    if scope.tuning().narrows {
        narrow_params(function, scope);
    }
    fold(function, scope, Effort::Final);
    if promote_slots(function, scope) {
        refold(function, scope);
    }
    if has_loops(function) {
        tune_loops(function, scope);
    }
    if reassociate_addresses(function, scope) {
        fold(function, scope, Effort::Quick);
        if has_loops(function) {
            hoist_invariants(function, scope);
        }
    }
    share_among_arms(function);
    if forward_memory(function, scope) {
        fold(function, scope, Effort::Quick);
    }
    merge_accesses(function, scope);
    clean(function, scope);
    let flow = Flow::new(function);
    sink_offsets(function, &flow.cfg, scope.pointer_bits());
    remove_dead_code(function, &flow.cfg, scope);
    sink_into_arms(function, &flow);
    relieve_pressure(function, &flow, scope.tuning().registers as usize);
}

fn remove_local_arrays(function: &mut Function, scope: &Scope) {
    if forward_local_arrays(function, scope) {
        specialize_function(function, scope.context);
        refold(function, scope);
        drop_idle_barriers(function, scope);
    }
}

/// Unrolling makes indices constant, which frees arrays, which may make more loops countable.
pub fn unroll_and_promote(function: &mut Function, scope: &Scope) {
    if count_pointer_loops(function, scope) {
        fold(function, scope, Effort::Quick);
    }
    let mut budget = UNROLL_BUDGET.saturating_add(2 * function.values.len() as u32);
    for _ in 0..ROUNDS {
        if !unroll_fully(function, scope, &mut budget) {
            break;
        }
        refold(function, scope);
    }
}

fn tune_loops(function: &mut Function, scope: &Scope) {
    remove_unused_loops(function, scope);
    hoist_invariants(function, scope);
    for _ in 0..ROUNDS {
        if !promote_stores(function, scope) {
            break;
        }
        settle(function, scope);
        hoist_invariants(function, scope);
    }
    if reassociate_addresses(function, scope) {
        fold(function, scope, Effort::Quick);
        hoist_invariants(function, scope);
    }
    share_among_arms(function);
    if scope.tuning().reduces_strength && reduce_strength(function, scope) {
        fold(function, scope, Effort::Quick);
    }
    if unroll_partly(function, scope) {
        fold(function, scope, Effort::Thorough);
    }
}
