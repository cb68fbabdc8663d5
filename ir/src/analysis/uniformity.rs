//! Which values, and so which branches, are the same for work-items that run in step.
//!
//! The facts are about a machine that runs both arms of a divergent `if` in all lanes and blends the results, and
//! that goes round a divergent loop until its last lane leaves. So a counter stays uniform inside such a loop, and
//! varies only for those who read it afterwards.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Lockstep, Shape};
use crate::structured::{Region, Statement};
use crate::{Function, Op, Space, SubGroupOp, Value};

pub struct Uniformity {
    /// `None` for an undefined value, which may take any shape.
    shapes: SecondaryMap<Value, Option<Shape>>,
    /// By the address of a loop's body.
    live_out: FxHashMap<usize, Vec<Value>>,
    repeats: FxHashMap<usize, Shape>,
}

impl Uniformity {
    /// `given` has the shapes of the function's parameters and work-item queries. It may also limit that of a load,
    /// which is otherwise as uniform as its address.
    pub fn of(function: &Function, body: &Region, lockstep: Lockstep, given: &dyn Fn(Value) -> Shape) -> Self {
        let mut solver = Solver {
            function,
            lockstep,
            given,
            result: Self {
                shapes: SecondaryMap::new(),
                live_out: Escapes::of(function, body),
                repeats: FxHashMap::default(),
            },
            escaped: SecondaryMap::new(),
            changed: true,
        };
        for (value, inst) in function.values.iter() {
            if let Op::Const(bits) = inst.op {
                solver.result.shapes[value] = Some(Shape::constant(bits as u32));
            }
        }
        for &param in &function.blocks[Function::ENTRY].params {
            solver.result.shapes[param] = Some(given(param));
        }
        while std::mem::take(&mut solver.changed) {
            solver.escaped.clear();
            solver.region(body);
        }
        solver.result
    }

    /// The shape where the value is defined. After a divergent loop, its [`live_out`](Self::live_out) vary.
    pub fn shape(&self, value: Value) -> Shape {
        self.shapes[value].unwrap_or(Shape::constant(0))
    }

    /// The shape of the condition on which the loop with this body goes round again.
    pub fn repeat(&self, body: &Region) -> Shape {
        self.repeats.get(&address_of(body)).copied().unwrap_or(Shape::VARYING)
    }

    /// The values of the loop with this body that are read after it.
    pub fn live_out(&self, body: &Region) -> &[Value] {
        self.live_out.get(&address_of(body)).map_or(&[], Vec::as_slice)
    }
}

fn address_of(body: &Region) -> usize {
    std::ptr::from_ref(body).addr()
}

struct Solver<'a> {
    function: &'a Function,
    lockstep: Lockstep,
    given: &'a dyn Fn(Value) -> Shape,
    result: Uniformity,
    /// Values of divergent loops that have ended.
    escaped: SecondaryMap<Value, bool>,
    changed: bool,
}

impl Solver<'_> {
    fn read(&self, value: Value) -> Shape {
        if self.escaped[value] { Shape::VARYING } else { self.result.shape(value) }
    }

    fn is_undefined(&self, value: Value) -> bool {
        self.function.values[value].op == Op::Undef
    }

    fn lower(&mut self, value: Value, shape: Shape) {
        let old = self.result.shapes[value];
        let new = Some(old.map_or(shape, |old| old.meet(shape)));
        self.changed |= old.is_some() && old != new;
        self.result.shapes[value] = new;
    }

    /// Lets `source` flow into `target` on an edge that the whole group takes together, or not.
    fn flow(&mut self, target: Value, source: Value, per_group: bool) {
        if !self.is_undefined(source) {
            let shape = self.read(source);
            self.lower(target, Shape { per_group: shape.per_group && per_group, ..shape });
        }
    }

    fn region(&mut self, region: &Region) {
        for statement in &region.statements {
            match statement {
                Statement::Inst(value) => self.lower(*value, self.inst(*value)),
                Statement::If { condition, then, otherwise, results } => {
                    self.region(then);
                    self.region(otherwise);
                    let condition = self.read(*condition);
                    for ((&result, &a), &b) in results.iter().zip(&then.results).zip(&otherwise.results) {
                        if condition.is_uniform() || self.is_undefined(a) || self.is_undefined(b) {
                            self.flow(result, a, condition.per_group);
                            self.flow(result, b, condition.per_group);
                        } else {
                            self.lower(result, Shape::VARYING);
                        }
                    }
                }
                Statement::Loop { params, initial, body, repeat, .. } => {
                    for (&param, &value) in params.iter().zip(initial) {
                        // An undefined start must not leave the parameter without a shape for the body to read.
                        self.lower(param, self.read(value));
                    }
                    self.region(body);
                    let repeat = self.read(*repeat);
                    self.result.repeats.insert(address_of(body), repeat);
                    for (&param, &value) in params.iter().zip(&body.results) {
                        self.flow(param, value, repeat.per_group);
                    }
                    if !repeat.is_uniform() {
                        for &value in self.result.live_out(body) {
                            self.escaped[value] = true;
                        }
                    }
                }
            }
        }
    }

    fn inst(&self, value: Value) -> Shape {
        let inst = &self.function.values[value];
        let args: SmallVec<[Shape; 4]> = inst.args.iter().map(|&arg| self.read(arg)).collect();
        match inst.op {
            Op::Query(..) | Op::GlobalAddr(_) | Op::SlotAddr(_) => (self.given)(value),
            Op::Load { .. } if self.function.type_of(inst.args[0]).space() != Some(Space::Private) => {
                Shape::function_of([args[0], (self.given)(value)])
            }
            Op::SubGroup(SubGroupOp::Ballot | SubGroupOp::Any) => Shape { lane_step: Some(0), ..Shape::VARYING },
            Op::SubGroup(SubGroupOp::Shuffle) if args[1].lane_step == Some(0) => {
                Shape { lane_step: Some(0), ..Shape::VARYING }
            }
            op if op.is_pure() && op.callee().is_none() => Shape::of_pure(self.function, value, &args, self.lockstep),
            _ => Shape::VARYING,
        }
    }
}

/// Finds the values that each loop hands to later code.
struct Escapes<'a> {
    function: &'a Function,
    /// Each loop's body, its parent, and whether the walk is inside it.
    loops: Vec<(usize, Option<usize>, bool)>,
    current: Option<usize>,
    /// The innermost loop that a value is not yet known to leave.
    home: SecondaryMap<Value, Option<usize>>,
    live_out: FxHashMap<usize, Vec<Value>>,
}

impl<'a> Escapes<'a> {
    fn of(function: &'a Function, body: &Region) -> FxHashMap<usize, Vec<Value>> {
        let mut walk = Self {
            function,
            loops: Vec::new(),
            current: None,
            home: SecondaryMap::new(),
            live_out: FxHashMap::default(),
        };
        walk.region(body);
        walk.live_out
    }

    fn define(&mut self, values: &[Value]) {
        for &value in values {
            self.home[value] = self.current;
        }
    }

    fn read(&mut self, values: &[Value]) {
        for &value in values {
            while let Some((body, parent, false)) = self.home[value].map(|index| self.loops[index]) {
                self.live_out.entry(body).or_default().push(value);
                self.home[value] = parent;
            }
        }
    }

    fn region(&mut self, region: &Region) {
        for statement in &region.statements {
            match statement {
                Statement::Inst(value) => {
                    self.read(&self.function.values[*value].args);
                    self.define(&[*value]);
                }
                Statement::If { condition, then, otherwise, results } => {
                    self.read(&[*condition]);
                    self.region(then);
                    self.region(otherwise);
                    self.define(results);
                }
                Statement::Loop { params, initial, body, repeat, .. } => {
                    self.read(initial);
                    let (index, parent) = (self.loops.len(), self.current);
                    self.loops.push((address_of(body), parent, true));
                    self.current = Some(index);
                    self.define(params);
                    self.region(body);
                    self.read(&[*repeat]);
                    self.loops[index].2 = false;
                    self.current = parent;
                }
            }
        }
        self.read(&region.results);
    }
}
