//! Variables, loads and stores, addresses, atomics and barriers.

use quadrille_ir::{
    self as ir, AtomicOp, BinaryOp, Comparison, Edge, Fence, Flags, Query, Scalar, Terminator, Type, Value, eval,
};
use rspirv::spirv::{BuiltIn, MemoryAccess, MemorySemantics, Op, Scope};

use super::binary::Instruction;
use super::body::Body;
use super::reader::power_of_two;
use super::{Id, Result};
use crate::builtins::{BuiltinType, Primitive};

/// The alignment and flags in the memory operands of an instruction.
fn access(mut operands: &[u32]) -> (Option<u16>, Flags) {
    let (mut align, mut flags) = (None::<u16>, Flags::empty());
    // A copy may have one set for each side.
    while let Some(&mask) = operands.split_off_first() {
        if mask & MemoryAccess::VOLATILE.bits() != 0 {
            flags = Flags::VOLATILE;
        }
        if mask & MemoryAccess::ALIGNED.bits() != 0 {
            align = operands.split_off_first().map(|&stated| power_of_two(stated).min(align.unwrap_or(u16::MAX)));
        }
    }
    (align, flags)
}

impl Body<'_, '_> {
    pub fn variable(&mut self, instruction: &Instruction) -> Result<Value> {
        let ty = self.types().pointee(instruction.ty)?;
        if self.pointer_variables.contains(&instruction.id) {
            let bytes = self.reader.module.pointer_bits / 8;
            return Ok(self.slot(bytes, bytes as u16));
        }
        let address = self.slot(self.types().get(ty)?.bytes, self.reader.alignment(instruction.id, ty)?);
        if let Some(&initializer) = instruction.operands.get(1) {
            let value = self.value(initializer)?;
            self.store(address, value, ty, None)?;
        }
        Ok(address)
    }

    /// The type that memory holds a scalar or vector in.
    fn stored_type(&self, ty: Type) -> Type {
        match ty.scalar {
            Scalar::Bool => ty.with_scalar(Scalar::I8),
            Scalar::Ptr(_) if self.reader.has_narrow_pointers() => Type::I32,
            _ => ty,
        }
    }

    pub fn load(&mut self, address: Value, ty: Id, align: Option<u16>) -> Result<Value> {
        self.load_with(address, ty, (align, Flags::empty()))
    }

    fn load_with(&mut self, address: Value, ty: Id, (align, flags): (Option<u16>, Flags)) -> Result<Value> {
        if self.types().is_aggregate(ty)? {
            let copy = self.slot_for(ty)?;
            return self.store_with(copy, address, ty, (align, flags)).map(|()| copy);
        }
        let (type_id, align, ty) = (ty, align.unwrap_or(self.types().get(ty)?.align), self.types().ir(ty)?);
        let stored = self.builder.push_with(ir::Op::Load { align }, self.stored_type(ty), &[address], flags);
        Ok(match ty.space() {
            _ if self.stored_type(ty) == ty => stored,
            Some(_) => self.integer_to_pointer(stored, type_id)?,
            None => self.is_nonzero(stored),
        })
    }

    pub fn store(&mut self, address: Value, value: Value, ty: Id, align: Option<u16>) -> Result<()> {
        self.store_with(address, value, ty, (align, Flags::empty()))
    }

    fn store_with(&mut self, address: Value, value: Value, ty: Id, (align, flags): (Option<u16>, Flags)) -> Result<()> {
        let layout = self.types().get(ty)?;
        let (bytes, align) = (layout.bytes, align.unwrap_or(layout.align).min(layout.align));
        if self.types().is_aggregate(ty)? {
            self.builder.push_with(ir::Op::Copy { bytes, align }, Type::VOID, &[address, value], flags);
            return Ok(());
        }
        let stored = match self.types().ir(ty)? {
            ty if ty.scalar == Scalar::Bool => self.resize(value, Scalar::I8, false),
            // A wider field gets its upper half too, so that it reads as the same number.
            ty if ty.space().is_some() && bytes != ty.bytes(self.reader.module.pointer_bits) => {
                self.pointer_to_integer(value, if bytes == 4 { Type::I32 } else { Type::I64 })
            }
            _ => value,
        };
        self.builder.push_with(ir::Op::Store { align }, Type::VOID, &[address, stored], flags);
        Ok(())
    }

    pub fn load_instruction(&mut self, instruction: &Instruction) -> Result<Value> {
        if self.reader.inputs.contains_key(&instruction.get(0)?) {
            return self.input(instruction.get(0)?, instruction.ty);
        }
        let address = self.operand(instruction, 0)?;
        if self.pointer_variables.contains(&instruction.get(0)?) {
            let align = self.reader.module.pointer_bits as u16 / 8;
            return Ok(self.builder.load(self.reader.types.ir(instruction.ty)?, address, align));
        }
        self.load_with(address, instruction.ty, access(instruction.rest(1)))
    }

    pub fn write(&mut self, instruction: &Instruction) -> Result<()> {
        let (to, from) = (self.operand(instruction, 0)?, self.operand(instruction, 1)?);
        let (bytes, (align, flags)) = match instruction.opcode {
            Op::Store if self.pointer_variables.contains(&instruction.get(0)?) => {
                self.builder.store(to, from, self.reader.module.pointer_bits as u16 / 8);
                return Ok(());
            }
            Op::Store => {
                return self.store_with(to, from, self.operand_type(instruction, 1)?, access(instruction.rest(2)));
            }
            Op::CopyMemory => {
                let layout = self.types().get(self.types().pointee(self.operand_type(instruction, 0)?)?)?;
                let (align, flags) = access(instruction.rest(2));
                (layout.bytes, (align.or(Some(layout.align)), flags))
            }
            _ => {
                let size = self.operand(instruction, 2)?;
                let Some(bytes) = self.builder.function.as_constant(size).and_then(|size| size.try_into().ok()) else {
                    self.copy_bytes(to, from, size, access(instruction.rest(3)).1);
                    return Ok(());
                };
                (bytes, access(instruction.rest(3)))
            }
        };
        let align = align.unwrap_or(1).min(power_of_two(bytes));
        if self.points_to_zeros(from, bytes) {
            self.builder.push_with(ir::Op::Zero { bytes, align }, Type::VOID, &[to], flags);
        } else {
            self.builder.push_with(ir::Op::Copy { bytes, align }, Type::VOID, &[to, from], flags);
        }
        Ok(())
    }

    /// LLVM's translator spells `memset` as a copy from a constant.
    fn points_to_zeros(&self, pointer: Value, bytes: u32) -> bool {
        const LONGEST_SCAN: u32 = 4096;
        let ir::Op::GlobalAddr(global) = self.builder.function.values[pointer].op else { return false };
        let ir::GlobalData { contents: Some(contents), relocations, .. } = &self.reader.module.globals[global] else {
            return false;
        };
        let copied = contents.get(..bytes as usize).filter(|_| bytes <= LONGEST_SCAN && relocations.is_empty());
        copied.is_some_and(|copied| copied.iter().all(|&byte| byte == 0))
    }

    fn copy_bytes(&mut self, to: Value, from: Value, size: Value, flags: Flags) {
        let size_type = self.size_type();
        let size = self.resize(size, size_type.scalar, false);
        let [header, inside, after] = [(); 3].map(|()| self.builder.function.add_block());
        let index = self.builder.function.add_param(header, size_type);
        let [zero, one] = [0, 1].map(|bits| self.like(index, bits));
        self.builder.terminate(Terminator::Jump(Edge { target: header, args: vec![zero] }));
        self.builder.block = header;
        let goes_on = self.builder.compare(Comparison::ULt, index, size);
        self.builder.terminate(Terminator::Branch(goes_on, [inside.into(), after.into()]));
        self.builder.block = inside;
        let addresses = [to, from].map(|pointer| self.builder.ptr_add(pointer, index));
        self.builder.push_with(ir::Op::Copy { bytes: 1, align: 1 }, Type::VOID, &addresses, flags);
        let next = self.builder.binary(BinaryOp::Add, index, one);
        self.builder.terminate(Terminator::Jump(Edge { target: header, args: vec![next] }));
        self.builder.block = after;
    }

    pub fn access_chain(&mut self, instruction: &Instruction) -> Result<Value> {
        let mut address = self.operand(instruction, 0)?;
        let mut ty = self.types().pointee(self.operand_type(instruction, 0)?)?;
        let mut indices = instruction.rest(1);
        if matches!(instruction.opcode, Op::PtrAccessChain | Op::InBoundsPtrAccessChain) {
            address = self.index(address, instruction.get(1)?, ty)?;
            indices = instruction.rest(2);
        }
        for &index in indices {
            if let Some(element) = self.types().element(ty)? {
                (address, ty) = (self.index(address, index, element)?, element);
            } else {
                let (member, offset) = self.types().member(ty, self.reader.constant_integer(index)?)?;
                (address, ty) = (self.advance(address, offset.into()), member);
            }
        }
        Ok(address)
    }

    fn index(&mut self, address: Value, index: Id, element: Id) -> Result<Value> {
        let (index, stride) = (self.value(index)?, u64::from(self.types().get(element)?.bytes));
        if let (Some(constant), bits @ 1..) =
            (self.builder.function.as_constant(index), self.type_of(index).scalar.bits(0))
        {
            return Ok(self.advance(address, (eval::signed(constant, bits) as u64).wrapping_mul(stride)));
        }
        let index = self.resize(index, self.size_type().scalar, true);
        let stride = self.like(index, stride);
        let offset = self.builder.binary(BinaryOp::Mul, index, stride);
        Ok(self.builder.ptr_add(address, offset))
    }

    /// The value of a built-in variable.
    fn input(&mut self, id: Id, ty: Id) -> Result<Value> {
        let ty = self.types().ir(ty)?;
        let query = match self.reader.inputs[&id] {
            BuiltIn::GlobalInvocationId => Query::GlobalId,
            BuiltIn::LocalInvocationId => Query::LocalId,
            BuiltIn::WorkgroupId => Query::GroupId,
            BuiltIn::GlobalSize => Query::GlobalSize,
            BuiltIn::WorkgroupSize | BuiltIn::EnqueuedWorkgroupSize => Query::LocalSize,
            BuiltIn::NumWorkgroups => Query::NumGroups,
            BuiltIn::GlobalOffset => Query::GlobalOffset,
            other => {
                let name = match other {
                    BuiltIn::WorkDim => "get_work_dim",
                    BuiltIn::GlobalLinearId => "get_global_linear_id",
                    BuiltIn::LocalInvocationIndex => "get_local_linear_id",
                    _ if let Some(name) = super::sub_groups::function_for(other) => name,
                    _ => return Err(format!("the built-in variable {other:?} is not supported")),
                };
                let value = self.builtin(name, &[])?;
                return Ok(self.resize(value, ty.scalar, false));
            }
        };
        let element = |dimension: u8| {
            let value = if self.reader.inputs[&id] == BuiltIn::EnqueuedWorkgroupSize {
                let dimension = self.builder.constant(Type::I32, dimension.into());
                self.builtin("get_enqueued_local_size", &[(dimension, BuiltinType::value(Primitive::UInt, 1))])?
            } else {
                self.builder.push(ir::Op::Query(query, dimension), self.size_type(), &[])
            };
            Ok(self.resize(value, ty.scalar, false))
        };
        let elements = (0..3).map(element).collect::<Result<Vec<_>>>()?;
        let value = self.join(&elements, ty);
        self.sizes.extend(matches!(query, Query::GlobalSize | Query::LocalSize | Query::NumGroups).then_some(value));
        Ok(value)
    }

    /// A built-in variable for any use but a plain load.
    pub fn input_address(&mut self, id: Id) -> Result<Value> {
        let ty = self.types().pointee(self.reader.annotations.type_of(id)?)?;
        let (address, value) = (self.slot_for(ty)?, self.input(id, ty)?);
        self.store(address, value, ty, None).map(|()| address)
    }

    /// The spaces that memory semantics name. If they are not constant, all.
    fn fence(&self, semantics: Id) -> Fence {
        let semantics = self.reader.constant_integer(semantics).map_or(u32::MAX, |value| value as u32);
        let mut fence = Fence::empty();
        fence.set(Fence::LOCAL, semantics & MemorySemantics::WORKGROUP_MEMORY.bits() != 0);
        let global = MemorySemantics::CROSS_WORKGROUP_MEMORY | MemorySemantics::IMAGE_MEMORY;
        fence.set(Fence::GLOBAL, semantics & global.bits() != 0);
        fence
    }

    /// Otherwise the scope is the work-group.
    pub fn is_sub_group(&self, scope: Id) -> Result<bool> {
        match u32::try_from(self.reader.constant_integer(scope)?).ok().and_then(Scope::from_u32) {
            Some(Scope::Subgroup) => Ok(true),
            Some(Scope::Workgroup) => Ok(false),
            _ => Err("the scope of execution must be the work-group or the sub-group".into()),
        }
    }

    pub fn barrier(&mut self, instruction: &Instruction) -> Result<()> {
        let op = if instruction.opcode == Op::ControlBarrier {
            let fence = self.fence(instruction.get(2)?);
            if self.is_sub_group(instruction.get(0)?)? {
                if !fence.is_empty() && self.is_sub_group(instruction.get(1)?) != Ok(true) {
                    self.builder.push(ir::Op::Fence(fence), Type::VOID, &[]);
                }
                let flags = self.builder.constant(Type::I32, fence.bits().into());
                return self.builtin("sub_group_barrier", &[(flags, BuiltinType::value(Primitive::UInt, 1))]).map(drop);
            }
            ir::Op::Barrier(fence)
        } else {
            ir::Op::Fence(self.fence(instruction.get(1)?))
        };
        self.builder.push(op, Type::VOID, &[]);
        Ok(())
    }

    pub fn atomic(&mut self, instruction: &Instruction) -> Result<Value> {
        let ty = self.types().ir(self.types().pointee(self.operand_type(instruction, 0)?)?)?;
        if ty.bytes(0) != 4 {
            return Err("only 32-bit atomics are supported".into());
        }
        let mut args = vec![self.operand(instruction, 0)?];
        let (op, constant, operands): (_, _, &[usize]) = match instruction.opcode {
            Op::AtomicLoad => (AtomicOp::Or, Some(0), &[]),
            Op::AtomicIIncrement => (AtomicOp::Add, Some(1), &[]),
            Op::AtomicIDecrement => (AtomicOp::Add, Some(u64::MAX), &[]),
            Op::AtomicFlagTestAndSet => (AtomicOp::Exchange, Some(1), &[]),
            Op::AtomicFlagClear => (AtomicOp::Exchange, Some(0), &[]),
            Op::AtomicCompareExchange | Op::AtomicCompareExchangeWeak => (AtomicOp::CompareExchange, None, &[5, 4]),
            Op::AtomicIAdd | Op::AtomicISub => (AtomicOp::Add, None, &[3]),
            Op::AtomicSMin => (AtomicOp::SMin, None, &[3]),
            Op::AtomicUMin => (AtomicOp::UMin, None, &[3]),
            Op::AtomicSMax => (AtomicOp::SMax, None, &[3]),
            Op::AtomicUMax => (AtomicOp::UMax, None, &[3]),
            Op::AtomicAnd => (AtomicOp::And, None, &[3]),
            Op::AtomicOr => (AtomicOp::Or, None, &[3]),
            Op::AtomicXor => (AtomicOp::Xor, None, &[3]),
            _ => (AtomicOp::Exchange, None, &[3]),
        };
        args.extend(constant.map(|bits| self.builder.constant(Type::I32, bits)));
        for &index in operands {
            let operand = self.operand(instruction, index)?;
            let operand = self.reinterpret(operand, Type::I32);
            args.push(if instruction.opcode == Op::AtomicISub { self.negate(operand) } else { operand });
        }
        let fence = self.fence(instruction.get(2)?);
        let order =
            |body: &mut Self| _ = (!fence.is_empty()).then(|| body.builder.push(ir::Op::Fence(fence), Type::VOID, &[]));
        order(self);
        let old = self.builder.push(ir::Op::Atomic(op), Type::I32, &args);
        order(self);
        Ok(if instruction.opcode == Op::AtomicFlagTestAndSet {
            self.is_nonzero(old)
        } else {
            self.reinterpret(old, ty)
        })
    }
}
