//! The list scheduler: fills one word at a time with the best nodes that fit.
//!
//! Lookups go out as soon as the queue has room. A thread switch comes only when nothing else can run, so it covers
//! as many as may be, and the work on one batch overlaps the wait for the next. If even that would not help, the first
//! node in source order is forced in, which [`Room`] keeps possible.

use cranelift_entity::{EntityRef, SecondaryMap};
use quadrille_qpu_asm::BRANCH_DELAY_SLOTS;
use quadrille_qpu_asm::v3d::{self, Cond, Flags, Magic, Threads};

use super::graph::{Graph, NONE, Node, continues};
use super::queue::Queue;
use super::room::Room;
use super::words::{Misfit, Words};
use crate::Uniform;
use crate::mir::Reg;
use crate::op::{Op, Place, Work};
use crate::pairing::{Pairing, Unit};

/// How far past the first unplaced node another may be.
const WINDOW: usize = 384;
/// How many nodes may fail to fit a word before it is closed.
const ATTEMPTS: u32 = 6;
/// How many results of lazy nodes may be waiting for their first reader.
const MOST_UNREAD: usize = 2;
/// After this many words that only prepare for nodes, one is forced in.
const PATIENCE: u32 = 3;

/// What the word that is being filled has taken.
#[derive(Default)]
struct Filling {
    /// By [`Unit`].
    units: [u32; 4],
    failures: u32,
    /// Nodes from here on have been found to lack a register.
    wall: Option<u32>,
    has_prepared: bool,
    wish: Option<(Misfit, u32)>,
}

pub struct Scheduler<'a> {
    pub graph: Graph,
    pub words: Words<'a>,
    room: Room,
    queue: Queue,
    /// Registers that other nodes leave for the results of lookups.
    reserve: u32,
    /// The nodes that wait for no other, best first. Results wait in the queue instead.
    ready: Vec<u32>,
    /// Nodes from here on have not been looked at.
    admitted: usize,
    /// For each node, the last round of filling that tried it.
    tried: Vec<u32>,
    round: u32,
    /// For each node, whether its result has its register already.
    is_reserved: Vec<bool>,
    /// The lookups with results that are not placed yet, last first.
    requests: Vec<u32>,
    /// The next node of the lookup, and of the product, that has been started.
    sequences: [Option<u32>; 2],
    /// The results of lazy nodes that nothing has read.
    unread: Vec<Reg>,
    /// How many pushes the earlier words have, and how many this one has too.
    generation: u32,
    pushes: u32,
    /// The nodes that are not placed yet, by [`Unit`].
    left: [u32; 4],
    /// A `tmuwt` is ready but for stores that are not done.
    awaits_stores: bool,
    /// The second stream has been moved since the last thread switch, and not read.
    is_seeking: bool,
    filling: Filling,
}

/// The sequence that an operation is part of or cannot interrupt.
fn sequence(op: &Op) -> Option<usize> {
    use v3d::Op::{MulTop, TmuWt, UMul24};
    let uses_tmu = matches!(op.dest, Place::Unit(Magic::TmuD | Magic::TmuA)) || op.work == Work::Alu(TmuWt);
    if uses_tmu { Some(0) } else { matches!(op.work, Work::Alu(MulTop | UMul24)).then_some(1) }
}

fn insert(ready: &mut Vec<u32>, node: u32, nodes: &[Node]) {
    let key = |node: u32| (nodes[node as usize].rank, node);
    ready.insert(ready.partition_point(|&other| key(other) < key(node)), node);
}

impl<'a> Scheduler<'a> {
    pub fn new(pairing: &'a mut Pairing, constants: &'a SecondaryMap<Reg, Option<Uniform>>, threads: Threads) -> Self {
        Scheduler {
            graph: Graph::default(),
            words: Words::new(pairing, constants),
            room: Room::default(),
            queue: Queue::new(threads.tmu_words()),
            reserve: threads.tmu_words() as u32,
            ready: Vec::new(),
            admitted: 0,
            tried: Vec::new(),
            round: 0,
            is_reserved: Vec::new(),
            requests: Vec::new(),
            sequences: [None; 2],
            unread: Vec::new(),
            generation: 0,
            pushes: 0,
            left: [0; 4],
            awaits_stores: false,
            is_seeking: false,
            filling: Filling::default(),
        }
    }

    /// Places the graph's nodes, with at most `limit` values live. At the end `live_out` are.
    pub fn run(&mut self, live_out: u32, limit: u32, starts_loop: bool, branches: bool) {
        let count = self.graph.nodes.len();
        self.room.reset(&self.graph, live_out, limit);
        self.room.give_up(self.words.reset(self.room.spare()));
        self.queue.reset();
        self.unread.clear();
        self.tried.resize(count, 0);
        self.is_reserved.clear();
        self.is_reserved.resize(count, false);
        let has_results = |&node: &u32| self.op(node).lookup.is_some_and(|(lookup, _)| lookup.result_words() > 0);
        self.requests = (0..count as u32).rev().filter(has_results).collect();
        (self.admitted, self.generation, self.pushes, self.left) = (0, 0, 0, self.graph.unit_counts());
        let mut idle_words = 0;
        while self.room.frontier < count {
            self.admit();
            let before = self.left;
            self.next_word();
            let is_late = before.iter().sum::<u32>() <= 2 * BRANCH_DELAY_SLOTS as u32;
            let first = if branches && starts_loop { BRANCH_DELAY_SLOTS as u32 } else { 0 };
            self.words.undelayed =
                first..self.words.undelayed.end.min(if branches && is_late { self.words.now() } else { NONE });
            self.fill(false);
            if self.words.is_word_empty() {
                self.fill(true);
            }
            idle_words = if self.left == before { idle_words + 1 } else { 0 };
            if self.words.is_word_empty() || idle_words > PATIENCE {
                self.unblock();
            }
        }
        self.words.flush(&mut self.graph);
    }

    fn op(&self, node: u32) -> &Op {
        &self.words.ops[node as usize]
    }

    fn admit(&mut self) {
        let end = self.graph.nodes.len().min(self.room.frontier + WINDOW);
        for node in self.admitted as u32..end as u32 {
            if self.graph.nodes[node as usize].pending == 0
                && self.op(node).work != Work::Result
                && !self.words.is_placed(node)
            {
                insert(&mut self.ready, node, &self.graph.nodes);
            }
        }
        self.admitted = end;
    }

    fn next_word(&mut self) {
        self.words.next_word();
        (self.generation, self.filling, self.awaits_stores) = (self.pushes, Filling::default(), false);
    }

    /// Adds to the word whatever fits. With `may_stall`, latencies do not count.
    fn fill(&mut self, may_stall: bool) {
        let now = self.words.now();
        self.round += 1;
        self.filling.failures = 0;
        if let Some((result, true)) = self.queue.head(now)
            && self.graph.nodes[result as usize].pending == 0
            && self.graph.nodes[result as usize].earliest <= now
            && self.has_registers(result)
        {
            _ = self.attempt(result, may_stall);
        }
        // An operation that either ALU can do leaves the busier one to others, if there are any.
        for is_last_pass in [false, true] {
            let mut next = 0;
            while self.filling.failures < ATTEMPTS
                && let Some(&node) = self.ready.get(next)
            {
                next += 1;
                let Node { unit, earliest, unstalled, .. } = self.graph.nodes[node as usize];
                let is_due = now >= if may_stall { earliest } else { unstalled };
                if !is_due || !self.has_unit(unit, is_last_pass) || self.tried[node as usize] == self.round {
                    continue;
                }
                self.tried[node as usize] = self.round;
                if !self.is_eligible(node) {
                    continue;
                }
                match self.attempt(node, may_stall) {
                    Ok(()) => next = 0,
                    Err(misfit) => self.note(misfit, node),
                }
            }
            if self.left[Unit::Either as usize] == 0 {
                break;
            }
        }
        if let Some((wish, origin)) = self.filling.wish.take() {
            self.words.prepare(&mut self.graph, &wish, origin);
        }
    }

    fn note(&mut self, misfit: Misfit, node: u32) {
        let origin = self.op(node).origin;
        self.filling.failures += 1;
        match misfit {
            // No other signal would fit either.
            Misfit::Clash if self.graph.nodes[node as usize].unit == Unit::Signal => {
                self.filling.units[Unit::Signal as usize] += 1
            }
            Misfit::Needs(..) if !self.filling.has_prepared => {
                self.filling.has_prepared = self.words.prepare(&mut self.graph, &misfit, origin);
            }
            Misfit::Wishes(_) if self.filling.wish.is_none() => self.filling.wish = Some((misfit, origin)),
            _ => {}
        }
    }

    fn has_unit(&self, unit: Unit, is_last_pass: bool) -> bool {
        let [add, mul, either, signals] = self.filling.units;
        let [adds_left, muls_left, ..] = self.left;
        match unit {
            Unit::Signal => signals == 0,
            _ if add + mul + either == 2 => false,
            Unit::Add => add == 0,
            Unit::Mul => mul == 0,
            Unit::Either => is_last_pass || either + if adds_left >= muls_left { mul } else { add } == 0,
        }
    }

    fn is_eligible(&mut self, node: u32) -> bool {
        let (op, now) = (self.op(node), self.words.now());
        if let Some(next) = sequence(op).and_then(|sequence| self.sequences[sequence]) {
            return next == node;
        }
        let Node { last, is_lazy, .. } = self.graph.nodes[node as usize];
        if op.work == Work::Alu(v3d::Op::TmuWt) && !self.queue.are_stores_done(now) {
            self.awaits_stores = true;
            return false;
        }
        if op.work == Work::Stream && self.is_seeking && matches!(self.queue.head(now), Some((_, false))) {
            // The switch that is due covers the stream's fetch too.
            return false;
        }
        if is_lazy && node as usize != self.room.frontier {
            let could_follow =
                |to: u32| self.graph.nodes[to as usize].pending_eager == 0 && !self.graph.nodes[to as usize].is_lazy;
            let is_wanted = op.opcode().is_none() || self.graph.succs(node).any(|edge| could_follow(edge.to));
            let is_free = op.dest.value().is_none_or(|value| self.graph.values[value.index()].readers == 0);
            let displaces = op.work == Work::Broadcast && self.words.is_broadcast_taken();
            if displaces || !is_free && (!is_wanted || self.unread.len() >= MOST_UNREAD) {
                return false;
            }
        }
        match self.op(last).lookup {
            Some((lookup, _)) => {
                let words = lookup.result_words() as u32;
                // One that overtakes another must be popped first, and so needs its registers now.
                let is_in_turn = words == 0 || self.requests.last() == Some(&last);
                self.queue.has_room(lookup, now) && (is_in_turn || self.room.has(words, last + words))
            }
            None => self.has_registers(last),
        }
    }

    /// Whether the result of `node` can be live from now on.
    fn has_registers(&mut self, node: u32) -> bool {
        let op = self.op(node);
        let dies =
            |value: Reg| self.graph.values[value.index()].readers == 1 && !self.graph.values[value.index()].is_live_out;
        if op.dest.value().is_none()
            || self.is_reserved[node as usize]
            || node as usize == self.room.frontier
            || op.values().any(dies)
        {
            return true;
        }
        if op.work == Work::Result {
            return self.room.has(1, node);
        }
        let expects_results = !self.requests.is_empty() || self.queue.head(0).is_some();
        let reserve = if expects_results && self.graph.nodes[node as usize].rank >= 0 { self.reserve / 2 } else { 0 };
        let has_room =
            self.filling.wall.is_none_or(|wall| node < wall || reserve == 0) && self.room.has(1 + reserve, node);
        if !has_room {
            self.filling.wall = Some(self.filling.wall.map_or(node, |wall| wall.min(node)));
        }
        has_room
    }

    /// Gets past a word in which nothing fits.
    fn unblock(&mut self) {
        let (now, frontier) = (self.words.now(), self.room.frontier as u32);
        let started = self.sequences[1].or(self.sequences[0]);
        let head = self.queue.head(now);
        if started.is_none() && (self.awaits_stores || matches!(head, Some((_, false)))) {
            self.words.switch(&mut self.graph);
            self.is_seeking = false;
            return self.queue.switch();
        }
        let lookup = self.op(self.graph.nodes[frontier as usize].last).lookup;
        let needs_pop = self.op(frontier).work == Work::Result
            || lookup.is_some_and(|(lookup, _)| !self.queue.has_room(lookup, now + 1));
        let node = started.or(head.filter(|_| needs_pop).map(|(result, _)| result)).unwrap_or(frontier);
        self.next_word();
        while let Err(misfit) = self.attempt(node, true) {
            let origin = self.op(node).origin;
            let is_progress = self.words.prepare(&mut self.graph, &misfit, origin) || !self.words.is_word_empty();
            assert!(is_progress, "{:?} fits an empty word", self.op(node));
            self.next_word();
        }
        self.fill(false);
    }

    fn attempt(&mut self, node: u32, may_stall: bool) -> Result<(), Misfit> {
        let source = *self.op(node);
        let mut op = source;
        if let Flags::If(cond) = op.flags
            && op.generation != self.generation
        {
            op.flags = Flags::If(if cond == Cond::IfA { Cond::IfB } else { Cond::IfNotB });
        }
        self.queue.configure(&mut op);
        // Values that are read from here on are likely to meet a thread switch.
        let awaited =
            self.queue.head(self.words.now()).filter(|(_, has_arrived)| !has_arrived).map(|(result, _)| result);
        let horizon = awaited.or(self.requests.last().copied()).unwrap_or(NONE);
        self.words.join(&self.graph, node, op, horizon, may_stall)?;
        self.place(node, &source);
        Ok(())
    }

    /// Does the bookkeeping for a node that has joined the word.
    fn place(&mut self, node: u32, op: &Op) {
        let now = self.words.now();
        let Node { unit, last, is_lazy, .. } = self.graph.nodes[node as usize];
        self.filling.units[unit as usize] += 1;
        self.left[unit as usize] -= 1;
        self.is_seeking = op.dest == Place::Unit(Magic::UnifA) || self.is_seeking && op.work != Work::Stream;
        self.pushes += u32::from(matches!(op.flags, Flags::Push(_)));
        if let Some(at) = self.ready.iter().position(|&other| other == node) {
            self.ready.remove(at);
        }
        let is_first = sequence(op).is_none_or(|sequence| {
            std::mem::replace(&mut self.sequences[sequence], continues(op).then_some(node + 1)).is_none()
        });
        if is_first {
            self.reserve_results(last);
        }
        match op.lookup {
            Some((lookup, _)) => self.queue.issue(node, lookup, now, &mut self.words.ops),
            None if op.work == Work::Result => self.queue.pop(now),
            None if op.work == Work::Alu(v3d::Op::TmuWt) => self.queue.await_stores(),
            None => {}
        }
        op.values().for_each(|value| self.note_read(node, value));
        self.unread.extend(op.dest.value().filter(|value| is_lazy && self.graph.values[value.index()].readers > 0));
        while self.room.frontier < self.graph.nodes.len() && self.words.is_placed(self.room.frontier as u32) {
            self.room.frontier += 1;
        }
        let (ready, words, admitted) = (&mut self.ready, &self.words, self.admitted);
        self.graph.release(node, now, |succ, nodes| {
            if (succ as usize) < admitted && words.ops[succ as usize].work != Work::Result {
                insert(ready, succ, nodes);
            }
        });
    }

    /// Takes the registers that `node` commits us to, as it or its sequence starts.
    fn reserve_results(&mut self, node: u32) {
        let mut results = node..node + 1;
        if let Some(at) =
            self.requests.iter().rposition(|&request| request >= node).filter(|&at| self.requests[at] == node)
        {
            self.requests.remove(at);
            let words = self.op(node).lookup.map_or(0, |(lookup, _)| lookup.result_words() as u32);
            results = node + 1..node + 1 + if at == self.requests.len() { 0 } else { words };
        }
        for result in results {
            if self.op(result).dest != Place::None
                && !matches!(self.op(result).dest, Place::Unit(_))
                && !std::mem::replace(&mut self.is_reserved[result as usize], true)
            {
                self.room.take(result);
            }
        }
    }

    fn note_read(&mut self, node: u32, number: Reg) {
        self.unread.retain(|&unread| unread != number);
        let value = &mut self.graph.values[number.index()];
        value.readers -= 1;
        if value.is_live_out {
            return;
        }
        let was_last = self.graph.reads[value.last_read as usize].0 == node;
        while let Some(&(reader, before)) = self.graph.reads.get(value.last_read as usize)
            && self.words.is_placed(reader)
        {
            value.last_read = before;
        }
        if was_last {
            let needed_until = self.graph.reads.get(value.last_read as usize).map_or(0, |read| read.0 as usize + 1);
            self.room.release(needed_until..node as usize + 1);
        }
        if value.readers == 0 {
            self.words.forget(number);
        }
    }
}
