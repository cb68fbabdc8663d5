//! Variables and memory.

use quadrille_ir::{Cast, Comparison, Flags, Op, SlotData, Space, Type, Value};
use smallvec::SmallVec;

use super::Body;
use crate::c::tree::{Expr, ExprId, ExprKind, Initializer, Picks, VariableId};
use crate::c::types::{Qualified, Ty};

/// An array that may change is copied from its table, and not stored piece by piece, above this many pieces.
const MOST_STORED_PARTS: usize = 64;

#[derive(Clone, Copy)]
pub struct Address {
    pub pointer: Value,
    align: u16,
    is_volatile: bool,
}

impl Address {
    fn flags(self) -> Flags {
        if self.is_volatile { Flags::VOLATILE } else { Flags::empty() }
    }

    /// The alignment after moving by a multiple of `stride`.
    fn moved_to(self, pointer: Value, stride: u32) -> Self {
        Self { pointer, align: self.align.min(1 << stride.trailing_zeros().min(15)), ..self }
    }
}

#[derive(Clone, Copy)]
pub enum Storage {
    /// A variable that never changes needs no memory.
    Value(Value),
    Slot(quadrille_ir::Slot),
    Memory(Address),
}

/// A place whose address has been computed, so that it can be read and then written.
#[derive(Clone, Copy)]
pub struct Target {
    address: Address,
    ty: Ty,
    /// For a swizzle: the whole vector's type, and the elements.
    swizzle: Option<(Ty, Picks)>,
    /// It is all of a private variable, which nobody else sees.
    is_variable: bool,
}

impl Body<'_, '_> {
    pub(super) fn address_at(&self, pointer: Value, ty: Qualified) -> Address {
        Address { pointer, align: self.program.types.align(ty), is_volatile: ty.qualifiers.is_volatile }
    }

    fn slot(&mut self, ty: Qualified, align: u16) -> quadrille_ir::Slot {
        let types = &self.program.types;
        self.builder.function.slots.push(SlotData { bytes: types.bytes(ty.ty), align: types.align(ty).max(align) })
    }

    fn slot_address(&mut self, slot: quadrille_ir::Slot, ty: Qualified) -> Address {
        let pointer = self.builder.push(Op::SlotAddr(slot), Type::ptr(Space::Private), &[]);
        self.address_at(pointer, ty)
    }

    pub(super) fn temporary(&mut self, ty: Ty) -> Address {
        let slot = self.slot(ty.into(), 0);
        self.slot_address(slot, ty.into())
    }

    fn global_address(&mut self, id: VariableId) -> Address {
        let global = self.unit.global(id);
        let space = self.unit.output.module.globals[global].space;
        let pointer = self.builder.push(Op::GlobalAddr(global), Type::ptr(space), &[]);
        self.address_at(pointer, self.program.variables[id].ty)
    }

    fn variable_address(&mut self, id: VariableId) -> Address {
        let variable = &self.program.variables[id];
        match self.variables.get(&id).copied() {
            Some(Storage::Memory(address)) => address,
            Some(Storage::Slot(slot)) => self.slot_address(slot, variable.ty),
            Some(Storage::Value(value)) => self.spill(value, variable.ty.ty),
            None if variable.ty.qualifiers.space() != Space::Private
                || variable.is_fixed && variable.data.is_some() =>
            {
                self.global_address(id)
            }
            None => {
                let slot = self.slot(variable.ty, variable.align);
                self.variables.insert(id, Storage::Slot(slot));
                self.slot_address(slot, variable.ty)
            }
        }
    }

    fn spill(&mut self, value: Value, ty: Ty) -> Address {
        let address = self.temporary(ty);
        self.store(address, value);
        address
    }

    pub(super) fn bind_param(&mut self, id: VariableId, value: Value) {
        let variable = &self.program.variables[id];
        let ty = variable.ty.ty;
        if !ty.is_aggregate() {
            return self.set_variable(id, value);
        }
        let passed = self.address_at(value, ty.into());
        if variable.is_fixed || self.builder.function.type_of(value) == Type::ptr(Space::Private) {
            self.variables
                .insert(id, Storage::Memory(Address { is_volatile: variable.ty.qualifiers.is_volatile, ..passed }));
        } else {
            let own = self.variable_address(id);
            self.copy(own, passed, ty);
        }
    }

    fn set_variable(&mut self, id: VariableId, value: Value) {
        if self.program.variables[id].is_fixed {
            self.variables.insert(id, Storage::Value(value));
        } else {
            let address = self.variable_address(id);
            self.store(address, value);
        }
    }

    pub(super) fn initialize(&mut self, id: VariableId, Initializer { parts }: &Initializer) {
        let (variable, types) = (&self.program.variables[id], &self.program.types);
        let ty = variable.ty.ty;
        if let (false, Some(&(_, expr))) = (ty.is_aggregate(), parts.last()) {
            let value = self.value(expr);
            self.locate(variable.at);
            return self.set_variable(id, value);
        } else if variable.is_fixed && variable.data.is_some() {
            return;
        }
        self.locate(variable.at);
        let whole = self.variable_address(id);
        if variable.data.is_some() && parts.len() > MOST_STORED_PARTS {
            let table = self.global_address(id);
            return self.copy(whole, table, ty);
        }
        let mut covered = 0;
        for &(offset, expr) in parts.iter() {
            if offset == covered {
                covered += types.bytes(self.program.exprs[expr].ty);
            }
        }
        if covered < types.bytes(ty) {
            self.zero(whole, ty);
        }
        for &(offset, expr) in parts {
            let part = self.offset(whole, offset);
            self.evaluate_into(part, expr);
        }
    }

    fn offset(&mut self, base: Address, bytes: u32) -> Address {
        if bytes == 0 {
            return base;
        }
        let offset = self.builder.constant(self.unit.output.module.size_type(), bytes.into());
        base.moved_to(self.builder.ptr_add(base.pointer, offset), bytes)
    }

    /// Where a place is, or where the result of any other expression has been put.
    pub(super) fn address(&mut self, expr: ExprId) -> Address {
        let node @ Expr { kind, ty, qualifiers, at, .. } = &self.program.exprs[expr];
        match *kind {
            ExprKind::Variable(id) => {
                self.locate(*at);
                self.variable_address(id)
            }
            ExprKind::Literal(id, body) => {
                self.statements(body);
                self.variable_address(id)
            }
            ExprKind::Deref(pointer) => {
                let pointer = self.value(pointer);
                // A type may be aligned beyond its size, which holds for only the first of a row.
                self.address_at(pointer, node.qualified()).moved_to(pointer, self.program.types.bytes(*ty))
            }
            ExprKind::Part { base, offset, stride } => {
                let base = Address { is_volatile: qualifiers.is_volatile, ..self.address(base) };
                if let Some(bytes) = self.program.as_constant(offset).and_then(|bytes| u32::try_from(bytes).ok()) {
                    return self.offset(base, bytes);
                }
                let offset = self.value(offset);
                self.locate(*at);
                base.moved_to(self.builder.ptr_add(base.pointer, offset), stride)
            }
            _ if ty.is_aggregate() => {
                let address = self.temporary(*ty);
                match *kind {
                    ExprKind::Call(callee, arguments) => _ = self.call(expr, callee, arguments, Some(address.pointer)),
                    _ => self.evaluate_into(address, expr),
                }
                address
            }
            _ => {
                let value = self.value(expr);
                self.spill(value, *ty)
            }
        }
    }

    /// The memory that holds an aggregate value, which may be its source's own.
    pub(super) fn aggregate(&mut self, expr: ExprId) -> Address {
        self.address(if let ExprKind::Load(place) = self.program.exprs[expr].kind { place } else { expr })
    }

    pub(super) fn load(&mut self, address: Address, ty: Type) -> Value {
        let op = Op::Load { align: address.align };
        if ty != Type::BOOL {
            return self.builder.push_with(op, ty, &[address.pointer], address.flags());
        }
        let (byte, zero) = (self.load(address, Type::I8), self.builder.constant(Type::I8, 0));
        self.builder.compare(Comparison::Ne, byte, zero)
    }

    pub(super) fn store(&mut self, address: Address, mut value: Value) {
        if self.builder.function.type_of(value) == Type::BOOL {
            value = self.builder.cast(Cast::ZeroExtend, Type::I8, value);
        }
        self.builder.push_with(
            Op::Store { align: address.align },
            Type::VOID,
            &[address.pointer, value],
            address.flags(),
        );
    }

    pub(super) fn copy(&mut self, to: Address, from: Address, ty: Ty) {
        let op = Op::Copy { bytes: self.program.types.bytes(ty), align: to.align.min(from.align) };
        self.builder.push_with(op, Type::VOID, &[to.pointer, from.pointer], to.flags() | from.flags());
    }

    pub(super) fn zero(&mut self, address: Address, ty: Ty) {
        let op = Op::Zero { bytes: self.program.types.bytes(ty), align: address.align };
        self.builder.push_with(op, Type::VOID, &[address.pointer], address.flags());
    }

    pub(super) fn target(&mut self, place: ExprId) -> Target {
        let Expr { kind, ty, .. } = self.program.exprs[place];
        let (whole, swizzle) = match kind {
            ExprKind::Swizzle(vector, picks) => (vector, Some((self.program.exprs[vector].ty, picks))),
            _ => (place, None),
        };
        let Expr { kind, qualifiers, .. } = self.program.exprs[whole];
        let is_variable =
            matches!(kind, ExprKind::Variable(_)) && qualifiers.space() == Space::Private && !qualifiers.is_volatile;
        Target { address: self.address(whole), ty, swizzle, is_variable }
    }

    /// Reads a place that is no aggregate.
    pub(super) fn read(&mut self, place: ExprId) -> Value {
        let Expr { kind, ty, at, .. } = self.program.exprs[place];
        let whole = if let ExprKind::Swizzle(vector, _) = kind { vector } else { place };
        let held = match self.program.exprs[whole].kind {
            ExprKind::Variable(id) => self.variables.get(&id).copied(),
            ExprKind::Literal(id, body) if self.program.variables[id].is_fixed => {
                self.statements(body);
                self.variables.get(&id).copied()
            }
            _ => None,
        };
        match (held, kind) {
            (Some(Storage::Value(vector)), ExprKind::Swizzle(_, picks)) => self.swizzle(vector, picks, ty.width()),
            (Some(Storage::Value(value)), _) => value,
            _ => {
                let target = self.target(place);
                self.locate(at);
                self.read_target(target)
            }
        }
    }

    fn element_address(&mut self, vector: Address, ty: Ty, element: u8) -> Address {
        self.offset(vector, self.program.types.bytes(ty.with_width(1)) * u32::from(element))
    }

    pub(super) fn read_target(&mut self, Target { address, ty, swizzle, is_variable }: Target) -> Value {
        let types = &self.program.types;
        match swizzle {
            None => self.load(address, types.ir(ty)),
            Some((whole, picks)) if !ty.is_vector() && !is_variable && picks.get(0) < whole.width() => {
                let element = self.element_address(address, ty, picks.get(0));
                self.load(element, types.ir(ty))
            }
            Some((whole, picks)) => {
                let vector = self.load(address, types.ir(whole));
                self.swizzle(vector, picks, ty.width())
            }
        }
    }

    /// Elements in memory are stored one by one, since other work-items may own their neighbours.
    pub(super) fn write_target(&mut self, Target { address, ty, swizzle, is_variable }: Target, value: Value) {
        let Some((whole, picks)) = swizzle else { return self.store(address, value) };
        let mut elements = SmallVec::new();
        if is_variable {
            let old = self.load(address, self.program.types.ir(whole));
            self.push_elements(old, &mut elements);
        }
        for index in (0..ty.width()).filter(|&index| picks.get(index) < whole.width()) {
            let element = if ty.is_vector() { self.builder.extract(value, index) } else { value };
            if is_variable {
                elements[usize::from(picks.get(index))] = element;
            } else {
                let address = self.element_address(address, ty, picks.get(index));
                self.store(address, element);
            }
        }
        if is_variable {
            let new = self.builder.push(Op::Build, self.program.types.ir(whole), &elements);
            self.store(address, new);
        }
    }
}
