//! How strict the emulator is, and which chip it stands for.

use super::Timing;
use quadrille_qpu_asm::v3d::{Chip, Version, hazard};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Board {
    /// Also the Pi 400 and the Compute Module 4.
    Pi4,
    /// Also the Pi 500 and the Compute Module 5.
    Pi5,
}

impl Board {
    pub const ALL: [Board; 2] = [Board::Pi4, Board::Pi5];

    pub fn name(self) -> &'static str {
        ["pi4", "pi5"][self as usize]
    }

    pub fn chip(self) -> Chip {
        match self {
            Board::Pi4 => Chip { version: Version::V42, revision: 14, slices: 2 },
            Board::Pi5 => Chip { version: Version::V71, revision: 10, slices: 3 },
        }
    }
}

bitflags::bitflags! {
    /// Rules to lift for code from elsewhere. Mesa or py-videocore6 and 7 break each one on boards.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Waivers: u32 {
        /// A thread switch may stand in the second delay slot of another.
        const CLOSE_SWITCHES = 1;
        /// A thread may switch with nothing to wait for.
        const IDLE_SWITCH = 1 << 1;
        /// A thread that is alone on its QPU keeps its accumulators over a switch.
        const KEPT_ACCUMULATORS = 1 << 2;
        /// On V3D 4.2, `ldtmu` may share an instruction with a write to the TMU.
        const LOAD_BESIDE_TMU_WRITE = 1 << 3;
        /// `unifa` may be written just before a branch, or in its delay slots.
        const UNIFA_NEAR_BRANCH = 1 << 4;
        /// A uniform address from a register loses bit 2. Otherwise that bit must be clear.
        const ODD_UNIFORM_TARGET = 1 << 5;
        /// Configuration bytes may go unused, and a lookup takes as many words as it was given, whatever its type.
        const LOOSE_TMU_CONFIG = 1 << 6;
        /// A barrier or the end waits for stores without `tmuwt`.
        const UNAWAITED_STORES = 1 << 7;
        /// A job's numbers of batches decide how many groups run, whatever else it says.
        const INCONSISTENT_JOB = 1 << 8;
        /// The payload's spare bits tell the running groups apart. Otherwise they are junk.
        const GROUP_SLOTS = 1 << 9;
        /// The special functions are good to the last place. Otherwise they are good to 1e-4.
        const PRECISE_SFU = 1 << 10;
        /// Linux's watchdog takes twice as long, as it does when it has not yet looked at the job.
        const LONG_THREADS = 1 << 11;
        /// On V3D 7.1, a special function or lane move may stand in the delay slots of a switch.
        const SFU_IN_DELAY_SLOT = 1 << 12;
    }
}

impl Waivers {
    pub(super) fn lifts(self, rule: hazard::Rule) -> bool {
        self.intersects(match rule {
            hazard::Rule::CloseSwitches => Waivers::CLOSE_SWITCHES,
            hazard::Rule::LoadBesideTmuWrite => Waivers::LOAD_BESIDE_TMU_WRITE,
            hazard::Rule::UnifaNearBranch => Waivers::UNIFA_NEAR_BRANCH,
            hazard::Rule::SfuInDelaySlot => Waivers::SFU_IN_DELAY_SLOT,
            _ => Waivers::empty(),
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub chip: Chip,
    /// Picks among the plausible values of all that is unknown, and the order of threads. Seed 0 keeps the QPUs in
    /// step and is the one to time with. Even seeds show other threads a store as late as may be, odd ones at once.
    pub seed: u64,
    pub waivers: Waivers,
    pub timing: Timing,
}

impl Config {
    /// As strict as can be.
    pub fn new(board: Board) -> Config {
        Config { chip: board.chip(), seed: 0, waivers: Waivers::empty(), timing: board.timing() }
    }

    pub(super) fn allows(&self, waiver: Waivers) -> bool {
        self.waivers.contains(waiver)
    }

    pub(super) fn delays_stores(&self) -> bool {
        self.seed.is_multiple_of(2)
    }
}
