//! The types that each operation takes and gives.

use super::{Checked, check_align};
use crate::{
    AtomicOp, BinaryOp, Cast, Comparison, Function, Inst, Module, Op, Scalar, Space, SubGroupOp, Type, UnaryOp,
};

pub(super) fn check(module: &Module, function: &Function, inst: &Inst, operands: &[Type]) -> Checked {
    if let Op::Load { align } | Op::Store { align } | Op::Copy { align, .. } | Op::Zero { align, .. } = inst.op {
        check_align(align)?;
    }
    if fits(module, function, inst.op, inst.ty, operands) {
        return Ok(());
    }
    let operands: Vec<_> = operands.iter().map(Type::to_string).collect();
    Err(format!("{:?} cannot take ({}) and give {}", inst.op, operands.join(", "), inst.ty))
}

fn fits(module: &Module, function: &Function, op: Op, ty: Type, operands: &[Type]) -> bool {
    let storable = |ty: Type| !matches!(ty.scalar, Scalar::Void | Scalar::Bool);
    let writable = |pointer: Type| pointer.space().is_some_and(|space| space != Space::Constant);
    let all = |rest: &[Type], ty: Type| rest.iter().all(|&operand| operand == ty);
    match (op, operands) {
        (Op::Unary(op), &[a]) => a == ty && unary_takes(op, ty.scalar),
        (Op::Binary(op), [_, _]) => all(operands, ty) && binary_takes(op, ty.scalar),
        (Op::Compare(op), &[a, b]) => a == b && ty == a.with_scalar(Scalar::Bool) && comparison_takes(op, a.scalar),
        (Op::Cast(Cast::Bits), &[a]) => {
            let keeps_space = a.space().zip(ty.space()).is_none_or(|(from, to)| from == to);
            storable(a) && storable(ty) && keeps_space && a.bytes(module.pointer_bits) == ty.bytes(module.pointer_bits)
        }
        (Op::Cast(cast), &[a]) => a.width == ty.width && cast_takes(cast, a.scalar, ty.scalar),
        (Op::Fma, [_, _, _]) => all(operands, ty) && ty.scalar.is_float(),
        (Op::Select, &[condition, a, b]) => {
            all(&[a, b], ty) && (condition == Type::BOOL || condition == ty.with_scalar(Scalar::Bool))
        }
        (Op::Build, _) => ty.is_vector() && operands.len() == ty.width.into() && all(operands, ty.element()),
        (Op::Extract(element), &[vector]) => vector.is_vector() && element < vector.width && ty == vector.element(),
        (Op::SlotAddr(slot), []) => function.slots.is_valid(slot) && ty == Type::ptr(Space::Private),
        (Op::GlobalAddr(global), []) => module.globals.get(global).is_some_and(|data| ty == Type::ptr(data.space)),
        (Op::PtrAdd, &[pointer, offset]) => pointer == ty && ty.space().is_some() && offset == module.size_type(),
        (Op::Load { .. }, &[pointer]) => pointer.space().is_some() && storable(ty),
        (Op::Store { .. }, &[pointer, value]) => ty == Type::VOID && writable(pointer) && storable(value),
        (Op::Copy { .. }, &[to, from]) => ty == Type::VOID && writable(to) && from.space().is_some(),
        (Op::Zero { .. }, &[pointer]) => ty == Type::VOID && writable(pointer),
        (Op::Atomic(op), [pointer, rest @ ..]) => {
            matches!(pointer.space(), Some(Space::Global | Space::Local))
                && rest.len() == if op == AtomicOp::CompareExchange { 2 } else { 1 }
                && ty == Type::I32
                && all(rest, ty)
        }
        (Op::Barrier(_) | Op::Fence(_) | Op::SubGroup(SubGroupOp::Barrier), []) => ty == Type::VOID,
        (Op::SubGroup(SubGroupOp::Ballot), [Type::BOOL, Type::BOOL]) => ty == Type::I32,
        (Op::SubGroup(SubGroupOp::Any), [Type::BOOL, Type::BOOL]) => ty == Type::BOOL,
        (Op::SubGroup(SubGroupOp::Shuffle | SubGroupOp::ShuffleBy | SubGroupOp::ShuffleXor), [_, _]) => {
            ty == Type::I32 && all(operands, ty)
        }
        (Op::Query(_, dimension), []) => dimension < 3 && ty == module.size_type(),
        (Op::WorkDim, []) => ty == Type::I32,
        (Op::Target(_) | Op::SubGroup(SubGroupOp::Active), []) => ty == Type::BOOL,
        (Op::Call(callee), _) => {
            module.functions.get(callee).is_some_and(|callee| callee.params == operands && callee.result == ty)
        }
        (Op::Map(callee), _) => module.functions.get(callee).is_some_and(|callee| {
            ty.is_vector()
                && callee.result == ty.element()
                && operands.iter().all(|operand| operand.width == ty.width)
                && operands.iter().map(|operand| operand.element()).eq(callee.params.iter().copied())
        }),
        (Op::Printf(format), _) => {
            module.formats.is_valid(format) && ty == Type::I32 && operands.iter().copied().all(storable)
        }
        _ => false,
    }
}

fn unary_takes(op: UnaryOp, scalar: Scalar) -> bool {
    use UnaryOp::*;
    match op {
        Clz | Popcount => scalar.is_int(),
        FNeg | FAbs | Sqrt | Floor | Ceil | Trunc | Rint => scalar.is_float(),
        ApproxRecip | ApproxRsqrt | ApproxExp2 | ApproxLog2 | ApproxSin | ApproxCos | IeeeSqrt => scalar == Scalar::F32,
    }
}

fn binary_takes(op: BinaryOp, scalar: Scalar) -> bool {
    use BinaryOp::*;
    match op {
        And | Or | Xor => scalar.is_int() || scalar == Scalar::Bool,
        FAdd | FSub | FMul | FDiv | FMin | FMax => scalar.is_float(),
        IeeeAdd | IeeeSub | IeeeMul | IeeeDiv => scalar == Scalar::F32,
        HalfPair | HalfMul => scalar == Scalar::I32,
        _ => scalar.is_int(),
    }
}

fn comparison_takes(comparison: Comparison, scalar: Scalar) -> bool {
    use Comparison::*;
    match comparison {
        Eq | Ne => !scalar.is_float(),
        ULt | ULe => scalar.is_int() || matches!(scalar, Scalar::Ptr(_)),
        SLt | SLe => scalar.is_int(),
        FEq | FNe | FLt | FLe => scalar.is_float(),
    }
}

fn cast_takes(cast: Cast, from: Scalar, to: Scalar) -> bool {
    let widens = from.bits(0) < to.bits(0);
    match cast {
        Cast::Truncate => from.is_int() && to.is_int() && from != to && !widens,
        Cast::ZeroExtend | Cast::SignExtend => (from.is_int() || from == Scalar::Bool) && to.is_int() && widens,
        Cast::SignedToFloat | Cast::UnsignedToFloat => from.is_int() && to.is_float(),
        Cast::IeeeFromSigned | Cast::IeeeFromUnsigned => from.is_int() && to == Scalar::F32,
        Cast::FloatToSigned | Cast::FloatToUnsigned => from.is_float() && to.is_int(),
        Cast::FloatResize => from.is_float() && to.is_float() && from != to,
        Cast::FromHalf => (from, to) == (Scalar::I16, Scalar::F32),
        Cast::Bits => unreachable!("the caller checks it, with the vector widths"),
    }
}
