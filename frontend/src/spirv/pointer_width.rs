//! Pointers as numbers, where the module and the target may disagree on their width.
//!
//! A wide module on a narrow target only extends and truncates. A narrow module on a wide target has room in memory
//! and in integers for just the lower half of an address, and the upper half has to be found again. All private
//! memory lies near any one private variable, and likewise local memory. A global or constant address belongs to the
//! nearest object below it, among the constants and the buffers that the kernel notes in a table when it starts.

use std::collections::BTreeMap;

use quadrille_ir::{
    self as ir, BinaryOp, Cast, Comparison, FuncId, Function, Global, GlobalData, ParamKind, Scalar, Space, Terminator,
    Type, Value,
};
use rspirv::spirv::Op;

use super::binary::Instruction;
use super::body::Body;
use super::constants::Constant;
use super::reader::Reader;
use super::{Result, invalid};

/// How far below an object a pointer to it may lie.
const SLACK: u64 = 64;
/// Where the stand-in addresses of constants start.
const STAND_INS: u32 = 0xf000_0000;

#[derive(Default)]
pub struct Widening {
    /// The function that widens an address of each space.
    functions: BTreeMap<Space, FuncId>,
    /// Addresses for the constants that initialisers point to: a relocation needs a field of the target's width.
    stand_ins: BTreeMap<Global, u32>,
    stand_in_bytes: u32,
}

impl Reader<'_> {
    pub fn has_narrow_pointers(&self) -> bool {
        self.annotations.pointer_bits < self.module.pointer_bits
    }

    pub fn narrow_relocations(&mut self, constant: &mut Constant) -> Result<()> {
        if !self.has_narrow_pointers() {
            return Ok(());
        }
        for relocation in std::mem::take(&mut constant.relocations) {
            let Widening { stand_ins, stand_in_bytes, .. } = &mut self.widening;
            let address = *stand_ins.entry(relocation.target).or_insert_with(|| {
                let room = (self.module.globals[relocation.target].bytes + 1).next_multiple_of(128);
                STAND_INS.wrapping_add(std::mem::replace(stand_in_bytes, stand_in_bytes.wrapping_add(room)))
            });
            let Some(field) = constant.bytes.get_mut(relocation.offset as usize..).and_then(<[u8]>::first_chunk_mut)
            else {
                return invalid("an address does not fit its field");
            };
            *field = u32::from_le_bytes(*field).wrapping_add(address).to_le_bytes();
        }
        Ok(())
    }

    /// Gives the widening functions their bodies, now that every object is known.
    pub fn define_widening(&mut self) -> Result<()> {
        let functions = self.widening.functions.clone();
        let needs_table = functions.contains_key(&Space::Global) || functions.contains_key(&Space::Constant);
        let table = needs_table.then(|| self.add_buffer_table()).transpose()?;
        for (space, id) in functions {
            let mut function = self.module.functions[id].clone();
            Body::new(self, &mut function).define_widen(space, table);
            self.module.functions[id] = function;
        }
        Ok(())
    }

    fn add_local(&mut self, name: &str, bytes: u32) -> Global {
        let (name, space) = (name.into(), Space::Local);
        self.module.globals.push(GlobalData {
            name,
            space,
            bytes,
            align: 8,
            linkage: ir::Linkage::Internal,
            contents: None,
            relocations: Vec::new(),
        })
    }

    /// Every work-item of a kernel writes the same addresses to the table, so none has to wait for another.
    fn add_buffer_table(&mut self) -> Result<Global> {
        let buffers = |kernel: &Function| -> Vec<Value> {
            let params = kernel.kernel.iter().flat_map(|info| &info.params).zip(&kernel.blocks[Function::ENTRY].params);
            params.filter(|(param, _)| param.kind == ParamKind::Buffer).map(|(_, &value)| value).collect()
        };
        let kernels: Vec<_> = self.module.kernels().map(|(id, kernel)| (id, buffers(kernel))).collect();
        let entries = kernels.iter().map(|(_, buffers)| buffers.len()).max().unwrap_or(0);
        let table = self.add_local("__buffer_addresses", 8 * entries as u32);
        for (id, buffers) in kernels {
            let mut kernel = self.module.functions[id].clone();
            let call = std::mem::take(&mut kernel.blocks[Function::ENTRY].body);
            let mut body = Body::resume(self, ir::Builder::new(&mut kernel, Function::ENTRY));
            for (&buffer, offset) in buffers.iter().cycle().take(entries).zip((0..).step_by(8)) {
                let (start, address) = (body.address_of(table), body.reinterpret(buffer, Type::I64));
                let entry = body.advance(start, offset);
                body.builder.store(entry, address, 8);
            }
            kernel.blocks[Function::ENTRY].body.extend(call);
            self.count_values(&kernel)?;
            self.module.functions[id] = kernel;
        }
        // Kernels of other modules do not fill the table, so they must not call this module's functions.
        for function in self.module.functions.values_mut().filter(|it| it.is_defined() && it.kernel.is_none()) {
            function.linkage = ir::Linkage::Internal;
        }
        Ok(table)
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
        let pointers = variables.filter(|it| types.pointee(it.ty).and_then(|ty| types.pointee(ty)).is_ok());
        self.pointer_variables = pointers.map(|it| it.id).collect();
        for instruction in instructions {
            // A literal that is taken for an id only loses a shortcut.
            let others = match instruction.opcode {
                Op::Load | Op::Line | Op::LifetimeStart | Op::LifetimeStop => &[],
                Op::ExtInst if self.is_debug_info(instruction) => &[],
                Op::Store => instruction.operands.get(1..2).unwrap_or_default(),
                _ => instruction.operands,
            };
            others.iter().for_each(|id| _ = self.pointer_variables.remove(id));
        }
    }

    pub fn pointer_to_integer(&mut self, pointer: Value, ty: Type) -> Value {
        let mut address = self.builder.cast(Cast::Bits, self.size_type(), pointer);
        if self.reader.has_narrow_pointers() {
            address = self.resize(address, Scalar::I32, false);
        }
        self.resize(address, ty.scalar, false)
    }

    pub fn integer_to_pointer(&mut self, integer: Value, space: Space) -> Value {
        if !self.reader.has_narrow_pointers() || self.builder.function.as_constant(integer).is_some() {
            let address = self.resize(integer, self.size_type().scalar, false);
            return self.builder.cast(Cast::Bits, Type::ptr(space), address);
        }
        let Reader { widening, module, .. } = self.reader;
        let widen = *widening.functions.entry(space).or_insert_with(|| {
            let function = Function::declare(format!("__widen_{space}"), vec![Type::I32], Type::ptr(space));
            module.functions.push(Function { linkage: ir::Linkage::Internal, ..function })
        });
        let low = self.resize(integer, Scalar::I32, false);
        self.builder.push(ir::Op::Call(widen), Type::ptr(space), &[low])
    }

    pub fn pointer_operation(&mut self, instruction: &Instruction) -> Result<Value> {
        let operand = self.operand(instruction, 0)?;
        let from = self.type_of(operand);
        if instruction.opcode == Op::Bitcast && self.types().is_generic(instruction.ty) {
            return Ok(operand);
        }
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
            (Op::GenericCastToPtr | Op::GenericCastToPtrExplicit, ..) if from != to => self.builder.constant(to, 0),
            (_, Some(_), Some(_)) => operand,
            (Op::Bitcast, Some(_), None) => {
                let integer = self.pointer_to_integer(operand, own_size);
                self.reinterpret(integer, to)
            }
            (_, Some(_), None) => self.pointer_to_integer(operand, to),
            (opcode, None, Some(space)) => {
                let integer = if opcode == Op::Bitcast { self.reinterpret(operand, own_size) } else { operand };
                self.integer_to_pointer(integer, space)
            }
            (_, None, None) => self.reinterpret(operand, to),
        })
    }

    /// Full addresses, each with how far below it an object may start.
    fn anchors(&mut self, space: Space, table: Option<Global>) -> Vec<(Value, u64)> {
        let pointers = match space {
            Space::Private => vec![self.slot(4, 4)],
            Space::Local => {
                let anchor = self.reader.add_local("__anchor", 4);
                vec![self.address_of(anchor)]
            }
            Space::Global => Vec::new(),
            Space::Constant => {
                let constants = self.reader.module.globals.iter().filter(|(_, global)| global.space == space);
                constants.map(|(id, _)| id).collect::<Vec<_>>().into_iter().map(|id| self.address_of(id)).collect()
            }
        };
        let is_near = matches!(space, Space::Private | Space::Local);
        let mut addresses: Vec<_> = pointers.into_iter().map(|pointer| self.reinterpret(pointer, Type::I64)).collect();
        if let Some(table) = table.filter(|_| !is_near) {
            for offset in (0..self.reader.module.globals[table].bytes).step_by(8) {
                let start = self.address_of(table);
                let entry = self.advance(start, offset.into());
                addresses.push(self.builder.load(Type::I64, entry, 8));
            }
        }
        addresses.into_iter().map(|address| (address, if is_near { 1 << 31 } else { SLACK })).collect()
    }

    fn define_widen(&mut self, space: Space, table: Option<Global>) {
        let low = self.builder.function.blocks[Function::ENTRY].params[0];
        let null = self.builder.constant(Type::I64, 0);
        let (mut address, mut nearest) = (null, self.like(low, u64::MAX));
        for (anchor, reach) in self.anchors(space, table) {
            let reach = self.like(anchor, reach);
            let base = self.builder.binary(BinaryOp::Sub, anchor, reach);
            let base_low = self.resize(base, Scalar::I32, false);
            let (distance, candidate) = self.rebase(low, base_low, base);
            let is_nearer = self.builder.compare(Comparison::ULe, distance, nearest);
            address = self.builder.select(is_nearer, candidate, address);
            nearest = self.builder.select(is_nearer, distance, nearest);
        }
        for (global, stand_in) in
            self.reader.widening.stand_ins.clone().into_iter().filter(|_| space == Space::Constant)
        {
            let (start, stand_in) = (self.address_of(global), self.like(low, stand_in.into()));
            let base = self.reinterpret(start, Type::I64);
            let (distance, candidate) = self.rebase(low, stand_in, base);
            let size = self.like(low, self.reader.module.globals[global].bytes.into());
            let is_inside = self.builder.compare(Comparison::ULe, distance, size);
            address = self.builder.select(is_inside, candidate, address);
        }
        let is_set = self.is_nonzero(low);
        let address = self.builder.select(is_set, address, null);
        let pointer = self.reinterpret(address, Type::ptr(space));
        self.builder.terminate(Terminator::Return(Some(pointer)));
    }

    /// How far `low` is above `from`, and the address that is as far above `to`.
    fn rebase(&mut self, low: Value, from: Value, to: Value) -> (Value, Value) {
        let distance = self.builder.binary(BinaryOp::Sub, low, from);
        let offset = self.resize(distance, Scalar::I64, false);
        (distance, self.builder.binary(BinaryOp::Add, to, offset))
    }
}
