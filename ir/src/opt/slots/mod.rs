//! Moves private variables out of memory.

mod budget;
mod cells;
mod counters;
mod indexed;
mod promote;
mod strays;
mod tables;

use cranelift_entity::{EntityRef, SecondaryMap};

pub use counters::pack_counters;
pub use indexed::index_by_selects;
pub use promote::promote_slots;

use crate::analysis::{Cfg, touches};
use crate::eval::signed;
use crate::opt::edit::int_type;
use crate::{BinaryOp, Block, Builder, Flags, Function, Op, Slot, Value};

/// How far a store may be from the load that it adds to.
const LONGEST_INCREMENT: usize = 64;

/// A pointer that was made from a slot's address by offsets alone.
#[derive(Clone, Copy)]
pub struct Address {
    pub slot: Slot,
    /// `None` if it is not constant.
    pub offset: Option<i64>,
}

#[derive(Clone, Copy)]
pub struct SlotAccess {
    pub inst: Value,
    pub block: Block,
    pub pointer: Value,
    /// `None` if it is not constant, or not inside the slot.
    pub offset: Option<u32>,
    pub bytes: u32,
    pub writes: bool,
}

#[derive(Clone, Default)]
pub struct SlotUse {
    /// Whether it may be reached in some other way than by these accesses, or must stay in memory.
    pub escapes: bool,
    /// Whether one of the accesses reads.
    pub is_read: bool,
    pub accesses: Vec<SlotAccess>,
}

/// How each slot is used.
pub struct SlotUses {
    pub addresses: Vec<Option<Address>>,
    pub slots: SecondaryMap<Slot, SlotUse>,
}

impl SlotUses {
    pub fn new(function: &Function, cfg: &Cfg, pointer_bits: u32) -> Self {
        let mut this = Self { addresses: vec![None; function.values.len()], slots: SecondaryMap::new() };
        for &block in cfg.order() {
            for &value in &function.blocks[block].body {
                this.visit(function, block, value, pointer_bits);
            }
            function.blocks[block].terminator.operands().for_each(|operand| this.escape(operand));
        }
        this
    }

    pub fn address(&self, pointer: Value) -> Option<Address> {
        self.addresses.get(pointer.index()).copied().flatten()
    }

    fn escape(&mut self, pointer: Value) {
        if let Some(address) = self.address(pointer) {
            self.slots[address.slot].escapes = true;
        }
    }

    fn visit(&mut self, function: &Function, block: Block, value: Value, pointer_bits: u32) {
        let inst = &function.values[value];
        match (inst.op, &inst.args[..]) {
            (Op::SlotAddr(slot), _) => self.addresses[value.index()] = Some(Address { slot, offset: Some(0) }),
            (Op::PtrAdd, &[base, step]) => {
                let step = function.as_constant(step).map(|step| signed(step, pointer_bits));
                let moved = |from: Address| Address {
                    offset: from.offset.zip(step).and_then(|(a, b)| a.checked_add(b)),
                    ..from
                };
                self.addresses[value.index()] = self.address(base).map(moved);
            }
            (Op::Load { .. } | Op::Store { .. } | Op::Copy { .. } | Op::Zero { .. }, args)
                if !inst.flags.contains(Flags::VOLATILE) =>
            {
                if let Op::Store { .. } = inst.op {
                    self.escape(args[1]);
                }
                for touch in touches(function, inst, pointer_bits) {
                    let (pointer, bytes) = (args[touch.operand], touch.bytes);
                    let Some(Address { slot, offset }) = self.address(pointer) else { continue };
                    let fits =
                        |offset: &u32| offset.checked_add(bytes).is_some_and(|end| end <= function.slots[slot].bytes);
                    let offset = offset.and_then(|offset| u32::try_from(offset).ok()).filter(fits);
                    self.slots[slot].is_read |= touch.reads;
                    self.slots[slot].accesses.push(SlotAccess {
                        inst: value,
                        block,
                        pointer,
                        offset,
                        bytes,
                        writes: touch.writes,
                    });
                }
            }
            (_, args) => args.iter().for_each(|&arg| self.escape(arg)),
        }
    }
}

impl SlotUse {
    pub fn is_unread(&self) -> bool {
        !self.escapes && !self.is_read
    }

    /// Whether the slot would leave memory if only its offsets were constant.
    pub fn awaits_offsets(&self, function: &Function, slot: Slot) -> bool {
        !self.escapes
            && function.slots[slot].bytes <= cells::LARGEST_SLOT
            && self.accesses.iter().any(|access| access.offset.is_none())
    }
}

/// The amount, if a store adds an integer to what its place has just been seen to hold.
fn increment(function: &Function, block: Block, store: Value) -> Option<Value> {
    let (Op::Store { .. }, &[pointer, sum]) = (function.values[store].op, &function.values[store].args[..]) else {
        return None;
    };
    let (Op::Binary(BinaryOp::Add), &[a, b]) = (function.values[sum].op, &function.values[sum].args[..]) else {
        return None;
    };
    let only_reads =
        |&&value: &&Value| matches!(function.values[value].op, op if op.is_pure() || matches!(op, Op::Load { .. }));
    let earlier = function.blocks[block].body.iter().rev().skip_while(|&&value| value != store).skip(1);
    let is_old = |value: Value| {
        matches!(function.values[value].op, Op::Load { .. }) && function.values[value].args[0] == pointer
    };
    let old = earlier.take(LONGEST_INCREMENT).take_while(only_reads).find(|&&it| [a, b].contains(&it) && is_old(it))?;
    Some(if *old == a { b } else { a })
}

/// The sum of the steps that lead from a slot's address to a pointer.
fn offset_in_slot(builder: &mut Builder, mut pointer: Value, pointer_bits: u32) -> Value {
    let mut offset = builder.constant(int_type(pointer_bits), 0);
    while let &[base, step] = &builder.function.values[pointer].args[..] {
        (pointer, offset) = (base, builder.binary(BinaryOp::Add, offset, step));
    }
    offset
}
