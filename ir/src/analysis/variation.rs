//! How values vary between work-items, for any way of running them.
//!
//! A [`Model`] says what it tracks and what control flow does to that. Facts start from the best and only weaken, so
//! the solver ends. A value of a loop has two facts: one where it is defined, and one for those who read it afterwards.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::escapes::{Escapes, address_of};
use crate::structured::{Region, Statement};
use crate::{Function, Op, Value};

pub trait Model {
    type Fact: Copy + PartialEq;

    /// What holds of both.
    fn meet(a: Self::Fact, b: Self::Fact) -> Self::Fact;

    fn of_constant(bits: u64) -> Self::Fact;

    fn of_param(&self, param: Value) -> Self::Fact;

    fn of_inst(&self, function: &Function, value: Value, args: &[Self::Fact]) -> Self::Fact;

    /// What an arm brings to the result of an `if`. It `is_alone` if the other leaves that undefined.
    fn through_choice(arm: Self::Fact, condition: Self::Fact, is_alone: bool) -> Self::Fact;

    /// What a value brings to the next round of a loop that goes on while `repeat` holds.
    fn through_back_edge(next: Self::Fact, repeat: Self::Fact) -> Self::Fact;

    /// What is left of a fact when such a loop has ended.
    fn after_loop(own: Self::Fact, repeat: Self::Fact) -> Self::Fact;
}

pub struct Variation<F: Clone> {
    /// `None` for an undefined value, which is taken for `undefined`.
    where_defined: SecondaryMap<Value, Option<F>>,
    after_loops: SecondaryMap<Value, Option<F>>,
    undefined: F,
    repeats: FxHashMap<usize, F>,
    escapes: Escapes,
}

impl<F: Copy + PartialEq> Variation<F> {
    pub fn solve<M: Model<Fact = F>>(function: &Function, tree: &Region, model: &M) -> Self {
        let mut result = Self {
            where_defined: SecondaryMap::new(),
            after_loops: SecondaryMap::new(),
            undefined: M::of_constant(0),
            repeats: FxHashMap::default(),
            escapes: Escapes::of(function, tree),
        };
        for (value, inst) in function.values.iter() {
            if let Op::Const(bits) = inst.op {
                result.where_defined[value] = Some(M::of_constant(bits));
            }
        }
        for &param in &function.blocks[Function::ENTRY].params {
            result.where_defined[param] = Some(model.of_param(param));
        }
        let mut solver = Solver { function, model, result, changed: true };
        while std::mem::take(&mut solver.changed) {
            solver.result.after_loops.clear();
            solver.region(tree);
        }
        solver.result
    }

    pub fn where_defined(&self, value: Value) -> F {
        self.where_defined[value].unwrap_or(self.undefined)
    }

    /// What holds for every reader, also outside the value's loops.
    pub fn everywhere(&self, value: Value) -> F {
        self.after_loops[value].unwrap_or_else(|| self.where_defined(value))
    }

    /// Of the condition on which the loop with this body goes round again.
    pub fn repeat(&self, body: &Region) -> Option<F> {
        self.repeats.get(&address_of(body)).copied()
    }

    pub fn escapes(&self) -> &Escapes {
        &self.escapes
    }
}

struct Solver<'a, M: Model> {
    function: &'a Function,
    model: &'a M,
    /// During a walk, its `after_loops` are of the loops that the walk has left.
    result: Variation<M::Fact>,
    changed: bool,
}

impl<M: Model> Solver<'_, M> {
    fn read(&self, value: Value) -> M::Fact {
        self.result.everywhere(value)
    }

    fn is_undefined(&self, value: Value) -> bool {
        self.function.values[value].op == Op::Undef
    }

    fn weaken(&mut self, value: Value, fact: M::Fact) {
        let old = self.result.where_defined[value];
        let new = Some(old.map_or(fact, |old| M::meet(old, fact)));
        self.changed |= old.is_some() && old != new;
        self.result.where_defined[value] = new;
    }

    fn region(&mut self, region: &Region) {
        for statement in &region.statements {
            match statement {
                Statement::Inst(value) => {
                    let args: SmallVec<[_; 4]> =
                        self.function.values[*value].args.iter().map(|&arg| self.read(arg)).collect();
                    self.weaken(*value, self.model.of_inst(self.function, *value, &args));
                }
                Statement::If { condition, then, otherwise, results } => {
                    self.region(then);
                    self.region(otherwise);
                    let condition = self.read(*condition);
                    for ((&result, &a), &b) in results.iter().zip(&then.results).zip(&otherwise.results) {
                        for (arm, other) in [(a, b), (b, a)] {
                            if !self.is_undefined(arm) {
                                self.weaken(
                                    result,
                                    M::through_choice(self.read(arm), condition, self.is_undefined(other)),
                                );
                            }
                        }
                    }
                }
                Statement::Loop { params, initial, body, repeat, .. } => {
                    for (&param, &value) in params.iter().zip(initial) {
                        // An undefined start must not leave the parameter without a fact for the body to read.
                        self.weaken(param, self.read(value));
                    }
                    self.region(body);
                    let repeat = self.read(*repeat);
                    self.result.repeats.insert(address_of(body), repeat);
                    for (&param, &next) in params.iter().zip(&body.results) {
                        if !self.is_undefined(next) {
                            self.weaken(param, M::through_back_edge(self.read(next), repeat));
                        }
                    }
                    for &value in self.result.escapes.live_out(body) {
                        self.result.after_loops[value] = Some(M::after_loop(self.result.everywhere(value), repeat));
                    }
                }
            }
        }
    }
}
