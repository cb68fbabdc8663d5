//! Fixes the registers of a file that is nearly full.
//!
//! regalloc2 would spill values that there is room for. So a [`Colouring`] is imposed through constraints, and regalloc2
//! is left the moves on edges and any value that did not fit.

use cranelift_entity::EntityRef;
use quadrille_regalloc::colouring::Colouring;
use quadrille_regalloc::liveness::{Liveness, covers};

use super::Banks;
use crate::lir::{Function, Inst, Kind, Src};
use crate::mir::{Reg, Spread};
use crate::registers::{Bank, Budget, Register};

fn register(bit: u64) -> Register {
    Register::numbered(bit.trailing_zeros())
}

pub fn fix_registers(function: &mut Function, banks: &mut Banks, budget: &Budget, files: &[Bank]) {
    let liveness = Liveness::of_values(function);
    let window = || (0..banks.window).map(Register::numbered);
    let sets = [Bank::A, Bank::B].map(|file| window().filter(|other| other.bank == file).map(Register::bit).sum());
    let mut colouring = Colouring::new(function, &liveness, budget);
    colouring.follow_convention(function);
    for block in &function.blocks {
        for reg in block.defs().filter(|reg| files.contains(&banks.of[reg.index()])) {
            let bit = colouring.choose(reg, sets[banks.of[reg.index()] as usize]);
            banks.fixed[reg.index()] = (bit != 0).then(|| register(bit).index);
        }
    }
    add_shelters(&colouring, sets, function, banks);

    // A constraint needs an operand, and a parameter may only be passed on.
    for block in function.blocks.iter_mut().filter(|block| !block.params.is_empty()) {
        let fixed = block.params.iter().filter(|param| banks.fixed[param.index()].is_some());
        let srcs: Vec<Src> = fixed.copied().map(Src::Reg).collect();
        block.insts.insert(0, Inst::new(Kind::Anchor, &srcs, &[], block.insts[0].origin));
    }
}

/// Keeps a value that was left only a callee's register in a free one during the call.
fn add_shelters(colouring: &Colouring, files: [u64; 2], function: &mut Function, banks: &mut Banks) {
    let mut exposed: Vec<Reg> = function.regs.keys().filter(|reg| banks.fixed[reg.index()].is_some()).collect();
    exposed
        .retain(|reg| colouring.bits[reg.index()] & colouring.clobbered(&colouring.liveness.spans[reg.index()]) != 0);
    for (&(position, clobbered), shelters) in colouring.calls.iter().zip(&mut banks.shelters) {
        let taken = clobbered | colouring.busy.during(std::slice::from_ref(&(position - 1..position + 1)));
        let mut free = files.map(|file| (file & !taken).count_ones() as i32);
        shelters.iter().for_each(|(_, shelter)| free[banks.of[shelter.index()] as usize] -= 1);
        for reg in exposed.iter().filter(|reg| covers(&colouring.liveness.spans[reg.index()], position)) {
            let (bit, file) = (colouring.bits[reg.index()], banks.of[reg.index()]);
            // Only this file's registers are known here, so only it has room for certain.
            if bit & clobbered != 0 && free[file as usize] > 0 {
                free[file as usize] -= 1;
                banks.of.push(file);
                banks.fixed.push(None);
                shelters.push((register(bit), function.regs.push(Spread::Varying)));
            }
        }
    }
}
