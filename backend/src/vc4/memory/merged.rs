//! Stores that would leave holes in a row, because of a mask or a stride, and that fill them with the old contents.
//!
//! A row takes one DMA, and a row with holes takes up to sixteen. It is right only where no other work-item stores to
//! a lane's *cell*, and the lane itself only this once. Its old contents are then the same in every cache.

use quadrille_codegen_vc4::mir::{Alu, Operand};
use quadrille_ir::Value;
use quadrille_ir::analysis::Shape;
use quadrille_lanes::emit::{LANES, Quantifier, TRUE};
use quadrille_lanes::memory::Area;
use quadrille_qpu_asm::setup::Width;

use super::cached::load_cached;
use super::store::{Data, scatter, store_blocks, whole_blocks};
use crate::vc4::chip::{Access, Lowerer};

/// The most words that a lane reads back.
const MAX_WORDS: u32 = 4;

/// The access to each lane's whole cell, and where in it the store's bytes are.
pub(super) fn cells(l: &mut Lowerer, store: Value, access: &Access) -> Option<(Access, u32)> {
    let distance = *l.source.sole_stores.get(&store).filter(|_| l.id == l.source.kernel)?;
    let bytes = access.shape.lane_step.filter(|&step| (access.bytes..=distance).contains(&step))?;
    let (within, align) = match bytes {
        1 | 3 => (0, 1),
        _ if bytes == access.bytes && bytes.is_power_of_two() && access.align == bytes.min(4) => (0, access.align),
        2 | 4 if access.shape.batch_step.is_none_or(|step| step % bytes == 0) => {
            (access.shape.low.modulo(bytes)?, bytes)
        }
        _ => return None,
    };
    let suits = matches!(access.area, Area::Global) && l.tiling.lanes == LANES && l.plan.quirks.allows_narrow_stores();
    (suits && bytes <= 4 * MAX_WORDS && within + access.bytes <= bytes).then(|| {
        let pointers = access.pointers.iter().map(|&pointer| l.e.add_const(pointer, within.wrapping_neg())).collect();
        let shape = access.shape.plus(Shape::constant(within.wrapping_neg()));
        (Access { pointers, shape, bytes, align, vector_align: align, is_proven: true, ..access.clone() }, within)
    })
}

pub(super) fn store_merged(l: &mut Lowerer, access: &Access, data: &Data, (cells, within): &(Access, u32)) {
    let anyone = l.e.any_of(&l.active.masks);
    let skip = (anyone != TRUE && !l.active.is_certain).then(|| l.e.begin_if(anyone, Quantifier::Any));
    let mut parts = l.occupied.clone();
    parts.extend(cells.pointers.iter().map(|&pointer| l.inside_any(&cells.extents, pointer, cells.bytes)));
    let are_inside = l.e.all_of(&parts);
    let mut fork = l.e.begin_if(are_inside, Quantifier::All);
    let merge = |batch: usize| {
        let old = l.bytes_from_words(cells, batch, |l, offsets| load_cached(l, cells, batch, TRUE, offsets));
        let each = |(&new, old): (&Operand, Operand)| {
            let placed = l.e.alu_const(Alu::Shl, new, 8 * within);
            let bits =
                if access.bytes == cells.bytes { u32::MAX } else { ((1 << (8 * access.bytes)) - 1) << (8 * within) };
            let (own, others) = (l.e.alu_const(Alu::And, placed, bits), l.e.alu_const(Alu::And, old, !bits));
            let new = l.e.alu(Alu::Or, own, others);
            l.e.select(l.active.masks[batch], new, old)
        };
        data.batches[batch].iter().zip(old).map(each).collect()
    };
    let batches = (0..cells.pointers.len()).map(merge).collect();
    let width = [Width::Word, Width::Half].into_iter().find(|it| it.bytes() == cells.align).unwrap_or(Width::Byte);
    match whole_blocks(l, cells, &Data { width, batches, ..*data }) {
        Some(blocks) => store_blocks(l, &blocks),
        None => scatter(l, access, data),
    }
    l.e.begin_else(&mut fork, Vec::new(), true);
    scatter(l, access, data);
    l.e.end_if(fork, &[]);
    skip.into_iter().for_each(|skip| _ = l.e.end_if(skip, &[]));
}
