//! Stores: one DMA for a whole tile where its addresses form rows or columns, and a scatter otherwise.

use quadrille_ir::Value;
use quadrille_ir::analysis::Shape;
use quadrille_qpu_asm::setup::Width;
use quadrille_regalloc::mir::{Alu, Operand};

use super::Routine;
use super::access::{Access, Area};
use super::atomic::Update;
use super::dma::{self, Block, Run};
use super::rows::Packing;
use crate::qpu::abi::{ContextWord, ROW_BYTES};
use crate::qpu::emit::{Emitter, FALSE, LANES, Quantifier, TRUE, ZERO, lanes_where};
use crate::qpu::lower::Lowerer;
use crate::qpu::plan::Plan;
use Operand::{Const, Lane};

/// The most that the batches of a tile may span for one bounds check to cover them all.
const MAX_CHECKED_SPAN: u32 = 1 << 24;

/// What a store writes.
pub(super) struct Data {
    /// The widest unit that the alignment and the size allow.
    pub width: Width,
    /// In each batch, the bytes in pieces of `piece_bytes`, one a word.
    pub batches: Vec<Vec<Operand>>,
    /// A word, or `width` where consecutive words are not next to one another.
    pub piece_bytes: u32,
    /// It may release a lock. Without the mutex it could fall between an atomic's read and its write, and be lost.
    pub is_contended: bool,
}

/// Up to `bytes` at `offset` in elements of `size` bytes, one a word. The bits above them are junk.
fn piece(e: &mut Emitter, elements: &[Operand], size: u32, offset: u32, bytes: u32) -> Operand {
    let elements = &elements[(offset / size) as usize..];
    if bytes <= size {
        return e.alu_const(Alu::Shr, elements[0], offset % size * 8);
    }
    let count = (bytes / size).min(elements.len() as u32);
    (0..count).zip(elements).fold(ZERO, |piece, (index, &element)| {
        let element = if index + 1 == count { element } else { e.extend(element, 8 * size, false) };
        let placed = e.alu_const(Alu::Shl, element, 8 * size * index);
        e.alu(Alu::Or, piece, placed)
    })
}

/// The low three bytes of every lane, side by side in the first twelve lanes.
fn pack_triples(e: &mut Emitter, triples: Operand) -> Operand {
    let (in_quad, own) = (e.alu_const(Alu::And, Lane, 3), e.extend(triples, 24, false));
    let used = e.alu_const(Alu::Shl, in_quad, 3);
    let (room, next) = (e.sub(Const(24), used), e.lane_to_front(triples, Const(1)));
    let (low, high) = (e.alu(Alu::Shr, own, used), e.alu(Alu::Shl, next, room));
    let quads = e.alu(Alu::Or, low, high);
    (1..4).fold(quads, |packed, quad| {
        let moved = e.lane_to_front(quads, Const(quad));
        e.select_lanes(lanes_where(|lane| lane as u32 / 3 == quad), moved, packed)
    })
}

/// Whether a DMA can skip the gap between runs of `length` bytes that start `step` apart.
pub(super) fn can_step(plan: &Plan, step: u32, length: u32) -> bool {
    step.checked_sub(length).is_some_and(|gap| gap <= plan.quirks.max_gap())
}

impl Lowerer<'_, '_> {
    pub fn store(&mut self, store: Value) {
        let value = self.function.values[store].args[1];
        let ty = self.function.type_of(value);
        let access = self.access(store, ty);
        let fits = |width: &Width| access.align >= width.bytes() && access.bytes.is_multiple_of(width.bytes());
        let width = [Width::Word, Width::Half].into_iter().find(fits).unwrap_or(Width::Byte);
        let piece_bytes = if matches!(access.area, Area::Private | Area::Vpm(_)) { width.bytes() } else { 4 };
        let batches = (0..self.batches()).map(|batch| {
            let (elements, size) = (self.words(value, batch), ty.element().bytes(32).min(4));
            let offsets = (0..access.bytes).step_by(piece_bytes as usize);
            offsets.map(|offset| piece(&mut self.e, &elements, size, offset, piece_bytes)).collect()
        });
        let batches = batches.collect();
        let is_contended =
            self.source.waits.may_release(&self.source.accesses.get(self.id, store).base, self.space_of(store));
        let data = Data { width, batches, piece_bytes, is_contended };

        let is_whole = self.is_whole(&access);
        if is_whole == TRUE
            && !is_contended
            && matches!(access.area, Area::Global)
            && access.bytes == 4
            && width == Width::Word
            && access.shape.lane_step == Some(4)
            && self.batches() == 1
        {
            return self.defer_row(access.pointers[0], data.batches[0][0]);
        }
        self.flush_stores();
        if let Area::Vpm(window) = access.area {
            return self.write_window(window, &access, &data);
        }
        if is_contended {
            return self.scatter(&access, &data);
        }
        if access.ram_step() == Some(0) && self.shape(value).lane_step == Some(0) && self.can_move(width) {
            return self.store_once(&access, &data);
        }
        let may_be_whole = self.e.known_lanes(is_whole).is_none() || is_whole == TRUE;
        let blocks = self.blocks(&access, &data).filter(|blocks| blocks.iter().all(|it| self.can_move(it.width())));
        let Some(blocks) = blocks.filter(|_| may_be_whole) else {
            return self.scatter(&access, &data);
        };
        let fork = (is_whole != TRUE).then(|| self.e.begin_if(is_whole, Quantifier::All));
        let staging = self.context_word(ContextWord::StagingRow);
        blocks.iter().for_each(|block| dma::store(&mut self.e, staging, block));
        if let Some(mut fork) = fork {
            self.e.begin_else(&mut fork, Vec::new(), true);
            self.scatter(&access, &data);
            self.e.end_if(fork, &[]);
        }
    }

    /// Whether a DMA may store elements of this width.
    fn can_move(&self, width: Width) -> bool {
        width == Width::Word || self.plan.quirks.allows_narrow_stores()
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

    /// Splits the `bytes` that each lane stores from a batch's pointer on into what one DMA can move.
    fn runs(
        &mut self,
        access: &Access,
        data: &Data,
        batch: usize,
        pieces: &[Operand],
        bytes: u32,
    ) -> Vec<(Operand, Run)> {
        let together = if matches!(access.area, Area::Private) { 1 } else { self.plan.staging_rows };
        let offsets = (0..bytes).step_by((together * data.piece_bytes) as usize);
        let runs = pieces.chunks(together as usize).zip(offsets).map(|(values, offset)| {
            let address =
                self.ram_address(access.area, batch, access.pointers[batch], offset, data.width == Width::Word);
            let bytes = (bytes - offset).min(together * data.piece_bytes);
            (address, Run { values: values.to_vec(), width: data.width, bytes })
        });
        runs.collect()
    }

    /// The same store of a whole tile with the lanes in the opposite order, and the batches too if they go down.
    fn reversed(&mut self, access: &Access, data: &Data, step: u32) -> (Access, Data) {
        let to_last = step.wrapping_mul(LANES - 1);
        let mut pointers: Vec<Operand> =
            access.pointers.iter().map(|&first| self.e.add_const(first, to_last)).collect();
        let mut batches: Vec<Vec<Operand>> =
            data.batches.iter().map(|pieces| pieces.iter().map(|&piece| self.e.reverse(piece)).collect()).collect();
        let mut shape = access.shape.plus(Shape::constant(to_last));
        shape.lane_step = Some(step.wrapping_neg());
        if let Some(down) = shape.batch_step.filter(|&step| (step as i32) < 0) {
            pointers.reverse();
            batches.reverse();
            shape =
                Shape { low: shape.low_in(self.batches() as u32 - 1), batch_step: Some(down.wrapping_neg()), ..shape };
        }
        (Access { pointers, shape, ..access.clone() }, Data { batches, ..*data })
    }

    /// The DMAs that store a whole tile, if its addresses are regular.
    fn blocks(&mut self, access: &Access, data: &Data) -> Option<Vec<Block>> {
        let (lanes, step) = (self.plan.tiling.lanes, access.ram_step()?);
        if (step as i32) < 0 && step != 1 << 31 && lanes == LANES {
            let (access, data) = self.reversed(access, data, step);
            return self.blocks(&access, &data);
        }
        let is_private = matches!(access.area, Area::Private);
        let batch_step = access.shape.batch_step.filter(|_| !is_private);
        let is_row = match is_private {
            true => data.width == Width::Word,
            false => step == access.bytes && (step == data.width.bytes() || (step == 3 && lanes == LANES)),
        };
        let mut blocks = Vec::new();
        let interleaves =
            data.width == Width::Word && step == access.bytes && step > 4 && step.is_power_of_two() && lanes == LANES;
        if interleaves && !is_private {
            let rows: Vec<Vec<Operand>> = data.batches.iter().map(|words| self.e.interleave(words)).collect();
            let lists = if batch_step == Some(LANES * step) { vec![rows.concat()] } else { rows };
            for (batch, values) in lists.iter().enumerate() {
                blocks.extend(self.row_blocks(access, data.width, batch, values, ROW_BYTES));
            }
            return Some(blocks);
        }
        if is_row {
            let row_step = batch_step.filter(|&row_step| can_step(self.plan, row_step, lanes * step));
            let lists = if row_step.is_some() { vec![data.batches.concat()] } else { data.batches.clone() };
            for (batch, values) in lists.iter().enumerate() {
                blocks.extend(self.row_blocks(access, data.width, batch, values, row_step.unwrap_or(ROW_BYTES)));
            }
            return Some(blocks);
        }
        if !can_step(self.plan, step, data.width.bytes()) || !(is_private || step >= access.bytes) {
            return None;
        }
        let all_bytes = access.bytes * self.batches() as u32;
        let adjoins = batch_step == Some(access.bytes) && step >= all_bytes && access.bytes.is_multiple_of(4);
        let (lists, bytes) =
            if adjoins { (vec![data.batches.concat()], all_bytes) } else { (data.batches.clone(), access.bytes) };
        for (batch, pieces) in lists.iter().enumerate() {
            let runs = self.runs(access, data, batch, pieces, bytes);
            blocks.extend(runs.into_iter().map(|(address, run)| Block::columns(address, run, lanes, step)));
        }
        Some(blocks)
    }

    /// Stores values whose lanes lie side by side, `step` apart from a batch's pointer on.
    fn row_blocks(&mut self, access: &Access, width: Width, batch: usize, values: &[Operand], step: u32) -> Vec<Block> {
        let first = self.ram_address(access.area, batch, access.pointers[batch], 0, width == Width::Word);
        let is_whole_words = access.shape.low_in(batch as u32).modulo(4) == Some(0) && step.is_multiple_of(4);
        let unit = if is_whole_words { Width::Word } else { width };
        let (width, lane_bytes) = if access.bytes == 3 { (Width::Word, 3) } else { (width, width.bytes()) };
        let is_dense = step == LANES * width.bytes() && (values.len() as u32 * step).is_multiple_of(ROW_BYTES);
        let packing = Packing { width, is_dense: is_dense && self.plan.tiling.lanes == LANES };
        let (together, row_bytes) = (packing.vectors_a_row(), self.plan.tiling.lanes * lane_bytes);
        let count = (self.plan.staging_rows * together) as usize;
        let blocks = values.chunks(count).zip((0..).step_by(count)).map(|(values, done)| {
            let values =
                values.iter().map(|&value| if lane_bytes == 3 { pack_triples(&mut self.e, value) } else { value });
            let run = Run { values: values.collect(), width: unit, bytes: together * row_bytes };
            Block::rows(self.e.add_const(first, step.wrapping_mul(done)), run, packing, together * step)
        });
        blocks.collect()
    }

    /// Each batch that may store, with its mask and its runs.
    fn masked_runs(&mut self, access: &Access, data: &Data) -> Vec<(Operand, Vec<(Operand, Run)>)> {
        let allowed = self.guarded_masks(access).into_iter().enumerate().filter(|&(_, mask)| mask != FALSE);
        allowed
            .map(|(batch, mask)| (mask, self.runs(access, data, batch, &data.batches[batch], access.bytes)))
            .collect()
    }

    /// Stores what all lanes agree on, if any of them stores.
    fn store_once(&mut self, access: &Access, data: &Data) {
        let staging = self.context_word(ContextWord::StagingRow);
        for (mask, runs) in self.masked_runs(access, data) {
            self.e.if_any(mask, |e| {
                for (address, run) in runs {
                    let step = run.bytes;
                    dma::store(e, staging, &Block::columns(address, run, 1, step));
                }
            });
        }
    }

    fn scatter(&mut self, access: &Access, data: &Data) {
        let staging = self.context_word(ContextWord::StagingRow);
        for (mask, runs) in self.masked_runs(access, data) {
            let mask = self.unmirrored(mask);
            for (address, run) in runs {
                if self.can_move(run.width) && !data.is_contended {
                    let routine = Routine::Scatter { width: run.width, bytes: run.bytes };
                    self.call_routine(routine, &[&[staging, address, mask], &run.values[..]].concat());
                } else {
                    self.merge(staging, address, mask, &run);
                }
            }
        }
    }

    /// Stores each active lane's bytes by rewriting their words under the mutex.
    fn merge(&mut self, staging: Operand, address: Operand, mask: Operand, run: &Run) {
        for offset in (0..run.bytes).step_by(run.width.bytes() as usize) {
            let value = piece(&mut self.e, &run.values, 4, offset, run.width.bytes());
            let pointer = self.e.add_const(address, offset);
            let (update, operands) = Update::store(&mut self.e, run.width, pointer, value);
            let word = self.e.alu_const(Alu::And, pointer, !3);
            self.call_routine(Routine::Update(update), &[&[staging, word, mask], &operands[..]].concat());
        }
    }
}
