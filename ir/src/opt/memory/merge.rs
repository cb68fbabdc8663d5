//! Merges a block's loads, or stores, of adjacent addresses into vector accesses.
//!
//! A merged load stands where its first part stood, and a merged store where its last part did.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use super::{Action, Location, Memory};
use crate::analysis::{Base, Flow, Object, Ranges};
use crate::opt::context::Scope;
use crate::opt::edit::{Emit, align_at, rewrite};
use crate::{ArgFact, Builder, Function, Op, ParamKind, Space, Type, Value};

/// How many groups are open at once, and how many accesses each may have.
const MOST_GROUPS: usize = 16;
const MOST_MEMBERS: usize = 64;
/// A load moves up past no more instructions than this, as its result takes a register meanwhile.
const FARTHEST_LOAD: usize = 256;

#[derive(Clone, Copy)]
struct Member {
    inst: Value,
    /// Its place in the block.
    order: usize,
    location: Location,
}

/// Accesses from one root, with one element size, that may all be moved together.
struct Group {
    is_store: bool,
    members: Vec<Member>,
    /// For loads: the stores from the same root that come after the first of them, or may yet be moved there.
    stored: Vec<Location>,
}

/// Accesses that become one, in the order of their addresses.
struct Run {
    members: Vec<Member>,
    align: u16,
}

struct Merger<'a> {
    function: &'a Function,
    scope: &'a Scope<'a>,
    flow: &'a Flow,
    memory: Memory<'a>,
    ranges: Option<Ranges>,
    groups: Vec<Group>,
    runs: Vec<Run>,
}

pub fn merge_accesses(function: &mut Function, scope: &Scope) {
    let flow = Flow::new(function);
    let memory = Memory::new(function, &flow, scope);
    let mut merger =
        Merger { function, scope, flow: &flow, memory, ranges: None, groups: Vec::new(), runs: Vec::new() };
    for &block in flow.cfg.order() {
        for (order, &inst) in function.blocks[block].body.iter().enumerate() {
            merger.visit(inst, order);
        }
        merger.close(&mut |_| true);
    }
    let runs = merger.runs;
    let mut run_of = SecondaryMap::<Value, Option<usize>>::new();
    for (index, run) in runs.iter().enumerate() {
        run.members.iter().for_each(|member| run_of[member.inst] = Some(index));
    }
    if runs.is_empty() {
        return;
    }
    let mut loaded = vec![SmallVec::<[Value; 16]>::new(); runs.len()];
    let mut results = SecondaryMap::<Value, Option<Value>>::new();
    rewrite(function, flow.cfg.order(), &mut |builder, inst| {
        let data = &builder.function.values[inst];
        results[inst] = Some(match data.op {
            Op::Extract(index) => return results[data.args[0]].map(|vector| builder.element(vector, index)),
            Op::Load { .. } => {
                runs[run_of[inst]?].load(builder, inst, &mut loaded[run_of[inst]?], scope.pointer_bits())
            }
            _ => runs[run_of[inst]?].store(builder, inst, scope.pointer_bits()),
        });
        results[inst]
    });
}

fn element_bytes(location: &Location) -> u32 {
    location.bytes / u32::from(location.ty.width)
}

impl Merger<'_> {
    fn visit(&mut self, inst: Value, order: usize) {
        let (location, is_store) = match self.memory.action(self.function, &self.function.values[inst]) {
            Action::None => return,
            Action::Load(location) => (location, false),
            Action::Store(location) => (location, true),
            Action::Other { reads, changes } => {
                let disturbs = |group: &Group| changes | if group.is_store { reads } else { 0 };
                return self.close(&mut |group| group.members[0].location.classes & disturbs(group) != 0);
            }
        };
        let suits = |group: &Group| {
            let first = &group.members[0].location;
            group.is_store == is_store
                && first.root == location.root
                && element_bytes(first) == element_bytes(&location)
        };
        self.close(&mut |group| {
            let first = group.members[0];
            let overlaps = |other: &Location| other.may_overlap(&location);
            if group.is_store {
                return group.members.iter().any(|member| overlaps(&member.location))
                    || group.members.len() == MOST_MEMBERS;
            }
            if is_store && first.location.root == location.root {
                group.stored.push(location);
            }
            let is_blocked = if is_store {
                first.location.root != location.root && overlaps(&first.location)
            } else {
                suits(group) && group.stored.iter().any(overlaps)
            };
            is_blocked || group.members.len() == MOST_MEMBERS || order - first.order > FARTHEST_LOAD
        });
        let member = Member { inst, order, location };
        if let Some(group) = self.groups.iter_mut().find(|group| suits(group)) {
            group.members.push(member);
        } else if location.ty.space().is_none() && self.function.type_of(location.root).space() != Some(Space::Private)
        {
            let mut is_oldest = self.groups.len() == MOST_GROUPS;
            self.close(&mut |_| std::mem::take(&mut is_oldest));
            let stores = self.groups.iter().filter(|group| group.is_store && !is_store);
            let movable = stores.flat_map(|group| &group.members).map(|member| member.location);
            let stored = movable.filter(|stored| stored.root == location.root).collect();
            self.groups.push(Group { is_store, members: vec![member], stored });
        }
    }

    fn close(&mut self, must_close: &mut dyn FnMut(&mut Group) -> bool) {
        let closed: Vec<Group> =
            self.groups.extract_if(.., |group| must_close(group)).filter(|group| group.members.len() > 1).collect();
        for mut group in closed {
            group.members.retain(|member| member.location.ty.space().is_none());
            group.members.sort_by_key(|member| member.location.offset);
            let tuning = self.scope.tuning();
            let most_bytes = if group.is_store { tuning.merged_store_bytes } else { tuning.merged_load_bytes };
            for mut adjacent in group.members.chunk_by(|a, b| a.location.end() == b.location.offset) {
                while adjacent.len() > 1 {
                    let count = self.take_run(adjacent, most_bytes);
                    adjacent = &adjacent[count..];
                }
            }
        }
    }

    /// Merges as many as it can of the first accesses, and returns how many it has dealt with.
    fn take_run(&mut self, adjacent: &[Member], most_bytes: u32) -> usize {
        let (first, align) = (adjacent[0].location, self.alignment(&adjacent[0]));
        let fits = |&count: &usize| {
            let bytes = (adjacent[count - 1].location.end() - first.offset) as u32;
            let is_allowed = match bytes / element_bytes(&first) {
                _ if self.scope.tuning().merges_unaligned && u32::from(align) < element_bytes(&first) => false,
                2 | 3 | 4 | 8 | 16 if self.scope.tuning().merges_unaligned => true,
                2 | 4 | 8 | 16 => u32::from(align) >= bytes,
                _ => false,
            };
            is_allowed && bytes <= most_bytes
        };
        let Some(count) = (2..=adjacent.len().min(16)).rfind(fits) else { return 1 };
        self.runs.push(Run { members: adjacent[..count].to_vec(), align });
        count
    }

    fn alignment(&mut self, member: &Member) -> u16 {
        let inst = &self.function.values[member.inst];
        let (Op::Load { align } | Op::Store { align }) = inst.op else { return 1 };
        let of_object = |object: &Object| match *object {
            Object::Global(global) => self.scope.module.globals[global].align,
            Object::Slot(..) => 1,
            Object::Param(index) => match (
                self.function.kernel.as_ref().map(|info| info.params[index].kind),
                self.scope.context.facts.arg(index),
            ) {
                (Some(ParamKind::Local { align } | ParamKind::Aggregate { align, .. }), _) => align,
                (_, ArgFact::Memory { .. }) => 128,
                _ => 1,
            },
        };
        let Base::Objects(objects) = self.memory.provenance.base(inst.args[0]) else { return align };
        let base =
            objects.iter().map(of_object).min().filter(|&base| base > align && !self.scope.tuning().merges_unaligned);
        let Some(base) = base else { return align };
        let offset = self.ranges.get_or_insert_with(|| self.scope.ranges(self.function, self.flow)).of(inst.args[0]);
        align.max(align_at(base, offset.possible_ones() as i64))
    }
}

impl Run {
    fn ty(&self) -> Type {
        self.members[0].location.ty.with_width(self.members.iter().map(|member| member.location.ty.width).sum())
    }

    fn pointer(&self, builder: &mut Builder, pointer_bits: u32) -> Value {
        builder.offset(self.members[0].location.root, self.members[0].location.offset, pointer_bits)
    }

    /// The result of one of the loads. The first call makes the merged load and takes it apart into `elements`.
    fn load(
        &self,
        builder: &mut Builder,
        inst: Value,
        elements: &mut SmallVec<[Value; 16]>,
        pointer_bits: u32,
    ) -> Value {
        if elements.is_empty() {
            let pointer = self.pointer(builder, pointer_bits);
            let vector = builder.load(self.ty(), pointer, self.align);
            elements.extend((0..self.ty().width).map(|index| builder.extract(vector, index)));
        }
        let before = self
            .members
            .iter()
            .take_while(|member| member.inst != inst)
            .map(|member| usize::from(member.location.ty.width));
        let ty = builder.function.type_of(inst);
        let own = elements[before.sum()..][..ty.width.into()].iter();
        let own: SmallVec<[Value; 16]> =
            own.map(|&element| builder.reinterpret(element, ty.element(), pointer_bits)).collect();
        builder.gather(&own)
    }

    /// Makes the merged store if this is the last of the stores.
    fn store(&self, builder: &mut Builder, inst: Value, pointer_bits: u32) -> Value {
        if self.members.iter().max_by_key(|member| member.order).is_some_and(|last| last.inst == inst) {
            let mut elements = SmallVec::<[Value; 16]>::new();
            for member in &self.members {
                for index in 0..member.location.ty.width {
                    let element = builder.element(builder.function.values[member.inst].args[1], index);
                    elements.push(builder.reinterpret(element, self.ty().element(), pointer_bits));
                }
            }
            let (pointer, vector) = (self.pointer(builder, pointer_bits), builder.gather(&elements));
            builder.store(pointer, vector, self.align);
        }
        builder.function.undef(Type::VOID)
    }
}
