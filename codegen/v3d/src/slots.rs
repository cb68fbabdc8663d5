//! Turns one block's words into instructions: finds places for loose operations, thread switches and the branch, and
//! adds no-ops where a hazard rule asks for them.
//!
//! Every block starts with no hazard pending, and leaves none.

use quadrille_qpu_asm::v3d::hazard::{Footprint, History};
use quadrille_qpu_asm::v3d::{self, Alu, Branch, Instruction, Signals};
use quadrille_qpu_asm::{BRANCH_DELAY_SLOTS, END_DELAY_SLOTS};
use quadrille_regalloc::Cause;
use quadrille_regalloc::flow::{Resources, Usage};
use smallvec::SmallVec;

use crate::Uniform;
use crate::op::{Op, Place, Work};
use crate::pairing::{Pairing, WORD_OPS};
use crate::word::{TRANSIENT, UNITS, Word};

/// How many words a loose operation, or a thread switch, may move up.
const REACH: usize = 8;
/// The instructions after `thrsw` that run before it takes effect.
const SWITCH_DELAY_SLOTS: usize = END_DELAY_SLOTS;

#[derive(Clone)]
pub struct Slot {
    pub instruction: Instruction,
    pub uniform: Option<Uniform>,
    pub note: (u32, Cause),
    access: Usage,
    footprint: Footprint,
}

impl Slot {
    fn new(instruction: Instruction, version: v3d::Version, note: (u32, Cause)) -> Slot {
        Slot {
            instruction,
            uniform: None,
            note,
            access: Usage::default(),
            footprint: Footprint::of(&instruction, version),
        }
    }

    fn is_nop(&self) -> bool {
        self.instruction == Instruction::NOP
    }
}

/// Moves each loose word into the earliest that has room for it.
pub fn pack(words: Vec<Word>, pairing: &mut Pairing) -> Vec<Word> {
    if words.iter().all(|word| !word.is_loose) {
        return words;
    }
    let mut packed: Vec<Word> = Vec::with_capacity(words.len());
    for word in words {
        let mut home = None;
        for (at, other) in
            packed.iter().enumerate().rev().take(if word.is_loose && !word.is_switch() { REACH } else { 0 })
        {
            // A word reads before it writes, so this one may join a reader of what it overwrites.
            if other.is_switch() || other.access.writes & (word.access.reads | word.access.writes) != 0 {
                break;
            }
            let both: SmallVec<[&Op; WORD_OPS]> = other.ops.iter().chain(&word.ops).collect();
            home = if pairing.fits(&both) { Some(at) } else { home };
            if other.access.orders(&word.access) {
                break;
            }
        }
        match home {
            Some(at) => packed[at].add(word.ops[0], pairing.version),
            None => packed.push(word),
        }
    }
    packed
}

/// A block as instructions.
pub struct Line {
    pub slots: Vec<Slot>,
    /// Before each slot, and after the last.
    histories: Vec<History>,
    /// The first slot after the last thread switch or branch has taken effect.
    settled: usize,
    /// Where the last branch is.
    pub branch: Option<usize>,
    /// How many of its target's slots that skips, having run them in its delay slots.
    pub skipped: usize,
    version: v3d::Version,
    nop: Slot,
}

impl Line {
    pub fn new(version: v3d::Version, threads: v3d::Threads, origin: u32) -> Line {
        let nop = Slot::new(Instruction::NOP, version, (origin, Cause::Hazard));
        Line {
            slots: Vec::new(),
            histories: vec![History::new(threads, false)],
            settled: 0,
            branch: None,
            skipped: 0,
            version,
            nop,
        }
    }

    fn history(&self) -> History {
        self.histories[self.slots.len()]
    }

    fn append(&mut self, slot: Slot) {
        let mut history = self.history();
        history.push(&slot.footprint);
        self.histories.push(history);
        self.slots.push(slot);
    }

    fn pad(&mut self, cause: Cause) {
        let origin = self.slots.last().map_or(self.nop.note.0, |slot| slot.note.0);
        self.append(Slot { note: (origin, cause), ..self.nop.clone() });
    }

    /// Adds no-ops until an instruction may follow. No rule reaches further than a branch's delay slots.
    fn pad_for(&mut self, footprint: &Footprint) {
        for _ in 0..BRANCH_DELAY_SLOTS {
            if !self.history().allows(footprint) {
                self.pad(Cause::Hazard);
            }
        }
    }

    /// Replaces the slots from `at` on, if the rules allow it.
    fn replace<'a>(&mut self, at: usize, slots: impl Iterator<Item = &'a Slot> + Clone) -> bool {
        let mut history = self.histories[at];
        let is_allowed = slots.clone().all(|slot| (history.allows(&slot.footprint), history.push(&slot.footprint)).0);
        if is_allowed {
            self.slots.truncate(at);
            self.histories.truncate(at + 1);
            slots.for_each(|slot| self.append(slot.clone()));
        }
        is_allowed
    }

    pub fn add(&mut self, word: &Word, pairing: &mut Pairing) {
        if word.is_switch() {
            return self.switch();
        }
        let ops: SmallVec<[&Op; WORD_OPS]> = word.ops.iter().collect();
        let alu = pairing.instruction(&ops).expect("a word's operations fit it");
        let shown =
            word.ops.iter().max_by_key(|op| (op.is_prominent(), op.cause == Cause::Work, op.work != Work::Uniform));
        let mut slot =
            Slot::new(Instruction::Alu(alu), self.version, shown.map_or(self.nop.note, |op| (op.origin, op.cause)));
        (slot.uniform, slot.access) = (word.ops.iter().find_map(|op| op.uniform), word.access);
        self.pad_for(&slot.footprint);
        self.append(slot);
    }

    /// Slot `at` with `thrsw`, if that can be encoded.
    fn with_switch(&self, at: usize) -> Option<Slot> {
        let slot = &self.slots[at];
        let Instruction::Alu(alu) = slot.instruction else { return None };
        let instruction = Instruction::Alu(Alu { signals: alu.signals | Signals::THRSW, ..alu });
        instruction.encode(self.version).ok()?;
        let access = Usage { writes: slot.access.writes | UNITS, ..slot.access };
        Some(Slot { instruction, access, footprint: Footprint::of(&instruction, self.version), ..slot.clone() })
    }

    fn signal_switch(&mut self, at: usize) -> bool {
        let Some(first) = self.with_switch(at) else { return false };
        let rest = self.slots[at + 1..].to_vec();
        self.replace(at, [&first].into_iter().chain(&rest))
    }

    /// Makes a thread switch take effect here, or before some last words that it does not concern.
    fn switch(&mut self) {
        let is_unconcerned = |slot: &&Slot| slot.access.writes & UNITS == 0 && slot.access.reads & TRANSIENT == 0;
        let movable = self.slots.iter().rev().take(REACH).take_while(is_unconcerned).count();
        let mut ends = (self.slots.len() - movable..=self.slots.len()).rev().chain(self.slots.len() + 1..);
        let is_found = |end: &usize| {
            (self.slots.len()..*end).for_each(|_| self.pad(Cause::Hazard));
            *end > self.settled + SWITCH_DELAY_SLOTS && self.signal_switch(end - 1 - SWITCH_DELAY_SLOTS)
        };
        self.settled = ends.find(is_found).unwrap_or(0);
    }

    /// Ends the thread: two `thrsw` in a row mark the last switch, which also covers the wait for stores.
    pub fn end(&mut self, pairing: &mut Pairing) {
        for at in self.slots.len().saturating_sub(1 + SWITCH_DELAY_SLOTS).max(self.settled).. {
            (self.slots.len()..=at + SWITCH_DELAY_SLOTS).for_each(|_| self.pad(Cause::Branch));
            if let Some(pair) = self.with_switch(at).zip(self.with_switch(at + 1))
                && self.replace(at, [pair.0, pair.1, self.slots[at + 2].clone()].iter())
            {
                break;
            }
        }
        let wait = Op::nullary(Work::Alu(v3d::Op::TmuWt), Place::None).noted(self.nop.note.0, Cause::Branch);
        self.add(&Word::new(wait, self.version, false), pairing);
        self.signal_switch(self.slots.len() - 1);
        (0..END_DELAY_SLOTS).for_each(|_| self.pad(Cause::Branch));
    }

    /// Leaves no hazard for the next block, which may start with a branch.
    pub fn fall_through(&mut self, branch: Branch) {
        if self.slots.iter().rev().take(BRANCH_DELAY_SLOTS).any(|slot| slot.access.writes & UNITS != 0) {
            self.pad_for(&Footprint::of(&Instruction::Branch(branch), self.version));
        }
    }

    /// Puts a branch as early as what it `reads` allows, so that the last words fill its delay slots.
    pub fn add_branch(&mut self, branch: Branch, reads: Resources) {
        let slot = Slot::new(Instruction::Branch(branch), self.version, (self.nop.note.0, Cause::Branch));
        let earliest = self.slots.iter().rposition(|other| other.access.writes & reads != 0).map_or(0, |at| at + 1);
        let mut at = earliest.max(self.settled).max(self.slots.len().saturating_sub(BRANCH_DELAY_SLOTS));
        loop {
            (self.slots.len()..at).for_each(|_| self.pad(Cause::Hazard));
            let rest: SmallVec<[Slot; BRANCH_DELAY_SLOTS]> = self.slots[at..].iter().cloned().collect();
            if self.replace(at, [&slot].into_iter().chain(&rest)) {
                break;
            }
            at += 1;
        }
        (self.branch, self.settled) = (Some(at), at + 1 + BRANCH_DELAY_SLOTS);
        (self.slots.len()..self.settled).for_each(|_| self.pad(Cause::Branch));
    }

    pub fn empty_slots(&self) -> usize {
        self.branch.map_or(0, |_| self.slots.iter().rev().take_while(|slot| slot.is_nop()).count())
    }

    /// How many of `source`'s first slots can end this block. `other` is what is live on the other path, if there is one.
    pub fn borrowable(&self, source: &Line, other: Option<Resources>) -> usize {
        let in_delay_slot = self.histories[self.slots.len() - 1];
        let suits = |slot: &&Slot| {
            in_delay_slot.allows(&slot.footprint) && other.is_none_or(|live| slot.access.is_harmless::<Word>(live))
        };
        source.slots.iter().take(self.empty_slots()).take_while(suits).count()
    }

    /// Puts `slots` into the last delay slots.
    pub fn end_with(&mut self, slots: &[Slot]) {
        let first = self.slots.len() - slots.len();
        self.slots[first..].clone_from_slice(slots);
    }

    /// Takes the first slots away.
    pub fn give(&mut self, count: usize) -> Vec<Slot> {
        self.branch = self.branch.map(|at| at - count);
        self.histories.drain(..count);
        self.slots.drain(..count).collect()
    }
}
