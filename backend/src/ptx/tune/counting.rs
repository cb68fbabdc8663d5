//! Lets loads run ahead of atomics whose results are unused.
//!
//! The driver moves no load across an atomic. A loop that counts what it reads would wait for memory in every round.

use quadrille_ir::analysis::{Accesses, Cfg};
use quadrille_ir::{FuncId, Function, LaunchFacts, Module, Op, Unroll, Value};

use crate::ptx::memory::reads_constant_data;
use crate::text::sweep;

/// Each holds its operands in registers while it waits.
const MOST_POSTPONED: usize = 32;

/// Asks for such loops to be unrolled. The optimizer leaves loops with atomics alone otherwise.
pub fn unroll(function: &mut Function, factor: u32) {
    let (uses, cfg) = (sweep(function), Cfg::new(function));
    for &block in cfg.order().iter().filter(|&&block| cfg.predecessors(block).contains(&block)) {
        let body = &function.blocks[block].body;
        let effects =
            body.iter().map(|&value| (function.values[value].op, uses[value])).filter(|(op, _)| !op.is_pure());
        let (loads, others): (Vec<_>, Vec<_>) = effects.partition(|(op, _)| matches!(op, Op::Load { .. }));
        let counts = !others.is_empty() && others.iter().all(|effect| matches!(effect, (Op::Atomic(_), 0)));
        if counts && !loads.is_empty() && function.blocks[block].unroll == Unroll::Auto {
            function.blocks[block].unroll = Unroll::By(factor);
        }
    }
}

/// Moves such atomics past the loads of their block that read what nothing writes.
pub fn postpone(module: &mut Module, kernel: FuncId, facts: &LaunchFacts) {
    let function = &module.functions[kernel];
    if !function.live_values().any(|value| matches!(function.values[value].op, Op::Atomic(_))) {
        return;
    }
    let accesses = Accesses::new(module, kernel, facts);
    let function = &mut module.functions[kernel];
    let uses = sweep(function);
    for block in function.reachable_blocks() {
        let (mut body, mut postponed) = (Vec::<Value>::new(), Vec::new());
        for value in std::mem::take(&mut function.blocks[block].body) {
            let inst = &function.values[value];
            let is_load = matches!(inst.op, Op::Load { .. });
            if matches!(inst.op, Op::Atomic(_)) && uses[value] == 0 && postponed.len() < MOST_POSTPONED {
                postponed.push(value);
                continue;
            }
            if !(inst.op.is_pure() || is_load && reads_constant_data(&accesses, inst, accesses.get(kernel, value))) {
                body.append(&mut postponed);
            }
            body.push(value);
        }
        function.blocks[block].body = [body, postponed].concat();
    }
}
