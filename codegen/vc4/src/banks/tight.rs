//! Fixes the registers of a function that is long, is called, or nearly fills a file.
//!
//! regalloc2 would be slow, or spill values that there is room for. So a [`Colouring`] picks the registers. regalloc2
//! runs only if some value did not fit, and then gets the others as constraints.

use std::slice::from_ref;

use cranelift_entity::EntityRef;
use quadrille_regalloc::colouring::Colouring;
use quadrille_regalloc::liveness::{LiveIn, Liveness, Values};

use super::Banks;
use crate::lir::{Function, Inst, Kind, Src};
use crate::mir::{Reg, Spread};
use crate::registers::{Bank, Budget, Register};

fn register(bit: u64) -> Register {
    Register::numbered(bit.trailing_zeros())
}

pub fn fix_registers(function: &mut Function, banks: &mut Banks, budget: &Budget, live_in: LiveIn) {
    let liveness = Liveness::from_live_in::<Values, _>(function, live_in, function.regs.len());
    let window = || (0..banks.window).map(Register::numbered);
    let sets = [Bank::A, Bank::B].map(|file| window().filter(|other| other.bank == file).map(Register::bit).sum());
    let mut colouring = Colouring::new(function, &liveness, budget);
    colouring.follow_convention(function);
    let mut fix = |colouring: &mut Colouring, reg: Reg, allowed: u64| {
        if let Some(file) = sets.get(banks.of[reg.index()] as usize) {
            let bit = colouring.choose(reg, file & allowed);
            banks.fixed[reg.index()] = (bit != 0).then(|| register(bit).index);
        }
    };
    for (b, block) in function.blocks.iter().enumerate() {
        colouring.follow_hottest_edge(function, b);
        block.params.iter().for_each(|&param| fix(&mut colouring, param, u64::MAX));
        for (at, inst) in (liveness.starts[b]..).step_by(2).zip(&block.insts) {
            // The old value of a conditional write may have to be copied while the other inputs are still needed.
            let free = |old: Reg| colouring.bits[old.index()] | !colouring.busy.during(from_ref(&(at..at + 1)));
            let allowed = inst.old().map_or(u64::MAX, free);
            inst.defs.iter().for_each(|&def| fix(&mut colouring, def, allowed));
        }
    }
    add_shelters(&colouring, sets, function, banks);
    banks.live_in = Some(liveness.live_in);

    // A constraint needs an operand, and a parameter may only be passed on.
    for block in function.blocks.iter_mut().filter(|block| !block.params.is_empty()) {
        let fixed = block.params.iter().filter(|param| banks.fixed[param.index()].is_some());
        let srcs: Vec<Src> = fixed.copied().map(Src::Reg).collect();
        block.insts.insert(0, Inst::new(Kind::Anchor, &srcs, &[], block.insts[0].origin));
    }
}

/// Keeps a value that was left only a callee's register in a free one during the call.
fn add_shelters(colouring: &Colouring, files: [u64; 2], function: &mut Function, banks: &mut Banks) {
    // For each call, the values that it would overwrite.
    let mut exposed = vec![Vec::new(); colouring.calls.len()];
    let any_clobbered = colouring.calls.iter().fold(0, |all, call| all | call.1);
    for reg in function.regs.keys().filter(|reg| colouring.bits[reg.index()] & any_clobbered != 0) {
        for span in &colouring.liveness.spans[reg.index()] {
            let first = colouring.calls.partition_point(|call| call.0 < span.start);
            let calls = colouring.calls[first..].iter().take_while(|call| call.0 < span.end).zip(&mut exposed[first..]);
            calls.filter(|(call, _)| call.1 & colouring.bits[reg.index()] != 0).for_each(|(_, all)| all.push(reg));
        }
    }
    for ((&(position, clobbered), shelters), exposed) in colouring.calls.iter().zip(&mut banks.shelters).zip(exposed) {
        let taken = clobbered | colouring.busy.during(from_ref(&(position - 1..position + 1)));
        let mut free = files.map(|file| file & !taken);
        let mut take = |file: Bank| {
            let bit = free[file as usize] & free[file as usize].wrapping_neg();
            free[file as usize] -= bit;
            (bit != 0).then(|| register(bit).index)
        };
        shelters.iter().for_each(|(_, shelter)| banks.fixed[shelter.index()] = take(banks.of[shelter.index()]));
        for reg in exposed {
            let own = banks.of[reg.index()];
            if let Some((file, index)) = [own, own.other_file()].into_iter().find_map(|file| Some((file, take(file)?)))
            {
                banks.of.push(file);
                banks.fixed.push(Some(index));
                shelters.push((register(colouring.bits[reg.index()]), function.regs.push(Spread::Varying)));
            }
        }
    }
}
