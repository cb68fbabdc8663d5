//! The most slots that each kind of work can take on a Pi 3B, and the fuel that it is charged.
//!
//! A QPU is either busy or waiting for a unit that serves another. So a piece lasts no longer than one QPU's own slots
//! and all QPUs' shared slots together. The prices let the first come to a third of the tank, and the second to the
//! rest.

use quadrille_regalloc::mir::Op;

use crate::qpu::plan::QPUS;

const OWN_PRICE: u64 = 3;
const SHARED_PRICE: u64 = 3 * QPUS as u64 / 2;

/// The words of a line of code.
const LINE_WORDS: u64 = 8;
/// A loop of this many words stays in the instruction cache, with room for the barrier's routine.
pub const CACHED_WORDS: u64 = 448;
/// A program of this many words stays in the L2.
const L2_WORDS: usize = 3072;
/// Tables of so many bytes in all stay in a TMU's cache, or in the L2.
const TMU_BYTES: u64 = 2 << 10;
const L2_BYTES: u64 = 16 << 10;
/// A larger buffer is no table.
pub const TABLE_BYTES: u64 = L2_BYTES / 2;

#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// Slots that hold up only the QPU that does the work.
    own: u64,
    /// Slots for which it has the mutex, a DMA engine, the VPM or the path to memory.
    shared: u64,
}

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
}

impl Cost {
    pub const fn own(slots: u64) -> Self {
        Self { own: slots, shared: 0 }
    }

    const fn shared(slots: u64) -> Self {
        Self { own: 0, shared: slots }
    }

    /// What costs at least this much fuel.
    pub fn priced(fuel: u64) -> Self {
        Self::own(fuel.div_ceil(OWN_PRICE))
    }

    /// What an operation takes besides its words and the data that it moves.
    pub fn of(op: &Op, results: usize, holds_mutex: bool) -> Self {
        let cost = match op {
            Op::TmuLoad(_) => Self { own: 17, shared: 1 },
            Op::VpmRead { .. } => Self { own: 5, shared: results as u64 },
            Op::VpmWrite { values, .. } => Self::shared(values.len() as u64),
            Op::MutexAcquire => Self::shared(4),
            Op::CallRoutine(_) => Self::own(100),
            _ => Self::default(),
        };
        if holds_mutex { Self::shared(2 + cost.own + cost.shared) } else { cost }
    }

    /// One DMA of runs of `bytes`.
    pub fn dma(runs: u32, bytes: u32) -> Self {
        let bursts = u64::from((bytes + 27) / 32 + 1);
        Self::shared(16 + u64::from(runs) * (5 * bursts + 1) / 2)
    }

    /// The lines of one gather.
    pub fn gather(lines: u32, level: Level) -> Self {
        Self::shared(match level {
            Level::Tmu => 0,
            Level::L2 => u64::from(4 * lines).div_ceil(3),
            Level::Dram => u64::from(4 * lines),
        })
    }

    /// Lines of code or of uniforms, for each of which the QPU stands still.
    pub fn stream(lines: u64, level: Level) -> Self {
        match level {
            Level::Dram => Self { own: 18, shared: 5 }.times(lines),
            _ => Self { own: 12, shared: 1 }.times(lines),
        }
    }

    pub fn fetch(words: u64, level: Level) -> Self {
        Self::stream(words.div_ceil(LINE_WORDS), level)
    }

    /// Spill code of so many words, which goes to RAM so many times.
    pub fn spills(words: u32, to_ram: u32) -> Self {
        Self::shared(u64::from(words.div_ceil(3)) + 28 * u64::from(to_ram))
    }

    pub fn plus(self, other: Self) -> Self {
        Self { own: self.own.saturating_add(other.own), shared: self.shared.saturating_add(other.shared) }
    }

    pub fn times(self, count: u64) -> Self {
        Self { own: self.own.saturating_mul(count), shared: self.shared.saturating_mul(count) }
    }

    /// The fuel for work that `turns` QPUs may do one after another, each while the rest wait at a barrier.
    pub fn price(self, turns: u32) -> u64 {
        let own = self.own.saturating_mul(OWN_PRICE * u64::from(turns));
        own.saturating_add(self.shared.saturating_mul(SHARED_PRICE))
    }
}
