//! A range for every integer, and a bound on the rounds of every loop.
//!
//! Guards on stores are dropped on the strength of these, so nothing here assumes that arithmetic does not wrap.
//! There is one pass in reverse postorder and no fixed point. At a loop header a range is guessed for each
//! parameter, and kept if a short look ahead shows that the back edges stay within it.

use cranelift_entity::EntityRef;
use smallvec::SmallVec;

use super::conditions::{Conditions, Place};
use super::transfer::{is_tracked, transfer, unknown};
use super::{Flow, Range, steps};
use crate::eval::mask;
use crate::{BinaryOp, Block, Comparison, FuncId, Function, LaunchFacts, Module, Op, Value};

/// How many values one query may evaluate again, and how far from the first they may be.
const FUEL: u32 = 48;
const DEPTH: u32 = 8;

/// A range holds for each work-item that computes the value. That of a pointer is its offset in its base object.
pub struct Ranges {
    ranges: Vec<Range>,
    is_final: Vec<bool>,
    trips: Vec<Option<u64>>,
    conditions: Conditions,
    facts: LaunchFacts,
    pointer_bits: u32,
}

/// One query: where it is asked, and what it may still spend.
struct Query<'a> {
    function: &'a Function,
    place: Place,
    fuel: u32,
    /// Whether to look into values whose own range is final, for conditions on their operands.
    is_deep: bool,
}

impl Ranges {
    /// The parameters of a function that is not a kernel may be anything.
    pub fn new(module: &Module, id: FuncId, facts: &LaunchFacts) -> Self {
        let function = &module.functions[id];
        let is_launched = function.kernel.is_some() && !module.functions.values().any(|caller| calls(caller, id));
        let params = if is_launched { Self::launch_params(function, module.pointer_bits, facts) } else { Vec::new() };
        Self::compute(function, &Flow::new(function), module.pointer_bits, facts, &params)
    }

    /// The ranges of a kernel's parameters.
    pub(crate) fn launch_params(kernel: &Function, pointer_bits: u32, facts: &LaunchFacts) -> Vec<Range> {
        let range = |(index, &ty): (usize, &crate::Type)| match *facts.arg(index) {
            _ if ty.space().is_some() => Range::exactly(0, pointer_bits),
            crate::ArgFact::Value(pattern) if is_tracked(ty) => Range::exactly(pattern, ty.scalar.bits(pointer_bits)),
            _ => unknown(ty, pointer_bits),
        };
        kernel.params.iter().enumerate().map(range).collect()
    }

    /// `params` has the ranges of the function's parameters, or is empty.
    pub(crate) fn compute(
        function: &Function,
        flow: &Flow,
        pointer_bits: u32,
        facts: &LaunchFacts,
        params: &[Range],
    ) -> Self {
        let initial = |inst: &crate::Inst| match inst.op {
            Op::Const(pattern) if is_tracked(inst.ty) => Range::exactly(pattern, inst.ty.scalar.bits(pointer_bits)),
            _ => unknown(inst.ty, pointer_bits),
        };
        let mut this = Self {
            ranges: function.values.values().map(initial).collect(),
            is_final: vec![false; function.values.len()],
            trips: vec![None; function.blocks.len()],
            conditions: Conditions::new(function, flow),
            facts: LaunchFacts { args: Vec::new(), ..*facts },
            pointer_bits,
        };
        for &block in flow.cfg.order() {
            if block == Function::ENTRY {
                for (param, &range) in function.blocks[block].params.iter().zip(params) {
                    this.ranges[param.index()] = range;
                }
            } else if !function.blocks[block].params.is_empty() {
                this.bind_params(function, flow, block);
            }
            for &value in &function.blocks[block].body {
                if is_tracked(function.type_of(value)) {
                    let mut query = Query { function, place: Place { block, edge: None }, fuel: FUEL, is_deep: false };
                    this.ranges[value.index()] = this.derive(&mut query, value, 2);
                }
                this.is_final[value.index()] = true;
            }
        }
        this
    }

    /// The range where the value is defined. A value that was added since the analysis has a full one, of 64 bits.
    pub fn of(&self, value: Value) -> Range {
        self.ranges.get(value.index()).copied().unwrap_or(Range::full(64))
    }

    /// The range within a block, under the conditions that lead there.
    pub fn at(&self, function: &Function, value: Value, block: Block) -> Range {
        match function.values[value].op {
            _ if value.index() >= self.ranges.len() => unknown(function.type_of(value), self.pointer_bits),
            _ if self.conditions.is_empty() => self.of(value),
            _ => {
                let place = Place { block, edge: None };
                self.evaluate(&mut Query { function, place, fuel: FUEL, is_deep: true }, value, DEPTH)
            }
        }
    }

    /// Like [`Self::at`], but under the conditions on the value itself only, which is quicker.
    pub(crate) fn near(&self, function: &Function, value: Value, block: Block) -> Range {
        let place = Place { block, edge: None };
        self.evaluate(&mut Query { function, place, fuel: FUEL, is_deep: false }, value, 1)
    }

    /// Whether some branch tests the value.
    pub(crate) fn is_conditioned(&self, value: Value) -> bool {
        self.conditions.mentions(value)
    }

    /// The most times that a loop's header runs each time the loop is entered.
    pub fn max_trip_count(&self, header: Block) -> Option<u64> {
        self.trips.get(header.index()).copied().flatten()
    }

    /// Whether a sum, difference, product or left shift always has its true signed value.
    pub(crate) fn never_wraps(&self, function: &Function, value: Value) -> bool {
        let inst = &function.values[value];
        let (Op::Binary(op), &[a, b]) = (inst.op, &inst.args[..]) else { return false };
        let limit = unknown(inst.ty, self.pointer_bits);
        let bounds = self.of(a).exact_bounds(op, &self.of(b));
        bounds.is_some_and(|(min, max)| min >= limit.min.into() && max <= limit.max.into())
    }

    fn derive(&self, query: &mut Query, value: Value, depth: u32) -> Range {
        let function = query.function;
        let mut operand = |operand| self.evaluate(query, operand, depth - 1);
        transfer(function, &function.values[value], self.pointer_bits, &self.facts, &mut operand)
    }

    fn evaluate(&self, query: &mut Query, value: Value, depth: u32) -> Range {
        let Some(&(mut range)) = self.ranges.get(value.index()) else {
            return unknown(query.function.type_of(value), self.pointer_bits);
        };
        if depth == 0 || query.fuel == 0 || range.min == range.max {
            return range;
        }
        if (query.is_deep || !self.is_final[value.index()]) && !query.function.values[value].args.is_empty() {
            query.fuel -= 1;
            range = range.meet(self.derive(query, value, depth));
        }
        if !self.conditions.mentions(value) {
            return range;
        }
        query.fuel = query.fuel.saturating_sub(1);
        for condition in self.conditions.holding(value, query.place) {
            let is_final =
                self.is_final[condition.other.index()] || query.function.values[condition.other].args.is_empty();
            let other = self.evaluate(query, condition.other, if is_final { depth.min(2) - 1 } else { depth - 1 });
            range = if condition.addend == 0 {
                range.assuming(condition.comparison, condition.is_left, other)
            } else {
                let addend = Range::exactly(condition.addend, range.bits);
                let sum = range.binary(BinaryOp::Add, addend).assuming(condition.comparison, condition.is_left, other);
                range.meet(sum.binary(BinaryOp::Sub, addend))
            };
        }
        range
    }

    /// Joins what `pick` chooses from the arguments of each edge.
    fn on_edges(&self, function: &Function, edges: &[(Block, usize)], pick: &dyn Fn(&[Value]) -> Value) -> Range {
        let range = |&(block, edge): &(Block, usize)| {
            let value = pick(&function.blocks[block].terminator.edges()[edge].args);
            let place = Place { block, edge: Some(edge) };
            self.evaluate(&mut Query { function, place, fuel: FUEL / 4, is_deep: false }, value, DEPTH)
        };
        edges.iter().map(range).reduce(Range::join).expect("a reachable block has an edge to it")
    }

    fn bind_params(&mut self, function: &Function, flow: &Flow, block: Block) {
        let mut entries = flow.edges_to(function, block);
        let backs = entries.split_off(entries.partition_point(|&(from, _)| flow.cfg.rank(from) < flow.cfg.rank(block)));
        if !backs.iter().all(|&(from, _)| flow.dominators.dominates(block, from)) {
            return;
        }
        let mut counters = Vec::new();
        for (index, &param) in function.blocks[block].params.iter().enumerate() {
            if !is_tracked(function.type_of(param)) {
                continue;
            }
            let initial = self.on_edges(function, &entries, &|args| args[index]);
            if backs.is_empty() {
                self.ranges[param.index()] = initial;
                continue;
            }
            let recurrence = Recurrence { function, backs: &backs, param, index, initial };
            self.ranges[param.index()] = self.solve(&recurrence);
            let trips = [self.trips[block.index()], self.bound_trip_count(&recurrence)];
            self.trips[block.index()] = trips.into_iter().flatten().min();
            counters.push(recurrence);
        }
        let Some(trips) = self.trips[block.index()].filter(|&trips| trips < 1 << 62) else { return };
        for recurrence in &counters {
            let Some(step) = self.step(recurrence) else { continue };
            let travel = |step: i64| i128::from(step) * i128::from(trips - 1);
            let Recurrence { initial, param, .. } = recurrence;
            let min = i128::from(initial.min) + travel(step.min.min(0));
            let max = i128::from(initial.max) + travel(step.max.max(0));
            self.ranges[param.index()] = self.of(*param).meet(Range::wrapping(min, max, step.bits));
        }
    }

    /// What the back edges pass to the parameter, if it lies in `assumed`.
    fn next_range(&mut self, recurrence: &Recurrence, assumed: Range) -> Range {
        self.ranges[recurrence.param.index()] = assumed;
        self.on_edges(recurrence.function, recurrence.backs, &|args| args[recurrence.index])
    }

    fn solve(&mut self, recurrence: &Recurrence) -> Range {
        let initial = recurrence.initial;
        let mut sound = Range::full(initial.bits);
        if initial.is_full() {
            return sound;
        }
        if let Some(step) = self.step(recurrence) {
            let kept = mask(step.trailing_zeros());
            sound = sound.with_bits(initial.zeros & kept, initial.ones & kept);
        }
        sound = sound.meet(initial.join(self.next_range(recurrence, sound)));
        let mut guesses = SmallVec::<[(i64, i64); 8]>::new();
        for end in self.excluded_values(recurrence) {
            guesses.extend([(initial.min, end.saturating_sub(1)), (end.saturating_add(1), initial.max)]);
            guesses.extend([(initial.min, end), (end, initial.max)]);
        }
        guesses.extend([(initial.min, sound.max), (sound.min, initial.max), (0, initial.max), (0, sound.max)]);
        for (min, max) in guesses {
            let guess = sound.within(min, max);
            if guess != sound && guess.contains(&initial) {
                let next = self.next_range(recurrence, guess);
                if guess.contains(&next) {
                    return guess.meet(initial.join(next));
                }
            }
        }
        sound
    }

    /// The constants at which a `!=` test on the parameter, or on a sum with it, ends the loop.
    fn excluded_values(&self, recurrence: &Recurrence) -> SmallVec<[i64; 2]> {
        let (block, edge) = recurrence.backs[0];
        let conditions = self.conditions.holding(recurrence.param, Place { block, edge: Some(edge) });
        let others = conditions.filter(|test| test.comparison == Comparison::Ne).map(|test| self.of(test.other));
        others.filter(|other| other.min == other.max).map(|other| other.min).collect()
    }

    /// What a round adds to the parameter, modulo its width.
    fn step(&self, recurrence: &Recurrence) -> Option<Range> {
        let steps = steps(recurrence.function, recurrence.param, recurrence.next()?)?;
        Some(steps.iter().fold(Range::exactly(0, recurrence.initial.bits), |sum, step| {
            let amount = self.on_edges(recurrence.function, recurrence.backs, &|_| step.amount);
            sum.binary(if step.is_subtracted { BinaryOp::Sub } else { BinaryOp::Add }, amount)
        }))
    }

    /// A parameter that moves one way without wrapping must leave its range in the end.
    fn bound_trip_count(&self, recurrence: &Recurrence) -> Option<u64> {
        let Recurrence { function, param, initial, .. } = *recurrence;
        let (all, limit) = (self.of(param), Range::full(initial.bits));
        let going_on = || self.on_edges(function, recurrence.backs, &|_| param);
        if let Some(step) = self.step(recurrence) {
            let (distance, least) = match () {
                _ if step.min > 0 && going_on().max <= limit.max - step.max => {
                    (all.max.abs_diff(initial.min), step.min)
                }
                _ if step.max < 0 && going_on().min >= limit.min - step.min => {
                    (initial.max.abs_diff(all.min), step.max)
                }
                _ => return None,
            };
            return (distance / least.unsigned_abs()).checked_add(1);
        }
        let next = &function.values[recurrence.next()?];
        let (Op::Binary(op), &[operand, amount]) = (next.op, &next.args[..]) else { return None };
        let amount = function.as_constant(amount).filter(|&amount| operand == param && amount < initial.bits.into())?;
        let is_monotonic = match op {
            BinaryOp::LShr | BinaryOp::AShr => amount > 0 && going_on().min > 0,
            BinaryOp::SDiv | BinaryOp::UDiv => amount > 1 && going_on().min > 0,
            BinaryOp::Shl => amount > 0 && going_on().min > 0 && going_on().max <= limit.max >> amount,
            _ => false,
        };
        is_monotonic.then_some(u64::from(64 - all.unsigned_max().leading_zeros()) + 1)
    }
}

/// A loop parameter, and the edges that bind it again.
struct Recurrence<'a> {
    function: &'a Function,
    backs: &'a [(Block, usize)],
    param: Value,
    index: usize,
    initial: Range,
}

impl Recurrence<'_> {
    /// The value that every back edge passes.
    fn next(&self) -> Option<Value> {
        let arg =
            |&(block, edge): &(Block, usize)| self.function.blocks[block].terminator.edges()[edge].args[self.index];
        let first = arg(&self.backs[0]);
        self.backs.iter().all(|back| arg(back) == first).then_some(first)
    }
}

fn calls(caller: &Function, callee: FuncId) -> bool {
    caller.values.values().any(|inst| inst.op.callee() == Some(callee))
}
