//! Decides which functions vanish into their callers, and puts them there.
//!
//! The decisions go from the leaves up, by sizes alone. Only then are the surviving functions expanded, from the top
//! down, so no instruction is copied more often than it ends up in the result.

use cranelift_entity::{EntityRef, EntitySet, SecondaryMap};

use super::{Context, Error};
use crate::analysis::{CallGraph, Cfg, Effects, has_waiting_loop};
use crate::{Block, Edge, FuncId, Function, Inlining, Inst, Module, Op, Slot, Space, Terminator, Type, Value};

/// The most instructions that inlining adds to a kernel by choice.
const CHOSEN_GROWTH: u64 = 50_000;
/// The most that one function adds because it takes pointers. Private ones keep their variables in memory.
const POINTER_GROWTH: u64 = 4_000;
const PRIVATE_POINTER_GROWTH: u64 = 20_000;
/// The most that inlining may add where there is no choice, for functions that wait for other work-items.
pub const GROWTH_LIMIT: u64 = 400_000;

/// Returns the functions that have grown. The callees should be compact.
pub fn inline_calls(module: &mut Module, context: &Context, graph: &CallGraph) -> Result<EntitySet<FuncId>, Error> {
    let is_inlined = decide(module, context, graph)?;
    let mut changed = EntitySet::new();
    for &id in graph.order.iter().rev() {
        if !is_inlined[id] && graph.callees[id].iter().any(|&callee| is_inlined[callee]) {
            let mut function = super::pipeline::take(module, id);
            expand(&mut function, module, &is_inlined);
            quadrille_dump::after("inline", || &function);
            module.functions[id] = function;
            changed.insert(id);
        }
    }
    Ok(changed)
}

fn decide(module: &Module, context: &Context, graph: &CallGraph) -> Result<SecondaryMap<FuncId, bool>, Error> {
    let mut sites = SecondaryMap::<FuncId, u64>::new();
    graph.order.iter().flat_map(|&id| &graph.callees[id]).for_each(|&callee| sites[callee] += 1);
    // A function's cost, and the number of its values, with its own calls inlined.
    let mut sizes = SecondaryMap::<FuncId, (u64, u64)>::new();
    let mut is_inlined = SecondaryMap::new();
    let mut waits = SecondaryMap::<FuncId, bool>::new();
    let mut added = 0u64;
    for &id in graph.order.iter().filter(|&&id| id != context.kernel && module.functions[id].is_defined()) {
        let (function, tuning) = (&module.functions[id], &context.tuning);
        let own = (
            u64::from(context.size(function, Cfg::new(function).order())),
            (function.values.len() + function.blocks.len()) as u64,
        );
        let inner = graph.callees[id].iter().filter(|&&callee| is_inlined[callee]).map(|&callee| sizes[callee]);
        sizes[id] = inner.fold(own, |sum, inner| (sum.0 + inner.0.saturating_sub(12), sum.1 + inner.1));
        let (cost, values) = sizes[id];
        let (growth, new_values) = (cost.saturating_mul(sites[id] - 1), values.saturating_mul(sites[id] - 1));
        let allowance = |ty: &Type| match ty.space() {
            Some(Space::Private) => PRIVATE_POINTER_GROWTH,
            Some(_) => POINTER_GROWTH,
            None => 0,
        };
        let allowed =
            function.params.iter().chain([&function.result]).map(allowance).fold(tuning.inline_growth.into(), u64::max);
        let is_wanted = match function.inlining {
            Inlining::Never => false,
            Inlining::Always => true,
            Inlining::Auto => cost <= tuning.inline_size.into() || growth <= allowed,
        };
        // What is no larger than a call never counts against the limit.
        let is_tiny = is_wanted && cost <= 12 && values <= 64;
        waits[id] = graph.of_function(id).intersects(Effects::BARRIER | Effects::COLLECTIVE)
            || graph.callees[id].iter().any(|&callee| waits[callee])
            || has_waiting_loop(function, graph, id);
        is_inlined[id] = waits[id]
            || is_tiny
            || (is_wanted && (new_values == 0 || added.saturating_add(new_values) <= CHOSEN_GROWTH));
        added = added.saturating_add(if is_inlined[id] && !is_tiny { new_values } else { 0 });
        if added > GROWTH_LIMIT {
            return Err(Error::InliningLimit { function: function.name.clone() });
        }
    }
    Ok(is_inlined)
}

fn expand(function: &mut Function, module: &Module, is_inlined: &SecondaryMap<FuncId, bool>) {
    let inlines = |inst: &Inst| matches!(inst.op, Op::Call(callee) if is_inlined[callee]);
    let mut work = Cfg::new(function).order().to_vec();
    while let Some(mut block) = work.pop() {
        if !function.blocks[block].body.iter().any(|&value| inlines(&function.values[value])) {
            continue;
        }
        let terminator = std::mem::replace(&mut function.blocks[block].terminator, Terminator::Return(None));
        for value in std::mem::take(&mut function.blocks[block].body) {
            let (Op::Call(callee), true) = (function.values[value].op, inlines(&function.values[value])) else {
                function.blocks[block].body.push(value);
                continue;
            };
            let result = Inst::new(Op::Param, function.type_of(value), &[]);
            let call = std::mem::replace(&mut function.values[value], result);
            let after = function.add_block();
            function.blocks[after].params.extend(Some(value).filter(|_| call.ty != Type::VOID));
            let entry = append(function, &module.functions[callee], &call, after);
            work.extend((entry.index()..function.blocks.len()).map(Block::new));
            function.blocks[block].terminator = Terminator::Jump(Edge { target: entry, args: call.args.to_vec() });
            block = after;
        }
        function.blocks[block].terminator = terminator;
    }
}

/// Copies the callee so that it returns to `after`, and gives its entry.
fn append(function: &mut Function, callee: &Function, call: &Inst, after: Block) -> Block {
    let (values, blocks, slots) = (function.values.len(), function.blocks.len(), function.slots.len());
    let moved = |value: Value| Value::new(values + value.index());
    for &slot in callee.slots.values() {
        function.slots.push(slot);
    }
    for mut inst in callee.values.values().cloned() {
        inst.args.iter_mut().for_each(|arg| *arg = moved(*arg));
        if let Op::SlotAddr(slot) = &mut inst.op {
            *slot = Slot::new(slots + slot.index());
        }
        if !inst.position.is_known() {
            inst.position = call.position;
        }
        function.values.push(inst);
    }
    for mut block in callee.blocks.values().cloned() {
        block.params.iter_mut().chain(&mut block.body).for_each(|value| *value = moved(*value));
        block.terminator.map_operands(moved);
        for edge in block.terminator.edges_mut() {
            edge.target = Block::new(blocks + edge.target.index());
        }
        if let Terminator::Return(result) = block.terminator {
            block.terminator = Terminator::Jump(Edge { target: after, args: result.into_iter().collect() });
        }
        function.blocks.push(block);
    }
    Block::new(blocks)
}
