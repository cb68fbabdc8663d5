//! Sums and products that round to nearest even, from the chip's, which truncate.
//!
//! Each takes the chip's result and finds what it dropped. The quick forms ignore the sign of zero, and are right for
//! finite operands, a sum only if it stays below [`SUM_LIMIT`]. The whole forms are right for all operands, as
//! `quadrille_ir::eval::flushed` defines. Work goes to the mul ALU where it can, because the add ALU has more.

use quadrille_codegen_vc4::mir::{Alu, Condition, Op, Operand, Relation, Test};

use crate::vc4::chip::Emitter;
use Operand::Const;

pub const SIGN: u32 = 1 << 31;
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

/// Holds where none of these relations does.
fn none_of(tests: &[(Relation, Operand, Operand)]) -> Condition {
    Condition { tests: tests.iter().map(|&(relation, a, b)| Test::new(relation, a, b).negated()).collect() }
}

fn select_on(e: &mut Emitter, condition: Condition, if_true: Operand, if_false: Operand) -> Operand {
    e.pure(Op::Select { condition, if_true, if_false })
}

/// The operands times their factors, the larger first.
fn ordered(e: &mut Emitter, operands: [Operand; 2], factors: [Operand; 2]) -> [Operand; 2] {
    let b_leads = none_of(&[(Relation::MagnitudeLess, operands[1], operands[0])]);
    let [a, b] = [0, 1].map(|index| match (operands[index], factors[index]) {
        (word, ONE) => word,
        (Const(a), Const(b)) if f32::from_bits(a).is_normal() => float(f32::from_bits(a) * f32::from_bits(b)),
        (word, factor) => e.alu(Alu::FMul, word, factor),
    });
    [select_on(e, b_leads.clone(), b, a), select_on(e, b_leads, a, b)]
}

/// For operands whose sum neither overflows nor drops anything that matters and is denormal.
fn ordered_sum(e: &mut Emitter, [large, small]: [Operand; 2]) -> Operand {
    let truncated = e.alu(Alu::FAdd, large, small);
    let taken = e.alu(Alu::FSub, large, truncated);
    let dropped = e.alu(Alu::FAdd, taken, small);
    // Twice what was dropped adds a place if it was half a place or more; a hair less than twice lets a tie stay.
    // What was dropped is inexact, and only looks like a tie, just where it exceeds the small operand.
    let tie_stays = none_of(&[(Relation::MagnitudeLess, small, dropped), (Relation::Odd, truncated, truncated)]);
    let [short, twice] = [2f32.next_down(), 2.0].map(|factor| e.alu(Alu::FMul, dropped, float(factor)));
    let push = select_on(e, tie_stays, short, twice);
    e.alu(Alu::FAdd, truncated, push)
}

/// `a + b` or `a - b`. Without `is_scaled` it is right only if nothing that the sum drops is denormal and matters.
pub fn quick_sum(e: &mut Emitter, operands: [Operand; 2], subtracts: bool, is_scaled: bool) -> Operand {
    let factor = power_of_two(if is_scaled { SUM_SCALE } else { 0 });
    let terms = ordered(e, operands, [factor, if subtracts { -factor } else { factor }].map(float));
    let sum = ordered_sum(e, terms);
    if is_scaled { e.alu(Alu::FMul, sum, float(factor.recip())) } else { sum }
}

/// The significand of `b` takes an instruction more to prepare, so it should be the more often used.
pub fn quick_product(e: &mut Emitter, [a, b]: [Operand; 2]) -> Operand {
    // Each significand is 24 bits for `mul24`, and as a float has the least exponent.
    let [x, y] = [a, b].map(|factor| {
        let word = e.alu_const(Alu::Or, factor, HIDDEN_BIT);
        e.alu_const(Alu::And, word, 2 * HIDDEN_BIT - 1)
    });
    let y = e.alu_const(Alu::OrBytes, y, 1f32.to_bits() - HIDDEN_BIT);
    let (low, high) = (e.alu(Alu::Mul24, x, y), e.alu(Alu::FMul, x, y));
    // The product has 47 or 48 bits, and so `high` has 8 or 7 leading zeros: that shift brings the last bit that is
    // kept to the top. Below the dropped bits instead, it breaks a tie.
    let shift = e.unary(Alu::Clz, high);
    let aligned = e.alu(Alu::Shl, low, shift);
    let dropped = e.alu_const(Alu::Ror, aligned, 31);
    let truncated = e.alu(Alu::FMul, a, b);
    let next = e.alu(Alu::FMul, truncated, float(1f32.next_up()));
    // Just those words that are above half are below zero as floats.
    select_on(e, none_of(&[(Relation::FlushedLess, dropped, Const(0))]), truncated, next)
}

/// Gives a sum that is zero its sign.
pub fn signed_sum(e: &mut Emitter, sum: Operand, [a, b]: [Operand; 2], subtracts: bool) -> Operand {
    let b = if subtracts { e.unary(Alu::Not, b) } else { b };
    let both = e.alu(Alu::And, a, b);
    with_sign_of(e, sum, both)
}

/// Gives a product that is zero its sign.
pub fn signed_product(e: &mut Emitter, product: Operand, [a, b]: [Operand; 2]) -> Operand {
    let differing = match b {
        Const(bits) if bits < SIGN => a,
        _ => e.alu(Alu::Xor, a, b),
    };
    with_sign_of(e, product, differing)
}

fn with_sign_of(e: &mut Emitter, number: Operand, word: Operand) -> Operand {
    let sign = e.alu_const(Alu::And, word, SIGN);
    e.alu(Alu::Or, number, sign)
}

pub fn whole_sum(e: &mut Emitter, operands @ [a, b]: [Operand; 2]) -> Operand {
    let largest = e.alu(Alu::FMaxAbs, a, b);
    let is_small = e.less(largest, float(1.0), true);
    let [factor, inverse] = [1, -1].map(|direction| {
        e.select(is_small, float(power_of_two(SUM_SCALE * direction)), float(power_of_two(-direction)))
    });
    let terms = ordered(e, operands, [factor; 2]);
    let scaled = ordered_sum(e, terms);
    let sum = e.alu(Alu::FMul, scaled, inverse);
    let finite = signed_sum(e, sum, operands, false);
    let (leader, differing) = (select_on(e, none_of(&[(Relation::MagnitudeLess, b, a)]), b, a), e.alu(Alu::Xor, a, b));
    let cancels = e.equal(differing, Const(SIGN));
    with_special_values(e, largest, finite, leader, cancels)
}

pub fn whole_product(e: &mut Emitter, operands @ [a, b]: [Operand; 2]) -> Operand {
    let (largest, product) = (e.alu(Alu::FMaxAbs, a, b), quick_product(e, operands));
    let (signed, is_zero) = (signed_product(e, product, operands), e.equal(product, Const(0)));
    with_special_values(e, largest, signed, signed, is_zero)
}

/// Chooses a result by the `largest` magnitude of the operands. With an infinite one, it is NaN if `is_invalid`.
fn with_special_values(
    e: &mut Emitter,
    largest: Operand,
    finite: Operand,
    infinite: Operand,
    is_invalid: Operand,
) -> Operand {
    let special = e.select(is_invalid, NAN, infinite);
    let (is_finite, is_nan) = (e.less(largest, INFINITY, true), e.less(INFINITY, largest, true));
    let number = e.select(is_finite, finite, special);
    e.select(is_nan, NAN, number)
}

/// Whether a float's magnitude is above a limit, as a NaN's is.
pub fn exceeds(e: &mut Emitter, word: Operand, limit: f32) -> Operand {
    e.test(Relation::MagnitudeLess, float(limit), word)
}
