//! Which values differ between neighbouring work-items of a group, and by about how much.
//!
//! A thread runs one arm of an `if`, where the lanes of a QPU run both, so this is another model than `Uniformity`'s.

use bitflags::bitflags;
use cranelift_entity::SecondaryMap;
use quadrille_ir::analysis::{Model, Variation};
use quadrille_ir::eval::signed;
use quadrille_ir::structured::{Region, Statement};
use quadrille_ir::{BinaryOp, Cast, Function, Inst, Op, Query, Value};

bitflags! {
    #[derive(Clone, Copy, Default, PartialEq)]
    pub struct Varies: u8 {
        const X = 1;
        const Y = 2;
        /// It depends on something that differs and was read from memory, so neighbours agree only by chance.
        const BY_DATA = 4;
    }
}

impl Varies {
    pub const AXES: [Self; 2] = [Self::X, Self::Y];
    pub const EVERY_WAY: Self = Self::X.union(Self::Y);
}

struct Threads;

impl Model for Threads {
    type Fact = Varies;

    fn meet(a: Varies, b: Varies) -> Varies {
        a | b
    }

    fn of_constant(_: u64) -> Varies {
        Varies::empty()
    }

    fn of_param(&self, _: Value) -> Varies {
        Varies::empty()
    }

    fn of_inst(&self, function: &Function, value: Value, args: &[Varies]) -> Varies {
        let inputs: Varies = args.iter().copied().collect();
        let own = match function.values[value].op {
            Op::Query(Query::GlobalId | Query::LocalId, axis @ (0 | 1)) => Varies::AXES[usize::from(axis)],
            Op::SlotAddr(_) => Varies::EVERY_WAY,
            Op::Atomic(_) | Op::Call(_) => Varies::all(),
            Op::Load { .. } if !inputs.is_empty() => Varies::BY_DATA,
            _ => Varies::empty(),
        };
        inputs | own
    }

    fn through_choice(arm: Varies, condition: Varies, _: bool) -> Varies {
        arm | condition
    }

    /// Work-items that may leave in different rounds run the loop one after another.
    fn through_back_edge(next: Varies, repeat: Varies) -> Varies {
        next | repeat
    }

    fn after_loop(own: Varies, repeat: Varies) -> Varies {
        own | repeat
    }
}

/// An instruction that does not vary along an axis may run once for the work-items that differ only there. That
/// holds for loads and stores too, since running in step is one of the orders that those work-items could have.
pub struct Variance {
    variation: Variation<Varies>,
    slopes: SecondaryMap<Value, [Option<i64>; 2]>,
}

impl Variance {
    pub fn new(function: &Function, tree: &Region) -> Self {
        let mut this = Self { variation: Variation::solve(function, tree, &Threads), slopes: SecondaryMap::new() };
        this.find_slopes(function, tree);
        this
    }

    pub fn of(&self, value: Value) -> Varies {
        self.variation.everywhere(value)
    }

    fn find_slopes(&mut self, function: &Function, region: &Region) {
        for statement in &region.statements {
            match statement {
                Statement::Inst(value) => {
                    self.slopes[*value] = [0, 1].map(|axis| self.derive(function, &function.values[*value], axis));
                }
                Statement::If { then, otherwise, results, .. } => {
                    self.find_slopes(function, then);
                    self.find_slopes(function, otherwise);
                    results.iter().zip(&then.results).for_each(|(&result, &from)| self.inherit(result, from));
                }
                Statement::Loop { params, initial, body, .. } => {
                    params.iter().zip(initial).for_each(|(&param, &from)| self.inherit(param, from));
                    self.find_slopes(function, body);
                }
            }
        }
    }

    fn inherit(&mut self, value: Value, from: Value) {
        self.slopes[value] = [0, 1].map(|axis| self.slope(from, axis).filter(|&slope| slope != 0));
    }

    /// A guess at what the value gains from one work-item to the next, if it gains evenly. It may decide only speed.
    pub fn slope(&self, value: Value, axis: usize) -> Option<i64> {
        if self.of(value).contains(Varies::AXES[axis]) { self.slopes[value][axis] } else { Some(0) }
    }

    fn derive(&self, function: &Function, inst: &Inst, axis: usize) -> Option<i64> {
        use BinaryOp::*;
        let slope = |operand: usize| self.slope(inst.args[operand], axis);
        let constant = || Some(signed(function.as_constant(inst.args[1])?, inst.ty.scalar.bits(64)));
        match inst.op {
            Op::Query(Query::GlobalId | Query::LocalId, _) => Some(1),
            Op::Cast(Cast::Truncate | Cast::ZeroExtend | Cast::SignExtend) => slope(0),
            Op::PtrAdd | Op::Binary(Add | Or) => slope(0)?.checked_add(slope(1)?),
            Op::Binary(Sub) => slope(0)?.checked_sub(slope(1)?),
            Op::Binary(Mul) => slope(0)?.checked_mul(constant()?),
            Op::Binary(Shl) => slope(0)?.checked_mul(1 << (constant()? & 31)),
            // A clamp or a wrap changes the slope only at the edges.
            Op::Binary(SMin | SMax | UMin | UMax) => Some(slope(0)?.max(slope(1)?)),
            Op::Select => Some(slope(1)?.max(slope(2)?)),
            Op::Binary(SRem | URem | And) if slope(1) == Some(0) => slope(0),
            Op::Binary(SDiv | UDiv | LShr | AShr) if slope(0)? <= 1 && slope(1) == Some(0) => Some(0),
            _ => None,
        }
    }
}
