//! Devices that run QPU code.

mod backlog;
mod device;
mod emulated;
mod hardware;
mod heap;
mod launch;
mod machine;
mod tally;
mod twin;
mod workspace;

pub(crate) use hardware::Hardware;
pub(crate) use heap::Heap;
pub(crate) use machine::{Machine, Piece, Reach, Trap};
use quadrille_backend::pipeline::Target;
use quadrille_backend::qpu::MAX_GROUP_SIZE;
use quadrille_qpu_asm::{LANES, QPUS};

use crate::{DeviceClass, DeviceInfo, DeviceKind};

/// A VideoCore IV as in a Raspberry Pi 3B, with this much memory.
pub(crate) fn describe(kind: DeviceKind, name: String, memory: u64) -> DeviceInfo {
    DeviceInfo {
        kind,
        class: DeviceClass::Gpu,
        name,
        vendor: "Broadcom".into(),
        vendor_id: 0x14e4,
        profile: Target::Qpu.profile(),
        has_ieee_float: false,
        compute_units: QPUS as u32,
        clock_mhz: 300,
        max_group_size: MAX_GROUP_SIZE,
        max_item_sizes: [MAX_GROUP_SIZE; 3],
        preferred_multiple: LANES as u32,
        global_memory: memory,
        max_allocation: memory / 2,
        local_memory: 32 << 10,
        has_dedicated_local_memory: false,
        cache: 32 << 10,
        cache_line: 64,
        has_unified_memory: true,
    }
}
