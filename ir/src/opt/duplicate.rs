//! Copies blocks, and mends the uses of values that then have several definitions.

use cranelift_entity::SecondaryMap;

use super::edit::for_each_use;
use super::ssa::Variables;
use crate::analysis::{Flow, Homes};
use crate::{Block, Function, Value};

/// One batch of copies, of regions that do not overlap.
pub struct Duplicator {
    homes: Homes,
    /// Whether a value is used beyond the region that will be copied with it.
    escapes: SecondaryMap<Value, bool>,
    variable_of: SecondaryMap<Value, Option<u32>>,
    variables: Variables,
    /// The latest copy of each value and block, and the number of the copy that it belongs to.
    values: SecondaryMap<Value, Option<(Value, u32)>>,
    blocks: SecondaryMap<Block, Option<(Block, u32)>>,
    copies: u32,
}

impl Duplicator {
    /// `is_near(home, user)` says whether a block is always copied along with the home of a value that it uses.
    pub fn new(function: &Function, flow: &Flow, is_near: &dyn Fn(Block, Block) -> bool) -> Self {
        let homes = Homes::new(function, &flow.cfg);
        let mut escapes = SecondaryMap::with_capacity(function.values.len());
        for_each_use(function, &flow.cfg, |value, user| escapes[value] |= !is_near(homes.of(value), user));
        let (variable_of, values, blocks) = (SecondaryMap::new(), SecondaryMap::new(), SecondaryMap::new());
        Self { homes, escapes, variable_of, variables: Variables::default(), values, blocks, copies: 0 }
    }

    /// For copying whole loops.
    pub fn of_loops(function: &Function, flow: &Flow) -> Self {
        Self::new(function, flow, &|home, user| {
            flow.loops.innermost(home).is_none_or(|id| flow.loops.contains(id, user))
        })
    }

    /// Copies blocks that are in reverse postorder. Edges among them go to the copies, except those to the first.
    pub fn copy(&mut self, function: &mut Function, region: &[Block]) {
        self.copies += 1;
        for &block in region {
            self.blocks[block] = Some((function.add_block(), self.copies));
        }
        for &block in region {
            let copy = self.block(block);
            let mut data = function.blocks[block].clone();
            for value in data.params.iter_mut().chain(&mut data.body) {
                let mut inst = function.values[*value].clone();
                inst.args.iter_mut().for_each(|arg| *arg = self.value(*arg));
                let original = std::mem::replace(value, function.values.push(inst));
                self.values[original] = Some((*value, self.copies));
                if self.escapes[original] {
                    self.define(function, original, (block, copy));
                }
            }
            data.terminator.map_operands(|value| self.value(value));
            for edge in data.terminator.edges_mut().iter_mut().filter(|edge| edge.target != region[0]) {
                edge.target = self.block(edge.target);
            }
            function.blocks[copy] = data;
        }
    }

    fn define(&mut self, function: &Function, original: Value, (home, copy): (Block, Block)) {
        let variable = *self.variable_of[original].get_or_insert_with(|| {
            let variable = self.variables.declare(function.type_of(original));
            self.variables.write(variable, home, original);
            variable as u32
        });
        self.variables.write(variable as usize, copy, self.value(original));
    }

    /// The value's counterpart in the latest copy, or itself if it lies outside.
    pub fn value(&self, value: Value) -> Value {
        self.values[value].filter(|copy| copy.1 == self.copies).map_or(value, |copy| copy.0)
    }

    pub fn block(&self, block: Block) -> Block {
        self.blocks[block].filter(|copy| copy.1 == self.copies).map_or(block, |copy| copy.0)
    }

    /// Once the edges are in place, gives each use the definition that reaches it. Returns whether there are copies.
    pub fn finish(mut self, function: &mut Function) -> bool {
        if self.copies == 0 {
            return false;
        }
        let flow = Flow::new(function);
        for &block in flow.cfg.order() {
            let mut reaching = |function: &mut Function, value: Value| match self.variable_of[value] {
                Some(variable) if self.homes.of(value) != block => {
                    self.variables.read(function, variable as usize, block)
                }
                _ => value,
            };
            for index in 0..function.blocks[block].body.len() {
                let user = function.blocks[block].body[index];
                for operand in 0..function.values[user].args.len() {
                    function.values[user].args[operand] = reaching(function, function.values[user].args[operand]);
                }
            }
            let mut terminator =
                std::mem::replace(&mut function.blocks[block].terminator, crate::Terminator::Return(None));
            terminator.map_operands(|value| reaching(function, value));
            function.blocks[block].terminator = terminator;
        }
        self.variables.finish(function, &flow);
        true
    }
}
