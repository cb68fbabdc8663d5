//! What a device says about itself.

use quadrille_backend::pipeline::Profile;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceKind {
    /// The GPU of a Raspberry Pi 0 to 3.
    Vc4,
    /// The GPU of a Raspberry Pi 4 or 5.
    V3d,
    Emulator,
    Cuda,
    /// A device of another OpenCL platform.
    OpenCl,
    /// The reference: it runs IR that has not been optimised.
    Interpreter,
}

impl DeviceKind {
    pub const ALL: [Self; 6] = [Self::Vc4, Self::V3d, Self::Emulator, Self::Cuda, Self::OpenCl, Self::Interpreter];

    /// As `QUADRILLE_DEVICE` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Vc4 => "vc4",
            Self::V3d => "v3d",
            Self::Emulator => "emulator",
            Self::Cuda => "cuda",
            Self::OpenCl => "opencl",
            Self::Interpreter => "interpreter",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceClass {
    Gpu,
    Cpu,
    Accelerator,
}

/// Sizes are in bytes.
#[derive(Clone, Debug)]
pub struct DeviceInfo {
    pub kind: DeviceKind,
    pub class: DeviceClass,
    pub name: String,
    pub vendor: String,
    pub vendor_id: u32,
    pub profile: Profile,
    /// Whether the hardware's `float` rounds to nearest and has denormals, NaN and a fused multiply-add.
    pub has_ieee_float: bool,
    pub compute_units: u32,
    pub clock_mhz: u32,
    pub max_group_size: u32,
    pub max_item_sizes: [u32; 3],
    /// Groups whose size is a multiple of this leave no lane idle.
    pub preferred_multiple: u32,
    pub global_memory: u64,
    pub max_allocation: u64,
    pub local_memory: u64,
    /// Whether all of local memory is on the chip.
    pub has_dedicated_local_memory: bool,
    pub cache: u64,
    pub cache_line: u32,
    /// Whether the host addresses the device's memory directly.
    pub has_unified_memory: bool,
}

impl DeviceInfo {
    /// Whether `float` rounds to nearest and has infinities and NaNs, if only in software.
    pub fn rounds_to_nearest(&self) -> bool {
        self.has_ieee_float || !self.profile.is_embedded
    }
}
