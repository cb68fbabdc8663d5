//! Carries the variables of a traced local array through mailboxes in the arena.
//!
//! Variables that are published at the same barriers make a *family*. Its mailbox has a word for each of them and
//! each work-item, in the order of the work-items, so the stores fill whole rows and the loads do the shuffling. Every
//! publication takes a new mailbox. In a loop they form a ring, and the caches are cleared when it comes round.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::arena::Arena;
use super::trace::{Read, Source, Trace, Variable};
use super::variables::{Carrier, branch_around, is_between, use_variables};
use super::{LANES, LINE_BYTES};
use crate::analysis::{Flow, Homes, Linear, Ranges, Term};
use crate::opt::edit::{Emit, int_type};
use crate::opt::local_arrays::{Cell, Formula};
use crate::opt::memory::build_sum;
use crate::opt::ssa::Variables;
use crate::{BinaryOp, Builder, Comparison, Fence, Function, Op, Query, Type, Value};

/// What the rings of one array may take for each work-item, of at least 64.
const RING_BYTES: u64 = 1 << 12;

/// Costs in slots of the whole chip: of a published row, of waiting for those of a barrier, and of a gather.
const ROW_COST: u32 = 8;
const WAIT_COST: u32 = 40;
const GATHER_COST: u32 = 1;
/// In lines loaded, for a row.
const INTERLEAVING_COST: usize = 2;

struct Family {
    variables: Vec<Variable>,
    barriers: Vec<Value>,
    /// Where its first mailbox is in the arena, and the size of each.
    start: u32,
    bytes: u32,
    /// How many variables of a work-item lie side by side.
    together: u32,
    /// The mailboxes of a ring, a power of two, and whether it may come round. Nothing is published in the first one
    /// before it does, so that is where early loads go.
    ring: Option<(u32, bool)>,
}

/// Where a work-item's word of the variable with an index is in a mailbox.
fn place(index: u32, item: usize, together: u32, row_bytes: u32) -> u32 {
    (index - index % together) * row_bytes + 4 * (item as u32 * together + index % together)
}

/// The number of variables to put side by side, so that the loads touch the fewest lines.
fn best_layout(trace: &Trace, variables: &[Variable], barriers: usize, arena: &Arena) -> u32 {
    let is_sent_by_all = |&variable: &Variable| !is_rare(senders(trace, variable), arena.items());
    let cost = |&together: &u32| {
        let line = |source: &Source| {
            let index = variables.binary_search(&source.variable).ok().filter(|_| source.is_published)?;
            Some(place(index as u32, source.item, together, arena.row_bytes()) / LINE_BYTES)
        };
        let lines = |batch: &[Option<Source>]| BTreeSet::from_iter(batch.iter().flatten().filter_map(line)).len();
        let rows = if together > 1 { variables.len() * barriers * arena.items().div_ceil(LANES) } else { 0 };
        trace.loads.values().flat_map(|load| &load.reads).flat_map(|read| read.chunks(LANES)).map(lines).sum::<usize>()
            + rows * INTERLEAVING_COST
    };
    let divides = |together: &u32| variables.len().is_multiple_of(*together as usize);
    let layouts = [2, 4, 8, 16].into_iter().filter(divides).filter(|_| variables.iter().all(is_sent_by_all));
    [1].into_iter().chain(layouts).min_by_key(cost).unwrap_or(1)
}

/// Whether so few publish a variable that the others should skip it.
fn is_rare((first, end): (usize, usize), items: usize) -> bool {
    2 * (end - first) <= items
}

/// The work-items, in whole batches, that must publish a variable.
fn senders(trace: &Trace, variable: Variable) -> (usize, usize) {
    let items = &trace.demands[&variable].items;
    (items.first().map_or(0, |first| first / LANES * LANES), items.last().map_or(0, |last| (last / LANES + 1) * LANES))
}

/// What a group pays for its mailboxes.
pub fn cost(trace: &Trace, items: usize) -> u32 {
    let rows = trace.demands.iter().map(|(&variable, demand)| {
        let (first, end) = senders(trace, variable);
        (end - first) / LANES * demand.barriers.iter().flatten().count()
    });
    let barriers = BTreeSet::from_iter(trace.demands.values().flat_map(|demand| &demand.barriers));
    let reads = trace.loads.values().flat_map(|load| &load.reads).flat_map(|read| read.chunks(LANES.min(items)));
    let gathers = reads.filter(|batch| batch.iter().flatten().any(|source| source.is_published)).count();
    rows.sum::<usize>() as u32 * ROW_COST + barriers.len() as u32 * WAIT_COST + gathers as u32 * GATHER_COST
}

fn families(trace: &Trace, function: &Function, flow: &Flow, ranges: &Ranges, arena: &mut Arena) -> Vec<Family> {
    let homes = Homes::new(function, &flow.cfg);
    let mut by_barriers = BTreeMap::<Vec<Value>, Vec<Variable>>::new();
    for (&variable, demand) in &trace.demands {
        by_barriers.entry(demand.barriers.iter().flatten().copied().collect()).or_default().push(variable);
    }
    let rows: usize = by_barriers.iter().map(|(barriers, variables)| barriers.len() * variables.len()).sum();
    let rounds = RING_BYTES * arena.items().max(64) as u64 / (rows as u64 * u64::from(arena.row_bytes())).max(1);
    let family = |(barriers, variables): (Vec<Value>, Vec<Variable>)| {
        let times = |&barrier: &Value| {
            let trips = |id| ranges.max_trip_count(flow.loops[id].header).unwrap_or(u64::MAX);
            flow.loops.enclosing(homes.of(barrier)).map(trips).fold(1, u64::saturating_mul)
        };
        let (count, bytes) = (barriers.iter().map(times).fold(0, u64::saturating_add), arena.row_bytes());
        let longest = 1 << (rounds * barriers.len() as u64).max(2).ilog2();
        let is_early = variables.iter().any(|variable| trace.demands[variable].barriers.contains(&None));
        let ring = (is_early || count > barriers.len() as u64)
            .then(|| ((count.min(longest - 1) as u32 + 1).next_power_of_two(), count >= longest));
        let bytes = bytes * variables.len() as u32;
        let start = arena.reserve(u64::from(bytes) * ring.map_or(barriers.len() as u64, |ring| ring.0.into()));
        let together = best_layout(trace, &variables, barriers.len(), arena);
        Family { variables, barriers, start, bytes, together, ring }
    };
    by_barriers.into_iter().map(family).collect()
}

struct Mailboxes<'a> {
    trace: &'a Trace,
    families: &'a [Family],
    arena: &'a mut Arena,
    bits: u32,
    /// For each family, the variable that has the number of its mailbox.
    numbers: Vec<usize>,
    /// The family and the row of each published variable.
    places: FxHashMap<Variable, (usize, u32)>,
    /// Instructions that are to run only if a condition holds.
    conditions: FxHashMap<Value, Value>,
}

pub fn use_mailboxes(function: &mut Function, trace: &Trace, ranges: &Ranges, arena: &mut Arena, bits: u32) {
    let flow = Flow::new(function);
    let families = &families(trace, function, &flow, ranges, arena);
    let rows = |(index, family): (usize, &Family)| {
        Vec::from_iter(family.variables.iter().zip(0..).map(|(&variable, row)| (variable, (index, row))))
    };
    let (places, conditions) = (families.iter().enumerate().flat_map(rows).collect(), FxHashMap::default());
    let mut mailboxes = Mailboxes { trace, families, arena, bits, numbers: Vec::new(), places, conditions };
    use_variables(function, &flow, trace, &mut mailboxes, bits);
    flow.cfg.order().iter().for_each(|&block| branch_around(function, block, &mailboxes.conditions));
}

impl Carrier for Mailboxes<'_> {
    fn start(&mut self, builder: &mut Builder, variables: &mut Variables) {
        for _ in self.families {
            let number = variables.declare(int_type(self.bits));
            variables.write(number, builder.block, builder.constant(int_type(self.bits), 0));
            self.numbers.push(number);
        }
    }

    fn origin(&self, _: usize, source: Source) -> usize {
        self.places[&source.variable].0
    }

    fn publish(&mut self, builder: &mut Builder, variables: &mut Variables, barrier: Value) {
        for (index, family) in self.families.iter().enumerate() {
            if let Some(number) = family.barriers.iter().position(|&own| own == barrier) {
                self.advance(builder, variables, index, number);
                self.fill(builder, variables, index);
                if let Op::Barrier(fence) = &mut builder.function.values[barrier].op {
                    *fence |= Fence::LOCAL;
                }
            }
        }
    }

    fn holds_for(&mut self, builder: &mut Builder, wanted: &[Option<bool>]) -> Value {
        let ty = int_type(self.bits);
        for inside in [true, false] {
            let first = wanted.iter().position(|&it| it == Some(inside)).unwrap_or(0);
            let last = wanted.iter().rposition(|&it| it == Some(inside)).unwrap_or(0);
            if !wanted[first..=last].contains(&Some(!inside)) {
                let item = self.item(builder);
                let is_between = is_between(builder, item, first, last);
                return if inside { is_between } else { builder.with_constant(BinaryOp::Xor, is_between, 1) };
            }
        }
        let numbers: Vec<_> = wanted.iter().map(|wanted| wanted.map(u32::from)).collect();
        let (number, zero) = (self.by_item(builder, &numbers, 1), builder.constant(ty, 0));
        builder.compare(Comparison::Ne, number, zero)
    }

    fn fetch(&mut self, builder: &mut Builder, variables: &mut Variables, family: usize, read: &Read) -> Value {
        let (together, row_bytes) = (self.families[family].together, self.arena.row_bytes());
        let offset = |source: Source| place(self.places[&source.variable].1, source.item, together, row_bytes);
        let offsets: Vec<_> = read.iter().map(|source| source.map(offset)).collect();
        let offset = self.by_item(builder, &offsets, self.families[family].bytes - 4);
        let mailbox = self.mailbox(builder, variables, family);
        let pointer = builder.ptr_add(mailbox, offset);
        builder.load(Type::I32, pointer, 4)
    }
}

impl Mailboxes<'_> {
    fn mailbox(&self, builder: &mut Builder, variables: &mut Variables, family: usize) -> Value {
        let (&Family { start, bytes, ring, .. }, number) =
            (&self.families[family], variables.read(builder.function, self.numbers[family], builder.block));
        let number =
            ring.map_or(number, |(length, _)| builder.with_constant(BinaryOp::And, number, (length - 1).into()));
        let (first, offset) =
            (self.arena.address(builder, start), builder.with_constant(BinaryOp::Mul, number, bytes.into()));
        builder.ptr_add(first, offset)
    }

    /// Moves on to the next mailbox, at the family's barrier with this number.
    fn advance(&mut self, builder: &mut Builder, variables: &mut Variables, family: usize, number: usize) {
        let (variable, ty) = (self.numbers[family], int_type(self.bits));
        let Some((length, comes_round)) = self.families[family].ring else {
            return variables.write(variable, builder.block, builder.constant(ty, number as u64));
        };
        let last = variables.read(builder.function, variable, builder.block);
        let next = builder.with_constant(BinaryOp::Add, last, 1);
        variables.write(variable, builder.block, next);
        if comes_round {
            let (place, zero) =
                (builder.with_constant(BinaryOp::And, next, (length - 1).into()), builder.constant(ty, 0));
            let is_round = builder.compare(Comparison::Eq, place, zero);
            self.conditions.insert(builder.push(Op::Fence(Fence::CACHES), Type::VOID, &[]), is_round);
        }
    }

    fn fill(&mut self, builder: &mut Builder, variables: &mut Variables, family: usize) {
        let (mailbox, item) = (self.mailbox(builder, variables, family), self.item(builder));
        let together = self.families[family].together;
        let offset = builder.with_constant(BinaryOp::Mul, item, (4 * together).into());
        let (own, items) = (builder.ptr_add(mailbox, offset), self.arena.items());
        for (row, &variable) in (0..).zip(&self.families[family].variables) {
            let (first, end) = senders(self.trace, variable);
            let sends = Vec::from_iter((0..items).map(|item| Some((first..end).contains(&item))));
            let condition = is_rare((first, end), items).then(|| self.holds_for(builder, &sends));
            let pointer = builder.offset(own, place(row, 0, together, self.arena.row_bytes()).into(), self.bits);
            let word = variables.read(builder.function, variable, builder.block);
            let store = builder.push(Op::Store { align: 4 }, Type::VOID, &[pointer, word]);
            self.conditions.extend(condition.map(|condition| (store, condition)));
        }
    }

    /// The work-item's number in its group, and the bounds of that sum's terms.
    fn item_sum(&self, builder: &mut Builder) -> (Linear, Vec<(i64, i64)>) {
        let (mut sum, mut bounds, mut stride) = (Linear::default(), Vec::new(), 1);
        for (dimension, size) in self.arena.local_size.map(i64::from).into_iter().enumerate().filter(|it| it.1 > 1) {
            sum.add_term(Term::Value(super::query(builder, Query::LocalId, dimension, self.bits)), stride);
            bounds.push((0, size - 1));
            stride *= size;
        }
        (sum, bounds)
    }

    fn item(&self, builder: &mut Builder) -> Value {
        let sum = self.item_sum(builder).0;
        build_sum(builder, &sum, self.bits)
    }

    /// A number for each work-item. Where it is free, it is still from 0 to `most`.
    fn by_item(&mut self, builder: &mut Builder, numbers: &[Option<u32>], most: u32) -> Value {
        let samples = (0..).zip(numbers).filter_map(|(item, number)| Some((item, i64::from((*number)?))));
        let (sum, bounds) = self.item_sum(builder);
        if let Some((formula, (cell, _))) = Formula::fit(samples.collect(), self.bits).zip(Cell::at(&sum, &bounds, 1)) {
            let sum = formula.at(builder, &cell, self.bits);
            let number = build_sum(builder, &sum, self.bits);
            let is_inside = (0..numbers.len() as i64).all(|item| (0..=most.into()).contains(&formula.value(item)));
            return if is_inside { number } else { builder.with_constant(BinaryOp::UMin, number, most.into()) };
        }
        // Reads that differ by a constant share a table.
        let least = numbers.iter().flatten().copied().min().unwrap_or(0);
        let table: Vec<u32> = numbers.iter().map(|number| number.unwrap_or(least) - least).collect();
        let (largest, item) = (table.iter().copied().max().unwrap_or(0), self.item(builder));
        let (table, offset) = (self.arena.table(builder, &table), builder.with_constant(BinaryOp::Shl, item, 2));
        let pointer = builder.ptr_add(table, offset);
        let entry = builder.load(Type::I32, pointer, 4);
        let entry = builder.resize(entry, self.bits);
        let bounded = builder.with_constant(BinaryOp::UMin, entry, largest.into());
        builder.with_constant(BinaryOp::Add, bounded, least.into())
    }
}
