//! Tidies one allocated function: shortens paths through copies, removes dead operations and empty blocks, and keeps
//! live registers safe across calls.

use quadrille_qpu_asm::{Dest, Instruction, Source, Unpack};

use super::op::{FLAGS, Note, Op, Resources, resource};
use super::{Block, Exit};
use crate::Cause;
use crate::registers::Register;

/// An edge's copies run before the branch instead if there are no more than this, and the other path does not mind.
const MAX_HOISTED: usize = 6;
/// How many operations a value may wait before its only copy, if it is to be computed there instead.
const SINK_REACH: usize = 12;

/// `shelters` has the block that ends in a call, a live register that it overwrites, and a register to keep it in.
pub fn clean(blocks: &mut [Block], shelters: impl Iterator<Item = (usize, Register, Register)>) {
    shelters.for_each(|kept| shelter(blocks, kept));
    blocks.iter_mut().for_each(|block| forward_copies(&mut block.ops));
    find_live(blocks);
    for b in (0..blocks.len()).rev() {
        let live_out = live_out(blocks, b);
        remove_dead(&mut blocks[b], live_out);
    }
    for b in 0..blocks.len() {
        hoist_edge(blocks, b);
    }
    thread_jumps(blocks);
    find_live(blocks);
}

fn live_out(blocks: &[Block], b: usize) -> Resources {
    blocks[b].exit.successors().iter().fold(0, |live, &succ| live | blocks[succ].live_in)
}

fn find_live(blocks: &mut [Block]) {
    // What each block needs with nothing live after it, and what passes through it.
    let summarize = |block: &Block| {
        let accesses = [&block.exit_access].into_iter().chain(block.ops.iter().rev().map(|op| &op.access));
        accesses
            .fold((0, Resources::MAX), |(needs, passes), access| (access.live_before(needs), passes & !access.kills))
    };
    let summaries: Vec<(Resources, Resources)> = blocks.iter().map(summarize).collect();
    blocks.iter_mut().for_each(|block| block.live_in = 0);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (b, &(needs, passes)) in summaries.iter().enumerate().rev() {
            let live = needs | passes & live_out(blocks, b);
            changed |= std::mem::replace(&mut blocks[b].live_in, live) != live;
        }
    }
}

/// Reads an accumulator in place of a copy of it, which takes no port and is ready a slot sooner.
fn forward_copies(ops: &mut [Op]) {
    // A copy, and the accumulator that it is of.
    let mut copies: Vec<(Source, Source)> = Vec::new();
    for op in ops {
        let rotates = !op.effects.rotated.is_empty();
        if !rotates && copies.iter().any(|&(copy, _)| op.access.reads & resource(copy) != 0) {
            op.edit(|_, inputs| {
                for input in inputs.iter_mut().filter(|input| input.unpack == Unpack::None) {
                    input.source =
                        copies.iter().find(|pair| pair.0 == input.source).map_or(input.source, |pair| pair.1);
                }
            });
        }
        copies.retain(|&(copy, original)| op.access.writes & (resource(copy) | resource(original)) == 0);
        match op.as_copy() {
            Some((Dest::A(number), original @ Source::Acc(_))) => copies.push((Source::A(number), original)),
            Some((Dest::B(number), original @ Source::Acc(_))) => copies.push((Source::B(number), original)),
            Some((Dest::Acc(number), Source::R5)) => copies.push((Source::Acc(number), Source::R5)),
            _ => {}
        }
    }
}

fn remove_dead(block: &mut Block, live_out: Resources) {
    let mut live = block.exit_access.live_before(live_out);
    let mut keep = vec![true; block.ops.len()];
    for i in (0..block.ops.len()).rev() {
        let op = &block.ops[i];
        let to_itself = op.as_copy().is_some() && op.access.reads == op.access.writes;
        keep[i] &= !to_itself && !op.access.is_harmless(live);
        if keep[i] {
            if let Some(producer) = write_directly(&mut block.ops[..=i], live, &keep) {
                keep[producer] = false;
            }
            live = block.ops[i].access.live_before(live);
        }
    }
    let mut keep = keep.into_iter();
    block.ops.retain(|_| keep.next() == Some(true));
    block.live_in = live;
}

/// If the last operation copies a value that nothing else reads, makes it compute that value instead. Returns the
/// operation that it replaces.
fn write_directly(ops: &mut [Op], live_after: Resources, kept: &[bool]) -> Option<usize> {
    let (copy, before) = ops.split_last_mut()?;
    let (dest, source) = copy.as_copy().filter(|(_, source)| !matches!(source, Source::Acc(4..)))?;
    let value = Some(resource(source)).filter(|&value| value != 0 && value & live_after == 0)?;
    let mut written = 0;
    for (i, op) in before.iter().enumerate().rev().take(SINK_REACH).filter(|&(i, _)| kept[i]) {
        if op.access.writes & value != 0 {
            let movable = op.access.kills == value && op.access.writes == value && op.access.reads & written == 0;
            if !movable || !matches!(op.instruction, Instruction::Alu(_)) {
                return None;
            }
            *copy = op.clone();
            copy.edit(|write, _| write.dest = dest);
            return Some(i);
        }
        (op.access.reads & value == 0).then_some(())?;
        written |= op.access.writes;
    }
    None
}

fn shelter(blocks: &mut [Block], (call, kept, register): (usize, Register, Register)) {
    let note = Note { origin: blocks[call].origin, cause: Cause::Spill, parameter: None };
    blocks[call].ops.push(Op::mov(register.dest(), kept.source(), note));
    blocks[call + 1].ops.insert(0, Op::mov(kept.dest(), register.source(), note));
}

/// Empties a short arm of a branch by running it before the branch, which saves the jump at its end.
fn hoist_edge(blocks: &mut [Block], b: usize) {
    let Exit::Branch { taken, other, .. } = blocks[b].exit else { return };
    for (arm, rest) in [(taken, other), (other, taken)] {
        let Exit::Jump(target) = blocks[arm].exit else { continue };
        let live = blocks[rest].live_in | FLAGS;
        let ops = &blocks[arm].ops;
        let harmless = ops.len() <= MAX_HOISTED && ops.iter().all(|op| op.access.is_harmless(live));
        if harmless && !ops.is_empty() && blocks[arm].weight >= blocks[rest].weight {
            let ops = std::mem::take(&mut blocks[arm].ops);
            blocks[b].ops.extend(ops);
            blocks[arm].live_in = blocks[target].live_in;
        }
    }
}

fn thread_jumps(blocks: &mut [Block]) {
    let mut destinations: Vec<usize> = (0..blocks.len()).collect();
    for (b, block) in blocks.iter().enumerate().rev() {
        if let (Exit::Jump(target), true) = (block.exit, block.ops.is_empty()) {
            destinations[b] = destinations[target];
        }
    }
    for block in blocks {
        if let Exit::Jump(_) | Exit::Branch { .. } = block.exit {
            block.exit.successors_mut().into_iter().for_each(|target| *target = destinations[*target]);
        }
        if let Exit::Branch { taken, other, .. } = block.exit
            && taken == other
        {
            block.exit = Exit::Jump(taken);
        }
    }
}
