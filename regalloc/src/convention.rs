//! The register file as the shared passes see it, and the calling convention.
//!
//! A chip numbers the registers that may hold values. A function uses a window of numbers from 0, no wider than it
//! needs, so a caller keeps its values above its callee's window. Number 0 has the return address, and arguments and
//! results follow it. There is no recursion, and so no stack.

use crate::lir::{Chip, Function, Inst, Kind, Slot};
use crate::liveness::{LiveIn, pressure};

pub const LINK: u32 = 0;
/// The fewest registers that a function gets.
pub const MIN_WINDOW: u32 = 8;
/// Registers that the spiller leaves free for copies and constants.
pub const SLACK: u32 = 2;

/// How the registers are shared out among a program's functions.
#[derive(Clone, Copy)]
pub struct Windows {
    pub main: u32,
    pub callee: u32,
    /// Arguments and results past this many travel through memory.
    pub register_args: usize,
}

impl Windows {
    pub fn new(allocatable: u32, limit: Option<u8>) -> Windows {
        let main = limit.map_or(allocatable, u32::from).clamp(MIN_WINDOW, allocatable);
        // The main function can always keep a few values, or packed spills, across a call.
        let callee = (main - main / 8).max(MIN_WINDOW);
        Windows { main, callee, register_args: (callee - SLACK - 1).min(callee / 2 + 1) as usize }
    }
}

/// How many slots of memory pass arguments and results.
pub fn argument_slots<C: Chip>(functions: &[Function<C>]) -> u32 {
    let stored = functions.iter().flat_map(Function::insts).filter_map(|inst| match inst.kind {
        Kind::Save(Slot::Argument(slot)) => Some(slot + 1),
        _ => None,
    });
    stored.max().unwrap_or(0)
}

/// The number of the register that a call, entry or return fixes for its source or result `i`.
pub fn pinned<C: Chip>(kind: Kind<C>, i: usize) -> Option<u32> {
    match kind {
        Kind::Call(_) => Some(i as u32 + 1),
        Kind::Enter => Some(i as u32),
        Kind::Return if i > 0 => Some(i as u32),
        _ => None,
    }
}

/// What one function may use.
#[derive(Clone, Copy)]
pub struct Budget<'a> {
    pub registers: u32,
    /// The registers that each earlier function may overwrite, with a bit for each number.
    pub clobbers: &'a [u64],
}

impl Budget<'_> {
    pub fn clobbered_by<C: Chip>(&self, inst: &Inst<C>) -> u64 {
        match inst.kind {
            Kind::Call(callee) => self.clobbers[callee.as_u32() as usize],
            Kind::Chip(op) if C::is_routine(op) => 1 << LINK,
            _ => 0,
        }
    }

    /// How many registers cannot keep a value across `inst`.
    pub fn call_window<C: Chip>(&self, inst: &Inst<C>) -> u32 {
        self.clobbered_by(inst).count_ones()
    }

    /// The lowest number that no call in `function` overwrites.
    pub fn widest_call<C: Chip>(&self, function: &Function<C>) -> u32 {
        u64::BITS - function.insts().fold(0, |all, inst| all | self.clobbered_by(inst)).leading_zeros()
    }

    /// How many registers are taken at each position, by values and by callees.
    pub fn pressure<C: Chip>(&self, function: &Function<C>, live_in: &LiveIn) -> Vec<u32> {
        let mut pressure = pressure(function, live_in);
        function.insts().enumerate().for_each(|(i, inst)| pressure[2 * i + 1] += self.call_window(inst));
        pressure
    }
}
