//! The QPU as the optimizer and the interpreter see it.

use quadrille_ir::{BinaryOp, Cast, FloatEnv, Op, Scalar, Type, UnaryOp};
use quadrille_qpu_asm::{Sfu, alu};

pub const FLOAT_ENV: FloatEnv = FloatEnv {
    is_ieee: false,
    has_full_unit: false,
    has_half_unit: false,
    add: alu::fadd,
    sub: alu::fsub,
    mul: alu::fmul,
    from_int,
    approximate,
    seed: 0,
};

/// Toward zero, as `itof` rounds: all but the top 24 bits are dropped.
fn from_int(value: i128) -> u32 {
    let size = value.unsigned_abs();
    let dropped = (u128::BITS - size.leading_zeros()).saturating_sub(f32::MANTISSA_DIGITS);
    ((size >> dropped << dropped) as f32).copysign(value as f32).to_bits()
}

fn approximate(op: UnaryOp, bits: u32, seed: u64) -> u32 {
    let function = match op {
        UnaryOp::ApproxRecip => Sfu::Recip,
        UnaryOp::ApproxRsqrt => Sfu::Rsqrt,
        UnaryOp::ApproxExp2 => Sfu::Exp2,
        UnaryOp::ApproxLog2 => Sfu::Log2,
        _ => return (FloatEnv::IEEE.approximate)(op, bits, seed),
    };
    alu::sfu(function, bits, seed)
}

/// Whether the back end lowers an operation itself. The builtin library has a routine for each of the others.
pub fn supports(op: Op, operand: Type, result: Type) -> bool {
    use UnaryOp::*;
    let is_double = operand.scalar == Scalar::F64;
    match op {
        Op::Binary(BinaryOp::HalfPair | BinaryOp::HalfMul) | Op::Cast(Cast::FromHalf) => false,
        Op::Unary(op) => matches!(op, Clz | FNeg | FAbs | ApproxRecip | ApproxRsqrt | ApproxExp2 | ApproxLog2),
        Op::Binary(BinaryOp::SDiv | BinaryOp::UDiv | BinaryOp::SRem | BinaryOp::URem) => false,
        Op::Binary(BinaryOp::FDiv | BinaryOp::IeeeDiv) | Op::Fma => false,
        Op::Binary(BinaryOp::SMulHi | BinaryOp::UMulHi) => operand.scalar != Scalar::I64,
        Op::Binary(_) | Op::Compare(_) => !is_double,
        Op::Cast(Cast::SignedToFloat) => (operand.scalar, result.scalar) == (Scalar::I32, Scalar::F32),
        Op::Cast(Cast::FloatToSigned) => (operand.scalar, result.scalar) == (Scalar::F32, Scalar::I32),
        Op::Cast(Cast::UnsignedToFloat | Cast::FloatToUnsigned | Cast::FloatResize) => false,
        Op::Cast(Cast::IeeeFromSigned | Cast::IeeeFromUnsigned) => false,
        _ => true,
    }
}
