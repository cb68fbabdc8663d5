//! A function in the making, its operands, and the dispatch of instructions that are not control flow.

use quadrille_ir::{self as ir, Builder, Cast, Function, Global, Scalar, SlotData, Space, Type, Value};
use rspirv::spirv::Op;
use rustc_hash::{FxHashMap, FxHashSet};

use super::binary::Instruction;
use super::reader::Reader;
use super::sub_groups::is_non_uniform;
use super::types::Types;
use super::{Id, Result, invalid};

pub struct Body<'r, 'a> {
    pub reader: &'r mut Reader<'a>,
    pub builder: Builder<'r>,
    pub values: FxHashMap<Id, Value>,
    /// Variables that hold a pointer and are only loaded and stored whole. They hold it at the target's width.
    pub pointer_variables: FxHashSet<Id>,
    /// The values of the built-in sizes. OpenCL C makes their dimensions beyond the third 1, and those of ids 0.
    pub sizes: FxHashSet<Value>,
    /// The image and the sampler of each sampled image.
    pub sampled_images: FxHashMap<Id, [Id; 2]>,
    /// It is built only to be folded, so it can call nothing.
    pub is_constant_expression: bool,
}

impl<'r, 'a> Body<'r, 'a> {
    pub fn new(reader: &'r mut Reader<'a>, function: &'r mut Function) -> Self {
        Self::resume(reader, Builder::define(function))
    }

    pub fn resume(reader: &'r mut Reader<'a>, builder: Builder<'r>) -> Self {
        let (values, pointer_variables, sizes, sampled_images) = Default::default();
        Self { reader, builder, values, pointer_variables, sizes, sampled_images, is_constant_expression: false }
    }

    pub fn types(&self) -> &Types {
        &self.reader.types
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.builder.function.type_of(value)
    }

    pub fn size_type(&self) -> Type {
        self.reader.module.size_type()
    }

    pub fn value(&mut self, id: Id) -> Result<Value> {
        let value = self.unmarked_value(id)?;
        Ok(self.marked_if_generic(id, value))
    }

    fn unmarked_value(&mut self, id: Id) -> Result<Value> {
        if let Some(&value) = self.values.get(&id) {
            Ok(value)
        } else if self.reader.inputs.contains_key(&id) {
            self.input_address(id)
        } else if self.reader.constants.contains_key(&id) {
            self.materialize(id)
        } else {
            invalid(format!("%{id} is used where it is not defined"))
        }
    }

    pub fn operand(&mut self, instruction: &Instruction, index: usize) -> Result<Value> {
        self.value(instruction.get(index)?)
    }

    /// The SPIR-V type of an operand.
    pub fn operand_type(&self, instruction: &Instruction, index: usize) -> Result<Id> {
        self.reader.annotations.type_of(instruction.get(index)?)
    }

    /// An integer in another size.
    pub fn resize(&mut self, value: Value, to: Scalar, signed: bool) -> Value {
        let from = self.type_of(value);
        let cast = match from.scalar.bits(0).cmp(&to.bits(0)) {
            std::cmp::Ordering::Equal => return value,
            std::cmp::Ordering::Greater => Cast::Truncate,
            std::cmp::Ordering::Less if signed => Cast::SignExtend,
            std::cmp::Ordering::Less => Cast::ZeroExtend,
        };
        self.builder.cast(cast, from.with_scalar(to), value)
    }

    pub fn reinterpret(&mut self, value: Value, ty: Type) -> Value {
        if self.type_of(value) == ty { value } else { self.builder.cast(Cast::Bits, ty, value) }
    }

    /// A constant of the same type as `like`.
    pub fn like(&mut self, like: Value, bits: u64) -> Value {
        self.builder.constant(self.type_of(like), bits)
    }

    pub fn is_nonzero(&mut self, value: Value) -> Value {
        let zero = self.like(value, 0);
        self.builder.compare(ir::Comparison::Ne, value, zero)
    }

    pub fn address_of(&mut self, global: Global) -> Value {
        self.builder.push(ir::Op::GlobalAddr(global), Type::ptr(self.reader.module.globals[global].space), &[])
    }

    pub fn advance(&mut self, pointer: Value, bytes: u64) -> Value {
        if bytes == 0 {
            return pointer;
        }
        let bytes = self.builder.constant(self.size_type(), bytes);
        self.builder.ptr_add(pointer, bytes)
    }

    pub fn slot(&mut self, bytes: u32, align: u16) -> Value {
        let slot = self.builder.function.slots.push(SlotData { bytes, align });
        self.builder.push(ir::Op::SlotAddr(slot), Type::ptr(Space::Private), &[])
    }

    /// Translates an instruction, and gives its result if it has one.
    pub fn expression(&mut self, instruction: &Instruction) -> Result<Option<Value>> {
        use Op::*;
        let value = match instruction.opcode {
            Nop | SelectionMerge | LifetimeStart | LifetimeStop | AssumeTrueKHR => return Ok(None),
            Store | CopyMemory | CopyMemorySized => return self.write(instruction).map(|()| None),
            ControlBarrier | MemoryBarrier => return self.barrier(instruction).map(|()| None),
            ExtInst => return self.extended(instruction),
            Undef if self.types().is_aggregate(instruction.ty)? => self.slot_for(instruction.ty)?,
            Undef => self.builder.function.undef(self.reader.types.ir(instruction.ty)?),
            CopyObject | CopyLogical | ExpectKHR => self.operand(instruction, 0)?,
            PtrCastToGeneric | GenericCastToPtr | GenericCastToPtrExplicit | GenericPtrMemSemantics => {
                self.generic_operation(instruction)?
            }
            Variable => self.variable(instruction)?,
            Load => self.load_instruction(instruction)?,
            AccessChain | InBoundsAccessChain | PtrAccessChain | InBoundsPtrAccessChain => {
                self.access_chain(instruction)?
            }
            Bitcast | ConvertPtrToU | ConvertUToPtr | PtrDiff | SizeOf => self.pointer_operation(instruction)?,
            AtomicLoad
            | AtomicStore
            | AtomicExchange
            | AtomicCompareExchange
            | AtomicCompareExchangeWeak
            | AtomicIIncrement
            | AtomicIDecrement
            | AtomicIAdd
            | AtomicISub
            | AtomicSMin
            | AtomicUMin
            | AtomicSMax
            | AtomicUMax
            | AtomicAnd
            | AtomicOr
            | AtomicXor
            | AtomicFlagTestAndSet
            | AtomicFlagClear => self.atomic(instruction)?,
            CompositeConstruct => self.construct(instruction)?,
            CompositeExtract => self.extract(instruction)?,
            CompositeInsert => self.insert(instruction)?,
            VectorExtractDynamic | VectorInsertDynamic => self.dynamic_element(instruction)?,
            VectorShuffle => self.shuffle(instruction)?,
            Select => self.select(instruction)?,
            SampledImage
            | Image
            | ImageSampleExplicitLod
            | ImageRead
            | ImageWrite
            | ImageQueryFormat
            | ImageQueryOrder
            | ImageQuerySize
            | ImageQuerySizeLod => return self.image(instruction),
            FunctionCall => self.call(instruction)?,
            GroupAsyncCopy | GroupWaitEvents | GroupAll | GroupAny | GroupBroadcast | GroupIAdd | GroupFAdd
            | GroupFMin | GroupUMin | GroupSMin | GroupFMax | GroupUMax | GroupSMax => self.group(instruction)?,
            opcode if is_non_uniform(opcode) => self.non_uniform(instruction)?,
            _ => self.arithmetic(instruction)?,
        };
        Ok(Some(value))
    }

    fn call(&mut self, instruction: &Instruction) -> Result<Value> {
        let Some(&callee) = self.reader.functions.get(&instruction.get(0)?) else {
            return invalid("the callee is not a function");
        };
        let mut args = instruction.rest(1).iter().map(|&arg| self.private_value(arg)).collect::<Result<Vec<_>>>()?;
        let result = self.types().is_aggregate(instruction.ty)?.then(|| self.slot_for(instruction.ty)).transpose()?;
        args.extend(result);
        let call = self.builder.push(ir::Op::Call(callee.id), self.reader.module.functions[callee.id].result, &args);
        Ok(result.unwrap_or(call))
    }
}
