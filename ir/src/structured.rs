//! A function as a tree of `if`s and loops, for targets that run work-items in step or print source.

use crate::{Block, Value};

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
