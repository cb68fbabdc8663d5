//! Puts `tmuwt` wherever an access must see a store that may still be on its way.

use quadrille_qpu_asm::v3d::tmu::Access;
use quadrille_regalloc::Cause;
use quadrille_regalloc::lir::Slot;

use crate::lir::{Function, Inst, Kind, Own};

/// The stores that may be under way: a bit for the program's, one for arguments, and the rest shared by spill slots.
type Pending = u64;

const PROGRAM: Pending = 1;
const ARGUMENTS: Pending = 2;
const SPILLS: Pending = !(PROGRAM | ARGUMENTS);

fn bit(slot: Slot) -> Pending {
    match slot {
        Slot::Memory(slot) => 1 << (SPILLS.trailing_zeros() + slot % SPILLS.count_ones()),
        Slot::Argument(_) => ARGUMENTS,
        _ => 0,
    }
}

/// Notes an instruction, and says whether it has to wait first.
fn step(pending: &mut Pending, inst: &Inst, is_main: bool, enters_loop: bool) -> bool {
    let (needs, leaves) = match inst.kind {
        Kind::Chip(Own::Lookup { lookup, .. }) if lookup.access == Access::Store => (0, PROGRAM),
        Kind::Chip(Own::Lookup { is_ordered: true, .. } | Own::Fence) => (PROGRAM, 0),
        Kind::Chip(Own::Barrier) => (Pending::MAX, 0),
        Kind::Save(slot) => (0, bit(slot)),
        Kind::Restore(slot) => (bit(slot), 0),
        Kind::Call(_) => (0, PROGRAM | ARGUMENTS),
        Kind::Enter if !is_main => (0, PROGRAM | ARGUMENTS),
        // Otherwise a reload in the loop would wait in every round.
        Kind::Jump if enters_loop => (SPILLS, 0),
        _ => return false,
    };
    let waits = *pending & needs != 0;
    *pending = if waits { leaves } else { *pending | leaves };
    waits
}

pub fn await_stores(function: &mut Function, is_main: bool) {
    let blocks = &mut function.blocks;
    let enters_loop: Vec<bool> =
        blocks.iter().map(|block| block.succs.iter().any(|&succ| blocks[succ].depth > block.depth)).collect();
    // A wait can clear more than was asked, so what enters a block only ever grows, and the walk settles.
    let mut at_entry = vec![0; blocks.len()];
    let mut is_stale = vec![true; blocks.len()];
    while is_stale.contains(&true) {
        for (b, block) in blocks.iter().enumerate() {
            if !std::mem::take(&mut is_stale[b]) {
                continue;
            }
            let mut pending = at_entry[b];
            block.insts.iter().for_each(|inst| _ = step(&mut pending, inst, is_main, enters_loop[b]));
            for &succ in &block.succs {
                is_stale[succ] |= pending & !at_entry[succ] != 0;
                at_entry[succ] |= pending;
            }
        }
    }
    let mut insts = Vec::new();
    for (b, block) in blocks.iter_mut().enumerate() {
        for inst in block.insts.drain(..) {
            if step(&mut at_entry[b], &inst, is_main, enters_loop[b]) {
                let cause = if matches!(inst.kind, Kind::Chip(_)) { Cause::Work } else { Cause::Spill };
                insts.push(Inst::new(Kind::Chip(Own::AwaitStores), &[], &[], inst.origin).because(cause));
            }
            insts.push(inst);
        }
        std::mem::swap(&mut block.insts, &mut insts);
    }
}
