//! Stores: one DMA for a whole tile where its addresses form rows or columns, and a scatter otherwise.

use quadrille_ir::Value;
use quadrille_qpu_asm::setup::{DmaStoreStride, Width};
use quadrille_regalloc::mir::{Alu, Operand, Spread};

use super::Routine;
use super::access::{Access, Area};
use super::dma::{self, Block};
use crate::qpu::abi::{ContextWord, ROW_BYTES};
use crate::qpu::emit::{Emitter, Quantifier, TRUE, ZERO};
use crate::qpu::lower::Lowerer;

/// The most that the batches of a tile may span for one bounds check to cover them all.
const MAX_CHECKED_SPAN: u32 = 1 << 24;

/// What a store writes: in each batch, consecutive pieces that are as wide as the alignment allows.
pub(super) struct Pieces {
    pub width: Width,
    pub batches: Vec<Vec<Operand>>,
}

/// `bytes` at `offset` in elements of `size` bytes, one a word. The bits above them are junk.
fn piece(e: &mut Emitter, elements: &[Operand], size: u32, offset: u32, bytes: u32) -> Operand {
    let first = (offset / size) as usize;
    if bytes <= size {
        return e.alu_const(Alu::Shr, elements[first], offset % size * 8);
    }
    (0..bytes / size).fold(ZERO, |piece, index| {
        let element = elements[first + index as usize];
        let element = if (index + 1) * size == bytes { element } else { e.extend(element, 8 * size, false) };
        let placed = e.alu_const(Alu::Shl, element, 8 * size * index);
        e.alu(Alu::Or, piece, placed)
    })
}

/// The gap between runs of `length` bytes that start `step` apart, if a DMA can skip it.
fn gap(step: u32, length: u32) -> Option<u32> {
    step.checked_sub(length).filter(|&gap| gap <= DmaStoreStride::MAX_GAP)
}

impl Lowerer<'_, '_> {
    pub fn store(&mut self, store: Value) {
        let value = self.function.values[store].args[1];
        let ty = self.function.type_of(value);
        let access = self.access(store, ty);
        let fits = |width: &Width| access.align >= width.bytes() && access.bytes.is_multiple_of(width.bytes());
        let width = [Width::Word, Width::Half].into_iter().find(fits).unwrap_or(Width::Byte);
        let batches = (0..self.batches()).map(|batch| {
            let (elements, size) = (self.words(value, batch), ty.element().bytes(32).min(4));
            let offsets = (0..access.bytes).step_by(width.bytes() as usize);
            offsets.map(|offset| piece(&mut self.e, &elements, size, offset, width.bytes())).collect()
        });
        let pieces = Pieces { width, batches: batches.collect() };

        if let Area::Vpm(window) = access.area {
            return self.write_window(window, &access, &pieces);
        }
        if access.ram_step() == Some(0) && self.shape(value).lane_step == Some(0) {
            return self.store_once(&access, &pieces);
        }
        let Some(blocks) = self.blocks(&access, &pieces) else { return self.scatter(&access, &pieces) };
        let is_whole = self.is_whole(&access);
        let fork = (is_whole != TRUE).then(|| self.e.begin_if(is_whole, Quantifier::All));
        let staging = self.context_word(ContextWord::StagingRow);
        blocks.iter().for_each(|block| dma::store(&mut self.e, staging, block));
        if let Some(mut fork) = fork {
            self.e.begin_else(&mut fork, Vec::new(), true);
            let cost = self.e.cost;
            self.scatter(&access, &pieces);
            // Only the last tiles of a launch, and faults, come this way when no branch has divided the lanes.
            if self.active.masks == self.occupied {
                self.e.cost = cost + (self.e.cost - cost) / 4;
            }
            self.e.end_if(fork, &[]);
        }
    }

    /// The lanes that are active and in bounds in every batch.
    fn is_whole(&mut self, access: &Access) -> Operand {
        let later_batches = self.batches() as u32 - 1;
        let span = access.shape.batch_step.and_then(|step| step.checked_mul(later_batches));
        let mut parts = self.active.masks.clone();
        match span.filter(|&span| span < MAX_CHECKED_SPAN) {
            Some(span) => parts.push(self.may_store(access, access.pointers[0], span + access.bytes)),
            None => parts.extend(access.pointers.iter().map(|&pointer| self.may_store(access, pointer, access.bytes))),
        }
        parts.dedup();
        self.e.all_of(&parts)
    }

    fn piece_address(&mut self, access: &Access, width: Width, batch: usize, index: usize) -> Operand {
        self.ram_address(access.area, batch, access.pointers[batch], index as u32 * width.bytes(), width == Width::Word)
    }

    /// The DMAs that store a whole tile, if its addresses are regular.
    fn blocks(&mut self, access: &Access, pieces: &Pieces) -> Option<Vec<Block>> {
        let (lanes, width, step) = (self.plan.tiling.lanes, pieces.width, access.ram_step()?);
        let is_private = matches!(access.area, Area::Private);
        let row_bytes = lanes * width.bytes();
        let by_batch = || (0..).zip(pieces.batches.clone()).collect::<Vec<(usize, Vec<Operand>)>>();
        let together = || vec![(0, pieces.batches.concat())];
        let batch_step = access.shape.batch_step.filter(|_| !is_private);

        // Each list holds the values of consecutive rows, or of consecutive words of every lane's column.
        let (lists, row_step) = if step == width.bytes() && (is_private || access.bytes == step) {
            match batch_step.filter(|&step| gap(step, row_bytes).is_some()) {
                Some(step) => (together(), Some(step)),
                None => (by_batch(), Some(ROW_BYTES)),
            }
        } else if width == Width::Word && gap(step, 4).is_some() && step >= access.bytes {
            let adjoins = batch_step == Some(access.bytes) && step >= access.bytes * self.batches() as u32;
            (if adjoins { together() } else { by_batch() }, None)
        } else {
            return None;
        };

        let mut blocks = Vec::new();
        for (batch, values) in lists {
            let rows = self.plan.staging_rows as usize;
            let first = self.piece_address(access, width, batch, 0);
            for (values, done) in values.chunks(rows).zip((0..).step_by(rows)) {
                let address = self.e.add_const(first, row_step.unwrap_or(4).wrapping_mul(done));
                blocks.push(match row_step {
                    Some(step) => {
                        let is_whole_words =
                            access.shape.low_in(batch as u32).modulo(4) == Some(0) && step.is_multiple_of(4);
                        Block::rows(address, values, width, lanes, is_whole_words, step - row_bytes)
                    }
                    None => Block::columns(address, values, lanes, step - 4 * values.len() as u32),
                });
            }
        }
        Some(blocks)
    }

    /// Stores what all lanes agree on, if any of them stores.
    fn store_once(&mut self, access: &Access, pieces: &Pieces) {
        let staging = self.context_word(ContextWord::StagingRow);
        for (batch, allowed) in self.guarded_masks(access).into_iter().enumerate() {
            let values = &pieces.batches[batch];
            let rows = if pieces.width == Width::Word { self.plan.staging_rows as usize } else { 1 };
            let blocks: Vec<Block> = (values.chunks(rows).zip((0..).step_by(rows)))
                .map(|(values, index)| match (self.piece_address(access, pieces.width, batch, index), values) {
                    (address, [_]) => Block::rows(address, values, pieces.width, 1, false, 0),
                    (address, _) => Block::columns(address, values, 1, 0),
                })
                .collect();
            debug_assert!(values.iter().all(|&value| self.e.spread(value) == Spread::Uniform));
            self.e.if_any(allowed, |e| blocks.iter().for_each(|block| dma::store(e, staging, block)));
        }
    }

    fn scatter(&mut self, access: &Access, pieces: &Pieces) {
        let staging = self.context_word(ContextWord::StagingRow);
        let in_columns = pieces.width == Width::Word && !matches!(access.area, Area::Private);
        for (batch, allowed) in self.guarded_masks(access).into_iter().enumerate() {
            let (mask, values) = (self.unmirrored(allowed), &pieces.batches[batch]);
            let rows = if in_columns { self.plan.staging_rows as usize } else { 1 };
            for (values, index) in values.chunks(rows).zip((0..).step_by(rows)) {
                let address = self.piece_address(access, pieces.width, batch, index);
                let routine = Routine::Scatter { width: pieces.width, words: values.len() as u32 };
                self.call_routine(routine, &[&[staging, address, mask], values].concat());
            }
        }
    }
}
