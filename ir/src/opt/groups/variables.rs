//! Replaces a traced local array with variables. A carrier takes the published ones to the work-items that read them.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::at_entry;
use super::trace::{Pending, Read, Source, Trace, Variable};
use crate::analysis::Flow;
use crate::opt::edit::{Emit, int_type, rewrite};
use crate::opt::ssa::Variables;
use crate::{BinaryOp, Block, Builder, Comparison, Function, Terminator, Type, Value};

/// The trace's variables have their own numbers among the `variables`.
pub trait Carrier {
    /// At the function's entry.
    fn start(&mut self, builder: &mut Builder, variables: &mut Variables);
    /// A number that is the same for the published sources that can be fetched together.
    fn origin(&self, item: usize, source: Source) -> usize;
    fn fetch(&mut self, builder: &mut Builder, variables: &mut Variables, origin: usize, read: &Read) -> Value;
    /// Just ahead of a barrier.
    fn publish(&mut self, builder: &mut Builder, variables: &mut Variables, barrier: Value);
    /// A `Bool` for each work-item.
    fn holds_for(&mut self, builder: &mut Builder, wanted: &[Option<bool>]) -> Value;
}

struct Rewriter<'a> {
    trace: &'a Trace,
    carrier: &'a mut dyn Carrier,
    bits: u32,
    /// The trace's variables, then whether each was written since the last barrier, then the carrier's.
    variables: Variables,
    ever_pending: BTreeSet<Variable>,
    /// What stands for each load so far. The function's own operands follow later, but those in `variables` would not.
    loaded: FxHashMap<Value, Value>,
}

pub fn use_variables(function: &mut Function, flow: &Flow, trace: &Trace, carrier: &mut dyn Carrier, bits: u32) {
    let mut variables = Variables::default();
    for ty in [Type::I32, Type::BOOL] {
        (0..trace.variables).for_each(|_| _ = variables.declare(ty));
    }
    let ever_pending = trace.pending().flat_map(|pending| pending.keys().copied()).collect();
    let mut rewriter = Rewriter { trace, carrier, bits, variables, ever_pending, loaded: FxHashMap::default() };
    at_entry(function, |builder| {
        rewriter.clear_flags(builder);
        rewriter.carrier.start(builder, &mut rewriter.variables);
    });
    rewrite(function, flow.cfg.order(), &mut |builder, value| rewriter.visit(builder, value));
    rewriter.variables.finish(function, flow);
}

impl Rewriter<'_> {
    fn set_flag(&mut self, builder: &mut Builder, variable: Variable, is_written: bool) {
        let flag = builder.constant(Type::BOOL, is_written.into());
        self.variables.write(self.trace.variables + variable, builder.block, flag);
    }

    fn clear_flags(&mut self, builder: &mut Builder) {
        self.ever_pending.clone().into_iter().for_each(|variable| self.set_flag(builder, variable, false));
    }

    fn visit(&mut self, builder: &mut Builder, value: Value) -> Option<Value> {
        let (trace, ty) = (self.trace, builder.function.type_of(value));
        if let Some(variables) = trace.stores.get(&value) {
            for (&variable, word) in
                variables.iter().zip(to_words(builder, builder.function.values[value].args[1], self.bits))
            {
                self.variables.write(variable, builder.block, self.loaded.get(&word).copied().unwrap_or(word));
                self.set_flag(builder, variable, true);
            }
            return Some(builder.function.undef(ty));
        }
        if let Some(load) = trace.loads.get(&value) {
            let mut words: Vec<Value> = load.reads.iter().map(|read| self.read(builder, read, &load.pending)).collect();
            if load.skipped_bytes > 0 {
                words.push(builder.constant(Type::I32, 0));
                let straddle = |pair: &[Value]| {
                    let low = builder.with_constant(BinaryOp::LShr, pair[0], 8 * load.skipped_bytes);
                    let high = builder.with_constant(BinaryOp::Shl, pair[1], 32 - 8 * load.skipped_bytes);
                    builder.binary(BinaryOp::Or, low, high)
                };
                words = words.windows(2).map(straddle).collect();
            }
            return Some(*self.loaded.entry(value).or_insert(from_words(builder, &words, ty, self.bits)));
        }
        let pending = trace.barriers.get(&value)?;
        let settled: Vec<Value> = pending.keys().map(|&variable| self.own(builder, variable, pending)).collect();
        pending.keys().zip(settled).for_each(|(&variable, word)| self.variables.write(variable, builder.block, word));
        self.clear_flags(builder);
        self.carrier.publish(builder, &mut self.variables, value);
        for &variable in trace.spent.get(&value).into_iter().flatten().filter(|it| !trace.lasting.contains(it)) {
            self.variables.write(variable, builder.block, builder.function.undef(Type::I32));
        }
        None
    }

    fn own(&mut self, builder: &mut Builder, variable: Variable, pending: &Pending) -> Value {
        let word = self.variables.read(builder.function, variable, builder.block);
        let Some(earlier) = pending.get(&variable) else { return word };
        let others =
            pending.iter().filter(|other| *other.0 != variable).map(|(&it, read)| (it, read.clone())).collect();
        let is_written = self.variables.read(builder.function, self.trace.variables + variable, builder.block);
        let earlier = self.read(builder, earlier, &others);
        builder.select(is_written, word, earlier)
    }

    fn read(&mut self, builder: &mut Builder, read: &Read, pending: &Pending) -> Value {
        // The carrier's, or a work-item's own variable.
        let origin = |item: usize, source: Source| {
            if source.is_published { Ok(self.carrier.origin(item, source)) } else { Err(source.variable) }
        };
        let origins: Vec<_> = read.iter().enumerate().map(|(item, source)| source.map(|it| origin(item, it))).collect();
        let mut result = None;
        for own in BTreeSet::from_iter(origins.iter().flatten().copied()) {
            let is_chosen: Vec<Option<bool>> =
                origins.iter().map(|origin| origin.map(|origin| origin == own)).collect();
            let word = match own {
                Ok(origin) => {
                    let sources = read.iter().zip(&is_chosen).map(|(source, &it)| source.filter(|_| it == Some(true)));
                    self.carrier.fetch(builder, &mut self.variables, origin, &sources.collect())
                }
                Err(variable) => self.own(builder, variable, pending),
            };
            result = Some(result.map_or(word, |others| {
                let is_chosen = self.carrier.holds_for(builder, &is_chosen);
                builder.select(is_chosen, word, others)
            }));
        }
        result.unwrap_or_else(|| builder.constant(Type::I32, 0))
    }
}

pub fn is_between(builder: &mut Builder, number: Value, first: usize, last: usize) -> Value {
    let past = builder.with_constant(BinaryOp::Add, number, (first as u64).wrapping_neg());
    let length = builder.constant(builder.function.type_of(number), (last - first) as u64);
    builder.compare(Comparison::ULe, past, length)
}

/// A value's bytes, four to a word.
pub fn to_words(builder: &mut Builder, value: Value, pointer_bits: u32) -> SmallVec<[Value; 4]> {
    let ty = builder.function.type_of(value);
    let (bits, mut words) = (ty.scalar.bits(pointer_bits), SmallVec::<[Value; 4]>::new());
    for index in 0..ty.width {
        let element = builder.element(value, index);
        let element = builder.reinterpret(element, int_type(bits), pointer_bits);
        for part in (0..bits).step_by(32) {
            let shifted = builder.with_constant(BinaryOp::LShr, element, part.into());
            let (word, shift) = (builder.resize(shifted, 32), u32::from(index) * bits % 32);
            let placed = builder.with_constant(BinaryOp::Shl, word, shift.into());
            match words.last_mut().filter(|_| shift > 0) {
                Some(last) => *last = builder.binary(BinaryOp::Or, *last, placed),
                None => words.push(placed),
            }
        }
    }
    words
}

pub fn from_words(builder: &mut Builder, words: &[Value], ty: Type, pointer_bits: u32) -> Value {
    let bits = ty.scalar.bits(pointer_bits);
    let element = |index: u32| {
        let (word, shift) = ((index * bits / 32) as usize, index * bits % 32);
        let shifted = builder.with_constant(BinaryOp::LShr, words[word], shift.into());
        let mut element = builder.resize(shifted, bits);
        if bits == 64 {
            let high = builder.resize(words[word + 1], bits);
            let placed = builder.with_constant(BinaryOp::Shl, high, 32);
            element = builder.binary(BinaryOp::Or, element, placed);
        }
        builder.reinterpret(element, ty.element(), pointer_bits)
    };
    let elements: Vec<Value> = (0..ty.width.into()).map(element).collect();
    builder.gather(&elements)
}

/// Puts each of a block's instructions that has a condition into a block of its own. They must have no results.
pub fn branch_around(function: &mut Function, mut block: Block, conditions: &FxHashMap<Value, Value>) {
    let (body, last) = (std::mem::take(&mut function.blocks[block].body), function.blocks[block].terminator.clone());
    for value in body {
        let Some(&condition) = conditions.get(&value) else {
            function.blocks[block].body.push(value);
            continue;
        };
        let [arm, rest] = [(); 2].map(|()| function.add_block());
        function.blocks[block].terminator = Terminator::Branch(condition, [arm.into(), rest.into()]);
        function.blocks[arm].body.push(value);
        function.blocks[arm].terminator = Terminator::Jump(rest.into());
        block = rest;
    }
    function.blocks[block].terminator = last;
}
