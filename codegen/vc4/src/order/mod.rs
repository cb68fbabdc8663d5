//! Orders each block before allocation.
//!
//! A list scheduler fills one word at a time. It follows the critical path, which sends TMU requests out early, but
//! prefers to consume what was just computed, because only short-lived values fit in accumulators and two operations
//! can share a word only if half their inputs do. It marks the pairs it hopes for, so that banks can be chosen to
//! allow them. If that needs more registers than there are, the block is scheduled again close to a frugal order.

mod graph;
mod list;

use quadrille_qpu_asm::Quirks;
use quadrille_regalloc::liveness::LiveIn;

use crate::lir::{Block, Function, Inst, Kind, Own, Sink, TESTS};
use graph::Graph;
use list::{Placed, Scheduler};

/// At most this many registers are left for a loop's constants.
const CONSTANT_ROOM: usize = 24;
/// Constants do not leave fewer registers than this for a block's own values.
const WORKING_ROOM: u32 = 12;

/// An inner loop is bound by the flags if they change this often, and once in so many instructions.
const FLAG_CHANGES: usize = 12;
const FLAG_PERIOD: usize = 10;

/// `limit` is how many values may be live without spilling.
pub fn order(function: &mut Function, live_in: &LiveIn, limit: u32, quirks: Quirks) {
    let mut graph = Graph::new(function);
    let mut scheduler = Scheduler::new(function.flags.len(), if quirks.contains(Quirks::ONE_TMU) { 1 } else { 2 });
    let (mut live_out, mut source) = (Vec::new(), Vec::new());
    for b in 0..function.blocks.len() {
        let block = &function.blocks[b];
        if block.insts.len() == 1 {
            continue;
        }
        live_out.clear();
        block.succs.iter().for_each(|&succ| live_out.extend_from_slice(&live_in[succ]));
        if block.succs.len() > 1 {
            live_out.sort();
            live_out.dedup();
        }
        let room = limit.saturating_sub(graph.build(function, b, &live_out));
        let constants = if block.depth > 0 { count_constants(&block.insts) } else { 0 };
        let target = room.saturating_sub(constants).max(room.min(graph.live_in + WORKING_ROOM));

        source.extend(source.len() as u32..block.insts.len() as u32);
        let source = &source[..block.insts.len()];
        let (most, guide) = frugal_order(&graph, source, room);
        let eager = scheduler.run(&graph, target, is_bound_by_flags(block).then_some(source), most);
        let placed = eager
            .filter(|placed| most == u32::MAX || graph.peak(placed.iter().map(|placed| placed.node)) <= most)
            .or_else(|| scheduler.run(&graph, target, Some(guide.as_deref().unwrap_or(source)), u32::MAX));
        rearrange(&mut function.blocks[b].insts, &placed.expect("a run without a limit ends"));
    }
}

/// The pressure above which a schedule is worse than following a frugal order, and that order unless it is the source's.
fn frugal_order(graph: &Graph, source: &[u32], room: u32) -> (u32, Option<Vec<u32>>) {
    if graph.values.len() <= room as usize {
        return (u32::MAX, None);
    }
    let written = graph.peak(source.iter().copied());
    let deep = (written > room).then(|| graph.depth_first()).map(|order| (graph.peak(order.iter().copied()), order));
    match deep.filter(|deep| deep.0 < written) {
        Some((peak, order)) => (peak.max(room), Some(order)),
        None => (written.max(room), None),
    }
}

/// There is one set of flags, so chains that each need it again and again cannot overlap. Starting them all early, as
/// the critical path would, only takes their values out of the accumulators.
fn is_bound_by_flags(block: &Block) -> bool {
    let tests_data = |inst: &&Inst| inst.srcs.iter().skip(TESTS).any(|src| src.reg().is_some());
    let conditions = block.insts.iter().filter(tests_data).filter_map(|inst| Some(inst.guard?.flags));
    let changes = conditions.clone().zip(conditions.skip(1)).filter(|(before, after)| before != after);
    block.depth > 1 && changes.count() >= FLAG_CHANGES.max(block.insts.len().div_ceil(FLAG_PERIOD))
}

fn count_constants(insts: &[Inst]) -> u32 {
    let mut seen = Vec::new();
    for src in insts.iter().flat_map(Inst::inputs).filter(|src| src.is_large()) {
        if seen.len() < CONSTANT_ROOM && !seen.contains(src) {
            seen.push(*src);
        }
    }
    seen.len() as u32
}

/// Applies a schedule. From here on, position alone ties a result to its request.
fn rearrange(insts: &mut [Inst], placed: &[Placed]) {
    let mut places = vec![0; insts.len()];
    for (place, &Placed { node, paired, tmu }) in placed.iter().enumerate() {
        places[node as usize] = place;
        let inst = &mut insts[node as usize];
        inst.paired = paired;
        match (&mut inst.kind, &mut inst.form.sink) {
            (_, Sink::Tmu(unit)) | (Kind::Chip(Own::TmuResult(unit)), _) => *unit = tmu,
            _ => {}
        }
        if inst.form.sink != Sink::None {
            inst.defs.clear();
        } else if matches!(inst.kind, Kind::Chip(Own::TmuResult(_) | Own::SfuResult)) {
            inst.srcs.clear();
        }
    }
    for i in 0..insts.len() {
        while let place = places[i]
            && place != i
        {
            insts.swap(i, place);
            places.swap(i, place);
        }
    }
}
