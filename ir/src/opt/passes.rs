//! The passes over one function, each under the name that `QUADRILLE_DUMP` and the file tests know it by.

use super::branches::{self, Change};
use super::context::Scope;
use super::pipeline::{flatten, for_each_function};
use super::simplify::{self as folding, Effort};
use super::{Context, Error, barriers, dead, local_arrays, loops, memory, placement, slots};
use crate::analysis::{CallGraph, Cfg, Flow};
use crate::{Function, Module};

/// Wraps each pass so that its result can be shown. An argument's default is for running the pass alone.
macro_rules! passes {
    (
        |$function:ident, $scope:ident|
        $($name:literal: $module:ident::$pass:ident($($arg:ident: $ty:ty = $default:expr),*) $(-> $result:ty)?;)*
    ) => {
        $(pub(super) fn $pass(function: &mut Function, $($arg: $ty),*) $(-> $result)? {
            let result = $module::$pass(function, $($arg),*);
            quadrille_dump::after($name, || &*function);
            result
        })*

        fn named(name: &str) -> Option<fn(&mut Function, &Scope)> {
            match name {
                $($name => Some(|$function, $scope| {
                    _ = $scope;
                    $(let $arg = $default;)*
                    _ = $pass($function, $($arg),*);
                }),)*
                _ => None,
            }
        }
    };
}

passes! {
    |function, known|
    "promote-slots": slots::promote_slots(scope: &Scope = known) -> bool;
    "simplify": folding::simplify(scope: &Scope = known, effort: Effort = Effort::Final);
    "dead-code": dead::remove_dead_code(cfg: &Cfg = &Cfg::new(function), scope: &Scope = known);
    "branches": branches::simplify_branches(cfg: &Cfg = &Cfg::new(function), scope: &Scope = known) -> Change;
    "rotate": loops::rotate_loops(scope: &Scope = known) -> bool;
    "single-rounds": loops::open_single_rounds(scope: &Scope = known) -> bool;
    "local-arrays": local_arrays::forward_local_arrays(scope: &Scope = known) -> bool;
    "idle-barriers": barriers::drop_idle_barriers(scope: &Scope = known);
    "count-pointers": loops::count_pointer_loops(scope: &Scope = known) -> bool;
    "unroll": loops::unroll_fully(scope: &Scope = known, budget: &mut u32 = &mut { u32::MAX }) -> bool;
    "forward-memory": memory::forward_memory(scope: &Scope = known) -> bool;
    "pack-counters": slots::pack_counters(scope: &Scope = known) -> bool;
    "index-by-selects": slots::index_by_selects(scope: &Scope = known) -> bool;
    "narrow": loops::narrow_params(scope: &Scope = known);
    "unused-loops": loops::remove_unused_loops(scope: &Scope = known);
    "hoist": loops::hoist_invariants(scope: &Scope = known);
    "promote-stores": loops::promote_stores(scope: &Scope = known) -> bool;
    "addresses": memory::reassociate_addresses(scope: &Scope = known) -> bool;
    "share": placement::share_among_arms();
    "strength": loops::reduce_strength(scope: &Scope = known) -> bool;
    "unroll-partly": loops::unroll_partly(scope: &Scope = known) -> bool;
    "merge": memory::merge_accesses(scope: &Scope = known);
    "sink-offsets": memory::sink_offsets(cfg: &Cfg = &Cfg::new(function), pointer_bits: u32 = known.pointer_bits());
    "sink": placement::sink_into_arms(flow: &Flow = &Flow::new(function));
    "pressure": placement::relieve_pressure(
        flow: &Flow = &Flow::new(function), registers: usize = known.tuning().registers as usize);
}

/// Runs one of [`quadrille_dump::OPTIMIZER_PASSES`] alone on a scalarized kernel and all that it calls.
pub fn run_pass(name: &str, module: &mut Module, context: &Context) -> Result<(), Error> {
    if name == "inline" {
        return flatten(module, context, false).map(drop);
    }
    let mut pass = named(name).ok_or_else(|| Error::UnknownPass(name.into()))?;
    let graph = CallGraph::new(module, [context.kernel]);
    for_each_function(module, &graph.order, context, &graph, false, &mut pass);
    Ok(())
}
