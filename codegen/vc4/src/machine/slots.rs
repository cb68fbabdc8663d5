//! Finds homes for the spiller's memory slots, and for the slots that regalloc2 adds.

use regalloc2::{Edit, Output};

use super::memory::{Home, Memory};
use crate::lir::Function;
use crate::registers::Register;

#[derive(Clone, Copy, Default)]
struct Use {
    weight: f32,
    /// It only ever breaks a cycle of moves between registers, so nothing else needs the staging row meanwhile.
    fleeting: bool,
}

fn overflow_uses(function: &Function, output: &Output) -> Vec<Use> {
    let mut uses = vec![Use { weight: 0.0, fleeting: true }; output.num_spillslots];
    if uses.is_empty() {
        return uses;
    }
    let weights: Vec<f32> = function.blocks.iter().flat_map(|block| vec![block.weight; block.insts.len()]).collect();
    for group in output.edits.chunk_by(|a, b| a.0 == b.0) {
        // The slot that the last move to or from any slot stored to.
        let mut stored: Option<usize> = None;
        for &(point, Edit::Move { from, to }) in group {
            let Some(slot) = from.as_stack().or(to.as_stack()).map(|slot| slot.index()) else { continue };
            uses[slot].weight += weights[point.inst().index()];
            let earlier = std::mem::replace(&mut stored, to.is_stack().then_some(slot));
            if earlier != Some(slot) || to.is_stack() {
                earlier.into_iter().for_each(|earlier| uses[earlier].fleeting = false);
                uses[slot].fleeting &= to.is_stack();
            }
        }
        stored.into_iter().for_each(|slot| uses[slot].fleeting = false);
    }
    uses
}

/// Homes for the spiller's slots, whose weights are given, and then regalloc2's. The most used get the `free`
/// registers, then VPM rows, then RAM. The last function may also use the registers that
/// address spill memory, if that saves it from needing any.
pub fn find_homes(
    function: &Function,
    output: &Output,
    weights: &[f32],
    mut free: Vec<Register>,
    memory: &mut Memory,
    is_last: bool,
) -> Vec<Home> {
    let spilled = weights.iter().map(|&weight| Use { weight, fleeting: false });
    let uses: Vec<Use> = spilled.chain(overflow_uses(function, output)).collect();
    let mut slots: Vec<usize> = (0..uses.len()).filter(|&slot| uses[slot].weight > 0.0).collect();
    slots.sort_by(|&a, &b| uses[a].fleeting.cmp(&uses[b].fleeting).then(uses[b].weight.total_cmp(&uses[a].weight)));
    if is_last && !memory.is_used() && slots.len() <= free.len() + Register::SPILL_BASES.len() {
        free.extend(Register::SPILL_BASES);
    }

    let mut homes = vec![Home::Ram(0); uses.len()];
    let in_registers = slots.len().min(free.len());
    slots.drain(..in_registers).zip(free).for_each(|(slot, free)| homes[slot] = Home::Register(free));
    let lasting = slots.partition_point(|&slot| !uses[slot].fleeting);
    slots.drain(lasting..).for_each(|slot| homes[slot] = memory.staging());
    slots.iter().zip(memory.take(lasting as u32, is_last)).for_each(|(&slot, home)| homes[slot] = home);
    homes
}
