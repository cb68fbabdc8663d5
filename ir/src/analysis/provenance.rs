//! The objects that each pointer may point into, and which objects may overlap.

use cranelift_entity::EntityRef;
use smallvec::{SmallVec, smallvec};

use super::Cfg;
use crate::{ArgFact, FuncId, Function, Global, LaunchFacts, Module, Op, ParamKind, Slot, Space, Value};

/// Memory with an address of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Object {
    /// What a kernel parameter points to, by the parameter's index.
    Param(usize),
    Global(Global),
    Slot(FuncId, Slot),
}

/// What a pointer was derived from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Base {
    /// One of these, which are sorted.
    Objects(SmallVec<[Object; 2]>),
    /// It came from memory, an integer or a call, or it may be null.
    Unknown,
}

/// A pointer with more possible objects than this has an unknown base.
const MOST_OBJECTS: usize = 8;

impl Base {
    pub fn of(object: Object) -> Self {
        Self::Objects(smallvec![object])
    }

    /// The object, if there is just one.
    pub fn single(&self) -> Option<Object> {
        match self {
            Self::Objects(objects) if objects.len() == 1 => Some(objects[0]),
            _ => None,
        }
    }

    pub fn join(&self, other: &Self) -> Self {
        let (Self::Objects(ours), Self::Objects(theirs)) = (self, other) else { return Self::Unknown };
        let mut objects: SmallVec<_> = ours.iter().chain(theirs).copied().collect();
        objects.sort_unstable();
        objects.dedup();
        if objects.len() > MOST_OBJECTS { Self::Unknown } else { Self::Objects(objects) }
    }
}

/// The base of every pointer in a function.
pub struct Provenance {
    /// An index into `bases` for each value.
    indices: Vec<u32>,
    bases: Vec<Base>,
}

const UNKNOWN: u32 = 0;
/// A pointer that no definition has reached yet.
const PENDING: u32 = 1;

impl Provenance {
    /// `params` has the bases of the function's parameters, or is empty.
    pub fn new(function: &Function, id: FuncId, cfg: &Cfg, params: &[Base]) -> Self {
        let bases = vec![Base::Unknown, Base::Objects(SmallVec::new())];
        let mut this = Self { indices: vec![UNKNOWN; function.values.len()], bases };
        let is_pointer = |value: &&Value| function.type_of(**value).space().is_some();
        // Each pair is a pointer and one that it is derived from.
        let mut flows = Vec::new();
        for &block in cfg.order() {
            for &value in function.blocks[block].body.iter().filter(is_pointer) {
                match (function.values[value].op, &function.values[value].args[..]) {
                    (Op::SlotAddr(slot), _) => this.assign(value, Base::of(Object::Slot(id, slot))),
                    (Op::GlobalAddr(global), _) => this.assign(value, Base::of(Object::Global(global))),
                    (Op::PtrAdd, &[from, _]) => flows.push((value, from)),
                    (Op::Select, &[_, a, b]) => flows.extend([(value, a), (value, b)]),
                    _ => {}
                }
            }
            for edge in function.blocks[block].terminator.edges() {
                let pairs = function.blocks[edge.target].params.iter().zip(&edge.args);
                flows.extend(pairs.filter(|(param, _)| is_pointer(param)).map(|(&param, &arg)| (param, arg)));
            }
        }
        for (&param, base) in function.blocks[Function::ENTRY].params.iter().zip(params) {
            this.assign(param, base.clone());
        }
        for &(value, _) in &flows {
            this.indices[value.index()] = PENDING;
        }
        while flows.iter().fold(false, |changed, &(value, from)| this.absorb(value, from) | changed) {}
        this
    }

    /// The bases of a kernel's parameters.
    pub fn launch_params(kernel: &Function) -> Vec<Base> {
        (0..kernel.params.len()).map(|index| Base::of(Object::Param(index))).collect()
    }

    fn assign(&mut self, value: Value, base: Base) {
        self.indices[value.index()] = self.bases.len() as u32;
        self.bases.push(base);
    }

    fn absorb(&mut self, value: Value, from: Value) -> bool {
        let (ours, theirs) = (self.indices[value.index()], self.indices[from.index()]);
        if ours == theirs || theirs == PENDING {
            return false;
        }
        if ours == PENDING {
            self.indices[value.index()] = theirs;
            return true;
        }
        let joined = self.base(value).join(self.base(from));
        let changed = joined != *self.base(value);
        if changed {
            self.assign(value, joined);
        }
        changed
    }

    pub fn base(&self, pointer: Value) -> &Base {
        &self.bases[self.indices.get(pointer.index()).map_or(UNKNOWN, |&index| index) as usize]
    }
}

/// A set of alias classes. Two accesses whose sets have nothing in common do not overlap; the empty set is memory
/// that nothing writes. Objects share a class when they may overlap, or when there are too many.
pub type Classes = u64;

/// The first class and the number of classes of each kind of memory.
const BUFFERS: (usize, usize) = (0, 28);
const LOCALS: (usize, usize) = (28, 12);
const SLOTS: (usize, usize) = (40, 24);

const fn every((first, count): (usize, usize)) -> Classes {
    ((1 << count) - 1) << first
}

fn one((first, count): (usize, usize), number: usize) -> Classes {
    1 << (first + number % count)
}

pub const PRIVATE_CLASSES: Classes = every(SLOTS);
pub const SHARED_CLASSES: Classes = !PRIVATE_CLASSES;

/// The alias classes of a launch's objects.
pub struct Aliases {
    params: Vec<Classes>,
    globals: Vec<Classes>,
}

impl Aliases {
    /// With `trusts_types`, and unless the facts know better, a `restrict` argument overlaps no other and nothing
    /// writes to a `constant` one.
    pub fn new(module: &Module, kernel: Option<FuncId>, facts: &LaunchFacts, trusts_types: bool) -> Self {
        let (mut buffers, mut locals) = (0.., 0..);
        let mut next_local = || one(LOCALS, locals.next().unwrap_or_default());
        let kernel = kernel.map(|kernel| &module.functions[kernel]);
        let info = kernel.and_then(|kernel| kernel.kernel.as_ref());
        let mut params = Vec::new();
        for (index, param) in info.iter().flat_map(|info| &info.params).enumerate() {
            let is_distinct = match facts.arg(index) {
                ArgFact::Memory { distinct, .. } => *distinct,
                _ => (trusts_types && param.is_restrict) || param.kind == ParamKind::PrintfBuffer,
            };
            let is_constant = kernel.is_some_and(|kernel| kernel.params[index].space() == Some(Space::Constant));
            params.push(match param.kind {
                _ if trusts_types && is_constant && *facts.arg(index) == ArgFact::Unknown => 0,
                ParamKind::Value | ParamKind::Aggregate { .. } => 0,
                ParamKind::Local { .. } => next_local(),
                _ if is_distinct => one((BUFFERS.0 + 1, BUFFERS.1 - 1), buffers.next().unwrap_or_default()),
                _ => one(BUFFERS, 0),
            });
        }
        let globals = module.globals.values().map(|global| if global.space == Space::Local { next_local() } else { 0 });
        Self { params, globals: globals.collect() }
    }

    pub fn of_object(&self, object: Object) -> Classes {
        match object {
            Object::Param(index) => self.params.get(index).copied().unwrap_or(SHARED_CLASSES),
            Object::Global(global) => self.globals.get(global.index()).copied().unwrap_or(SHARED_CLASSES),
            Object::Slot(_, slot) => one(SLOTS, slot.index()),
        }
    }

    /// The classes that a pointer into `space` with this base may touch.
    pub fn of_base(&self, base: &Base, space: Option<Space>) -> Classes {
        match (base, space) {
            (Base::Objects(objects), _) => objects.iter().fold(0, |classes, &object| classes | self.of_object(object)),
            (_, Some(Space::Private)) => PRIVATE_CLASSES,
            (_, Some(Space::Local)) => every(LOCALS),
            _ => every(BUFFERS),
        }
    }
}
