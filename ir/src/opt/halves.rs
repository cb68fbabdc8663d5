//! Keeps a pair of halves in one word from round to round of a loop, where the target computes on such words.

use super::edit::{Emit, Substitution, edge, edge_mut};
use crate::analysis::Flow;
use crate::{BinaryOp, Builder, Cast, Function, Op, Type, Value};

/// Whether two values are the lower and the upper half of one result of the target's.
fn is_pair(function: &Function, low: Value, high: Value) -> bool {
    let operands = |value: Value, op| Some(&function.values[value]).filter(|inst| inst.op == op).map(|inst| &inst.args);
    let found = || {
        let word = operands(low, Op::Cast(Cast::Truncate))?[0];
        let shift = operands(operands(high, Op::Cast(Cast::Truncate))?[0], Op::Binary(BinaryOp::LShr))?;
        let is_halves = matches!(function.values[word].op, Op::Binary(BinaryOp::HalfPair | BinaryOp::HalfMul));
        Some(is_halves && shift[0] == word && function.as_constant(shift[1]) == Some(16))
    };
    [low, high].map(|half| function.type_of(half)) == [Type::I16; 2] && found() == Some(true)
}

/// Makes one block parameter of two that are passed such a pair. Returns whether any were.
pub fn join_halves(function: &mut Function) -> bool {
    if !function.values.values().any(|inst| matches!(inst.op, Op::Binary(BinaryOp::HalfPair | BinaryOp::HalfMul))) {
        return false;
    }
    let (flow, mut substitution) = (Flow::new(function), Substitution::default());
    for &block in &flow.cfg.order()[1..] {
        let (edges, mut index) = (flow.edges_to(function, block), 0);
        while let Some(&[low, high]) = function.blocks[block].params[index..].first_chunk() {
            let passed = |function: &Function, from| [0, 1].map(|half| edge(function, from).args[index + half]);
            if edges.iter().map(|&from| passed(function, from)).any(|[low, high]| is_pair(function, low, high)) {
                for &from in &edges {
                    let halves = passed(function, from);
                    let mut builder = Builder::new(function, from.0);
                    let [lower, upper] = halves.map(|half| builder.resize(half, 32));
                    let upper = builder.with_constant(BinaryOp::Shl, upper, 16);
                    let word = builder.binary(BinaryOp::Or, lower, upper);
                    edge_mut(function, from).args.splice(index..index + 2, [word]);
                }
                let word = function.values.push(crate::Inst::new(Op::Param, Type::I32, &[]));
                function.blocks[block].params.splice(index..index + 2, [word]);
                let rest = std::mem::take(&mut function.blocks[block].body);
                let mut builder = Builder::new(function, block);
                let upper = builder.with_constant(BinaryOp::LShr, word, 16);
                substitution.insert(low, builder.resize(word, 16));
                substitution.insert(high, builder.resize(upper, 16));
                function.blocks[block].body.extend(rest);
            }
            index += 1;
        }
    }
    let changed = !substitution.is_empty();
    substitution.apply(function);
    changed
}
