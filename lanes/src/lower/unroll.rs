//! Unrolls short loops over a window on local memory whose course is known in every lane.
//!
//! The optimizer cannot, where the course depends on the local id. But a runner that has a whole group knows each lane's
//! id, and once the loop is unrolled it also knows each lane's addresses.

use quadrille_ir::structured::{Region, Statement};
use quadrille_ir::{Space, Value};
use quadrille_mir::Operand;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Lowerer, Words};
use crate::Chip;
use crate::emit::FALSE;

const MAX_TRIP_COUNT: usize = 8;
/// The most statements in all rounds together.
const MAX_UNROLLED: usize = 400;

/// The parts of a [`Statement::Loop`].
#[derive(Clone, Copy)]
pub struct Loop<'a> {
    pub params: &'a [Value],
    pub initial: &'a [Value],
    pub body: &'a Region,
    pub repeat: Value,
}

impl<C: Chip> Lowerer<'_, '_, C> {
    /// The values of a loop that decide whether it goes on, unless one depends on more than plain arithmetic.
    fn course(&self, Loop { params, body, repeat, .. }: Loop) -> Option<FxHashSet<Value>> {
        let next: FxHashMap<Value, Value> = params.iter().copied().zip(body.results.iter().copied()).collect();
        let mut plain = FxHashMap::default();
        for statement in &body.statements {
            match statement {
                Statement::Inst(value) => plain.extend([(*value, self.function.values[*value].op.is_pure())]),
                Statement::If { results, .. } => plain.extend(results.iter().map(|&result| (result, false))),
                Statement::Loop { body, .. } => {
                    plain.extend(self.uniformity.live_out(body).iter().map(|&value| (value, false)))
                }
            }
        }
        let (mut course, mut pending) = (FxHashSet::default(), vec![repeat]);
        while let Some(value) = pending.pop() {
            match plain.get(&value) {
                _ if !course.insert(value) => {}
                Some(true) => pending.extend(&self.function.values[value].args),
                Some(false) => return None,
                None => pending.extend(next.get(&value)),
            }
        }
        Some(course)
    }

    fn pass_all(&mut self, pairs: &[(Value, Value)]) {
        let passed: Vec<Vec<Words>> = pairs.iter().map(|&(param, source)| self.passed(source, param)).collect();
        pairs.iter().zip(passed).for_each(|(&(param, _), words)| self.bind(param, words));
    }

    /// How many rounds the last work-item runs. What this emits is never used.
    fn known_trip_count(&mut self, own: Loop) -> Option<usize> {
        let course = self.course(own)?;
        let pairs = |sources: &[Value]| -> Vec<(Value, Value)> {
            own.params.iter().copied().zip(sources.iter().copied()).filter(|pair| course.contains(&pair.0)).collect()
        };
        self.pass_all(&pairs(own.initial));
        let mut masks = self.active.masks.clone();
        for rounds in 1..=MAX_TRIP_COUNT {
            for statement in &own.body.statements {
                if let Statement::Inst(value) = statement
                    && course.contains(value)
                {
                    self.inst(*value);
                }
            }
            for (batch, mask) in masks.iter_mut().enumerate() {
                *mask = self.e.and(*mask, self.word(own.repeat, batch));
                self.e.known_lanes(*mask)?;
            }
            if masks.iter().all(|&mask| mask == FALSE) {
                return Some(rounds);
            }
            self.pass_all(&pairs(&own.body.results));
        }
        None
    }

    /// Emits the loop unrolled, if that is possible and worth it.
    pub(super) fn try_unroll(&mut self, own: Loop) -> bool {
        // With known masks, a round that is emitted has some work-item.
        let are_masks_known = self.active.masks.iter().all(|&mask| self.e.known_lanes(mask).is_some());
        if !self.plan.has_local_window() || self.has_teammates() || !are_masks_known {
            return false;
        }
        let (mut size, mut is_local) = (0, false);
        own.body.walk(&mut |statement| {
            size += 1;
            is_local |= matches!(statement, Statement::Inst(value) if self.function.type_of(*value).space() == Some(Space::Local));
        });
        let rounds = if is_local && size <= MAX_UNROLLED { self.known_trip_count(own) } else { None };
        let Some(rounds) = rounds.filter(|rounds| rounds * size <= MAX_UNROLLED) else { return false };

        let diverges = !self.uniformity.repeat(own.body).is_uniform();
        let leaving = if diverges { self.uniformity.live_out(own.body).to_vec() } else { Vec::new() };
        let (outer, mut kept) = (self.active.clone(), Vec::<Vec<Words>>::new());
        for round in 0..rounds {
            if round > 0 && diverges {
                let conditions: Vec<Operand> = (0..self.batches()).map(|batch| self.word(own.repeat, batch)).collect();
                self.narrow(&self.active.clone(), &conditions);
            }
            let sources = if round == 0 { own.initial } else { &own.body.results };
            self.pass_all(&own.params.iter().copied().zip(sources.iter().copied()).collect::<Vec<_>>());
            self.region(own.body);
            let keep = |(index, &value)| match kept.get(index) {
                Some(old) => self.blend(value, Vec::as_slice(old), false),
                None => self.all_words(value),
            };
            kept = leaving.iter().enumerate().map(keep).collect();
        }
        self.active = outer;
        for (value, words) in leaving.into_iter().zip(kept) {
            self.escape(value, words);
        }
        true
    }
}
