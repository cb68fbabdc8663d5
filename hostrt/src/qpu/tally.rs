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
    /// By file, line and mask.
    lines: BTreeMap<(&'a str, u32, u32), [u64; TimeUse::ALL.len()]>,
    /// How many lanes each mask has shown, and how many of them were idle.
    masks: BTreeMap<u32, (u64, u64)>,
}

impl<'a> Tally<'a> {
    pub fn new(kernel: &qpu::Kernel) -> Self {
        let (lanes, batches) = kernel.lanes_and_batches();
        let (name, spills) = (kernel.name.clone(), kernel.spills);
        let code_words = kernel.code.len();
        let stats = LaunchStats { kernel: name, spills, lanes, batches, code_words, ..LaunchStats::default() };
        Self { stats, is_modelled: false, lines: BTreeMap::new(), masks: BTreeMap::new() }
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
            attribute(sample, origin.cause, self.lines.entry((origin.file, origin.line, origin.mask)).or_default());
            let (shown, idle) = self.masks.entry(origin.mask).or_default();
            (*shown, *idle) = (*shown + sample.shown_lanes, *idle + sample.shown_lanes - sample.nonzero_lanes);
        }
    }

    pub fn modelled_seconds(&self) -> Option<f64> {
        self.is_modelled.then(|| Board::Pi3B.timing().seconds(self.stats.slots))
    }

    pub fn finish(self) -> LaunchStats {
        let bursts = (self.stats.dram_read_bytes + self.stats.dram_written_bytes).div_ceil(DRAM_BURST_BYTES);
        let dram_slots = (bursts as f64 * Board::Pi3B.timing().dram_burst) as u64;
        let mut lines: Vec<LineProfile> = Vec::new();
        for ((file, line, mask), mut slots) in self.lines {
            let (shown, idle) = self.masks[&mask];
            let wasted = (slots[TimeUse::Alu as usize] as f64 * idle as f64 / shown.max(1) as f64) as u64;
            slots[TimeUse::Alu as usize] -= wasted;
            slots[TimeUse::IdleLanes as usize] = wasted;
            match lines.last_mut().filter(|last| last.file == file && last.line == line) {
                Some(last) => last.slots.iter_mut().zip(slots).for_each(|(total, more)| *total += more),
                None => lines.push(LineProfile { file: file.into(), line, slots }),
            }
        }
        LaunchStats { dram_slots, lines, ..self.stats }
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
            Cause::Rounding if unit == TimeUse::Alu => TimeUse::Rounding,
            Cause::Work | Cause::Rounding => unit,
            Cause::Spill => TimeUse::Spill,
            Cause::Barrier => TimeUse::Barrier,
        };
        slots[used_for as usize] += time;
    }
}
