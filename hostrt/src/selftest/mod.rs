//! Checks of a device against known results, for `quadrille selftest`.

mod kernels;
mod probes;
mod script;

use std::time::Duration;

use quadrille_emulator::ASSUMPTIONS;

use crate::{Device, DeviceKind, Error, Result};

/// What one check runs.
#[derive(Clone, Copy)]
enum Subject {
    /// A kernel of `kernels.cl`.
    Kernel,
    /// QPU code that tries one of the emulator's assumptions.
    Probe(probes::Probe),
}

#[derive(Clone, Copy)]
pub struct Check {
    pub name: &'static str,
    /// What holds if it passes.
    pub statement: &'static str,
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

/// The checks for a device, the safest first. Compiled kernels count on the assumptions, so they come after the probes.
pub fn checks(device: &Device) -> Vec<Check> {
    let probe = |&(name, probe): &(&'static str, probes::Probe)| {
        let statement = ASSUMPTIONS.iter().find(|it| it.name == name).map_or(probes::BASICS, |it| it.statement);
        Check { name, statement, subject: Subject::Probe(probe) }
    };
    let probes = probes::ALL.iter().filter(|_| device.0.machine().is_some()).map(probe);
    probes.chain(kernels::ALL.map(|(name, statement)| Check { name, statement, subject: Subject::Kernel })).collect()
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
            Subject::Kernel => kernels::run(device, self.name),
            Subject::Probe(probe) => script::run(device, probe),
        }
    }
}

fn compare(got: &[u32], expected: &[u32]) -> Result<()> {
    let wrong: Vec<_> = (0..expected.len()).filter(|&index| got[index] != expected[index]).collect();
    let Some(&first) = wrong.first() else { return Ok(()) };
    Err(Error::Device(format!(
        "{} of {} words are wrong. Word {first} is {:#010x} instead of {:#010x}",
        wrong.len(),
        expected.len(),
        got[first],
        expected[first]
    )))
}
