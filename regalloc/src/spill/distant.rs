//! Keeps compile time linear when thousands of values are live across thousands of blocks.
//!
//! Liveness costs a step for each value in each block that it passes through. Where a rough count says that this is
//! too much, the values that travel furthest for each use are stored where they are defined and reloaded in each block
//! that reads them, so that no later pass has to follow them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cranelift_entity::EntityRef;

use crate::Cause;
use crate::lir::{Chip, Function, Inst, Kind, Slot, Src};
use quadrille_mir::Reg;

/// The steps allowed: so many for any function, and so many more for each instruction.
const FREE_STEPS: usize = 400_000;
const STEPS_PER_INSTRUCTION: usize = 16;

/// The blocks from a value's definition to its last use, or to the end of a loop that uses it.
#[derive(Clone, Copy, Default)]
struct Hull {
    first: usize,
    last: usize,
    uses: usize,
}

fn hulls<C: Chip>(function: &Function<C>) -> Vec<Hull> {
    let mut hulls = vec![Hull::default(); function.regs.len()];
    let mut loops = function.loops().into_iter().peekable();
    let mut open: Vec<std::ops::RangeInclusive<usize>> = Vec::new();
    for (b, block) in function.blocks.iter().enumerate() {
        open.retain(|blocks| blocks.contains(&b));
        open.extend(loops.next_if(|blocks| *blocks.start() == b));
        for def in block.defs() {
            hulls[def.index()] = Hull { first: b, last: b, uses: 0 };
        }
        for reg in block.insts.iter().flat_map(Inst::uses) {
            let hull = &mut hulls[reg.index()];
            let around = open.iter().find(|blocks| *blocks.start() > hull.first);
            hull.last = hull.last.max(around.map_or(b, |blocks| *blocks.end()));
            hull.uses += 1;
        }
    }
    hulls
}

/// The values to take out, in order of definition.
fn distant_values<C: Chip>(function: &Function<C>) -> Vec<(Reg, Hull)> {
    let allowed = FREE_STEPS + STEPS_PER_INSTRUCTION * function.insts().count();
    if function.blocks.len().saturating_mul(function.regs.len()) <= allowed {
        return Vec::new();
    }
    let mut values: Vec<(Reg, Hull)> = function.regs.keys().zip(hulls(function)).collect();
    values.retain(|(_, hull)| hull.last > hull.first);
    values.sort_by_key(|(_, hull)| (hull.last - hull.first) / hull.uses);
    let mut steps = 0usize;
    values.retain(|(_, hull)| {
        steps = steps.saturating_add(hull.last - hull.first);
        steps > allowed
    });
    values.sort_by_key(|(_, hull)| hull.first);
    values
}

/// Returns how many values it spills, and how much each of the memory slots that it makes is used.
pub fn spill_distant<C: Chip>(function: &mut Function<C>) -> (u32, Vec<f32>) {
    let values = distant_values(function);
    let mut weights: Vec<f32> = Vec::new();
    if values.is_empty() {
        return (0, weights);
    }
    let mut slots: Vec<Option<u32>> = vec![None; function.regs.len()];
    let mut taken: BinaryHeap<Reverse<(usize, u32)>> = BinaryHeap::new();
    for (reg, hull) in &values {
        let is_free = taken.peek().is_some_and(|&Reverse((last, _))| last < hull.first);
        let slot = is_free.then(|| taken.pop()).flatten().map_or(weights.len() as u32, |Reverse((_, slot))| slot);
        weights.resize(weights.len().max(slot as usize + 1), 0.0);
        taken.push(Reverse((hull.last, slot)));
        slots[reg.index()] = Some(slot);
    }

    // The last block that had each value in a register, and its name there.
    let mut names: Vec<(usize, Reg)> = function.regs.keys().map(|reg| (usize::MAX, reg)).collect();
    for (b, block) in function.blocks.iter_mut().enumerate() {
        let mut defined = block.params.clone();
        for mut inst in std::mem::take(&mut block.insts) {
            let mut access = |kind: fn(Slot) -> Kind<C>, slot: u32, srcs: &[Src<C>], defs: &[Reg]| {
                weights[slot as usize] += block.weight;
                block.insts.push(Inst::new(kind(Slot::Memory(slot)), srcs, defs, inst.origin).because(Cause::Spill));
            };
            for (reg, slot) in defined.drain(..).filter_map(|reg| Some((reg, slots[reg.index()]?))) {
                access(Kind::Save, slot, &[Src::Reg(reg)], &[]);
                names[reg.index()] = (b, reg);
            }
            for src in &mut inst.srcs {
                let Some((reg, slot)) = src.reg().and_then(|reg| Some((reg, slots[reg.index()]?))) else { continue };
                if names[reg.index()].0 != b {
                    names[reg.index()] = (b, function.regs.push(function.regs[reg]));
                    access(Kind::Restore, slot, &[], &[names[reg.index()].1]);
                }
                *src = Src::Reg(names[reg.index()].1);
            }
            defined.extend(&inst.defs);
            block.insts.push(inst);
        }
    }
    (values.len() as u32, weights)
}
