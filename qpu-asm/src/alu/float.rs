//! Single precision as the QPU has it: rounded toward zero, denormals and -0 read as +0, and NaN as infinity.

pub const SIGN: u32 = 1 << 31;
pub const INFINITY: u32 = 0x7f80_0000;

#[inline(always)]
pub fn magnitude(x: u32) -> u32 {
    x & !SIGN
}

#[inline(always)]
pub fn flush(x: u32) -> u32 {
    if x & INFINITY == 0 { 0 } else { x }
}

/// A key that sorts by sign and magnitude, with both zeros equal.
#[inline(always)]
pub fn order(x: u32) -> i32 {
    if x & SIGN == 0 { x as i32 } else { -(magnitude(x) as i32) }
}

/// Rounds `nearest` toward zero, given the sign of what rounding to nearest left out.
#[inline(always)]
fn toward_zero(nearest: u32, error: u32) -> u32 {
    nearest.wrapping_sub(u32::from((magnitude(error) != 0) & ((error ^ nearest) & SIGN != 0)))
}

/// The sum, and whether finite inputs overflowed. That gives infinity here.
#[inline(always)]
pub fn fadd_overflowing(a: u32, b: u32) -> (u32, bool) {
    const LAST_PLACE_OF_MAX: f32 = (1u128 << 104) as f32;
    let (larger, smaller) = if magnitude(a) as i32 > magnitude(b) as i32 { (a, b) } else { (b, a) };
    let (large, small) = (f32::from_bits(larger), f32::from_bits(flush(smaller)));
    let sum = large + small;
    // Dekker's two-sum: `error` is exactly what rounding to nearest left out.
    let error = small - (sum - large);
    let is_infinite = magnitude(larger) as i32 >= INFINITY as i32;
    // Rounding to nearest reaches infinity half a place before the exact sum reaches 2^128.
    let overflows = (sum.abs() == f32::INFINITY) & (small.abs() >= f32::MAX - large.abs() + LAST_PLACE_OF_MAX);
    let finite = flush(toward_zero(sum.to_bits(), error.to_bits()));
    (if is_infinite | overflows { larger & SIGN | INFINITY } else { finite }, overflows & !is_infinite)
}

#[inline(always)]
pub fn fadd(a: u32, b: u32) -> u32 {
    fadd_overflowing(a, b).0
}

#[inline(always)]
pub fn fsub(a: u32, b: u32) -> u32 {
    fadd(a, b ^ SIGN)
}

#[inline(always)]
pub fn fmul(a: u32, b: u32) -> u32 {
    let (exponent_a, exponent_b) = (a >> 23 & 255, b >> 23 & 255);
    // The top bits of the 48-bit product of the significands, from 12-bit halves that fit 32-bit lanes.
    let split = |x: u32| ((x >> 12 & 0x7ff) | 0x800, x & 0xfff);
    let ((a_high, a_low), (b_high, b_low)) = (split(a), split(b));
    let middle = a_high * b_low + a_low * b_high + ((a_low * b_low) >> 12);
    let product = ((a_high * b_high) << 1) + (middle >> 11);
    let carry = product >> 24;
    let exponent = (exponent_a + exponent_b + carry) as i32 - 127;
    let finite = (exponent as u32) << 23 | (product >> carry & 0x7f_ffff);
    let infinite = (exponent >= 255) | (exponent_a == 255) | (exponent_b == 255);
    let zero = (exponent <= 0) | (exponent_a == 0) | (exponent_b == 0);
    if zero { 0 } else { (a ^ b) & SIGN | if infinite { INFINITY } else { finite } }
}

#[inline(always)]
pub fn fmin(a: u32, b: u32) -> u32 {
    if order(a) > order(b) { b } else { a }
}

#[inline(always)]
pub fn fmax(a: u32, b: u32) -> u32 {
    if order(a) > order(b) { a } else { b }
}

/// Truncates. NaN, infinity and anything out of range give 0.
#[inline(always)]
pub fn ftoi(x: u32) -> u32 {
    let shift = (127 + 31u32).wrapping_sub(x >> 23 & 255);
    let in_range = (shift.wrapping_sub(1) < 31) | (x == 0xcf00_0000);
    let size = if in_range { (x << 8 | SIGN).wrapping_shr(shift) } else { 0 };
    if x & SIGN == 0 { size } else { size.wrapping_neg() }
}

#[inline(always)]
pub fn itof(x: u32) -> u32 {
    // Both parts convert exactly, and the high one is the larger or zero, so `error` is exact too.
    let (high, low) = ((x & !0xff) as i32 as f32, (x & 0xff) as i32 as f32);
    let sum = high + low;
    toward_zero(sum.to_bits(), (low - (sum - high)).to_bits())
}
