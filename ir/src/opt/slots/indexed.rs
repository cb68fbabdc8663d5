//! Turns run-time indices into small arrays into chains of selects, after which the arrays can leave memory.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{SlotAccess, SlotUses};
use crate::analysis::{Flow, Ranges};
use crate::opt::context::Scope;
use crate::opt::edit::{Emit, int_type, rewrite};
use crate::{BinaryOp, Builder, Comparison, Function, Op, Slot, Type, Value};

/// A function may gain this many selects, and one more for each of its values.
const LEAST_BUDGET: usize = 4096;

/// Returns whether anything changed.
pub fn index_by_selects(function: &mut Function, scope: &Scope) -> bool {
    if function.slots.is_empty() {
        return false;
    }
    let flow = Flow::new(function);
    let uses = SlotUses::new(function, &flow.cfg, scope.pointer_bits());
    let mut ranges = None;
    let mut budget = LEAST_BUDGET + function.values.len();
    let mut plans = FxHashMap::default();
    for (slot, used) in uses.slots.iter().filter(|(slot, used)| used.awaits_offsets(function, *slot)) {
        let ranges = ranges.get_or_insert_with(|| scope.ranges(function, &flow));
        let indexed = used.accesses.iter().filter(|access| access.offset.is_none());
        let plan =
            |access: &SlotAccess| Some((access.inst, (slot, candidates(function, ranges, slot, access, scope)?)));
        let own = indexed.map(plan).collect::<Option<Vec<_>>>().unwrap_or_default();
        if let Some(left) = budget.checked_sub(own.iter().map(|(_, (_, offsets))| offsets.len()).sum()) {
            budget = left;
            plans.extend(own);
        }
    }
    !plans.is_empty()
        && rewrite(function, flow.cfg.order(), &mut |builder, value| {
            plans.get(&value).map(|(slot, offsets)| expand(builder, value, *slot, offsets, scope.pointer_bits()))
        })
}

/// The offsets that a load or store may have, if they are few.
fn candidates(
    function: &Function,
    ranges: &Ranges,
    slot: Slot,
    access: &SlotAccess,
    scope: &Scope,
) -> Option<Vec<u32>> {
    let inst = &function.values[access.inst];
    let (align, width) = match inst.op {
        Op::Load { align } => (align, inst.ty.width),
        Op::Store { align } => (align, function.type_of(inst.args[1]).width),
        _ => return None,
    };
    let range = ranges.at(function, access.pointer, access.block);
    let last = function.slots[slot].bytes.checked_sub(access.bytes)?;
    let is_possible = |&offset: &u32| range.contains(&crate::analysis::Range::exactly(offset.into(), range.bits));
    let most = (scope.tuning().select_chain / u32::from(width.div_ceil(2))) as usize;
    let aligned = (0..=last).step_by(align.min(function.slots[slot].align).max(1).into());
    let offsets: Vec<u32> = aligned.filter(is_possible).take(most + 1).collect();
    (1..=most).contains(&offsets.len()).then_some(offsets)
}

fn expand(builder: &mut Builder, access: Value, slot: Slot, offsets: &[u32], pointer_bits: u32) -> Value {
    let inst = builder.function.values[access].clone();
    let stored = inst.args.get(1).copied();
    let ty = stored.map_or(inst.ty, |stored| builder.function.type_of(stored));
    let (mut pointer, mut actual) = (inst.args[0], builder.constant(int_type(pointer_bits), 0));
    while let &[base, step] = &builder.function.values[pointer].args[..] {
        (pointer, actual) = (base, builder.binary(BinaryOp::Add, actual, step));
    }
    let base = builder.push(Op::SlotAddr(slot), builder.function.type_of(pointer), &[]);
    let mut loaded = SmallVec::<[Value; 16]>::new();
    for &offset in offsets {
        let expected = builder.constant(int_type(pointer_bits), offset.into());
        let is_here = builder.compare(Comparison::Eq, actual, expected);
        for index in 0..ty.width {
            let place = builder.offset(
                base,
                (offset + u32::from(index) * ty.element().bytes(pointer_bits)).into(),
                pointer_bits,
            );
            let old = builder.load(ty.element(), place, 1);
            match (stored, loaded.get_mut(usize::from(index))) {
                (Some(stored), _) => {
                    let new = builder.element(stored, index);
                    let kept = builder.select(is_here, new, old);
                    builder.store(place, kept, 1);
                }
                (None, Some(others)) => *others = builder.select(is_here, old, *others),
                (None, None) => loaded.push(old),
            }
        }
    }
    if stored.is_some() { builder.function.undef(Type::VOID) } else { builder.gather(&loaded) }
}
