//! Turns allocated instructions, and the moves that regalloc2 added, into real operations.

use quadrille_qpu_asm::{Alu, BranchCond, Cond, Dest, Input, Instruction, Rotate, Signal, Source, Write};
use quadrille_regalloc::spill::Spills;
use regalloc2::{Allocation, Edit, Output, ProgPoint};
use smallvec::SmallVec;

use super::memory::{self, Home, Memory, SpillCode};
use super::op::{self, Note, Op, Usage};
use super::{Block, Exit, Function, cleanup, slots};
use crate::Cause;
use crate::allocate::{Allocated, register};
use crate::lir::{self, Guard, Inst, Kind, Needs, Own, R4, Sink, Slot, Src, Sync, UNIFORM, Wired};
use crate::mir::{self, Opcodes};
use crate::registers::{Budget, Register};

/// A source with its register known.
#[derive(Clone, Copy)]
enum Value {
    Readable(Source),
    Const(u32),
    Parameter(u32),
}

struct Expander<'a> {
    budget: &'a Budget<'a>,
    memory: &'a Memory,
    /// The spiller's slots, and then regalloc2's from `first_overflow` on.
    homes: Vec<Home>,
    first_overflow: usize,
    blocks: Vec<Block>,
    ops: Vec<Op>,
    note: Note,
    holds_mutex: bool,
    /// A spill's DMA store may still be running.
    storing: bool,
    ram_spills: u32,
    calls: Vec<CallSite>,
    is_main: bool,
}

struct CallSite {
    /// The block that ends in the call.
    block: usize,
    results: Vec<Register>,
    /// Where regalloc2 put each shelter.
    shelters: Vec<Register>,
}

impl CallSite {
    /// The block, each register to keep, and one that the callee leaves alone.
    ///
    /// regalloc2 is told that the registers in `kept` survive. If it has moved a value out of one, it may use that
    /// for a result, or for another's shelter, which must then go on to this one's.
    fn shelters(&self, kept: &[(Register, crate::mir::Reg)]) -> Vec<(usize, Register, Register)> {
        let shelter_of =
            |register: &Register| kept.iter().position(|kept| kept.0 == *register).map(|i| self.shelters[i]);
        let holds_value = |register: &Register| !self.results.contains(register) && !self.shelters.contains(register);
        let last = |register| std::iter::successors(Some(register), shelter_of).last().unwrap_or(register);
        kept.iter()
            .map(|kept| kept.0)
            .filter(holds_value)
            .map(|register| (self.block, register, last(register)))
            .collect()
    }
}

pub fn expand(
    function: &lir::Function,
    Allocated { output, shelters }: &Allocated,
    spills: &Spills,
    budget: &Budget,
    memory: &mut Memory,
    is_main: bool,
) -> Function {
    let edited = output.edits.iter().flat_map(|&(_, Edit::Move { from, to })| [from, to]);
    let allocated = output.allocs.iter().copied().chain(edited).filter_map(register);
    let packs = (budget.registers - spills.packs..budget.registers).map(Register::numbered);
    let called = function.insts().fold(0, |all, inst| all | budget.clobbered_by(inst));
    let used = allocated.chain(packs).fold(called, |all, register| all | register.bit());
    let mut free: Vec<Register> = (0..budget.registers).map(Register::numbered).collect();
    free.retain(|register| used & register.bit() == 0);
    let homes = slots::find_homes(function, output, &spills.memory, free, memory, is_main);
    let clobbers =
        homes.iter().fold(used, |all, home| if let Home::Register(taken) = home { all | taken.bit() } else { all });

    let mut expander = Expander {
        budget,
        memory,
        homes,
        first_overflow: spills.memory.len(),
        blocks: Vec::new(),
        ops: Vec::new(),
        note: Note { origin: 0, cause: Cause::Work, parameter: None },
        holds_mutex: false,
        storing: false,
        ram_spills: 0,
        calls: Vec::new(),
        is_main,
    };
    expander.blocks(function, output);
    let mut blocks = expander.blocks;
    let shelters = expander.calls.iter().zip(shelters).flat_map(|(call, kept)| call.shelters(kept));
    cleanup::clean(&mut blocks, shelters);
    Function { blocks, clobbers }
}

fn sink(sink: Sink) -> Dest {
    match sink {
        Sink::None | Sink::Shown => Dest::None,
        Sink::Tmu(unit) => Dest::Tmu(unit),
        Sink::Sfu(function) => Dest::Sfu(function),
        Sink::UniformAddress => Dest::UniformsAddress,
        Sink::Pack(register) => register.dest(),
    }
}

impl Value {
    fn source(self) -> Source {
        match self {
            Value::Readable(source) => source,
            _ => unreachable!("large constants were put in registers"),
        }
    }

    fn move_to(self, write: Write, note: Note) -> Op {
        match self {
            Value::Readable(source) => Op::alu(mir::Alu::Move, write, [source.into(); 2], false, note),
            Value::Const(word) => Op::new(Instruction::load(write, word), note),
            Value::Parameter(number) => Op::new(Instruction::load(write, 0), Note { parameter: Some(number), ..note }),
        }
    }
}

impl Expander<'_> {
    fn blocks(&mut self, function: &lir::Function, output: &Output) {
        // A call ends a block here, so blocks are numbered anew.
        let mut firsts = vec![0];
        for (b, block) in function.blocks.iter().enumerate() {
            firsts.push(firsts[b] + 1 + block.insts.iter().filter(|inst| inst.is_call()).count());
        }
        self.blocks.reserve(firsts[function.blocks.len()]);
        let mut enters_with_mutex = vec![false; function.blocks.len()];
        let mut edits = output.edits.iter().peekable();
        let mut index = regalloc2::Inst::new(0);
        for (b, block) in function.blocks.iter().enumerate() {
            self.holds_mutex = enters_with_mutex[b];
            self.storing = self.memory.ram_bytes() > 0 && b > 0;
            self.ops.reserve(block.insts.len() + block.insts.len() / 8 - 1);
            let succs: SmallVec<[usize; 2]> = block.succs.iter().map(|&succ| firsts[succ]).collect();
            for inst in &block.insts {
                self.note.origin = inst.origin;
                while let Some(&(_, Edit::Move { from, to })) = edits.next_if(|edit| edit.0 <= ProgPoint::before(index))
                {
                    self.edit(from, to);
                }
                self.note.cause = inst.cause;
                let registers = output.inst_allocs(index).iter().filter_map(|&allocation| register(allocation));
                if let Some((exit, exit_access)) = self.inst(inst, registers, &succs) {
                    self.blocks.push(Block {
                        ops: std::mem::take(&mut self.ops),
                        exit,
                        exit_access,
                        live_in: 0,
                        origin: inst.origin,
                        weight: block.weight,
                        cold: block.cold,
                        ram_spills: std::mem::take(&mut self.ram_spills),
                        source: (0, block.source),
                    });
                }
                index = index.next();
            }
            block.succs.iter().for_each(|&succ| enters_with_mutex[succ] = self.holds_mutex);
        }
    }

    fn spill_code(&mut self, home: Home) -> SpillCode<'_> {
        self.ram_spills += u32::from(matches!(home, Home::Ram(_)));
        self.memory_code(Note { cause: Cause::Spill, ..self.note })
    }

    fn memory_code(&mut self, note: Note) -> SpillCode<'_> {
        SpillCode {
            ops: &mut self.ops,
            note,
            memory: self.memory,
            holds_mutex: self.holds_mutex,
            storing: &mut self.storing,
        }
    }

    fn store(&mut self, home: Home, value: Value) {
        let mut code = self.spill_code(home);
        let note = code.note;
        code.store(home, |dest| value.move_to(dest.into(), note));
    }

    fn edit(&mut self, from: Allocation, to: Allocation) {
        let home = |slot: Allocation| self.homes[self.first_overflow + slot.index()];
        self.note.cause = Cause::Copy;
        match (register(from), register(to)) {
            (Some(from), Some(to)) => self.mov(to.dest(), Value::Readable(from.source())),
            (Some(from), None) => self.store(home(to), Value::Readable(from.source())),
            (None, Some(to)) => {
                let home = home(from);
                self.spill_code(home).load(home, to.dest());
            }
            (None, None) => unreachable!("regalloc2 moves between slots through a register"),
        }
    }

    fn home(&self, slot: Slot) -> Home {
        match slot {
            Slot::Memory(slot) => self.homes[slot as usize],
            Slot::Argument(slot) => Home::Ram(slot),
            Slot::Web(_) | Slot::Packed { .. } => unreachable!("every web has a home, and every pack its code"),
        }
    }

    fn push(&mut self, instruction: impl Into<Instruction>) {
        self.ops.push(Op::new(instruction.into(), self.note));
    }

    fn mov(&mut self, to: Dest, value: Value) {
        self.ops.push(value.move_to(to.into(), self.note));
    }

    fn rotate(&mut self, write: Write, value: Value, by: Src, by_value: Value) {
        let rotate = if let Src::Const(lanes) = by {
            Rotate::By(lanes as u8 % 16)
        } else {
            self.mov(Dest::R5Broadcast, by_value);
            Rotate::ByR5
        };
        self.push(Alu { rotate: Some(rotate), ..Alu::mul_mov(write, value.source()) });
    }

    fn alu(&mut self, op: mir::Alu, inst: &Inst, write: Write, values: &[Value]) {
        if inst.is_plain_move() {
            return self.ops.push(values[0].move_to(write, self.note));
        }
        let input = |i: usize| {
            let part = inst.form.unpack.filter(|&(input, _)| usize::from(input) == i).map(|(_, part)| part.unpack());
            Input { source: values[i].source(), unpack: part.unwrap_or_default() }
        };
        let inputs = [input(0), input(usize::from(!op.is_unary()))];
        self.ops.push(Op::alu(op, write, inputs, inst.form.sets_flags, self.note));
    }

    /// Returns how the block ends, if `inst` ends it.
    fn inst(
        &mut self,
        inst: &Inst,
        mut registers: impl Iterator<Item = Register>,
        succs: &[usize],
    ) -> Option<(Exit, Usage)> {
        let (mut values, mut results) = (SmallVec::<[Value; 5]>::new(), SmallVec::<[Register; 4]>::new());
        let srcs = if matches!(inst.kind, Kind::Jump) { &[] } else { &inst.srcs[..] };
        for (i, &src) in srcs.iter().enumerate() {
            values.push(match src {
                // As in `Inst::operands`.
                Src::Reg(reg) => match srcs[..i].iter().position(|earlier| earlier.reg() == Some(reg)) {
                    Some(earlier) => values[earlier],
                    None => Value::Readable(registers.next().expect("each value has a register").source()),
                },
                Src::Const(word) => Source::small(word).map_or(Value::Const(word), Value::Readable),
                Src::Parameter(number) => Value::Parameter(number),
                Src::None | Src::Lane => Value::Readable(Source::Lane),
                UNIFORM => Value::Readable(Source::Uniform),
                R4 => Value::Readable(Source::R4),
                Src::Chip(Wired::Pack(register)) => Value::Readable(register.source()),
            });
        }
        registers.for_each(|register| results.push(register));
        let dest = results.first().map_or(sink(inst.form.sink), |register| register.dest());
        let cond = inst.guard.map_or(Cond::Always, |guard| Cond::new(guard.flag, guard.set));
        let write = Write { cond, ..dest.into() };
        if self.storing && (inst.is_call() || matches!(inst.kind, Kind::Chip(Own::DmaStore) | Kind::Return)) {
            self.sync(Sync::StoreWait);
        }
        match inst.kind {
            Kind::Alu(op) => self.alu(op, inst, write, &values),
            Kind::Rotate => self.rotate(write, values[0], inst.srcs[1], values[1]),
            Kind::Broadcast => {
                match inst.srcs.get(1) {
                    Some(&by) => self.rotate(Dest::R5Broadcast.into(), values[0], by, values[1]),
                    None => self.mov(Dest::R5Broadcast, values[0]),
                }
                self.mov(dest, Value::Readable(Source::R5));
            }
            Kind::Chip(Own::TmuResult(unit)) => self.push(Alu::signal(Signal::load_tmu(unit))),
            Kind::Chip(Own::SfuResult) => unreachable!("it became a copy of r4"),
            Kind::Chip(Own::VpmWrite) => {
                self.mov(Dest::WriteSetup, values[0]);
                values[1..].iter().for_each(|&value| self.mov(Dest::Vpm, value));
            }
            Kind::Chip(Own::VpmRead) => {
                self.mov(Dest::ReadSetup, values[0]);
                results.iter().for_each(|result| self.mov(result.dest(), Value::Readable(Source::Vpm)));
            }
            Kind::Chip(Own::DmaStore) => {
                self.memory_code(self.note).before_dma_store();
                self.start_dma(Dest::WriteSetup, Dest::DmaStoreAddress, &values);
                self.memory_code(self.note).after_dma_store();
            }
            Kind::Chip(Own::DmaLoad) => self.start_dma(Dest::ReadSetup, Dest::DmaLoadAddress, &values),
            Kind::Chip(Own::Sync(sync)) => self.sync(sync),
            Kind::Save(slot) => self.store(self.home(slot), values[0]),
            Kind::Restore(slot) => {
                let home = self.home(slot);
                self.spill_code(home).load(home, dest);
            }
            Kind::Enter if self.is_main => {
                Register::SPILL_BASES.iter().for_each(|base| self.mov(base.dest(), Value::Readable(Source::Uniform)));
            }
            Kind::Enter | Kind::Undefined | Kind::Anchor => {}
            _ => return Some(self.exit(inst, &values, &results, succs)),
        }
        None
    }

    fn start_dma(&mut self, setup: Dest, start: Dest, values: &[Value]) {
        for (i, &value) in values.iter().enumerate() {
            self.mov(if i + 1 == values.len() { start } else { setup }, value);
        }
    }

    fn sync(&mut self, sync: Sync) {
        match sync {
            Sync::StoreWait => self.push(Alu::read(Source::DmaStoreWait)),
            Sync::LoadWait => self.push(Alu::read(Source::DmaLoadWait)),
            Sync::Acquire => self.push(memory::acquire()),
            Sync::Release => self.ops.push(memory::release(self.note)),
        }
        self.storing &= sync != Sync::StoreWait;
        self.holds_mutex = sync == Sync::Acquire || self.holds_mutex && sync != Sync::Release;
    }

    fn exit(&mut self, inst: &Inst, values: &[Value], results: &[Register], succs: &[usize]) -> (Exit, Usage) {
        let reads = values.iter().fold(0, |all, value| all | op::resource(value.source()));
        let mut access = Usage { reads, ..Usage::default() };
        let target = || match values[0].source() {
            Source::A(register) => register,
            _ => unreachable!("a branch target was put in file A"),
        };
        let next = self.blocks.len() + 1;
        let exit = match (inst.kind, inst.guard) {
            (Kind::Branch { all }, Some(Guard { flag, set, .. })) => {
                access.reads |= op::FLAGS;
                Exit::Branch { cond: BranchCond::new(flag, set, all), taken: succs[0], other: succs[1] }
            }
            (Kind::Call(callee), _) => Exit::Call { callee: callee.as_u32() as usize, next },
            (Kind::Chip(Own::CallRoutine), _) => Exit::Routine { register: target(), next },
            (Kind::Return, _) if self.is_main => {
                self.mov(Dest::Interrupt, Value::Const(1));
                Exit::End
            }
            (Kind::Return, _) => Exit::Return { register: target() },
            _ => Exit::Jump(succs[0]),
        };
        if inst.is_call() {
            access.writes = op::registers(self.budget.clobbered_by(inst)) | op::ACCUMULATORS | op::FLAGS;
            access.kills = access.writes;
            let (results, shelters) = results.split_at(inst.defs.len());
            self.calls.push(CallSite {
                block: self.blocks.len(),
                results: results.to_vec(),
                shelters: shelters.to_vec(),
            });
        }
        (exit, access)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shelter_is_never_a_register_that_the_callee_overwrites() {
        let [live, emptied, result, safe, spare] = [8, 10, 1, 20, 22].map(Register::numbered);
        let kept = [emptied, live, result].map(|register| (register, crate::mir::Reg::from_u32(0)));
        let call = CallSite { block: 3, results: vec![result], shelters: vec![safe, emptied, spare] };
        assert_eq!(call.shelters(&kept), [(3, live, safe)]);
    }
}
