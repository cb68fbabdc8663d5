//! Replaces products and addresses that grow evenly from round to round with loop parameters.

use rustc_hash::FxHashMap;

use super::{CanonicalLoop, canonical_flow, canonical_loops};
use crate::analysis::{Flow, Homes, steps};
use crate::opt::context::Scope;
use crate::opt::edit::{Substitution, edge_mut};
use crate::opt::memory::{Action, Memory};
use crate::{BinaryOp, Builder, Function, Op, Value};

/// The most parameters that one loop gains, each of which takes a register.
const MOST_PARAMS: usize = 6;
const DEPTH: u32 = 6;

/// Returns whether anything changed. Invariant code must have left its loops already.
pub fn reduce_strength(function: &mut Function, scope: &Scope) -> bool {
    let flow = canonical_flow(function);
    let memory = Memory::new(function, &flow, scope);
    let mut homes = Homes::new(function, &flow.cfg);
    let mut substitution = Substitution::default();
    for canonical in canonical_loops(function, &flow) {
        let chosen = Analysis { function, flow: &flow, homes: &homes, canonical }.choose(&memory);
        for value in chosen {
            let position = function.values[value].position;
            let mut builder = Builder { function, block: canonical.preheader(), position };
            let (first, step) = Expander { flow: &flow, homes: &homes, canonical, done: FxHashMap::default() }
                .expand(&mut builder, value);
            let Some(step) = step else { continue };
            let ty = builder.function.type_of(value);
            let param = builder.function.add_param(canonical.header, ty);
            builder.block = canonical.latch();
            let next = add(&mut builder, param, step);
            edge_mut(function, canonical.entry).args.push(first);
            edge_mut(function, canonical.back).args.push(next);
            substitution.insert(value, param);
        }
        for block in [canonical.preheader(), canonical.header, canonical.latch()] {
            let data = &function.blocks[block];
            data.params.iter().chain(&data.body).for_each(|&value| homes.place(value, block));
        }
    }
    let changed = !substitution.is_empty();
    substitution.apply(function);
    changed
}

fn add(builder: &mut Builder, a: Value, b: Value) -> Value {
    if builder.function.type_of(a).space().is_some() {
        builder.ptr_add(a, b)
    } else {
        builder.binary(BinaryOp::Add, a, b)
    }
}

/// What computing a value afresh in each round takes.
#[derive(Clone, Copy, Default)]
struct Work {
    instructions: u32,
    has_product: bool,
    /// Whether a counter in it starts from a value that is not constant.
    has_loose_start: bool,
}

struct Analysis<'a> {
    function: &'a Function,
    flow: &'a Flow,
    homes: &'a Homes,
    canonical: CanonicalLoop,
}

impl Analysis<'_> {
    fn is_invariant(&self, value: Value) -> bool {
        !self.flow.loops.contains(self.canonical.id, self.homes.of(value))
    }

    /// Addresses first, then the products that are not part of one.
    fn choose(&self, memory: &Memory) -> Vec<Value> {
        let Self { function, flow, canonical, .. } = self;
        let blocks =
            flow.loops[canonical.id].blocks.iter().filter(|&&block| flow.loops.innermost(block) == Some(canonical.id));
        let values = blocks.flat_map(|&block| function.blocks[block].body.iter().map(move |&value| (block, value)));
        let (mut addresses, mut products) = (Vec::new(), Vec::new());
        for (block, value) in values {
            let is_every_round = flow.dominators.dominates(block, canonical.latch());
            match (function.values[value].op, memory.action(function, &function.values[value])) {
                (Op::Binary(BinaryOp::Mul), _) if is_every_round => {
                    products.extend(self.work(value, DEPTH).map(|_| value))
                }
                // A pointer that merely saves a shift is not worth losing the proof that an access is in bounds.
                (_, Action::Load(at) | Action::Store(at))
                    if addresses.len() < MOST_PARAMS && !addresses.contains(&at.root) =>
                {
                    let is_plain =
                        |work: &Work| is_every_round && !work.has_loose_start && at.classes & memory.changing == 0;
                    let pays = |work: &Work| work.has_product || (work.instructions > 1 && is_plain(work));
                    addresses.extend(self.work(at.root, DEPTH).filter(pays).map(|_| at.root));
                }
                _ => {}
            }
        }
        addresses.into_iter().chain(products).take(MOST_PARAMS).collect()
    }

    /// `None` unless the value changes by the same amount in every round.
    fn work(&self, value: Value, depth: u32) -> Option<Work> {
        let inst = &self.function.values[value];
        let (a, b, has_product) = match (inst.op, &inst.args[..]) {
            _ if self.is_invariant(value) => return Some(Work::default()),
            _ if depth == 0 || inst.ty.is_vector() => return None,
            (Op::Param, _) => {
                let (first, next) = self.canonical.recurrence(self.function, value)?;
                let is_even = steps(self.function, value, next)?.iter().all(|step| self.is_invariant(step.amount));
                return is_even.then_some(Work {
                    has_loose_start: self.function.as_constant(first).is_none(),
                    ..Work::default()
                });
            }
            (Op::PtrAdd | Op::Binary(BinaryOp::Add | BinaryOp::Sub), &[a, b]) => (a, b, false),
            (Op::Binary(BinaryOp::Shl), &[a, b]) if self.is_invariant(b) => (a, b, false),
            (Op::Binary(BinaryOp::Mul), &[a, b]) if self.is_invariant(a) || self.is_invariant(b) => (a, b, true),
            _ => return None,
        };
        let (a, b) = (self.work(a, depth - 1)?, self.work(b, depth - 1)?);
        Some(Work {
            instructions: a.instructions + b.instructions + 1,
            has_product: has_product || a.has_product || b.has_product,
            has_loose_start: a.has_loose_start || b.has_loose_start,
        })
    }
}

struct Expander<'a> {
    flow: &'a Flow,
    homes: &'a Homes,
    canonical: CanonicalLoop,
    done: FxHashMap<Value, (Value, Option<Value>)>,
}

impl Expander<'_> {
    /// Computes ahead of the loop what a value is in the first round, and what each round adds to it if anything.
    fn expand(&mut self, builder: &mut Builder, value: Value) -> (Value, Option<Value>) {
        if !self.flow.loops.contains(self.canonical.id, self.homes.of(value)) {
            return (value, None);
        }
        if let Some(&done) = self.done.get(&value) {
            return done;
        }
        let inst = builder.function.values[value].clone();
        let expanded = if let Some((first, next)) = self.canonical.recurrence(builder.function, value) {
            let steps = steps(builder.function, value, next).unwrap_or_default();
            (first, steps.iter().fold(None, |sum, step| combine(builder, sum, Some(step.amount), step.is_subtracted)))
        } else {
            let [(a, ours), (b, theirs)] = [0, 1].map(|operand| self.expand(builder, inst.args[operand]));
            let step = match inst.op {
                Op::Binary(op @ (BinaryOp::Mul | BinaryOp::Shl)) => ours
                    .map(|step| (step, b))
                    .or(theirs.map(|step| (step, a)))
                    .map(|(step, by)| builder.binary(op, step, by)),
                op => combine(builder, ours, theirs, op == Op::Binary(BinaryOp::Sub)),
            };
            (builder.push(inst.op, inst.ty, &[a, b]), step)
        };
        self.done.insert(value, expanded);
        expanded
    }
}

/// The sum or difference of two steps, where `None` is zero.
fn combine(builder: &mut Builder, a: Option<Value>, b: Option<Value>, subtracts: bool) -> Option<Value> {
    let Some(b) = b else { return a };
    let a = a.unwrap_or_else(|| builder.constant(builder.function.type_of(b), 0));
    Some(builder.binary(if subtracts { BinaryOp::Sub } else { BinaryOp::Add }, a, b))
}
