//! Masked writes that happen in place.
//!
//! A variable that changes under a mask must keep its old value in the idle lanes. Blending old and new at the end
//! of every arm would keep one copy alive for each level of nesting. Instead a value is blended as soon as it is
//! computed, and each blend is recorded: a word that already holds the old one in the idle lanes needs no other.

use cranelift_entity::SecondaryMap;
use quadrille_ir::structured::{Region, Statement};
use quadrille_ir::{Function, Op, Scalar, Value};
use quadrille_mir::Operand;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Lowerer, Words};
use crate::Chip;
use crate::emit::TRUE;

/// How far back a word's ancestors are followed.
const MAX_GENERATIONS: usize = 64;

/// A stretch of code under one mask. Scopes are numbered as they open, so any later one lies inside all that are
/// still open, and its mask within theirs.
pub type Scope = u32;

/// For each result of an `if`, the value from before it that the result replaces.
#[derive(Default)]
pub struct Replaced(SecondaryMap<Value, Option<Value>>);

impl Replaced {
    pub fn of(function: &Function, body: &Region) -> Self {
        let mut replaced = Self::default();
        replaced.visit(function, body, &mut SecondaryMap::new(), &mut 1);
        replaced
    }

    /// `ranks` numbers values in the order of their definitions.
    fn visit(&mut self, function: &Function, region: &Region, ranks: &mut SecondaryMap<Value, u32>, next: &mut u32) {
        for statement in &region.statements {
            let first = *next;
            *next += 1;
            match statement {
                Statement::Inst(value) => ranks[*value] = first,
                Statement::Loop { params, body, .. } => {
                    params.iter().for_each(|&param| ranks[param] = first);
                    self.visit(function, body, ranks, next);
                }
                Statement::If { then, otherwise, results, .. } => {
                    let [a, b] = [then, otherwise].map(|arm| {
                        self.visit(function, arm, ranks, next);
                        self.trace(arm, arm.results.clone())
                    });
                    for (index, &result) in results.iter().enumerate() {
                        let is_earlier =
                            |&value: &Value| ranks[value] < first && function.values[value].op != Op::Undef;
                        let passed = [then.results[index], otherwise.results[index]].into_iter().filter(is_earlier);
                        let shared = Some(a[index]).filter(|value| *value == b[index] && is_earlier(value));
                        self.0[result] = shared.or(passed.max_by_key(|&value| ranks[value]));
                        ranks[result] = first;
                    }
                }
            }
        }
    }

    pub fn by(&self, result: Value) -> Option<Value> {
        self.0[result]
    }

    /// Follows values back through a region's `if`s and loops, to where each got its first value there.
    fn trace(&self, region: &Region, values: Vec<Value>) -> Vec<Value> {
        let mut wanted: FxHashSet<Value> = values.iter().copied().collect();
        let mut steps = Vec::new();
        for statement in region.statements.iter().rev() {
            let mut step = |from: Value, to: Option<Value>| {
                if let Some(to) = to.filter(|_| wanted.remove(&from)) {
                    wanted.insert(to);
                    steps.push((from, to));
                }
            };
            match statement {
                Statement::Inst(_) => {}
                Statement::If { results, .. } => results.iter().for_each(|&result| step(result, self.0[result])),
                Statement::Loop { initial, body, .. } => {
                    body.results.iter().zip(initial).for_each(|(&last, &first)| step(last, Some(first)))
                }
            }
        }
        let mut roots = FxHashMap::default();
        for (from, to) in steps.into_iter().rev() {
            roots.insert(from, roots.get(&to).copied().unwrap_or(to));
        }
        values.into_iter().map(|value| roots.get(&value).copied().unwrap_or(value)).collect()
    }
}

#[derive(Default)]
pub struct Blends {
    /// By batch and word: another word that it equals outside the mask of a scope.
    parents: FxHashMap<(usize, Operand), (Operand, Scope)>,
    /// Values to blend over these words as soon as they are defined in a scope.
    planned: FxHashMap<Value, (Scope, Vec<Words>)>,
    last_scope: Scope,
}

impl Blends {
    pub fn open_scope(&mut self) -> Scope {
        self.last_scope += 1;
        self.last_scope
    }

    /// The word, then those that it equals outside the mask of `scope`, each with the outermost scope between.
    fn ancestors(&self, batch: usize, word: Operand, scope: Scope) -> impl Iterator<Item = (Operand, Scope)> {
        let parent = move |&(word, outermost): &(Operand, Scope)| {
            self.parents
                .get(&(batch, word))
                .filter(|parent| parent.1 >= scope)
                .map(|&(parent, own)| (parent, own.min(outermost)))
        };
        std::iter::successors(Some((word, Scope::MAX)), parent).take(MAX_GENERATIONS)
    }

    fn descends(&self, batch: usize, word: Operand, from: Operand, scope: Scope) -> Option<Scope> {
        self.ancestors(batch, word, scope).find(|ancestor| ancestor.0 == from).map(|ancestor| ancestor.1)
    }

    fn record(&mut self, batch: usize, word: Operand, parent: Operand, scope: Scope) {
        if matches!(word, Operand::Reg(_)) && word != parent {
            self.parents.insert((batch, word), (parent, scope));
        }
    }

    /// Notes that `merged` is either `a` or `b` in each lane.
    pub fn record_merge(&mut self, batch: usize, merged: Operand, [a, b]: [Operand; 2], scope: Scope) {
        let common =
            |(ancestor, own): (Operand, Scope)| Some((ancestor, self.descends(batch, b, ancestor, scope)?.min(own)));
        let found = self.ancestors(batch, a, scope).find_map(common);
        if let Some((ancestor, scope)) = found.filter(|_| merged != a && merged != b) {
            self.record(batch, merged, ancestor, scope);
        }
    }

    /// Notes that a loop parameter still has its initial value in the lanes that no round has written.
    pub fn record_loop(&mut self, batch: usize, param: Operand, [initial, next]: [Operand; 2], scope: Scope) {
        if let Some(scope) = self.descends(batch, next, param, scope) {
            self.record(batch, param, initial, scope);
        }
    }
}

impl<C: Chip> Lowerer<'_, '_, C> {
    /// Whether a value promises nothing about its idle lanes, so that they may hold another.
    pub(super) fn can_blend(&self, value: Value) -> bool {
        let shape = self.shape(value);
        shape.lane_step.is_none() && self.distinct_batches(shape) == self.batches() && !shape.low.is_known()
    }

    pub(super) fn all_words(&self, value: Value) -> Vec<Words> {
        (0..self.batches()).map(|batch| self.words(value, batch)).collect()
    }

    /// `value` in the active lanes, and `old` in the others. If `is_fresh`, the last instruction defined it.
    pub(super) fn blend(&mut self, value: Value, old: &[Words], is_fresh: bool) -> Vec<Words> {
        let mut words = self.all_words(value);
        let select = Some(&self.function.values[value]).filter(|inst| is_fresh && inst.op == Op::Select);
        for (batch, (words, old)) in words.iter_mut().zip(old).enumerate() {
            for (index, (word, &old)) in words.iter_mut().zip(old).enumerate() {
                let choice = select.map(|select| {
                    [0, 1, 2].map(|arg| self.words(select.args[arg], batch)[if arg == 0 { 0 } else { index }])
                });
                *word = self.blend_word(batch, *word, old, choice);
            }
        }
        words
    }

    /// `choice` has the operands of `new` if that is a select. One that keeps the old value is a single masked write.
    fn blend_word(&mut self, batch: usize, new: Operand, old: Operand, choice: Option<[Operand; 3]>) -> Operand {
        let holds_old = |word| self.blends.descends(batch, word, old, self.active.scope).is_some();
        let (condition, new, old) = match choice {
            _ if holds_old(new) => return new,
            Some([condition, a, b]) if holds_old(b) => (condition, a, b),
            Some([condition, a, b]) if holds_old(a) => (self.e.not(condition), b, a),
            _ => (TRUE, new, old),
        };
        let mask = self.e.and(self.active.masks[batch], condition);
        let blended = self.e.select(mask, new, old);
        if blended != new {
            self.blends.record(batch, blended, old, self.active.scope);
        }
        blended
    }

    /// Arranges for the values that a region hands on to be blended over older words at the earliest point.
    pub(super) fn plan_blends(&mut self, region: &Region, blends: Vec<(Value, Vec<Words>)>) {
        let firsts = self.body.replaced.trace(region, blends.iter().map(|blend| blend.0).collect());
        for (first, (_, old)) in firsts.into_iter().zip(blends) {
            if self.can_blend(first) && self.function.type_of(first).scalar != Scalar::Bool {
                self.blends.planned.insert(first, (self.active.scope, old));
            }
        }
    }

    /// Carries out the plan for a value that has just been defined.
    pub fn blend_if_planned(&mut self, value: Value, is_fresh: bool) {
        if let Some((_, old)) = self.blends.planned.remove(&value).filter(|plan| plan.0 == self.active.scope) {
            self.words[value] = self.blend(value, &old, is_fresh);
        }
    }
}
