//! Generic pointers: their conversions, their own builtins, and calls to builtins that take only named spaces.

use quadrille_ir::{Fence, Space};

use super::call::Values;
use super::{Argument, Checker};
use crate::c::report::Checked;
use crate::c::token::Name;
use crate::c::tree::{ExprId, ExprKind};
use crate::c::types::{Qualified, Qualifiers, Ty};
use crate::generic::{Marker, SPACES};

impl Checker<'_> {
    pub(super) fn is_generic(&self, ty: Ty) -> bool {
        self.program.types.pointee(ty).is_some_and(|pointee| pointee.qualifiers.is_generic)
    }

    fn marker(&mut self, marker: Marker, pointer: ExprId, ty: Ty) -> ExprId {
        self.node(ExprKind::Marker(marker, pointer), ty, &[pointer], true)
    }

    /// A pointer, ready for an access.
    pub(super) fn marked_if_generic(&mut self, pointer: ExprId) -> ExprId {
        if self.is_generic(self.ty(pointer)) {
            self.marker(Marker::Generic, pointer, self.ty(pointer))
        } else {
            pointer
        }
    }

    /// Converts between pointer types, if their spaces allow it.
    pub(super) fn convert_pointer(&mut self, pointer: ExprId, to: Ty) -> Option<ExprId> {
        let [from, onto] = [self.ty(pointer), to].map(|ty| self.program.types.pointee(ty).map(|it| it.qualifiers));
        let marker = match (from?.named_space(), onto?.named_space()) {
            (from, onto) if from == onto => return Some(self.retyped(pointer, to)),
            (Some(space), None) if space != Space::Constant => Marker::From(space),
            (None, Some(space)) if space != Space::Constant => Marker::To(space),
            _ => return None,
        };
        Some(self.marker(marker, pointer, to))
    }

    /// The type of a pointer to the same thing in a named space, or else in the generic one.
    pub(super) fn moved_to(&mut self, pointer: Ty, space: Option<Space>) -> Ty {
        let Qualified { ty, qualifiers } = self.program.types.pointee(pointer).unwrap_or(Ty::VOID.into());
        let named = Qualifiers { space, is_generic: false, ..qualifiers };
        self.program
            .types
            .pointer_to(Qualified { ty, qualifiers: if space.is_some() { named } else { named.generic() } })
    }

    /// `then` if a generic pointer points to this space.
    fn if_in(&mut self, space: Space, pointer: ExprId, then: ExprId, otherwise: ExprId) -> ExprId {
        let operands = [self.marker(Marker::Is(space), pointer, Ty::BOOL), then, otherwise];
        self.node(ExprKind::Conditional(operands), self.ty(then), &operands, false)
    }

    /// `to_global`, `to_local`, `to_private` and `get_fence`. `None` for any other name.
    pub(super) fn call_generic(&mut self, name: Name, arguments: &[Argument]) -> Option<Checked<ExprId>> {
        let space = match self.names.bytes(name) {
            _ if !self.has_generic => return None,
            b"to_global" => Some(Space::Global),
            b"to_local" => Some(Space::Local),
            b"to_private" => Some(Space::Private),
            b"get_fence" => None,
            _ => return None,
        };
        Some(self.exactly(name, arguments).and_then(|[pointer]| {
            let generic = self.moved_to(self.ty(pointer), None);
            let pointer = self.coerce(pointer, generic)?;
            self.sharing(pointer, |this, pointer| {
                let Some(space) = space else {
                    let [local, global] =
                        [Fence::LOCAL, Fence::GLOBAL].map(|it| this.constant(Ty::UINT, it.bits().into()));
                    return Ok(this.if_in(Space::Local, pointer, local, global));
                };
                let ty = this.moved_to(generic, Some(space));
                let (found, null) = (this.marker(Marker::To(space), pointer, ty), this.constant(ty, 0));
                Ok(this.if_in(space, pointer, found, null))
            })
        }))
    }

    /// Evaluates the arguments from `first` on once, and calls the overload for wherever the generic ones point.
    pub(super) fn call_in_any_space(&mut self, name: Name, mut values: Values, first: usize) -> Checked<ExprId> {
        if let Some(&value) = values.get(first) {
            return self.sharing(value, |this, shared| {
                values[first] = shared;
                this.call_in_any_space(name, values, first + 1)
            });
        }
        let Some(index) = values.iter().position(|&value| self.is_generic(self.ty(value))) else {
            return self.call_overloaded(name, values);
        };
        let (pointer, mut result) = (values[index], None);
        for space in SPACES.into_iter().rev() {
            if self.library_takes(name, index, space) {
                let ty = self.moved_to(self.ty(pointer), Some(space));
                values[index] = self.marker(Marker::To(space), pointer, ty);
                let call = self.call_in_any_space(name, values.clone(), first)?;
                result = Some(result.map_or(call, |otherwise| self.if_in(space, pointer, call, otherwise)));
            }
        }
        result.ok_or_else(|| self.unresolved(name, &values, "has no overload for"))
    }
}
