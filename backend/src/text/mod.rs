//! What the two targets that write text share.

mod namer;

use cranelift_entity::{EntitySet, SecondaryMap};
pub(crate) use namer::Namer;
use quadrille_ir::link::{callees_first, extract};
use quadrille_ir::opt::Tuning;
use quadrille_ir::{FloatEnv, FuncId, Function, LaunchFacts, Module, Op, Value};

use crate::pipeline::{self, BuildError, Lowering, Prepared};

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Emits no fused multiply-add, and nothing that a driver may fuse. `fma` is then computed with integers.
    pub no_fma: bool,
    /// Verifies the IR between steps.
    pub verify: bool,
}

/// Appends a formatted line to a `String`.
macro_rules! line {
    ($text:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $text.push_str(&line);
        $text.push('\n');
    }};
}
pub(crate) use line;

impl Options {
    pub(crate) fn lowering(&self) -> Lowering {
        Lowering {
            float_env: FloatEnv::IEEE,
            tuning: Tuning::default(),
            supports: if self.no_fma { |op, _, _| op != Op::Fma } else { |_, _, _| true },
            split_elements: false,
            scalarize: true,
            verify: self.verify,
        }
    }
}

/// The optimised kernel, in a module that has nothing that it does not use.
pub(crate) fn prepare(
    module: &Module,
    kernel: FuncId,
    facts: &LaunchFacts,
    lowering: &Lowering,
) -> Result<Prepared, BuildError> {
    pipeline::prepare(module, kernel, facts, lowering).map(trim)
}

pub(crate) fn trim(prepared: Prepared) -> Prepared {
    Prepared { module: extract(&prepared.module, &[prepared.kernel]), kernel: FuncId::from_u32(0), ..prepared }
}

/// Each kernel of a module with its symbol.
pub(crate) fn name_kernels(module: &Module, namer: &mut Namer) -> Vec<(FuncId, String)> {
    let (ids, names): (Vec<_>, Vec<_>) = module.kernels().map(|(id, kernel)| (id, kernel.name.as_str())).unzip();
    ids.into_iter().zip(namer.name_all(&names)).collect()
}

/// The functions that a kernel reaches, each after those that it calls.
pub(crate) fn definition_order(module: &Module, kernel: FuncId) -> Vec<FuncId> {
    callees_first(module, [kernel]).expect("linking refuses recursion")
}

/// The functions that have such an operation, themselves or in a callee.
pub(crate) fn functions_with(module: &Module, kernel: FuncId, wanted: &dyn Fn(Op) -> bool) -> EntitySet<FuncId> {
    let mut found = EntitySet::new();
    for id in definition_order(module, kernel) {
        let function = &module.functions[id];
        let mut ops = function.live_values().map(|value| function.values[value].op);
        if ops.any(|op| wanted(op) || op.callee().is_some_and(|callee| found.contains(callee))) {
            found.insert(id);
        }
    }
    found
}

/// Removes the pure instructions that a rewrite has left unused. Returns how often each value is still read.
pub(crate) fn sweep(function: &mut Function) -> SecondaryMap<Value, u32> {
    let mut uses = SecondaryMap::new();
    let blocks = function.reachable_blocks();
    let effects = function.live_values().filter(|&value| !function.values[value].op.is_pure());
    let mut work: Vec<Value> = effects.flat_map(|value| function.values[value].args.iter().copied()).collect();
    work.extend(blocks.iter().flat_map(|&block| function.blocks[block].terminator.operands()));
    while let Some(value) = work.pop() {
        uses[value] += 1;
        if uses[value] == 1 && function.values[value].op.is_pure() {
            work.extend(&function.values[value].args);
        }
    }
    for block in blocks {
        function.blocks[block].body.retain(|&value| uses[value] > 0 || !function.values[value].op.is_pure());
    }
    uses
}

pub(crate) fn comma_separated(items: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

/// The items of an initialiser, several to an indented line.
pub(crate) fn table(items: &[String]) -> String {
    Vec::from_iter(items.chunks(8).map(|row| format!("    {}", row.join(", ")))).join(",\n")
}
