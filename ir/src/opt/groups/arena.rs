//! Moves local arrays into the *arena*, which a target can read through caches that never see a store.
//!
//! The arena is an ordinary local variable, with one promise: once a work-item has loaded from one of its 64-byte
//! lines, the group stores to that line again only after a fence with [`Fence::CACHES`](crate::Fence::CACHES). The
//! target keeps the rest: each group gets lines that no cache holds, and idle lanes load none of them.
//!
//! An array whose addresses follow from the local id becomes `mailboxes`. Another is moved as it is, if all its stores
//! come before one barrier and all its loads after.

use rustc_hash::FxHashSet;

use super::columns::Columns;
use super::strips::{LARGEST_WHOLE, cut_strips};
use super::trace::{Array, Trace, trace};
use super::{LANES, LINE_BYTES, at_entry, digit_of, mailboxes, plain_sizes, query};
use crate::analysis::{CallGraph, Cfg, Flow, Object};
use crate::opt::Context;
use crate::opt::context::Scope;
use crate::opt::edit::{Emit, Substitution, int_type, rewrite};
use crate::opt::local_arrays::{LocalArray, bytes_of, find_local_arrays};
use crate::opt::memory::Memory;
use crate::opt::passes::drop_idle_barriers;
use crate::opt::pipeline::{for_each_function, unroll_and_promote};
use crate::structured::structurize;
use crate::{
    BinaryOp, Builder, Cast, Function, Global, GlobalData, Linkage, Module, Op, Query, Space, Type, Unroll, Value,
};

const NAME: &str = "(arena)";
/// The rows of memory on the chip, of which each processor needs two for itself.
const CHIP_ROWS: u64 = 64;
/// Local memory stays on the chip only if that leaves room for the groups of this many processors.
const BUSY: u64 = 8;
/// An arena that has grown past this takes no more arrays.
const FULL_BYTES: u64 = 1 << 22;
/// The largest array that is traced.
const MOST_TRACED_BYTES: u64 = 1 << 16;

/// The module's arena. No front end exports a local variable.
pub fn arena_of(module: &Module) -> Option<Global> {
    let is_arena = |data: &GlobalData| data.space == Space::Local && data.linkage.is_visible() && data.name == NAME;
    module.globals.iter().find(|(_, data)| is_arena(data)).map(|(id, _)| id)
}

/// The arena while it is filled, and the constant tables that follow it among the module's variables.
pub struct Arena {
    id: Global,
    bytes: u64,
    tables: Vec<Vec<u8>>,
    pub local_size: [u32; 3],
    pointer_bits: u32,
}

impl Arena {
    pub fn items(&self) -> usize {
        self.local_size.iter().product::<u32>() as usize
    }

    /// The size of a word for each work-item.
    pub fn row_bytes(&self) -> u32 {
        (4 * self.items() as u32).next_multiple_of(LINE_BYTES)
    }

    /// The offset of some new lines.
    pub fn reserve(&mut self, bytes: u64) -> u32 {
        let start = self.bytes.next_multiple_of(LINE_BYTES.into());
        self.bytes = start + bytes;
        start as u32
    }

    pub fn address(&self, builder: &mut Builder, offset: u32) -> Value {
        let first = builder.push(Op::GlobalAddr(self.id), Type::ptr(Space::Local), &[]);
        builder.offset(first, offset.into(), self.pointer_bits)
    }

    pub fn table(&mut self, builder: &mut Builder, words: &[u32]) -> Value {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let index = self.tables.iter().position(|table| *table == bytes).unwrap_or_else(|| {
            self.tables.push(bytes);
            self.tables.len() - 1
        });
        let id = Global::from_u32(self.id.as_u32() + 1 + index as u32);
        builder.push(Op::GlobalAddr(id), Type::ptr(Space::Constant), &[])
    }

    fn add_to(self, module: &mut Module) {
        let bytes = u32::try_from(self.bytes).unwrap_or(u32::MAX);
        module.globals.push(variable(NAME, Space::Local, Linkage::Exported, bytes, None));
        for table in self.tables {
            module.globals.push(variable(
                "sources",
                Space::Constant,
                Linkage::Internal,
                table.len() as u32,
                Some(table),
            ));
        }
    }
}

fn variable(name: &str, space: Space, linkage: Linkage, bytes: u32, contents: Option<Vec<u8>>) -> GlobalData {
    GlobalData { name: name.into(), space, bytes, align: LINE_BYTES as u16, linkage, contents, relocations: Vec::new() }
}

/// What to do with one array.
enum Move {
    /// It has been traced, but is better left on the chip.
    Stay(Box<Trace>),
    Mailboxes(Box<Trace>),
    Whole(Object, Vec<Value>),
}

#[derive(Default)]
struct Plan {
    moves: Vec<Move>,
    /// Whether each array has one.
    is_complete: bool,
    /// The headers of the loops around the accesses to arrays that could not be traced.
    stuck: Vec<crate::Block>,
    /// Whether one of those arrays would be better off as mailboxes.
    wants_unrolling: bool,
}

impl Plan {
    fn merit(&self) -> usize {
        let merit = |own: &Move| match own {
            Move::Stay(_) => 0,
            Move::Whole(..) => 1,
            Move::Mailboxes(_) => 2,
        };
        self.moves.iter().map(merit).sum()
    }

    /// Those of all arrays.
    fn traces(&self) -> Option<Vec<&Trace>> {
        let each = self.moves.iter().map(|own| match own {
            Move::Stay(trace) | Move::Mailboxes(trace) => Some(&**trace),
            Move::Whole(..) => None,
        });
        each.collect::<Option<_>>().filter(|_| self.is_complete)
    }
}

/// Returns whether any array moved, to the arena or into [strips](super::strips).
pub fn stage(
    module: &mut Module,
    context: &mut Context,
    graph: &CallGraph,
    may_renumber: bool,
    may_reorder: bool,
) -> bool {
    let ([Some(x), Some(y), Some(z)], None) = (context.facts.local_size, arena_of(module)) else { return false };
    let (id, bits, kernel) = (module.globals.next_key(), module.pointer_bits, [context.kernel]);
    let mut arena = Arena { id, bytes: 0, tables: Vec::new(), local_size: [x, y, z], pointer_bits: bits };
    let (mut has_moved, mut strips) = (false, None);
    for_each_function(module, &kernel, context, graph, false, &mut |function, scope| {
        let cut =
            |function: &mut Function, plan: &Plan| cut_strips(function, scope, &plan.traces().filter(|_| may_reorder)?);
        let mut plan = plan_of(function, scope, &arena);
        strips = cut(function, &plan);
        // Unrolling may make more addresses follow from the local id.
        if strips.is_none() && !plan.stuck.is_empty() && (plan.wants_unrolling || arena.items() as u64 > LARGEST_WHOLE)
        {
            let mut unrolled = function.clone();
            plan.stuck.iter().for_each(|&header| unrolled.blocks[header].unroll = Unroll::Full);
            unroll_and_promote(&mut unrolled, scope);
            let other = plan_of(&unrolled, scope, &arena);
            strips = cut(&mut unrolled, &other);
            if strips.is_some() || plan.wants_unrolling && other.merit() > plan.merit() {
                (*function, plan) = (unrolled, other);
            }
        }
        has_moved = strips.is_none() && move_arrays(function, scope, &mut arena, &plan.moves);
    });
    if let Some(global) = strips {
        (context.facts.global_size, context.facts.local_size) = (global.map(Some), [LANES as u32, 1, 1].map(Some));
        return true;
    }
    if !has_moved {
        return false;
    }
    arena.add_to(module);
    for_each_function(module, &kernel, context, graph, false, &mut drop_idle_barriers);
    // Mailboxes are stored in rows only if the lanes follow the work-items' numbers.
    if let Some((global, local)) = plain_sizes(&context.facts)
        && may_renumber
        && y * z > 1
        && !(x as usize).is_multiple_of(LANES)
    {
        flatten_groups(&mut module.functions[context.kernel], local, bits);
        let groups = [0, 1, 2].map(|dimension| global[dimension] / local[dimension]);
        context.facts.global_size = [groups[0] * u64::from(x * y * z), groups[1], groups[2]].map(Some);
        context.facts.local_size = [x * y * z, 1, 1].map(Some);
    }
    true
}

/// Lays each group out along dimension 0.
fn flatten_groups(function: &mut Function, local: [u64; 3], bits: u32) {
    rewrite(function, Cfg::new(function).order(), &mut |builder, value| {
        let Op::Query(asked @ (Query::LocalId | Query::GlobalId), dimension) = builder.function.values[value].op else {
            return None;
        };
        let (dimension, item) = (usize::from(dimension), query(builder, Query::LocalId, 0, bits));
        let id = digit_of(builder, item, local[..dimension].iter().product(), local[dimension]);
        if asked == Query::LocalId {
            return Some(id);
        }
        let group = query(builder, Query::GroupId, dimension, bits);
        let first = builder.with_constant(BinaryOp::Mul, group, local[dimension]);
        Some(builder.binary(BinaryOp::Add, first, id))
    });
}

fn move_arrays(function: &mut Function, scope: &Scope, arena: &mut Arena, moves: &[Move]) -> bool {
    for own in moves {
        let flow = Flow::new(function);
        match own {
            Move::Mailboxes(trace) if arena.bytes < FULL_BYTES => {
                let ranges = scope.ranges(function, &flow);
                mailboxes::use_mailboxes(function, trace, &ranges, arena, scope.pointer_bits());
            }
            Move::Whole(object, loads) => move_whole(function, &flow, scope, arena, *object, loads),
            Move::Mailboxes(_) | Move::Stay(_) => {}
        }
    }
    moves.iter().any(|own| !matches!(own, Move::Stay(_)))
}

fn plan_of(function: &Function, scope: &Scope, arena: &Arena) -> Plan {
    let flow = Flow::new(function);
    let memory = Memory::new(function, &flow, scope);
    let Some((local_arrays, barriers)) = find_local_arrays(function, &flow, &memory, scope) else {
        return Default::default();
    };
    let mut structured = function.clone();
    let tree = structurize(&mut structured);
    let mut columns = Columns::new(&structured, &tree, scope, arena.local_size);
    let rows =
        local_arrays.keys().map(|&it| bytes_of(it, scope).map_or(CHIP_ROWS, |it| it.div_ceil(LINE_BYTES.into())));
    let team = (arena.items().div_ceil(LANES) as u64).min(BUSY);
    let fits_on_chip = rows.sum::<u64>() + 2 * team <= CHIP_ROWS / BUSY.div_ceil(team);
    let (mut moves, mut stuck, mut wants_unrolling) = (Vec::new(), Vec::new(), false);
    for (&object, local_array) in local_arrays.iter().filter(|(_, local_array)| !local_array.is_opaque) {
        let Some(bytes) = bytes_of(object, scope).filter(|&bytes| bytes <= MOST_TRACED_BYTES) else { continue };
        let sites = || local_array.loads.iter().chain(&local_array.stores);
        let accesses: FxHashSet<Value> = sites().map(|site| site.inst).collect();
        let cell_bytes = cell_bytes(function, local_array, scope.pointer_bits());
        let traced = cell_bytes.and_then(|cell_bytes| {
            let array = Array { accesses: &accesses, bytes: bytes as u32, cell_bytes };
            trace(&structured, &tree, &mut columns, &array, scope.pointer_bits())
        });
        let is_filled_once =
            local_array.divide(&barriers, &flow).is_some_and(|barrier| flow.loops.depth(barrier.block) == 0)
                && local_array
                    .loads
                    .iter()
                    .all(|load| u64::from(function.type_of(load.inst).bytes(scope.pointer_bits())) <= bytes);
        if let Some(trace) = traced {
            let stays = fits_on_chip && trace.row_costs.values().sum::<u32>() <= mailboxes::cost(&trace, arena.items());
            moves.push(if stays { Move::Stay } else { Move::Mailboxes }(Box::new(trace)));
            continue;
        }
        if is_filled_once {
            moves.push(Move::Whole(object, local_array.loads.iter().map(|site| site.inst).collect()));
        }
        // Single words are stored well enough as they lie.
        let is_word = |value: Value| function.type_of(value).bytes(scope.pointer_bits()) == 4;
        let stores_words = local_array.stores.iter().all(|store| is_word(function.values[store.inst].args[1]));
        if cell_bytes.is_some() {
            wants_unrolling |= !(is_filled_once && stores_words);
            let unknown = sites().filter(|site| columns.of(structured.values[site.inst].args[0]).is_none());
            stuck.extend(unknown.flat_map(|site| flow.loops.enclosing(site.block)).map(|id| flow.loops[id].header));
        }
    }
    stuck.retain(|&header| function.blocks[header].unroll == Unroll::Auto);
    Plan { is_complete: moves.len() == local_arrays.len() && !moves.is_empty(), moves, stuck, wants_unrolling }
}

/// A word if every store is whole words, or else the size of the one small type that all accesses have.
fn cell_bytes(function: &Function, local_array: &LocalArray, pointer_bits: u32) -> Option<u32> {
    let loaded = local_array.loads.iter().map(|site| site.inst);
    let stored = local_array.stores.iter().map(|site| function.values[site.inst].args[1]);
    let sizes: Vec<u32> = stored.chain(loaded).map(|value| function.type_of(value).bytes(pointer_bits)).collect();
    if sizes[..local_array.stores.len()].iter().all(|size| size % 4 == 0) {
        return Some(4);
    }
    (sizes[0] < 4 && sizes.iter().all(|&size| size == sizes[0])).then(|| sizes[0].next_power_of_two())
}

fn move_whole(function: &mut Function, flow: &Flow, scope: &Scope, arena: &mut Arena, object: Object, loads: &[Value]) {
    let (bits, bytes) = (scope.pointer_bits(), bytes_of(object, scope).unwrap_or(0));
    let ranges = scope.ranges(function, flow);
    let start = arena.reserve(bytes);
    let (array, loads) = (at_entry(function, |builder| arena.address(builder, start)), FxHashSet::from_iter(loads));
    rewrite(function, flow.cfg.order(), &mut |builder, value| {
        let inst = builder.function.values[value].clone();
        match inst.op {
            Op::GlobalAddr(global) if object == Object::Global(global) => return Some(array),
            // A stray load must not bring in a line of another array.
            Op::Load { align } if loads.contains(&value) => {
                let last = (bytes - u64::from(inst.ty.bytes(bits))) & !(u64::from(align) - 1);
                let range = ranges.at(builder.function, inst.args[0], builder.block);
                if range.min < 0 || range.max as u64 > last {
                    let [to, from] = [inst.args[0], array].map(|it| builder.cast(Cast::Bits, int_type(bits), it));
                    let offset = builder.binary(BinaryOp::Sub, to, from);
                    let inside = builder.with_constant(BinaryOp::UMin, offset, last);
                    builder.function.values[value].args[0] = builder.ptr_add(array, inside);
                }
            }
            _ => {}
        }
        None
    });
    if let Object::Param(index) = object {
        let mut substitution = Substitution::default();
        substitution.insert(function.blocks[Function::ENTRY].params[index], array);
        substitution.apply(function);
    }
}
