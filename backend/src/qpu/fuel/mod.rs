//! The fuel that keeps each piece of a launch short.
//!
//! Code *pays* by subtracting from the fuel, and *checks* by yielding if none is left. Lowering places both from an
//! estimate, and records them in a [`Ledger`] with the blocks that each payment covers. The amounts are filled in by
//! [`settle`], from the finished words and their spills. It also finds the *overdraft*, the most that can run after a
//! check has passed, and takes that off the tank.

mod cost;

use std::ops::Range;

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use quadrille_regalloc::Code;
use quadrille_regalloc::mir::{self, Block, FuncId, Op, Operand};
use rustc_hash::FxHashMap;

use cost::CACHED_WORDS;
pub use cost::{Cost, Level, TABLE_BYTES};

/// The slots on a Pi 3B that no piece may exceed. They take 0.4 s at the slowest board's 62.5 million a second if a
/// fallen core clock makes them 2.3 times as long, as it did a measured sgemm. The mailbox allows 1 s.
pub const MAX_PIECE_SLOTS: u64 = 10_800_000;
/// It leaves room for starting, saving and restoring.
pub const DEFAULT_FUEL: u32 = MAX_PIECE_SLOTS as u32 - 300_000;

/// Machine IR parameters from this one on are amounts of fuel: first the full tank, and then the payments.
const FIRST_AMOUNT: u32 = 1 << 31;
pub const TANK: Operand = Operand::Parameter(FIRST_AMOUNT);
/// A block's share of the lines that it has in common with its neighbours.
const STRADDLING_WORDS: u64 = 4;

#[derive(Clone, Copy)]
pub struct Payment {
    /// From 1, within the program.
    pub number: u32,
    /// 1 if a team's QPUs all pay here, or else how many they are.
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
    /// Whether the QPUs of a team may be left with different amounts of fuel.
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
    fn uncached(self, code: Level) -> Self {
        Self { unpaid: self.unpaid.plus(Cost::fetch(self.fetched, code)), fetched: 0, ..self }
    }

    pub fn unpaid(self, code: Level) -> u64 {
        self.uncached(code).unpaid.price(1)
    }

    /// The fuel that its checks do not see.
    pub fn unchecked(self, code: Level) -> u64 {
        self.unpaid(code).saturating_add(self.paid)
    }

    pub fn overdraft(self, code: Level) -> u64 {
        self.unchecked(code).saturating_add(self.peak)
    }

    pub fn has_check(self) -> bool {
        self.peak > 0
    }

    /// The bill of a call, if this is the callee's.
    pub fn of_call(self, keeps_fuel: bool) -> Self {
        if keeps_fuel { self } else { Self { unpaid: self.unpaid.plus(Cost::priced(self.paid)), paid: 0, ..self } }
    }

    /// What a stretch with this bill leaves to the one around it, and the amount of its payment.
    pub fn closed(mut self, stretch: &Stretch, code: Level) -> (Self, u64) {
        let is_cached = stretch.is_loop && self.footprint <= CACHED_WORDS;
        if !is_cached && (stretch.is_loop || stretch.payment.is_some()) {
            self = self.uncached(code);
        }
        let amount = stretch.payment.map_or(0, |payment| std::mem::take(&mut self.unpaid).price(payment.turns));
        self.paid = self.paid.saturating_add(amount);
        if stretch.payment.is_some_and(|payment| payment.is_checked) {
            self.peak = self.peak.saturating_add(std::mem::take(&mut self.paid));
        }
        self.unpaid = self.unpaid.times(stretch.times);
        self.paid = self.paid.saturating_mul(stretch.times);
        (self, amount)
    }
}

/// Fills in the amounts of fuel in `code`, for pieces of `fuel` slots. Returns the overdraft.
pub fn settle(program: &mir::Program, ledgers: &PrimaryMap<FuncId, Ledger>, code: &mut Code, fuel: u32) -> u64 {
    let level = Level::of_code(code.words.len());
    let mut sizes = FxHashMap::<_, Bill>::default();
    for block in &code.blocks {
        let mut bill = Bill::of_words(block.words.into(), Cost::spills(block.spill_words, block.ram_spills));
        bill.fetched += STRADDLING_WORDS;
        sizes.entry(block.source).or_default().add(bill);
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
            open.push((block.index(), if data.cold { Bill { footprint: 0, ..bill.uncached(level) } } else { bill }));
            while let Some(stretch) = stretches.next_if(|stretch| stretch.blocks.end == block.index() + 1) {
                let (bill, amount) = take_from(&mut open, stretch.blocks.start).closed(stretch, level);
                amounts.extend(stretch.payment.map(|payment| (payment.number, amount.min(fuel.into()) as u32)));
                open.push((stretch.blocks.start, bill));
            }
        }
        calls.push(take_from(&mut open, 0).of_call(ledger.keeps_fuel));
    }
    let overdraft = calls.last().map_or(0, |main| main.overdraft(level));
    amounts.insert(0, fuel - overdraft.min((fuel / 2).into()) as u32);
    for (word, number) in code.parameters.extract_if(.., |&mut (_, number)| number >= FIRST_AMOUNT) {
        code.words[word] |= u64::from(amounts[&(number - FIRST_AMOUNT)]);
    }
    overdraft
}

fn take_from(open: &mut Vec<(usize, Bill)>, first: usize) -> Bill {
    let mut total = Bill::default();
    open.drain(open.partition_point(|&(block, _)| block < first)..).for_each(|(_, bill)| total.add(bill));
    total
}
