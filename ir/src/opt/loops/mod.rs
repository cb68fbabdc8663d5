//! Passes over loops.

mod exit_condition;
mod hoist;
mod narrow;
mod once;
mod pointers;
mod registers;
mod repeat;
mod rotate;
mod simulate;
mod strength;
mod unroll;
mod unused;

pub use hoist::hoist_invariants;
pub use narrow::narrow_params;
pub use once::open_single_rounds;
pub use pointers::count_pointer_loops;
pub use registers::promote_stores;
pub use repeat::unroll_partly;
pub use rotate::rotate_loops;
pub use strength::reduce_strength;
pub use unroll::unroll_fully;
pub use unused::remove_unused_loops;

use super::edit::{edge, funnel};
use crate::analysis::{Flow, Loop};
use crate::{Block, Function, Value};

/// Gives each loop one latch, and one way in: a block that does nothing but jump to it.
fn canonical_flow(function: &mut Function) -> Flow {
    let flow = Flow::new(function);
    let count = function.blocks.len();
    for (id, data) in flow.loops.iter() {
        let edges = flow.edges_to(function, data.header).into_iter();
        let (backs, entries): (Vec<_>, Vec<_>) = edges.partition(|&(from, _)| flow.loops.contains(id, from));
        if entries.len() > 1 || function.blocks[entries[0].0].terminator.edges().len() > 1 {
            funnel(function, &entries);
        }
        if backs.len() > 1 {
            funnel(function, &backs);
        }
    }
    if function.blocks.len() == count { flow } else { Flow::new(function) }
}

/// The two edges into the header of a loop in a [`canonical_flow`].
#[derive(Clone, Copy)]
struct CanonicalLoop {
    id: Loop,
    header: Block,
    entry: (Block, usize),
    back: (Block, usize),
}

/// Inner loops come first.
fn canonical_loops(function: &Function, flow: &Flow) -> Vec<CanonicalLoop> {
    let canonical = |(id, data): (Loop, &crate::analysis::LoopData)| {
        let edges = flow.edges_to(function, data.header);
        CanonicalLoop { id, header: data.header, entry: edges[0], back: edges[1] }
    };
    flow.loops.iter().map(canonical).collect()
}

impl CanonicalLoop {
    fn preheader(&self) -> Block {
        self.entry.0
    }

    fn latch(&self) -> Block {
        self.back.0
    }

    /// The first and the next value of one of the header's parameters.
    fn recurrence(&self, function: &Function, param: Value) -> Option<(Value, Value)> {
        let index = function.blocks[self.header].params.iter().position(|&other| other == param)?;
        Some((edge(function, self.entry).args[index], edge(function, self.back).args[index]))
    }

    /// The last block that runs whenever the loop is entered. Those that dominate it do too.
    fn last_certain_block(&self, function: &Function, flow: &Flow) -> Block {
        let exits = flow.loops.exits(function, self.id);
        exits.iter().fold(self.latch(), |block, &(exit, _)| flow.dominators.common(block, exit))
    }
}
