//! `half`, which IR holds as an `I16`. Its arithmetic is calls to the library, or folded here.

use quadrille_ir::{BinaryOp, Op, UnaryOp};

use super::Checker;
use crate::builtins::Primitive;
use crate::c::tree::ExprId;
use crate::c::types::Ty;
use crate::half;

impl Checker<'_> {
    pub(super) fn is_half(&self, value: ExprId) -> bool {
        self.ty(value).primitive() == Primitive::Half
    }

    fn call_library(&mut self, name: &str, ty: Ty, operands: &[ExprId]) -> ExprId {
        let name = self.names.intern(name.as_bytes());
        // A failure has been reported.
        self.call_overloaded(name, operands.into()).unwrap_or_else(|_| self.constant(ty, 0))
    }

    /// Converts each element of a number, where it or the result is of `half` and the other is not.
    pub(super) fn convert_half(&mut self, value: ExprId, to: Primitive) -> ExprId {
        let like = |this: &Self, primitive| Ty::Basic(primitive, this.ty(value).width());
        if self.is_half(value) {
            let ty = like(self, Primitive::Float);
            let float = match self.program.as_constant(value) {
                Some(bits) => self.constant(ty, (half::to_f64(bits as u16) as f32).to_bits().into()),
                None => self.call_library(half::WIDEN, ty, &[value]),
            };
            return self.convert_elements(float, to);
        }
        let ty = like(self, Primitive::Half);
        if self.program.as_constant(value).is_some() {
            let wide = self.convert_elements(value, Primitive::Double);
            if let Some(bits) = self.program.as_constant(wide) {
                return self.constant(ty, half::from_f64(f64::from_bits(bits)).into());
            }
        }
        // An integer that a `float` would round is too large for a `half`, so nothing is rounded twice.
        let float =
            if self.ty(value).primitive().is_float() { value } else { self.convert_elements(value, Primitive::Float) };
        self.call_library(half::NARROW, ty, &[float])
    }

    /// A float operation on operands of `half`. `None` for one that only moves bits.
    pub(super) fn half_operation(&mut self, op: Op, ty: Ty, operands: &[ExprId]) -> Option<ExprId> {
        Some(match (op, operands) {
            (Op::Unary(UnaryOp::FNeg), &[value]) => {
                let (bits, sign) = (Ty::Basic(Primitive::UShort, ty.width()), half::SIGN.into());
                let operands = [self.retyped(value, bits), self.constant(bits, sign)];
                let flipped = self.op(Op::Binary(BinaryOp::Xor), bits, &operands);
                self.retyped(flipped, ty)
            }
            (Op::Compare(_), &[left, right]) => {
                let operands = [left, right].map(|operand| self.convert_half(operand, Primitive::Float));
                self.op(op, ty, &operands)
            }
            (Op::Binary(op), &[left, right]) => {
                let (name, compute) = half::arithmetic(op)?;
                match [left, right]
                    .map(|operand| self.program.as_constant(operand).map(|bits| half::to_f64(bits as u16)))
                {
                    [Some(a), Some(b)] => self.constant(ty, half::from_f64(compute(a, b)).into()),
                    _ => self.call_library(name, ty, operands),
                }
            }
            _ => return None,
        })
    }
}
