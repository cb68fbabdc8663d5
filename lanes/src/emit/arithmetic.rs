//! Integer arithmetic on words, from the operations that a chip has.

use quadrille_mir::{Alu, Op, Operand};

use super::{Emitter, ZERO};
use crate::Isa;
use Operand::Const;

const MUL24_LIMIT: u32 = 1 << 24;

/// An operand of a multiplication, with a bound on it in the lanes that matter.
#[derive(Clone, Copy)]
pub struct Factor {
    pub word: Operand,
    pub max: u32,
}

impl From<Operand> for Factor {
    fn from(word: Operand) -> Self {
        Self { word, max: u32::MAX }
    }
}

fn commutes(alu: Alu) -> bool {
    use Alu::*;
    matches!(alu, Add | And | Or | Xor | Min | Max | UMin | UMax | Mul | Mul24 | AndBytes | OrBytes | FMul)
}

/// Puts constants second and registers in order, so that equal operations look equal.
fn rank(operand: Operand) -> (u8, u32) {
    match operand {
        Operand::Reg(reg) => (0, reg.as_u32()),
        Operand::Lane => (1, 0),
        Operand::Parameter(index) => (2, index),
        Const(bits) => (3, bits),
    }
}

fn is_byte_mask(bits: u32) -> bool {
    bits.to_le_bytes().iter().all(|&byte| byte == 0 || byte == 0xff)
}

impl<I: Isa> Emitter<I> {
    pub fn unary(&mut self, alu: Alu, a: Operand) -> Operand {
        self.alu(alu, a, a)
    }

    pub fn alu(&mut self, alu: Alu, a: Operand, b: Operand) -> Operand {
        let (a, b) = if commutes(alu) && rank(a) > rank(b) { (b, a) } else { (a, b) };
        match (a, b) {
            (Const(a), Const(b)) if let Some(result) = alu.exact(a, b) => Const(result),
            _ => self.simplified(alu, a, b).unwrap_or_else(|| self.pure(Op::Alu(alu, [a, b]))),
        }
    }

    pub fn alu_const(&mut self, alu: Alu, a: Operand, b: u32) -> Operand {
        self.alu(alu, a, Const(b))
    }

    /// The operand and constant of `operand`, if it is that operation on a constant.
    fn with_constant(&self, alu: Alu, operand: Operand) -> Option<(Operand, u32)> {
        match self.definition(operand) {
            Some(&Op::Alu(own, [a, Const(b)])) if own == alu => Some((a, b)),
            _ => None,
        }
    }

    fn simplified(&mut self, alu: Alu, a: Operand, b: Operand) -> Option<Operand> {
        use Alu::*;
        let (a_span, b_span) = (self.span(a), self.span(b));
        let result = super::span::span_of_alu(alu, a_span, b_span);
        Some(match (alu, b) {
            _ if result.min == result.max => Const(result.min as u32),
            (Add | Sub | Or | OrBytes | Xor | Shl | Shr | Asr | Ror, ZERO) => a,
            (Shl | Ror, _) if a == ZERO => ZERO,
            (Or | OrBytes, Const(u32::MAX)) => b,
            (And | AndBytes | Or | OrBytes | Min | Max, _) if a == b => a,
            (Sub | Xor, _) if a == b => ZERO,
            (Xor, Const(u32::MAX)) => self.unary(Not, a),
            (Sub, Const(c)) => self.alu_const(Add, a, c.wrapping_neg()),
            (Add, Const(c)) => {
                let (base, own) = self.with_constant(Add, a)?;
                self.alu_const(Add, base, own.wrapping_add(c))
            }
            (Add, _) => return self.conditional_sum(a, b).or_else(|| self.conditional_sum(b, a)),
            (And | AndBytes, Const(c)) if a_span.bits() & !c == 0 => a,
            (And, Const(0xff)) => self.unary(Byte(0), a),
            (And, Const(c)) if is_byte_mask(c) => self.alu(AndBytes, a, b),
            (Byte(0), _) if a_span.unsigned_max() <= 0xff => a,
            (Byte(index), _) => {
                let (source, count) = self.with_constant(Shr, a).or(self.with_constant(Asr, a))?;
                let index = u32::from(index) + count / 8;
                (count % 8 == 0 && index < 4).then(|| self.unary(Byte(index as u8), source))?
            }
            (Shl | Shr | Asr, Const(c)) => {
                let (source, own) = self.with_constant(alu, a).filter(|&(_, own)| own.saturating_add(c) < 32)?;
                self.alu_const(alu, source, own + c)
            }
            // Such a chip's own results are never denormal, NaN or -0.
            (FAdd, _) if !I::HAS_IEEE_FLOATS && (a == ZERO || b == ZERO) => {
                let other = if a == ZERO { b } else { a };
                matches!(self.definition(other)?, Op::Alu(FAdd | FSub | FMul | IToF, _)).then_some(other)?
            }
            (Mul24, Const(1)) if a_span.unsigned_max() < MUL24_LIMIT => a,
            (Min, _) if a_span.max <= b_span.min => a,
            (Max, _) if a_span.min >= b_span.max => a,
            _ => return None,
        })
    }

    /// `a + (condition ? k : 0)` as one conditional add.
    fn conditional_sum(&mut self, a: Operand, b: Operand) -> Option<Operand> {
        let Some(Op::Select { condition, if_true: Const(1), if_false: ZERO }) = self.definition(b) else { return None };
        let condition = condition.clone();
        let if_true = self.alu_const(Alu::Add, a, 1);
        Some(self.pure(Op::Select { condition, if_true, if_false: a }))
    }

    /// A word as something plus a constant.
    pub fn split_offset(&self, operand: Operand) -> (Operand, u32) {
        match operand {
            Const(bits) => (ZERO, bits),
            _ => self.with_constant(Alu::Add, operand).unwrap_or((operand, 0)),
        }
    }

    pub fn add(&mut self, a: Operand, b: Operand) -> Operand {
        self.alu(Alu::Add, a, b)
    }

    pub fn add_const(&mut self, a: Operand, b: u32) -> Operand {
        self.alu_const(Alu::Add, a, b)
    }

    pub fn sub(&mut self, a: Operand, b: Operand) -> Operand {
        self.alu(Alu::Sub, a, b)
    }

    /// A sum with its constants added last, so that neighbouring addresses share the rest.
    pub fn add_offsets(&mut self, a: Operand, b: Operand) -> Operand {
        let ((a, a_offset), (b, b_offset)) = (self.split_offset(a), self.split_offset(b));
        let base = self.add(a, b);
        self.add_const(base, a_offset.wrapping_add(b_offset))
    }

    /// The low `bits` of a word, extended to 32.
    pub fn extend(&mut self, word: Operand, bits: u32, signed: bool) -> Operand {
        if bits >= 32 {
            return word;
        }
        let (span, half) = (self.span(word), 1 << (bits - 1));
        match (signed, bits) {
            (false, _) => self.alu_const(Alu::And, word, (1 << bits) - 1),
            _ if span.min >= -half && span.max < half => word,
            (true, 16) => self.unary(Alu::Half(0), word),
            (true, _) => {
                let top = self.alu_const(Alu::Shl, word, 32 - bits);
                self.alu_const(Alu::Asr, top, 32 - bits)
            }
        }
    }

    fn tightened(&self, factor: Factor) -> Factor {
        Factor { max: factor.max.min(self.span(factor.word).unsigned_max()), ..factor }
    }

    /// The low word of a product.
    pub fn multiply(&mut self, a: impl Into<Factor>, b: impl Into<Factor>) -> Operand {
        let (a, b) = (self.tightened(a.into()), self.tightened(b.into()));
        let (a, b) = if matches!(a.word, Const(_)) { (b, a) } else { (a, b) };
        if let Const(factor) = b.word
            && let Some(product) = self.multiply_by_shifts(a, factor)
        {
            return product;
        }
        if I::has(Alu::Mul) && a.max.max(b.max) >= MUL24_LIMIT {
            return self.alu(Alu::Mul, a.word, b.word);
        }
        let mut top = ZERO;
        for (long, other) in [(a, b), (b, a)] {
            if long.max >= MUL24_LIMIT {
                let top_byte = self.unary(Alu::Byte(3), long.word);
                let cross = self.alu(Alu::Mul24, top_byte, other.word);
                top = self.add(top, cross);
            }
        }
        let (low, top) = (self.alu(Alu::Mul24, a.word, b.word), self.alu_const(Alu::Shl, top, 24));
        self.add(low, top)
    }

    fn multiply_by_shifts(&mut self, a: Factor, factor: u32) -> Option<Operand> {
        let lowest = factor & factor.wrapping_neg();
        if factor == 0 {
            Some(ZERO)
        } else if factor == lowest {
            Some(self.alu_const(Alu::Shl, a.word, factor.trailing_zeros()))
        } else if I::has(Alu::Mul) {
            None
        } else if factor.wrapping_neg() < MUL24_LIMIT {
            let product = self.multiply(a, Const(factor.wrapping_neg()));
            Some(self.sub(ZERO, product))
        } else if a.max < MUL24_LIMIT && factor < MUL24_LIMIT {
            None
        } else {
            let (alu, high) = [(Alu::Add, factor - lowest), (Alu::Sub, factor.wrapping_add(lowest))]
                .into_iter()
                .find(|(_, high)| high.is_power_of_two())?;
            let [high, low] = [high, lowest].map(|power| self.alu_const(Alu::Shl, a.word, power.trailing_zeros()));
            Some(self.alu(alu, high, low))
        }
    }

    /// The high word of an unsigned product.
    pub fn multiply_high(&mut self, a: impl Into<Factor>, b: impl Into<Factor>) -> Operand {
        let (a, b) = (self.tightened(a.into()), self.tightened(b.into()));
        if a.max.checked_mul(b.max).is_some() {
            return ZERO;
        }
        let [(a_low, a_high), (b_low, b_high)] = [a, b].map(|factor| match factor.max {
            0..=0xffff => (factor.word, ZERO),
            _ => (self.extend(factor.word, 16, false), self.alu_const(Alu::Shr, factor.word, 16)),
        });
        // Each sum is a 16 by 16 bit product plus 16 bits, so none overflows.
        let low = self.alu(Alu::Mul24, a_low, b_low);
        let (cross, carried) = (self.alu(Alu::Mul24, a_high, b_low), self.alu_const(Alu::Shr, low, 16));
        let first = self.add(cross, carried);
        let (cross, kept) = (self.alu(Alu::Mul24, a_low, b_high), self.extend(first, 16, false));
        let second = self.add(cross, kept);
        let high = self.alu(Alu::Mul24, a_high, b_high);
        [first, second].into_iter().fold(high, |sum, middle| {
            let carried = self.alu_const(Alu::Shr, middle, 16);
            self.add(sum, carried)
        })
    }

    /// `word` after `Shl` or `Shr` by `count` modulo 32, filled from `neighbour`.
    pub fn funnel(&mut self, shift: Alu, word: Operand, neighbour: Operand, count: Operand) -> Operand {
        let opposite = if shift == Alu::Shl { Alu::Shr } else { Alu::Shl };
        let fill = match count {
            Const(count) if count % 32 == 0 => ZERO,
            Const(count) => self.alu_const(opposite, neighbour, 32 - count % 32),
            // In two steps, because a shift by 32 would be none.
            _ => {
                let (first, rest) = (self.alu_const(opposite, neighbour, 1), self.unary(Alu::Not, count));
                self.alu(opposite, first, rest)
            }
        };
        let moved = self.alu(shift, word, count);
        self.alu(Alu::Or, moved, fill)
    }

    /// The unsigned minimum, or else the maximum.
    pub fn unsigned_extreme(&mut self, a: Operand, b: Operand, minimum: bool) -> Operand {
        if self.span(a).min >= 0 && self.span(b).min >= 0 {
            return self.alu(if minimum { Alu::Min } else { Alu::Max }, a, b);
        }
        let direct = if minimum { Alu::UMin } else { Alu::UMax };
        if I::has(direct) {
            return self.alu(direct, a, b);
        }
        let is_less = self.less(a, b, false);
        if minimum { self.select(is_less, a, b) } else { self.select(is_less, b, a) }
    }

    /// Up to `bytes` at `offset` in elements of `size` bytes, one a word. The bits above them are junk.
    pub fn piece(&mut self, elements: &[Operand], size: u32, offset: u32, bytes: u32) -> Operand {
        let elements = &elements[(offset / size) as usize..];
        if bytes <= size {
            return self.alu_const(Alu::Shr, elements[0], offset % size * 8);
        }
        let count = (bytes / size).min(elements.len() as u32);
        (0..count).zip(elements).fold(ZERO, |piece, (index, &element)| {
            let element = if index + 1 == count { element } else { self.extend(element, 8 * size, false) };
            let placed = self.alu_const(Alu::Shl, element, 8 * size * index);
            self.alu(Alu::Or, piece, placed)
        })
    }

    /// `min` wins if the bounds cross.
    pub fn clamp(&mut self, word: Operand, min: Operand, max: Operand) -> Operand {
        let below = self.alu(Alu::Min, word, max);
        self.alu(Alu::Max, below, min)
    }
}
