//! Calls to a chip's [`Routine`]s.

use quadrille_mir::{self as mir, Op, Operand, Spread};

use super::Lowerer;
use crate::emit::{Emitter, Hoisting};
use crate::fuel::Bill;
use crate::{Chip, Routine};

#[derive(Clone)]
pub(super) struct Compiled {
    id: mir::FuncId,
    takes: Vec<bool>,
    results: usize,
    bill: Bill,
    origin: u32,
}

impl<C: Chip> Lowerer<'_, '_, C> {
    /// The place that a routine's instructions are charged to: that of its first call.
    pub fn origin_of(&self, routine: C::Routine) -> u32 {
        self.program.routines.get(&routine).map_or(self.e.origin, |compiled| compiled.origin)
    }

    fn compile_routine(&mut self, routine: C::Routine) -> Compiled {
        // Hoisting would hold registers that the caller then has to give up.
        let mut e = Emitter::new(Hoisting::None, None);
        e.origin = self.e.origin;
        let inputs: Vec<Operand> = routine.inputs().into_iter().map(|spread| e.input(spread)).collect();
        let results = routine.emit(&mut e, &inputs);
        let (count, bill) = (results.len(), e.bill());
        let (id, takes) = self.program.add_function(e, results, false);
        Compiled { id, takes, results: count, bill, origin: self.e.origin }
    }

    pub fn call_routine(&mut self, routine: C::Routine, inputs: &[Operand]) -> Vec<Operand> {
        if !self.program.routines.contains_key(&routine) {
            let compiled = self.compile_routine(routine);
            self.program.routines.insert(routine, compiled);
        }
        let compiled = &self.program.routines[&routine];
        let args = inputs.iter().zip(&compiled.takes).filter_map(|(&input, &taken)| taken.then_some(input)).collect();
        self.e.charge_call(compiled.bill);
        self.e.effect_with(Op::Call { callee: compiled.id, args }, &vec![Spread::Varying; compiled.results])
    }
}
