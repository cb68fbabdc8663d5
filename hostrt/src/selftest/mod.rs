//! Checks of a device against known results, for `quadrille selftest`.

mod kernels;

use std::time::{Duration, Instant};

use quadrille_emulator::Board;

use crate::qpu::Piece;
use crate::vc4::probes::{self, Probe, Trial, compare};
use crate::{Device, DeviceKind, Error, Result};

/// What one check runs.
#[derive(Clone, Copy)]
enum Subject {
    /// A kernel of `kernels.cl`, on this many work-items.
    Kernel(usize),
    /// QPU code that tries an assumption about the chip.
    Probe(&'static Probe),
}

#[derive(Clone, Copy)]
pub struct Check {
    pub name: &'static str,
    /// What holds if it passes.
    pub statement: &'static str,
    /// How kernels do without that if it fails, if they can.
    pub fallback: Option<&'static str>,
    subject: Subject,
}

/// How long a check's code ran.
#[derive(Clone, Copy, Debug)]
pub struct Times {
    /// By the host's clock, or by the device's if it has one. The emulator has none.
    pub measured: Option<Duration>,
    /// On the emulator's Pi 3B, for devices that run QPU code.
    pub modelled: Option<Duration>,
}

/// The checks for a device, the safest first. Compiled kernels come after the probes.
pub fn checks(device: &Device) -> Vec<Check> {
    let probe = |probe: &'static Probe| Check {
        name: probe.name,
        statement: probe.statement(),
        fallback: probe.quirk.assumptions().find_map(|assumption| assumption.fallback),
        subject: Subject::Probe(probe),
    };
    let kernel = |(name, items, statement)| Check { name, statement, fallback: None, subject: Subject::Kernel(items) };
    probes::ALL.iter().filter(|_| device.0.machine().is_some()).map(probe).chain(kernels::ALL.map(kernel)).collect()
}

impl Check {
    pub fn run(&self, device: &Device) -> Result<Times> {
        let time = self.time(device)?;
        Ok(match device.info().kind {
            DeviceKind::Emulator => Times { measured: None, modelled: Some(time) },
            DeviceKind::Vc4 => {
                let model = self.time(&Device::emulator(0)?)?;
                Times { measured: Some(time), modelled: Some(model) }
            }
            _ => Times { measured: Some(time), modelled: None },
        })
    }

    fn time(&self, device: &Device) -> Result<Duration> {
        match self.subject {
            Subject::Kernel(items) => kernels::run(device, self.name, items),
            Subject::Probe(probe) => run_probe(device, probe),
        }
    }
}

/// Gives the modelled time if there is one, and otherwise the host's.
fn run_probe(device: &Device, probe: &Probe) -> Result<Duration> {
    let device = device.in_this_process()?;
    let machine = device.0.machine().ok_or_else(|| Error::Unavailable("the device has no QPUs".into()))?;
    let trial = Trial::new(probe, &|bytes| machine.allocate(bytes))?;
    let piece =
        Piece { entries: &trial.entries, ranges: &trial.ranges(), excused: &[], is_late: &|| false, profile: false };
    let started = Instant::now();
    let time = match machine.execute(&piece).map_err(|trap| Error::Fault(trap.message))? {
        Some(report) => Duration::from_secs_f64(Board::Pi3B.timing().seconds(report.slots)),
        None => started.elapsed(),
    };
    trial.check().map(|()| time)
}
