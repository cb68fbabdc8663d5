//! `quadrille doctor`.

use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use quadrille_hostrt::{DeviceKind, Diagnosis, Linux, Obstacle, v3d, vc4};

use crate::{Result, files, install};

/// Labels and their findings, one a line.
pub fn table(findings: &[(&str, String)]) -> String {
    findings.iter().map(|(label, finding)| format!("{label:<15}{finding}\n")).collect()
}

pub fn diagnose() -> Result<Diagnosis> {
    let mut diagnosis = match DeviceKind::of_this_pi() {
        Some(DeviceKind::V3d) => v3d::diagnose(Arc::new(Linux)),
        _ => vc4::diagnose(Arc::new(Linux), vc4::Route::from_environment()?),
    };
    let version = format!("{} for {}", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    diagnosis.findings.insert(0, ("Quadrille", version));
    Ok(diagnosis)
}

pub fn main() -> Result {
    let Diagnosis { mut findings, has_gpu, obstacles, mut advice } = diagnose()?;
    let (problem, fix) = ("OpenCL programs will not find Quadrille".into(), "run `sudo quadrille install`".into());
    match install::registered_library(Path::new("/")) {
        Some(library) if library.is_file() => findings.push(("OpenCL driver", library.display().to_string())),
        Some(library) => {
            advice.push(Obstacle { problem: format!("{} is registered but missing", library.display()), fix })
        }
        None => advice.push(Obstacle { problem, fix }),
    }
    let mut report = table(&findings);
    for Obstacle { problem, fix } in obstacles.iter().chain(&advice) {
        write!(report, "\nProblem: {problem}\nFix:     {fix}\n")?;
    }
    if obstacles.is_empty() {
        report += "\nThe GPU opens. `quadrille selftest` runs code on it.\n";
    }
    files::print(report)?;
    if has_gpu && !obstacles.is_empty() { Err("the GPU cannot be used yet".into()) } else { Ok(()) }
}
