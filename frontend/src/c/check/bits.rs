//! The `__builtin_` functions on the bits of an integer, spelled out in operators.

use quadrille_ir::{BinaryOp, Op, UnaryOp};

use super::Checker;
use crate::builtins::Primitive;
use crate::c::report::Checked;
use crate::c::token::{Name, word::*};
use crate::c::tree::ExprId;
use crate::c::types::Ty;

#[derive(Clone, Copy)]
pub enum BitFunction {
    LeadingZeros,
    TrailingZeros,
    FirstSet,
    Ones,
    Parity,
    SwapBytes,
    Reverse,
}

impl Checker<'_> {
    fn with_constant(&mut self, op: BinaryOp, value: ExprId, bits: u64) -> ExprId {
        let constant = self.constant(self.ty(value), bits);
        self.op(Op::Binary(op), self.ty(value), &[value, constant])
    }

    fn count(&mut self, op: UnaryOp, value: ExprId) -> ExprId {
        let count = self.op(Op::Unary(op), self.ty(value), &[value]);
        self.convert(count, Ty::INT)
    }

    /// On an unsigned value.
    pub(super) fn bit_function(&mut self, function: BitFunction, value: ExprId) -> Checked<ExprId> {
        let ty = self.ty(value);
        self.sharing(value, |this, value| match function {
            BitFunction::LeadingZeros => Ok(this.count(UnaryOp::Clz, value)),
            BitFunction::Ones => Ok(this.count(UnaryOp::Popcount, value)),
            BitFunction::Parity => {
                let ones = this.count(UnaryOp::Popcount, value);
                Ok(this.with_constant(BinaryOp::And, ones, 1))
            }
            BitFunction::TrailingZeros => {
                let (inverted, less) = (this.invert(value), this.with_constant(BinaryOp::Sub, value, 1));
                let below = this.binary(AMPERSAND, inverted, less)?;
                Ok(this.count(UnaryOp::Popcount, below))
            }
            BitFunction::FirstSet => {
                let zeros = this.bit_function(BitFunction::TrailingZeros, value)?;
                let (position, none) = (this.with_constant(BinaryOp::Add, zeros, 1), this.constant(Ty::INT, 0));
                this.conditional(value, Some(position), none)
            }
            BitFunction::SwapBytes => {
                let bytes = this.program.types.bytes(ty) as u8;
                let vector = this.reinterpret(value, Ty::Basic(Primitive::UChar, bytes))?;
                let reversed =
                    if bytes > 1 { this.pick(vector, &(0..bytes).rev().collect::<Vec<_>>()) } else { vector };
                this.reinterpret(reversed, ty)
            }
            BitFunction::Reverse => {
                let swapped = this.bit_function(BitFunction::SwapBytes, value)?;
                [4, 2, 1].into_iter().try_fold(swapped, |value, width| this.swap_fields(value, width))
            }
        })
    }

    /// Swaps each pair of neighbouring fields of this many bits.
    fn swap_fields(&mut self, value: ExprId, width: u64) -> Checked<ExprId> {
        let mask = u64::MAX / ((1 << width) + 1);
        self.sharing(value, |this, value| {
            let low = this.with_constant(BinaryOp::And, value, mask);
            let high = this.with_constant(BinaryOp::And, value, !mask);
            let moved =
                [this.with_constant(BinaryOp::Shl, low, width), this.with_constant(BinaryOp::LShr, high, width)];
            Ok(this.op(Op::Binary(BinaryOp::Or), this.ty(value), &moved))
        })
    }

    /// Stores the wrapped result of `+`, `-` or `*`, and says whether it wrapped.
    pub(super) fn overflowing(&mut self, operator: Name, [a, b, result]: [ExprId; 3]) -> Checked<ExprId> {
        let place = self.deref(result)?;
        let ty = self.ty(place);
        let converted = [self.cast(a, ty)?, self.cast(b, ty)?];
        let keeps_value = |(&given, converted): (&ExprId, ExprId)| {
            self.ty(given) == ty || self.try_integer(given).is_some_and(|it| Some(it) == self.try_integer(converted))
        };
        if !ty.is_scalar_integer() || ty == Ty::BOOL || ![a, b].iter().zip(converted).all(keeps_value) {
            return Err(self.error("the operands and the result must have one integer type"));
        }
        self.sharing(converted[0], |this, a| {
            this.sharing(converted[1], |this, b| {
                let op = match operator {
                    PLUS => BinaryOp::Add,
                    MINUS => BinaryOp::Sub,
                    _ => BinaryOp::Mul,
                };
                let wrapped = this.op(Op::Binary(op), ty, &[a, b]);
                let stored = this.assign(place, wrapped)?;
                let has_wrapped = this.has_wrapped(op, [a, b, wrapped])?;
                let has_wrapped = this.condition(has_wrapped)?;
                this.sequence(stored, has_wrapped)
            })
        })
    }

    fn has_wrapped(&mut self, op: BinaryOp, [a, b, wrapped]: [ExprId; 3]) -> Checked<ExprId> {
        let ty = self.ty(a);
        let zero = self.constant(ty, 0);
        match (op, ty.primitive().is_signed()) {
            (BinaryOp::Mul, false) => Ok(self.op(Op::Binary(BinaryOp::UMulHi), ty, &[a, b])),
            (BinaryOp::Mul, true) => {
                let high = self.op(Op::Binary(BinaryOp::SMulHi), ty, &[a, b]);
                let sign = self.with_constant(BinaryOp::AShr, wrapped, u64::from(self.bits(ty)) - 1);
                self.binary(NOT_EQUAL, high, sign)
            }
            _ => {
                // Without wrapping, the result moves from `a` in the direction that the sign of `b` gives.
                let moved_back = self.binary(if op == BinaryOp::Add { LESS } else { GREATER }, wrapped, a)?;
                let is_negative = self.binary(LESS, b, zero)?;
                self.binary(NOT_EQUAL, moved_back, is_negative)
            }
        }
    }
}
