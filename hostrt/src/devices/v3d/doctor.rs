//! What `quadrille doctor` reports about the board.

use std::sync::Arc;

use super::machine::{V3d, model, version};
use super::{drm, is_present, obstacle};
use crate::devices::diagnosis::linux_release;
use crate::devices::qpu::Machine;
use crate::{Diagnosis, Obstacle, System};

/// Looks at the board, opens its GPU and runs the probes.
pub fn diagnose(system: Arc<dyn System>) -> Diagnosis {
    let mut findings = Vec::from_iter(model(&*system).map(|model| ("Board", model)));
    findings.push(("Linux", linux_release(&*system)));
    findings.extend(drm::find_node(&*system).map(|name| ("Render node", name)));
    let has_gpu = is_present(&*system);
    let opened = V3d::open(system).and_then(|v3d| {
        findings.push(("GPU", format!("{} with {} QPUs", version(v3d.chip), v3d.chip.qpus())));
        findings.push(("Memory", format!("{} MiB for buffers", v3d.info().global_memory >> 20)));
        findings.push(("Resets", v3d.resets().map_or("not counted by this Linux".into(), |count| count.to_string())));
        v3d.run_probes().map_err(|problem| Obstacle::new(problem, obstacle::REPORT))?;
        findings.push(("Assumptions", "all hold".into()));
        Ok(())
    });
    Diagnosis { findings, has_gpu, obstacles: opened.err().into_iter().collect(), advice: Vec::new() }
}
