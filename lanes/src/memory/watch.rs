//! Finds the loads whose faults the emulator would miss, and checks every load of a kernel's twin.

use quadrille_ir::analysis::{Base, Object};
use quadrille_ir::{ArgFact, ParamKind, Value};
use quadrille_mir::Operand;

use super::access::Access;
use crate::Chip;
use crate::abi::{Extent, FaultKind};
use crate::lower::Lowerer;

impl<C: Chip> Lowerer<'_, '_, C> {
    pub(super) fn watch_load(&mut self, load: Value, access: &Access<C>, batch: usize, mask: Operand) {
        // The twin has no arena, and checks the arrays that went there.
        if access.is_proven || access.is_in_arena() {
            return;
        }
        self.program.findings.hides_loads |= !(self.lets_stray(access, mask) && self.is_one_buffer(access));
        if !self.program.policy.checks_loads {
            return;
        }
        let (pointer, bytes) = (access.pointers[batch], access.bytes);
        let inside = match &self.source.accesses.get(self.id, load).base {
            Base::Objects(objects) => {
                let each: Vec<_> = objects.iter().map(|&object| self.inside_object(object, pointer, bytes)).collect();
                self.e.any_of(&each)
            }
            Base::Unknown => self.inside_any(&access.extents, pointer, bytes),
        };
        let outside = self.e.not(inside);
        let strays = self.e.and(mask, outside);
        C::flush_stores(self);
        self.report_if(&[strays], FaultKind::StrayLoad);
    }

    /// The emulator watches the bytes around a buffer, but not those around anything in the workspace, where null
    /// buffers are too. In code for any launch, no buffer is suspected of being null.
    fn is_one_buffer(&self, access: &Access<C>) -> bool {
        let [Extent::Arg(arg)] = access.extents[..] else { return false };
        let facts = &self.source.facts;
        let may_be_null = facts.dimensions.is_some() && *facts.arg(arg as usize) == ArgFact::Unknown;
        matches!(self.source.params[arg as usize], ParamKind::Buffer | ParamKind::PrintfBuffer) && !may_be_null
    }

    fn inside_object(&mut self, object: Object, pointer: Operand, bytes: u32) -> Operand {
        let module = &self.source.module;
        let ((extent, offset), size) = match object {
            Object::Param(arg) => return self.inside_any(&[Extent::Arg(arg as u32)], pointer, bytes),
            Object::Global(global) => (self.source.place_of(global), module.globals[global].bytes),
            Object::Slot(id, slot) => {
                ((Extent::Private, self.source.slot_offsets[&(id, slot)]), module.functions[id].slots[slot].bytes)
            }
        };
        let before = self.start_of(extent, offset as i32 - 1);
        let after = self.start_of(extent, (offset + size) as i32 + 1 - bytes as i32);
        self.between(before, pointer, after)
    }
}
