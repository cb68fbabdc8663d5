//! How much of a launch an emulator has done.
//!
//! The QPUs work through a launch in a loop, which holds all the kernel's own. The emulator
//! counts the jumps back to its head, so the code stays as it is.

use std::sync::atomic::{AtomicU64, Ordering};

use quadrille_backend::qpu::{Gpu, Kernel, Launch};
use quadrille_qpu_asm::{BRANCH_BASE, Branch, INSTRUCTION_BYTES, Instruction, v3d};

/// Follows the latest launch of the contexts whose [`Settings`](crate::Settings) name it.
#[derive(Debug, Default)]
pub struct Progress {
    done: AtomicU64,
    total: AtomicU64,
}

impl Progress {
    /// From 0 to 1. `None` off the emulator, and for a launch whose work-items all run at once.
    pub fn share(&self) -> Option<f64> {
        let [done, total] = [&self.done, &self.total].map(|count| count.load(Ordering::Relaxed));
        (total > 0).then(|| done as f64 / total as f64)
    }

    /// For a launch that has made its first step. Returns what the emulator should watch.
    pub(super) fn begin(&self, kernel: &Kernel, launch: &Launch) -> Option<(u32, &AtomicU64)> {
        let ((code, jumps), head) = (launch.walk(), head_of_walk(kernel));
        self.done.store(0, Ordering::Relaxed);
        self.total.store(head.map_or(0, |_| jumps), Ordering::Relaxed);
        Some((code + head? as u32 * INSTRUCTION_BYTES, &self.done))
    }
}

/// Where the instruction with this index branches to within its function.
fn target(kernel: &Kernel, index: usize) -> Option<usize> {
    match kernel.gpu() {
        Gpu::Vc4 => match Instruction::decode(kernel.code[index]).ok()? {
            Instruction::Branch(Branch { relative: true, register: None, offset, .. }) => {
                index.checked_add_signed((offset as isize + BRANCH_BASE as isize) / INSTRUCTION_BYTES as isize)
            }
            _ => None,
        },
        Gpu::V3d(chip) => match v3d::Instruction::decode(kernel.code[index], chip.version).ok()? {
            v3d::Instruction::Branch(branch) => branch.target_index(index),
            v3d::Instruction::Alu(_) => None,
        },
    }
}

/// The kernel comes first, so the earliest target of a backward branch is the head of its outermost loop.
fn head_of_walk(kernel: &Kernel) -> Option<usize> {
    (0..kernel.code.len()).filter_map(|index| target(kernel, index).filter(|&head| head <= index)).min()
}
