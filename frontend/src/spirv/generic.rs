//! Generic pointers. Each use of one is marked, and `crate::generic` does the rest.

use quadrille_ir::{Cast, Edge, Space, Terminator, Type, Value};
use rspirv::spirv::{MemorySemantics, Op};

use super::binary::Instruction;
use super::body::Body;
use super::library::Argument;
use super::{Id, Result, invalid};
use crate::builtins::Overload;
use crate::generic::{Marker, SPACES};

impl Body<'_, '_> {
    fn mark(&mut self, marker: Marker, pointer: Value) -> Value {
        self.reader.markers.call(&mut self.reader.module, &mut self.builder, marker, pointer)
    }

    pub fn marked_if_generic(&mut self, id: Id, value: Value) -> Value {
        let is_generic = |ty| self.types().is_generic(ty);
        let needs_mark = self.reader.has_generic
            && !self.is_constant_expression
            && self.reader.annotations.type_of(id).is_ok_and(is_generic);
        if needs_mark { self.mark(Marker::Generic, value) } else { value }
    }

    /// Whether an operand is a generic pointer.
    pub fn is_generic(&self, operand: Value) -> bool {
        self.reader.markers.of(self.builder.function.values[operand].op) == Some(Marker::Generic)
    }

    /// A constant expression keeps the pointer's own space until it is used.
    pub fn make_generic(&mut self, pointer: Value) -> Value {
        let space = self.type_of(pointer).space().filter(|_| !self.is_constant_expression);
        space.map_or(pointer, |space| self.mark(Marker::From(space), pointer))
    }

    /// `number` is right for a global pointer.
    pub fn narrow_if_generic(&mut self, pointer: Value, number: Value) -> Value {
        if !self.is_generic(pointer) {
            return number;
        }
        let address = self.builder.cast(Cast::Bits, Type::I64, pointer);
        let (near, is_global) = (self.near_number(address), self.mark(Marker::Is(Space::Global), pointer));
        self.builder.select(is_global, number, near)
    }

    pub fn generic_operation(&mut self, instruction: &Instruction) -> Result<Value> {
        let (pointer, ty) = (self.operand(instruction, 0)?, self.types().ir(instruction.ty)?);
        Ok(match (instruction.opcode, ty.space()) {
            (Op::PtrCastToGeneric, _) => self.make_generic(pointer),
            _ if self.is_constant_expression => pointer,
            (Op::GenericPtrMemSemantics, _) => {
                let semantics = [MemorySemantics::WORKGROUP_MEMORY, MemorySemantics::CROSS_WORKGROUP_MEMORY];
                let [local, global] = semantics.map(|it| self.builder.constant(ty, it.bits().into()));
                let is_local = self.mark(Marker::Is(Space::Local), pointer);
                self.builder.select(is_local, local, global)
            }
            (Op::GenericCastToPtr, Some(space)) => self.mark(Marker::To(space), pointer),
            (_, Some(space)) => {
                let [is_there, found] = [Marker::Is(space), Marker::To(space)].map(|marker| self.mark(marker, pointer));
                let null = self.builder.constant(ty, 0);
                self.builder.select(is_there, found, null)
            }
            (_, None) => return invalid("the result is not a pointer"),
        })
    }

    /// Calls the overload for wherever the argument with this index points.
    pub fn builtin_in_any_space(&mut self, name: &str, args: &[Argument], index: usize) -> Result<Value> {
        let overloads = self.reader.builtins.overloads(name);
        let space_of = |overload: &Overload| Some(overload.params.get(index)?.pointer?.space);
        // LLVM's tables of constants count as private to the module, and are constant to us.
        let mut spaces = [&[Space::Constant], &SPACES[..]].concat();
        spaces.retain(|&space| overloads.iter().any(|overload| space_of(overload) == Some(space)));
        let ((pointer, ty), mut args) = (args[index], args.to_vec());
        let (after, mut result) = (self.builder.function.add_block(), None);
        for &space in &spaces {
            let next = self.builder.function.add_block();
            if Some(&space) != spaces.last() {
                let (is_there, there) = (self.mark(Marker::Is(space), pointer), self.builder.function.add_block());
                self.builder.terminate(Terminator::Branch(is_there, [there.into(), next.into()]));
                self.builder.block = there;
            }
            args[index] = (self.mark(Marker::To(space), pointer), ty.pointed_to_in(space));
            let value = *result.insert(self.builtin(name, &args)?);
            let args = Vec::from_iter((self.type_of(value) != Type::VOID).then_some(value));
            self.builder.terminate(Terminator::Jump(Edge { target: after, args }));
            self.builder.block = next;
        }
        let Some(value) = result else { return invalid(format!("the builtin {name} takes no such pointer")) };
        self.builder.block = after;
        Ok(match self.type_of(value) {
            Type::VOID => value,
            ty => self.builder.function.add_param(after, ty),
        })
    }
}
