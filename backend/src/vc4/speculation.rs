//! IEEE sums and products as inline code.
//!
//! Handling infinities and NaNs would double the cost of each, and a branch for each would leave nothing to schedule.
//! So a run of them is computed in the quick form, on the speculation that no operand is special and no sum huge. One
//! branch at the end checks that, and a cold block computes the whole run again with routines that are always right.
//!
//! Until that check a speculated value may be wrong, so only pure instructions may read it, and they join the run. So do
//! streamed loads, which the cold block repeats.

use quadrille_codegen_vc4::mir::{Alu, Operand};
use quadrille_ir::analysis::Rounding;
use quadrille_ir::{BinaryOp, Flags, Op, Value};
use quadrille_lanes::emit::FALSE;
use quadrille_lanes::is_rounded;
use rustc_hash::FxHashSet;
use smallvec::smallvec;

use super::memory::Routine;
use super::nearest::{SIGN, SUM_LIMIT};
use super::rounding::charged_to_rounding;
use crate::vc4::chip::Lowerer;
use crate::vc4::nearest;

/// The operands of a run stay in registers until it is checked.
const MAX_INPUTS: usize = 26;
/// The most other instructions that the cold block repeats to save a check.
const MAX_PASSENGERS: usize = 16;
/// A sum with a constant of this size or more drops nothing that is denormal and matters.
const LEAST_PLAIN_ADDEND: f32 = 1e-20;

/// A word, and the mask of the lanes in which it matters.
type Masked = (Operand, Operand);

#[derive(Default)]
pub struct Speculation {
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

impl Speculation {
    pub fn admit(&mut self, l: &mut Lowerer, value: Value, more_follow: bool) -> bool {
        let inst = &l.function.values[value];
        if is_rounded(inst.op) {
            if self.inputs.len() >= MAX_INPUTS {
                self.confirm(l);
            }
            return true;
        }
        if !inst.args.iter().any(|arg| self.values.contains(arg)) {
            // Its address takes fewer registers than its words.
            return more_follow && l.is_streamed(value) && l.is_unordered_load(value);
        }
        let rides = inst.op.is_pure() && more_follow && self.passengers < MAX_PASSENGERS;
        if rides {
            self.passengers += usize::from(!matches!(inst.op, Op::Extract(_)));
        } else {
            self.confirm(l);
        }
        rides
    }

    pub fn speculate(&mut self, l: &mut Lowerer, value: Value, batch: usize) {
        l.locate(value);
        let inst = &l.function.values[value];
        let read = inst.args.iter().flat_map(|&arg| l.words(arg, batch));
        self.inputs.extend(read.filter(|word| matches!(word, Operand::Reg(_)) && !self.outputs.contains(word)));
        let words = match inst.op {
            Op::Binary(op) if is_rounded(inst.op) => smallvec![quick_rounded(l, self, value, op, batch)],
            _ => l.compute(value, batch),
        };
        self.outputs.extend(&words);
        self.values.insert(value);
        self.steps.push((value, batch));
        l.bind_batch(value, batch, words);
    }

    pub fn confirm(&mut self, l: &mut Lowerer) {
        if self.steps.is_empty() {
            return;
        }
        let mut run = std::mem::take(self);
        let failed = charged_to_rounding(l, |own| has_failed(own, &mut run));
        if failed != FALSE {
            let results = |own: &Lowerer| -> Vec<Operand> {
                run.steps.iter().flat_map(|&(value, batch)| own.words(value, batch)).collect()
            };
            let quick = results(l);
            let fork = charged_to_rounding(l, |own| own.e.begin_rare(failed));
            for &(value, batch) in &run.steps {
                l.locate(value);
                let words = l.compute(value, batch);
                l.bind_batch(value, batch, words);
            }
            let whole = results(l);
            let mut merged = l.e.end_if_or(fork, whole, &quick).into_iter();
            for &(value, batch) in &run.steps {
                let words = l.take_words(value, 1, &mut merged).remove(0);
                l.bind_batch(value, batch, words);
            }
        }
        let last = l.batches() - 1;
        for &(value, _) in run.steps.iter().filter(|step| step.1 == last) {
            l.blend_if_planned(value, false);
        }
    }
}

/// Whether the quick form of a sum or product is the chip's own operation, and needs no check.
pub(super) fn is_plain(l: &Lowerer, value: Value) -> bool {
    let facts = l.body.floats.rounding(value);
    facts.is_exact && facts.result.largest < SUM_LIMIT.into()
}

/// The form that needs no check.
pub(super) fn whole_rounded(l: &mut Lowerer, op: BinaryOp, [a, b]: [Operand; 2]) -> Operand {
    charged_to_rounding(l, |own| {
        let b = if op == BinaryOp::IeeeSub { own.e.alu_const(Alu::Xor, b, SIGN) } else { b };
        own.call_routine(if op == BinaryOp::IeeeMul { Routine::Product } else { Routine::Sum }, &[a, b])[0]
    })
}

fn quick_rounded(l: &mut Lowerer, run: &mut Speculation, value: Value, op: BinaryOp, batch: usize) -> Operand {
    let inst = &l.function.values[value];
    let is_shared = |own: &Lowerer, value| own.shape(value).batch_step.is_some();
    let mask = if is_shared(l, value) { l.e.any_of(&l.active.masks) } else { l.active.masks[batch] };
    let mut facts = l.body.floats.rounding(value);
    let mut operands = [0, 1].map(|index| l.word(inst.args[index], batch));
    if op != BinaryOp::IeeeMul {
        return quick_sum(l, run, operands, op == BinaryOp::IeeeSub, facts, mask);
    }
    if is_shared(l, inst.args[0]) && !is_shared(l, inst.args[1]) {
        operands.reverse();
        facts.operands.reverse();
    }
    let product = quick_product(l, operands, facts);
    if !inst.flags.contains(Flags::FINITE) && !facts.result.is_finite() {
        // Only a zero hides that the other factor is special.
        let shows = operands[0] == operands[1] || constant(operands[1]).is_some_and(f32::is_normal);
        let doubtful = operands.into_iter().zip(facts.operands).filter(|(_, range)| !range.is_finite());
        run.factors.extend(doubtful.map(|(factor, _)| (if shows { product } else { factor }, mask)));
    }
    product
}

fn quick_product(l: &mut Lowerer, operands @ [a, b]: [Operand; 2], facts: Rounding) -> Operand {
    let truncated = l.e.alu(Alu::FMul, a, b);
    charged_to_rounding(l, |own| {
        let product = if facts.is_exact { truncated } else { nearest::quick_product(&mut own.e, operands) };
        if facts.ignores_zero_sign { product } else { nearest::signed_product(&mut own.e, product, operands) }
    })
}

fn quick_sum(
    l: &mut Lowerer,
    run: &mut Speculation,
    operands @ [a, b]: [Operand; 2],
    subtracts: bool,
    facts: Rounding,
    mask: Operand,
) -> Operand {
    let is_large = |word| constant(word).is_some_and(|addend| addend.abs() >= LEAST_PLAIN_ADDEND);
    let is_scaled = !(facts.result.avoids_denormals() || operands.into_iter().any(is_large));
    let exact = facts.is_exact.then(|| l.e.alu(if subtracts { Alu::FSub } else { Alu::FAdd }, a, b));
    charged_to_rounding(l, |own| {
        let sum = exact.unwrap_or_else(|| nearest::quick_sum(&mut own.e, operands, subtracts, is_scaled));
        let signed =
            if facts.ignores_zero_sign { sum } else { nearest::signed_sum(&mut own.e, sum, operands, subtracts) };
        if facts.result.largest >= SUM_LIMIT.into() {
            watch(own, run, sum, mask);
            run.covered.extend([a, b, signed].map(|word| (word, mask)));
        }
        signed
    })
}

fn watch(l: &mut Lowerer, run: &mut Speculation, word: Operand, mask: Operand) {
    match run.peaks.iter_mut().find(|peak| peak.1 == mask) {
        Some((peak, _)) => *peak = l.e.alu(Alu::FMaxAbs, *peak, word),
        None => run.peaks.push((word, mask)),
    }
}

/// Whether the speculation failed in an active lane.
fn has_failed(l: &mut Lowerer, run: &mut Speculation) -> Operand {
    for (factor, mask) in std::mem::take(&mut run.factors) {
        if run.covered.insert((factor, mask)) {
            watch(l, run, factor, mask);
        }
    }
    run.peaks.iter().fold(FALSE, |any, &(peak, mask)| {
        let is_huge = nearest::exceeds(&mut l.e, peak, SUM_LIMIT);
        let failed = l.e.and(mask, is_huge);
        l.e.or(any, failed)
    })
}

fn constant(word: Operand) -> Option<f32> {
    if let Operand::Const(bits) = word { Some(f32::from_bits(bits)) } else { None }
}
