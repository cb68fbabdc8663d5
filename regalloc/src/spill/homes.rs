//! Gives each spill slot a home, and writes out the code for those in registers.

use smallvec::smallvec;

use super::packing::Packing;
use crate::lir::{Block, FlagsId, Function, Guard, Inst, Kind, Sink, Slot, Src, Tests};
use crate::liveness::{Access, Liveness, Spans, Variables, merge, overlap};
use crate::mir::{Alu, Flag, Reg, Spread};
use crate::registers::Register;
use crate::{Cause, fold};

const LANES: u32 = 16;

struct Slots;

impl Variables for Slots {
    fn at_entry(_: &Block) -> impl Iterator<Item = usize> {
        std::iter::empty()
    }

    fn accessed(inst: &Inst, access: Access) -> impl Iterator<Item = usize> {
        match (inst.kind, access) {
            (Kind::Save(Slot::Web(web)), Access::Write) | (Kind::Restore(Slot::Web(web)), Access::Read) => {
                Some(web as usize)
            }
            _ => None,
        }
        .into_iter()
    }
}

/// Slots that are never live together and so share a home.
struct Shared {
    spans: Spans,
    weight: f32,
}

#[derive(Clone, Copy)]
enum Home {
    Bit(Register, u32),
    Lane(Register, u32),
    Half(Register, u32),
    Memory(u32),
}

pub struct Homes {
    /// For each packing, its groups of slots.
    groups: [Vec<Shared>; 4],
    /// For each web that is reloaded, its packing and its group.
    group_of: Vec<(Packing, u32)>,
    /// How many webs are reloaded.
    pub webs: u32,
}

impl Homes {
    /// Also removes the stores that nothing reloads.
    pub fn new(function: &mut Function, packings: &[Packing]) -> Homes {
        let liveness = Liveness::new::<Slots>(function, packings.len());
        let mut weights = vec![0.0f32; packings.len()];
        let mut needed_in = vec![usize::MAX; packings.len()];
        for (b, block) in function.blocks.iter_mut().enumerate() {
            block.succs.iter().flat_map(|&succ| &liveness.live_in[succ]).for_each(|&web| needed_in[web as usize] = b);
            let weight = block.weight;
            let mut keep = vec![true; block.insts.len()];
            for (inst, keep) in block.insts.iter().zip(&mut keep).rev() {
                let (Kind::Save(Slot::Web(web)) | Kind::Restore(Slot::Web(web))) = inst.kind else { continue };
                let reloads = !inst.defs.is_empty();
                let needed = std::mem::replace(&mut needed_in[web as usize], if reloads { b } else { usize::MAX });
                *keep = reloads || needed == b;
                weights[web as usize] += if *keep { weight } else { 0.0 };
            }
            let mut keep = keep.into_iter();
            block.insts.retain(|_| keep.next() == Some(true));
        }
        let mut webs: Vec<usize> = (0..packings.len()).filter(|&web| weights[web] > 0.0).collect();
        // Roughly by weight, and otherwise by position, which packs spans tightly.
        webs.sort_by_key(|&web| {
            (std::cmp::Reverse(weights[web].to_bits() >> f32::MANTISSA_DIGITS), liveness.spans[web][0].start)
        });

        let mut homes = Homes {
            groups: Default::default(),
            group_of: vec![(Packing::Whole, 0); packings.len()],
            webs: webs.len() as u32,
        };
        for web in webs {
            let (spans, groups) = (&liveness.spans[web], &mut homes.groups[packings[web] as usize]);
            let group = groups.iter().position(|group| !overlap(&group.spans, spans)).unwrap_or_else(|| {
                groups.push(Shared { spans: Spans::new(), weight: 0.0 });
                groups.len() - 1
            });
            merge(&mut groups[group].spans, spans);
            groups[group].weight += weights[web];
            homes.group_of[web] = (packings[web], group as u32);
        }
        homes
    }

    /// How many registers would hold all the slots of each kind in [`Packing::SHARED`].
    pub fn packs_wanted(&self) -> [u32; 3] {
        Packing::SHARED.map(|(packing, each)| (self.groups[packing as usize].len() as u32).div_ceil(each))
    }

    /// Packs into at most `packs` registers below number `top`, and returns how many. The rest join `memory`.
    pub fn apply(self, function: &mut Function, top: u32, packs: u32, memory: &mut Vec<f32>) -> u32 {
        let mut homes: [Vec<Home>; 4] = Default::default();
        let mut taken = 0;
        for ((packing, each), wanted) in Packing::SHARED.into_iter().zip(self.packs_wanted()) {
            let registers = taken..packs.min(taken + wanted);
            taken = registers.end;
            let home = [Home::Bit, Home::Lane, Home::Half][packing as usize];
            let parts = |number: u32| (0..each).map(move |part| home(Register::numbered(top - 1 - number), part));
            homes[packing as usize].extend(registers.flat_map(parts));
        }
        for (homes, groups) in homes.iter_mut().zip(&self.groups) {
            for group in groups.iter().skip(homes.len()) {
                homes.push(Home::Memory(memory.len() as u32));
                memory.push(group.weight);
            }
        }

        let test = |op: Alu| Tests { ops: smallvec![op], chain: None, carry: false, prefix: None };
        let half_flags = function.add_flags(test(Alu::And));
        let lane_flags = std::array::from_fn(|_| function.add_flags(test(Alu::Xor)));
        let mut writer = Writer { regs: &mut function.regs, half_flags, lane_flags, insts: Vec::new(), origin: 0 };
        for block in &mut function.blocks {
            for inst in block.insts.drain(..) {
                match inst.kind {
                    Kind::Save(_) if inst.srcs[0] == Src::None => {}
                    Kind::Save(Slot::Web(web)) | Kind::Restore(Slot::Web(web)) => {
                        let (packing, group) = self.group_of[web as usize];
                        writer.access(inst, homes[packing as usize][group as usize]);
                    }
                    _ => writer.insts.push(inst),
                }
            }
            std::mem::swap(&mut block.insts, &mut writer.insts);
        }
        taken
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

    fn access(&mut self, mut inst: Inst, home: Home) {
        const MOVE: Kind = Kind::Alu(Alu::Move);
        self.origin = inst.origin;
        let in_half = |half: u32| (self.half_flags, LANES / 2, half == 0);
        match (home, inst.defs.first().copied()) {
            (Home::Memory(slot), result) => {
                inst.kind = if result.is_some() { Kind::Restore } else { Kind::Save }(Slot::Memory(slot));
                self.insts.push(inst);
            }
            (Home::Bit(pack, bit), None) => {
                let changed = self.temporary(Kind::Alu(Alu::Xor), &[Src::Pack(pack), inst.srcs[0]]);
                let flip = self.temporary(Kind::Alu(Alu::And), &[changed, Src::Const(1 << bit)]);
                self.push(Kind::Alu(Alu::Xor), &[Src::Pack(pack), flip], &[]).sink = Sink::Pack(pack);
            }
            (Home::Bit(pack, bit), Some(result)) => {
                // Counts are taken modulo 32, so -1 shifts by 31.
                let (op, inputs) = fold::simplify(Alu::Shl, [Src::Pack(pack), Src::Const(31 - bit)], false);
                let on_top = self.temporary(Kind::Alu(op), &inputs);
                self.push(Kind::Alu(Alu::Asr), &[on_top, Src::Const(u32::MAX)], &[result]);
            }
            (Home::Lane(pack, lane), None) => {
                let mask = (self.lane_flags[lane as usize], lane, true);
                self.masked(MOVE, [inst.srcs[0], Src::None, Src::None], mask).sink = Sink::Pack(pack);
            }
            (Home::Half(pack, half), None) => {
                self.masked(MOVE, [inst.srcs[0], Src::None, Src::None], in_half(half)).sink = Sink::Pack(pack);
            }
            (Home::Lane(pack, 0), Some(result)) => _ = self.push(Kind::Broadcast, &[Src::Pack(pack)], &[result]),
            (Home::Lane(pack, lane), Some(result)) => {
                let all = self.temporary(MOVE, &[Src::Pack(pack), Src::None]);
                self.push(Kind::Broadcast, &[all, Src::Const(LANES - lane)], &[result]);
            }
            (Home::Half(pack, half), Some(result)) => {
                let other_half = in_half(1 - half);
                let both = self.temporary(MOVE, &[Src::Pack(pack), Src::None]);
                self.masked(Kind::Rotate, [both, Src::Const(LANES / 2), both], other_half).defs.push(result);
            }
        }
    }
}
