//! Memory that lives in the VPM.
//!
//! The VPM is read and written a whole row at a time. So lanes are moved into place by rotation, and a partial
//! write reads the row first, under the mutex if another QPU could write to it meanwhile.

use quadrille_codegen_vc4::mir::{Alu, Operand};
use quadrille_ir::analysis::LowBits;
use quadrille_lanes::abi::ROW_BYTES;
use quadrille_lanes::emit::{FALSE, Hoisting, LANES, Quantifier, TRUE, ZERO};
use quadrille_qpu_asm::setup::Width;

use super::atomic::Update;
use super::fixed::{fixed_places, read_fixed, write_fixed};
use super::store::Data;
use super::{Routine, rows};
use crate::vc4::chip::{Access, Emitter, Lowerer};
use Operand::{Const, Lane};

const ROW_SHIFT: u32 = ROW_BYTES.trailing_zeros();

/// Rows that stand for memory.
#[derive(Clone, Copy)]
pub struct Window {
    pub first_row: Operand,
    pub rows: u32,
    /// The pointer to its first byte.
    pub origin: Operand,
    /// Other QPUs write to it.
    pub is_shared: bool,
}

impl Window {
    /// The row, counted from the window's first, and the column of the first lane's word.
    fn locate(self, e: &mut Emitter, pointer: Operand, low: LowBits) -> (Operand, Operand) {
        let offset = self.offset(e, pointer);
        match low.modulo(ROW_BYTES) {
            Some(within) => {
                // Neighbouring accesses then share all but a constant.
                let (variable, constant) = e.split_offset(offset);
                let constant = constant.wrapping_sub(within);
                let aligned = e.add_const(variable, constant % ROW_BYTES);
                let row = e.alu_const(Alu::Asr, aligned, ROW_SHIFT);
                (e.add_const(row, (constant as i32 >> ROW_SHIFT) as u32), Const(within / 4))
            }
            None => {
                let column = column_of(e, offset);
                (e.alu_const(Alu::Asr, offset, ROW_SHIFT), e.broadcast(column, ZERO))
            }
        }
    }

    fn offset(self, e: &mut Emitter, pointer: Operand) -> Operand {
        e.sub(pointer, self.origin)
    }

    /// The read set-up word of a row, as a sum.
    fn setup(self, e: &mut Emitter, row: Operand, is_trusted: bool) -> (Operand, u32) {
        let row = if is_trusted { row } else { e.clamp(row, ZERO, Const(self.rows - 1)) };
        let ((variable, constant), first) = (e.split_offset(row), rows::read_setup(e, self.first_row));
        (e.add(first, variable), constant)
    }

    /// Each lane's read set-up word and byte offset.
    fn lanes(self, e: &mut Emitter, pointer: Operand) -> [Operand; 2] {
        let offset = self.offset(e, pointer);
        let row = e.alu_const(Alu::Asr, offset, ROW_SHIFT);
        let (base, rows) = self.setup(e, row, false);
        [e.add_const(base, rows), offset]
    }
}

fn column_of(e: &mut Emitter, offset: Operand) -> Operand {
    let word = e.alu_const(Alu::Shr, offset, 2);
    e.alu_const(Alu::And, word, LANES - 1)
}

/// Runs `body`, which changes rows, so that no other QPU comes between its reads and writes.
pub(super) fn exclusively<T>(
    e: &mut Emitter,
    is_shared: bool,
    any_setup: Operand,
    body: impl FnOnce(&mut Emitter) -> T,
) -> T {
    rows::locked_if(e, is_shared, |e| {
        let result = body(e);
        if is_shared {
            rows::read_at(e, any_setup);
        }
        result
    })
}

/// Changes the masked lanes of a row, and returns what it held.
fn modify(
    e: &mut Emitter,
    setup: Operand,
    mask: Operand,
    update: impl FnOnce(&mut Emitter, Operand) -> Operand,
) -> Operand {
    let old = rows::read_at(e, setup);
    let new = update(e, old);
    let merged = e.select(mask, new, old);
    rows::write_after(e, setup, 0, merged);
    old
}

/// Takes lane `lane` of `found` from the column of `row` that `distances` gives for it.
fn pick(e: &mut Emitter, found: Operand, row: Operand, lane: u32, distances: Operand) -> Operand {
    let (by, is_own) = (e.broadcast(distances, Const(lane)), e.equal(Lane, Const(lane)));
    let moved = e.rotate(row, by);
    if lane == 0 { moved } else { e.select(is_own, moved, found) }
}

/// Reads each lane's own word.
pub(super) fn gather(e: &mut Emitter, setups: Operand, offsets: Operand) -> Operand {
    let columns = column_of(e, offsets);
    let distances = e.sub(Lane, columns);
    let (first_setup, first_distance) = (e.broadcast(setups, ZERO), e.broadcast(distances, ZERO));
    let alike = [e.equal(setups, first_setup), e.equal(distances, first_distance)];
    let is_run = e.all_of(&alike);
    let mut fork = e.begin_if(is_run, Quantifier::All);
    let row = rows::read_at(e, setups);
    let run = e.rotate(row, first_distance);
    e.begin_else(&mut fork, vec![run], false);
    let each = (0..LANES).fold(ZERO, |found, lane| {
        let setup = e.lane_to_front(setups, Const(lane));
        let row = rows::read_at(e, setup);
        pick(e, found, row, lane, distances)
    });
    e.end_if(fork, &[each])[0]
}

/// Applies an update to each active lane's own word, one lane at a time, and returns the old words.
pub(super) fn update_each(e: &mut Emitter, update: Update, is_shared: bool, inputs: &[Operand]) -> Operand {
    let (&[setups, offsets, mask], operands) = inputs.split_first_chunk().unwrap_or((&[ZERO; 3], &[]));
    let fork = e.begin_if(mask, Quantifier::Any);
    let columns = column_of(e, offsets);
    let (distances, targets) = (e.sub(Lane, columns), e.select(mask, columns, Const(u32::MAX)));
    let found = exclusively(e, is_shared, setups, |e| {
        (0..LANES).fold(ZERO, |found, lane| {
            let (setup, target) = (e.lane_to_front(setups, Const(lane)), e.broadcast(targets, Const(lane)));
            let operands: Vec<Operand> = operands.iter().map(|&operand| e.broadcast(operand, Const(lane))).collect();
            let is_target = e.equal(Lane, target);
            let row = modify(e, setup, is_target, |e, old| update.apply(e, old, &operands));
            pick(e, found, row, lane, distances)
        })
    });
    e.end_if_or(fork, vec![found], &[ZERO])[0]
}

pub(super) fn read_row(l: &mut Lowerer, window: Window, row: Operand, is_trusted: bool) -> Operand {
    let (base, offset) = window.setup(&mut l.e, row, is_trusted);
    if l.e.hoisting == Hoisting::None {
        l.own.row_cache.clear();
    }
    *l.own.row_cache.entry((l.e.current_block(), base, offset)).or_insert_with(|| {
        let setup = l.e.offset_for_io(base, offset);
        rows::locked_if(&mut l.e, window.is_shared && l.plan.locks_shared_reads(), |e| rows::read_at(e, setup))
    })
}

/// Writes the masked lanes of a row.
pub(super) fn write_row(
    l: &mut Lowerer,
    window: Window,
    row: Operand,
    is_trusted: bool,
    mask: Operand,
    value: Operand,
) {
    let (base, offset) = window.setup(&mut l.e, row, is_trusted);
    let whole = match mask {
        FALSE => return,
        TRUE if !(window.is_shared && window.is_tallied(l)) => value,
        _ if window.is_shared => {
            l.own.row_cache.clear();
            let setup = l.e.add_const(base, offset);
            return l.e.if_any(mask, |e| _ = exclusively(e, true, setup, |e| modify(e, setup, mask, |_, _| value)));
        }
        _ => {
            let old = read_row(l, window, row, is_trusted);
            l.e.select(mask, value, old)
        }
    };
    rows::write_after(&mut l.e, base, offset, whole);
    l.own.row_cache.retain(|&(_, own_base, _), _| own_base == base);
    l.own.row_cache.insert((l.e.current_block(), base, offset), whole);
}

/// The word that holds the byte at `offset` from each lane's pointer.
pub(super) fn read_window(
    l: &mut Lowerer,
    window: Window,
    access: &Access,
    batch: usize,
    mask: Operand,
    offset: u32,
) -> Operand {
    let pointer = l.e.add_const(access.pointers[batch], offset);
    if let Some(places) = fixed_places(l, window, pointer, mask) {
        return read_fixed(l, window, &places);
    }
    let Some(step @ (0 | 4)) = access.shape.lane_step else {
        let lanes = window.lanes(&mut l.e, pointer);
        let is_locked = window.is_shared && l.plan.locks_shared_reads();
        return l.call_routine(Routine::WindowGather { is_locked }, &lanes)[0];
    };
    let is_trusted = l.is_trusted(access, mask);
    let (row, column) =
        window.locate(&mut l.e, pointer, access.shape.low_in(batch as u32).plus(LowBits::exactly(offset)));
    let first = read_row(l, window, row, is_trusted);
    match (step, column) {
        (0, _) => l.e.broadcast(first, column),
        (_, ZERO) => first,
        _ => {
            let next = l.e.add_const(row, 1);
            let second = read_row(l, window, next, is_trusted && matches!(column, Const(_)));
            l.e.straddle(first, second, column)
        }
    }
}

pub(super) fn write_window(l: &mut Lowerer, window: Window, access: &Access, data: &Data) {
    let masks = l.guarded_masks(access);
    for (batch, mask) in masks.into_iter().enumerate().filter(|&(_, mask)| mask != FALSE) {
        for (&value, offset) in data.batches[batch].iter().zip((0..).step_by(data.piece_bytes as usize)) {
            let pointer = l.e.add_const(access.pointers[batch], offset);
            let low = access.shape.low_in(batch as u32).plus(LowBits::exactly(offset));
            let by_rows = !(data.is_contended && window.is_shared);
            match (data.width, fixed_places(l, window, pointer, mask), access.shape.lane_step) {
                (Width::Word, Some(places), step) if by_rows && step != Some(0) => {
                    write_fixed(l, window, &places, mask, value)
                }
                (Width::Word, _, Some(4)) if by_rows => write_run(l, window, pointer, low, mask, value),
                (width, _, step) => {
                    l.own.row_cache.clear();
                    let (update, mut operands) = Update::store(&mut l.e, width, pointer, value);
                    if step == Some(0) {
                        operands.iter_mut().for_each(|operand| *operand = l.e.pick_active(*operand, mask));
                        update_word(l, window, pointer, low, mask, update, &operands);
                    } else {
                        update_window(l, window, pointer, mask, update, &operands, false);
                    }
                }
            }
        }
    }
}

/// Writes consecutive words.
fn write_run(l: &mut Lowerer, window: Window, pointer: Operand, low: LowBits, mask: Operand, value: Operand) {
    let e = &mut l.e;
    let (row, column) = window.locate(e, pointer, low);
    let is_trusted = mask == TRUE && column == ZERO;
    let (value, mask, is_second) = (e.rotate(value, column), e.rotate(mask, column), e.less(Lane, column, true));
    let is_first = e.not(is_second);
    for (row, mask) in [(row, e.and(mask, is_first)), (e.add_const(row, 1), e.and(mask, is_second))] {
        write_row(l, window, row, is_trusted, mask, value);
    }
}

/// Updates the one word that all lanes point to, with uniform operands, if any is active. Returns the old word.
pub(super) fn update_word(
    l: &mut Lowerer,
    window: Window,
    pointer: Operand,
    low: LowBits,
    mask: Operand,
    update: Update,
    operands: &[Operand],
) -> Operand {
    l.e.unless_empty(mask, |e| {
        let (row, column) = window.locate(e, pointer, low);
        let (base, offset) = window.setup(e, row, true);
        let (setup, is_target) = (e.add_const(base, offset), e.equal(Lane, column));
        let update = |e: &mut Emitter, old| update.apply(e, old, operands);
        let row = exclusively(e, window.is_shared, setup, |e| modify(e, setup, is_target, update));
        vec![e.broadcast(row, column)]
    })[0]
}

/// Updates each active lane's own word. Returns the old words if `reads`.
pub(super) fn update_window(
    l: &mut Lowerer,
    window: Window,
    pointer: Operand,
    mask: Operand,
    update: Update,
    operands: &[Operand],
    reads: bool,
) -> Operand {
    let [mut setups, offsets] = window.lanes(&mut l.e, pointer);
    if window.is_shared {
        // Idle lanes write their rows back too, and another QPU may be filling theirs without the mutex.
        let meant = l.e.pick_active(setups, mask);
        setups = l.e.select(mask, setups, meant);
    }
    let routine = Routine::WindowUpdate { update, is_shared: window.is_shared, reads };
    l.call_routine(routine, &[&[setups, offsets, mask], operands].concat()).pop().unwrap_or(ZERO)
}
