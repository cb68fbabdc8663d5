//! Turns a region, which is a run of instructions with no call or barrier, into the chip's operations.
//!
//! It runs after spilling, so flags never have to survive spill code: where they have been lost, the tests run again.
//! The result keeps the source's order, and needs at most [`SLACK`] more registers than the source. So that order is
//! always open to the scheduler.

use cranelift_entity::{EntityRef, EntitySet, PrimaryMap, SecondaryMap};
use quadrille_qpu_asm::LANES;
use quadrille_qpu_asm::v3d::tmu::{Access, Lookup, Type};
use quadrille_qpu_asm::v3d::{self, Cond, Flags, Magic, Pack, Rotate, Version};
use quadrille_regalloc::Cause;
use quadrille_regalloc::convention::SLACK;
use quadrille_regalloc::lir::{FlagsId, Slot};
use quadrille_regalloc::liveness::{Liveness, covers};

use crate::Uniform;
use crate::frame::Frame;
use crate::lir::{DATA, Function, Inst, Kind, Own, Src, Step, Tests};
use crate::lower::opcode;
use crate::mir::{Alu, Reg, Spread};
use crate::op::{Op, Order, Place, Work};

/// How many operations back one may be that sets the flags as it goes, or that moves into a write to the TMU.
const REACH: usize = 64;
const MOVE: Work = Work::Alu(v3d::Op::Mov);

/// The flags of one push.
#[derive(Clone, Copy, Default)]
struct Generation {
    number: u32,
    id: Option<FlagsId>,
    /// How many operations there were after the last that read them.
    read_until: usize,
}

pub struct Selector<'a> {
    version: Version,
    frame: Frame,
    registers: u32,
    tests: &'a [Tests],
    liveness: &'a Liveness,
    pressure: Vec<u32>,
    pub regs: PrimaryMap<Reg, Spread>,
    /// The values that anything but a write to a unit reads.
    needs_register: EntitySet<Reg>,
    undefined: EntitySet<Reg>,
    /// The index and position of each value's operation, which may be those of an earlier region.
    sites: SecondaryMap<Reg, (u32, u32)>,
    /// For each value, the last region in which the backward walk met a read of it.
    read_in: SecondaryMap<Reg, u32>,
    ops: Vec<Op>,
    /// A and B.
    flags: [Generation; 2],
    /// How many operations there were after the last that set flags.
    set_until: usize,
    position: u32,
    note: (u32, Cause),
}

pub fn place(src: Src) -> Place {
    match src {
        Src::Reg(value) => Place::Value(value),
        Src::Const(bits) => Place::constant(bits),
        Src::Parameter(number) => Place::Word(Uniform::Parameter(number)),
        Src::None | Src::Lane => Place::None,
    }
}

/// How many of an instruction's first sources go straight to a unit.
fn sent_sources(inst: &Inst) -> usize {
    match inst.kind {
        Kind::Chip(Own::Lookup { lookup, .. }) => DATA + lookup.data_words(),
        Kind::Chip(Own::UniformSeek) | Kind::Save(Slot::Memory(_) | Slot::Argument(_)) => 1,
        _ => 0,
    }
}

impl<'a> Selector<'a> {
    pub fn new(function: &'a Function, liveness: &'a Liveness, version: Version, frame: Frame, registers: u32) -> Self {
        let kept = function.insts().flat_map(|inst| &inst.srcs[sent_sources(inst)..]);
        let mut needs_register = EntitySet::with_capacity(function.regs.len());
        needs_register.extend(kept.filter_map(|src| src.reg()));
        Selector {
            version,
            frame,
            registers,
            tests: &function.flags,
            liveness,
            pressure: liveness.pressure(),
            regs: function.regs.clone(),
            needs_register,
            undefined: EntitySet::new(),
            sites: SecondaryMap::with_default((u32::MAX, 0)),
            read_in: SecondaryMap::with_default(u32::MAX),
            ops: Vec::new(),
            flags: Default::default(),
            set_until: 0,
            position: 0,
            note: (0, Cause::Work),
        }
    }

    /// Whether `value` is live at the end of the last region.
    pub fn is_live_out(&self, value: Reg) -> bool {
        self.liveness.spans.get(value.index()).is_some_and(|spans| covers(spans, self.position))
    }

    /// How many values are.
    pub fn live_out_count(&self) -> u32 {
        self.pressure[self.position as usize]
    }

    /// The operations of all but the last of `insts`, and of the last one's tests. `flags` are those in A.
    pub fn region(&mut self, insts: &[Inst], position: u32, flags: &mut Option<FlagsId>, out: &mut Vec<Op>) {
        (self.flags, self.set_until) = ([Generation { id: *flags, ..Generation::default() }, Generation::default()], 0);
        for (position, inst) in (position..).step_by(2).zip(insts) {
            (self.position, self.note) = (position, (inst.origin, inst.cause));
            self.inst(inst);
        }
        let last = &insts[insts.len() - 1];
        self.position += u32::from(last.guard.is_some());
        *flags = self.flags[0].id.filter(|_| !last.is_call());
        self.finish(out);
    }

    fn temporary(&mut self) -> Place {
        Place::Value(self.regs.push(Spread::Varying))
    }

    fn source(&self, src: Src) -> Place {
        if src.reg().is_some_and(|value| self.undefined.contains(value)) { Place::constant(0) } else { place(src) }
    }

    fn push(&mut self, mut op: Op) {
        // There is one place for an immediate, and one for a uniform.
        if let [first @ Place::Word(_), second @ Place::Word(_)] = op.inputs
            && first.is_large() == second.is_large()
        {
            op.inputs[0] = self.temporary();
            self.push(Op::copy(op.inputs[0], first));
        }
        if let Place::Value(value) = op.dest {
            self.sites[value] = (self.ops.len() as u32, self.position);
        }
        self.ops.push(op.noted(self.note.0, self.note.1));
    }

    fn mov(&self, dest: Place, from: Src) -> Op {
        match from {
            Src::Lane => Op::nullary(Work::Alu(v3d::Op::Eidx), dest),
            _ => Op::new(MOVE, dest, [self.source(from), Place::None]),
        }
    }

    fn inst(&mut self, inst: &Inst) {
        let dest = inst.defs.first().map_or(Place::None, |&def| Place::Value(def));
        let [a, b] = [0, 1].map(|i| inst.srcs.get(i).map_or(Place::None, |&src| self.source(src)));
        let (flags, generation) = self.condition(inst);
        let guarded = |op: Op| Op { flags, generation, ..op };
        let op = match inst.kind {
            Kind::Alu(Alu::Move) if inst.guard.is_none() && a.is_large() => Op::copy(dest, a),
            Kind::Alu(alu) => {
                let op = match alu {
                    Alu::Move => self.mov(dest, inst.srcs[0]),
                    // Its second half is added once it is known whether a copy comes first.
                    Alu::Mul => Op::alu(v3d::Op::MulTop, dest, a, b),
                    _ => Op::alu(opcode(alu).expect("V3D has this operation"), dest, a, b),
                };
                Op { unpacks: inst.form, old: inst.old(), ..guarded(op) }
            }
            Kind::Rotate => self.rotate(dest, a, b),
            Kind::Broadcast => self.broadcast(dest, a, b),
            Kind::Chip(Own::Sfu(op)) => Op::alu(op, dest, a, Place::None),
            Kind::Chip(Own::Show) => self.mov(Place::Unit(Magic::None), inst.srcs[0]),
            Kind::Chip(Own::AwaitStores) => Op::nullary(Work::Alu(v3d::Op::TmuWt), Place::None),
            Kind::Chip(Own::UniformSeek) => self.send(Magic::UnifA, inst.srcs[0], inst),
            Kind::Chip(Own::UniformRead) => Op::nullary(Work::Stream, dest),
            Kind::Chip(Own::Lookup { lookup, is_ordered }) => {
                let order = if is_ordered { Order::Program } else { Order::Early };
                let address = guarded(self.send(Magic::TmuA, inst.srcs[0], inst));
                self.look_up(address, (lookup, order), &inst.srcs[DATA..][..lookup.data_words()], inst);
                return self.note_read(flags, generation);
            }
            Kind::Save(slot) | Kind::Restore(slot) => {
                let access = if inst.defs.is_empty() { Access::Store } else { Access::Load };
                let address =
                    Op::alu(v3d::Op::Add, Place::Unit(Magic::TmuA), self.frame.register, self.frame.offset(slot));
                let lookup = Lookup { access, kind: Type::Word, by_quad: false };
                return self.look_up(address, (lookup, Order::Frame), &inst.srcs, inst);
            }
            Kind::Undefined => return self.undefined.extend(inst.defs.iter().copied()),
            _ => return,
        };
        self.push(op);
        self.note_read(flags, generation);
    }

    fn look_up(&mut self, address: Op, lookup: (Lookup, Order), data: &[Src], inst: &Inst) {
        for &word in data {
            let op = self.send(Magic::TmuD, word, inst);
            self.push(op);
        }
        self.push(Op { lookup: Some(lookup), ..address });
        inst.defs.iter().for_each(|&result| self.push(Op::nullary(Work::Result, Place::Value(result))));
    }

    /// Writes a source of `inst` to a unit, if possible by the operation that computes it.
    fn send(&mut self, unit: Magic, src: Src, inst: &Inst) -> Op {
        let dest = Place::Unit(unit);
        let Some(value) = src.reg().filter(|&value| !self.needs_register.contains(value)) else {
            return self.mov(dest, src);
        };
        let (index, position) = self.sites[value];
        let producer = self
            .ops
            .get(index as usize)
            .filter(|op| op.dest == Place::Value(value) && self.ops.len() - (index as usize) < REACH);
        let Some(&producer) =
            producer.filter(|op| is_plain(op) && !matches!(op.work, Work::Alu(v3d::Op::MulTop | v3d::Op::UMul24)))
        else {
            return self.mov(dest, src);
        };
        // Its inputs now live on beside the value, until the last write that reads that.
        let span = &self.liveness.spans[value.index()];
        let is_last = !covers(span, self.position + 1) && inst.srcs.iter().filter(|&&own| own == src).count() == 1;
        let is_only = is_last && !self.ops[index as usize..].iter().any(|op| op.inputs.contains(&Place::Value(value)));
        let added = (producer.values().count() as u32).saturating_sub(u32::from(is_only));
        let meanwhile = &mut self.pressure[position as usize + 1..=self.position as usize];
        if span.len() > 1 || meanwhile.iter().any(|live| live + added + SLACK > self.registers) {
            return self.mov(dest, src);
        }
        meanwhile.iter_mut().for_each(|live| *live += added);
        Op { dest, ..producer }
    }

    fn rotate(&mut self, dest: Place, value: Place, by: Place) -> Op {
        let lanes = LANES as u32;
        match (self.version, by) {
            (Version::V42, Place::Word(Uniform::Const(by))) => {
                Op { rotate: Some(Rotate::By((by % lanes) as u8)), ..Op::new(MOVE, dest, [value, Place::None]) }
            }
            (Version::V42, _) => Op { rotate: Some(Rotate::ByR5), ..Op::new(MOVE, dest, [value, by]) },
            // This one rotates downwards.
            (Version::V71, Place::Word(Uniform::Const(by))) => {
                Op::alu(v3d::Op::Rot, dest, value, Place::constant(by.wrapping_neg() % lanes))
            }
            (Version::V71, _) => {
                let down = self.temporary();
                self.push(Op::alu(v3d::Op::Neg, down, by, Place::None));
                Op::alu(v3d::Op::Rot, dest, value, down)
            }
        }
    }

    fn broadcast(&mut self, dest: Place, value: Place, by: Place) -> Op {
        match (self.version, by) {
            (_, Place::None) => Op::new(Work::Broadcast, dest, [value, Place::None]),
            (Version::V42, _) => Op { work: Work::Broadcast, ..self.rotate(dest, value, by) },
            (Version::V71, _) => Op { work: Work::Alu(v3d::Op::Shuffle), ..self.rotate(dest, value, by) },
        }
    }

    fn note_read(&mut self, flags: Flags, generation: u32) {
        if flags != Flags::None {
            self.flags[usize::from(self.flags[0].number != generation)].read_until = self.ops.len();
        }
    }

    /// Runs whichever of an instruction's tests the flags do not hold yet. A branch can only look at A.
    fn condition(&mut self, inst: &Inst) -> (Flags, u32) {
        let Some(guard) = inst.guard else { return (Flags::None, 0) };
        let cond = Flags::If(if guard.set { Cond::IfA } else { Cond::IfNotA });
        let usable = if matches!(inst.kind, Kind::Branch { .. }) { 1 } else { 2 };
        if let Some(held) = self.flags[..usable].iter().find(|held| held.id == Some(guard.flags)) {
            return (cond, held.number);
        }
        let tests = self.tests;
        let steps = &tests[guard.flags as usize].steps;
        let mut prefixes = std::iter::successors(Some(guard.flags), |&id| tests[id as usize].prefix);
        let done = prefixes.find(|&id| Some(id) == self.flags[0].id).map_or(0, |id| tests[id as usize].steps.len());
        let inputs = inst.srcs[inst.srcs.len() - 2 * steps.len()..].chunks(2);
        for (step, inputs) in steps.iter().zip(inputs).skip(done) {
            self.test(step, [self.source(inputs[0]), self.source(inputs[1])]);
        }
        self.flags[0].id = Some(guard.flags);
        (cond, self.flags[0].number)
    }

    fn test(&mut self, &Step { op, unpacks, flags }: &Step, inputs: [Place; 2]) {
        // An earlier operation can set them, if it comes after all that need the flags which that loses.
        let is_push = matches!(flags, Flags::Push(_));
        let quiet =
            self.set_until.max(self.flags[usize::from(is_push)].read_until).max(self.ops.len().saturating_sub(REACH));
        let gives_them = |other: &Op| {
            let gives_integer = other.opcode().is_some_and(|opcode| !opcode.gives_float());
            let is_same = other.work == Work::Alu(op) && other.inputs == inputs && other.unpacks == unpacks;
            is_plain(other) && (is_same || op == v3d::Op::Mov && other.dest == inputs[0] && gives_integer)
        };
        self.set_until = match self.ops[quiet..].iter().rposition(gives_them) {
            Some(index) => {
                self.ops[quiet + index].flags = flags;
                quiet + index + 1
            }
            None => {
                self.push(Op { unpacks, flags, ..Op::new(Work::Alu(op), Place::None, inputs) });
                self.ops.len()
            }
        };
        if is_push {
            self.flags = [Generation { number: self.flags[0].number + 1, id: None, read_until: 0 }, self.flags[0]];
        }
    }

    /// Lets the two sums that only `pair` reads write the halves of its result.
    fn pack_sums(&mut self, pair: &Op) -> bool {
        if pair.work != Work::Alu(v3d::Op::VfPack) || !is_plain(pair) || pair.inputs[0] == pair.inputs[1] {
            return false;
        }
        let sum = |input: Place| {
            let touches = |op: &Op| op.dest == input || op.values().any(|value| Place::Value(value) == input);
            let index = self.ops.len() - 1 - self.ops.iter().rev().take(REACH).position(touches)?;
            let op = &self.ops[index];
            let is_sum = matches!(op.work, Work::Alu(v3d::Op::FAdd | v3d::Op::FSub));
            (op.dest == input && is_sum && is_plain(op)).then_some(index)
        };
        let [Some(low), Some(high)] = pair.inputs.map(sum) else { return false };
        (self.ops[low].pack, self.ops[high].pack) = (Pack::Low, Pack::High);
        let (old, last) = (self.ops[low.min(high)].dest.value(), &mut self.ops[low.max(high)]);
        (last.dest, last.old) = (pair.dest, old);
        true
    }

    /// Walks backwards, to drop what is dead and to copy whatever a conditional write must not destroy.
    fn finish(&mut self, out: &mut Vec<Op>) {
        out.clear();
        let region = self.position;
        while let Some(mut op) = self.ops.pop() {
            let is_live = |this: &Self, value: Reg| this.read_in[value] == region || this.is_live_out(value);
            let is_product = op.work == Work::Alu(v3d::Op::MulTop);
            if op.dest.value().is_some_and(|value| !is_live(self, value)) {
                if !op.sets_flags() && (is_product || !op.has_effect()) {
                    continue;
                }
                op.dest = Place::None;
            }
            if op.inputs.iter().all(|input| input.value().is_some_and(|it| !is_live(self, it))) && self.pack_sums(&op) {
                continue;
            }
            let is_broadcast = |value: Reg| {
                let producer = self.ops.get(self.sites[value].0 as usize);
                producer.is_some_and(|op| op.dest == Place::Value(value) && op.work == Work::Broadcast)
            };
            let kept = op.old.filter(|&old| is_live(self, old) || is_broadcast(old) || self.undefined.contains(old));
            let copy =
                kept.map(|old| Op::copy(self.temporary(), self.source(Src::Reg(old))).noted(op.origin, Cause::Copy));
            op.old = copy.map_or(op.old, |copy| copy.dest.value());
            // A broadcast's register is soon needed for others.
            if op.work == Work::Broadcast && op.dest.value().is_some_and(|value| self.is_live_out(value)) {
                let held = self.temporary();
                out.push(Op::copy(std::mem::replace(&mut op.dest, held), held).noted(op.origin, op.cause));
            }
            if is_product {
                out.push(Op { work: Work::Alu(v3d::Op::UMul24), ..op });
                out.push(Op { dest: Place::None, old: None, flags: Flags::None, ..op });
            } else {
                out.push(op);
            }
            out.extend(copy);
            op.values().chain(kept).for_each(|value| self.read_in[value] = region);
        }
        out.reverse();
    }
}

/// Whether an operation computes a value in every lane from that lane's inputs, and does nothing else.
fn is_plain(op: &Op) -> bool {
    let is_simple = op.flags == Flags::None && op.rotate.is_none() && !op.uses_sfu();
    is_simple && matches!(op.work, Work::Alu(_)) && op.dest.value().is_some()
}
