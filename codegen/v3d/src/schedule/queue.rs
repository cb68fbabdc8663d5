//! The thread's lookups, as the scheduler follows them.

use std::collections::VecDeque;

use quadrille_qpu_asm::v3d::Magic;
use quadrille_qpu_asm::v3d::tmu::{Access, Lookup};

use crate::Uniform;
use crate::op::{Op, Place};

/// Words after which a lookup is taken to be done without a thread switch: about what a line from the DRAM takes.
const LATENCY: u32 = 40;

#[derive(Default)]
pub struct Queue {
    capacity: usize,
    /// The nodes that take the outstanding results, each with the word from which it would not stall.
    results: VecDeque<(u32, u32)>,
    /// The word that last took a result. Its own lookup cannot have that place yet.
    popped_in: Option<u32>,
    /// The word from which `tmuwt` would not stall.
    stores_done: u32,
    /// The operation that queued configuration bytes, and how many of them are used.
    config: Option<(u32, usize)>,
}

impl Queue {
    pub fn new(capacity: usize) -> Queue {
        Queue { capacity, ..Queue::default() }
    }

    /// For a region's start, where nothing is outstanding.
    pub fn reset(&mut self) {
        (self.popped_in, self.stores_done, self.config) = (None, 0, None);
    }

    pub fn has_room(&self, lookup: Lookup, now: u32) -> bool {
        let words = lookup.result_words();
        words == 0 || self.results.len() + usize::from(self.popped_in == Some(now)) + words <= self.capacity
    }

    /// The node that takes the oldest result, and whether that has arrived.
    pub fn head(&self, now: u32) -> Option<(u32, bool)> {
        self.results.front().map(|&(node, arrival)| (node, arrival <= now))
    }

    pub fn are_stores_done(&self, now: u32) -> bool {
        self.stores_done <= now
    }

    /// Makes the write of an address bring configuration bytes, if it needs one and none is queued.
    pub fn configure(&self, op: &mut Op) {
        if self.config.is_none() && op.lookup.is_some_and(|(lookup, _)| lookup.encode() != Lookup::PLAIN) {
            op.dest = Place::Unit(Magic::TmuAU);
            op.uniform = Some(Uniform::Const(u32::from_le_bytes([Lookup::PLAIN; 4])));
        }
    }

    /// Notes that `node` starts its lookup in word `now`. The nodes after it take the results.
    pub fn issue(&mut self, node: u32, lookup: Lookup, now: u32, ops: &mut [Op]) {
        let config = self.config.take().or(ops[node as usize].uniform.map(|_| (node, 0)));
        if let Some((holder, used)) = config
            && let Some(Uniform::Const(word)) = &mut ops[holder as usize].uniform
        {
            let mut bytes = word.to_le_bytes();
            bytes[used] = lookup.encode();
            *word = u32::from_le_bytes(bytes);
            self.config = Some((holder, used + 1)).filter(|_| used + 1 < bytes.len());
        }
        // An atomic's result only ever comes with a switch, which lets the thread run that it may be waiting for.
        let done = if matches!(lookup.access, Access::Load | Access::Store) { now + LATENCY } else { u32::MAX };
        self.stores_done = if lookup.access == Access::Store { done } else { self.stores_done };
        self.results.extend((node + 1..).take(lookup.result_words()).map(|result| (result, done)));
    }

    pub fn pop(&mut self, now: u32) {
        self.results.pop_front();
        self.popped_in = Some(now);
    }

    pub fn await_stores(&mut self) {
        self.stores_done = 0;
    }

    /// A thread that switches gets the QPU back when all its lookups are done.
    pub fn switch(&mut self) {
        self.results.iter_mut().for_each(|result| result.1 = 0);
        (self.stores_done, self.config) = (0, None);
    }
}
