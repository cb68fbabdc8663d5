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

/// [`fadd`] without a branch, and whether it is right. It is wrong only where infinity is reached or nearly so.
#[inline(always)]
pub fn fadd_finite(a: u32, b: u32) -> (u32, bool) {
    let (a, b) = (f32::from_bits(flush(a)), f32::from_bits(flush(b)));
    let sum = a + b;
    // Knuth's two-sum: `error` is exactly `a + b - sum`.
    let from_b = sum - a;
    let error = ((a - (sum - from_b)) + (b - from_b)).to_bits();
    (flush(toward_zero(sum.to_bits(), error)), error & INFINITY != INFINITY)
}

#[inline(always)]
pub fn fadd(a: u32, b: u32) -> u32 {
    match fadd_finite(a, b) {
        (sum, true) => sum,
        _ => fadd_huge(a, b),
    }
}

#[cold]
fn fadd_huge(a: u32, b: u32) -> u32 {
    let (larger, smaller) = if magnitude(a) > magnitude(b) { (a, b) } else { (b, a) };
    let infinity = larger & SIGN | INFINITY;
    if magnitude(larger) >= INFINITY {
        return infinity;
    }
    // At a quarter of the size nothing overflows. A tiny addend only decides the rounding, so it stays as it is.
    const QUARTER: u32 = 2 << 23;
    let smaller = if magnitude(smaller) >= 2 * QUARTER { smaller - QUARTER } else { smaller };
    match fadd_finite(larger - QUARTER, smaller).0 {
        0 => 0,
        sum if magnitude(sum) + QUARTER >= INFINITY => infinity,
        sum => sum + QUARTER,
    }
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
