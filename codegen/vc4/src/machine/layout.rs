//! Lays the functions out as one program, with the main function first and each function's cold blocks last.
//!
//! Hazards are settled here, last of all. A block is scheduled against what its earlier predecessors leave behind, and
//! a block that branches back pads its own end to suit its target.

use cranelift_entity::EntityRef;
use quadrille_qpu_asm::hazard::{Footprint, History};
use quadrille_qpu_asm::{Alu, Branch, BranchCond, END_DELAY_SLOTS, Instruction, Signal};
use quadrille_regalloc::flow::arrange;

use super::delay::Placed;
use super::op::resource;
use super::schedule::{Scheduler, Word, by_height, in_order};
use super::{Block, Exit, Function};
use crate::registers::Register;
use crate::{BlockSize, Cause, Code, Error, mir};

/// Blocks in loops with no more operations than this are scheduled two ways.
const WORTH_RETRYING: usize = 600;
/// Slots for one spill to or from RAM while twelve QPUs share the DMA engines.
const RAM_STALL: u32 = 100;
/// That a branch back is taken, and that one forwards is not.
const BACKWARD_ODDS: f32 = 2.0;

pub fn assemble(functions: Vec<Function>) -> Result<Code, Error> {
    let blocks = arrange(functions);
    let mut placed: Vec<Placed> = blocks.iter().map(|_| Placed::default()).collect();
    let mut scheduler = Scheduler::new();
    for b in 0..blocks.len() {
        place(&mut scheduler, &blocks, &mut placed, b);
    }
    let mut predecessors = vec![0; blocks.len()];
    blocks.iter().flat_map(|block| block.exit.successors()).for_each(|succ| predecessors[succ] += 1);
    for b in 0..blocks.len() {
        fill_slots(&blocks, &mut placed, b, &predecessors);
    }
    encode(&blocks, &placed)
}

/// The branch that ends block `b`, and its target if that is a block.
fn branch_of(exit: Exit, b: usize) -> Option<(Branch, Option<usize>)> {
    let relative = |cond| Branch::relative(cond, 0, 0);
    let link = Register::LINK.dest();
    match exit {
        Exit::Jump(target) => (target != b + 1).then_some((relative(BranchCond::Always), Some(target))),
        Exit::Branch { cond, taken, .. } => Some((relative(cond), Some(taken))),
        Exit::Call { callee, .. } => Some((relative(BranchCond::Always).linking(link), Some(callee))),
        Exit::Routine { register, .. } => Some((Branch::to_register(register).linking(link), None)),
        Exit::Return { register } => Some((Branch::to_register(register), None)),
        Exit::End => None,
    }
}

/// The footprint of the first word of any of the blocks.
fn first_word<'a>(blocks: impl IntoIterator<Item = &'a Placed>) -> Footprint {
    blocks.into_iter().find_map(|block| block.words.first()).map_or(Footprint::default(), |word| word.footprint)
}

fn place(scheduler: &mut Scheduler, blocks: &[Block], placed: &mut [Placed], b: usize) {
    let block = &blocks[b];
    let branch = branch_of(block.exit, b);
    let mut attempt = |priorities: &[i32]| {
        let entry = placed[b].entry;
        let mut attempt =
            Placed { words: scheduler.schedule(&block.ops, priorities, entry), entry, ..Placed::default() };
        match branch {
            Some((_, None)) => attempt.pad_for(None, block.origin),
            Some((_, Some(target))) if target <= b => {
                attempt.pad_for(Some(first_word(placed[target..b].iter().chain([&attempt]))), block.origin);
            }
            _ => {}
        }
        branch.into_iter().for_each(|(branch, _)| attempt.add_branch(branch, block.origin));
        attempt
    };
    let conditional = matches!(block.exit, Exit::Branch { .. });
    let mut best = attempt(&in_order(&block.ops, conditional));
    if block.weight > 1.0 && (3..=WORTH_RETRYING).contains(&block.ops.len()) {
        let other = attempt(&by_height(&block.ops, conditional));
        let cost = |placed: &Placed| 2 * placed.words.len() - placed.empty_slots();
        best = if cost(&other) < cost(&best) { other } else { best };
    }
    if let Exit::End = block.exit {
        let end = [Alu::signal(Signal::End).into()].into_iter().chain([Instruction::NOP; END_DELAY_SLOTS]);
        best.words.extend(end.map(|instruction| Word::new(instruction, block.origin, Cause::Branch)));
    }

    let exit = best.exit();
    placed[b] = best;
    let falls_through = matches!(block.exit, Exit::Jump(_)) && branch.is_none() || conditional;
    let targets = branch.and_then(|(_, target)| target).into_iter().chain(falls_through.then_some(b + 1));
    targets.for_each(|target| placed[target].entry = History::join(placed[target].entry, exit));
}

fn fill_slots(blocks: &[Block], placed: &mut [Placed], b: usize, predecessors: &[u32]) {
    let Some((branch, Some(target))) = branch_of(blocks[b].exit, b).filter(|_| placed[b].empty_slots() > 0) else {
        return;
    };
    let path = |start: usize| Some((blocks[start].live_in, first_word(&placed[start..])));
    let (from_target, from_next) = match blocks[b].exit {
        Exit::Branch { .. } => {
            let from_next = (predecessors[b + 1] == 1).then(|| placed[b].borrowable(&placed[b + 1], path(target), 0));
            (placed[b].borrowable(&placed[target], path(b + 1), 0), from_next.unwrap_or(0))
        }
        _ => {
            let link = if branch.links[0] == Register::LINK.dest() { resource(Register::LINK.source()) } else { 0 };
            (placed[b].borrowable(&placed[target], None, link), 0)
        }
    };
    let odds = if target <= b { BACKWARD_ODDS } else { BACKWARD_ODDS.recip() };
    let next_weight = blocks.get(b + 1).map_or(0.0, |next| next.weight);
    if from_next > 0 && from_next as f32 * next_weight >= from_target as f32 * blocks[target].weight * odds {
        let words = placed[b + 1].words.drain(..from_next).collect();
        placed[b].end_with(words);
        placed[b + 1].branch = placed[b + 1].branch.map(|at| at - from_next);
        placed[b + 1].entry = placed[b].exit();
    } else {
        let words = placed[target].words[..from_target].to_vec();
        placed[b].end_with(words);
        placed[b].skipped = from_target;
    }
}

fn encode(blocks: &[Block], placed: &[Placed]) -> Result<Code, Error> {
    let mut starts = vec![0];
    (0..placed.len()).for_each(|b| starts.push(starts[b] + placed[b].words.len()));
    let (words, origins) = (Vec::with_capacity(starts[placed.len()]), Vec::with_capacity(starts[placed.len()]));
    let mut code = Code { words, origins, blocks: Vec::with_capacity(blocks.len()), ..Code::default() };
    for (b, (block, placed)) in blocks.iter().zip(placed).enumerate() {
        let target = branch_of(block.exit, b).and_then(|(_, target)| target);
        for (i, word) in (starts[b]..).zip(&placed.words) {
            let instruction = match (word.instruction, target) {
                (Instruction::Branch(branch), Some(target)) => Branch {
                    offset: Branch::relative(branch.cond, i, starts[target] + placed.skipped).offset,
                    ..branch
                }
                .into(),
                (other, _) => other,
            };
            code.words.push(instruction.encode().map_err(|error| Error::Check(format!("`{instruction}`: {error}")))?);
            code.origins.push((word.note.origin, word.note.cause));
            code.parameters.extend(word.note.parameter.map(|number| (i, number)));
        }
        let spill_words = placed.words.iter().filter(|word| word.note.cause == Cause::Spill).count() as u32;
        let (words, ram_spills) = (placed.words.len() as u32, block.ram_spills);
        let source = (mir::FuncId::new(block.source.0), mir::Block::new(block.source.1));
        code.blocks.push(BlockSize { source, words, spill_words, ram_spills });
        code.cost += f64::from(block.weight) * f64::from(words + RAM_STALL * ram_spills);
        code.spill_cost += f64::from(block.weight) * f64::from(spill_words + RAM_STALL * ram_spills);
    }
    Ok(code)
}
