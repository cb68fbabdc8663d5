//! What each memory access of a kernel touches, and whether it needs a guard.

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashMap;

use super::dependence::{Site, find_stale_loads};
use super::{Aliases, Base, CallGraph, Classes, Flow, Object, Provenance, Range, Ranges, instructions};
use crate::{ArgFact, Block, Flags, FuncId, Function, Inst, LaunchFacts, Module, Op, ParamKind, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct AccessFacts {
    pub base: Base,
    /// Where the access starts within its object.
    pub offset: Range,
    /// Every work-item that makes the access stays within the object.
    pub in_bounds: bool,
    /// For a read: it may see what this launch stored. Stores of other work-items count only where a barrier, an
    /// atomic or a volatile access orders them.
    pub after_store: bool,
}

/// One pointer operand of a memory instruction.
#[derive(Clone, Copy)]
pub(crate) struct Touch {
    pub operand: usize,
    pub bytes: u32,
    pub reads: bool,
    pub writes: bool,
}

/// The memory that an instruction touches through its own operands.
pub(crate) fn touches(function: &Function, inst: &Inst, pointer_bits: u32) -> impl Iterator<Item = Touch> + use<> {
    let touch = |operand, bytes, reads, writes| Some(Touch { operand, bytes, reads, writes });
    let (first, second) = match inst.op {
        Op::Load { .. } => (touch(0, inst.ty.bytes(pointer_bits), true, false), None),
        Op::Store { .. } => (touch(0, function.type_of(inst.args[1]).bytes(pointer_bits), false, true), None),
        Op::Zero { bytes, .. } => (touch(0, bytes, false, true), None),
        Op::Copy { bytes, .. } => (touch(0, bytes, false, true), touch(1, bytes, true, false)),
        Op::Atomic(_) => (touch(0, 4, true, true), None),
        _ => (None, None),
    };
    first.into_iter().chain(second)
}

/// The loads, stores, copies and atomics of a kernel and of all that it calls.
pub struct Accesses {
    /// By function, instruction and pointer operand.
    accesses: FxHashMap<(FuncId, Value, usize), AccessFacts>,
    aliases: Aliases,
    written: Classes,
    /// The classes that see anything but atomics whose results are unused.
    observed: Classes,
}

/// What the call sites of a function pass to it.
#[derive(Clone, Default)]
struct Arguments {
    ranges: Vec<Range>,
    bases: Vec<Base>,
}

/// One function, with the analyses of it.
pub(super) struct Body<'a> {
    pub id: FuncId,
    pub function: &'a Function,
    pub flow: Flow,
    pub ranges: Ranges,
    pub is_used: Vec<bool>,
    pub pointer_bits: u32,
}

impl Accesses {
    pub fn new(module: &Module, kernel: FuncId, facts: &LaunchFacts) -> Self {
        let aliases = Aliases::new(module, Some(kernel), facts, false);
        let mut this = Self { accesses: FxHashMap::default(), aliases, written: 0, observed: 0 };
        let graph = CallGraph::new(module, [kernel]);
        let mut arguments = SecondaryMap::<FuncId, Arguments>::new();
        let entry = &module.functions[kernel];
        let ranges = Ranges::launch_params(entry, module.pointer_bits, facts);
        arguments[kernel] = Arguments { ranges, bases: Provenance::launch_params(entry) };
        let mut bodies = Vec::new();
        for &id in graph.order.iter().rev().filter(|&&id| module.functions[id].is_defined()) {
            let function = &module.functions[id];
            let flow = Flow::new(function);
            let ranges = Ranges::compute(function, &flow, module.pointer_bits, facts, &arguments[id].ranges);
            let provenance = Provenance::new(function, id, &flow.cfg, &arguments[id].bases);
            let is_used = used_values(function, &flow);
            let body = Body { id, function, flow, ranges, is_used, pointer_bits: module.pointer_bits };
            body.pass_arguments(&provenance, &mut arguments);
            let sites = this.record(&body, &provenance, &|object| object_bytes(module, kernel, facts, object));
            bodies.push((body, sites));
        }
        let mut stored = SecondaryMap::<FuncId, Classes>::new();
        for (body, sites) in bodies.iter().rev() {
            let own = sites.iter().filter(|site| site.touch.writes).map(|site| site.classes);
            let all = own.chain(graph.callees[body.id].iter().map(|&callee| stored[callee]));
            stored[body.id] = all.fold(0, |all, classes| all | classes);
        }
        for (body, sites) in &bodies {
            let stale = if body.id == kernel {
                find_stale_loads(body, sites, &graph, &stored)
            } else {
                sites.iter().map(|site| site.touch.reads && site.classes & this.written != 0).collect()
            };
            for (site, is_stale) in sites.iter().zip(stale) {
                this.accesses
                    .entry((body.id, site.inst, site.touch.operand))
                    .and_modify(|access| access.after_store = is_stale);
            }
        }
        this
    }

    fn record(&mut self, body: &Body, provenance: &Provenance, size: &dyn Fn(Object) -> Option<u64>) -> Vec<Site> {
        let function = body.function;
        let mut sites = Vec::new();
        for (block, value, inst) in body.placed() {
            for touch in touches(function, inst, body.pointer_bits) {
                let pointer = inst.args[touch.operand];
                let base = provenance.base(pointer).clone();
                let classes = self.aliases.of_base(&base, function.type_of(pointer).space());
                let offset = body.ranges.at(function, pointer, block);
                let end = u64::try_from(offset.min).ok().map(|_| offset.max as u64 + u64::from(touch.bytes));
                let fits = |&object: &Object| end.zip(size(object)).is_some_and(|(end, size)| end <= size);
                let in_bounds = matches!(&base, Base::Objects(objects) if objects.iter().all(fits));
                if touch.writes {
                    self.written |= classes;
                }
                if !matches!(inst.op, Op::Atomic(_)) || body.is_used[value.index()] {
                    self.observed |= classes;
                }
                let is_volatile = inst.flags.contains(Flags::VOLATILE);
                sites.push(Site {
                    inst: value,
                    block,
                    pointer,
                    touch,
                    classes,
                    object: base.single(),
                    offset,
                    is_volatile,
                });
                self.accesses.insert(
                    (body.id, value, touch.operand),
                    AccessFacts { base, offset, in_bounds, after_store: true },
                );
            }
        }
        sites
    }

    /// A load, store, `Zero` or atomic, or the destination of a `Copy`.
    ///
    /// # Panics
    /// If the kernel does not reach such an instruction.
    pub fn get(&self, function: FuncId, inst: Value) -> &AccessFacts {
        &self.accesses[&(function, inst, 0)]
    }

    /// The source of a `Copy`.
    pub fn source(&self, function: FuncId, copy: Value) -> &AccessFacts {
        &self.accesses[&(function, copy, 1)]
    }

    /// Whether the launch may write the object, through any argument.
    pub fn is_written(&self, object: Object) -> bool {
        self.aliases.of_object(object) & self.written != 0
    }

    /// Whether the object is written, and touched by nothing but atomics whose results are unused.
    pub fn is_only_accumulated(&self, object: Object) -> bool {
        self.is_written(object) && self.aliases.of_object(object) & self.observed == 0
    }
}

impl Body<'_> {
    pub fn placed(&self) -> impl Iterator<Item = (Block, Value, &Inst)> {
        self.flow.cfg.order().iter().flat_map(move |&block| {
            self.function.blocks[block].body.iter().map(move |&value| (block, value, &self.function.values[value]))
        })
    }

    fn pass_arguments(&self, provenance: &Provenance, arguments: &mut SecondaryMap<FuncId, Arguments>) {
        for (block, _, inst) in self.placed() {
            let Some(callee) = inst.op.callee() else { continue };
            let known = &mut arguments[callee];
            for (index, &arg) in inst.args.iter().enumerate() {
                let range = match inst.op {
                    Op::Call(_) => self.ranges.at(self.function, arg, block),
                    _ => super::transfer::unknown(self.function.type_of(arg).element(), self.pointer_bits),
                };
                if index == known.ranges.len() {
                    known.ranges.push(range);
                    known.bases.push(provenance.base(arg).clone());
                } else {
                    known.ranges[index] = known.ranges[index].join(range);
                    known.bases[index] = known.bases[index].join(provenance.base(arg));
                }
            }
        }
    }
}

pub(super) fn used_values(function: &Function, flow: &Flow) -> Vec<bool> {
    let mut is_used = vec![false; function.values.len()];
    let by_terminators = flow.cfg.order().iter().flat_map(|&block| function.blocks[block].terminator.operands());
    for value in instructions(function, &flow.cfg).flat_map(|(_, inst)| inst.args.iter().copied()).chain(by_terminators)
    {
        is_used[value.index()] = true;
    }
    is_used
}

fn object_bytes(module: &Module, kernel: FuncId, facts: &LaunchFacts, object: Object) -> Option<u64> {
    match object {
        Object::Global(global) => Some(module.globals[global].bytes.into()),
        Object::Slot(function, slot) => Some(module.functions[function].slots[slot].bytes.into()),
        Object::Param(index) => {
            match (module.functions[kernel].kernel.as_ref()?.params.get(index)?.kind, facts.arg(index)) {
                (ParamKind::Aggregate { bytes, .. }, _) => Some(bytes.into()),
                (_, ArgFact::Memory { bytes, .. }) => *bytes,
                _ => None,
            }
        }
    }
}
