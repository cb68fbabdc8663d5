//! What can keep a program from the GPU, each with its fix.

use std::io;

use crate::devices::diagnosis::config_file;
use crate::{Obstacle, System};

pub const REPORT: &str = "set QUADRILLE_DEVICE=emulator, and put the report of `quadrille selftest` in a bug";

pub fn no_driver(system: &dyn System) -> Obstacle {
    if !super::is_present(system) {
        let fix = "set QUADRILLE_DEVICE=emulator and QUADRILLE_BOARD=pi5 to run kernels here";
        return Obstacle::new("this machine is not a Raspberry Pi 4 or 5", fix);
    }
    let fix = format!("put dtoverlay=vc4-kms-v3d in {} and reboot", config_file(system));
    Obstacle::new("Linux has not loaded its v3d driver", fix)
}

pub fn closed_node(name: &str, error: &io::Error) -> Obstacle {
    let fix = match error.kind() {
        io::ErrorKind::NotFound => "give the container this device, as `docker run --device /dev/dri` does",
        io::ErrorKind::PermissionDenied => "run `sudo usermod -aG render $USER` and log in again",
        _ => "look for v3d in the output of `sudo dmesg`, or reboot",
    };
    Obstacle::new(format!("cannot open {name}: {error}"), fix)
}

pub fn silent_driver(error: io::Error) -> Obstacle {
    Obstacle::new(format!("Linux's v3d driver does not answer: {error}"), "reboot")
}

pub fn no_compute() -> Obstacle {
    Obstacle::new("this version of Linux cannot run compute jobs", "run `sudo apt full-upgrade` and reboot")
}

pub fn unknown_chip(description: &str) -> Obstacle {
    Obstacle::new(format!("the GPU is {description}, which is not that of a Pi 4 or 5"), REPORT)
}
