//! Lets instructions read r4 and the uniform stream directly, instead of a copy in a register.

use cranelift_entity::EntityRef;

use crate::lir::{Function, Inst, Kind, Needs, Own, R4, Sink, Src, UNIFORM};
use crate::mir::Reg;

/// Splits each unit result into its signal and a copy of r4, which is dead if every reader comes in time.
pub fn expose_r4(function: &mut Function) {
    let mut insts = Vec::new();
    let is_result = |inst: &Inst| matches!(inst.kind, Kind::Chip(Own::TmuResult(_) | Own::SfuResult));
    for block in function.blocks.iter_mut().filter(|block| block.insts.iter().any(is_result)) {
        insts.reserve(block.insts.len() * 5 / 4);
        for mut inst in block.insts.drain(..) {
            if is_result(&inst) {
                let copy = Inst::copy(inst.defs[0], R4, inst.origin);
                inst.defs.clear();
                insts.extend((inst.kind != Kind::Chip(Own::SfuResult)).then_some(inst));
                inst = copy;
            }
            insts.push(inst);
        }
        std::mem::swap(&mut block.insts, &mut insts);
    }
}

/// The sources of `inst` that can be any readable register.
fn replace(inst: &mut Inst, value: Reg, with: Src) -> u32 {
    let count = match inst.kind {
        Kind::Alu(_) => 2,
        Kind::Chip(Own::VpmWrite) | Kind::Save(_) if with == R4 => inst.srcs.len(),
        _ => 0,
    };
    let unpacked = inst.form.unpack.map(|(input, _)| usize::from(input));
    let mut replaced = 0;
    for (i, src) in inst.srcs[..count].iter_mut().enumerate() {
        if *src == Src::Reg(value) && Some(i) != unpacked {
            *src = with;
            replaced += 1;
        }
    }
    replaced
}

pub fn forward(function: &mut Function) {
    let counts = function.use_counts();
    let has_copy = |inst: &Inst| matches!(inst.srcs.first(), Some(&(R4 | UNIFORM)));
    for block in function.blocks.iter_mut().filter(|block| block.insts.iter().any(has_copy)) {
        let mut in_r4 = None;
        // The latest read of the stream, if it is a copy that one instruction uses.
        let mut from_stream: Option<(usize, Reg)> = None;
        for i in 0..block.insts.len() {
            let inst = &mut block.insts[i];
            if let Some(value) = in_r4 {
                replace(inst, value, R4);
            }
            let copies = |src: Src, inst: &Inst| {
                let plain = inst.is_move() && inst.srcs[0] == src && inst.guard.is_none();
                inst.defs.first().copied().filter(|_| plain)
            };
            if inst.is_call()
                || matches!(inst.kind, Kind::Chip(Own::TmuResult(_)))
                || matches!(inst.form.sink, Sink::Sfu(_))
            {
                in_r4 = None;
            }
            in_r4 = copies(R4, inst).or(in_r4);

            if inst.is_call() || inst.uses_stream() || inst.kind == Kind::Chip(Own::DmaStore) {
                let single = |value: &Reg| counts[value.index()] == 1 && !inst.form.sets_flags;
                from_stream = copies(UNIFORM, inst).filter(single).map(|value| (i, value));
            } else if let Some((copy, value)) = from_stream
                && replace(inst, value, UNIFORM) > 0
            {
                // Without its read of the stream the copy is dead code.
                block.insts[copy].srcs[0] = Src::Const(0);
                from_stream = None;
            }
        }
    }
}
