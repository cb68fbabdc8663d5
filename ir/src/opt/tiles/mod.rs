//! Replaces a local array that only stages values with the computation of those values.
//!
//! Such a tile has one store, at an address from which the local id of the work-item that made it can be told. That
//! store comes before a barrier, which comes before every load, so each load sees the latest store of one known
//! work-item. If the stored value depends only on ids, on values that the whole group shares and on memory that
//! never changes, the loading work-item can work it out for itself.

mod layout;
mod recipe;

use rustc_hash::FxHashMap;

use self::layout::Layout;
use self::recipe::{Recipe, Sharing};
use super::context::Scope;
use super::edit::rewrite;
use super::memory::{Action, Memory};
use crate::analysis::{Classes, Effects, Flow, Homes, Object, touches};
use crate::{Block, Fence, Function, Op, Space, Value};

/// An instruction, with its block and its place there.
#[derive(Clone, Copy)]
struct Site {
    inst: Value,
    block: Block,
    index: usize,
}

impl Site {
    fn dominates(&self, other: &Self, flow: &Flow) -> bool {
        if self.block == other.block {
            self.index < other.index
        } else {
            flow.dominators.dominates(self.block, other.block)
        }
    }
}

#[derive(Default)]
struct Tile {
    stores: Vec<Site>,
    loads: Vec<Site>,
}

/// Whether the function is a kernel that may have tiles, so that it is worth preparing for [`forward_tiles`].
pub fn may_have_tiles(function: &Function, scope: &Scope) -> bool {
    scope.tuning().forwards_tiles
        && scope.is_kernel()
        && function.values.values().any(|inst| matches!(inst.op, Op::Barrier(_)))
}

/// Returns whether anything changed.
pub fn forward_tiles(function: &mut Function, scope: &Scope) -> bool {
    let flow = Flow::new(function);
    let memory = Memory::new(function, &flow, scope);
    let Some((tiles, barriers)) = find_tiles(function, &flow, &memory, scope) else { return false };
    let (homes, ranges) = (Homes::new(function, &flow.cfg), scope.ranges(function, &flow));
    let mut plans = Vec::new();
    let mut plan_of = FxHashMap::default();
    for tile in &tiles {
        let [store] = tile.stores[..] else { continue };
        let is_beside = |barrier: &&Site| flow.loops.innermost(barrier.block) == flow.loops.innermost(store.block);
        let Some(barrier) = barriers.iter().filter(is_beside).find(|barrier| store.dominates(barrier, &flow)) else {
            continue;
        };
        let sharing = Sharing { function, flow: &flow, homes: &homes, memory: &memory, scope, store: store.block };
        let Some((layout, recipe)) =
            Layout::of(function, store.inst, scope).zip(Recipe::of(&sharing, function.values[store.inst].args[1]))
        else {
            continue;
        };
        let locate = |load: &Site| {
            Some((
                load.inst,
                (plans.len(), Some(layout.locate(function, &ranges, load).filter(|_| barrier.dominates(load, &flow))?)),
            ))
        };
        if let Some(loads) = tile.loads.iter().map(locate).collect::<Option<Vec<_>>>() {
            plan_of.extend(loads.into_iter().chain([(store.inst, (plans.len(), None))]));
            plans.push((layout, recipe));
        }
    }
    if plans.is_empty() {
        return false;
    }
    let drops_barriers = plans.len() == tiles.len() && barriers_order_nothing(function, &flow, &memory);
    rewrite(function, flow.cfg.order(), &mut |builder, value| {
        let inst = &builder.function.values[value];
        let ty = inst.ty;
        match plan_of.get(&value) {
            Some((plan, Some(place))) => {
                let (layout, recipe) = &plans[*plan];
                let ids = layout.owner(builder, place);
                Some(recipe.follow(builder, ids, place.first_element, ty))
            }
            Some(_) => Some(builder.function.undef(ty)),
            None => (drops_barriers && matches!(inst.op, Op::Barrier(_))).then(|| builder.function.undef(ty)),
        }
    });
    true
}

/// The accesses to each local object, and the barriers. `None` unless all are plain, and of one known object.
fn find_tiles(function: &Function, flow: &Flow, memory: &Memory, scope: &Scope) -> Option<(Vec<Tile>, Vec<Site>)> {
    let (mut tiles, mut barriers) = (std::collections::BTreeMap::<Object, Tile>::new(), Vec::new());
    for &block in flow.cfg.order() {
        for (index, &value) in function.blocks[block].body.iter().enumerate() {
            let (inst, site) = (&function.values[value], Site { inst: value, block, index });
            match inst.op {
                Op::Barrier(_) => barriers.push(site),
                Op::Call(callee)
                    if scope.graph.of_function(callee).intersects(Effects::READS_SHARED | Effects::WRITES_SHARED) =>
                {
                    return None;
                }
                _ => {}
            }
            for pointer in touches(function, inst, scope.pointer_bits()).map(|touch| inst.args[touch.operand]) {
                if function.type_of(pointer).space() == Some(Space::Local) {
                    let tile = tiles.entry(memory.provenance.base(pointer).single()?).or_default();
                    match memory.action(function, inst) {
                        Action::Load(_) => tile.loads.push(site),
                        Action::Store(_) => tile.stores.push(site),
                        _ => tile.stores.extend([site; 2]),
                    }
                }
            }
        }
    }
    Some((tiles.into_values().collect(), barriers)).filter(|_| flow.loops.is_reducible())
}

/// Whether, local memory aside, no work-item can tell when another's accesses happen.
fn barriers_order_nothing(function: &Function, flow: &Flow, memory: &Memory) -> bool {
    let (mut loaded, mut stored, mut stored_again): (Classes, Classes, Classes) = (0, 0, 0);
    let mut orders_stores = false;
    for &block in flow.cfg.order() {
        for inst in function.blocks[block].body.iter().map(|&value| &function.values[value]) {
            let is_global = || matches!(function.type_of(inst.args[0]).space(), Some(Space::Global | Space::Constant));
            match (inst.op, memory.action(function, inst)) {
                (Op::Barrier(fence), _) => orders_stores |= fence.contains(Fence::GLOBAL),
                (_, Action::Load(at)) if is_global() => loaded |= at.classes,
                (_, Action::Store(at)) if is_global() => {
                    stored_again |= if flow.loops.depth(block) > 0 { at.classes } else { at.classes & stored };
                    stored |= at.classes;
                }
                (_, Action::Other { .. }) => return false,
                _ => {}
            }
        }
    }
    loaded & stored == 0 && !(orders_stores && stored_again != 0)
}
