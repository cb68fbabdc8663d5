//! Checks of a device against known results, for `quadrille selftest`.

mod kernels;

use std::time::{Duration, Instant};

use crate::devices::qpu::{Probe, compare};
use crate::{Board, Device, DeviceKind, Emulation, Error, Result};

/// What one check runs.
#[derive(Clone, Copy)]
enum Subject {
    /// A kernel of `kernels.cl`, on this many work-items.
    Kernel(usize),
    /// QPU code that tries an assumption about the chip.
    Probe(&'static dyn Probe),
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
    /// On the emulator, for devices that run QPU code.
    pub modelled: Option<Duration>,
}

/// The checks for a device, the safest first. Compiled kernels come after the probes.
pub fn checks(device: &Device) -> Vec<Check> {
    let probe = |probe: &'static dyn Probe| Check {
        name: probe.name(),
        statement: probe.statement(),
        fallback: probe.fallback(),
        subject: Subject::Probe(probe),
    };
    let kernel = |(name, items, statement)| Check { name, statement, fallback: None, subject: Subject::Kernel(items) };
    device
        .0
        .machine()
        .into_iter()
        .flat_map(|machine| machine.probes())
        .map(probe)
        .chain(kernels::ALL.map(kernel))
        .collect()
}

impl Check {
    pub fn run(&self, device: &Device) -> Result<Times> {
        let time = self.time(device)?;
        Ok(match device.0.machine() {
            _ if device.info().kind == DeviceKind::Emulator => Times { measured: None, modelled: Some(time) },
            Some(machine) => {
                let model = Device::emulated(Emulation { board: Board::with(machine.gpu()), ..Emulation::default() })?;
                Times { measured: Some(time), modelled: Some(self.time(&model)?) }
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
fn run_probe(device: &Device, probe: &dyn Probe) -> Result<Duration> {
    let device = device.in_this_process()?;
    let machine = device.0.machine().ok_or_else(|| Error::Unavailable("the device has no QPUs".into()))?;
    let trial = probe.prepare(machine.gpu(), &|bytes| machine.allocate(bytes))?;
    let started = Instant::now();
    let time = trial.run(machine)?.map_or_else(|| started.elapsed(), Duration::from_secs_f64);
    trial.check().map(|()| time)
}
