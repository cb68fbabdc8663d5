//! The fuel that keeps each piece of a launch short.
//!
//! Code *pays* by subtracting from the fuel, and *checks* by yielding if none is left. Lowering places both from an
//! estimate, and records them in a [`Ledger`] with the blocks that each payment covers. The amounts are filled in by
//! [`settle`], from the finished words and their spills. It also finds the *overdraft*, the most that can run after a
//! check has passed, and takes that off the tank.

mod cost;

use std::ops::Range;

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use quadrille_mir::{self as mir, Block, FuncId, Op, Operand};
use rustc_hash::FxHashMap;

pub use cost::{Cost, Tariff};

/// Machine IR parameters from this one on are amounts of fuel: first the full tank, and then the payments.
const FIRST_AMOUNT: u32 = 1 << 31;
pub const TANK: Operand = Operand::Parameter(FIRST_AMOUNT);
/// A block's share of the lines that it has in common with its neighbours.
const STRADDLING_WORDS: u64 = 4;

#[derive(Clone, Copy)]
pub struct Payment {
    /// From 1, within the program.
    pub number: u32,
    /// 1 if a team's runners all pay here, or else how many they are.
    pub turns: u32,
    pub is_checked: bool,
}

impl Payment {
    pub fn amount(self) -> Operand {
        Operand::Parameter(FIRST_AMOUNT + self.number)
    }
}

/// An arm, a loop's round, or the code before a check.
pub struct Stretch {
    pub blocks: Range<usize>,
    /// The most times that it runs in a row.
    pub times: u64,
    pub is_loop: bool,
    /// Without one, the enclosing stretch pays for it, whether it runs or not.
    pub payment: Option<Payment>,
}

/// The accounts of one function.
#[derive(Default)]
pub struct Ledger {
    /// What each block takes besides its words and its calls.
    pub costs: SecondaryMap<Block, Cost>,
    /// Each follows those inside it.
    pub stretches: Vec<Stretch>,
    /// Whether it hands the fuel on. If not, its callers pay for all that it may do.
    pub keeps_fuel: bool,
}

impl Ledger {
    /// Whether the runners of a team may be left with different amounts of fuel.
    pub fn is_uneven(&self) -> bool {
        self.keeps_fuel && self.stretches.iter().filter_map(|stretch| stretch.payment).any(|payment| payment.turns > 1)
    }
}

/// The most that some code can run up.
#[derive(Clone, Copy, Default)]
pub struct Bill {
    unpaid: Cost,
    /// The words whose fetching is unpaid.
    fetched: u64,
    /// The words that would have to stay in the cache.
    footprint: u64,
    /// The fuel that it pays without a check.
    pub paid: u64,
    /// The most fuel that is used up ahead of one of its checks.
    peak: u64,
}

impl Bill {
    pub fn of_words(words: u64, cost: Cost) -> Self {
        Self { unpaid: cost.plus(Cost::own(words)), fetched: words, footprint: words, ..Self::default() }
    }

    pub fn add(&mut self, other: Self) {
        self.unpaid = self.unpaid.plus(other.unpaid);
        self.fetched = self.fetched.saturating_add(other.fetched);
        self.footprint = self.footprint.saturating_add(other.footprint);
        self.paid = self.paid.saturating_add(other.paid);
        self.peak = self.peak.max(other.peak);
    }

    /// The same where no line of code can be expected in the cache.
    fn uncached(self, tariff: &Tariff) -> Self {
        Self { unpaid: self.unpaid.plus(tariff.fetch(self.fetched)), fetched: 0, ..self }
    }

    pub fn unpaid(self, tariff: &Tariff) -> u64 {
        tariff.price(self.uncached(tariff).unpaid, 1)
    }

    /// The fuel that its checks do not see.
    pub fn unchecked(self, tariff: &Tariff) -> u64 {
        self.unpaid(tariff).saturating_add(self.paid)
    }

    pub fn overdraft(self, tariff: &Tariff) -> u64 {
        self.unchecked(tariff).saturating_add(self.peak)
    }

    pub fn has_check(self) -> bool {
        self.peak > 0
    }

    /// The bill of a call, if this is the callee's.
    pub fn of_call(self, keeps_fuel: bool, tariff: &Tariff) -> Self {
        if keeps_fuel { self } else { Self { unpaid: self.unpaid.plus(tariff.worth(self.paid)), paid: 0, ..self } }
    }

    /// What a stretch with this bill leaves to the one around it, and the amount of its payment.
    pub fn closed(mut self, stretch: &Stretch, tariff: &Tariff) -> (Self, u64) {
        let is_cached = stretch.is_loop && self.footprint <= tariff.cached_words;
        if !is_cached && (stretch.is_loop || stretch.payment.is_some()) {
            self = self.uncached(tariff);
        }
        let amount = stretch.payment.map_or(0, |payment| tariff.price(std::mem::take(&mut self.unpaid), payment.turns));
        self.paid = self.paid.saturating_add(amount);
        if stretch.payment.is_some_and(|payment| payment.is_checked) {
            self.peak = self.peak.saturating_add(std::mem::take(&mut self.paid));
        }
        self.unpaid = self.unpaid.times(stretch.times);
        self.paid = self.paid.saturating_mul(stretch.times);
        (self, amount)
    }
}

/// Words of the finished code that run at most once each time that a block does, with what their spills cost.
pub type Size = ((FuncId, Block), u32, Cost);

pub struct Settlement {
    amounts: FxHashMap<u32, u32>,
    pub overdraft: u64,
}

impl Settlement {
    /// The value of a machine IR parameter, if it is an amount of fuel.
    pub fn amount(&self, parameter: u32) -> Option<u32> {
        parameter.checked_sub(FIRST_AMOUNT).map(|number| self.amounts[&number])
    }
}

/// Works out the amounts for pieces of `fuel` slots.
pub fn settle<C>(
    program: &mir::Program<C>,
    ledgers: &PrimaryMap<FuncId, Ledger>,
    blocks: impl Iterator<Item = Size>,
    tariff: &Tariff,
    fuel: u32,
) -> Settlement {
    let mut sizes = FxHashMap::<_, Bill>::default();
    for (source, words, spills) in blocks {
        let mut bill = Bill::of_words(words.into(), spills);
        bill.fetched += STRADDLING_WORDS;
        sizes.entry(source).or_default().add(bill);
    }
    let (mut calls, mut amounts) = (Vec::<Bill>::new(), FxHashMap::default());
    for (id, ledger) in ledgers {
        let mut stretches = ledger.stretches.iter().peekable();
        // The bills that no stretch has taken yet, each with its first block.
        let mut open: Vec<(usize, Bill)> = Vec::new();
        for (block, data) in &program.functions[id].blocks {
            let mut bill = Bill::of_words(0, ledger.costs[block]);
            bill.add(sizes.get(&(id, block)).copied().unwrap_or_default());
            for inst in &data.insts {
                if let Op::Call { callee, .. } = inst.op {
                    bill.add(calls[callee.index()]);
                }
            }
            open.push((block.index(), if data.cold { Bill { footprint: 0, ..bill.uncached(tariff) } } else { bill }));
            while let Some(stretch) = stretches.next_if(|stretch| stretch.blocks.end == block.index() + 1) {
                let (bill, amount) = take_from(&mut open, stretch.blocks.start).closed(stretch, tariff);
                amounts.extend(stretch.payment.map(|payment| (payment.number, amount.min(fuel.into()) as u32)));
                open.push((stretch.blocks.start, bill));
            }
        }
        calls.push(take_from(&mut open, 0).of_call(ledger.keeps_fuel, tariff));
    }
    let overdraft = calls.last().map_or(0, |main| main.overdraft(tariff));
    amounts.insert(0, fuel - overdraft.min((fuel / 2).into()) as u32);
    Settlement { amounts, overdraft }
}

fn take_from(open: &mut Vec<(usize, Bill)>, first: usize) -> Bill {
    let mut total = Bill::default();
    open.drain(open.partition_point(|&(block, _)| block < first)..).for_each(|(_, bill)| total.add(bill));
    total
}
