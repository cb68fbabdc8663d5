//! What the QPU targets share: from a kernel's IR to code, and from code to a launch.
//!
//! `docs/internals/qpu-backend.md` describes the design.

pub(crate) mod estimate;
mod gpu;
pub(crate) mod kernel;
pub(crate) mod launch;
pub mod object;
pub(crate) mod search;
mod twin;

use quadrille_ir::opt::Tuning;
use quadrille_ir::{FuncId, LaunchFacts, Module, SUB_GROUP_SIZE};
use quadrille_lanes::Analysed;
use quadrille_qpu_asm::Quirks;

use crate::pipeline::{self, BuildError, Lowering};
use crate::{v3d, vc4};
pub use gpu::Gpu;
pub use kernel::{Cause, Kernel, Origin};
pub use launch::{Arg, Fault, Launch, LaunchError, STRAY_LOAD, Step, Workspace};
pub use quadrille_lanes::MAX_GROUP_SIZE;
pub use quadrille_lanes::abi::{BUFFER_ALIGNMENT, LOAD_MARGIN};
pub use twin::TwinSource;

const TUNING: Tuning = Tuning { regroups: true, has_arena: true, ..pipeline::QPU_TUNING };

/// The defaults give the best code. The rest is for testing the compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    pub gpu: Gpu,
    /// Runs every verifier and checker.
    pub verify: bool,
    /// How many registers may hold values.
    pub register_limit: Option<u8>,
    /// Work-items a batch: 16, or on a VideoCore IV 8.
    pub lanes: Option<u32>,
    /// Batches in flight on a QPU: a power of two up to 16. The nearest that suits the kernel is taken.
    pub batches: Option<u32>,
    /// The most slots, counted pessimistically, that a launch runs for before it yields. V3D takes twice as many.
    pub fuel: u32,
    /// Shows each mask to the emulator's profiler, for about one instruction a batch and `if` or loop.
    pub shows_masks: bool,
    /// The assumptions about the chip to do without.
    pub quirks: Quirks,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            gpu: Gpu::Vc4,
            verify: false,
            register_limit: None,
            lanes: None,
            batches: None,
            fuel: vc4::DEFAULT_FUEL,
            shows_masks: false,
            quirks: Quirks::empty(),
        }
    }
}

/// Generates code that is right for every launch that fits `facts`.
pub fn compile(module: &Module, kernel: FuncId, facts: &LaunchFacts, options: &Options) -> Result<Kernel, BuildError> {
    pipeline::guarded(|| generate(analyse(module, kernel, facts, TUNING, options)?, options, false))
}

fn generate(source: Analysed, options: &Options, checks_loads: bool) -> Result<Kernel, BuildError> {
    let options = &Options { lanes: source.has_collectives.then_some(SUB_GROUP_SIZE).or(options.lanes), ..*options };
    match options.gpu {
        Gpu::Vc4 => vc4::search::generate(source, options, checks_loads),
        Gpu::V3d(chip) => v3d::search::generate(source, chip, options, checks_loads),
    }
}

fn analyse(
    module: &Module,
    kernel: FuncId,
    facts: &LaunchFacts,
    tuning: Tuning,
    options: &Options,
) -> Result<Analysed, BuildError> {
    let verify = options.verify;
    // In two dimensions the instruction cache is better spent on batches, which share loads, than on unrolling.
    let has_rows = facts.global_size[1].is_some_and(|rows| rows > 1);
    let tuning = Tuning { rounding: if has_rows { 2 * tuning.rounding } else { tuning.rounding }, ..tuning };
    // Later chips can store through their caches.
    let tuning = Tuning { has_arena: tuning.has_arena && matches!(options.gpu, Gpu::Vc4), ..tuning };
    let (float_env, supports) = (options.gpu.float_env(), options.gpu.supports());
    let lowering = Lowering { float_env, tuning, supports, split_elements: true, scalarize: true, verify };
    let prepared = pipeline::prepare(module, kernel, facts, &lowering)?;
    Ok(Analysed::new(prepared.module, prepared.kernel, prepared.split, prepared.facts)?)
}

impl From<quadrille_lanes::Error> for BuildError {
    fn from(error: quadrille_lanes::Error) -> Self {
        Self::new(error)
    }
}
