//! What the devices of both families of QPUs say of themselves.

use quadrille_backend::pipeline::Target;
use quadrille_backend::qpu::{Gpu, MAX_GROUP_SIZE};
use quadrille_qpu_asm::v3d::Version;
use quadrille_qpu_asm::{LANES, QPUS};

use crate::{DeviceClass, DeviceInfo, DeviceKind};

/// A generic pointer in this range points to local or private memory, so no buffer may lie there.
pub(crate) const TAGGED_ADDRESSES: std::ops::Range<u32> = 0xA000_0000..0xC000_0000;

pub(super) fn qpus(gpu: Gpu) -> u32 {
    if let Gpu::V3d(chip) = gpu { chip.qpus() as u32 } else { QPUS as u32 }
}

/// Leaves room for the workspace and smaller buffers. Programs such as hashcat plan with only half of this.
pub(crate) fn largest_buffer(pool: u64) -> u64 {
    pool / 4 * 3
}

/// At its usual clock, with this much memory.
pub(crate) fn describe(gpu: Gpu, kind: DeviceKind, name: String, memory: u64) -> DeviceInfo {
    let (clock_mhz, cache) = match gpu {
        Gpu::Vc4 => (300, 32 << 10),
        Gpu::V3d(chip) => (if chip.version == Version::V42 { 500 } else { 960 }, 128 << 10),
    };
    DeviceInfo {
        kind,
        class: DeviceClass::Gpu,
        name,
        vendor: "Broadcom".into(),
        vendor_id: 0x14e4,
        profile: Target::Qpu.profile(),
        has_ieee_float: gpu.float_env().is_ieee,
        compute_units: qpus(gpu),
        clock_mhz,
        max_group_size: MAX_GROUP_SIZE,
        max_item_sizes: [MAX_GROUP_SIZE; 3],
        preferred_multiple: LANES as u32,
        global_memory: memory,
        max_allocation: largest_buffer(memory),
        local_memory: 32 << 10,
        has_dedicated_local_memory: false,
        cache,
        cache_line: 64,
        has_unified_memory: true,
    }
}
