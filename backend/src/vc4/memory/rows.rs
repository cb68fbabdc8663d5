//! Reading and writing whole rows of the VPM.

use quadrille_codegen_vc4::mir::{Alu, Operand, Spread, Vc4Op};
use quadrille_qpu_asm::setup::{VpmAccess, Width};

use crate::vc4::chip::Emitter;

/// The most vectors of one [`Vc4Op::VpmWrite`].
const MAX_WRITTEN: usize = 4;

/// A set-up word for one row from `row` on, to which further rows can be added.
pub fn read_setup(e: &mut Emitter, row: Operand) -> Operand {
    e.alu_const(Alu::Or, row, VpmAccess::rows(0, 1).read_word())
}

pub fn read_at(e: &mut Emitter, setup: Operand) -> Operand {
    e.effect_with(Vc4Op::VpmRead { setup }, &[Spread::Varying])[0]
}

/// Writes the row that is `rows` after the one that a [`read_setup`] names.
pub fn write_after(e: &mut Emitter, read_setup: Operand, rows: u32, value: Operand) {
    let row = VpmAccess::rows(0, 1);
    let first = e.alu_const(Alu::Xor, read_setup, row.read_word() ^ row.write_word());
    let setup = e.offset_for_io(first, rows);
    e.effect(Vc4Op::VpmWrite { setup, values: [value][..].into() });
}

pub fn read(e: &mut Emitter, row: Operand, count: usize, spread: Spread) -> Vec<Operand> {
    let setup = e.alu_const(Alu::Or, row, VpmAccess::rows(0, count as u32).read_word());
    e.effect_with(Vc4Op::VpmRead { setup }, &vec![spread; count])
}

/// Runs `body`, which uses rows, under the mutex if `is_locked`.
pub fn locked_if<T>(e: &mut Emitter, is_locked: bool, body: impl FnOnce(&mut Emitter) -> T) -> T {
    if !is_locked {
        return body(e);
    }
    e.effect(Vc4Op::MutexAcquire);
    let result = body(e);
    e.effect(Vc4Op::MutexRelease);
    result
}

pub fn write(e: &mut Emitter, row: Operand, values: &[Operand]) {
    write_packed(e, row, Packing::WORDS, values);
}

/// How vectors lie in rows: each one's lanes side by side, at the start of a row or straight after the last.
#[derive(Clone, Copy)]
pub struct Packing {
    pub width: Width,
    pub is_dense: bool,
}

impl Packing {
    pub const WORDS: Self = Self { width: Width::Word, is_dense: false };

    pub fn vectors_a_row(self) -> u32 {
        if self.is_dense { 4 / self.width.bytes() } else { 1 }
    }
}

pub fn write_packed(e: &mut Emitter, row: Operand, packing: Packing, values: &[Operand]) {
    let parts = 4 / packing.width.bytes();
    let first = VpmAccess { width: packing.width, stride: parts / packing.vectors_a_row(), ..VpmAccess::rows(0, 1) };
    let address = e.alu_const(Alu::Shl, row, parts.trailing_zeros());
    let setup = e.alu_const(Alu::Or, address, first.write_word());
    for (values, done) in values.chunks(MAX_WRITTEN).zip((0..).step_by(MAX_WRITTEN)) {
        let setup = e.offset_for_io(setup, done * first.stride);
        e.effect(Vc4Op::VpmWrite { setup, values: values.into() });
    }
}

/// Lets other QPUs rely on this one's writes. Working programs read a vector back before they signal.
pub fn publish(e: &mut Emitter, any_row: Operand) {
    read(e, any_row, 1, Spread::Varying);
}
