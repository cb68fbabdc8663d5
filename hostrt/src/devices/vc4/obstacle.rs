//! What can keep a program from the GPU, each with its fix.

use std::fmt::Display;
use std::io;
use std::os::unix::fs::PermissionsExt;

use crate::devices::diagnosis::config_file;
use crate::devices::system::{MEM, System, VCIO, VCSM_CMA};
use crate::{Obstacle, Quirks};

const USE_THE_EMULATOR: &str = "set QUADRILLE_DEVICE=emulator to run kernels here";

impl Obstacle {
    pub(super) fn no_pi() -> Self {
        Self::new("this machine is not a Raspberry Pi", USE_THE_EMULATOR)
    }

    pub(super) fn other_gpu(model: &str, gpu: &str) -> Self {
        Self::new(
            format!("the {model} has a {gpu}, which cannot run code for the VideoCore IV"),
            "set QUADRILLE_DEVICE=v3d, or unset it",
        )
    }

    pub(super) fn device(system: &dyn System, name: &str, error: &io::Error) -> Self {
        let is_for_a_group = system.path(name).metadata().is_ok_and(|data| data.permissions().mode() & 0o060 == 0o060);
        let fix = match error.kind() {
            io::ErrorKind::NotFound if name == VCSM_CMA => "run `sudo modprobe vc_sm_cma`, or run with sudo".into(),
            io::ErrorKind::NotFound => "boot the kernel of Raspberry Pi OS, which has this device".into(),
            _ if name == MEM => "run with sudo".into(),
            _ if is_for_a_group => "run `sudo usermod -aG video $USER` and log in again".into(),
            _ => format!(
                "run with sudo, or put the line KERNEL==\"{}\", GROUP=\"video\", MODE=\"0660\" in \
                 /etc/udev/rules.d/99-quadrille.rules and reboot",
                name.trim_start_matches("/dev/")
            ),
        };
        let is_a_grant = name == VCIO && error.kind() == io::ErrorKind::PermissionDenied;
        let warning =
            if is_a_grant { ". Whoever may open it can read and write all RAM, and so become root" } else { "" };
        Self::new(format!("cannot open {name}: {error}"), fix + warning)
    }

    pub(super) fn overlay(system: &dyn System) -> Self {
        let problem = "the KMS overlay is loaded, so kernels can only be launched by registers, which needs root";
        let file = config_file(system);
        Self::new(problem, format!("run with sudo, or put a # before dtoverlay=vc4-kms-v3d in {file} and reboot"))
    }

    pub(super) fn cut_down_firmware(system: &dyn System, mebibytes: u32) -> Self {
        let problem = format!("with gpu_mem={mebibytes} the firmware has no support for the QPUs");
        Self::new(problem, format!("set gpu_mem=32 or more in {} and reboot", config_file(system)))
    }

    pub(super) fn no_memory(system: &dyn System, bytes: usize) -> Self {
        let fix = format!("raise gpu_mem in {}, or add cma=256M to cmdline.txt, and reboot", config_file(system));
        Self::new(format!("the GPU has no room for {bytes} more bytes"), fix)
    }

    pub(super) fn no_power(system: &dyn System) -> Self {
        let fix = format!("check that {} has gpu_mem=32 or more, and reboot", config_file(system));
        Self::new("the GPU does not power up", fix)
    }

    pub(super) fn unsuited(quirks: Quirks) -> Self {
        let problem = format!("no generated code can run on this GPU, because `{}` is false on it", quirks.names());
        Self::new(problem, "set QUADRILLE_DEVICE=emulator, and put the report of `quadrille selftest` in a bug")
    }

    pub(super) fn no_vpm() -> Self {
        let fix = "close every program that draws with the GPU, or reboot";
        Self::new("the GPU does not let its VPM be reserved for kernels, even after a reset", fix)
    }

    pub(super) fn falling_clock(system: &dyn System, [lowest, highest]: [u32; 2]) -> Self {
        let problem = format!(
            "the core clock falls from {highest} to {lowest} MHz while kernels run, which can halve their speed"
        );
        Self::new(problem, format!("set core_freq_min={highest} in {} and reboot", config_file(system)))
    }

    pub(super) fn gl_client(client: &str) -> Self {
        let fix = "close it first. For a desktop, run `sudo systemctl stop display-manager` from a console or SSH";
        Self::new(format!("{client} is using the GPU for graphics"), fix)
    }

    pub(super) fn locked(seconds: u64) -> Self {
        let fix = "resume or end that program. `lslocks` names it";
        Self::new(format!("another program has held the QPUs for {seconds} s"), fix)
    }

    pub(super) fn wedged(cause: impl Display) -> Self {
        Self::new(format!("{cause}, so the GPU is no longer used and its memory stays reserved"), "reboot")
    }

    pub(super) fn file(what: &str, error: &io::Error) -> Self {
        Self::new(format!("cannot {what}: {error}"), "check that /run and /run/lock are mounted and have room")
    }

    pub(super) fn firmware(error: &io::Error) -> Self {
        Self::new(format!("the firmware does not answer: {error}"), "reboot")
    }
}
