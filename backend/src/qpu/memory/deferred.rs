//! Holds back stores of whole rows, so that those at equal distances share a DMA.

use quadrille_qpu_asm::setup::Width;
use quadrille_regalloc::mir::Operand;

use super::dma::{self, Block, Run};
use super::rows::Packing;
use super::store::can_step;
use crate::qpu::abi::ContextWord;
use crate::qpu::lower::Lowerer;

/// Rows of words at `address` and every `step` bytes from there.
pub struct DeferredRows {
    address: Operand,
    step: u32,
    values: Vec<Operand>,
    origin: u32,
}

impl Lowerer<'_, '_> {
    fn row_bytes(&self) -> u32 {
        4 * self.plan.tiling.lanes
    }

    /// Stores a row at the next [`flush_stores`](Self::flush_stores) or before.
    pub(super) fn defer_row(&mut self, address: Operand, value: Operand) {
        let (row_bytes, (base, offset)) = (self.row_bytes(), self.e.split_offset(address));
        if let Some(rows) = &mut self.deferred {
            let ((first_base, first_offset), count) = (self.e.split_offset(rows.address), rows.values.len() as u32);
            let distance = offset.wrapping_sub(first_offset);
            let step = if count == 1 { distance } else { rows.step };
            if base == first_base
                && count < self.plan.staging_rows
                && can_step(self.plan, step, row_bytes)
                && distance == count * step
            {
                rows.step = step;
                return rows.values.push(value);
            }
        }
        self.flush_stores();
        self.deferred = Some(DeferredRows { address, step: row_bytes, values: vec![value], origin: self.e.origin });
    }

    /// Comes before any branch, and any access that could see or overwrite a deferred row.
    pub fn flush_stores(&mut self) {
        let Some(DeferredRows { address, step, values, origin }) = self.deferred.take() else { return };
        let later = std::mem::replace(&mut self.e.origin, origin);
        let run = Run { values, width: Width::Word, bytes: self.row_bytes() };
        let staging = self.context_word(ContextWord::StagingRow);
        dma::store(&mut self.e, staging, &Block::rows(address, run, Packing::WORDS, step));
        self.e.origin = later;
    }
}
