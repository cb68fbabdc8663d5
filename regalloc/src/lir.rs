//! The form that every pass before allocation works on: SSA like the machine IR, but with one shape of instruction,
//! so that a pass finds everything that is read in `srcs` and everything that is defined in `defs`.

use std::ops::RangeInclusive;

use cranelift_entity::{EntityRef, PrimaryMap};
use quadrille_qpu_asm::{Sfu, SmallImmediate};
use smallvec::SmallVec;

use crate::Cause;
use crate::mir::{Alu, Flag, FuncId, Reg, Spread};
use crate::registers::Register;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Src {
    None,
    Reg(Reg),
    Const(u32),
    Parameter(u32),
    Lane,
    Uniform,
    R4,
    /// A register set aside for packed spills.
    Pack(Register),
}

impl Src {
    pub fn reg(self) -> Option<Reg> {
        if let Src::Reg(reg) = self { Some(reg) } else { None }
    }

    pub fn is_small(self) -> bool {
        matches!(self, Src::Const(value) if SmallImmediate::new(value).is_some())
    }

    /// Whether only a load-immediate can make it.
    pub fn is_large(self) -> bool {
        matches!(self, Src::Const(_) | Src::Parameter(_)) && !self.is_small()
    }
}

/// Where an ALU result goes instead of a virtual register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sink {
    None,
    Tmu(u8),
    Sfu(Sfu),
    UniformAddress,
    /// Nowhere, but the instruction stays.
    Shown,
    Pack(Register),
}

/// A 16-lane place outside the registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// The spiller's name for it, until it has a home.
    Web(u32),
    /// A VPM row or RAM, numbered within the function.
    Memory(u32),
    /// RAM for an argument or result beyond those passed in registers.
    Argument(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sync {
    StoreWait,
    LoadWait,
    Acquire,
    Release,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Reads two inputs. With a guard, [`OLD`] follows them.
    Alu(Alu),
    /// Like `Alu`, on the value and the distance.
    Rotate,
    /// Lane 0 in every lane, after rotating by the second source if there is one.
    Broadcast,
    /// Takes the oldest result of a TMU. Until scheduling, its source is a token that the request defines.
    TmuResult(u8),
    SfuResult,
    /// Names whatever a register holds.
    Undefined,
    /// Does nothing, but has its sources in registers.
    Anchor,
    VpmWrite,
    VpmRead,
    DmaStore,
    DmaLoad,
    Sync(Sync),
    Save(Slot),
    Restore(Slot),
    Call(FuncId),
    CallRoutine,
    /// Defines the return address and the parameters.
    Enter,
    Jump,
    Branch {
        all: bool,
    },
    /// Reads the return address and the results.
    Return,
}

/// The source that supplies the lanes where a guard fails. It shares the result's register.
pub const OLD: usize = 2;
/// Until flags are placed, a guarded instruction's sources from here on are the inputs of its tests, in pairs.
pub const TESTS: usize = 3;

/// Indexes [`Function::flags`]. Equal numbers mean equal flags.
pub type FlagsId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    pub flags: FlagsId,
    pub flag: Flag,
    pub set: bool,
}

/// How to compute some flags.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tests {
    pub ops: SmallVec<[Alu; 2]>,
    /// What the later tests are conditional on.
    pub chain: Option<(Flag, bool)>,
    pub carry: bool,
    /// The flags that all but the last test leave.
    pub prefix: Option<FlagsId>,
}

#[derive(Clone, Debug)]
pub struct Inst {
    pub kind: Kind,
    pub srcs: SmallVec<[Src; 5]>,
    pub defs: SmallVec<[Reg; 4]>,
    pub sink: Sink,
    pub guard: Option<Guard>,
    /// An input that is read through file A's unpacker, and the `Byte` or `Half` that it applies.
    pub unpack: Option<(u8, Alu)>,
    pub sets_flags: bool,
    /// The scheduler means it to share a word with the instruction before.
    pub paired: bool,
    pub origin: u32,
    pub cause: Cause,
}

/// The ALUs that can run an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Add,
    Mul,
    Either,
    /// A signal, which leaves both free.
    Neither,
    Both,
}

impl Inst {
    pub fn new(kind: Kind, srcs: &[Src], defs: &[Reg], origin: u32) -> Inst {
        Inst {
            kind,
            srcs: SmallVec::from_slice(srcs),
            defs: SmallVec::from_slice(defs),
            sink: Sink::None,
            guard: None,
            unpack: None,
            sets_flags: false,
            paired: false,
            origin,
            cause: Cause::Work,
        }
    }

    pub fn copy(to: Reg, from: Src, origin: u32) -> Inst {
        Inst::new(Kind::Alu(Alu::Move), &[from, Src::None], &[to], origin)
    }

    pub fn because(self, cause: Cause) -> Inst {
        Inst { cause, ..self }
    }

    pub fn uses(&self) -> impl Iterator<Item = Reg> + '_ {
        self.srcs.iter().filter_map(|src| src.reg())
    }

    /// Each value that it reads, once, and the first source that names it. A jump reads none itself.
    pub fn operands(&self) -> impl Iterator<Item = (usize, Reg)> + '_ {
        let srcs = if self.kind == Kind::Jump { &[] } else { &self.srcs[..] };
        srcs.iter().enumerate().filter_map(|(i, src)| Some((i, src.reg().filter(|_| !srcs[..i].contains(src))?)))
    }

    /// The sources that go through read ports in one word.
    pub fn inputs(&self) -> &[Src] {
        if matches!(self.kind, Kind::Alu(_)) { &self.srcs[..2] } else { &[] }
    }

    pub fn old(&self) -> Option<Reg> {
        self.guard.and(self.srcs.get(OLD)).and_then(|src| src.reg())
    }

    /// Whether its first source must be in an accumulator.
    pub fn rotates(&self) -> bool {
        self.kind == Kind::Rotate || self.kind == Kind::Broadcast && self.srcs.len() == 2
    }

    pub fn is_call(&self) -> bool {
        matches!(self.kind, Kind::Call(_) | Kind::CallRoutine)
    }

    pub fn is_move(&self) -> bool {
        self.kind == Kind::Alu(Alu::Move)
    }

    /// Whether it is a move that a load-immediate could do.
    pub fn is_plain_move(&self) -> bool {
        self.is_move() && self.unpack.is_none() && !self.sets_flags
    }

    pub fn uses_stream(&self) -> bool {
        self.sink == Sink::UniformAddress || self.inputs().contains(&Src::Uniform)
    }

    /// Whether it can go once its results are unused.
    pub fn is_pure(&self) -> bool {
        let computes = self.kind == Kind::Undefined
            || matches!(
                self.kind,
                Kind::Alu(_) | Kind::Rotate | Kind::Broadcast | Kind::TmuResult(_) | Kind::SfuResult | Kind::Restore(_)
            );
        computes && !self.defs.is_empty() && !self.sets_flags && !self.uses_stream()
    }

    pub fn unit(&self) -> Unit {
        match self.kind {
            Kind::Alu(Alu::Move) if self.srcs[0].is_large() => Unit::Both,
            Kind::Alu(Alu::FMul | Alu::Mul24 | Alu::V8Min | Alu::V8Max) | Kind::Rotate => Unit::Mul,
            Kind::Alu(Alu::Move | Alu::AndBytes | Alu::OrBytes | Alu::V8AddSat | Alu::V8SubSat) => Unit::Either,
            Kind::Alu(_) => Unit::Add,
            Kind::TmuResult(_) | Kind::SfuResult | Kind::Undefined => Unit::Neither,
            _ => Unit::Both,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub params: Vec<Reg>,
    /// The last is a `Jump`, `Branch` or `Return`.
    pub insts: Vec<Inst>,
    pub succs: SmallVec<[usize; 2]>,
    pub preds: SmallVec<[usize; 2]>,
    pub depth: u32,
    pub cold: bool,
    /// A guess at how often it runs.
    pub weight: f32,
    /// The first of the input's blocks that it stands for.
    pub source: usize,
}

impl Block {
    /// Its parameters, and then its results in order.
    pub fn defs(&self) -> impl Iterator<Item = Reg> {
        self.params.iter().chain(self.insts.iter().flat_map(|inst| &inst.defs)).copied()
    }

    pub fn terminator(&self) -> &Inst {
        &self.insts[self.insts.len() - 1]
    }

    pub fn terminator_mut(&mut self) -> &mut Inst {
        let last = self.insts.len() - 1;
        &mut self.insts[last]
    }

    pub fn append(&mut self, insts: impl IntoIterator<Item = Inst>) {
        let last = self.insts.len() - 1;
        self.insts.splice(last..last, insts);
    }
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    pub blocks: Vec<Block>,
    pub regs: PrimaryMap<Reg, Spread>,
    pub flags: Vec<Tests>,
}

impl Function {
    pub fn insts(&self) -> impl Iterator<Item = &Inst> {
        self.blocks.iter().flat_map(|block| &block.insts)
    }

    pub fn use_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.regs.len()];
        self.insts().flat_map(Inst::uses).for_each(|reg| counts[reg.index()] += 1);
        counts
    }

    pub fn add_flags(&mut self, tests: Tests) -> FlagsId {
        self.flags.push(tests);
        self.flags.len() as FlagsId - 1
    }

    /// The blocks of each loop, header first, in the order of the headers.
    pub fn loops(&self) -> Vec<RangeInclusive<usize>> {
        let mut ends: Vec<usize> = vec![0; self.blocks.len()];
        let mut loops = Vec::new();
        for (header, block) in self.blocks.iter().enumerate().rev() {
            let Some(&(mut end)) = block.preds.iter().filter(|&&pred| pred >= header).max() else { continue };
            let mut inner = header;
            while inner < end {
                inner += 1;
                end = end.max(ends[inner]);
            }
            ends[header] = end;
            loops.push(header..=end);
        }
        loops.reverse();
        loops
    }
}
