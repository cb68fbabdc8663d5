//! A rough time for a block of machine IR.

use quadrille_codegen_vc4::mir::{self, BlockData, Op, Terminator, Vc4Op};
use quadrille_codegen_vc4::timing::{TMU_LATENCY, latency};
use quadrille_qpu_asm::BRANCH_DELAY_SLOTS;
use quadrille_qpu_asm::hazard::{MAX_TMU_REQUESTS, Units};

use crate::qpu::estimate::{self, Estimate};

const BRANCH_SLOTS: f64 = BRANCH_DELAY_SLOTS as f64;
/// What a block waits for its loads, however many there are: the latency, and a queue of requests.
const LOAD_SLOTS: f64 = TMU_LATENCY as f64 + MAX_TMU_REQUESTS as f64;
/// A QPU's share of a TMU serves one gather in this time.
const GATHER_SLOTS: f64 = 8.0;
const BARRIER_SLOTS: f64 = 40.0;
const DMA_SLOTS: f64 = 10.0;
/// What a vector adds to a DMA.
const ROW_SLOTS: f64 = 3.5;

fn of_block(block: &BlockData, is_locked: &mut bool) -> Estimate {
    let (mut own, mut gathers, mut staged) = (Estimate::default(), 0.0, 1);
    for inst in &block.insts {
        let mut slots = 1.0;
        match &inst.op {
            Op::Chip(Vc4Op::UniformRead) => continue,
            Op::Chip(Vc4Op::TmuLoad(_)) => gathers += 1.0,
            Op::Chip(Vc4Op::UniformSeek(_)) => slots += LOAD_SLOTS / 4.0,
            Op::Select { condition, .. } => slots += condition.tests.len() as f64 / 2.0,
            Op::Chip(Vc4Op::VpmRead { .. }) => slots += f64::from(latency(Units::READ_SETUP, Units::VPM)),
            Op::Chip(Vc4Op::VpmWrite { values, .. }) => staged = values.len(),
            Op::Chip(Vc4Op::DmaStore { .. }) => own.serial += DMA_SLOTS + ROW_SLOTS * staged as f64,
            Op::Chip(Vc4Op::DmaLoad { .. }) => own.serial += DMA_SLOTS + ROW_SLOTS,
            Op::Chip(Vc4Op::MutexAcquire) | Op::Chip(Vc4Op::MutexRelease) => {
                *is_locked = inst.op == Op::Chip(Vc4Op::MutexAcquire)
            }
            Op::Chip(Vc4Op::CallRoutine(_)) => own.latency += BARRIER_SLOTS,
            _ => {}
        }
        own.size += 1;
        own.work += slots;
        own.serial += if *is_locked { slots } else { 0.0 };
    }
    own.work = own.work.max(GATHER_SLOTS * gathers);
    own.latency += if gathers > 0.0 { LOAD_SLOTS } else { 0.0 };
    own.latency += if matches!(block.terminator, Terminator::Branch { .. }) { BRANCH_SLOTS } else { 0.0 };
    own
}

pub fn estimate(program: &mir::Program) -> Estimate {
    let mut is_locked = false;
    estimate::of_program(program, |block| of_block(block, &mut is_locked))
}
