//! Unary, binary and conditional operators.

use quadrille_ir::{BinaryOp, Cast, Comparison, Flags, Op, UnaryOp};

use super::Checker;
use super::convert::promoted;
use super::precision::Recipe;
use crate::builtins::Primitive;
use crate::c::report::{Checked, Reported};
use crate::c::token::{Name, word::*};
use crate::c::tree::{ExprId, ExprKind};
use crate::c::types::{Qualified, Ty};

impl Checker<'_> {
    fn misfit(&mut self, operator: Name, operands: &[ExprId]) -> Reported {
        let types: Vec<_> = operands.iter().map(|&it| format!("`{}`", self.spell(self.ty(it)))).collect();
        self.error(format!("cannot apply `{}` to {}", self.names.text(operator), types.join(" and ")))
    }

    /// What a comparison of this type yields: 1 in an `int`, or all ones in a vector.
    fn truth_value(&mut self, holds: ExprId, compared: Ty) -> ExprId {
        let ty = match compared.primitive() {
            _ if !compared.is_vector() => return self.convert(holds, Ty::INT),
            Primitive::Char | Primitive::UChar => Primitive::Char,
            Primitive::Short | Primitive::UShort | Primitive::Half => Primitive::Short,
            Primitive::Long | Primitive::ULong | Primitive::Double => Primitive::Long,
            _ => Primitive::Int,
        };
        self.op(Op::Cast(Cast::SignExtend), Ty::Basic(ty, compared.width()), &[holds])
    }

    pub fn unary(&mut self, operator: Name, operand: ExprId) -> Checked<ExprId> {
        let operand = self.value(operand)?;
        let ty = promoted(self.ty(operand));
        if operator == NOT && (ty.is_number() || ty.is_pointer()) {
            let nonzero = self.nonzero(operand);
            let zero = self.invert(nonzero);
            return Ok(self.truth_value(zero, ty));
        }
        let value = self.promote(operand);
        match operator {
            PLUS if ty.is_number() => Ok(value),
            MINUS if ty.primitive().is_float() => {
                let negated = self.op(Op::Unary(UnaryOp::FNeg), ty, &[value]);
                Ok(self.remember(negated, &[value], || Recipe::Unary(operator, value)))
            }
            MINUS if ty.is_number() => {
                let zero = self.constant(ty, 0);
                self.binary(MINUS, zero, value)
            }
            TILDE if ty.primitive().is_integer() => Ok(self.invert(value)),
            _ => Err(self.misfit(operator, &[operand])),
        }
    }

    /// The type that the usual arithmetic conversions give two numbers.
    fn common_type(&self, left: ExprId, right: ExprId) -> Option<Ty> {
        // A scalar may not outrank the elements, unless it is a constant of their kind.
        let widened = |scalar: ExprId, vector: Ty| {
            let (from, to) = (self.ty(scalar).primitive(), vector.primitive());
            let is_constant = self.program.as_constant(scalar).is_some();
            let rank = |primitive: Primitive| (primitive.is_float(), primitive.scalar());
            (rank(from) <= rank(to) || is_constant && from.is_float() == to.is_float()).then_some(vector)
        };
        let (a, b) = (self.ty(left), self.ty(right));
        match (a.is_vector(), b.is_vector()) {
            _ if !a.is_number() || !b.is_number() => None,
            (true, true) => (a == b).then_some(a),
            (true, false) => widened(right, a),
            (false, true) => widened(left, b),
            (false, false) => Some(Ty::of(a.primitive().max(b.primitive()).max(Primitive::Int))),
        }
    }

    pub fn binary(&mut self, operator: Name, left: ExprId, right: ExprId) -> Checked<ExprId> {
        let (left, right) = (self.value(left)?, self.value(right)?);
        let result = match operator {
            AND_AND | OR_OR => self.logical(operator == AND_AND, left, right),
            _ if self.ty(left).is_pointer() || self.ty(right).is_pointer() => {
                self.on_pointers(operator, left, right)?
            }
            SHIFT_LEFT | SHIFT_RIGHT => self.shift(operator, left, right),
            _ => self.common_type(left, right).and_then(|ty| {
                let (left, right) = (self.convert(left, ty), self.convert(right, ty));
                self.compare(operator, left, right).or_else(|| self.arithmetic(operator, left, right))
            }),
        };
        let result = result.ok_or_else(|| self.misfit(operator, &[left, right]))?;
        Ok(self.remember(result, &[left, right], || Recipe::Binary(operator, [left, right])))
    }

    /// On operands of one type. `None` if the operator is no comparison.
    fn compare(&mut self, operator: Name, left: ExprId, right: ExprId) -> Option<ExprId> {
        use Comparison::*;
        let ty = self.ty(left);
        let choices = match operator {
            EQUAL => [FEq, Eq, Eq],
            NOT_EQUAL => [FNe, Ne, Ne],
            LESS | GREATER => [FLt, SLt, ULt],
            LESS_EQUAL | GREATER_EQUAL => [FLe, SLe, ULe],
            _ => return None,
        };
        let operands = if matches!(operator, GREATER | GREATER_EQUAL) { [right, left] } else { [left, right] };
        let holds = self.op(Op::Compare(choices[number_class(ty)]), Ty::BOOL.with_width(ty.width()), &operands);
        Some(self.truth_value(holds, ty))
    }

    /// On numbers of one type.
    fn arithmetic(&mut self, operator: Name, left: ExprId, right: ExprId) -> Option<ExprId> {
        use BinaryOp::*;
        let ty = self.ty(left);
        let op = match operator {
            PLUS => [FAdd, Add, Add][number_class(ty)],
            MINUS => [FSub, Sub, Sub][number_class(ty)],
            STAR => [FMul, Mul, Mul][number_class(ty)],
            SLASH => [FDiv, SDiv, UDiv][number_class(ty)],
            _ if ty.primitive().is_float() => return None,
            PERCENT if ty.primitive().is_signed() => SRem,
            PERCENT => URem,
            AMPERSAND => And,
            PIPE => Or,
            _ => Xor,
        };
        let mut flags = Flags::empty();
        flags
            .set(Flags::NO_SIGNED_WRAP, matches!(op, Add | Sub | Mul) && ty.primitive().is_signed() && !ty.is_vector());
        if matches!(op, FAdd | FSub) && self.contracts {
            flags.set(Flags::CONTRACT, self.offer_to_fuse(left) | self.offer_to_fuse(right));
        }
        if matches!(op, SDiv | UDiv | SRem | URem) && self.program.as_constant(right) == Some(0) {
            self.report.warning(self.at, "division by zero gives an unspecified value");
        }
        Some(self.op_with(Op::Binary(op), flags, ty, &[left, right]))
    }

    /// Marks a product that is added within its own expression, which is all that `FP_CONTRACT` allows to fuse.
    fn offer_to_fuse(&mut self, mut addend: ExprId) -> bool {
        if let ExprKind::Bound(operand) = self.program.exprs[addend].kind {
            addend = operand;
        }
        let ExprKind::Op(Op::Binary(BinaryOp::FMul | BinaryOp::IeeeMul), flags, _) =
            &mut self.program.exprs[addend].kind
        else {
            return false;
        };
        flags.insert(Flags::CONTRACT);
        true
    }

    fn shift(&mut self, operator: Name, left: ExprId, right: ExprId) -> Option<ExprId> {
        let (ty, count) = (promoted(self.ty(left)), self.ty(right));
        if !ty.primitive().is_integer() || !count.primitive().is_integer() || ![1, ty.width()].contains(&count.width())
        {
            return None;
        }
        let op = match operator {
            SHIFT_LEFT => BinaryOp::Shl,
            _ if ty.primitive().is_signed() => BinaryOp::AShr,
            _ => BinaryOp::LShr,
        };
        let operands = [self.convert(left, ty), self.convert(right, ty)];
        Some(self.op(Op::Binary(op), ty, &operands))
    }

    fn logical(&mut self, is_and: bool, mut left: ExprId, mut right: ExprId) -> Option<ExprId> {
        let mut ty = Ty::INT;
        if self.ty(left).is_vector() || self.ty(right).is_vector() {
            ty = self.common_type(left, right)?;
            (left, right) = (self.convert(left, ty), self.convert(right, ty));
        } else if [left, right].iter().any(|&it| !self.ty(it).is_number() && !self.ty(it).is_pointer()) {
            return None;
        }
        let (left, right) = (self.nonzero(left), self.nonzero(right));
        let holds = match self.program.as_constant(left) {
            Some(known) if !ty.is_vector() && (known != 0) == is_and => right,
            Some(_) if !ty.is_vector() => left,
            _ if ty.is_vector() || self.program.exprs[right].is_harmless => {
                self.op(Op::Binary(if is_and { BinaryOp::And } else { BinaryOp::Or }), self.ty(left), &[left, right])
            }
            _ => self.node(ExprKind::ShortCircuit { is_and, left, right }, Ty::BOOL, &[left, right], false),
        };
        Some(self.truth_value(holds, ty))
    }

    /// With at least one pointer. `None` if the operator does not take these operands.
    fn on_pointers(&mut self, operator: Name, left: ExprId, right: ExprId) -> Checked<Option<ExprId>> {
        let (pointer, other) = if self.ty(left).is_pointer() { (left, right) } else { (right, left) };
        let pointee = |this: &Self, it| this.program.types.pointee(this.ty(it)).map_or(Ty::VOID, |it| it.ty);
        Ok(match operator {
            PLUS | MINUS if self.ty(other).is_scalar_integer() && (operator == PLUS || pointer == left) => {
                let stride = self.stride(pointee(self, pointer))?;
                let offset = self.offset(other, stride, operator == MINUS);
                Some(self.op(Op::PtrAdd, self.ty(pointer), &[pointer, offset]))
            }
            MINUS if self.ty(other).is_pointer() && pointee(self, left) == pointee(self, right) => {
                let stride = self.stride(pointee(self, left))?.max(1);
                let ty = self.program.types.ptrdiff_t();
                let common = self.common_pointer(left, right);
                let (left, right) = (self.cast(left, common)?, self.cast(right, common)?);
                let addresses = [self.cast(left, ty)?, self.cast(right, ty)?];
                let bytes = self.op(Op::Binary(BinaryOp::Sub), ty, &addresses);
                let (op, by) =
                    if stride.is_power_of_two() { (BinaryOp::AShr, stride.ilog2()) } else { (BinaryOp::SDiv, stride) };
                let by = self.constant(ty, by.into());
                Some(self.op(Op::Binary(op), ty, &[bytes, by]))
            }
            EQUAL | NOT_EQUAL | LESS | GREATER | LESS_EQUAL | GREATER_EQUAL => {
                let ty = self.common_pointer(left, right);
                let (left, right) = (self.coerce(left, ty)?, self.coerce(right, ty)?);
                self.compare(operator, left, right)
            }
            _ => None,
        })
    }

    /// The type that two operands meet in, if one is a pointer.
    fn common_pointer(&mut self, left: ExprId, right: ExprId) -> Ty {
        let types = &self.program.types;
        match (types.pointee(self.ty(left)), types.pointee(self.ty(right))) {
            (None, _) => self.ty(right),
            (_, None) => self.ty(left),
            _ if self.is_null(right) => self.ty(left),
            _ if self.is_null(left) => self.ty(right),
            (Some(a), Some(b)) => {
                let ty = if b.ty == Ty::VOID { b.ty } else { a.ty };
                let [outer, inner] = if b.qualifiers.is_generic { [b, a] } else { [a, b] };
                let mut qualifiers = outer.qualifiers.joined(inner.qualifiers);
                if a.qualifiers.align != b.qualifiers.align {
                    qualifiers.align = types.align(a).min(types.align(b));
                }
                self.program.types.pointer_to(Qualified { ty, qualifiers })
            }
        }
    }

    /// `condition ? first : second`, where GNU C may leave out `first`.
    pub fn conditional(&mut self, condition: ExprId, first: Option<ExprId>, second: ExprId) -> Checked<ExprId> {
        let condition = self.value(condition)?;
        let Some(first) = first else {
            return self.sharing(condition, |this, shared| this.conditional(shared, Some(shared), second));
        };
        let (first, second) = (self.value(first)?, self.value(second)?);
        if self.ty(condition).is_vector() {
            return self.select(condition, first, second);
        }
        let condition = self.condition(condition)?;
        let (a, b) = (self.ty(first), self.ty(second));
        let ty = match self.common_type(first, second) {
            Some(ty) => ty,
            None if a.is_pointer() || b.is_pointer() => self.common_pointer(first, second),
            None if a == b => a,
            None if a == Ty::VOID || b == Ty::VOID => Ty::VOID,
            None => return Err(self.misfit(QUESTION, &[first, second])),
        };
        let operands = [condition, self.cast(first, ty)?, self.cast(second, ty)?];
        let is_harmless = operands[1..].iter().all(|&arm| self.program.exprs[arm].is_harmless);
        let result = match self.program.as_constant(condition) {
            Some(holds) => operands[2 - holds as usize],
            None if is_harmless && ty != Ty::VOID && !ty.is_aggregate() => self.op(Op::Select, ty, &operands),
            None => self.node(ExprKind::Conditional(operands), ty, &operands, false),
        };
        Ok(self.remember(result, &[first, second], || Recipe::Conditional(condition, [first, second])))
    }

    /// A vector condition picks each element by its top bit.
    fn select(&mut self, mask: ExprId, first: ExprId, second: ExprId) -> Checked<ExprId> {
        let [first, second] =
            [first, second].map(|it| if self.bits(self.ty(mask)) == 64 { self.widened(it) } else { it });
        let (mask_type, a, b) = (self.ty(mask), self.ty(first), self.ty(second));
        let ty = match self.common_type(first, second) {
            // Scalars are not promoted here.
            Some(ty) if !ty.is_vector() => Ty::Basic(a.primitive().max(b.primitive()), mask_type.width()),
            Some(ty) => ty,
            None => return Err(self.misfit(QUESTION, &[first, second])),
        };
        let fits = ty.width() == mask_type.width() && self.bits(ty) == self.bits(mask_type);
        if !fits || !mask_type.primitive().is_integer() {
            let (mask, ty) = (self.spell(mask_type), self.spell(ty));
            return Err(self.error(format!("a condition of type `{mask}` cannot choose between values of `{ty}`")));
        }
        let chosen = match self.program.exprs[mask].kind {
            ExprKind::Op(Op::Cast(Cast::SignExtend), _, list)
                if self.bits(self.ty(self.program.list(list)[0])) == 1 =>
            {
                self.program.list(list)[0]
            }
            _ => {
                let zero = self.constant(mask_type, 0);
                self.op(Op::Compare(Comparison::SLt), Ty::BOOL.with_width(ty.width()), &[mask, zero])
            }
        };
        let operands = [chosen, self.convert(first, ty), self.convert(second, ty)];
        Ok(self.op(Op::Select, ty, &operands))
    }
}

/// 0 for floats, 1 for signed integers, and 2 for unsigned ones and pointers.
pub fn number_class(ty: Ty) -> usize {
    match ty.primitive() {
        primitive if primitive.is_float() => 0,
        primitive if primitive.is_signed() => 1,
        _ => 2,
    }
}
