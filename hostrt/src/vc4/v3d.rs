//! Launching by the V3D block's registers.

use std::time::Duration;

use super::system::{Registers, System, wait_until};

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

const IDENTITY: u32 = 0x0244_3356;
const CLEAR_L2: u32 = 1 << 2;
const CLEAR_SLICES: u32 = 0x0f0f_0f0f;
/// Binning or rendering is active or busy.
const PIPELINE_IN_USE: u32 = 0xf;
/// Empties the queue, and clears its error and both of its counts.
const RESET_QUEUE: u32 = 0x1_0181;
/// All 64 rows that user programs can reach, in units of four.
const WHOLE_VPM: u32 = 16;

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

    /// Reserves the VPM while `run` runs. If that fails the QPUs may be running still, and it stays reserved.
    pub fn with_vpm(&self, run: impl FnOnce() -> Result<(), String>) -> Result<(), String> {
        let before = self.0.read(VPMBASE);
        self.0.write(VPMBASE, WHOLE_VPM);
        run().map(|()| self.0.write(VPMBASE, before))
    }

    /// Runs programs, each given by the addresses of its code and its uniforms.
    pub fn run(&self, system: &dyn System, entries: &[(u32, u32)]) -> Result<(), String> {
        let set_up =
            [(DBCFG, 0), (DBQITE, 0), (DBQITC, !0), (L2CACTL, CLEAR_L2), (SLCACTL, CLEAR_SLICES), (SRQCS, RESET_QUEUE)];
        let requests = entries.iter().flat_map(|&(code, uniforms)| [(SRQUA, uniforms), (SRQPC, code)]);
        set_up.into_iter().chain(requests).for_each(|(register, value)| self.0.write(register, value));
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
