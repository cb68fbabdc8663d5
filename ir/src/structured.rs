//! A function as a tree of `if`s and loops, for targets that run work-items in step or print source.
//!
//! [`structurize`] first gives every cycle one header (`loops`), then places each block once, as soon as all the
//! edges to it have been placed (`tree`). No code is duplicated, so work-items that reach a block in the same round
//! of its loops reach it together.

mod graph;
mod loops;
#[cfg(test)]
mod tests;
mod tree;
mod waits;

use crate::{Block, Function, Value};

/// Turns a defined function's blocks into a tree, whose results are the return value.
///
/// Existing values keep their numbers and meaning, but an operand may be replaced by a new value that carries it
/// out of an `if`. From then on the tree is the function's body, and its blocks are stale. The entry block's
/// parameters are visible throughout.
pub fn structurize(function: &mut Function) -> Region {
    structurize_with_waits(function, &[])
}

/// [`structurize`], such that a work-item that takes one of the [`Waits::edges`](crate::analysis::Waits::edges) goes
/// on only after every other has come to such an edge, a barrier or the end.
pub fn structurize_with_waits(function: &mut Function, edges: &[(Block, usize)]) -> Region {
    let mut graph = graph::Graph::new(function);
    waits::widen(&mut graph, function, edges);
    loops::find(&mut graph, function);
    tree::build(&graph, function)
}

/// Statements in order, then the values that they hand to the enclosing statement.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Region {
    pub statements: Vec<Statement>,
    pub results: Vec<Value>,
}

/// Control enters at the top and leaves at the bottom: there is no break, continue or early return.
#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Inst(Value),
    /// Binds `results` to those of the arm that ran. Nothing else from an arm is visible after it.
    If {
        condition: Value,
        then: Region,
        otherwise: Region,
        results: Vec<Value>,
    },
    /// Runs `body` with `params` bound to `initial`, then again with them bound to the body's results while
    /// `repeat` holds. `params` and the values at the top level of the body stay visible after the loop, as they
    /// were in the work-item's last round. `header` is the natural loop's header, if this was one.
    Loop {
        params: Vec<Value>,
        initial: Vec<Value>,
        body: Region,
        repeat: Value,
        header: Option<Block>,
    },
}

impl Region {
    /// Calls `visit` on every statement in program order, each before those inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Statement)) {
        for statement in &self.statements {
            visit(statement);
            match statement {
                Statement::Inst(_) => {}
                Statement::If { then, otherwise, .. } => {
                    then.walk(visit);
                    otherwise.walk(visit);
                }
                Statement::Loop { body, .. } => body.walk(visit),
            }
        }
    }
}

impl Statement {
    /// Calls `visit` on each value that the statement defines and that is visible after it.
    pub fn visit_visible(&self, visit: &mut dyn FnMut(Value)) {
        match self {
            Self::Inst(value) => visit(*value),
            Self::If { results, .. } => results.iter().copied().for_each(visit),
            Self::Loop { params, body, .. } => {
                params.iter().for_each(|&param| visit(param));
                body.statements.iter().for_each(|statement| statement.visit_visible(visit));
            }
        }
    }
}
