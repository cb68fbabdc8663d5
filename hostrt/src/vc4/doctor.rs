//! What `quadrille doctor` reports about the board.

use std::sync::Arc;

use super::machine::cma_bytes;
use super::mailbox::Mailbox;
use super::system::{MEM, System, VCIO, VCSM_CMA};
use super::{Board, Obstacle, Route, Vc4};

#[derive(Clone, Debug, Default)]
pub struct Diagnosis {
    /// Each is a label and what was found.
    pub findings: Vec<(&'static str, String)>,
    /// Whether this machine has the GPU at all.
    pub has_gpu: bool,
    /// Empty if the GPU opens.
    pub obstacles: Vec<Obstacle>,
}

/// Looks at the board and tries to open its GPU. On any other machine it opens no device.
pub fn diagnose(system: Arc<dyn System>, route: Route) -> Diagnosis {
    let board = match Board::detect(&*system) {
        Ok(board) => board,
        Err(obstacle) => return Diagnosis { obstacles: vec![obstacle], ..Diagnosis::default() },
    };
    let release = std::fs::read_to_string(system.path("/proc/sys/kernel/osrelease")).unwrap_or_default();
    let mut findings = vec![
        ("Board", board.model.clone()),
        ("Linux", format!("{}, {}-bit program", release.trim_end(), usize::BITS)),
        ("KMS overlay", if board.has_overlay() { "loaded" } else { "not loaded" }.into()),
    ];
    for name in [VCIO, VCSM_CMA, MEM] {
        findings.push((name, system.open_device(name).map_or_else(|error| error.to_string(), |_| "opens".into())));
    }
    if let Ok(mailbox) = Mailbox::open(&system) {
        findings.extend(mailbox.gpu_mebibytes().map(|size| ("gpu_mem", format!("{size} MiB"))));
        findings.extend(mailbox.clock_mhz().map(|clock| ("V3D clock", format!("{clock} MHz"))));
    }
    findings.push(("CMA", format!("{} MiB", cma_bytes(&*system) >> 20)));
    let opened = Vc4::open(system, route).map(|vc4| findings.push(("Route", vc4.route())));
    Diagnosis { findings, has_gpu: true, obstacles: opened.err().unwrap_or_default() }
}
