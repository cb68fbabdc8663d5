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

use super::op::{FLAGS, Note, Op, Resources, Usage, access};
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
        self.instruction == Instruction::NOP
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

struct Scheduler<'a> {
    ops: &'a [Op],
    priorities: &'a [i32],
    /// The first unplaced operations, in order.
    window: Vec<Waiting>,
    history: History,
}

struct Waiting {
    index: usize,
    footprint: Footprint,
    /// A bit for each [`alus`] among its forms.
    forms: u8,
}

/// The ALUs that it takes, as two bits.
fn alus(form: &Alu) -> u8 {
    u8::from(form.add.is_some()) | u8::from(form.mul.is_some()) << 1
}

pub fn schedule(ops: &[Op], priorities: &[i32], history: History) -> Vec<Word> {
    let mut scheduler = Scheduler { ops, priorities, window: Vec::with_capacity(WINDOW.min(ops.len())), history };
    let mut unseen = ops.iter().enumerate().map(|(index, op)| {
        let forms = op.forms().iter().flatten().fold(0, |all, form| all | 1 << alus(form));
        Waiting { index, footprint: Footprint::new(&op.effects), forms }
    });
    let mut words = Vec::with_capacity(ops.len() + 4);
    loop {
        scheduler.window.extend(unseen.by_ref().take(WINDOW - scheduler.window.len()));
        let Some(&Waiting { index: oldest, .. }) = scheduler.window.first() else { return words };
        let word =
            scheduler.word().unwrap_or_else(|| Word::new(Instruction::NOP, ops[oldest].note.origin, Cause::Hazard));
        scheduler.history.push(&word.footprint);
        words.push(word);
    }
}

/// Whether at most one register of each file is read, or written. It saves most calls of [`Alu::pair`] that would fail.
fn ports_suffice(registers: Resources) -> bool {
    [registers as u32, (registers >> 32) as u32].iter().all(|file| file & file.wrapping_sub(1) == 0)
}

impl Scheduler<'_> {
    fn priority(&self, place: usize) -> i32 {
        self.priorities[self.window[place].index]
    }

    /// Offers the first `count` places whose operations may run in a word that has `writes`, until one is taken.
    fn find_ready(
        &self,
        count: usize,
        writes: Resources,
        suits: impl Fn(&Waiting, &Usage) -> bool,
        mut takes: impl FnMut(usize) -> bool,
    ) {
        let mut earlier = Usage { writes, ..Usage::default() };
        for (place, waiting) in self.window[..count].iter().enumerate() {
            let op = &self.ops[waiting.index];
            if !earlier.orders(&op.access)
                && suits(waiting, &op.access)
                && (place < STALL_LEAD || !op.waits())
                && self.history.check(&waiting.footprint).is_ok()
                && takes(place)
            {
                return;
            }
            earlier.join(&op.access);
        }
    }

    /// The place of the best operation to start a word with.
    fn first(&self) -> Option<usize> {
        let highest = (0..self.window.len()).map(|place| self.priority(place)).max()?;
        let mut best: Option<usize> = None;
        let offer = |place| {
            best = best.filter(|&best| self.priority(best) >= self.priority(place)).or(Some(place));
            self.priority(place) == highest
        };
        self.find_ready(self.window.len(), 0, |_, _| true, offer);
        best
    }

    fn word(&mut self) -> Option<Word> {
        let Waiting { index: first, footprint, .. } = self.window.remove(self.first()?);
        let op = &self.ops[first];
        let mut word = Word { instruction: op.instruction, access: op.access, footprint, note: op.note };
        let mut forms: SmallVec<[Alu; 4]> = op.forms().into_iter().flatten().collect();
        let (mut shared, mut prominence) = (false, op.prominence());
        while !forms.is_empty()
            && let Some((place, joined)) = self.companion(&word.access, &forms)
        {
            let op = &self.ops[self.window.remove(place).index];
            word.access.join(&op.access);
            word.note = if op.prominence() > prominence { op.note } else { word.note };
            prominence = prominence.max(op.prominence());
            (forms, shared) = (joined, true);
        }
        if shared {
            word.instruction = forms[0].into();
            word.footprint = Footprint::of(&word.instruction);
        }
        Some(word)
    }

    fn companion(&self, beside: &Usage, forms: &[Alu]) -> Option<(usize, SmallVec<[Alu; 4]>)> {
        let is_free = |wanted: &u8| forms.iter().any(|form| alus(form) & wanted == 0);
        let fitting = (0..4).filter(is_free).fold(0, |all, wanted| all | 1 << wanted);
        let reach = self.window.iter().rposition(|waiting| waiting.forms & fitting != 0)?;
        let suits = |waiting: &Waiting, own: &Usage| {
            waiting.forms & fitting != 0
                && ports_suffice(own.reads | beside.reads)
                && ports_suffice(own.writes | beside.writes)
        };
        let mut ready = SmallVec::<[usize; WINDOW]>::new();
        self.find_ready(reach + 1, beside.writes, suits, |place| {
            ready.push(place);
            false
        });
        ready.sort_by_key(|&place| -self.priority(place));
        ready.into_iter().find_map(|place| {
            let others = self.ops[self.window[place].index].forms().into_iter().flatten();
            let pairs = others.flat_map(|other| forms.iter().filter_map(move |form| form.pair(&other)));
            // Once both ALUs are taken, one way of sharing them is as good as another.
            let mut joined = SmallVec::<[Alu; 4]>::new();
            for pair in pairs {
                joined.push(pair);
                if pair.add.is_some() && pair.mul.is_some() {
                    break;
                }
            }
            (!joined.is_empty()).then_some((place, joined))
        })
    }
}
