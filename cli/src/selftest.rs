//! `quadrille selftest`.

use std::time::Duration;

use quadrille_hostrt::selftest::{self, Times};
use quadrille_hostrt::{DeviceKind, Error};

use crate::{Result, devices, doctor, files};

const COUNTERS_A_LINE: usize = 5;

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only these checks
    checks: Vec<String>,
    /// The kind of device [default: as QUADRILLE_DEVICE chooses]
    #[arg(short, long, value_parser = devices::kind_parser())]
    device: Option<DeviceKind>,
    /// Name the checks and say what each shows, without running any
    #[arg(long)]
    list: bool,
}

fn microseconds(time: Option<Duration>) -> String {
    time.map_or("-".into(), |time| format!("{:.1}", time.as_secs_f64() * 1e6))
}

pub fn main(arguments: Arguments) -> Result {
    let device = &devices::open(arguments.device)?;
    let mut checks = selftest::checks(device);
    if let Some(name) = arguments.checks.iter().find(|&name| !checks.iter().any(|check| check.name == name)) {
        return Err(format!("this device has no check `{name}`: see `quadrille selftest --list`").into());
    }
    checks.retain(|check| arguments.checks.is_empty() || arguments.checks.iter().any(|name| name == check.name));
    if arguments.list {
        return files::print(
            checks.iter().map(|check| format!("{:<25}{}\n", check.name, check.statement)).collect::<String>(),
        );
    }

    let mut findings = doctor::diagnose()?.findings;
    findings.push(("Device", format!("{}: {}", device.info().kind.name(), device.info().name)));
    let heading = format!("{:<25}{:<8}{:>13}{:>13}", "check", "result", "measured us", "modelled us");
    files::print(format!("{}\n{heading}\n", doctor::table(&findings)))?;
    let mut passed = 0;
    for check in &checks {
        // The name comes first, so that it is on the screen if the check hangs the board.
        files::print(format!("{:<25}", check.name))?;
        match check.run(device) {
            Ok(Times { measured, modelled, counters }) => {
                passed += 1;
                files::print(format!("{:<8}{:>13}{:>13}\n", "ok", microseconds(measured), microseconds(modelled)))?;
                let counts = Vec::from_iter(counters.iter().map(|(name, count)| format!("{name}={count}")));
                counts.chunks(COUNTERS_A_LINE).try_for_each(|line| files::print(format!("  {}\n", line.join(" "))))?;
            }
            Err(error) => {
                files::print(format!("FAILED\n  Expected: {}\n  Found:    {error}\n", check.statement))?;
                if let Some(fallback) = check.fallback {
                    files::print(format!("  Kernels do without it: {fallback}.\n"))?;
                }
                // After a hang, each further check would only risk the board again.
                if matches!(error, Error::Fault(_)) {
                    break;
                }
            }
        }
    }
    files::print(format!("\n{passed} of {} checks passed.\n", checks.len()))?;
    if passed == checks.len() { Ok(()) } else { Err("the self-test failed: please put this report in a bug".into()) }
}
