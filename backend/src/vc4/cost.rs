//! The most slots that each kind of work can take on a Pi 3B.

use quadrille_codegen_vc4::mir::{Op, Vc4Op};
use quadrille_lanes::fuel::{Cost, Tariff};

use super::plan::QPUS;

/// The slots on a Pi 3B that no piece may exceed. They take 0.4 s at the slowest board's 62.5 million a second if a
/// fallen core clock makes them 2.3 times as long, as it did a measured sgemm. The mailbox allows 1 s.
pub const MAX_PIECE_SLOTS: u64 = 10_800_000;
/// It leaves room for starting, saving and restoring.
pub const DEFAULT_FUEL: u32 = MAX_PIECE_SLOTS as u32 - 300_000;

/// A program of this many words stays in the L2.
pub const L2_WORDS: usize = 3072;
/// Tables of so many bytes in all stay in a TMU's cache, or in the L2.
const TMU_BYTES: u64 = 2 << 10;
const L2_BYTES: u64 = 16 << 10;

/// Where a line that is asked for comes from at worst.
#[derive(Clone, Copy)]
pub enum Level {
    Tmu,
    L2,
    Dram,
}

impl Level {
    pub fn of_code(words: usize) -> Self {
        if words <= L2_WORDS { Self::L2 } else { Self::Dram }
    }

    /// For a kernel that has tables of so many bytes.
    pub fn of_tables(bytes: u64) -> Self {
        match bytes {
            0..=TMU_BYTES => Self::Tmu,
            _ if bytes <= L2_BYTES => Self::L2,
            _ => Self::Dram,
        }
    }

    /// A line of code or of uniforms, for which the QPU stands still.
    pub const fn streamed_line(self) -> Cost {
        match self {
            Self::Dram => Cost { own: 18, shared: 5 },
            _ => Cost { own: 12, shared: 1 },
        }
    }

    /// For code that comes from here. A QPU's own slots come to a third of the tank, and all shared ones to the rest.
    pub const fn tariff(self) -> Tariff {
        // The cache must also have room for the barrier's routine.
        Tariff { own_price: 3, shared_price: 3 * QPUS as u64 / 2, cached_words: 448, line: self.streamed_line() }
    }

    /// The lines of one gather.
    pub fn gather(self, lines: u32) -> Cost {
        Cost::shared(match self {
            Self::Tmu => 0,
            Self::L2 => u64::from(4 * lines).div_ceil(3),
            Self::Dram => u64::from(4 * lines),
        })
    }
}

/// What an operation takes besides its words and the data that it moves.
pub fn of_op(op: &Op, results: usize, holds_mutex: bool) -> Cost {
    let cost = match op {
        Op::Chip(Vc4Op::TmuLoad(_)) => Cost { own: 17, shared: 1 },
        Op::Chip(Vc4Op::VpmRead { .. }) => Cost { own: 5, shared: results as u64 },
        Op::Chip(Vc4Op::VpmWrite { values, .. }) => Cost::shared(values.len() as u64),
        Op::Chip(Vc4Op::MutexAcquire) => Cost::shared(4),
        Op::Chip(Vc4Op::CallRoutine(_)) => Cost::own(100),
        _ => Cost::default(),
    };
    if holds_mutex { Cost::shared(2 + cost.own + cost.shared) } else { cost }
}

/// One DMA of runs of `bytes`.
pub fn of_dma(runs: u32, bytes: u32) -> Cost {
    let bursts = u64::from((bytes + 27) / 32 + 1);
    Cost::shared(16 + u64::from(runs) * (5 * bursts + 1) / 2)
}

/// Spill code of so many words, which goes to RAM so many times.
pub fn of_spills(words: u32, to_ram: u32) -> Cost {
    Cost::shared(u64::from(words.div_ceil(3)) + 28 * u64::from(to_ram))
}
