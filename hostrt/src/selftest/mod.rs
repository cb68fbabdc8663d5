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

type Counters = Vec<(&'static str, u64)>;

/// How long a check's code ran.
#[derive(Clone, Debug)]
pub struct Times {
    /// By the host's clock, or by the device's if it has one. The emulator has none.
    pub measured: Option<Duration>,
    /// On the emulator, for devices that run QPU code.
    pub modelled: Option<Duration>,
    /// The performance counters of a Pi 4 or 5 over that time.
    pub counters: Counters,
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
        let device = &device.in_this_process()?;
        let (time, counters) = self.time(device)?;
        let (measured, modelled) = match device.0.machine() {
            _ if device.info().kind == DeviceKind::Emulator => (None, Some(time)),
            Some(machine) => {
                let model = Device::emulated(Emulation { board: Board::with(machine.gpu()), ..Emulation::default() })?;
                (Some(time), Some(self.time(&model)?.0))
            }
            None => (Some(time), None),
        };
        Ok(Times { measured, modelled, counters })
    }

    fn time(&self, device: &Device) -> Result<(Duration, Counters)> {
        match self.subject {
            Subject::Kernel(items) => kernels::run(device, self.name, items),
            Subject::Probe(probe) => run_probe(device, probe),
        }
    }
}

/// The result of `work`, and what the device's performance counters saw of it.
fn counted<T>(device: &Device, work: impl Fn() -> Result<T>) -> Result<(T, Counters)> {
    let mut result = None;
    let counters = device.0.machine().map(|machine| machine.count_during(&mut || result = Some(work())));
    Ok((result.unwrap_or_else(work)?, counters.unwrap_or_default()))
}

/// Gives the modelled time if there is one, and otherwise the host's.
fn run_probe(device: &Device, probe: &dyn Probe) -> Result<(Duration, Counters)> {
    let machine = device.0.machine().ok_or_else(|| Error::Unavailable("the device has no QPUs".into()))?;
    let trial = probe.prepare(machine.gpu(), &|bytes| machine.allocate(bytes))?;
    let timed = counted(device, || {
        let started = Instant::now();
        Ok(trial.run(machine)?.map_or_else(|| started.elapsed(), Duration::from_secs_f64))
    })?;
    trial.check().map(|()| timed)
}
