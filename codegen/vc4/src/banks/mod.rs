//! Chooses a bank for every value, since regalloc2 has no way to say that two operands need different ones.
//!
//! Accumulators go to the webs that gain most for the time they hold one. The other webs are two-coloured so that
//! what is read together, or written together, is in different files. Copies then repair the clashes that remain.

mod accumulators;
mod repair;
mod tight;
mod wishes;

use quadrille_regalloc::liveness::{LiveIn, Liveness, Span, covers, merge, slice, slice_mut, within};
use quadrille_regalloc::webs::{self, Webs};

use crate::lir::{Function, Kind};
use crate::mir::Reg;
use crate::registers::{ACCUMULATORS, Bank, Budget, MIN_WINDOW, Register, SLACK};
use accumulators::Accumulators;
use wishes::Wishes;

const IMPROVEMENT_PASSES: usize = 2;
const MAX_ATTEMPTS: u32 = 3;
/// A file with fewer free registers than this is chosen only if the other is fuller.
const HEADROOM: i32 = 3;
/// regalloc2 is slow, so it gets only a main function, with no more instructions than this.
const LONG_FUNCTION: usize = 150;

pub struct Banks {
    /// For each value.
    pub of: Vec<Bank>,
    /// For each value, its register within the bank, where the bank is too small or too full to leave that open.
    pub fixed: Vec<Option<u8>>,
    /// For each call in order, the registers that it overwrites although they are live, each with a temporary to keep it
    /// in.
    pub shelters: Vec<Vec<(Register, Reg)>>,
    /// How many file registers regalloc2 gets.
    pub window: u32,
    /// Present if registers are fixed in both files.
    pub live_in: Option<LiveIn>,
}

/// How many registers of each file are taken at each position.
#[derive(Clone)]
struct Occupancy {
    taken: [Vec<u8>; 2],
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

#[derive(Clone)]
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
    accumulators: Accumulators,
}

/// With `narrow`, the function takes no more of its budget than it needs.
pub fn choose_banks(function: &mut Function, budget: &Budget, narrow: bool) -> Banks {
    let liveness = Liveness::of_values(function);
    let mut window = budget.registers;
    if narrow {
        let needed = budget.pressure(function, &liveness.live_in).into_iter().max().unwrap_or(0) + SLACK;
        window = window.min(needed.max(budget.widest_call(function)).max(MIN_WINDOW).next_multiple_of(2));
    }
    let mut occupancy = Occupancy { taken: std::array::from_fn(|_| vec![0; liveness.positions() + 1]), window };
    let mut calls = Vec::new();
    // The running total of the weights of all positions.
    let mut elapsed = Vec::with_capacity(liveness.positions() + 2);
    elapsed.push(0.0f64);
    for (block, &start) in function.blocks.iter().zip(&liveness.starts) {
        let weight = block.weight;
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

    // A web that fits neither file along all its length is taken apart, and the choice is made again.
    let mut ties = webs::ties(function);
    let all_ties = ties.clone();
    let mut attempts = 0;
    let chooser = loop {
        let mut webs = Webs::joining(function, webs::copied(&liveness.spans), ties.iter().copied());
        let mut wishes = Wishes::new(function, &webs, &all_ties);
        make_room_for_copies(function, &mut webs, &mut wishes);
        let (banks, accumulators) =
            (vec![None; function.regs.len()], Accumulators::new(function.regs.len(), elapsed.len()));
        let mut chooser =
            Chooser { webs, wishes, occupancy: occupancy.clone(), calls: calls.clone(), banks, accumulators };
        chooser.give_accumulators(function, &elapsed);
        let misfits = chooser.colour_files();
        let count = ties.len();
        ties.retain(|tie| !misfits[chooser.webs.of(tie.1)] || !misfits[chooser.webs.of(tie.2)]);
        attempts += 1;
        if ties.len() == count || attempts == MAX_ATTEMPTS {
            break chooser;
        }
    };
    let is_tight = |&file: &Bank| {
        let peak = chooser.occupancy.taken[file as usize].iter().copied().max().unwrap_or(0);
        4 * u32::from(peak) > 3 * file.share(window)
    };
    let is_fixed = narrow || liveness.positions() > 2 * LONG_FUNCTION || [Bank::A, Bank::B].iter().any(is_tight);
    let mut banks = repair::repair(function, chooser);
    if is_fixed {
        tight::fix_registers(function, &mut banks, budget, liveness.live_in);
    }
    banks
}

/// A conditional write or a block parameter that starts from a copy needs its register while the inputs are still read.
fn make_room_for_copies(function: &Function, webs: &mut Webs, wishes: &mut Wishes) {
    let insts = function.blocks.iter().flat_map(|block| block.insts.iter().map(move |inst| (block, inst)));
    for (at, (block, inst)) in (0..).step_by(2).zip(insts) {
        let params = if inst.kind == Kind::Jump { &function.blocks[block.succs[0]].params[..] } else { &[] };
        for (from, &to) in inst.old().zip(inst.defs.first()).into_iter().chain(inst.uses().zip(params)) {
            let web = webs.of(to);
            if webs.of(from) == web {
                continue;
            }
            if covers(&webs.spans[web], at) || covers(&webs.spans[web], at + 1) {
                wishes.of[web].accumulator = 0.0;
            } else {
                merge(&mut webs.spans[web], std::slice::from_ref(&(at..at + 2)));
            }
        }
    }
}

impl Chooser {
    fn calls_within<'a>(&'a self, spans: &'a [Span]) -> impl Iterator<Item = &'a Call> {
        within(&self.calls, spans, |call| call.position)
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

    /// Returns, for each web, whether neither file had room for it.
    fn colour_files(&mut self) -> Vec<bool> {
        let mut misfits = vec![false; self.banks.len()];
        let mut order: Vec<usize> = (0..self.banks.len()).filter(|&web| self.banks[web].is_none()).collect();
        order.retain(|&web| !self.webs.spans[web].is_empty());
        order.sort_by_cached_key(|&web| self.webs.spans[web][0].start);
        for &web in &order {
            let (spans, costs) = (&self.webs.spans[web], self.file_costs(web));
            let rooms = [Bank::A, Bank::B].map(|file| self.occupancy.room(file, spans));
            let merit = |file: usize| (rooms[file].min(HEADROOM), -costs[file], rooms[file]);
            let file = if merit(1) > merit(0) { Bank::B } else { Bank::A };
            misfits[web] = rooms[file as usize] < 1;
            self.banks[web] = Some(file);
            self.occupancy.add(file, spans, 1);
        }
        for &web in order.iter().cycle().take(IMPROVEMENT_PASSES * order.len()) {
            let (spans, costs) = (&self.webs.spans[web], self.file_costs(web));
            let Some(file) = self.banks[web] else { continue };
            let other = file.other_file();
            if costs[other as usize] < costs[file as usize] && self.occupancy.room(other, spans) >= HEADROOM {
                self.occupancy.add(file, spans, -1);
                self.occupancy.add(other, spans, 1);
                self.banks[web] = Some(other);
            }
        }
        misfits
    }
}
