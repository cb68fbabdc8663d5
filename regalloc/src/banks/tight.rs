//! Fixes the registers of a file that is nearly full.
//!
//! regalloc2 places the longest ranges first, and in a full file the gaps that are left do not fit the rest, so it
//! spills values that there is room for. Taken in order of definition, an SSA value always finds a register. So that
//! order is imposed through constraints, and regalloc2 is left the moves on edges and any value that did not fit.

use cranelift_entity::EntityRef;

use super::Banks;
use crate::lir::{Function, Inst, Kind, Src};
use crate::liveness::{Liveness, Span, covers, slice, slice_mut, within};
use crate::mir::{Reg, Spread};
use crate::registers::{Bank, Budget, Register, pinned};
use crate::webs::Webs;

/// A register that was in use this few positions ago is avoided, to leave the scheduler some freedom.
const RECENT: u32 = 8;

/// A set of registers, by [`Register::bit`], at each position.
#[derive(Clone)]
struct Timeline(Vec<u64>);

impl Timeline {
    fn during(&self, spans: &[Span]) -> u64 {
        spans.iter().fold(0, |all, span| slice(&self.0, span).iter().fold(all, |all, set| all | set))
    }

    fn add(&mut self, spans: &[Span], bit: u64) {
        spans.iter().for_each(|span| slice_mut(&mut self.0, span).iter_mut().for_each(|set| *set |= bit));
    }
}

struct Fixer<'a> {
    liveness: &'a Liveness,
    webs: Webs,
    busy: Timeline,
    /// Where webs hope to have their register again.
    hoped: Timeline,
    /// The position of each call, and what it overwrites.
    calls: Vec<(u32, u64)>,
    /// The register of each value, and that of each web's latest member, or 0.
    bits: Vec<u64>,
    web_bits: Vec<u64>,
    /// The registers of each file.
    files: [u64; 2],
}

fn register(bit: u64) -> Register {
    Register::numbered(bit.trailing_zeros())
}

pub fn fix_registers(function: &mut Function, banks: &mut Banks, budget: &Budget, files: &[Bank]) {
    let liveness = Liveness::of_values(function);
    let empty = Timeline(vec![0; liveness.positions() + 1]);
    let window = || (0..banks.window).map(Register::numbered);
    let calls = (1..).step_by(2).zip(function.insts()).filter(|(_, inst)| inst.is_call());
    let mut fixer = Fixer {
        liveness: &liveness,
        webs: Webs::new(function, liveness.spans.clone()),
        busy: empty.clone(),
        hoped: empty,
        calls: calls.map(|(position, inst)| (position, budget.clobbered_by(inst))).collect(),
        bits: vec![0; function.regs.len()],
        web_bits: vec![0; function.regs.len()],
        files: [Bank::A, Bank::B].map(|file| window().filter(|other| other.bank == file).map(Register::bit).sum()),
    };
    fixer.follow_convention(function);
    for block in &function.blocks {
        for reg in block.defs().filter(|reg| files.contains(&banks.of[reg.index()])) {
            let bit = fixer.choose(reg, banks.of[reg.index()]);
            banks.fixed[reg.index()] = (bit != 0).then(|| register(bit).index);
        }
    }
    fixer.add_shelters(function, banks);

    // A constraint needs an operand, and a parameter may only be passed on.
    for block in function.blocks.iter_mut().filter(|block| !block.params.is_empty()) {
        let fixed = block.params.iter().filter(|param| banks.fixed[param.index()].is_some());
        let srcs: Vec<Src> = fixed.copied().map(Src::Reg).collect();
        block.insts.insert(0, Inst::new(Kind::Anchor, &srcs, &[], block.insts[0].origin));
    }
}

impl Fixer<'_> {
    fn follow_convention(&mut self, function: &Function) {
        for (at, inst) in function.insts().enumerate() {
            let mut convention = 0;
            for (i, reg) in inst.operands().chain(inst.defs.iter().copied().enumerate()) {
                let Some(bit) = pinned(inst.kind, i).map(Register::bit) else { continue };
                let spans = &self.liveness.spans[reg.index()];
                // A result may be an argument in turn, or be kept while another call's arguments are set.
                if self.bits[reg.index()] == 0 && self.busy.during(spans) & bit == 0 {
                    self.bits[reg.index()] = bit;
                    self.busy.add(spans, bit);
                }
                convention |= bit;
            }
            self.busy.0[2 * at + 1] |= convention;
            self.busy.0[2 * at] |= if inst.kind == Kind::Return { convention } else { 0 };
        }
    }

    /// What the calls within `spans` overwrite.
    fn clobbered(&self, spans: &[Span]) -> u64 {
        within(&self.calls, spans, |call| call.0).fold(0, |all, call| all | call.1)
    }

    fn choose(&mut self, reg: Reg, file: Bank) -> u64 {
        let (own, web) = (&self.liveness.spans[reg.index()], self.webs.of(reg));
        let whole = &self.webs.spans[web];
        if self.bits[reg.index()] == 0 {
            let mut choices = self.files[file as usize] & !self.busy.during(own);
            let mut prefer = |set: &dyn Fn() -> u64| {
                let narrowed = if choices.count_ones() > 1 { choices & set() } else { 0 };
                choices = if narrowed == 0 { choices } else { narrowed };
            };
            let recent = own[0].start.saturating_sub(RECENT)..own[0].start;
            prefer(&|| !self.clobbered(own));
            prefer(&|| self.web_bits[web]);
            if self.web_bits[web] == 0 && whole != own {
                prefer(&|| !(self.hoped.during(whole) | self.busy.during(whole) | self.clobbered(whole)));
            }
            prefer(&|| !self.hoped.during(own));
            prefer(&|| !self.busy.during(std::slice::from_ref(&recent)));
            // The lowest, since only the higher ones survive calls.
            self.bits[reg.index()] = choices & choices.wrapping_neg();
            self.busy.add(own, self.bits[reg.index()]);
        }
        let bit = self.bits[reg.index()];
        if bit != 0 && std::mem::replace(&mut self.web_bits[web], bit) == 0 && whole != own {
            self.hoped.add(whole, bit);
        }
        bit
    }

    /// Keeps a value that was left only a callee's register in a free one during the call.
    fn add_shelters(&mut self, function: &mut Function, banks: &mut Banks) {
        let mut exposed: Vec<Reg> = function.regs.keys().filter(|reg| banks.fixed[reg.index()].is_some()).collect();
        exposed.retain(|reg| self.bits[reg.index()] & self.clobbered(&self.liveness.spans[reg.index()]) != 0);
        for (&(position, clobbered), shelters) in self.calls.iter().zip(&mut banks.shelters) {
            let taken = clobbered | self.busy.during(std::slice::from_ref(&(position - 1..position + 1)));
            let mut free = self.files.map(|file| (file & !taken).count_ones() as i32);
            shelters.iter().for_each(|(_, shelter)| free[banks.of[shelter.index()] as usize] -= 1);
            for reg in exposed.iter().filter(|reg| covers(&self.liveness.spans[reg.index()], position)) {
                let (bit, file) = (self.bits[reg.index()], banks.of[reg.index()]);
                // Only this file's registers are known here, so only it has room for certain.
                if bit & clobbered != 0 && free[file as usize] > 0 {
                    free[file as usize] -= 1;
                    banks.of.push(file);
                    banks.fixed.push(None);
                    shelters.push((register(bit), function.regs.push(Spread::Varying)));
                }
            }
        }
    }
}
