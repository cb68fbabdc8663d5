//! Cuts a group whose work-items only exchange with near neighbours into *strips*, which are sub-groups.
//!
//! A strip needs no other processor, and its exchanges are shuffles. If some cross from one batch to the
//! next, the strips overlap: the work-items in a strip's *halo* run only to feed those that it owns. What they get from
//! their own neighbours is wrong, so it must not be passed on, or steer a load or a branch.

use std::collections::BTreeMap;

use cranelift_entity::EntitySet;

use super::trace::{Read, Source, Trace, Variable};
use super::variables::{Carrier, branch_around, is_between, use_variables};
use super::{LANES, at_entry, digit_of, plain_sizes, query};
use crate::analysis::{Cfg, Effects, Flow};
use crate::opt::context::Scope;
use crate::opt::edit::{Emit, edge_mut, rewrite};
use crate::opt::local_arrays::barriers_order_nothing;
use crate::opt::memory::Memory;
use crate::opt::ssa::Variables;
use crate::{BinaryOp, Block, Builder, Function, Op, Query, Space, SubGroupOp, Terminator, Type, Value};

const SHUFFLE: Op = Op::SubGroup(SubGroupOp::ShuffleBy);
/// One processor can hold a group of this many.
pub const LARGEST_WHOLE: u64 = 4 * LANES as u64;
const WIDEST_HALO: usize = LANES / 2;
/// The most words that a work-item gets at one barrier. Each takes a register until it is used.
const MOST_WORDS: usize = 24;

/// The lanes of a strip that come before the work-items that it owns, and after them.
#[derive(Clone, Copy)]
struct Halo(usize, usize);

impl Halo {
    fn of(traces: &[&Trace]) -> Option<Self> {
        let sources = || traces.iter().flat_map(|trace| trace.published_sources());
        if sources().all(|(item, source)| item / LANES == source.item / LANES) {
            return Some(Self(0, 0));
        }
        let wider = |Self(before, after), (item, source): (usize, Source)| {
            Self(before.max(item.saturating_sub(source.item)), after.max(source.item.saturating_sub(item)))
        };
        Some(sources().fold(Self(0, 0), wider)).filter(|halo| halo.0 + halo.1 <= WIDEST_HALO)
    }

    fn owned(self) -> u64 {
        (LANES - self.0 - self.1) as u64
    }

    fn is_empty(self) -> bool {
        self.0 + self.1 == 0
    }
}

/// How many lanes further on a source is.
fn distance(item: usize, source: Source) -> usize {
    source.item.wrapping_sub(item) % LANES
}

#[derive(Clone, Copy)]
struct Place {
    lane: Value,
    /// The number that the work-item had in its group.
    item: Value,
    is_owned: Value,
}

struct Rotations<'a> {
    trace: &'a Trace,
    place: Place,
    halo: Halo,
    /// For each published variable and distance, the variable that gets it.
    received: BTreeMap<(Variable, usize), usize>,
}

/// Returns the launch's new global size, for groups of one strip. The traces must be of all local arrays.
pub fn cut_strips(function: &mut Function, scope: &Scope, traces: &[&Trace]) -> Option<[u64; 3]> {
    let (global, local) = plain_sizes(&scope.context.facts)?;
    let items = Some(local.iter().product::<u64>()).filter(|&items| items > LARGEST_WHOLE)?;
    let halo = Halo::of(traces).filter(|halo| !halo.is_empty() || items.is_multiple_of(LANES as u64))?;
    let strips = items.div_ceil(halo.owned());
    let size = [global[0] / local[0] * strips * LANES as u64, global[1] / local[1], global[2] / local[2]];
    let flow = Flow::new(function);
    if size.iter().product::<u64>() >= 1 << 31
        || scope.graph.of_function(scope.id).contains(Effects::COLLECTIVE)
        || !barriers_order_nothing(function, &flow, &Memory::new(function, &flow, scope))
    {
        return None;
    }
    let (mut cut, mut words) = (function.clone(), BTreeMap::<Value, usize>::new());
    let place = renumber(&mut cut, halo, local, strips, scope.pointer_bits());
    for &trace in traces {
        let received = trace.published_sources().map(|(item, source)| ((source.variable, distance(item, source)), 0));
        let mut rotations = Rotations { trace, place, halo, received: received.collect() };
        let barriers = rotations.received.keys().flat_map(|key| trace.demands[&key.0].barriers.iter().flatten());
        barriers.for_each(|&barrier| *words.entry(barrier).or_default() += 1);
        words.values().all(|&words| words <= MOST_WORDS).then_some(())?;
        use_variables(&mut cut, &flow, trace, &mut rotations, scope.pointer_bits());
    }
    for block in cut.blocks.values_mut() {
        block.body.retain(|&value| !matches!(cut.values[value].op, Op::Barrier(_)));
    }
    if !halo.is_empty() {
        let early = dismiss_halo(&mut cut, place.is_owned);
        is_harmless(&cut, &early, scope).then_some(())?;
        let is_shared_store = |value: &Value| {
            let inst = &cut.values[*value];
            matches!(inst.op, Op::Store { .. }) && cut.type_of(inst.args[0]).space() == Some(Space::Global)
        };
        let stores = early.iter().flat_map(|&block| &cut.blocks[block].body).copied().filter(is_shared_store);
        let conditions = stores.map(|store| (store, place.is_owned)).collect();
        early.iter().for_each(|&block| branch_around(&mut cut, block, &conditions));
    }
    *function = cut;
    Some(size)
}

/// Gives each lane of each strip the ids of its work-item. One that would be outside the group repeats the nearest.
fn renumber(function: &mut Function, halo: Halo, local: [u64; 3], strips: u64, bits: u32) -> Place {
    let (known, items) = (function.values.len(), local.iter().product::<u64>());
    let (place, groups, ids) = at_entry(function, |builder| {
        // Without other ids, the target is free to take any strips together.
        let mut groups = [0, 1, 2].map(|dimension| query(builder, Query::GlobalId, dimension, bits));
        let lane = builder.with_constant(BinaryOp::And, groups[0], LANES as u64 - 1);
        groups[0] = builder.with_constant(BinaryOp::LShr, groups[0], LANES.ilog2().into());
        let strip = builder.with_constant(BinaryOp::URem, groups[0], strips);
        groups[0] = builder.with_constant(BinaryOp::UDiv, groups[0], strips);
        let first = builder.with_constant(BinaryOp::Mul, strip, halo.owned());
        let past_halo = builder.with_constant(BinaryOp::Sub, lane, halo.0 as u64);
        let mut item = builder.binary(BinaryOp::Add, first, past_halo);
        let parts =
            [is_between(builder, lane, halo.0, LANES - 1 - halo.1), is_between(builder, item, 0, items as usize - 1)];
        let is_owned = builder.binary(BinaryOp::And, parts[0], parts[1]);
        if !halo.is_empty() {
            item = builder.with_constant(BinaryOp::SMax, item, 0);
            item = builder.with_constant(BinaryOp::SMin, item, items - 1);
        }
        // The target can then see that only the first id changes from lane to lane.
        let is_in_row = halo.is_empty() && local[0].is_multiple_of(LANES as u64);
        let number = if is_in_row { first } else { item };
        let mut ids = [0, 1, 2].map(|d| digit_of(builder, number, local[..d].iter().product(), local[d]));
        if is_in_row {
            ids[0] = builder.binary(BinaryOp::Add, ids[0], lane);
        }
        (Place { lane, item, is_owned }, groups, ids)
    });
    rewrite(function, Cfg::new(function).order(), &mut |builder, value| match builder.function.values[value].op {
        _ if value.as_u32() as usize >= known => None,
        Op::Query(Query::LocalId, d) => Some(ids[usize::from(d)]),
        Op::Query(Query::GroupId, d) => Some(groups[usize::from(d)]),
        Op::Query(Query::GlobalId, d) => {
            let first = builder.with_constant(BinaryOp::Mul, groups[usize::from(d)], local[usize::from(d)]);
            Some(builder.binary(BinaryOp::Add, first, ids[usize::from(d)]))
        }
        _ => None,
    });
    place
}

impl Carrier for Rotations<'_> {
    fn start(&mut self, _: &mut Builder, variables: &mut Variables) {
        self.received.values_mut().for_each(|variable| *variable = variables.declare(Type::I32));
    }

    fn origin(&self, item: usize, source: Source) -> usize {
        self.received[&(source.variable, distance(item, source))]
    }

    fn fetch(&mut self, builder: &mut Builder, variables: &mut Variables, origin: usize, _: &Read) -> Value {
        variables.read(builder.function, origin, builder.block)
    }

    fn publish(&mut self, builder: &mut Builder, variables: &mut Variables, barrier: Value) {
        for (&variable, _) in self.trace.demands.iter().filter(|it| it.1.barriers.contains(&Some(barrier))) {
            let word = variables.read(builder.function, variable, builder.block);
            for (&(_, distance), &receiver) in self.received.range((variable, 0)..(variable, LANES)) {
                let mut moved = word;
                if distance > 0 {
                    let distance = builder.constant(Type::I32, distance as u64);
                    moved = builder.push(SHUFFLE, Type::I32, &[word, distance]);
                }
                variables.write(receiver, builder.block, moved);
            }
        }
    }

    fn holds_for(&mut self, builder: &mut Builder, wanted: &[Option<bool>]) -> Value {
        let has = |lane: usize, truth| wanted.iter().skip(lane).step_by(LANES).any(|&it| it == Some(truth));
        let lanes = Vec::from_iter((0..LANES).map(|lane| Some(has(lane, true))));
        let is_by_lane = self.halo.is_empty() && (0..LANES).all(|lane| !(has(lane, true) && has(lane, false)));
        let (number, wanted) = if is_by_lane { (self.place.lane, &lanes[..]) } else { (self.place.item, wanted) };
        let (mut holds, mut first) = (builder.constant(Type::BOOL, 0), 0);
        for run in wanted.split(|&it| it == Some(false)) {
            if run.contains(&Some(true)) {
                let is_in_run = is_between(builder, number, first, first + run.len() - 1);
                holds = builder.binary(BinaryOp::Or, holds, is_in_run);
            }
            first += run.len() + 1;
        }
        holds
    }
}

/// Makes the halo return after the last shuffle, and returns the blocks that it still runs.
fn dismiss_halo(function: &mut Function, is_owned: Value) -> Vec<Block> {
    let mut early = Vec::new();
    for &block in Cfg::new(function).order() {
        let needs_halo = |&value: &Value| value == is_owned || function.values[value].op == SHUFFLE;
        if let Some(last) = function.blocks[block].body.iter().rposition(needs_halo) {
            let rest = function.add_block();
            function.blocks[rest].body = function.blocks[block].body.split_off(last + 1);
            function.blocks[rest].terminator =
                std::mem::replace(&mut function.blocks[block].terminator, Terminator::Jump(rest.into()));
            early.push(block);
        }
    }
    let (cfg, mut is_early, mut done) = (Cfg::new(function), EntitySet::new(), 0);
    is_early.extend(early.iter().copied());
    while let Some(&block) = early.get(done) {
        early.extend(cfg.predecessors(block).iter().filter(|&&from| is_early.insert(from)));
        done += 1;
    }
    let exit = function.add_block();
    for &block in &early {
        for index in 0..function.blocks[block].terminator.edges().len() {
            if !is_early.contains(edge_mut(function, (block, index)).target) {
                let gate = function.add_block();
                let onward = std::mem::replace(edge_mut(function, (block, index)), gate.into());
                function.blocks[gate].terminator = Terminator::Branch(is_owned, [onward, exit.into()]);
            }
        }
    }
    early.sort_by_key(|&block| cfg.rank(block));
    early
}

/// Whether, in these blocks, wrong values only go into arithmetic and into stores to buffers.
fn is_harmless(function: &Function, blocks: &[Block], scope: &Scope) -> bool {
    let (mut wrong, mut changed) = (EntitySet::new(), true);
    wrong.extend(function.values.iter().filter(|(_, inst)| inst.op == SHUFFLE).map(|(value, _)| value));
    while std::mem::take(&mut changed) {
        for data in blocks.iter().map(|&block| &function.blocks[block]) {
            for &value in &data.body {
                let inst = &function.values[value];
                if !inst.args.iter().any(|&arg| wrong.contains(arg)) {
                    continue;
                }
                match inst.op {
                    Op::Store { .. } if function.type_of(inst.args[0]).space() == Some(Space::Global) => {}
                    // The library's functions have no position, and end for any arguments.
                    Op::Call(callee) if !scope.module.functions[callee].position.is_known() => {
                        changed |= wrong.insert(value)
                    }
                    op if op.is_pure() => changed |= wrong.insert(value),
                    _ => return false,
                }
            }
            if matches!(data.terminator, Terminator::Branch(test, _) if wrong.contains(test)) {
                return false;
            }
            for edge in data.terminator.edges() {
                for (&param, &arg) in function.blocks[edge.target].params.iter().zip(&edge.args) {
                    changed |= wrong.contains(arg) && wrong.insert(param);
                }
            }
        }
    }
    true
}
