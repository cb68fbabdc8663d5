//! Puts constants that no instruction can hold into registers. It runs after spilling and uses only the room that is
//! left, so a constant never pushes a value out: without room it is loaded again at each use.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use crate::convention::Budget;
use crate::lir::{Chip, Function, Inst, Src};
use crate::liveness::{Span, live_values, slice, slice_mut, starts};
use quadrille_mir::Reg;

/// How many positions a constant is kept for between two uses outside a loop.
const REACH: u32 = 160;

/// What an instruction gains if one of its sources is in a register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gain {
    None = 0,
    /// It could share a word, or needs no uniform.
    Some = 1,
    /// It has no other way to read it.
    Needed = 3,
}

struct Room {
    pressure: Vec<u32>,
    limit: u32,
}

impl Room {
    fn peak(&self, span: &Span) -> u32 {
        slice(&self.pressure, span).iter().copied().max().unwrap_or(0)
    }

    fn take(&mut self, span: &Span, count: u32) {
        slice_mut(&mut self.pressure, span).iter_mut().for_each(|live| *live += count);
    }
}

pub fn place_constants<C: Chip>(
    function: &mut Function<C>,
    budget: &Budget,
    limit: u32,
    gain: impl Fn(&Inst<C>, Src<C>) -> Gain,
) {
    let starts = starts(function);
    let mut room = Room { pressure: budget.pressure(function, &live_values(function)), limit };
    let mut hoisted = hoist(function, &starts, &mut room, &gain);

    // Each constant's register, and the last block that it is kept through.
    let mut kept: FxHashMap<Src<C>, (Reg, usize)> = FxHashMap::default();
    // Each constant's register in this block, and the position of its last use.
    let mut recent: FxHashMap<Src<C>, (Reg, u32)> = FxHashMap::default();
    let mut insts: Vec<Inst<C>> = Vec::new();
    for (b, block) in function.blocks.iter_mut().enumerate() {
        recent.clear();
        insts.reserve(block.insts.len());
        for (at, mut inst) in (starts[b]..).step_by(2).zip(block.insts.drain(..)) {
            for i in 0..inst.srcs.len() {
                let constant = inst.srcs[i];
                let gain = gain(&inst, constant);
                if gain == Gain::None {
                    continue;
                }
                if let Some(&(reg, _)) = kept.get(&constant).filter(|&&(_, last)| b <= last) {
                    inst.srcs[i] = Src::Reg(reg);
                } else if gain == Gain::Needed {
                    let near = recent.get(&constant).map(|&(reg, last)| (reg, last..at + 1));
                    let reg = match near.filter(|(_, span)| span.len() as u32 <= REACH && room.peak(span) < limit) {
                        Some((reg, span)) => {
                            room.take(&span, 1);
                            reg
                        }
                        None => {
                            let reg = function.regs.push(constant.spread());
                            let before_word = insts.len().saturating_sub(usize::from(inst.paired));
                            insts.insert(before_word, Inst::copy(reg, constant, inst.origin));
                            reg
                        }
                    };
                    recent.insert(constant, (reg, at + 1));
                    inst.srcs[i] = Src::Reg(reg);
                }
            }
            insts.push(inst);
        }
        std::mem::swap(&mut block.insts, &mut insts);
        let origin = block.terminator().origin;
        for (constant, last) in std::mem::take(&mut hoisted[b]) {
            if kept.get(&constant).is_none_or(|&(_, until)| until < last) {
                let reg = function.regs.push(constant.spread());
                kept.insert(constant, (reg, last));
                block.append([Inst::copy(reg, constant, origin)]);
            }
        }
    }
}

/// Whether the block just before the loop is the only way into it.
fn has_preheader<C: Chip>(function: &Function<C>, blocks: &RangeInclusive<usize>) -> bool {
    let header = *blocks.start();
    let enters = |b: usize, pred: usize| blocks.contains(&pred) || b == header && pred + 1 == header;
    blocks.clone().all(|b| function.blocks[b].preds.iter().all(|&pred| enters(b, pred)))
}

/// For each block, the constants to load at its end, and the last block of the loop that keeps them.
fn hoist<C: Chip>(
    function: &Function<C>,
    starts: &[u32],
    room: &mut Room,
    gain: impl Fn(&Inst<C>, Src<C>) -> Gain,
) -> Vec<Vec<(Src<C>, usize)>> {
    let mut hoisted = vec![Vec::new(); function.blocks.len()];
    let mut loops = function.loops();
    loops.retain(|blocks| !function.blocks[*blocks.start()].cold && has_preheader(function, blocks));
    loops.sort_by_key(|blocks| Reverse(function.blocks[*blocks.start()].depth));
    for blocks in loops {
        let (header, last) = (*blocks.start(), *blocks.end());
        let mut gains: FxHashMap<Src<C>, u32> = FxHashMap::default();
        let depth = function.blocks[header].depth;
        let own = function.blocks[blocks].iter().filter(|block| block.depth == depth && !block.cold);
        for inst in own.flat_map(|block| &block.insts) {
            for &constant in inst.srcs.iter().filter(|&&src| gain(inst, src) != Gain::None) {
                *gains.entry(constant).or_default() += gain(inst, constant) as u32;
            }
        }
        let mut ranked: Vec<(Reverse<u32>, Src<C>)> =
            gains.into_iter().map(|(src, gain)| (Reverse(gain), src)).collect();
        ranked.sort_unstable();
        let span = starts[header] - 2..starts[last + 1];
        ranked.truncate(room.limit.saturating_sub(room.peak(&span)) as usize);
        room.take(&span, ranked.len() as u32);
        hoisted[header - 1].extend(ranked.into_iter().map(|(_, constant)| (constant, last)));
    }
    hoisted
}
