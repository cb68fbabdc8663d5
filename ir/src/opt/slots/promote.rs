//! Replaces slots whose offsets are all constant with SSA values, whatever types their bytes are accessed as.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use super::SlotUses;
use super::budget::keep_within_budget;
use super::cells::{Cell, chunk, cut_slots, overlapping};
use super::tables::forward_tables;
use crate::analysis::Flow;
use crate::eval::mask;
use crate::opt::context::Scope;
use crate::opt::edit::{Emit, Substitution, align_at, int_type, rewrite};
use crate::opt::ssa::Variables;
use crate::{BinaryOp, Builder, Function, Op, Slot, Type, Value};

/// Returns whether anything changed. A pointer that was stored in one slot may free another next time.
pub fn promote_slots(function: &mut Function, scope: &Scope) -> bool {
    if function.slots.is_empty() {
        return false;
    }
    let flow = Flow::new(function);
    let uses = SlotUses::new(function, &flow.cfg, scope.pointer_bits());
    if forward_tables(function, &flow, &uses) {
        return true;
    }
    let may_lose_strays = scope.is_targeted && !scope.tuning().guards_stores;
    let mut is_dead = SecondaryMap::new();
    for (slot, used) in uses.slots.iter().filter(|(_, used)| used.is_unread()) {
        is_dead[slot] = may_lose_strays || used.accesses.iter().all(|access| access.offset.is_some());
    }
    let mut layouts = cut_slots(function, &uses, scope);
    keep_within_budget(function, &flow, &uses, &mut layouts);
    let mut promoter = Promoter {
        layouts,
        is_dead,
        first_variable: SecondaryMap::new(),
        variables: Variables::default(),
        loaded: Substitution::default(),
        uses: &uses,
        pointer_bits: scope.pointer_bits(),
    };
    for (slot, cells) in promoter.layouts.iter() {
        let variables: SmallVec<[usize; 4]> =
            cells.iter().flatten().map(|cell| promoter.variables.declare(cell.ty)).collect();
        promoter.first_variable[slot] = variables.first().copied().unwrap_or_default();
    }
    let nothing = function.undef(Type::VOID);
    let changed = rewrite(function, flow.cfg.order(), &mut |builder, value| {
        promoter.visit(builder, value).map(|result| result.unwrap_or(nothing))
    });
    if changed {
        promoter.variables.finish(function, &flow);
    }
    changed
}

struct Promoter<'a> {
    uses: &'a SlotUses,
    layouts: SecondaryMap<Slot, Option<Vec<Cell>>>,
    /// The slots whose stores can go, wherever they are.
    is_dead: SecondaryMap<Slot, bool>,
    first_variable: SecondaryMap<Slot, usize>,
    variables: Variables,
    /// What the loads have become, as a variable may be given the result of one.
    loaded: Substitution,
    pointer_bits: u32,
}

/// A byte of a slot that is being promoted.
type Place = (Slot, u32);

/// One element of a cell.
#[derive(Clone, Copy)]
struct Piece {
    variable: usize,
    element: u8,
    offset: u32,
    bytes: u32,
    ty: Type,
}

impl Promoter<'_> {
    fn place(&self, pointer: Value) -> Option<Place> {
        let address = self.uses.address(pointer).filter(|address| self.layouts[address.slot].is_some())?;
        Some((address.slot, address.offset? as u32))
    }

    /// `Some` if the instruction goes, with its result if it has one.
    fn visit(&mut self, builder: &mut Builder, value: Value) -> Option<Option<Value>> {
        let inst = &builder.function.values[value];
        let (op, ty, pointer, second) = (inst.op, inst.ty, *inst.args.first()?, inst.args.get(1).copied());
        match (op, second) {
            (Op::Load { .. }, _) => {
                let result = self.read(builder, self.place(pointer)?, ty);
                self.loaded.insert(value, result);
                return Some(Some(result));
            }
            (Op::Store { .. } | Op::Zero { .. } | Op::Copy { .. }, _)
                if self.place(pointer).is_none()
                    && self.uses.address(pointer).is_some_and(|address| self.is_dead[address.slot]) => {}
            (Op::Store { .. }, Some(stored)) => self.write(builder, self.place(pointer)?, stored),
            (Op::Zero { bytes, .. }, _) => {
                let (slot, start) = self.place(pointer)?;
                for (offset, ty) in self.parts((slot, start), bytes) {
                    let zero = builder.constant(ty, 0);
                    self.write(builder, (slot, start + offset), zero);
                }
            }
            (Op::Copy { bytes, align }, Some(source)) => self.copy(builder, [pointer, source], bytes, align)?,
            _ => return None,
        }
        Some(None)
    }

    fn copy(&mut self, builder: &mut Builder, pointers: [Value; 2], bytes: u32, align: u16) -> Option<()> {
        let [to, from] = pointers.map(|pointer| self.place(pointer));
        for (offset, ty) in self.parts(to.or(from)?, bytes) {
            let align = align_at(align, offset.into());
            let value = if let Some((slot, start)) = from {
                self.read(builder, (slot, start + offset), ty)
            } else {
                let pointer = builder.offset(pointers[1], offset.into(), self.pointer_bits);
                builder.load(ty, pointer, align)
            };
            if let Some((slot, start)) = to {
                self.write(builder, (slot, start + offset), value);
            } else {
                let pointer = builder.offset(pointers[0], offset.into(), self.pointer_bits);
                builder.store(pointer, value, align);
            }
        }
        Some(())
    }

    /// The cells that overlap some bytes, with their variables.
    fn cells(&self, (slot, start): Place, bytes: u32) -> impl Iterator<Item = (usize, Cell)> {
        let cells = self.layouts[slot].as_deref().unwrap_or_default();
        overlapping(cells, start, bytes).map(move |index| (self.first_variable[slot] + index, cells[index]))
    }

    /// Types that cover some bytes as their cells do, with offsets from the first byte.
    fn parts(&self, place: Place, bytes: u32) -> Vec<(u32, Type)> {
        let mut parts = Vec::new();
        for (_, cell) in self.cells(place, bytes) {
            let (mut offset, end) = (cell.offset.max(place.1), (cell.offset + cell.bytes).min(place.1 + bytes));
            while offset < end {
                let ty = if end - offset == cell.bytes { cell.ty } else { int_type(8 * chunk(offset, end)) };
                parts.push((offset - place.1, ty));
                offset += ty.bytes(self.pointer_bits);
            }
        }
        parts
    }

    fn pieces(&self, place: Place, bytes: u32) -> SmallVec<[Piece; 2]> {
        let elements = |(variable, cell): (usize, Cell)| {
            let bytes = cell.bytes / u32::from(cell.ty.width);
            let offset = move |element| cell.offset + u32::from(element) * bytes;
            (0..cell.ty.width).map(move |element| Piece {
                variable,
                element,
                offset: offset(element),
                bytes,
                ty: cell.ty.element(),
            })
        };
        let overlaps = |piece: &Piece| piece.offset < place.1 + bytes && place.1 < piece.offset + piece.bytes;
        self.cells(place, bytes).flat_map(elements).filter(overlaps).collect()
    }

    /// The variable of the cell that is exactly this.
    fn whole(&self, place: Place, ty: Type) -> Option<usize> {
        self.cells(place, 1)
            .next()
            .filter(|(_, cell)| cell.offset == place.1 && cell.ty == ty)
            .map(|(variable, _)| variable)
    }

    fn get(&mut self, builder: &mut Builder, piece: Piece) -> Value {
        let cell = self.variables.read(builder.function, piece.variable, builder.block);
        builder.element(cell, piece.element)
    }

    fn set(&mut self, builder: &mut Builder, piece: Piece, value: Value) {
        let value = builder.reinterpret(value, piece.ty, self.pointer_bits);
        let old = self.variables.read(builder.function, piece.variable, builder.block);
        let width = builder.function.type_of(old).width;
        let element = |index| if index == piece.element { value } else { builder.element(old, index) };
        let elements: SmallVec<[Value; 16]> = (0..width).map(element).collect();
        let new = builder.gather(&elements);
        self.variables.write(piece.variable, builder.block, self.loaded.resolve(new));
    }

    /// The bits of a scalar that lies at `from`, as an integer of `bytes` that lies at `to`.
    fn align(&self, builder: &mut Builder, value: Value, from: u32, to: u32, bytes: u32) -> Value {
        let own = int_type(builder.function.type_of(value).scalar.bits(self.pointer_bits));
        let value = builder.reinterpret(value, own, self.pointer_bits);
        let value = builder.with_constant(BinaryOp::LShr, value, (8 * to.saturating_sub(from)).into());
        let value = builder.resize(value, 8 * bytes);
        builder.with_constant(BinaryOp::Shl, value, (8 * from.saturating_sub(to)).into())
    }

    fn read(&mut self, builder: &mut Builder, (slot, start): Place, ty: Type) -> Value {
        if let Some(variable) = self.whole((slot, start), ty) {
            return self.variables.read(builder.function, variable, builder.block);
        }
        let bytes = ty.element().bytes(self.pointer_bits);
        let mut elements = SmallVec::<[Value; 16]>::new();
        for start in (0..ty.width.into()).map(|index: u32| start + index * bytes) {
            let mut joined = None;
            for piece in self.pieces((slot, start), bytes) {
                let mut part = self.get(builder, piece);
                if (piece.offset, piece.bytes) != (start, bytes) {
                    part = self.align(builder, part, piece.offset, start, bytes);
                }
                joined = Some(joined.map_or(part, |low| builder.binary(BinaryOp::Or, low, part)));
            }
            let joined = joined.expect("cells cover every byte that is accessed");
            elements.push(builder.reinterpret(joined, ty.element(), self.pointer_bits));
        }
        builder.gather(&elements)
    }

    fn write(&mut self, builder: &mut Builder, (slot, start): Place, value: Value) {
        let ty = builder.function.type_of(value);
        if let Some(variable) = self.whole((slot, start), ty) {
            return self.variables.write(variable, builder.block, self.loaded.resolve(value));
        }
        let bytes = ty.element().bytes(self.pointer_bits);
        for index in 0..ty.width {
            let (start, element) = (start + u32::from(index) * bytes, builder.element(value, index));
            for piece in self.pieces((slot, start), bytes) {
                let mut part = element;
                if (piece.offset, piece.bytes) != (start, bytes) {
                    part = self.align(builder, part, start, piece.offset, piece.bytes);
                }
                let (low, high) = (start.saturating_sub(piece.offset), (start + bytes - piece.offset).min(piece.bytes));
                if high - low < piece.bytes {
                    let old = self.get(builder, piece);
                    let old = builder.reinterpret(old, int_type(8 * piece.bytes), self.pointer_bits);
                    let kept = builder.with_constant(BinaryOp::And, old, !(mask(8 * high) - mask(8 * low)));
                    part = builder.binary(BinaryOp::Or, kept, part);
                }
                self.set(builder, piece, part);
            }
        }
    }
}
