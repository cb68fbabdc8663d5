//! Loop parameters that change by addition.

use smallvec::SmallVec;

use crate::{BinaryOp, Function, Op, Value};

/// A value that a round adds to a loop parameter, or subtracts from it.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub amount: Value,
    pub is_subtracted: bool,
}

/// The longest chain of additions that is followed.
const CHAIN: usize = 16;

/// The steps that lead from `param` to `next`, if nothing else does.
pub(crate) fn steps(function: &Function, param: Value, mut next: Value) -> Option<SmallVec<[Step; 2]>> {
    let mut steps = SmallVec::new();
    while next != param {
        let inst = &function.values[next];
        let (from, amount, is_subtracted) = match (inst.op, &inst.args[..]) {
            _ if steps.len() == CHAIN => return None,
            (Op::Binary(BinaryOp::Add), &[a, b]) if b == param => (b, a, false),
            (Op::Binary(BinaryOp::Add) | Op::PtrAdd, &[a, b]) => (a, b, false),
            (Op::Binary(BinaryOp::Sub), &[a, b]) => (a, b, true),
            _ => return None,
        };
        steps.push(Step { amount, is_subtracted });
        next = from;
    }
    Some(steps)
}
