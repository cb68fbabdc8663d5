//! Rules for floats. Each is exact in the target's environment, unless the instruction's flags allow otherwise.

use super::Simplifier;
use crate::BinaryOp::{self, *};
use crate::UnaryOp::{self, *};
use crate::{Flags, Op, Type, Value, eval};

impl Simplifier<'_> {
    pub(super) fn rewrite_float(&mut self, op: BinaryOp, a: Value, b: Value, flags: Flags) -> Option<Value> {
        if !self.scope.is_targeted {
            return None;
        }
        let ty = self.ty(a);
        let negated = |value| self.operand(value, Op::Unary(FNeg));
        let (op, a, b) = match (op, negated(a), negated(b)) {
            (FAdd, _, Some(y)) => (FSub, a, y),
            (FAdd, Some(x), _) => (FSub, b, x),
            (FSub, _, Some(y)) => (FAdd, a, y),
            (FMul | FDiv, Some(x), Some(y)) => (op, x, y),
            _ => return self.with_float_constant(op, a, self.bits_of(b)?, flags),
        };
        // The routine that stands in for one operation may be written in terms of another.
        (self.scope.context.supports)(Op::Binary(op), ty, ty)
            .then(|| self.emit_with(Op::Binary(op), ty, &[a, b], flags))
    }

    fn with_float_constant(&mut self, op: BinaryOp, a: Value, pattern: u64, flags: Flags) -> Option<Value> {
        let (ty, bits) = (self.ty(a), self.bits(self.ty(a)));
        let constant = eval::float(pattern, bits);
        let is_relaxed = flags.contains(Flags::RELAXED);
        // Hardware that is not IEEE may flush a denormal even when it multiplies by one.
        let is_exact = is_relaxed || self.env().is_ieee || ty == Type::F64;
        match op {
            FMul | FDiv if constant == 1.0 && is_exact => Some(a),
            FMul | FDiv if constant == -1.0 && is_exact => Some(self.emit(Op::Unary(FNeg), ty, &[a])),
            FMul if constant == 0.0 && flags.contains(Flags::RELAXED | Flags::FINITE) => Some(self.constant(ty, 0)),
            FAdd | FSub
                if constant == 0.0 && is_exact && (is_relaxed || constant.is_sign_negative() == (op == FAdd)) =>
            {
                Some(a)
            }
            FDiv if is_exact => {
                let one = if bits == 32 { 1f32.to_bits().into() } else { 1f64.to_bits() };
                let inverse = eval::binary(FDiv, bits, one, pattern, self.env());
                let is_normal =
                    |x| if bits == 32 { f32::from_bits(x as u32).is_normal() } else { f64::from_bits(x).is_normal() };
                let is_power_of_two = constant.to_bits() & eval::mask(52) == 0;
                let inverse =
                    (is_normal(inverse) && (is_power_of_two || is_relaxed)).then(|| self.constant(ty, inverse))?;
                // Unlike the division, the product must not fuse with a sum.
                Some(self.emit_with(Op::Binary(FMul), ty, &[a, inverse], flags - Flags::CONTRACT))
            }
            _ => None,
        }
    }

    pub(super) fn rewrite_unary(&mut self, op: UnaryOp, value: Value) -> Option<Value> {
        let Op::Unary(inner) = self.op(value) else { return None };
        let operand = self.function.values[value].args[0];
        match (op, inner) {
            (FNeg, FNeg) => Some(operand),
            (FAbs, FNeg) => Some(self.emit(Op::Unary(FAbs), self.ty(value), &[operand])),
            (FAbs, FAbs) | (Floor | Ceil | Trunc | Rint, Floor | Ceil | Trunc | Rint) => Some(value),
            _ => None,
        }
    }
}
