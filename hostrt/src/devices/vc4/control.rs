//! Starts programs by either route, from a block of GPU memory that holds the mailbox's lists and the driver's own code.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use quadrille_qpu_asm::QPUS;

use super::Obstacle;
use super::mailbox::{EXECUTE_LIMIT, Job};
use super::memory::{Pool, Shared};
use super::programs::{self, ROLL_CALL_TIME, SWEEP_LIMIT, SWEEP_STEPS};
use super::route::LaunchRoute;
use super::v3d::V3d;
use crate::device::{Mapped, Memory};

/// Offsets in the block. A list has two words for each program.
const LIST: usize = 0;
const SWEEP_LIST: usize = 128;
const SWEEP_UNIFORM: usize = 192;
const CODE: usize = 256;

/// A kernel that is only slow is given this long to end after a reset that did not stop it.
const ROLL_CALL_LIMIT: Duration = Duration::from_secs(3);
/// Time for the programs of a roll call to end, even if they run one after another.
const ROLL_CALL_PAUSE: Duration = ROLL_CALL_TIME.saturating_mul(2 * QPUS as u32);

type Entry = (u32, u32);

pub struct Control {
    block: Mapped,
    roll_call: [Entry; QPUS],
    sweep: [Entry; 2],
    /// What the last sweep counted from. No earlier content of the VPM should look like it.
    nonce: u32,
}

fn registers(shared: &Shared) -> Option<&V3d> {
    shared.access.v3d.as_ref().filter(|_| shared.access.launch == LaunchRoute::Registers)
}

impl Control {
    pub fn new(pool: &Pool, clock_mhz: u32) -> Result<Self, Obstacle> {
        let texts = [programs::roll_call(clock_mhz), programs::sweep()];
        let (code, starts) =
            programs::link(texts.as_flattened().iter().map(|text| programs::assemble(text)), programs::NO_OP);
        let block = pool.allocate(CODE + code.len())?;
        block.write(CODE, &code).expect("mapped memory can be written");
        let entry =
            |index: usize| (block.address() + CODE as u32 + starts[index], block.address() + SWEEP_UNIFORM as u32);
        let (roll_call, sweep) = (std::array::from_fn(|qpu| entry(usize::from(qpu == QPUS - 1))), [2, 3].map(entry));
        Ok(Self { block, roll_call, sweep, nonce: RandomState::new().hash_one(()) as u32 })
    }

    fn write(&self, offset: usize, words: &[u32]) {
        self.block.write(offset, bytemuck::cast_slice(words)).expect("mapped memory can be written");
    }

    fn job(&self, offset: usize, entries: &[Entry], limit: Duration) -> Job {
        self.write(offset, &Vec::from_iter(entries.iter().flat_map(|&(code, uniforms)| [uniforms, code])));
        Job { programs: entries.len() as u32, list: self.block.address() + offset as u32, limit }
    }

    /// Runs programs to their end. If `sweeps`, the mutex and the semaphores are put in order first.
    pub fn launch(&mut self, shared: &Shared, entries: &[Entry], sweeps: bool) -> Result<(), String> {
        if sweeps {
            self.nonce = self.nonce.wrapping_add(SWEEP_STEPS + 1);
            self.write(SWEEP_UNIFORM, &[self.nonce]);
        }
        if let Some(v3d) = registers(shared) {
            let sweep = sweeps.then_some(&self.sweep[..]);
            return sweep.into_iter().chain([entries]).try_for_each(|entries| v3d.run(&*shared.system, entries));
        }
        let sweep = sweeps.then(|| self.job(SWEEP_LIST, &self.sweep, SWEEP_LIMIT));
        let jobs = Vec::from_iter(sweep.into_iter().chain([self.job(LIST, entries, EXECUTE_LIMIT)]));
        // Another program may have switched the QPUs off, which only the registers show.
        match shared.access.mailbox.execute(&jobs, shared.access.v3d.is_none()) {
            Ok(true) => Ok(()),
            Ok(false) => Err(format!("the QPUs did not end within {} ms", EXECUTE_LIMIT.as_millis())),
            Err(error) => Err(Obstacle::firmware(&error).problem),
        }
    }

    /// Succeeds once no QPU is left in earlier code. That must be seen twice running, since the interrupt of a kernel
    /// that is just ending can pass for one answer.
    pub fn call_roll(&self, shared: &Shared) -> Result<(), String> {
        let (system, start, mut answers) = (&*shared.system, shared.system.now(), 0);
        while answers < 2 {
            if system.now() - start > ROLL_CALL_LIMIT {
                return Err(format!("some were still busy after {} s", ROLL_CALL_LIMIT.as_secs()));
            }
            let called = system.now();
            let have_started = match registers(shared) {
                Some(v3d) => v3d.start_all(system, &self.roll_call, ROLL_CALL_TIME),
                None => {
                    let executed =
                        shared.access.mailbox.execute(&[self.job(LIST, &self.roll_call, ROLL_CALL_PAUSE)], false);
                    executed.map_err(|error| Obstacle::firmware(&error).problem)?
                }
            };
            answers = if have_started && system.now() - called < ROLL_CALL_TIME { answers + 1 } else { 0 };
            system.sleep(ROLL_CALL_PAUSE);
        }
        Ok(())
    }
}
