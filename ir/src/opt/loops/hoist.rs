//! Moves out of a loop what every round would compute alike.

use super::{canonical_flow, canonical_loops};
use crate::analysis::Homes;
use crate::opt::context::Scope;
use crate::opt::memory::{Action, Memory};
use crate::{Function, Op};

/// In a loop of more instructions than this, registers are scarce: only arithmetic that runs every round gets one.
const LARGE_LOOP: usize = 200;

pub fn hoist_invariants(function: &mut Function, scope: &Scope) {
    let flow = canonical_flow(function);
    let memory = Memory::new(function, &flow, scope);
    let changes = memory.changes_by_loop(function, &flow);
    let mut homes = Homes::new(function, &flow.cfg);
    for canonical in canonical_loops(function, &flow) {
        let blocks = &flow.loops[canonical.id].blocks;
        let certain = canonical.last_certain_block(function, &flow);
        let is_large = blocks.iter().map(|&block| function.blocks[block].body.len()).sum::<usize>() > LARGE_LOOP;
        // A group must hold its values all at once, so they are dearer still.
        let is_barrier = |&value: &crate::Value| matches!(function.values[value].op, Op::Barrier(_));
        if is_large
            && scope.tuning().has_arena
            && blocks.iter().any(|&it| function.blocks[it].body.iter().any(is_barrier))
        {
            continue;
        }
        let mut hoisted = Vec::new();
        for &block in blocks.iter().filter(|&&block| flow.loops.innermost(block) == Some(canonical.id)) {
            let (is_certain, is_every_round) =
                (flow.dominators.dominates(block, certain), flow.dominators.dominates(block, canonical.latch()));
            let mut body = std::mem::take(&mut function.blocks[block].body);
            hoisted.extend(body.extract_if(.., |&mut value| {
                let inst = &function.values[value];
                let is_invariant = inst.args.iter().all(|&arg| !flow.loops.contains(canonical.id, homes.of(arg)));
                let moves = is_invariant
                    && match (inst.op, memory.action(function, inst)) {
                        (Op::Build, _) => false,
                        // A vector's elements stay beside it.
                        (Op::Extract(_), _) => true,
                        (_, Action::None) if inst.op.is_pure() => is_every_round || !is_large,
                        (_, Action::None) => is_certain,
                        (_, Action::Load(location)) => {
                            is_certain && !is_large && location.classes & changes[canonical.id] == 0
                        }
                        _ => false,
                    };
                if moves {
                    homes.place(value, canonical.preheader());
                }
                moves
            }));
            function.blocks[block].body = body;
        }
        function.blocks[canonical.preheader()].body.append(&mut hoisted);
    }
}
