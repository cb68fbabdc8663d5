//! IEEE sums and products in straight-line code.
//!
//! Handling infinities and NaNs would double the cost of each, and a branch for each would leave nothing to schedule.
//! So a run of them is computed in the quick form, on the speculation that no operand is special and no sum huge. One
//! branch at the end checks that, and a cold block computes the whole run again with routines that are always right.
//!
//! Until that check a speculated value may be wrong, so only pure instructions may read it, and they join the run. So do
//! streamed loads, which the cold block repeats.

use quadrille_ir::analysis::Rounding;
use quadrille_ir::{BinaryOp, Flags, Op, Value};
use quadrille_regalloc::mir::{Alu, Operand};
use rustc_hash::FxHashSet;
use smallvec::smallvec;

use super::scalar::SIGN;
use super::{Lowerer, Words};
use crate::qpu::emit::{FALSE, SUM_LIMIT};
use crate::qpu::memory::Routine;

/// The operands of a run stay in registers until it is checked.
const MAX_INPUTS: usize = 26;
/// The most other instructions that the cold block repeats to save a check.
const MAX_PASSENGERS: usize = 16;
/// A sum with a constant of this size or more drops nothing that is denormal and matters.
const LEAST_PLAIN_ADDEND: f32 = 1e-20;

/// A word, and the mask of the lanes in which it matters.
type Masked = (Operand, Operand);

#[derive(Default)]
pub(super) struct Speculation {
    /// Each value and batch, in order.
    steps: Vec<(Value, usize)>,
    values: FxHashSet<Value>,
    outputs: FxHashSet<Operand>,
    inputs: FxHashSet<Operand>,
    passengers: usize,
    /// The largest magnitude so far of the words that must be below [`SUM_LIMIT`], under each mask.
    peaks: Vec<Masked>,
    /// Words that must be finite.
    factors: Vec<Masked>,
    /// Words that are finite if the peaks are below the limit.
    covered: FxHashSet<Masked>,
}

pub(super) fn is_rounded(op: Op) -> bool {
    matches!(op, Op::Binary(BinaryOp::IeeeAdd | BinaryOp::IeeeSub | BinaryOp::IeeeMul))
}

impl Lowerer<'_, '_> {
    /// The form that needs no check.
    pub(super) fn whole_rounded(&mut self, op: BinaryOp, [a, b]: [Operand; 2]) -> Operand {
        self.charged_to_rounding(|own| {
            let b = if op == BinaryOp::IeeeSub { own.e.alu_const(Alu::Xor, b, SIGN) } else { b };
            own.call_routine(if op == BinaryOp::IeeeMul { Routine::Product } else { Routine::Sum }, &[a, b])[0]
        })
    }

    fn charged_to_rounding<T>(&mut self, emit: impl FnOnce(&mut Self) -> T) -> T {
        let origin = self.e.origin;
        self.e.origin = self.program.rounding_site(origin);
        let result = emit(self);
        self.e.origin = origin;
        result
    }

    /// Whether an instruction joins the run. If it does not, it can then be emitted as usual.
    pub(super) fn admit(&mut self, run: &mut Speculation, value: Value, more_follow: bool) -> bool {
        let inst = &self.function.values[value];
        if is_rounded(inst.op) {
            if run.inputs.len() >= MAX_INPUTS {
                self.confirm(run);
            }
            return true;
        }
        if !inst.args.iter().any(|arg| run.values.contains(arg)) {
            // Its address takes fewer registers than its words.
            return more_follow && self.is_streamed(value) && self.is_cached_load(value);
        }
        let rides = inst.op.is_pure() && more_follow && run.passengers < MAX_PASSENGERS;
        if rides {
            run.passengers += usize::from(!matches!(inst.op, Op::Extract(_)));
        } else {
            self.confirm(run);
        }
        rides
    }

    /// Emits one batch of an instruction that has been admitted.
    pub(super) fn speculate(&mut self, run: &mut Speculation, value: Value, batch: usize) {
        self.locate(value);
        let inst = &self.function.values[value];
        let read = inst.args.iter().flat_map(|&arg| self.words(arg, batch));
        run.inputs.extend(read.filter(|word| matches!(word, Operand::Reg(_)) && !run.outputs.contains(word)));
        let words = match inst.op {
            Op::Binary(op) if is_rounded(inst.op) => smallvec![self.quick_rounded(run, value, op, batch)],
            _ => self.compute(value, batch),
        };
        run.outputs.extend(&words);
        run.values.insert(value);
        run.steps.push((value, batch));
        self.bind_batch(value, batch, words);
    }

    /// Defines one of a value's distinct batches. Each is first defined after those before it.
    pub(super) fn bind_batch(&mut self, value: Value, batch: usize, words: Words) {
        let shape = self.shape(value);
        if shape.batch_step.is_some() {
            return self.bind(value, vec![words]);
        }
        words.iter().for_each(|&word| _ = self.e.assume_spread(word, self.spread_of(shape)));
        match self.words[value].get_mut(batch) {
            Some(old) => *old = words,
            None => self.words[value].push(words),
        }
    }

    fn quick_rounded(&mut self, run: &mut Speculation, value: Value, op: BinaryOp, batch: usize) -> Operand {
        let inst = &self.function.values[value];
        let is_shared = |own: &Self, value| own.shape(value).batch_step.is_some();
        let mask = if is_shared(self, value) { self.e.any_of(&self.active.masks) } else { self.active.masks[batch] };
        let mut facts = self.body.floats.rounding(value);
        let mut operands = [0, 1].map(|index| self.word(inst.args[index], batch));
        if op != BinaryOp::IeeeMul {
            return self.quick_sum(run, operands, op == BinaryOp::IeeeSub, facts, mask);
        }
        if is_shared(self, inst.args[0]) && !is_shared(self, inst.args[1]) {
            operands.reverse();
            facts.operands.reverse();
        }
        let product = self.quick_product(operands, facts);
        if !inst.flags.contains(Flags::FINITE) && !facts.result.is_finite() {
            // Only a zero hides that the other factor is special.
            let shows = operands[0] == operands[1] || constant(operands[1]).is_some_and(f32::is_normal);
            let doubtful = operands.into_iter().zip(facts.operands).filter(|(_, range)| !range.is_finite());
            run.factors.extend(doubtful.map(|(factor, _)| (if shows { product } else { factor }, mask)));
        }
        product
    }

    fn quick_product(&mut self, operands @ [a, b]: [Operand; 2], facts: Rounding) -> Operand {
        let truncated = self.e.alu(Alu::FMul, a, b);
        self.charged_to_rounding(|own| {
            let product = if facts.is_exact { truncated } else { own.e.quick_product(operands) };
            if facts.ignores_zero_sign { product } else { own.e.signed_product(product, operands) }
        })
    }

    fn quick_sum(
        &mut self,
        run: &mut Speculation,
        operands @ [a, b]: [Operand; 2],
        subtracts: bool,
        facts: Rounding,
        mask: Operand,
    ) -> Operand {
        let is_plain = |word| constant(word).is_some_and(|addend| addend.abs() >= LEAST_PLAIN_ADDEND);
        let is_scaled = !(facts.result.avoids_denormals() || operands.into_iter().any(is_plain));
        let exact = facts.is_exact.then(|| self.e.alu(if subtracts { Alu::FSub } else { Alu::FAdd }, a, b));
        self.charged_to_rounding(|own| {
            let sum = exact.unwrap_or_else(|| own.e.quick_sum(operands, subtracts, is_scaled));
            let signed = if facts.ignores_zero_sign { sum } else { own.e.signed_sum(sum, operands, subtracts) };
            if facts.result.largest >= SUM_LIMIT.into() {
                own.watch(run, sum, mask);
                run.covered.extend([a, b, signed].map(|word| (word, mask)));
            }
            signed
        })
    }

    fn watch(&mut self, run: &mut Speculation, word: Operand, mask: Operand) {
        match run.peaks.iter_mut().find(|peak| peak.1 == mask) {
            Some((peak, _)) => *peak = self.e.alu(Alu::FMaxAbs, *peak, word),
            None => run.peaks.push((word, mask)),
        }
    }

    /// Whether the speculation failed in an active lane.
    fn has_failed(&mut self, run: &mut Speculation) -> Operand {
        for (factor, mask) in std::mem::take(&mut run.factors) {
            if run.covered.insert((factor, mask)) {
                self.watch(run, factor, mask);
            }
        }
        run.peaks.iter().fold(FALSE, |any, &(peak, mask)| {
            let is_huge = self.e.exceeds(peak, SUM_LIMIT);
            let failed = self.e.and(mask, is_huge);
            self.e.or(any, failed)
        })
    }

    /// Ends the run, after which its values are right.
    pub(super) fn confirm(&mut self, run: &mut Speculation) {
        let mut run = std::mem::take(run);
        let failed = self.charged_to_rounding(|own| own.has_failed(&mut run));
        if failed != FALSE {
            let results = |own: &Self| -> Vec<Operand> {
                run.steps.iter().flat_map(|&(value, batch)| own.words(value, batch)).collect()
            };
            let quick = results(self);
            let fork = self.charged_to_rounding(|own| own.e.begin_rare(failed));
            for &(value, batch) in &run.steps {
                self.locate(value);
                let words = self.compute(value, batch);
                self.bind_batch(value, batch, words);
            }
            let whole = results(self);
            let mut merged = self.e.end_if_or(fork, whole, &quick).into_iter();
            for &(value, batch) in &run.steps {
                let words = self.take_words(value, 1, &mut merged).remove(0);
                self.bind_batch(value, batch, words);
            }
        }
        let last = self.batches() - 1;
        for &(value, _) in run.steps.iter().filter(|step| step.1 == last) {
            self.blend_if_planned(value, false);
        }
    }
}

fn constant(word: Operand) -> Option<f32> {
    if let Operand::Const(bits) = word { Some(f32::from_bits(bits)) } else { None }
}
