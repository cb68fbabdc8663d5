//! V3D as the optimizer and the interpreter see it.

use quadrille_ir::{BinaryOp, Cast, FloatEnv, Op, Scalar, Type, UnaryOp};
use quadrille_qpu_asm::v3d::{self, alu};

pub const FLOAT_ENV: FloatEnv = FloatEnv { has_full_unit: false, has_half_unit: true, approximate, ..FloatEnv::IEEE };

/// The special function that computes an approximate operation. The chip's sine is too rough for relaxed math.
pub(super) fn special_function(op: UnaryOp) -> Option<v3d::Op> {
    Some(match op {
        UnaryOp::ApproxRecip => v3d::Op::Recip,
        UnaryOp::ApproxRsqrt => v3d::Op::Rsqrt,
        UnaryOp::ApproxExp2 => v3d::Op::Exp,
        UnaryOp::ApproxLog2 => v3d::Op::Log,
        _ => return None,
    })
}

fn approximate(op: UnaryOp, bits: u32, seed: u64) -> u32 {
    match special_function(op) {
        Some(function) => alu::special_function(function, bits, alu::Unknowns::of_seed(seed, true)),
        None => (FloatEnv::IEEE.approximate)(op, bits, seed),
    }
}

/// Whether the back end lowers an operation itself. The builtin library has a routine for each of the others.
pub fn supports(op: Op, operand: Type, result: Type) -> bool {
    use UnaryOp::*;
    let is_double = operand.scalar == Scalar::F64;
    let types = (operand.scalar, result.scalar);
    match op {
        Op::Unary(Floor | Ceil | Trunc | Rint) => !is_double,
        Op::Unary(op) => matches!(op, Clz | FNeg | FAbs) || special_function(op).is_some(),
        Op::Binary(BinaryOp::SDiv | BinaryOp::UDiv | BinaryOp::SRem | BinaryOp::URem) => false,
        Op::Binary(BinaryOp::FDiv | BinaryOp::IeeeDiv) | Op::Fma => false,
        Op::Binary(BinaryOp::SMulHi | BinaryOp::UMulHi) => operand.scalar != Scalar::I64,
        Op::Binary(_) | Op::Compare(_) => !is_double,
        Op::Cast(Cast::SignedToFloat | Cast::UnsignedToFloat) => types == (Scalar::I32, Scalar::F32),
        Op::Cast(Cast::FloatToSigned | Cast::FloatToUnsigned) => types == (Scalar::F32, Scalar::I32),
        Op::Cast(Cast::FloatResize | Cast::IeeeFromSigned | Cast::IeeeFromUnsigned) => false,
        _ => true,
    }
}
