//! The words of a region so far, and what is in the accumulators.
//!
//! V3D 4.2 reads only two registers of the file in a word, so two operations can share one only if the rest of their
//! inputs are in accumulators. Nothing is put there on a guess. When a word lacks a port, the words before it are
//! changed: a value's operation is made to write an accumulator that has been idle since, or an idle ALU makes a copy.
//! Constants come the same way, by a signal in an earlier word.
//!
//! An accumulator may hold a value's only copy. That is moved to the file before a thread switch, at the region's end,
//! or when a uniform needs [`BROADCAST`].
//!
//! V3D 7.1 has only that one, and ports enough. But an immediate leaves a word no signal, so registers of the file that
//! the region can spare stand in for the others, and hold constants.

use std::ops::Range;

use cranelift_entity::{EntityRef, SecondaryMap};
use quadrille_qpu_asm::v3d::{self, ACCUMULATORS, Rotate, Version};
use quadrille_regalloc::Cause;
use smallvec::SmallVec;

use super::graph::{Graph, NONE};
use crate::Uniform;
use crate::mir::Reg;
use crate::op::{BROADCAST, Op, Place, Work};
use crate::pairing::{Pairing, WORD_OPS, file_reads};

/// How many earlier words are searched for an idle ALU or signal.
const HOLE_REACH: u32 = 6;
/// How many words a value may have lived when it moves into an accumulator.
const PROMOTION_REACH: u32 = 24;
/// A value that moves there while it has readers left has them within this many operations.
const HOLDING_REACH: u32 = 48;
const MOST_HELD: usize = 3;
const MOST_STAND_INS: u32 = 4;
/// A copy that takes an ALU from other work needs this many readers.
const COPY_READERS: u32 = 3;

#[derive(Clone, Copy)]
struct Accumulator {
    content: Place,
    /// What the word that wrote it can still read.
    before: Place,
    /// Nothing else has the value, which is still needed.
    is_only_copy: bool,
    /// The word that wrote it, and the last that wrote or read it.
    written: u32,
    used: u32,
}

const EMPTY: Accumulator =
    Accumulator { content: Place::None, before: Place::None, is_only_copy: false, written: 0, used: 0 };

/// Why an operation cannot join the last word.
pub enum Misfit {
    Clash,
    /// It could join a later one, with this in one of these accumulators.
    Needs(Place, Set),
    /// There would be ports enough with this in an accumulator.
    Wishes(Place),
}

/// Accumulators, with a bit for each.
pub type Set = u8;

const ONLY_BROADCAST: Set = 1 << BROADCAST;

pub struct Words<'a> {
    pub pairing: &'a mut Pairing,
    /// The values that hold constants.
    constants: &'a SecondaryMap<Reg, Option<Uniform>>,
    /// The graph's nodes, and then the operations that were added.
    pub ops: Vec<Op>,
    /// The last is being filled.
    pub words: Vec<SmallVec<[u32; WORD_OPS]>>,
    /// The word of each operation.
    pub word_of: Vec<u32>,
    /// The first word after the last thread switch.
    segment: u32,
    accumulators: [Accumulator; ACCUMULATORS as usize],
    /// Those that can hold any value.
    general: Set,
    /// The words that will not end up in a branch's delay slots, where no uniform can be read.
    pub undelayed: Range<u32>,
}

impl<'a> Words<'a> {
    pub fn new(pairing: &'a mut Pairing, constants: &'a SecondaryMap<Reg, Option<Uniform>>) -> Self {
        let accumulators = [EMPTY; ACCUMULATORS as usize];
        Words {
            pairing,
            constants,
            ops: Vec::new(),
            words: Vec::new(),
            word_of: Vec::new(),
            segment: 0,
            accumulators,
            general: 0,
            undelayed: 0..NONE,
        }
    }

    /// Returns how many of the `spare` registers it takes.
    pub fn reset(&mut self, spare: u32) -> u32 {
        let taken = if self.pairing.version == Version::V42 { 0 } else { spare.div_ceil(2).min(MOST_STAND_INS) };
        self.general = if self.pairing.version == Version::V42 { ONLY_BROADCAST - 1 } else { (1 << taken) - 1 };
        self.undelayed = 0..NONE;
        self.words.clear();
        self.words.push(SmallVec::new());
        self.word_of.clear();
        self.word_of.resize(self.ops.len(), NONE);
        (self.segment, self.accumulators) = (0, [EMPTY; ACCUMULATORS as usize]);
        taken
    }

    pub fn now(&self) -> u32 {
        self.words.len() as u32 - 1
    }

    pub fn is_placed(&self, node: u32) -> bool {
        self.word_of[node as usize] != NONE
    }

    pub fn is_word_empty(&self) -> bool {
        self.words[self.now() as usize].is_empty()
    }

    pub fn next_word(&mut self) {
        if !self.is_word_empty() {
            self.words.push(SmallVec::new());
        }
    }

    pub fn is_broadcast_taken(&self) -> bool {
        self.accumulators[usize::from(BROADCAST)].is_only_copy
    }

    fn with<'b>(ops: &'b [Op], word: &[u32], op: &'b Op) -> SmallVec<[&'b Op; WORD_OPS + 1]> {
        word.iter().map(|&member| &ops[member as usize]).chain([op]).collect()
    }

    /// Adds an operation of our own to the latest word among `words` that it fits.
    fn insert(&mut self, op: Op, words: Range<u32>) -> Option<u32> {
        let word =
            words.rev().find(|&word| self.pairing.fits(&Self::with(&self.ops, &self.words[word as usize], &op)))?;
        let origin = self.words[word as usize].first().map_or(op.origin, |&other| self.ops[other as usize].origin);
        self.words[word as usize].push(self.ops.len() as u32);
        self.ops.push(Op { origin, ..op });
        self.word_of.push(word);
        Some(word)
    }

    fn holder(&self, content: Place, among: Set) -> Option<u8> {
        let holds = |&number: &u8| {
            let accumulator = &self.accumulators[usize::from(number)];
            among >> number & 1 != 0
                && content == if accumulator.written < self.now() { accumulator.content } else { accumulator.before }
        };
        (0..ACCUMULATORS).find(holds)
    }

    /// An accumulator that may be written in `word`. It is the one that was needed last, but for useful contents.
    fn idle(&self, graph: &Graph, among: Set, word: u32) -> Option<u8> {
        let free = (0..ACCUMULATORS).zip(&self.accumulators).filter(|&(number, accumulator)| {
            let is_written = accumulator.content != Place::None && accumulator.written >= word;
            among >> number & 1 != 0 && !accumulator.is_only_copy && accumulator.used <= word && !is_written
        });
        let merit = |accumulator: &Accumulator| match accumulator.content {
            Place::Value(value) if graph.values[value.index()].readers > 0 => (0, !accumulator.used),
            Place::Word(_) => (1, !accumulator.used),
            _ => (2, accumulator.used),
        };
        free.max_by_key(|(_, accumulator)| merit(accumulator)).map(|(number, _)| number)
    }

    /// The first word that can read `content` from the file.
    fn readable(&self, graph: &Graph, content: Place) -> u32 {
        let def = content.value().map_or(NONE, |value| graph.values[value.index()].def);
        self.word_of.get(def as usize).map_or(0, |word| word + 1)
    }

    fn only_copy(&self, content: Place) -> Option<u8> {
        (0..ACCUMULATORS)
            .zip(&self.accumulators)
            .find(|(_, held)| held.is_only_copy && held.content == content)
            .map(|(number, _)| number)
    }

    /// The uniform that can stand in for a value in the file.
    fn constant(&self, graph: &Graph, content: Place) -> Option<Uniform> {
        self.constants[graph.values[content.value()?.index()].name]
    }

    /// Copies `content` to one of some accumulators, in a word before `end`.
    fn bring(&mut self, graph: &Graph, content: Place, among: Set, end: u32, origin: u32) -> Option<u8> {
        let constant = if let Place::Word(word) = content { Some(word) } else { self.constant(graph, content) };
        let held = self.only_copy(content);
        let readable =
            held.map_or(self.readable(graph, content), |held| self.accumulators[usize::from(held)].written + 1);
        let from = held.map_or(content, Place::Accumulator);
        let first = if end > self.now() { self.now() } else { end.saturating_sub(HOLE_REACH) };
        for word in (first.max(self.segment)..end).rev() {
            // A uniform is best in the register that takes no field of the word.
            for among in [among & ONLY_BROADCAST, among & !ONLY_BROADCAST].into_iter().filter(|&among| among != 0) {
                let Some(number) = self.idle(graph, among, word) else { continue };
                let dest = Place::Accumulator(number);
                let signal = constant.filter(|_| content.is_large() || self.undelayed.contains(&word));
                let work = if number == BROADCAST { Work::Broadcast } else { Work::Alu(v3d::Op::Mov) };
                let is_copyable = word >= readable && !content.is_large();
                let copy = is_copyable.then(|| Op::new(work, dest, [from, Place::None]).noted(origin, Cause::Copy));
                let mut ways =
                    signal.map(|constant| Op { origin, ..Op::uniform(dest, constant) }).into_iter().chain(copy);
                if ways.any(|op| self.insert(op, word..word + 1).is_some()) {
                    held.into_iter().for_each(|held| self.touch(held, word));
                    self.write(number, content, false, word);
                    return Some(number);
                }
            }
        }
        None
    }

    fn write(&mut self, number: u8, content: Place, is_only_copy: bool, word: u32) {
        let accumulator = &mut self.accumulators[usize::from(number)];
        // Only a constant, since a value's place in the word would matter to the allocator.
        let before = if matches!(accumulator.content, Place::Word(_)) { accumulator.content } else { Place::None };
        *accumulator = Accumulator { content, before, is_only_copy, written: word, used: word };
    }

    fn touch(&mut self, number: u8, word: u32) {
        let accumulator = &mut self.accumulators[usize::from(number)];
        accumulator.used = accumulator.used.max(word);
    }

    /// Makes the operations that wrote `value` use an accumulator instead. `node` is about to read it, and the results
    /// of a thread switch are first needed at `horizon`.
    fn promote(&mut self, graph: &Graph, value: Reg, node: u32, horizon: u32) -> Option<u8> {
        let known = &graph.values[value.index()];
        let last_reader = graph.reads.get(known.last_read as usize).map_or(node, |read| read.0);
        let is_read_later = known.readers > u32::from(self.ops[node as usize].values().any(|read| read == value));
        let held = self.accumulators.iter().filter(|accumulator| accumulator.is_only_copy).count();
        let may_stay = last_reader < horizon.min(node + HOLDING_REACH) && held < MOST_HELD;
        if known.escapes || !may_stay && (is_read_later || self.ops[node as usize].old == Some(value)) {
            return None;
        }
        // Conditional writes share a register with what they overwrite.
        let mut chain = SmallVec::<[Reg; 4]>::from_slice(&[value]);
        let first = loop {
            let def = graph.values[chain[chain.len() - 1].index()].def as usize;
            let (op, word) = (self.ops.get(def).filter(|op| !op.uses_sfu())?, self.word_of[def]);
            (word >= self.segment && word + PROMOTION_REACH >= self.now() && def < graph.nodes.len()).then_some(())?;
            match op.old {
                Some(old) => chain.push(old),
                None => break word,
            }
        };
        let number = self.idle(graph, self.general, first)?;
        for &member in self.words[first as usize..].iter().flatten() {
            let op = &mut self.ops[member as usize];
            let [a, b] = &mut op.inputs;
            for place in [a, b, &mut op.dest] {
                *place = if place.value().is_some_and(|value| chain.contains(&value)) {
                    Place::Accumulator(number)
                } else {
                    *place
                };
            }
            op.old.take_if(|old| chain.contains(old));
        }
        let written = self.word_of[known.def as usize];
        self.accumulators[usize::from(number)] = Accumulator {
            content: Place::Value(value),
            before: Place::None,
            is_only_copy: known.readers > 0,
            written,
            used: self.now(),
        };
        Some(number)
    }

    /// Moves the only copy of a value to the file, in the last word or an earlier one. Returns whether there was room.
    fn evict(&mut self, graph: &mut Graph, number: u8) -> bool {
        let Accumulator { content, written, .. } = self.accumulators[usize::from(number)];
        let Place::Value(value) = content else { return true };
        let origin = self.ops[graph.values[value.index()].def as usize].origin;
        let copy = Op::copy(content, Place::Accumulator(number)).noted(origin, Cause::Copy);
        let (first, now) = ((written + 1).max(self.now().saturating_sub(HOLE_REACH)), self.now());
        let Some(word) = self.insert(copy, first..now).or_else(|| self.insert(copy, first.max(now)..now + 1)) else {
            return false;
        };
        graph.values[value.index()].def = self.ops.len() as u32 - 1;
        self.accumulators[usize::from(number)].is_only_copy = false;
        self.touch(number, word);
        true
    }

    /// Empties the accumulators, and leaves a fresh word.
    pub fn flush(&mut self, graph: &mut Graph) {
        for number in 0..ACCUMULATORS {
            while self.accumulators[usize::from(number)].is_only_copy && !self.evict(graph, number) {
                self.next_word();
            }
        }
        self.next_word();
        self.accumulators = [EMPTY; ACCUMULATORS as usize];
    }

    pub fn switch(&mut self, graph: &mut Graph) {
        self.flush(graph);
        self.insert(Op::nullary(Work::Switch, Place::None), self.now()..self.now() + 1);
        self.next_word();
        self.segment = self.now();
    }

    /// Does in the last word what a misfit asks for. Returns whether it did anything.
    pub fn prepare(&mut self, graph: &mut Graph, misfit: &Misfit, origin: u32) -> bool {
        let (content, among) = match *misfit {
            Misfit::Clash => return false,
            Misfit::Needs(content, among) => (content, among),
            Misfit::Wishes(content) => (content, self.general),
        };
        let is_coming = |(number, held): (u8, &Accumulator)| among >> number & 1 != 0 && held.content == content;
        if content != Place::None && (0..).zip(&self.accumulators).any(is_coming) {
            return false;
        }
        let evicts = among == ONLY_BROADCAST && self.is_broadcast_taken() && self.evict(graph, BROADCAST);
        content != Place::None && self.bring(graph, content, among, self.now() + 1, origin).is_some() || evicts
    }

    /// Adds `op`, which stands for `node`, to the last word, changing earlier words if that makes it fit.
    pub fn join(&mut self, graph: &Graph, node: u32, mut op: Op, horizon: u32, may_stall: bool) -> Result<(), Misfit> {
        let (now, any) = (self.now(), self.general | ONLY_BROADCAST);
        if op.work == Work::Broadcast && self.is_broadcast_taken() {
            return Err(Misfit::Needs(Place::None, ONLY_BROADCAST));
        }
        // The accumulators that each input must be in.
        let mut needs = op.inputs.map(|input| if input.is_large() { any } else { 0 });
        if let Some(rotate) = op.rotate {
            needs = [self.general, if rotate == Rotate::ByR5 { ONLY_BROADCAST } else { 0 }];
        }
        let mut ports = self.ports(&op, needs);
        if ports.is_none() && op.inputs.iter().any(|input| matches!(input, Place::Word(_)) && !input.is_large()) {
            // A small immediate can come as a uniform too, unless the other input does.
            if needs != [0; 2] {
                return Err(Misfit::Clash);
            }
            needs = op.inputs.map(|input| if matches!(input, Place::Word(_)) { any } else { 0 });
            ports = self.ports(&op, needs);
        }
        let ports = ports.ok_or(Misfit::Clash)?;
        let contents = op.inputs;
        for (i, content) in contents.into_iter().enumerate().filter(|&(_, content)| content != Place::None) {
            let number = match needs[i] {
                0 => self.only_copy(content).or_else(|| self.holder(content, any)),
                among => Some(self.fetch(graph, node, content, among, op.rotate.is_some(), horizon)?),
            };
            if let Some(number) = number {
                op.inputs[i] = Place::Accumulator(number);
                // This also keeps the search for the other input away from it.
                self.touch(number, now);
            } else if self.readable(graph, content) > now {
                return Err(Misfit::Clash);
            }
        }
        if op.rotate.is_some() {
            // It would wait for what the last word wrote.
            let is_late = |input: &Place| matches!(*input, Place::Accumulator(number) if self.accumulators[usize::from(number)].written + 1 == now);
            if op.inputs.iter().any(is_late) && !may_stall {
                return Err(Misfit::Clash);
            }
            op.inputs[1] = Place::None;
        }
        self.find_ports(graph, node, &mut op, ports, horizon)?;
        self.commit(node, op);
        Ok(())
    }

    fn ports(&mut self, op: &Op, needs: [Set; 2]) -> Option<usize> {
        let inputs = [0, 1].map(|i| if needs[i] == 0 { op.inputs[i] } else { Place::Accumulator(0) });
        self.pairing.ports(&Self::with(&self.ops, &self.words[self.words.len() - 1], &Op { inputs, ..*op }))
    }

    /// One of some accumulators that has `content`, or that an earlier word can put it in.
    fn fetch(
        &mut self,
        graph: &Graph,
        node: u32,
        content: Place,
        among: Set,
        rotates: bool,
        horizon: u32,
    ) -> Result<u8, Misfit> {
        let may_promote = among != ONLY_BROADCAST && self.only_copy(content).is_none();
        let (now, origin) = (self.now(), self.ops[node as usize].origin);
        (self.holder(content, among))
            .or_else(|| self.promote(graph, content.value().filter(|_| may_promote)?, node, horizon))
            .or_else(|| self.bring(graph, content, among, now.saturating_sub(rotates.into()), origin))
            .or_else(|| rotates.then(|| self.bring(graph, content, among, now, origin))?)
            .ok_or(Misfit::Needs(content, among))
    }

    /// Moves inputs of the last word, and of `op`, to accumulators until the ports suffice.
    fn find_ports(&mut self, graph: &Graph, node: u32, op: &mut Op, ports: usize, horizon: u32) -> Result<(), Misfit> {
        let now = self.now();
        let mut reads = file_reads(Self::with(&self.ops, &self.words[now as usize], op));
        let mut excess = reads.len().saturating_sub(ports);
        if excess == 0 {
            return Ok(());
        }
        let readers = |read: Place| read.value().map_or(COPY_READERS, |value| graph.values[value.index()].readers);
        // An immediate takes a port too.
        let members = self.words[now as usize].iter().map(|&member| &self.ops[member as usize]).chain([&*op]);
        reads.extend(members.flat_map(|op| op.inputs).find(|input| matches!(input, Place::Word(_))));
        reads.sort_by_key(|&read| readers(read));
        // What the word overwrites stays where it is.
        let word = &self.words[now as usize];
        reads.retain(|read| word.iter().all(|&member| self.ops[member as usize].old.map(Place::Value) != Some(*read)));
        for copies in [false, true] {
            let mut next = 0;
            while excess > 0
                && let Some(&read) = reads.get(next)
            {
                let number = match copies {
                    false => {
                        self.holder(read, self.general).or_else(|| self.promote(graph, read.value()?, node, horizon))
                    }
                    true => {
                        let is_constant = self.constant(graph, read).is_some();
                        self.bring(
                            graph,
                            read,
                            self.general | if is_constant { ONLY_BROADCAST } else { 0 },
                            now,
                            op.origin,
                        )
                    }
                };
                let Some(number) = number else {
                    next += 1;
                    continue;
                };
                self.touch(number, now);
                let replace = |op: &mut Op| {
                    op.inputs = op.inputs.map(|input| if input == read { Place::Accumulator(number) } else { input })
                };
                self.words[now as usize].iter().for_each(|&member| replace(&mut self.ops[member as usize]));
                replace(op);
                reads.remove(next);
                excess -= 1;
            }
            reads.reverse();
        }
        match reads.last() {
            _ if excess == 0 => Ok(()),
            Some(&busiest) if readers(busiest) >= COPY_READERS => Err(Misfit::Wishes(busiest)),
            _ => Err(Misfit::Clash),
        }
    }

    fn commit(&mut self, node: u32, mut op: Op) {
        let now = self.now();
        let overwritten = op.old.and_then(|old| self.only_copy(Place::Value(old)));
        if let Some(number) = if op.work == Work::Broadcast { Some(BROADCAST) } else { overwritten } {
            self.write(number, op.dest, true, now);
            (op.dest, op.old) = (Place::Accumulator(number), None);
        }
        self.ops[node as usize] = op;
        self.word_of[node as usize] = now;
        self.words[now as usize].push(node);
    }

    /// Notes that `value` is no longer needed.
    pub fn forget(&mut self, value: Reg) {
        self.accumulators
            .iter_mut()
            .filter(|held| held.content == Place::Value(value))
            .for_each(|held| held.is_only_copy = false);
    }
}
