//! Sums and products that round to nearest even, from the chip's, which truncate.
//!
//! Each takes the chip's result and finds what it dropped. The quick forms ignore the sign of zero, and are right for
//! finite operands, a sum only if it stays below [`SUM_LIMIT`]. The whole forms are right for all operands, as
//! `quadrille_ir::eval::flushed` defines. Work goes to the mul ALU where it can, because the add ALU has more.

use quadrille_regalloc::mir::{Alu, Condition, Flag, Op, Operand, Test};

use super::Emitter;
use Operand::Const;

const SIGN: u32 = 1 << 31;
const HIDDEN_BIT: u32 = 1 << 23;
const INFINITY: Operand = Const(f32::INFINITY.to_bits());
const ONE: Operand = Const(1f32.to_bits());
const NAN: Operand = Const(0x7fc0_0000);

/// Lifts the last place of the least normal number, and half of it, clear of the denormals.
const SUM_SCALE: i32 = 25;
/// A scaled sum that overflows is beyond this, whether the chip makes it infinite or the largest float.
pub const SUM_LIMIT: f32 = power_of_two(127 - SUM_SCALE);

const fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((exponent + 127) as u32) << 23)
}

fn float(value: f32) -> Operand {
    Const(value.to_bits())
}

/// Holds where none of these operations carries.
fn without_carry(tests: &[(Alu, Operand, Operand)]) -> Condition {
    let tests = tests.iter().map(|&(op, a, b)| Test { op, inputs: [a, b] }).collect();
    Condition { tests, flag: Flag::Carry, set: false }
}

impl Emitter {
    fn select_on(&mut self, condition: Condition, if_true: Operand, if_false: Operand) -> Operand {
        self.pure(Op::Select { condition, if_true, if_false })
    }

    /// The operands times their factors, the larger first.
    fn ordered(&mut self, operands: [Operand; 2], factors: [Operand; 2]) -> [Operand; 2] {
        let b_leads = without_carry(&[(Alu::FMaxAbs, operands[0], operands[1])]);
        let [a, b] = [0, 1].map(|index| match (operands[index], factors[index]) {
            (word, ONE) => word,
            (Const(a), Const(b)) if f32::from_bits(a).is_normal() => float(f32::from_bits(a) * f32::from_bits(b)),
            (word, factor) => self.alu(Alu::FMul, word, factor),
        });
        [self.select_on(b_leads.clone(), b, a), self.select_on(b_leads, a, b)]
    }

    /// For operands whose sum neither overflows nor drops anything that matters and is denormal.
    fn ordered_sum(&mut self, [large, small]: [Operand; 2]) -> Operand {
        let truncated = self.alu(Alu::FAdd, large, small);
        let taken = self.alu(Alu::FSub, large, truncated);
        let dropped = self.alu(Alu::FAdd, taken, small);
        // Twice what was dropped adds a place if it was half a place or more; a hair less than twice lets a tie stay.
        // What was dropped is inexact, and only looks like a tie, just where it exceeds the small operand.
        let tie_stays = without_carry(&[(Alu::FMaxAbs, dropped, small), (Alu::Shr, truncated, Const(1))]);
        let [short, twice] = [2f32.next_down(), 2.0].map(|factor| self.alu(Alu::FMul, dropped, float(factor)));
        let push = self.select_on(tie_stays, short, twice);
        self.alu(Alu::FAdd, truncated, push)
    }

    /// `a + b` or `a - b`. Without `is_scaled` it is right only if nothing that the sum drops is denormal and matters.
    pub fn quick_sum(&mut self, operands: [Operand; 2], subtracts: bool, is_scaled: bool) -> Operand {
        let factor = power_of_two(if is_scaled { SUM_SCALE } else { 0 });
        let terms = self.ordered(operands, [factor, if subtracts { -factor } else { factor }].map(float));
        let sum = self.ordered_sum(terms);
        if is_scaled { self.alu(Alu::FMul, sum, float(factor.recip())) } else { sum }
    }

    /// The significand of `b` takes an instruction more to prepare, so it should be the more often used.
    pub fn quick_product(&mut self, [a, b]: [Operand; 2]) -> Operand {
        // Each significand is 24 bits for `mul24`, and as a float has the least exponent.
        let [x, y] = [a, b].map(|factor| {
            let word = self.alu_const(Alu::Or, factor, HIDDEN_BIT);
            self.alu_const(Alu::And, word, 2 * HIDDEN_BIT - 1)
        });
        let y = self.alu_const(Alu::OrBytes, y, 1f32.to_bits() - HIDDEN_BIT);
        let (low, high) = (self.alu(Alu::Mul24, x, y), self.alu(Alu::FMul, x, y));
        // The product has 47 or 48 bits, and so `high` has 8 or 7 leading zeros: that shift brings the last bit that is
        // kept to the top. Below the dropped bits instead, it breaks a tie.
        let shift = self.unary(Alu::Clz, high);
        let aligned = self.alu(Alu::Shl, low, shift);
        let dropped = self.alu_const(Alu::Ror, aligned, 31);
        let truncated = self.alu(Alu::FMul, a, b);
        let next = self.alu(Alu::FMul, truncated, float(1f32.next_up()));
        // Just those words that are above half are below zero as floats.
        self.select_on(without_carry(&[(Alu::FMax, Const(0), dropped)]), truncated, next)
    }

    /// Gives a sum that is zero its sign.
    pub fn signed_sum(&mut self, sum: Operand, [a, b]: [Operand; 2], subtracts: bool) -> Operand {
        let b = if subtracts { self.unary(Alu::Not, b) } else { b };
        let both = self.alu(Alu::And, a, b);
        self.with_sign_of(sum, both)
    }

    /// Gives a product that is zero its sign.
    pub fn signed_product(&mut self, product: Operand, [a, b]: [Operand; 2]) -> Operand {
        let differing = match b {
            Const(bits) if bits < SIGN => a,
            _ => self.alu(Alu::Xor, a, b),
        };
        self.with_sign_of(product, differing)
    }

    fn with_sign_of(&mut self, number: Operand, word: Operand) -> Operand {
        let sign = self.alu_const(Alu::And, word, SIGN);
        self.alu(Alu::Or, number, sign)
    }

    pub fn whole_sum(&mut self, operands @ [a, b]: [Operand; 2]) -> Operand {
        let largest = self.alu(Alu::FMaxAbs, a, b);
        let is_small = self.less(largest, float(1.0), true);
        let [factor, inverse] = [1, -1].map(|direction| {
            self.select(is_small, float(power_of_two(SUM_SCALE * direction)), float(power_of_two(-direction)))
        });
        let terms = self.ordered(operands, [factor; 2]);
        let scaled = self.ordered_sum(terms);
        let sum = self.alu(Alu::FMul, scaled, inverse);
        let finite = self.signed_sum(sum, operands, false);
        let (leader, differing) =
            (self.select_on(without_carry(&[(Alu::FMaxAbs, a, b)]), b, a), self.alu(Alu::Xor, a, b));
        let cancels = self.equal(differing, Const(SIGN));
        self.with_special_values(largest, finite, leader, cancels)
    }

    pub fn whole_product(&mut self, operands @ [a, b]: [Operand; 2]) -> Operand {
        let (largest, product) = (self.alu(Alu::FMaxAbs, a, b), self.quick_product(operands));
        let (signed, is_zero) = (self.signed_product(product, operands), self.equal(product, Const(0)));
        self.with_special_values(largest, signed, signed, is_zero)
    }

    /// Chooses a result by the `largest` magnitude of the operands. With an infinite one, it is NaN if `is_invalid`.
    fn with_special_values(
        &mut self,
        largest: Operand,
        finite: Operand,
        infinite: Operand,
        is_invalid: Operand,
    ) -> Operand {
        let special = self.select(is_invalid, NAN, infinite);
        let (is_finite, is_nan) = (self.less(largest, INFINITY, true), self.less(INFINITY, largest, true));
        let number = self.select(is_finite, finite, special);
        self.select(is_nan, NAN, number)
    }

    /// Whether a float's magnitude is above a limit, as a NaN's is.
    pub fn exceeds(&mut self, word: Operand, limit: f32) -> Operand {
        self.carry_of(Alu::FMaxAbs, word, float(limit))
    }
}
