//! Replaces loops whose rounds can be counted with one copy of the body for each round.

use cranelift_entity::SecondaryMap;

use super::simulate::{COPIES_PER_SIZE, Simulator};
use super::{CanonicalLoop, canonical_flow, canonical_loops};
use crate::BinaryOp::{AShr, LShr, Mul, SDiv, Shl, UDiv};
use crate::analysis::{Flow, Homes, Loop};
use crate::opt::context::Scope;
use crate::opt::duplicate::Duplicator;
use crate::opt::edit::{edge, edge_mut};
use crate::opt::slots::SlotUses;
use crate::{Function, Op, Space, Terminator, Unroll, Value};

/// How many values are looked at to see whether an index depends on loop counters alone.
const INDEX_FUEL: u32 = 32;

/// Takes the growth from `budget`, and returns whether anything changed. Folding then finishes the job.
pub fn unroll_fully(function: &mut Function, scope: &Scope, budget: &mut u32) -> bool {
    let flow = canonical_flow(function);
    let canonical_loops = canonical_loops(function, &flow);
    let frees_array = loops_that_free_arrays(function, &flow, &canonical_loops, scope);
    let mut simulator = Simulator::new(function, &flow, scope);
    let mut holds_planned = SecondaryMap::<Loop, bool>::new();
    let (mut plans, mut bounded, mut ranges) = (Vec::new(), Vec::new(), None);
    for canonical in canonical_loops {
        let (data, tuning) = (&flow.loops[canonical.id], scope.tuning());
        let hint = function.blocks[canonical.header].unroll;
        let is_eager = hint == Unroll::Full || frees_array[canonical.id] || is_group_tree(function, &flow, &canonical);
        let limit = match hint {
            Unroll::By(1) => 0,
            _ if holds_planned[canonical.id] => 0,
            _ if is_eager => tuning.array_unroll,
            Unroll::By(factor) => {
                factor.saturating_mul(scope.context.size(function, &data.blocks)).min(tuning.array_unroll)
            }
            _ if data.is_innermost => tuning.full_unroll,
            _ => 0,
        };
        if let Some(outcome) =
            simulator.run(&canonical, limit.min(*budget)).filter(|outcome| is_eager || !outcome.has_early_exits)
        {
            *budget = budget.saturating_sub(outcome.size.max((outcome.copied / COPIES_PER_SIZE) as u32));
            holds_planned[canonical.id] = true;
            plans.push((canonical, outcome.trips));
        } else if hint == Unroll::Full && tuning.regroups && is_shared_out(function, &flow, &canonical) {
            // It may start at an id, and then only ranges can count its rounds.
            let most = ranges.get_or_insert_with(|| scope.ranges(function, &flow)).max_trip_count(canonical.header);
            let size = most.map(|trips| trips.saturating_mul(scope.context.size(function, &data.blocks).into()));
            if let Some((trips, size)) = most.zip(size).filter(|it| it.0 > 0 && it.1 <= limit.min(*budget).into()) {
                *budget -= size as u32;
                holds_planned[canonical.id] = true;
                plans.push((canonical, trips as u32));
                bounded.push(canonical.header);
            }
        }
        if let Some(parent) = data.parent {
            holds_planned[parent] |= holds_planned[canonical.id];
        }
    }
    if plans.is_empty() {
        return false;
    }
    let mut duplicator = Duplicator::of_loops(function, &flow);
    for (canonical, trips) in plans {
        // The loop stays behind the copies, where folding will find that nothing reaches it.
        function.blocks[canonical.header].unroll = Unroll::By(1);
        let mut way_in = canonical.entry;
        for _ in 0..trips {
            duplicator.copy(function, &flow.loops[canonical.id].blocks);
            edge_mut(function, way_in).target = duplicator.block(canonical.header);
            function.blocks[duplicator.block(canonical.header)].unroll = Unroll::Auto;
            way_in = (duplicator.block(canonical.latch()), canonical.back.1);
        }
        if bounded.contains(&canonical.header) {
            let way_out = edge(function, (way_in.0, 1 - way_in.1)).clone();
            function.blocks[way_in.0].terminator = Terminator::Jump(way_out);
        }
    }
    duplicator.finish(function)
}

/// Whether it is a loop of the kind whose rounds the work-items of a group share out.
fn is_shared_out(function: &Function, flow: &Flow, canonical: &CanonicalLoop) -> bool {
    let ends_at_latch = flow.loops.exits(function, canonical.id).iter().any(|exit| exit.0 == canonical.latch());
    ends_at_latch && !has_barrier(function, flow, canonical)
}

fn has_barrier(function: &Function, flow: &Flow, canonical: &CanonicalLoop) -> bool {
    let mut insts = flow.loops[canonical.id].blocks.iter().flat_map(|&block| &function.blocks[block].body);
    insts.any(|&value| matches!(function.values[value].op, Op::Barrier(_)))
}

/// Whether the loop has a barrier and a counter that doubles or halves. Reductions, scans and sorting networks do,
/// and in each of their few rounds a constant tells which work-items take part.
fn is_group_tree(function: &Function, flow: &Flow, canonical: &CanonicalLoop) -> bool {
    let is_scaled = |&next: &Value| {
        let inst = &function.values[next];
        matches!(inst.op, Op::Binary(Shl | LShr | AShr | Mul | SDiv | UDiv))
            && function.as_constant(inst.args[1]).is_some()
    };
    edge(function, canonical.back).args.iter().any(is_scaled) && has_barrier(function, flow, canonical)
}

/// The loops whose counters are all that keeps some private array in memory.
fn loops_that_free_arrays(
    function: &Function,
    flow: &Flow,
    canonical_loops: &[CanonicalLoop],
    scope: &Scope,
) -> SecondaryMap<Loop, bool> {
    let mut frees = SecondaryMap::new();
    if function.slots.is_empty() {
        return frees;
    }
    let uses = SlotUses::new(function, &flow.cfg, scope.pointer_bits());
    let indices = Indices { function, flow, canonical_loops, homes: Homes::new(function, &flow.cfg) };
    for (slot, used) in uses.slots.iter().filter(|(slot, used)| used.awaits_offsets(function, *slot)) {
        let mut counters = Vec::new();
        let mut is_counted = true;
        for access in used.accesses.iter().filter(|access| access.offset.is_none()) {
            let mut own = Vec::new();
            if indices.depends_on_counters(access.pointer, &mut own, &mut { INDEX_FUEL }) {
                counters.append(&mut own);
            } else {
                is_counted = false;
            }
        }
        // A small array can also become selects, so its loops are worth unrolling whatever its other indices.
        let is_small = used
            .accesses
            .iter()
            .all(|access| access.bytes.saturating_mul(scope.tuning().select_chain) >= function.slots[slot].bytes);
        if is_counted || is_small {
            counters
                .iter()
                .filter_map(|&counter| flow.loops.headed_by(indices.homes.of(counter)))
                .for_each(|id| frees[id] = true);
        }
    }
    frees
}

struct Indices<'a> {
    function: &'a Function,
    flow: &'a Flow,
    canonical_loops: &'a [CanonicalLoop],
    homes: Homes,
}

impl Indices<'_> {
    /// Whether the value would be constant with some loops unrolled. Adds their parameters to `counters`.
    fn depends_on_counters(&self, value: Value, counters: &mut Vec<Value>, fuel: &mut u32) -> bool {
        let inst = &self.function.values[value];
        *fuel = fuel.saturating_sub(1);
        match inst.op {
            _ if *fuel == 0 => false,
            Op::Const(_) | Op::SlotAddr(_) | Op::GlobalAddr(_) => true,
            Op::Param if counters.contains(&value) => true,
            Op::Param => {
                let Some(id) = self.flow.loops.headed_by(self.homes.of(value)) else { return false };
                let canonical = &self.canonical_loops[id.as_u32() as usize];
                let Some((first, next)) = canonical.recurrence(self.function, value) else { return false };
                counters.push(value);
                // An inner loop's bound may be an outer loop's counter.
                if let Terminator::Branch(test, _) = self.function.blocks[canonical.latch()].terminator {
                    let known = counters.len();
                    if !self.depends_on_counters(test, counters, &mut (*fuel / 2)) {
                        counters.truncate(known);
                    }
                }
                [first, next].into_iter().all(|value| self.depends_on_counters(value, counters, fuel))
            }
            Op::Load { .. } if self.function.type_of(inst.args[0]).space() != Some(Space::Constant) => false,
            Op::Load { .. } | Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Cast(_) | Op::Select | Op::PtrAdd => {
                inst.args.iter().all(|&arg| self.depends_on_counters(arg, counters, fuel))
            }
            _ => false,
        }
    }
}
