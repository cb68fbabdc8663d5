//! Which assumptions are false on this chip. The first process after a boot probes them, and leaves word for the others.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use quadrille_qpu_asm::Quirks;

use super::lock::open_shared;
use super::memory::Shared;
use super::probes;
use super::session::{Failure, Session};
use crate::devices::qpu::{Gpu, Probe, Start};
use crate::{Error, Result};

/// Each line has the circumstances of a probing, and then the false assumptions.
const VERDICTS: &str = "/run/lock/quadrille.quirks";
const MAX_BYTES: u64 = 1 << 16;

/// Anyone can make a file there. It counts only if it is from somebody who may use the GPU.
fn open(shared: &Shared) -> Option<File> {
    let device = &shared.access.mailbox.device;
    let file = open_shared(&*shared.system, VERDICTS, device).ok()?;
    let (data, group) = (file.metadata().ok()?, device.metadata().ok()?.gid());
    let is_peer = [0, rustix::process::geteuid().as_raw()].contains(&data.uid()) || data.gid() == group;
    (is_peer && data.mode() & 0o002 == 0).then_some(file)
}

/// Only with the registers do we reserve the VPM ourselves, so the verdict may differ.
fn circumstances(shared: &Shared, known: Quirks) -> String {
    let boot = std::fs::read_to_string(shared.system.path("/proc/sys/kernel/random/boot_id")).unwrap_or_default();
    let (version, has_registers) = (env!("CARGO_PKG_VERSION"), shared.access.v3d.is_some());
    format!("boot={} version={version} registers={has_registers} skipped={} false=", boot.trim_end(), known.names())
}

/// What an earlier process has found.
pub fn recall(shared: &Shared, known: Quirks) -> Option<Quirks> {
    let (mut text, start) = (String::new(), circumstances(shared, known));
    open(shared)?.take(MAX_BYTES).read_to_string(&mut text).ok()?;
    text.split_inclusive('\n').find_map(|line| Quirks::parse(line.strip_prefix(&start)?.strip_suffix('\n')?))
}

/// The assumptions of `known` count as false without a probe.
pub fn find(shared: &Shared, session: &Arc<Session>, known: Quirks) -> Result<Quirks> {
    if let Some(quirks) = recall(shared, known) {
        return Ok(quirks);
    }
    let quirks = probe(session, known)?;
    // If it cannot be kept, the next process probes again.
    if let Some(mut file) = open(shared).filter(|file| file.try_lock().is_ok()) {
        let line = format!("{}{}\n", circumstances(shared, known), quirks.names());
        _ = file.seek(SeekFrom::End(0)).and_then(|_| file.write_all(line.as_bytes()));
    }
    Ok(quirks)
}

fn probe(session: &Arc<Session>, mut quirks: Quirks) -> Result<Quirks> {
    for probe in &probes::ALL {
        if quirks.intersects(probe.quirk) {
            continue;
        }
        let trial = probe.prepare(Gpu::Vc4, &|bytes| session.allocate(bytes))?;
        let Start::Programs(entries) = &trial.start else { return Err(Error::Device(Start::FOREIGN.into())) };
        let outcome = match session.run(entries) {
            Ok(()) => trial.check(),
            Err(Failure::Failed(cause)) => Err(Error::Fault(cause)),
            Err(Failure::Lost(obstacle)) if Quirks::tolerated().intersects(probe.quirk) => {
                let (name, skip) = (probe.name, (quirks | probe.quirk).names());
                let advice = format!("then set QUADRILLE_QUIRKS={skip} to do without it");
                return Err(Error::Unavailable(format!("in the probe `{name}`, {obstacle}, and {advice}")));
            }
            Err(failure) => return Err(Error::Unavailable(failure.to_string())),
        };
        match outcome {
            Ok(()) => {}
            Err(_) if !probe.quirk.is_empty() => quirks |= probe.quirk,
            Err(error) => return Err(Error::Unavailable(format!("the GPU fails the probe `{}`: {error}", probe.name))),
        }
    }
    Ok(quirks)
}
