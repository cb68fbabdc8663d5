//! Turns a loop that tests at the top into a guard and a loop that tests at the bottom.

use super::{CanonicalLoop, canonical_flow, canonical_loops};
use crate::analysis::{Effects, Flow};
use crate::opt::context::Scope;
use crate::opt::duplicate::Duplicator;
use crate::opt::edit::edge_mut;
use crate::{Block, Function};

/// The largest test that is written twice.
const LARGEST_HEADER: u32 = 32;

/// Returns whether anything changed.
pub fn rotate_loops(function: &mut Function, scope: &Scope) -> bool {
    let flow = canonical_flow(function);
    let plan = |canonical: CanonicalLoop| Some((canonical, body_start(function, &flow, &canonical, scope)?));
    let plans: Vec<_> = canonical_loops(function, &flow).into_iter().filter_map(plan).collect();
    if plans.is_empty() {
        return false;
    }
    let mut duplicator = Duplicator::new(function, &flow, &|home, user| home == user);
    for (canonical, body) in plans {
        function.blocks[body].unroll = std::mem::take(&mut function.blocks[canonical.header].unroll);
        duplicator.copy(function, &[canonical.header]);
        edge_mut(function, canonical.entry).target = duplicator.block(canonical.header);
    }
    duplicator.finish(function)
}

/// The block that becomes the header, if the loop should be rotated.
fn body_start(function: &Function, flow: &Flow, canonical: &CanonicalLoop, scope: &Scope) -> Option<Block> {
    let inside = |block: Block| {
        let edges = function.blocks[block].terminator.edges();
        let mut targets =
            edges.iter().map(|edge| edge.target).filter(|&target| flow.loops.contains(canonical.id, target));
        targets.next().filter(|_| edges.len() == 2 && targets.next().is_none())
    };
    let waits = |&value| scope.graph.of_inst(function, &function.values[value]).contains(Effects::BARRIER);
    let is_small = scope.context.size(function, &[canonical.header]) <= LARGEST_HEADER;
    inside(canonical.header).filter(|_| {
        inside(canonical.latch()).is_none() && is_small && !function.blocks[canonical.header].body.iter().any(waits)
    })
}
