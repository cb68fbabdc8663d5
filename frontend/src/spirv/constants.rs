//! Constants, each kept as the bytes that it has in memory.

use quadrille_ir::{self as ir, BinaryOp, Cast, FloatEnv, Function, Global, Relocation, Scalar, Type, Value, eval};
use rspirv::spirv::{Decoration, Op};
use smallvec::{SmallVec, smallvec};

use super::binary::{Instruction, grammar};
use super::body::Body;
use super::reader::Reader;
use super::{Id, Result, invalid};

/// How many values [`fold`] looks at.
const FOLD_BUDGET: u32 = 256;

#[derive(Clone, Default)]
pub struct Constant {
    /// Zeros follow them, up to the size of the type.
    pub bytes: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

impl Constant {
    pub fn integer(&self, offset: u32, size: u32) -> u64 {
        let bytes = self.bytes.iter().skip(offset as usize).take(size.min(8) as usize);
        bytes.rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
    }

    fn part(&self, start: u32, size: u32) -> Self {
        let inside = self.relocations.iter().filter(|relocation| (start..start + size).contains(&relocation.offset));
        Self {
            bytes: self.bytes.iter().skip(start as usize).take(size as usize).copied().collect(),
            relocations: inside.map(|&it| Relocation { offset: it.offset - start, ..it }).collect(),
        }
    }

    /// Puts `part` at `start`, where there are only zeros so far.
    fn place(&mut self, start: u32, part: &Self) {
        if !part.bytes.is_empty() {
            let range = start as usize..start as usize + part.bytes.len();
            self.bytes.resize(self.bytes.len().max(range.end), 0);
            self.bytes[range].copy_from_slice(&part.bytes);
        }
        self.relocations.extend(part.relocations.iter().map(|&it| Relocation { offset: it.offset + start, ..it }));
    }

    fn clear(&mut self, start: u32, size: u32) {
        self.bytes.iter_mut().skip(start as usize).take(size as usize).for_each(|byte| *byte = 0);
        self.relocations.retain(|relocation| !(start..start + size).contains(&relocation.offset));
    }
}

/// The elements of a value, or its offset from a variable.
pub struct Folded {
    pub elements: SmallVec<[u64; 16]>,
    pub base: Option<Global>,
}

/// The value of a small expression of constants and addresses. `function` need not be well typed.
pub fn fold(module: &ir::Module, function: &Function, value: Value) -> Option<Folded> {
    let mut budget = FOLD_BUDGET;
    fold_within(module, function, value, &mut budget)
}

fn fold_within(module: &ir::Module, function: &Function, value: Value, budget: &mut u32) -> Option<Folded> {
    *budget = budget.checked_sub(1)?;
    let inst = &function.values[value];
    let args: Vec<_> =
        inst.args.iter().map(|&arg| fold_within(module, function, arg, budget)).collect::<Option<_>>()?;
    if !inst.op.is_floating() && !ir::is_well_typed(module, function, value) {
        return None;
    }
    let keeps_base =
        matches!(inst.op, ir::Op::PtrAdd | ir::Op::Cast(_) | ir::Op::Binary(BinaryOp::Add | BinaryOp::Sub));
    if args.iter().skip(keeps_base.into()).any(|arg| arg.base.is_some()) {
        return None;
    }
    let operand = inst.args.first().map_or(Scalar::Void, |&arg| function.type_of(arg).scalar);
    let element = |index: usize| {
        let bits: Vec<_> = args.iter().map(|arg| *arg.elements.get(index).unwrap_or(&arg.elements[0])).collect();
        eval(inst.op, inst.ty.scalar, operand, &bits, module.pointer_bits, &FloatEnv::IEEE)
    };
    let elements = match inst.op {
        ir::Op::GlobalAddr(global) => return Some(Folded { elements: smallvec![0], base: Some(global) }),
        ir::Op::Undef => smallvec![0; inst.ty.width.into()],
        ir::Op::Build => args.iter().map(|arg| arg.elements[0]).collect(),
        ir::Op::Extract(index) => smallvec![args[0].elements[usize::from(index)]],
        ir::Op::Cast(Cast::Bits) => {
            let [from, to] = [operand, inst.ty.scalar].map(|scalar| scalar.bits(module.pointer_bits));
            eval::reinterpret(&args[0].elements, from, to)
        }
        _ => (0..inst.ty.width.into()).map(element).collect::<Option<_>>()?,
    };
    Some(Folded { elements, base: args.first().and_then(|arg| arg.base) })
}

impl Reader<'_> {
    pub fn constant(&self, id: Id) -> Result<&Constant> {
        self.constants.get(&id).map_or_else(|| invalid(format!("%{id} is not a constant")), Ok)
    }

    pub fn constant_integer(&self, id: Id) -> Result<u64> {
        Ok(self.constant(id)?.integer(0, 8))
    }

    /// A constant that must have the type `ty`.
    pub fn constant_of(&self, id: Id, ty: Id) -> Result<&Constant> {
        if self.types.get(self.annotations.type_of(id)?)?.bytes != self.types.get(ty)?.bytes {
            return invalid(format!("%{id} does not have the type %{ty}"));
        }
        self.constant(id)
    }

    pub fn define_constant(&mut self, instruction: &Instruction) -> Result<()> {
        let size = self.types.get(instruction.ty)?.bytes;
        let mut constant = match instruction.opcode {
            Op::ConstantNull | Op::Undef => Constant::default(),
            Op::ConstantComposite | Op::SpecConstantComposite => {
                let mut composite = Constant::default();
                for (&part, index) in instruction.operands.iter().zip(0..) {
                    let (ty, offset) = self.types.member(instruction.ty, index)?;
                    self.place(&mut composite, offset, part, ty)?;
                }
                composite
            }
            Op::ConstantSampler => {
                let [addressing, is_normalized, filter] = [0, 1, 2].map(|index| instruction.get(index));
                let bits = (addressing? & 7) << 1 | is_normalized? & 1 | 0x10 << (filter? & 1);
                Constant { bytes: bits.to_le_bytes().into(), relocations: Vec::new() }
            }
            Op::SpecConstantOp => {
                let opcode = grammar(instruction.get(0)?)?.opcode;
                self.operation(&Instruction { opcode, operands: instruction.rest(1), ..*instruction })?
            }
            _ => Constant { bytes: self.scalar(instruction, size)?, relocations: Vec::new() },
        };
        constant.bytes.truncate(size as usize);
        self.constants.insert(instruction.id, constant);
        Ok(())
    }

    fn place(&mut self, whole: &mut Constant, offset: u32, part: Id, ty: Id) -> Result<()> {
        let Constant { bytes, relocations } = self.constant_of(part, ty)?;
        let gap = if bytes.is_empty() { 0 } else { (offset as usize).saturating_sub(whole.bytes.len()) };
        self.spend_constant_bytes(gap + bytes.len() + 8 * relocations.len())?;
        whole.place(offset, self.constant(part)?);
        Ok(())
    }

    fn scalar(&self, instruction: &Instruction, size: u32) -> Result<Vec<u8>> {
        let number = self.annotations.value(instruction.id, Decoration::SpecId);
        let given = self.specializations.iter().rev().find(|(id, _)| Some(*id) == number);
        Ok(match (instruction.opcode, given) {
            (_, Some((id, value))) if value.len() != size as usize => {
                return Err(format!("specialisation constant {id} has {size} bytes, not {}", value.len()));
            }
            (Op::SpecConstantTrue | Op::SpecConstantFalse, Some((_, value))) => vec![(*value != [0]).into()],
            (Op::SpecConstant, Some((_, value))) => value.clone(),
            (Op::ConstantTrue | Op::SpecConstantTrue, _) => vec![1],
            _ => instruction.operands.iter().flat_map(|word| word.to_le_bytes()).collect(),
        })
    }

    fn operation(&mut self, instruction: &Instruction) -> Result<Constant> {
        if matches!(instruction.opcode, Op::CompositeExtract | Op::CompositeInsert | Op::Select) {
            let whole = instruction.get((instruction.opcode != Op::CompositeExtract).into())?;
            let ty = self.annotations.type_of(whole)?;
            if self.types.is_aggregate(ty)? {
                self.spend_constant_bytes(self.constant(whole)?.bytes.len())?;
                return self.aggregate_operation(instruction, whole, ty);
            }
        }
        // Anything else is translated as it would be in a function, and then folded.
        let mut function = Function::declare("", Vec::new(), Type::VOID);
        let value = Body { is_constant_expression: true, ..Body::new(self, &mut function) }.expression(instruction)?;
        let folded = value.and_then(|value| fold(&self.module, &function, value));
        let Folded { elements, base } = folded.ok_or("this constant expression is not supported")?;
        let size = self.types.get(self.types.element(instruction.ty)?.unwrap_or(instruction.ty))?.bytes;
        Ok(Constant {
            bytes: elements.iter().flat_map(|element| element.to_le_bytes().into_iter().take(size as usize)).collect(),
            relocations: base.map(|target| Relocation { offset: 0, target }).into_iter().collect(),
        })
    }

    fn aggregate_operation(&mut self, instruction: &Instruction, whole: Id, ty: Id) -> Result<Constant> {
        match instruction.opcode {
            Op::CompositeExtract => {
                let (member, offset) = self.types.nested_member(ty, instruction.rest(1))?;
                Ok(self.constant(whole)?.part(offset, self.types.get(member)?.bytes))
            }
            Op::CompositeInsert => {
                let (member, offset) = self.types.nested_member(ty, instruction.rest(2))?;
                let mut changed = self.constant(whole)?.clone();
                changed.clear(offset, self.types.get(member)?.bytes);
                self.place(&mut changed, offset, instruction.get(0)?, member).map(|()| changed)
            }
            _ => {
                let chosen = instruction.get(if self.constant_integer(instruction.get(0)?)? != 0 { 1 } else { 2 })?;
                let mut copy = Constant::default();
                self.place(&mut copy, 0, chosen, ty).map(|()| copy)
            }
        }
    }
}

impl Body<'_, '_> {
    /// A constant as a value at the current place.
    pub fn materialize(&mut self, id: Id) -> Result<Value> {
        let type_id = self.reader.annotations.type_of(id)?;
        if self.types().is_aggregate(type_id)? {
            let global = self.reader.constant_variable(id, type_id)?;
            return Ok(self.address_of(global));
        }
        let constant = self.reader.constant(id)?;
        let size = self.types().get(self.types().element(type_id)?.unwrap_or(type_id))?.bytes;
        if let Some(&Relocation { target, .. }) = constant.relocations.first() {
            let offset = eval::signed(constant.integer(0, size), size.clamp(1, 8) * 8);
            let base = self.address_of(target);
            let address = self.advance(base, offset as u64);
            return match self.types().pointee(type_id) {
                Ok(_) if self.types().is_generic(type_id) => Ok(self.make_generic(address)),
                Ok(_) => Ok(address),
                Err(_) => Ok(self.pointer_to_integer(address, self.types().ir(type_id)?)),
            };
        }
        let ty = self.types().ir(type_id)?;
        let mask = eval::mask(ty.scalar.bits(self.reader.module.pointer_bits));
        let elements: Vec<_> = (0..ty.width.into()).map(|index| constant.integer(index * size, size) & mask).collect();
        if ty.space().is_some() && size == 4 {
            // As `integer_to_pointer` extends a constant.
            return Ok(self.builder.constant(ty, eval::signed(elements[0], 32) as u64 & mask));
        } else if elements.iter().all(|&element| element == elements[0]) {
            return Ok(self.builder.constant(ty, elements[0]));
        }
        let elements: Vec<_> = elements.into_iter().map(|bits| self.builder.constant(ty.element(), bits)).collect();
        Ok(self.builder.push(ir::Op::Build, ty, &elements))
    }
}
