//! Fits a kernel to the GPU once its launch is known.
//!
//! Work-items need not be threads. A thread can run a small tile of them in step (`coarsen`), which shares their
//! common work and lets the optimizer merge their accesses. A kernel that never looks at its group can have blocks
//! of any shape (`plan`). Counters that many work-items add to are kept in shared memory first (`privatize`).

mod coarsen;
mod counting;
mod plan;
mod privatize;
mod variance;

use quadrille_ir::opt::{Tuning, uses_group};
use quadrille_ir::structured::structurize;
use quadrille_ir::{Builder, Flags, FuncId, Function, Inst, LaunchFacts, Module, NdRange, Op, Space, Type};

use super::Gpu;
use super::block::shared_bytes;
use super::memory::WIDEST_ACCESS;
use crate::pipeline::{BuildError, Lowering, Prepared};
use crate::text::{self, Options};

/// The size up to which a loop's body is repeated. Tiles make bodies larger.
const TILE_UNROLL: u32 = 256;

/// The range that these facts allow, if there is just one.
pub fn known_range(facts: &LaunchFacts) -> Option<NdRange> {
    fn all<T: Copy>([x, y, z]: [Option<T>; 3]) -> Option<[T; 3]> {
        Some([x?, y?, z?])
    }
    let (global, local, offset) = (all(facts.global_size)?, all(facts.local_size)?, all(facts.offset)?);
    Some(NdRange { dimensions: facts.dimensions?, global, local, offset })
}

/// The optimised kernel. Its facts describe the threads that run it.
pub fn tune(
    module: &Module,
    kernel: FuncId,
    facts: &LaunchFacts,
    gpu: &Gpu,
    options: &Options,
) -> Result<Prepared, BuildError> {
    let lowering = &super::lowering(options);
    // The work-items of a sub-group must stay the threads of half a warp.
    let has_collectives = text::functions_with(module, kernel, &|op| matches!(op, Op::SubGroup(_))).contains(kernel);
    if known_range(facts).is_none() || has_collectives {
        return text::prepare(module, kernel, facts, lowering);
    }
    // Unrolling and merging wait until the tile is chosen.
    let plain = Tuning { partial_unroll: 0, merged_load_bytes: 0, merged_store_bytes: 0, ..lowering.tuning };
    let first = Lowering { tuning: plain, split_elements: true, ..*lowering };
    let Prepared { mut module, kernel, mut facts, .. } = text::prepare(module, kernel, facts, &first)?;
    if let Some(range) = known_range(&facts).filter(|_| !callees_see_launch(&module, kernel)) {
        reshape(&mut module, kernel, &mut facts, &range, gpu);
    }
    for global in module.globals.values_mut() {
        global.align = global.align.max(WIDEST_ACCESS as u16);
    }
    module.functions.values_mut().for_each(split_unaligned_vectors);
    // With too few threads to hide latency, each must have more loads in flight.
    let threads = facts.global_size.into_iter().flatten().fold(1, u64::saturating_mul);
    let boost = if threads < plan::FEWEST_RESIDENT / 2 * u64::from(gpu.multiprocessors) { 4 } else { 1 };
    let unroll_factor = lowering.tuning.unroll_factor * boost;
    let tuning = Tuning { partial_unroll: TILE_UNROLL * boost, unroll_factor, ..lowering.tuning };
    counting::unroll(&mut module.functions[kernel], unroll_factor);
    let mut prepared = text::prepare(&module, kernel, &facts, &Lowering { tuning, ..*lowering })?;
    counting::postpone(&mut prepared.module, prepared.kernel, &prepared.facts);
    Ok(prepared)
}

/// `vload` and `vstore` promise little alignment. Apart, their elements merge as far as the launch's facts allow.
fn split_unaligned_vectors(function: &mut Function) {
    for block in function.reachable_blocks() {
        let body = std::mem::take(&mut function.blocks[block].body);
        let mut builder = Builder::new(function, block);
        for value in body {
            let Inst { op, ty, flags, args, .. } = builder.function.values[value].clone();
            let (ty, align) = match op {
                Op::Load { align } => (ty, align),
                Op::Store { align } => (builder.function.type_of(args[1]), align),
                _ => (Type::VOID, 0),
            };
            let size = ty.element().bytes(64);
            if !ty.is_vector() || u32::from(align) != size || flags.contains(Flags::VOLATILE) {
                builder.function.blocks[block].body.push(value);
                continue;
            }
            let mut loaded = Vec::new();
            for index in 0..ty.width {
                let offset = builder.constant(Type::I64, u64::from(size) * u64::from(index));
                let pointer = builder.ptr_add(args[0], offset);
                match args.get(1).map(|&vector| builder.extract(vector, index)) {
                    Some(element) => builder.store(pointer, element, align),
                    None => loaded.push(builder.load(ty.element(), pointer, align)),
                }
            }
            if !loaded.is_empty() {
                builder.function.values[value] = Inst::new(Op::Build, ty, &loaded);
                builder.function.blocks[block].body.push(value);
            }
        }
    }
}

fn reshape(module: &mut Module, kernel: FuncId, facts: &mut LaunchFacts, range: &NdRange, gpu: &Gpu) {
    let counters = privatize::candidates(module, kernel, facts);
    let mut function = module.functions[kernel].clone();
    let tree = structurize(&mut function);
    let variance = variance::Variance::new(&function, &tree);
    let has_groups = function.params.iter().any(|ty| ty.space() == Some(Space::Local))
        || module.globals.values().any(|global| global.space == Space::Local)
        || module.functions.values().any(|it| it.live_values().any(|value| uses_group(&it.values[value])));
    let shared_bytes = shared_bytes(module, kernel, facts);
    let launch = plan::Launch { range, has_groups, shared_bytes, gpu, wants_large_blocks: !counters.is_empty() };
    let plan = plan::choose(&function, &tree, &variance, &launch);

    let threads: [u64; 3] = std::array::from_fn(|axis| range.global[axis] / u64::from(plan.tile[axis]));
    let padded = std::array::from_fn(|axis| threads[axis].next_multiple_of(plan.block[axis].into()));
    if plan.tile != [1; 3] || padded != threads {
        module.functions[kernel] = coarsen::run(&function, &tree, &variance, range, &plan);
        facts.offset = [Some(0); 3];
    }
    (facts.global_size, facts.local_size) = (padded.map(Some), plan.block.map(Some));
    if let Some(info) = &mut module.functions[kernel].kernel {
        info.required_local_size = None;
    }
    facts.dimensions = Some(3);
    let atomics = u64::from(plan.block.iter().chain(&plan.tile).product::<u32>()) * plan.atomics_per_item;
    privatize::run(module, kernel, &counters, plan.block, atomics);
}

/// Only the kernel itself is rewritten, so the functions that it calls must not depend on who runs them.
fn callees_see_launch(module: &Module, kernel: FuncId) -> bool {
    let sees_launch = |op| matches!(op, Op::Query(..) | Op::WorkDim | Op::Barrier(_) | Op::Fence(_) | Op::Atomic(_));
    text::functions_with(module, kernel, &sees_launch).iter().any(|id| id != kernel)
}
