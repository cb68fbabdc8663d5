//! Pure operations on values of one word.

use quadrille_ir::{BinaryOp, Cast, Comparison, Flags, Op, Scalar, UnaryOp, Value};
use quadrille_mir::{Alu, Operand, Sfu};
use smallvec::smallvec;

use super::{Lowerer, Words, words_in};
use crate::emit::{Factor, TRUE, ZERO};
use crate::{Chip, Isa};

pub(super) const SIGN: u32 = 1 << 31;

/// Whether it is a sum or product that must round as IEEE 754 says, on a chip that does not.
pub fn is_rounded(op: Op) -> bool {
    matches!(op, Op::Binary(BinaryOp::IeeeAdd | BinaryOp::IeeeSub | BinaryOp::IeeeMul))
}

impl<C: Chip> Lowerer<'_, '_, C> {
    fn bits(&self, value: Value) -> u32 {
        self.function.type_of(value).scalar.bits(32)
    }

    pub(super) fn pure(&mut self, value: Value, batch: usize) -> Words {
        let inst = &self.function.values[value];
        self.try_pure(value, batch).unwrap_or_else(|| {
            self.program.findings.unsupported = Some(format!("{:?} on {:?}", inst.op, inst.ty));
            smallvec![ZERO; words_in(inst.ty)]
        })
    }

    fn try_pure(&mut self, value: Value, batch: usize) -> Option<Words> {
        let inst = &self.function.values[value];
        let word = match (inst.op, &inst.args[..]) {
            (Op::Build, elements) => {
                return Some(elements.iter().flat_map(|&element| self.words(element, batch)).collect());
            }
            (Op::Extract(index), &[vector]) => {
                return self.words(vector, batch).chunks(words_in(inst.ty)).nth(index.into()).map(Words::from);
            }
            _ if inst.ty.is_vector() => return None,
            (Op::Select, &[condition, a, b]) => {
                let (mask, a, b) = (self.word(condition, batch), self.words(a, batch), self.words(b, batch));
                return Some(a.iter().zip(b).map(|(&a, b)| self.e.select(mask, a, b)).collect());
            }
            (Op::Cast(Cast::Bits), &[source]) if self.bits(source) == self.bits(value) => {
                return Some(self.words(source, batch));
            }
            _ if inst.args.iter().chain([&value]).any(|&own| self.bits(own) == 64) => return self.wide(value, batch),
            (Op::PtrAdd, &[pointer, offset]) => {
                let (pointer, offset) = (self.word(pointer, batch), self.word(offset, batch));
                if self.shape(value).lane_step.is_some() {
                    self.e.add_offsets(pointer, offset)
                } else {
                    self.e.add(pointer, offset)
                }
            }
            (Op::Unary(op), &[a]) => self.unary(op, a, batch)?,
            (Op::Binary(op), &[a, b]) => self.binary(value, op, [a, b], batch)?,
            (Op::Compare(comparison), &[a, b]) => self.compare(comparison, [a, b], inst.flags, batch),
            (Op::Cast(cast), &[a]) => self.cast(cast, a, batch)?,
            (op, _) => self.lookup(op, batch)?,
        };
        Some(smallvec![word])
    }

    /// A value of at most one word, with its upper bits defined.
    pub(super) fn extended(&mut self, value: Value, batch: usize, signed: bool) -> Operand {
        let word = self.word(value, batch);
        match self.function.type_of(value).scalar {
            Scalar::Bool if signed => word,
            Scalar::Bool => self.e.select(word, Operand::Const(1), ZERO),
            _ => self.e.extend(word, self.bits(value), signed),
        }
    }

    /// The largest that a value can be for a work-item, as an unsigned number.
    pub(super) fn unsigned_max(&self, value: Value) -> u64 {
        self.body.ranges.of(value).unsigned_max()
    }

    /// An operand of `product`. Its range says nothing of idle lanes, whose steps must come out right too.
    fn factor(&self, product: Value, word: Operand, value: Value) -> Factor {
        let shape = self.shape(product);
        let has_steps = shape.lane_step.unwrap_or(0) != 0 || shape.batch_step.unwrap_or(0) != 0;
        let is_bounded = self.bits(value) == 32 && (!has_steps || self.active.masks.iter().all(|&mask| mask == TRUE));
        Factor { word, max: if is_bounded { self.unsigned_max(value).min(u32::MAX.into()) as u32 } else { u32::MAX } }
    }

    fn unary(&mut self, op: UnaryOp, a: Value, batch: usize) -> Option<Operand> {
        let word = self.word(a, batch);
        Some(match op {
            UnaryOp::Clz => {
                let word = self.extended(a, batch, false);
                let zeros = self.e.unary(Alu::Clz, word);
                self.e.sub(zeros, Operand::Const(32 - self.bits(a)))
            }
            UnaryOp::FNeg => self.e.alu_const(Alu::Xor, word, SIGN),
            UnaryOp::FAbs => self.e.alu_const(Alu::And, word, !SIGN),
            UnaryOp::Floor => self.e.unary(Alu::Floor, word),
            UnaryOp::Ceil => self.e.unary(Alu::Ceil, word),
            UnaryOp::Trunc => self.e.unary(Alu::Trunc, word),
            UnaryOp::Rint => self.e.unary(Alu::Rint, word),
            UnaryOp::ApproxRecip => self.e.sfu(Sfu::Recip, word),
            UnaryOp::ApproxRsqrt => self.e.sfu(Sfu::Rsqrt, word),
            UnaryOp::ApproxExp2 => self.e.sfu(Sfu::Exp2, word),
            UnaryOp::ApproxLog2 => self.e.sfu(Sfu::Log2, word),
            _ => return None,
        })
    }

    fn binary(&mut self, value: Value, op: BinaryOp, [a, b]: [Value; 2], batch: usize) -> Option<Operand> {
        use BinaryOp::*;
        let bits = self.bits(a);
        let signed = matches!(op, SMulHi | SMin | SMax | AShr);
        let reads_upper_bits = signed || matches!(op, UMulHi | UMin | UMax | LShr | RotateLeft);
        let x = if reads_upper_bits { self.extended(a, batch, signed) } else { self.word(a, batch) };
        let y = match op {
            Shl | LShr | AShr | RotateLeft if bits < 32 => self.e.alu_const(Alu::And, self.word(b, batch), bits - 1),
            _ if reads_upper_bits => self.extended(b, batch, signed),
            _ => self.word(b, batch),
        };
        if let Some(word) = C::binary(self, op, [x, y]) {
            return Some(word);
        }
        let factors = [self.factor(value, x, a), self.factor(value, y, b)];
        let finite = self.function.values[value].flags.contains(Flags::FINITE);
        let e = &mut self.e;
        Some(match op {
            And if bits == 1 => e.and(x, y),
            Or if bits == 1 => e.or(x, y),
            Xor if bits == 1 && (x == TRUE || y == TRUE) => e.not(if x == TRUE { y } else { x }),
            Mul if bits < 32 => e.alu(Alu::Mul24, x, y),
            Mul => e.multiply(factors[0], factors[1]),
            SMulHi | UMulHi if bits < 32 => {
                let product = e.multiply(x, y);
                e.alu_const(Alu::Shr, product, bits)
            }
            UMulHi => e.multiply_high(factors[0], factors[1]),
            SMulHi => [(factors[0], y), (factors[1], x)].into_iter().fold(
                e.multiply_high(factors[0], factors[1]),
                |high, (factor, other)| {
                    let negative = if factor.max < SIGN { ZERO } else { e.alu_const(Alu::Asr, factor.word, 31) };
                    let excess = e.alu(Alu::AndBytes, negative, other);
                    e.sub(high, excess)
                },
            ),
            RotateLeft => {
                let right = e.sub(Operand::Const(bits % 32), y);
                let right = if let Operand::Const(count) = right { Operand::Const(count % 32) } else { right };
                if bits == 32 {
                    return Some(e.alu(Alu::Ror, x, right));
                }
                let (upper, lower) = (e.alu(Alu::Shl, x, y), e.alu(Alu::Shr, x, right));
                e.alu(Alu::Or, upper, lower)
            }
            UMin | UMax => e.unsigned_extreme(x, y, op == UMin),
            FMin | FMax => {
                // Without IEEE floats, a NaN of one sign loses by itself; one of the other sign gives way to the other operand.
                let [x, y] = [(x, y), (y, x)].map(|(own, other)| {
                    let is_number =
                        if finite || C::Isa::HAS_IEEE_FLOATS { TRUE } else { e.within_infinity(own, op == FMin) };
                    e.select(is_number, own, other)
                });
                e.alu(if op == FMin { Alu::FMin } else { Alu::FMax }, x, y)
            }
            _ => e.alu(direct(op)?, x, y),
        })
    }

    fn compare(&mut self, comparison: Comparison, operands: [Value; 2], flags: Flags, batch: usize) -> Operand {
        use Comparison::*;
        let signed = matches!(comparison, SLt | SLe) || self.bits(operands[0]) == 1;
        let [a, b] = operands.map(|operand| self.extended(operand, batch, signed));
        let finite = flags.contains(Flags::FINITE);
        match comparison {
            Eq => self.e.equal(a, b),
            Ne => self.e.not_equal(a, b),
            SLt | ULt => self.e.less(a, b, signed),
            SLe | ULe => self.e.at_most(a, b, signed),
            FLt | FLe => self.e.float_less(a, b, comparison == FLe, finite),
            FEq => self.e.float_equal(a, b, finite),
            FNe => {
                let equal = self.e.float_equal(a, b, finite);
                self.e.not(equal)
            }
        }
    }

    fn cast(&mut self, cast: Cast, a: Value, batch: usize) -> Option<Operand> {
        Some(match cast {
            Cast::Truncate => self.word(a, batch),
            Cast::ZeroExtend | Cast::SignExtend => self.extended(a, batch, cast == Cast::SignExtend),
            Cast::SignedToFloat => {
                let word = self.extended(a, batch, true);
                self.e.unary(Alu::IToF, word)
            }
            Cast::UnsignedToFloat => {
                let word = self.extended(a, batch, false);
                self.e.unary(Alu::UToF, word)
            }
            Cast::FromHalf => self.e.unary(Alu::Widen, self.word(a, batch)),
            Cast::FloatToUnsigned => self.e.unary(Alu::FToU, self.word(a, batch)),
            Cast::FloatToSigned => self.e.unary(Alu::FToI, self.word(a, batch)),
            _ => return None,
        })
    }
}

/// The instruction that is exactly this operation on words.
pub(super) fn direct(op: BinaryOp) -> Option<Alu> {
    Some(match op {
        BinaryOp::Add => Alu::Add,
        BinaryOp::Sub => Alu::Sub,
        BinaryOp::And => Alu::And,
        BinaryOp::Or => Alu::Or,
        BinaryOp::Xor => Alu::Xor,
        BinaryOp::Shl => Alu::Shl,
        BinaryOp::LShr => Alu::Shr,
        BinaryOp::AShr => Alu::Asr,
        BinaryOp::SMin => Alu::Min,
        BinaryOp::SMax => Alu::Max,
        BinaryOp::FAdd => Alu::FAdd,
        BinaryOp::FSub => Alu::FSub,
        BinaryOp::FMul => Alu::FMul,
        BinaryOp::HalfPair => Alu::Narrow,
        BinaryOp::HalfMul => Alu::HalfMul,
        _ => return None,
    })
}
