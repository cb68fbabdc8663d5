//! Rules for integer division, and its replacement with a multiply when the divisor is a constant.

use super::{Effort, Simplifier};
use crate::BinaryOp::{self, *};
use crate::eval::{mask, signed};
use crate::{Cast, Comparison, Op, Type, Value};

/// The least `shift`, from `least_shift` up, and its `factor`, for which `x * factor >> shift` is `x / divisor` for
/// every `x` up to `largest`. Rounding the factor up makes the product too large by `x * excess / divisor`, which is
/// harmless while it stays under `1 / divisor`.
fn reciprocal(divisor: u64, largest: u64, least_shift: u32) -> Option<(u128, u32)> {
    (least_shift..128).find_map(|shift| {
        let factor = (1u128 << shift).div_ceil(divisor.into());
        let excess = factor * u128::from(divisor) - (1 << shift);
        (excess * u128::from(largest) < 1 << shift).then_some((factor, shift))
    })
}

impl Simplifier<'_> {
    pub(super) fn rewrite_division(&mut self, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
        let (dividend, divisor) = (self.range(a), self.range(b));
        let (is_signed, is_quotient) = (matches!(op, SDiv | SRem), matches!(op, SDiv | UDiv));
        if is_signed && dividend.min >= 0 && divisor.min >= 0 {
            return Some(self.binary(if is_quotient { UDiv } else { URem }, a, b));
        }
        if op == URem && dividend.decide(Comparison::ULt, &divisor) == Some(true) {
            return Some(a);
        }
        if !is_signed
            && let Some((one, count)) = self.operands(b, Shl)
            && self.bits_of(one) == Some(1)
        {
            let low_bits = (!is_quotient).then(|| self.immediate(Add, b, u64::MAX));
            return Some(self.binary(if is_quotient { LShr } else { And }, a, low_bits.unwrap_or(count)));
        }
        let constant = self.bits_of(b).filter(|&constant| constant != 0)?;
        match op {
            UDiv if constant.is_power_of_two() => {
                return Some(self.immediate(LShr, a, constant.trailing_zeros().into()));
            }
            URem if constant.is_power_of_two() => return Some(self.immediate(And, a, constant - 1)),
            SDiv if constant == 1 => return Some(a),
            SDiv if divisor.min > 0
                && constant.is_power_of_two()
                && dividend.trailing_zeros() >= constant.trailing_zeros() =>
            {
                return Some(self.immediate(AShr, a, constant.trailing_zeros().into()));
            }
            _ if self.effort < Effort::Final => return None,
            _ => {}
        }
        let ty = self.ty(a);
        if dividend.bits < 32 {
            let extension = Op::Cast(if is_signed { Cast::SignExtend } else { Cast::ZeroExtend });
            let [a, b] = [a, b].map(|operand| self.emit(extension, Type::I32, &[operand]));
            let wide = self.binary(op, a, b);
            return Some(self.emit(Op::Cast(Cast::Truncate), ty, &[wide]));
        }
        if let Some(narrow) = self.narrow(op, a, b, dividend.binary(op, divisor)) {
            return Some(narrow);
        }
        let quotient =
            if is_signed { self.signed_quotient(a, constant)? } else { self.unsigned_quotient(a, constant)? };
        if is_quotient {
            return Some(quotient);
        }
        let product = self.binary(Mul, quotient, b);
        Some(self.binary(Sub, a, product))
    }

    fn unsigned_quotient(&mut self, x: Value, divisor: u64) -> Option<Value> {
        let (ty, bits, largest) = (self.ty(x), self.bits(self.ty(x)), self.range(x).unsigned_max());
        if largest / divisor <= 1 {
            let below = self.constant(ty, divisor - 1);
            let is_one = self.emit(Op::Compare(Comparison::ULt), Type::BOOL, &[below, x]);
            return Some(self.emit(Op::Cast(Cast::ZeroExtend), ty, &[is_one]));
        }
        let (factor, shift) = reciprocal(divisor, largest, 0)?;
        if shift < bits && factor.checked_mul(largest.into()).is_some_and(|product| product <= mask(bits).into()) {
            let product = self.immediate(Mul, x, factor as u64);
            return Some(self.immediate(LShr, product, shift.into()));
        }
        let (factor, shift) = reciprocal(divisor, largest, bits)?;
        let high = self.immediate(UMulHi, x, factor as u64);
        if factor <= mask(bits).into() {
            return Some(self.immediate(LShr, high, (shift - bits).into()));
        }
        // The factor has one bit too many, so `x` is added to the product; halving first avoids a carry.
        let rest = self.binary(Sub, x, high);
        let half = self.immediate(LShr, rest, 1);
        let sum = self.binary(Add, half, high);
        Some(self.immediate(LShr, sum, (shift - bits - 1).into()))
    }

    fn signed_quotient(&mut self, x: Value, divisor: u64) -> Option<Value> {
        let range = self.range(x);
        let (bits, divisor) = (range.bits, signed(divisor, range.bits));
        let (magnitude, largest) = (divisor.unsigned_abs(), range.min.unsigned_abs().max(range.max.unsigned_abs()));
        let sign = self.immediate(AShr, x, (bits - 1).into());
        let quotient = if magnitude.is_power_of_two() {
            let bias = self.immediate(And, sign, magnitude - 1);
            let biased = self.binary(Add, x, bias);
            self.immediate(AShr, biased, magnitude.trailing_zeros().into())
        } else {
            // The shifted product rounds down, and is too small by one whenever `x` is negative.
            let floor = self.signed_floor(x, magnitude, largest)?;
            self.binary(Sub, floor, sign)
        };
        Some(if divisor < 0 { self.negative(quotient) } else { quotient })
    }

    fn signed_floor(&mut self, x: Value, divisor: u64, largest: u64) -> Option<Value> {
        let bits = self.bits(self.ty(x));
        let (factor, shift) = reciprocal(divisor, largest, 0)?;
        if shift < bits && factor.checked_mul(largest.into()).is_some_and(|product| product <= mask(bits - 1).into()) {
            let product = self.immediate(Mul, x, factor as u64);
            return Some(self.immediate(AShr, product, shift.into()));
        }
        let (factor, shift) = reciprocal(divisor, largest, bits).filter(|&(factor, _)| factor <= mask(bits).into())?;
        let mut high = self.immediate(SMulHi, x, factor as u64);
        if factor > mask(bits - 1).into() {
            high = self.binary(Add, high, x);
        }
        Some(self.immediate(AShr, high, (shift - bits).into()))
    }
}
