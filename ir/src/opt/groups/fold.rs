//! Lets each work-item do the work of several, in a loop from one barrier to the next.
//!
//! A large group needs most of the chip, so one group runs at a time and all of it waits at once. Each instruction is
//! also fetched to run only once. A folded group is small, and its code is loops.
//!
//! The barriers must be outside all loops and branches, so that they cut the kernel into *stretches*. What a stretch
//! needs of an earlier one is computed again from the ids, or passes through the arena.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::variables::{from_words, to_words};
use super::{LANES, LINE_BYTES, plain_sizes, query};
use crate::analysis::{Flow, Homes, instructions, strip_offset};
use crate::opt::Context;
use crate::opt::edit::{Emit, Substitution, for_each_use, int_type};
use crate::{
    BinaryOp, Block, Builder, Cast, Comparison, Edge, Function, Global, Module, Op, Query, Space, Terminator, Type,
    Unroll, Value,
};

/// The most instructions that are repeated to get one value.
const MOST_REPEATED: u32 = 32;
/// The size that groups are folded to, by how many there are at least.
const SIZES: [(u64, u64); 2] = [(12, 2 * LANES as u64), (3, 4 * LANES as u64)];
/// How many words a work-item may pass on, beside half of what it stores to the arena anyway.
const SPARE_WORDS: u32 = 2;

/// How a later stretch gets a value that it cannot compute.
#[derive(Clone, Copy)]
enum Passage {
    /// The kernel stores it there, as that type.
    Stored(Value, Type),
    /// In rows of its own, from this offset in the arena on.
    Rows(u32),
}

struct Folder {
    homes: Homes,
    stretches: SecondaryMap<Block, usize>,
    /// How many instructions it takes to compute each value from the ids, if that can be done.
    costs: SecondaryMap<Value, Option<u32>>,
    passages: FxHashMap<Value, Passage>,
    /// For each stretch, the loop's counter.
    counters: Vec<Value>,
    arena: Global,
    local_size: [u64; 3],
    /// The dimension that is folded, and its new size.
    dimension: usize,
    size: u64,
    bits: u32,
}

/// Returns whether it did. The kernel's only local memory must be the arena, and it must have no atomics.
pub fn fold_groups(module: &mut Module, context: &mut Context, arena: Global) -> bool {
    let Some((global, local_size)) = plain_sizes(&context.facts) else { return false };
    let items: u64 = local_size.iter().product();
    let groups = global.iter().product::<u64>() / items;
    let (Some(dimension), Some(&(_, least))) =
        (local_size.iter().rposition(|&size| size > 1), SIZES.iter().find(|sizes| groups >= sizes.0))
    else {
        return false;
    };
    let suits = |&rounds: &u64| local_size[dimension].is_multiple_of(rounds) && (items / rounds).is_multiple_of(least);
    let (Some(rounds), true) = ((2..=items).rev().find(suits), module.functions[context.kernel].slots.is_empty())
    else {
        return false;
    };
    let mut function = module.functions[context.kernel].clone();
    let Some((flow, stretches, ends)) = cut_at_barriers(&mut function) else { return false };
    let (homes, size, bits) = (Homes::new(&function, &flow.cfg), local_size[dimension] / rounds, module.pointer_bits);
    let (costs, passages, counters) = (costs(&function, &flow), FxHashMap::default(), Vec::new());
    let mut folder = Folder { homes, stretches, costs, passages, counters, arena, local_size, dimension, size, bits };
    let Some(bytes) = folder.plan(&function, &flow, &ends, module.globals[arena].bytes) else { return false };
    folder.apply(&mut function, &flow, &ends, rounds);
    (module.functions[context.kernel], module.globals[arena].bytes) = (function, bytes);
    context.facts.global_size[dimension] = Some(global[dimension] / rounds);
    context.facts.local_size[dimension] = Some(size as u32);
    true
}

/// Leaves the entry empty, and each barrier at the end of its block. Returns each block's stretch, and the last block
/// of each stretch.
fn cut_at_barriers(function: &mut Function) -> Option<(Flow, SecondaryMap<Block, usize>, Vec<Block>)> {
    let is_barrier = |function: &Function, value: &Value| matches!(function.values[*value].op, Op::Barrier(_));
    let (blocks, exit) = (function.blocks.keys(), function.add_block());
    for mut block in blocks {
        let body = std::mem::take(&mut function.blocks[block].body);
        let last = match function.blocks[block].terminator.clone() {
            Terminator::Return(_) => Terminator::Jump(exit.into()),
            other => other,
        };
        let mut is_ended = block == Function::ENTRY;
        for value in body.into_iter().map(Some).chain([None]) {
            if is_ended {
                let next = function.add_block();
                function.blocks[std::mem::replace(&mut block, next)].terminator = Terminator::Jump(next.into());
            }
            is_ended = value.is_some_and(|value| is_barrier(function, &value));
            function.blocks[block].body.extend(value);
        }
        function.blocks[block].terminator = last;
    }
    let flow = Flow::new(function);
    let is_end = |block: &Block| function.blocks[*block].body.last().is_some_and(|it| is_barrier(function, it));
    let ends: Vec<Block> = flow.cfg.order().iter().copied().filter(is_end).chain([exit]).collect();
    let mut stretches = SecondaryMap::new();
    for &block in &flow.cfg.order()[1..] {
        let mut entries = flow.cfg.predecessors(block).iter().filter(|&&it| flow.cfg.rank(it) < flow.cfg.rank(block));
        stretches[block] = entries.next().map(|from| stretches[*from] + usize::from(is_end(from)))?;
    }
    let stays = |block: &Block| {
        let stretch = stretches[*block] + usize::from(is_end(block));
        function.blocks[*block].terminator.edges().iter().all(|edge| stretches[edge.target] == stretch)
    };
    let is_chain = flow.cfg.is_reachable(exit) && ends.iter().enumerate().all(|(index, &end)| stretches[end] == index);
    (is_chain && flow.cfg.order().iter().all(stays)).then_some((flow, stretches, ends))
}

fn costs(function: &Function, flow: &Flow) -> SecondaryMap<Value, Option<u32>> {
    let mut costs = SecondaryMap::new();
    function.blocks[Function::ENTRY].params.iter().for_each(|&param| costs[param] = Some(0));
    for (value, inst) in instructions(function, &flow.cfg).filter(|(_, inst)| inst.op.is_pure()) {
        let of = |&arg: &Value| if function.values[arg].op.is_floating() { Some(0) } else { costs[arg] };
        costs[value] =
            inst.args.iter().map(of).sum::<Option<u32>>().map(|sum| sum + 1).filter(|&it| it <= MOST_REPEATED);
    }
    costs
}

impl Folder {
    fn stretch_of(&self, value: Value) -> usize {
        self.stretches[self.homes.of(value)]
    }

    fn is_foreign(&self, value: Value, stretch: usize) -> bool {
        self.homes.of(value) != Function::ENTRY && self.stretch_of(value) != stretch
    }

    fn row_bytes(&self) -> u32 {
        (4 * self.local_size.iter().product::<u64>() as u32).next_multiple_of(LINE_BYTES)
    }

    /// Returns the arena's new size. `None` if too much would have to pass through it.
    fn plan(&mut self, function: &Function, flow: &Flow, ends: &[Block], mut bytes: u32) -> Option<u32> {
        let mut foreign = Vec::new();
        for_each_use(function, &flow.cfg, |value, user| {
            foreign
                .extend((self.is_foreign(value, self.stretches[user]) && self.costs[value].is_none()).then_some(value));
        });
        let words = |value: Value| function.type_of(value).bytes(self.bits).div_ceil(4).max(1);
        let stores = instructions(function, &flow.cfg).filter(|(_, inst)| self.is_arena_store(function, inst));
        let mut spare = SPARE_WORDS + stores.map(|(_, store)| words(store.args[1])).sum::<u32>() / 2;
        for value in foreign {
            if self.passages.contains_key(&value) {
                continue;
            }
            // A pointer would forget its object.
            function.type_of(value).space().is_none().then_some(())?;
            let passage = self.stored(function, value, ends[self.stretch_of(value)]).or_else(|| {
                spare = spare.checked_sub(words(value))?;
                let start = bytes.next_multiple_of(LINE_BYTES);
                bytes = start + words(value) * self.row_bytes();
                Some(Passage::Rows(start))
            })?;
            self.passages.insert(value, passage);
        }
        Some(bytes)
    }

    fn is_arena_store(&self, function: &Function, inst: &crate::Inst) -> bool {
        matches!(inst.op, Op::Store { .. }) && function.type_of(inst.args[0]).space() == Some(Space::Local)
    }

    /// A word that holds the value when a stretch ends.
    fn stored(&self, function: &Function, value: Value, end: Block) -> Option<Passage> {
        let body = function.blocks[end].body.iter().rev().map(|&it| &function.values[it]);
        let mut stores = body.filter(|inst| self.is_arena_store(function, inst)).peekable();
        let (root, mut offset) = (strip_offset(function, stores.peek()?.args[0], self.bits).0, i64::MAX);
        // Later stores are further on, so none of them overwrites it.
        let mut lasting = stores.take_while(|store| {
            let own = strip_offset(function, store.args[0], self.bits);
            own.0 == root && own.1.saturating_add(4) <= std::mem::replace(&mut offset, own.1)
        });
        let store = lasting.find(|store| {
            let word = &function.values[store.args[1]];
            let is_same = store.args[1] == value || word.op == Op::Cast(Cast::Bits) && word.args[0] == value;
            is_same && [Type::I32, Type::F32].contains(&word.ty) && store.op == Op::Store { align: 4 }
        })?;
        self.costs[store.args[0]].map(|_| Passage::Stored(store.args[0], function.type_of(store.args[1])))
    }

    fn apply(&mut self, function: &mut Function, flow: &Flow, ends: &[Block], rounds: u64) {
        let ty = int_type(self.bits);
        let headers: Vec<Block> = ends.iter().map(|_| function.add_block()).collect();
        self.counters = headers.iter().map(|&header| function.add_param(header, ty)).collect();
        let mut ids = Substitution::default();
        for &block in &flow.cfg.order()[1..] {
            self.rewrite_block(function, block, &mut ids);
        }
        let mut passed = Vec::from_iter(self.passages.iter().map(|(&value, &passage)| (value, passage)));
        passed.sort_by_key(|&(value, passage)| (if let Passage::Rows(start) = passage { start } else { 0 }, value));
        let mut before = Function::ENTRY;
        for (stretch, (&header, &end)) in headers.iter().zip(ends).enumerate() {
            let way_in = Terminator::Jump(Edge { target: header, args: vec![function.constant(ty, 0)] });
            function.blocks[header].terminator = std::mem::replace(&mut function.blocks[before].terminator, way_in);
            function.blocks[header].unroll = Unroll::By(1);
            before = function.add_block();
            function.blocks[before].body = Vec::from_iter(function.blocks[end].body.pop());
            let mut builder = Builder::new(function, end);
            for &(value, passage) in passed.iter().filter(|it| self.stretch_of(it.0) == stretch) {
                if let Passage::Rows(start) = passage {
                    self.pass_on(&mut builder, value, start, stretch);
                }
            }
            let (next, limit) =
                (builder.with_constant(BinaryOp::Add, self.counters[stretch], 1), builder.constant(ty, rounds));
            let again = builder.compare(Comparison::SLt, next, limit);
            let latch = Terminator::Branch(again, [Edge { target: header, args: vec![next] }, before.into()]);
            function.blocks[before].terminator = std::mem::replace(&mut function.blocks[end].terminator, latch);
        }
        ids.apply(function);
    }

    /// Old instructions stay as they are, so that later stretches can still copy them.
    fn rewrite_block(&self, function: &mut Function, block: Block, replaced: &mut Substitution) {
        let (stretch, body) = (self.stretches[block], std::mem::take(&mut function.blocks[block].body));
        let mut builder = Builder::new(function, block);
        for value in body {
            let inst = &builder.function.values[value];
            builder.position = inst.position;
            match matches!(inst.op, Op::Query(..)) || inst.args.iter().any(|&arg| self.is_foreign(arg, stretch)) {
                true => replaced.insert(value, self.copy(&mut builder, value, stretch)),
                false => builder.function.blocks[block].body.push(value),
            }
        }
        let mut terminator = builder.function.blocks[block].terminator.clone();
        terminator.map_operands(|value| self.fetch(&mut builder, value, stretch));
        builder.terminate(terminator);
    }

    fn copy(&self, builder: &mut Builder, value: Value, stretch: usize) -> Value {
        let inst = builder.function.values[value].clone();
        match inst.op {
            Op::Query(Query::LocalId, dimension) => self.local_id(builder, dimension.into(), stretch),
            Op::Query(Query::GlobalId, dimension) if usize::from(dimension) == self.dimension => {
                let group = query(builder, Query::GroupId, self.dimension, self.bits);
                let first = builder.with_constant(BinaryOp::Mul, group, self.local_size[self.dimension]);
                let id = self.local_id(builder, self.dimension, stretch);
                builder.binary(BinaryOp::Add, first, id)
            }
            op => {
                let args: Vec<Value> = inst.args.iter().map(|&arg| self.fetch(builder, arg, stretch)).collect();
                builder.push_with(op, inst.ty, &args, inst.flags)
            }
        }
    }

    fn local_id(&self, builder: &mut Builder, dimension: usize, stretch: usize) -> Value {
        let id = query(builder, Query::LocalId, dimension, self.bits);
        let done = builder.with_constant(BinaryOp::Mul, self.counters[stretch], self.size);
        if dimension == self.dimension { builder.binary(BinaryOp::Add, id, done) } else { id }
    }

    /// A value, as a stretch can use it.
    fn fetch(&self, builder: &mut Builder, value: Value, stretch: usize) -> Value {
        let ty = builder.function.type_of(value);
        match self.passages.get(&value) {
            _ if !self.is_foreign(value, stretch) => value,
            None => self.copy(builder, value, stretch),
            Some(&Passage::Stored(pointer, stored)) => {
                let pointer = self.fetch(builder, pointer, stretch);
                let word = builder.load(stored, pointer, 4);
                if stored == ty { word } else { builder.cast(Cast::Bits, ty, word) }
            }
            Some(&Passage::Rows(start)) => {
                let load = |row| {
                    let pointer = self.own_word(builder, start + row * self.row_bytes(), stretch);
                    builder.load(Type::I32, pointer, 4)
                };
                let words: Vec<Value> = (0..ty.bytes(self.bits).div_ceil(4).max(1)).map(load).collect();
                let zero = builder.constant(Type::I32, 0);
                if ty == Type::BOOL {
                    builder.compare(Comparison::Ne, words[0], zero)
                } else {
                    from_words(builder, &words, ty, self.bits)
                }
            }
        }
    }

    fn pass_on(&self, builder: &mut Builder, mut value: Value, start: u32, stretch: usize) {
        if builder.function.type_of(value) == Type::BOOL {
            value = builder.cast(Cast::ZeroExtend, Type::I32, value);
        }
        for (row, word) in (0..).zip(to_words(builder, value, self.bits)) {
            let pointer = self.own_word(builder, start + row * self.row_bytes(), stretch);
            builder.store(pointer, word, 4);
        }
    }

    /// The address of the work-item's word in a row of the arena.
    fn own_word(&self, builder: &mut Builder, row: u32, stretch: usize) -> Value {
        let mut pointer = builder.push(Op::GlobalAddr(self.arena), Type::ptr(Space::Local), &[]);
        for dimension in 0..=self.dimension {
            let id = self.local_id(builder, dimension, stretch);
            let offset =
                builder.with_constant(BinaryOp::Mul, id, 4 * self.local_size[..dimension].iter().product::<u64>());
            pointer = builder.ptr_add(pointer, offset);
        }
        builder.offset(pointer, row.into(), self.bits)
    }
}
