//! Adds up the emulator's reports of a launch's pieces.

use std::collections::BTreeMap;

use quadrille_backend::qpu::{self, Cause};
use quadrille_emulator::{Board, Report, Sample, Stall};

use crate::{LaunchStats, LineProfile, TimeUse};

/// The 100 µs that starting the QPUs through the mailbox takes.
const LAUNCH_SLOTS: u64 = 7500;
const DRAM_BURST_BYTES: u64 = 32;

pub(super) struct Tally<'a> {
    stats: LaunchStats,
    is_modelled: bool,
    lines: BTreeMap<(&'a str, u32), [u64; TimeUse::ALL.len()]>,
}

impl<'a> Tally<'a> {
    pub fn new(kernel: &qpu::Kernel) -> Self {
        let (lanes, batches) = kernel.lanes_and_batches();
        let (name, spills) = (kernel.name.clone(), kernel.spills);
        let code_words = kernel.code.len();
        let stats = LaunchStats { kernel: name, spills, lanes, batches, code_words, ..LaunchStats::default() };
        Self { stats, is_modelled: false, lines: BTreeMap::new() }
    }

    pub fn add_piece(&mut self, report: Option<&Report>, launch: &qpu::Launch<'a>) {
        let stats = &mut self.stats;
        stats.pieces += 1;
        let Some(report) = report else { return };
        self.is_modelled = true;
        stats.instructions += report.instructions;
        stats.slots += report.slots + if stats.pieces > 1 { LAUNCH_SLOTS } else { 0 };
        stats.launch_slots = LAUNCH_SLOTS;
        stats.dram_read_bytes += report.dram_read_bytes;
        stats.dram_written_bytes += report.dram_written_bytes;
        for stall in Stall::ALL {
            *stats.stalls.entry(stall.name()).or_default() += report.stalls.slots(stall);
        }
        for sample in &report.profile {
            let origin = launch.origin_at(sample.address);
            attribute(sample, origin.cause, self.lines.entry((origin.file, origin.line)).or_default());
        }
    }

    pub fn modelled_seconds(&self) -> Option<f64> {
        self.is_modelled.then(|| Board::Pi3B.timing().seconds(self.stats.slots))
    }

    pub fn finish(self) -> LaunchStats {
        let bursts = (self.stats.dram_read_bytes + self.stats.dram_written_bytes).div_ceil(DRAM_BURST_BYTES);
        let dram_slots = (bursts as f64 * Board::Pi3B.timing().dram_burst) as u64;
        let profile = |((file, line), slots): ((&str, _), _)| LineProfile { file: file.into(), line, slots };
        LaunchStats { dram_slots, lines: self.lines.into_iter().map(profile).collect(), ..self.stats }
    }
}

/// All the time of a spill or a barrier counts as that, whatever it waits for.
fn attribute(sample: &Sample, cause: Cause, slots: &mut [u64]) {
    let stalled = Stall::ALL.map(|stall| {
        let unit = match stall {
            Stall::Instruction | Stall::Uniform => TimeUse::Fetch,
            Stall::Tmu => TimeUse::Tmu,
            Stall::Vpm | Stall::DmaLoad | Stall::DmaStore | Stall::Mutex => TimeUse::Dma,
            Stall::Semaphore => TimeUse::Barrier,
        };
        (unit, sample.stalls.slots(stall))
    });
    for (unit, time) in stalled.into_iter().chain([(TimeUse::Alu, sample.instructions)]) {
        let used_for = match cause {
            Cause::Work => unit,
            Cause::Spill => TimeUse::Spill,
            Cause::Barrier => TimeUse::Barrier,
        };
        slots[used_for as usize] += time;
    }
}
