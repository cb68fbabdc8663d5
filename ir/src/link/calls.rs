//! The call graph.

use cranelift_entity::SecondaryMap;

use super::{Problem, source_name};
use crate::{FuncId, Module, Position};

/// A call that closes a cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recursion {
    pub caller: FuncId,
    pub callee: FuncId,
    pub position: Position,
}

impl Recursion {
    pub fn problem(&self, module: &Module) -> Problem {
        let name = |function: FuncId| source_name(&module.functions[function].name);
        let mut message = format!("recursion is not allowed in OpenCL: '{}' calls itself", name(self.callee));
        if self.caller != self.callee {
            message += &format!(" through '{}'", name(self.caller));
        }
        Problem { place: module.describe(self.position), message }
    }
}

#[derive(Clone, Copy, Default)]
enum Visit {
    #[default]
    New,
    Open,
    Done,
}

/// `roots` and every function that they reach, each after those that it calls.
pub fn callees_first(module: &Module, roots: impl IntoIterator<Item = FuncId>) -> Result<Vec<FuncId>, Recursion> {
    let calls = |caller: FuncId| {
        let function = &module.functions[caller];
        let insts = function.live_values().map(|value| &function.values[value]);
        insts.filter_map(|inst| Some((inst.op.callee()?, inst.position)))
    };
    let mut order = Vec::new();
    let mut visits = SecondaryMap::new();
    let mut stack = Vec::new();
    for root in roots {
        if let Visit::New = visits[root] {
            visits[root] = Visit::Open;
            stack.push((root, calls(root)));
        }
        while let Some((caller, rest)) = stack.last_mut() {
            let caller = *caller;
            let Some((callee, position)) = rest.next() else {
                visits[caller] = Visit::Done;
                order.push(caller);
                stack.pop();
                continue;
            };
            match visits[callee] {
                Visit::New => {
                    visits[callee] = Visit::Open;
                    stack.push((callee, calls(callee)));
                }
                Visit::Open => return Err(Recursion { caller, callee, position }),
                Visit::Done => {}
            }
        }
    }
    Ok(order)
}
