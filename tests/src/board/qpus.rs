//! The QPUs: the emulator while all is well, and what happens to a launch when it is not.

use std::time::Duration;

use quadrille_emulator::{Entry, Leftovers, Memory, Report, RunOptions};
use quadrille_qpu_asm::hazard::{Effects, Units};
use quadrille_qpu_asm::{Instruction, QPUS};

use super::chip::{Chip, Mishap, Runaway};

/// How many QPUs stay in a kernel that has not ended.
const RUNAWAY_QPUS: usize = 4;
/// A slow kernel ends during this launch after its own.
const SLOW_LAUNCHES: u32 = 3;
/// What a kernel leaves that is stopped half-way. Nobody knows whether a power cut clears it.
const DEBRIS: Leftovers =
    Leftovers { semaphores: [2, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 3], is_mutex_held: true };

/// What the host can see of a launch. Times count from its start.
#[derive(Default)]
pub(super) struct Progress {
    /// Programs that end, of this launch or an earlier one.
    pub completed: u32,
    /// Until the last program has a QPU.
    pub queued_for: Duration,
    pub interrupt: Option<Duration>,
}

impl Chip {
    fn time(&self, slots: u64) -> Duration {
        Duration::from_secs_f64(self.emulator.config().timing.seconds(slots))
    }

    /// Runs programs, which `entries` may look up in memory.
    pub(super) fn run(&mut self, keep_caches: bool, entries: impl FnOnce(&Memory) -> Vec<Entry>) -> Progress {
        let is_crowded = self.is_running_away();
        if !self.has_power {
            return Progress::default();
        }
        self.regions.retain(|_, region| region.is_alive());
        let regions = self.regions.iter().filter(|(_, region)| region.is_locked);
        let handles = regions.clone().map(|(&handle, _)| handle).collect();
        let mut mappings: Vec<_> = regions.map(|(_, region)| (region.address, self.map(region))).collect();
        let mut memory = Memory::new();
        for (address, bytes) in &mut mappings {
            assert_eq!(*address & 0xc000_0000, self.setup.coherent_alias(), "the ARM would see stale data");
            memory.map(*address, bytes).unwrap();
        }
        let entries = entries(&memory);
        if is_crowded {
            return self.run_beside_runaway(&mut memory, &entries);
        }
        let is_isolated =
            self.leftovers != Leftovers::default() && self.run_isolated(&mut memory, entries[0]).is_some();
        let leftovers = if is_isolated { Leftovers::default() } else { std::mem::take(&mut self.leftovers) };
        let options = RunOptions { keep_caches, leftovers, ..RunOptions::default() };
        let (mishap, progress) = match self.emulator.run(&mut memory, &entries, &options) {
            Ok(report) => {
                assert_eq!(report.interrupts, 1, "the firmware waits for one interrupt");
                assert!(self.time(report.slots) < Duration::from_millis(400), "a piece nears the mailbox's limit");
                let (is_kernel, interrupt) = (report.dram_written_bytes > 0, Some(self.time(report.interrupt_slots)));
                self.launches += usize::from(is_kernel);
                let progress = Progress { completed: entries.len() as u32, interrupt, ..Progress::default() };
                (self.mishap.take_if(|_| is_kernel), progress)
            }
            Err(error) if self.emulator.config().quirks.is_empty() => panic!("{error}"),
            Err(_) => (Some(Mishap::Hang), Progress::default()),
        };
        match mishap {
            None => return progress,
            Some(Mishap::VpmError) => {
                self.v3d.errors |= 1 << 4;
                return progress;
            }
            Some(Mishap::PowerCut) => (self.has_power, self.is_tripped) = (false, true),
            Some(mishap) => {
                (self.runaway, self.leftovers) = (Some(Runaway { mishap, handles, launches: 0 }), DEBRIS);
                self.is_caller_killed = mishap == Mishap::Kill;
            }
        }
        Progress::default()
    }

    /// A kill takes effect once the firmware or the register has answered.
    pub(super) fn return_to_caller(&mut self) {
        if std::mem::take(&mut self.is_caller_killed) {
            std::panic::resume_unwind(Box::new("killed"));
        }
    }

    /// Runs a program alone, if it uses nothing that QPUs share.
    fn run_isolated(&mut self, memory: &mut Memory, entry: Entry) -> Option<Report> {
        let shared = Units::VPM | Units::SETUPS | Units::DMA_LOAD | Units::DMA_STORE | Units::MUTEX | Units::SEMAPHORES;
        for address in (entry.code..).step_by(8) {
            let word = u64::from_le_bytes(memory.bytes(address, 8)?.try_into().unwrap());
            let effects = Effects::of(&Instruction::decode(word).ok()?);
            let touched = effects.reads | effects.writes;
            if touched.intersects(shared) {
                return None;
            } else if touched.contains(Units::END) {
                break;
            }
        }
        self.emulator.run(memory, &[entry], &RunOptions::default()).ok()
    }

    /// The programs take turns on the QPUs that are left.
    fn run_beside_runaway(&mut self, memory: &mut Memory, entries: &[Entry]) -> Progress {
        let mut progress = Progress { completed: entries.len() as u32, ..Progress::default() };
        let (mut free_at, mut last) = ([Duration::ZERO; QPUS - RUNAWAY_QPUS], None);
        for &entry in entries {
            if last.as_ref().is_none_or(|(earlier, _)| *earlier != entry) {
                last = self.run_isolated(memory, entry).map(|report| (entry, report));
            }
            let (_, report) = last.as_ref().expect("a program shares the VPM, mutex or semaphores with a runaway");
            let qpu = free_at.iter_mut().min().unwrap();
            progress.queued_for = *qpu;
            progress.interrupt = progress.interrupt.or((report.interrupts > 0).then_some(*qpu));
            *qpu += self.time(report.slots);
        }
        let runaway = self.runaway.as_mut().unwrap();
        runaway.launches += 1;
        if runaway.mishap == Mishap::Slow && runaway.launches == SLOW_LAUNCHES {
            self.runaway = None;
            return Progress {
                completed: 2 * QPUS as u32,
                queued_for: Duration::ZERO,
                interrupt: Some(Duration::ZERO),
            };
        }
        progress
    }
}
