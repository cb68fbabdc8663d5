//! The form that every pass before allocation works on: SSA like the machine IR, but with one shape of instruction,
//! so that a pass finds everything that is read in `srcs` and everything that is defined in `defs`.

use std::fmt::Debug;
use std::hash::Hash;
use std::ops::RangeInclusive;

use cranelift_entity::{EntityRef, PrimaryMap};
use quadrille_mir::{Alu, FuncId, Reg, Spread};
use smallvec::SmallVec;

use crate::Cause;
use crate::spill::Packing;

/// What a chip adds to the working form.
pub trait Chip: Copy + Debug + Default + Ord + Hash + 'static {
    /// Its own kinds of instruction.
    type Op: Copy + Debug + Eq;
    /// What it can read besides values and constants.
    type Source: Copy + Debug + Ord + Hash;
    /// How an instruction reads its inputs and delivers its result. The default does nothing special.
    type Form: Copy + Debug + Default + Eq;
    /// Which of its flags a guard looks at.
    type Flag: Copy + Debug + Eq;
    /// How to compute some flags.
    type Tests: Clone + Debug + Default;

    /// Whether an instruction can hold this constant.
    fn is_small(constant: u32) -> bool;
    /// Whether an instruction that has results must run even if they are unused.
    fn has_effect(inst: &Inst<Self>) -> bool;
    /// Whether it is a call that overwrites no numbered register but the link.
    fn is_routine(op: Self::Op) -> bool;
    /// Whether the result goes to a unit rather than to a register.
    fn has_sink(form: Self::Form) -> bool;
    /// For dumps.
    fn describe(form: Self::Form) -> String {
        if form == Self::Form::default() { String::new() } else { format!("{form:?}") }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Src<C: Chip> {
    None,
    Reg(Reg),
    Const(u32),
    Parameter(u32),
    Lane,
    Chip(C::Source),
}

impl<C: Chip> Src<C> {
    pub fn reg(self) -> Option<Reg> {
        if let Src::Reg(reg) = self { Some(reg) } else { None }
    }

    /// Of a register that is set to this constant.
    pub fn spread(self) -> Spread {
        if self == Src::Lane { Spread::Varying } else { Spread::Uniform }
    }

    pub fn is_small(self) -> bool {
        matches!(self, Src::Const(value) if C::is_small(value))
    }

    /// Whether it is a constant that no instruction can hold.
    pub fn is_large(self) -> bool {
        matches!(self, Src::Const(_) | Src::Parameter(_)) && !self.is_small()
    }
}

/// Where a spilled value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// The spiller's name for it, until it has a home.
    Web(u32),
    /// A bit, a lane or a half of the register with this number.
    Packed { packing: Packing, register: u8, part: u8 },
    /// Numbered within the function.
    Memory(u32),
    /// Memory for an argument or result beyond those passed in registers.
    Argument(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind<C: Chip> {
    /// Reads two inputs. With a guard, [`OLD`] follows them.
    Alu(Alu),
    /// Like `Alu`, on the value and the distance.
    Rotate,
    /// Lane 0 in every lane, after rotating by the second source if there is one.
    Broadcast,
    /// Names whatever a register holds.
    Undefined,
    /// Does nothing, but has its sources in registers.
    Anchor,
    Save(Slot),
    Restore(Slot),
    Call(FuncId),
    /// Defines the return address and the parameters.
    Enter,
    Jump,
    Branch {
        all: bool,
    },
    /// Reads the return address and the results.
    Return,
    Chip(C::Op),
}

/// The source that supplies the lanes where a guard fails. It shares the result's register.
pub const OLD: usize = 2;
/// Until flags are placed, a guarded instruction's sources from here on are the inputs of its tests, in pairs.
pub const TESTS: usize = 3;

/// Indexes [`Function::flags`]. Equal numbers mean equal flags.
pub type FlagsId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard<C: Chip> {
    pub flags: FlagsId,
    pub flag: C::Flag,
    pub set: bool,
}

#[derive(Debug)]
pub struct Inst<C: Chip> {
    pub kind: Kind<C>,
    pub srcs: SmallVec<[Src<C>; 5]>,
    pub defs: SmallVec<[Reg; 4]>,
    pub guard: Option<Guard<C>>,
    pub form: C::Form,
    /// The scheduler means it to share a word with the instruction before.
    pub paired: bool,
    pub origin: u32,
    pub cause: Cause,
}

/// A derived one would copy the lists item by item.
impl<C: Chip> Clone for Inst<C> {
    fn clone(&self) -> Self {
        Self { srcs: SmallVec::from_slice(&self.srcs), defs: SmallVec::from_slice(&self.defs), ..*self }
    }
}

impl<C: Chip> Inst<C> {
    #[inline]
    pub fn new(kind: Kind<C>, srcs: &[Src<C>], defs: &[Reg], origin: u32) -> Inst<C> {
        Inst {
            kind,
            srcs: SmallVec::from_slice(srcs),
            defs: SmallVec::from_slice(defs),
            guard: None,
            form: C::Form::default(),
            paired: false,
            origin,
            cause: Cause::Work,
        }
    }

    pub fn copy(to: Reg, from: Src<C>, origin: u32) -> Inst<C> {
        Inst::new(Kind::Alu(Alu::Move), &[from, Src::None], &[to], origin)
    }

    pub fn because(self, cause: Cause) -> Inst<C> {
        Inst { cause, ..self }
    }

    pub fn uses(&self) -> impl Iterator<Item = Reg> + '_ {
        self.srcs.iter().filter_map(|src| src.reg())
    }

    /// Each value that it reads, once, and the first source that names it. A jump reads none itself.
    pub fn operands(&self) -> impl Iterator<Item = (usize, Reg)> + '_ {
        let srcs = if matches!(self.kind, Kind::Jump) { &[] } else { &self.srcs[..] };
        let is_first = move |&(i, reg): &(usize, Reg)| srcs[..i].iter().all(|earlier| earlier.reg() != Some(reg));
        srcs.iter().enumerate().filter_map(|(i, src)| Some((i, src.reg()?))).filter(is_first)
    }

    /// The sources that go through read ports in one word.
    pub fn inputs(&self) -> &[Src<C>] {
        if matches!(self.kind, Kind::Alu(_)) { &self.srcs[..2] } else { &[] }
    }

    pub fn old(&self) -> Option<Reg> {
        self.guard.and(self.srcs.get(OLD)).and_then(|src| src.reg())
    }

    pub fn is_call(&self) -> bool {
        matches!(self.kind, Kind::Call(_)) || matches!(self.kind, Kind::Chip(op) if C::is_routine(op))
    }

    pub fn is_move(&self) -> bool {
        matches!(self.kind, Kind::Alu(Alu::Move))
    }

    /// Whether it can go once its results are unused.
    pub fn is_pure(&self) -> bool {
        use Kind::{Alu, Broadcast, Chip, Restore, Rotate, Undefined};
        let computes = matches!(self.kind, Alu(_) | Rotate | Broadcast | Undefined | Restore(_) | Chip(_));
        computes && !self.defs.is_empty() && !C::has_effect(self)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Block<C: Chip> {
    pub params: Vec<Reg>,
    /// The last is a `Jump`, `Branch` or `Return`.
    pub insts: Vec<Inst<C>>,
    pub succs: SmallVec<[usize; 2]>,
    pub preds: SmallVec<[usize; 2]>,
    pub depth: u32,
    pub cold: bool,
    /// A guess at how often it runs.
    pub weight: f32,
    /// The first of the input's blocks that it stands for.
    pub source: usize,
}

impl<C: Chip> Block<C> {
    /// Its parameters, and then its results in order.
    pub fn defs(&self) -> impl Iterator<Item = Reg> {
        self.params.iter().chain(self.insts.iter().flat_map(|inst| &inst.defs)).copied()
    }

    pub fn terminator(&self) -> &Inst<C> {
        &self.insts[self.insts.len() - 1]
    }

    pub fn terminator_mut(&mut self) -> &mut Inst<C> {
        let last = self.insts.len() - 1;
        &mut self.insts[last]
    }

    pub fn append(&mut self, insts: impl IntoIterator<Item = Inst<C>>) {
        let last = self.insts.len() - 1;
        self.insts.splice(last..last, insts);
    }
}

#[derive(Clone, Debug, Default)]
pub struct Function<C: Chip> {
    pub blocks: Vec<Block<C>>,
    pub regs: PrimaryMap<Reg, Spread>,
    pub flags: Vec<C::Tests>,
}

impl<C: Chip> Function<C> {
    pub fn insts(&self) -> impl Iterator<Item = &Inst<C>> {
        self.blocks.iter().flat_map(|block| &block.insts)
    }

    pub fn use_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.regs.len()];
        self.insts().for_each(|inst| inst.uses().for_each(|reg| counts[reg.index()] += 1));
        counts
    }

    pub fn add_flags(&mut self, tests: C::Tests) -> FlagsId {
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
