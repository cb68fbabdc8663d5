//! Checks blocks, definitions and uses.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use super::{Checked, check_align, check_position, check_type, require, typing};
use crate::analysis::{Cfg, Dominators};
use crate::{Block, Function, Module, Op, Terminator, Type, Value, eval};

/// A block, and a place in it: 0 for its parameters, then its instructions, then its terminator.
type Place = (Block, usize);

struct Body<'a> {
    module: &'a Module,
    function: &'a Function,
    dominators: Dominators,
    definitions: SecondaryMap<Value, Option<Place>>,
}

pub(super) fn check(module: &Module, function: &Function) -> Checked {
    if !function.is_defined() {
        return Ok(());
    }
    function.slots.values().try_for_each(|slot| check_align(slot.align))?;
    for (block, data) in &function.blocks {
        if !data.terminator.edges().iter().all(|edge| function.blocks.is_valid(edge.target)) {
            return Err(format!("{block} jumps to no block"));
        }
    }
    let cfg = Cfg::new(function);
    require(cfg.predecessors(Function::ENTRY).is_empty(), "an edge leads to the entry")?;
    let mut body =
        Body { module, function, dominators: Dominators::new(function, &cfg), definitions: SecondaryMap::new() };
    for &block in cfg.order() {
        let data = &function.blocks[block];
        for (&value, index) in data.params.iter().map(|param| (param, 0)).chain(data.body.iter().zip(1..)) {
            body.define(value, (block, index)).map_err(|problem| format!("{value} in {block}: {problem}"))?;
        }
    }
    require(*body.param_types(Function::ENTRY) == *function.params, "the entry does not have its parameters")?;
    cfg.order().iter().try_for_each(|&block| body.check_block(block))
}

impl Body<'_> {
    fn define(&mut self, value: Value, place: Place) -> Checked {
        let inst = self.function.values.get(value).ok_or("it does not exist")?;
        require(self.definitions[value].replace(place).is_none(), "it is defined twice")?;
        require(!inst.op.is_floating(), "a constant belongs to no block")?;
        require((inst.op == Op::Param) == (place.1 == 0), "parameters and instructions are mixed up")?;
        require(inst.op != Op::Param || inst.args.is_empty(), "a parameter has operands")?;
        check_position(self.module, inst.position)?;
        if inst.ty == Type::VOID && inst.op != Op::Param { Ok(()) } else { check_type(inst.ty) }
    }

    fn param_types(&self, block: Block) -> SmallVec<[Type; 16]> {
        self.function.blocks[block].params.iter().map(|&param| self.function.type_of(param)).collect()
    }

    /// The types of operands, each of which must be available at `place`.
    fn operand_types(&self, operands: &[Value], place: Place) -> Result<SmallVec<[Type; 16]>, String> {
        let check = |&value: &Value| self.operand_type(value, place).map_err(|problem| format!("{value}: {problem}"));
        operands.iter().map(check).collect()
    }

    fn operand_type(&self, value: Value, (block, index): Place) -> Result<Type, String> {
        let inst = self.function.values.get(value).ok_or("it does not exist")?;
        check_type(inst.ty)?;
        if let Op::Const(bits) = inst.op {
            require(bits <= eval::mask(inst.ty.scalar.bits(self.module.pointer_bits)), "it is too wide for its type")?;
        }
        if inst.op.is_floating() {
            require(inst.args.is_empty(), "a constant has operands")?;
            check_position(self.module, inst.position)?;
        } else {
            let (home, earlier) = self.definitions[value].ok_or("no reachable block defines it")?;
            let available = if home == block { earlier < index } else { self.dominators.dominates(home, block) };
            require(available, "its definition does not dominate this use")?;
        }
        Ok(inst.ty)
    }

    fn check_block(&self, block: Block) -> Checked {
        let data = &self.function.blocks[block];
        for (&value, index) in data.body.iter().zip(1..) {
            let inst = &self.function.values[value];
            self.operand_types(&inst.args, (block, index))
                .and_then(|operands| typing::check(self.module, self.function, inst, &operands))
                .map_err(|problem| {
                    let source = self.module.describe(inst.position).map(|place| format!(" ({place})"));
                    format!("{value} in {block}{}: {problem}", source.unwrap_or_default())
                })?;
        }
        self.check_terminator(&data.terminator, (block, usize::MAX))
            .map_err(|problem| format!("the end of {block}: {problem}"))
    }

    fn check_terminator(&self, terminator: &Terminator, place: Place) -> Checked {
        for edge in terminator.edges() {
            if self.operand_types(&edge.args, place)? != self.param_types(edge.target) {
                return Err(format!("the arguments do not match the parameters of {}", edge.target));
            }
        }
        match *terminator {
            Terminator::Jump(_) => Ok(()),
            Terminator::Branch(condition, _) => {
                require(*self.operand_types(&[condition], place)? == [Type::BOOL], "the condition is not a bool")
            }
            Terminator::Return(value) => {
                let ty = self.operand_types(value.as_slice(), place)?.pop().unwrap_or(Type::VOID);
                require(ty == self.function.result, "it does not return the function's result type")
            }
        }
    }
}
