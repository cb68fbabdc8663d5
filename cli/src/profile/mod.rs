//! `quadrille profile`, and the profile of `quadrille run`.

mod page;
mod table;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use quadrille_hostrt::{Event, LaunchStats, LineProfile};

use crate::{Result, files};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  QUADRILLE_PROFILE=1 QUADRILLE_STATS=stats.jsonl python3 program.py\n  \
    quadrille profile stats.jsonl --html profile.html")]
pub struct Arguments {
    /// The file that QUADRILLE_STATS named; - is standard input
    file: PathBuf,
    /// Write a web page instead of text
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

/// All launches of one kernel, added up.
struct Total {
    stats: LaunchStats,
    launches: usize,
}

pub fn main(arguments: Arguments) -> Result {
    let (bytes, name) = (files::read(&arguments.file)?, files::name(&arguments.file));
    let launches = serde_json::Deserializer::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
    let launches = launches.into_iter().collect::<serde_json::Result<Vec<LaunchStats>>>();
    let launches = launches.map_err(|error| format!("{name} is not a file of QUADRILLE_STATS: {error}"))?;
    if let Some(page) = &arguments.html {
        files::expect_different(&arguments.file, page)?;
        return write_page(page, &launches);
    }
    let report = |Total { stats, launches }: &Total| {
        let (kernel, milliseconds) = (table::printable(&stats.kernel), 1e3 * stats.seconds);
        format!(
            "{kernel}: {} slots, {milliseconds:.3} ms in {}\n{}",
            stats.slots,
            counted(*launches),
            table::report(stats)
        )
    };
    files::print(Vec::from_iter(totals(&launches)?.iter().map(report)).join("\n"))
}

pub fn of_event(event: &Event, device: &str) -> String {
    let milliseconds = event.timestamps().map_or(0.0, |times| (times.ended - times.started) as f64 / 1e6);
    let Some(stats) = event.stats().filter(|stats| stats.slots > 0) else {
        return format!("{milliseconds:.3} ms, measured on {device}\n");
    };
    let (kernel, slots) = (&stats.kernel, stats.slots);
    format!("{kernel}: {slots} slots, {milliseconds:.3} ms, modelled on {device}\n{}", table::report(&stats))
}

pub fn write_page(path: &Path, launches: &[LaunchStats]) -> Result {
    files::write(path, page::write(launches, &totals(launches)?)?.as_bytes())
}

fn counted(launches: usize) -> String {
    format!("{launches} launch{}", if launches == 1 { "" } else { "es" })
}

/// What tells one kernel from another.
fn identity(stats: &LaunchStats) -> (Option<u32>, &str) {
    (stats.program, &stats.kernel)
}

/// The longest first.
fn totals(launches: &[LaunchStats]) -> Result<Vec<Total>> {
    let mut kernels = BTreeMap::<_, Vec<_>>::new();
    for stats in launches.iter().filter(|stats| stats.slots > 0 && stats.qpus > 0) {
        kernels.entry(identity(stats)).or_default().push(stats);
    }
    if kernels.is_empty() {
        return Err("there is nothing to profile: only launches on the emulator count their time".into());
    }
    let mut totals = Vec::from_iter(kernels.values().map(|launches| add_up(launches)));
    totals.sort_by(|a, b| b.stats.seconds.total_cmp(&a.stats.seconds));
    Ok(totals)
}

/// What is said of the code is that of the longest launch.
fn add_up(launches: &[&LaunchStats]) -> Total {
    let sum = |field: fn(&LaunchStats) -> u64| launches.iter().map(|stats| field(stats)).fold(0, u64::saturating_add);
    let mut lines = BTreeMap::new();
    for line in launches.iter().flat_map(|stats| &stats.lines) {
        let empty = || LineProfile { slots: Default::default(), ..line.clone() };
        let total = lines.entry((&line.file, line.line)).or_insert_with(empty);
        total.slots.iter_mut().zip(line.slots).for_each(|(total, more)| *total = total.saturating_add(more));
    }
    let longest = launches.iter().copied().max_by_key(|stats| stats.slots).cloned().unwrap_or_default();
    let stats = LaunchStats {
        instructions: sum(|it| it.instructions),
        slots: sum(|it| it.slots),
        seconds: launches.iter().map(|stats| stats.seconds).sum(),
        busy_qpus: launches.iter().map(|stats| stats.busy_qpus).max().unwrap_or(0),
        // The start of a launch's first piece is no part of its slots.
        pieces: sum(|it| it.pieces.saturating_sub(1).into()).saturating_add(1).try_into().unwrap_or(u32::MAX),
        dram_read_bytes: sum(|it| it.dram_read_bytes),
        dram_written_bytes: sum(|it| it.dram_written_bytes),
        dram_slots: sum(|it| it.dram_slots),
        lines: lines.into_values().collect(),
        ..longest
    };
    Total { stats, launches: launches.len() }
}
