//! Which values differ between neighbouring work-items of a group, and by about how much.
//!
//! The IR's `Uniformity` cannot say: its facts hold where both arms of an `if` run in every lane, and a thread runs one.

use bitflags::bitflags;
use cranelift_entity::SecondaryMap;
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

/// An instruction that does not vary along an axis may run once for the work-items that differ only there. That
/// holds for loads and stores too, since running in step is one of the orders that those work-items could have.
pub struct Variance {
    values: SecondaryMap<Value, Varies>,
    slopes: SecondaryMap<Value, [Option<i64>; 2]>,
    has_grown: bool,
}

impl Variance {
    pub fn new(function: &Function, tree: &Region) -> Self {
        let mut this = Self { values: SecondaryMap::new(), slopes: SecondaryMap::new(), has_grown: true };
        while std::mem::take(&mut this.has_grown) {
            tree.walk(&mut |statement| this.update(function, statement));
        }
        this.find_slopes(function, tree);
        this
    }

    pub fn of(&self, value: Value) -> Varies {
        self.values[value]
    }

    fn update(&mut self, function: &Function, statement: &Statement) {
        match statement {
            Statement::Inst(value) => {
                let inst = &function.values[*value];
                let inputs = inst.args.iter().fold(Varies::empty(), |all, &arg| all | self.of(arg));
                let own = match inst.op {
                    Op::Query(Query::GlobalId | Query::LocalId, axis @ (0 | 1)) => Varies::AXES[usize::from(axis)],
                    Op::SlotAddr(_) => Varies::EVERY_WAY,
                    Op::Atomic(_) | Op::Call(_) => Varies::all(),
                    Op::Load { .. } if !inputs.is_empty() => Varies::BY_DATA,
                    _ => Varies::empty(),
                };
                self.add(*value, inputs | own);
            }
            Statement::If { condition, then, otherwise, results } => {
                for ((&result, &a), &b) in results.iter().zip(&then.results).zip(&otherwise.results) {
                    self.add(result, self.of(*condition) | self.of(a) | self.of(b));
                }
            }
            Statement::Loop { params, initial, body, repeat, .. } => {
                for ((&param, &first), &next) in params.iter().zip(initial).zip(&body.results) {
                    self.add(param, self.of(first) | self.of(next));
                }
                // Work-items that leave in different rounds see different values afterwards.
                statement.visit_visible(&mut |value| self.add(value, self.of(*repeat)));
            }
        }
    }

    fn add(&mut self, value: Value, varies: Varies) {
        self.has_grown |= !self.values[value].contains(varies);
        self.values[value] |= varies;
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
