//! A kernel's twin: the same kernel, with each load that is not proven compared with the bounds of its own array.
//!
//! Most loads that the real code clamps stay in memory that the launch may read, and idle lanes are clamped alike, so
//! the emulator cannot tell that one was wrong. It can run the twin beside it. A QPU of the twin ends at its first
//! stray load and may leave its team waiting, so a twin is not for a board.

use quadrille_ir::opt::Tuning;
use quadrille_ir::{FuncId, Function, LaunchFacts, Module, Op, Space, link};

use super::{Kernel, Options, analyse, generate};
use crate::pipeline::{BuildError, guarded};

/// Without the passes that replace the loads of an array, whatever their index, by something else.
const KEEPS_LOADS: Tuning = Tuning { select_chain: 0, forwards_local_arrays: false, has_arena: false, ..super::TUNING };

/// What is needed to compile a twin.
pub struct TwinSource {
    module: Module,
    facts: LaunchFacts,
    options: Options,
    hides_loads: bool,
}

fn is_array_space(space: Option<Space>) -> bool {
    matches!(space, Some(Space::Private | Space::Local))
}

fn indexes_an_array(function: &Function) -> bool {
    function.values.values().any(|inst| {
        inst.op == Op::PtrAdd && is_array_space(inst.ty.space()) && function.as_constant(inst.args[1]).is_none()
    })
}

impl TwinSource {
    /// For `code`, which was compiled from the other arguments. `None` if it plainly needs no twin.
    pub fn of(code: &Kernel, module: &Module, kernel: FuncId, facts: &LaunchFacts, options: &Options) -> Option<Self> {
        let reached = link::callees_first(module, [kernel]).ok()?;
        let may_need = code.hides_loads || reached.iter().any(|&id| indexes_an_array(&module.functions[id]));
        let (lanes, batches) = code.lanes_and_batches();
        may_need.then(|| Self {
            module: link::extract(module, &[kernel]),
            facts: facts.clone(),
            options: Options {
                lanes: Some(lanes),
                batches: Some(batches),
                register_limit: None,
                shows_masks: false,
                ..*options
            },
            hides_loads: code.hides_loads,
        })
    }

    /// `None` if the twin could find nothing that the emulator does not.
    pub fn compile(&self) -> Result<Option<Kernel>, BuildError> {
        guarded(|| {
            let source = analyse(&self.module, FuncId::from_u32(0), &self.facts, KEEPS_LOADS, &self.options)?;
            let mut is_needed = self.hides_loads;
            // The loads that stand in for a tile may be held to their buffers.
            let may_have_tiles = source.local_bytes() != Some(0);
            source.for_each_inst(|id, value, inst| {
                is_needed |= matches!(inst.op, Op::Load { .. })
                    && (may_have_tiles || is_array_space(source.space_of(id, value)))
                    && !source.accesses.get(id, value).in_bounds;
            });
            is_needed.then(|| generate(source, &self.options, true)).transpose()
        })
    }
}
