//! Lays the blocks out as one program, and the uniforms in the order in which the words read them.
//!
//! A branch that is taken leaves that order, so it takes a uniform of its own that says how far the stream moves.

use cranelift_entity::EntityRef;
use quadrille_qpu_asm::v3d::{Branch, BranchCond, DeadLanes, Instruction, Target, UniformTarget};
use quadrille_qpu_asm::{BRANCH_BASE, INSTRUCTION_BYTES};
use quadrille_regalloc::convention::LINK;
use quadrille_regalloc::{BlockSize, Cause, Error};

use crate::emit::RETURN_LINK;
use crate::op::{Op, Place};
use crate::pairing::Pairing;
use crate::slots::{Line, pack};
use crate::word::{Block, Exit, FLAGS, Word, resource};
use crate::{Code, Entry, Options, Uniform, mir};

/// Slots that one access to the frame costs beside its words, while four QPUs share a TMU.
const SPILL_STALL: u32 = 6;

const JUMP: Branch = Branch {
    cond: BranchCond::Always,
    dead_lanes: DeadLanes::Counted,
    link: false,
    target: Target::Relative(0),
    uniforms: Some(UniformTarget::Relative),
};

/// The block that the branch at the end of block `b` goes to, if it has such a branch.
fn target_of(exit: Exit, b: usize) -> Option<usize> {
    match exit {
        Exit::Jump(target) => Some(target).filter(|&target| target != b + 1),
        Exit::Branch { taken: target, .. } | Exit::Call { callee: target, .. } => Some(target),
        Exit::Routine { .. } | Exit::Return { .. } | Exit::End => None,
    }
}

/// Also returns where each block starts.
pub fn assemble(mut blocks: Vec<Block>, pairing: &mut Pairing, options: &Options) -> Result<(Code, Vec<Entry>), Error> {
    let mut lines: Vec<Line> =
        blocks.iter_mut().enumerate().map(|(b, block)| line(block, b, pairing, options)).collect();
    let mut predecessors = vec![0; blocks.len()];
    blocks.iter().flat_map(|block| block.exit.successors()).for_each(|succ| predecessors[succ] += 1);
    (0..blocks.len()).for_each(|b| fill_slots(&blocks, &mut lines, b, &predecessors));
    encode(&blocks, &mut lines, options)
}

fn line(block: &mut Block, b: usize, pairing: &mut Pairing, &Options { version, threads, .. }: &Options) -> Line {
    let mut line = Line::new(version, threads, block.origin);
    pack(std::mem::take(&mut block.ops), pairing).iter().for_each(|word| line.add(word, pairing));
    match block.exit {
        Exit::Branch { cond, .. } => line.add_branch(Branch { cond, ..JUMP }, FLAGS),
        Exit::End => line.end(pairing),
        Exit::Return { .. } => {
            // A branch has one register, so the stream goes back first. It starts with where the code goes.
            let link = Place::numbered(LINK, version);
            let Place::File(number) = link else { unreachable!("the link is in the file") };
            line.add_branch(Branch { uniforms: Some(UniformTarget::File(number)), ..JUMP }, resource(link, version));
            let read = Op { uniform: None, ..Op::uniform(link, RETURN_LINK) }.noted(block.origin, Cause::Branch);
            line.add(&Word::new(read, version, false), pairing);
            line.add_branch(Branch { target: Target::File(number), uniforms: None, ..JUMP }, resource(link, version));
        }
        _ if target_of(block.exit, b).is_some() => line.add_branch(JUMP, 0),
        _ => line.fall_through(JUMP),
    }
    line
}

/// Delay slots that are still empty take the first words of a successor, if those do no harm on the other path.
fn fill_slots(blocks: &[Block], lines: &mut [Line], b: usize, predecessors: &[u32]) {
    let Some(target) = target_of(blocks[b].exit, b).filter(|_| lines[b].empty_slots() > 0) else { return };
    let is_conditional = matches!(blocks[b].exit, Exit::Branch { .. });
    let from_target = lines[b].borrowable(&lines[target], is_conditional.then(|| blocks[b + 1].live_in));
    let owns_next = is_conditional && predecessors[b + 1] == 1;
    let from_next = if owns_next { lines[b].borrowable(&lines[b + 1], Some(blocks[target].live_in)) } else { 0 };
    // A branch back is usually taken, and one forwards is not.
    let odds = if target <= b { 2.0 } else { 0.5 };
    if from_next > 0 && from_next as f32 * blocks[b + 1].weight >= from_target as f32 * blocks[target].weight * odds {
        let slots = lines[b + 1].give(from_next);
        lines[b].end_with(&slots);
    } else {
        let slots = lines[target].slots[..from_target].to_vec();
        lines[b].end_with(&slots);
        lines[b].skipped = from_target;
    }
}

/// Where each block's words and uniforms start. Those after a call come after an aligned word for the return.
fn find_starts(blocks: &[Block], lines: &mut [Line]) -> Vec<Entry> {
    let mut starts = vec![Entry::default()];
    for (b, (block, line)) in blocks.iter().zip(lines).enumerate() {
        let target = target_of(block.exit, b);
        let mut uniforms = line.slots.iter().filter(|slot| slot.uniform.is_some()).count() as u32;
        if let (Some(at), Some(target)) = (line.branch, target)
            && let Instruction::Branch(branch) = &mut line.slots[at].instruction
        {
            // A loop that reads no uniform leaves the stream alone.
            let stays = target <= b && starts[target].uniform == starts[b].uniform + uniforms;
            branch.uniforms.take_if(|_| stays);
            uniforms += u32::from(!stays);
        }
        let mut uniform = starts[b].uniform + uniforms;
        if let Exit::Call { .. } = block.exit {
            uniform = uniform.next_multiple_of(2) + 1;
        }
        starts.push(Entry { word: starts[b].word + line.slots.len() as u32, uniform });
    }
    starts
}

fn encode(blocks: &[Block], lines: &mut [Line], options: &Options) -> Result<(Code, Vec<Entry>), Error> {
    let starts = find_starts(blocks, lines);
    let mut code = Code::default();
    for (b, (block, line)) in blocks.iter().zip(lines).enumerate() {
        let next = starts[b + 1];
        for slot in &line.slots {
            let mut instruction = slot.instruction;
            if let (Instruction::Branch(branch), Some(target)) = (&mut instruction, target_of(block.exit, b)) {
                let words = (starts[target].word + line.skipped as u32).wrapping_sub(code.words.len() as u32);
                branch.target =
                    Target::Relative(words.wrapping_mul(INSTRUCTION_BYTES).wrapping_sub(BRANCH_BASE) as i32);
                let uniforms = starts[target].uniform.wrapping_sub(code.uniforms.len() as u32 + 1);
                code.uniforms.extend(branch.uniforms.map(|_| Uniform::Const(uniforms.wrapping_mul(4))));
            }
            code.uniforms.extend(
                slot.uniform.map(|word| if word == RETURN_LINK { Uniform::Uniforms(next.uniform - 1) } else { word }),
            );
            code.words.push(
                instruction
                    .encode(options.version)
                    .map_err(|error| Error::Check(format!("`{instruction}`: {error}")))?,
            );
            code.origins.push(slot.note);
        }
        code.uniforms.resize(next.uniform as usize, Uniform::Code(next.word));

        let spill_words = line.slots.iter().filter(|slot| slot.note.1 == Cause::Spill).count() as u32;
        let (words, ram_spills) = (line.slots.len() as u32, block.ram_spills);
        let source = (mir::FuncId::new(block.source.0), mir::Block::new(block.source.1));
        code.blocks.push(BlockSize { source, words, spill_words, ram_spills });
        code.cost += f64::from(block.weight) * f64::from(words + SPILL_STALL * ram_spills);
        code.spill_cost += f64::from(block.weight) * f64::from(spill_words + SPILL_STALL * ram_spills);
    }
    Ok((code, starts))
}
