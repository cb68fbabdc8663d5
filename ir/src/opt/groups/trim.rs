//! Leaves out the work-items that only pad a launch to a multiple of its local size.

use crate::analysis::{CallGraph, Flow, Ranges};
use crate::opt::Context;
use crate::{Function, Module, Op, Query};

/// Cuts each dimension off after the last id that can have an effect. The kernel must not ask about its groups.
pub fn trim(module: &Module, context: &mut Context, graph: &CallGraph) -> bool {
    let function = &module.functions[context.kernel];
    let Some((global, _)) = super::plain_sizes(&context.facts).filter(|_| function.blocks.len() > 1) else {
        return false;
    };
    let flow = Flow::new(function);
    let acts = |&value| graph.of_inst(function, &function.values[value]).is_required();
    let acting = Vec::from_iter(flow.cfg.order().iter().filter(|&&block| function.blocks[block].body.iter().any(acts)));
    let is_avoidable = |block: &&crate::Block| {
        let mut exits = flow.cfg.order().iter().filter(|&&it| function.blocks[it].terminator.edges().is_empty());
        exits.any(|&exit| !flow.dominators.dominates(**block, exit))
    };
    if acting.is_empty() || !acting.iter().all(is_avoidable) {
        return false;
    }
    let (ranges, mut sizes) = (Ranges::new(module, context.kernel, &context.facts), global);
    for &value in &function.blocks[Function::ENTRY].body {
        if let Op::Query(Query::GlobalId, dimension) = function.values[value].op {
            let last = acting.iter().map(|&&block| ranges.at(function, value, block).max).fold(0, i64::max);
            sizes[usize::from(dimension)] = sizes[usize::from(dimension)].min(last as u64 + 1);
        }
    }
    if sizes != global {
        (context.facts.global_size, context.facts.local_size) = (sizes.map(Some), [Some(1); 3]);
    }
    sizes != global
}
