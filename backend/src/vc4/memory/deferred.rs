//! Holds back stores of whole rows, so that those at equal distances share a DMA.

use quadrille_codegen_vc4::mir::Operand;
use quadrille_qpu_asm::setup::Width;

use super::dma::{self, Block, Run};
use super::rows::Packing;
use super::store::can_step;
use crate::vc4::chip::{Lowerer, STAGING_ROW};

/// Rows of words at `address` and every `step` bytes from there.
pub struct DeferredRows {
    address: Operand,
    step: u32,
    values: Vec<Operand>,
    origin: u32,
}

fn row_bytes(l: &Lowerer) -> u32 {
    4 * l.tiling.lanes
}

/// Stores a row at the next [`flush_stores`] or before.
pub(super) fn defer_row(l: &mut Lowerer, address: Operand, value: Operand) {
    let (row_bytes, (base, offset)) = (row_bytes(l), l.e.split_offset(address));
    if let Some(rows) = &mut l.own.deferred {
        let ((first_base, first_offset), count) = (l.e.split_offset(rows.address), rows.values.len() as u32);
        let distance = offset.wrapping_sub(first_offset);
        let step = if count == 1 { distance } else { rows.step };
        if base == first_base
            && count < l.plan.staging_rows
            && can_step(l.plan, step, row_bytes)
            && distance == count * step
        {
            rows.step = step;
            return rows.values.push(value);
        }
    }
    flush_stores(l);
    l.own.deferred = Some(DeferredRows { address, step: row_bytes, values: vec![value], origin: l.e.origin });
}

/// Comes before any branch, and any access that could see or overwrite a deferred row.
pub fn flush_stores(l: &mut Lowerer) {
    let Some(DeferredRows { address, step, values, origin }) = l.own.deferred.take() else { return };
    let later = std::mem::replace(&mut l.e.origin, origin);
    let run = Run { values, width: Width::Word, bytes: row_bytes(l) };
    let staging = l.context_word(STAGING_ROW);
    dma::store(&mut l.e, staging, &Block::rows(address, run, Packing::WORDS, step));
    l.e.origin = later;
}
