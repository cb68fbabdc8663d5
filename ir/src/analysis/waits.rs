//! The loops in which a work-item may wait for another: those whose end may depend on an atomic or a volatile load.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashSet;

use super::accesses::used_values;
use super::{Aliases, Base, CallGraph, Classes, Effects, Flow, Homes, Loop, Provenance, SHARED_CLASSES, touches};
use crate::{
    AtomicOp, Block, Cast, Comparison, FuncId, Function, Inst, LaunchFacts, Module, Op, Space, Terminator, Value,
};

/// How a kernel's work-items wait for one another. A function that waits is always inlined.
#[derive(Default)]
pub struct Waits {
    pub has_any: bool,
    /// If a loop may wait for a store that it keeps others from reaching: the back edges of all waiting loops, each as
    /// its source and its index in the terminator.
    pub edges: Vec<(Block, usize)>,
    /// The memory on which they spin with more than loads.
    contended: Option<(Aliases, Classes)>,
}

impl Waits {
    pub fn of(module: &Module, kernel: FuncId, facts: &LaunchFacts) -> Self {
        let (function, graph) = (&module.functions[kernel], CallGraph::new(module, [kernel]));
        let Some(finder) = Finder::new(function, &graph, kernel) else { return Self::default() };
        let cfg = &finder.flow.cfg;
        let aliases = Aliases::new(module, Some(kernel), facts, false);
        let provenance = Provenance::new(function, kernel, cfg, &Provenance::launch_params(function));
        let classes = |inst: &Inst| -> Classes {
            let pointers = touches(function, inst, module.pointer_bits).map(|touch| inst.args[touch.operand]);
            let own = pointers.map(|at| aliases.of_base(provenance.base(at), function.type_of(at).space()));
            own.reduce(|all, classes| all | classes).unwrap_or(SHARED_CLASSES)
        };
        let written_in = |block: Block| {
            let writes = finder.insts(block).filter(|(_, _, effects)| effects.contains(Effects::WRITES_SHARED));
            writes.fold(0, |all, (_, inst, _)| all | classes(inst))
        };
        let writers: Vec<_> = cfg.order().iter().map(|&block| (block, written_in(block))).collect();

        let (cycles, mut contended, mut may_starve) = (finder.cycles(), 0, false);
        for cycle in &cycles {
            let polls = cycle.watched.iter().map(|&value| &function.values[value]);
            let updates = polls.clone().filter(|inst| !matches!(inst.op, Op::Load { .. }));
            contended = updates.fold(contended, |all, inst| all | classes(inst));
            let watched = polls.fold(0, |all, inst| all | classes(inst));
            may_starve = may_starve || {
                let unhindered = finder.unhindered_blocks(cycle);
                writers.iter().any(|&(block, written)| written & watched != 0 && !unhindered.contains(block))
            };
        }
        // Once one loop is widened, work-items come to the others at different times.
        let back_edges = cycles.iter().filter(|_| may_starve).flat_map(|&Cycle { header, .. }| {
            let edges = finder.flow.edges_to(function, header).into_iter();
            edges.filter(move |&(from, _)| cfg.rank(from) >= cfg.rank(header))
        });
        Self { has_any: !cycles.is_empty(), edges: back_edges.collect(), contended: Some((aliases, contended)) }
    }

    /// Whether a store here may be the release of a lock on which others spin with atomics.
    pub fn may_release(&self, base: &Base, space: Option<Space>) -> bool {
        self.contended.as_ref().is_some_and(|(aliases, classes)| aliases.of_base(base, space) & classes != 0)
    }
}

/// Whether one of a function's own loops may wait. `graph` must have the effects of `function` under `id`.
pub(crate) fn has_waiting_loop(function: &Function, graph: &CallGraph, id: FuncId) -> bool {
    Finder::new(function, graph, id).is_some_and(|finder| !finder.cycles().is_empty())
}

/// Whether an instruction or a function with these effects may see another work-item's stores as they happen.
pub(crate) fn can_poll(effects: Effects) -> bool {
    effects.contains(Effects::SYNCHRONIZES | Effects::READS_SHARED)
}

/// A cycle that may wait, with the instructions by which it looks.
struct Cycle {
    /// `None` in an irreducible graph.
    id: Option<Loop>,
    header: Block,
    watched: Vec<Value>,
}

struct Finder<'a> {
    function: &'a Function,
    graph: &'a CallGraph,
    flow: Flow,
    homes: Homes,
    is_used: Vec<bool>,
}

impl<'a> Finder<'a> {
    fn new(function: &'a Function, graph: &'a CallGraph, id: FuncId) -> Option<Self> {
        let flow = can_poll(graph.of_function(id)).then(|| Flow::new(function))?;
        let (homes, is_used) = (Homes::new(function, &flow.cfg), used_values(function, &flow));
        Some(Self { function, graph, flow, homes, is_used })
    }

    fn insts(&self, block: Block) -> impl Iterator<Item = (Value, &Inst, Effects)> {
        self.function.blocks[block].body.iter().map(|&value| {
            let inst = &self.function.values[value];
            (value, inst, self.graph.of_inst(self.function, inst))
        })
    }

    fn polls(&self, blocks: &[Block]) -> Vec<Value> {
        let polls = blocks.iter().flat_map(|&block| self.insts(block)).filter(|&(value, inst, effects)| {
            can_poll(effects) && (self.is_used[value.as_u32() as usize] || inst.op.callee().is_some())
        });
        polls.map(|(value, ..)| value).collect()
    }

    /// The blocks of the cycles of which `header` is the earliest block.
    fn cycle_from(&self, header: Block) -> Vec<Block> {
        let cfg = &self.flow.cfg;
        let (mut leads_back, mut pending) = (FxHashSet::default(), vec![header]);
        while let Some(block) = pending.pop() {
            if cfg.rank(block) >= cfg.rank(header) && leads_back.insert(block) {
                pending.extend(cfg.predecessors(block));
            }
        }
        let (mut blocks, mut pending) = (Vec::new(), vec![header]);
        while let Some(block) = pending.pop() {
            if leads_back.remove(&block) {
                blocks.push(block);
                pending.extend(self.function.blocks[block].terminator.edges().iter().map(|edge| edge.target));
            }
        }
        blocks
    }

    /// Each has a poll of its own. Only such loops are converged, and widening another would split a sub-group.
    fn cycles(&self) -> Vec<Cycle> {
        let Flow { cfg, loops, .. } = &self.flow;
        if !loops.is_reducible() {
            let headers = cfg.order().iter().filter(|&&block| cfg.is_reentered(block));
            let cycles =
                headers.map(|&header| Cycle { id: None, header, watched: self.polls(&self.cycle_from(header)) });
            return cycles.filter(|cycle| !cycle.watched.is_empty()).collect();
        }
        let cycles = loops.iter().filter_map(|(id, data)| {
            let watched = self.polls(&data.blocks);
            (!watched.is_empty() && self.may_wait(id)).then_some(Cycle { id: Some(id), header: data.header, watched })
        });
        cycles.collect()
    }

    /// The blocks that no work-item is kept from while others go round a cycle: those that only lead to it, and its own,
    /// unless an enclosing loop brings back a work-item that has left.
    fn unhindered_blocks(&self, cycle: &Cycle) -> EntitySet<Block> {
        let Flow { cfg, loops, .. } = &self.flow;
        let mut blocks = EntitySet::new();
        let Some(id) = cycle.id else { return blocks };
        let mut pending = vec![cycle.header];
        while let Some(block) = pending.pop() {
            if blocks.insert(block) {
                pending.extend(cfg.predecessors(block));
            }
        }
        if let Some(outermost) = std::iter::successors(loops[id].parent, |&id| loops[id].parent).last() {
            loops[outermost].blocks.iter().for_each(|&block| _ = blocks.remove(block));
        }
        blocks
    }

    fn may_wait(&self, id: Loop) -> bool {
        let Flow { loops, dominators, .. } = &self.flow;
        let is_certain = |block: Block| loops[id].latches.iter().all(|&latch| dominators.dominates(block, latch));
        let has_barrier = |block: Block| self.insts(block).any(|(_, _, effects)| effects.contains(Effects::BARRIER));
        // The whole group goes round such a loop together.
        if loops[id].blocks.iter().any(|&block| has_barrier(block) && is_certain(block)) {
            return false;
        }
        let mut is_counted = true;
        for (block, side) in loops.exits(self.function, id) {
            match self.function.blocks[block].terminator {
                Terminator::Branch(test, _) if is_certain(block) && self.is_retry(id, test, side == 0) => return false,
                Terminator::Branch(test, _) if is_certain(block) => is_counted &= self.is_arithmetic(id, test),
                _ => is_counted = false,
            }
        }
        !is_counted
    }

    /// What a parameter of the loop's header becomes in the next round.
    fn next(&self, id: Loop, param: Value) -> Option<Value> {
        let data = &self.flow.loops[id];
        let index = self.function.blocks[data.header].params.iter().position(|&own| own == param)?;
        let [latch] = data.latches[..] else { return None };
        let edge = self.function.blocks[latch].terminator.edges().iter().find(|edge| edge.target == data.header)?;
        Some(edge.args[index])
    }

    fn is_inside(&self, id: Loop, value: Value) -> bool {
        self.flow.loops.contains(id, self.homes.of(value))
    }

    /// Whether a value follows by arithmetic alone from what the loop starts with.
    fn is_arithmetic(&self, id: Loop, value: Value) -> bool {
        let (mut seen, mut pending) = (FxHashSet::default(), vec![value]);
        while let Some(value) = pending.pop() {
            let inst = &self.function.values[value];
            if !self.is_inside(id, value) || !seen.insert(value) {
                continue;
            }
            match self.next(id, value) {
                Some(next) => pending.push(next),
                None if inst.op.is_pure() => pending.extend(&inst.args),
                None => return false,
            }
        }
        true
    }

    /// Whether the loop ends, where `test` is `holds`, once an atomic finds what this work-item last saw or left at its
    /// address. It then goes round only because another work-item has got on.
    fn is_retry(&self, id: Loop, test: Value, holds: bool) -> bool {
        let values = &self.function.values;
        let (Op::Compare(comparison), &[a, b]) = (values[test].op, &values[test].args[..]) else { return false };
        let equality = if holds { [Comparison::Eq, Comparison::FEq] } else { [Comparison::Ne, Comparison::FNe] };
        let retries = |(found, expected)| self.offers_latest(id, found, expected) || self.has_left(found, expected);
        let (a, b) = (self.bits(a), self.bits(b));
        equality.contains(&comparison) && [(a, b), (b, a)].into_iter().any(retries)
    }

    fn bits(&self, mut value: Value) -> Value {
        while self.function.values[value].op == Op::Cast(Cast::Bits) {
            value = self.function.values[value].args[0];
        }
        value
    }

    /// Whether `found` is a compare-exchange with `expected`, which is what was last seen there.
    fn offers_latest(&self, id: Loop, found: Value, expected: Value) -> bool {
        let values = &self.function.values;
        let &[address, offered, _] = &values[found].args[..] else { return false };
        let seen = self.bits(self.next(id, expected).unwrap_or(expected));
        let is_latest = self.is_inside(id, seen)
            && (seen == found || matches!(values[seen].op, Op::Load { .. }) && values[seen].args[0] == address);
        values[found].op == Op::Atomic(AtomicOp::CompareExchange)
            && self.bits(offered) == expected
            && !self.is_inside(id, address)
            && is_latest
    }

    /// Whether the last write before the atomic `found` exchanged the constant `expected` into its address, as in the
    /// usual way to add floats.
    fn has_left(&self, found: Value, expected: Value) -> bool {
        let (function, atomic) = (self.function, &self.function.values[found]);
        let (Op::Atomic(_), Op::Const(_)) = (atomic.op, function.values[expected].op) else { return false };
        let earlier = self.insts(self.homes.of(found)).take_while(|&(value, ..)| value != found);
        earlier.filter(|(_, _, effects)| effects.contains(Effects::WRITES_SHARED)).last().is_some_and(
            |(_, write, _)| {
                write.op == Op::Atomic(AtomicOp::Exchange)
                    && write.args[0] == atomic.args[0]
                    && function.values[self.bits(write.args[1])].op == function.values[expected].op
            },
        )
    }
}
