//! Walks over what operations read.

use smallvec::SmallVec;

use super::{Block, Op, Operand, Terminator};

/// Lists the operands of an `Op`, by shared or by mutable reference.
macro_rules! op_operands {
    ($op:expr, $iter:ident) => {{
        let mut all = SmallVec::<[_; 6]>::new();
        match $op {
            Op::Alu(_, inputs) => all.extend(inputs),
            Op::Select { condition, if_true, if_false } => {
                all.extend(condition.tests.$iter().flat_map(|super::Test { inputs, .. }| inputs));
                all.extend([if_true, if_false]);
            }
            Op::Sfu(_, only)
            | Op::Broadcast(only)
            | Op::TmuLoad(only)
            | Op::UniformSeek(only)
            | Op::Show(only)
            | Op::VpmRead { setup: only }
            | Op::CallRoutine(only) => all.push(only),
            Op::Rotate { value, by } => all.extend([value, by]),
            Op::VpmWrite { setup, values } => all.extend([setup].into_iter().chain(values)),
            Op::DmaStore { setup, stride, address } => all.extend([setup, stride, address]),
            Op::DmaLoad { setup, pitch, address } => all.extend([setup, address].into_iter().chain(pitch)),
            Op::Call { args, .. } => all.extend(args),
            Op::UniformRead | Op::DmaStoreWait | Op::DmaLoadWait | Op::MutexAcquire | Op::MutexRelease => {}
        }
        all.into_iter()
    }};
}

impl Op {
    pub fn operands(&self) -> impl Iterator<Item = Operand> + '_ {
        op_operands!(self, iter).map(|operand: &Operand| *operand)
    }

    pub fn map_operands(&mut self, mut map: impl FnMut(Operand) -> Operand) {
        op_operands!(self, iter_mut).for_each(|operand: &mut Operand| *operand = map(*operand));
    }

    /// Whether it must run even if its results are unused.
    pub fn has_effect(&self) -> bool {
        use Op::{Alu, Broadcast, Rotate, Select, Sfu, TmuLoad};
        !matches!(self, Alu(..) | Select { .. } | Sfu(..) | Rotate { .. } | Broadcast(_) | TmuLoad(_))
    }
}

impl Terminator {
    pub fn operands(&self) -> impl Iterator<Item = Operand> + '_ {
        let (values, tests) = match self {
            Terminator::Jump { args: values, .. } | Terminator::Return(values) => (&values[..], &[][..]),
            Terminator::Branch { condition, .. } => (&[][..], &condition.tests[..]),
        };
        values.iter().copied().chain(tests.iter().flat_map(|test| test.inputs))
    }

    pub fn map_operands(&mut self, mut map: impl FnMut(Operand) -> Operand) {
        let mut apply = |operand: &mut Operand| *operand = map(*operand);
        match self {
            Terminator::Jump { args: values, .. } | Terminator::Return(values) => values.iter_mut().for_each(apply),
            Terminator::Branch { condition, .. } => {
                condition.tests.iter_mut().flat_map(|test| &mut test.inputs).for_each(&mut apply);
            }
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
