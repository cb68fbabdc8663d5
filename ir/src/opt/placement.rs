//! Moves pure instructions to where they cost least: into the arm that needs them, and near their uses.

use cranelift_entity::{EntityRef, SecondaryMap};

use super::edit::{Substitution, for_each_use};
use super::numbering::Numbering;
use crate::analysis::{Flow, Homes};
use crate::{Block, Function, Op, Value};

/// How far up the dominator tree an arm is looked for.
const CLIMB: usize = 16;
/// How far down it a value is kept for a second use.
const NEAR: usize = 3;

/// Computes ahead of a branch what one of its arms and a block soon after it both compute.
pub fn share_among_arms(function: &mut Function) {
    let flow = Flow::new(function);
    if flow.cfg.order().len() <= 3 {
        return;
    }
    let (dominators, loops) = (&flow.dominators, &flow.loops);
    let (mut homes, mut numbering, mut substitution) =
        (Homes::new(function, &flow.cfg), Numbering::new(function), Substitution::default());
    for &block in dominators.preorder() {
        for value in function.blocks[block].body.clone() {
            function.values[value].args.iter_mut().for_each(|arg| *arg = substitution.resolve(*arg));
            let inst = &function.values[value];
            if !inst.op.is_pure() || matches!(inst.op, Op::Extract(_) | Op::Build) {
                continue;
            }
            // Where an earlier copy can serve from.
            let reach = |earlier: Value| match homes.of(earlier) {
                home if dominators.dominates(home, block) => Some(home),
                home => dominators.parent(home).filter(|&head| {
                    let is_near =
                        dominators.dominates(head, block) && dominators.depth(block) - dominators.depth(head) <= NEAR;
                    let has_operands = inst.args.iter().all(|&arg| dominators.dominates(homes.of(arg), head));
                    is_near
                        && has_operands
                        && [home, block].iter().all(|&arm| loops.innermost(arm) == loops.innermost(head))
                }),
            };
            let (bucket, flags) = (numbering.bucket(inst), inst.flags);
            let found = numbering.find(function, bucket, inst, |earlier, _| reach(earlier).is_some());
            let Some((earlier, home)) = found.and_then(|earlier| Some((earlier, reach(earlier)?))) else {
                numbering.insert(bucket, value, block);
                continue;
            };
            if home != homes.of(earlier) {
                homes.place(earlier, home);
                function.blocks[home].body.push(earlier);
            }
            function.values[earlier].flags &= flags;
            substitution.insert(value, earlier);
        }
    }
    for &block in flow.cfg.order() {
        function.blocks[block].body.retain(|&value| homes.of(value) == block && substitution.resolve(value) == value);
    }
    substitution.apply(function);
}

/// Moves what only one arm of a branch uses into that arm, within the same loop.
pub fn sink_into_arms(function: &mut Function, flow: &Flow) {
    if flow.cfg.order().len() == 1 || !flow.loops.is_reducible() {
        return;
    }
    // The deepest block that dominates every use seen so far. Uses are seen before their definitions.
    let mut needed_in = vec![None::<Block>; function.values.len()];
    let note = |needed_in: &mut [Option<Block>], value: Value, user: Block| {
        let known = &mut needed_in[value.index()];
        *known = Some(known.map_or(user, |known| flow.dominators.common(known, user)));
    };
    let mut arrivals = vec![Vec::new(); function.blocks.len()];
    for &block in flow.dominators.preorder().iter().rev() {
        let is_placed = |value: &Value| !function.values[*value].op.is_floating();
        function.blocks[block]
            .terminator
            .operands()
            .filter(is_placed)
            .for_each(|value| note(&mut needed_in, value, block));
        for &value in function.blocks[block].body.iter().rev() {
            let inst = &function.values[value];
            let may_move = inst.op.is_pure() && !matches!(inst.op, Op::Extract(_) | Op::Build);
            let home = needed_in[value.index()]
                .filter(|_| may_move)
                .and_then(|user| arm(function, flow, block, user))
                .unwrap_or(block);
            inst.args.iter().copied().filter(is_placed).for_each(|arg| note(&mut needed_in, arg, home));
            arrivals[home.index()].push(value);
        }
    }
    for (data, mut body) in function.blocks.values_mut().zip(arrivals) {
        body.reverse();
        data.body = body;
    }
}

/// The deepest block from `user` up to below `home` that only a branch leads to.
fn arm(function: &Function, flow: &Flow, home: Block, user: Block) -> Option<Block> {
    let is_arm =
        |block| matches!(flow.cfg.predecessors(block), &[from] if function.blocks[from].terminator.edges().len() == 2);
    let ancestors = std::iter::successors(Some(user), |&block| flow.dominators.parent(block));
    // Going round a loop from the home does not make a block any rarer.
    let is_beside = |block| flow.loops.innermost(block) == flow.loops.innermost(home);
    ancestors
        .take_while(|&block| block != home)
        .take(CLIMB)
        .find(|&block| is_arm(block) && is_beside(block) && is_beside(flow.cfg.predecessors(block)[0]))
}

/// Where a block needs more than `registers` values at once, computes each as late as it can be, if that helps.
/// A table that is filled first and consumed afterwards then needs only a window of itself.
pub fn relieve_pressure(function: &mut Function, flow: &Flow, registers: usize) {
    let is_long = |block: &Block| function.blocks[*block].body.len() > registers;
    let long: Vec<Block> = flow.cfg.order().iter().copied().filter(is_long).collect();
    if long.is_empty() {
        return;
    }
    let homes = Homes::new(function, &flow.cfg);
    let mut outlives = SecondaryMap::<Value, bool>::with_capacity(function.values.len());
    for_each_use(function, &flow.cfg, |value, user| outlives[value] |= homes.of(value) != user);
    let (mut heights, mut is_live) = (SecondaryMap::new(), SecondaryMap::new());
    for block in long {
        let data = &function.blocks[block];
        data.terminator.operands().for_each(|value| outlives[value] = true);
        let mut peak = |order: &[Value]| peak_pressure(function, order, &outlives, &mut is_live);
        let before = peak(&data.body);
        if before > registers {
            let late = latest_order(function, &data.body, &mut heights);
            if peak(&late) < before - before / 8 {
                function.blocks[block].body = late;
            }
        }
    }
}

/// Sorts by the longest path to the end of the block. Instructions with effects keep their order.
fn latest_order(function: &Function, body: &[Value], heights: &mut SecondaryMap<Value, u32>) -> Vec<Value> {
    body.iter().for_each(|&value| heights[value] = 0);
    let mut floor = 0;
    for &value in body.iter().rev() {
        let inst = &function.values[value];
        if !inst.op.is_pure() {
            floor = heights[value].max(floor + 1);
            heights[value] = floor;
        }
        for &arg in &inst.args {
            heights[arg] = heights[arg].max(heights[value] + u32::from(function.values[arg].op != Op::Build));
        }
    }
    let mut order = body.to_vec();
    order.sort_by_key(|&value| match function.values[value].op {
        Op::Extract(_) => std::cmp::Reverse(heights[function.values[value].args[0]]),
        _ => std::cmp::Reverse(heights[value]),
    });
    order
}

/// The most results of these instructions that are live at once.
fn peak_pressure(
    function: &Function,
    order: &[Value],
    outlives: &SecondaryMap<Value, bool>,
    is_live: &mut SecondaryMap<Value, Option<bool>>,
) -> usize {
    order.iter().for_each(|&value| is_live[value] = Some(outlives[value]));
    let mut live = order.iter().filter(|&&value| outlives[value]).count();
    let mut peak = live;
    for &value in order.iter().rev() {
        live -= usize::from(is_live[value].take() == Some(true));
        for &arg in &function.values[value].args {
            if is_live[arg] == Some(false) {
                is_live[arg] = Some(true);
                live += 1;
            }
        }
        peak = peak.max(live);
    }
    peak
}
