//! An emulated Raspberry Pi as a machine.

mod board;
mod checked;
mod engine;
mod ram;
mod twin;

use std::sync::{Arc, Mutex};

pub use board::Board;
use checked::Checked;
use engine::Engine;
use quadrille_backend::qpu::{Options, TwinSource};
use quadrille_emulator::RunOptions;
use quadrille_ir::LaunchFacts;
use ram::Ram;
use twin::Twin;

use super::qpu::{Code, Counts, Gpu, Machine, Piece, Probe, Trap};
use super::{v3d, vc4};
use crate::cache::Entry;
use crate::device::{Executable, KernelIr, Mapped};
use crate::settings::{quirks, variable};
use crate::sync::lock;
use crate::{Device, DeviceInfo, DeviceKind, Error, Quirks, Result, Settings};

/// Which board to emulate, and how.
#[derive(Clone, Copy, Debug)]
pub struct Emulation {
    /// `QUADRILLE_BOARD`.
    pub board: Board,
    /// Picks among the plausible results of what is not known about the chip.
    pub seed: u64,
    /// The assumptions about a VideoCore IV that are false on it: `QUADRILLE_QUIRKS`.
    pub quirks: Quirks,
    /// The GPU's memory: `QUADRILLE_MEMORY`.
    pub mebibytes: u32,
}

impl Default for Emulation {
    fn default() -> Self {
        // A 32-bit process has few addresses to spare.
        let mebibytes = if usize::BITS > 32 { 960 } else { 256 };
        Self { board: Board::DEFAULT, seed: 0, quirks: Quirks::empty(), mebibytes }
    }
}

impl Emulation {
    pub fn from_environment() -> Result<Self> {
        let usual = Self::default();
        Ok(Self {
            board: Board::from_environment()?.unwrap_or(usual.board),
            quirks: quirks()?,
            mebibytes: variable("QUADRILLE_MEMORY", "a number of MiB", |text| text.parse().ok())?
                .unwrap_or(usual.mebibytes),
            ..usual
        })
    }
}

struct Emulated {
    info: DeviceInfo,
    emulation: Emulation,
    ram: Arc<Ram>,
    engine: Mutex<Engine>,
}

impl Device {
    /// An emulated Raspberry Pi 3B. `seed` picks among the plausible results of what is not known about the chip.
    pub fn emulator(seed: u64) -> Result<Self> {
        Self::emulator_with_quirks(seed, Quirks::empty())
    }

    /// One on which some of the compiler's assumptions are false.
    pub fn emulator_with_quirks(seed: u64, quirks: Quirks) -> Result<Self> {
        Self::emulated(Emulation { seed, quirks, ..Emulation::default() })
    }

    pub fn emulated(emulation: Emulation) -> Result<Self> {
        Ok(Self::of_machine(Emulated::new(emulation)?).reopened_by(move || Self::emulated(emulation)))
    }
}

impl Emulated {
    fn new(emulation: Emulation) -> Result<Self> {
        let Emulation { board, mebibytes, .. } = emulation;
        let (addresses, gpu) = (board.addresses(), board.gpu());
        let most = (addresses.end - addresses.start) >> 20;
        if !(1..=most).contains(&mebibytes) {
            return Err(Error::Unavailable(format!(
                "an emulated {} may have 1 to {most} MiB of memory (QUADRILLE_MEMORY), not {mebibytes}",
                board.model()
            )));
        }
        let name = format!("{} (emulated {})", gpu.name(), board.model());
        let usual = crate::devices::qpu::describe(gpu, DeviceKind::Emulator, name, u64::from(mebibytes) << 20);
        Ok(Self {
            info: DeviceInfo { clock_mhz: board.clock_mhz(), ..usual },
            emulation,
            ram: Ram::new(addresses.start, (mebibytes as usize) << 20)?,
            engine: Mutex::new(Engine::new(&emulation)),
        })
    }
}

impl Machine for Emulated {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn gpu(&self) -> Gpu {
        self.emulation.board.gpu()
    }

    fn probes(&self) -> Vec<&'static dyn Probe> {
        if self.gpu() == Gpu::Vc4 { vc4::probes::all() } else { v3d::probes::all() }
    }

    fn allocate(&self, bytes: usize) -> Result<Mapped> {
        self.ram.allocate(bytes)
    }

    fn quirks(&self, known: Quirks) -> Result<Quirks> {
        Ok(if self.gpu() == Gpu::Vc4 { known | self.emulation.quirks } else { Quirks::empty() })
    }

    fn execute(&self, piece: &Piece) -> Result<Option<Counts>, Trap> {
        let report = self.ram.lend(piece.ranges, |memory, words| {
            // Code without narrow stores rewrites the rest of a buffer's last word, and so does an atomic that V3D
            // uses as a load.
            let is_exact = self.gpu() == Gpu::Vc4 && self.emulation.quirks.allows_narrow_stores();
            memory.restrict(piece.ranges, if is_exact { piece.ranges } else { words });
            memory.excuse_loads(piece.excused);
            let options = RunOptions {
                stop: Some(piece.is_late),
                profile: piece.profile,
                routines: piece.routines,
                watch: piece.watch,
                ..RunOptions::default()
            };
            lock(&self.engine).run_as_board(memory, piece.start, options)
        })?;
        Ok(Some(engine::counts(&report, self.emulation.board)))
    }

    fn checked(
        &self,
        code: Code,
        ir: KernelIr,
        facts: &LaunchFacts,
        options: &Options,
        settings: &Settings,
    ) -> Box<dyn Executable> {
        let source = settings.check_loads.then(|| TwinSource::of(&code.kernel, ir.module, ir.id, facts, options));
        let inputs = ("twin", self.gpu(), facts, options, code.kernel.quirks());
        let twin =
            source.flatten().map(|source| Twin::new(self.emulation.board, source, Entry::new(settings, ir, &inputs)));
        Box::new(Checked { code, twin, float_env: self.gpu().float_env(), has_warned: false.into() })
    }
}
