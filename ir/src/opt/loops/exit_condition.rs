//! Recognizes the test with which a counted loop ends.

use super::CanonicalLoop;
use crate::analysis::{Flow, Homes, Ranges, negate, steps};
use crate::eval::{mask, signed};
use crate::{BinaryOp, Comparison, Function, Op, Terminator, Value};

/// The loop repeats while `param + lead`, which moves by `step` a round, has not reached `bound`.
pub struct ExitCondition {
    pub tested: Value,
    pub first: Value,
    pub lead: i64,
    pub step: i64,
    pub bound: Value,
    /// With the smaller side on the left, whichever way the counter moves.
    pub comparison: Comparison,
}

impl ExitCondition {
    pub fn find(function: &Function, flow: &Flow, homes: &Homes, canonical: &CanonicalLoop) -> Option<Self> {
        let Terminator::Branch(test, _) = function.blocks[canonical.latch()].terminator else { return None };
        let (Op::Compare(comparison), &[a, b]) = (function.values[test].op, &function.values[test].args[..]) else {
            return None;
        };
        let (comparison, left, right) =
            if canonical.back.1 == 0 { (comparison, a, b) } else { negate(comparison, a, b)? };
        let is_invariant = |value| !flow.loops.contains(canonical.id, homes.of(value));
        let (tested, bound) = if is_invariant(right) { (left, right) } else { (right, left) };
        let bits =
            Some(function.type_of(tested).scalar).filter(|scalar| scalar.is_int() && is_invariant(bound))?.bits(0);
        let total = |param, value| {
            let amounts = steps(function, param, value)?
                .into_iter()
                .map(|step| function.as_constant(step.amount).filter(|_| !step.is_subtracted));
            amounts
                .into_iter()
                .try_fold(0u64, |sum, amount| Some(sum.wrapping_add(amount?)))
                .map(|sum| signed(sum, bits))
        };
        let param = match (function.values[tested].op, &function.values[tested].args[..]) {
            (Op::Binary(BinaryOp::Add), &[param, _]) => param,
            _ => tested,
        };
        let (first, next) = canonical.recurrence(function, param)?;
        let (lead, step) = (total(param, tested)?, total(param, next)?);
        let is_toward =
            comparison == Comparison::Ne || (comparison != Comparison::Eq && (step > 0) == (tested == left));
        let is_modest = step != 0 && step.unsigned_abs() < 1 << (bits - 5).min(40);
        (is_toward && is_modest).then_some(Self { tested, first, lead, step, bound, comparison })
    }

    pub fn is_unsigned(&self) -> bool {
        matches!(self.comparison, Comparison::ULt | Comparison::ULe)
    }

    /// The most rounds whose steps together fit the counter as a signed number.
    pub fn longest_batch(&self, function: &Function) -> u64 {
        mask(function.type_of(self.tested).scalar.bits(0) - 1) / self.step.unsigned_abs()
    }

    /// The number of rounds, if it is the same every time.
    pub fn trip_count(&self, function: &Function, ranges: &Ranges, canonical: &CanonicalLoop) -> Option<u64> {
        let [first, bound] = [self.first, self.bound].map(|value| ranges.near(function, value, canonical.preheader()));
        let (lead, step) = (i128::from(self.lead), i128::from(self.step));
        let limit = crate::analysis::Range::full(first.bits);
        let least = if self.is_unsigned() { 0 } else { limit.min.into() };
        let ends = [
            i128::from(first.min) + lead,
            i128::from(first.max) + lead,
            i128::from(bound.min) + step.min(0),
            i128::from(bound.max) + step.max(0),
        ];
        if ends.iter().any(|&end| end < least || end > limit.max.into()) {
            return None;
        }
        let distances = match steps(function, self.first, self.bound).as_deref() {
            Some([gap])
                if !gap.is_subtracted
                    && ranges.never_wraps(function, self.bound)
                    && let Some(gap) = function.as_constant(gap.amount) =>
            {
                [signed(gap, first.bits).into(); 2]
            }
            _ => [i128::from(bound.min) - i128::from(first.max), i128::from(bound.max) - i128::from(first.min)],
        };
        let [fewest, most] = distances.map(|distance| {
            let (ahead, step) = ((distance - lead) * step.signum(), step.abs());
            match self.comparison {
                Comparison::Ne => (ahead >= 0 && ahead % step == 0).then_some(ahead / step + 1),
                Comparison::SLt | Comparison::ULt => Some((ahead + step - 1).div_euclid(step).max(0) + 1),
                _ => Some((ahead + step).div_euclid(step).max(0) + 1),
            }
        });
        u64::try_from(fewest.filter(|_| fewest == most)?).ok()
    }
}
