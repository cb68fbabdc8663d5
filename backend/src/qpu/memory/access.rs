//! Where an access goes, and how it is kept inside the launch's memory.

use quadrille_ir::analysis::{Base, Object, Shape};
use quadrille_ir::{ArgFact, Flags, Op, ParamKind, Space, Type, Value};
use quadrille_regalloc::mir::{Alu, Operand};
use smallvec::{SmallVec, smallvec};

use super::window::Window;
use crate::qpu::abi::{ContextWord, Extent, FaultKind, POINTER_ORIGIN, Parameter};
use crate::qpu::emit::{LANES, TRUE};
use crate::qpu::lower::Lowerer;

#[derive(Clone, Copy)]
pub(super) enum Area {
    Global,
    LocalRam,
    Private,
    Vpm(Window),
}

#[derive(Clone)]
pub(super) struct Access {
    /// One a batch.
    pub pointers: Vec<Operand>,
    pub shape: Shape,
    pub bytes: u32,
    /// The alignment of every active lane's pointer, up to a word.
    pub align: u32,
    pub area: Area,
    /// The access belongs in one of these.
    pub extents: SmallVec<[Extent; 2]>,
    /// It stays there for every work-item that makes it.
    pub is_proven: bool,
}

impl Access {
    /// The extent that loads are held to.
    fn hull(&self) -> Extent {
        if let [only] = self.extents[..] { only } else { Extent::Everything }
    }

    /// What the address in RAM gains from one lane to the next.
    pub fn ram_step(&self) -> Option<u32> {
        match (self.area, self.shape.lane_step) {
            (Area::Private, step) => (step == Some(0)).then_some(4),
            (_, step) => step,
        }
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

impl Lowerer<'_, '_> {
    pub fn space_of(&self, access: Value) -> Option<Space> {
        self.source.space_of(self.id, access)
    }

    /// Whether a load can go through the TMU.
    pub fn is_cached_load(&self, load: Value) -> bool {
        let is_fresh = self.source.accesses.get(self.id, load).after_store
            || self.function.values[load].flags.contains(Flags::VOLATILE);
        matches!(self.space_of(load), Some(Space::Global | Space::Constant))
            && !is_fresh
            && self.resident_of(load).is_none()
    }

    fn resident_of(&self, access: Value) -> Option<usize> {
        let Base::Objects(objects) = &self.source.accesses.get(self.id, access).base else { return None };
        self.plan.residents.iter().position(|resident| objects[..] == [Object::Param(resident.arg as _)])
    }

    fn extents_of(&self, access: Value) -> SmallVec<[Extent; 2]> {
        match (self.space_of(access), &self.source.accesses.get(self.id, access).base) {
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

    pub(super) fn access(&mut self, value: Value, ty: Type) -> Access {
        let inst = &self.function.values[value];
        let shape = self.shape(inst.args[0]);
        let area = match (self.space_of(value), self.resident_of(value)) {
            (Some(Space::Private), _) => Area::Private,
            (Some(Space::Local), _) if self.plan.local_rows == 0 => Area::LocalRam,
            (Some(Space::Local), _) => Area::Vpm(Window {
                first_row: self.context_word(ContextWord::LocalBase),
                rows: self.plan.local_rows,
                origin: Operand::Const(POINTER_ORIGIN),
                is_shared: self.has_teammates(),
            }),
            (_, Some(index)) => {
                let resident = self.plan.residents[index];
                let origin = self.program.parameter(Parameter::ArgPointer(resident.arg));
                Area::Vpm(Window {
                    first_row: Operand::Const(resident.first_row),
                    rows: resident.rows(),
                    origin,
                    is_shared: true,
                })
            }
            _ => Area::Global,
        };
        let stated = if let Op::Load { align } | Op::Store { align } = inst.op { align.into() } else { 4 };
        let shown = [4, 2].into_iter().find(|&align| {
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
            area,
            extents: self.extents_of(value),
            is_proven: self.source.accesses.get(self.id, value).in_bounds,
        }
    }

    pub fn start_of(&mut self, extent: Extent, addend: i32) -> Operand {
        match extent {
            Extent::Local | Extent::Private => Operand::Const(POINTER_ORIGIN.wrapping_add_signed(addend)),
            _ => self.program.parameter(Parameter::Start(extent, addend)),
        }
    }

    fn end_of(&mut self, extent: Extent, addend: i32) -> Operand {
        let bytes = match extent {
            Extent::Local => self.source.local_bytes(),
            Extent::Private => Some(self.source.private_bytes),
            _ => None,
        };
        match bytes {
            Some(bytes) => Operand::Const((POINTER_ORIGIN + bytes).wrapping_add_signed(addend)),
            None => self.program.parameter(Parameter::End(extent, addend)),
        }
    }

    /// The lanes where `bytes` at `pointer` lie in one extent. No extent spans the sign change of an address.
    fn inside(&mut self, extent: Extent, pointer: Operand, bytes: u32) -> Operand {
        let (before, after) = (self.start_of(extent, -1), self.end_of(extent, 1 - bytes as i32));
        self.between(before, pointer, after)
    }

    pub(super) fn between(&mut self, before: Operand, pointer: Operand, after: Operand) -> Operand {
        let sides = [self.e.less(before, pointer, true), self.e.less(pointer, after, true)];
        self.e.all_of(&sides)
    }

    /// The lanes where the access may store `bytes` at `pointer`.
    pub(super) fn may_store(&mut self, access: &Access, pointer: Operand, bytes: u32) -> Operand {
        if access.is_proven {
            return TRUE;
        }
        let writable = access.extents.iter().filter(|&&extent| extent != Extent::Constants);
        self.inside_any(&writable.copied().collect::<Vec<_>>(), pointer, bytes)
    }

    pub(super) fn inside_any(&mut self, extents: &[Extent], pointer: Operand, bytes: u32) -> Operand {
        let inside: Vec<Operand> = extents.iter().map(|&extent| self.inside(extent, pointer, bytes)).collect();
        self.e.any_of(&inside)
    }

    /// The lanes where the access can load without leaving its extent, whether they are active or not.
    pub(super) fn can_load(&mut self, access: &Access, batch: usize, mask: Operand) -> Operand {
        if self.is_trusted(access, mask) {
            TRUE
        } else {
            self.inside_any(&access.extents, access.pointers[batch], access.bytes)
        }
    }

    /// Reports the active lanes that would store outside, and returns each batch's mask of the others.
    pub(super) fn guarded_masks(&mut self, access: &Access) -> Vec<Operand> {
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
    fn is_all_meant(&self, access: &Access, mask: Operand) -> bool {
        mask == TRUE || (access.shape.is_uniform() && self.active.is_certain)
    }

    /// Whether every lane's pointer, active or not, is known to be valid.
    pub(super) fn is_trusted(&self, access: &Access, mask: Operand) -> bool {
        access.is_proven && self.is_all_meant(access, mask)
    }

    /// `pointer`, held to where `bytes` can be loaded. Lanes that were inside keep theirs.
    pub(super) fn quietly_contained(
        &mut self,
        access: &Access,
        mask: Operand,
        pointer: Operand,
        bytes: u32,
    ) -> Operand {
        if self.is_trusted(access, mask) {
            pointer
        } else if let [extent] = access.extents[..] {
            if !self.may_be_shorter(extent, bytes) {
                return self.clamped(access, pointer, bytes, 0);
            }
            let [lowest, highest] =
                [Parameter::Lowest, Parameter::Highest].map(|bound| self.program.parameter(bound(extent, bytes)));
            self.e.clamp(pointer, lowest, highest)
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
    pub(super) fn lets_stray(&self, access: &Access, mask: Operand) -> bool {
        // Idle lanes cannot be sent elsewhere if the result must stay uniform.
        !access.is_proven
            && matches!(access.area, Area::Global)
            && (self.is_all_meant(access, mask) || access.shape.lane_step != Some(0))
    }

    fn clamped(&mut self, access: &Access, pointer: Operand, bytes: u32, margin: i32) -> Operand {
        let (lowest, highest) =
            (self.start_of(access.hull(), -margin), self.end_of(access.hull(), margin - bytes as i32));
        self.e.clamp(pointer, lowest, highest)
    }

    /// A pointer that every lane can load from. A work-item's wild pointer into a buffer ends up just outside it,
    /// which is harmless on the chip, and which the emulator reports.
    pub(super) fn contained(&mut self, access: &Access, batch: usize, mask: Operand) -> Operand {
        let (pointer, is_all_meant) = (access.pointers[batch], self.is_all_meant(access, mask));
        if !self.lets_stray(access, mask) {
            return self.quietly_contained(access, mask, pointer, access.bytes);
        }
        let clamped = self.clamped(access, pointer, access.bytes, crate::qpu::LOAD_MARGIN as i32);
        let harmless = self.program.parameter(Parameter::Harmless);
        self.e.select(if is_all_meant { TRUE } else { mask }, clamped, harmless)
    }

    /// The address in RAM of the byte at `pointer + offset`. It starts a word if `is_aligned`.
    pub(super) fn ram_address(
        &mut self,
        area: Area,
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
            Area::Global | Area::Vpm(_) => pointer,
        }
    }
}
