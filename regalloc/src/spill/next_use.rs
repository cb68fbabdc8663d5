//! How far each value is from its next use, counted in instructions along the machine's control flow.

use cranelift_entity::EntityRef;

use crate::lir::{Chip, Function, Inst, Kind};
use crate::liveness::Liveness;
use quadrille_mir::Reg;

/// Added for leaving a loop or entering a cold block.
pub const FAR: u32 = 1 << 16;
/// The distance of a dead value.
pub const NEVER: u32 = u32::MAX;
/// The most that a path without an early use adds to the distance.
const DETOUR: u32 = 400;
const UNKNOWN: u32 = 1 << 30;
/// Distances settle in one pass a loop level, and a rough answer does for deeper nests.
const PASSES: usize = 4;

pub struct NextUses {
    /// For each block, its parameters and then the values that are live into it.
    pub at_entry: Vec<Vec<(Reg, u32)>>,
}

/// The values that must be in registers for `inst`. A jump can pass a value from slot to slot.
pub fn register_uses<C: Chip>(inst: &Inst<C>) -> impl Iterator<Item = Reg> + '_ {
    inst.uses().take(if inst.kind == Kind::Jump { 0 } else { usize::MAX })
}

impl NextUses {
    pub fn new<C: Chip>(function: &Function<C>, liveness: &Liveness) -> NextUses {
        let at_entry = function.blocks.iter().enumerate().map(|(b, block)| {
            let live_in = liveness.live_in[b].iter().map(|&reg| Reg::new(reg as usize));
            block.params.iter().copied().chain(live_in).map(|reg| (reg, UNKNOWN)).collect()
        });
        let mut uses = NextUses { at_entry: at_entry.collect() };
        let mut next = vec![NEVER; function.regs.len()];
        for _ in 0..PASSES {
            let mut changed = false;
            for b in (0..function.blocks.len()).rev() {
                uses.scan(function, b, &mut next, |_| {});
                for (reg, distance) in &mut uses.at_entry[b] {
                    let found = std::mem::replace(&mut next[reg.index()], NEVER).min(UNKNOWN);
                    changed |= std::mem::replace(distance, found) != found;
                }
            }
            if !changed {
                break;
            }
        }
        uses
    }

    /// Walks block `b` backwards. `next` must be all `NEVER`, and is left with the first use of each value that the
    /// block starts with. `record` gets the next use after each result and each register use, last first.
    pub fn scan<C: Chip>(&self, function: &Function<C>, b: usize, next: &mut [u32], mut record: impl FnMut(u32)) {
        let block = &function.blocks[b];
        let length = block.insts.len() as u32;
        let is_rare = |&s: &usize| function.blocks[s].depth < block.depth || function.blocks[s].cold && !block.cold;
        let is_even = block.succs.len() == 2 && !block.succs.iter().any(is_rare);
        for s in &block.succs {
            let mut args = block.terminator().uses().take(function.blocks[*s].params.len());
            for &(reg, distance) in &self.at_entry[*s] {
                let known = &mut next[args.next().unwrap_or(reg).index()];
                let found = (length + distance + if is_rare(s) { FAR } else { 0 }).min(UNKNOWN);
                // Of two equally likely paths the mean counts, and one without a use counts as a detour.
                *known = match (is_even, *known) {
                    (false, known) => known.min(found),
                    (true, NEVER) => (found + DETOUR / 2).min(UNKNOWN),
                    (true, other) => {
                        let other = other.saturating_sub(DETOUR / 2);
                        found.min(other) + found.abs_diff(other).min(DETOUR) / 2
                    }
                };
            }
        }
        for (i, inst) in block.insts.iter().enumerate().rev() {
            inst.defs.iter().for_each(|def| record(std::mem::replace(&mut next[def.index()], NEVER)));
            register_uses(inst).for_each(|reg| record(next[reg.index()]));
            register_uses(inst).for_each(|reg| next[reg.index()] = i as u32);
        }
    }
}
