//! A simulated Raspberry Pi behind the runtime's system calls: its firmware, `vcsm-cma` and the V3D registers, with
//! the emulator as its QPUs.
//!
//! Its files are real ones in a temporary directory, so mappings, locks and descriptors behave as Linux makes them.
//! Its constants are written out again from the hardware's documents, apart from the runtime's. Whatever a board
//! would not forgive panics.
#![allow(unsafe_code)]

mod chip;
pub mod drm;
mod firmware;
mod process;
mod qpus;
mod v3d;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

pub use chip::{Chip, Event, Mishap};
pub use process::User;
use quadrille_hostrt::lock;
use quadrille_hostrt::vc4::System;

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// The part number: 2835 for a Pi 1 or Zero, and 2837 for a Pi 3.
    pub chip: u32,
    pub has_overlay: bool,
    pub gpu_mebibytes: u32,
    pub cma_mebibytes: u32,
    /// Whether the group `video` has been given `/dev/vcio`, which is otherwise root's alone.
    pub has_udev_rule: bool,
    /// Whether the firmware counts those who enable the QPUs, which is disputed.
    pub counts_users: bool,
    pub core_min_mhz: u32,
}

impl Setup {
    pub const PI_3: Self = Self {
        chip: 2837,
        has_overlay: false,
        gpu_mebibytes: 76,
        cma_mebibytes: 64,
        has_udev_rule: true,
        counts_users: true,
        core_min_mhz: 400,
    };
    /// As Raspberry Pi OS comes.
    pub const PI_3_WITH_KMS: Self = Self { has_overlay: true, has_udev_rule: false, core_min_mhz: 250, ..Self::PI_3 };
    pub const PI_ZERO: Self = Self { chip: 2835, gpu_mebibytes: 64, ..Self::PI_3 };

    fn peripherals(&self) -> u32 {
        if self.chip == 2835 { 0x2000_0000 } else { 0x3f00_0000 }
    }

    /// The alias through which the QPUs see what the ARM sees.
    fn coherent_alias(&self) -> u32 {
        if self.chip == 2835 { 0x4000_0000 } else { 0xc000_0000 }
    }

    pub fn power_control(&self) -> String {
        format!("/sys/bus/platform/devices/{:x}.v3d/power/control", self.peripherals() + 0xc0_0000)
    }
}

const ROOT_CGROUP: &str = "/sys/fs/cgroup/cgroup.procs";

pub struct Pi {
    root: tempfile::TempDir,
    chip: Mutex<Chip>,
}

impl Pi {
    pub fn new(setup: Setup) -> Arc<Self> {
        let root = tempfile::tempdir().unwrap();
        let pi = Self { chip: Mutex::new(Chip::new(setup, root.path())), root };
        let ranges = [0x7e00_0000, setup.peripherals(), 0x100_0000].map(u32::to_be_bytes);
        pi.write("/proc/device-tree/model", format!("Raspberry Pi with BCM{}\0", setup.chip));
        pi.write("/proc/device-tree/compatible", format!("raspberrypi,model\0brcm,bcm{}\0", setup.chip));
        pi.write("/proc/device-tree/soc/ranges", ranges.as_flattened());
        pi.write("/proc/meminfo", format!("MemTotal: 900000 kB\nCmaTotal:   {} kB\n", setup.cma_mebibytes << 10));
        for name in
            ["/dev/vcio", "/dev/vcsm-cma", "/dev/mem", "/run/lock/other", "/boot/firmware/config.txt", ROOT_CGROUP]
        {
            pi.write(name, "");
        }
        for (name, is_for_video) in [("/dev/vcio", setup.has_udev_rule), ("/dev/vcsm-cma", true), ("/dev/mem", false)] {
            let mode = if is_for_video { 0o660 } else { 0o600 };
            fs::set_permissions(pi.path(name), std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
        }
        fs::File::create(pi.path("/dev/mem")).unwrap().set_len(1 << 30).unwrap();
        if setup.has_overlay {
            pi.write(&setup.power_control(), "auto");
        }
        Arc::new(pi)
    }

    /// The system calls of a new process. Its clock moves only when it looks at it or sleeps.
    pub fn process(self: &Arc<Self>, user: User) -> Arc<dyn System> {
        Arc::new(process::Process::new(self.clone(), user, false))
    }

    /// A process that really sleeps, as it must to wait for another.
    pub fn patient_process(self: &Arc<Self>, user: User) -> Arc<dyn System> {
        Arc::new(process::Process::new(self.clone(), user, true))
    }

    pub fn chip(&self) -> MutexGuard<'_, Chip> {
        lock(&self.chip)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(&name[1..])
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// Makes it look as if a program had the display open, with this library loaded.
    pub fn start_display_client(&self, id: u32, name: &str, library: &str) {
        self.write(&format!("/proc/{id}/comm"), format!("{name}\n"));
        self.write(&format!("/proc/{id}/maps"), format!("7f00-7f80 r-xp 0 b3:02 1 /usr/lib/{library}\n"));
        fs::create_dir(self.path(&format!("/proc/{id}/fd"))).unwrap();
        std::os::unix::fs::symlink(Path::new("/dev/dri/card0"), self.path(&format!("/proc/{id}/fd/5"))).unwrap();
    }
}
