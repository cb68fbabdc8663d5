//! Runs a launch: always the QPU that is furthest behind, until it would overtake another at something shared.

use crate::bandwidth::Bandwidth;
use crate::code::Code;
use crate::memory::Direction;
use crate::qpu::{Chip, Exit, Qpu};
use crate::timing::{SLOT, Time};
use crate::{Config, Error, Fault, Leftovers, Memory, Report, Rule, Sample, Waivers};
use quadrille_qpu_asm::{Instruction, QPUS};
use std::sync::atomic::{AtomicU64, Ordering};

/// One program of a launch, by bus addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub code: u32,
    pub uniforms: u32,
}

#[derive(Clone, Copy, Default)]
pub struct RunOptions<'a> {
    /// Asked about every millisecond of host time. If it says yes, the run ends with [`Error::Stopped`].
    pub stop: Option<&'a dyn Fn() -> bool>,
    /// Also ends with [`Error::Stopped`] soon after this much model time.
    pub max_slots: Option<u64>,
    /// An address, and a count to which the jumps there are added while the run goes on.
    pub watch: Option<(u32, &'a AtomicU64)>,
    /// Fills [`Report::profile`].
    pub profile: bool,
    /// On a VideoCore IV, the profile counts all time from this address on as a wait for a semaphore, in the branch
    /// that led there.
    pub routines: Option<u32>,
    /// Leaves the last launch's code, uniforms and data in the caches, like a host that does not clear them.
    pub keep_caches: bool,
    pub leftovers: Leftovers,
}

/// Counts the jumps to the address of [`RunOptions::watch`].
#[derive(Default)]
pub(crate) struct Watch {
    address: u32,
    jumps: u64,
}

impl Watch {
    #[inline(always)]
    pub fn note_jump(&mut self, target: u32) {
        self.jumps += u64::from(target == self.address);
    }

    pub fn report(&mut self, options: &RunOptions) {
        let jumps = std::mem::take(&mut self.jumps);
        if let Some((address, count)) = options.watch {
            count.fetch_add(if address == self.address { jumps } else { 0 }, Ordering::Relaxed);
            self.address = address;
        }
    }
}

/// Model time between two calls of [`RunOptions::stop`].
const POLL_INTERVAL: Time = 8192 * SLOT;

/// Keep it between launches: it remembers the code that it has decoded.
pub struct Emulator {
    /// By QPU number.
    qpus: Vec<Qpu>,
    chip: Box<Chip>,
    code: Code,
}

/// Programs go to QPUs from the last down, as measured on a Pi 3B. The mapping is its own inverse.
fn qpu_for(program: usize) -> usize {
    QPUS - 1 - program
}

impl Emulator {
    pub fn new(config: Config) -> Emulator {
        Emulator {
            qpus: (0..QPUS).map(Qpu::new).collect(),
            code: Code::new(&config),
            chip: Box::new(Chip::new(config)),
        }
    }

    pub fn config(&self) -> &Config {
        &self.chip.config
    }

    /// From now on, keeps what stores overwrite for [`undo`](Self::undo).
    pub fn keep_overwritten(&mut self) {
        self.chip.overwritten.get_or_insert_default();
    }

    /// Puts back what has been kept, wherever `memory` has it mapped, and keeps no more.
    pub fn undo(&mut self, memory: &mut Memory) {
        for (address, old) in self.chip.overwritten.take().into_iter().flatten().rev() {
            memory.bytes_mut(address, old.len()).into_iter().for_each(|bytes| bytes.copy_from_slice(&old));
        }
    }

    /// Runs the programs until all have ended. After an error, memory holds the stores made until then.
    pub fn run(&mut self, memory: &mut Memory, entries: &[Entry], options: &RunOptions) -> Result<Report, Error> {
        if !(1..=QPUS).contains(&entries.len()) {
            return Err(Error::Programs(entries.len()));
        }
        // Time goes on from launch to launch, which spares clearing every record of when a unit is busy.
        let start = Bandwidth::fresh_start(self.qpus.iter().map(|qpu| qpu.time).max().unwrap_or(0));
        if !options.keep_caches {
            self.code.clear_caches();
            self.chip.clear_caches();
        }
        self.chip.begin(options.profile, options.leftovers);
        (self.chip.routines, self.chip.callers) = (options.routines.unwrap_or(u32::MAX), Default::default());
        for (program, &entry) in entries.iter().enumerate() {
            self.qpus[qpu_for(program)].begin(entry, start, &mut self.chip);
        }
        self.run_vectorised(memory, start, options)?;
        Ok(Report { stray_load: memory.take_stray_reader(), ..self.report(start, entries.len()) })
    }

    fn run_vectorised(&mut self, memory: &mut Memory, start: Time, options: &RunOptions) -> Result<(), Error> {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        if let Some(avx2) = fearless_simd::Level::new().as_avx2() {
            return fearless_simd::Simd::vectorize(
                avx2,
                #[inline(always)]
                || self.interleave(memory, start, options),
            );
        }
        self.interleave(memory, start, options)
    }

    #[inline(always)]
    fn interleave(&mut self, memory: &mut Memory, start: Time, options: &RunOptions) -> Result<(), Error> {
        let (mut poll, mut last) = (start, 0);
        while let Some((number, time)) = self.chip.sync.next() {
            if time >= poll {
                let is_late = options.max_slots.is_some_and(|slots| (time - start) / SLOT > slots);
                if is_late || options.stop.is_some_and(|stop| stop()) {
                    return Err(Error::Stopped);
                }
                self.code.watch.report(options);
                poll = time + POLL_INTERVAL;
            }
            let qpu = &mut self.qpus[number];
            match qpu.run(time, &mut self.chip, &mut self.code, memory) {
                Ok(Exit::Yielded) => self.chip.sync.make_ready(number, qpu.time),
                Ok(Exit::Blocked) => {}
                Ok(Exit::Ended) => last = number,
                Err(rule) => return Err(self.fault(number, *rule)),
            }
        }
        self.code.watch.report(options);
        self.check_end(last)
    }

    fn check_end(&self, last: usize) -> Result<(), Error> {
        let sync = &self.chip.sync;
        if let Some(waiter) = sync.waits.iter().rposition(Option::is_some) {
            return Err(self.fault(waiter, Rule::Deadlock(sync.describe_waits())));
        }
        if !sync.semaphores_are_zero() && !self.chip.allows(Waivers::RAISED_SEMAPHORE) {
            return Err(self.fault(last, Rule::UntidyEnd("a semaphore above 0, which the next launch would inherit")));
        }
        Ok(())
    }

    #[cold]
    fn fault(&self, number: usize, rule: Rule) -> Error {
        let qpu = &self.qpus[number];
        let instruction = match qpu.op.and_then(|op| self.code.words[op]) {
            Some(word) => {
                Instruction::decode(word).map_or_else(|_| format!(".long {word:#018x}"), |valid| valid.to_string())
            }
            None => "?".into(),
        };
        Error::Fault(Box::new(Fault { qpu: number, program: qpu_for(number), address: qpu.pc, instruction, rule }))
    }

    fn report(&mut self, start: Time, programs: usize) -> Report {
        let traffic = self.chip.below.dram.traffic;
        let mut report = Report {
            dram_read_bytes: traffic[Direction::Read as usize],
            dram_written_bytes: traffic[Direction::Write as usize],
            interrupts: self.chip.interrupts,
            interrupt_slots: self.chip.last_interrupt.saturating_sub(start) / SLOT,
            profile: self.chip.profile.take().unwrap_or_default(),
            ..Report::default()
        };
        report.profile.retain(|sample| sample.instructions > 0);
        report.profile.extend(self.chip.callers.iter().map(|(&address, &stalls)| Sample {
            address,
            stalls,
            ..Sample::default()
        }));
        report.profile.sort_unstable_by_key(|sample| sample.address);
        for qpu in &self.qpus[QPUS - programs..] {
            report.instructions += qpu.instructions;
            report.stalls += qpu.stalls;
            report.slots = report.slots.max((qpu.time - start).div_ceil(SLOT));
        }
        report
    }
}
