//! Arithmetic, comparisons and conversions.

use quadrille_ir::{self as ir, BinaryOp, Cast, Comparison, Flags, Scalar, Type, UnaryOp, Value};
use rspirv::spirv::{Decoration, FPFastMathMode, Op};

use super::binary::Instruction;
use super::body::Body;
use super::library::rounding_suffix;
use super::{Id, Result};
use crate::builtins::{BuiltinType, Primitive, with_width};
use crate::half;

fn binary_op(opcode: Op) -> Option<BinaryOp> {
    Some(match opcode {
        Op::IAdd => BinaryOp::Add,
        Op::ISub => BinaryOp::Sub,
        Op::IMul => BinaryOp::Mul,
        Op::SDiv => BinaryOp::SDiv,
        Op::UDiv => BinaryOp::UDiv,
        Op::SRem => BinaryOp::SRem,
        Op::UMod => BinaryOp::URem,
        Op::BitwiseAnd | Op::LogicalAnd => BinaryOp::And,
        Op::BitwiseOr | Op::LogicalOr => BinaryOp::Or,
        Op::BitwiseXor => BinaryOp::Xor,
        Op::ShiftLeftLogical => BinaryOp::Shl,
        Op::ShiftRightLogical => BinaryOp::LShr,
        Op::ShiftRightArithmetic => BinaryOp::AShr,
        Op::FAdd => BinaryOp::FAdd,
        Op::FSub => BinaryOp::FSub,
        Op::FMul | Op::VectorTimesScalar => BinaryOp::FMul,
        Op::FDiv => BinaryOp::FDiv,
        _ => return None,
    })
}

/// A comparison, whether its operands are swapped, and whether its result is negated.
fn comparison(opcode: Op) -> Option<(Comparison, bool, bool)> {
    use Comparison::*;
    Some(match opcode {
        Op::IEqual | Op::LogicalEqual | Op::PtrEqual => (Eq, false, false),
        Op::INotEqual | Op::LogicalNotEqual | Op::PtrNotEqual => (Ne, false, false),
        Op::SLessThan => (SLt, false, false),
        Op::SLessThanEqual => (SLe, false, false),
        Op::SGreaterThan => (SLt, true, false),
        Op::SGreaterThanEqual => (SLe, true, false),
        Op::ULessThan => (ULt, false, false),
        Op::ULessThanEqual => (ULe, false, false),
        Op::UGreaterThan => (ULt, true, false),
        Op::UGreaterThanEqual => (ULe, true, false),
        Op::FOrdEqual => (FEq, false, false),
        Op::FUnordNotEqual => (FNe, false, false),
        Op::FOrdLessThan => (FLt, false, false),
        Op::FOrdLessThanEqual => (FLe, false, false),
        Op::FOrdGreaterThan => (FLt, true, false),
        Op::FOrdGreaterThanEqual => (FLe, true, false),
        Op::FUnordLessThan => (FLe, true, true),
        Op::FUnordLessThanEqual => (FLt, true, true),
        Op::FUnordGreaterThan => (FLe, false, true),
        Op::FUnordGreaterThanEqual => (FLt, false, true),
        _ => return None,
    })
}

/// The builtin that a test on floats is, and whether its result is negated.
fn predicate(opcode: Op) -> Option<(&'static str, bool)> {
    Some(match opcode {
        Op::IsNan => ("isnan", false),
        Op::IsInf => ("isinf", false),
        Op::IsFinite => ("isfinite", false),
        Op::IsNormal => ("isnormal", false),
        Op::SignBitSet => ("signbit", false),
        Op::Ordered => ("isordered", false),
        Op::Unordered => ("isunordered", false),
        Op::LessOrGreater | Op::FOrdNotEqual => ("islessgreater", false),
        Op::FUnordEqual => ("islessgreater", true),
        _ => return None,
    })
}

/// A conversion's cast if it has only one, and whether its operand and its result are signed.
fn conversion(opcode: Op) -> Option<(Option<Cast>, bool, bool)> {
    Some(match opcode {
        Op::ConvertFToS => (Some(Cast::FloatToSigned), true, true),
        Op::ConvertFToU => (Some(Cast::FloatToUnsigned), true, false),
        Op::ConvertSToF => (Some(Cast::SignedToFloat), true, true),
        Op::ConvertUToF => (Some(Cast::UnsignedToFloat), false, true),
        Op::FConvert => (Some(Cast::FloatResize), true, true),
        Op::SConvert => (None, true, true),
        Op::UConvert => (None, false, false),
        Op::SatConvertSToU => (None, true, false),
        Op::SatConvertUToS => (None, false, true),
        _ => return None,
    })
}

impl Body<'_, '_> {
    pub fn arithmetic(&mut self, instruction: &Instruction) -> Result<Value> {
        if let Some(op) = binary_op(instruction.opcode) {
            self.binary(instruction, op)
        } else if let Some((comparison, is_swapped, is_negated)) = comparison(instruction.opcode) {
            let (a, b) = (
                self.widened(instruction.get(is_swapped.into())?)?,
                self.widened(instruction.get((!is_swapped).into())?)?,
            );
            let ty = self.type_of(a).with_scalar(Scalar::Bool);
            let result = self.builder.push_with(ir::Op::Compare(comparison), ty, &[a, b], self.flags(instruction, a));
            Ok(if is_negated { self.not(result) } else { result })
        } else if let Some((name, is_negated)) = predicate(instruction.opcode) {
            let result = self.builtin_on(name, instruction.operands, true)?;
            let result = self.is_nonzero(result);
            Ok(if is_negated { self.not(result) } else { result })
        } else if let Some((cast, from_signed, to_signed)) = conversion(instruction.opcode) {
            self.convert(instruction, cast, from_signed, to_signed)
        } else {
            self.compound(instruction)
        }
    }

    /// An operand, as `float` if it is of `half`.
    pub fn widened(&mut self, id: Id) -> Result<Value> {
        let is_half = self.types().is_half(self.reader.annotations.type_of(id)?);
        if is_half { self.builtin_on(half::WIDEN, &[id], true) } else { self.value(id) }
    }

    fn builtin_of(&mut self, name: &str, primitive: Primitive, operands: &[Value]) -> Result<Value> {
        let argument = |&value: &Value| (value, BuiltinType::value(primitive, self.type_of(value).width));
        self.builtin(name, &operands.iter().map(argument).collect::<Vec<_>>())
    }

    fn flags(&self, instruction: &Instruction, operand: Value) -> Flags {
        let annotations = self.reader.annotations;
        if !self.type_of(operand).scalar.is_float() {
            let is_signed = annotations.has(instruction.id, Decoration::NoSignedWrap);
            return if is_signed { Flags::NO_SIGNED_WRAP } else { Flags::empty() };
        }
        let mode = annotations.value(instruction.id, Decoration::FPFastMathMode).unwrap_or(0);
        self.reader.float_flags
            | match FPFastMathMode::from_bits_truncate(mode) {
                mode if mode.contains(FPFastMathMode::FAST) => Flags::CONTRACT | Flags::FINITE | Flags::RELAXED,
                mode if mode.contains(FPFastMathMode::NOT_NAN | FPFastMathMode::NOT_INF) => Flags::FINITE,
                _ => Flags::empty(),
            }
    }

    pub fn negate(&mut self, value: Value) -> Value {
        let zero = self.like(value, 0);
        self.builder.binary(BinaryOp::Sub, zero, value)
    }

    fn not(&mut self, value: Value) -> Value {
        let ones = self.like(value, u64::MAX);
        self.builder.binary(BinaryOp::Xor, value, ones)
    }

    fn binary(&mut self, instruction: &Instruction, op: BinaryOp) -> Result<Value> {
        let (a, mut b) = (self.operand(instruction, 0)?, self.operand(instruction, 1)?);
        let ty = self.type_of(a);
        if instruction.opcode == Op::VectorTimesScalar {
            b = self.join(&vec![b; ty.width.into()], ty);
        } else if matches!(op, BinaryOp::Shl | BinaryOp::LShr | BinaryOp::AShr) {
            b = self.resize(b, ty.scalar, false);
        }
        if let Some((name, _)) = half::arithmetic(op).filter(|_| self.types().is_half(instruction.ty)) {
            return self.builtin_of(name, Primitive::Half, &[a, b]);
        }
        Ok(self.builder.push_with(ir::Op::Binary(op), ty, &[a, b], self.flags(instruction, a)))
    }

    fn convert(
        &mut self,
        instruction: &Instruction,
        cast: Option<Cast>,
        from_signed: bool,
        to_signed: bool,
    ) -> Result<Value> {
        let annotations = self.reader.annotations;
        let to = self.types().builtin(instruction.ty, to_signed)?;
        let saturates = to.primitive.is_integer()
            && (annotations.has(instruction.id, Decoration::SaturatedConversion)
                || matches!(instruction.opcode, Op::SatConvertSToU | Op::SatConvertUToS));
        let rounding = annotations.value(instruction.id, Decoration::FPRoundingMode).map_or(Ok(""), rounding_suffix)?;
        let has_half = to.primitive == Primitive::Half || self.types().is_half(self.operand_type(instruction, 0)?);
        if saturates || !rounding.is_empty() || has_half {
            let name = with_width(to.primitive.name(), to.width.into());
            let name = format!("convert_{name}{}{rounding}", if saturates { "_sat" } else { "" });
            return self.builtin_on(&name, instruction.operands, from_signed);
        }
        let mut operand = self.operand(instruction, 0)?;
        if self.type_of(operand).scalar == Scalar::Bool && to.primitive != Primitive::Bool {
            operand = self.resize(operand, Scalar::I8, from_signed);
        }
        Ok(match cast {
            Some(_) if self.type_of(operand) == to.ir() => operand,
            Some(cast) => self.builder.cast(cast, to.ir(), operand),
            None => self.resize(operand, to.ir().scalar, from_signed),
        })
    }

    /// The instructions that take several operations.
    fn compound(&mut self, instruction: &Instruction) -> Result<Value> {
        let first = |body: &mut Self| body.operand(instruction, 0);
        match instruction.opcode {
            Op::SNegate => first(self).map(|a| self.negate(a)),
            Op::Not | Op::LogicalNot => first(self).map(|a| self.not(a)),
            Op::FNegate if self.types().is_half(instruction.ty) => first(self).map(|a| {
                let sign = self.like(a, half::SIGN.into());
                self.builder.binary(BinaryOp::Xor, a, sign)
            }),
            Op::FNegate => first(self).map(|a| self.builder.push(ir::Op::Unary(UnaryOp::FNeg), self.type_of(a), &[a])),
            Op::BitReverse => first(self).map(|a| self.reverse_bits(a)),
            Op::BitCount => {
                let count = self.builtin_on("popcount", instruction.operands, true)?;
                Ok(self.resize(count, self.types().ir(instruction.ty)?.scalar, false))
            }
            Op::Any | Op::All => {
                let op = if instruction.opcode == Op::Any { BinaryOp::Or } else { BinaryOp::And };
                let elements = first(self).map(|a| self.elements(a))?;
                Ok(elements[1..].iter().fold(elements[0], |a, &b| self.builder.binary(op, a, b)))
            }
            Op::Dot => self.builtin_on("dot", instruction.operands, true),
            Op::FRem => self.builtin_on("fmod", instruction.operands, true),
            Op::FMod if self.types().is_half(instruction.ty) => {
                let result = self.modulo(instruction)?;
                self.builtin_of(half::NARROW, Primitive::Float, &[result])
            }
            Op::SMod | Op::FMod => self.modulo(instruction),
            Op::IAddCarry | Op::ISubBorrow | Op::UMulExtended | Op::SMulExtended => self.two_words(instruction),
            _ => Err("this instruction is not supported".into()),
        }
    }

    fn reverse_bits(&mut self, mut value: Value) -> Value {
        let bits = self.type_of(value).scalar.bits(0);
        for step in [1, 2, 4, 8, 16, 32].into_iter().take_while(|&step| step < bits) {
            let (mask, count) = (self.like(value, u64::MAX / ((1 << step) + 1)), self.like(value, step.into()));
            let (low, high) =
                (self.builder.binary(BinaryOp::And, value, mask), self.builder.binary(BinaryOp::LShr, value, count));
            let (up, down) =
                (self.builder.binary(BinaryOp::Shl, low, count), self.builder.binary(BinaryOp::And, high, mask));
            value = self.builder.binary(BinaryOp::Or, up, down);
        }
        value
    }

    /// The remainder that has the divisor's sign. That of `half` is a `float`.
    fn modulo(&mut self, instruction: &Instruction) -> Result<Value> {
        let divisor = self.widened(instruction.get(1)?)?;
        let (remainder, less, unequal, add) = if instruction.opcode == Op::SMod {
            (self.binary(instruction, BinaryOp::SRem)?, Comparison::SLt, Comparison::Ne, BinaryOp::Add)
        } else {
            let dividend = self.widened(instruction.get(0)?)?;
            let primitive =
                if self.type_of(dividend).scalar == Scalar::F64 { Primitive::Double } else { Primitive::Float };
            (
                self.builtin_of("fmod", primitive, &[dividend, divisor])?,
                Comparison::FLt,
                Comparison::FNe,
                BinaryOp::FAdd,
            )
        };
        let zero = self.like(divisor, 0);
        let [a, b] = [remainder, divisor].map(|value| self.builder.compare(less, value, zero));
        let (signs_differ, is_inexact) =
            (self.builder.binary(BinaryOp::Xor, a, b), self.builder.compare(unequal, remainder, zero));
        let (is_wrong, mended) = (
            self.builder.binary(BinaryOp::And, signs_differ, is_inexact),
            self.builder.binary(add, remainder, divisor),
        );
        Ok(self.builder.select(is_wrong, mended, remainder))
    }

    /// A struct of a result's lower word and of its carry, borrow or upper word.
    fn two_words(&mut self, instruction: &Instruction) -> Result<Value> {
        let (a, b) = (self.operand(instruction, 0)?, self.operand(instruction, 1)?);
        let (low, high) = match instruction.opcode {
            Op::IAddCarry => {
                let sum = self.builder.binary(BinaryOp::Add, a, b);
                (sum, self.builder.compare(Comparison::ULt, sum, a))
            }
            Op::ISubBorrow => (self.builder.binary(BinaryOp::Sub, a, b), self.builder.compare(Comparison::ULt, a, b)),
            opcode => {
                let upper = if opcode == Op::UMulExtended { BinaryOp::UMulHi } else { BinaryOp::SMulHi };
                (self.builder.binary(BinaryOp::Mul, a, b), self.builder.binary(upper, a, b))
            }
        };
        let Type { scalar, .. } = self.type_of(low);
        let high = self.resize(high, scalar, false);
        self.aggregate(instruction.ty, &[low, high])
    }
}
