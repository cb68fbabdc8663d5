//! Moves conditional writes to where they cost the least.

use cranelift_entity::EntityRef;

use crate::lir::{Function, Inst, Kind, ends_region};

/// How many instructions a write may pass.
const REACH: u32 = 64;
/// How many blocks of an arm are searched for the readers of its mask.
const ARM_BLOCKS: usize = 4;

/// Moves each up to an earlier one with the same condition, so that its tests need not run again. Where several batches
/// of work-items are interleaved, each has conditions of its own, and two flags cannot hold them.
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

/// A branch tests the flags, and not the mask that is made from them. So a mask that only the branch's arm reads is made
/// in that arm, which still has the flags and may be skipped.
pub fn sink_masks(function: &mut Function) {
    let counts = function.use_counts();
    for b in 0..function.blocks.len() {
        let branch = function.blocks[b].terminator();
        let Some(tested) = branch.guard.filter(|_| matches!(branch.kind, Kind::Branch { .. })) else { continue };
        let is_constant = |inst: &Inst| inst.is_move() && inst.srcs[0].reg().is_none();
        let is_mask = |inst: &Inst| is_constant(inst) && inst.guard.is_some_and(|guard| guard.flags == tested.flags);
        let Some(at) = function.blocks[b].insts.iter().rposition(is_mask) else { continue };
        let mask = function.blocks[b].insts[at].defs[0];
        // The arm runs on until its paths have joined the other's.
        let reads_all = |&arm: &usize| {
            let blocks = (arm..function.blocks.len()).take(ARM_BLOCKS).take_while(|&within| {
                function.blocks[within]
                    .preds
                    .iter()
                    .all(|&pred| if within == arm { pred == b } else { (arm..within).contains(&pred) })
            });
            let reads = blocks.flat_map(|within| &function.blocks[within].insts).flat_map(Inst::uses);
            reads.filter(|&value| value == mask).count() == counts[mask.index()] as usize
        };
        let Some(arm) = function.blocks[b].succs.iter().copied().find(reads_all) else { continue };
        let insts = &mut function.blocks[b].insts;
        let select = insts.remove(at);
        let is_its_own = |inst: &Inst| {
            is_constant(inst)
                && inst.guard.is_none()
                && select.old() == Some(inst.defs[0])
                && counts[inst.defs[0].index()] == 1
        };
        let old = insts[..at].iter().rposition(is_its_own).map(|at| insts.remove(at));
        function.blocks[arm].insts.splice(0..0, old.into_iter().chain([select]));
    }
}
