//! One QPU, and the parts of the chip that QPUs share.

mod execute;
mod peripherals;
mod tmu;
mod uniforms;

use crate::memory::Hierarchy;
use crate::noise::Noise;
use crate::predecode::reg;
use crate::sync::Sync;
use crate::timing::{Time, ticks};
use crate::vector::{Registers, Vector};
use crate::vpm::{Engines, Port, Vpm};
use crate::{Config, Entry, Leftovers, Sample, Stall, Stalls, Waivers};
use quadrille_qpu_asm::SmallImmediate;
use quadrille_qpu_asm::hazard::History;
use tmu::{Gathers, Tmu};
use uniforms::{UniformCache, UniformStream};

pub const SLICES: usize = 3;
const QPUS_PER_SLICE: usize = 4;
/// Each launch takes its registers and VPM from a different place in this many random vectors.
const GARBAGE_VECTORS: usize = 256;

pub struct Chip {
    pub config: Config,
    pub sync: Sync,
    pub below: Hierarchy,
    pub vpm: Vpm,
    pub engines: Engines,
    tmus: [[Tmu; 2]; SLICES],
    uniform_caches: [UniformCache; SLICES],
    pub noise: Noise,
    garbage: Vec<Vector>,
    /// A bit for each QPU that has started a DMA load in this launch.
    pub loaders: u16,
    pub interrupts: u32,
    pub last_interrupt: Time,
    /// By the index of the op.
    pub profile: Option<Vec<Sample>>,
    /// Where the routines start, and the time in them by the address of the branch that led there.
    pub routines: u32,
    pub callers: std::collections::BTreeMap<u32, Stalls>,
    /// The address and the earlier bytes of each row that has been stored, if they are kept.
    pub overwritten: Option<Vec<(u32, Vec<u8>)>>,
}

impl Chip {
    pub fn new(config: Config) -> Chip {
        let mut noise = Noise::new(config.seed);
        Chip {
            sync: Sync::new(0, Leftovers::default()),
            below: Hierarchy::new(&config),
            vpm: Vpm::new(&config),
            engines: Engines::new(&config.timing),
            tmus: std::array::from_fn(|_| std::array::from_fn(|_| Tmu::new(&config.timing))),
            uniform_caches: std::array::from_fn(|_| UniformCache::new(&config.timing)),
            garbage: (0..GARBAGE_VECTORS).map(|_| noise.vector()).collect(),
            noise,
            loaders: 0,
            interrupts: 0,
            last_interrupt: 0,
            profile: None,
            routines: u32::MAX,
            callers: Default::default(),
            overwritten: None,
            config,
        }
    }

    pub fn allows(&self, waiver: Waivers) -> bool {
        self.config.waivers.contains(waiver)
    }

    pub fn clear_caches(&mut self) {
        self.below.clear_caches();
        self.tmus.as_flattened_mut().iter_mut().for_each(Tmu::clear_cache);
        self.uniform_caches.iter_mut().for_each(UniformCache::clear);
    }

    pub fn begin(&mut self, profile: bool, leftovers: Leftovers) {
        self.sync = Sync::new(ticks(self.config.timing.wake), leftovers);
        self.vpm.begin(garbage(&self.garbage, &mut self.noise));
        self.below.dram.traffic = [0; 2];
        (self.loaders, self.interrupts, self.profile) = (0, 0, profile.then(Vec::new));
    }
}

/// At least half of `pool`.
fn garbage<'a>(pool: &'a [Vector], noise: &mut Noise) -> &'a [Vector] {
    &pool[noise.word() as usize % (GARBAGE_VECTORS / 2)..]
}

/// Why a QPU stopped running.
pub enum Exit {
    /// Others must catch up first.
    Yielded,
    /// On the mutex or a semaphore.
    Blocked,
    Ended,
}

/// Branches and the end signal that are waiting out their delay slots.
#[derive(Default)]
struct Jumps {
    /// Bit `n` is set if one takes effect after `n` more instructions.
    due: u8,
    /// In a ring, by instruction count. `None` ends the program.
    targets: [Option<u32>; 4],
}

pub struct Qpu {
    pub registers: Registers,
    pub number: usize,
    pub pc: u32,
    /// The index of the op at `pc`, once its line is fetched.
    pub op: Option<usize>,
    previous_op: usize,
    pub time: Time,
    history: History,
    jumps: Jumps,
    pub instructions: u64,
    pub stalls: Stalls,
    /// What the profile has already been told of `stalls` and of the DRAM's traffic.
    profiled: (Stalls, [u64; 2]),
    /// While profiling, the address of the last instruction that was in no routine.
    outside_routines: Option<u32>,
    uniforms: UniformStream,
    gathers: Gathers,
    pub port: Port,
}

impl Qpu {
    pub fn new(number: usize) -> Qpu {
        let mut registers = Registers::new();
        registers[reg::LANE] = Vector::from_fn(|lane| lane as u32);
        registers[reg::QPU_NUMBER] = Vector::splat(number as u32);
        for code in 0..48 {
            registers[reg::SMALL_IMMEDIATES + code] = Vector::splat(SmallImmediate::from_code(code).bits());
        }
        Qpu {
            registers,
            number,
            pc: 0,
            op: None,
            previous_op: 0,
            time: 0,
            history: History::default(),
            jumps: Jumps::default(),
            instructions: 0,
            stalls: Stalls::default(),
            profiled: Default::default(),
            outside_routines: None,
            uniforms: UniformStream::at(0),
            gathers: Gathers::default(),
            port: Port::default(),
        }
    }

    pub fn begin(&mut self, entry: Entry, start: Time, chip: &mut Chip) {
        self.outside_routines = None;
        let unknown = usize::from(reg::LANE);
        self.registers.as_mut_slice()[..unknown].copy_from_slice(&garbage(&chip.garbage, &mut chip.noise)[..unknown]);
        (self.pc, self.op, self.time, self.instructions) = (entry.code, None, start, 0);
        (self.history, self.jumps, self.stalls, self.port) = Default::default();
        self.uniforms = UniformStream::at(entry.uniforms);
        self.gathers.clear();
        chip.sync.make_ready(self.number, start);
    }

    fn slice(&self) -> usize {
        self.number / QPUS_PER_SLICE
    }

    #[inline(always)]
    pub fn wait_until(&mut self, time: Time, cause: Stall) {
        if time > self.time {
            self.stalls.add(cause, time - self.time);
            self.time = time;
        }
    }
}
