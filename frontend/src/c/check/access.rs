//! Places: variables, members, elements and swizzles, and reading and writing them.

use quadrille_ir::{BinaryOp, Flags, Op, Space};
use smallvec::SmallVec;

use super::Checker;
use crate::builtins::Primitive;
use crate::c::report::Checked;
use crate::c::token::{Name, word};
use crate::c::tree::{BodyId, Category, Expr, ExprId, ExprKind, Picks, VariableId};
use crate::c::types::{Qualified, Qualifiers, Ty, VECTOR_WIDTHS};

impl Checker<'_> {
    fn place(&mut self, kind: ExprKind, ty: Qualified, operands: &[ExprId], is_harmless: bool) -> ExprId {
        let place = self.node(kind, ty.ty, operands, is_harmless && !ty.qualifiers.is_volatile);
        self.program.exprs[place].category = Category::Place;
        self.program.exprs[place].qualifiers = ty.qualifiers;
        place
    }

    pub fn variable(&mut self, id: VariableId) -> ExprId {
        let ty = self.program.variables[id].ty;
        self.place(ExprKind::Variable(id), ty, &[], ty.qualifiers.space() == Space::Private)
    }

    /// A compound literal, all of which was built since `tallest` was reset.
    pub fn literal(&mut self, id: VariableId, body: BodyId) -> ExprId {
        let literal = self.place(ExprKind::Literal(id, body), self.program.variables[id].ty, &[], false);
        self.stack_on(literal, self.tallest);
        literal
    }

    /// Reads a place, or takes the address of an array.
    pub fn value(&mut self, expr: ExprId) -> Checked<ExprId> {
        let Expr { kind, ty, category, qualifiers, at, .. } = self.program.exprs[expr];
        if category == Category::Value {
            return Ok(expr);
        }
        let outer = std::mem::replace(&mut self.at, at);
        let value = match (kind, ty) {
            (ExprKind::Variable(id), _) if let Some(bits) = self.program.variables[id].value => self.constant(ty, bits),
            (_, Ty::Array(id)) => {
                self.pointer_to(expr, Qualified { ty: self.program.types.arrays[id].element, qualifiers })
            }
            _ => {
                self.layout(ty)?;
                self.node(ExprKind::Load(expr), ty, &[expr], true)
            }
        };
        self.at = outer;
        Ok(value)
    }

    /// Notes that the variable that holds a place may change.
    fn unfix(&mut self, mut place: ExprId) {
        loop {
            match self.program.exprs[place].kind {
                ExprKind::Part { base, .. } | ExprKind::Swizzle(base, _) => place = base,
                ExprKind::Variable(id) | ExprKind::Literal(id, _) => {
                    return self.program.variables[id].is_fixed = false;
                }
                _ => return,
            }
        }
    }

    fn pointer_to(&mut self, place: ExprId, pointee: Qualified) -> ExprId {
        let ty = self.program.types.pointer_to(pointee);
        self.unfix(place);
        match self.program.exprs[place].kind {
            ExprKind::Deref(pointer) => self.retyped(pointer, ty),
            _ => self.node(ExprKind::Address(place), ty, &[place], true),
        }
    }

    pub fn address_of(&mut self, expr: ExprId) -> Checked<ExprId> {
        let place = self.program.exprs[expr];
        match place.kind {
            ExprKind::Swizzle(..) => Err(self.error("cannot take the address of a vector's element")),
            _ if place.ty.is_image() => Err(self.error("cannot take the address of an image")),
            _ if place.category != Category::Place => Err(self.error("cannot take the address of a temporary value")),
            _ => Ok(self.pointer_to(expr, place.qualified())),
        }
    }

    pub fn deref(&mut self, expr: ExprId) -> Checked<ExprId> {
        // A pointer would forget that an array in a packed struct is misaligned.
        if matches!(self.ty(expr), Ty::Array(_)) {
            let first = self.constant(Ty::INT, 0);
            return self.subscript(expr, first);
        }
        let pointer = self.value(expr)?;
        match self.program.types.pointee(self.ty(pointer)) {
            Some(pointee) => {
                let pointer = self.marked_if_generic(pointer);
                Ok(self.place(ExprKind::Deref(pointer), pointee, &[pointer], false))
            }
            None => Err(self.error(format!("`{}` is not a pointer", self.spell(self.ty(pointer))))),
        }
    }

    /// The bytes that a pointer to this type moves by.
    pub(super) fn stride(&mut self, element: Ty) -> Checked<u32> {
        if element == Ty::VOID { Ok(1) } else { Ok(self.layout(element)?.bytes) }
    }

    /// The byte offset of the element with this index, which is an integer value.
    pub(super) fn offset(&mut self, index: ExprId, stride: u32, is_backward: bool) -> ExprId {
        let mut flags = Flags::empty();
        flags.set(Flags::NO_SIGNED_WRAP, self.ty(index).primitive().is_signed());
        let ty = self.program.types.ptrdiff_t();
        let index = self.convert(index, ty);
        if stride == 1 && !is_backward {
            return index;
        }
        let scale = self.constant(ty, if is_backward { u64::from(stride).wrapping_neg() } else { stride.into() });
        self.op_with(Op::Binary(BinaryOp::Mul), flags, ty, &[index, scale])
    }

    fn part(&mut self, base: ExprId, ty: Qualified, offset: ExprId, stride: u32) -> ExprId {
        let whole = self.program.exprs[base];
        let Qualifiers { space, is_generic, .. } = whole.qualifiers;
        let qualifiers = Qualifiers { space, is_generic, ..ty.qualifiers.joined(whole.qualifiers) };
        let bytes = self.program.types.bytes(whole.ty);
        let is_inside = self.program.as_constant(offset).is_some_and(|offset| offset < bytes.into());
        let kind = ExprKind::Part { base, offset, stride };
        let part = self.place(kind, Qualified { qualifiers, ..ty }, &[base, offset], is_inside);
        if whole.category != Category::Place {
            self.program.exprs[part].category = Category::Temporary;
        }
        part
    }

    pub fn subscript(&mut self, mut base: ExprId, mut index: ExprId) -> Checked<ExprId> {
        if self.ty(base).is_scalar_integer() && !self.ty(index).is_number() {
            std::mem::swap(&mut base, &mut index);
        }
        let index = self.value(index)?;
        if !self.ty(index).is_scalar_integer() {
            return Err(self.error(format!("an index must be an integer, not `{}`", self.spell(self.ty(index)))));
        }
        let element = match (self.ty(base), self.program.as_constant(index)) {
            (Ty::Pointer(_), _) => {
                let pointer = self.binary(word::PLUS, base, index)?;
                return self.deref(pointer);
            }
            (Ty::Array(id), _) => self.program.types.arrays[id].element,
            (Ty::Basic(_, width @ 2..), Some(index)) if index < width.into() => {
                return Ok(self.pick(base, &[index as u8]));
            }
            (ty, _) if ty.is_vector() => ty.with_width(1),
            (ty, _) => return Err(self.error(format!("`{}` is not an array, pointer or vector", self.spell(ty)))),
        };
        if matches!(self.program.exprs[base].kind, ExprKind::Swizzle(..)) {
            base = self.value(base)?;
        }
        let stride = self.stride(element)?;
        let offset = self.offset(index, stride, false);
        Ok(self.part(base, element.into(), offset, stride))
    }

    pub fn member(&mut self, mut base: ExprId, name: Name) -> Checked<ExprId> {
        loop {
            let ty = self.ty(base);
            let found = match ty {
                Ty::Basic(_, width @ 2..) => match swizzle(self.names.bytes(name), width) {
                    Some(elements) => return Ok(self.pick(base, &elements)),
                    None => None,
                },
                Ty::Record(id) => {
                    self.layout(ty)?;
                    let record = &self.program.types.records[id];
                    record.by_name.get(&name).map(|&index| record.fields[index])
                }
                _ => None,
            };
            let Some(field) = found else {
                let advice = if ty.is_pointer() { ": use `->` on a pointer" } else { "" };
                let name = self.names.text(name);
                return Err(self.error(format!("`{}` has no member `{name}`{advice}", self.spell(ty))));
            };
            let offset = self.constant(self.program.types.ptrdiff_t(), field.offset.into());
            base = self.part(base, field.ty, offset, field.offset);
            if field.name.is_some() {
                return Ok(base);
            }
        }
    }

    /// These elements of a vector value or place.
    pub(super) fn pick(&mut self, vector: ExprId, elements: &[u8]) -> ExprId {
        let whole = self.program.exprs[vector];
        let ty = whole.ty.with_width(elements.len() as u8);
        let (base, picks): (_, Picks) = match whole.kind {
            ExprKind::Const(bits) => return self.constant(ty, bits),
            ExprKind::Swizzle(base, inner) => {
                (base, elements.iter().map(|&it| if it < whole.ty.width() { inner.get(it) } else { 15 }).collect())
            }
            _ => (vector, elements.iter().copied().collect()),
        };
        let picked = self.node(ExprKind::Swizzle(base, picks), ty, &[base], true);
        self.program.exprs[picked].category = whole.category;
        self.program.exprs[picked].qualifiers = whole.qualifiers;
        picked
    }

    fn prepare_write(&mut self, expr: ExprId) -> Checked<Ty> {
        let Expr { kind, ty, category, qualifiers, .. } = self.program.exprs[expr];
        let repeats = |picks: Picks| (0..ty.width()).any(|a| (0..a).any(|b| picks.get(a) == picks.get(b)));
        let obstacle = match kind {
            _ if category != Category::Place => "a temporary value",
            _ if qualifiers.space == Some(Space::Constant) => "constant memory",
            _ if qualifiers.is_const => "something `const`",
            _ if matches!(ty, Ty::Array(_)) => "an array",
            _ if ty.is_image() => "an image",
            ExprKind::Swizzle(_, picks) if repeats(picks) => "a swizzle that repeats an element",
            _ => {
                self.unfix(expr);
                return self.layout(ty).map(|_| ty);
            }
        };
        Err(self.error(format!("cannot assign to {obstacle}")))
    }

    pub fn assign(&mut self, place: ExprId, expr: ExprId) -> Checked<ExprId> {
        let ty = self.prepare_write(place)?;
        let value = self.coerce(expr, ty)?;
        Ok(self.node(ExprKind::Assign(place, value), ty, &[place, value], false))
    }

    /// `place op= operand`. The operand comes first, because a call in it may change the place.
    pub fn update(&mut self, operator: Name, place: ExprId, operand: ExprId, is_postfix: bool) -> Checked<ExprId> {
        let ty = self.prepare_write(place)?;
        let operand = self.value(operand)?;
        let operand = if ty.primitive() == Primitive::Double { self.widened(operand) } else { operand };
        let build = |this: &mut Self, operand| {
            let old = this.node(ExprKind::Bound(place), ty, &[], true);
            let new = this.binary(operator, old, operand)?;
            let value = this.coerce(new, ty)?;
            Ok(this.node(ExprKind::Update { place, value, is_postfix }, ty, &[place, value], false))
        };
        if self.program.exprs[operand].is_harmless { build(self, operand) } else { self.sharing(operand, build) }
    }
}

/// The elements that a name such as `xy`, `s3f` or `hi` picks from a vector of this width.
fn swizzle(name: &[u8], width: u8) -> Option<SmallVec<[u8; 16]>> {
    let half = width.div_ceil(2);
    let letters = |set: &[u8; 4]| name.iter().map(|it| Some(set.iter().position(|of| of == it)? as u8)).collect();
    let elements: Option<SmallVec<_>> = match name {
        b"lo" => return Some((0..half).collect()),
        b"hi" => return Some((half..2 * half).collect()),
        b"even" => return Some((0..half).map(|index| 2 * index).collect()),
        b"odd" => return Some((0..half).map(|index| 2 * index + 1).collect()),
        [b's' | b'S', digits @ ..] => digits.iter().map(|&it| Some(char::from(it).to_digit(16)? as u8)).collect(),
        [b'r' | b'g' | b'b' | b'a', ..] => letters(b"rgba"),
        _ => letters(b"xyzw"),
    };
    let is_width = |count| count == 1 || VECTOR_WIDTHS.iter().any(|&it| usize::from(it) == count);
    elements.filter(|elements| is_width(elements.len()) && elements.iter().all(|&element| element < width))
}
