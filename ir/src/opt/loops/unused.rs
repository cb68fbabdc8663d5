//! Removes loops that are sure to end and leave nothing behind.

use cranelift_entity::SecondaryMap;

use super::{canonical_flow, canonical_loops};
use crate::Function;
use crate::analysis::Homes;
use crate::opt::context::Scope;
use crate::opt::edit::{edge, edge_mut, for_each_use};

pub fn remove_unused_loops(function: &mut Function, scope: &Scope) {
    let flow = canonical_flow(function);
    let (loops, homes) = (&flow.loops, Homes::new(function, &flow.cfg));
    let mut is_needed = SecondaryMap::with_default(!loops.is_reducible());
    for_each_use(function, &flow.cfg, |value, user| {
        loops
            .enclosing(homes.of(value))
            .take_while(|&id| !loops.contains(id, user))
            .for_each(|id| is_needed[id] = true);
    });
    for &block in flow.cfg.order() {
        let is_required = |&value| scope.graph.of_inst(function, &function.values[value]).is_required();
        if let Some(id) = loops.innermost(block) {
            is_needed[id] |= function.blocks[block].body.iter().any(is_required);
        }
    }
    let (mut ranges, mut bypasses) = (None, Vec::new());
    let mut has_inner = SecondaryMap::<_, bool>::new();
    for canonical in canonical_loops(function, &flow) {
        let exits = loops.exits(function, canonical.id);
        let way_out = exits.first().map(|&exit| edge(function, exit)).filter(|&first| {
            let is_fixed = first.args.iter().all(|&arg| !loops.contains(canonical.id, homes.of(arg)));
            !is_needed[canonical.id]
                && !has_inner[canonical.id]
                && is_fixed
                && exits.iter().all(|&exit| edge(function, exit) == first)
        });
        match way_out.filter(|_| {
            ranges.get_or_insert_with(|| scope.ranges(function, &flow)).max_trip_count(canonical.header).is_some()
        }) {
            Some(way_out) => bypasses.push((canonical.entry, way_out.clone())),
            None => loops[canonical.id].parent.into_iter().for_each(|parent| has_inner[parent] = true),
        }
    }
    for (entry, way_out) in &bypasses {
        *edge_mut(function, *entry) = way_out.clone();
    }
}
