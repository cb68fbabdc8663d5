//! Replaces a traced local array with variables, and with mailboxes in the arena.
//!
//! Variables that are published at the same barriers make a *family*. Its mailbox has a word for each of them and
//! each work-item, in the order of the work-items, so the stores fill whole rows and the loads do the shuffling. Every
//! publication takes a new mailbox. In a loop they form a ring, and the caches are cleared when it comes round.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::arena::Arena;
use super::trace::{Pending, Read, Source, Trace, Variable};
use super::{LANES, LINE_BYTES, at_entry};
use crate::analysis::{Flow, Homes, Linear, Ranges, Term};
use crate::opt::edit::{Emit, int_type, rewrite};
use crate::opt::memory::build_sum;
use crate::opt::ssa::Variables;
use crate::opt::tiles::{Cell, Formula};
use crate::{BinaryOp, Block, Builder, Comparison, Fence, Function, Op, Query, Terminator, Type, Value};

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
        trace.loads.values().flat_map(|load| &load.0).flat_map(|read| read.chunks(LANES)).map(lines).sum::<usize>()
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
    let reads = trace.loads.values().flat_map(|load| &load.0).flat_map(|read| read.chunks(LANES.min(items)));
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
            let trips = |id| ranges.max_trips(flow.loops[id].header).unwrap_or(u64::MAX);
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

struct Rewriter<'a> {
    trace: &'a Trace,
    families: &'a [Family],
    arena: &'a mut Arena,
    bits: u32,
    /// The trace's variables, then whether each was written since the last barrier, then each family's mailbox.
    variables: Variables,
    /// The family and the row of each published variable.
    places: FxHashMap<Variable, (usize, u32)>,
    ever_pending: BTreeSet<Variable>,
    /// Instructions that are to run only if a condition holds.
    conditions: FxHashMap<Value, Value>,
}

pub fn use_mailboxes(function: &mut Function, trace: &Trace, ranges: &Ranges, arena: &mut Arena, bits: u32) {
    let flow = Flow::new(function);
    let families = &families(trace, function, &flow, ranges, arena);
    let mut variables = Variables::default();
    for (ty, count) in [(Type::I32, trace.variables), (Type::BOOL, trace.variables), (int_type(bits), families.len())] {
        (0..count).for_each(|_| _ = variables.declare(ty));
    }
    let rows = |(index, family): (usize, &Family)| {
        Vec::from_iter(family.variables.iter().zip(0..).map(|(&variable, row)| (variable, (index, row))))
    };
    let pending = trace.barriers.values().chain(trace.loads.values().map(|load| &load.1));
    let mut rewriter = Rewriter {
        trace,
        families,
        arena,
        bits,
        variables,
        places: families.iter().enumerate().flat_map(rows).collect(),
        ever_pending: pending.flat_map(|pending| pending.keys().copied()).collect(),
        conditions: FxHashMap::default(),
    };
    at_entry(function, |builder| rewriter.start(builder));
    rewrite(function, flow.cfg.order(), &mut |builder, value| rewriter.visit(builder, value));
    rewriter.variables.finish(function, &flow);
    flow.cfg.order().iter().for_each(|&block| branch_around(function, block, &rewriter.conditions));
}

impl Rewriter<'_> {
    fn flag_of(&self, variable: Variable) -> usize {
        self.trace.variables + variable
    }

    fn mailbox_of(&self, family: usize) -> usize {
        2 * self.trace.variables + family
    }

    fn get(&mut self, builder: &mut Builder, variable: usize) -> Value {
        self.variables.read(builder.function, variable, builder.block)
    }

    fn set(&mut self, builder: &mut Builder, variable: usize, ty: Type, bits: u64) {
        self.variables.write(variable, builder.block, builder.constant(ty, bits));
    }

    fn clear_flags(&mut self, builder: &mut Builder) {
        self.ever_pending.clone().into_iter().for_each(|it| self.set(builder, self.flag_of(it), Type::BOOL, 0));
    }

    fn start(&mut self, builder: &mut Builder) {
        self.clear_flags(builder);
        (0..self.families.len()).for_each(|family| self.set(builder, self.mailbox_of(family), int_type(self.bits), 0));
    }

    fn visit(&mut self, builder: &mut Builder, value: Value) -> Option<Value> {
        let (trace, ty) = (self.trace, builder.function.type_of(value));
        if let Some(variables) = trace.stores.get(&value) {
            for (&variable, word) in
                variables.iter().zip(to_words(builder, builder.function.values[value].args[1], self.bits))
            {
                self.variables.write(variable, builder.block, word);
                self.set(builder, self.flag_of(variable), Type::BOOL, 1);
            }
            return Some(builder.function.undef(ty));
        }
        if let Some((reads, pending)) = trace.loads.get(&value) {
            let words: Vec<Value> = reads.iter().map(|read| self.read(builder, read, pending)).collect();
            return Some(from_words(builder, &words, ty, self.bits));
        }
        let pending = trace.barriers.get(&value)?;
        let settled: Vec<Value> = pending.keys().map(|&variable| self.own(builder, variable, pending)).collect();
        pending.keys().zip(settled).for_each(|(&variable, word)| self.variables.write(variable, builder.block, word));
        self.clear_flags(builder);
        for (index, family) in self.families.iter().enumerate() {
            if let Some(number) = family.barriers.iter().position(|&barrier| barrier == value) {
                self.advance(builder, index, number);
                self.publish(builder, index);
                if let Op::Barrier(fence) = &mut builder.function.values[value].op {
                    *fence |= Fence::LOCAL;
                }
            }
        }
        for &variable in trace.spent.get(&value).into_iter().flatten().filter(|it| !trace.lasting.contains(it)) {
            self.variables.write(variable, builder.block, builder.function.undef(Type::I32));
        }
        None
    }

    fn own(&mut self, builder: &mut Builder, variable: Variable, pending: &Pending) -> Value {
        let word = self.get(builder, variable);
        let Some(earlier) = pending.get(&variable) else { return word };
        let others =
            pending.iter().filter(|other| *other.0 != variable).map(|(&it, read)| (it, read.clone())).collect();
        let (is_written, earlier) = (self.get(builder, self.flag_of(variable)), self.read(builder, earlier, &others));
        builder.select(is_written, word, earlier)
    }

    fn read(&mut self, builder: &mut Builder, read: &Read, pending: &Pending) -> Value {
        // A family, or a work-item's own variable.
        let origin = |source: &Source| {
            if source.is_published { Ok(self.places[&source.variable].0) } else { Err(source.variable) }
        };
        let origins: Vec<_> = read.iter().map(|source| source.as_ref().map(origin)).collect();
        let mut result = None;
        for own in BTreeSet::from_iter(origins.iter().flatten().copied()) {
            let is_chosen: Vec<Option<bool>> =
                origins.iter().map(|origin| origin.map(|origin| origin == own)).collect();
            let word = match own {
                Ok(family) => {
                    let sources = read.iter().zip(&is_chosen).map(|(source, &it)| source.filter(|_| it == Some(true)));
                    self.gather(builder, family, &sources.collect())
                }
                Err(variable) => self.own(builder, variable, pending),
            };
            result = Some(result.map_or(word, |others| {
                let is_chosen = self.holds_for(builder, &is_chosen);
                builder.select(is_chosen, word, others)
            }));
        }
        result.unwrap_or_else(|| builder.constant(Type::I32, 0))
    }

    fn gather(&mut self, builder: &mut Builder, family: usize, read: &Read) -> Value {
        let (together, row_bytes) = (self.families[family].together, self.arena.row_bytes());
        let offset = |source: Source| place(self.places[&source.variable].1, source.item, together, row_bytes);
        let offsets: Vec<_> = read.iter().map(|source| source.map(offset)).collect();
        let offset = self.by_item(builder, &offsets, self.families[family].bytes - 4);
        let mailbox = self.mailbox(builder, family);
        let pointer = builder.ptr_add(mailbox, offset);
        builder.load(Type::I32, pointer, 4)
    }

    fn mailbox(&mut self, builder: &mut Builder, family: usize) -> Value {
        let (&Family { start, bytes, ring, .. }, number) =
            (&self.families[family], self.get(builder, self.mailbox_of(family)));
        let number =
            ring.map_or(number, |(length, _)| builder.with_constant(BinaryOp::And, number, (length - 1).into()));
        let (first, offset) =
            (self.arena.address(builder, start), builder.with_constant(BinaryOp::Mul, number, bytes.into()));
        builder.ptr_add(first, offset)
    }

    /// Moves on to the next mailbox, at the family's barrier with this number.
    fn advance(&mut self, builder: &mut Builder, family: usize, number: usize) {
        let (variable, ty) = (self.mailbox_of(family), int_type(self.bits));
        let Some((length, comes_round)) = self.families[family].ring else {
            return self.set(builder, variable, ty, number as u64);
        };
        let last = self.get(builder, variable);
        let next = builder.with_constant(BinaryOp::Add, last, 1);
        self.variables.write(variable, builder.block, next);
        if comes_round {
            let (place, zero) =
                (builder.with_constant(BinaryOp::And, next, (length - 1).into()), builder.constant(ty, 0));
            let is_round = builder.compare(Comparison::Eq, place, zero);
            self.conditions.insert(builder.push(Op::Fence(Fence::CACHES), Type::VOID, &[]), is_round);
        }
    }

    fn publish(&mut self, builder: &mut Builder, family: usize) {
        let (mailbox, item) = (self.mailbox(builder, family), self.item(builder));
        let together = self.families[family].together;
        let offset = builder.with_constant(BinaryOp::Mul, item, (4 * together).into());
        let (own, items) = (builder.ptr_add(mailbox, offset), self.arena.items());
        for (row, &variable) in (0..).zip(&self.families[family].variables) {
            let (first, end) = senders(self.trace, variable);
            let sends = Vec::from_iter((0..items).map(|item| Some((first..end).contains(&item))));
            let condition = is_rare((first, end), items).then(|| self.holds_for(builder, &sends));
            let pointer = builder.offset(own, place(row, 0, together, self.arena.row_bytes()).into(), self.bits);
            let word = self.get(builder, variable);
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

    fn holds_for(&mut self, builder: &mut Builder, wanted: &[Option<bool>]) -> Value {
        let ty = int_type(self.bits);
        for inside in [true, false] {
            let first = wanted.iter().position(|&it| it == Some(inside)).unwrap_or(0);
            let last = wanted.iter().rposition(|&it| it == Some(inside)).unwrap_or(0);
            if !wanted[first..=last].contains(&Some(!inside)) {
                let item = self.item(builder);
                let past = builder.with_constant(BinaryOp::Add, item, (first as u64).wrapping_neg());
                let length = builder.constant(ty, (last - first) as u64);
                return match inside {
                    true => builder.compare(Comparison::ULe, past, length),
                    false => builder.compare(Comparison::ULt, length, past),
                };
            }
        }
        let numbers: Vec<_> = wanted.iter().map(|wanted| wanted.map(u32::from)).collect();
        let (number, zero) = (self.by_item(builder, &numbers, 1), builder.constant(ty, 0));
        builder.compare(Comparison::Ne, number, zero)
    }
}

/// A value's bytes, four to a word.
pub fn to_words(builder: &mut Builder, value: Value, pointer_bits: u32) -> SmallVec<[Value; 4]> {
    let ty = builder.function.type_of(value);
    let (bits, mut words) = (ty.scalar.bits(pointer_bits), SmallVec::<[Value; 4]>::new());
    for index in 0..ty.width {
        let element = builder.element(value, index);
        let element = builder.reinterpret(element, int_type(bits), pointer_bits);
        for part in (0..bits).step_by(32) {
            let shifted = builder.with_constant(BinaryOp::LShr, element, part.into());
            let (word, shift) = (builder.resize(shifted, 32), u32::from(index) * bits % 32);
            let placed = builder.with_constant(BinaryOp::Shl, word, shift.into());
            match words.last_mut().filter(|_| shift > 0) {
                Some(last) => *last = builder.binary(BinaryOp::Or, *last, placed),
                None => words.push(placed),
            }
        }
    }
    words
}

pub fn from_words(builder: &mut Builder, words: &[Value], ty: Type, pointer_bits: u32) -> Value {
    let bits = ty.scalar.bits(pointer_bits);
    let element = |index: u32| {
        let (word, shift) = ((index * bits / 32) as usize, index * bits % 32);
        let shifted = builder.with_constant(BinaryOp::LShr, words[word], shift.into());
        let mut element = builder.resize(shifted, bits);
        if bits == 64 {
            let high = builder.resize(words[word + 1], bits);
            let placed = builder.with_constant(BinaryOp::Shl, high, 32);
            element = builder.binary(BinaryOp::Or, element, placed);
        }
        builder.reinterpret(element, ty.element(), pointer_bits)
    };
    let elements: Vec<Value> = (0..ty.width.into()).map(element).collect();
    builder.gather(&elements)
}

/// Puts each of a block's instructions that has a condition into a block of its own. They must have no results.
fn branch_around(function: &mut Function, mut block: Block, conditions: &FxHashMap<Value, Value>) {
    let (body, last) = (std::mem::take(&mut function.blocks[block].body), function.blocks[block].terminator.clone());
    for value in body {
        let Some(&condition) = conditions.get(&value) else {
            function.blocks[block].body.push(value);
            continue;
        };
        let [arm, rest] = [(); 2].map(|()| function.add_block());
        function.blocks[block].terminator = Terminator::Branch(condition, [arm.into(), rest.into()]);
        function.blocks[arm].body.push(value);
        function.blocks[arm].terminator = Terminator::Jump(rest.into());
        block = rest;
    }
    function.blocks[block].terminator = last;
}
