//! Instructions that have a value, as expressions. Each has exactly its instruction's type.

use quadrille_ir::eval::{mask, signed};
use quadrille_ir::{BinaryOp, Cast, Comparison, Flags, Format, Inst, Op, Query, Scalar, Type, UnaryOp, Value};

use super::data;
use super::function::Writer;
use super::syntax::{Expression, scalar_name, signed_name};

impl Writer<'_> {
    pub(super) fn expression(&self, value: Value) -> Expression {
        let inst = &self.function.values[value];
        let args = || Vec::from_iter(inst.args.iter().map(|&arg| self.operand(arg)));
        match inst.op {
            Op::Const(bits) => self.constant(value, inst.ty, bits),
            Op::Undef => self.constant(value, inst.ty, 0),
            Op::Unary(op) => self.unary(op, inst),
            Op::Binary(op) => self.binary(op, inst),
            Op::Compare(comparison) => self.compare(comparison, inst.args[0], inst.args[1]),
            Op::Cast(cast) => self.cast(cast, value, inst.args[0]),
            Op::Fma => Expression::call("fma", &args()),
            Op::Select => {
                let [yes, no] = [1, 2].map(|arm| self.operand_as(inst.args[arm], value));
                self.narrowed(Expression::choice(&self.operand(inst.args[0]), &yes, &no), inst.ty)
            }
            Op::Build => Expression::vector(inst.ty, &args()),
            Op::Extract(element) => self.operand(inst.args[0]).element(element),
            Op::SlotAddr(slot) => Expression::atom(slot.to_string()),
            Op::GlobalAddr(global) => data::address(self.unit, global),
            Op::PtrAdd => self.pointer_sum(value, inst),
            Op::Load { align } => self.load(value, inst, align),
            Op::Atomic(op) => self.atomic(inst, op),
            Op::Query(query, axis) => Expression::atom(format!("{}({axis})", query_name(query))),
            Op::WorkDim => Expression::atom("get_work_dim()"),
            Op::Call(callee) => self.call(callee, inst),
            Op::Printf(format) => self.printf(format, inst),
            op => unreachable!("{op:?} is not an expression"),
        }
    }

    fn constant(&self, value: Value, ty: Type, bits: u64) -> Expression {
        let literal = Expression::literal(ty.scalar, bits);
        match ty.scalar {
            Scalar::Ptr(_) => literal.cast(&self.type_of(value)),
            _ if ty.is_vector() => Expression::vector(ty, &[literal]),
            _ => literal,
        }
    }

    pub(super) fn signed(&self, value: Value) -> Expression {
        let scalar = self.function.type_of(value).scalar;
        match self.function.as_constant(value).filter(|&bits| scalar == Scalar::I32 && bits < 1 << 31) {
            Some(bits) => Expression::atom(bits.to_string()),
            None if matches!(scalar, Scalar::Ptr(_)) => self.operand(value).cast("ptrdiff_t"),
            None => self.operand(value).cast(signed_name(scalar)),
        }
    }

    /// Undoes C's promotion of a narrow integer to `int`.
    fn narrowed(&self, expression: Expression, ty: Type) -> Expression {
        if matches!(ty, Type::I8 | Type::I16) { expression.cast(scalar_name(ty.scalar)) } else { expression }
    }

    fn unary(&self, op: UnaryOp, inst: &Inst) -> Expression {
        let (a, is_relaxed) = (self.operand(inst.args[0]), inst.flags.contains(Flags::RELAXED));
        let name = match op {
            UnaryOp::FNeg => return a.prefixed("-"),
            UnaryOp::ApproxRecip => return Expression::atom("1.0f").infix("/", &a),
            UnaryOp::Clz => "clz",
            UnaryOp::Popcount => "popcount",
            UnaryOp::FAbs => "fabs",
            UnaryOp::Sqrt | UnaryOp::IeeeSqrt => "sqrt",
            UnaryOp::Floor => "floor",
            UnaryOp::Ceil => "ceil",
            UnaryOp::Trunc => "trunc",
            UnaryOp::Rint => "rint",
            UnaryOp::ApproxRsqrt if is_relaxed => "native_rsqrt",
            UnaryOp::ApproxRsqrt => "rsqrt",
            UnaryOp::ApproxExp2 if is_relaxed => "native_exp2",
            UnaryOp::ApproxExp2 => "exp2",
            UnaryOp::ApproxLog2 => "native_log2",
            UnaryOp::ApproxSin => "native_sin",
            UnaryOp::ApproxCos => "native_cos",
        };
        Expression::call(name, &[a])
    }

    fn binary(&self, op: BinaryOp, inst: &Inst) -> Expression {
        use BinaryOp::*;
        let (scalar, bits) = (inst.ty.scalar, inst.ty.scalar.bits(0));
        let is_signed = matches!(op, SMulHi | SDiv | SRem | SMin | SMax | AShr);
        let [a, b] =
            [inst.args[0], inst.args[1]].map(|arg| if is_signed { self.signed(arg) } else { self.operand(arg) });
        let constant = self.function.as_constant(inst.args[1]);
        let count = || match constant {
            Some(count) => Expression::atom((count % u64::from(bits)).to_string()),
            None if bits < 32 => b.infix("&", &Expression::atom((bits - 1).to_string())),
            None => b.clone(),
        };
        let decrement =
            constant.map(|step| signed(step, bits).wrapping_neg()).filter(|step| (1..1 << 20).contains(step));
        let result = match (op, decrement) {
            (Xor, _) if scalar == Scalar::Bool && constant == Some(1) => return self.negation(inst.args[0]),
            (Xor, _) if scalar == Scalar::Bool => a.infix("!=", &b),
            (Add, Some(step)) if bits >= 32 => a.infix("-", &Expression::literal(scalar, step as u64)),
            (Add | FAdd | IeeeAdd, _) => a.infix("+", &b),
            (Sub | FSub | IeeeSub, _) => a.infix("-", &b),
            (Mul, _) if scalar == Scalar::I16 => a.cast("uint").infix("*", &b),
            (Mul | FMul | IeeeMul, _) => a.infix("*", &b),
            (FDiv | IeeeDiv, _) => a.infix("/", &b),
            (SDiv | UDiv, _) => a.infix("/", &self.divisor(inst, is_signed, b)),
            (SRem | URem, _) => a.infix("%", &self.divisor(inst, is_signed, b)),
            (And, _) => a.infix("&", &b),
            (Or, _) => a.infix("|", &b),
            (Xor, _) => a.infix("^", &b),
            (Shl, _) => a.infix("<<", &count()),
            (LShr | AShr, _) => a.infix(">>", &count()),
            (SMulHi | UMulHi, _) => Expression::call("mul_hi", &[a, b]),
            (HalfPair | HalfMul, _) => unreachable!("the target has no half unit"),
            (RotateLeft, _) => Expression::call("rotate", &[a, b]),
            (SMin | UMin, _) => Expression::call("min", &[a, b]),
            (SMax | UMax, _) => Expression::call("max", &[a, b]),
            (FMin, _) => Expression::call("fmin", &[a, b]),
            (FMax, _) => Expression::call("fmax", &[a, b]),
        };
        if is_signed { result.cast(scalar_name(scalar)) } else { self.narrowed(result, inst.ty) }
    }

    /// The divisor, or 1 where the result is unspecified: compilers take such a division for undefined.
    fn divisor(&self, inst: &Inst, is_signed: bool, divisor: Expression) -> Expression {
        let (scalar, bits) = (inst.ty.scalar, inst.ty.scalar.bits(0));
        if self.function.as_constant(inst.args[1]).is_some_and(|value| value != 0 && value != mask(bits)) {
            return divisor;
        }
        let is =
            |operand: usize, bits| self.operand(inst.args[operand]).infix("==", &Expression::literal(scalar, bits));
        let overflows = is(0, 1 << (bits - 1)).infix("&", &is(1, mask(bits)));
        let is_unspecified = if is_signed { is(1, 0).infix("|", &overflows) } else { is(1, 0) };
        Expression::choice(&is_unspecified, &Expression::atom("1"), &divisor)
    }

    pub(super) fn negation(&self, condition: Value) -> Expression {
        let inst = &self.function.values[condition];
        let (comparison, a, b) = match (inst.op, &inst.args[..]) {
            _ if !self.is_inlined(condition) => return self.operand(condition).prefixed("!"),
            (Op::Binary(BinaryOp::Xor), &[a, b]) if self.function.as_constant(b) == Some(1) => return self.operand(a),
            (Op::Compare(Comparison::Eq), &[a, b]) => (Comparison::Ne, a, b),
            (Op::Compare(Comparison::Ne), &[a, b]) => (Comparison::Eq, a, b),
            _ => return self.operand(condition).prefixed("!"),
        };
        self.compare(comparison, a, b)
    }

    fn compare(&self, comparison: Comparison, a: Value, b: Value) -> Expression {
        let [a, b] = [a, b].map(|value| match (comparison, self.function.type_of(value).scalar) {
            (Comparison::SLt | Comparison::SLe, _) => self.signed(value),
            (_, Scalar::Ptr(_)) => self.operand(value).cast("size_t"),
            _ => self.operand(value),
        });
        match comparison {
            Comparison::Eq | Comparison::FEq => a.infix("==", &b),
            Comparison::Ne | Comparison::FNe => a.infix("!=", &b),
            Comparison::SLt | Comparison::ULt | Comparison::FLt => a.infix("<", &b),
            Comparison::SLe | Comparison::ULe | Comparison::FLe => a.infix("<=", &b),
        }
    }

    fn cast(&self, cast: Cast, value: Value, source: Value) -> Expression {
        let (to, from) = (self.function.type_of(value), self.function.type_of(source));
        let (name, operand, address) = (self.type_of(value), self.operand(source), self.unit.module.size_type());
        match cast {
            Cast::SignExtend if from == Type::BOOL => operand.cast("int").prefixed("-").cast(&name),
            Cast::SignExtend | Cast::SignedToFloat => self.signed(source).cast(&name),
            Cast::FloatToSigned => operand.cast(signed_name(to.scalar)).cast(&name),
            Cast::Bits if to.space().is_some() && from.space().is_none() && from != address => {
                operand.reinterpreted(address).cast(&name)
            }
            Cast::Bits if from.space().is_some() && to.space().is_none() && to != address => {
                operand.cast("size_t").reinterpreted(to)
            }
            Cast::Bits if from.space().is_none() && to.space().is_none() => operand.reinterpreted(to),
            _ => operand.cast(&name),
        }
    }

    fn printf(&self, format: Format, inst: &Inst) -> Expression {
        let mut args = inst.args.iter().map(|&arg| self.string_literal(arg).unwrap_or_else(|| self.operand(arg)));
        let text = &self.unit.module.formats[format];
        let pointer = (text == quadrille_ir::printf::INDIRECT).then(|| args.next()).flatten();
        let format = pointer.map_or_else(|| Expression::string(text), |pointer| pointer.cast("constant char *"));
        Expression::call("printf", &Vec::from_iter([format].into_iter().chain(args))).cast("uint")
    }

    /// `%s` takes only literals.
    fn string_literal(&self, pointer: Value) -> Option<Expression> {
        let Op::GlobalAddr(global) = self.function.values[pointer].op else { return None };
        Some(Expression::string(self.unit.module.globals[global].contents.as_deref()?.strip_suffix(&[0])?))
    }
}

fn query_name(query: Query) -> &'static str {
    match query {
        Query::GlobalId => "get_global_id",
        Query::LocalId => "get_local_id",
        Query::GroupId => "get_group_id",
        Query::GlobalSize => "get_global_size",
        Query::LocalSize => "get_local_size",
        Query::NumGroups => "get_num_groups",
        Query::GlobalOffset => "get_global_offset",
    }
}
