//! A rough time for a block of machine IR.

use quadrille_codegen_v3d::mir::V3dOp;
use quadrille_mir::{BlockData, Op, Program, Terminator};

use crate::qpu::estimate::{self, Estimate};

/// A branch with its test and the delay slots that stay empty.
const BRANCH_SLOTS: f64 = 3.0;
/// What a block waits for its lookups, however many there are.
const LOOKUP_SLOTS: f64 = 40.0;
const BARRIER_SLOTS: f64 = 48.0;
/// What the QPU stands still for when the uniform stream moves, on average.
const SEEK_SLOTS: f64 = 12.0;
/// A lookup's time in the TMU, besides a slot for each word.
const TMU_SLOTS: f64 = 1.5;

fn of_block(block: &BlockData<V3dOp>) -> Estimate {
    let (mut own, mut waits) = (Estimate::default(), false);
    for inst in &block.insts {
        own.work += match &inst.op {
            Op::Chip(V3dOp::UniformRead) => continue,
            Op::Chip(V3dOp::UniformSeek(_)) => SEEK_SLOTS,
            Op::Chip(op @ (V3dOp::Load { kind, .. } | V3dOp::Store { kind, .. })) => {
                waits |= matches!(op, V3dOp::Load { .. });
                own.serial += TMU_SLOTS + kind.elements() as f64;
                1.0 + kind.elements() as f64
            }
            Op::Chip(V3dOp::Atomic { .. }) => {
                waits = true;
                own.serial += TMU_SLOTS + 1.0;
                3.0
            }
            Op::Chip(V3dOp::Barrier) => {
                own.latency += BARRIER_SLOTS;
                4.0
            }
            Op::Select { condition, .. } => 1.0 + condition.tests.len() as f64 / 2.0,
            Op::Sfu(..) | Op::Rotate { .. } | Op::Broadcast(_) => 2.0,
            _ => 1.0,
        };
        own.size += 1;
    }
    own.work += if matches!(block.terminator, Terminator::Branch { .. }) { BRANCH_SLOTS } else { 0.0 };
    own.latency += if waits { LOOKUP_SLOTS } else { 0.0 };
    own
}

pub fn estimate(program: &Program<V3dOp>) -> Estimate {
    estimate::of_program(program, of_block)
}
