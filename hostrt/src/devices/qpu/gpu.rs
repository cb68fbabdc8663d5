//! The two families of QPUs.

use quadrille_backend::pipeline::Target;
use quadrille_backend::qpu::{self, MAX_GROUP_SIZE};
use quadrille_backend::{v3d, vc4};
use quadrille_ir::{FloatEnv, LaunchFacts};
use quadrille_qpu_asm::v3d::{Chip, Version};
use quadrille_qpu_asm::{LANES, QPUS};

use crate::device::KernelIr;
use crate::{DeviceClass, DeviceInfo, DeviceKind, Error, Result};

/// A generic pointer in this range points to local or private memory, so no buffer may lie there.
pub(crate) const TAGGED_ADDRESSES: std::ops::Range<u32> = 0xA000_0000..0xC000_0000;

/// What code is generated for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Gpu {
    Vc4,
    V3d(Chip),
}

impl Gpu {
    pub fn name(self) -> &'static str {
        match self {
            Self::Vc4 => "VideoCore IV",
            Self::V3d(Chip { version: Version::V42, .. }) => "VideoCore VI",
            Self::V3d(Chip { version: Version::V71, .. }) => "VideoCore VII",
        }
    }

    pub fn float_env(self) -> FloatEnv {
        if self == Self::Vc4 { vc4::FLOAT_ENV } else { v3d::FLOAT_ENV }
    }

    /// At its usual clock, with this much memory.
    pub fn describe(self, kind: DeviceKind, name: String, memory: u64) -> DeviceInfo {
        let (qpus, clock_mhz, cache) = match self {
            Self::Vc4 => (QPUS, 300, 32 << 10),
            Self::V3d(chip) => (chip.qpus(), if chip.version == Version::V42 { 500 } else { 960 }, 128 << 10),
        };
        DeviceInfo {
            kind,
            class: DeviceClass::Gpu,
            name,
            vendor: "Broadcom".into(),
            vendor_id: 0x14e4,
            profile: Target::Qpu.profile(),
            has_ieee_float: self.float_env().is_ieee,
            compute_units: qpus as u32,
            clock_mhz,
            max_group_size: MAX_GROUP_SIZE,
            max_item_sizes: [MAX_GROUP_SIZE; 3],
            preferred_multiple: LANES as u32,
            global_memory: memory,
            max_allocation: memory / 2,
            local_memory: 32 << 10,
            has_dedicated_local_memory: false,
            cache,
            cache_line: 64,
            has_unified_memory: true,
        }
    }

    pub fn compile(self, kernel: KernelIr, facts: &LaunchFacts, options: &qpu::Options) -> Result<qpu::Kernel> {
        match self {
            Self::Vc4 => Ok(qpu::compile(kernel.module, kernel.id, facts, options)?),
            Self::V3d(_) => Err(Error::Build(format!("error: there is no back end for the {}\n", self.name()))),
        }
    }

    /// Whether it runs code that was generated earlier.
    pub fn runs(self, _code: &qpu::Kernel) -> bool {
        self == Self::Vc4
    }
}
