//! Loop parameters that change by addition.

use smallvec::SmallVec;

use super::{Decomposer, Flow, Homes, Linear, Ranges, Term};
use crate::{BinaryOp, Block, Function, Op, Value};

/// A value that a round adds to a loop parameter, or subtracts from it.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub amount: Value,
    pub is_subtracted: bool,
}

/// The longest chain of additions that is followed.
const CHAIN: usize = 16;
/// How many counters may start at one another.
const DEPTH: u32 = 4;

/// The steps that lead from `param` to `next`, if nothing else does.
pub(crate) fn steps(function: &Function, param: Value, mut next: Value) -> Option<SmallVec<[Step; 2]>> {
    let mut steps = SmallVec::new();
    while next != param {
        let inst = &function.values[next];
        let (from, amount, is_subtracted) = match (inst.op, &inst.args[..]) {
            _ if steps.len() == CHAIN => return None,
            (Op::Binary(BinaryOp::Add), &[a, b]) if b == param => (b, a, false),
            (Op::Binary(BinaryOp::Add) | Op::PtrAdd, &[a, b]) => (a, b, false),
            (Op::Binary(BinaryOp::Sub), &[a, b]) => (a, b, true),
            _ => return None,
        };
        steps.push(Step { amount, is_subtracted });
        next = from;
    }
    Some(steps)
}

/// Writes values in terms of the rounds of their loops.
pub(crate) struct Rounds<'a> {
    function: &'a Function,
    flow: &'a Flow,
    ranges: &'a Ranges,
    pointer_bits: u32,
    pub homes: Homes,
}

impl<'a> Rounds<'a> {
    pub fn new(function: &'a Function, flow: &'a Flow, ranges: &'a Ranges, pointer_bits: u32) -> Self {
        Self { function, flow, ranges, pointer_bits, homes: Homes::new(function, &flow.cfg) }
    }

    fn decompose(&self, value: Value) -> Linear {
        let Self { function, pointer_bits, ranges, .. } = *self;
        Decomposer { function, pointer_bits, ranges: Some(ranges), opens: &|_| true }.decompose(value)
    }

    /// The value as a sum in which each counter with a constant step is its first value plus so many rounds.
    pub fn sum(&self, value: Value) -> Linear {
        self.in_rounds(value, DEPTH)
    }

    fn in_rounds(&self, value: Value, depth: u32) -> Linear {
        let mut sum = self.decompose(value);
        for (term, factor) in sum.terms.clone() {
            if let Term::Value(param) = term
                && depth > 0
                && let Some((initial, step)) = self.counter(param).filter(|(_, step)| step.terms.is_empty())
            {
                sum.add_term(term, factor.wrapping_neg());
                sum.add_multiple(&self.in_rounds(initial, depth - 1), factor);
                sum.add_term(Term::Round(self.homes.of(param)), factor.wrapping_mul(step.constant));
            }
        }
        sum.normalize(self.pointer_bits);
        sum
    }

    /// The first value of a loop parameter as wide as a pointer, and what each round adds.
    pub fn counter(&self, param: Value) -> Option<(Value, Linear)> {
        let Self { function, flow, pointer_bits, .. } = *self;
        let header = self.homes.of(param);
        let id = flow.loops.headed_by(header).filter(|_| function.values[param].op == Op::Param)?;
        let is_simple = flow.cfg.predecessors(header).len() == 2 && flow.loops[id].latches.len() == 1;
        if !is_simple || function.type_of(param).scalar.bits(pointer_bits) != pointer_bits {
            return None;
        }
        let index = function.blocks[header].params.iter().position(|&other| other == param)?;
        let edges = flow.edges_to(function, header);
        let arg = |(block, edge): (Block, usize)| function.blocks[block].terminator.edges()[edge].args[index];
        let mut total = Linear::default();
        for step in steps(function, param, arg(edges[1]))? {
            total.add_multiple(&self.decompose(step.amount), if step.is_subtracted { -1 } else { 1 });
        }
        total.normalize(pointer_bits);
        Some((arg(edges[0]), total))
    }
}
