//! The most slots that some work can take, and the fuel that it is charged.
//!
//! A runner is either busy or waiting for a unit that serves another. So a piece lasts no longer than one QPU's own
//! slots and all runners' shared slots together. A chip sets its prices so that the two come to no more than the tank.

/// The words of a line of code.
const LINE_WORDS: u64 = 8;

#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// Slots that hold up only the QPU that does the work.
    pub own: u64,
    /// Slots for which it has something that all share, such as the path to memory.
    pub shared: u64,
}

impl Cost {
    pub const fn own(slots: u64) -> Self {
        Self { own: slots, shared: 0 }
    }

    pub const fn shared(slots: u64) -> Self {
        Self { own: 0, shared: slots }
    }

    pub fn plus(self, other: Self) -> Self {
        Self { own: self.own.saturating_add(other.own), shared: self.shared.saturating_add(other.shared) }
    }

    pub fn times(self, count: u64) -> Self {
        Self { own: self.own.saturating_mul(count), shared: self.shared.saturating_mul(count) }
    }
}

#[derive(Clone, Copy)]
pub struct Tariff {
    /// The fuel for a slot of each kind.
    pub own_price: u64,
    pub shared_price: u64,
    /// A loop of this many words stays in the instruction cache.
    pub cached_words: u64,
    /// Fetching a line of code that is not there.
    pub line: Cost,
}

impl Tariff {
    pub(super) fn fetch(&self, words: u64) -> Cost {
        self.line.times(words.div_ceil(LINE_WORDS))
    }

    /// What costs at least this much fuel.
    pub(super) fn worth(&self, fuel: u64) -> Cost {
        Cost::own(fuel.div_ceil(self.own_price))
    }

    /// The fuel for work that `turns` runners may do one after another, each while the rest wait at a barrier.
    pub(super) fn price(&self, cost: Cost, turns: u32) -> u64 {
        let own = cost.own.saturating_mul(self.own_price * u64::from(turns));
        own.saturating_add(cost.shared.saturating_mul(self.shared_price))
    }
}
