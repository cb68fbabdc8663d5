//! A rough time for machine IR, to choose between tilings before registers are allocated.

use quadrille_regalloc::mir::{self, Op, Terminator};

/// How often a loop is taken to go round.
const TRIPS: f64 = 8.0;
const BRANCH_SLOTS: f64 = 3.0;
/// What a block waits for its loads, however many there are.
const LOAD_SLOTS: f64 = 24.0;
const BARRIER_SLOTS: f64 = 30.0;
/// The share of a DMA's fixed cost that falls on a QPU while all use the engine.
const DMA_SLOTS: f64 = 60.0;

#[derive(Clone, Copy, Default)]
pub struct Estimate {
    /// The instructions of one tile, weighted by how often they run.
    pub work: f64,
    /// Slots in which more batches would have had something to do.
    pub latency: f64,
    /// The instructions that should stay in the cache.
    pub size: usize,
    pub has_calls: bool,
}

pub fn estimate(program: &mir::Program) -> Estimate {
    let mut functions: Vec<Estimate> = Vec::new();
    let mut is_hot = vec![false; program.functions.len()];
    for function in program.functions.values() {
        let mut total = Estimate::default();
        for block in function.blocks.values().filter(|block| !block.cold) {
            let mut own = Estimate { work: block.insts.len() as f64, ..Estimate::default() };
            let mut loads = false;
            for inst in &block.insts {
                match inst.op {
                    Op::TmuLoad(_) | Op::UniformSeek(_) => loads = true,
                    Op::UniformRead => own.work -= 1.0,
                    Op::Select { ref condition, .. } => own.work += condition.tests.len() as f64 / 2.0,
                    Op::DmaStore { .. } | Op::DmaLoad { .. } => own.latency += DMA_SLOTS,
                    Op::CallRoutine(_) => own.latency += BARRIER_SLOTS,
                    Op::Call { callee, .. } => {
                        let index = callee.as_u32() as usize;
                        own.work += functions[index].work + functions[index].latency;
                        total.size +=
                            if std::mem::replace(&mut is_hot[index], true) { 0 } else { functions[index].size };
                        total.has_calls = true;
                    }
                    _ => {}
                }
            }
            own.latency += if loads { LOAD_SLOTS } else { 0.0 };
            own.latency += if matches!(block.terminator, Terminator::Branch { .. }) { BRANCH_SLOTS } else { 0.0 };
            let weight = TRIPS.powi(block.loop_depth.min(6) as i32);
            total.work += weight * own.work;
            total.latency += weight * own.latency;
            total.size += block.insts.iter().filter(|inst| inst.op != Op::UniformRead).count();
        }
        functions.push(total);
    }
    functions.pop().unwrap_or_default()
}
