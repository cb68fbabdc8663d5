//! Moves a conditional write up to an earlier one with the same condition, so that its tests need not run again.
//!
//! Where several batches of work-items are interleaved, each has conditions of its own, and two flags cannot hold them.

use cranelift_entity::EntityRef;

use crate::lir::{Function, ends_region};

/// How many instructions a write may pass.
const REACH: u32 = 64;

pub fn gather_selects(function: &mut Function) {
    // Places count through the function from 1. One that moves takes the place of the one that it joins.
    let (mut defined, mut read) = (vec![0; function.regs.len()], vec![0; function.regs.len()]);
    let mut tested = vec![0; function.flags.len()];
    let (mut next, mut region) = (0, 0);
    let mut places = Vec::new();
    for block in &mut function.blocks {
        for inst in &block.insts {
            next += 1;
            let mut place = next;
            if let Some(guard) = inst.guard {
                let earlier = tested[guard.flags as usize];
                let can_join = earlier > region
                    && earlier + REACH >= place
                    && inst.old().is_some_and(|old| read[old.index()] <= earlier)
                    && inst.uses().all(|value| defined[value.index()] <= earlier);
                place = if can_join { earlier } else { place };
                tested[guard.flags as usize] = place;
            }
            inst.uses().for_each(|value| read[value.index()] = place.max(read[value.index()]));
            inst.defs.iter().for_each(|value| defined[value.index()] = place);
            region = if ends_region(inst) { place } else { region };
            places.push(place);
        }
        if !places.is_sorted() {
            let mut placed: Vec<_> = places.iter().zip(block.insts.drain(..)).collect();
            placed.sort_by_key(|&(&place, _)| place);
            block.insts = placed.into_iter().map(|(_, inst)| inst).collect();
        }
        places.clear();
    }
}
