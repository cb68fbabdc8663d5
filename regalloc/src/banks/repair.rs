//! Inserts the copies that make every instruction encodable with the chosen banks.

use cranelift_entity::{EntityRef, PrimaryMap};

use super::wishes::fixed_port;
use super::{Banks, Chooser};
use crate::Cause;
use crate::lir::{Function, Inst, Kind, OLD, Src};
use crate::liveness::{Span, covers};
use crate::mir::{Reg, Spread};
use crate::registers::{Bank, pinned};

/// An argument is computed straight into its register only if it lives for no more positions than this.
const SHORT_ARGUMENT: usize = 32;

struct Repairer<'a> {
    chooser: Chooser,
    regs: &'a mut PrimaryMap<Reg, Spread>,
    banks: Vec<Bank>,
    shelters: Vec<Vec<Reg>>,
    insts: Vec<Inst>,
    /// The position at which the current instruction reads.
    at: u32,
    origin: u32,
}

pub(super) fn repair(function: &mut Function, chooser: Chooser) -> Banks {
    let banks = function.regs.keys().map(|reg| chooser.banks[chooser.webs.of(reg)].unwrap_or(Bank::A)).collect();
    let regs = &mut function.regs;
    let mut repairer = Repairer { chooser, regs, banks, shelters: Vec::new(), insts: Vec::new(), at: 0, origin: 0 };
    for b in 0..function.blocks.len() {
        let mut insts = std::mem::take(&mut function.blocks[b].insts).into_iter();
        let params = function.blocks[b].succs.first().map_or(&[][..], |&succ| &function.blocks[succ].params);
        repairer.insts.reserve(insts.len() + insts.len() / 8);
        while let Some(inst) = insts.next() {
            repairer.inst(inst, insts.as_slice(), params);
            repairer.at += 2;
        }
        function.blocks[b].insts = std::mem::take(&mut repairer.insts);
    }
    Banks { of: repairer.banks, shelters: repairer.shelters, window: repairer.chooser.occupancy.window }
}

impl Repairer<'_> {
    fn temporary(&mut self, bank: Bank) -> Reg {
        self.banks.push(bank);
        self.regs.push(Spread::Varying)
    }

    fn bank(&self, src: Src) -> Option<Bank> {
        src.reg().map(|reg| self.banks[reg.index()])
    }

    fn spans(&self, reg: Reg) -> &[Span] {
        &self.chooser.webs.spans[self.chooser.webs.of(reg)]
    }

    fn copy(&mut self, src: &mut Src, bank: Bank) {
        let copy = self.temporary(bank);
        self.insts.push(Inst::copy(copy, *src, self.origin).because(Cause::Copy));
        *src = Src::Reg(copy);
    }

    fn require(&mut self, src: &mut Src, bank: Bank) {
        if self.bank(*src) != Some(bank) {
            self.copy(src, bank);
        }
    }

    /// Takes a register of `bank` for a few positions, if one is free.
    fn borrow(&mut self, bank: Bank, span: Span) -> bool {
        let spans = std::slice::from_ref(&span);
        let free = self.chooser.occupancy.room(bank, spans) > 0;
        self.chooser.occupancy.add(bank, spans, free.into());
        free
    }

    fn inst(&mut self, mut inst: Inst, following: &[Inst], params: &[Reg]) {
        self.origin = inst.origin;
        let mut after = Vec::new();
        match inst.kind {
            Kind::Alu(_) => self.inputs(&mut inst),
            Kind::Rotate | Kind::Broadcast if inst.rotates() => self.require(&mut inst.srcs[0], Bank::Accumulator),
            Kind::VpmWrite => {
                let crowded = |bank: &Bank| {
                    let count = inst.srcs.iter().filter(|&&src| self.bank(src) == Some(*bank)).count();
                    count as u32 > bank.share(self.chooser.occupancy.window)
                };
                if let Some(bank) = self.bank(inst.srcs[0]).filter(crowded) {
                    self.copy(&mut inst.srcs[0], bank.other_file());
                }
            }
            Kind::Jump => {
                inst.srcs.iter_mut().zip(params).for_each(|(arg, param)| self.require(arg, self.banks[param.index()]));
            }
            Kind::Call(_) | Kind::CallRoutine | Kind::Enter | Kind::Return => self.convention(&mut inst, &mut after),
            _ => {}
        }
        if inst.old().is_some() {
            self.require(&mut inst.srcs[OLD], self.banks[inst.defs[0].index()]);
        } else if matches!(inst.kind, Kind::Alu(_)) {
            after.extend(self.bypass(&mut inst, following));
        } else if inst.is_call() {
            self.shelter_accumulators();
        }
        self.insts.push(inst);
        self.insts.append(&mut after);
    }

    fn inputs(&mut self, inst: &mut Inst) {
        let unpacked = inst.unpack.map(|(input, _)| usize::from(input));
        if let Some(input) = unpacked {
            self.require(&mut inst.srcs[input], Bank::A);
        }
        let [a, b] = [0, 1].map(|i| self.bank(inst.srcs[i]).or(fixed_port(inst.srcs[i])));
        let Some(file) = a.filter(|&bank| a == b && bank != Bank::Accumulator) else { return };
        if inst.srcs[0] != inst.srcs[1] || unpacked.is_some() {
            // The older input can be copied earlier, on an idle ALU.
            let age = |i: usize| inst.srcs[i].reg().and_then(|reg| self.started(reg));
            let input = unpacked.map_or_else(|| usize::from(age(1) < age(0)), |input| 1 - input);
            let free = self.borrow(Bank::Accumulator, self.at..self.at + 1);
            self.copy(&mut inst.srcs[input], if free { Bank::Accumulator } else { file.other_file() });
        }
    }

    /// Where the span of `reg`'s web that reaches the current instruction starts.
    fn started(&self, reg: Reg) -> Option<u32> {
        let spans = self.spans(reg);
        spans.get(spans.partition_point(|span| span.end <= self.at)).map(|span| span.start)
    }

    /// Sends a result through an accumulator if the next word, which has an ALU to spare, could not read it from its
    /// file in time. Readers are pointed at the accumulator after allocation.
    fn bypass(&mut self, inst: &mut Inst, following: &[Inst]) -> Option<Inst> {
        let result = *inst.defs.first().filter(|def| self.banks[def.index()] != Bank::Accumulator)?;
        let partner = usize::from(following.first()?.paired);
        let [reader, next, ..] = &following[partner..] else { return None };
        let waits = reader.inputs().contains(&Src::Reg(result)) && reader.unpack.is_none() && !next.paired;
        let span = self.at + 2..self.at + 3 + 2 * partner as u32;
        (waits && !inst.is_move() && self.borrow(Bank::Accumulator, span)).then(|| {
            inst.defs[0] = self.temporary(Bank::Accumulator);
            Inst::copy(result, Src::Reg(inst.defs[0]), self.origin).because(Cause::Copy)
        })
    }

    /// Makes room in the files for the accumulators that are live across a call.
    fn shelter_accumulators(&mut self) {
        let across = self.at + 1;
        let count = self.chooser.occupancy.taken[Bank::Accumulator as usize][across as usize];
        let shelters = (0..count).map(|_| {
            let bank = if self.borrow(Bank::B, across..across + 1) { Bank::B } else { Bank::A };
            self.temporary(bank)
        });
        let shelters = shelters.collect();
        self.shelters.push(shelters);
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
            if self.banks[def.index()] != register.bank || self.chooser.calls_within(self.spans(*def)).next().is_some()
            {
                let result = std::mem::replace(def, self.temporary(register.bank));
                after.push(Inst::copy(result, Src::Reg(*def), self.origin).because(Cause::Copy));
            }
        }
    }
}
