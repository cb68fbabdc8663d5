//! What `quadrille doctor` reports about the board.

use std::sync::Arc;

use super::machine::cma_bytes;
use super::mailbox::Mailbox;
use super::{Board, Obstacle, Route, Vc4, verdict};
use crate::devices::diagnosis::linux_release;
use crate::devices::system::{MEM, System, VCIO, VCSM_CMA};
use crate::{Diagnosis, Quirks};

/// Looks at the board and tries to open its GPU. On any other machine it opens no device.
pub fn diagnose(system: Arc<dyn System>, route: Route) -> Diagnosis {
    let board = match Board::detect(&*system) {
        Ok(board) => board,
        Err(obstacle) => return Diagnosis { obstacles: vec![obstacle], ..Diagnosis::default() },
    };
    let mut findings = vec![
        ("Board", board.model.clone()),
        ("Linux", linux_release(&*system)),
        ("KMS overlay", if board.has_overlay() { "loaded" } else { "not loaded" }.into()),
    ];
    for name in [VCIO, VCSM_CMA, MEM] {
        findings.push((name, system.open_device(name).map_or_else(|error| error.to_string(), |_| "opens".into())));
    }
    let mut advice = Vec::new();
    if let Ok(mailbox) = Mailbox::open(&system) {
        findings.extend(mailbox.gpu_mebibytes().map(|size| ("gpu_mem", format!("{size} MiB"))));
        findings.extend(mailbox.clock_mhz().map(|clock| ("V3D clock", format!("{clock} MHz"))));
        if let Ok(rates @ [lowest, highest]) = mailbox.core_mhz() {
            findings.push(("Core clock", format!("{lowest} to {highest} MHz")));
            advice.extend((lowest < highest).then(|| Obstacle::falling_clock(&*system, rates)));
        }
    }
    findings.push(("CMA", format!("{} MiB", cma_bytes(&*system) >> 20)));
    let opened = Vc4::open(system, route).and_then(|vc4| {
        findings.push(("Route", vc4.shared().access.to_string()));
        let quirks = verdict::recall(vc4.shared(), Quirks::empty());
        let verdict = match quirks {
            None => "not probed since the boot".into(),
            Some(quirks) if quirks.is_empty() => "all hold".into(),
            Some(quirks) => format!("false: {}", quirks.names()),
        };
        findings.push(("Assumptions", verdict));
        match quirks.unwrap_or_default() - Quirks::tolerated() {
            fatal if fatal.is_empty() => vc4.session().and_then(|session| session.check()).map_err(|it| vec![it]),
            fatal => Err(vec![Obstacle::unsuited(fatal)]),
        }
    });
    Diagnosis { findings, has_gpu: true, obstacles: opened.err().unwrap_or_default(), advice }
}
