//! How far each value is from its next use, counted in instructions along the machine's control flow.

use cranelift_entity::EntityRef;

use crate::lir::{Function, Inst, Kind};
use crate::liveness::Liveness;
use crate::mir::Reg;

/// Added for leaving a loop or entering a cold block.
pub const FAR: u32 = 1 << 16;
/// The distance of a dead value.
pub const NEVER: u32 = u32::MAX;
const UNKNOWN: u32 = 1 << 30;
/// Distances settle in one pass a loop level, and a rough answer does for deeper nests.
const PASSES: usize = 4;

pub struct NextUses {
    /// For each block, its parameters and then the values that are live into it.
    pub at_entry: Vec<Vec<(Reg, u32)>>,
}

/// The values that must be in registers for `inst`. A jump can pass a value from slot to slot.
pub fn register_uses(inst: &Inst) -> impl Iterator<Item = Reg> + '_ {
    inst.uses().take(if inst.kind == Kind::Jump { 0 } else { usize::MAX })
}

impl NextUses {
    pub fn new(function: &Function, liveness: &Liveness) -> NextUses {
        let at_entry = function.blocks.iter().zip(&liveness.live_in).map(|(block, live_in)| {
            let live_in = live_in.iter().map(|&reg| Reg::new(reg as usize));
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
    pub fn scan(&self, function: &Function, b: usize, next: &mut [u32], mut record: impl FnMut(u32)) {
        let block = &function.blocks[b];
        for &s in &block.succs {
            let succ = &function.blocks[s];
            let rare = succ.depth < block.depth || succ.cold && !block.cold;
            let offset = block.insts.len() as u32 + if rare { FAR } else { 0 };
            let mut args = block.terminator().uses().take(succ.params.len());
            for &(reg, distance) in &self.at_entry[s] {
                let source = args.next().unwrap_or(reg).index();
                next[source] = next[source].min((offset + distance).min(UNKNOWN));
            }
        }
        for (i, inst) in block.insts.iter().enumerate().rev() {
            inst.defs.iter().for_each(|def| record(std::mem::replace(&mut next[def.index()], NEVER)));
            register_uses(inst).for_each(|reg| record(next[reg.index()]));
            register_uses(inst).for_each(|reg| next[reg.index()] = i as u32);
        }
    }
}
