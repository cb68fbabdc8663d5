//! The registers that are handed out, and the calling convention.
//!
//! File registers are numbered alternately from A and B. A function uses a window of numbers from 0, no wider than it
//! needs, so a caller keeps its values above its callee's window. Number 0 has the return address, and arguments and
//! results follow it.

use quadrille_qpu_asm::{Dest, Source};

use crate::lir::{Function, Inst, Kind};
use crate::liveness::Liveness;
use crate::mir::ROUTINE_LINK;

/// All of both files but the two that address spill memory.
pub const ALLOCATABLE: u32 = 62;
/// Four a file hold the operands of any one instruction.
pub const MIN_WINDOW: u32 = 8;
/// Registers that the spiller leaves free for copies between banks and for constants.
pub const SLACK: u32 = 2;
pub const ACCUMULATORS: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Bank {
    A,
    B,
    Accumulator,
}

impl Bank {
    pub const ALL: [Bank; 3] = [Bank::A, Bank::B, Bank::Accumulator];

    pub fn other_file(self) -> Bank {
        if self == Bank::A { Bank::B } else { Bank::A }
    }

    /// How many of its registers a window has.
    pub fn share(self, window: u32) -> u32 {
        match self {
            Bank::A => window.div_ceil(2),
            Bank::B => window / 2,
            Bank::Accumulator => ACCUMULATORS.into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Register {
    pub bank: Bank,
    pub index: u8,
}

impl Register {
    pub const LINK: Register = Register::numbered(0);
    /// The QPU's first VPM row for spills.
    pub const SPILL_ROW: Register = Register::numbered(ALLOCATABLE);
    /// The QPU's RAM for spills.
    pub const SPILL_RAM: Register = Register::numbered(ALLOCATABLE + 1);
    /// In the order of the uniforms that they are read from.
    pub const SPILL_BASES: [Register; 2] = [Register::SPILL_ROW, Register::SPILL_RAM];

    pub const fn numbered(number: u32) -> Register {
        let half = (number / 2) as u8;
        if number.is_multiple_of(2) {
            Register { bank: Bank::A, index: ROUTINE_LINK - half }
        } else {
            Register { bank: Bank::B, index: half }
        }
    }

    pub fn accumulator(index: u8) -> Register {
        Register { bank: Bank::Accumulator, index }
    }

    /// Where argument or result `i` travels.
    pub fn argument(i: usize) -> Register {
        Register::numbered(i as u32 + 1)
    }

    /// A set of just this register, with a bit for each number. An accumulator has none.
    pub fn bit(self) -> u64 {
        match self.bank {
            Bank::A => 1 << (2 * (ROUTINE_LINK - self.index)),
            Bank::B => 2 << (2 * self.index),
            Bank::Accumulator => 0,
        }
    }

    pub fn source(self) -> Source {
        [Source::A, Source::B, Source::Acc][self.bank as usize](self.index)
    }

    pub fn dest(self) -> Dest {
        [Dest::A, Dest::B, Dest::Acc][self.bank as usize](self.index)
    }
}

/// The register that a call, entry or return fixes for its source or result `i`.
pub fn pinned(kind: Kind, i: usize) -> Option<Register> {
    match kind {
        Kind::Call(_) => Some(Register::argument(i)),
        Kind::Enter => Some(Register::numbered(i as u32)),
        Kind::Return if i > 0 => Some(Register::numbered(i as u32)),
        _ => None,
    }
}

/// What one function may use.
#[derive(Clone, Copy)]
pub struct Budget<'a> {
    pub registers: u32,
    /// The file registers that each earlier function may overwrite, by [`Register::bit`].
    pub clobbers: &'a [u64],
}

impl Budget<'_> {
    pub fn clobbered_by(&self, inst: &Inst) -> u64 {
        match inst.kind {
            Kind::Call(callee) => self.clobbers[callee.as_u32() as usize],
            Kind::CallRoutine => Register::LINK.bit(),
            _ => 0,
        }
    }

    /// How many registers cannot keep a value across `inst`.
    pub fn call_window(&self, inst: &Inst) -> u32 {
        self.clobbered_by(inst).count_ones()
    }

    /// The lowest number that no call in `function` overwrites.
    pub fn widest_call(&self, function: &Function) -> u32 {
        u64::BITS - function.insts().fold(0, |all, inst| all | self.clobbered_by(inst)).leading_zeros()
    }

    /// How many registers are taken at each position, by values and by callees.
    pub fn pressure(&self, function: &Function, liveness: &Liveness) -> Vec<u32> {
        let mut pressure = liveness.pressure();
        function.insts().enumerate().for_each(|(i, inst)| pressure[2 * i + 1] += self.call_window(inst));
        pressure
    }
}
