//! Checks the calls that exported functions can reach.

use cranelift_entity::SecondaryMap;

use super::Checker;
use crate::c::tree::FunctionId;

#[derive(Clone, Copy, Default, PartialEq)]
enum Visit {
    #[default]
    New,
    Open,
    Done,
}

impl Checker<'_> {
    /// Reports recursion, and calls to static functions that have no definition.
    pub fn check_calls(&mut self) {
        let functions = &self.program.functions;
        let mut visits = SecondaryMap::<FunctionId, Visit>::new();
        let calls = |id: FunctionId| functions[id].definition.iter().flat_map(|definition| &definition.calls);
        for (root, _) in functions.iter().filter(|(_, function)| function.is_exported) {
            if visits[root] != Visit::New {
                continue;
            }
            let mut path = vec![(root, calls(root))];
            while let Some((caller, remaining)) = path.last_mut() {
                let next = remaining.next();
                visits[*caller] = if next.is_some() { Visit::Open } else { Visit::Done };
                let Some(&(callee, at)) = next else {
                    path.pop();
                    continue;
                };
                let name = || self.names.text(functions[callee].name);
                match visits[callee] {
                    Visit::Open => {
                        _ = self.report.error(at, format!("recursion is not allowed: `{}` calls itself", name()))
                    }
                    Visit::New if functions[callee].is_static && functions[callee].definition.is_none() => {
                        self.report.error(at, format!("the static function `{}` is never defined", name()));
                    }
                    Visit::New => path.push((callee, calls(callee))),
                    Visit::Done => {}
                }
            }
        }
    }
}
