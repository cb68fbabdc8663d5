//! The registers that are handed out. Those of the files are numbered alternately from A and B.

use quadrille_qpu_asm::{Dest, Source};
use quadrille_regalloc::convention;
pub use quadrille_regalloc::convention::{Budget, MIN_WINDOW, SLACK};

use crate::lir::Kind;
use crate::mir::ROUTINE_LINK;

/// All of both files but the two that address spill memory.
pub const ALLOCATABLE: u32 = 62;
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

    /// A set of just this register, with a bit for each number. An accumulator has none.
    pub fn bit(self) -> u64 {
        match self.bank {
            Bank::A => 1 << (2 * (ROUTINE_LINK - self.index)),
            Bank::B => 2 << (2 * self.index),
            Bank::Accumulator => 0,
        }
    }

    pub fn source(self) -> Source {
        [Source::A(self.index), Source::B(self.index), Source::Acc(self.index)][self.bank as usize]
    }

    pub fn dest(self) -> Dest {
        [Dest::A(self.index), Dest::B(self.index), Dest::Acc(self.index)][self.bank as usize]
    }
}

/// The register that a call, entry or return fixes for its source or result `i`.
pub fn pinned(kind: Kind, i: usize) -> Option<Register> {
    convention::pinned(kind, i).map(Register::numbered)
}
