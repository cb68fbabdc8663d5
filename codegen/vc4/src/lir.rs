//! What the VideoCore IV adds to the register allocator's working form.

use quadrille_qpu_asm::{Sfu, SmallImmediate};
use quadrille_regalloc::constants::Gain;
use quadrille_regalloc::lir::{self, Chip};
pub use quadrille_regalloc::lir::{FlagsId, OLD, Slot, TESTS};
use smallvec::SmallVec;

use crate::mir::{Alu, Flag, Opcodes};
use crate::registers::Register;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Vc4;

pub type Function = lir::Function<Vc4>;
pub type Block = lir::Block<Vc4>;
pub type Inst = lir::Inst<Vc4>;
pub type Kind = lir::Kind<Vc4>;
pub type Src = lir::Src<Vc4>;
pub type Guard = lir::Guard<Vc4>;

/// A source that is neither a value nor a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Wired {
    Uniform,
    R4,
    /// A register set aside for packed spills.
    Pack(Register),
}

pub const UNIFORM: Src = Src::Chip(Wired::Uniform);
pub const R4: Src = Src::Chip(Wired::R4);

/// Where an ALU result goes instead of a virtual register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sink {
    #[default]
    None,
    Tmu(u8),
    Sfu(Sfu),
    UniformAddress,
    /// Nowhere, but the instruction stays.
    Shown,
    Pack(Register),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sync {
    StoreWait,
    LoadWait,
    Acquire,
    Release,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Own {
    /// Takes the oldest result of a TMU. Until scheduling, its source is a token that the request defines.
    TmuResult(u8),
    SfuResult,
    VpmWrite,
    VpmRead,
    DmaStore,
    DmaLoad,
    Sync(Sync),
    CallRoutine,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Form {
    pub sink: Sink,
    /// An input that is read through file A's unpacker, and the `Byte` or `Half` that it applies.
    pub unpack: Option<(u8, Alu)>,
    pub sets_flags: bool,
}

/// How to compute some flags.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tests {
    pub ops: SmallVec<[Alu; 2]>,
    /// What the later tests are conditional on.
    pub chain: Option<(Flag, bool)>,
    pub carry: bool,
    /// The flags that all but the last test leave.
    pub prefix: Option<FlagsId>,
}

impl Chip for Vc4 {
    type Op = Own;
    type Source = Wired;
    type Form = Form;
    type Flag = Flag;
    type Tests = Tests;

    #[inline]
    fn is_small(constant: u32) -> bool {
        SmallImmediate::new(constant).is_some()
    }

    #[inline]
    fn has_effect(inst: &Inst) -> bool {
        let uses_unit = matches!(inst.kind, Kind::Chip(own) if !matches!(own, Own::TmuResult(_) | Own::SfuResult));
        uses_unit || inst.form.sets_flags || inst.uses_stream()
    }

    fn is_routine(op: Own) -> bool {
        op == Own::CallRoutine
    }

    fn has_sink(form: Form) -> bool {
        form.sink != Sink::None
    }

    fn describe(Form { sink, unpack, sets_flags }: Form) -> String {
        let unpack = unpack.map(|(input, part)| format!("with {part:?} of input {input}"));
        let (sink, flags) = ((sink != Sink::None).then(|| format!("to {sink:?}")), sets_flags.then(|| "setf".into()));
        [unpack, sink, flags].into_iter().flatten().collect::<Vec<_>>().join(" ").to_lowercase()
    }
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

/// What an instruction needs of the chip.
pub trait Needs {
    /// Whether its first source must be in an accumulator.
    fn rotates(&self) -> bool;
    /// Whether it is a move that a load-immediate could do.
    fn is_plain_move(&self) -> bool;
    fn uses_stream(&self) -> bool;
    fn unit(&self) -> Unit;
}

impl Needs for Inst {
    fn rotates(&self) -> bool {
        matches!((self.kind, self.srcs.len()), (Kind::Rotate, _) | (Kind::Broadcast, 2))
    }

    fn is_plain_move(&self) -> bool {
        self.is_move() && self.form.unpack.is_none() && !self.form.sets_flags
    }

    fn uses_stream(&self) -> bool {
        matches!(self.form.sink, Sink::UniformAddress) || matches!(self.inputs(), [UNIFORM, _] | [_, UNIFORM])
    }

    fn unit(&self) -> Unit {
        match self.kind {
            Kind::Alu(Alu::Move) if self.srcs[0].is_large() => Unit::Both,
            Kind::Alu(op) => match op.opcodes() {
                (Some(_), Some(_)) => Unit::Either,
                (None, _) => Unit::Mul,
                (_, None) => Unit::Add,
            },
            Kind::Rotate => Unit::Mul,
            Kind::Chip(Own::TmuResult(_) | Own::SfuResult) | Kind::Undefined => Unit::Neither,
            _ => Unit::Both,
        }
    }
}

/// What `inst` gains if the source `constant` is in a register rather than in a load-immediate.
#[inline]
pub fn constant_gain(inst: &Inst, constant: Src) -> Gain {
    match inst.kind {
        _ if !constant.is_large() => Gain::None,
        Kind::Alu(_) if !inst.is_plain_move() => Gain::Needed,
        Kind::Alu(_) | Kind::Chip(Own::VpmWrite | Own::VpmRead | Own::DmaStore | Own::DmaLoad) => Gain::Some,
        _ => Gain::None,
    }
}
