//! Making and taking apart vectors, structs and arrays.

use quadrille_ir::{Comparison, Op, Space, Type, Value};

use super::binary::Instruction;
use super::body::Body;
use super::reader::power_of_two;
use super::{Id, Result, invalid};

impl Body<'_, '_> {
    pub fn slot_for(&mut self, ty: Id) -> Result<Value> {
        let layout = self.types().get(ty)?;
        Ok(self.slot(layout.bytes, layout.align))
    }

    pub fn private_copy(&mut self, from: Value, bytes: u32, align: u16) -> Value {
        let to = self.slot(bytes, align);
        self.builder.push(Op::Copy { bytes, align }, Type::VOID, &[to, from]);
        to
    }

    /// A new private variable with the bytes at `from`, aligned as `id` asks.
    pub fn copy_of(&mut self, from: Value, ty: Id, id: Id) -> Result<Value> {
        Ok(self.private_copy(from, self.types().get(ty)?.bytes, self.reader.alignment(id, ty)?))
    }

    /// A value, in private memory if it is a struct or array.
    pub fn private_value(&mut self, id: Id) -> Result<Value> {
        let (value, ty) = (self.value(id)?, self.reader.annotations.type_of(id)?);
        let is_elsewhere = self.types().is_aggregate(ty)? && self.type_of(value) != Type::ptr(Space::Private);
        if is_elsewhere { self.copy_of(value, ty, id) } else { Ok(value) }
    }

    pub fn elements(&mut self, value: Value) -> Vec<Value> {
        match self.type_of(value).width {
            1 => vec![value],
            width => (0..width).map(|index| self.builder.extract(value, index)).collect(),
        }
    }

    /// The opposite of [`Self::elements`].
    pub fn join(&mut self, elements: &[Value], ty: Type) -> Value {
        if let &[only] = elements { only } else { self.builder.push(Op::Build, ty, elements) }
    }

    /// The address of a nested member, its type and its alignment.
    fn member(&mut self, whole: Value, ty: Id, indices: &[u32]) -> Result<(Value, Id, Option<u16>)> {
        let (member, offset) = self.types().nested_member(ty, indices)?;
        let align = power_of_two(offset | u32::from(self.types().get(ty)?.align));
        Ok((self.advance(whole, offset.into()), member, Some(align)))
    }

    /// A struct or array of these members.
    pub fn aggregate(&mut self, ty: Id, members: &[Value]) -> Result<Value> {
        let whole = self.slot_for(ty)?;
        for (&value, index) in members.iter().zip(0..) {
            let (address, member, align) = self.member(whole, ty, &[index])?;
            self.store(address, value, member, align)?;
        }
        Ok(whole)
    }

    pub fn construct(&mut self, instruction: &Instruction) -> Result<Value> {
        let parts = instruction.operands.iter().map(|&id| self.value(id)).collect::<Result<Vec<_>>>()?;
        if self.types().is_aggregate(instruction.ty)? {
            return self.aggregate(instruction.ty, &parts);
        }
        let elements: Vec<_> = parts.into_iter().flat_map(|part| self.elements(part)).collect();
        Ok(self.builder.push(Op::Build, self.reader.types.ir(instruction.ty)?, &elements))
    }

    pub fn extract(&mut self, instruction: &Instruction) -> Result<Value> {
        let (whole, ty) = (self.operand(instruction, 0)?, self.operand_type(instruction, 0)?);
        if !self.types().is_aggregate(ty)? {
            return Ok(self.builder.extract(whole, instruction.get(1)?.min(16) as u8));
        }
        let (address, member, align) = self.member(whole, ty, instruction.rest(1))?;
        self.load(address, member, align)
    }

    pub fn insert(&mut self, instruction: &Instruction) -> Result<Value> {
        let (part, whole) = (self.operand(instruction, 0)?, self.operand(instruction, 1)?);
        if self.types().is_aggregate(instruction.ty)? {
            let copy = self.copy_of(whole, instruction.ty, instruction.id)?;
            let (address, member, align) = self.member(copy, instruction.ty, instruction.rest(2))?;
            return self.store(address, part, member, align).map(|()| copy);
        }
        let mut elements = self.elements(whole);
        let Some(element) = elements.get_mut(instruction.get(2)? as usize) else { return invalid("no such element") };
        *element = part;
        Ok(self.join(&elements, self.type_of(whole)))
    }

    pub fn dynamic_element(&mut self, instruction: &Instruction) -> Result<Value> {
        let is_insert = instruction.opcode == rspirv::spirv::Op::VectorInsertDynamic;
        let (vector, index) = (self.operand(instruction, 0)?, self.operand(instruction, 1 + usize::from(is_insert))?);
        let mut elements = self.elements(vector);
        let mut chosen = if is_insert {
            self.operand(instruction, 1)?
        } else {
            self.like(elements[0], self.sizes.contains(&vector).into())
        };
        for (element, number) in elements.iter_mut().zip(0..) {
            let number = self.like(index, number);
            let is_this = self.builder.compare(Comparison::Eq, index, number);
            if is_insert {
                *element = self.builder.select(is_this, chosen, *element);
            } else {
                chosen = self.builder.select(is_this, *element, chosen);
            }
        }
        Ok(if is_insert { self.join(&elements, self.type_of(vector)) } else { chosen })
    }

    pub fn shuffle(&mut self, instruction: &Instruction) -> Result<Value> {
        let (a, b, ty) =
            (self.operand(instruction, 0)?, self.operand(instruction, 1)?, self.types().ir(instruction.ty)?);
        let [first, second] = [a, b].map(|vector| u32::from(self.type_of(vector).width));
        let element = |&index: &u32| match index {
            _ if index < first => self.builder.extract(a, index as u8),
            _ if index < first + second => self.builder.extract(b, (index - first) as u8),
            _ => self.builder.function.undef(ty.element()),
        };
        let elements: Vec<_> = instruction.rest(2).iter().map(element).collect();
        Ok(self.builder.push(Op::Build, ty, &elements))
    }

    pub fn select(&mut self, instruction: &Instruction) -> Result<Value> {
        let condition = self.operand(instruction, 0)?;
        let (yes, no) = (self.private_value(instruction.get(1)?)?, self.private_value(instruction.get(2)?)?);
        Ok(self.builder.select(condition, yes, no))
    }
}
