//! Stores: one DMA for a whole tile where its addresses form rows or columns, and a scatter otherwise.

use quadrille_codegen_vc4::mir::{Alu, Operand};
use quadrille_ir::Value;
use quadrille_ir::analysis::Shape;
use quadrille_lanes::abi::ROW_BYTES;
use quadrille_lanes::emit::{FALSE, LANES, Quantifier, TRUE, lanes_where};
use quadrille_lanes::memory::Area;
use quadrille_qpu_asm::setup::Width;

use super::atomic::Update;
use super::deferred::{defer_row, flush_stores};
use super::dma::{self, Block, Run};
use super::rows::Packing;
use super::window::write_window;
use super::{Routine, merged};
use crate::vc4::chip::{Access, Emitter, Lowerer, STAGING_ROW};
use crate::vc4::plan::Plan;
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

/// Three words a lane, as vectors that hold all of lane 0's, then all of lane 1's, and so on.
fn interleave_three(e: &mut Emitter, words: &[Operand]) -> Vec<Operand> {
    // Word `w` of lane `i` belongs in lane `3i + w`, and no two lanes meet while they move by `2i` bit by bit.
    let spread = |(index, &word): (u32, &Operand)| {
        let tripled = [1, 2, 4].into_iter().fold(word, |word, bit| {
            let moved = e.rotate(word, Const(2 * bit));
            let arrives =
                |lane: usize| (0..LANES).any(|i| i & bit != 0 && (i + 2 * (i % (2 * bit))) % LANES == lane as u32);
            e.select_lanes(lanes_where(arrives), moved, word)
        });
        e.rotate(tripled, Const(index))
    };
    let words: Vec<Operand> = (0..).zip(words).map(spread).collect();
    let row = |row: usize| {
        let takes = |word: usize| lanes_where(|lane| (row * LANES as usize + lane) % 3 == word);
        (1..3).fold(words[0], |found, word| e.select_lanes(takes(word), words[word], found))
    };
    (0..3).map(row).collect()
}

/// Whether a DMA can skip the gap between runs of `length` bytes that start `step` apart.
pub(super) fn can_step(plan: &Plan, step: u32, length: u32) -> bool {
    step.checked_sub(length).is_some_and(|gap| gap <= plan.quirks.max_gap())
}

pub fn store(l: &mut Lowerer, store: Value) {
    let value = l.function.values[store].args[1];
    let ty = l.function.type_of(value);
    let access = l.access(store, ty);
    let fits = |width: &Width| access.align >= width.bytes() && access.bytes.is_multiple_of(width.bytes());
    let width = [Width::Word, Width::Half].into_iter().find(fits).unwrap_or(Width::Byte);
    let piece_bytes = if matches!(access.area, Area::Private | Area::Window(_)) { width.bytes() } else { 4 };
    let batches = (0..l.batches()).map(|batch| {
        let (elements, size) = (l.words(value, batch), ty.element().bytes(32).min(4));
        let offsets = (0..access.bytes).step_by(piece_bytes as usize);
        offsets.map(|offset| l.e.piece(&elements, size, offset, piece_bytes)).collect()
    });
    let batches = batches.collect();
    let is_contended = l.source.waits.may_release(&l.source.accesses.get(l.id, store).base, l.space_of(store));
    let data = Data { width, batches, piece_bytes, is_contended };

    let is_whole = is_whole(l, &access);
    if is_whole == TRUE
        && !is_contended
        && matches!(access.area, Area::Global)
        && access.bytes == 4
        && width == Width::Word
        && access.shape.lane_step == Some(4)
        && l.batches() == 1
    {
        return defer_row(l, access.pointers[0], data.batches[0][0]);
    }
    flush_stores(l);
    if let Area::Window(window) = access.area {
        return write_window(l, window, &access, &data);
    }
    if is_contended {
        return scatter(l, &access, &data);
    }
    if access.ram_step() == Some(0) && l.shape(value).lane_step == Some(0) && can_move(l, width) {
        return store_once(l, &access, &data);
    }
    let cells = merged::cells(l, store, &access);
    if let Some(cells) = cells.as_ref().filter(|cells| cells.0.bytes > access.bytes) {
        return merged::store_merged(l, &access, &data, cells);
    }
    let may_be_whole = l.e.known_lanes(is_whole).is_none() || is_whole == TRUE;
    let Some(blocks) = whole_blocks(l, &access, &data).filter(|_| may_be_whole) else {
        return scatter(l, &access, &data);
    };
    let fork = (is_whole != TRUE).then(|| l.e.begin_if(is_whole, Quantifier::All));
    store_blocks(l, &blocks);
    if let Some(mut fork) = fork {
        l.e.begin_else(&mut fork, Vec::new(), true);
        // A condition on the ids alone leaves long runs, and only at the edges.
        match cells.filter(|_| l.active.depends_on_data) {
            Some(cells) => merged::store_merged(l, &access, &data, &cells),
            None => scatter(l, &access, &data),
        }
        l.e.end_if(fork, &[]);
    }
}

/// The DMAs that store a whole tile, if there are such.
pub(super) fn whole_blocks(l: &mut Lowerer, access: &Access, data: &Data) -> Option<Vec<Block>> {
    blocks(l, access, data).filter(|blocks| blocks.iter().all(|it| can_move(l, it.width())))
}

pub(super) fn store_blocks(l: &mut Lowerer, blocks: &[Block]) {
    let staging = l.context_word(STAGING_ROW);
    blocks.iter().for_each(|block| dma::store(&mut l.e, staging, block));
}

/// Whether a DMA may store elements of this width.
fn can_move(l: &Lowerer, width: Width) -> bool {
    width == Width::Word || l.plan.quirks.allows_narrow_stores()
}

/// The lanes that are active and in bounds in every batch.
fn is_whole(l: &mut Lowerer, access: &Access) -> Operand {
    let later_batches = l.batches() as u32 - 1;
    let span = access.shape.batch_step.and_then(|step| step.checked_mul(later_batches));
    let mut parts = l.active.masks.clone();
    match span.filter(|&span| span < MAX_CHECKED_SPAN) {
        Some(span) => parts.push(l.may_store(access, access.pointers[0], span + access.bytes)),
        None => parts.extend(access.pointers.iter().map(|&pointer| l.may_store(access, pointer, access.bytes))),
    }
    parts.dedup();
    l.e.all_of(&parts)
}

/// Splits the `bytes` that each lane stores from a batch's pointer on into what one DMA can move.
fn runs(
    l: &mut Lowerer,
    access: &Access,
    data: &Data,
    batch: usize,
    pieces: &[Operand],
    bytes: u32,
) -> Vec<(Operand, Run)> {
    let together = if matches!(access.area, Area::Private) { 1 } else { l.plan.staging_rows };
    let offsets = (0..bytes).step_by((together * data.piece_bytes) as usize);
    let runs = pieces.chunks(together as usize).zip(offsets).map(|(values, offset)| {
        let address = l.ram_address(access.area, batch, access.pointers[batch], offset, data.width == Width::Word);
        let bytes = (bytes - offset).min(together * data.piece_bytes);
        (address, Run { values: values.to_vec(), width: data.width, bytes })
    });
    runs.collect()
}

/// The same store of a whole tile with the lanes in the opposite order, and the batches too if they go down.
fn reversed(l: &mut Lowerer, access: &Access, data: &Data, step: u32) -> (Access, Data) {
    let to_last = step.wrapping_mul(LANES - 1);
    let mut pointers: Vec<Operand> = access.pointers.iter().map(|&first| l.e.add_const(first, to_last)).collect();
    let mut batches: Vec<Vec<Operand>> =
        data.batches.iter().map(|pieces| pieces.iter().map(|&piece| l.e.reverse(piece)).collect()).collect();
    let mut shape = access.shape.plus(Shape::constant(to_last));
    shape.lane_step = Some(step.wrapping_neg());
    if let Some(down) = shape.batch_step.filter(|&step| (step as i32) < 0) {
        pointers.reverse();
        batches.reverse();
        shape = Shape { low: shape.low_in(l.batches() as u32 - 1), batch_step: Some(down.wrapping_neg()), ..shape };
    }
    (Access { pointers, shape, ..access.clone() }, Data { batches, ..*data })
}

/// The DMAs that store a whole tile, if its addresses are regular.
fn blocks(l: &mut Lowerer, access: &Access, data: &Data) -> Option<Vec<Block>> {
    let (lanes, step) = (l.tiling.lanes, access.ram_step()?);
    if (step as i32) < 0 && step != 1 << 31 && lanes == LANES {
        let (access, data) = reversed(l, access, data, step);
        return blocks(l, &access, &data);
    }
    let is_private = matches!(access.area, Area::Private);
    let batch_step = access.shape.batch_step.filter(|_| !is_private);
    let is_row = match is_private {
        true => data.width == Width::Word,
        false => step == access.bytes && (step == data.width.bytes() || (step == 3 && lanes == LANES)),
    };
    let mut blocks = Vec::new();
    let interleaves = data.width == Width::Word
        && step == access.bytes
        && step > 4
        && (step.is_power_of_two() || step == 12)
        && lanes == LANES;
    if interleaves && !is_private {
        let rows: Vec<Vec<Operand>> = data
            .batches
            .iter()
            .map(|words| if step == 12 { interleave_three(&mut l.e, words) } else { l.e.interleave(words) })
            .collect();
        let lists = if batch_step == Some(LANES * step) { vec![rows.concat()] } else { rows };
        for (batch, values) in lists.iter().enumerate() {
            blocks.extend(row_blocks(l, access, data.width, batch, values, ROW_BYTES));
        }
        return Some(blocks);
    }
    if is_row {
        let row_step = batch_step.filter(|&row_step| can_step(l.plan, row_step, lanes * step));
        let lists = if row_step.is_some() { vec![data.batches.concat()] } else { data.batches.clone() };
        for (batch, values) in lists.iter().enumerate() {
            blocks.extend(row_blocks(l, access, data.width, batch, values, row_step.unwrap_or(ROW_BYTES)));
        }
        return Some(blocks);
    }
    if !can_step(l.plan, step, data.width.bytes()) || !(is_private || step >= access.bytes) {
        return None;
    }
    let all_bytes = access.bytes * l.batches() as u32;
    let adjoins = batch_step == Some(access.bytes) && step >= all_bytes && access.bytes.is_multiple_of(4);
    let (lists, bytes) =
        if adjoins { (vec![data.batches.concat()], all_bytes) } else { (data.batches.clone(), access.bytes) };
    for (batch, pieces) in lists.iter().enumerate() {
        let runs = runs(l, access, data, batch, pieces, bytes);
        blocks.extend(runs.into_iter().map(|(address, run)| Block::columns(address, run, lanes, step)));
    }
    Some(blocks)
}

/// Stores values whose lanes lie side by side, `step` apart from a batch's pointer on.
fn row_blocks(
    l: &mut Lowerer,
    access: &Access,
    width: Width,
    batch: usize,
    values: &[Operand],
    step: u32,
) -> Vec<Block> {
    let first = l.ram_address(access.area, batch, access.pointers[batch], 0, width == Width::Word);
    let is_whole_words = access.shape.low_in(batch as u32).modulo(4) == Some(0) && step.is_multiple_of(4);
    let unit = if is_whole_words { Width::Word } else { width };
    let (width, lane_bytes) = if access.bytes == 3 { (Width::Word, 3) } else { (width, width.bytes()) };
    let is_dense = step == LANES * width.bytes() && (values.len() as u32 * step).is_multiple_of(ROW_BYTES);
    let packing = Packing { width, is_dense: is_dense && l.tiling.lanes == LANES };
    let (together, row_bytes) = (packing.vectors_a_row(), l.tiling.lanes * lane_bytes);
    let count = (l.plan.staging_rows * together) as usize;
    let blocks = values.chunks(count).zip((0..).step_by(count)).map(|(values, done)| {
        let values = values.iter().map(|&value| if lane_bytes == 3 { pack_triples(&mut l.e, value) } else { value });
        let run = Run { values: values.collect(), width: unit, bytes: together * row_bytes };
        Block::rows(l.e.add_const(first, step.wrapping_mul(done)), run, packing, together * step)
    });
    blocks.collect()
}

/// Each batch that may store, with its mask and its runs.
fn masked_runs(l: &mut Lowerer, access: &Access, data: &Data) -> Vec<(Operand, Vec<(Operand, Run)>)> {
    let allowed = l.guarded_masks(access).into_iter().enumerate().filter(|&(_, mask)| mask != FALSE);
    allowed.map(|(batch, mask)| (mask, runs(l, access, data, batch, &data.batches[batch], access.bytes))).collect()
}

/// Stores what all lanes agree on, if any of them stores.
fn store_once(l: &mut Lowerer, access: &Access, data: &Data) {
    let staging = l.context_word(STAGING_ROW);
    for (mask, runs) in masked_runs(l, access, data) {
        l.e.if_any(mask, |e| {
            for (address, run) in runs {
                let step = run.bytes;
                dma::store(e, staging, &Block::columns(address, run, 1, step));
            }
        });
    }
}

pub(super) fn scatter(l: &mut Lowerer, access: &Access, data: &Data) {
    let staging = l.context_word(STAGING_ROW);
    for (mask, runs) in masked_runs(l, access, data) {
        let mask = l.unmirrored(mask);
        for (address, run) in runs {
            if can_move(l, run.width) && !data.is_contended {
                let routine = Routine::Scatter { width: run.width, bytes: run.bytes };
                l.call_routine(routine, &[&[staging, address, mask], &run.values[..]].concat());
            } else {
                merge(l, access, staging, address, mask, &run);
            }
        }
    }
}

/// Stores each active lane's bytes by rewriting their words under the mutex.
fn merge(l: &mut Lowerer, access: &Access, staging: Operand, address: Operand, mask: Operand, run: &Run) {
    for offset in (0..run.bytes).step_by(run.width.bytes() as usize) {
        let value = l.e.piece(&run.values, 4, offset, run.width.bytes());
        let pointer = l.e.add_const(address, offset);
        let (update, operands) = Update::store(&mut l.e, run.width, pointer, value);
        let word = l.e.alu_const(Alu::And, pointer, !3);
        // A buffer may end within a word. No atomic can be on that one, and the rest of it is not ours to write.
        let may_cross = matches!(access.area, Area::Global) && run.width != Width::Word && can_move(l, run.width);
        let is_whole = if may_cross { l.inside_any(&access.extents, word, 4) } else { TRUE };
        let is_partial = l.e.not(is_whole);
        let [whole, partial] = [is_whole, is_partial].map(|part| l.e.and(mask, part));
        l.call_routine(Routine::Update(update), &[&[staging, word, whole], &operands[..]].concat());
        if may_cross {
            let routine = Routine::Scatter { width: run.width, bytes: run.width.bytes() };
            l.call_routine(routine, &[staging, pointer, partial, value]);
        }
    }
}
