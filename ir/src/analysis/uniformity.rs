//! Which values, and so which branches, are the same for work-items that run in step.
//!
//! The facts are about a machine that runs both arms of a divergent `if` in all lanes and blends the results, and
//! that goes round a divergent loop until its last lane leaves. So a counter stays uniform inside such a loop, and
//! varies only for those who read it afterwards.

use super::{Lockstep, Model, Shape, Variation};
use crate::structured::Region;
use crate::{Function, Op, Space, SubGroupOp, Value};

pub struct Uniformity(Variation<Shape>);

impl Uniformity {
    /// `given` has the shapes of the function's parameters and work-item queries. It may also limit that of a load,
    /// which is otherwise as uniform as its address.
    pub fn of(function: &Function, body: &Region, lockstep: Lockstep, given: &dyn Fn(Value) -> Shape) -> Self {
        Self(Variation::solve(function, body, &Lanes { lockstep, given }))
    }

    /// The shape where the value is defined. After a divergent loop, its [`live_out`](Self::live_out) vary.
    pub fn shape(&self, value: Value) -> Shape {
        self.0.where_defined(value)
    }

    /// The shape of the condition on which the loop with this body goes round again.
    pub fn repeat(&self, body: &Region) -> Shape {
        self.0.repeat(body).unwrap_or(Shape::VARYING)
    }

    /// The values of the loop with this body that are read after it.
    pub fn live_out(&self, body: &Region) -> &[Value] {
        self.0.escapes().live_out(body)
    }
}

struct Lanes<'a> {
    lockstep: Lockstep,
    given: &'a dyn Fn(Value) -> Shape,
}

/// A shape on an edge that the whole group takes together only if it agrees on `condition`.
fn under(shape: Shape, condition: Shape) -> Shape {
    Shape { per_group: shape.per_group && condition.per_group, ..shape }
}

impl Model for Lanes<'_> {
    type Fact = Shape;

    fn meet(a: Shape, b: Shape) -> Shape {
        a.meet(b)
    }

    fn of_constant(bits: u64) -> Shape {
        Shape::constant(bits as u32)
    }

    fn of_param(&self, param: Value) -> Shape {
        (self.given)(param)
    }

    fn of_inst(&self, function: &Function, value: Value, args: &[Shape]) -> Shape {
        let inst = &function.values[value];
        match inst.op {
            Op::Query(..) | Op::GlobalAddr(_) | Op::SlotAddr(_) => (self.given)(value),
            Op::Load { .. } if function.type_of(inst.args[0]).space() != Some(Space::Private) => {
                Shape::function_of([args[0], (self.given)(value)])
            }
            Op::SubGroup(SubGroupOp::Ballot | SubGroupOp::Any) => Shape { lane_step: Some(0), ..Shape::VARYING },
            Op::SubGroup(SubGroupOp::Shuffle) if args[1].lane_step == Some(0) => {
                Shape { lane_step: Some(0), ..Shape::VARYING }
            }
            op if op.is_pure() && op.callee().is_none() => Shape::of_pure(function, value, args, self.lockstep),
            _ => Shape::VARYING,
        }
    }

    fn through_choice(arm: Shape, condition: Shape, is_alone: bool) -> Shape {
        if condition.is_uniform() || is_alone { under(arm, condition) } else { Shape::VARYING }
    }

    fn through_back_edge(next: Shape, repeat: Shape) -> Shape {
        under(next, repeat)
    }

    fn after_loop(own: Shape, repeat: Shape) -> Shape {
        if repeat.is_uniform() { own } else { Shape::VARYING }
    }
}
