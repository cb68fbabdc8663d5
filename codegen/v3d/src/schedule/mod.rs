//! Selects a function's operations and packs them into words, before the file's registers are allocated.
//!
//! The words are final but for copies, branches and the signals of thread switches. Allocation adds no false
//! dependences to schedule around, since it comes later, and never has to spill, since [`room`] sees to that.

mod graph;
mod list;
mod queue;
mod room;
mod words;

use cranelift_entity::{EntityRef, SecondaryMap};
use quadrille_qpu_asm::v3d::Threads;
use quadrille_regalloc::lir::{Block, FlagsId};
use quadrille_regalloc::liveness::Liveness;

use crate::Uniform;
use crate::frame::Frame;
use crate::lir::{Function, Guard, Inst, Kind, Own, Src, ends_region};
use crate::mir::Reg;
use crate::op::{Op, Place};
use crate::pairing::Pairing;
use crate::select::{Selector, place};
use list::Scheduler;

pub struct Schedule {
    /// What the allocator sees. An instruction that is `paired` shares a word with the one before.
    pub function: Function,
    /// One for each instruction that is [`Own::Scheduled`].
    pub ops: Vec<Op>,
}

/// For each value, the loop parameter that it is passed back to, also by way of conditional writes.
fn loop_parameters(function: &Function) -> SecondaryMap<Reg, Option<Reg>> {
    let mut becomes = SecondaryMap::new();
    for (b, header) in function.blocks.iter().enumerate() {
        for jump in header.preds.iter().filter(|&&pred| pred >= b).map(|&pred| function.blocks[pred].terminator()) {
            jump.uses().zip(&header.params).for_each(|(arg, &param)| becomes[arg] = Some(param));
        }
    }
    for inst in function.blocks.iter().rev().flat_map(|block| block.insts.iter().rev()) {
        if let Some(old) = inst.old() {
            becomes[old] = becomes[old].or(becomes[inst.defs[0]]);
        }
    }
    becomes
}

fn constants(function: &Function) -> SecondaryMap<Reg, Option<Uniform>> {
    let mut constants = SecondaryMap::new();
    for inst in function.insts().filter(|inst| inst.is_move() && inst.guard.is_none()) {
        if let Place::Word(word) = place(inst.srcs[0]) {
            constants[inst.defs[0]] = Some(word);
        }
    }
    constants
}

/// No more than `registers` values are live anywhere in the result.
pub fn schedule(source: &Function, pairing: &mut Pairing, threads: Threads, frame: Frame, registers: u32) -> Schedule {
    let liveness = Liveness::of_values(source);
    let (becomes, constants) = (loop_parameters(source), constants(source));
    let mut selector = Selector::new(source, &liveness, pairing.version, frame, registers);
    let mut scheduler = Scheduler::new(pairing, &constants, threads);
    let (mut blocks, mut ops) = (Vec::new(), Vec::new());
    let mut flags_at_exit: Vec<Option<FlagsId>> = Vec::new();
    for (block, &start) in source.blocks.iter().zip(&liveness.starts) {
        let mut flags = if let [pred] = block.preds[..] { flags_at_exit.get(pred).copied().flatten() } else { None };
        let (mut insts, mut position) = (Vec::with_capacity(block.insts.len()), start);
        for region in block.insts.split_inclusive(ends_region) {
            let mut last = region[region.len() - 1].clone();
            selector.region(region, position, &mut flags, &mut scheduler.words.ops);
            position += 2 * region.len() as u32;
            if !scheduler.words.ops.is_empty() {
                scheduler.graph.build(&mut scheduler.words.ops, scheduler.words.pairing, &becomes);
                scheduler.graph.rank(&scheduler.words.ops, last.guard.is_some(), |value| selector.is_live_out(value));
                scheduler.run(selector.live_out_count(), registers, last.guard.is_some());
                take_words(&scheduler, &mut insts, &mut ops);
            }
            insts.extend(region.iter().filter(|inst| inst.kind == Kind::Undefined).cloned());
            last.srcs.truncate(if last.guard.is_some() { 0 } else { usize::MAX });
            insts.push(last);
        }
        flags_at_exit.push(flags);
        let (params, succs, preds) = (block.params.clone(), block.succs.clone(), block.preds.clone());
        blocks.push(Block { params, insts, succs, preds, ..*block });
    }
    Schedule { function: Function { blocks, regs: selector.regs, flags: Vec::new() }, ops }
}

fn take_words(scheduler: &Scheduler, insts: &mut Vec<Inst>, ops: &mut Vec<Op>) {
    let name = |value: Reg| scheduler.graph.values[value.index()].name;
    let named = |place: Place| place.value().map_or(place, |value| Place::Value(name(value)));
    for word in &scheduler.words.words {
        // What only reads goes first, so that it keeps no value alive past a write that takes its register.
        let members = || word.iter().map(|&member| &scheduler.words.ops[member as usize]);
        let in_order =
            members().filter(|op| op.dest.value().is_none()).chain(members().filter(|op| op.dest.value().is_some()));
        for (i, op) in in_order.enumerate() {
            let op = Op { dest: named(op.dest), inputs: op.inputs.map(named), old: op.old.map(name), ..*op };
            let srcs =
                [op.inputs[0].value(), op.inputs[1].value(), op.old].map(|value| value.map_or(Src::None, Src::Reg));
            let mut inst = Inst::new(Kind::Chip(Own::Scheduled), &srcs, op.dest.value().as_slice(), op.origin);
            (inst.paired, inst.guard) = (i > 0, op.old.map(|_| Guard { flags: 0, flag: (), set: true }));
            insts.push(inst);
            ops.push(op);
        }
    }
}
