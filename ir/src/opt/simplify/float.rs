//! Rules for floats.
//!
//! Each gives the bits that the target would. Those that need not, because the source or the hardware leaves the bits
//! open, apply only while [`may_change_floats`](crate::opt::Context::may_change_floats) holds.

use super::Simplifier;
use crate::BinaryOp::{self, *};
use crate::UnaryOp::{self, *};
use crate::{Cast, Flags, Inst, Op, Scalar, Type, Value, eval};

impl Simplifier<'_> {
    pub(super) fn rewrite_float(&mut self, op: BinaryOp, a: Value, b: Value, flags: Flags) -> Option<Value> {
        if !self.scope.is_targeted {
            return None;
        }
        let (ty, op) = (self.ty(a), Op::Binary(op));
        let Op::Binary(native) = op.native() else { return None };
        let negated = |value| self.operand(value, Op::Unary(FNeg));
        let (native, a, b) = match (native, negated(a), negated(b)) {
            (FAdd, _, Some(y)) => (FSub, a, y),
            (FAdd, Some(x), _) => (FSub, b, x),
            (FSub, _, Some(y)) => (FAdd, a, y),
            (FMul | FDiv, Some(x), Some(y)) => (native, x, y),
            (FDiv, ..) if let Some(inverse) = self.inverse(op, ty, self.bits_of(b)?, flags) => {
                let product = if op.is_ieee() { IeeeMul } else { FMul };
                let inverse = self.constant(ty, inverse);
                // Unlike the division, the product must not fuse with a sum.
                return Some(self.emit_with(Op::Binary(product), ty, &[a, inverse], flags - Flags::CONTRACT));
            }
            _ if op.is_ieee() => return None,
            _ => return self.with_float_constant(native, a, self.bits_of(b)?, flags),
        };
        let op = if op.is_ieee() { Op::Binary(native).ieee() } else { Op::Binary(native) };
        // The routine that stands in for one operation may be written in terms of another.
        (self.scope.context.supports)(op, ty.element(), ty.element()).then(|| self.emit_with(op, ty, &[a, b], flags))
    }

    fn is_relaxed(&self, flags: Flags) -> bool {
        flags.contains(Flags::RELAXED) && self.scope.context.may_change_floats
    }

    /// Whether native arithmetic on the type is IEEE 754's.
    fn is_ieee(&self, ty: Type) -> bool {
        self.env().is_ieee || ty.scalar == Scalar::F64
    }

    /// What to multiply by, instead of dividing by a constant.
    fn inverse(&self, op: Op, ty: Type, divisor: u64, flags: Flags) -> Option<u64> {
        let divisor = eval::float(divisor, self.bits(ty));
        let is_power_of_two = divisor.to_bits() & eval::mask(52) == 0;
        let is_exact = is_power_of_two && (op.is_ieee() || (self.is_ieee(ty) && !flags.contains(Flags::RELAXED)));
        let is_allowed = is_exact || self.is_relaxed(flags);
        if ty.scalar == Scalar::F64 {
            return (is_allowed && divisor.recip().is_normal()).then(|| divisor.recip().to_bits());
        }
        let nearest = Some(divisor.recip() as f32).filter(|nearest| nearest.is_normal())?;
        if is_allowed {
            return (self.env().is_ieee || (divisor as f32).is_normal()).then(|| nearest.to_bits().into());
        }
        // A native quotient may be 2.5 ulp off. Hardware that is not IEEE may round the product down, so the inverse is
        // rounded up: a quotient that is a whole number then never falls short of it.
        let above = f32::from_bits(nearest.to_bits() + u32::from(f64::from(nearest) * divisor < 1.0));
        let is_loose = !op.is_ieee() && !self.is_ieee(ty) && self.scope.context.may_change_floats;
        (is_loose && above.is_normal()).then(|| above.to_bits().into())
    }

    fn with_float_constant(&mut self, op: BinaryOp, a: Value, pattern: u64, flags: Flags) -> Option<Value> {
        let (ty, is_relaxed) = (self.ty(a), self.is_relaxed(flags));
        let constant = eval::float(pattern, self.bits(ty));
        // Hardware that is not IEEE may flush a denormal even when it multiplies by one.
        let is_exact = is_relaxed || self.is_ieee(ty);
        match op {
            FMul if constant == 1.0 && is_exact => Some(a),
            FMul if constant == -1.0 && is_exact => Some(self.emit(Op::Unary(FNeg), ty, &[a])),
            FMul if constant == 0.0 && is_relaxed && flags.contains(Flags::FINITE) => Some(self.constant(ty, 0)),
            FAdd | FSub
                if constant == 0.0 && is_exact && (is_relaxed || constant.is_sign_negative() == (op == FAdd)) =>
            {
                Some(a)
            }
            _ => None,
        }
    }

    /// Whether the target might not get `result` from these operands.
    pub(super) fn may_differ_at_run_time(&self, inst: &Inst, args: &[u64], result: u64) -> bool {
        let operand = self.ty(inst.args[0]);
        let value = |bits| eval::float(bits, self.bits(operand));
        match inst.op {
            _ if !operand.scalar.is_float() => false,
            Op::Cast(cast @ (Cast::FloatToSigned | Cast::FloatToUnsigned)) => {
                let to = self.bits(inst.ty);
                let whole = if cast == Cast::FloatToSigned { eval::signed(result, to) as f64 } else { result as f64 };
                whole != value(args[0]).trunc() || result == eval::mask(to - u32::from(cast == Cast::FloatToSigned))
            }
            Op::Binary(FMin | FMax) => args[0] != args[1] && value(args[0]) == value(args[1]),
            _ if inst.is_approximate(self.env()) => true,
            _ if self.is_ieee(operand) => false,
            // What an overflow gives is not known.
            Op::Binary(FAdd | FSub) => !value(result).is_finite(),
            Op::Unary(Floor | Ceil) => f32::from_bits(args[0] as u32).is_subnormal(),
            _ => false,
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
