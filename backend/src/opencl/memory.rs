//! Addresses and accesses.

use quadrille_ir::eval::signed;
use quadrille_ir::{AtomicOp, Cast, Flags, Inst, Op, Scalar, Space, Type, Value};

use super::function::Writer;
use super::syntax::{ALIASING_PREFIX, Expression, qualifier, scalar_name, signed_name, type_name};

fn number(value: impl ToString) -> Expression {
    Expression::atom(value.to_string())
}

impl Writer<'_> {
    fn space(&self, pointer: Value) -> Space {
        self.family(pointer).space(self.function.type_of(pointer).space().expect("an access takes a pointer"))
    }

    fn pointer_to(&self, pointer: Value, pointee: &str) -> Expression {
        self.operand(pointer).cast(&format!("{}{pointee} *", qualifier(self.space(pointer))))
    }

    pub(super) fn pointer_sum(&self, value: Value, inst: &Inst) -> Expression {
        let step = self.step(inst.args[1]);
        if self.rewritten.indexed.contains(value) {
            return self.operand_as(inst.args[0], value).infix("+", &step);
        }
        self.pointer_to(inst.args[0], "uchar").infix("+", &step).cast(&self.type_of(value))
    }

    /// An offset or index, which may be negative.
    fn step(&self, value: Value) -> Expression {
        let inst = &self.function.values[value];
        match inst.op {
            Op::Const(bits) => number(signed(bits, inst.ty.scalar.bits(0))),
            Op::Cast(Cast::SignExtend)
                if self.is_inlined(value) && self.function.type_of(inst.args[0]) != Type::BOOL =>
            {
                self.signed(inst.args[0])
            }
            Op::Cast(Cast::ZeroExtend) if self.is_inlined(value) => self.operand(inst.args[0]),
            Op::Query(..) | Op::Cast(Cast::ZeroExtend) => self.operand(value),
            _ => self.signed(value),
        }
    }

    /// What an access of this type and alignment moves at a time.
    fn unit_of(&self, ty: Type, align: u16) -> Type {
        let element = if ty.space().is_some() { self.unit.module.size_type() } else { ty.element() };
        if u32::from(align) < element.bytes(0) { Type::I8 } else { element }
    }

    /// The `index`th `unit` at the address of an access.
    fn cell(&self, inst: &Inst, unit: Type, index: u32) -> Expression {
        let pointer = inst.args[0];
        let is_volatile = inst.flags.contains(Flags::VOLATILE) && self.space(pointer) != Space::Constant;
        let is_mixed = self.family(pointer).is_mixed || self.function.values[pointer].op.is_floating();
        let start = if is_mixed || is_volatile {
            let prefixes = [(is_volatile, "volatile "), (is_mixed && unit != Type::I8, ALIASING_PREFIX)];
            let prefix: String = prefixes.into_iter().filter(|prefix| prefix.0).map(|prefix| prefix.1).collect();
            self.pointer_to(pointer, &(prefix + scalar_name(unit.scalar)))
        } else if index == 0 && self.is_inlined(pointer) && self.rewritten.indexed.contains(pointer) {
            let args = &self.function.values[pointer].args;
            return self.operand_as(args[0], pointer).index(&self.step(args[1]));
        } else {
            self.operand(pointer)
        };
        start.index(&number(index))
    }

    /// Whether `vload` and `vstore` can make the access.
    fn is_plain_vector(&self, inst: &Inst, ty: Type) -> bool {
        ty.is_vector() && self.family(inst.args[0]).element() == ty.scalar && !inst.flags.contains(Flags::VOLATILE)
    }

    pub(super) fn load(&self, value: Value, inst: &Inst, align: u16) -> Expression {
        if self.is_plain_vector(inst, inst.ty) {
            return Expression::call(&format!("vload{}", inst.ty.width), &[number(0), self.operand(inst.args[0])]);
        }
        let (unit, whole) = (self.unit_of(inst.ty, align), self.unit_of(inst.ty, u16::MAX));
        let parts = whole.bytes(0) / unit.bytes(0);
        let element = |index: u32| {
            let cells: Vec<_> =
                (index * parts..(index + 1) * parts).map(|index| self.cell(inst, unit, index)).collect();
            match &cells[..] {
                [cell] => cell.clone(),
                _ => Expression::vector(unit.with_width(parts as u8), &cells).reinterpreted(whole),
            }
        };
        match inst.ty.width {
            1 if inst.ty.space().is_some() => element(0).cast(&self.type_of(value)),
            1 => element(0),
            width => Expression::vector(inst.ty, &Vec::from_iter((0..width.into()).map(element))),
        }
    }

    pub(super) fn store(&mut self, inst: &Inst, align: u16) {
        let (ty, stored) = (self.function.type_of(inst.args[1]), self.operand(inst.args[1]));
        if self.is_plain_vector(inst, ty) {
            let args = [stored, number(0), self.operand(inst.args[0])];
            return self.line(format_args!("{};", Expression::call(&format!("vstore{}", ty.width), &args)));
        }
        let (unit, whole) = (self.unit_of(ty, align), self.unit_of(ty, u16::MAX));
        let parts = whole.bytes(0) / unit.bytes(0);
        let stored = if ty.space().is_some() { stored.cast(&type_name(whole)) } else { stored };
        for index in 0..u32::from(ty.width) * parts {
            let mut part = if ty.is_vector() { stored.element((index / parts) as u8) } else { stored.clone() };
            if parts > 1 {
                part = part.reinterpreted(unit.with_width(parts as u8)).element((index % parts) as u8);
            }
            let cell = self.cell(inst, unit, index);
            self.line(format_args!("{cell} = {part};"));
        }
    }

    pub(super) fn atomic(&self, inst: &Inst, op: AtomicOp) -> Expression {
        let name = match op {
            AtomicOp::Add => "atomic_add",
            AtomicOp::And => "atomic_and",
            AtomicOp::Or => "atomic_or",
            AtomicOp::Xor => "atomic_xor",
            AtomicOp::SMin | AtomicOp::UMin => "atomic_min",
            AtomicOp::SMax | AtomicOp::UMax => "atomic_max",
            AtomicOp::Exchange => "atomic_xchg",
            AtomicOp::CompareExchange => "atomic_cmpxchg",
        };
        if matches!(op, AtomicOp::SMin | AtomicOp::SMax) {
            let args = [self.pointer_to(inst.args[0], signed_name(Scalar::I32)), self.signed(inst.args[1])];
            return Expression::call(name, &args).cast("uint");
        }
        let mut args: Vec<_> = inst.args.iter().map(|&arg| self.operand(arg)).collect();
        if self.family(inst.args[0]).element() != Scalar::I32 {
            args[0] = self.pointer_to(inst.args[0], "uint");
        }
        Expression::call(name, &args)
    }
}
