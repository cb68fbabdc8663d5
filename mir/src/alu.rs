//! Arithmetic within a lane.

/// A chip has only some of these. Those with one input ignore the second. Floats round as the chip does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Alu {
    Move,
    FAdd,
    FSub,
    FMul,
    FMin,
    FMax,
    FMinAbs,
    FMaxAbs,
    Floor,
    Ceil,
    Trunc,
    Rint,
    FToI,
    FToU,
    IToF,
    UToF,
    Add,
    Sub,
    /// Counts are modulo 32.
    Shr,
    Asr,
    Ror,
    Shl,
    Min,
    Max,
    UMin,
    UMax,
    And,
    Or,
    Xor,
    Not,
    Clz,
    /// The low word of the product.
    Mul,
    /// The same for the low 24 bits of each input.
    Mul24,
    /// These four work on each unsigned byte.
    V8Min,
    V8Max,
    V8AddSat,
    V8SubSat,
    /// `And` where every byte of one input is 0 or 0xff, which a chip may have more ways to do.
    AndBytes,
    /// `Or` where, in every byte, one input is 0 or 0xff.
    OrBytes,
    /// Byte 0 to 3, zero-extended.
    Byte(u8),
    /// Half 0 or 1, sign-extended.
    Half(u8),
    /// The 16-bit float in the lower half, as a float.
    Widen,
    /// Two floats as the nearest 16-bit floats, the first in the lower half.
    Narrow,
    /// `FMul` on each half.
    HalfMul,
}

/// An approximation, as good as the chip's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sfu {
    Recip,
    Rsqrt,
    Exp2,
    Log2,
}

impl Sfu {
    pub const ALL: [Sfu; 4] = [Sfu::Recip, Sfu::Rsqrt, Sfu::Exp2, Sfu::Log2];
}

impl Alu {
    pub fn all() -> impl Iterator<Item = Alu> {
        use Alu::*;
        let plain = [
            Move, FAdd, FSub, FMul, FMin, FMax, FMinAbs, FMaxAbs, Floor, Ceil, Trunc, Rint, FToI, FToU, IToF, UToF,
            Add, Sub, Shr, Asr, Ror, Shl, Min, Max, UMin, UMax, And, Or, Xor, Not, Clz, Mul, Mul24, V8Min, V8Max,
            V8AddSat, V8SubSat, AndBytes, OrBytes, Widen, Narrow, HalfMul,
        ];
        plain.into_iter().chain((0..4).map(Byte)).chain((0..2).map(Half))
    }

    pub fn is_unary(self) -> bool {
        use Alu::*;
        matches!(
            self,
            Move | Floor | Ceil | Trunc | Rint | FToI | FToU | IToF | UToF | Not | Clz | Widen | Byte(_) | Half(_)
        )
    }

    pub fn reads_floats(self) -> bool {
        use Alu::*;
        matches!(self, FAdd | FSub | FMul | FMin | FMax | FMinAbs | FMaxAbs | Floor | Ceil | Trunc | Rint | FToI | FToU)
    }

    /// The result, unless it involves floats and so depends on the chip.
    pub fn exact(self, a: u32, b: u32) -> Option<u32> {
        use Alu::*;
        let bytewise = |each: fn(u8, u8) -> u8| {
            u32::from_le_bytes(std::array::from_fn(|index| each(a.to_le_bytes()[index], b.to_le_bytes()[index])))
        };
        Some(match self {
            Move => a,
            Add => a.wrapping_add(b),
            Sub => a.wrapping_sub(b),
            Shr => a.wrapping_shr(b),
            Asr => (a as i32).wrapping_shr(b) as u32,
            Ror => a.rotate_right(b),
            Shl => a.wrapping_shl(b),
            Min => (a as i32).min(b as i32) as u32,
            Max => (a as i32).max(b as i32) as u32,
            UMin => a.min(b),
            UMax => a.max(b),
            And | AndBytes => a & b,
            Or | OrBytes => a | b,
            Xor => a ^ b,
            Not => !a,
            Clz => a.leading_zeros(),
            Mul => a.wrapping_mul(b),
            Mul24 => (a & 0xff_ffff).wrapping_mul(b & 0xff_ffff),
            V8Min => bytewise(u8::min),
            V8Max => bytewise(u8::max),
            V8AddSat => bytewise(u8::saturating_add),
            V8SubSat => bytewise(u8::saturating_sub),
            Byte(index) => a.wrapping_shr(8 * u32::from(index)) & 0xff,
            Half(index) => a.wrapping_shr(16 * u32::from(index)) as i16 as u32,
            _ => return None,
        })
    }
}
