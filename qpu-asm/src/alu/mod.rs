//! The chip's arithmetic on one lane. Floats are passed as their bits.
//!
//! The functions are written without branches where that matters, so that a loop over lanes vectorises.

mod float;
mod pack;
mod special;

pub use float::{fadd, fmax, fmin, fmul, fsub, ftoi, itof};
pub use pack::{pack, unpack};
pub use special::{SFU_ERROR_ULP, sfu};

use crate::{AddOp, MulOp};
use float::{INFINITY, SIGN, fadd_overflowing, magnitude, order};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flags {
    pub zero: bool,
    pub negative: bool,
    /// `None` where sources disagree or are silent.
    pub carry: Option<bool>,
}

impl Flags {
    fn new(result: u32, carry: Option<bool>) -> Flags {
        Flags { zero: result == 0, negative: result & SIGN != 0, carry }
    }
}

#[inline(always)]
fn bytewise(a: u32, b: u32, op: impl Fn(u32, u32) -> u32) -> u32 {
    let byte = |shift: u32| op(a >> shift & 255, b >> shift & 255) << shift;
    byte(0) | byte(8) | byte(16) | byte(24)
}

/// The add ALU's result. Where that is unknown it is the likeliest one; see [`add_alternative`].
#[inline(always)]
pub fn add(op: AddOp, a: u32, b: u32) -> u32 {
    match op {
        AddOp::FAdd => fadd(a, b),
        AddOp::FSub => fsub(a, b),
        AddOp::FMin => fmin(a, b),
        AddOp::FMax => fmax(a, b),
        AddOp::FMinAbs => magnitude(a).min(magnitude(b)),
        AddOp::FMaxAbs => magnitude(a).max(magnitude(b)),
        AddOp::FToI => ftoi(a),
        AddOp::IToF => itof(a),
        AddOp::Add => a.wrapping_add(b),
        AddOp::Sub => a.wrapping_sub(b),
        AddOp::Shr => a.wrapping_shr(b),
        AddOp::Asr => (a as i32).wrapping_shr(b) as u32,
        AddOp::Ror => a.rotate_right(b),
        AddOp::Shl => a.wrapping_shl(b),
        AddOp::Min => (a as i32).min(b as i32) as u32,
        AddOp::Max => (a as i32).max(b as i32) as u32,
        AddOp::And => a & b,
        AddOp::Or => a | b,
        AddOp::Xor => a ^ b,
        AddOp::Not => !a,
        AddOp::Clz => a.leading_zeros(),
        AddOp::V8AddSat => mul(MulOp::V8AddSat, a, b),
        AddOp::V8SubSat => mul(MulOp::V8SubSat, a, b),
    }
}

/// Like [`add`], but with the other plausible result where no recording settles it. The emulator gives this one under
/// odd seeds, and programs may count on neither.
#[inline(always)]
pub fn add_alternative(op: AddOp, a: u32, b: u32) -> u32 {
    match op {
        // Rounding toward zero would make an overflow the largest float.
        AddOp::FAdd | AddOp::FSub => {
            let (sum, overflows) = fadd_overflowing(a, if op == AddOp::FSub { b ^ SIGN } else { b });
            sum - u32::from(overflows)
        }
        AddOp::FToI if (a == 0x4f00_0000) | (magnitude(a) == INFINITY - 1) => SIGN,
        _ => add(op, a, b),
    }
}

#[inline(always)]
pub fn mul(op: MulOp, a: u32, b: u32) -> u32 {
    match op {
        MulOp::FMul => fmul(a, b),
        MulOp::Mul24 => (a & 0xff_ffff).wrapping_mul(b & 0xff_ffff),
        MulOp::V8Mul => bytewise(a, b, |a, b| (a * b + 127) / 255),
        MulOp::V8Min => bytewise(a, b, u32::min),
        MulOp::V8Max => bytewise(a, b, u32::max),
        MulOp::V8AddSat => bytewise(a, b, |a, b| (a + b).min(255)),
        MulOp::V8SubSat => bytewise(a, b, u32::saturating_sub),
    }
}

/// The carry flag that goes with the add ALU's `result`.
#[inline(always)]
pub fn add_carry(op: AddOp, a: u32, b: u32, result: u32) -> bool {
    let shifts = b & 31 != 0;
    match op {
        AddOp::FAdd | AddOp::FSub | AddOp::IToF => result as i32 > 0,
        AddOp::FMin | AddOp::FMax => order(a) > order(b),
        AddOp::FMinAbs | AddOp::FMaxAbs => magnitude(a) > magnitude(b),
        AddOp::Add => result < a,
        AddOp::Sub => a < b,
        AddOp::Shr | AddOp::Asr => shifts & (a.wrapping_shr(b.wrapping_sub(1)) & 1 != 0),
        AddOp::Shl => shifts & (a.wrapping_shr(b.wrapping_neg()) & 1 != 0),
        AddOp::Min | AddOp::Max => a as i32 > b as i32,
        _ => false,
    }
}

pub fn add_flags(op: AddOp, a: u32, b: u32) -> Flags {
    let result = add(op, a, b);
    Flags::new(result, Some(add_carry(op, a, b, result)))
}

/// No valid recording has the mul ALU's carry.
pub fn mul_flags(op: MulOp, a: u32, b: u32) -> Flags {
    Flags::new(mul(op, a, b), None)
}

/// The limit that [`pack`] saturates to, if the operation overflows. The chip picks it by the carry flag, which for a
/// subtraction gives the wrong one.
pub fn add_overflow(op: AddOp, a: u32, b: u32) -> Option<i32> {
    let (result, overflows) = match op {
        AddOp::Add => (a as i32).overflowing_add(b as i32),
        AddOp::Sub => (a as i32).overflowing_sub(b as i32),
        _ => return None,
    };
    overflows.then_some(if add_carry(op, a, b, result as u32) { i32::MIN } else { i32::MAX })
}
