//! Chooses a bank for every value, since regalloc2 has no way to say that two operands need different ones.
//!
//! Accumulators go to the webs that gain most for the time they hold one. The other webs are two-coloured so that
//! what is read together, or written together, is in different files. Copies then repair the clashes that remain.

mod repair;
mod wishes;

use crate::lir::Function;
use crate::liveness::{Liveness, Span, slice, slice_mut};
use crate::mir::Reg;
use crate::registers::{ACCUMULATORS, Bank, Budget, MIN_WINDOW, Register, SLACK};
use crate::webs::Webs;
use wishes::Wishes;

/// A web of more positions than this is long. Few of those get accumulators, and only if much used.
const LONG: usize = 96;
const LONG_ACCUMULATORS: u8 = 2;
const LONG_DENSITY: f32 = 0.03;
const IMPROVEMENT_PASSES: usize = 2;

pub struct Banks {
    /// For each value.
    pub of: Vec<Bank>,
    /// For each call in order, a temporary for each accumulator that is live across it.
    pub shelters: Vec<Vec<Reg>>,
    /// How many file registers regalloc2 gets.
    pub window: u32,
}

/// How many registers of each bank are taken at each position.
struct Occupancy {
    taken: [Vec<u8>; 3],
    window: u32,
}

fn peak(taken: &[u8], spans: &[Span]) -> u8 {
    spans.iter().map(|span| slice(taken, span).iter().fold(0, |peak, &count| peak.max(count))).max().unwrap_or(0)
}

fn add(taken: &mut [u8], spans: &[Span], change: i8) {
    for span in spans {
        slice_mut(taken, span).iter_mut().for_each(|count| *count = count.wrapping_add_signed(change));
    }
}

impl Occupancy {
    /// How many registers of `bank` are free all along `spans`.
    fn room(&self, bank: Bank, spans: &[Span]) -> i32 {
        bank.share(self.window) as i32 - i32::from(peak(&self.taken[bank as usize], spans))
    }

    fn add(&mut self, bank: Bank, spans: &[Span], change: i8) {
        add(&mut self.taken[bank as usize], spans, change);
    }
}

struct Call {
    /// The position that values live across it cover.
    position: u32,
    weight: f32,
    /// There are registers to keep accumulators in meanwhile.
    has_room: bool,
}

struct Chooser {
    webs: Webs,
    wishes: Wishes,
    occupancy: Occupancy,
    calls: Vec<Call>,
    /// For each web.
    banks: Vec<Option<Bank>>,
}

/// With `narrow`, the function takes no more of its budget than it needs.
pub fn choose_banks(function: &mut Function, budget: &Budget, narrow: bool) -> Banks {
    let liveness = Liveness::of_values(function);
    let mut window = budget.registers;
    if narrow {
        let needed = budget.pressure(function, &liveness).into_iter().max().unwrap_or(0) + SLACK;
        window = window.min(needed.max(budget.widest_call(function)).max(MIN_WINDOW).next_multiple_of(2));
    }
    let mut occupancy = Occupancy { taken: std::array::from_fn(|_| vec![0; liveness.positions() + 1]), window };
    let mut calls = Vec::new();
    // The running total of the weights of all positions.
    let mut elapsed = vec![0.0f64];
    for (block, &start) in function.blocks.iter().zip(&liveness.starts) {
        let weight = block.weight();
        for (position, inst) in (start + 1..).step_by(2).zip(&block.insts).filter(|(_, inst)| inst.is_call()) {
            let clobbered = budget.clobbered_by(inst);
            for register in (0..window).map(Register::numbered).filter(|register| clobbered & register.bit() != 0) {
                occupancy.taken[register.bank as usize][position as usize] += 1;
            }
            let has_room = u64::BITS - clobbered.leading_zeros() + 2 * u32::from(ACCUMULATORS) <= window;
            calls.push(Call { position, weight, has_room });
        }
        (0..2 * block.insts.len()).for_each(|_| elapsed.push(elapsed[elapsed.len() - 1] + f64::from(weight) / 2.0));
    }
    elapsed.push(elapsed[elapsed.len() - 1]);

    let webs = Webs::new(function, liveness.spans);
    let wishes = Wishes::new(function, &webs);
    let mut chooser = Chooser { webs, wishes, occupancy, calls, banks: vec![None; function.regs.len()] };
    chooser.give_accumulators(function, &elapsed);
    chooser.colour_files();
    repair::repair(function, chooser)
}

impl Chooser {
    fn calls_within<'a>(&'a self, spans: &'a [Span]) -> impl Iterator<Item = &'a Call> {
        spans.iter().flat_map(|span| {
            let first = self.calls.partition_point(|call| call.position < span.start);
            self.calls[first..].iter().take_while(|call| call.position < span.end)
        })
    }

    /// What an accumulator gains for each instruction that `web` would hold it, if it may have one.
    fn density(&self, web: usize, elapsed: &[f64]) -> Option<f32> {
        let spans = &self.webs.spans[web];
        let mut gain = self.wishes.of[web].accumulator;
        for call in self.calls_within(spans) {
            gain -= 2.0 * call.weight;
            (call.has_room && gain > 0.0).then_some(())?;
        }
        let held: f64 = spans.iter().map(|span| elapsed[span.end as usize] - elapsed[span.start as usize]).sum();
        (gain > 0.0).then(|| gain / held as f32)
    }

    fn give_accumulators(&mut self, function: &Function, elapsed: &[f64]) {
        let mut ranked: Vec<(usize, f32)> =
            (0..self.banks.len()).filter_map(|web| Some((web, self.density(web, elapsed)?))).collect();
        // Positive floats sort as their bits do.
        ranked
            .sort_by_key(|&(web, density)| std::cmp::Reverse((self.wishes.of[web].heat.to_bits(), density.to_bits())));
        let mut long = vec![0u8; elapsed.len()];
        let mut offer = |chooser: &mut Chooser, (web, density): (usize, f32), spare: i32| {
            let spans = &chooser.webs.spans[web];
            let is_long = spans.iter().map(|span| span.len()).sum::<usize>() > LONG;
            if is_long && (spare > 0 || density < LONG_DENSITY || peak(&long, spans) >= LONG_ACCUMULATORS) {
                return;
            }
            if chooser.banks[web].is_none() && chooser.occupancy.room(Bank::Accumulator, spans) > spare {
                chooser.banks[web] = Some(Bank::Accumulator);
                chooser.occupancy.add(Bank::Accumulator, spans, 1);
                add(&mut long, spans, i8::from(is_long));
            }
        };

        // A rotation must have an accumulator: its input's own, or one that is kept free for a copy.
        for &candidate in &ranked {
            if self.wishes.of[candidate.0].rotated {
                offer(self, candidate, 1);
            }
        }
        for (i, inst) in function.insts().enumerate().filter(|(_, inst)| inst.rotates()) {
            if inst.srcs[0].reg().is_none_or(|reg| self.banks[self.webs.of(reg)].is_none()) {
                self.occupancy.taken[Bank::Accumulator as usize][2 * i] += 1;
            }
        }
        ranked.iter().for_each(|&candidate| offer(self, candidate, 0));
    }

    /// The cost of each file for `web`, given the choices so far.
    fn file_costs(&self, web: usize) -> [f32; 2] {
        let mut costs = self.wishes.of[web].files;
        for (other, cost) in self.wishes.clashes(web) {
            match self.banks[other] {
                Some(Bank::Accumulator) => {}
                Some(file) => costs[file as usize] += cost,
                None => {
                    let [a, b] = self.wishes.of[other].files;
                    costs[usize::from(a > b)] += cost.min((a - b).abs()) / 2.0;
                }
            }
        }
        costs
    }

    fn colour_files(&mut self) {
        let mut order: Vec<usize> = (0..self.banks.len()).filter(|&web| self.banks[web].is_none()).collect();
        order.retain(|&web| !self.webs.spans[web].is_empty());
        order.sort_by_key(|&web| self.webs.spans[web][0].start);
        for &web in &order {
            let (spans, costs) = (&self.webs.spans[web], self.file_costs(web));
            let rooms = [Bank::A, Bank::B].map(|file| self.occupancy.room(file, spans));
            let merit = |file: usize| (rooms[file].min(2), -costs[file], rooms[file]);
            let file = if merit(1) > merit(0) { Bank::B } else { Bank::A };
            self.banks[web] = Some(file);
            self.occupancy.add(file, spans, 1);
        }
        for &web in order.iter().cycle().take(IMPROVEMENT_PASSES * order.len()) {
            let (spans, costs) = (&self.webs.spans[web], self.file_costs(web));
            let Some(file) = self.banks[web] else { continue };
            let other = file.other_file();
            if costs[other as usize] < costs[file as usize] && self.occupancy.room(other, spans) > 1 {
                self.occupancy.add(file, spans, -1);
                self.occupancy.add(other, spans, 1);
                self.banks[web] = Some(other);
            }
        }
    }
}
