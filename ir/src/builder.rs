//! Appends instructions to a function.

use crate::{BinaryOp, Block, Cast, Comparison, Flags, Function, Inst, Op, Position, Scalar, Terminator, Type, Value};

pub struct Builder<'a> {
    pub function: &'a mut Function,
    /// The block that gets the next instruction.
    pub block: Block,
    /// The position that the next instruction gets.
    pub position: Position,
}

impl<'a> Builder<'a> {
    pub fn new(function: &'a mut Function, block: Block) -> Self {
        Self { function, block, position: Position::NONE }
    }

    /// Starts the body of a declared function, in an entry block that has its parameters.
    pub fn define(function: &'a mut Function) -> Self {
        let entry = function.add_block();
        for ty in function.params.clone() {
            function.add_param(entry, ty);
        }
        Self::new(function, entry)
    }

    pub fn push_with(&mut self, op: Op, ty: Type, args: &[Value], flags: Flags) -> Value {
        let value = self.function.values.push(Inst { op, ty, flags, args: args.into(), position: self.position });
        self.function.blocks[self.block].body.push(value);
        value
    }

    pub fn push(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.push_with(op, ty, args, Flags::empty())
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.function.constant(ty, bits)
    }

    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.push(Op::Binary(op), self.function.type_of(a), &[a, b])
    }

    pub fn compare(&mut self, comparison: Comparison, a: Value, b: Value) -> Value {
        self.push(Op::Compare(comparison), self.function.type_of(a).with_scalar(Scalar::Bool), &[a, b])
    }

    pub fn cast(&mut self, cast: Cast, ty: Type, value: Value) -> Value {
        self.push(Op::Cast(cast), ty, &[value])
    }

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.push(Op::Select, self.function.type_of(if_true), &[condition, if_true, if_false])
    }

    pub fn extract(&mut self, vector: Value, element: u8) -> Value {
        self.push(Op::Extract(element), self.function.type_of(vector).element(), &[vector])
    }

    pub fn ptr_add(&mut self, pointer: Value, offset: Value) -> Value {
        self.push(Op::PtrAdd, self.function.type_of(pointer), &[pointer, offset])
    }

    pub fn load(&mut self, ty: Type, pointer: Value, align: u16) -> Value {
        self.push(Op::Load { align }, ty, &[pointer])
    }

    pub fn store(&mut self, pointer: Value, value: Value, align: u16) {
        self.push(Op::Store { align }, Type::VOID, &[pointer, value]);
    }

    pub fn terminate(&mut self, terminator: Terminator) {
        self.function.blocks[self.block].terminator = terminator;
    }
}
