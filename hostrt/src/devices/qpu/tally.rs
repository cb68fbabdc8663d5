//! Adds up an emulator's counts of a launch's pieces.

use std::collections::BTreeMap;
use std::time::Duration;

use quadrille_backend::qpu::{self, Cause};
use quadrille_qpu_asm::v3d::Job;

use super::gpu::qpus;
use super::{Gpu, Start};
use crate::{LaunchStats, LineProfile, TimeUse};

/// What an emulator counts in one piece. Waiting is summed over QPUs.
pub(crate) struct Counts {
    pub instructions: u64,
    pub slots: u64,
    pub slot_seconds: f64,
    /// The host's cost of starting a piece.
    pub launch_slots: u64,
    pub dram_read_bytes: u64,
    pub dram_written_bytes: u64,
    /// The least time in which the DRAM can move those bytes.
    pub dram_slots: f64,
    pub stalls: Vec<(&'static str, u64)>,
    /// The address of the first instruction that loaded from where it was only excused.
    pub stray_load: Option<u32>,
    pub profile: Vec<InstructionCounts>,
}

pub(crate) struct InstructionCounts {
    pub address: u32,
    /// In the order of [`TimeUse::ALL`].
    pub slots: [u64; TimeUse::ALL.len()],
    /// If it shows a mask: how many lanes it has shown, and how many of them were idle.
    pub lanes: (u64, u64),
}

pub(super) struct Tally<'a> {
    stats: LaunchStats,
    gpu: Gpu,
    slot_seconds: Option<f64>,
    dram_slots: f64,
    /// By file, line and mask.
    lines: BTreeMap<(&'a str, u32, u32), [u64; TimeUse::ALL.len()]>,
    /// How many lanes each mask has shown, and how many of them were idle.
    masks: BTreeMap<u32, (u64, u64)>,
}

impl<'a> Tally<'a> {
    pub fn new(kernel: &qpu::Kernel, gpu: Gpu) -> Self {
        let (lanes, batches) = kernel.lanes_and_batches();
        let (name, spills) = (kernel.name.clone(), kernel.spills);
        let code_words = kernel.code.len();
        let stats =
            LaunchStats { kernel: name, spills, lanes, batches, code_words, qpus: qpus(gpu), ..LaunchStats::default() };
        Self { stats, gpu, slot_seconds: None, dram_slots: 0.0, lines: BTreeMap::new(), masks: BTreeMap::new() }
    }

    pub fn add_piece(&mut self, start: &Start, counts: Option<&Counts>, launch: &qpu::Launch<'a>) {
        let stats = &mut self.stats;
        stats.pieces += 1;
        let threads = match (start, self.gpu) {
            (Start::Programs(entries), _) => entries.len() as u32,
            (&Start::Job(words), Gpu::V3d(chip)) => Job::decode(words, chip).map_or(0, |job| job.batches),
            (Start::Job(_), Gpu::Vc4) => 0,
        };
        stats.busy_qpus = stats.busy_qpus.max(threads.min(stats.qpus));
        let Some(counts) = counts else { return };
        self.slot_seconds = Some(counts.slot_seconds);
        self.dram_slots += counts.dram_slots;
        stats.instructions += counts.instructions;
        stats.slots += counts.slots + if stats.pieces > 1 { counts.launch_slots } else { 0 };
        stats.launch_slots = counts.launch_slots;
        stats.dram_read_bytes += counts.dram_read_bytes;
        stats.dram_written_bytes += counts.dram_written_bytes;
        for &(name, slots) in &counts.stalls {
            *stats.stalls.entry(name).or_default() += slots;
        }
        for sample in &counts.profile {
            let origin = launch.origin_at(sample.address);
            attribute(sample, origin.cause, self.lines.entry((origin.file, origin.line, origin.mask)).or_default());
            let (shown, idle) = self.masks.entry(origin.mask).or_default();
            (*shown, *idle) = (*shown + sample.lanes.0, *idle + sample.lanes.1);
        }
    }

    /// `measured` counts if there is no model.
    pub fn finish(self, measured: Duration) -> LaunchStats {
        let seconds = self.slot_seconds.map_or(measured.as_secs_f64(), |each| self.stats.slots as f64 * each);
        let mut lines: Vec<LineProfile> = Vec::new();
        for ((file, line, mask), mut slots) in self.lines {
            let (shown, idle) = self.masks[&mask];
            let wasted = (slots[TimeUse::Alu as usize] as f64 * idle as f64 / shown.max(1) as f64) as u64;
            slots[TimeUse::Alu as usize] -= wasted;
            slots[TimeUse::IdleLanes as usize] = wasted;
            match lines.last_mut().filter(|last| last.file == file && last.line == line) {
                Some(last) => last.slots.iter_mut().zip(slots).for_each(|(total, more)| *total += more),
                None => lines.push(LineProfile { file: file.into(), line, text: String::new(), slots }),
            }
        }
        LaunchStats { dram_slots: self.dram_slots as u64, seconds, lines, ..self.stats }
    }
}

/// All the time of a spill or a barrier counts as that, whatever it waits for.
fn attribute(sample: &InstructionCounts, cause: Cause, slots: &mut [u64]) {
    for (unit, time) in TimeUse::ALL.into_iter().zip(sample.slots) {
        let used_for = match cause {
            Cause::Rounding if unit == TimeUse::Alu => TimeUse::Rounding,
            Cause::Work | Cause::Rounding => unit,
            Cause::Spill => TimeUse::Spill,
            Cause::Barrier => TimeUse::Barrier,
        };
        slots[used_for as usize] += time;
    }
}
