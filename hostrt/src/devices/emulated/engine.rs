//! The emulators of both families behind one face.

use quadrille_backend::vc4::MAX_PIECE_SLOTS;
use quadrille_emulator::{self as vc4, Entry, Memory, Report, RunOptions, Sample, Stall, v3d};

use super::{Board, Emulation};
use crate::TimeUse;
use crate::devices::qpu::{Counts, InstructionCounts, Start, Trap};

const VC4_BURST_BYTES: f64 = 32.0;

pub(super) enum Engine {
    Vc4(Box<vc4::Emulator>),
    V3d(Box<v3d::Emulator>),
}

impl Engine {
    pub fn new(&Emulation { board, seed, quirks, .. }: &Emulation) -> Self {
        match board {
            Board::Vc4(board) => {
                let config = vc4::Config { seed, quirks, timing: board.timing(), ..vc4::Config::default() };
                Self::Vc4(Box::new(vc4::Emulator::new(config)))
            }
            Board::V3d(board) => {
                Self::V3d(Box::new(v3d::Emulator::new(v3d::Config { seed, ..v3d::Config::new(board) })))
            }
        }
    }

    /// `None` if one of the options stopped it.
    pub fn run(&mut self, memory: &mut Memory, start: &Start, options: &RunOptions) -> Result<Option<Report>, Trap> {
        match (self, start) {
            (Self::Vc4(emulator), Start::Programs(entries)) => {
                let entries = Vec::from_iter(entries.iter().map(|&(code, uniforms)| Entry { code, uniforms }));
                match emulator.run(memory, &entries, options) {
                    Ok(report) => Ok(Some(report)),
                    Err(vc4::Error::Stopped) => Ok(None),
                    Err(error) => Err(Trap { code_address: error.code_address(), ..Trap::new(error) }),
                }
            }
            (Self::V3d(emulator), &Start::Job(words)) => match emulator.run(memory, words, options) {
                Ok(report) => Ok(Some(report)),
                Err(v3d::Error::Stopped) => Ok(None),
                Err(v3d::Error::Fault(fault)) => Err(Trap { code_address: Some(fault.address), ..Trap::new(fault) }),
                Err(error) => Err(Trap::new(error)),
            },
            _ => Err(Trap::new(Start::FOREIGN)),
        }
    }

    /// Also fails a piece that is too long for a board. The emulator of V3D has Linux's watchdog itself.
    pub fn run_as_board(&mut self, memory: &mut Memory, start: &Start, options: RunOptions) -> Result<Report, Trap> {
        let max_slots = matches!(self, Self::Vc4(_)).then_some(MAX_PIECE_SLOTS);
        match self.run(memory, start, &RunOptions { max_slots, ..options })? {
            Some(report) if max_slots.is_none_or(|most| report.slots <= most) => Ok(report),
            None if options.stop.is_some_and(|stop| stop()) => Err(Trap::new(vc4::Error::Stopped)),
            _ => Err(Trap::new(format!(
                "the QPUs ran for {MAX_PIECE_SLOTS} slots without yielding, which may reset a board"
            ))),
        }
    }

    /// From now on, keeps what stores overwrite for [`undo`](Self::undo).
    pub fn keep_overwritten(&mut self) {
        match self {
            Self::Vc4(emulator) => emulator.keep_overwritten(),
            Self::V3d(emulator) => emulator.keep_overwritten(),
        }
    }

    pub fn undo(&mut self, memory: &mut Memory) {
        match self {
            Self::Vc4(emulator) => emulator.undo(memory),
            Self::V3d(emulator) => emulator.undo(memory),
        }
    }
}

pub(super) fn counts(report: &Report, board: Board) -> Counts {
    let (read, written, slot_seconds) =
        (report.dram_read_bytes as f64, report.dram_written_bytes as f64, board.seconds(1));
    // The mailbox takes 100 µs to start the QPUs, and Linux up to 90 µs to run a job.
    let (launch_microseconds, dram_slots) = match board {
        Board::Vc4(board) => (100, ((read + written) / VC4_BURST_BYTES).ceil() * board.timing().dram_burst),
        Board::V3d(board) => {
            let timing = board.timing();
            let nanoseconds = read / timing.dram_read_bytes_per_ns + written / timing.dram_write_bytes_per_ns;
            (90, nanoseconds * 1e-9 / slot_seconds)
        }
    };
    Counts {
        instructions: report.instructions,
        slots: report.slots,
        slot_seconds,
        launch_slots: launch_microseconds * u64::from(board.clock_mhz()) / 4,
        dram_read_bytes: report.dram_read_bytes,
        dram_written_bytes: report.dram_written_bytes,
        dram_slots,
        stalls: Stall::ALL.map(|stall| (stall.name(), report.stalls.slots(stall))).into(),
        stray_load: report.stray_load,
        profile: report.profile.iter().map(instruction_counts).collect(),
    }
}

fn instruction_counts(sample: &Sample) -> InstructionCounts {
    let mut slots = [0; TimeUse::ALL.len()];
    slots[TimeUse::Alu as usize] = sample.instructions;
    for stall in Stall::ALL {
        let unit = match stall {
            Stall::Instruction | Stall::Uniform => TimeUse::Fetch,
            Stall::Tmu => TimeUse::Tmu,
            Stall::Vpm | Stall::DmaLoad | Stall::DmaStore | Stall::Mutex => TimeUse::Dma,
            Stall::Semaphore => TimeUse::Barrier,
        };
        slots[unit as usize] += sample.stalls.slots(stall);
    }
    let lanes = (sample.shown_lanes, sample.shown_lanes - sample.nonzero_lanes);
    InstructionCounts { address: sample.address, slots, lanes }
}
