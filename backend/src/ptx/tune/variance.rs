//! Which values differ between neighbouring work-items of a group.

use bitflags::bitflags;
use cranelift_entity::SecondaryMap;
use quadrille_ir::structured::{Region, Statement};
use quadrille_ir::{Function, Op, Query, Value};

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
    has_grown: bool,
}

impl Variance {
    pub fn new(function: &Function, tree: &Region) -> Self {
        let mut this = Self { values: SecondaryMap::new(), has_grown: true };
        while std::mem::take(&mut this.has_grown) {
            tree.walk(&mut |statement| this.update(function, statement));
        }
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
}
