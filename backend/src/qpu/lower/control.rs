//! `if`s and loops: branches where work-items agree, and masks where they do not.

use quadrille_ir::analysis::Shape;
use quadrille_ir::structured::{Region, Statement};
use quadrille_ir::{Block, Op, Value};
use quadrille_regalloc::mir::{Operand, Spread};

use super::team::Clock;
use super::{Lowerer, Words, words_in};
use crate::qpu::emit::{FALSE, Quantifier, Span, TRUE, ZERO};

/// Up to this many instructions cost less than a branch around them.
const BRANCH_WORTH: usize = 12;

/// Where a divergent loop keeps a value for the lanes that have left.
enum Keeper {
    /// In the parameter that the value is passed to anyway.
    Param(usize),
    Own,
}

impl Lowerer<'_, '_> {
    pub(super) fn region(&mut self, region: &Region) {
        for statement in &region.statements {
            match statement {
                Statement::Inst(value) => self.inst(*value),
                Statement::If { condition, then, otherwise, results } => {
                    self.branch(*condition, then, otherwise, results)
                }
                Statement::Loop { params, initial, body, repeat, header } => {
                    self.repeat(params, initial, body, *repeat, *header);
                }
            }
        }
    }

    /// What is left of `budget` after running a region for nobody, if that is harmless and fits.
    fn spend_idle(&self, region: &Region, budget: usize) -> Option<usize> {
        region.statements.iter().try_fold(budget, |budget, statement| match statement {
            Statement::Inst(value) => {
                let inst = &self.function.values[*value];
                let weight = match inst.op {
                    Op::Load { .. } if self.is_cached_load(*value) => 3,
                    op if op.is_pure() => 1,
                    _ => return None,
                };
                budget.checked_sub(weight * words_in(inst.ty) * self.distinct_batches(self.shape(*value)))
            }
            Statement::If { then, otherwise, .. } => {
                self.spend_idle(otherwise, self.spend_idle(then, budget.checked_sub(1)?)?)
            }
            Statement::Loop { .. } => None,
        })
    }

    fn is_undefined(&self, value: Value) -> bool {
        self.function.values[value].op == Op::Undef
    }

    /// Words that have a value's shape. Even junk must, because a DMA trusts the steps between addresses.
    fn placeholder(&mut self, target: Value) -> Vec<Words> {
        let shape = self.shape(target);
        let mut words = Words::from_elem(ZERO, words_in(self.function.type_of(target)));
        let lane = self.item_lane();
        let steps = self.e.multiply(lane, Operand::Const(shape.lane_step.unwrap_or(0)));
        words[0] = self.e.add_const(steps, shape.low.example());
        vec![words; self.distinct_batches(shape)]
    }

    /// The words that `source` passes to `target`, in the batches that `target` keeps apart.
    fn passed(&mut self, source: Value, target: Value) -> Vec<Words> {
        if self.is_undefined(source) {
            return self.placeholder(target);
        }
        (0..self.distinct_batches(self.shape(target))).map(|batch| self.words(source, batch)).collect()
    }

    fn all_passed(&mut self, sources: &[Value], targets: &[Value]) -> Vec<Operand> {
        sources.iter().zip(targets).flat_map(|(&source, &target)| self.passed(source, target)).flatten().collect()
    }

    fn take_words(&self, value: Value, batches: usize, words: &mut impl Iterator<Item = Operand>) -> Vec<Words> {
        (0..batches).map(|_| words.take(words_in(self.function.type_of(value))).collect()).collect()
    }

    fn bind_all(&mut self, targets: &[Value], words: &mut impl Iterator<Item = Operand>) {
        for &target in targets {
            let batches = self.take_words(target, self.distinct_batches(self.shape(target)), words);
            self.bind(target, batches);
        }
    }

    /// Appends the clock to what an arm or a round hands on.
    fn with_clock(&self, mut words: Vec<Operand>) -> Vec<Operand> {
        words.extend(self.clock.words());
        words
    }

    fn branch(&mut self, condition: Value, then: &Region, otherwise: &Region, results: &[Value]) {
        let shape = self.shape(condition);
        let outer = self.active.clone();
        self.active.whole_group &= shape.per_group;
        let is_small = self.spend_idle(then, BRANCH_WORTH).and_then(|left| self.spend_idle(otherwise, left)).is_some();
        let words = match self.word(condition, 0) {
            known @ (TRUE | FALSE) if shape.is_uniform() => {
                let arm = if known == TRUE { then } else { otherwise };
                self.region(arm);
                self.all_passed(&arm.results, results)
            }
            test if shape.is_uniform() && !is_small => {
                let before = self.clock;
                let mut fork = self.e.begin_if(test, Quantifier::Any);
                let first = self.arm(then, results);
                self.e.begin_else(&mut fork, first, false);
                self.clock = before;
                let second = self.arm(otherwise, results);
                let mut merged = self.e.end_if(fork, &second);
                self.clock = Clock::take(&mut merged);
                merged
            }
            _ => self.blend_arms(condition, then, otherwise, results),
        };
        self.active = outer;
        self.bind_all(results, &mut words.into_iter());
    }

    fn arm(&mut self, arm: &Region, results: &[Value]) -> Vec<Operand> {
        self.region(arm);
        let words = self.all_passed(&arm.results, results);
        self.with_clock(words)
    }

    /// Runs both arms under masks. Each overwrites the results in its own lanes, and is skipped if it has none.
    fn blend_arms(&mut self, condition: Value, then: &Region, otherwise: &Region, results: &[Value]) -> Vec<Operand> {
        let outer = self.active.clone();
        let mut arms = [(then, true), (otherwise, false)];
        arms.sort_by_key(|(arm, _)| arm.statements.len());
        let mut blended: Vec<Option<Vec<Words>>> = vec![None; results.len()];
        for (arm, holds) in arms {
            let mut choices: Vec<Operand> = (0..self.batches()).map(|batch| self.word(condition, batch)).collect();
            if !holds {
                choices.iter_mut().for_each(|choice| *choice = self.e.not(*choice));
            }
            self.active.masks =
                outer.masks.iter().zip(&choices).map(|(&mask, &choice)| self.e.and(mask, choice)).collect();
            if self.active.masks.iter().all(|&mask| mask == FALSE) {
                continue;
            }
            let is_inhabited = self.active.masks.iter().any(|&mask| self.e.is_inhabited(mask));
            let is_skipped = !is_inhabited && self.spend_idle(arm, BRANCH_WORTH).is_none();
            self.active.is_certain = is_inhabited || is_skipped;
            let skip = is_skipped.then(|| {
                choices.clone_from(&self.active.masks);
                let earlier = blended.iter().zip(results).map(|(earlier, &result)| match earlier {
                    Some(words) => words.clone(),
                    None => self.placeholder(result),
                });
                let earlier = earlier.flatten().flatten().collect();
                let anyone = self.e.any_of(&choices);
                (self.with_clock(earlier), self.e.begin_if(anyone, Quantifier::Any))
            });
            self.region(arm);
            for ((slot, &source), &result) in blended.iter_mut().zip(&arm.results).zip(results) {
                if !self.is_undefined(source) {
                    let new = self.passed(source, result);
                    *slot = Some(match slot.take() {
                        Some(old) => self.blend(&choices, new, &old),
                        None => new,
                    });
                }
            }
            if let Some((earlier, fork)) = skip {
                let ran = self.or_placeholders(&blended, results);
                let mut merged = self.e.end_if_or(fork, self.with_clock(ran), &earlier);
                self.clock = Clock::take(&mut merged);
                let mut merged = merged.into_iter();
                for (slot, &result) in blended.iter_mut().zip(results) {
                    let words = self.take_words(result, self.distinct_batches(self.shape(result)), &mut merged);
                    *slot = slot.is_some().then_some(words);
                }
            }
        }
        self.or_placeholders(&blended, results)
    }

    fn or_placeholders(&mut self, words: &[Option<Vec<Words>>], results: &[Value]) -> Vec<Operand> {
        let filled =
            words.iter().zip(results).map(|(words, &result)| words.clone().unwrap_or_else(|| self.placeholder(result)));
        filled.flatten().flatten().collect()
    }

    fn blend(&mut self, masks: &[Operand], mut new: Vec<Words>, old: &[Words]) -> Vec<Words> {
        for ((new, old), &mask) in new.iter_mut().zip(old).zip(masks) {
            new.iter_mut().zip(old).for_each(|(new, &old)| *new = self.e.select(mask, *new, old));
        }
        new
    }

    fn keepers(&self, params: &[Value], body: &Region) -> Vec<(Value, Keeper)> {
        let varies = |shape: Shape| shape.lane_step.is_none() && self.distinct_batches(shape) == self.batches();
        let passed_to: rustc_hash::FxHashMap<Value, usize> =
            body.results.iter().copied().zip(0..).filter(|&(_, index)| varies(self.shape(params[index]))).collect();
        let keeper = |value| passed_to.get(value).map_or(Keeper::Own, |&index| Keeper::Param(index));
        self.uniformity.live_out(body).iter().map(|value| (*value, keeper(value))).collect()
    }

    fn repeat(&mut self, params: &[Value], initial: &[Value], body: &Region, repeat: Value, header: Option<Block>) {
        let shape = self.uniformity.repeat(body);
        let diverges = !shape.is_uniform();
        self.program.findings.has_divergent_loop |= diverges;
        let keepers = if diverges { self.keepers(params, body) } else { Vec::new() };
        let outer = self.active.clone();
        self.active.whole_group &= shape.per_group;

        let mut carried = Vec::new();
        for (&param, &value) in params.iter().zip(initial) {
            let spread = self.spread_of(self.shape(param));
            carried.extend(self.passed(value, param).into_iter().flatten().map(|word| (word, spread)));
        }
        if diverges {
            let own = keepers.iter().filter(|(_, keeper)| matches!(keeper, Keeper::Own));
            let kept_words =
                self.batches() * own.map(|&(value, _)| words_in(self.function.type_of(value))).sum::<usize>();
            let words = outer.masks.iter().copied().chain(std::iter::repeat_n(ZERO, kept_words));
            carried.extend(words.map(|word| (word, self.item_spread())));
        }
        let round = self.begin_round(carried);
        let mut bound = round.params().to_vec().into_iter();
        self.bind_all(params, &mut bound);
        params.iter().for_each(|&param| self.bound_counter(param));
        if diverges {
            self.active.masks = bound.by_ref().take(self.batches()).collect();
        }

        self.region(body);

        let masks = self.active.masks.clone();
        let mut next: Vec<Vec<Words>> =
            body.results.iter().zip(params).map(|(&value, &param)| self.passed(value, param)).collect();
        let mut own = Vec::new();
        let mut escaping = Vec::new();
        for (value, keeper) in keepers {
            let new = (0..self.batches()).map(|batch| self.words(value, batch)).collect();
            let old = match keeper {
                Keeper::Param(index) => self.words[params[index]].clone(),
                Keeper::Own => self.take_words(value, self.batches(), &mut bound),
            };
            let kept = self.blend(&masks, new, &old);
            match keeper {
                Keeper::Param(index) => next[index].clone_from(&kept),
                Keeper::Own => own.extend(kept.iter().flatten()),
            }
            escaping.push((value, kept));
        }
        let mut next: Vec<Operand> = next.into_iter().flatten().flatten().collect();
        let mut again = self.word(repeat, 0);
        if diverges {
            let staying: Vec<Operand> =
                masks.iter().enumerate().map(|(batch, &mask)| self.e.and(mask, self.word(repeat, batch))).collect();
            again = self.e.any_of(&staying);
            next.extend(staying.into_iter().chain(own));
        }
        let trips = header.and_then(|header| self.body.ranges.max_trips(header));
        self.end_round(round, again, next, trips, self.program.policy.fuel / 16);

        self.active = outer;
        for (value, kept) in escaping {
            self.escaped.insert(value);
            self.words[value] = kept;
        }
    }

    /// Some work-item runs every round, so its bounds on a uniform parameter hold in all lanes.
    fn bound_counter(&mut self, param: Value) {
        let word = self.word(param, 0);
        if self.shape(param).is_uniform() && self.function.type_of(param) == quadrille_ir::Type::I32 {
            let range = self.body.ranges.of(param);
            debug_assert_eq!(self.e.spread(word), Spread::Uniform);
            self.e.assume_span(word, Span::new(range.min, range.max));
        }
    }
}
