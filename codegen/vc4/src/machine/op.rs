//! One operation on real registers, before it shares a word with others.

use quadrille_qpu_asm::hazard::{Effects, Units};
use quadrille_qpu_asm::{AddOp, Alu, BranchCond, Cond, Dest, Input, Instruction, MulOp, Operation, Source, Write};
use quadrille_regalloc::bits::members;
use quadrille_regalloc::flow;
pub use quadrille_regalloc::flow::{Resources, Usage};

use crate::Cause;
use crate::mir::{self, Opcodes};
use crate::registers::Register;

/// The registers of both files are the low half of [`Resources`], and these the high.
pub const fn units(units: Units) -> Resources {
    (units.bits() as u128) << 64
}

pub const FLAGS: Resources = units(Units::FLAGS);
pub const ACCUMULATORS: Resources = units(Units::R0.union(Units::R1).union(Units::R2).union(Units::R3));
/// What only holds a value, so that writing it is harmless while that value is dead.
pub const STORAGE: Resources = u64::MAX as u128 | ACCUMULATORS | units(Units::R5) | FLAGS;
const DMA: Units = Units::DMA_LOAD.union(Units::DMA_STORE);
/// The units that stay in one order, since they share the VPM.
const VPM_ORDER: Units = Units::VPM.union(Units::SETUPS).union(DMA).union(Units::MUTEX).union(Units::INTERRUPT);
/// A DMA store starts in a later word than the TMU results and uniforms before it, as it may change their memory.
const TMU_MEMORY: Resources = 1 << 127;
const UNIFORM_MEMORY: Resources = 1 << 126;
/// What an operation without any other effect is there for.
const PROFILER: Resources = 1 << 125;

const MUL_ALU: u8 = 2;

/// The ALUs that it takes, as two bits.
pub fn alus(form: &Alu) -> u8 {
    u8::from(form.add.is_some()) | if form.mul.is_some() { MUL_ALU } else { 0 }
}

#[inline]
pub fn resource(source: Source) -> Resources {
    match source {
        Source::A(number) => 1 << number,
        Source::B(number) => 1 << (32 + number),
        Source::Acc(number) => units(Units::accumulator(number)),
        _ => 0,
    }
}

/// The resources of a set of [`Register::bit`]s.
pub fn registers(set: u64) -> Resources {
    members(set).fold(0, |all, number| all | resource(Register::numbered(number).source()))
}

#[inline]
pub fn access(instruction: &Instruction, effects: &Effects) -> Usage {
    let touched = effects.reads | effects.writes;
    let reads = Resources::from(effects.registers_read) | units(effects.reads);
    let mut writes = Resources::from(effects.registers_written) | units(effects.writes);
    writes |= units(touched & (Units::TMUS | Units::UNIFORMS));
    writes |= if touched.intersects(VPM_ORDER) { units(Units::VPM) } else { 0 };
    let stores = effects.writes.contains(Units::DMA_STORE);
    writes |= if stores || effects.reads.intersects(Units::TMUS) { TMU_MEMORY } else { 0 };
    writes |= if stores || effects.reads.contains(Units::UNIFORMS) { UNIFORM_MEMORY } else { 0 };
    writes |= if writes == 0 && reads != 0 && matches!(instruction, Instruction::Alu(_)) { PROFILER } else { 0 };
    let conditional = instruction.writes().iter().any(|write| write.cond.test().is_some());
    Usage { reads, writes, kills: if conditional { 0 } else { writes & STORAGE } }
}

/// What the caller is told about a word.
#[derive(Clone, Copy, Debug)]
pub struct Note {
    pub origin: u32,
    pub cause: Cause,
    pub parameter: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Op {
    pub instruction: Instruction,
    /// The mul ALU's opcode for the same work, if the instruction has it on the add ALU.
    pub on_mul: Option<MulOp>,
    pub effects: Effects,
    pub access: Usage,
    pub note: Note,
}

impl flow::Operation for Op {
    type Cond = BranchCond;
    const STORAGE: Resources = STORAGE;
    const FLAGS: Resources = FLAGS;

    fn access(&self) -> &Usage {
        &self.access
    }

    fn inverse(cond: BranchCond) -> BranchCond {
        cond.test().map_or(cond, |(flag, set, all)| BranchCond::new(flag, !set, !all))
    }
}

impl Op {
    pub fn new(instruction: Instruction, note: Note) -> Op {
        let effects = Effects::of(&instruction);
        Op { instruction, on_mul: None, effects, access: access(&instruction, &effects), note }
    }

    /// Flags come from the add ALU where there is a choice, since the mul ALU's carry is unknown.
    pub fn alu(op: mir::Alu, write: Write, inputs: [Input; 2], set_flags: bool, note: Note) -> Op {
        let (add, mul) = op.opcodes();
        let alu = Alu {
            add: add.map(|op| Operation { op, write, inputs }),
            mul: mul.filter(|_| add.is_none()).map(|op| Operation { op, write, inputs }),
            set_flags,
            ..Alu::NOP
        };
        Op { on_mul: mul.filter(|_| add.is_some() && !set_flags), ..Op::new(alu.into(), note) }
    }

    pub fn mov(to: Dest, from: Source, note: Note) -> Op {
        Op::alu(mir::Alu::Move, to.into(), [from.into(); 2], false, note)
    }

    /// The ways to run it that can share a word.
    pub fn forms(&self) -> [Option<Alu>; 2] {
        let Instruction::Alu(alu) = self.instruction else { return [None; 2] };
        let moved = |(op, add): (_, Operation<_>)| Alu::mul(op, add.write, add.inputs[0], add.inputs[1]);
        [Some(alu), self.on_mul.zip(alu.add).map(moved)]
    }

    /// A bit for each of those forms, by the [`alus`] that it takes.
    pub fn alu_sets(&self) -> u8 {
        let Instruction::Alu(alu) = &self.instruction else { return 0 };
        1 << alus(alu) | u8::from(self.on_mul.is_some() && alu.add.is_some()) << MUL_ALU
    }

    /// The registers of a plain copy of all lanes: where to, and where from.
    #[inline]
    pub fn as_copy(&self) -> Option<(Dest, Source)> {
        let Instruction::Alu(Alu { add: Some(add), set_flags: false, .. }) = self.instruction else { return None };
        let is_move = add.op == AddOp::MOVE && add.write.cond == Cond::Always && add.write.dest != Dest::None;
        (is_move && add.inputs == [add.inputs[0].source.into(); 2]).then_some((add.write.dest, add.inputs[0].source))
    }

    /// Whether it may stall until a unit is ready, so that running it early gains nothing.
    pub fn waits(&self) -> bool {
        self.effects.reads.intersects(Units::TMUS | DMA | Units::MUTEX)
    }

    /// A word is put down to the operation in it that ranks highest here, so that faults name the right source.
    pub fn prominence(&self) -> (bool, bool, bool) {
        let addresses = self.effects.writes.intersects(Units::TMUS | Units::UNIFORMS | DMA);
        (addresses || self.access.writes & PROFILER != 0, self.note.cause == Cause::Work, self.waits())
    }

    /// Changes the instruction's one operation.
    pub fn edit(&mut self, change: impl FnOnce(&mut Write, &mut [Input; 2])) {
        match &mut self.instruction {
            Instruction::Alu(Alu { add: Some(add), .. }) => change(&mut add.write, &mut add.inputs),
            Instruction::Alu(Alu { mul: Some(mul), .. }) => change(&mut mul.write, &mut mul.inputs),
            _ => return,
        }
        *self = Op { on_mul: self.on_mul, ..Op::new(self.instruction, self.note) };
    }
}
