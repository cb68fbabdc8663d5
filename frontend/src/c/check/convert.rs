//! Implicit conversions, casts and vector literals.

use quadrille_ir::{BinaryOp, Cast, Comparison, Op};

use super::Checker;
use crate::builtins::Primitive;
use crate::c::report::Checked;
use crate::c::tree::{ExprId, ExprKind};
use crate::c::types::{Qualified, Ty};

impl Checker<'_> {
    /// Whether each element of a number, or a pointer, is not zero.
    pub(super) fn nonzero(&mut self, value: ExprId) -> ExprId {
        let ty = self.ty(value);
        match self.program.exprs[value].kind {
            _ if ty.primitive() == Primitive::Bool => value,
            ExprKind::Op(Op::Cast(Cast::ZeroExtend | Cast::SignExtend), _, operands) if !ty.is_pointer() => {
                self.nonzero(self.program.list(operands)[0])
            }
            _ => {
                let zero = self.constant(ty, 0);
                let comparison = if ty.primitive().is_float() { Comparison::FNe } else { Comparison::Ne };
                self.op(Op::Compare(comparison), Ty::BOOL.with_width(ty.width()), &[value, zero])
            }
        }
    }

    /// Flips every bit.
    pub(super) fn invert(&mut self, value: ExprId) -> ExprId {
        let ones = self.constant(self.ty(value), u64::MAX);
        self.op(Op::Binary(BinaryOp::Xor), self.ty(value), &[value, ones])
    }

    /// The `bool` that a statement or scalar operator tests.
    pub fn condition(&mut self, expr: ExprId) -> Checked<ExprId> {
        let value = self.value(expr)?;
        match self.ty(value) {
            ty if ty.is_scalar_number() || ty.is_pointer() => Ok(self.nonzero(value)),
            ty => Err(self.error(format!("a condition must be a scalar, not `{}`", self.spell(ty)))),
        }
    }

    /// Converts each element of a number as C converts a scalar.
    pub(super) fn convert_elements(&mut self, value: ExprId, to: Primitive) -> ExprId {
        let value = if to == Primitive::Double { self.widened(value) } else { value };
        let from = self.ty(value).primitive();
        let ty = Ty::Basic(to, self.ty(value).width());
        let cast = match (from.is_float(), to.is_float()) {
            _ if from == to => return value,
            _ if to == Primitive::Bool => return self.nonzero(value),
            _ if from == Primitive::Half || to == Primitive::Half => return self.convert_half(value, to),
            _ if from.scalar() == to.scalar() => return self.retyped(value, ty),
            (false, true) if from == Primitive::Bool => {
                let number = self.convert_elements(value, Primitive::Int);
                return self.convert_elements(number, to);
            }
            (true, true) => Cast::FloatResize,
            (true, false) if to.is_signed() => Cast::FloatToSigned,
            (true, false) => Cast::FloatToUnsigned,
            (false, true) if from.is_signed() => Cast::SignedToFloat,
            (false, true) => Cast::UnsignedToFloat,
            (false, false) if to.scalar() < from.scalar() => Cast::Truncate,
            (false, false) if from.is_signed() => Cast::SignExtend,
            (false, false) => Cast::ZeroExtend,
        };
        self.op(Op::Cast(cast), ty, &[value])
    }

    /// Converts a number to a type of its width, or a scalar to a vector.
    pub(super) fn convert(&mut self, value: ExprId, to: Ty) -> ExprId {
        let value = self.convert_elements(value, to.primitive());
        match self.program.as_constant(value) {
            _ if self.ty(value) == to => value,
            Some(bits) => self.constant(to, bits),
            None => self.node(ExprKind::Splat(value), to, &[value], true),
        }
    }

    pub fn promote(&mut self, value: ExprId) -> ExprId {
        self.convert_if_number(value, promoted(self.ty(value)))
    }

    fn convert_if_number(&mut self, value: ExprId, to: Ty) -> ExprId {
        if to.is_number() { self.convert(value, to) } else { value }
    }

    pub(super) fn is_null(&self, value: ExprId) -> bool {
        let ty = self.ty(value);
        self.program.as_constant(value) == Some(0) && (ty.is_pointer() || ty.is_scalar_integer())
    }

    /// The conversions of a cast, if the types allow one.
    fn try_cast(&mut self, value: ExprId, to: Ty) -> Option<ExprId> {
        let from = self.ty(value);
        let size_t = self.program.types.size_t();
        Some(match (from, to) {
            _ if from == to => value,
            (Ty::BOOL, Ty::Basic(_, 2..)) if to.is_number() => {
                let all_ones = self.op(Op::Cast(Cast::SignExtend), Ty::INT, &[value]);
                self.convert(all_ones, to)
            }
            _ if from.is_scalar_number() && to.is_number() => self.convert(value, to),
            (_, Ty::Pointer(_) | Ty::Basic(Primitive::Event, _)) if self.is_null(value) => self.constant(to, 0),
            (_, Ty::Basic(Primitive::Sampler, _)) if from.is_scalar_integer() => {
                let bits = self.convert(value, Ty::UINT);
                self.retyped(bits, to)
            }
            (Ty::Pointer(_), Ty::Pointer(_)) => self.convert_pointer(value, to)?,
            (Ty::Pointer(_), Ty::BOOL) => self.nonzero(value),
            (Ty::Pointer(_), _) if to.is_scalar_integer() => {
                let address = self.op(Op::Cast(Cast::Bits), size_t, &[value]);
                self.convert(address, to)
            }
            (_, Ty::Pointer(_)) if from.is_scalar_integer() => {
                let address = self.convert(value, size_t);
                self.op(Op::Cast(Cast::Bits), to, &[address])
            }
            _ => return None,
        })
    }

    fn convert_or_explain(&mut self, value: ExprId, to: Ty) -> Checked<ExprId> {
        self.try_cast(value, to).ok_or_else(|| {
            let (from, name) = (self.ty(value), self.spell(to));
            let advice = match to {
                Ty::Pointer(_) if from.is_pointer() => ": a pointer cannot change its address space".into(),
                _ if from.is_vector() && from.width() == to.width() => format!(": use `convert_{name}` or `as_{name}`"),
                _ => String::new(),
            };
            self.error(format!("cannot convert `{}` to `{name}`{advice}", self.spell(from)))
        })
    }

    pub fn cast(&mut self, expr: ExprId, to: Ty) -> Checked<ExprId> {
        if to == Ty::VOID {
            let nothing = self.constant(Ty::VOID, 0);
            return self.sequence(expr, nothing);
        }
        let value = self.value(expr)?;
        self.convert_or_explain(value, to).map(|converted| self.settled(converted))
    }

    /// Converts as assignment does.
    pub fn coerce(&mut self, expr: ExprId, to: Ty) -> Checked<ExprId> {
        let value = self.value(expr)?;
        let from = self.ty(value);
        let converted = self.convert_or_explain(value, to)?;
        let doubt = match (self.program.types.pointee(from), self.program.types.pointee(to)) {
            _ if self.is_null(value) || to == Ty::BOOL => None,
            (Some(from), Some(to)) if from.qualifiers.is_generic && !to.qualifiers.is_generic => Some("needs a cast"),
            (Some(from), Some(to)) if !to.qualifiers.includes(from.qualifiers) => Some("drops a qualifier"),
            (Some(from), Some(to)) if !self.are_alike(from, to) => Some("changes the type that is pointed to"),
            (Some(_), None) | (None, Some(_)) => Some("needs a cast"),
            _ => None,
        };
        if let Some(doubt) = doubt {
            self.report.warning(self.at, format!("converting `{}` to `{}` {doubt}", self.spell(from), self.spell(to)));
        }
        Ok(converted)
    }

    pub(super) fn differ_in_sign(&self, a: Ty, b: Ty) -> bool {
        a.primitive().is_integer() && b.primitive().is_integer() && self.program.types.ir(a) == self.program.types.ir(b)
    }

    /// Whether pointers to these mix without a warning.
    fn are_alike(&self, a: Qualified, b: Qualified) -> bool {
        let element = |it: Qualified| self.program.types.as_array(it.ty).map(|array| array.element);
        let same_but_for_sign = self.differ_in_sign(a.ty, b.ty);
        a.ty == b.ty
            || [a.ty, b.ty].contains(&Ty::VOID)
            || same_but_for_sign
            || element(a).is_some() && element(a) == element(b)
    }

    /// `as_T`.
    pub(super) fn reinterpret(&mut self, value: ExprId, to: Ty) -> Checked<ExprId> {
        let value = if self.program.types.bytes(to) == 8 { self.widened(value) } else { value };
        let from = self.ty(value);
        let is_plain = |ty: Ty| ty.is_number() && ty != Ty::BOOL || ty.is_pointer() && ty.width() == 1;
        let types = &self.program.types;
        if !is_plain(from) || !is_plain(to) || types.bytes(from) != types.bytes(to) {
            let (from, to) = (self.spell(from), self.spell(to));
            return Err(self.error(format!("cannot reinterpret `{from}` as `{to}`: they must be numbers of one size")));
        }
        Ok(match (from.width(), to.width()) {
            _ if types.ir(from) == types.ir(to) => self.retyped(value, to),
            _ if from.is_pointer() || to.is_pointer() => {
                let size_t = types.size_t();
                let bits = if from.is_pointer() { self.cast(value, size_t) } else { self.reinterpret(value, size_t) }?;
                if to.is_pointer() { self.cast(bits, to) } else { self.reinterpret(bits, to) }?
            }
            (3, 3) => self.op(Op::Cast(Cast::Bits), to, &[value]),
            (3, _) => {
                let padded = self.pick(value, &[0, 1, 2, 3]);
                self.reinterpret(padded, to)?
            }
            (_, 3) => {
                let padded = self.reinterpret(value, to.with_width(4))?;
                self.pick(padded, &[0, 1, 2])
            }
            _ => self.op(Op::Cast(Cast::Bits), to, &[value]),
        })
    }

    /// `(float4)(a, b)`. In braces, missing elements are zero instead.
    pub fn vector(&mut self, ty: Ty, parts: &[ExprId], is_braced: bool) -> Checked<ExprId> {
        let at = self.at;
        if let [only] = *parts
            && (!is_braced && !self.ty(only).is_vector() || self.ty(only).width() == ty.width())
        {
            return self.cast(only, ty);
        }
        let mut values = Vec::with_capacity(parts.len());
        for &part in parts {
            let value = self.at(self.program.exprs[part].at).value(part)?;
            values.push(self.coerce(value, ty.with_width(self.ty(value).width()))?);
        }
        self.at = at;
        let given: usize = values.iter().map(|&value| usize::from(self.ty(value).width())).sum();
        if given > ty.width().into() || !is_braced && given < ty.width().into() {
            return Err(self.error(format!("`{}` needs {} elements, not {given}", self.spell(ty), ty.width())));
        }
        let zero = self.constant(ty.with_width(1), 0);
        values.extend((given..ty.width().into()).map(|_| zero));
        let list = self.program.add_list(&values);
        Ok(self.node(ExprKind::Vector(list), ty, &values, true))
    }
}

/// The integer promotions, which leave vectors alone.
pub fn promoted(ty: Ty) -> Ty {
    if ty.is_scalar_integer() && ty.primitive() < Primitive::Int { Ty::INT } else { ty }
}
