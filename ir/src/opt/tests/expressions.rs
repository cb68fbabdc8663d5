//! Random expressions with no unspecified results.

use super::programs::{Generator, SCALARS};
use crate::BinaryOp::*;
use crate::Comparison::*;
use crate::opt::edit::Emit;
use crate::{Cast, Op, Query, Scalar, Type, UnaryOp, Value};

impl Generator<'_> {
    pub fn constant(&mut self, ty: Type) -> Value {
        let bits = match (ty.scalar, self.random.below(6)) {
            (Scalar::F32, _) => self.random.pick(&[0.0f32, -0.0, 1.0, -1.0, 2.0, 0.25, 3.0, 1e-3]).to_bits().into(),
            (_, 0) => self.random.bits(),
            (_, 1) => 1 << self.random.below(64),
            (_, 2) => u64::MAX >> self.random.below(64),
            (_, 3) => self.random.below(9).wrapping_neg(),
            _ => self.random.below(17),
        };
        self.builder.constant(ty, bits)
    }

    pub fn condition(&mut self, depth: u32) -> Value {
        if depth > 0 && self.random.below(4) == 0 {
            let (a, b) = (self.condition(depth - 1), self.condition(depth - 1));
            return self.builder.binary(self.random.pick(&[And, Or, Xor]), a, b);
        }
        let ty = self.random.pick(&SCALARS);
        self.comparison(ty, depth)
    }

    fn comparison(&mut self, ty: Type, depth: u32) -> Value {
        let (a, b) = (self.expression(ty, depth), self.expression(ty, 0));
        let choices = if ty.scalar.is_float() { &[FEq, FNe, FLt, FLe][..] } else { &[Eq, Ne, SLt, SLe, ULt, ULe] };
        let (a, b) = self.random.pick(&[(a, b), (b, a)]);
        self.builder.compare(self.random.pick(choices), a, b)
    }

    pub fn expression(&mut self, ty: Type, depth: u32) -> Value {
        if depth == 0 {
            return self.leaf(ty);
        }
        match self.random.below(12) {
            0 => self.leaf(ty),
            1 => {
                let test = if ty.is_vector() { self.comparison(ty, depth - 1) } else { self.condition(depth - 1) };
                let (a, b) = (self.expression(ty, depth - 1), self.expression(ty, depth - 1));
                self.builder.select(test, a, b)
            }
            2 if ty.is_vector() => {
                let elements: Vec<Value> = (0..ty.width).map(|_| self.expression(ty.element(), 0)).collect();
                self.builder.gather(&elements)
            }
            2 if ty == Type::I32 || ty == Type::F32 => {
                let vector = self.expression(ty.with_width(4), depth - 1);
                self.builder.extract(vector, self.random.below(4) as u8)
            }
            _ if ty.scalar.is_float() => self.float(ty, depth - 1),
            3 | 4 if !ty.is_vector() => self.conversion(ty, depth - 1),
            _ => self.integer(ty, depth - 1),
        }
    }

    fn leaf(&mut self, ty: Type) -> Value {
        match self.random.below(10) {
            0..=2 => self.constant(ty),
            3 | 4 if ty == Type::I32 && !self.counters.is_empty() => self.counter(),
            5 if ty.scalar.is_int() && !ty.is_vector() => {
                let id = self.builder.push(Op::Query(Query::GlobalId, 0), self.size, &[]);
                self.builder.resize(id, ty.scalar.bits(0))
            }
            6 => {
                let (pointer, align) = self.place(ty, false);
                self.builder.load(ty, pointer, align)
            }
            _ => {
                let variable = self.variable(ty);
                self.builder.load(ty, variable, 1)
            }
        }
    }

    fn float(&mut self, ty: Type, depth: u32) -> Value {
        if self.random.below(4) == 0 {
            let whole = self.expression(ty.with_scalar(Scalar::I32), depth);
            return self.builder.cast(self.random.pick(&[Cast::SignedToFloat, Cast::UnsignedToFloat]), ty, whole);
        }
        let (a, b) = (self.expression(ty, depth), self.expression(ty, depth));
        let b =
            self.builder.push(Op::Unary(self.random.pick(&[UnaryOp::FNeg, UnaryOp::FAbs, UnaryOp::Floor])), ty, &[b]);
        let b = if self.random.below(3) == 0 { self.constant(ty) } else { b };
        let result = self.builder.binary(self.random.pick(&[FAdd, FSub, FMul, FDiv]), a, b);
        // The bits of a NaN are unspecified.
        let is_number = self.builder.compare(FEq, result, result);
        let other = self.constant(ty);
        self.builder.select(is_number, result, other)
    }

    fn conversion(&mut self, ty: Type, depth: u32) -> Value {
        let extension = self.random.pick(&[Cast::ZeroExtend, Cast::SignExtend]);
        let from = self.random.pick(&[Type::BOOL, Type::I8, Type::I16, Type::I32, Type::I64]);
        if from == ty {
            let halves = if ty == Type::I32 { Type::I8.with_width(4) } else { ty };
            let value = self.expression(halves, depth);
            return self.builder.cast(Cast::Bits, ty, value);
        }
        let value = if from == Type::BOOL { self.condition(depth) } else { self.expression(from, depth) };
        self.builder.cast(if from.scalar.bits(0) < ty.scalar.bits(0) { extension } else { Cast::Truncate }, ty, value)
    }

    fn integer(&mut self, ty: Type, depth: u32) -> Value {
        let a = self.expression(ty, depth);
        let b = match self.random.below(8) {
            0 => a,
            1..=3 => self.constant(ty),
            _ => self.expression(ty, depth),
        };
        let op = match self.random.below(12) {
            0 => self.random.pick(&[SMin, SMax, UMin, UMax, SMulHi, UMulHi, RotateLeft]),
            1 | 2 => {
                let op = self.random.pick(&[SDiv, UDiv, SRem, URem]);
                let divisor = self.builder.with_constant(UMax, b, 1);
                let divisor = self.builder.with_constant(UMin, divisor, -2i64 as u64);
                return self.builder.binary(op, a, divisor);
            }
            3 => {
                let width = self.builder.constant(ty, ty.scalar.bits(0).into());
                let rest = self.builder.binary(Sub, width, b);
                let (high, low) = (self.builder.binary(Shl, a, b), self.builder.binary(LShr, a, rest));
                return self.builder.binary(self.random.pick(&[Or, Xor, Add]), high, low);
            }
            4 if self.random.below(3) == 0 => {
                return self.builder.push(Op::Unary(self.random.pick(&[UnaryOp::Clz, UnaryOp::Popcount])), ty, &[a]);
            }
            _ => self.random.pick(&[Add, Add, Sub, Mul, And, Or, Xor, Shl, LShr, AShr]),
        };
        let (a, b) = self.random.pick(&[(a, b), (a, b), (b, a)]);
        self.builder.binary(op, a, b)
    }
}
