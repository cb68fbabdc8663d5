//! Describes the registers to regalloc2, with one class for each bank.

use cranelift_entity::EntityRef;
use quadrille_regalloc::allocate::RegisterFile;
use quadrille_regalloc::bits::members;
use regalloc2::{Allocation, MachineEnv, Output, PReg, PRegSet, RegClass};

use crate::Error;
use crate::banks::Banks;
use crate::lir::{Function, Inst, Kind, Vc4};
use crate::mir::Reg;
use crate::registers::{ACCUMULATORS, Bank, Budget, Register, pinned};

const CLASSES: [RegClass; 3] = [RegClass::Int, RegClass::Float, RegClass::Vector];

fn physical(register: Register) -> PReg {
    PReg::new(register.index.into(), CLASSES[register.bank as usize])
}

/// The register of an allocation, unless it is one of regalloc2's own spill slots.
pub fn register(allocation: Allocation) -> Option<Register> {
    allocation.as_reg().map(|reg| Register { bank: Bank::ALL[reg.class() as usize], index: reg.hw_enc() as u8 })
}

pub struct Allocated {
    /// An instruction's allocations are those of its operands, then its results, then a call's shelters.
    pub output: Output,
    /// As in [`Banks::shelters`].
    pub shelters: Vec<Vec<(Register, Reg)>>,
}

pub fn allocate(function: &Function, banks: Banks, budget: &Budget, verify: bool) -> Result<Allocated, Error> {
    let files = Files { banks: &banks, budget };
    let output = match &banks.live_in {
        Some(live_in) => quadrille_regalloc::allocate::complete(function, &files, live_in, verify)?,
        None => quadrille_regalloc::allocate::allocate(function, &files, verify)?,
    };
    Ok(Allocated { output, shelters: banks.shelters })
}

struct Files<'a> {
    banks: &'a Banks,
    budget: &'a Budget<'a>,
}

impl RegisterFile<Vc4> for Files<'_> {
    fn environment(&self) -> MachineEnv {
        let mut registers = [PRegSet::empty(); 3];
        let accumulators = (0..ACCUMULATORS).map(Register::accumulator);
        for register in (0..self.banks.window).map(Register::numbered).chain(accumulators) {
            registers[register.bank as usize].add(physical(register));
        }
        MachineEnv {
            preferred_regs_by_class: registers,
            non_preferred_regs_by_class: [PRegSet::empty(); 3],
            scratch_by_class: [None; 3],
            fixed_stack_slots: Vec::new(),
        }
    }

    fn class(&self, value: Reg) -> RegClass {
        CLASSES[self.banks.of[value.index()] as usize]
    }

    fn fixed(&self, kind: Kind, i: usize, value: Reg) -> Option<PReg> {
        pinned(kind, i).map(physical).or(self.home(value))
    }

    fn home(&self, value: Reg) -> Option<PReg> {
        self.banks.fixed[value.index()].map(|index| physical(Register { bank: self.banks.of[value.index()], index }))
    }

    fn call(&self, nth: usize, inst: &Inst) -> (PRegSet, Vec<Reg>) {
        let shelters = &self.banks.shelters[nth];
        let overwritten = members(self.budget.clobbered_by(inst)).map(Register::numbered);
        let lost = overwritten.chain((0..ACCUMULATORS).map(Register::accumulator));
        let unsheltered = lost.filter(|register| shelters.iter().all(|kept| kept.0 != *register));
        (unsheltered.map(physical).collect(), shelters.iter().map(|kept| kept.1).collect())
    }
}
