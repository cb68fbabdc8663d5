//! Rules for comparisons and selects.

use super::Simplifier;
use crate::BinaryOp::{self, *};
use crate::Comparison::{self, *};
use crate::eval::{self, mask};
use crate::{Cast, Op, Type, Value};

impl Simplifier<'_> {
    pub(super) fn compare(&mut self, comparison: Comparison, a: Value, b: Value) -> Value {
        self.emit(Op::Compare(comparison), Type::BOOL, &[a, b])
    }

    pub(super) fn rewrite_compare(&mut self, comparison: Comparison, a: Value, b: Value) -> Option<Value> {
        let ty = self.ty(a);
        if let Some(value) = self.compare_choice(comparison, a, b) {
            return Some(value);
        }
        if ty.scalar.is_float() {
            return None;
        }
        if a == b {
            return Some(self.constant(Type::BOOL, matches!(comparison, Eq | SLe | ULe).into()));
        }
        if ty.space().is_some() {
            return self.compare_pointers(comparison, a, b);
        }
        if ty == Type::BOOL {
            let differ = self.binary(Xor, a, b);
            return Some(if comparison == Eq { self.not(differ) } else { differ });
        }
        let (left, right) = (self.range(a), self.range(b));
        if ty == Type::I64 && self.scope.tuning().narrows {
            let as_unsigned = match comparison {
                SLt => ULt,
                SLe => ULe,
                other => other,
            };
            let narrow = (left.fits_signed(32) && right.fits_signed(32)).then_some(comparison);
            if let Some(narrow) = narrow.or((left.fits_unsigned(32) && right.fits_unsigned(32)).then_some(as_unsigned))
            {
                let [a, b] = [a, b].map(|operand| self.low_half(operand));
                return Some(self.compare(narrow, a, b));
            }
        }
        if let Some((_, step)) = self.with_constant(b, Add).filter(|sum| sum.0 == a && comparison == SLt) {
            let step = eval::signed(step, self.bits(ty));
            if step > 0 && left.max <= (mask(self.bits(ty) - 1) as i64) - step {
                return Some(self.constant(Type::BOOL, 1));
            }
        }
        match (comparison, self.bits_of(a), self.bits_of(b)) {
            // The constant cannot wrap, or the ranges would have settled the comparison.
            (SLe | ULe, Some(_), _) | (SLe | ULe, _, Some(_)) => {
                let (a, b) = if self.bits_of(a).is_some() {
                    (self.immediate(Add, a, u64::MAX), b)
                } else {
                    (a, self.immediate(Add, b, 1))
                };
                Some(self.compare(if comparison == SLe { SLt } else { ULt }, a, b))
            }
            (ULt | ULe, ..) if left.min >= 0 && right.min >= 0 => {
                Some(self.compare(if comparison == ULt { SLt } else { SLe }, a, b))
            }
            (Eq | Ne, _, Some(constant)) => {
                self.solve_equation(a, constant).map(|(a, b)| self.compare(comparison, a, b))
            }
            _ => None,
        }
    }

    /// Two simpler values that are equal exactly when `value` equals the constant.
    fn solve_equation(&mut self, value: Value, constant: u64) -> Option<(Value, Value)> {
        let (ty, inst) = (self.ty(value), &self.function.values[value]);
        let (Op::Binary(op), &[x, y]) = (inst.op, &inst.args[..]) else { return None };
        let solution = match (op, self.bits_of(y)) {
            (Sub | Xor, None) if constant == 0 && self.has_one_use(value) => return Some((x, y)),
            (Add, Some(addend)) if self.has_one_use(value) => constant.wrapping_sub(addend),
            // Whether a power of two divides a number does not depend on its sign.
            (SRem, Some(divisor)) if constant == 0 && divisor.is_power_of_two() => {
                return Some((self.immediate(And, x, divisor - 1), self.constant(ty, 0)));
            }
            (Xor, Some(flipped)) => constant ^ flipped,
            (Shl, Some(count)) if count < 8 && constant & mask(count as u32) == 0 => {
                Some(constant >> count).filter(|_| self.range(x).fits_unsigned(self.bits(ty) - count as u32))?
            }
            _ => return None,
        };
        Some((x, self.constant(ty, solution)))
    }

    /// The condition and the two constants that a value chooses between.
    fn as_choice(&self, value: Value) -> Option<(Value, [u64; 2])> {
        let inst = &self.function.values[value];
        match (inst.op, &inst.args[..]) {
            (Op::Select, &[test, a, b]) => Some((test, [self.bits_of(a)?, self.bits_of(b)?])),
            (Op::Cast(cast @ (Cast::ZeroExtend | Cast::SignExtend)), &[test]) if self.ty(test) == Type::BOOL => {
                Some((test, [if cast == Cast::ZeroExtend { 1 } else { mask(self.bits(inst.ty)) }, 0]))
            }
            _ => None,
        }
    }

    /// Compares a constant with a choice between constants.
    fn compare_choice(&mut self, comparison: Comparison, a: Value, b: Value) -> Option<Value> {
        let bits = self.bits(self.ty(a));
        let (test, outcomes) = match (self.bits_of(a), self.bits_of(b)) {
            (_, Some(b)) => {
                self.as_choice(a).map(|(test, arms)| (test, arms.map(|a| eval::compare(comparison, bits, a, b))))?
            }
            (Some(a), _) => {
                self.as_choice(b).map(|(test, arms)| (test, arms.map(|b| eval::compare(comparison, bits, a, b))))?
            }
            _ => return None,
        };
        let [a, b] = outcomes.map(|holds| self.constant(Type::BOOL, holds.into()));
        Some(self.emit(Op::Select, Type::BOOL, &[test, a, b]))
    }

    pub(super) fn rewrite_select(&mut self, test: Value, a: Value, b: Value) -> Option<Value> {
        let ty = self.ty(a);
        match (self.op(test), self.op(a), self.op(b)) {
            (Op::Const(0) | Op::Undef, ..) | (_, Op::Undef, _) => return Some(b),
            (Op::Const(_), ..) | (.., Op::Undef) => return Some(a),
            _ if a == b => return Some(a),
            _ => {}
        }
        if let Some((inner, 1)) = self.with_constant(test, Xor) {
            return Some(self.emit(Op::Select, ty, &[inner, b, a]));
        }
        let taken = |arm: Value, side: usize| match &self.function.values[arm] {
            inst if inst.op == Op::Select && inst.args[0] == test => inst.args[side],
            _ => arm,
        };
        if (taken(a, 1), taken(b, 2)) != (a, b) {
            let args = [test, taken(a, 1), taken(b, 2)];
            return Some(self.emit(Op::Select, ty, &args));
        }
        if ty == Type::BOOL {
            return self.select_bools(test, a, b);
        }
        if !ty.scalar.is_int() {
            return None;
        }
        if let Some((x, y)) = self.zero_extended_bool(a).zip(self.zero_extended_bool(b)) {
            let chosen = self.emit(Op::Select, Type::BOOL, &[test, x, y]);
            return Some(self.emit(Op::Cast(Cast::ZeroExtend), ty, &[chosen]));
        }
        match (self.bits_of(a), self.bits_of(b)) {
            (Some(1), Some(0)) => Some(self.emit(Op::Cast(Cast::ZeroExtend), ty, &[test])),
            (Some(all), Some(0)) if all == mask(self.bits(ty)) => {
                Some(self.emit(Op::Cast(Cast::SignExtend), ty, &[test]))
            }
            _ => self.select_by_order(test, a, b),
        }
    }

    fn select_bools(&mut self, test: Value, a: Value, b: Value) -> Option<Value> {
        let known = |arm: Value, holds: u64| if arm == test { Some(holds) } else { self.bits_of(arm) };
        let (op, is_inverted, other): (BinaryOp, _, _) = match (known(a, 1), known(b, 0)) {
            (_, Some(0)) => (And, false, a),
            (Some(1), _) => (Or, false, b),
            (Some(_), _) => (And, true, b),
            (_, Some(_)) => (Or, true, a),
            _ => return None,
        };
        let test = if is_inverted { self.not(test) } else { test };
        Some(self.binary(op, test, other))
    }

    /// A select between the two values that its condition compares.
    fn select_by_order(&mut self, test: Value, a: Value, b: Value) -> Option<Value> {
        let inst = &self.function.values[test];
        let (Op::Compare(comparison), &[x, y]) = (inst.op, &inst.args[..]) else { return None };
        let takes_less = (a, b) == (x, y);
        if !takes_less && (a, b) != (y, x) {
            return None;
        }
        Some(match comparison {
            Eq => b,
            Ne => a,
            SLt | SLe => self.binary(if takes_less { SMin } else { SMax }, a, b),
            _ => self.binary(if takes_less { UMin } else { UMax }, a, b),
        })
    }
}
