//! Unpacking inputs and packing results.

use super::float::{INFINITY, SIGN, magnitude};
use crate::{Pack, Unpack};

/// `float` is [`crate::Alu::unpacks_to_float`].
#[inline(always)]
pub fn unpack(mode: Unpack, float: bool, word: u32) -> u32 {
    let half = |half: u32| if float { widen_half(half) } else { half as i16 as u32 };
    let byte = |byte: u32| if float { widen_colour(byte & 255) } else { byte & 255 };
    match mode {
        Unpack::None => word,
        Unpack::Half0 => half(word & 0xffff),
        Unpack::Half1 => half(word >> 16),
        Unpack::ReplicateByte3 => (word >> 24) * 0x0101_0101,
        Unpack::Byte0 | Unpack::Byte1 | Unpack::Byte2 | Unpack::Byte3 => byte(word >> (8 * (mode as u32 - 4))),
    }
}

/// The fraction is kept whatever the exponent, so a denormal becomes a much smaller denormal.
fn widen_half(half: u32) -> u32 {
    let exponent = match half >> 10 & 31 {
        0 => 0,
        31 => 255,
        exponent => exponent + 127 - 15,
    };
    (half & 0x8000) << 16 | exponent << 23 | (half & 0x3ff) << 13
}

/// `byte / 255`, whose binary fraction is the byte repeated, cut to 24 bits.
fn widen_colour(byte: u32) -> u32 {
    if byte == 255 { 1f32.to_bits() } else { super::fmul(super::itof((byte * 0x0101_0101) >> 1), 0x3000_0000) }
}

fn narrow_half(float: u32) -> u32 {
    let sign = (float & SIGN) >> 16;
    let rounded = (magnitude(float).min(INFINITY) + 0x1fff) >> 13;
    match rounded.checked_sub((127 - 15) << 10) {
        Some(half @ 0x400..) => sign | half.min(0x7c00),
        _ => 0,
    }
}

/// Saturates to `low..=high`. Where the overflow asks for one limit and the wrapped result for the other, it gives 0.
fn saturate(result: i32, overflow: Option<i32>, low: i32, high: i32) -> u32 {
    let (below, above) = (result < low || overflow == Some(i32::MIN), result > high || overflow == Some(i32::MAX));
    (if below && above { 0 } else { overflow.unwrap_or(result).clamp(low, high) }) as u32
}

/// A result narrowed and repeated in every place where it may go; [`Pack::mask`] picks the place. `float` says that
/// the operation gives a float, and `overflow` is from [`super::add_overflow`].
pub fn pack(mode: Pack, float: bool, result: u32, overflow: Option<i32>) -> u32 {
    const HALVES: u32 = 0x0001_0001;
    const BYTES: u32 = 0x0101_0101;
    let limited = overflow.map_or(result, |limit| limit as u32);
    let saturates = mode as u32 & 8 != 0;
    match mode as u32 & 7 {
        _ if mode.is_colour() => {
            let colour = f32::from_bits(super::fmin(super::fmax(result, 0), 1f32.to_bits()));
            (colour * 255.0 + 0.5) as u32 * BYTES
        }
        0 if saturates => limited,
        0 => result,
        1 | 2 if float => narrow_half(result) * HALVES,
        1 | 2 if saturates => (saturate(result as i32, overflow, -0x8000, 0x7fff) & 0xffff) * HALVES,
        1 | 2 if overflow.is_some() => (limited >> 16) * HALVES,
        1 | 2 => (result & 0xffff) * HALVES,
        _ if saturates => saturate(result as i32, overflow, 0, 255) * BYTES,
        _ => (limited & 255) * BYTES,
    }
}
