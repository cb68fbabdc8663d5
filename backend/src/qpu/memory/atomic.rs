//! Atomics. The chip has only one mutex, so lanes that name the same word are combined before it is taken.

use quadrille_ir::{AtomicOp, Type, Value};
use quadrille_qpu_asm::setup::Width;
use quadrille_regalloc::mir::{Alu, Operand};
use smallvec::smallvec;

use super::access::{Access, Area};
use super::{Routine, dma};
use crate::atomics::identity;
use crate::qpu::abi::ContextWord;
use crate::qpu::emit::{Emitter, FALSE, ZERO};
use crate::qpu::lower::{Lowerer, Words};

/// A change to one word of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Update {
    Atomic(AtomicOp),
    /// Replaces the bits of the second operand by those of the first.
    Merge,
}

impl Update {
    /// The update that stores a piece, and its operands.
    pub(super) fn store(e: &mut Emitter, width: Width, pointer: Operand, value: Operand) -> (Self, Vec<Operand>) {
        if width == Width::Word {
            return (Self::Atomic(AtomicOp::Exchange), vec![value]);
        }
        let shift = e.alu_const(Alu::Shl, pointer, 3);
        let bits = Operand::Const((1 << (8 * width.bytes())) - 1);
        (Self::Merge, vec![e.alu(Alu::Shl, value, shift), e.alu(Alu::Shl, bits, shift)])
    }

    pub(super) fn operands(self) -> usize {
        if matches!(self, Self::Merge | Self::Atomic(AtomicOp::CompareExchange)) { 2 } else { 1 }
    }

    pub(super) fn apply(self, e: &mut Emitter, old: Operand, operands: &[Operand]) -> Operand {
        let operand = operands[0];
        let alu = match self {
            Self::Atomic(AtomicOp::Add) => Alu::Add,
            Self::Atomic(AtomicOp::And) => Alu::And,
            Self::Atomic(AtomicOp::Or) => Alu::Or,
            Self::Atomic(AtomicOp::Xor) => Alu::Xor,
            Self::Atomic(AtomicOp::SMin) => Alu::Min,
            Self::Atomic(AtomicOp::SMax) => Alu::Max,
            Self::Atomic(op @ (AtomicOp::UMin | AtomicOp::UMax)) => {
                return e.unsigned_extreme(old, operand, op == AtomicOp::UMin);
            }
            Self::Atomic(AtomicOp::Exchange) => return operand,
            Self::Atomic(AtomicOp::CompareExchange) => {
                let is_expected = e.equal(old, operand);
                return e.select(is_expected, operands[1], old);
            }
            Self::Merge => {
                let difference = e.alu(Alu::Xor, old, operand);
                let change = e.alu(Alu::AndBytes, difference, operands[1]);
                return e.alu(Alu::Xor, old, change);
            }
        };
        e.alu(alu, old, operand)
    }
}

impl Lowerer<'_, '_> {
    pub fn atomic(&mut self, value: Value, op: AtomicOp) {
        let access = self.access(value, Type::I32);
        let masks: Vec<Operand> = self.guarded_masks(&access).into_iter().map(|mask| self.unmirrored(mask)).collect();
        self.row_cache.clear();
        let operands: Vec<Vec<Operand>> = (0..self.batches())
            .map(|batch| self.function.values[value].args[1..].iter().map(|&arg| self.word(arg, batch)).collect())
            .collect();
        let batches: Vec<usize> = (0..self.batches()).collect();
        let found: Vec<Operand> = match identity(op).map(Operand::Const).filter(|_| access.shape.lane_step == Some(0)) {
            Some(identity) => batches
                .chunks(if access.is_shared_by_batches() { batches.len() } else { 1 })
                .flat_map(|alike| {
                    let parts: Vec<_> = alike.iter().map(|&batch| (masks[batch], operands[batch][0])).collect();
                    self.combined(&access, alike[0], op, identity, &parts)
                })
                .collect(),
            None => {
                let reads = self.is_read(value);
                batches
                    .iter()
                    .map(|&batch| self.one_by_one(&access, batch, op, masks[batch], &operands[batch], reads))
                    .collect()
            }
        };
        let found: Vec<Words> = found.into_iter().map(|word| smallvec![self.mirrored(word)]).collect();
        self.bind(value, found);
    }

    fn one_by_one(
        &mut self,
        access: &Access,
        batch: usize,
        op: AtomicOp,
        mask: Operand,
        operands: &[Operand],
        reads: bool,
    ) -> Operand {
        if mask == FALSE {
            return ZERO;
        }
        if let Area::Vpm(window) = access.area {
            return self.update_window(window, access.pointers[batch], mask, Update::Atomic(op), operands, reads);
        }
        let staging = self.context_word(ContextWord::StagingRow);
        let address = self.ram_address(access.area, batch, access.pointers[batch], 0, true);
        self.call_routine(Routine::Update(Update::Atomic(op)), &[&[staging, address, mask], operands].concat())[0]
    }

    /// Applies the masked operands of several batches to one word at once. Returns what each lane would have found.
    fn combined(
        &mut self,
        access: &Access,
        batch: usize,
        op: AtomicOp,
        identity: Operand,
        parts: &[(Operand, Operand)],
    ) -> Vec<Operand> {
        let combine = |e: &mut Emitter, a, b| Update::Atomic(op).apply(e, a, &[b]);
        let operands: Vec<Operand> =
            parts.iter().map(|&(mask, operand)| self.e.select(mask, operand, identity)).collect();
        let by_lane = operands[1..].iter().fold(operands[0], |total, &operand| combine(&mut self.e, total, operand));
        let total = self.e.reduce(by_lane, combine);
        let anyone = self.e.any_of(&parts.iter().map(|part| part.0).collect::<Vec<_>>());

        let mut found = match access.area {
            _ if anyone == FALSE => ZERO,
            Area::Vpm(window) => {
                let low = access.shape.low_in(batch as u32);
                self.update_word(window, access.pointers[batch], low, anyone, Update::Atomic(op), &[total])
            }
            _ => {
                let staging = self.context_word(ContextWord::StagingRow);
                let address = self.ram_address(access.area, batch, access.pointers[batch], 0, true);
                self.e.unless_empty(anyone, |e| {
                    let found = dma::update_one(e, staging, address, |e, old| combine(e, old, total));
                    vec![e.broadcast(found, ZERO)]
                })[0]
            }
        };
        let in_turn = operands.into_iter().map(|operand| {
            let (before, own_total) = (self.e.scan(operand, identity, combine), self.e.reduce(operand, combine));
            let own = combine(&mut self.e, found, before);
            found = combine(&mut self.e, found, own_total);
            own
        });
        in_turn.collect()
    }
}
