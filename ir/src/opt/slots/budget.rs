//! Keeps SSA form in proportion to the source.
//!
//! A variable in SSA form takes an argument on every edge into a block where its values meet. If each of a switch's N
//! cases writes its own variable, that is N² arguments, which every later pass has to carry. Such variables stay in
//! memory, where the spiller would have sent most of them anyway.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use super::cells::{Cell, overlapping};
use super::{SlotUse, SlotUses};
use crate::analysis::Flow;
use crate::opt::ssa::Frontiers;
use crate::{Block, Function, Slot};

/// A slot that needs no more arguments than this for each access is cheap, and always leaves memory.
const ARGUMENTS_PER_ACCESS: usize = 16;
/// The other slots leave only if together they need no more than this: for any function, and for each instruction.
const FREE_ARGUMENTS: usize = 4096;
const ARGUMENTS_PER_INSTRUCTION: usize = 2;

/// Takes away the layouts of the slots that are to stay in memory.
pub fn keep_within_budget(
    function: &Function,
    flow: &Flow,
    uses: &SlotUses,
    layouts: &mut SecondaryMap<Slot, Option<Vec<Cell>>>,
) {
    let blocks = || flow.cfg.order().iter().copied();
    let instructions: usize = blocks().map(|block| function.blocks[block].body.len()).sum();
    let edges: usize = blocks().map(|block| flow.cfg.predecessors(block).len()).filter(|&count| count > 1).sum();
    let cells: usize = layouts.values().flatten().map(Vec::len).sum();
    let allowed = FREE_ARGUMENTS + ARGUMENTS_PER_INSTRUCTION * instructions;
    if cells.saturating_mul(edges) <= allowed {
        return;
    }
    let mut frontiers = Frontiers::new(function, flow);
    let (mut left, mut dear) = (Some(allowed), Vec::new());
    for (slot, cells) in layouts.iter().filter_map(|(slot, cells)| Some((slot, cells.as_ref()?))) {
        let cheap = ARGUMENTS_PER_ACCESS * uses.slots[slot].accesses.len().max(cells.len());
        let needed = arguments(&mut frontiers, cells, &uses.slots[slot], cheap.max(left.unwrap_or(0)));
        if needed.is_none_or(|needed| needed > cheap) {
            left = left.zip(needed).and_then(|(left, needed)| left.checked_sub(needed));
            dear.push(slot);
        }
    }
    if left.is_none() {
        dear.into_iter().for_each(|slot| layouts[slot] = None);
    }
}

/// How many arguments a slot's cells need, unless that is more than `most`.
fn arguments(frontiers: &mut Frontiers, cells: &[Cell], used: &SlotUse, most: usize) -> Option<usize> {
    // For each cell, the blocks that write it, and those that read it first.
    let mut blocks = vec![<[SmallVec<[Block; 4]>; 2]>::default(); cells.len()];
    for access in &used.accesses {
        for [writes, reads] in &mut blocks[overlapping(cells, access.offset?, access.bytes)] {
            if writes.last() != Some(&access.block) {
                let blocks = if access.writes { writes } else { reads };
                blocks.push(access.block);
            }
        }
    }
    blocks.iter().try_fold(0, |count, [writes, reads]| Some(count + frontiers.arguments(writes, reads, most - count)?))
}
