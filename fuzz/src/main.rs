//! Runs seeded campaigns from the command line.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{Args, Parser};
use quadrille_fuzz::bytes::TARGETS;
use quadrille_fuzz::kernels::{Checker, Verdict, Way, generate, shrink};
use quadrille_hostrt::{Board, DeviceKind};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Parser)]
enum Command {
    /// Checks generated kernels, and prints those that fail after shrinking them.
    Kernels(Campaign),
    /// Prints the kernel of a seed.
    Show { seed: u64 },
    /// Prints a line of JSON for each seed, with the kernel, our OpenCL C for it, its launch and the right result.
    Export { first: u64, count: u64 },
    /// Writes valid inputs for each byte target to DIRECTORY/TARGET/corpus.
    Seeds { directory: PathBuf },
}

#[derive(Args)]
struct Campaign {
    /// The first seed.
    first: u64,
    /// How many seeds to try.
    #[arg(default_value_t = 1)]
    count: u64,
    /// Runs the kernels on the `cuda` or `opencl` device instead of the optimizer and the emulator.
    #[arg(long, value_parser = text_device)]
    device: Option<DeviceKind>,
    /// The emulated board. Without one, seeds go to a Pi 3, 4 and 5 in turn.
    #[arg(long, value_parser = |name: &str| Board::from_name(name).ok_or("expected pi3b, pi4, pi5 or the like"))]
    board: Option<Board>,
    /// Seconds to spend on shrinking each failure. With 0, only its message is printed.
    #[arg(long, default_value_t = 120)]
    shrink: u64,
    /// Stops after this many failures.
    #[arg(long, default_value_t = 10)]
    failures: usize,
}

fn text_device(name: &str) -> Result<DeviceKind, &'static str> {
    [DeviceKind::Cuda, DeviceKind::OpenCl].into_iter().find(|kind| kind.name() == name).ok_or("expected cuda or opencl")
}

impl Campaign {
    /// `None` if the device cannot run it.
    fn passes(&self, checker: &mut Checker, seed: u64) -> Option<bool> {
        let case = generate(seed);
        let ways = match self.device {
            Some(kind) => vec![Way::Device { kind, specialize: seed.is_multiple_of(2) }],
            None => self.board.map_or_else(|| Way::choose(seed), |board| Way::on(board, seed)),
        };
        match checker.check(&case, &ways) {
            Verdict::Agreed => return Some(true),
            Verdict::Skipped => return None,
            Verdict::Invalid(error) => println!("seed {seed}: the reference failed: {}", error.to_string().trim_end()),
            Verdict::Failed(failure) => {
                println!("seed {seed}: {:?}: {}", failure.way, failure.message.trim_end());
                if self.shrink > 0 && !checker.is_device_lost() {
                    let (case, failure) = shrink(checker, case, failure, Duration::from_secs(self.shrink));
                    println!("// {:?}\n// {}\n{case}", failure.way, failure.message.trim_end());
                }
            }
        }
        Some(false)
    }

    fn run(&self) -> ExitCode {
        let mut checker = Checker::default();
        let (mut done, mut failed, mut reported) = (0, 0, Instant::now());
        for seed in (0..self.count).map(|index| self.first.wrapping_add(index)) {
            let Some(passes) = self.passes(&mut checker, seed) else { continue };
            failed += usize::from(!passes);
            done += 1;
            if checker.is_device_lost() {
                eprintln!("stopped at seed {seed}, because the device refuses further work");
            }
            if checker.is_device_lost() || failed >= self.failures {
                break;
            }
            if reported.elapsed() > PROGRESS_INTERVAL {
                eprintln!("{done} of {} run, {failed} failed", self.count);
                reported = Instant::now();
            }
        }
        eprintln!("{done} run, {failed} failed");
        if failed == 0 && done > 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

fn write_seeds(directory: &Path) -> std::io::Result<()> {
    for target in &TARGETS {
        let corpus = directory.join(target.name).join("corpus");
        std::fs::create_dir_all(&corpus)?;
        for (index, seed) in (target.seeds)().iter().enumerate() {
            std::fs::write(corpus.join(format!("seed-{index}")), seed)?;
        }
    }
    Ok(())
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    match Command::parse() {
        Command::Kernels(campaign) => return Ok(campaign.run()),
        Command::Show { seed } => print!("{}", generate(seed)),
        Command::Export { first, count } => {
            for seed in (first..).take(count as usize) {
                println!("{}", generate(seed).to_json(seed)?);
            }
        }
        Command::Seeds { directory } => write_seeds(&directory)?,
    }
    Ok(ExitCode::SUCCESS)
}
