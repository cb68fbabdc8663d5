//! Atomics. The chip has only one mutex, so lanes that name the same word are combined before it is taken.

use quadrille_codegen_vc4::mir::{Alu, Operand};
use quadrille_ir::{AtomicOp, Value};
use quadrille_lanes::emit::{FALSE, ZERO};
use quadrille_lanes::memory::Area;
use quadrille_qpu_asm::setup::Width;

use super::tally::tally;
use super::window::{update_window, update_word};
use super::{Routine, dma, poll};
use crate::vc4::chip::{Access, Emitter, Lowerer, STAGING_ROW};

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
        match self {
            Self::Atomic(op) => e.atomic_result(op, old, operands),
            Self::Merge => {
                let difference = e.alu(Alu::Xor, old, operands[0]);
                let change = e.alu(Alu::AndBytes, difference, operands[1]);
                e.alu(Alu::Xor, old, change)
            }
        }
    }
}

pub fn atomic(l: &mut Lowerer, value: Value, op: AtomicOp) -> Vec<Operand> {
    let atomic = l.guarded_atomic(value, op);
    l.own.row_cache.clear();
    let (access, reads) = (&atomic.access, l.is_read(value));
    let combined = l.combined(&atomic, |l, batch, anyone, total| update_once(l, access, batch, op, anyone, total));
    combined.unwrap_or_else(|| {
        let votes: Vec<_> = access.pointers.iter().copied().zip(atomic.masks.iter().copied()).collect();
        let is_made = match access.area {
            Area::Window(window) => tally(l, value, window, &votes, atomic.operands[0][0]),
            _ => poll::log(l, value, &votes),
        };
        if is_made {
            return vec![ZERO; votes.len()];
        }
        let each = |batch| one_by_one(l, access, batch, op, atomic.masks[batch], &atomic.operands[batch], reads);
        (0..atomic.masks.len()).map(each).collect()
    })
}

fn one_by_one(
    l: &mut Lowerer,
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
    if let Area::Window(window) = access.area {
        return update_window(l, window, access.pointers[batch], mask, Update::Atomic(op), operands, reads);
    }
    let staging = l.context_word(STAGING_ROW);
    let address = l.ram_address(access.area, batch, access.pointers[batch], 0, true);
    l.call_routine(Routine::Update(Update::Atomic(op)), &[&[staging, address, mask], operands].concat())[0]
}

/// Applies one operand to the word that all lanes of a batch point to, if the mask holds in any.
fn update_once(
    l: &mut Lowerer,
    access: &Access,
    batch: usize,
    op: AtomicOp,
    mask: Operand,
    operand: Operand,
) -> Operand {
    if let Area::Window(window) = access.area {
        let low = access.shape.low_in(batch as u32);
        return update_word(l, window, access.pointers[batch], low, mask, Update::Atomic(op), &[operand]);
    }
    let staging = l.context_word(STAGING_ROW);
    let address = l.ram_address(access.area, batch, access.pointers[batch], 0, true);
    l.e.unless_empty(mask, |e| {
        let found = dma::update_one(e, staging, address, |e, old| e.atomic_result(op, old, &[operand]));
        vec![e.broadcast(found, ZERO)]
    })[0]
}
