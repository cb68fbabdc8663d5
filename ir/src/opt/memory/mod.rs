//! Passes over loads and stores.

mod addresses;
mod copies;
mod forward;
mod merge;

pub use addresses::{build_address, build_sum, reassociate_addresses, sink_offsets};
pub use copies::expand_copies;
pub use forward::forward_memory;
pub use merge::merge_accesses;

use super::context::Scope;
use crate::analysis::{
    Classes, Effects, Flow, PRIVATE_CLASSES, Provenance, SHARED_CLASSES, instructions, strip_offset,
};
use crate::{Flags, Function, Inst, Op, Type, Value};

/// The bytes that a plain load or store touches.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Location {
    pub root: Value,
    pub offset: i64,
    pub ty: Type,
    pub bytes: u32,
    pub classes: Classes,
}

impl Location {
    pub fn end(&self) -> i64 {
        self.offset.saturating_add(self.bytes.into())
    }

    pub fn may_overlap(&self, other: &Self) -> bool {
        self.classes & other.classes != 0
            && (self.root != other.root || (self.offset < other.end() && other.offset < self.end()))
    }

    pub fn element(&self, index: u8) -> Self {
        let bytes = self.bytes / u32::from(self.ty.width);
        Self {
            offset: self.offset.wrapping_add(i64::from(bytes) * i64::from(index)),
            ty: self.ty.element(),
            bytes,
            ..*self
        }
    }
}

/// What an instruction does to memory.
#[derive(Clone, Copy)]
pub enum Action {
    None,
    Load(Location),
    Store(Location),
    /// `changes` includes what other work-items may have changed by the time it is done.
    Other {
        reads: Classes,
        changes: Classes,
    },
}

impl Action {
    pub fn changes(&self) -> Classes {
        match *self {
            Self::Store(location) => location.classes,
            Self::Other { changes, .. } => changes,
            _ => 0,
        }
    }
}

/// Alias facts for one function.
pub struct Memory<'a> {
    scope: &'a Scope<'a>,
    pub provenance: Provenance,
    /// The classes that may change while the function runs.
    pub changing: Classes,
}

impl<'a> Memory<'a> {
    pub fn new(function: &Function, flow: &Flow, scope: &'a Scope<'a>) -> Self {
        // Other work-items store only what the kernel stores. Outside the kernel that is unknown.
        let changing = if scope.is_kernel() { 0 } else { SHARED_CLASSES };
        let mut this = Self { scope, provenance: scope.provenance(function, flow), changing };
        this.changing =
            instructions(function, &flow.cfg).fold(0, |all, (_, inst)| all | this.action(function, inst).changes());
        this
    }

    pub fn classes(&self, function: &Function, pointer: Value) -> Classes {
        self.scope.aliases.of_base(self.provenance.base(pointer), function.type_of(pointer).space())
    }

    pub fn action(&self, function: &Function, inst: &Inst) -> Action {
        let effects = self.scope.graph.of_inst(function, inst);
        if effects.is_empty() {
            return Action::None;
        }
        let classes = |operand: usize| self.classes(function, inst.args[operand]);
        let locate = |ty: Type| {
            let (root, offset) = strip_offset(function, inst.args[0], self.scope.pointer_bits());
            Location { root, offset, ty, bytes: ty.bytes(self.scope.pointer_bits()), classes: classes(0) }
        };
        let pick = |shared, private| {
            (if effects.contains(shared) { SHARED_CLASSES } else { 0 })
                | (if effects.contains(private) { PRIVATE_CLASSES } else { 0 })
        };
        let (reads, changes) = match inst.op {
            Op::Load { .. } if !inst.flags.contains(Flags::VOLATILE) => return Action::Load(locate(inst.ty)),
            Op::Store { .. } if !inst.flags.contains(Flags::VOLATILE) => {
                return Action::Store(locate(function.type_of(inst.args[1])));
            }
            Op::Load { .. } => (classes(0), 0),
            Op::Store { .. } | Op::Zero { .. } | Op::Atomic(_) => (classes(0), classes(0)),
            Op::Copy { .. } => (classes(1), classes(0)),
            _ => (
                pick(Effects::READS_SHARED, Effects::READS_PRIVATE),
                pick(Effects::WRITES_SHARED, Effects::WRITES_PRIVATE),
            ),
        };
        if effects.intersects(Effects::SYNCHRONIZES | Effects::OBSERVABLE) {
            return Action::Other {
                reads: reads | SHARED_CLASSES,
                changes: changes | (self.changing & SHARED_CLASSES),
            };
        }
        Action::Other { reads, changes }
    }
}
