//! IEEE half precision to and from the bits of a float.

use super::{INFINITY, SIGN};

const REBIAS: u32 = (127 - 15) << 23;

#[inline(always)]
pub fn widen_half(half: u32) -> u32 {
    let size = half & 0x7fff;
    let wide = match size {
        ..0x400 => (size as i32 as f32 / (1 << 24) as f32).to_bits(),
        0x400..0x7c00 => (size << 13) + REBIAS,
        _ => size << 13 | INFINITY,
    };
    wide | (half & 0x8000) << 16
}

#[inline(always)]
pub fn narrow_half(float: u32) -> u32 {
    let size = float & !SIGN;
    let narrow = if size > INFINITY {
        0x7e00 | size >> 13 & 0x3ff
    } else if size < REBIAS + (1 << 23) {
        // The last place of 0.5 is that of a denormal half, so the sum does the rounding.
        (f32::from_bits(size) + 0.5).to_bits() - 0.5f32.to_bits()
    } else {
        ((size - REBIAS + 0xfff + (size >> 13 & 1)) >> 13).min(0x7c00)
    };
    narrow | (float & SIGN) >> 16
}
