//! The special function unit. Its tables are unknown, so a seed picks an error within the measured bound.

use super::float::{INFINITY, SIGN, flush, magnitude};
use crate::Sfu;
use std::f32::consts::{LN_2, LOG2_E};

/// The largest error: in units in the last place of the result, or for `Log2` of 1.0, as its error is absolute.
pub const SFU_ERROR_ULP: u32 = 1024;

/// Leaves room for the error of the approximations below.
const ADDED_ERROR: i32 = SFU_ERROR_ULP as i32 - 16;

/// The largest in VC4C's recordings, and within the 1e-4 that py-videocore's tests allow.
const USUAL_ERROR: i32 = 768;

/// The same on every host. Seeds 1 and 2, modulo 4, give the largest error up and down; the rest scatter it.
#[inline(always)]
pub fn sfu(function: Sfu, input: u32, seed: u64) -> u32 {
    let size = flush(magnitude(input)).min(INFINITY);
    let x = f32::from_bits(size);
    let error = error(function, input, seed);
    let perturb = |exact: f32| match flush(exact.to_bits()) {
        bits @ (0 | INFINITY) => bits,
        bits => flush(bits.wrapping_add_signed(error).min(INFINITY - 1)),
    };
    let sign = if size == 0 { 0 } else { input & SIGN };
    match function {
        Sfu::Recip => flush(perturb(1.0 / x) | sign),
        Sfu::Rsqrt => perturb(1.0 / x.sqrt()),
        Sfu::Exp2 => perturb(exp2(f32::from_bits(size | sign))),
        Sfu::Log2 => match size {
            0 => SIGN | INFINITY,
            INFINITY => INFINITY,
            0x3f80_0000 => 0,
            _ => flush((log2(size) + error as f32 * f32::EPSILON).to_bits()),
        },
    }
}

#[inline(always)]
fn error(function: Sfu, input: u32, seed: u64) -> i32 {
    let salt = ((seed << 2 | function as u64).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32;
    let mixed = (input ^ salt).wrapping_mul(0x9e37_79b1);
    let noise = (mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b) as i32 >> 16;
    match seed % 4 {
        1 => ADDED_ERROR,
        2 => -ADDED_ERROR,
        _ => (noise * USUAL_ERROR) >> 15,
    }
}

/// By Taylor's series about the nearest whole power.
#[inline(always)]
fn exp2(x: f32) -> f32 {
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    let bounded = x.clamp(-126.0, 128.0);
    let shifted = bounded + ROUNDER;
    let t = (bounded - (shifted - ROUNDER)) * LN_2;
    let series = [6.0, 5.0, 4.0, 3.0, 2.0, 1.0].iter().fold(1.0, |sum: f32, k| 1.0 + sum * t * (1.0 / k));
    if x < -126.0 { 0.0 } else { f32::from_bits(series.to_bits().wrapping_add(shifted.to_bits() << 23)) }
}

/// By the series of atanh, with the significand brought between the square roots of 1/2 and 2.
#[inline(always)]
fn log2(bits: u32) -> f32 {
    let exponent = (bits as i32 - std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let significand = f32::from_bits(bits.wrapping_sub((exponent as u32) << 23));
    let t = (significand - 1.0) / (significand + 1.0);
    let square = t * t;
    exponent as f32 + 2.0 * LOG2_E * t * (1.0 + square * (1.0 / 3.0 + square * (0.2 + square * (1.0 / 7.0))))
}
