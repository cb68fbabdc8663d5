//! Keeps a location in a register while a loop updates it, and stores it once afterwards.

use super::{CanonicalLoop, canonical_flow, canonical_loops};
use crate::analysis::{Classes, Flow, Homes};
use crate::opt::context::Scope;
use crate::opt::edit::{Emit, funnel};
use crate::opt::memory::{Action, Location, Memory};
use crate::{Block, Builder, Comparison, Function, Op, SlotData, Space, Terminator, Type, Value};

/// A loop with more accesses than this is left alone.
const MOST_ACCESSES: usize = 128;

#[derive(Clone, Copy)]
struct LoadOrStore {
    inst: Value,
    block: Block,
    location: Location,
    is_store: bool,
}

/// Redirects the accesses to new slots, which are then to be promoted. Returns whether anything changed.
pub fn promote_stores(function: &mut Function, scope: &Scope) -> bool {
    let flow = canonical_flow(function);
    let memory = Memory::new(function, &flow, scope);
    let homes = Homes::new(function, &flow.cfg);
    let mut is_changed = cranelift_entity::SecondaryMap::<_, bool>::new();
    let mut plans = Vec::new();
    for canonical in canonical_loops(function, &flow) {
        if !is_changed[canonical.id] {
            let groups = find_groups(function, &flow, &memory, &homes, &canonical);
            is_changed[canonical.id] = !groups.is_empty();
            plans.extend((!groups.is_empty()).then(|| {
                (
                    canonical,
                    canonical.last_certain_block(function, &flow),
                    flow.loops.exits(function, canonical.id),
                    groups,
                )
            }));
        }
        if let Some(parent) = flow.loops[canonical.id].parent {
            is_changed[parent] |= is_changed[canonical.id];
        }
    }
    for (canonical, certain, exits, groups) in &plans {
        for group in groups {
            let is_always_stored =
                group.iter().any(|access| access.is_store && flow.dominators.dominates(access.block, *certain));
            redirect(function, canonical, exits, group, is_always_stored, scope.pointer_bits());
        }
    }
    !plans.is_empty()
}

/// The accesses to each location that the loop stores to, and that nothing else in it may touch.
fn find_groups(
    function: &Function,
    flow: &Flow,
    memory: &Memory,
    homes: &Homes,
    canonical: &CanonicalLoop,
) -> Vec<Vec<LoadOrStore>> {
    let (mut accesses, mut disturbed): (Vec<LoadOrStore>, Classes) = (Vec::new(), 0);
    for &block in &flow.loops[canonical.id].blocks {
        for &inst in &function.blocks[block].body {
            match memory.action(function, &function.values[inst]) {
                _ if accesses.len() > MOST_ACCESSES => return Vec::new(),
                Action::Load(location) if location.classes & memory.changing == 0 => {}
                Action::Load(location) => accesses.push(LoadOrStore { inst, block, location, is_store: false }),
                Action::Store(location) => accesses.push(LoadOrStore { inst, block, location, is_store: true }),
                Action::Other { reads, changes } => disturbed |= reads | changes,
                Action::None => {}
            }
        }
    }
    let mut groups = Vec::<Vec<LoadOrStore>>::new();
    for &LoadOrStore { location, .. } in accesses.iter().filter(|access| access.is_store) {
        let is_new = groups.iter().all(|group| group[0].location != location);
        if !is_new
            || location.classes & disturbed != 0
            || location.classes == 0
            || flow.loops.contains(canonical.id, homes.of(location.root))
        {
            continue;
        }
        let group: Vec<LoadOrStore> =
            accesses.iter().filter(|access| access.location.may_overlap(&location)).copied().collect();
        let certain = canonical.last_certain_block(function, flow);
        // The location is loaded ahead of the loop only if the loop is sure to touch it.
        let may_load = group.iter().any(|access| flow.dominators.dominates(access.block, certain));
        if group.iter().all(|access| access.location == location)
            && (may_load || group.iter().all(|access| access.is_store))
        {
            groups.push(group);
        }
    }
    groups
}

fn redirect(
    function: &mut Function,
    canonical: &CanonicalLoop,
    exits: &[(Block, usize)],
    group: &[LoadOrStore],
    is_always_stored: bool,
    pointer_bits: u32,
) {
    let Location { root, offset, ty, bytes, .. } = group[0].location;
    let alignment = |access: &LoadOrStore| {
        if let Op::Load { align } | Op::Store { align } = function.values[access.inst].op { align } else { 1 }
    };
    let align = group.iter().map(alignment).min().unwrap_or(1);
    let position = function.values[group.iter().find(|access| access.is_store).unwrap_or(&group[0]).inst].position;
    let mut builder = Builder { function, block: canonical.preheader(), position };
    let [held, is_stored] = [bytes, 4].map(|bytes| {
        let slot = builder.function.slots.push(SlotData { bytes, align: 128 });
        builder.push(Op::SlotAddr(slot), Type::ptr(Space::Private), &[])
    });
    let [no, yes] = [0, 1].map(|bits| builder.constant(Type::I32, bits));
    let pointer = builder.offset(root, offset, pointer_bits);
    builder.store(is_stored, if is_always_stored { yes } else { no }, 4);
    if group.iter().any(|access| !access.is_store) {
        let first = builder.load(ty, pointer, align);
        builder.store(held, first, align);
    }
    for access in group {
        builder.function.values[access.inst].args[0] = held;
        if access.is_store {
            builder.block = access.block;
            builder.store(is_stored, yes, 4);
        }
    }
    for &exit in exits {
        let (join, store) = (funnel(builder.function, &[exit]), builder.function.add_block());
        builder.block = funnel(builder.function, &[exit]);
        let flag = builder.load(Type::I32, is_stored, 4);
        let must_store = builder.compare(Comparison::Ne, flag, no);
        builder.terminate(Terminator::Branch(must_store, [store.into(), join.into()]));
        builder.block = store;
        let last = builder.load(ty, held, align);
        builder.store(pointer, last, align);
        builder.terminate(Terminator::Jump(join.into()));
    }
}
