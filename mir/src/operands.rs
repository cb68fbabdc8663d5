//! Walks over what operations read.

use smallvec::SmallVec;

use crate::{Block, ChipOp, Condition, Op, Operand, Terminator};

pub type Operands<T> = SmallVec<[T; 6]>;

impl Condition {
    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.tests.iter().flat_map(|test| &test.inputs)
    }

    pub fn operands_mut(&mut self) -> impl Iterator<Item = &mut Operand> {
        self.tests.iter_mut().flat_map(|test| &mut test.inputs)
    }
}

/// Visits the operands of an `Op`, by shared or by mutable reference.
macro_rules! visit {
    ($op:expr, $operands:ident, $visit:expr) => {
        match $op {
            Op::Alu(_, [a, b]) | Op::Rotate { value: a, by: b } => {
                $visit(a);
                $visit(b);
            }
            Op::Select { condition, if_true, if_false } => {
                condition.$operands().for_each(&mut $visit);
                $visit(if_true);
                $visit(if_false);
            }
            Op::Sfu(_, only) | Op::Broadcast(only) | Op::Show(only) => $visit(only),
            Op::Call { args, .. } => IntoIterator::into_iter(args).for_each($visit),
            Op::Chip(own) => own.$operands().into_iter().for_each($visit),
        }
    };
}

impl<C: ChipOp> Op<C> {
    #[inline]
    pub fn for_each_operand(&self, mut visit: impl FnMut(Operand)) {
        let mut visit = |operand: &Operand| visit(*operand);
        visit!(self, operands, visit);
    }

    pub fn operands(&self) -> impl Iterator<Item = Operand> + '_ {
        let mut all = Operands::new();
        self.for_each_operand(|operand| all.push(operand));
        all.into_iter()
    }

    pub fn map_operands(&mut self, mut map: impl FnMut(Operand) -> Operand) {
        let mut apply = |operand: &mut Operand| *operand = map(*operand);
        visit!(self, operands_mut, apply);
    }

    /// Whether it must run even if its results are unused.
    pub fn has_effect(&self) -> bool {
        match self {
            Op::Show(_) | Op::Call { .. } => true,
            Op::Chip(own) => own.has_effect(),
            _ => false,
        }
    }
}

impl Terminator {
    pub fn operands(&self) -> impl Iterator<Item = Operand> + '_ {
        let (values, condition) = match self {
            Terminator::Jump { args: values, .. } | Terminator::Return(values) => (&values[..], None),
            Terminator::Branch { condition, .. } => (&[][..], Some(condition)),
        };
        values.iter().chain(condition.into_iter().flat_map(Condition::operands)).copied()
    }

    pub fn map_operands(&mut self, mut map: impl FnMut(Operand) -> Operand) {
        let apply = |operand: &mut Operand| *operand = map(*operand);
        match self {
            Terminator::Jump { args: values, .. } | Terminator::Return(values) => values.iter_mut().for_each(apply),
            Terminator::Branch { condition, .. } => condition.operands_mut().for_each(apply),
        }
    }

    pub fn targets(&self) -> &[Block] {
        match self {
            Terminator::Jump { target, .. } => std::slice::from_ref(target),
            Terminator::Branch { targets, .. } => targets,
            Terminator::Return(_) => &[],
        }
    }
}
