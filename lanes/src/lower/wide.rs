//! Pure operations on 64-bit values, each a low and a high word.

use quadrille_ir::{BinaryOp, Cast, Comparison, Op, Scalar, UnaryOp, Value};
use quadrille_mir::{Alu, Operand};
use smallvec::smallvec;

use super::scalar::{SIGN, direct};
use super::{Lowerer, Words};
use crate::emit::{Emitter, Factor, ZERO};
use crate::{Chip, Isa};
use Operand::Const;

type Pair = [Operand; 2];

impl<C: Chip> Lowerer<'_, '_, C> {
    /// The words of a value. The high word is left out where the range shows that it is zero.
    fn pair(&self, value: Value, batch: usize) -> Pair {
        let words = self.words(value, batch);
        let is_short = self.function.type_of(value).scalar == Scalar::I64 && self.unsigned_max(value) >> 32 == 0;
        [words[0], if is_short { ZERO } else { words[1] }]
    }

    fn factors(&self, value: Value, batch: usize) -> [Factor; 2] {
        let ([low, high], max) = (self.pair(value, batch), self.unsigned_max(value));
        [Factor { word: low, max: max.min(u32::MAX.into()) as u32 }, Factor { word: high, max: (max >> 32) as u32 }]
    }

    pub(super) fn wide(&mut self, value: Value, batch: usize) -> Option<Words> {
        let inst = &self.function.values[value];
        let pair = match (inst.op, &inst.args[..]) {
            (Op::Cast(Cast::Truncate), &[a]) => return Some(smallvec![self.word(a, batch)]),
            (Op::Cast(cast @ (Cast::ZeroExtend | Cast::SignExtend)), &[a]) => {
                let low = self.extended(a, batch, cast == Cast::SignExtend);
                [low, if cast == Cast::SignExtend { self.e.alu_const(Alu::Asr, low, 31) } else { ZERO }]
            }
            (Op::Compare(comparison), &[a, b]) => {
                let (a, b) = (self.pair(a, batch), self.pair(b, batch));
                return compare(&mut self.e, comparison, a, b).map(|mask| smallvec![mask]);
            }
            (Op::Unary(op), &[a]) => {
                let a = self.pair(a, batch);
                unary(&mut self.e, op, a)?
            }
            (Op::Binary(BinaryOp::Mul), &[a, b]) => {
                let (a, b) = (self.factors(a, batch), self.factors(b, batch));
                multiply(&mut self.e, a, b)
            }
            (Op::Binary(op), &[a, b]) => {
                let (a, b) = (self.pair(a, batch), self.pair(b, batch));
                binary(&mut self.e, op, a, b)?
            }
            _ => return None,
        };
        Some(pair.into())
    }
}

fn select(e: &mut Emitter<impl Isa>, mask: Operand, a: Pair, b: Pair) -> Pair {
    [0, 1].map(|half| e.select(mask, a[half], b[half]))
}

fn unary(e: &mut Emitter<impl Isa>, op: UnaryOp, [low, high]: Pair) -> Option<Pair> {
    Some(match op {
        UnaryOp::FNeg => [low, e.alu_const(Alu::Xor, high, SIGN)],
        UnaryOp::FAbs => [low, e.alu_const(Alu::And, high, !SIGN)],
        UnaryOp::Clz => {
            let (in_high, in_low, is_short) = (e.unary(Alu::Clz, high), e.unary(Alu::Clz, low), e.equal(high, ZERO));
            let in_both = e.add(in_high, in_low);
            [e.select(is_short, in_both, in_high), ZERO]
        }
        _ => return None,
    })
}

fn binary(e: &mut Emitter<impl Isa>, op: BinaryOp, a: Pair, b: Pair) -> Option<Pair> {
    use BinaryOp::*;
    Some(match op {
        And | Or | Xor => {
            let alu = direct(op)?;
            [0, 1].map(|half| e.alu(alu, a[half], b[half]))
        }
        Add | Sub => {
            let alu = direct(op)?;
            let [low, high] = [0, 1].map(|half| e.alu(alu, a[half], b[half]));
            let carries = if op == Add { e.carries(a[0], b[0]) } else { e.less(a[0], b[0], false) };
            let carried = e.alu_const(alu, high, 1);
            [low, e.select(carries, carried, high)]
        }
        Shl | LShr | AShr | RotateLeft => shift(e, op, a, b[0]),
        SMin | SMax | UMin | UMax => {
            let is_less = less(e, a, b, matches!(op, SMin | SMax));
            if matches!(op, SMin | UMin) { select(e, is_less, a, b) } else { select(e, is_less, b, a) }
        }
        _ => return None,
    })
}

fn multiply(e: &mut Emitter<impl Isa>, a: [Factor; 2], b: [Factor; 2]) -> Pair {
    let parts = [e.multiply_high(a[0], b[0]), e.multiply(a[0], b[1]), e.multiply(a[1], b[0])];
    [e.multiply(a[0], b[0]), parts.into_iter().fold(ZERO, |sum, part| e.add(sum, part))]
}

fn shift(e: &mut Emitter<impl Isa>, op: BinaryOp, [low, high]: Pair, count: Operand) -> Pair {
    let word_bit = e.alu_const(Alu::And, count, 32);
    let is_near = e.equal(word_bit, ZERO);
    let count = if let Const(count) = count { Const(count % 32) } else { count };
    let (near, far) = match op {
        BinaryOp::Shl => {
            let moved = e.alu(Alu::Shl, low, count);
            ([moved, e.funnel(Alu::Shl, high, low, count)], [ZERO, moved])
        }
        BinaryOp::RotateLeft => {
            let (low, high) = (e.funnel(Alu::Shl, low, high, count), e.funnel(Alu::Shl, high, low, count));
            ([low, high], [high, low])
        }
        _ => {
            let is_signed = op == BinaryOp::AShr;
            let moved = e.alu(if is_signed { Alu::Asr } else { Alu::Shr }, high, count);
            let fill = if is_signed { e.alu_const(Alu::Asr, high, 31) } else { ZERO };
            ([e.funnel(Alu::Shr, low, high, count), moved], [moved, fill])
        }
    };
    select(e, is_near, near, far)
}

fn less(e: &mut Emitter<impl Isa>, a: Pair, b: Pair, signed: bool) -> Operand {
    let (by_high, is_tie, by_low) = (e.less(a[1], b[1], signed), e.equal(a[1], b[1]), e.less(a[0], b[0], false));
    let by_low = e.and(is_tie, by_low);
    e.or(by_high, by_low)
}

fn compare(e: &mut Emitter<impl Isa>, comparison: Comparison, a: Pair, b: Pair) -> Option<Operand> {
    use Comparison::*;
    let mask = match comparison {
        Eq | Ne => {
            let halves = [0, 1].map(|half| e.equal(a[half], b[half]));
            e.all_of(&halves)
        }
        SLt | ULt => less(e, a, b, comparison == SLt),
        SLe | ULe => less(e, b, a, comparison == SLe),
        _ => return None,
    };
    Some(if matches!(comparison, Ne | SLe | ULe) { e.not(mask) } else { mask })
}
