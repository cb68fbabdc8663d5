//! Pointers as numbers, where the module and the target may disagree on their width.
//!
//! A wide module on a narrow target only extends and truncates. A narrow module on a wide target has no room for an
//! address in its memory or its integers, and goes through `address_map.rs`.

use quadrille_ir::{BinaryOp, Cast, Scalar, Space, Type, Value};
use rspirv::spirv::Op;

use super::address_map::Direction;
use super::binary::Instruction;
use super::body::Body;
use super::reader::Reader;
use super::{Id, Result};

impl Reader<'_> {
    pub fn has_narrow_pointers(&self) -> bool {
        self.annotations.pointer_bits < self.module.pointer_bits
    }
}

impl Body<'_, '_> {
    /// Finds the variables that need no room for the module's own width. Unoptimised code keeps most pointers there.
    pub fn find_pointer_variables(&mut self, instructions: &[Instruction]) {
        if self.reader.annotations.pointer_bits == self.reader.module.pointer_bits {
            return;
        }
        let types = &self.reader.types;
        let variables = instructions.iter().filter(|it| it.opcode == Op::Variable && it.operands.len() == 1);
        let is_pointer =
            |ty| types.pointee(ty).is_ok() || types.builtin(ty, true).is_ok_and(|ty| ty.ir().space().is_some());
        let pointers = variables.filter(|it| types.pointee(it.ty).is_ok_and(is_pointer));
        self.pointer_variables = pointers.map(|it| it.id).collect();
        for instruction in instructions {
            // Literals are passed over, so that none is taken for a variable's id.
            let others = match instruction.opcode {
                Op::Load | Op::Line | Op::LifetimeStart | Op::LifetimeStop => &[],
                Op::Variable => instruction.rest(1),
                Op::CompositeExtract | Op::VectorShuffle | Op::Switch | Op::LoopMerge | Op::SelectionMerge => &[],
                Op::ExtInst if self.is_debug_info(instruction) => &[],
                Op::ExtInst => instruction.rest(2),
                Op::CompositeInsert | Op::CopyMemory | Op::CopyMemorySized => {
                    instruction.operands.get(..2).unwrap_or_default()
                }
                Op::Store => instruction.operands.get(1..2).unwrap_or_default(),
                _ => instruction.operands,
            };
            others.iter().for_each(|id| _ = self.pointer_variables.remove(id));
        }
    }

    pub fn pointer_to_integer(&mut self, pointer: Value, ty: Type) -> Value {
        let address = match self.type_of(pointer).space() {
            Some(space) if self.reader.has_narrow_pointers() && !self.is_constant_expression => {
                let number = self.convert_address(Direction::Narrow, space, pointer);
                self.narrow_if_generic(pointer, number)
            }
            _ => self.builder.cast(Cast::Bits, self.size_type(), pointer),
        };
        self.resize(address, ty.scalar, false)
    }

    pub fn integer_to_pointer(&mut self, integer: Value, ty: Id) -> Result<Value> {
        let (is_narrow, space) =
            (self.reader.has_narrow_pointers(), self.types().ir(ty)?.space().unwrap_or(Space::Private));
        let number = if is_narrow { self.resize(integer, Scalar::I32, false) } else { integer };
        if is_narrow && self.builder.function.as_constant(integer).is_none() {
            if self.types().is_generic(ty) {
                return Err("on a 64-bit device, 32 bits of memory or of an integer cannot hold a generic pointer: compile for spir64".into());
            }
            return Ok(self.convert_address(Direction::Widen, space, number));
        }
        let address = self.resize(number, self.size_type().scalar, is_narrow);
        Ok(self.builder.cast(Cast::Bits, Type::ptr(space), address))
    }

    pub fn pointer_operation(&mut self, instruction: &Instruction) -> Result<Value> {
        let operand = self.operand(instruction, 0)?;
        let from = self.type_of(operand);
        let to = self.types().ir(instruction.ty)?;
        let own_size = if self.reader.annotations.pointer_bits == 32 { Type::I32 } else { Type::I64 };
        Ok(match (instruction.opcode, from.space(), to.space()) {
            (Op::PtrDiff | Op::SizeOf, ..) => {
                let bytes = self.types().get(self.types().pointee(self.operand_type(instruction, 0)?)?)?.bytes;
                if instruction.opcode == Op::SizeOf {
                    return Ok(self.builder.constant(to, bytes.into()));
                }
                let [a, b] = [operand, self.operand(instruction, 1)?].map(|it| self.reinterpret(it, self.size_type()));
                let (distance, bytes) = (self.builder.binary(BinaryOp::Sub, a, b), self.like(a, bytes.into()));
                let count = self.builder.binary(BinaryOp::SDiv, distance, bytes);
                self.resize(count, to.scalar, true)
            }
            (_, Some(_), Some(_)) => operand,
            (Op::Bitcast, Some(_), None) => {
                let integer = self.pointer_to_integer(operand, own_size);
                self.reinterpret(integer, to)
            }
            (_, Some(_), None) => self.pointer_to_integer(operand, to),
            (opcode, None, Some(_)) => {
                let integer = if opcode == Op::Bitcast { self.reinterpret(operand, own_size) } else { operand };
                self.integer_to_pointer(integer, instruction.ty)?
            }
            (_, None, None) => self.reinterpret(operand, to),
        })
    }
}
