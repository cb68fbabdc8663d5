//! Writes one recipe for all the stores of a local array, by following their values back in step.
//!
//! What depends on the local id alone becomes a formula of the cell's number. Where the stores' computations differ,
//! the cell's number chooses among them.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Phase;
use super::digits::Formula;
use super::recipe::{Load, Operand, Recipe, Step};
use super::runs::{Input, Runs};
use crate::analysis::{Decomposer, Loop, Object, steps};
use crate::eval::signed;
use crate::opt::edit::{edge, int_type};
use crate::opt::memory::Action;
use crate::{Block, Inst, Op, Query, Space, Terminator, Type, Value};

/// How many times values are looked at.
const FUEL: u32 = 600;

/// One store to a local array.
pub struct Fill<'a> {
    pub block: Block,
    pub value: Value,
    pub runs: Runs<'a>,
    /// The cell of each run.
    pub cells: Vec<i64>,
}

/// Values with their factors.
type Terms = Vec<(Value, i64)>;

/// A value at one store, as a sum.
#[derive(Default)]
struct Parts {
    /// In each run.
    known: Vec<i64>,
    corner: [i64; 3],
    /// Values of the loading work-item, and values of the storing one.
    own: Terms,
    theirs: Terms,
}

/// Some of the stores, and a value at each.
type Values = (Range<usize>, SmallVec<[Value; 4]>);

struct Writer<'a, 'f> {
    phase: &'a Phase<'a>,
    fills: &'f mut [Fill<'a>],
    steps: Vec<Step>,
    operands: FxHashMap<Values, Option<Operand>>,
    is_shared: FxHashMap<Value, bool>,
    fuel: u32,
}

/// `None` if a value depends on more than ids, what the group shares and memory that never changes. The stores are in
/// the order of their first cells.
pub fn write<'a>(phase: &'a Phase<'a>, fills: &mut [Fill<'a>]) -> Option<Recipe> {
    let stored = (0..fills.len(), fills.iter().map(|fill| fill.value).collect());
    let (operands, is_shared) = Default::default();
    let mut writer = Writer { phase, fills, steps: Vec::new(), operands, is_shared, fuel: FUEL };
    let result = writer.operand(&stored)?;
    Some(Recipe { steps: writer.steps, result })
}

impl Writer<'_, '_> {
    fn push(&mut self, step: Step) -> Operand {
        self.steps.push(step);
        self.steps.len() - 1
    }

    fn operand(&mut self, values: &Values) -> Option<Operand> {
        if let Some(&known) = self.operands.get(values) {
            return known;
        }
        self.fuel = self.fuel.checked_sub(1)?;
        let ty = self.phase.function.type_of(values.1[0]);
        let joint = match ty.space().is_some() || ty == self.index_type() {
            true => self.sum(values, true).or_else(|| self.sum(values, false)),
            false => self.whole(values),
        };
        let operand = joint.or_else(|| self.choice(values));
        self.operands.insert(values.clone(), operand);
        operand
    }

    fn index_type(&self) -> Type {
        int_type(self.phase.scope.pointer_bits())
    }

    /// A formula for numbers that are known in each run of some stores.
    fn fit(&self, stores: &Range<usize>, numbers: impl Iterator<Item = i64>) -> Option<Formula> {
        let cells = self.fills[stores.clone()].iter().flat_map(|fill| fill.cells.iter().copied());
        Formula::fit(cells.zip(numbers).collect(), self.phase.scope.pointer_bits())
    }

    /// With `folds`, one formula covers all the terms that follow from the local id.
    fn sum(&mut self, (stores, values): &Values, folds: bool) -> Option<Operand> {
        let all: Vec<Parts> = stores.clone().zip(values).map(|(at, &value)| self.parts(at, value, folds)).collect();
        let factors = |parts: &Parts| Vec::from_iter(parts.theirs.iter().map(|term| term.1));
        let first = &all[0];
        if all
            .iter()
            .any(|parts| (parts.corner, &parts.own, factors(parts)) != (first.corner, &first.own, factors(first)))
        {
            return None;
        }
        let formula = self.fit(stores, all.iter().flat_map(|parts| parts.known.iter().copied()))?;
        let mut terms: Vec<_> =
            first.own.iter().map(|&(value, factor)| (self.push(Step::Own(value)), factor)).collect();
        for (index, &(_, factor)) in first.theirs.iter().enumerate() {
            let term = (stores.clone(), all.iter().map(|parts| parts.theirs[index].0).collect());
            terms.push((self.known(&term).or_else(|| self.whole(&term)).or_else(|| self.choice(&term))?, factor));
        }
        Some(self.push(Step::Sum { terms, corner: first.corner, formula }))
    }

    fn known(&mut self, (stores, values): &Values) -> Option<Operand> {
        let columns = stores.clone().zip(values).map(|(at, &value)| self.fills[at].runs.column(value));
        let columns = columns.collect::<Option<Vec<_>>>()?;
        let formula = self.fit(stores, columns.iter().flat_map(|column| column.iter().map(|&bits| bits as i64)))?;
        Some(self.push(Step::Sum { terms: Vec::new(), corner: [0; 3], formula }))
    }

    fn parts(&mut self, store: usize, value: Value, folds: bool) -> Parts {
        let mut parts = Parts { known: vec![0; self.fills[store].cells.len()], ..Parts::default() };
        self.add(&mut parts, store, (value, 1), folds);
        parts.own.sort_unstable();
        parts.theirs.sort_by_key(|term| term.1);
        parts
    }

    fn terms(&self, value: Value) -> (i64, Terms) {
        let Phase { function, scope, .. } = *self.phase;
        let opens = &|value| !matches!(function.values[value].op, Op::Cast(_));
        let sum = Decomposer { function, pointer_bits: scope.pointer_bits(), ranges: None, opens }.decompose(value);
        (sum.constant, sum.terms.iter().map(|&(term, factor)| (term.value(), factor)).collect())
    }

    fn add(&mut self, parts: &mut Parts, store: usize, (value, scale): (Value, i64), folds: bool) {
        let (constant, terms) = self.terms(value);
        parts.known.iter_mut().for_each(|known| *known = known.wrapping_add(constant.wrapping_mul(scale)));
        for (term, factor) in terms {
            let factor = factor.wrapping_mul(scale);
            if self.add_term(parts, store, (term, factor), folds).is_none() {
                if self.is_at_hand(term) { &mut parts.own } else { &mut parts.theirs }.push((term, factor));
            }
        }
    }

    /// `None` if the term has to stay as it is.
    fn add_term(&mut self, parts: &mut Parts, store: usize, (term, factor): (Value, i64), folds: bool) -> Option<()> {
        let Phase { function, flow, scope, local_size, .. } = *self.phase;
        let mut add_column = |column: &[u64], factor: i64| {
            let pairs = parts.known.iter_mut().zip(column);
            pairs.for_each(|(known, &own)| *known = known.wrapping_add(factor.wrapping_mul(own as i64)));
        };
        let runs = &mut self.fills[store].runs;
        if let Some(column) = runs.column(term) {
            return folds.then(|| add_column(&column, factor));
        }
        match function.values[term].op {
            Op::Query(Query::GlobalId, dimension) => {
                add_column(&runs.input(Input::LocalId(dimension))?, factor);
                parts.corner[usize::from(dimension)] = parts.corner[usize::from(dimension)].wrapping_add(factor);
            }
            Op::Query(Query::GroupId, dimension) => {
                let (d, size) = (usize::from(dimension), i64::from(local_size[usize::from(dimension)]));
                (factor % size == 0 && size > 1 && scope.context.facts.offset[d] == Some(0)).then_some(())?;
                parts.corner[d] = parts.corner[d].wrapping_add(factor / size);
            }
            _ => {
                let (id, first, amounts) = self.counter(term)?;
                self.fuel = self.fuel.checked_sub(1)?;
                if let Some(rounds) = self.fills[store].runs.input(Input::Round(id)) {
                    let step = amounts.iter().try_fold(0i64, |sum, &(amount, sign)| {
                        Some(sum.wrapping_add(
                            signed(function.as_constant(amount)?, scope.pointer_bits()).wrapping_mul(sign),
                        ))
                    })?;
                    add_column(&rounds, factor.wrapping_mul(step));
                    self.add(parts, store, (first, factor), folds);
                    return Some(());
                }
                // Around the barrier, the two work-items' counters differ by as much as their first values did.
                (flow.loops.contains(id, self.phase.barrier) && amounts.iter().all(|it| self.is_shared(it.0)))
                    .then_some(())?;
                parts.own.push((term, factor));
                for (start, own) in self.terms(first).1 {
                    if !self.is_shared(start) {
                        function.type_of(start).space().is_none().then_some(())?;
                        parts.own.push((start, factor.wrapping_mul(own).wrapping_neg()));
                        self.add(parts, store, (start, factor.wrapping_mul(own)), folds);
                    }
                }
            }
        }
        Some(())
    }

    /// For a loop's parameter that only has amounts added to it: the loop, its first value, and those with their signs.
    fn counter(&self, param: Value) -> Option<(Loop, Value, Terms)> {
        let Phase { function, flow, homes, .. } = *self.phase;
        let header = homes.of(param);
        let index = function.blocks[header].params.iter().position(|&own| own == param)?;
        let (id, &[entry, back]) = (flow.loops.headed_by(header)?, &flow.edges_to(function, header)[..]) else {
            return None;
        };
        let [first, next] = [entry, back].map(|way_in| edge(function, way_in).args[index]);
        let amounts =
            steps(function, param, next)?.into_iter().map(|it| (it.amount, 1 - 2 * i64::from(it.is_subtracted)));
        Some((id, first, amounts.collect()))
    }

    /// The instruction that gives a value, if any work-item can run it again. A branch's result counts as a select.
    fn definition(&self, value: Value) -> Option<Inst> {
        let Phase { function, flow, homes, memory, .. } = *self.phase;
        let (inst, join) = (&function.values[value], homes.of(value));
        match (inst.op, memory.action(function, inst)) {
            (Op::Param, _) => {
                let head = flow.dominators.parent(join).filter(|_| flow.loops.headed_by(join).is_none())?;
                let Terminator::Branch(test, edges) = &function.blocks[head].terminator else { return None };
                let index = function.blocks[join].params.iter().position(|&own| own == value)?;
                let ways_in = <[_; 2]>::try_from(flow.edges_to(function, join)).ok()?;
                let [a, b] = [0, 1].map(|side| {
                    let arm = edges[side].target;
                    let is_own = |&(from, at): &(Block, usize)| match from == head {
                        true => at == side,
                        false => arm != join && flow.has_one_entry(arm, head) && flow.dominators.dominates(arm, from),
                    };
                    ways_in.into_iter().find(is_own).map(|way_in| edge(function, way_in).args[index])
                });
                Some(Inst::new(Op::Select, inst.ty, &[*test, a?, b?]))
            }
            (Op::SlotAddr(_) | Op::Call(_) | Op::Map(_) | Op::Query(Query::LocalId | Query::GlobalId, _), _) => None,
            (_, Action::Load(at)) => {
                let is_global = matches!(function.type_of(at.root).space(), Some(Space::Global | Space::Constant));
                (is_global && at.classes & memory.changing == 0).then(|| inst.clone())
            }
            (op, _) => op.is_pure().then(|| inst.clone()),
        }
    }

    /// Whether the whole group has the same value on its way to the barrier.
    fn is_shared(&mut self, value: Value) -> bool {
        if let Some(&known) = self.is_shared.get(&value) {
            return known;
        }
        let Phase { function, flow, homes, barrier, .. } = *self.phase;
        self.is_shared.insert(value, false);
        let is_shared = match self.counter(value) {
            _ if self.is_shared.len() > FUEL as usize => false,
            Some((id, first, amounts)) => {
                flow.loops.contains(id, barrier)
                    && self.is_shared(first)
                    && amounts.iter().all(|it| self.is_shared(it.0))
            }
            None if function.values[value].op == Op::Param && flow.cfg.rank(homes.of(value)) == 0 => true,
            None => self.definition(value).is_some_and(|inst| inst.args.iter().all(|&arg| self.is_shared(arg))),
        };
        self.is_shared.insert(value, is_shared);
        is_shared
    }

    /// Whether a load can use a value as it is. A vector stays in its block.
    fn is_at_hand(&mut self, value: Value) -> bool {
        let Phase { function, flow, homes, barrier, .. } = *self.phase;
        let inst = &function.values[value];
        inst.op.is_floating()
            || !inst.ty.is_vector() && flow.dominators.dominates(homes.of(value), barrier) && self.is_shared(value)
    }

    /// The same value, or the same operation, at each store.
    fn whole(&mut self, (stores, values): &Values) -> Option<Operand> {
        let function = self.phase.function;
        let first = &function.values[values[0]];
        let is_same =
            |value: Value| value == values[0] || first.op.is_floating() && function.values[value].op == first.op;
        if values.iter().all(|&value| is_same(value)) && self.is_at_hand(values[0]) {
            return Some(self.push(Step::Own(values[0])));
        }
        let insts = values.iter().map(|&value| self.definition(value)).collect::<Option<Vec<Inst>>>()?;
        let signature =
            |inst: &Inst| (inst.op, inst.ty, Vec::from_iter(inst.args.iter().map(|&arg| function.type_of(arg))));
        let inst = Inst { flags: insts.iter().fold(insts[0].flags, |all, inst| all & inst.flags), ..insts[0].clone() };
        let is_float = inst.ty.scalar.is_float();
        if insts.iter().any(|other| signature(other) != signature(&inst) || is_float && other.flags != inst.flags) {
            return None;
        }
        let operand = |index| self.operand(&(stores.clone(), insts.iter().map(|inst| inst.args[index]).collect()));
        let operands = (0..inst.args.len()).map(operand).collect::<Option<SmallVec<[Operand; 4]>>>()?;
        if !matches!(inst.op, Op::Load { .. }) {
            return Some(self.push(Step::Inst(inst, operands)));
        }
        let Phase { flow, homes, .. } = *self.phase;
        let is_made = |(fill, &load): (&Fill, &Value)| {
            fill.runs.are_certain && flow.dominators.dominates(homes.of(load), fill.block)
        };
        let is_sure = stores.len() == self.fills.len() && self.fills.iter().zip(values).all(is_made);
        let bounds = self.bounds(&inst).filter(|&bounds| insts.iter().all(|other| self.bounds(other) == Some(bounds)));
        (is_sure || bounds.is_some())
            .then(|| self.push(Step::Load(Load { inst, pointer: operands[0], is_sure, bounds })))
    }

    fn bounds(&self, load: &Inst) -> Option<(Object, u64)> {
        let Phase { memory, scope, .. } = *self.phase;
        let object = memory.provenance.base(load.args[0]).single()?;
        let last = super::bytes_of(object, scope)?.checked_sub(load.ty.bytes(scope.pointer_bits()).into())?;
        Some((object, last))
    }

    /// The first store's value in its own cells, and the others' elsewhere.
    fn choice(&mut self, (stores, values): &Values) -> Option<Operand> {
        let (first, rest) = self.fills[stores.clone()].split_first()?;
        let (last, next) = (*first.cells.iter().max()?, *rest.first()?.cells.iter().min()?);
        let test = if last < next {
            Step::AtMost(Formula::cell(), last)
        } else {
            let ranks =
                (0..).zip(&self.fills[stores.clone()]).flat_map(|(rank, fill)| fill.cells.iter().map(move |_| rank));
            Step::AtMost(self.fit(stores, ranks)?, 0)
        };
        let own = self.operand(&(stores.start..stores.start + 1, values[..1].into()))?;
        let others = self.operand(&(stores.start + 1..stores.end, values[1..].into()))?;
        let (test, ty) = (self.push(test), self.phase.function.type_of(values[0]));
        (!ty.is_vector()).then(|| self.push(Step::Inst(Inst::new(Op::Select, ty, &[]), [test, own, others][..].into())))
    }
}
