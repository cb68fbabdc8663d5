//! Tells a function's live parts from its garbage.

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};

use crate::analysis::Cfg;
use crate::{Block, BlockData, Function, Op, Slot, Terminator, Value};

impl Function {
    /// The blocks that control can reach, by number.
    pub fn reachable_blocks(&self) -> Vec<Block> {
        let cfg = Cfg::new(self);
        self.blocks.keys().filter(|&block| cfg.is_reachable(block)).collect()
    }

    /// The instructions of the reachable blocks.
    pub fn live_values(&self) -> impl Iterator<Item = Value> {
        self.reachable_blocks().into_iter().flat_map(|block| self.blocks[block].body.iter().copied())
    }

    /// A copy without garbage or unused slots, with everything numbered in order of appearance.
    pub fn compacted(&self) -> Self {
        let mut copy = Compactor {
            old: self,
            new: Self {
                name: self.name.clone(),
                params: self.params.clone(),
                kernel: self.kernel.clone(),
                values: PrimaryMap::with_capacity(self.values.len()),
                blocks: PrimaryMap::with_capacity(self.blocks.len()),
                slots: PrimaryMap::new(),
                ..*self
            },
            values: vec![None; self.values.len()],
            slots: SecondaryMap::new(),
        };
        let reachable = self.reachable_blocks();
        let mut blocks = SecondaryMap::with_default(Self::ENTRY);
        blocks.resize(self.blocks.len());
        for &block in &reachable {
            let data = &self.blocks[block];
            let params = data.params.iter().map(|&param| copy.value(param)).collect();
            let body = data.body.iter().map(|&value| copy.value(value)).collect();
            blocks[block] =
                copy.new.blocks.push(BlockData { params, body, terminator: Terminator::Return(None), ..*data });
        }
        for &block in &reachable {
            let mut terminator = self.blocks[block].terminator.clone();
            terminator.map_operands(|value| copy.value(value));
            for edge in terminator.edges_mut() {
                edge.target = blocks[edge.target];
            }
            copy.new.blocks[blocks[block]].terminator = terminator;
            for &value in &self.blocks[block].body {
                copy.rename_operands(value);
            }
        }
        copy.new
    }
}

struct Compactor<'a> {
    old: &'a Function,
    new: Function,
    values: Vec<Option<Value>>,
    slots: SecondaryMap<Slot, Option<Slot>>,
}

impl Compactor<'_> {
    fn value(&mut self, old: Value) -> Value {
        let inst = &self.old.values[old];
        *self.values[old.index()].get_or_insert_with(|| self.new.values.push(inst.clone()))
    }

    fn rename_operands(&mut self, old: Value) {
        let (inst, new) = (&self.old.values[old], self.value(old));
        for (index, &arg) in inst.args.iter().enumerate() {
            self.new.values[new].args[index] = self.value(arg);
        }
        if let Op::SlotAddr(slot) = inst.op {
            let slot = *self.slots[slot].get_or_insert_with(|| self.new.slots.push(self.old.slots[slot]));
            self.new.values[new].op = Op::SlotAddr(slot);
        }
    }
}
