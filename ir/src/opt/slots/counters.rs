//! Packs the gains of a private array of counters into a few words.
//!
//! An increment at a run-time index costs an instruction or two for each word that it might change, and 64 words do not
//! fit in the registers. If all increments together are sure to be small, each counter's gain is a field of a second
//! array, which loads add to the first.

use rustc_hash::FxHashMap;

use super::{SlotAccess, SlotUse, SlotUses, increment, offset_in_slot};
use crate::analysis::{Flow, Ranges};
use crate::opt::context::Scope;
use crate::opt::edit::{Emit, int_type, rewrite};
use crate::{BinaryOp, Builder, Function, Op, Slot, SlotData, Space, Type, Value};

/// Fewer counters are as quick unpacked.
const LEAST_COUNTERS: u32 = 16;

#[derive(Clone, Copy)]
struct Gains {
    slot: Slot,
    /// Of a counter, and of its gain.
    bytes: u32,
    bits: u32,
}

/// Returns whether anything changed.
pub fn pack_counters(function: &mut Function, scope: &Scope) -> bool {
    if function.slots.is_empty() || scope.tuning().select_chain < LEAST_COUNTERS {
        return false;
    }
    let flow = Flow::new(function);
    let uses = SlotUses::new(function, &flow.cfg, scope.pointer_bits());
    let (mut ranges, mut plans, mut packed) = (None, FxHashMap::default(), Vec::new());
    for (slot, used) in
        uses.slots.iter().filter(|(slot, used)| used.awaits_offsets(function, *slot)).collect::<Vec<_>>()
    {
        let Some(increments) = increments(function, &flow, used) else { continue };
        let ranges = ranges.get_or_insert_with(|| scope.ranges(function, &flow));
        let Some(total) = total_gain(function, &flow, ranges, &increments) else { continue };
        let Some(bits) = [4, 8, 16].into_iter().find(|bits| total >> bits == 0) else { continue };
        let (bytes, all_bytes) = (increments[0].0.bytes, function.slots[slot].bytes);
        let (counters, a_word) = (all_bytes / bytes, 32 / bits);
        if counters < LEAST_COUNTERS
            || all_bytes % (bytes * a_word) != 0
            || counters / a_word > scope.tuning().select_chain
        {
            continue;
        }
        let slot = function.slots.push(SlotData { bytes: 4 * counters / a_word, align: 4 });
        let gains = Gains { slot, bytes, bits };
        plans.extend(used.accesses.iter().filter(|access| !access.writes).map(|load| (load.inst, (gains, None))));
        plans.extend(increments.iter().map(|&(store, amount)| (store.inst, (gains, Some(amount)))));
        packed.push(slot);
    }
    if packed.is_empty() {
        return false;
    }
    let pointer_bits = scope.pointer_bits();
    rewrite(function, flow.cfg.order(), &mut |builder, value| {
        plans.get(&value).map(|&(gains, amount)| gains.access(builder, value, amount, pointer_bits))
    });
    let rest = std::mem::take(&mut function.blocks[Function::ENTRY].body);
    let mut builder = Builder::new(function, Function::ENTRY);
    for slot in packed {
        let (address, bytes) =
            (builder.push(Op::SlotAddr(slot), Type::ptr(Space::Private), &[]), builder.function.slots[slot].bytes);
        builder.push(Op::Zero { bytes, align: 4 }, Type::VOID, &[address]);
    }
    function.blocks[Function::ENTRY].body.extend(rest);
    true
}

/// The stores that add to counters, with their amounts. `None` unless one has a run-time index, all other writes come
/// before them, and only whole counters are read.
fn increments<'a>(function: &Function, flow: &Flow, used: &'a SlotUse) -> Option<Vec<(&'a SlotAccess, Value)>> {
    let writes = || used.accesses.iter().filter(|access| access.writes);
    let amount = |store: &'a SlotAccess| Some((store, increment(function, store.block, store.inst)?));
    let first = writes().position(|store| store.offset.is_none() && amount(store).is_some())?;
    let increments = writes().skip(first).map(amount).collect::<Option<Vec<_>>>()?;
    let (block, ty) = (increments[0].0.block, function.type_of(increments[0].1));
    let is_counter = |access: &SlotAccess| match function.values[access.inst].op {
        Op::Load { align } => function.type_of(access.inst) == ty && u32::from(align) >= access.bytes,
        Op::Store { align } => {
            function.type_of(function.values[access.inst].args[1]) == ty && u32::from(align) >= access.bytes
        }
        _ => false,
    };
    let is_earlier = |write: &SlotAccess| flow.loops.enclosing(block).all(|id| !flow.loops.contains(id, write.block));
    let mut others = used.accesses.iter().filter(|access| !access.writes).chain(increments.iter().map(|it| it.0));
    let suits = [Type::I8, Type::I16, Type::I32].contains(&ty) && flow.loops.is_reducible();
    (suits && others.all(is_counter) && writes().take(first).all(is_earlier)).then_some(increments)
}

/// The most that one call of the function adds to all counters together.
fn total_gain(function: &Function, flow: &Flow, ranges: &Ranges, increments: &[(&SlotAccess, Value)]) -> Option<u64> {
    increments.iter().try_fold(0u64, |total, &(store, amount)| {
        let range = Some(ranges.at(function, amount, store.block)).filter(|range| range.min >= 0)?;
        let mut loops = flow.loops.enclosing(store.block);
        total.checked_add(
            loops.try_fold(range.max as u64, |gain, id| {
                gain.checked_mul(ranges.max_trip_count(flow.loops[id].header)?)
            })?,
        )
    })
}

impl Gains {
    /// What stands for a load of a counter, or for a store that adds an amount to it.
    fn access(self, builder: &mut Builder, access: Value, amount: Option<Value>, pointer_bits: u32) -> Value {
        let inst = builder.function.values[access].clone();
        let offset = offset_in_slot(builder, inst.args[0], pointer_bits);
        let counter = builder.with_constant(BinaryOp::LShr, offset, self.bytes.ilog2().into());
        let word = builder.with_constant(BinaryOp::LShr, counter, (32 / self.bits).ilog2().into());
        let (first, step) = (
            builder.push(Op::SlotAddr(self.slot), Type::ptr(Space::Private), &[]),
            builder.with_constant(BinaryOp::Shl, word, 2),
        );
        let (pointer, counter) = (builder.ptr_add(first, step), builder.resize(counter, 32));
        let field = builder.with_constant(BinaryOp::And, counter, (32 / self.bits - 1).into());
        let (shift, old) = (
            builder.with_constant(BinaryOp::Shl, field, self.bits.ilog2().into()),
            builder.load(Type::I32, pointer, 4),
        );
        if let Some(amount) = amount {
            let amount = builder.resize(amount, 32);
            let placed = builder.binary(BinaryOp::Shl, amount, shift);
            let new = builder.binary(BinaryOp::Add, old, placed);
            return builder.push(Op::Store { align: 4 }, Type::VOID, &[pointer, new]);
        }
        let shifted = builder.binary(BinaryOp::LShr, old, shift);
        let gain = builder.with_constant(BinaryOp::And, shifted, (1 << self.bits) - 1);
        let (start, gain) =
            (builder.push(inst.op, int_type(8 * self.bytes), &inst.args), builder.resize(gain, 8 * self.bytes));
        builder.binary(BinaryOp::Add, start, gain)
    }
}
