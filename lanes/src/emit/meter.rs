//! Estimates the fuel that the code takes while it is emitted, places the payments, and keeps the ledger.

use std::cell::Cell;
use std::rc::Rc;

use cranelift_entity::EntityRef;
use quadrille_mir::{Block, Op, Operand};

use super::{Emitter, ZERO};
use crate::Isa;
use crate::fuel::{Bill, Cost, Ledger, Payment, Stretch, TANK, Tariff};

/// The words of a branch.
const BRANCH_WORDS: u64 = 4;
/// No arm that takes less fuel pays for itself.
const LEAST_PAYMENT: u64 = 200;
/// How much fuel a stretch may be charged for arms or rounds that need not run.
const ALLOWANCE: u64 = 2_500;
/// The same where a payment would make a team's barriers check the fuel.
const TEAM_ALLOWANCE: u64 = 20_000;

/// What every path through the code carries along.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Clock {
    pub fuel: Operand,
    /// The number of the team's next meeting.
    pub epoch: Operand,
    /// For the chip's own use in the kernel. Callees do not get it.
    pub own: Operand,
}

impl Clock {
    /// Control words start as zero, which is no epoch.
    pub const START: Self = Self { fuel: TANK, epoch: Operand::Const(1), own: ZERO };

    pub fn words(self) -> [Operand; 3] {
        [self.fuel, self.epoch, self.own]
    }

    /// Takes the clock off the end of a list.
    pub fn take(words: &mut Vec<Operand>) -> Self {
        let [own, epoch, fuel] = [(); 3].map(|()| words.pop().unwrap_or(ZERO));
        Self { fuel, epoch, own }
    }
}

/// How the functions of a program pay.
#[derive(Clone)]
pub struct Terms {
    /// How many payments they have made.
    pub payments: Rc<Cell<u32>>,
    /// The most runners in a team.
    pub team_size: u32,
    pub checks_barriers: bool,
}

/// A function, arm or round that is being emitted.
#[derive(Default)]
struct Account {
    first: usize,
    /// The first block after its last check.
    unchecked_from: usize,
    /// Up to that block, and from there on.
    earlier: Bill,
    bill: Bill,
    /// The fuel in `bill` that is for code that need not run.
    optional: u64,
    payment: Option<Payment>,
}

#[derive(Default)]
pub struct Meter {
    /// Without any, nothing pays.
    pub terms: Option<Terms>,
    pub ledger: Ledger,
    current: Account,
    outer: Vec<Account>,
    is_locked: bool,
}

impl Meter {
    pub fn new(terms: Option<Terms>) -> Self {
        Self { terms, ..Self::default() }
    }

    pub fn count<I: Isa>(&mut self, block: Block, op: &Op<I::Op>, results: usize) {
        let cost = I::cost(op, results, &mut self.is_locked);
        self.charge(block, 1, cost);
    }

    pub fn count_branch(&mut self) {
        self.current.bill.add(Bill::of_words(BRANCH_WORDS, Cost::default()));
    }

    fn charge(&mut self, block: Block, words: u64, cost: Cost) {
        self.ledger.costs[block] = self.ledger.costs[block].plus(cost);
        self.current.bill.add(Bill::of_words(words, cost));
    }

    pub fn open(&mut self, first: Block) {
        let account = Account { first: first.index(), unchecked_from: first.index(), ..Account::default() };
        self.outer.push(std::mem::replace(&mut self.current, account));
    }

    /// Ends the current account ahead of block `end`.
    pub fn close(&mut self, end: usize, times: u64, is_loop: bool, tariff: &Tariff) {
        let (bill, outer) = (self.total(), self.outer.pop().unwrap_or_default());
        let Account { first, payment, .. } = std::mem::replace(&mut self.current, outer);
        let stretch = Stretch { blocks: first..end, times, is_loop, payment };
        self.current.bill.add(bill.closed(&stretch, tariff).0);
        self.ledger.stretches.push(stretch);
    }

    pub fn total(&self) -> Bill {
        let mut total = self.current.earlier;
        total.add(self.current.bill);
        total
    }
}

impl<I: Isa> Emitter<I> {
    /// Counts the data that the last operation moves.
    pub fn charge(&mut self, cost: Cost) {
        self.meter.charge(self.block, 0, cost);
    }

    pub fn charge_call(&mut self, callee: Bill) {
        self.meter.current.bill.add(callee);
    }

    /// The bill of the innermost arm or round so far, or else of the function.
    pub fn bill(&self) -> Bill {
        self.meter.total()
    }

    /// The fuel that the innermost arm or round has used since its last check.
    pub fn unchecked(&self) -> u64 {
        self.meter.current.bill.unchecked(&I::TARIFF)
    }

    /// The same for all the rounds of the innermost loop.
    pub fn unchecked_in(&self, times: u64) -> u64 {
        self.bill()
            .closed(&Stretch { blocks: 0..0, times, is_loop: true, payment: None }, &I::TARIFF)
            .0
            .unchecked(&I::TARIFF)
    }

    fn pay(&mut self, is_whole_group: bool, is_checked: bool) -> Option<Payment> {
        let terms = self.meter.terms.as_ref()?;
        terms.payments.update(|count| count + 1);
        let turns = if is_whole_group { 1 } else { terms.team_size };
        let payment = Payment { number: terms.payments.get(), turns, is_checked };
        self.clock.fuel = self.sub(self.clock.fuel, payment.amount());
        Some(payment)
    }

    /// Ends an arm, or a round that may run `times` or fewer, with a payment if it is too dear to charge in vain.
    pub fn pay_if_dear(&mut self, times: u64, is_whole_group: bool, is_rare: bool) {
        let Meter { terms: Some(terms), current, outer, .. } = &mut self.meter else { return };
        let Some(outer) = outer.last_mut() else { return };
        let allowance = match is_rare {
            _ if !is_whole_group && terms.team_size > 1 && !terms.checks_barriers => TEAM_ALLOWANCE,
            true => 0,
            false => ALLOWANCE,
        };
        let fuel = current.bill.unpaid(&I::TARIFF).saturating_mul(times);
        if fuel < LEAST_PAYMENT || outer.optional.saturating_add(fuel) <= allowance {
            outer.optional += fuel;
        } else {
            self.meter.current.payment = self.pay(is_whole_group, false);
        }
    }

    /// Ends a round with a payment, which the caller must check.
    pub fn pay_round(&mut self, is_whole_group: bool) {
        self.meter.current.payment = self.pay(is_whole_group, true);
    }

    /// Pays for the innermost arm or round so far. The caller must check at once, which ends the block.
    pub fn pay_so_far(&mut self, is_whole_group: bool) {
        let (payment, end) = (self.pay(is_whole_group, true), self.block.index() + 1);
        let account = &mut self.meter.current;
        let blocks = std::mem::replace(&mut account.unchecked_from, end)..end;
        let stretch = Stretch { blocks, times: 1, is_loop: false, payment };
        account.earlier.add(std::mem::take(&mut account.bill).closed(&stretch, &I::TARIFF).0);
        account.optional = 0;
        self.meter.ledger.stretches.push(stretch);
    }
}
