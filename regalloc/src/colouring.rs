//! Hands out registers in order of definition, for a file that is nearly full.
//!
//! regalloc2 places the longest ranges first, and in a full file the gaps that are left do not fit the rest, so it
//! spills values that there is room for. Taken in order of definition, an SSA value always finds a register as long as
//! no more values are live than there are registers. Members of a web get the same one where they can.

use std::ops::Range;

use cranelift_entity::EntityRef;
use quadrille_mir::Reg;

use crate::convention::{Budget, pinned};
use crate::lir::{Chip, Function, Kind};
use crate::liveness::{Liveness, Span, within};
use crate::webs::{Webs, copied};

/// A register that was in use this few positions ago is avoided, to leave the scheduler some freedom.
const RECENT: u32 = 8;

const CHUNK: usize = 32;

/// A set of registers, with a bit for each number, at each position.
pub struct Timeline {
    sets: Vec<u64>,
    /// For each chunk of positions: what all of them have besides, and what any has.
    throughout: Vec<u64>,
    somewhere: Vec<u64>,
}

impl Timeline {
    fn new(positions: usize) -> Self {
        Self {
            sets: vec![0; positions],
            throughout: vec![0; positions / CHUNK + 1],
            somewhere: vec![0; positions / CHUNK + 1],
        }
    }

    /// A span's whole chunks, and the positions before and after those.
    fn parts(span: &Span) -> (Range<usize>, [Range<usize>; 2]) {
        let (start, end) = (span.start as usize, span.end as usize);
        let chunks = start.div_ceil(CHUNK)..end / CHUNK;
        if chunks.start > chunks.end {
            return (0..0, [start..end, 0..0]);
        }
        (chunks.clone(), [start..chunks.start * CHUNK, chunks.end * CHUNK..end])
    }

    pub fn during(&self, spans: &[Span]) -> u64 {
        let mut all = 0;
        for (chunks, ends) in spans.iter().map(Self::parts) {
            all = self.somewhere[chunks].iter().fold(all, |all, set| all | set);
            for end in ends.into_iter().filter(|end| !end.is_empty()) {
                all =
                    self.sets[end.clone()].iter().fold(all | self.throughout[end.start / CHUNK], |all, set| all | set);
            }
        }
        all
    }

    fn add(&mut self, spans: &[Span], bits: u64) {
        for (chunks, ends) in spans.iter().map(Self::parts) {
            self.throughout[chunks.clone()].iter_mut().chain(&mut self.somewhere[chunks]).for_each(|set| *set |= bits);
            for end in ends.into_iter().filter(|end| !end.is_empty()) {
                self.somewhere[end.start / CHUNK] |= bits;
                self.sets[end].iter_mut().for_each(|set| *set |= bits);
            }
        }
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
        let calls = (1..).step_by(2).zip(function.insts()).filter(|(_, inst)| inst.is_call());
        Colouring {
            liveness,
            webs: Webs::new(function, copied(&liveness.spans)),
            busy: Timeline::new(liveness.positions() + 1),
            hoped: Timeline::new(liveness.positions() + 1),
            calls: calls.map(|(position, inst)| (position, budget.clobbered_by(inst))).collect(),
            bits: vec![0; function.regs.len()],
            web_bits: vec![0; function.regs.len()],
        }
    }

    /// Gives arguments and results their places first, after which other values may find no register.
    pub fn follow_convention<C: Chip>(&mut self, function: &Function<C>) {
        for (at, inst) in function.insts().enumerate().filter(|(_, inst)| pinned(inst.kind, 1).is_some()) {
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
            let (reads, runs) = (2 * at as u32, 2 * at as u32 + 1);
            self.busy.add(
                std::slice::from_ref(&(if inst.kind == Kind::Return { reads } else { runs }..runs + 1)),
                convention,
            );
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
