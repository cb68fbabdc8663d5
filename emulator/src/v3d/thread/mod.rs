//! One hardware thread, and the parts of the chip that threads share.

mod execute;
mod lanes;
mod memory;
mod tmu;
mod uniforms;

use super::caches::Caches;
use super::dispatch::Batch;
use super::error::{Checked, broken};
use super::predecode::reg;
use super::{Config, Rule, Waivers};
use crate::noise::Noise;
use crate::timing::Time;
use crate::vector::{Registers, Vector};
use crate::{Sample, Stall, Stalls};
use quadrille_qpu_asm::v3d::alu::{FAITHFUL_SFU_ERROR, Unknowns};
use quadrille_qpu_asm::v3d::hazard::History;
use quadrille_qpu_asm::v3d::{ACCUMULATORS, Job, QPUS_PER_SLICE, Threads, small_immediates};
use tmu::Port;
use uniforms::Stream;

const JUNK_VECTORS: usize = 256;

pub struct Shared<'a> {
    pub config: &'a Config,
    pub job: Job,
    pub caches: Caches,
    pub noise: Noise,
    unknowns: Unknowns,
    junk: Vec<Vector>,
    /// By the index of the op.
    pub profile: Option<Vec<Sample>>,
    /// What the profile has already been told of the DRAM's traffic.
    profiled_traffic: [u64; 2],
}

impl Shared<'_> {
    pub fn new(config: &Config, job: Job, mut noise: Noise, profile: bool) -> Shared<'_> {
        // A chip's arithmetic is the same from job to job.
        let mut unknowns = Unknowns::of_seed(config.seed, job.propagate_nan);
        if config.allows(Waivers::PRECISE_SFU) {
            unknowns.sfu_error = FAITHFUL_SFU_ERROR;
        }
        let junk = (0..JUNK_VECTORS).map(|_| noise.vector()).collect();
        let (caches, profile) = (Caches::new(config), profile.then(Vec::new));
        Shared { config, job, caches, noise, unknowns, junk, profile, profiled_traffic: [0; 2] }
    }

    /// Fills what the chip leaves undefined.
    fn poison(&mut self, vectors: &mut [Vector]) {
        let start = self.noise.word() as usize % (JUNK_VECTORS / 2);
        vectors.copy_from_slice(&self.junk[start..][..vectors.len()]);
    }

    fn junk(&mut self) -> Vector {
        self.junk[self.noise.word() as usize % JUNK_VECTORS]
    }
}

/// Why a thread stopped running.
pub enum Exit {
    /// Other QPUs must catch up first.
    Yielded,
    Switched,
    Ended,
}

pub struct Thread {
    registers: Registers,
    /// What `tidx` gives.
    index: u32,
    pub batch: u32,
    pub supergroup: usize,
    live: u16,
    /// A and B, and then what the last test found.
    flags: [u16; 3],
    pub pc: u32,
    link: u32,
    /// Where the branch whose delay slots are running goes, if it is taken.
    target: Option<u32>,
    history: History,
    has_multop: bool,
    /// The last instruction's [`super::predecode::Op::writes_late`].
    written_late: u64,
    /// The next switch waits at the barrier.
    at_barrier: bool,
    streams: [Option<Stream>; 2],
    port: Port,
    pub time: Time,
    /// These two add up over all batches that it runs.
    pub instructions: u64,
    pub stalls: Stalls,
    profiled_stalls: Stalls,
}

impl Thread {
    pub fn new(index: usize) -> Box<Thread> {
        let mut registers = Registers::new();
        for (register, bits) in (reg::SMALL_IMMEDIATES..).zip(small_immediates()) {
            registers[register] = Vector::splat(bits);
        }
        Box::new(Thread {
            registers,
            index: index as u32,
            batch: 0,
            supergroup: 0,
            live: 0,
            flags: [0; 3],
            pc: 0,
            link: 0,
            target: None,
            history: History::new(Threads::Two, false),
            has_multop: false,
            written_late: 0,
            at_barrier: false,
            streams: [None, None],
            port: Port::default(),
            time: 0,
            instructions: 0,
            stalls: Stalls::default(),
            profiled_stalls: Stalls::default(),
        })
    }

    pub fn begin(&mut self, batch: &Batch, shared: &mut Shared) {
        let job = shared.job;
        shared.poison(&mut self.registers.as_mut_slice()[..=reg::JUNK.into()]);
        for (register, payload) in shared.config.chip.version.payload_registers().into_iter().zip(batch.payload) {
            self.registers[register] = payload;
        }
        (self.batch, self.supergroup, self.live) = (batch.number, batch.supergroup, batch.live);
        (self.pc, self.link, self.flags) =
            (job.code, shared.noise.word(), [(); 3].map(|()| shared.noise.word() as u16));
        self.history = History::new(job.threads, job.single_segment);
        self.streams = [Some(Stream::at(job.uniforms)), None];
    }

    pub fn qpu(&self) -> usize {
        self.index as usize / Threads::Four as usize
    }

    pub fn slice(&self) -> usize {
        self.qpu() / QPUS_PER_SLICE
    }

    #[inline(always)]
    pub fn wait_until(&mut self, time: Time, cause: Stall) {
        if time > self.time {
            self.stalls.add(cause, time - self.time);
            self.time = time;
        }
    }

    /// Says when its lookups will be done, and whether it then waits at the barrier.
    pub fn switch(&mut self, is_alone: bool, shared: &mut Shared, memory: &mut crate::Memory) -> Checked<(Time, bool)> {
        let at_barrier = std::mem::take(&mut self.at_barrier);
        if at_barrier {
            self.drain("reaches a barrier", shared, memory)?;
        } else if self.port.is_half_written() {
            return broken(Rule::Untidy { event: "switches", left: "a lookup half written" });
        } else if self.port.is_idle()
            && !self.history.is_in_last_segment()
            && !shared.config.allows(Waivers::IDLE_SWITCH)
        {
            return broken(Rule::IdleSwitch);
        }
        let registers = self.registers.as_mut_slice();
        if !(is_alone && shared.config.allows(Waivers::KEPT_ACCUMULATORS)) {
            shared.poison(&mut registers[reg::ACCUMULATORS.into()..][..usize::from(ACCUMULATORS) + reg::MULTOP.len()]);
        }
        if self.history.loses_rf0() {
            shared.poison(&mut registers[..1]);
        }
        self.link = shared.noise.word();
        Ok((self.port.switch(), at_barrier))
    }

    /// Says when its stores will be done.
    pub fn end(&mut self, shared: &mut Shared, memory: &mut crate::Memory) -> Checked<Time> {
        let untidy = [
            (self.at_barrier, "a barrier that it has not switched for"),
            (self.has_multop, "a multop that the next thread's umul24 would meet"),
            (self.port.has_config() && !shared.config.allows(Waivers::LOOSE_TMU_CONFIG), "TMU configuration unused"),
        ];
        if let Some((_, left)) = untidy.into_iter().find(|(is_left, _)| *is_left) {
            return broken(Rule::Untidy { event: "ends", left });
        }
        self.drain("ends", shared, memory)?;
        Ok(std::mem::take(&mut self.port).switch())
    }
}
