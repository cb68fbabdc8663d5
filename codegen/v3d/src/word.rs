//! A word of allocated operations, and what it depends on.

use quadrille_qpu_asm::v3d::{self, BranchCond, Cond, Flags, Rotate, Version};
use quadrille_regalloc::flow::{self, Resources, Usage};
use smallvec::{SmallVec, smallvec};

use crate::op::{BROADCAST, Op, Place, Work};

/// The file is the low half of [`Resources`].
const ACCUMULATORS: Resources = ((1 << v3d::ACCUMULATORS) - 1) << u64::BITS;
pub const FLAGS: Resources = 1 << 80;
/// All units, which keep their order.
pub const UNITS: Resources = 1 << 81;
/// What `multop` leaves for a product.
const PRODUCT: Resources = 1 << 82;
/// What a thread switch destroys.
pub const TRANSIENT: Resources = ACCUMULATORS | PRODUCT;

pub type Exit = flow::Exit<BranchCond>;
pub type Block = flow::Block<Word>;

#[derive(Clone, Debug)]
pub struct Word {
    pub ops: SmallVec<[Op; 2]>,
    pub access: Usage,
    /// It was added after scheduling, and may yet join an earlier word.
    pub is_loose: bool,
}

pub fn resource(place: Place, version: Version) -> Resources {
    match place {
        Place::File(number) => 1 << number,
        Place::Accumulator(number) if version == Version::V42 => 1 << (u64::BITS + u32::from(number)),
        Place::Accumulator(_) => 1 << u64::BITS,
        _ => 0,
    }
}

impl Word {
    pub fn new(op: Op, version: Version, is_loose: bool) -> Word {
        let mut word = Word { ops: smallvec![], access: Usage::default(), is_loose };
        word.add(op, version);
        word
    }

    pub fn add(&mut self, op: Op, version: Version) {
        let [a, b, dest] = [op.inputs[0], op.inputs[1], op.dest].map(|place| resource(place, version));
        let mut access = Usage { reads: a | b, writes: dest, kills: dest };
        match op.flags {
            Flags::None => {}
            Flags::If(_) => (access.reads, access.kills) = (access.reads | FLAGS | dest, 0),
            Flags::Push(_) => (access.writes, access.kills) = (dest | FLAGS, dest | FLAGS),
            Flags::Update { .. } => (access.reads, access.writes) = (access.reads | FLAGS, dest | FLAGS),
        }
        access.reads |=
            if op.rotate == Some(Rotate::ByR5) { resource(Place::Accumulator(BROADCAST), version) } else { 0 };
        access.reads |= if op.work == Work::Alu(v3d::Op::UMul24) { PRODUCT } else { 0 };
        access.writes |= if op.work == Work::Alu(v3d::Op::MulTop) { PRODUCT } else { 0 };
        access.writes |= if op.has_effect() { UNITS } else { 0 };
        // A result that nothing reads may have the same register as a later one.
        for unread in self.ops.iter_mut().filter(|other| dest != 0 && other.dest == op.dest) {
            unread.dest = Place::None;
        }
        self.access.join(&access);
        self.access.kills |= access.kills;
        self.ops.push(op);
    }

    /// Whether it marks where a thread switch takes effect. It is then no word of its own.
    pub fn is_switch(&self) -> bool {
        self.ops[0].work == Work::Switch
    }
}

/// A push hands A on to B, and so reads the flags, but that matters only if B is read before the next one.
pub fn note_pushed_flags(words: &mut [Word]) {
    let mut is_b_read = false;
    for word in words.iter_mut().rev() {
        if word.ops.iter().any(|op| matches!(op.flags, Flags::Push(_))) && std::mem::take(&mut is_b_read) {
            word.access.reads |= FLAGS;
        }
        is_b_read |= word.ops.iter().any(|op| matches!(op.flags, Flags::If(Cond::IfB | Cond::IfNotB)));
    }
}

impl flow::Operation for Word {
    type Cond = BranchCond;
    const STORAGE: Resources = u64::MAX as Resources | ACCUMULATORS | FLAGS;
    const FLAGS: Resources = FLAGS;

    fn access(&self) -> &Usage {
        &self.access
    }

    fn inverse(cond: BranchCond) -> BranchCond {
        use BranchCond::*;
        match cond {
            Always => Always,
            FirstSet => FirstClear,
            FirstClear => FirstSet,
            AllSet => AnyClear,
            AnyClear => AllSet,
            AnySet => AllClear,
            AllClear => AnySet,
        }
    }
}
