//! Regions and `if`s: branches where work-items agree, and masks where they do not.

use quadrille_ir::structured::{Region, Statement};
use quadrille_ir::{Op, Value};
use quadrille_mir::Operand;

use super::scalar::is_rounded;
use super::unroll::Loop;
use super::{Activity, Lowerer, Words, words_in};
use crate::Chip;
use crate::emit::{FALSE, Quantifier, TRUE, ZERO};

/// Up to this many instructions cost less than a branch around them.
const BRANCH_WORTH: usize = 12;

impl<C: Chip> Lowerer<'_, '_, C> {
    pub(super) fn region(&mut self, region: &Region) {
        let mut rest = &region.statements[..];
        while let Some((statement, later)) = rest[self.straight_line(rest)..].split_first() {
            rest = later;
            self.check_fuel_if_due();
            match statement {
                Statement::Inst(value) => {
                    self.inst(*value);
                    self.blend_if_planned(*value, true);
                }
                Statement::If { condition, then, otherwise, results } => {
                    C::flush_stores(self);
                    self.branch(*condition, then, otherwise, results);
                    results.iter().for_each(|&result| self.blend_if_planned(result, false));
                }
                Statement::Loop { params, initial, body, repeat, header } => {
                    C::flush_stores(self);
                    self.repeat(Loop { params, initial, body, repeat: *repeat }, *header);
                }
            }
        }
        C::flush_stores(self);
        self.check_fuel_if_due();
    }

    /// What is left of `budget` after running a region for nobody, if that is harmless and fits.
    fn spend_idle(&self, region: &Region, budget: usize) -> Option<usize> {
        region.statements.iter().try_fold(budget, |budget, statement| match statement {
            Statement::Inst(value) => {
                let inst = &self.function.values[*value];
                let weight = match inst.op {
                    Op::Load { .. } if self.is_unordered_load(*value) => 3,
                    op if is_rounded(op) => BRANCH_WORTH,
                    op if op.is_pure() => 1,
                    _ => return None,
                };
                budget.checked_sub(weight * words_in(inst.ty) * self.distinct_batches(self.shape(*value)))
            }
            Statement::If { then, otherwise, results, .. } => {
                self.spend_idle(otherwise, self.spend_idle(then, budget.checked_sub(1 + results.len())?)?)
            }
            Statement::Loop { .. } => None,
        })
    }

    /// Gives up after `fuel` values.
    fn follows_from_ids(&self, value: Value, fuel: &mut u32) -> bool {
        let inst = &self.function.values[value];
        *fuel = fuel.saturating_sub(1);
        self.shape(value).lane_step.is_some()
            || *fuel > 0 && inst.op.is_pure() && inst.args.iter().all(|&arg| self.follows_from_ids(arg, fuel))
    }

    fn is_undefined(&self, value: Value) -> bool {
        self.function.values[value].op == Op::Undef
    }

    /// Words that have a value's shape. Even junk must, because accesses trust the steps between addresses.
    fn placeholder(&mut self, target: Value) -> Vec<Words> {
        let shape = self.shape(target);
        let is_shapeless = shape.lane_step.is_none() && !shape.low.is_known();
        let filler = if is_shapeless { Operand::UNDEFINED } else { ZERO };
        let mut words = Words::from_elem(filler, words_in(self.function.type_of(target)));
        if !is_shapeless {
            let lane = self.item_lane();
            let steps = self.e.multiply(lane, Operand::Const(shape.lane_step.unwrap_or(0)));
            words[0] = self.e.add_const(steps, shape.low.example());
        }
        vec![words; self.distinct_batches(shape)]
    }

    /// The words that `source` passes to `target`, in the batches that `target` keeps apart.
    pub(super) fn passed(&mut self, source: Value, target: Value) -> Vec<Words> {
        if self.is_undefined(source) {
            return self.placeholder(target);
        }
        (0..self.distinct_batches(self.shape(target))).map(|batch| self.words(source, batch)).collect()
    }

    fn all_passed(&mut self, sources: &[Value], targets: &[Value]) -> Vec<Operand> {
        sources.iter().zip(targets).flat_map(|(&source, &target)| self.passed(source, target)).flatten().collect()
    }

    pub fn take_words(&self, value: Value, batches: usize, words: &mut impl Iterator<Item = Operand>) -> Vec<Words> {
        (0..batches).map(|_| words.take(words_in(self.function.type_of(value))).collect()).collect()
    }

    pub(super) fn bind_all(&mut self, targets: &[Value], words: &mut impl Iterator<Item = Operand>) {
        for &target in targets {
            let batches = self.take_words(target, self.distinct_batches(self.shape(target)), words);
            self.bind(target, batches);
        }
    }

    fn branch(&mut self, condition: Value, then: &Region, otherwise: &Region, results: &[Value]) {
        let shape = self.shape(condition);
        let outer = self.active.clone();
        self.active.whole_group &= shape.per_group;
        self.active.depends_on_data |= !shape.is_uniform() && !self.follows_from_ids(condition, &mut 32);
        let words = match self.word(condition, 0) {
            _ if !shape.is_uniform() => self.masked_arms(condition, [then, otherwise], results),
            TRUE => self.arm(then, results),
            FALSE => self.arm(otherwise, results),
            test => self.uniform_arms(test, [then, otherwise], results),
        };
        self.active = outer;
        self.bind_all(results, &mut words.into_iter());
    }

    fn arm(&mut self, arm: &Region, results: &[Value]) -> Vec<Operand> {
        self.region(arm);
        self.all_passed(&arm.results, results)
    }

    /// Branches, or for a few harmless instructions runs both arms and chooses.
    fn uniform_arms(&mut self, test: Operand, [then, otherwise]: [&Region; 2], results: &[Value]) -> Vec<Operand> {
        let left = self.spend_idle(then, BRANCH_WORTH).and_then(|left| self.spend_idle(otherwise, left));
        let is_small = left.is_some_and(|left| results.len() <= left);
        let (first, second, merged);
        if is_small {
            let outer = self.active.clone();
            let inverse = self.e.not(test);
            [first, second] = [(then, test), (otherwise, inverse)].map(|(arm, test)| {
                self.narrow(&outer, &vec![test; self.batches()]);
                self.arm(arm, results)
            });
            self.active = outer;
            merged = first.iter().zip(&second).map(|(&a, &b)| self.e.select(test, a, b)).collect();
        } else {
            let mut fork = self.e.begin_if(test, Quantifier::Any);
            fork.is_whole_group = self.active.whole_group;
            first = self.arm(then, results);
            self.e.begin_else(&mut fork, first.clone(), false);
            second = self.arm(otherwise, results);
            merged = self.e.end_if(fork, &second);
        }
        self.record_merges(results, &merged, [&first, &second]);
        merged
    }

    /// The batch of each word that these values are passed in.
    pub(super) fn batches_of_words(&self, values: &[Value]) -> Vec<usize> {
        let batches = |&value: &Value| {
            let words = words_in(self.function.type_of(value));
            (0..self.distinct_batches(self.shape(value))).flat_map(move |batch| std::iter::repeat_n(batch, words))
        };
        values.iter().flat_map(batches).collect()
    }

    fn record_merges(&mut self, results: &[Value], merged: &[Operand], [first, second]: [&[Operand]; 2]) {
        for (index, batch) in self.batches_of_words(results).into_iter().enumerate() {
            self.blends.record_merge(batch, merged[index], [first[index], second[index]], self.active.scope);
        }
    }

    /// Makes active those of `outer` for whom a condition holds, which may be nobody.
    pub(super) fn narrow(&mut self, outer: &Activity, conditions: &[Operand]) {
        let masks: Vec<Operand> =
            outer.masks.iter().zip(conditions).map(|(&mask, &own)| self.e.and(mask, own)).collect();
        let is_certain = masks.iter().any(|&mask| self.e.is_inhabited(mask));
        self.active = Activity { masks, is_certain, scope: self.blends.open_scope(), ..*outer };
    }

    /// Runs both arms under masks. Each overwrites the results in its own lanes, and is skipped if it has none.
    fn masked_arms(&mut self, condition: Value, arms: [&Region; 2], results: &[Value]) -> Vec<Operand> {
        let outer = self.active.clone();
        // A result that one arm leaves undefined is simply the other's.
        let replaced = |(index, &result): (usize, &Value)| {
            self.body.replaced.by(result).filter(|_| !arms.iter().any(|arm| self.is_undefined(arm.results[index])))
        };
        let replaced: Vec<Option<Value>> = results.iter().enumerate().map(replaced).collect();
        let mut merged: Vec<Option<Vec<Words>>> =
            replaced.iter().map(|old| old.map(|old| self.all_words(old))).collect();
        let mut arms = [(arms[0], true), (arms[1], false)];
        arms.sort_by_key(|(arm, _)| arm.statements.len());
        for (arm, holds) in arms {
            let conditions = (0..self.batches()).map(|batch| self.word(condition, batch));
            let conditions: Vec<Operand> = conditions.collect();
            let conditions: Vec<Operand> =
                conditions.into_iter().map(|own| if holds { own } else { self.e.not(own) }).collect();
            self.narrow(&outer, &conditions);
            if self.active.masks.iter().all(|&mask| mask == FALSE) {
                continue;
            }
            let changes =
                |&index: &usize| !self.is_undefined(arm.results[index]) && replaced[index] != Some(arm.results[index]);
            let changed: Vec<usize> = (0..results.len()).filter(changes).collect();
            let blends = changed.iter().filter_map(|&index| merged[index].as_ref()).flatten().flatten().count();
            let is_small = self.spend_idle(arm, BRANCH_WORTH).is_some_and(|left| blends <= left + BRANCH_WORTH / 2);
            let skip = (!self.active.is_certain && !is_small).then(|| {
                let (earlier, anyone) = (self.or_placeholders(&merged, results), self.e.any_of(&self.active.masks));
                self.active.is_certain = true;
                (earlier, self.e.begin_if(anyone, Quantifier::Any))
            });
            self.masked_arm(arm, results, &replaced, &changed, &mut merged);
            if let Some((earlier, fork)) = skip {
                let ran = self.or_placeholders(&merged, results);
                let words = self.e.end_if_or(fork, ran.clone(), &earlier);
                self.record_merges(results, &words, [&ran, &earlier]);
                let mut words = words.into_iter();
                for (slot, &result) in merged.iter_mut().zip(results) {
                    let words = self.take_words(result, self.distinct_batches(self.shape(result)), &mut words);
                    *slot = slot.is_some().then_some(words);
                }
            }
        }
        self.or_placeholders(&merged, results)
    }

    fn masked_arm(
        &mut self,
        arm: &Region,
        results: &[Value],
        replaced: &[Option<Value>],
        changed: &[usize],
        merged: &mut [Option<Vec<Words>>],
    ) {
        // The other arm has left this one's lanes alone, so its results can stand for what they replace.
        let mut shadowed = Vec::new();
        for (old, words) in replaced.iter().zip(&*merged) {
            if let Some((old, words)) = old.filter(|&old| self.can_blend(old)).zip(words.clone()) {
                shadowed.push((old, std::mem::replace(&mut self.words[old], words)));
            }
        }
        if !arm.statements.is_empty() {
            self.show_masks();
        }
        self.plan_blends(
            arm,
            changed.iter().filter_map(|&index| Some((arm.results[index], merged[index].clone()?))).collect(),
        );
        self.region(arm);
        for &index in changed {
            merged[index] = Some(match &merged[index] {
                Some(old) => self.blend(arm.results[index], old, false),
                None => self.passed(arm.results[index], results[index]),
            });
        }
        shadowed.into_iter().rev().for_each(|(old, words)| self.words[old] = words);
    }

    fn or_placeholders(&mut self, words: &[Option<Vec<Words>>], results: &[Value]) -> Vec<Operand> {
        let filled =
            words.iter().zip(results).map(|(words, &result)| words.clone().unwrap_or_else(|| self.placeholder(result)));
        filled.flatten().flatten().collect()
    }
}
