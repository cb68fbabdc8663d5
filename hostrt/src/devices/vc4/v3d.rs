//! Launching by the V3D block's registers.

use std::time::Duration;

use crate::devices::system::{Registers, System, wait_until};

const IDENT0: usize = 0x000;
const L2CACTL: usize = 0x020;
const SLCACTL: usize = 0x024;
const PCS: usize = 0x130;
const SRQPC: usize = 0x430;
const SRQUA: usize = 0x434;
const SRQCS: usize = 0x43c;
const VPMBASE: usize = 0x504;
const DBCFG: usize = 0xe00;
const DBQITE: usize = 0xe2c;
const DBQITC: usize = 0xe30;
const ERRSTAT: usize = 0xf20;

const IDENTITY: u32 = 0x0244_3356;
const CLEAR_L2: u32 = 1 << 2;
const CLEAR_SLICES: u32 = 0x0f0f_0f0f;
/// Binning or rendering is active or busy.
const PIPELINE_IN_USE: u32 = 0xf;
/// Empties the queue, and clears its error and both of its counts.
const RESET_QUEUE: u32 = 0x1_0181;
/// The programs that wait for a QPU.
const QUEUE_LENGTH: u32 = 0x3f;
/// The programs that have been requested, and those that have ended.
const QUEUE_COUNTS: u32 = 0xff_ff00;
/// All 64 rows that user programs can reach, in units of four.
const WHOLE_VPM: u32 = 16;
/// The flags of `ERRSTAT` that user programs can cause.
const ERRORS: [(u32, &str); 3] = [
    (1, "the VPM was reserved while it was busy"),
    (1 << 4, "a write outside the reserved VPM"),
    (1 << 5, "a read outside the reserved VPM"),
];

/// A piece is meant to take a small part of this. One that takes all of it has hung.
const RUN_LIMIT: Duration = Duration::from_secs(3);

pub struct V3d(pub Box<dyn Registers>);

impl V3d {
    pub fn has_power(&self) -> bool {
        self.0.read(IDENT0) == IDENTITY
    }

    pub fn is_drawing(&self) -> bool {
        self.0.read(PCS) & PIPELINE_IN_USE != 0
    }

    /// Whether another program has run since [`finish`](Self::finish).
    pub fn has_counted_programs(&self) -> bool {
        self.0.read(SRQCS) & QUEUE_COUNTS != 0
    }

    /// Returns the earlier reservation, or `None` if it cannot be changed, as after any vertex shading.
    pub fn reserve_vpm(&self) -> Option<u32> {
        let before = self.0.read(VPMBASE);
        if before != WHOLE_VPM {
            self.0.write(VPMBASE, WHOLE_VPM);
        }
        (self.0.read(VPMBASE) == WHOLE_VPM).then_some(before)
    }

    /// Puts a reservation back, and clears the counts of programs.
    pub fn finish(&self, vpm_base: u32) {
        if vpm_base != WHOLE_VPM {
            self.0.write(VPMBASE, vpm_base);
        }
        self.0.write(SRQCS, RESET_QUEUE);
    }

    pub fn errors(&self) -> u32 {
        self.0.read(ERRSTAT) & ERRORS.iter().map(|(flag, _)| flag).sum::<u32>()
    }

    /// Returns the flags that stay. The guide has them read-only, but other drivers clear them by writing them back.
    pub fn clear_errors(&self) -> u32 {
        match self.errors() {
            0 => return 0,
            flags => self.0.write(ERRSTAT, flags),
        }
        self.errors()
    }

    pub fn check_errors(&self, ignored: u32) -> Result<(), String> {
        let flags = self.errors() & !ignored;
        let error = ERRORS.iter().find(|(flag, _)| flags & flag != 0);
        error.map_or(Ok(()), |(_, error)| Err(format!("the GPU reports {error} (ERRSTAT {flags:#x})")))
    }

    /// Queues programs, each given by the addresses of its code and its uniforms.
    fn submit(&self, entries: &[(u32, u32)]) {
        let set_up =
            [(DBCFG, 0), (DBQITE, 0), (DBQITC, !0), (L2CACTL, CLEAR_L2), (SLCACTL, CLEAR_SLICES), (SRQCS, RESET_QUEUE)];
        let requests = entries.iter().flat_map(|&(code, uniforms)| [(SRQUA, uniforms), (SRQPC, code)]);
        set_up.into_iter().chain(requests).for_each(|(register, value)| self.0.write(register, value));
    }

    /// Returns whether every program gets a QPU within `limit`.
    pub fn start_all(&self, system: &dyn System, entries: &[(u32, u32)], limit: Duration) -> bool {
        self.submit(entries);
        wait_until(system, limit, || self.0.read(SRQCS) & QUEUE_LENGTH == 0) && self.has_power()
    }

    pub fn run(&self, system: &dyn System, entries: &[(u32, u32)]) -> Result<(), String> {
        self.submit(entries);
        let completed = || (self.0.read(SRQCS) >> 16 & 0xff) as usize;
        let has_ended = wait_until(system, RUN_LIMIT, || completed() == entries.len() || !self.has_power());
        if !self.has_power() {
            Err("the GPU lost power while a kernel ran".into())
        } else if has_ended {
            Ok(())
        } else {
            Err(format!("only {} of {} QPUs ended within {} s", completed(), entries.len(), RUN_LIMIT.as_secs()))
        }
    }
}
