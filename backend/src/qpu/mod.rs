//! The QPU target: from a kernel's IR to code, and from code to a launch.
//!
//! `docs/qpu-backend.md` describes the design.

mod abi;
mod analysed;
mod emit;
mod estimate;
mod fuel;
mod kernel;
mod launch;
mod lower;
mod memory;
pub mod object;
mod plan;
mod search;
mod target;
mod twin;
mod ungroup;

use quadrille_ir::opt::Tuning;
use quadrille_ir::{FuncId, LaunchFacts, Module};
use quadrille_qpu_asm::Quirks;

use crate::pipeline::{self, BuildError, Lowering};
use analysed::Analysed;
pub use fuel::MAX_PIECE_SLOTS;
pub use kernel::{Cause, Kernel, Origin};
pub use launch::{Arg, Entry, Fault, Launch, LaunchError, Leg, Relay, STRAY_LOAD, Step, Workspace};
pub use plan::MAX_GROUP_SIZE;
pub use target::{FLOAT_ENV, supports};
pub use twin::TwinSource;

/// The alignment of every buffer and of the workspace.
pub const BUFFER_ALIGNMENT: u32 = 128;
/// How many bytes before and after a buffer a load may reach. One from further away is moved to that limit.
pub const LOAD_MARGIN: u32 = 64;

/// The defaults give the best code. The rest is for testing the compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// Runs every verifier and checker.
    pub verify: bool,
    /// How many registers of files A and B may hold values.
    pub register_limit: Option<u8>,
    /// Work-items a batch: 16 or 8.
    pub lanes: Option<u32>,
    /// Batches in flight on a QPU: a power of two up to 16. The nearest that suits the kernel is taken.
    pub batches: Option<u32>,
    /// The most slots, counted pessimistically, that a launch runs for before it yields.
    pub fuel: u32,
    /// Shows each mask to the emulator's profiler, for about one instruction a batch and `if` or loop.
    pub shows_masks: bool,
    /// The assumptions about the chip to do without.
    pub quirks: Quirks,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            verify: false,
            register_limit: None,
            lanes: None,
            batches: None,
            fuel: fuel::DEFAULT_FUEL,
            shows_masks: false,
            quirks: Quirks::empty(),
        }
    }
}

/// Generates code that is right for every launch that fits `facts`.
pub fn compile(module: &Module, kernel: FuncId, facts: &LaunchFacts, options: &Options) -> Result<Kernel, BuildError> {
    pipeline::guarded(|| {
        let (source, split) = analyse(module, kernel, facts, Tuning::SIMD, options)?;
        let generated = search::generate(&source, options, false)?;
        Ok(Kernel::new(source, generated, split))
    })
}

/// Also returns how many lanes share each work-item's vectors.
fn analyse(
    module: &Module,
    kernel: FuncId,
    facts: &LaunchFacts,
    tuning: Tuning,
    options: &Options,
) -> Result<(Analysed, u32), BuildError> {
    let verify = options.verify;
    // In two dimensions the instruction cache is better spent on batches, which share loads, than on unrolling.
    let has_rows = facts.global_size[1].is_some_and(|rows| rows > 1);
    let tuning = Tuning { rounding: if has_rows { 2 * tuning.rounding } else { tuning.rounding }, ..tuning };
    let lowering = Lowering { float_env: FLOAT_ENV, tuning, supports, split_elements: true, scalarize: true, verify };
    let prepared = match ungroup::without_groups(module, kernel) {
        Some((module, kernel)) => pipeline::prepare(&module, kernel, facts, &lowering)?,
        None => pipeline::prepare(module, kernel, facts, &lowering)?,
    };
    Ok((Analysed::new(prepared.module, prepared.kernel, prepared.facts)?, prepared.split))
}
