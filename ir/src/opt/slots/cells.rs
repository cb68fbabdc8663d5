//! Cuts slots into the cells that become variables.
//!
//! Any cut is right, since an access may take part of a cell or several cells. A good one matches the accesses.

use cranelift_entity::SecondaryMap;

use super::{SlotAccess, SlotUses};
use crate::opt::context::Scope;
use crate::opt::edit::int_type;
use crate::{Function, Op, Slot, Type};

pub const LARGEST_SLOT: u32 = 4096;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cell {
    pub offset: u32,
    pub ty: Type,
    pub bytes: u32,
}

/// The cells of each slot that can leave memory, in order.
pub fn cut_slots(function: &Function, uses: &SlotUses, scope: &Scope) -> SecondaryMap<Slot, Option<Vec<Cell>>> {
    let mut layouts = SecondaryMap::<Slot, Option<Vec<Cell>>>::new();
    let mut copies = Vec::new();
    for (slot, used) in uses.slots.iter().filter(|(_, used)| !used.escapes && !used.accesses.is_empty()) {
        if function.slots[slot].bytes <= LARGEST_SLOT && used.accesses.iter().all(|access| access.offset.is_some()) {
            let mut wanted = Vec::new();
            for access in &used.accesses {
                want(function, access, scope, &mut wanted);
                copies.extend(
                    Some(access.inst)
                        .filter(|&inst| access.writes && matches!(function.values[inst].op, Op::Copy { .. })),
                );
            }
            layouts[slot] = Some(widest(wanted));
        }
    }
    // A slot that is only copied takes its types from the other end.
    for &copy in copies.iter().chain(copies.iter().rev()) {
        let (Op::Copy { bytes, .. }, &[to, from]) = (function.values[copy].op, &function.values[copy].args[..]) else {
            continue;
        };
        let place = |pointer| {
            uses.address(pointer).and_then(|address| Some((address.slot, u32::try_from(address.offset?).ok()?)))
        };
        let Some((to, from)) = place(to).zip(place(from)) else { continue };
        for ((source, start), (target, shift)) in [(from, to), (to, from)] {
            let (Some(theirs), Some(ours)) = (&layouts[source], &layouts[target]) else { continue };
            let inside = theirs.iter().filter(|cell| cell.offset >= start && cell.offset + cell.bytes <= start + bytes);
            let moved = inside.map(|cell| Cell { offset: cell.offset - start + shift, ..*cell });
            layouts[target] = Some(widest(ours.iter().copied().chain(moved).collect()));
        }
    }
    for (slot, cells) in layouts.iter_mut() {
        if let Some(cells) = cells {
            fill_gaps(cells, &uses.slots[slot].accesses);
        }
    }
    layouts
}

/// Which of a slot's cells overlap some bytes.
pub fn overlapping(cells: &[Cell], start: u32, bytes: u32) -> std::ops::Range<usize> {
    let first = cells.partition_point(|cell| cell.offset + cell.bytes <= start);
    first..first + cells[first..].iter().take_while(|cell| cell.offset < start + bytes).count()
}

/// Adds the cells that would suit a load or store.
fn want(function: &Function, access: &SlotAccess, scope: &Scope, wanted: &mut Vec<Cell>) {
    let inst = &function.values[access.inst];
    let (ty, offset) = match (inst.op, access.offset) {
        (Op::Load { .. }, Some(offset)) => (inst.ty, offset),
        (Op::Store { .. }, Some(offset)) => (function.type_of(inst.args[1]), offset),
        _ => return,
    };
    let (ty, count) = if scope.keeps_vectors { (ty, 1) } else { (ty.element(), ty.width.into()) };
    let bytes = access.bytes / count;
    wanted.extend((0..count).map(|index| Cell { offset: offset + index * bytes, ty, bytes }));
}

/// Keeps the widest of cells that overlap, and the first of those as wide.
fn widest(mut wanted: Vec<Cell>) -> Vec<Cell> {
    wanted.sort_by_key(|cell| (std::cmp::Reverse(cell.bytes), cell.offset));
    wanted.dedup_by_key(|cell| (cell.bytes, cell.offset));
    let mut cells = Vec::<Cell>::with_capacity(wanted.len());
    for cell in wanted {
        let at = cells.partition_point(|other| other.offset + other.bytes <= cell.offset);
        if cells.get(at).is_none_or(|next| cell.offset + cell.bytes <= next.offset) {
            cells.insert(at, cell);
        }
    }
    cells
}

/// Covers with integers the bytes that are accessed but lie in no cell.
fn fill_gaps(cells: &mut Vec<Cell>, accesses: &[SlotAccess]) {
    for (start, end) in accesses.iter().filter_map(|access| Some((access.offset?, access.offset? + access.bytes))) {
        let mut offset = start;
        let mut at = cells.partition_point(|cell| cell.offset + cell.bytes <= start);
        while offset < end {
            let next = cells.get(at).map_or(end, |cell| cell.offset.min(end));
            if offset < next {
                let bytes = chunk(offset, next);
                cells.insert(at, Cell { offset, ty: int_type(8 * bytes), bytes });
            }
            offset = cells[at].offset + cells[at].bytes;
            at += 1;
        }
    }
}

/// The size of the largest aligned integer, up to a word, that starts `start..end`.
pub fn chunk(start: u32, end: u32) -> u32 {
    1 << (start | 4).trailing_zeros().min((end - start).ilog2())
}
