//! Finds programs that draw with the GPU. A launch by registers would pull it from under them.

use std::fs;
use std::path::Path;

use crate::devices::system::System;

/// Parts of the names of Mesa's and Broadcom's drivers.
const DRIVERS: [&str; 4] = ["vc4_dri", "libgallium", "libbrcmEGL", "libbrcmGLES"];

/// The name and id of one such process. Only root sees those of other users.
pub fn find(system: &dyn System) -> Option<String> {
    let mut processes = fs::read_dir(system.path("/proc")).ok()?.flatten();
    processes.find_map(|process| {
        let id: u32 = process.file_name().to_str()?.parse().ok()?;
        let name = is_client(&process.path()).then(|| fs::read(process.path().join("comm")).unwrap_or_default())?;
        Some(format!("{} (process {id})", String::from_utf8_lossy(&name).trim_end()))
    })
}

/// A program that has the display open but no driver loaded, such as a splash screen, draws without the GPU.
fn is_client(process: &Path) -> bool {
    let mut files =
        fs::read_dir(process.join("fd")).into_iter().flatten().flatten().flat_map(|fd| fs::read_link(fd.path()));
    files.any(|file| file.starts_with("/dev/dri") || file == Path::new("/dev/vchiq"))
        && fs::read(process.join("maps")).is_ok_and(|maps| {
            let maps = String::from_utf8_lossy(&maps);
            DRIVERS.iter().any(|driver| maps.contains(driver))
        })
}
