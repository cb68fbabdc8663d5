//! Rules for casts, and for doing 64-bit arithmetic in 32 bits.

use super::Simplifier;
use crate::BinaryOp::{self, *};
use crate::Cast::{self, *};
use crate::analysis::Range;
use crate::eval::mask;
use crate::{Inst, Op, Type, Value};

impl Simplifier<'_> {
    fn cast(&mut self, cast: Cast, ty: Type, value: Value) -> Value {
        if self.ty(value) == ty { value } else { self.emit(Op::Cast(cast), ty, &[value]) }
    }

    pub(super) fn low_half(&mut self, value: Value) -> Value {
        self.cast(Truncate, Type::I32, value)
    }

    pub(super) fn rewrite_cast(&mut self, cast: Cast, ty: Type, value: Value) -> Option<Value> {
        let inner = match self.op(value) {
            Op::Cast(inner) => Some((inner, self.function.values[value].args[0])),
            _ => None,
        };
        let (from, to) = (self.bits(self.ty(value)), self.bits(ty));
        match (cast, inner) {
            (Bits, _) if self.ty(value) == ty => Some(value),
            (Bits, _) if self.op(value) == Op::Undef => Some(self.allocate(Inst::new(Op::Undef, ty, &[]))),
            (Bits, Some((Bits, x))) if self.ty(x) == ty || self.ty(x).space().or(ty.space()).is_none() => {
                Some(self.cast(Bits, ty, x))
            }
            (Truncate, Some((Truncate, x))) => Some(self.cast(Truncate, ty, x)),
            (Truncate, Some((extension @ (ZeroExtend | SignExtend), x))) => {
                Some(self.cast(if self.bits(self.ty(x)) < to { extension } else { Truncate }, ty, x))
            }
            (Truncate, _) => self
                .demand(value, mask(to))
                .map(|x| self.cast(Truncate, ty, x))
                .or_else(|| self.truncate_operands(ty, value)),
            (ZeroExtend | SignExtend, Some((ZeroExtend, x))) => Some(self.cast(ZeroExtend, ty, x)),
            (SignExtend, Some((SignExtend, x))) => Some(self.cast(SignExtend, ty, x)),
            (SignExtend, Some((Truncate, x))) if self.ty(x) == ty && self.range(x).fits_signed(from) => Some(x),
            (SignExtend, _) if from > 1 && self.range(value).min >= 0 => Some(self.cast(ZeroExtend, ty, value)),
            (ZeroExtend, Some((Truncate, x)))
                if self.ty(x) == ty && (to <= 32 || self.range(x).fits_unsigned(from)) =>
            {
                Some(self.immediate(And, x, mask(from)))
            }
            // A float holds these exactly.
            (IeeeFromSigned, _) if self.range(value).fits_signed(25) => Some(self.cast(SignedToFloat, ty, value)),
            (IeeeFromUnsigned, _) if from <= 24 || self.range(value).fits_unsigned(24) => {
                Some(self.cast(UnsignedToFloat, ty, value))
            }
            (SignedToFloat | UnsignedToFloat, Some((ZeroExtend, test))) if self.ty(test) == Type::BOOL => {
                let one = if to == 32 { 1f32.to_bits().into() } else { 1f64.to_bits() };
                let arms = [one, 0].map(|bits| self.constant(ty, bits));
                Some(self.emit(Op::Select, ty, &[test, arms[0], arms[1]]))
            }
            _ => None,
        }
    }

    /// The low half of a 64-bit result that needs only the low halves of its operands.
    fn truncate_operands(&mut self, ty: Type, value: Value) -> Option<Value> {
        if self.ty(value) != Type::I64 || !self.has_one_use(value) {
            return None;
        }
        let Inst { op, args, .. } = self.function.values[value].clone();
        let half = match (op, &args[..]) {
            (Op::Binary(op), &[a, b]) if self.keeps_to_low_half(op, b) => self.in_low_half(op, a, b),
            (Op::Select, &[test, a, b]) => {
                let [a, b] = [a, b].map(|arm| self.low_half(arm));
                self.emit(Op::Select, Type::I32, &[test, a, b])
            }
            _ => return None,
        };
        Some(self.cast(Truncate, ty, half))
    }

    fn keeps_to_low_half(&self, op: BinaryOp, right: Value) -> bool {
        matches!(op, Add | Sub | Mul | And | Or | Xor) || (op == Shl && self.range(right).fits_unsigned(5))
    }

    fn in_low_half(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        let [a, b] = [a, b].map(|operand| self.low_half(operand));
        self.binary(op, a, b)
    }

    /// A 64-bit operation whose result, in `range`, 32 bits can give.
    pub(super) fn narrow(&mut self, op: BinaryOp, a: Value, b: Value, range: Range) -> Option<Value> {
        let is_division = matches!(op, SDiv | UDiv | SRem | URem);
        if self.ty(a) != Type::I64 || !(self.scope.tuning().narrows || is_division) {
            return None;
        }
        let (left, right) = (self.range(a), self.range(b));
        let extension = match op {
            _ if self.keeps_to_low_half(op, b) && range.fits_unsigned(32) => ZeroExtend,
            _ if self.keeps_to_low_half(op, b) && range.fits_signed(32) => SignExtend,
            LShr if left.fits_unsigned(32) && right.fits_unsigned(5) => ZeroExtend,
            AShr if left.fits_signed(32) && right.fits_unsigned(5) => SignExtend,
            UDiv | URem | UMin | UMax if left.fits_unsigned(32) && right.fits_unsigned(32) => ZeroExtend,
            SMin | SMax if left.fits_signed(32) && right.fits_signed(32) => SignExtend,
            SDiv | SRem
                if left.fits_signed(32) && right.fits_signed(32) && (left.min > i32::MIN.into() || right.min >= 0) =>
            {
                SignExtend
            }
            _ => return None,
        };
        let half = self.in_low_half(op, a, b);
        Some(self.cast(extension, Type::I64, half))
    }
}
