//! Works out, for a whole group, every time that a store may run and what depends on the local id alone.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Phase;
use crate::analysis::Loop;
use crate::opt::context::Scope;
use crate::opt::edit::edge;
use crate::{Block, Function, Inst, Op, Query, Terminator, Value, eval};

/// The most runs of one store.
const MOST_RUNS: usize = 8192;
/// How deep a value's operands are followed.
const DEPTH: u32 = 64;

/// A number for each run.
pub type Column = Rc<[u64]>;

#[derive(Clone, Copy, PartialEq)]
pub enum Input {
    LocalId(u8),
    /// How many rounds a loop around the store has finished.
    Round(Loop),
    /// A parameter of such a loop.
    Param(Value),
}

pub struct Runs<'a> {
    phase: &'a Phase<'a>,
    inputs: Vec<(Input, Column)>,
    columns: FxHashMap<Value, Option<Column>>,
    /// Each of them is sure to happen ahead of the barrier.
    pub are_certain: bool,
}

impl<'a> Runs<'a> {
    /// `None` unless the rounds of the loops around `block`, within the phase, follow from the local id.
    pub fn of(phase: &'a Phase<'a>, block: Block) -> Option<Self> {
        let Phase { function, flow, .. } = *phase;
        let [x, y, z] = phase.local_size.map(u64::from);
        let ids = [(0, 1, x), (1, x, y), (2, x * y, z)].map(|(dimension, stride, size)| {
            (Input::LocalId(dimension), (0..x * y * z).map(|item| item / stride % size).collect())
        });
        let mut runs = Self { phase, inputs: ids.into(), columns: FxHashMap::default(), are_certain: true };
        let is_reached_by_all =
            |block| flow.dominators.dominates(block, phase.barrier) && flow.loops.innermost(block) == phase.round;
        let path = std::iter::successors(Some(block), |&block| flow.dominators.parent(block));
        for &step in path.take_while(|&block| !is_reached_by_all(block)).collect::<Vec<_>>().iter().rev() {
            let parent = flow.dominators.parent(step)?;
            match &function.blocks[parent].terminator {
                Terminator::Branch(test, edges) if flow.has_one_entry(step, parent) => match runs.column(*test) {
                    Some(holds) => runs = runs.only(&holds, edges[0].target == step),
                    None => runs.are_certain = false,
                },
                _ => runs.are_certain &= always_reaches(function, parent, step, phase.barrier),
            }
            if let Some(id) = flow.loops.headed_by(step).filter(|&id| flow.loops.contains(id, block)) {
                runs = runs.through(id)?;
            }
        }
        Some(runs)
    }

    pub fn len(&self) -> usize {
        self.inputs[0].1.len()
    }

    pub fn input(&self, input: Input) -> Option<Column> {
        self.inputs.iter().find(|own| own.0 == input).map(|own| own.1.clone())
    }

    /// A value in each run, if it follows from the local id.
    pub fn column(&mut self, value: Value) -> Option<Column> {
        self.column_within(value, DEPTH)
    }

    fn column_within(&mut self, value: Value, depth: u32) -> Option<Column> {
        if let Some(known) = self.columns.get(&value) {
            return known.clone();
        }
        let column = depth.checked_sub(1).and_then(|depth| self.evaluate(value, depth));
        self.columns.insert(value, column.clone());
        column
    }

    fn evaluate(&mut self, value: Value, depth: u32) -> Option<Column> {
        let Phase { function, scope, .. } = *self.phase;
        let inst = &function.values[value];
        match inst.op {
            // The target may approximate a float otherwise.
            _ if inst.ty.is_vector() || inst.ty.space().is_some() || inst.ty.scalar.is_float() => None,
            Op::Query(Query::LocalId, dimension) => self.input(Input::LocalId(dimension)),
            Op::Param => self.input(Input::Param(value)),
            op if op.is_pure() => {
                let args = inst.args.iter().map(|&arg| self.column_within(arg, depth)).collect::<Option<Vec<_>>>()?;
                evaluate_each(function, inst, &args, self.len(), scope)
            }
            _ => None,
        }
    }

    fn with_inputs(&self, inputs: Vec<(Input, Column)>) -> Self {
        Self { inputs, columns: FxHashMap::default(), ..*self }
    }

    /// The runs in which a `Bool` is `wanted`.
    fn only(&self, holds: &[u64], wanted: bool) -> Self {
        let kept = |column: &Column| -> Column {
            column.iter().zip(holds).filter(|run| (*run.1 != 0) == wanted).map(|run| *run.0).collect()
        };
        self.with_inputs(self.inputs.iter().map(|(input, column)| (*input, kept(column))).collect())
    }

    /// A run for each round of a loop that these enter.
    fn through(mut self, id: Loop) -> Option<Self> {
        let Phase { function, flow, .. } = *self.phase;
        let header = flow.loops[id].header;
        let (&[entry, back], &[(last, side)]) =
            (&flow.edges_to(function, header)[..], &flow.loops.exits(function, id)[..])
        else {
            return None;
        };
        let Terminator::Branch(test, _) = function.blocks[last].terminator else { return None };
        if !flow.dominators.dominates(last, back.0) {
            return None;
        }
        let [first, next] = [entry, back].map(|way_in| &edge(function, way_in).args);
        let params = &function.blocks[header].params;
        let mut known: Vec<usize> = (0..params.len()).collect();
        // A round with the parameters that `known` still has, from these values. It drops the others.
        let enter = |from: &mut Self, values: &[Value], known: &mut Vec<usize>, round: u64| {
            let mut inputs = from.inputs[..self.inputs.len().min(from.inputs.len())].to_vec();
            inputs.push((Input::Round(id), vec![round; from.len()].into()));
            known.retain(|&at| {
                from.column(values[at]).map(|own| inputs.push((Input::Param(params[at]), own))).is_some()
            });
            from.with_inputs(inputs)
        };
        let mut start = self.with_inputs(self.inputs.clone());
        let mut round = loop {
            let mut round = enter(&mut start, first, &mut known, 0);
            let count = known.len();
            enter(&mut round, next, &mut known, 1);
            if known.len() == count {
                break round;
            }
        };
        let mut all: Vec<(Input, Vec<u64>)> = round.inputs.iter().map(|&(input, _)| (input, Vec::new())).collect();
        for number in 1.. {
            all.iter_mut().zip(&round.inputs).for_each(|(all, own)| all.1.extend(own.1.iter()));
            if round.len() == 0 || all[0].1.len() > MOST_RUNS {
                break;
            }
            let holds = round.column(test)?;
            round = enter(&mut round, next, &mut known, number).only(&holds, side == 1);
            (round.inputs.len() == all.len()).then_some(())?;
        }
        self.inputs = all.into_iter().map(|(input, column)| (input, column.into())).collect();
        self.columns.clear();
        Some(self).filter(|runs| runs.len() <= MOST_RUNS)
    }
}

/// The result of a pure instruction in each of some runs.
pub fn evaluate_each(function: &Function, inst: &Inst, args: &[Column], runs: usize, scope: &Scope) -> Option<Column> {
    let operand = inst.args.first().map_or(inst.ty, |&arg| function.type_of(arg)).scalar;
    let each = (0..runs).map(|run| {
        let args: SmallVec<[u64; 3]> = args.iter().map(|column| column[run]).collect();
        eval::eval(inst.op, inst.ty.scalar, operand, &args, scope.pointer_bits(), &scope.context.float_env)
    });
    each.collect()
}

/// Whether every way from one block that leads to `barrier` or out of the function passes `to` first.
fn always_reaches(function: &Function, from: Block, to: Block, barrier: Block) -> bool {
    let (mut seen, mut pending) = (FxHashSet::from_iter([to]), vec![from]);
    while let Some(block) = pending.pop() {
        let edges = function.blocks[block].terminator.edges();
        if edges.is_empty() || edges.iter().any(|edge| edge.target == barrier || edge.target == from) {
            return false;
        }
        pending.extend(edges.iter().map(|edge| edge.target).filter(|&next| seen.insert(next)));
    }
    true
}
