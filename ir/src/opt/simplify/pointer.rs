//! Rules for addresses, and for loads from constant memory.

use smallvec::SmallVec;

use super::Simplifier;
use crate::analysis::strip_offset;
use crate::opt::edit::between_offsets;
use crate::{ArgFact, BinaryOp, Comparison, Function, Op, Type, Value};

impl Simplifier<'_> {
    pub(super) fn rewrite_offset(&mut self, pointer: Value, offset: Value) -> Option<Value> {
        if self.bits_of(offset)? == 0 {
            return Some(pointer);
        }
        let inner = &self.function.values[pointer];
        let (Op::PtrAdd, &[base, first]) = (inner.op, &inner.args[..]) else { return None };
        self.bits_of(first)?;
        let sum = self.binary(BinaryOp::Add, first, offset);
        Some(self.emit(Op::PtrAdd, self.ty(pointer), &[base, sum]))
    }

    pub(super) fn compare_pointers(&mut self, comparison: Comparison, a: Value, b: Value) -> Option<Value> {
        let [(ours, first), (theirs, second)] =
            [a, b].map(|pointer| strip_offset(self.function, pointer, self.scope.pointer_bits()));
        let holds = match comparison {
            _ if ours == theirs => crate::eval::compare(between_offsets(comparison), 64, first as u64, second as u64),
            Comparison::Eq | Comparison::Ne if self.bits_of(b) == Some(0) && self.is_object(a) => {
                comparison == Comparison::Ne
            }
            _ => return None,
        };
        Some(self.constant(Type::BOOL, holds.into()))
    }

    fn is_object(&self, pointer: Value) -> bool {
        let index = || self.function.blocks[Function::ENTRY].params.iter().position(|&param| param == pointer);
        match self.op(pointer) {
            Op::SlotAddr(_) | Op::GlobalAddr(_) => true,
            Op::Param if self.scope.is_kernel() => {
                index().is_some_and(|index| matches!(self.scope.context.facts.arg(index), ArgFact::Memory { .. }))
            }
            _ => false,
        }
    }

    pub(super) fn load_constant(&mut self, ty: Type, pointer: Value) -> Option<Value> {
        let module = self.scope.module;
        let (base, offset) = strip_offset(self.function, pointer, module.pointer_bits);
        let Op::GlobalAddr(global) = self.op(base) else { return None };
        let (global, start, bytes) =
            (&module.globals[global], u64::try_from(offset).ok()?, ty.element().bytes(module.pointer_bits));
        let overlaps = |at: u64| {
            at < start + u64::from(ty.bytes(module.pointer_bits)) && start < at + u64::from(module.pointer_bits / 8)
        };
        if let Some(relocation) = global.relocations.iter().find(|relocation| overlaps(relocation.offset.into())) {
            if u64::from(relocation.offset) != start || ty != Type::ptr(module.globals[relocation.target].space) {
                return None;
            }
            let addend = self.constant(module.size_type(), global.read(start, bytes)?);
            let target = self.emit(Op::GlobalAddr(relocation.target), ty, &[]);
            return Some(self.emit(Op::PtrAdd, ty, &[target, addend]));
        }
        let element =
            |index: u32| Some(self.constant(ty.element(), global.read(start + u64::from(index * bytes), bytes)?));
        let elements: SmallVec<[Value; 16]> = (0..ty.width.into()).map(element).collect::<Option<_>>()?;
        Some(if ty.is_vector() { self.emit(Op::Build, ty, &elements) } else { elements[0] })
    }
}
