//! Packs one block's operations into words.
//!
//! The order was chosen before allocation, but spill code, copies and constants have been added since, and only now
//! are the ports known. So operations may move a short way: each word takes the best one that depends on nothing
//! unplaced and breaks no hazard rule, then whatever else fits beside it. A word reads before it writes, so an
//! operation may join one whose inputs it overwrites. If nothing can go, the word is a no-op.

use quadrille_qpu_asm::hazard::{Effects, Footprint, History};
use quadrille_qpu_asm::{Alu, BRANCH_DELAY_SLOTS, Instruction};
use quadrille_regalloc::bits;
use smallvec::SmallVec;

use super::op::{FLAGS, Note, Op, Resources, Usage, access, alus};
use crate::Cause;

/// How many unplaced operations are looked at.
const WINDOW: usize = 20;
/// An operation that may stall passes fewer others than this.
const STALL_LEAD: usize = 2;
/// How far from the end of a block the work for its branch is hurried.
const BRANCH_REACH: usize = 14;

#[derive(Clone, Debug)]
pub struct Word {
    pub instruction: Instruction,
    pub access: Usage,
    pub footprint: Footprint,
    pub note: Note,
}

impl Word {
    pub fn new(instruction: Instruction, origin: u32, cause: Cause) -> Word {
        let effects = Effects::of(&instruction);
        let note = Note { origin, cause, parameter: None };
        Word { instruction, access: access(&instruction, &effects), footprint: Footprint::new(&effects), note }
    }

    pub fn is_nop(&self) -> bool {
        self.access.reads | self.access.writes == 0 && self.instruction == Instruction::NOP
    }
}

/// Keeps the given order, except that what a conditional branch waits for goes first, to leave work for its slots.
pub fn in_order(ops: &[Op], branches: bool) -> Vec<i32> {
    let mut priorities = vec![0; ops.len()];
    let mut needed = Usage { reads: if branches { FLAGS } else { 0 }, ..Usage::default() };
    for (op, priority) in ops.iter().zip(&mut priorities).rev().take(BRANCH_REACH) {
        if op.access.orders(&needed) {
            needed.join(&op.access);
            *priority = 1;
        }
    }
    priorities
}

/// The length of the longest chain from each operation to the end of the block.
pub fn by_height(ops: &[Op], branches: bool) -> Vec<i32> {
    // For each resource, the greatest height among the readers of its next value, and that of its next writer.
    let (mut readers, mut writers) = ([-1; Resources::BITS as usize], [-1; Resources::BITS as usize]);
    let members = |set: Resources| bits::members(set).map(|member| member as usize);
    members(FLAGS).filter(|_| branches).for_each(|flags| readers[flags] = BRANCH_DELAY_SLOTS as i32);
    let mut heights = vec![0; ops.len()];
    for (op, height) in ops.iter().zip(&mut heights).rev() {
        let latency = |resource: usize| if resource < u64::BITS as usize { 2 } else { 1 };
        let after_writes = members(op.access.writes).map(|at| (readers[at] + latency(at)).max(writers[at] + 1));
        *height = after_writes.chain(members(op.access.reads).map(|at| writers[at])).max().unwrap_or(0);
        members(op.access.writes).for_each(|at| (readers[at], writers[at]) = (-1, *height));
        members(op.access.reads).for_each(|at| readers[at] = readers[at].max(*height));
    }
    heights
}

/// A set of the window's places. An operation takes any that is empty.
type Set = u32;

/// What the scheduler knows of an operation in its window.
#[derive(Clone, Copy, Default)]
struct Waiting {
    index: usize,
    priority: i32,
    footprint: Footprint,
    /// The operations that it has to follow, and those that have to follow it.
    earlier: Set,
    later: Set,
    alu_sets: u8,
}

/// It keeps its tables from block to block.
pub struct Scheduler {
    waiting: [Waiting; WINDOW],
    /// For each resource, who in the window uses it and who writes it.
    users: [[Set; 2]; Resources::BITS as usize],
    window: Set,
    /// Those that follow nothing in the window.
    free: Set,
    history: History,
}

/// Whether at most one register of each file is read, or written. It saves most calls of [`Alu::pair`] that would fail.
fn ports_suffice(registers: Resources) -> bool {
    [registers as u32, (registers >> 32) as u32].iter().all(|file| file & file.wrapping_sub(1) == 0)
}

/// The ways in which a word's operations can share it.
type Forms = SmallVec<[Alu; 4]>;

impl Scheduler {
    pub fn new() -> Self {
        let (waiting, users, history) = ([Waiting::default(); _], [[0; 2]; _], History::default());
        Self { waiting, users, window: 0, free: 0, history }
    }

    pub fn schedule(&mut self, ops: &[Op], priorities: &[i32], history: History) -> Vec<Word> {
        self.history = history;
        let (mut words, mut unseen) = (Vec::with_capacity(ops.len() + BRANCH_DELAY_SLOTS + 1), 0..ops.len());
        loop {
            while let place @ ..WINDOW = self.window.trailing_ones() as usize
                && let Some(index) = unseen.next()
            {
                self.admit(&ops[index], place, index, priorities[index]);
            }
            let stall = |oldest: usize| Word::new(Instruction::NOP, ops[oldest].note.origin, Cause::Hazard);
            let Some(word) = self.word(ops).or_else(|| self.indices().min().map(stall)) else { return words };
            self.history.push(&word.footprint);
            words.push(word);
        }
    }

    fn indices(&self) -> impl Iterator<Item = usize> {
        bits::members(self.window).map(|place| self.waiting[place as usize].index)
    }

    /// The place with the highest priority, and among equals the earliest operation.
    fn best(&self, places: impl Iterator<Item = u32>) -> Option<usize> {
        places.map(|place| place as usize).min_by_key(|&at| (-self.waiting[at].priority, self.waiting[at].index))
    }

    fn admit(&mut self, op: &Op, place: usize, index: usize, priority: i32) {
        let (bit, mut earlier) = (1 << place, 0);
        for resource in bits::members(op.access.reads & !op.access.writes) {
            let [users, writers] = &mut self.users[resource as usize];
            (earlier, *users) = (earlier | *writers, *users | bit);
        }
        for resource in bits::members(op.access.writes) {
            // Whatever must follow the others then follows this.
            earlier |= std::mem::replace(&mut self.users[resource as usize], [bit; 2])[0];
        }
        bits::members(earlier).for_each(|other| self.waiting[other as usize].later |= bit);
        let (footprint, alu_sets) = (Footprint::new(&op.effects), op.alu_sets());
        self.waiting[place] = Waiting { index, priority, footprint, earlier, later: 0, alu_sets };
        self.window |= bit;
        self.free |= if earlier == 0 { bit } else { 0 };
    }

    fn remove<'a>(&mut self, ops: &'a [Op], place: usize) -> &'a Op {
        let (op, rest) = (&ops[self.waiting[place].index], !(1 << place));
        (self.window, self.free) = (self.window & rest, self.free & rest);
        for resource in bits::members(op.access.reads | op.access.writes) {
            self.users[resource as usize].iter_mut().for_each(|set| *set &= rest);
        }
        for later in bits::members(self.waiting[place].later) {
            self.waiting[later as usize].earlier &= rest;
            self.free |= Set::from(self.waiting[later as usize].earlier == 0) << later;
        }
        op
    }

    /// Whether a free operation could run now, if it were alone.
    #[inline]
    fn is_ready(&self, ops: &[Op], Waiting { index, footprint, .. }: &Waiting) -> bool {
        self.history.check(footprint).is_ok()
            && (!ops[*index].waits() || self.indices().filter(|other| other < index).count() < STALL_LEAD)
    }

    fn word(&mut self, ops: &[Op]) -> Option<Word> {
        let first = self.best(bits::members(self.free).filter(|&at| self.is_ready(ops, &self.waiting[at as usize])))?;
        let (op, Waiting { footprint, mut alu_sets, .. }) = (self.remove(ops, first), self.waiting[first]);
        let mut word = Word { instruction: op.instruction, access: op.access, footprint, note: op.note };
        let (mut forms, mut most_prominent) = (Forms::new(), op);
        while let Some(place) = self.companion(ops, &word.access, (op, alu_sets), &mut forms) {
            let other = self.remove(ops, place);
            word.access.join(&other.access);
            most_prominent = if other.prominence() > most_prominent.prominence() { other } else { most_prominent };
            alu_sets = forms.iter().fold(0, |all, form| all | 1 << alus(form));
            (word.instruction, word.note) = (forms[0].into(), most_prominent.note);
            word.footprint = word.footprint.beside(&self.waiting[place].footprint);
        }
        Some(word)
    }

    /// Finds an operation to join a word that began with `first`, and adds it to `forms`, which start empty.
    fn companion(&self, ops: &[Op], beside: &Usage, (first, alu_sets): (&Op, u8), forms: &mut Forms) -> Option<usize> {
        // For each set of ALUs that the word may take, the sets that are then free.
        const FREE: [u8; 4] = [0b1111, 0b0101, 0b0011, 0b0001];
        let fitting = bits::members(alu_sets).fold(0, |all, taken| all | FREE[taken as usize]);
        let mut ready: Set = 0;
        for place in bits::members(self.free) {
            let waiting = &self.waiting[place as usize];
            let own = &ops[waiting.index].access;
            let suits = waiting.alu_sets & fitting != 0
                && beside.writes & (own.reads | own.writes) == 0
                && ports_suffice(own.reads | beside.reads)
                && ports_suffice(own.writes | beside.writes)
                && self.is_ready(ops, waiting);
            ready |= Set::from(suits) << place;
        }
        while let Some(place) = self.best(bits::members(ready)) {
            ready &= !(1 << place);
            if forms.is_empty() {
                first.forms().into_iter().flatten().for_each(|form| forms.push(form));
            }
            let joined = pairs(forms, &ops[self.waiting[place].index]);
            if !joined.is_empty() {
                *forms = joined;
                return Some(place);
            }
        }
        None
    }
}

fn pairs(forms: &[Alu], op: &Op) -> Forms {
    let mut joined = Forms::new();
    for other in op.forms().iter().flatten() {
        for form in forms.iter().filter(|form| alus(form) & alus(other) == 0) {
            let Some(pair) = form.pair(other) else { continue };
            joined.push(pair);
            // Once both ALUs are taken, one way of sharing them is as good as another.
            if pair.add.is_some() && pair.mul.is_some() {
                return joined;
            }
        }
    }
    joined
}
