//! The code for spills to a bit, a lane or a half of a register.

use quadrille_regalloc::fold;
use quadrille_regalloc::spill::Packing;
use smallvec::smallvec;

use crate::Cause;
use crate::lir::{FlagsId, Function, Guard, Inst, Kind, Sink, Slot, Src, Tests, Wired};
use crate::mir::{Alu, Flag, Reg, Spread};
use crate::registers::Register;

pub const PACKINGS: [Packing; 3] = [Packing::Bit, Packing::Lane, Packing::Half];
const LANES: u32 = 16;

pub fn expand_packs(function: &mut Function) {
    let test = |op: Alu| Tests { ops: smallvec![op], ..Tests::default() };
    let half_flags = function.add_flags(test(Alu::And));
    let lane_flags = std::array::from_fn(|_| function.add_flags(test(Alu::Xor)));
    let mut writer = Writer { regs: &mut function.regs, half_flags, lane_flags, insts: Vec::new(), origin: 0 };
    for block in &mut function.blocks {
        for inst in block.insts.drain(..) {
            match inst.kind {
                Kind::Save(Slot::Packed { packing, register, part })
                | Kind::Restore(Slot::Packed { packing, register, part }) => {
                    writer.access(&inst, packing, Register::numbered(register.into()), part.into());
                }
                _ => writer.insts.push(inst),
            }
        }
        std::mem::swap(&mut block.insts, &mut writer.insts);
    }
}

struct Writer<'a> {
    regs: &'a mut cranelift_entity::PrimaryMap<Reg, Spread>,
    half_flags: FlagsId,
    lane_flags: [FlagsId; LANES as usize],
    insts: Vec<Inst>,
    origin: u32,
}

impl Writer<'_> {
    fn push(&mut self, kind: Kind, srcs: &[Src], defs: &[Reg]) -> &mut Inst {
        let at = self.insts.len();
        self.insts.push(Inst::new(kind, srcs, defs, self.origin).because(Cause::Spill));
        &mut self.insts[at]
    }

    fn temporary(&mut self, kind: Kind, srcs: &[Src]) -> Src {
        let reg = self.regs.push(Spread::Varying);
        self.push(kind, srcs, &[reg]);
        Src::Reg(reg)
    }

    /// An instruction that writes where testing the lane number against `operand` leaves Z equal to `zero`.
    fn masked(&mut self, kind: Kind, srcs: [Src; 3], (flags, operand, zero): (FlagsId, u32, bool)) -> &mut Inst {
        let inst = self.push(kind, &srcs, &[]);
        inst.srcs.extend([Src::Lane, Src::Const(operand)]);
        inst.guard = Some(Guard { flags, flag: Flag::Zero, set: zero });
        inst
    }

    fn access(&mut self, inst: &Inst, packing: Packing, pack: Register, part: u32) {
        const MOVE: Kind = Kind::Alu(Alu::Move);
        self.origin = inst.origin;
        let in_half = |half: u32| (self.half_flags, LANES / 2, half == 0);
        match (packing, part, inst.defs.first().copied()) {
            (Packing::Bit, bit, None) => {
                let changed = self.temporary(Kind::Alu(Alu::Xor), &[Src::Chip(Wired::Pack(pack)), inst.srcs[0]]);
                let flip = self.temporary(Kind::Alu(Alu::And), &[changed, Src::Const(1 << bit)]);
                self.push(Kind::Alu(Alu::Xor), &[Src::Chip(Wired::Pack(pack)), flip], &[]).form.sink = Sink::Pack(pack);
            }
            (Packing::Bit, bit, Some(result)) => {
                // Counts are taken modulo 32, so -1 shifts by 31.
                let (op, inputs) =
                    fold::simplify(Alu::Shl, [Src::Chip(Wired::Pack(pack)), Src::Const(31 - bit)], false);
                let on_top = self.temporary(Kind::Alu(op), &inputs);
                self.push(Kind::Alu(Alu::Asr), &[on_top, Src::Const(u32::MAX)], &[result]);
            }
            (Packing::Lane, lane, None) => {
                let mask = (self.lane_flags[lane as usize], lane, true);
                self.masked(MOVE, [inst.srcs[0], Src::None, Src::None], mask).form.sink = Sink::Pack(pack);
            }
            (Packing::Half, half, None) => {
                self.masked(MOVE, [inst.srcs[0], Src::None, Src::None], in_half(half)).form.sink = Sink::Pack(pack);
            }
            (Packing::Lane, 0, Some(result)) => {
                _ = self.push(Kind::Broadcast, &[Src::Chip(Wired::Pack(pack))], &[result])
            }
            (Packing::Lane, lane, Some(result)) => {
                let all = self.temporary(MOVE, &[Src::Chip(Wired::Pack(pack)), Src::None]);
                self.push(Kind::Broadcast, &[all, Src::Const(LANES - lane)], &[result]);
            }
            (Packing::Half, half, Some(result)) => {
                let other_half = in_half(1 - half);
                let both = self.temporary(MOVE, &[Src::Chip(Wired::Pack(pack)), Src::None]);
                self.masked(Kind::Rotate, [both, Src::Const(LANES / 2), both], other_half).defs.push(result);
            }
            (Packing::Whole, ..) => unreachable!("a whole value goes to memory"),
        }
    }
}
