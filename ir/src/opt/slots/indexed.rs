//! Turns run-time indices into small arrays into chains of selects, after which the arrays can leave memory.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::strays::Strays;
use super::{SlotAccess, SlotUses, increment, offset_in_slot};
use crate::analysis::{Flow, Range, Ranges};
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
    for (slot, used) in uses.slots.iter() {
        if !used.awaits_offsets(function, slot) && !used.is_unread() {
            continue;
        }
        let indexed = used.accesses.iter().filter(|access| access.offset.is_none());
        let plan = |access: &SlotAccess| {
            let ranges = ranges.get_or_insert_with(|| scope.ranges(function, &flow));
            Some((access.inst, Plan::of(function, ranges, slot, access, used.is_read, scope)?))
        };
        let own = indexed.map(plan).collect::<Option<Vec<_>>>().unwrap_or_default();
        if let Some(left) = budget.checked_sub(own.iter().map(|(_, plan)| plan.offsets.len()).sum()) {
            budget = left;
            plans.extend(own);
        }
    }
    if plans.is_empty() {
        return false;
    }
    let mut strays = Strays::default();
    rewrite(function, flow.cfg.order(), &mut |builder, value| {
        plans.get(&value).map(|plan| expand(builder, value, plan, &mut strays, scope.pointer_bits()))
    });
    strays.report(function, &flow.cfg);
    true
}

/// What becomes of one access.
struct Plan {
    slot: Slot,
    /// Where in the slot it may be. There are none if nothing reads the slot.
    offsets: Vec<u32>,
    /// The last offset that is inside, for a store that has to be checked.
    last: Option<u32>,
    /// What a store adds to its place. Each place then adds it for itself, so that nothing needs the loaded value.
    amount: Option<Value>,
}

impl Plan {
    /// `None` unless the offsets are few.
    fn of(
        function: &Function,
        ranges: &Ranges,
        slot: Slot,
        access: &SlotAccess,
        is_read: bool,
        scope: &Scope,
    ) -> Option<Self> {
        let inst = &function.values[access.inst];
        let range = ranges.at(function, access.pointer, access.block);
        let last = function.slots[slot].bytes.checked_sub(access.bytes)?;
        // The library's functions have no position, and keep within their arrays.
        let is_checked = access.writes && scope.tuning().guards_stores && function.position.is_known();
        let may_stray = range.min < 0 || range.max > last.into();
        let plan = |offsets: Vec<u32>| {
            let amount = (offsets.len() > 2).then(|| increment(function, access.block, access.inst)).flatten();
            let amount = amount.filter(|&amount| !function.type_of(amount).is_vector());
            Self { slot, offsets, last: (is_checked && may_stray).then_some(last), amount }
        };
        let (align, width) = match inst.op {
            _ if !is_read => return Some(plan(Vec::new())),
            Op::Load { align } => (align, inst.ty.width),
            Op::Store { align } => (align, function.type_of(inst.args[1]).width),
            _ => return None,
        };
        let is_possible = |&offset: &u32| range.contains(&Range::exactly(offset.into(), range.bits));
        let most = (scope.tuning().select_chain / u32::from(width.div_ceil(2))) as usize;
        let aligned = (0..=last).step_by(align.min(function.slots[slot].align).max(1).into());
        let offsets: Vec<u32> = aligned.filter(is_possible).take(most + 1).collect();
        (1..=most).contains(&offsets.len()).then(|| plan(offsets))
    }
}

fn expand(builder: &mut Builder, access: Value, plan: &Plan, strays: &mut Strays, pointer_bits: u32) -> Value {
    let (inst, &Plan { slot, ref offsets, last, amount }) = (builder.function.values[access].clone(), plan);
    let stored = inst.args.get(1).copied();
    let ty = stored.map_or(inst.ty, |stored| builder.function.type_of(stored));
    let actual = offset_in_slot(builder, inst.args[0], pointer_bits);
    if let Some(last) = last {
        strays.check(builder, actual, last);
    }
    let base = builder.push(Op::SlotAddr(slot), builder.function.type_of(inst.args[0]), &[]);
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
                    let new = match amount {
                        Some(amount) => builder.binary(BinaryOp::Add, old, amount),
                        None => builder.element(stored, index),
                    };
                    let kept = builder.select(is_here, new, old);
                    builder.store(place, kept, 1);
                }
                (None, Some(others)) => *others = builder.select(is_here, old, *others),
                (None, None) => loaded.push(old),
            }
        }
    }
    if inst.ty == Type::VOID { builder.function.undef(Type::VOID) } else { builder.gather(&loaded) }
}
