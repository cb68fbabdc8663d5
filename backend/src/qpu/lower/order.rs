//! The order in which the batches of straight-line code are emitted.
//!
//! Usually an instruction is emitted for all batches at once. But there is only one uniform stream, so if each batch
//! reads a run of its own, each should use up its run before the next one starts. And the many batches of a whole
//! group would together need too many registers for what they read from local memory.

use quadrille_ir::structured::Statement;
use quadrille_ir::{Op, Space, Value};

use super::Lowerer;

const MAX_INTERLEAVED: usize = 4;

impl Lowerer<'_, '_> {
    /// The instruction of a statement, if its batches can be emitted apart.
    fn separable(&self, statement: &Statement) -> Option<Value> {
        let &Statement::Inst(value) = statement else { return None };
        let inst = &self.function.values[value];
        match inst.op {
            Op::Load { .. } => {
                (self.is_cached_load(value) || self.is_own_row(value)) && self.shape(inst.args[0]).batch_step.is_some()
            }
            op => op.is_pure(),
        }
        .then_some(value)
    }

    /// Whether a load is from local memory in the VPM that no other QPU uses.
    fn is_own_row(&self, load: Value) -> bool {
        self.space_of(load) == Some(Space::Local) && self.plan.local_rows > 0 && !self.has_teammates()
    }

    fn wants_batches_apart(&self, value: Value) -> bool {
        let (inst, shape) = (&self.function.values[value], self.shape(value));
        let is_stream = inst.ty.is_vector() && shape.lane_step == Some(0);
        matches!(inst.op, Op::Load { .. })
            && self.distinct_batches(shape) > 1
            && (is_stream || (self.is_own_row(value) && self.batches() > MAX_INTERLEAVED))
    }

    /// Emits the straight-line code that `statements` start with, and returns how many that was.
    pub(super) fn straight_line(&mut self, statements: &[Statement]) -> usize {
        let values: Vec<Value> = statements.iter().map_while(|statement| self.separable(statement)).collect();
        if !values.iter().any(|&value| self.wants_batches_apart(value)) {
            for &value in &values {
                self.inst(value);
                self.blend_if_planned(value, true);
            }
            return values.len();
        }
        let (shared, own): (Vec<Value>, Vec<Value>) =
            values.iter().partition(|&&value| self.shape(value).batch_step.is_some());
        own.iter().for_each(|&value| self.words[value].clear());
        shared.into_iter().for_each(|value| self.inst(value));
        for batch in 0..self.batches() {
            for &value in &own {
                self.locate(value);
                let words = self.compute(value, batch);
                self.words[value].push(words);
            }
        }
        for value in own {
            let batches = std::mem::take(&mut self.words[value]);
            self.bind(value, batches);
            self.blend_if_planned(value, false);
        }
        values.len()
    }
}
