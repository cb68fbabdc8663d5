//! Atomics, and combining those of lanes that name the same word.

use quadrille_ir::{AtomicOp, Type, Value};
use quadrille_mir::{Alu, Operand};

use crate::emit::{Emitter, FALSE, ZERO};
use crate::memory::Access;
use crate::{Chip, Isa, Lowerer};

/// The operand that changes nothing, for the operations that can be combined in any order.
pub fn identity(op: AtomicOp) -> Option<u32> {
    match op {
        AtomicOp::Add | AtomicOp::Or | AtomicOp::Xor | AtomicOp::UMax => Some(0),
        AtomicOp::And | AtomicOp::UMin => Some(u32::MAX),
        AtomicOp::SMin => Some(i32::MAX as u32),
        AtomicOp::SMax => Some(i32::MIN as u32),
        AtomicOp::Exchange | AtomicOp::CompareExchange => None,
    }
}

pub struct Atomic<C: Chip> {
    pub op: AtomicOp,
    pub access: Access<C>,
    /// In each batch, the active lanes whose pointer is in bounds.
    pub masks: Vec<Operand>,
    pub operands: Vec<Vec<Operand>>,
}

impl<I: Isa> Emitter<I> {
    /// What an atomic leaves in a word.
    pub fn atomic_result(&mut self, op: AtomicOp, old: Operand, operands: &[Operand]) -> Operand {
        let alu = match op {
            AtomicOp::Add => Alu::Add,
            AtomicOp::And => Alu::And,
            AtomicOp::Or => Alu::Or,
            AtomicOp::Xor => Alu::Xor,
            AtomicOp::SMin => Alu::Min,
            AtomicOp::SMax => Alu::Max,
            AtomicOp::UMin | AtomicOp::UMax => return self.unsigned_extreme(old, operands[0], op == AtomicOp::UMin),
            AtomicOp::Exchange => return operands[0],
            AtomicOp::CompareExchange => {
                let is_expected = self.equal(old, operands[0]);
                return self.select(is_expected, operands[1], old);
            }
        };
        self.alu(alu, old, operands[0])
    }
}

impl<C: Chip> Lowerer<'_, '_, C> {
    pub fn guarded_atomic(&mut self, value: Value, op: AtomicOp) -> Atomic<C> {
        let access = self.access(value, Type::I32);
        let masks = self.guarded_masks(&access).into_iter().map(|mask| self.unmirrored(mask)).collect();
        let operands = |batch| self.function.values[value].args[1..].iter().map(|&arg| self.word(arg, batch)).collect();
        Atomic { op, access, masks, operands: (0..self.batches()).map(operands).collect() }
    }

    /// If the lanes of a batch all name one word and their order does not matter, updates it once, and returns what
    /// each lane would have found. `update` takes a batch, a mask and a uniform operand, and gives the old word.
    pub fn combined(
        &mut self,
        Atomic { op, access, masks, operands }: &Atomic<C>,
        mut update: impl FnMut(&mut Self, usize, Operand, Operand) -> Operand,
    ) -> Option<Vec<Operand>> {
        let identity = Operand::Const(identity(*op).filter(|_| access.shape.lane_step == Some(0))?);
        let combine = |e: &mut Emitter<C::Isa>, a, b| e.atomic_result(*op, a, &[b]);
        let (together, mut all_found) = (if access.is_shared_by_batches() { masks.len() } else { 1 }, Vec::new());
        for first in (0..masks.len()).step_by(together) {
            let select = |batch: usize| self.e.select(masks[batch], operands[batch][0], identity);
            let parts: Vec<Operand> = (first..first + together).map(select).collect();
            let by_lane = parts[1..].iter().fold(parts[0], |total, &part| combine(&mut self.e, total, part));
            let (total, anyone) = (self.e.reduce(by_lane, combine), self.e.any_of(&masks[first..][..together]));
            let mut found = if anyone == FALSE { ZERO } else { update(self, first, anyone, total) };
            for part in parts {
                let (before, own_total) = (self.e.scan(part, identity, combine), self.e.reduce(part, combine));
                all_found.push(combine(&mut self.e, found, before));
                found = combine(&mut self.e, found, own_total);
            }
        }
        Some(all_found)
    }
}
