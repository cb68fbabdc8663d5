//! Reads from constant memory directly, where a slot only ever holds a copy of it.

use cranelift_entity::SecondaryMap;

use super::{SlotUse, SlotUses};
use crate::analysis::Flow;
use crate::opt::edit::rewrite;
use crate::{Function, Op, Slot, Space, Type, Value};

/// Returns whether anything changed.
pub fn forward_tables(function: &mut Function, flow: &Flow, uses: &SlotUses) -> bool {
    let mut sources = SecondaryMap::<Slot, Option<(Value, Value)>>::new();
    for (slot, used) in uses.slots.iter() {
        sources[slot] = only_copy(function, slot, used);
    }
    if sources.values().all(Option::is_none) {
        return false;
    }
    let ty = Type::ptr(Space::Constant);
    rewrite(function, flow.cfg.order(), &mut |builder, value| {
        let Some((_, source)) = uses.address(value).and_then(|address| sources[address.slot]) else {
            let inst = &builder.function.values[value];
            let (copy, _) = sources[uses.address(*inst.args.first()?)?.slot]?;
            return (copy == value).then(|| builder.function.undef(Type::VOID));
        };
        match (builder.function.values[value].op, builder.function.values[source].op) {
            (Op::SlotAddr(_), Op::Param) => Some(source),
            (Op::SlotAddr(_), global) => Some(builder.push(global, ty, &[])),
            _ => {
                builder.function.values[value].ty = ty;
                None
            }
        }
    })
}

/// The one instruction that writes the slot and its source, if that fills the slot from a table or an argument.
fn only_copy(function: &Function, slot: Slot, used: &SlotUse) -> Option<(Value, Value)> {
    let mut writes = used.accesses.iter().filter(|access| access.writes);
    let write = writes.next().filter(|write| write.offset == Some(0) && write.bytes == function.slots[slot].bytes)?;
    let copy = &function.values[write.inst];
    let (Op::Copy { align, .. }, &[_, source]) = (copy.op, &copy.args[..]) else { return None };
    let is_everywhere = matches!(function.values[source].op, Op::GlobalAddr(_))
        || function.blocks[Function::ENTRY].params.contains(&source);
    let is_aligned = |access: &super::SlotAccess| match function.values[access.inst].op {
        Op::Load { align: needed } | Op::Copy { align: needed, .. } => needed <= align,
        _ => false,
    };
    let is_table = function.type_of(source).space() == Some(Space::Constant) && is_everywhere;
    (is_table && !used.escapes && writes.next().is_none() && used.accesses.iter().all(is_aligned))
        .then_some((write.inst, source))
}
