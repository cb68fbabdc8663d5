//! What each pure operation computes, on the bits of one element.
//!
//! The interpreter and the constant folder share it. Operands and results are zero-extended to 64 bits. A NaN that
//! arithmetic makes is always the same one, because hosts disagree and a compiler's output must not.

use smallvec::SmallVec;

use crate::{BinaryOp, Cast, Comparison, FloatEnv, Op, Scalar, UnaryOp, half};

/// One element of `op`, whose first operand has the type `operand`. `None` if it is not a function of `args` alone,
/// or if it moves whole elements, as `Build` does. For a `Bits` cast that changes the width, see [`reinterpret`].
pub fn eval(op: Op, result: Scalar, operand: Scalar, args: &[u64], pointer_bits: u32, env: &FloatEnv) -> Option<u64> {
    let (from, to) = (operand.bits(pointer_bits), result.bits(pointer_bits));
    Some(match (op, args) {
        (Op::Const(bits), []) => bits,
        (Op::Unary(op), &[a]) => unary(op, from, a, env),
        (Op::Binary(op), &[a, b]) => binary(op, from, a, b, env),
        (Op::Compare(comparison), &[a, b]) => compare(comparison, from, a, b).into(),
        (Op::Cast(Cast::Bits), _) if from != to => return None,
        (Op::Cast(op), &[a]) => cast(op, from, to, a, env),
        (Op::Fma, &[a, b, c]) => fma(from, a, b, c),
        (Op::Select, &[0, _, chosen] | &[_, chosen, _]) => chosen,
        (Op::PtrAdd, &[pointer, offset]) => binary(BinaryOp::Add, to, pointer, offset, env),
        _ => return None,
    })
}

/// The lowest `bits` bits set.
#[inline(always)]
pub fn mask(bits: u32) -> u64 {
    u64::MAX.unbounded_shr(64 - bits)
}

/// The signed value of an integer of `bits` bits.
#[inline(always)]
pub fn signed(value: u64, bits: u32) -> i64 {
    ((value << (64 - bits)) as i64) >> (64 - bits)
}

/// The value of a float of 32 or 64 bits.
#[inline(always)]
pub fn float(value: u64, bits: u32) -> f64 {
    if bits == 32 { f32::from_bits(value as u32).into() } else { f64::from_bits(value) }
}

/// Rounds to nearest. A double has over twice a float's precision, so a float quotient or square root that was
/// computed as a double is still rounded correctly.
#[inline(always)]
fn round(value: f64, bits: u32) -> u64 {
    match (bits, value.is_nan()) {
        (32, false) => (value as f32).to_bits().into(),
        (32, true) => 0x7fc0_0000,
        (_, false) => value.to_bits(),
        (_, true) => 0x7ff8_0000_0000_0000,
    }
}

fn half_pair(numbers: [f64; 2]) -> u64 {
    let [low, high] = numbers.map(|number| u64::from(half::from_f64(if number.is_nan() { f64::NAN } else { number })));
    high << 16 | low
}

/// A result from the target's own arithmetic, whose NaNs are its own unless the host computed them.
#[inline(always)]
fn native(result: u32, env: &FloatEnv) -> u64 {
    if env.is_ieee && f32::from_bits(result).is_nan() { round(f64::NAN, 32) } else { result.into() }
}

/// An `Ieee` operation, given the same one on doubles, which rounds a float's result correctly as [`round`] says.
///
/// Hardware that is not IEEE reads a denormal as a zero of its sign. A result that is denormal before rounding becomes
/// one too, except that such a sum is +0.
#[inline(always)]
pub fn flushed(operands: [u64; 2], is_sum: bool, env: &FloatEnv, operation: impl Fn(f64, f64) -> f64) -> u64 {
    let is_flushed = |x: f64| !env.is_ieee && x != 0.0 && x.abs() < f32::MIN_POSITIVE.into();
    let flush = |x: f64| if is_flushed(x) { 0f64.copysign(x) } else { x };
    let [a, b] = operands.map(|operand| flush(float(operand, 32)));
    let result = operation(a, b);
    round(if is_sum && is_flushed(result) { 0.0 } else { flush(result) }, 32)
}

#[inline]
pub fn unary(op: UnaryOp, bits: u32, a: u64, env: &FloatEnv) -> u64 {
    use UnaryOp::*;
    match op {
        Clz => (a.leading_zeros() - (64 - bits)).into(),
        Popcount => a.count_ones().into(),
        FNeg => a ^ (1 << (bits - 1)),
        FAbs => a & mask(bits - 1),
        Sqrt => round(float(a, bits).sqrt(), bits),
        IeeeSqrt => flushed([a; 2], false, env, |x, _| x.sqrt()),
        Floor => round(float(a, bits).floor(), bits),
        Ceil => round(float(a, bits).ceil(), bits),
        Trunc => round(float(a, bits).trunc(), bits),
        Rint => round(float(a, bits).round_ties_even(), bits),
        ApproxRecip | ApproxRsqrt | ApproxExp2 | ApproxLog2 | ApproxSin | ApproxCos => {
            native((env.approximate)(op, a as u32, env.seed), env)
        }
    }
}

#[inline(always)]
pub fn binary(op: BinaryOp, bits: u32, a: u64, b: u64, env: &FloatEnv) -> u64 {
    use BinaryOp::*;
    let count = b as u32 & (bits - 1);
    let result = match op {
        Add => a.wrapping_add(b),
        Sub => a.wrapping_sub(b),
        Mul => a.wrapping_mul(b),
        SMulHi => ((i128::from(signed(a, bits)) * i128::from(signed(b, bits))) >> bits) as u64,
        UMulHi => ((u128::from(a) * u128::from(b)) >> bits) as u64,
        SDiv | UDiv if b == 0 => u64::MAX,
        SRem | URem if b == 0 => a,
        SDiv => signed(a, bits).wrapping_div(signed(b, bits)) as u64,
        UDiv => a / b,
        SRem => signed(a, bits).wrapping_rem(signed(b, bits)) as u64,
        URem => a % b,
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Shl => a << count,
        LShr => a >> count,
        AShr => (signed(a, bits) >> count) as u64,
        RotateLeft => a << count | a.unbounded_shr(bits - count),
        SMin => signed(a, bits).min(signed(b, bits)) as u64,
        SMax => signed(a, bits).max(signed(b, bits)) as u64,
        UMin => a.min(b),
        UMax => a.max(b),
        FAdd if bits == 32 => native((env.add)(a as u32, b as u32), env),
        FSub if bits == 32 => native((env.sub)(a as u32, b as u32), env),
        FMul if bits == 32 => native((env.mul)(a as u32, b as u32), env),
        FAdd => round(float(a, bits) + float(b, bits), bits),
        FSub => round(float(a, bits) - float(b, bits), bits),
        FMul => round(float(a, bits) * float(b, bits), bits),
        FDiv => round(float(a, bits) / float(b, bits), bits),
        IeeeAdd => flushed([a, b], true, env, |x, y| x + y),
        IeeeSub => flushed([a, b], true, env, |x, y| x - y),
        IeeeMul => flushed([a, b], false, env, |x, y| x * y),
        IeeeDiv => flushed([a, b], false, env, |x, y| x / y),
        HalfPair => half_pair([a, b].map(|bits| float(bits, 32))),
        HalfMul => {
            half_pair([0, 16].map(|shift| half::to_f64((a >> shift) as u16) * half::to_f64((b >> shift) as u16)))
        }
        FMin | FMax => {
            let (x, y) = (float(a, bits), float(b, bits));
            let keeps_first = y.is_nan() || (!x.is_nan() && x.total_cmp(&y).is_lt() == (op == FMin));
            if keeps_first { a } else { b }
        }
    };
    result & mask(bits)
}

#[inline(always)]
pub fn compare(comparison: Comparison, bits: u32, a: u64, b: u64) -> bool {
    use Comparison::*;
    match comparison {
        Eq => a == b,
        Ne => a != b,
        SLt => signed(a, bits) < signed(b, bits),
        SLe => signed(a, bits) <= signed(b, bits),
        ULt => a < b,
        ULe => a <= b,
        FEq => float(a, bits) == float(b, bits),
        FNe => float(a, bits) != float(b, bits),
        FLt => float(a, bits) < float(b, bits),
        FLe => float(a, bits) <= float(b, bits),
    }
}

/// Casts from a type of `from` bits to one of `to` bits. A float out of an integer's range saturates.
#[inline]
pub fn cast(cast: Cast, from: u32, to: u32, a: u64, env: &FloatEnv) -> u64 {
    let result = match cast {
        Cast::Truncate | Cast::ZeroExtend | Cast::Bits => a,
        Cast::SignExtend => signed(a, from) as u64,
        Cast::SignedToFloat if to == 32 => (env.from_int)(signed(a, from).into()).into(),
        Cast::UnsignedToFloat if to == 32 => (env.from_int)(a.into()).into(),
        Cast::SignedToFloat => (signed(a, from) as f64).to_bits(),
        Cast::UnsignedToFloat => (a as f64).to_bits(),
        Cast::IeeeFromSigned => (signed(a, from) as f32).to_bits().into(),
        Cast::IeeeFromUnsigned => (a as f32).to_bits().into(),
        Cast::FloatToSigned => {
            let largest = mask(to - 1) as i64;
            (float(a, from) as i64).clamp(!largest, largest) as u64
        }
        Cast::FloatToUnsigned => (float(a, from) as u64).min(mask(to)),
        Cast::FromHalf => round(half::to_f64(a as u16), to),
        Cast::FloatResize => round(float(a, from), to),
    };
    result & mask(to)
}

pub fn fma(bits: u32, a: u64, b: u64, c: u64) -> u64 {
    let [a, b, c] = [a, b, c].map(|operand| float(operand, bits));
    round(if bits == 32 { (a as f32).mul_add(b as f32, c as f32).into() } else { a.mul_add(b, c) }, bits)
}

/// The same little-endian bytes as elements of `to` bits instead of `from`.
pub fn reinterpret(elements: &[u64], from: u32, to: u32) -> SmallVec<[u64; 16]> {
    if from >= to {
        let pieces = |&element: &u64| (0..from / to).map(move |piece| element >> (piece * to) & mask(to));
        elements.iter().flat_map(pieces).collect()
    } else {
        let join = |pieces: &[u64]| pieces.iter().rev().fold(0, |joined, piece| joined << from | piece);
        elements.chunks((to / from) as usize).map(join).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const IEEE: &FloatEnv = &FloatEnv::IEEE;

    fn single(value: f32) -> u64 {
        value.to_bits().into()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn narrow_integers_match_the_host(a: i16, b in 1..=u16::MAX) {
            let run = |op| binary(op, 16, (a as u16).into(), b.into(), IEEE) as i16;
            prop_assert_eq!(run(BinaryOp::SDiv), a.wrapping_div(b as i16));
            prop_assert_eq!(run(BinaryOp::SRem), a.wrapping_rem(b as i16));
            prop_assert_eq!(run(BinaryOp::AShr), a.wrapping_shr(b.into()));
            prop_assert_eq!(run(BinaryOp::RotateLeft), a.rotate_left(b.into()));
            prop_assert_eq!(run(BinaryOp::SMulHi), ((i32::from(a) * i32::from(b as i16)) >> 16) as i16);
            prop_assert_eq!(run(BinaryOp::SMin), a.min(b as i16));
        }

        #[test]
        fn float_quotients_and_roots_are_rounded_once(a: f32, b in prop::num::f32::NORMAL) {
            prop_assert_eq!(binary(BinaryOp::FDiv, 32, single(a), single(b), IEEE), single(a / b));
            prop_assert_eq!(unary(UnaryOp::Sqrt, 32, single(a.abs()), IEEE), single(a.abs().sqrt()));
        }
    }

    #[test]
    fn edge_cases_have_fixed_results() {
        assert_eq!(binary(BinaryOp::SDiv, 64, 1 << 63, u64::MAX, IEEE), 1 << 63);
        assert_eq!(binary(BinaryOp::UDiv, 8, 7, 0, IEEE), 0xff);
        assert_eq!(binary(BinaryOp::FMul, 32, 0, single(f32::INFINITY), IEEE), 0x7fc0_0000);
        assert_eq!(binary(BinaryOp::FMax, 32, single(f32::NAN), single(-1.0), IEEE), single(-1.0));
        assert_eq!(unary(UnaryOp::Clz, 8, 0, IEEE), 8);
        assert_eq!(cast(Cast::SignExtend, 1, 32, 1, IEEE), 0xffff_ffff);
        assert_eq!(cast(Cast::FloatToSigned, 32, 8, single(-300.0), IEEE), 0x80);
        assert_eq!(*reinterpret(&[1, 2, 3, 4], 8, 16), [0x201, 0x403]);
        assert_eq!(*reinterpret(&[0x201, 0x403], 16, 8), [1, 2, 3, 4]);
    }
}
