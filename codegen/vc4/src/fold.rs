//! Folds a byte or half into the operation that reads it, and an operation into a conditional write or a unit.

use cranelift_entity::EntityRef;
use quadrille_regalloc::fold::Folder;

use crate::lir::{Inst, Kind, Sink, Src};
use crate::mir::Alu;

pub fn fold(folder: &mut Folder, before: &[Inst], inst: &mut Inst) {
    unpack(folder, before, inst);
    if inst.is_move()
        && inst.form.unpack.is_none()
        && (inst.guard.is_some() || !matches!(inst.form.sink, Sink::None | Sink::Shown))
        && let Some(producer) = folder.absorb(before, inst)
    {
        inst.form.unpack = producer.unpack;
    }
}

fn unpack(folder: &mut Folder, before: &[Inst], inst: &mut Inst) {
    let Kind::Alu(op) = inst.kind else { return };
    if let Alu::Byte(_) | Alu::Half(_) = op {
        inst.kind = Kind::Alu(Alu::Move);
        inst.form.unpack = Some((0, op));
        return;
    }
    for i in (0..2).filter(|_| !op.reads_floats()) {
        let Some(producer) = folder.producer(before, inst.srcs[i]).filter(|inst| inst.is_move()) else { continue };
        let (Some((_, part)), Src::Reg(whole)) = (producer.form.unpack, producer.srcs[0]) else { continue };
        if ![Src::Reg(whole), Src::Lane, inst.srcs[i]].contains(&inst.srcs[1 - i]) {
            inst.srcs[i] = Src::Reg(whole);
            inst.form.unpack = Some((i as u8, part));
            folder.counts[whole.index()] += 1;
            return;
        }
    }
}
