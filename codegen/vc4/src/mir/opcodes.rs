//! Each ALU operation in the chip's own terms.

use quadrille_qpu_asm::{AddOp, MulOp, Unpack, alu};

use super::{Alu, Sfu};

pub trait Opcodes {
    /// Its opcode on the add ALU and on the mul ALU. A unary operation takes its input twice.
    fn opcodes(self) -> (Option<AddOp>, Option<MulOp>);
    fn unpack(self) -> Unpack;
    /// The result in one lane.
    fn evaluate(self, a: u32, b: u32) -> u32;
}

pub fn special_function(function: Sfu) -> quadrille_qpu_asm::Sfu {
    match function {
        Sfu::Recip => quadrille_qpu_asm::Sfu::Recip,
        Sfu::Rsqrt => quadrille_qpu_asm::Sfu::Rsqrt,
        Sfu::Exp2 => quadrille_qpu_asm::Sfu::Exp2,
        Sfu::Log2 => quadrille_qpu_asm::Sfu::Log2,
    }
}

impl Opcodes for Alu {
    fn opcodes(self) -> (Option<AddOp>, Option<MulOp>) {
        let add = |op| (Some(op), None);
        let mul = |op| (None, Some(op));
        match self {
            Alu::Move | Alu::Byte(_) | Alu::Half(_) => (Some(AddOp::MOVE), Some(MulOp::MOVE)),
            Alu::FAdd => add(AddOp::FAdd),
            Alu::FSub => add(AddOp::FSub),
            Alu::FMul => mul(MulOp::FMul),
            Alu::FMin => add(AddOp::FMin),
            Alu::FMax => add(AddOp::FMax),
            Alu::FMinAbs => add(AddOp::FMinAbs),
            Alu::FMaxAbs => add(AddOp::FMaxAbs),
            Alu::FToI => add(AddOp::FToI),
            Alu::IToF => add(AddOp::IToF),
            Alu::Add => add(AddOp::Add),
            Alu::Sub => add(AddOp::Sub),
            Alu::Shr => add(AddOp::Shr),
            Alu::Asr => add(AddOp::Asr),
            Alu::Ror => add(AddOp::Ror),
            Alu::Shl => add(AddOp::Shl),
            Alu::Min => add(AddOp::Min),
            Alu::Max => add(AddOp::Max),
            Alu::And => add(AddOp::And),
            Alu::Or => add(AddOp::Or),
            Alu::Xor => add(AddOp::Xor),
            Alu::Not => add(AddOp::Not),
            Alu::Clz => add(AddOp::Clz),
            Alu::Mul24 => mul(MulOp::Mul24),
            Alu::V8Min => mul(MulOp::V8Min),
            Alu::V8Max => mul(MulOp::V8Max),
            Alu::V8AddSat => (Some(AddOp::V8AddSat), Some(MulOp::V8AddSat)),
            Alu::V8SubSat => (Some(AddOp::V8SubSat), Some(MulOp::V8SubSat)),
            Alu::AndBytes => (Some(AddOp::And), Some(MulOp::V8Min)),
            Alu::OrBytes => (Some(AddOp::Or), Some(MulOp::V8Max)),
            _ => (None, None),
        }
    }

    fn unpack(self) -> Unpack {
        match self {
            Alu::Byte(byte) => [Unpack::Byte0, Unpack::Byte1, Unpack::Byte2, Unpack::Byte3][usize::from(byte % 4)],
            Alu::Half(half) => [Unpack::Half0, Unpack::Half1][usize::from(half % 2)],
            _ => Unpack::None,
        }
    }

    fn evaluate(self, a: u32, b: u32) -> u32 {
        let a = alu::unpack(self.unpack(), false, a);
        let b = if self.is_unary() { a } else { b };
        match self.opcodes() {
            (Some(op), _) => alu::add(op, a, b),
            (None, op) => op.map_or(a, |op| alu::mul(op, a, b)),
        }
    }
}
