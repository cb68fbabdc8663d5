//! Loads, stores and atomics.

use quadrille_ir::analysis::{AccessFacts, Accesses, Base, Object};
use quadrille_ir::{AtomicOp, Flags, Global, Inst, Op, ParamKind, Slot, Space, Type, Value};

use super::MAX_BLOCK;
use super::assembler::{Class, Elements, Operand};
use super::block::stride;
use super::function::Writer;
use crate::text::{comma_separated, line};

/// In bytes. Variables are aligned to it, so that neighbouring accesses can be combined.
pub const WIDEST_ACCESS: u32 = 16;
pub const DYNAMIC_SHARED: &str = "$dynamic";

/// Added to local and private pointers, whose 32-bit addresses start at 0, so that none of them is null.
const NOT_NULL: u64 = 1 << 32;

/// An address, with the qualifiers of the instructions that use it.
pub struct Place {
    pub qualifiers: &'static str,
    pub base: String,
    pub offset: i64,
    /// How many threads have their words side by side there.
    pub interleave: u32,
}

impl Place {
    pub fn parameter(name: &str, offset: usize) -> Self {
        Self { qualifiers: ".param", base: name.into(), offset: offset as i64, interleave: 1 }
    }

    fn at(&self, bytes: u32) -> String {
        match (self.offset + i64::from(bytes)) * i64::from(self.interleave) {
            0 => format!("[{}]", self.base),
            offset => format!("[{}+{offset}]", self.base),
        }
    }
}

/// How a value moves: as `count` units of `bytes`, up to `together` of them in one instruction.
struct Units {
    bytes: u32,
    count: u32,
    together: u32,
}

impl Units {
    fn new(place: &Place, ty: Type, align: u32) -> Self {
        let align = if place.interleave > 1 { 4 } else { align };
        let (element, total) = (ty.element().bytes(64), ty.bytes(64));
        let bytes = element.max(4).min(align).min(1 << total.trailing_zeros());
        Self { bytes, count: total / bytes, together: (align.min(WIDEST_ACCESS) / bytes).min(4) }
    }

    /// The first unit, the count and the type suffix of each instruction.
    fn instructions(&self) -> Vec<(u32, u32, String)> {
        let (mut pieces, mut first) = (Vec::new(), 0);
        while first < self.count {
            let count = self.together.min(1 << (self.count - first).ilog2());
            let vector = if count > 1 { format!(".v{count}") } else { String::new() };
            pieces.push((first, count, format!("{vector}.u{}", 8 * self.bytes)));
            first += count;
        }
        pieces
    }
}

fn list(registers: &[Operand]) -> String {
    let names = comma_separated(registers.iter().map(Operand::to_string));
    if registers.len() > 1 { format!("{{{names}}}") } else { names }
}

/// Whether it is a load of something that the launch never writes.
pub fn reads_constant_data(accesses: &Accesses, inst: &Inst, access: &AccessFacts) -> bool {
    matches!(inst.op, Op::Load { .. })
        && !inst.flags.contains(Flags::VOLATILE)
        && matches!(&access.base, Base::Objects(objects) if !objects.iter().any(|&object| accesses.is_written(object)))
}

impl Writer<'_> {
    pub(super) fn load(&mut self, place: &Place, ty: Type, align: u32) -> Elements {
        let units = Units::new(place, ty, align);
        let registers: Elements =
            (0..units.count).map(|_| self.code.register(Class::of_bits(8 * units.bytes))).collect();
        for (first, count, suffix) in units.instructions() {
            let results = list(&registers[first as usize..][..count as usize]);
            line!(self.code.text, "    ld{}{suffix} {results}, {};", place.qualifiers, place.at(first * units.bytes));
        }
        self.code.repack(&registers, 8 * units.bytes, ty.scalar.bits(64))
    }

    pub(super) fn store(&mut self, place: &Place, ty: Type, align: u32, elements: &[Operand]) {
        let units = Units::new(place, ty, align);
        let mut registers = self.code.repack(elements, ty.scalar.bits(64), 8 * units.bytes);
        for register in &mut registers {
            *register = self.code.in_register(Class::of_bits(8 * units.bytes), *register);
        }
        for (first, count, suffix) in units.instructions() {
            let sources = list(&registers[first as usize..][..count as usize]);
            line!(self.code.text, "    st{}{suffix} {}, {sources};", place.qualifiers, place.at(first * units.bytes));
        }
    }

    pub(super) fn address_of_global(&mut self, global: Global) -> Operand {
        let (data, name) = (&self.unit.module.globals[global], &self.unit.globals[global]);
        if data.space == Space::Constant {
            let address = self.code.fetch("mov.u64", Class::Double, name);
            return self.code.op("cvta.global.u64", Class::Double, &[address]);
        }
        let start = self.code.fetch("mov.u32", Class::Word, name);
        let address = self.own_part(start, |_, _| Operand::Immediate(stride(data).into()));
        self.pointer(address)
    }

    pub(super) fn address_of_slot(&mut self, slot: Slot) -> Operand {
        let address = match &self.unit.layout.private {
            Some(private) => self.code.in_register(Class::Word, Operand::Immediate(private.offsets[slot].into())),
            None => self.code.fetch("mov.u32", Class::Word, &format!("${slot}")),
        };
        self.pointer(address)
    }

    /// A pointer to `offset` bytes into the group's dynamic shared memory.
    pub(super) fn local_argument(&mut self, offset: Operand) -> Operand {
        let start = self.code.fetch("mov.u32", Class::Word, DYNAMIC_SHARED);
        let start = self.own_part(start, |writer, groups| {
            let total = writer.code.fetch("mov.u32", Class::Word, "%dynamic_smem_size");
            writer.code.op("div.u32", Class::Word, &[total, Operand::Immediate(groups.into())])
        });
        let address = self.code.op("add.s32", Class::Word, &[start, offset]);
        self.pointer(address)
    }

    fn pointer(&mut self, address: Operand) -> Operand {
        let address = self.code.widen(address);
        self.code.op("or.b64", Class::Double, &[address, Operand::Immediate(NOT_NULL)])
    }

    /// A load, store or atomic.
    pub(super) fn access(&mut self, value: Value, inst: &Inst) -> Elements {
        let access = self.unit.accesses.get(self.id, value);
        let place = self.place(inst, access);
        match inst.op {
            Op::Load { align } => return self.load(&place, inst.ty, align.into()),
            Op::Atomic(op) => return Elements::from([self.atomic(op, &place, &inst.args[1..])]),
            Op::Store { align } => {
                let elements = self.elements(inst.args[1]);
                self.store(&place, self.function.type_of(inst.args[1]), align.into(), &elements);
            }
            op => unreachable!("{op:?} is not an access"),
        }
        Elements::new()
    }

    fn place(&mut self, inst: &Inst, access: &AccessFacts) -> Place {
        let (mut pointer, mut offset) = (inst.args[0], 0);
        if let (Op::PtrAdd, &[base, step]) = (self.function.values[pointer].op, &self.function.values[pointer].args[..])
            && let Some(step) = self.function.as_constant(step).filter(|&step| {
                (step as i64).unsigned_abs()
                    < 1 << 30 >> self.unit.layout.private.as_ref().map_or(0, |_| MAX_BLOCK.ilog2())
            })
        {
            (pointer, offset) = (base, step as i64);
        }
        let is_volatile = inst.flags.contains(Flags::VOLATILE) && !matches!(inst.op, Op::Atomic(_));
        let space = self.function.type_of(pointer).space().expect("an access takes a pointer");
        let private = self.unit.layout.private.as_ref().filter(|_| space == Space::Private);
        let qualifiers = match space {
            Space::Private if private.is_some() => ".shared",
            Space::Private => ".local",
            Space::Local if is_volatile => ".volatile.shared",
            Space::Local => ".shared",
            Space::Global if is_volatile => ".volatile.global",
            Space::Global if reads_constant_data(&self.unit.accesses, inst, access) => ".global.nc",
            Space::Global => ".global",
            Space::Constant if self.may_be_parameter(&access.base) => "",
            Space::Constant => ".global.nc",
        };
        let address = self.elements(pointer)[0];
        let mut address = self.code.in_register(Class::Double, address);
        if matches!(space, Space::Private | Space::Local) {
            address = self.code.low_word(address);
        }
        let address = private.map_or(address, |private| self.private_word(private, address));
        let interleave = private.map_or(1, |private| private.threads());
        Place { qualifiers, base: address.to_string(), offset, interleave }
    }

    /// A struct argument stays in parameter memory, which only a generic address reaches.
    fn may_be_parameter(&self, base: &Base) -> bool {
        let params = self.unit.module.functions[self.unit.kernel].kernel.iter().flat_map(|info| &info.params);
        let mut structs = params.enumerate().filter(|(_, param)| matches!(param.kind, ParamKind::Aggregate { .. }));
        structs.any(|(index, _)| match base {
            Base::Objects(objects) => objects.contains(&Object::Param(index)),
            Base::Unknown => true,
        })
    }

    fn atomic(&mut self, op: AtomicOp, place: &Place, args: &[Value]) -> Operand {
        let name = match op {
            AtomicOp::Add => "add.u32",
            AtomicOp::And => "and.b32",
            AtomicOp::Or => "or.b32",
            AtomicOp::Xor => "xor.b32",
            AtomicOp::SMin => "min.s32",
            AtomicOp::SMax => "max.s32",
            AtomicOp::UMin => "min.u32",
            AtomicOp::UMax => "max.u32",
            AtomicOp::Exchange => "exch.b32",
            AtomicOp::CompareExchange => "cas.b32",
        };
        let args = comma_separated(args.iter().map(|&arg| self.elements(arg)[0].to_string()));
        self.code.fetch(&format!("atom{}.{name}", place.qualifiers), Class::Word, &format!("{}, {args}", place.at(0)))
    }
}
