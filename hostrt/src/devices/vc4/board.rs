//! Which Raspberry Pi this is, from its device tree.

use super::Obstacle;
use crate::devices::system::System;

const V3D_OFFSET: u32 = 0xc0_0000;

#[derive(Clone, Debug)]
pub(crate) struct Board {
    pub model: String,
    /// Only on the BCM2835 does the ARM see the GPU's level 2 cache.
    pub shares_cache: bool,
    /// The physical address of the V3D registers.
    pub v3d_address: u32,
    /// With the KMS overlay, the V3D device's power setting.
    pub power_control: Option<String>,
}

impl Board {
    pub fn detect(system: &dyn System) -> Result<Self, Obstacle> {
        let property = |name: &str| std::fs::read(system.path("/proc/device-tree").join(name)).unwrap_or_default();
        let model = String::from_utf8_lossy(&property("model")).trim_end_matches('\0').to_string();
        let compatible = property("compatible");
        let chip = compatible.split(|&byte| byte == 0).find_map(|name| name.strip_prefix(b"brcm,bcm"));
        let shares_cache = match chip {
            Some(b"2835" | b"2708") => true,
            Some(b"2836" | b"2837" | b"2709" | b"2710") => false,
            Some(b"2711" | b"2838") => return Err(Obstacle::other_gpu(&model, "VideoCore VI")),
            Some(b"2712") => return Err(Obstacle::other_gpu(&model, "VideoCore VII")),
            _ => return Err(Obstacle::no_pi()),
        };
        // The first range is the peripherals' bus address, then their physical one.
        let peripherals = match property("soc/ranges").as_chunks().0 {
            [_, physical, ..] => u32::from_be_bytes(*physical),
            _ => return Err(Obstacle::no_pi()),
        };
        let v3d_address = peripherals.wrapping_add(V3D_OFFSET);
        let control = format!("/sys/bus/platform/devices/{v3d_address:x}.v3d/power/control");
        Ok(Self { model, shares_cache, v3d_address, power_control: system.path(&control).exists().then_some(control) })
    }

    pub fn has_overlay(&self) -> bool {
        self.power_control.is_some()
    }
}
