//! A target's single-precision arithmetic.

use crate::{BinaryOp, Flags, Inst, Op, Scalar, UnaryOp};

/// How a target's hardware computes with `F32`, on bit patterns. The interpreter and the constant folder both obey it.
///
/// Every other float operation, and all of `F64`, is IEEE 754 to nearest. A target that lacks one replaces it with
/// a routine from the builtin library. Only those for a native `FDiv` and `Sqrt` approximate.
#[derive(Clone, Copy, Debug)]
pub struct FloatEnv {
    /// The value of [`TargetFact::IeeeFloat`](crate::TargetFact::IeeeFloat).
    pub is_ieee: bool,
    /// The value of [`TargetFact::FullFloatUnit`](crate::TargetFact::FullFloatUnit).
    pub has_full_unit: bool,
    /// The value of [`TargetFact::HalfUnit`](crate::TargetFact::HalfUnit).
    pub has_half_unit: bool,
    pub add: fn(u32, u32) -> u32,
    pub sub: fn(u32, u32) -> u32,
    pub mul: fn(u32, u32) -> u32,
    /// From an integer of any width and sign.
    pub from_int: fn(i128) -> u32,
    /// One of the `Approx` operations. Its last argument picks among the errors that the hardware may have.
    pub approximate: fn(UnaryOp, u32, u64) -> u32,
    /// Passed to `approximate`.
    pub seed: u64,
}

impl FloatEnv {
    pub const IEEE: Self = Self {
        is_ieee: true,
        has_full_unit: true,
        has_half_unit: false,
        add: |a, b| (f32::from_bits(a) + f32::from_bits(b)).to_bits(),
        sub: |a, b| (f32::from_bits(a) - f32::from_bits(b)).to_bits(),
        mul: |a, b| (f32::from_bits(a) * f32::from_bits(b)).to_bits(),
        from_int: |value| (value as f32).to_bits(),
        approximate: |op, bits, _| {
            let x = f64::from(f32::from_bits(bits));
            let exact = match op {
                UnaryOp::ApproxRsqrt => x.sqrt().recip(),
                UnaryOp::ApproxExp2 => x.exp2(),
                UnaryOp::ApproxLog2 => x.log2(),
                UnaryOp::ApproxSin => x.sin(),
                UnaryOp::ApproxCos => x.cos(),
                _ => x.recip(),
            };
            (exact as f32).to_bits()
        },
        seed: 0,
    };
}

impl Inst {
    /// Whether only running it on the target tells the bits of its result.
    pub(crate) fn is_approximate(&self, env: &FloatEnv) -> bool {
        use UnaryOp::*;
        match self.op {
            Op::Unary(ApproxRecip | ApproxRsqrt | ApproxExp2 | ApproxLog2 | ApproxSin | ApproxCos) => true,
            Op::Unary(Sqrt) | Op::Binary(BinaryOp::FDiv) => {
                self.ty.scalar == Scalar::F32 && (!env.is_ieee || self.flags.contains(Flags::RELAXED))
            }
            _ => false,
        }
    }
}
