//! IEEE sums and products as calls, for loops that their inline code would push out of the instruction cache.
//!
//! A word from outside the cache takes 2.5 slots or more, so there a routine that stays cached is the quicker. A call
//! costs as much as an operation, so each serves up to four that do not depend on one another. To find those, a run of
//! operations and the pure instructions between them is held back, and then emitted longest chain first.

use std::cmp::Reverse;

use quadrille_codegen_vc4::mir::{Alu, Operand, Spread};
use quadrille_ir::{BinaryOp, Op, Value};
use quadrille_lanes::emit::FALSE;
use quadrille_lanes::is_rounded;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::chip::{Emitter, Lowerer};
use super::cost::L2_WORDS;
use super::memory::Routine;
use super::nearest::{self, SIGN, SUM_LIMIT};
use super::rounding::charged_to_rounding;
use super::speculation::{Speculation, is_plain};

/// The words of an inline sum or product, with its share of the checks.
const INLINE_WORDS: u32 = 12;
/// A loop of more words than this may gain from calls.
const MAX_INLINE_WORDS: u32 = 750;
/// Up to this size it comes from the L2, and gains only if the calls serve [`LEAST_WIDTH`] operations on average.
const MAX_CACHED_WORDS: u32 = L2_WORDS as u32;
const LEAST_WIDTH: usize = 3;
/// Fewer operations than this do not pay for the routines' own code.
const LEAST_OPERATIONS: u32 = 20;
const MAX_WIDTH: usize = 4;
/// What a run reads stays in registers until it is emitted.
const MAX_INPUTS: usize = 36;
const MAX_STEPS: usize = 64;

/// A routine that takes `width` pairs of operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rounded {
    pub width: usize,
    multiplies: bool,
    /// Whether a zero result has the right sign.
    is_signed: bool,
}

impl Rounded {
    pub fn emit(self, e: &mut Emitter, inputs: &[Operand]) -> Vec<Operand> {
        let (pairs, mut watched) = (inputs.as_chunks().0, Vec::new());
        let quick = pairs.iter().map(|&pair| {
            if self.multiplies {
                let product = nearest::quick_product(e, pair);
                watched.extend(pair);
                if self.is_signed { nearest::signed_product(e, product, pair) } else { product }
            } else {
                let sum = nearest::quick_sum(e, pair, false, true);
                watched.push(sum);
                if self.is_signed { nearest::signed_sum(e, sum, pair, false) } else { sum }
            }
        });
        let quick: Vec<Operand> = quick.collect();
        let peak = watched[1..].iter().fold(watched[0], |peak, &word| e.alu(Alu::FMaxAbs, peak, word));
        let failed = nearest::exceeds(e, peak, SUM_LIMIT);
        let fork = e.begin_rare(failed);
        let whole = self.whole(e, pairs);
        e.end_if_or(fork, whole, &quick)
    }

    /// One copy of the long form, in a loop that moves the pairs up by one each round.
    fn whole(self, e: &mut Emitter, pairs: &[[Operand; 2]]) -> Vec<Operand> {
        let whole = if self.multiplies { nearest::whole_product } else { nearest::whole_sum };
        if let [pair] = *pairs {
            return vec![whole(e, pair)];
        }
        let words = pairs.as_flattened().iter().map(|&word| (word, Spread::Varying));
        let open = e.begin_loop([(Operand::Const(1), Spread::Uniform)].into_iter().chain(words).collect());
        let (round, result) = (open.params[0], whole(e, [open.params[1], open.params[2]]));
        let next = [&[e.add_const(round, 1)], &open.params[3..], &[result, result]].concat();
        let again = e.less(round, Operand::Const(self.width as u32), true);
        e.repeat_if(&open, again, &next);
        e.end_loop(open, self.width as u64);
        next[1..].iter().copied().step_by(2).collect()
    }
}

/// Whether the sums and products of some straight-line code had better be calls.
pub fn pays(l: &Lowerer, values: &[Value]) -> bool {
    let batches = l.active.masks.iter().filter(|&&mask| mask != FALSE).count() as u32;
    let nest = l.body.nesting.around(values[0]);
    let inline_words = batches * (nest.instructions + INLINE_WORDS * nest.rounded);
    if batches * nest.own_rounded < LEAST_OPERATIONS || inline_words <= MAX_INLINE_WORDS {
        return false;
    }
    let (mut depths, mut operations, mut longest) = (FxHashMap::<Value, usize>::default(), 0, 0);
    for &value in values {
        let inst = &l.function.values[value];
        let rounds = is_rounded(inst.op) && !is_plain(l, value);
        let depth = inst.args.iter().filter_map(|arg| depths.get(arg)).max().unwrap_or(&0) + usize::from(rounds);
        depths.insert(value, depth);
        operations += if rounds { l.distinct_batches(l.shape(value)).min(batches as usize) } else { 0 };
        longest = longest.max(depth);
    }
    inline_words > MAX_CACHED_WORDS || operations >= (LEAST_WIDTH * longest).max(2 * MAX_WIDTH)
}

/// A value, and one of its batches.
type Step = (Value, usize);

#[derive(Default)]
pub struct Outlining {
    /// What has been held back, in order.
    steps: Vec<Step>,
    values: FxHashSet<Value>,
    inputs: FxHashSet<Operand>,
}

impl Outlining {
    pub fn admit(&mut self, l: &mut Lowerer, value: Value, more_follow: bool) -> bool {
        let inst = &l.function.values[value];
        let is_full = self.inputs.len() >= MAX_INPUTS || self.steps.len() >= MAX_STEPS;
        let waits = inst.args.iter().any(|arg| self.values.contains(arg));
        let joins = is_rounded(inst.op) || waits && inst.op.is_pure() && more_follow && !is_full;
        if is_full || waits && !joins {
            self.emit(l);
        }
        joins
    }

    pub fn hold(&mut self, l: &Lowerer, value: Value, batch: usize) {
        let known = l.function.values[value].args.iter().filter(|arg| !self.values.contains(arg));
        self.inputs.extend(known.flat_map(|&arg| l.words(arg, batch)).filter(|word| matches!(word, Operand::Reg(_))));
        self.values.insert(value);
        self.steps.push((value, batch));
    }

    /// For each step, the earlier ones that it needs. The first is the batch before it, or else itself.
    fn dependences(&self, l: &Lowerer) -> Vec<SmallVec<[usize; 4]>> {
        let places: FxHashMap<Step, usize> = self.steps.iter().copied().zip(0..).collect();
        let of_step = |(index, &(value, batch)): (usize, &Step)| {
            let source = |&arg: &Value| places.get(&(arg, batch.min(l.distinct_batches(l.shape(arg)) - 1)));
            let before = places.get(&(value, batch.wrapping_sub(1))).unwrap_or(&index);
            [before].into_iter().chain(l.function.values[value].args.iter().filter_map(source)).copied().collect()
        };
        self.steps.iter().enumerate().map(of_step).collect()
    }

    pub fn emit(&mut self, l: &mut Lowerer) {
        if self.steps.is_empty() {
            return;
        }
        let (needs, Self { steps, .. }) = (self.dependences(l), std::mem::take(self));
        let function = l.function;
        let op = |step: usize| function.values[steps[step].0].op;
        let mut heights = vec![0u32; steps.len()];
        for step in (0..steps.len()).rev() {
            let height = heights[step] + u32::from(is_rounded(op(step)));
            needs[step][1..].iter().for_each(|&need| heights[need] = heights[need].max(height));
            heights[needs[step][0]] = heights[needs[step][0]].max(heights[step]);
        }
        let mut pending: Vec<usize> = (0..steps.len()).collect();
        pending.sort_by_key(|&step| Reverse(heights[step]));
        let mut is_done = vec![false; steps.len()];
        while let Some(&first) = pending.first() {
            let multiplies = |step| op(step) == Op::Binary(BinaryOp::IeeeMul);
            let mut call = SmallVec::<[usize; MAX_WIDTH]>::new();
            for &step in &pending {
                let (before, operands) = (needs[step][0], &needs[step][1..]);
                if operands.iter().any(|&need| !is_done[need]) {
                    continue;
                }
                let is_next = before == step || is_done[before];
                if is_call(l, steps[step]) {
                    let fits = call.len() < MAX_WIDTH && multiplies(step) == multiplies(*call.first().unwrap_or(&step));
                    call.extend((fits && (is_next || call.contains(&before))).then_some(step));
                } else if is_next {
                    emit_inline(l, steps[step]);
                    is_done[step] = true;
                }
            }
            if let Some(width) = call.len().checked_ilog2() {
                call.truncate(1 << width);
                emit_call(l, &call.iter().map(|&step| steps[step]).collect::<SmallVec<[Step; MAX_WIDTH]>>());
                call.iter().for_each(|&step| is_done[step] = true);
            }
            debug_assert!(is_done[first], "a step follows all that it needs");
            pending.retain(|&step| !is_done[step]);
        }
        let last = l.batches() - 1;
        steps.iter().filter(|step| step.1 == last).for_each(|&(value, _)| l.blend_if_planned(value, false));
    }
}

/// A batch without work-items gets none, since a call stays even if nothing needs it.
fn is_call(l: &Lowerer, (value, batch): Step) -> bool {
    let is_idle = l.active.masks[batch] == FALSE && l.shape(value).batch_step.is_none();
    is_rounded(l.function.values[value].op) && !is_idle && !is_plain(l, value)
}

fn emit_inline(l: &mut Lowerer, (value, batch): Step) {
    Speculation::default().speculate(l, value, batch);
}

/// The steps are all products, or all sums and differences.
fn emit_call(l: &mut Lowerer, steps: &[Step]) {
    let function = l.function;
    let multiplies = function.values[steps[0].0].op == Op::Binary(BinaryOp::IeeeMul);
    let is_signed = steps.iter().any(|&(value, _)| !l.body.floats.rounding(value).ignores_zero_sign);
    l.locate(steps[0].0);
    l.check_fuel_if_due();
    let results = charged_to_rounding(l, |own| {
        let mut inputs = Vec::with_capacity(2 * steps.len());
        for &(value, batch) in steps {
            let inst = &function.values[value];
            let [a, b] = [0, 1].map(|index| own.word(inst.args[index], batch));
            let subtracts = inst.op == Op::Binary(BinaryOp::IeeeSub);
            inputs.extend([a, if subtracts { own.e.alu_const(Alu::Xor, b, SIGN) } else { b }]);
        }
        own.call_routine(Routine::Rounded(Rounded { width: steps.len(), multiplies, is_signed }), &inputs)
    });
    steps.iter().zip(results).for_each(|(&(value, batch), word)| l.bind_batch(value, batch, smallvec![word]));
}
