mod analyses;
mod claims;
mod differential;
mod expressions;
mod files;
mod groups;
mod harness;
mod local_arrays;
mod passes;
mod programs;

use crate::interp::{self, Arg};
use crate::{FloatEnv, FuncId, LaunchFacts, Module, NdRange, Op};

/// The number of work-items, unless the facts say otherwise.
const ITEMS: u64 = 4;

/// Runs a kernel of two buffers and an integer, and returns the buffers.
fn launch(
    module: &Module,
    kernel: FuncId,
    facts: &LaunchFacts,
    inputs: &[Vec<u8>; 2],
    is_aliased: bool,
    scalar: u32,
) -> Result<[Vec<u8>; 2], interp::Error> {
    let mut buffers = inputs.clone();
    let ([first, second], scalar) = (buffers.each_mut().map(|buffer| Arg::buffer(buffer)), scalar.to_le_bytes());
    let global =
        [0, 1, 2].map(|dimension| facts.global_size[dimension].unwrap_or(if dimension == 0 { ITEMS } else { 1 }));
    let range =
        NdRange { dimensions: 3, global, local: facts.local_size.map(|size| size.unwrap_or(1)), offset: [0; 3] };
    interp::run(
        module,
        kernel,
        &range,
        &[first, if is_aliased { first } else { second }, Arg::Bytes(&scalar)],
        &FloatEnv::IEEE,
    )?;
    Ok(buffers)
}

/// Every vector is made by a load, a call or `Build`, or is an argument, and is used only in its own block.
fn assert_scalarized(module: &Module) {
    for function in module.functions.values() {
        for block in function.reachable_blocks() {
            let data = &function.blocks[block];
            let operands = data
                .body
                .iter()
                .flat_map(|&value| function.values[value].args.iter().copied())
                .chain(data.terminator.operands());
            for value in operands.filter(|&value| function.type_of(value).is_vector()) {
                let is_made_here = match function.values[value].op {
                    Op::Load { .. } | Op::Call(_) | Op::Build => data.body.contains(&value),
                    _ => block == crate::Function::ENTRY && data.params.contains(&value),
                };
                assert!(is_made_here, "{value} in {block} of\n{}", function.compacted());
            }
        }
    }
}
