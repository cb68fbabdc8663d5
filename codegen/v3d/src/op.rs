//! One operation of the chip, before it shares a word with others. The same form serves before and after allocation.

use quadrille_qpu_asm::v3d::tmu::Lookup;
use quadrille_qpu_asm::v3d::{self, Flags, Magic, Pack, Rotate, Version};
use quadrille_regalloc::Cause;

use crate::Uniform;
use crate::lir::Unpacks;
use crate::mir::Reg;

/// The accumulator that uniforms and broadcasts fill: r5, or on V3D 7.1 rf0, which no value is allocated to.
pub const BROADCAST: u8 = v3d::ACCUMULATORS - 1;

/// What an operation reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    None,
    Value(Reg),
    File(u8),
    /// On V3D 7.1, any of them is rf0.
    Accumulator(u8),
    /// After scheduling, always a small immediate.
    Word(Uniform),
    Unit(Magic),
}

impl Place {
    pub const fn constant(bits: u32) -> Place {
        Place::Word(Uniform::Const(bits))
    }

    /// The register with this number in the calling convention.
    pub fn numbered(number: u32, version: Version) -> Place {
        Place::File(number as u8 + u8::from(version == Version::V71))
    }

    pub fn value(self) -> Option<Reg> {
        if let Place::Value(value) = self { Some(value) } else { None }
    }

    pub fn is_large(self) -> bool {
        match self {
            Place::Word(Uniform::Const(bits)) => v3d::small_immediate(bits).is_none(),
            other => matches!(other, Place::Word(_)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    Alu(v3d::Op),
    /// A move of lane 0 to every lane of [`BROADCAST`].
    Broadcast,
    /// The rest are signals. This one reads [`Op::uniform`].
    Uniform,
    /// The next word of the second stream.
    Stream,
    /// The TMU's oldest result.
    Result,
    Switch,
}

/// Which accesses a lookup must keep its place among.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// It only comes before later stores.
    Early,
    Program,
    Frame,
}

#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub work: Work,
    pub dest: Place,
    pub inputs: [Place; 2],
    pub unpacks: Unpacks,
    pub pack: Pack,
    /// The value that supplies the lanes where the condition fails, or the half that a pack leaves. It shares the result's register.
    pub old: Option<Reg>,
    /// Until scheduling, a condition names A, and means the flags of push number `generation` in its region.
    pub flags: Flags,
    pub generation: u32,
    pub rotate: Option<Rotate>,
    /// What a write of an address starts.
    pub lookup: Option<(Lookup, Order)>,
    /// The word that it takes from the main stream.
    pub uniform: Option<Uniform>,
    pub origin: u32,
    pub cause: Cause,
}

impl Op {
    pub fn new(work: Work, dest: Place, inputs: [Place; 2]) -> Op {
        Op {
            work,
            dest,
            inputs,
            unpacks: Unpacks::default(),
            pack: Pack::None,
            old: None,
            flags: Flags::None,
            generation: 0,
            rotate: None,
            lookup: None,
            uniform: None,
            origin: 0,
            cause: Cause::Work,
        }
    }

    pub fn alu(op: v3d::Op, dest: Place, a: Place, b: Place) -> Op {
        Op::new(Work::Alu(op), dest, [a, b])
    }

    pub fn nullary(work: Work, dest: Place) -> Op {
        Op::new(work, dest, [Place::None; 2])
    }

    pub fn uniform(dest: Place, word: Uniform) -> Op {
        Op { uniform: Some(word), ..Op::nullary(Work::Uniform, dest) }
    }

    /// Into a register.
    pub fn copy(dest: Place, from: Place) -> Op {
        match from {
            Place::Word(word) if from.is_large() => Op::uniform(dest, word),
            _ => Op::alu(v3d::Op::Mov, dest, from, Place::None),
        }
    }

    pub fn noted(self, origin: u32, cause: Cause) -> Op {
        Op { origin, cause, ..self }
    }

    pub fn opcode(&self) -> Option<v3d::Op> {
        match self.work {
            Work::Alu(op) => Some(op),
            Work::Broadcast => Some(v3d::Op::Mov),
            _ => None,
        }
    }

    pub fn uses_sfu(&self) -> bool {
        matches!(self.work, Work::Alu(op) if op.uses_sfu())
    }

    pub fn sets_flags(&self) -> bool {
        matches!(self.flags, Flags::Push(_) | Flags::Update { .. })
    }

    /// Each value that it reads or overwrites, once.
    pub fn values(&self) -> impl Iterator<Item = Reg> + use<> {
        let [a, b] = self.inputs.map(Place::value);
        [a, b.filter(|_| b != a), self.old.filter(|_| self.old != a && self.old != b)].into_iter().flatten()
    }

    /// Whether it changes anything but registers and flags. A product takes what `multop` left.
    pub fn has_effect(&self) -> bool {
        use v3d::Op::{MulTop, TmuWt};
        matches!(self.dest, Place::Unit(_))
            || matches!(self.work, Work::Alu(MulTop | TmuWt) | Work::Stream | Work::Result | Work::Switch)
    }

    /// Whether faults or the profiler need its word to bear its origin.
    pub fn is_prominent(&self) -> bool {
        matches!(self.dest, Place::Unit(Magic::TmuA | Magic::TmuAU | Magic::UnifA | Magic::None))
    }
}
