//! The special functions. Their tables are unknown, so an error within the proven bound is added to the true value.
//!
//! The series are summed in double precision, without the host's library, so that every host gives the same.

use super::{INFINITY, Op, SIGN, Unknowns};
use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, PI};

/// The relative error that is proven: just within the 1e-4 that py-videocore6's tests allow.
pub const SFU_ERROR: f64 = 9e-5;
/// With this, a result is one of the two floats beside the true value. Mesa's integer division needs no less.
pub const FAITHFUL_SFU_ERROR: f64 = 1.0 / (1 << 25) as f64;

/// `exp` and `log` are to base 2. `sin` is of π times its input, which is clamped to ±1/2.
#[inline(always)]
pub fn special_function(op: Op, input: u32, unknowns: Unknowns) -> u32 {
    let flush = |bits: u32| if unknowns.coin(2) & (bits & INFINITY == 0) { bits & SIGN } else { bits };
    let x = f64::from(f32::from_bits(flush(input)));
    let exact = match op {
        Op::Recip => 1.0 / x,
        Op::Exp => exp2(x),
        Op::Log => log2(x),
        Op::Sin => sin(x.clamp(-0.5, 0.5) * PI),
        // What sets `rsqrt2` apart is not known, but positive inputs give the same.
        Op::Rsqrt2 if x <= 0.0 => return unknowns.junk,
        _ => 1.0 / x.sqrt(),
    };
    let scatter = (input ^ unknowns.junk).wrapping_mul(0x9e37_79b1);
    let share = match unknowns.junk >> 3 & 3 {
        1 => i32::MAX,
        2 => -i32::MAX,
        _ => (scatter ^ scatter >> 15).wrapping_mul(0x85eb_ca6b) as i32,
    };
    let error = f64::from(share) * (unknowns.sfu_error / -f64::from(i32::MIN));
    flush(unknowns.bits((exact * (1.0 + error)) as f32))
}

#[inline(always)]
fn exp2(x: f64) -> f64 {
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
    let x = x.clamp(-200.0, 200.0);
    let shifted = x + ROUNDER;
    let t = (x - (shifted - ROUNDER)) * LN_2;
    let series = [9.0, 8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0].iter().fold(1.0, |sum, k| 1.0 + sum * t * (1.0 / k));
    series * f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52)
}

#[inline(always)]
fn log2(x: f64) -> f64 {
    let exponent = (x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) >> 32) as i32 >> 20;
    let significand = f64::from_bits(x.to_bits().wrapping_sub((exponent as u64) << 52));
    let t = (significand - 1.0) / (significand + 1.0);
    let atanh = t * [11.0, 9.0, 7.0, 5.0, 3.0, 1.0].iter().fold(0.0, |sum, k| 1.0 / k + sum * t * t);
    match x {
        0.0 => f64::NEG_INFINITY,
        f64::INFINITY => x,
        _ if x > 0.0 => f64::from(exponent) + 2.0 * LOG2_E * atanh,
        _ => f64::NAN,
    }
}

#[inline(always)]
fn sin(x: f64) -> f64 {
    x * [14.0, 12.0, 10.0, 8.0, 6.0, 4.0, 2.0].iter().fold(1.0, |sum, k| 1.0 - sum * x * x * (1.0 / (k * (k + 1.0))))
}
