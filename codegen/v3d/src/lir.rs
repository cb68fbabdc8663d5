//! What V3D adds to the register allocator's working form.

use quadrille_qpu_asm::v3d::tmu::Lookup;
use quadrille_qpu_asm::v3d::{self, Flags, Unpack};
use quadrille_regalloc::constants::Gain;
use quadrille_regalloc::lir::{self, Chip, FlagsId};
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct V3d;

pub type Function = lir::Function<V3d>;
pub type Inst = lir::Inst<V3d>;
pub type Kind = lir::Kind<V3d>;
pub type Src = lir::Src<V3d>;
pub type Guard = lir::Guard<V3d>;

/// A lookup's sources are its address, two that are unused, from here on its data, and last the inputs of its tests.
pub const DATA: usize = lir::TESTS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Own {
    Sfu(v3d::Op),
    Show,
    Lookup {
        lookup: Lookup,
        is_ordered: bool,
    },
    /// `tmuwt`.
    AwaitStores,
    Fence,
    Barrier,
    UniformSeek,
    UniformRead,
    Yield,
    /// Stands for a scheduled operation, and shows the allocator its values.
    Scheduled(u32),
}

/// What becomes of each input as it is read.
pub type Unpacks = [Unpack; 2];

/// An operation that is run for its flags.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub op: v3d::Op,
    pub unpacks: Unpacks,
    pub flags: Flags,
}

/// The first step pushes flag A, and the others update it.
#[derive(Clone, Debug, Default)]
pub struct Tests {
    pub steps: SmallVec<[Step; 2]>,
    /// The flags that all but the last step leave.
    pub prefix: Option<FlagsId>,
}

impl Chip for V3d {
    type Op = Own;
    type Source = std::convert::Infallible;
    type Form = Unpacks;
    type Flag = ();
    type Tests = Tests;

    fn is_small(constant: u32) -> bool {
        v3d::small_immediate(constant).is_some()
    }

    fn has_effect(inst: &Inst) -> bool {
        matches!(inst.kind, Kind::Chip(own) if !matches!(own, Own::Sfu(_) | Own::Lookup { is_ordered: false, .. }))
    }

    fn is_routine(op: Own) -> bool {
        op == Own::Yield
    }

    fn has_sink(_: Unpacks) -> bool {
        false
    }
}

/// Whether nothing is scheduled across it.
pub fn ends_region(inst: &Inst) -> bool {
    let is_transfer = matches!(inst.kind, Kind::Enter | Kind::Jump | Kind::Branch { .. } | Kind::Return);
    is_transfer || inst.is_call() || matches!(inst.kind, Kind::Chip(Own::Fence | Own::Barrier))
}

/// What `inst` gains if the source `constant` is in a register. The lane's number is the result of an operation, and
/// any other constant can come as a uniform.
pub fn constant_gain(inst: &Inst, constant: Src) -> Gain {
    let is_copy = inst.is_move() && inst.guard.is_none();
    match constant {
        _ if is_copy || matches!(inst.kind, Kind::Call(_) | Kind::Return) => Gain::None,
        Src::Lane => Gain::Needed,
        _ if constant.is_large() && !matches!(inst.kind, Kind::Rotate | Kind::Broadcast) => Gain::Some,
        _ => Gain::None,
    }
}
