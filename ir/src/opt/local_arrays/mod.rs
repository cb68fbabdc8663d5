//! Replaces a local array that only stages values with the computation of those values.
//!
//! All its stores come before a barrier, which comes before every load, and their addresses follow from
//! the local id. They can then be worked out for the whole group (`runs`), which tells what each cell holds. If that
//! depends only on the cell's place (`digits`), on values that the whole group shares and on memory that never changes
//! (`writer`), the loading work-item can compute it for itself (`recipe`).
//!
//! A cell that nobody stored to may hold anything, but reading it must not fault. So a load that the kernel might not
//! have made is held to its buffer. In a loop such a cell would keep an earlier round's value, so there every store
//! must be sure to happen.

mod digits;
mod recipe;
mod runs;
mod writer;

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub use self::digits::{Cell, Formula};
use self::recipe::Recipe;
use self::runs::Runs;
pub use self::runs::{Column, evaluate_each};
use self::writer::Fill;
use super::context::Scope;
use super::edit::{Emit, rewrite};
use super::memory::{Action, Memory};
use crate::analysis::{Classes, Decomposer, Effects, Flow, Homes, Linear, Loop, Object, Ranges, touches};
use crate::eval::signed;
use crate::{ArgFact, Block, Builder, Fence, Function, Op, Space, Type, Value};

const MOST_STORES: usize = 16;
/// The most work, and the most loads, that may stand in for one load of a word.
const MOST_COST: u32 = 40;
const MOST_LOADS: usize = 2;
/// How many times as much is allowed for bytes, halves and vectors, which local memory is far slower at.
const SLOW_CELL_FACTOR: u32 = 3;
/// The most work that forwarding adds to a kernel.
const MOST_GROWTH: u32 = 20_000;

/// An instruction, with its block and its place there.
#[derive(Clone, Copy)]
pub struct Site {
    pub inst: Value,
    pub block: Block,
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

    /// Within one round of the loops around both, the later never leads to the earlier.
    fn order(&self, flow: &Flow) -> (usize, usize) {
        (flow.cfg.rank(self.block), self.index)
    }
}

#[derive(Default)]
pub struct LocalArray {
    pub stores: Vec<Site>,
    pub loads: Vec<Site>,
    /// It has an atomic, volatile or copying access.
    pub is_opaque: bool,
}

/// The code that leads up to a barrier.
#[derive(Clone, Copy)]
struct Phase<'a> {
    function: &'a Function,
    flow: &'a Flow,
    homes: &'a Homes,
    memory: &'a Memory<'a>,
    scope: &'a Scope<'a>,
    local_size: [u32; 3],
    barrier: Block,
    /// The innermost loop around it.
    round: Option<Loop>,
}

/// One element that a load reads.
struct Element {
    cell: Cell,
    index: u8,
    /// Whether the cell is sure to have a store.
    has_store: bool,
}

struct Plan {
    recipe: Recipe,
    loads: Vec<(Value, Vec<Element>)>,
}

/// Whether it is a kernel that may have local arrays, and so is worth preparing for [`forward_local_arrays`].
pub fn may_have_local_arrays(function: &Function, scope: &Scope) -> bool {
    scope.tuning().forwards_local_arrays
        && scope.is_kernel()
        && function.values.values().any(|inst| matches!(inst.op, Op::Barrier(_)))
}

/// Returns whether anything changed.
pub fn forward_local_arrays(function: &mut Function, scope: &Scope) -> bool {
    let [Some(x), Some(y), Some(z)] = scope.context.facts.local_size else { return false };
    let flow = Flow::new(function);
    let memory = Memory::new(function, &flow, scope);
    let Some((local_arrays, barriers)) = find_local_arrays(function, &flow, &memory, scope) else { return false };
    if local_arrays.values().all(|local_array| local_array.barrier(&barriers, &flow).is_none()) {
        return false;
    }
    let (homes, ranges) = (Homes::new(function, &flow.cfg), scope.ranges(function, &flow));
    let (mut plans, mut stores, mut budget) = (Vec::new(), FxHashSet::default(), MOST_GROWTH);
    for (&object, local_array) in &local_arrays {
        let Some(&Site { block: barrier, .. }) = local_array.barrier(&barriers, &flow) else { continue };
        let (local_size, round) = ([x, y, z], flow.loops.innermost(barrier));
        let phase = Phase { function, flow: &flow, homes: &homes, memory: &memory, scope, local_size, barrier, round };
        if let Some(plan) = phase.plan(object, local_array, &ranges, &mut budget) {
            stores.extend(local_array.stores.iter().map(|store| store.inst));
            plans.push(plan);
        }
    }
    if plans.is_empty() {
        return false;
    }
    let drops_barriers = plans.len() == local_arrays.len() && barriers_order_nothing(function, &flow, &memory);
    let loads = plans.iter().flat_map(|plan| plan.loads.iter().map(|(load, reads)| (*load, (&plan.recipe, reads))));
    let loads: FxHashMap<_, _> = loads.collect();
    rewrite(function, flow.cfg.order(), &mut |builder, value| {
        let (op, ty) = (builder.function.values[value].op, builder.function.type_of(value));
        match loads.get(&value) {
            Some((recipe, elements)) => Some(compute(builder, recipe, elements, ty, scope)),
            None => (stores.contains(&value) || drops_barriers && matches!(op, Op::Barrier(_)))
                .then(|| builder.function.undef(ty)),
        }
    });
    true
}

fn compute(builder: &mut Builder, recipe: &Recipe, elements: &[Element], ty: Type, scope: &Scope) -> Value {
    let mut values = SmallVec::<[Value; 16]>::new();
    for alike in elements.chunk_by(|a, b| a.cell == b.cell) {
        let stored = recipe.follow(builder, &alike[0].cell, alike[0].has_store, scope);
        for element in alike {
            let value = builder.element(stored, element.index);
            values.push(builder.reinterpret(value, ty.element(), scope.pointer_bits()));
        }
    }
    builder.gather(&values)
}

impl LocalArray {
    /// A barrier that comes before every load, and after every store in the same round of its loops.
    pub fn divide<'a>(&self, barriers: &'a [Site], flow: &Flow) -> Option<&'a Site> {
        let last = self.stores.iter().map(|store| store.order(flow)).max()?;
        let later = barriers.iter().filter(|barrier| barrier.order(flow) > last);
        later.take(4).find(|barrier| self.loads.iter().all(|load| barrier.dominates(load, flow)))
    }

    /// The same, if the stores are few and plain, and each is in all the loops that it is in.
    fn barrier<'a>(&self, barriers: &'a [Site], flow: &Flow) -> Option<&'a Site> {
        let barrier = self.divide(barriers, flow)?;
        let is_beside =
            |store: &Site| flow.loops.enclosing(barrier.block).all(|id| flow.loops.contains(id, store.block));
        (!self.is_opaque && self.stores.len() <= MOST_STORES && self.stores.iter().all(is_beside)).then_some(barrier)
    }
}

impl<'a> Phase<'a> {
    fn plan(&'a self, object: Object, local_array: &LocalArray, ranges: &Ranges, budget: &mut u32) -> Option<Plan> {
        let Self { function, scope, .. } = *self;
        let bits = scope.pointer_bits();
        let stored = function.type_of(function.values[local_array.stores[0].inst].args[1]);
        let mut fills = local_array.stores.iter().map(|store| self.fill(store, stored)).collect::<Option<Vec<_>>>()?;
        fills.retain(|fill| !fill.cells.is_empty());
        fills.sort_by_key(|fill| fill.cells.iter().min().copied());

        let mut offsets: Vec<i64> = fills.iter().flat_map(|fill| &fill.cells).copied().collect();
        offsets.sort_unstable();
        offsets.dedup();
        let (&first, &last, bytes) = (offsets.first()?, offsets.last()?, i64::from(stored.bytes(bits)));
        let pitch = Some(offsets.iter().fold(0, |pitch, offset| gcd(pitch, offset - first))).filter(|&it| it > 0);
        let layout = Layout { pitch: pitch.unwrap_or(bytes), start: first % pitch.unwrap_or(bytes), stored };
        // A stray store must stay, to be reported.
        let is_inside = first >= 0 && (last + bytes) as u64 <= bytes_of(object, scope)?;
        if !is_inside || layout.pitch < bytes {
            return None;
        }
        fills.iter_mut().flat_map(|fill| &mut fill.cells).chain(&mut offsets).for_each(|at| *at /= layout.pitch);

        let recipe = writer::write(self, &mut fills)?;
        let (cost, factor) =
            (recipe.cost(function, scope), if bytes == 4 && !stored.is_vector() { 1 } else { SLOW_CELL_FACTOR });
        if cost > factor * MOST_COST || recipe.loads().count() > factor as usize * MOST_LOADS {
            return None;
        }
        let are_loads_bounded = recipe.loads().all(|load| load.bounds.is_some());
        let locate = |load: &Site| {
            let elements = layout.locate(self, ranges, load, &offsets)?;
            (are_loads_bounded || elements.iter().all(|element| element.has_store)).then_some((load.inst, elements))
        };
        let loads = local_array.loads.iter().map(locate).collect::<Option<Vec<_>>>()?;
        let cells: usize = loads.iter().map(|(_, elements)| elements.chunk_by(|a, b| a.cell == b.cell).count()).sum();
        *budget = budget.checked_sub(cost.saturating_mul(cells as u32))?;
        Some(Plan { recipe, loads })
    }

    /// Its cells are offsets in bytes.
    fn fill(&'a self, store: &Site, stored: Type) -> Option<Fill<'a>> {
        let (bits, args) = (self.scope.pointer_bits(), &self.function.values[store.inst].args);
        let (mut runs, offset) = (Runs::of(self, store.block)?, take_apart(self.function, args[0], bits)?);
        let mut cells = vec![offset.constant; runs.len()];
        for &(term, factor) in &offset.terms {
            let (column, own_bits) =
                (runs.column(term.value())?, self.function.type_of(term.value()).scalar.bits(bits));
            for (cell, &own) in cells.iter_mut().zip(column.iter()) {
                *cell = signed(cell.wrapping_add(factor.wrapping_mul(signed(own, own_bits))) as u64, bits);
            }
        }
        let is_plain = self.function.type_of(args[1]) == stored && (runs.are_certain || self.round.is_none());
        is_plain.then_some(Fill { block: store.block, value: args[1], runs, cells })
    }
}

/// Cell `n` is at `start + n × pitch`.
struct Layout {
    start: i64,
    pitch: i64,
    stored: Type,
}

impl Layout {
    /// `None` unless the load reads whole elements of stored values, at the same place in them every time.
    fn locate(&self, phase: &Phase, ranges: &Ranges, load: &Site, cells: &[i64]) -> Option<Vec<Element>> {
        let (function, bits) = (phase.function, phase.scope.pointer_bits());
        let inst = &function.values[load.inst];
        let offset = take_apart(function, inst.args[0], bits)?;
        let bytes = i64::from(self.stored.element().bytes(bits));
        if i64::from(inst.ty.element().bytes(bits)) != bytes {
            return None;
        }
        let bounds = offset.terms.iter().map(|(term, _)| ranges.at(function, term.value(), load.block));
        let bounds: Vec<_> = bounds.map(|range| (range.min, range.max)).collect();
        let element = |index: u8| {
            let constant = offset.constant.checked_add(i64::from(index) * bytes - self.start)?;
            let (cell, within) = Cell::at(&Linear { constant, ..offset.clone() }, &bounds, self.pitch)?;
            let is_whole = within % bytes == 0 && within / bytes < self.stored.width.into();
            is_whole.then(|| Element { has_store: cell.is_among(cells), cell, index: (within / bytes) as u8 })
        };
        (0..inst.ty.width).map(element).collect()
    }
}

/// A pointer's offset from a variable or an argument, if it is plainly made from one.
fn take_apart(function: &Function, pointer: Value, pointer_bits: u32) -> Option<Linear> {
    let opens = &|value| !matches!(function.values[value].op, Op::Cast(_));
    let mut offset = Decomposer { function, pointer_bits, ranges: None, opens }.decompose(pointer);
    let at = offset.terms.iter().position(|&(term, _)| function.type_of(term.value()).space().is_some())?;
    let root = offset.terms.remove(at).0.value();
    let is_root = matches!(function.values[root].op, Op::GlobalAddr(_))
        || function.blocks[Function::ENTRY].params.contains(&root);
    is_root.then_some(offset)
}

pub fn bytes_of(object: Object, scope: &Scope) -> Option<u64> {
    match object {
        Object::Global(global) => Some(scope.module.globals[global].bytes.into()),
        Object::Param(index) if let ArgFact::Memory { bytes, .. } = *scope.context.facts.arg(index) => bytes,
        _ => None,
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The accesses to each local object, and the barriers. `None` unless each is of one known object.
pub fn find_local_arrays(
    function: &Function,
    flow: &Flow,
    memory: &Memory,
    scope: &Scope,
) -> Option<(BTreeMap<Object, LocalArray>, Vec<Site>)> {
    let (mut local_arrays, mut barriers) = (BTreeMap::<Object, LocalArray>::new(), Vec::new());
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
                    let local_array = local_arrays.entry(memory.provenance.base(pointer).single()?).or_default();
                    match memory.action(function, inst) {
                        Action::Load(_) => local_array.loads.push(site),
                        Action::Store(_) => local_array.stores.push(site),
                        _ => local_array.is_opaque = true,
                    }
                }
            }
        }
    }
    Some((local_arrays, barriers)).filter(|_| flow.loops.is_reducible())
}

/// Whether, local memory aside, no work-item can tell when another's accesses happen.
pub fn barriers_order_nothing(function: &Function, flow: &Flow, memory: &Memory) -> bool {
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
