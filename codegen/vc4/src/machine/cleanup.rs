//! Tidies one allocated function: shortens paths through copies, removes dead operations and empty blocks, and keeps
//! live registers safe across calls.

use quadrille_qpu_asm::{Dest, Instruction, Source, Unpack};
use quadrille_regalloc::flow::{find_live, live_out, shorten_edges};

use super::Block;
use super::op::{Note, Op, Resources, resource};
use crate::Cause;
use crate::registers::Register;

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
    shorten_edges(blocks);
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
    let mut live = block.exit_access.live_before::<Op>(live_out);
    let mut keep = vec![true; block.ops.len()];
    for i in (0..block.ops.len()).rev() {
        let op = &block.ops[i];
        let to_itself = op.as_copy().is_some() && op.access.reads == op.access.writes;
        keep[i] &= !to_itself && !op.access.is_harmless::<Op>(live);
        if keep[i] {
            if let Some(producer) = write_directly(&mut block.ops[..=i], live, &keep) {
                keep[producer] = false;
            }
            live = block.ops[i].access.live_before::<Op>(live);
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
