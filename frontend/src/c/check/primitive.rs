//! The `__ir_` functions, through which the builtin library reaches IR operations.

use quadrille_ir::{AtomicOp, BinaryOp, Cast, Fence, Flags, Op, Query, Space, SubGroupOp, TargetFact, UnaryOp};

use super::operator::number_class;
use super::{Argument, Checker};
use crate::builtins::{BuiltinType, Primitive};
use crate::c::report::Checked;
use crate::c::token::Name;
use crate::c::tree::{ExprId, ExprKind};
use crate::c::types::{Qualified, Ty};

/// The operation on operands of one type, by that type's class, and how many it takes.
fn arithmetic(name: &str, class: usize) -> Option<(Op, usize)> {
    use {BinaryOp::*, UnaryOp::*};
    let is_float = class == 0;
    let unary = match name {
        "mul_hi" if !is_float => return Some((Op::Binary([SMulHi, UMulHi][class - 1]), 2)),
        "rotate" if !is_float => return Some((Op::Binary(RotateLeft), 2)),
        "half_pair" if !is_float => return Some((Op::Binary(HalfPair), 2)),
        "half_mul" if !is_float => return Some((Op::Binary(HalfMul), 2)),
        "min" => return Some((Op::Binary([FMin, SMin, UMin][class]), 2)),
        "max" => return Some((Op::Binary([FMax, SMax, UMax][class]), 2)),
        "clz" if !is_float => Clz,
        "popcount" if !is_float => Popcount,
        _ if !is_float => return None,
        "fma" => return Some((Op::Fma, 3)),
        "fneg" => FNeg,
        "fabs" => FAbs,
        "sqrt" => Sqrt,
        "floor" => Floor,
        "ceil" => Ceil,
        "trunc" => Trunc,
        "rint" => Rint,
        "approx_recip" => ApproxRecip,
        "approx_rsqrt" => ApproxRsqrt,
        "approx_exp2" => ApproxExp2,
        "approx_log2" => ApproxLog2,
        "approx_sin" => ApproxSin,
        "approx_cos" => ApproxCos,
        _ => return None,
    };
    Some((Op::Unary(unary), 1))
}

fn atomic(name: &str, is_signed: bool) -> Option<AtomicOp> {
    Some(match name {
        "add" => AtomicOp::Add,
        "and" => AtomicOp::And,
        "or" => AtomicOp::Or,
        "xor" => AtomicOp::Xor,
        "min" if is_signed => AtomicOp::SMin,
        "min" => AtomicOp::UMin,
        "max" if is_signed => AtomicOp::SMax,
        "max" => AtomicOp::UMax,
        "exchange" => AtomicOp::Exchange,
        "compare_exchange" => AtomicOp::CompareExchange,
        _ => return None,
    })
}

fn query(name: &str) -> Option<Query> {
    Some(match name {
        "global_id" => Query::GlobalId,
        "local_id" => Query::LocalId,
        "group_id" => Query::GroupId,
        "global_size" => Query::GlobalSize,
        "local_size" => Query::LocalSize,
        "num_groups" => Query::NumGroups,
        "global_offset" => Query::GlobalOffset,
        _ => return None,
    })
}

/// With the types of its operands and of its result.
fn collective(name: &str) -> Option<(SubGroupOp, Ty, Ty)> {
    Some(match name {
        "active" => (SubGroupOp::Active, Ty::VOID, Ty::BOOL),
        "sub_group_barrier" => (SubGroupOp::Barrier, Ty::VOID, Ty::VOID),
        "ballot" => (SubGroupOp::Ballot, Ty::BOOL, Ty::UINT),
        "shuffle" => (SubGroupOp::Shuffle, Ty::UINT, Ty::UINT),
        "shuffle_by" => (SubGroupOp::ShuffleBy, Ty::UINT, Ty::UINT),
        "shuffle_xor" => (SubGroupOp::ShuffleXor, Ty::UINT, Ty::UINT),
        _ => return None,
    })
}

impl Checker<'_> {
    pub(super) fn call_primitive(&mut self, name: Name, arguments: &[Argument]) -> Checked<ExprId> {
        let text = self.names.text(name).into_owned();
        match &text["__ir_".len()..] {
            "work_dim" => Ok(self.op(Op::WorkDim, Ty::UINT, &[])),
            "ieee_float" => Ok(self.op(Op::Target(TargetFact::IeeeFloat), Ty::BOOL, &[])),
            "full_float_unit" => Ok(self.op(Op::Target(TargetFact::FullFloatUnit), Ty::BOOL, &[])),
            "half_unit" => Ok(self.op(Op::Target(TargetFact::HalfUnit), Ty::BOOL, &[])),
            "from_half" => {
                let [bits] = self.exactly(name, arguments)?;
                Ok(self.op(Op::Cast(Cast::FromHalf), Ty::of(Primitive::Float), &[bits]))
            }
            "relaxed_math" => Ok(self.op(Op::Target(TargetFact::RelaxedMath), Ty::BOOL, &[])),
            "full_profile" => Ok(self.op(Op::Target(TargetFact::FullProfile), Ty::BOOL, &[])),
            "ieee" => {
                let [value] = self.exactly(name, arguments)?;
                let is_single = self.ty(value).primitive() == Primitive::Float;
                if let (ExprKind::Op(op, ..), true) = (&mut self.program.exprs[value].kind, is_single) {
                    *op = op.ieee();
                }
                Ok(value)
            }
            "pixels" => {
                let [image] = self.exactly(name, arguments)?;
                let ty = BuiltinType::value(Primitive::UChar, 1).pointed_to_in(Space::Global);
                let ty = self.program.types.of_builtin(ty);
                Ok(self.retyped(image, ty))
            }
            "sampler_bits" => self.exactly(name, arguments).map(|[sampler]| self.retyped(sampler, Ty::UINT)),
            "convert" => self.convert_vector(name, arguments),
            "load" => {
                let (pointer, ty) = self.value_and_type(name, arguments)?;
                let (align, flags) = self.element_access(pointer, ty)?;
                Ok(self.op_with(Op::Load { align }, flags, ty, &[pointer]))
            }
            "store" => {
                let [pointer, value] = self.exactly(name, arguments)?;
                let (align, flags) = self.element_access(pointer, self.ty(value))?;
                Ok(self.op_with(Op::Store { align }, flags, Ty::VOID, &[pointer, value]))
            }
            short @ ("barrier" | "fence") => {
                let [spaces] = self.exactly(name, arguments)?;
                let spaces = Fence::from_bits_truncate(self.integer(spaces)? as u8) - Fence::CACHES;
                Ok(self.op(if short == "fence" { Op::Fence(spaces) } else { Op::Barrier(spaces) }, Ty::VOID, &[]))
            }
            short if let Some((op, operand, result)) = collective(short) => {
                let mut values = self.values(arguments)?;
                for value in &mut values {
                    *value = self.coerce(*value, operand)?;
                }
                Ok(self.op(Op::SubGroup(op), result, &values))
            }
            short if let Some(query) = query(short) => {
                let [dimension] = self.exactly(name, arguments)?;
                let dimension = self.integer(dimension)? as u8;
                Ok(self.op(Op::Query(query, dimension), self.program.types.size_t(), &[]))
            }
            short if let Some(short) = short.strip_prefix("atomic_") => {
                let mut values = self.values(arguments)?;
                let ty = self.accessed(values.first().copied())?.ty;
                let op = atomic(short, ty.primitive().is_signed()).ok_or_else(|| self.unknown_function(name))?;
                for value in &mut values[1..] {
                    *value = self.coerce(*value, ty)?;
                }
                Ok(self.op(Op::Atomic(op), ty, &values))
            }
            short => {
                let mut values = self.values(arguments)?;
                let ty = values.first().map_or(Ty::VOID, |&first| self.ty(first));
                let found = arithmetic(short, number_class(ty)).filter(|&(_, count)| count == values.len());
                let (op, _) = found.ok_or_else(|| self.error(format!("`{text}` does not take these arguments")))?;
                for value in &mut values {
                    *value = self.coerce(*value, ty)?;
                }
                Ok(self.op(op, ty, &values))
            }
        }
    }

    fn accessed(&mut self, pointer: Option<ExprId>) -> Checked<Qualified> {
        let pointee = pointer.and_then(|pointer| self.program.types.pointee(self.ty(pointer)));
        pointee.ok_or_else(|| self.error("the first argument must be a pointer"))
    }

    fn element_access(&mut self, pointer: ExprId, ty: Ty) -> Checked<(u16, Flags)> {
        let is_volatile = self.accessed(Some(pointer))?.qualifiers.is_volatile;
        Ok((self.layout(ty.with_width(1))?.align, if is_volatile { Flags::VOLATILE } else { Flags::empty() }))
    }
}
