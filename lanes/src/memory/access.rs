//! Where an access goes, and how it is kept inside the launch's memory.

use quadrille_ir::analysis::{Base, Object, Shape};
use quadrille_ir::{ArgFact, Flags, Op, ParamKind, Space, Type, Value};
use quadrille_mir::{Alu, Operand};
use smallvec::{SmallVec, smallvec};

use crate::abi::{ContextWord, Extent, FaultKind, LOAD_MARGIN, POINTER_ORIGIN, Parameter, ROW_BYTES};
use crate::emit::{LANES, TRUE};
use crate::lower::Lowerer;
use crate::{Chip, Isa};

/// The most lines that a gather touches if its lanes are `step` apart.
pub fn lines_of(step: u32) -> u32 {
    ((step as i32).unsigned_abs().min(ROW_BYTES) * (LANES - 1)).div_ceil(ROW_BYTES) + 1
}

#[derive(Clone, Copy)]
pub enum Area<W> {
    Global,
    LocalRam,
    Private,
    Window(W),
}

pub struct Access<C: Chip> {
    /// One a batch.
    pub pointers: Vec<Operand>,
    pub shape: Shape,
    pub bytes: u32,
    /// The alignment of every active lane's pointer, up to a word.
    pub align: u32,
    /// The same up to four words.
    pub vector_align: u32,
    pub area: Area<C::Window>,
    /// The access belongs in one of these.
    pub extents: SmallVec<[Extent; 2]>,
    /// It stays there for every work-item that makes it.
    pub is_proven: bool,
}

impl<C: Chip> Clone for Access<C> {
    fn clone(&self) -> Self {
        Self { pointers: self.pointers.clone(), extents: self.extents.clone(), ..*self }
    }
}

impl<C: Chip> Access<C> {
    /// The extent that loads are held to.
    fn hull(&self) -> Extent {
        if let [only] = self.extents[..] { only } else { Extent::Everything }
    }

    /// The alignment that a pointer to some of its bytes keeps if it is held in bounds.
    fn kept_align(&self, bytes: u32) -> u32 {
        if bytes == self.bytes { self.vector_align } else { 1 }
    }

    /// What the address in RAM gains from one lane to the next.
    pub fn ram_step(&self) -> Option<u32> {
        match (self.area, self.shape.lane_step) {
            (Area::Private, step) => (step == Some(0)).then_some(4),
            (_, step) => step,
        }
    }

    pub fn is_in_arena(&self) -> bool {
        self.extents[..] == [Extent::Arena]
    }

    /// Whether all batches touch the same memory.
    pub fn is_shared_by_batches(&self) -> bool {
        self.shape.batch_step == Some(0) && !matches!(self.area, Area::Private)
    }

    /// The pointer's offset in its word, if that is the same known one in all lanes.
    pub fn misalignment(&self, batch: usize) -> Option<u32> {
        match self.align {
            4 => Some(0),
            _ => self
                .shape
                .low_in(batch as u32)
                .modulo(4)
                .filter(|_| self.shape.lane_step.is_some_and(|step| step % 4 == 0)),
        }
    }
}

impl<C: Chip> Lowerer<'_, '_, C> {
    pub fn space_of(&self, access: Value) -> Option<Space> {
        self.source.space_of(self.id, access)
    }

    /// Whether a load is from RAM that no earlier store can have touched, or from the arena.
    pub fn is_unordered_load(&self, load: Value) -> bool {
        let is_fresh = self.source.accesses.get(self.id, load).after_store && !self.source.is_in_arena(self.id, load)
            || self.function.values[load].flags.contains(Flags::VOLATILE);
        matches!(self.space_of(load), Some(Space::Global | Space::Constant)) && !is_fresh && !C::is_resident(self, load)
    }

    fn extents_of(&self, access: Value) -> SmallVec<[Extent; 2]> {
        match (self.space_of(access), &self.source.accesses.get(self.id, access).base) {
            _ if self.source.is_in_arena(self.id, access) => smallvec![Extent::Arena],
            (Some(Space::Private), _) => smallvec![Extent::Private],
            (Some(Space::Local), _) => smallvec![Extent::Local],
            (_, Base::Objects(objects)) => {
                let extent = |object: &Object| {
                    if let Object::Param(arg) = *object { Extent::Arg(arg as u32) } else { Extent::Constants }
                };
                let mut extents: SmallVec<[Extent; 2]> = objects.iter().map(extent).collect();
                extents.dedup();
                extents
            }
            (_, Base::Unknown) => {
                let buffers = (0..)
                    .zip(&self.source.params)
                    .filter(|(_, kind)| matches!(kind, ParamKind::Buffer | ParamKind::PrintfBuffer));
                buffers.map(|(arg, _)| Extent::Arg(arg)).chain([Extent::Constants]).collect()
            }
        }
    }

    pub fn access(&mut self, value: Value, ty: Type) -> Access<C> {
        let inst = &self.function.values[value];
        let shape = self.shape(inst.args[0]);
        let area = match (C::window(self, value), self.space_of(value)) {
            (Some(window), _) => Area::Window(window),
            (_, Some(Space::Private)) => Area::Private,
            (_, Some(Space::Local)) => Area::LocalRam,
            _ => Area::Global,
        };
        let stated = if let Op::Load { align } | Op::Store { align } = inst.op { align.into() } else { 4 };
        let shown = [16, 8, 4, 2].into_iter().find(|&align| {
            let divides = |step: u32| step.is_multiple_of(align);
            shape.low.modulo(align) == Some(0)
                && shape.lane_step.is_some_and(divides)
                && shape.batch_step.is_none_or(divides)
        });
        Access {
            pointers: (0..self.batches()).map(|batch| self.word(inst.args[0], batch)).collect(),
            shape,
            bytes: ty.bytes(32),
            align: shown.unwrap_or(1).max(stated).min(4),
            vector_align: shown.unwrap_or(1).max(stated).min(16),
            area,
            extents: self.extents_of(value),
            is_proven: self.source.accesses.get(self.id, value).in_bounds,
        }
    }

    pub fn start_of(&mut self, extent: Extent, addend: i32) -> Operand {
        match extent {
            Extent::Local | Extent::Private => Operand::Const(POINTER_ORIGIN.wrapping_add_signed(addend)),
            Extent::Arena => self.e.add_const(self.arena, addend as u32),
            _ => self.program.parameter(Parameter::Start(extent, addend)),
        }
    }

    fn end_of(&mut self, extent: Extent, addend: i32, multiple: u32) -> Operand {
        if let Some(arena) = self.source.arena.filter(|_| extent == Extent::Arena) {
            return self.e.add_const(self.arena, arena.bytes.wrapping_add_signed(addend) / multiple * multiple);
        }
        let bytes = match extent {
            Extent::Local => self.source.local_bytes(),
            Extent::Private => Some(self.source.private_bytes),
            _ => None,
        };
        match bytes {
            Some(bytes) => Operand::Const((POINTER_ORIGIN + bytes).wrapping_add_signed(addend) / multiple * multiple),
            None => self.program.parameter(Parameter::End(extent, addend, multiple)),
        }
    }

    /// The lanes where `bytes` at `pointer` lie in one extent.
    fn inside(&mut self, extent: Extent, pointer: Operand, bytes: u32) -> Operand {
        let (before, after) = (self.start_of(extent, -1), self.end_of(extent, 1 - bytes as i32, 1));
        self.between(before, pointer, after)
    }

    /// A chip without unsigned extremes has no extent that spans the sign change of an address.
    fn has_signed_addresses() -> bool {
        !C::Isa::has(Alu::UMin)
    }

    fn held_between(&mut self, lowest: Operand, pointer: Operand, highest: Operand) -> Operand {
        if Self::has_signed_addresses() {
            return self.e.clamp(pointer, lowest, highest);
        }
        let below = self.e.alu(Alu::UMin, pointer, highest);
        self.e.alu(Alu::UMax, below, lowest)
    }

    pub fn between(&mut self, before: Operand, pointer: Operand, after: Operand) -> Operand {
        let sides = [(before, pointer), (pointer, after)].map(|(a, b)| self.e.less(a, b, Self::has_signed_addresses()));
        self.e.all_of(&sides)
    }

    /// The lanes where the access may store `bytes` at `pointer`.
    pub fn may_store(&mut self, access: &Access<C>, pointer: Operand, bytes: u32) -> Operand {
        if access.is_proven {
            return TRUE;
        }
        let writable = access.extents.iter().filter(|&&extent| extent != Extent::Constants);
        self.inside_any(&writable.copied().collect::<Vec<_>>(), pointer, bytes)
    }

    pub fn inside_any(&mut self, extents: &[Extent], pointer: Operand, bytes: u32) -> Operand {
        let inside: Vec<Operand> = extents.iter().map(|&extent| self.inside(extent, pointer, bytes)).collect();
        self.e.any_of(&inside)
    }

    /// The lanes where the access can load without leaving its extent, whether they are active or not.
    pub fn can_load(&mut self, access: &Access<C>, batch: usize, mask: Operand) -> Operand {
        if self.is_trusted(access, mask) {
            TRUE
        } else {
            self.inside_any(&access.extents, access.pointers[batch], access.bytes)
        }
    }

    /// Reports the active lanes that would store outside, and returns each batch's mask of the others.
    pub fn guarded_masks(&mut self, access: &Access<C>) -> Vec<Operand> {
        let (allowed, strays): (Vec<Operand>, Vec<Operand>) = (0..self.batches())
            .map(|batch| {
                let (mask, inside) =
                    (self.active.masks[batch], self.may_store(access, access.pointers[batch], access.bytes));
                let outside = self.e.not(inside);
                (self.e.and(mask, inside), self.e.and(mask, outside))
            })
            .unzip();
        self.report_if(&strays, FaultKind::StrayStore);
        allowed
    }

    /// Whether every lane's pointer is that of an active work-item.
    pub fn is_all_meant(&self, access: &Access<C>, mask: Operand) -> bool {
        mask == TRUE || (access.shape.is_uniform() && self.active.is_certain)
    }

    /// Whether every lane's pointer, active or not, is known to be valid.
    pub fn is_trusted(&self, access: &Access<C>, mask: Operand) -> bool {
        access.is_proven && self.is_all_meant(access, mask)
    }

    /// `pointer`, held to where `bytes` can be loaded. Lanes that were inside keep theirs.
    pub fn quietly_contained(&mut self, access: &Access<C>, mask: Operand, pointer: Operand, bytes: u32) -> Operand {
        if self.is_trusted(access, mask) {
            pointer
        } else if let [extent] = access.extents[..] {
            if !self.may_be_shorter(extent, bytes) {
                return self.clamped(access, pointer, bytes, 0);
            }
            let bounds =
                [Parameter::Lowest(extent, bytes), Parameter::Highest(extent, bytes, access.kept_align(bytes))];
            let [lowest, highest] = bounds.map(|bound| self.program.parameter(bound));
            self.held_between(lowest, pointer, highest)
        } else {
            // The hull of several buffers has gaps, which belong to others.
            let inside = self.inside_any(&access.extents, pointer, bytes);
            let harmless = self.program.parameter(Parameter::Harmless);
            self.e.select(inside, pointer, harmless)
        }
    }

    /// Whether a load of `bytes` from the start of a buffer could pass its last word.
    fn may_be_shorter(&self, extent: Extent, bytes: u32) -> bool {
        let Extent::Arg(arg) = extent else { return false };
        let known = if let ArgFact::Memory { bytes, .. } = *self.source.facts.arg(arg as usize) { bytes } else { None };
        bytes > 4 && known.is_none_or(|known| known < bytes.into())
    }

    /// Whether [`contained`](Self::contained) leaves a wild pointer outside its extent.
    pub fn lets_stray(&self, access: &Access<C>, mask: Operand) -> bool {
        // Idle lanes cannot be sent elsewhere if the result must stay uniform.
        !access.is_proven
            && matches!(access.area, Area::Global)
            && !access.is_in_arena()
            && (self.is_all_meant(access, mask) || access.shape.lane_step != Some(0))
    }

    fn clamped(&mut self, access: &Access<C>, pointer: Operand, bytes: u32, margin: i32) -> Operand {
        let (lowest, highest) = (
            self.start_of(access.hull(), -margin),
            self.end_of(access.hull(), margin - bytes as i32, access.kept_align(bytes)),
        );
        self.held_between(lowest, pointer, highest)
    }

    /// A pointer that every lane can load from. A work-item's wild pointer into a buffer ends up just outside it,
    /// which is harmless on the chip, and which the emulator reports.
    pub fn contained(&mut self, access: &Access<C>, batch: usize, mask: Operand) -> Operand {
        let (pointer, is_all_meant) = (access.pointers[batch], self.is_all_meant(access, mask));
        if !self.lets_stray(access, mask) {
            return self.quietly_contained(access, mask, pointer, access.bytes);
        }
        let clamped = self.clamped(access, pointer, access.bytes, LOAD_MARGIN as i32);
        let harmless = self.program.parameter(Parameter::Harmless);
        self.e.select(if is_all_meant { TRUE } else { mask }, clamped, harmless)
    }

    /// The address in RAM of the byte at `pointer + offset`. It starts a word if `is_aligned`.
    pub fn ram_address(
        &mut self,
        area: Area<C::Window>,
        batch: usize,
        pointer: Operand,
        offset: u32,
        is_aligned: bool,
    ) -> Operand {
        let pointer = self.e.add_const(pointer, offset);
        match area {
            Area::LocalRam => {
                let base = self.context_word(ContextWord::LocalBase);
                self.e.add_offsets(base, pointer)
            }
            Area::Private if is_aligned => {
                let (variable, constant) = self.e.split_offset(pointer);
                let rows = self.e.alu_const(Alu::Shl, variable, LANES.trailing_zeros());
                let address = self.e.add_offsets(self.items[batch].private_base, rows);
                self.e.add_const(address, constant.wrapping_mul(LANES))
            }
            Area::Private => {
                let (word, part) = (self.e.alu_const(Alu::And, pointer, !3), self.e.alu_const(Alu::And, pointer, 3));
                let address = self.ram_address(area, batch, word, 0, true);
                self.e.add(address, part)
            }
            Area::Global | Area::Window(_) => pointer,
        }
    }
}
