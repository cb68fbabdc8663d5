//! Finds the stores around which a work-item has memory to itself.

use rustc_hash::FxHashMap;

use crate::analysis::{Accesses, Base, Flow, Linear, Object, Ranges, Rounds, Term, instructions};
use crate::{ArgFact, Block, FuncId, Function, LaunchFacts, Module, Op, Query, Value};

/// More stores to one buffer are not compared.
const MOST_STORES: usize = 64;

/// How far an address moves with some number, and how many values that takes.
type Axis = (u64, u64);

pub struct SoleStore {
    /// The least distance between any two stores to its buffer, in any work-items and rounds, whether they are made or
    /// not. So many bytes around it can be read and written back, if it runs once in each round.
    pub distance: u32,
    /// How many loops it is in.
    pub loops: u32,
}

/// The stores to each buffer that has only stores of one type, whose addresses differ by constants.
pub fn sole_stores(
    module: &Module,
    kernel: FuncId,
    facts: &LaunchFacts,
    accesses: &Accesses,
    ranges: &Ranges,
) -> FxHashMap<Value, SoleStore> {
    let function = &module.functions[kernel];
    let writes = |op: Op| matches!(op, Op::Store { .. } | Op::Atomic(_));
    let callees = module.functions.iter().filter(|&(id, _)| id != kernel);
    let flow = Flow::new(function);
    if callees.flat_map(|(_, callee)| callee.values.values()).any(|inst| writes(inst.op)) || !flow.loops.is_reducible()
    {
        return FxHashMap::default();
    }
    let mut writers = FxHashMap::<Object, Vec<Value>>::default();
    for (value, _) in instructions(function, &flow.cfg).filter(|(_, inst)| writes(inst.op)) {
        let Base::Objects(objects) = &accesses.get(kernel, value).base else { return FxHashMap::default() };
        objects.iter().for_each(|&object| writers.entry(object).or_default().push(value));
    }
    let rounds = Rounds::new(function, &flow, ranges, module.pointer_bits);
    let distance = |object: Object, stores: &[Value]| {
        let Object::Param(arg) = object else { return None };
        let is_plain = |&store: &Value| {
            matches!(function.values[store].op, Op::Store { .. }) && function.values[store].flags.is_empty()
        };
        let is_distinct = matches!(facts.arg(arg), ArgFact::Memory { distinct: true, .. });
        (is_distinct && stores.len() <= MOST_STORES && stores.iter().all(is_plain)).then_some(())?;
        let loops = |store: Value| flow.loops.enclosing(rounds.homes.of(store)).map(|id| flow.loops[id].header);
        let sums: Vec<Linear> = stores.iter().map(|&store| rounds.sum(function.values[store].args[0])).collect();
        let ty = |store: Value| function.type_of(function.values[store].args[1]);
        let are_alike = |(&store, sum): (&Value, &Linear)| {
            sum.terms == sums[0].terms && ty(store) == ty(stores[0]) && loops(store).eq(loops(stores[0]))
        };
        stores.iter().zip(&sums).all(are_alike).then_some(())?;
        let buffer = function.blocks[Function::ENTRY].params[arg];
        let axes = axes(function, &sums[0], buffer, &Vec::from_iter(loops(stores[0])), facts, ranges)?;
        least_distance(axes, sums.iter().map(|sum| sum.constant).collect())
    };
    let each = writers.iter().filter_map(|(&object, stores)| Some((stores, distance(object, stores)?)));
    let each = each.flat_map(|(stores, distance)| stores.iter().map(move |&store| (store, distance)));
    each.map(|(store, distance)| (store, SoleStore { distance, loops: flow.loops.depth(rounds.homes.of(store)) }))
        .collect()
}

/// One for each dimension and each of the loops. `None` if the address depends on anything else.
fn axes(
    function: &Function,
    address: &Linear,
    buffer: Value,
    loops: &[Block],
    facts: &LaunchFacts,
    ranges: &Ranges,
) -> Option<Vec<Axis>> {
    let mut steps = vec![0i64; 3 + loops.len()];
    (address.factor(Term::Value(buffer)) == 1).then_some(())?;
    for &(term, factor) in address.terms.iter().filter(|it| it.0 != Term::Value(buffer)) {
        let axis = match term {
            Term::Round(header) => 3 + loops.iter().position(|&own| own == header)?,
            Term::Value(id) if let Op::Query(Query::GlobalId, dimension) = function.values[id].op => dimension.into(),
            Term::Value(_) => return None,
        };
        steps[axis] = steps[axis].checked_add(factor)?;
    }
    let sizes = facts.global_size.into_iter().chain(loops.iter().map(|&header| ranges.max_trip_count(header)));
    steps.iter().zip(sizes).map(|(step, size)| Some((step.unsigned_abs(), size?))).collect()
}

fn least_distance(mut axes: Vec<Axis>, mut constants: Vec<i64>) -> Option<u32> {
    constants.sort_unstable();
    // The constants are as good as one more axis, with their least gap for a step and at least their span.
    if let Some(gap) = constants.windows(2).map(|pair| pair[0].abs_diff(pair[1])).min() {
        axes.push((gap, constants[0].abs_diff(constants[constants.len() - 1]).div_ceil(gap.max(1)).max(1) + 1));
    }
    axes.sort_unstable();
    let (mut span, mut least) = (0u64, u64::MAX);
    for (step, size) in axes.into_iter().filter(|axis| axis.1 > 1) {
        least = least.min(step.checked_sub(span)?);
        span = span.checked_add(step.checked_mul(size - 1)?)?;
    }
    u32::try_from(least).ok().filter(|_| span < 1 << 31)
}
