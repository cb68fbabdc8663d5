//! Inserts the copies that make every instruction encodable with the chosen banks.

use std::cmp::Reverse;

use cranelift_entity::{EntityRef, PrimaryMap};
use quadrille_regalloc::liveness::{Span, covers};

use super::wishes::fixed_port;
use super::{Banks, Chooser};
use crate::Cause;
use crate::lir::{Function, Inst, Kind, Needs, OLD, Own, R4, Src, UNIFORM, Wired};
use crate::mir::{Reg, Spread};
use crate::registers::{Bank, Register, pinned};

/// An argument is computed straight into its register only if it lives for no more positions than this.
const SHORT_ARGUMENT: usize = 32;
/// How many positions an accumulator's copy of a value is kept for between two readers.
const COPY_REACH: u32 = 12;

/// A value in a file that an accumulator holds too.
struct Twin {
    value: Src,
    copy: Reg,
    /// Where the accumulator is free again, unless it is kept longer.
    until: u32,
}

struct Repairer<'a> {
    chooser: Chooser,
    regs: &'a mut PrimaryMap<Reg, Spread>,
    banks: Banks,
    twins: Vec<Twin>,
    insts: Vec<Inst>,
    /// The position at which the current instruction reads.
    at: u32,
    origin: u32,
}

pub(super) fn repair(function: &mut Function, chooser: Chooser) -> Banks {
    let webs = || function.regs.keys().map(|reg| chooser.webs.of(reg));
    let banks = Banks {
        of: webs().map(|web| chooser.banks[web].unwrap_or(Bank::A)).collect(),
        fixed: webs().map(|web| chooser.accumulators.of[web]).collect(),
        shelters: Vec::new(),
        window: chooser.occupancy.window,
        live_in: None,
    };
    let regs = &mut function.regs;
    let mut repairer = Repairer { chooser, regs, banks, twins: Vec::new(), insts: Vec::new(), at: 0, origin: 0 };
    for b in 0..function.blocks.len() {
        let mut insts = std::mem::take(&mut function.blocks[b].insts).into_iter();
        let params = function.blocks[b].succs.first().map_or(&[][..], |&succ| &function.blocks[succ].params);
        repairer.insts.reserve(insts.len() + insts.len() / 8);
        while let Some(inst) = insts.next() {
            repairer.inst(inst, insts.as_slice(), params);
            repairer.at += 2;
        }
        repairer.twins.clear();
        function.blocks[b].insts = std::mem::take(&mut repairer.insts);
    }
    repairer.banks
}

impl Repairer<'_> {
    fn temporary(&mut self, bank: Bank, accumulator: Option<u8>) -> Reg {
        self.banks.of.push(bank);
        self.banks.fixed.push(accumulator);
        self.regs.push(Spread::Varying)
    }

    /// A temporary in an accumulator that is free along `span`, as a twin of `value`.
    fn twin(&mut self, value: Src, span: Span) -> Option<Reg> {
        let number = self.chooser.accumulators.take_any(std::slice::from_ref(&span))?;
        let copy = self.temporary(Bank::Accumulator, Some(number));
        if !matches!(value, Src::Chip(Wired::Pack(_)) | R4 | UNIFORM) {
            self.twins.push(Twin { value, copy, until: span.end });
        }
        Some(copy)
    }

    /// Changes `src` to its twin, if it has one that can last until now.
    fn read_twin(&mut self, src: &mut Src) -> bool {
        let Some(twin) = self.twins.iter_mut().rfind(|twin| twin.value == *src) else { return false };
        let (longer, number) = (twin.until..self.at + 1, self.banks.fixed[twin.copy.index()]);
        let lasts = longer.is_empty() || number.is_some_and(|number| self.chooser.accumulators.take(number, &[longer]));
        if lasts {
            twin.until = twin.until.max(self.at + 1);
            *src = Src::Reg(twin.copy);
        }
        lasts
    }

    fn bank(&self, src: Src) -> Option<Bank> {
        src.reg().map(|reg| self.banks.of[reg.index()])
    }

    fn spans(&self, reg: Reg) -> &[Span] {
        &self.chooser.webs.spans[self.chooser.webs.of(reg)]
    }

    fn copy_to(&mut self, src: &mut Src, copy: Reg) {
        self.insts.push(Inst::copy(copy, *src, self.origin).because(Cause::Copy));
        *src = Src::Reg(copy);
    }

    fn copy(&mut self, src: &mut Src, bank: Bank) {
        let copy = self.temporary(bank, None);
        self.copy_to(src, copy);
    }

    fn require(&mut self, src: &mut Src, bank: Bank) {
        if self.bank(*src) != Some(bank) {
            self.copy(src, bank);
        }
    }

    /// Copies `src` to a free accumulator, or failing that to `otherwise`.
    fn copy_to_accumulator(&mut self, src: &mut Src, otherwise: Bank) {
        let copy = self.twin(*src, self.at..self.at + 1).unwrap_or_else(|| self.temporary(otherwise, None));
        self.copy_to(src, copy);
    }

    /// Copies `src` to where `model` is.
    fn copy_like(&mut self, src: &mut Src, model: Reg) {
        let copy = self.temporary(self.banks.of[model.index()], self.banks.fixed[model.index()]);
        self.copy_to(src, copy);
    }

    fn inst(&mut self, mut inst: Inst, following: &[Inst], params: &[Reg]) {
        self.origin = inst.origin;
        self.twins.retain(|twin| twin.until + COPY_REACH > self.at && !inst.is_call());
        let mut after = Vec::new();
        match inst.kind {
            Kind::Alu(_) => self.inputs(&mut inst, following),
            Kind::Rotate | Kind::Broadcast if inst.rotates() => {
                let is_ready = self.bank(inst.srcs[0]) == Some(Bank::Accumulator) || self.read_twin(&mut inst.srcs[0]);
                if !is_ready {
                    self.copy_to_accumulator(&mut inst.srcs[0], Bank::Accumulator);
                }
            }
            Kind::Chip(Own::VpmWrite) => {
                let crowded = |bank: &Bank| {
                    let count = inst.srcs.iter().filter(|&&src| self.bank(src) == Some(*bank)).count();
                    count as u32 > bank.share(self.banks.window)
                };
                if let Some(bank) = self.bank(inst.srcs[0]).filter(crowded) {
                    self.copy(&mut inst.srcs[0], bank.other_file());
                }
            }
            Kind::Jump => {
                for (arg, &param) in inst.srcs.iter_mut().zip(params) {
                    if self.bank(*arg) != self.bank(Src::Reg(param)) {
                        self.copy_like(arg, param);
                    }
                }
            }
            Kind::Call(_) | Kind::Chip(Own::CallRoutine) | Kind::Enter | Kind::Return => {
                self.convention(&mut inst, &mut after)
            }
            _ => {}
        }
        if let Some(old) = inst.old() {
            if self.chooser.webs.of(old) != self.chooser.webs.of(inst.defs[0]) {
                self.copy_like(&mut inst.srcs[OLD], inst.defs[0]);
            }
        } else if matches!(inst.kind, Kind::Alu(_)) {
            after.extend(self.bypass(&mut inst, following));
        } else if inst.is_call() {
            self.shelter_accumulators();
        }
        self.insts.push(inst);
        after.into_iter().for_each(|inst| self.insts.push(inst));
    }

    fn inputs(&mut self, inst: &mut Inst, following: &[Inst]) {
        let unpacked = inst.form.unpack.map(|(input, _)| usize::from(input));
        for (input, src) in inst.srcs[..2].iter_mut().enumerate() {
            if Some(input) == unpacked {
                self.require(src, Bank::A);
            } else if src.reg().is_some() {
                _ = self.read_twin(src);
            }
        }
        let [a, b] = [0, 1].map(|i| self.bank(inst.srcs[i]).or(fixed_port(inst.srcs[i])));
        let Some(file) = a.filter(|&bank| a == b && bank != Bank::Accumulator) else { return };
        if inst.srcs[0] != inst.srcs[1] || unpacked.is_some() {
            // A copy serves the next readers too. Failing that, the older input can be copied earlier, on an idle ALU.
            let merit = |i: usize| {
                let soon = following.iter().take(COPY_REACH as usize / 2);
                let readers = soon.filter(|other| other.inputs().contains(&inst.srcs[i])).count();
                (readers, Reverse(inst.srcs[i].reg().and_then(|reg| self.started(reg))))
            };
            let input = unpacked.map_or_else(|| usize::from(merit(1) > merit(0)), |input| 1 - input);
            let input = &mut inst.srcs[input];
            if !self.read_twin(input) {
                self.copy_to_accumulator(input, file.other_file());
            }
        }
    }

    /// Where the span of `reg`'s web that reaches the current instruction starts.
    fn started(&self, reg: Reg) -> Option<u32> {
        let spans = self.spans(reg);
        spans.get(spans.partition_point(|span| span.end <= self.at)).map(|span| span.start)
    }

    /// Sends a result through an accumulator if the next word, which has an ALU to spare, could not read it from its
    /// file in time.
    fn bypass(&mut self, inst: &mut Inst, following: &[Inst]) -> Option<Inst> {
        let result = *inst.defs.first().filter(|def| self.banks.of[def.index()] != Bank::Accumulator)?;
        let partner = usize::from(following.first()?.paired);
        let [reader, next, ..] = &following[partner..] else { return None };
        let waits = reader.inputs().contains(&Src::Reg(result)) && reader.form.unpack.is_none() && !next.paired;
        (waits && !inst.is_move()).then_some(())?;
        inst.defs[0] = self.twin(Src::Reg(result), self.at + 2..self.at + 3 + 2 * partner as u32)?;
        Some(Inst::copy(result, Src::Reg(inst.defs[0]), self.origin).because(Cause::Copy))
    }

    /// Makes room in the files for the accumulators that are live across a call.
    fn shelter_accumulators(&mut self) {
        let across = self.at + 1..self.at + 2;
        let shelters = self.chooser.accumulators.busy_at(across.start).map(|number| {
            let spans = std::slice::from_ref(&across);
            let occupancy = &mut self.chooser.occupancy;
            let file = if occupancy.room(Bank::B, spans) > occupancy.room(Bank::A, spans) { Bank::B } else { Bank::A };
            occupancy.add(file, spans, 1);
            (Register::accumulator(number), self.temporary(file, None))
        });
        let shelters = shelters.collect();
        self.banks.shelters.push(shelters);
    }

    /// Gives pinned operands short lives of their own, so that a call does not disturb the code around it.
    fn convention(&mut self, inst: &mut Inst, after: &mut Vec<Inst>) {
        for i in 0..inst.srcs.len() {
            let src = inst.srcs[i];
            let Some(register) = pinned(inst.kind, i) else {
                self.require(&mut inst.srcs[i], Bank::A);
                continue;
            };
            let suits = src.reg().is_some_and(|reg| {
                let short = self.started(reg).is_some_and(|start| (start..self.at).len() <= SHORT_ARGUMENT);
                inst.kind == Kind::Return
                    || short && self.spans(reg).len() == 1 && !covers(self.spans(reg), self.at + 1)
            });
            if !suits || self.bank(src) != Some(register.bank) || inst.srcs[..i].contains(&src) {
                self.copy(&mut inst.srcs[i], register.bank);
            }
        }
        for (i, def) in inst.defs.iter_mut().enumerate() {
            let Some(register) = pinned(inst.kind, i) else { continue };
            let crosses_call = self.chooser.calls_within(self.spans(*def)).next().is_some();
            if self.banks.of[def.index()] != register.bank || crosses_call {
                let result = std::mem::replace(def, self.temporary(register.bank, None));
                after.push(Inst::copy(result, Src::Reg(*def), self.origin).because(Cause::Copy));
            }
        }
    }
}
