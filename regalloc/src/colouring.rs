//! Hands out registers in order of definition, for a file that is nearly full.
//!
//! regalloc2 places the longest ranges first, and in a full file the gaps that are left do not fit the rest, so it
//! spills values that there is room for. Taken in order of definition, an SSA value always finds a register as long as
//! no more values are live than there are registers. Members of a web get the same one where they can.

use cranelift_entity::EntityRef;
use quadrille_mir::Reg;

use crate::convention::{Budget, pinned};
use crate::lir::{Chip, Function, Kind};
use crate::liveness::{Liveness, Span, slice, slice_mut, within};
use crate::webs::Webs;

/// A register that was in use this few positions ago is avoided, to leave the scheduler some freedom.
const RECENT: u32 = 8;

/// A set of registers, with a bit for each number, at each position.
#[derive(Clone)]
pub struct Timeline(Vec<u64>);

impl Timeline {
    pub fn during(&self, spans: &[Span]) -> u64 {
        spans.iter().fold(0, |all, span| slice(&self.0, span).iter().fold(all, |all, set| all | set))
    }

    fn add(&mut self, spans: &[Span], bit: u64) {
        spans.iter().for_each(|span| slice_mut(&mut self.0, span).iter_mut().for_each(|set| *set |= bit));
    }
}

pub struct Colouring<'a> {
    pub liveness: &'a Liveness,
    webs: Webs,
    pub busy: Timeline,
    /// Where webs hope to have their register again.
    hoped: Timeline,
    /// The position of each call, and what it overwrites.
    pub calls: Vec<(u32, u64)>,
    /// The register of each value, and that of each web's latest member, or 0.
    pub bits: Vec<u64>,
    web_bits: Vec<u64>,
}

impl<'a> Colouring<'a> {
    pub fn new<C: Chip>(function: &Function<C>, liveness: &'a Liveness, budget: &Budget) -> Self {
        let empty = Timeline(vec![0; liveness.positions() + 1]);
        let calls = (1..).step_by(2).zip(function.insts()).filter(|(_, inst)| inst.is_call());
        Colouring {
            liveness,
            webs: Webs::new(function, liveness.spans.clone()),
            busy: empty.clone(),
            hoped: empty,
            calls: calls.map(|(position, inst)| (position, budget.clobbered_by(inst))).collect(),
            bits: vec![0; function.regs.len()],
            web_bits: vec![0; function.regs.len()],
        }
    }

    /// Gives arguments and results their places first, after which other values may find no register.
    pub fn follow_convention<C: Chip>(&mut self, function: &Function<C>) {
        for (at, inst) in function.insts().enumerate() {
            let mut convention = 0;
            for (i, reg) in inst.operands().chain(inst.defs.iter().copied().enumerate()) {
                let Some(bit) = pinned(inst.kind, i).map(|number| 1u64 << number) else { continue };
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
    pub fn clobbered(&self, spans: &[Span]) -> u64 {
        within(&self.calls, spans, |call| call.0).fold(0, |all, call| all | call.1)
    }

    /// Makes each parameter of block `b` hope for the register of its argument on the most used edge so far.
    pub fn follow_hottest_edge<C: Chip>(&mut self, function: &Function<C>, b: usize) {
        let earlier = function.blocks[b].preds.iter().filter(|&&pred| pred < b).map(|&pred| &function.blocks[pred]);
        let Some(hottest) = earlier.max_by(|a, b| a.weight.total_cmp(&b.weight)) else { return };
        for (arg, &param) in hottest.terminator().uses().zip(&function.blocks[b].params) {
            if self.bits[arg.index()] != 0 {
                self.web_bits[self.webs.of(param)] = self.bits[arg.index()];
            }
        }
    }

    /// Gives `reg` one of the registers in `file`, and returns its bit, or 0 if none is free.
    pub fn choose(&mut self, reg: Reg, file: u64) -> u64 {
        let (own, web) = (&self.liveness.spans[reg.index()], self.webs.of(reg));
        let whole = &self.webs.spans[web];
        if self.bits[reg.index()] == 0 {
            let mut choices = file & !self.busy.during(own);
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
}
