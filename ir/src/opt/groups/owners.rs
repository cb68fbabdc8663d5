//! Finds the stores around which a work-item has memory to itself.

use rustc_hash::FxHashMap;

use crate::analysis::{Accesses, Base, Decomposer, Flow, Object, instructions};
use crate::{ArgFact, FuncId, LaunchFacts, Module, Op, Query, Value};

/// For a store that is the only one to its buffer, and that each work-item makes once at most: the least distance
/// between the addresses of two work-items, whether they make it or not. So many bytes around it can be read and
/// written back.
pub fn sole_stores(module: &Module, kernel: FuncId, facts: &LaunchFacts, accesses: &Accesses) -> FxHashMap<Value, u32> {
    let function = &module.functions[kernel];
    let writes = |op: Op| matches!(op, Op::Store { .. } | Op::Atomic(_));
    let callees = module.functions.iter().filter(|&(id, _)| id != kernel);
    if callees.flat_map(|(_, callee)| callee.values.values()).any(|inst| writes(inst.op)) {
        return FxHashMap::default();
    }
    let (flow, mut writers) = (Flow::new(function), FxHashMap::<Object, u32>::default());
    for (value, _) in instructions(function, &flow.cfg).filter(|(_, inst)| writes(inst.op)) {
        let Base::Objects(objects) = &accesses.get(kernel, value).base else { return FxHashMap::default() };
        objects.iter().for_each(|&object| *writers.entry(object).or_default() += 1);
    }
    let distance = |store: Value| {
        let inst = Some(&function.values[store])
            .filter(|inst| matches!(inst.op, Op::Store { .. }) && inst.flags.is_empty())?;
        let object @ Object::Param(arg) = accesses.get(kernel, store).base.single()? else { return None };
        (writers[&object] == 1 && matches!(facts.arg(arg), ArgFact::Memory { distinct: true, .. })).then_some(())?;
        let opens = &|value| !matches!(function.values[value].op, Op::Cast(_));
        let sum =
            Decomposer { function, pointer_bits: module.pointer_bits, ranges: None, opens }.decompose(inst.args[0]);
        let mut steps = [0i64; 3];
        for &(term, factor) in
            sum.terms.iter().filter(|it| it.0.value() != function.blocks[crate::Function::ENTRY].params[arg])
        {
            let Op::Query(Query::GlobalId, dimension) = function.values[term.value()].op else { return None };
            steps[usize::from(dimension)] = steps[usize::from(dimension)].checked_add(factor)?;
        }
        least_distance(steps, facts)
    };
    let once = flow.cfg.order().iter().filter(|&&block| flow.loops.is_reducible() && flow.loops.depth(block) == 0);
    once.flat_map(|&block| &function.blocks[block].body).filter_map(|&it| Some((it, distance(it)?))).collect()
}

fn least_distance(steps: [i64; 3], facts: &LaunchFacts) -> Option<u32> {
    let axes = steps.iter().zip(facts.global_size).map(|(step, size)| Some((step.unsigned_abs(), size?)));
    let mut axes = axes.collect::<Option<Vec<_>>>()?;
    axes.sort_unstable();
    let (mut span, mut least) = (0u64, u64::MAX);
    for (step, size) in axes.into_iter().filter(|axis| axis.1 > 1) {
        least = least.min(step.checked_sub(span)?);
        span = span.checked_add(step.checked_mul(size - 1)?)?;
    }
    u32::try_from(least).ok().filter(|_| span < 1 << 31)
}
