//! What each web would gain from an accumulator, and what it would cost to put it in either file.

use cranelift_entity::EntityRef;
use quadrille_regalloc::webs::{Tie, Webs};
use smallvec::SmallVec;

use crate::lir::{Function, Inst, Kind, Needs, Own, R4, Src, Wired};
use crate::registers::{Bank, pinned};

/// Costs are in words, times how often the block runs. A clash within one operation needs a copy, and one between
/// two operations loses the pair.
const OPERAND_CLASH: f32 = 1.5;
const PAIR_CLASH: f32 = 1.0;
/// Tied values in different files need a copy, where in one file they may not.
const COPY: f32 = 0.5;
/// An unpacked input and a branch's target must be in file A, or be copied there.
const UNPACK_COPY: f32 = 2.0;
const TARGET_COPY: f32 = 1.0;
/// The gain from leaving a read port free, by how many inputs of the word want one.
const PORT_GAINS: [f32; 4] = [0.0, 0.15, 0.35, 1.0];
const NEXT_WORD_GAIN: f32 = 1.0;
const ROTATE_GAIN: f32 = 3.0;

#[derive(Clone, Copy, Default)]
pub struct Wish {
    pub accumulator: f32,
    /// The cost of file A and of file B.
    pub files: [f32; 2],
    /// The weight of the hottest block that reads it.
    pub heat: f32,
    pub rotated: bool,
}

pub struct Wishes {
    pub of: Vec<Wish>,
    /// Each way round and sorted: two webs, and the cost of putting them in one file.
    clashes: Vec<(u32, u32, f32)>,
    starts: Vec<u32>,
}

/// The file that a source other than a value is read through.
pub fn fixed_port(src: Src) -> Option<Bank> {
    match src {
        Src::Const(_) if src.is_small() => Some(Bank::B),
        Src::Lane => Some(Bank::A),
        Src::Chip(Wired::Pack(register)) => Some(register.bank),
        _ => None,
    }
}

impl Wishes {
    pub fn new(function: &Function, webs: &Webs, ties: &[Tie]) -> Wishes {
        let mut wishes = Wishes {
            of: vec![Wish::default(); function.regs.len()],
            clashes: Vec::with_capacity(function.regs.len()),
            starts: vec![],
        };
        let mut defined_in = vec![0u32; function.regs.len()];
        let mut number = 1;
        for block in &function.blocks {
            let weight = block.weight;
            for word in block.insts.chunk_by(|_, next| next.paired) {
                // A signal shares the word before it.
                number += u32::from(!matches!(word[0].kind, Kind::Chip(Own::TmuResult(_))));
                wishes.ports(word, webs, weight);
                for inst in word {
                    wishes.constraints(inst, webs, weight);
                    for reg in inst.inputs().iter().filter_map(|src| src.reg()) {
                        if defined_in[reg.index()] + 1 == number {
                            wishes.of[webs.of(reg)].accumulator += NEXT_WORD_GAIN * weight;
                        }
                    }
                    inst.defs.iter().for_each(|def| defined_in[def.index()] = number);
                }
            }
        }
        ties.iter().for_each(|&(weight, a, b)| wishes.clash(webs.of(a), webs.of(b), -COPY * weight));
        // A counting sort, which leaves each web's start one place lower than it finds it.
        let mut starts = vec![0; function.regs.len() + 2];
        wishes.clashes.iter().for_each(|clash| starts[clash.0 as usize + 2] += 1);
        (1..starts.len()).for_each(|i| starts[i] += starts[i - 1]);
        let mut clashes = wishes.clashes.clone();
        for clash in wishes.clashes {
            clashes[starts[clash.0 as usize + 1] as usize] = clash;
            starts[clash.0 as usize + 1] += 1;
        }
        Wishes { of: wishes.of, clashes, starts }
    }

    pub fn clashes(&self, web: usize) -> impl Iterator<Item = (usize, f32)> + '_ {
        let run = &self.clashes[self.starts[web] as usize..self.starts[web + 1] as usize];
        run.iter().map(|&(_, other, cost)| (other as usize, cost))
    }

    fn clash(&mut self, a: usize, b: usize, cost: f32) {
        if a != b {
            self.clashes.extend([(a as u32, b as u32, cost), (b as u32, a as u32, cost)]);
        }
    }

    fn ports(&mut self, word: &[Inst], webs: &Webs, weight: f32) {
        let mut reads = SmallVec::<[(usize, Src); 4]>::new();
        for (part, inst) in word.iter().enumerate() {
            for &src in inst.inputs().iter().filter(|src| !matches!(**src, Src::None | R4)) {
                if reads.iter().all(|read| read.1 != src) {
                    reads.push((part, src));
                }
            }
        }
        for (i, &(part, src)) in reads.iter().enumerate() {
            let Src::Reg(reg) = src else { continue };
            let web = webs.of(reg);
            self.of[web].accumulator += PORT_GAINS[reads.len().min(3)] * weight;
            for (j, &(other_part, other)) in reads.iter().enumerate() {
                let cost = weight * if part == other_part { OPERAND_CLASH } else { PAIR_CLASH };
                match (other, fixed_port(other)) {
                    (Src::Reg(other), _) if j < i => self.clash(web, webs.of(other), cost),
                    (_, Some(file)) => self.of[web].files[file as usize] += cost,
                    _ => {}
                }
            }
        }
        if let [first, second] = word
            && let (Some(&a), Some(&b)) = (first.defs.first(), second.defs.first())
        {
            self.clash(webs.of(a), webs.of(b), PAIR_CLASH * weight);
        }
    }

    fn constraints(&mut self, inst: &Inst, webs: &Webs, weight: f32) {
        let mut want = |src: Src, file: Bank, cost: f32| {
            if let Src::Reg(reg) = src {
                let wish = &mut self.of[webs.of(reg)];
                wish.files[file.other_file() as usize] += cost * weight;
                wish.accumulator -= cost * weight;
            }
        };
        if let Some((input, _)) = inst.form.unpack {
            want(inst.srcs[usize::from(input)], Bank::A, UNPACK_COPY);
        }
        if matches!(inst.kind, Kind::Return | Kind::Chip(Own::CallRoutine)) {
            inst.srcs.iter().take(1).for_each(|&target| want(target, Bank::A, TARGET_COPY));
        }
        let defs = inst.defs.iter().map(|&def| Src::Reg(def));
        if pinned(inst.kind, 1).is_some() {
            for (i, src) in inst.srcs.iter().copied().enumerate().chain(defs.enumerate()) {
                pinned(inst.kind, i).into_iter().for_each(|register| want(src, register.bank, COPY));
            }
        }
        for (i, src) in inst.srcs.iter().enumerate().filter(|_| !matches!(inst.kind, Kind::Jump)) {
            let Src::Reg(reg) = *src else { continue };
            let wish = &mut self.of[webs.of(reg)];
            wish.heat = wish.heat.max(weight);
            if i == 0 && inst.rotates() {
                wish.accumulator += ROTATE_GAIN * weight;
                wish.rotated = true;
            } else if inst.inputs().is_empty() {
                wish.accumulator += PORT_GAINS[1] * weight;
            }
        }
    }
}
