//! Removes the back edge of a loop that is sure to end in its first round, such as `for (y = a; y < a + 1; y++)`.

use super::{CanonicalLoop, canonical_flow, canonical_loops};
use crate::analysis::{Decomposer, Linear};
use crate::opt::context::Scope;
use crate::{BinaryOp, Comparison, Function, Op, Terminator, Value};

/// Returns whether anything changed.
pub fn open_single_rounds(function: &mut Function, scope: &Scope) -> bool {
    let flow = canonical_flow(function);
    let mut changed = false;
    for canonical in canonical_loops(function, &flow) {
        let Terminator::Branch(test, edges) = &function.blocks[canonical.latch()].terminator else { continue };
        let round = FirstRound { function, canonical, pointer_bits: scope.pointer_bits() };
        if canonical.back.1 == 0 && round.fails(*test) {
            function.blocks[canonical.latch()].terminator = Terminator::Jump(edges[1].clone());
            changed = true;
        }
    }
    changed
}

struct FirstRound<'a> {
    function: &'a Function,
    canonical: CanonicalLoop,
    pointer_bits: u32,
}

impl FirstRound<'_> {
    fn decompose(&self, value: Value) -> Linear {
        let opens = &|value| !matches!(self.function.values[value].op, Op::Cast(_));
        Decomposer { function: self.function, pointer_bits: self.pointer_bits, ranges: None, opens }.decompose(value)
    }

    fn sum(&self, value: Value) -> Linear {
        let mut sum = self.decompose(value);
        for (term, factor) in sum.terms.clone() {
            if let Some((first, _)) = self.canonical.recurrence(self.function, term.value()) {
                sum.add_term(term, factor.wrapping_neg());
                sum.add_multiple(&self.decompose(first), factor);
            }
        }
        sum.normalize(self.function.type_of(value).scalar.bits(self.pointer_bits));
        sum
    }

    fn fails(&self, test: Value) -> bool {
        let inst = &self.function.values[test];
        match inst.op {
            Op::Binary(BinaryOp::And) => inst.args.iter().any(|&part| self.compares_equals(part)),
            _ => self.compares_equals(test),
        }
    }

    /// Whether it asks if a value is below itself, or below the least of itself and another.
    fn compares_equals(&self, test: Value) -> bool {
        let inst = &self.function.values[test];
        let least = match inst.op {
            Op::Compare(Comparison::SLt) => Some(Op::Binary(BinaryOp::SMin)),
            Op::Compare(Comparison::ULt) => Some(Op::Binary(BinaryOp::UMin)),
            Op::Compare(Comparison::Ne) => None,
            _ => return false,
        };
        let bound = &self.function.values[inst.args[1]];
        let bounds = if Some(bound.op) == least { &bound.args[..] } else { &inst.args[1..] };
        bounds.iter().any(|&bound| self.sum(bound) == self.sum(inst.args[0]))
    }
}
