//! A rough time for machine IR, to choose between tilings before registers are allocated.

use quadrille_regalloc::mir::{self, BlockData, Op, Terminator};

/// How often a loop is taken to go round.
const TRIPS: f64 = 8.0;
const BRANCH_SLOTS: f64 = 3.0;
/// What a block waits for its loads, however many there are.
const LOAD_SLOTS: f64 = 24.0;
/// A QPU's share of a TMU serves one gather in this time.
const GATHER_SLOTS: f64 = 8.0;
const VPM_READ_SLOTS: f64 = 4.0;
const BARRIER_SLOTS: f64 = 40.0;
const DMA_SLOTS: f64 = 10.0;
/// What a vector adds to a DMA.
const ROW_SLOTS: f64 = 3.5;

#[derive(Clone, Copy, Default)]
pub struct Estimate {
    /// The instructions of one tile, weighted by how often they run.
    pub work: f64,
    /// Slots in which more batches would have had something to do.
    pub latency: f64,
    /// Slots for which the tile has the mutex or a DMA engine, which all QPUs share.
    pub serial: f64,
    /// The instructions that should stay in the cache.
    pub size: usize,
}

impl Estimate {
    fn add(&mut self, other: Self, times: f64) {
        self.work += times * other.work;
        self.latency += times * other.latency;
        self.serial += times * other.serial;
        self.size += other.size;
    }
}

#[derive(Default)]
struct Estimator {
    /// Each function's size is counted at its first call only.
    functions: Vec<Estimate>,
    is_locked: bool,
}

impl Estimator {
    fn block(&mut self, block: &BlockData) -> Estimate {
        let (mut own, mut gathers, mut staged) = (Estimate::default(), 0.0, 1);
        for inst in &block.insts {
            let mut slots = 1.0;
            match &inst.op {
                Op::UniformRead => continue,
                Op::TmuLoad(_) => gathers += 1.0,
                Op::UniformSeek(_) => slots += LOAD_SLOTS / 4.0,
                Op::Select { condition, .. } => slots += condition.tests.len() as f64 / 2.0,
                Op::VpmRead { .. } => slots += VPM_READ_SLOTS,
                Op::VpmWrite { values, .. } => staged = values.len(),
                Op::DmaStore { .. } => own.serial += DMA_SLOTS + ROW_SLOTS * staged as f64,
                Op::DmaLoad { .. } => own.serial += DMA_SLOTS + ROW_SLOTS,
                Op::MutexAcquire | Op::MutexRelease => self.is_locked = inst.op == Op::MutexAcquire,
                Op::CallRoutine(_) => own.latency += BARRIER_SLOTS,
                Op::Call { callee, .. } => {
                    let callee = &mut self.functions[callee.as_u32() as usize];
                    own.add(Estimate { work: callee.work + callee.latency, latency: 0.0, ..*callee }, 1.0);
                    callee.size = 0;
                }
                _ => {}
            }
            own.size += 1;
            own.work += slots;
            own.serial += if self.is_locked { slots } else { 0.0 };
        }
        own.work = own.work.max(GATHER_SLOTS * gathers);
        own.latency += if gathers > 0.0 { LOAD_SLOTS } else { 0.0 };
        own.latency += if matches!(block.terminator, Terminator::Branch { .. }) { BRANCH_SLOTS } else { 0.0 };
        own
    }
}

pub fn estimate(program: &mir::Program) -> Estimate {
    let mut estimator = Estimator::default();
    for (id, function) in program.functions.iter() {
        // The main function's outer loop is the walk over tiles.
        let walks = program.functions.last().is_some_and(|(main, _)| main == id);
        let mut total = Estimate::default();
        for block in function.blocks.values().filter(|block| !block.cold) {
            total.add(estimator.block(block), TRIPS.powi(block.loop_depth.min(6) as i32 - i32::from(walks)));
        }
        estimator.functions.push(total);
    }
    estimator.functions.pop().unwrap_or_default()
}
