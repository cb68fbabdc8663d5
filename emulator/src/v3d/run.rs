//! Runs a job: hands batches to QPUs, and gives a turn to whichever QPU is furthest behind.
//!
//! A thread keeps its QPU, through any stall, until it switches or ends. Which QPU gets a batch, which ready thread
//! runs next and how far one QPU gets ahead of the others all vary with the seed.

use super::code::Code;
use super::dispatch::Dispatcher;
use super::error::{Checked, broken};
use super::thread::{Exit, Shared, Thread};
use super::{Config, Error, Fault, Rule, Waivers};
use crate::memory::{Direction, Line};
use crate::noise::Noise;
use crate::timing::{SLOT, Time, ticks};
use crate::{Memory, Report, RunOptions, Stall};
use quadrille_qpu_asm::v3d::{Instruction, Job, JobError, Threads};

const NEVER: Time = Time::MAX;
/// A turn lasts about this long at most, even if no other QPU has work.
const LONGEST_TURN: Time = 1024 * SLOT;
/// Model time between two calls of [`RunOptions::stop`].
const POLL_INTERVAL: Time = 8192 * SLOT;
const PLACES: usize = Threads::Four as usize;

pub struct Emulator {
    config: Config,
    noise: Noise,
    /// Each line that a job has changed, as it was before that job.
    overwritten: Option<Vec<(u32, Line)>>,
}

impl Emulator {
    pub fn new(config: Config) -> Emulator {
        Emulator { noise: Noise::new(!config.seed), config, overwritten: None }
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// From now on, keeps what stores overwrite for [`undo`](Self::undo).
    pub fn keep_overwritten(&mut self) {
        self.overwritten.get_or_insert_default();
    }

    /// Puts back what has been kept, wherever `memory` has it mapped, and keeps no more.
    pub fn undo(&mut self, memory: &mut Memory) {
        self.overwritten.take().into_iter().flatten().rev().for_each(|(number, line)| memory.put_line(number, &line));
    }

    /// Runs the job that these words describe. As under Linux, it starts with empty caches. After an error, memory
    /// holds some of the stores made until then.
    ///
    /// The report counts waiting at a barrier as [`Stall::Semaphore`], and waiting for a thread to start or for the
    /// special function unit as [`Stall::Instruction`].
    pub fn run(&mut self, memory: &mut Memory, job: [u32; 7], options: &RunOptions) -> Result<Report, Error> {
        let config = &self.config;
        if !(1..=4).contains(&config.chip.slices) {
            return Err(Error::Slices(config.chip.slices));
        }
        let job = Job::decode(job, config.chip)?;
        if !job.is_consistent() && !config.allows(Waivers::INCONSISTENT_JOB) {
            return Err(JobError::Inconsistent.into());
        }
        let mut run = Run {
            shared: Shared::new(config, job, Noise::new(self.noise.word().into()), options.profile),
            code: Code::new(config),
            dispatcher: Dispatcher::new(job, config),
            qpus: (0..config.chip.qpus()).map(|_| Qpu::default()).collect(),
            next_turns: vec![NEVER; config.chip.qpus()],
            last_start: 0,
            end: 0,
        };
        let outcome = run.vectorised(memory, options);
        self.overwritten.iter_mut().for_each(|kept| kept.extend(run.shared.caches.at_start.copies()));
        let stray_load = memory.take_stray_reader();
        outcome.map(|()| Report { stray_load, ..run.report() })
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Free,
    /// From then on; until then it waits for that.
    Ready(Time, Stall),
    AtBarrier,
}

/// Two threads have the even places.
#[derive(Default)]
struct Qpu {
    time: Time,
    states: [State; PLACES],
    /// Each is made when it is first needed.
    threads: [Option<Box<Thread>>; PLACES],
    running: Option<usize>,
}

impl Qpu {
    fn load(&self) -> usize {
        self.states.iter().filter(|&&state| state != State::Free).count()
    }

    fn ready_time(&self, place: usize) -> Time {
        if let State::Ready(time, _) = self.states[place] { time.max(self.time) } else { NEVER }
    }

    fn next_turn(&self) -> Time {
        if self.running.is_some() {
            self.time
        } else {
            (0..PLACES).map(|place| self.ready_time(place)).fold(NEVER, Time::min)
        }
    }
}

struct Run<'a> {
    shared: Shared<'a>,
    code: Code,
    dispatcher: Dispatcher,
    qpus: Vec<Qpu>,
    /// Each QPU's [`Qpu::next_turn`].
    next_turns: Vec<Time>,
    /// When the last batch was handed out.
    last_start: Time,
    end: Time,
}

impl Run<'_> {
    fn vectorised(&mut self, memory: &mut Memory, options: &RunOptions) -> Result<(), Error> {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        if let Some(avx2) = fearless_simd::Level::new().as_avx2() {
            return fearless_simd::Simd::vectorize(
                avx2,
                #[inline(always)]
                || self.take_turns(memory, options),
            );
        }
        self.take_turns(memory, options)
    }

    #[inline(always)]
    fn take_turns(&mut self, memory: &mut Memory, options: &RunOptions) -> Result<(), Error> {
        let config = self.shared.config;
        let periods = if config.allows(Waivers::LONG_THREADS) { 2.0 } else { 1.0 };
        let watchdog = config.timing.ticks_of_ns(periods * Job::WATCHDOG_SECONDS * 1e9);
        let mut poll = 0;
        self.start_batches(0);
        loop {
            let (mut number, mut time, mut second) = (0, NEVER, NEVER);
            for (index, &turn) in self.next_turns.iter().enumerate() {
                second = second.min(turn.max(time));
                (number, time) = if turn < time { (index, turn) } else { (number, time) };
            }
            if time == NEVER {
                self.code.watch.report(options);
                return self.check_deadlock(memory);
            }
            if time >= poll {
                if options.max_slots.is_some_and(|slots| time / SLOT > slots) || options.stop.is_some_and(|stop| stop())
                {
                    return Err(Error::Stopped);
                }
                self.code.watch.report(options);
                poll = time + POLL_INTERVAL;
            }
            let choice = self.shared.noise.word();
            let lead = if config.seed == 0 { 4 * SLOT } else { LONGEST_TURN >> (choice / PLACES as u32 % 16) };
            let place = self.resume(number, time, choice as usize);
            let outcome = match time > self.last_start.saturating_add(watchdog) {
                true => broken(Rule::Watchdog),
                false => self.turn(number, place, second.min(time + LONGEST_TURN) + lead, memory),
            };
            outcome.map_err(|rule| self.fault(number, place, *rule, memory))?;
            self.next_turns[number] = self.qpus[number].next_turn();
        }
    }

    /// The place of the thread that has the QPU from `time` on.
    #[inline(always)]
    fn resume(&mut self, number: usize, time: Time, choice: usize) -> usize {
        let qpu = &mut self.qpus[number];
        if let Some(place) = qpu.running {
            return place;
        }
        let place = (0..PLACES).map(|place| (place ^ choice) % PLACES).find(|&place| qpu.ready_time(place) == time);
        let place = *qpu.running.insert(place.unwrap_or(0));
        if let (State::Ready(_, cause), Some(thread)) = (qpu.states[place], &mut qpu.threads[place]) {
            thread.time = qpu.time;
            thread.wait_until(time, cause);
            if cause == Stall::Semaphore {
                self.shared.caches.refresh(thread.slice());
            }
        }
        place
    }

    #[inline(always)]
    fn turn(&mut self, number: usize, place: usize, horizon: Time, memory: &mut Memory) -> Checked {
        let qpu = &mut self.qpus[number];
        let is_alone = qpu.load() == 1;
        let Some(thread) = &mut qpu.threads[place] else { return Ok(()) };
        let exit = thread.run(horizon, &mut self.shared, &mut self.code, memory)?;
        let (time, supergroup) = (thread.time, thread.supergroup);
        qpu.time = time;
        match exit {
            Exit::Yielded => {}
            Exit::Switched => {
                let (ready, at_barrier) = thread.switch(is_alone, &mut self.shared, memory)?;
                thread.advance();
                qpu.running = None;
                qpu.states[place] = if at_barrier { State::AtBarrier } else { State::Ready(ready, Stall::Tmu) };
                if at_barrier && let Some(latest) = self.dispatcher.arrive(supergroup, time.max(ready)) {
                    self.release(supergroup, latest + ticks(self.shared.config.timing.barrier));
                }
            }
            Exit::Ended => {
                let done = thread.end(&mut self.shared, memory)?.max(time);
                (qpu.running, qpu.states[place], self.end) = (None, State::Free, self.end.max(done));
                self.dispatcher.finish(supergroup);
                self.start_batches(done);
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn release(&mut self, supergroup: usize, time: Time) {
        for (qpu, next_turn) in self.qpus.iter_mut().zip(&mut self.next_turns) {
            for (state, thread) in qpu.states.iter_mut().zip(&qpu.threads) {
                if *state == State::AtBarrier && thread.as_ref().is_some_and(|thread| thread.supergroup == supergroup) {
                    *state = State::Ready(time, Stall::Semaphore);
                }
            }
            *next_turn = qpu.next_turn();
        }
    }

    /// Each goes to a QPU with the fewest threads, as py-videocore6 and 7 count on.
    #[inline(never)]
    fn start_batches(&mut self, time: Time) {
        let (timing, threads) = (&self.shared.config.timing, self.shared.job.threads as usize);
        loop {
            let (count, choice) = (self.qpus.len(), self.shared.noise.word() as usize);
            let numbers = (choice % count..count).chain(0..choice % count);
            let Some(number) = numbers.min_by_key(|&number| self.qpus[number].load()) else { return };
            let qpu = &mut self.qpus[number];
            let mut places = (0..threads).map(|nth| (nth ^ choice >> 16) % threads * (PLACES / threads));
            let Some(place) = places.find(|&place| qpu.states[place] == State::Free) else { return };
            let Some(batch) = self.dispatcher.next(&mut self.shared.noise) else { return };
            qpu.threads[place]
                .get_or_insert_with(|| Thread::new(number * PLACES + place))
                .begin(&batch, &mut self.shared);
            self.last_start = time.max(self.last_start + ticks(timing.batch));
            qpu.states[place] = State::Ready(self.last_start + ticks(timing.thread_start), Stall::Instruction);
            self.next_turns[number] = qpu.next_turn();
        }
    }

    #[cold]
    fn check_deadlock(&self, memory: &Memory) -> Result<(), Error> {
        for (number, qpu) in self.qpus.iter().enumerate() {
            if let Some(place) = qpu.states.iter().position(|&state| state == State::AtBarrier) {
                let waiting = self.dispatcher.supergroups[qpu.threads[place].as_ref().map_or(0, |it| it.supergroup)];
                let rule = Rule::Deadlock { arrived: waiting.arrived, batches: waiting.batches };
                return Err(self.fault(number, place, rule, memory));
            }
        }
        Ok(())
    }

    #[cold]
    fn fault(&self, qpu: usize, place: usize, rule: Rule, memory: &Memory) -> Error {
        let (batch, address) =
            self.qpus[qpu].threads[place].as_ref().map_or((0, 0), |thread| (thread.batch, thread.pc));
        let instruction = match memory.bytes(address, 8).and_then(|bytes| bytes.try_into().ok()).map(u64::from_le_bytes)
        {
            Some(word) => Instruction::decode(word, self.shared.config.chip.version)
                .map_or_else(|_| format!(".long {word:#018x}"), |instruction| instruction.to_string()),
            None => "?".into(),
        };
        Error::Fault(Box::new(Fault { qpu, batch, address, instruction, rule }))
    }

    fn report(self) -> Report {
        let traffic = self.shared.caches.l2.traffic;
        let mut report = Report {
            slots: self.end.div_ceil(SLOT),
            dram_read_bytes: traffic[Direction::Read as usize],
            dram_written_bytes: traffic[Direction::Write as usize],
            profile: self.shared.profile.into_iter().flatten().filter(|sample| sample.instructions > 0).collect(),
            ..Report::default()
        };
        report.profile.sort_unstable_by_key(|sample| sample.address);
        for thread in self.qpus.iter().flat_map(|qpu| &qpu.threads).flatten() {
            report.instructions += thread.instructions;
            report.stalls += thread.stalls;
        }
        report
    }
}
