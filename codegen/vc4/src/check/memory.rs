//! The units outside the QPU, as the machine IR and the words both see them.
//!
//! The VPM, the DMA engines and the mutex are one channel of effects, and the uniform stream is another. A lookup is a
//! function of its address. An access whose set-up counts from the QPU's spill row is no effect: it moves a value.

use quadrille_qpu_asm::setup::{DmaLoad, DmaStore, VPM_ROWS, VpmAccess};
use quadrille_qpu_asm::{Dest, Source};
use quadrille_regalloc::check::{self, Checked, Location, Op, Term, Terms};
use smallvec::{SmallVec, smallvec};

use super::decoder::{SPILL_RAM, SPILL_ROWS};
use crate::machine::SLOT_BYTES;
use crate::mir::{Alu, Spread, Vc4Op};

pub const CHANNELS: usize = 2;
const VPM: usize = 0;
const STREAM: usize = 1;

type Terms4 = SmallVec<[Term; 4]>;
pub type Machine = check::Machine<Pending>;

/// One direction of the VPM and its DMA engine.
#[derive(Clone, Default, PartialEq)]
struct Port {
    /// The set-up words that nothing has used yet.
    written: Terms4,
    /// The VPM set-up in force, and how many vectors it has moved.
    current: Option<(Term, u32)>,
}

impl Port {
    fn next_vector(&mut self) -> Checked<(Term, u32)> {
        self.current = match std::mem::take(&mut self.written)[..] {
            [] => self.current.map(|(setup, count)| (setup, count + 1)),
            [setup] => Some((setup, 0)),
            _ => None,
        };
        self.current.ok_or_else(|| "a VPM access lacks its one set-up word".into())
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Pending {
    lookups: [Vec<Term>; 2],
    reading: Port,
    writing: Port,
    /// Whether each register that addresses spill memory has been set.
    pub has_base: [bool; 2],
}

impl Pending {
    pub fn settle(&mut self) -> Checked<()> {
        (self.reading.current, self.writing.current) = (None, None);
        if *self == (Self { has_base: self.has_base, ..Self::default() }) {
            Ok(())
        } else {
            Err("a lookup or a set-up word is left unused".into())
        }
    }
}

fn effect(terms: &mut Terms, token: &mut Term, op: Op, args: &[Term]) -> Term {
    *token = terms.make(op, &std::iter::once(*token).chain(args.iter().copied()).collect::<Terms4>());
    *token
}

/// What the effect that made this token has read.
fn result(terms: &mut Terms, token: Term) -> Term {
    terms.make(Op::Chip("result", 0), &[token])
}

fn next_uniform(terms: &mut Terms, token: &mut Term) -> Term {
    let token = effect(terms, token, Op::Chip("uniform_read", 0), &[]);
    let word = result(terms, token);
    terms.declare(word, Spread::Uniform);
    word
}

/// The program's first or second uniform.
pub fn spill_base(terms: &mut Terms, index: usize) -> Term {
    let mut token = check::first_token(terms);
    (0..index).for_each(|_| _ = next_uniform(terms, &mut token));
    next_uniform(terms, &mut token)
}

const VPM_WRITE: &str = "vpm_write";
const VPM_READ: &str = "vpm_read";

pub fn meaning(terms: &mut Terms, tokens: &mut [Term], op: &Vc4Op, operands: &[Term], results: usize) -> Terms4 {
    let mut in_order = |op, args: &[Term]| effect(terms, &mut tokens[VPM], op, args);
    match op {
        Vc4Op::TmuLoad(_) => return smallvec![terms.make(Op::Chip("tmu_load", 0), operands)],
        Vc4Op::UniformRead => return smallvec![next_uniform(terms, &mut tokens[STREAM])],
        Vc4Op::VpmRead { .. } => {
            let reads: Terms4 =
                (0..results as u32).map(|index| in_order(Op::Chip(VPM_READ, index), operands)).collect();
            return reads.into_iter().map(|token| result(terms, token)).collect();
        }
        Vc4Op::VpmWrite { .. } => {
            (0..)
                .zip(&operands[1..])
                .for_each(|(index, &value)| _ = in_order(Op::Chip(VPM_WRITE, index), &[operands[0], value]));
        }
        Vc4Op::DmaStore { .. } => _ = in_order(Op::Chip("dma_store", 0), operands),
        Vc4Op::DmaLoad { .. } => _ = in_order(Op::Chip("dma_load", 0), operands),
        Vc4Op::DmaStoreWait => _ = in_order(Op::Sync("dma_store_wait"), &[]),
        Vc4Op::DmaLoadWait => _ = in_order(Op::Sync("dma_load_wait"), &[]),
        Vc4Op::MutexAcquire => _ = in_order(Op::Sync("mutex_acquire"), &[]),
        Vc4Op::MutexRelease => _ = in_order(Op::Sync("mutex_release"), &[]),
        Vc4Op::UniformSeek(_) => _ = effect(terms, &mut tokens[STREAM], Op::Chip("uniform_seek", 0), operands),
        Vc4Op::CallRoutine(_) => {
            tokens.iter_mut().for_each(|token| _ = effect(terms, token, Op::Chip("call_routine", 0), operands));
        }
    }
    Terms4::new()
}

pub struct Units<'a> {
    pub terms: &'a mut Terms,
    pub machine: &'a mut Machine,
}

impl Units<'_> {
    /// Runs something on the channels' tokens.
    fn with_tokens<T>(&mut self, run: impl FnOnce(&mut Terms, &mut [Term]) -> T) -> T {
        let mut tokens: [Term; CHANNELS] = std::array::from_fn(|at| self.machine.get(self.terms, at as Location));
        let result = run(self.terms, &mut tokens);
        (0..).zip(tokens).for_each(|(channel, token)| self.machine.set(channel, token));
        result
    }

    /// Does as the operation does, on these operands instead of its own.
    fn perform(&mut self, op: Vc4Op, operands: &[Term]) -> Term {
        let results = self.with_tokens(|terms, tokens| meaning(terms, tokens, &op, operands, 1));
        results.first().copied().unwrap_or_else(|| self.terms.leaf(Op::Junk))
    }

    /// The constant that a term adds to the spill row (0) or to the address of spill RAM (1).
    fn offset_from(&mut self, base: usize, term: Term) -> Option<u32> {
        let base = spill_base(self.terms, base);
        match self.terms.parts(term) {
            (Op::Alu(Alu::Add), &[offset, from]) if from == base => self.terms.constant_of(offset),
            _ => None,
        }
    }

    /// The spill row that a set-up names, given the word for each row, in which it stands at bit `shift`.
    fn spill_row(&mut self, setup: Term, shift: u32, word: impl Fn(u32) -> u32) -> Option<Location> {
        let unshifted = match self.terms.parts(setup) {
            _ if shift == 0 => setup,
            (Op::Alu(Alu::Shl), &[unshifted, by]) if self.terms.constant_of(by) == Some(shift) => unshifted,
            _ => return None,
        };
        let offset = self.offset_from(0, unshifted)?;
        (word(offset % VPM_ROWS) == offset << shift).then_some(SPILL_ROWS + offset % VPM_ROWS)
    }

    fn spill_slot(&mut self, address: Term) -> Option<Location> {
        let offset = self.offset_from(1, address).filter(|offset| offset.is_multiple_of(SLOT_BYTES))?;
        Some(SPILL_RAM + offset / SLOT_BYTES)
    }

    fn copy(&mut self, from: Location, to: Location) {
        self.machine.set(to, self.machine.get(self.terms, from));
    }

    pub fn read(&mut self, source: Source) -> Checked<Term> {
        let op = match source {
            Source::Uniform => Vc4Op::UniformRead,
            Source::DmaLoadWait => Vc4Op::DmaLoadWait,
            Source::DmaStoreWait => Vc4Op::DmaStoreWait,
            Source::Mutex => Vc4Op::MutexAcquire,
            Source::Vpm => {
                let (setup, index) = self.machine.pending.reading.next_vector()?;
                return Ok(match self.spill_row(setup, 0, |row| VpmAccess::rows(row, 1).read_word()) {
                    Some(row) if index == 0 => self.machine.get(self.terms, row),
                    _ => self.with_tokens(|terms, tokens| {
                        let token = effect(terms, &mut tokens[VPM], Op::Chip(VPM_READ, index), &[setup]);
                        result(terms, token)
                    }),
                });
            }
            _ => return Ok(self.terms.leaf(Op::Junk)),
        };
        Ok(self.perform(op, &[]))
    }

    pub fn write(&mut self, dest: Dest, value: Term) -> Checked<()> {
        let (pending, any) = (&mut self.machine.pending, crate::mir::Operand::UNDEFINED);
        match dest {
            Dest::ReadSetup => pending.reading.written.push(value),
            Dest::WriteSetup => pending.writing.written.push(value),
            Dest::Tmu(unit) => {
                let result = self.perform(Vc4Op::TmuLoad(any), &[value]);
                self.machine.pending.lookups[usize::from(unit)].push(result);
            }
            Dest::UniformsAddress => _ = self.perform(Vc4Op::UniformSeek(any), &[value]),
            Dest::MutexRelease => _ = self.perform(Vc4Op::MutexRelease, &[]),
            Dest::Vpm => {
                let (setup, index) = pending.writing.next_vector()?;
                match self.spill_row(setup, 0, |row| VpmAccess::rows(row, 1).write_word()) {
                    Some(row) if index == 0 => self.machine.set(row, value),
                    _ => self.with_tokens(|terms, tokens| {
                        effect(terms, &mut tokens[VPM], Op::Chip(VPM_WRITE, index), &[setup, value]);
                    }),
                }
            }
            Dest::DmaStoreAddress => {
                let mut operands = std::mem::take(&mut pending.writing.written);
                let word = |row| DmaStore::rows(row, 1, 16).word();
                let row = operands.first().and_then(|&setup| self.spill_row(setup, DmaStore::Y_SHIFT, word));
                operands.push(value);
                match row.zip(self.spill_slot(value)) {
                    Some((row, slot)) => self.copy(row, slot),
                    None => _ = self.perform(Vc4Op::DmaStore { setup: any, stride: any, address: any }, &operands),
                }
            }
            Dest::DmaLoadAddress => {
                // The pitch is written first, and is the last operand.
                let mut operands: Terms4 = pending.reading.written.drain(..).rev().collect();
                let word = |row| DmaLoad::rows(row, 1, 16).word();
                let row = operands.first().and_then(|&setup| self.spill_row(setup, DmaLoad::Y_SHIFT, word));
                operands.insert(operands.len().min(1), value);
                match row.zip(self.spill_slot(value)) {
                    Some((row, slot)) => self.copy(slot, row),
                    None => _ = self.perform(Vc4Op::DmaLoad { setup: any, pitch: None, address: any }, &operands),
                }
            }
            _ => return Err(format!("{dest:?} is written")),
        }
        Ok(())
    }

    pub fn take_lookup(&mut self, unit: u8) -> Checked<Term> {
        let lookups = &mut self.machine.pending.lookups[usize::from(unit)];
        if lookups.is_empty() { Err("no lookup is under way".into()) } else { Ok(lookups.remove(0)) }
    }

    pub fn call_routine(&mut self, address: Term) {
        self.perform(Vc4Op::CallRoutine(crate::mir::Operand::UNDEFINED), &[address]);
        (self.machine.pending.reading, self.machine.pending.writing) = Default::default();
    }
}
