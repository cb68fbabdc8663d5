//! Chooses the webs that get an accumulator, and which one each gets.

use std::cmp::Reverse;

use quadrille_regalloc::liveness::{Span, slice, slice_mut};

use super::{Chooser, add, peak};
use crate::lir::{Function, Needs};
use crate::registers::{ACCUMULATORS, Bank};

/// A web of more positions than this is long. Few of those get accumulators, and only if much used.
const LONG: usize = 96;
const LONG_ACCUMULATORS: u8 = 2;
const LONG_DENSITY: f32 = 0.03;
/// How many positions either side are looked at to find the accumulator that has been idle longest.
const IDLE_REACH: usize = 12;
/// The words that keep an accumulator in a file during a call.
const SHELTER_COST: f32 = 2.0;

pub struct Accumulators {
    /// For each web.
    pub of: Vec<Option<u8>>,
    /// At each position, a bit for each accumulator in use.
    busy: Vec<u8>,
}

impl Accumulators {
    pub fn new(webs: usize, positions: usize) -> Accumulators {
        Accumulators { of: vec![None; webs], busy: vec![0; positions] }
    }

    pub fn busy_at(&self, position: u32) -> impl Iterator<Item = u8> + use<> {
        let busy = self.busy[position as usize];
        (0..ACCUMULATORS).filter(move |number| busy >> number & 1 != 0)
    }

    fn busy_in(&self, spans: &[Span]) -> u8 {
        spans.iter().map(|span| slice(&self.busy, span).iter().fold(0, |all, busy| all | busy)).fold(0, |a, b| a | b)
    }

    /// Takes accumulator `number` along `spans`, if it is free.
    pub fn take(&mut self, number: u8, spans: &[Span]) -> bool {
        let free = self.busy_in(spans) >> number & 1 == 0;
        for span in spans.iter().filter(|_| free) {
            slice_mut(&mut self.busy, span).iter_mut().for_each(|busy| *busy |= 1 << number);
        }
        free
    }

    /// Takes the free accumulator that has been idle longest, which leaves the scheduler most freedom.
    pub fn take_any(&mut self, spans: &[Span]) -> Option<u8> {
        let busy = self.busy_in(spans);
        let before = &self.busy[..spans[0].start as usize];
        let idle =
            |number: u8| before.iter().rev().take(IDLE_REACH).take_while(|&&busy| busy >> number & 1 == 0).count();
        let number =
            (0..ACCUMULATORS).filter(|number| busy >> number & 1 == 0).min_by_key(|&number| Reverse(idle(number)))?;
        self.take(number, spans).then_some(number)
    }
}

fn is_long(spans: &[Span]) -> bool {
    spans.iter().map(|span| span.len()).sum::<usize>() > LONG
}

impl Chooser {
    /// What an accumulator gains for each instruction that `web` would hold it, if it may have one.
    fn density(&self, web: usize, elapsed: &[f64]) -> Option<f32> {
        let spans = &self.webs.spans[web];
        let mut gain = self.wishes.of[web].accumulator;
        for call in self.calls_within(spans) {
            gain -= SHELTER_COST * call.weight;
            (call.has_room && gain > 0.0).then_some(())?;
        }
        let held: f64 = spans.iter().map(|span| elapsed[span.end as usize] - elapsed[span.start as usize]).sum();
        (gain > 0.0).then(|| gain / held as f32).filter(|&density| density >= LONG_DENSITY || !is_long(spans))
    }

    /// Picks webs, best first, so that no more are live at once than there are accumulators.
    fn select(&self, function: &Function, elapsed: &[f64]) -> Vec<usize> {
        let rank = |web: usize| {
            // Positive floats sort as their bits do.
            let (heat, density) = (self.wishes.of[web].heat.to_bits(), self.density(web, elapsed)?.to_bits());
            Some((Reverse(u64::from(heat) << 32 | u64::from(density)), web))
        };
        let mut ranked = Vec::with_capacity(self.banks.len());
        ranked.extend((0..self.banks.len()).filter(|&web| self.wishes.of[web].accumulator > 0.0).filter_map(rank));
        ranked.sort_unstable();
        let (mut taken, mut long) = (vec![0u8; elapsed.len()], vec![0u8; elapsed.len()]);
        let mut chosen = vec![false; self.banks.len()];

        // A rotation must have an accumulator: its input's own, or one that is kept free for a copy.
        for &(_, web) in ranked.iter().filter(|&&(_, web)| self.wishes.of[web].rotated) {
            let spans = &self.webs.spans[web];
            chosen[web] = !is_long(spans) && peak(&taken, spans) < ACCUMULATORS - 1;
            add(&mut taken, spans, chosen[web].into());
        }
        for (i, inst) in function.insts().enumerate().filter(|(_, inst)| inst.rotates()) {
            taken[2 * i] += u8::from(inst.srcs[0].reg().is_none_or(|reg| !chosen[self.webs.of(reg)]));
        }
        for &(_, web) in &ranked {
            let spans = &self.webs.spans[web];
            let crowds = is_long(spans) && peak(&long, spans) >= LONG_ACCUMULATORS;
            if !chosen[web] && !crowds && peak(&taken, spans) < ACCUMULATORS {
                chosen[web] = true;
                add(&mut taken, spans, 1);
                add(&mut long, spans, is_long(spans).into());
            }
        }
        (0..chosen.len()).filter(|&web| chosen[web]).collect()
    }

    /// In order of position this always succeeds, but for webs with holes. One that fails goes to a file.
    pub(super) fn give_accumulators(&mut self, function: &Function, elapsed: &[f64]) {
        let mut chosen = self.select(function, elapsed);
        chosen.sort_by_cached_key(|&web| self.webs.spans[web][0].start);
        for web in chosen {
            self.accumulators.of[web] = self.accumulators.take_any(&self.webs.spans[web]);
            self.banks[web] = self.accumulators.of[web].map(|_| Bank::Accumulator);
        }
    }
}
