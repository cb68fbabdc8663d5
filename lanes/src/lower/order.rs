//! The order in which the batches of straight-line code are emitted.
//!
//! Usually an instruction is emitted for all batches at once. But there is only one uniform stream, so if each batch
//! reads a run of its own, each should use up its run before the next one starts. And the many batches of a whole
//! group would together need too many registers for what they read from local memory.

use quadrille_ir::structured::Statement;
use quadrille_ir::{Op, Space, Value};

use super::Lowerer;
use super::scalar::is_rounded;
use crate::{Chip, Run};

const MAX_INTERLEAVED: usize = 4;

impl<C: Chip> Lowerer<'_, '_, C> {
    /// The instruction of a statement, if its batches can be emitted apart.
    fn separable(&self, statement: &Statement) -> Option<Value> {
        let &Statement::Inst(value) = statement else { return None };
        let inst = &self.function.values[value];
        match inst.op {
            Op::Load { .. } => {
                (self.is_unordered_load(value) || self.is_own_row(value))
                    && self.shape(inst.args[0]).batch_step.is_some()
            }
            op => op.is_pure(),
        }
        .then_some(value)
    }

    /// Whether a load is from a window on local memory that no other runner uses.
    fn is_own_row(&self, load: Value) -> bool {
        self.space_of(load) == Some(Space::Local) && self.plan.has_local_window() && !self.has_teammates()
    }

    /// Whether an instruction loads several words that all lanes want.
    pub fn is_streamed(&self, value: Value) -> bool {
        let inst = &self.function.values[value];
        matches!(inst.op, Op::Load { .. }) && inst.ty.is_vector() && self.shape(value).lane_step == Some(0)
    }

    fn wants_batches_apart(&self, value: Value) -> bool {
        matches!(self.function.values[value].op, Op::Load { .. })
            && self.distinct_batches(self.shape(value)) > 1
            && (self.is_streamed(value) || (self.is_own_row(value) && self.batches() > MAX_INTERLEAVED))
    }

    /// Emits the straight-line code that `statements` start with, and returns how many that was.
    pub(super) fn straight_line(&mut self, statements: &[Statement]) -> usize {
        let values: Vec<Value> = statements.iter().map_while(|statement| self.separable(statement)).collect();
        if values.is_empty() {
            return 0;
        }
        let is_apart = values.iter().any(|&value| self.wants_batches_apart(value));
        let (together, apart): (Vec<Value>, Vec<Value>) =
            values.iter().partition(|&&value| !is_apart || self.shape(value).batch_step.is_some());
        let is_rounded = |value: &Value| is_rounded(self.function.values[*value].op);
        let [last_together, last_apart] = [&together, &apart].map(|values| values.iter().rposition(is_rounded));
        let mut run = C::Run::new(self, &values);
        for (index, &value) in together.iter().enumerate() {
            if run.admit(self, value, Some(index) < last_together) {
                (0..self.distinct_batches(self.shape(value))).for_each(|batch| run.add(self, value, batch));
            } else {
                self.inst(value);
                self.blend_if_planned(value, true);
            }
        }
        apart.iter().for_each(|&value| self.words[value].clear());
        for batch in 0..self.batches() {
            for (index, &value) in apart.iter().enumerate() {
                if run.admit(self, value, Some(index) < last_apart) {
                    run.add(self, value, batch);
                } else {
                    self.locate(value);
                    let words = self.compute(value, batch);
                    self.bind_batch(value, batch, words);
                }
            }
        }
        run.end(self);
        apart.into_iter().for_each(|value| self.blend_if_planned(value, false));
        values.len()
    }
}
