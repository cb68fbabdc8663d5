//! Selects a function's operations and packs them into words, before the file's registers are allocated.
//!
//! The words are final but for copies, branches and the signals of thread switches. Allocation adds no false
//! dependences to schedule around, since it comes later, and never has to spill, since [`room`] sees to that.

mod graph;
mod list;
mod queue;
mod room;
mod words;

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use quadrille_qpu_asm::v3d::{Threads, Version};
use quadrille_regalloc::lir::{Block, FlagsId};
use quadrille_regalloc::liveness::Liveness;

use crate::Uniform;
use crate::frame::Frame;
use crate::lir::{Function, Guard, Inst, Kind, Own, Src, ends_region};
use crate::mir::{Reg, Spread};
use crate::op::{BROADCAST, Op, Place};
use crate::pairing::Pairing;
use crate::select::{Selector, place};
use list::Scheduler;

pub struct Schedule {
    /// What the allocator sees. An instruction that is `paired` shares a word with the one before.
    pub function: Function,
    /// What [`Own::Scheduled`] indexes.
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
    for (b, (block, &start)) in source.blocks.iter().zip(&liveness.starts).enumerate() {
        let starts_loop = block.preds.iter().any(|&pred| pred >= b);
        let mut flags = if let [pred] = block.preds[..] { flags_at_exit.get(pred).copied().flatten() } else { None };
        let (mut insts, mut position) = (Vec::with_capacity(block.insts.len()), start);
        for region in block.insts.split_inclusive(ends_region) {
            let mut last = region[region.len() - 1].clone();
            selector.region(region, position, &mut flags, &mut scheduler.words.ops);
            position += 2 * region.len() as u32;
            if !scheduler.words.ops.is_empty() {
                scheduler.graph.build(&mut scheduler.words.ops, scheduler.words.pairing, &becomes);
                scheduler.graph.rank(&scheduler.words.ops, last.guard.is_some(), |value| selector.is_live_out(value));
                scheduler.run(selector.live_out_count(), registers, starts_loop, last.guard.is_some());
                take_words(&scheduler, &mut selector.regs, &mut insts, &mut ops);
            }
            insts.extend(region.iter().filter(|inst| inst.kind == Kind::Undefined).cloned());
            last.srcs.truncate(if last.guard.is_some() { 0 } else { usize::MAX });
            insts.push(last);
        }
        flags_at_exit.push(flags);
        let (params, succs, preds) = (block.params.clone(), block.succs.clone(), block.preds.clone());
        blocks.push(Block { params, insts, succs, preds, ..*block });
    }
    let mut function = Function { blocks, regs: selector.regs, flags: Vec::new() };
    drop_unread_constants(&mut function, &ops, &constants);
    Schedule { function, ops }
}

fn take_words(scheduler: &Scheduler, regs: &mut PrimaryMap<Reg, Spread>, insts: &mut Vec<Inst>, ops: &mut Vec<Op>) {
    let name = |value: Reg| scheduler.graph.values[value.index()].name;
    let stand_in = |place: Place| match place {
        Place::Accumulator(number) if number != BROADCAST && scheduler.words.pairing.version == Version::V71 => {
            Some(usize::from(number))
        }
        _ => None,
    };
    // The values that stand in for accumulators.
    let mut held = [Place::None; BROADCAST as usize];
    for word in &scheduler.words.words {
        let readable = held;
        let named = |place: Place| {
            stand_in(place)
                .map(|number| readable[number])
                .or(place.value().map(|value| Place::Value(name(value))))
                .unwrap_or(place)
        };
        // What only reads goes first and a stand-in's write last, so that no value lives past a write that takes its place.
        let mut members = word.clone();
        members.sort_by_key(|&member| {
            let dest = scheduler.words.ops[member as usize].dest;
            (stand_in(dest).is_some(), dest.value().is_some())
        });
        for (i, op) in members.iter().map(|&member| &scheduler.words.ops[member as usize]).enumerate() {
            let dest = stand_in(op.dest).map_or(named(op.dest), |number| {
                held[number] = Place::Value(regs.push(Spread::Uniform));
                held[number]
            });
            let op = Op { dest, inputs: op.inputs.map(named), old: op.old.map(name), ..*op };
            let srcs =
                [op.inputs[0].value(), op.inputs[1].value(), op.old].map(|value| value.map_or(Src::None, Src::Reg));
            let mut inst =
                Inst::new(Kind::Chip(Own::Scheduled(ops.len() as u32)), &srcs, dest.value().as_slice(), op.origin);
            (inst.paired, inst.guard) = (i > 0, op.old.map(|_| Guard { flags: 0, flag: (), set: true }));

            insts.push(inst);
            ops.push(op);
        }
    }
}

/// The scheduler may have found a uniform for every read of a constant's register.
fn drop_unread_constants(function: &mut Function, ops: &[Op], constants: &SecondaryMap<Reg, Option<Uniform>>) {
    let counts = function.use_counts();
    let is_unread = |def: &Reg| constants[*def].is_some() && counts[def.index()] == 0;
    for block in &mut function.blocks {
        let mut has_word = false;
        block.insts.retain_mut(|inst| {
            let is_kept = !inst.defs.iter().any(is_unread)
                || matches!(inst.kind, Kind::Chip(Own::Scheduled(op)) if ops[op as usize].sets_flags());
            inst.paired &= has_word;
            has_word = is_kept || inst.paired;
            is_kept
        });
    }
}
