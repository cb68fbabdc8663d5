//! Partial unrolling: does several rounds of a small counted loop for each test.

use super::exit_condition::ExitCondition;
use super::{CanonicalLoop, canonical_flow, canonical_loops};
use crate::analysis::{Classes, Effects, Flow, Homes};
use crate::eval::mask;
use crate::opt::context::Scope;
use crate::opt::duplicate::Duplicator;
use crate::opt::edit::{Emit, edge, edge_mut};
use crate::opt::memory::{Action, Memory};
use crate::{BinaryOp, Block, Builder, Comparison, Edge, Function, Op, Terminator, Unroll, Value};

/// The most copies that a pragma gets.
const LARGEST_FACTOR: u32 = 64;

enum Plan {
    /// `peeled` rounds, then a loop of `factor` rounds at a time, or nothing more if that is zero.
    Counted { peeled: u32, factor: u32 },
    /// A loop of so many rounds at a time while that many are left, then the original loop.
    Guarded(u32),
}

/// Returns whether anything changed.
pub fn unroll_partly(function: &mut Function, scope: &Scope) -> bool {
    let flow = canonical_flow(function);
    let homes = Homes::new(function, &flow.cfg);
    let mut analyses = None;
    let mut plans = Vec::new();
    for canonical in
        canonical_loops(function, &flow).into_iter().filter(|canonical| flow.loops[canonical.id].is_innermost)
    {
        let (blocks, tuning) = (&flow.loops[canonical.id].blocks, scope.tuning());
        let size = scope.context.size(function, blocks).saturating_sub(3).max(1);
        let is_slow =
            |&value: &Value| matches!(function.values[value].op, Op::Call(_) | Op::Atomic(_) | Op::Barrier(_));
        let (most, most_guarded) = match function.blocks[canonical.header].unroll {
            Unroll::By(factor) => [factor.min(LARGEST_FACTOR).min(tuning.array_unroll / size); 2].into(),
            _ if blocks.len() > 1 || function.blocks[canonical.header].body.iter().any(is_slow) => continue,
            _ => [tuning.unroll_factor, tuning.runtime_unroll_factor]
                .map(|factor| factor.min(tuning.partial_unroll / size))
                // Only a power of two keeps the alignment that merging needs.
                .map(|factor| if tuning.merges_unaligned { factor } else { 1 << factor.max(1).ilog2() })
                .into(),
        };
        let is_simple = most > 1
            && matches!(flow.loops.exits(function, canonical.id)[..], [(exit, _)] if exit == canonical.latch());
        let Some(exit) = ExitCondition::find(function, &flow, &homes, &canonical).filter(|_| is_simple) else {
            continue;
        };
        let (ranges, memory) =
            analyses.get_or_insert_with(|| (scope.ranges(function, &flow), Memory::new(function, &flow, scope)));
        let may_split = may_split(function, blocks, memory, scope);
        let most_guarded = exit.longest_batch(function).min(most_guarded.into());
        let is_long = ranges.max_trip_count(canonical.header).is_none_or(|trips| trips >= 4 * most_guarded);
        let plan = match exit.trip_count(function, ranges, &canonical) {
            Some(trips) => plan_counted(trips, most, may_split),
            None => (may_split && most_guarded > 1 && is_long).then(|| Plan::Guarded(1 << most_guarded.ilog2())),
        };
        plans.extend(plan.map(|plan| (canonical, exit, plan)));
    }
    if plans.is_empty() {
        return false;
    }
    let mut unroller = Unroller { duplicator: Duplicator::of_loops(function, &flow), function, flow: &flow };
    for (canonical, exit, plan) in plans {
        unroller.function.blocks[canonical.header].unroll = Unroll::By(1);
        match plan {
            Plan::Counted { peeled, factor } => unroller.counted(&canonical, peeled, factor),
            Plan::Guarded(factor) => unroller.guarded(&canonical, &exit, factor),
        }
    }
    unroller.duplicator.finish(function)
}

fn plan_counted(trips: u64, most: u32, may_split: bool) -> Option<Plan> {
    if trips <= most.into() {
        return Some(Plan::Counted { peeled: trips as u32, factor: 0 });
    }
    let rest = |factor: u32| (trips % u64::from(factor)) as u32;
    // A power of two lets accesses merge.
    let dividing = (2..=most).filter(|&factor| rest(factor) == 0 && (2 * factor >= most || !may_split));
    let dividing = dividing.max_by_key(|&factor| (factor.is_power_of_two() && 2 * factor >= most, factor));
    let factor = dividing.or(may_split.then(|| 1 << most.ilog2()))?;
    Some(Plan::Counted { peeled: rest(factor), factor })
}

/// Whether the rounds may be shared among two pieces of code. If the loop reads what it writes, it would no longer be
/// plain that it never reads what it wrote.
fn may_split(function: &Function, blocks: &[Block], memory: &Memory, scope: &Scope) -> bool {
    let (mut loaded, mut changed): (Classes, Classes) = (0, 0);
    for inst in blocks.iter().flat_map(|&block| &function.blocks[block].body).map(|&value| &function.values[value]) {
        match memory.action(function, inst) {
            _ if scope.graph.of_inst(function, inst).contains(Effects::SYNCHRONIZES) => return false,
            Action::Load(location) => loaded |= location.classes,
            action => changed |= action.changes(),
        }
    }
    loaded & changed == 0
}

struct Unroller<'a> {
    function: &'a mut Function,
    flow: &'a Flow,
    duplicator: Duplicator,
}

impl Unroller<'_> {
    /// Makes copies of the body, each but the last going straight on to the next. Returns the first header and the
    /// last latch.
    fn chain(&mut self, canonical: &CanonicalLoop, count: u32) -> (Block, Block) {
        let mut ends = None;
        for _ in 0..count {
            self.duplicator.copy(self.function, &self.flow.loops[canonical.id].blocks);
            let (header, latch) = (self.duplicator.block(canonical.header), self.duplicator.block(canonical.latch()));
            if let Some((_, previous)) = ends {
                self.keep_edge(previous, canonical.back.1).target = header;
            }
            ends = Some((ends.map_or(header, |(first, _)| first), latch));
        }
        ends.expect("a chain is never empty")
    }

    /// Makes a block always take one of its edges.
    fn keep_edge(&mut self, block: Block, index: usize) -> &mut Edge {
        self.function.blocks[block].terminator = Terminator::Jump(edge(self.function, (block, index)).clone());
        edge_mut(self.function, (block, 0))
    }

    fn counted(&mut self, canonical: &CanonicalLoop, peeled: u32, factor: u32) {
        let mut way_in = canonical.entry;
        if peeled > 0 {
            let (first, last) = self.chain(canonical, peeled);
            edge_mut(self.function, way_in).target = first;
            self.keep_edge(last, if factor == 0 { 1 - canonical.back.1 } else { canonical.back.1 });
            way_in = (last, 0);
        }
        if factor > 0 {
            let (first, last) = self.chain(canonical, factor);
            edge_mut(self.function, way_in).target = first;
            edge_mut(self.function, (last, canonical.back.1)).target = first;
        }
    }

    fn guarded(&mut self, canonical: &CanonicalLoop, exit: &ExitCondition, factor: u32) {
        let (first, last) = self.chain(canonical, factor);
        let tested = self.duplicator.value(exit.tested);
        let (back, rest) = (edge(self.function, (last, canonical.back.1)).clone(), self.function.add_block());
        let entry = edge(self.function, canonical.entry).clone();
        self.function.blocks[rest].terminator = self.function.blocks[last].terminator.clone();
        let mut builder = Builder::new(self.function, canonical.preheader());
        builder.position = builder.function.values[exit.tested].position;
        let margin = exit.step.unsigned_abs() * u64::from(factor - 1);
        let limit = limit(&mut builder, exit, margin);
        let before = builder.with_constant(BinaryOp::Add, exit.first, exit.lead.wrapping_sub(exit.step) as u64);
        for (block, value, onward, otherwise) in
            [(canonical.preheader(), before, entry.clone(), entry), (last, tested, back, rest.into())]
        {
            builder.block = block;
            let has_room = has_room(&mut builder, exit, value, limit);
            builder.terminate(Terminator::Branch(has_room, [Edge { target: first, ..onward }, otherwise]));
        }
    }
}

/// The bound, moved `margin` toward the counter as far as it can go without wrapping. For `!=`, the margin itself.
fn limit(builder: &mut Builder, exit: &ExitCondition, margin: u64) -> Value {
    let ty = builder.function.type_of(exit.bound);
    let least = if exit.is_unsigned() { 0 } else { 1 << (ty.scalar.bits(0) - 1) };
    let (min, max) =
        if exit.is_unsigned() { (BinaryOp::UMin, BinaryOp::UMax) } else { (BinaryOp::SMin, BinaryOp::SMax) };
    let (clamp, end, shift) = match (exit.comparison, exit.step > 0) {
        (Comparison::Ne, _) => return builder.constant(ty, margin),
        (_, true) => (max, least + margin, margin.wrapping_neg()),
        (_, false) => (min, (mask(ty.scalar.bits(0)) ^ least) - margin, margin),
    };
    let clamped = builder.with_constant(clamp, exit.bound, end);
    builder.with_constant(BinaryOp::Add, clamped, shift)
}

/// Whether the loop's test passes for `value` and for the values of all but the last round of the next batch.
fn has_room(builder: &mut Builder, exit: &ExitCondition, value: Value, limit: Value) -> Value {
    let ordered = |other| if exit.step > 0 { (value, other) } else { (other, value) };
    if exit.comparison == Comparison::Ne {
        let (low, high) = ordered(exit.bound);
        let distance = builder.binary(BinaryOp::Sub, high, low);
        return builder.compare(Comparison::ULt, limit, distance);
    }
    let (low, high) = ordered(limit);
    builder.compare(if exit.is_unsigned() { Comparison::ULt } else { Comparison::SLt }, low, high)
}
