//! Drops the barriers that only served local arrays which are gone, or are in the arena.

use cranelift_entity::SecondaryMap;

use super::context::Scope;
use super::groups::arena_of;
use super::memory::{Action, Memory};
use crate::analysis::{Flow, Object};
use crate::{Block, Fence, Function, Op, Space, Value};

/// A barrier goes if nothing that it could order has happened since the last one.
pub fn drop_idle_barriers(function: &mut Function, scope: &Scope) {
    let (flow, arena) = (Flow::new(function), arena_of(scope.module).map(Object::Global));
    let memory = Memory::new(function, &flow, scope);
    // The spaces in which all that matters is behind a barrier, after an instruction.
    let after = |fence: Fence, value: Value| {
        let inst = &function.values[value];
        match (inst.op, memory.action(function, inst)) {
            (Op::Barrier(own), _) => fence | own,
            (_, Action::None) => fence,
            (_, Action::Load(at) | Action::Store(at)) if function.type_of(at.root).space() == Some(Space::Private) => {
                fence
            }
            (_, Action::Load(at)) if at.classes & memory.changing == 0 => fence,
            (_, Action::Load(at)) if arena.is_some() && memory.provenance.base(at.root).single() == arena => fence,
            _ => Fence::empty(),
        }
    };
    let before = |at_ends: &SecondaryMap<Block, Fence>, block| {
        flow.cfg.predecessors(block).iter().fold(Fence::all(), |all, &from| all & at_ends[from])
    };
    let (mut at_ends, mut changed) = (SecondaryMap::with_default(Fence::all()), true);
    while std::mem::take(&mut changed) {
        for &block in flow.cfg.order() {
            let fence = function.blocks[block].body.iter().copied().fold(before(&at_ends, block), after);
            changed |= std::mem::replace(&mut at_ends[block], fence) != fence;
        }
    }
    let kept = |&block: &Block| {
        let (mut fence, mut body) = (before(&at_ends, block), function.blocks[block].body.clone());
        body.retain(|&value| {
            let is_idle =
                matches!(function.values[value].op, Op::Barrier(own) if !own.is_empty() && fence.contains(own));
            fence = after(fence, value);
            !is_idle
        });
        (block, body)
    };
    for (block, body) in Vec::from_iter(flow.cfg.order().iter().map(kept)) {
        function.blocks[block].body = body;
    }
}
