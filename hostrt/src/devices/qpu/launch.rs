//! Runs a launch piece by piece.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quadrille_backend::qpu::{self, LaunchError};

use super::device::Chip;
use super::machine::{Piece, Reach, Start, Trap};
use super::tally::Tally;
use crate::device::{DeviceArg, Dispatch, Executable, Mapped, Ticket};
use crate::sync::lock;
use crate::{Error, Outcome, Result};

pub(crate) struct Code {
    pub(super) chip: Arc<Chip>,
    pub kernel: Arc<qpu::Kernel>,
}

impl Executable for Code {
    fn check(&self, dispatch: &Dispatch) -> Result<()> {
        let bytes = qpu::Launch::new(&self.kernel, &dispatch.range, &bus_args(dispatch)?)?.workspace_bytes();
        self.chip.workspace(bytes as usize).map(drop)
    }

    /// The emulator reports on each launch by itself, and a timed one needs a start of its own.
    fn start(&self, dispatch: &Dispatch, after: &[Ticket]) -> Result<Option<Ticket>> {
        if self.chip.is_emulated() || dispatch.is_timed {
            return Ok(None);
        }
        self.chip.start(&self.kernel, dispatch, &bus_args(dispatch)?, after)
    }

    fn run(&self, dispatch: &Dispatch) -> Result<Outcome> {
        self.in_turn(dispatch, |dispatch, args| self.run_pieces(dispatch, args, &mut false))
    }
}

pub(crate) fn is_strict(dispatch: &Dispatch) -> bool {
    dispatch.settings.strict_loads || dispatch.settings.verify
}

impl Code {
    /// Runs `work` with the QPUs to itself. Waiting for another queue's launch does not count towards the timeout.
    pub fn in_turn<T>(&self, dispatch: &Dispatch, work: impl FnOnce(&Dispatch, &[qpu::Arg]) -> Result<T>) -> Result<T> {
        let args = bus_args(dispatch)?;
        let _running = lock(&self.chip.running);
        work(&Dispatch { started: Instant::now(), args: dispatch.args.clone(), ..*dispatch }, &args)
    }

    pub fn run_pieces(&self, dispatch: &Dispatch, args: &[qpu::Arg], has_trapped: &mut bool) -> Result<Outcome> {
        let mut launch = qpu::Launch::new(&self.kernel, &dispatch.range, args)?;
        let bytes = launch.workspace_bytes();
        let workspace = self.chip.workspace(bytes as usize)?;
        let mut workspace = workspace.claim(dispatch.context, bytes as usize)?;
        let excused = if is_strict(dispatch) { Vec::new() } else { buffers(args).map(surroundings).collect() };
        let mut stray_load = None;

        let mut tally = Tally::new(&self.kernel, self.chip.machine.gpu());
        let (is_late, profile) = (&|| dispatch.check_time().is_err(), dispatch.settings.profile_lines);
        let (progress, mut watch) = (dispatch.settings.progress.as_ref().filter(|_| self.chip.is_emulated()), None);
        while let Some(start) = Start::of(&launch.step(&mut workspace)?) {
            dispatch.check_time()?;
            let watch = *watch.get_or_insert_with(|| progress?.begin(&self.kernel, &launch));
            let ranges = Reach::of(mapped_buffers(dispatch).chain([(workspace.memory(), 0..bytes as usize)]));
            match self.chip.machine.execute(&Piece {
                start: &start,
                ranges: &ranges,
                excused: &excused,
                is_late,
                profile,
                routines: Some(launch.walk().0 + size_of_val(&self.kernel.code[..]) as u32),
                watch,
            }) {
                Ok(counts) => {
                    stray_load = stray_load.or(counts.as_ref().and_then(|counts| counts.stray_load));
                    tally.add_piece(&start, counts.as_ref(), &launch);
                }
                Err(trap) => {
                    *has_trapped = true;
                    return dispatch.check_time().and(Err(describe(trap, &launch)));
                }
            }
        }
        let stats = tally.finish(dispatch.started.elapsed());
        let warning = stray_load.map(|at| format!("{}: {}", launch.origin_at(at), qpu::STRAY_LOAD));
        Ok(Outcome { duration: Some(Duration::from_secs_f64(stats.seconds)), stats: Some(stats), warning })
    }
}

fn bus_args<'a>(dispatch: &Dispatch<'a>) -> Result<Vec<qpu::Arg<'a>>> {
    let translate = |arg: &DeviceArg<'a>| {
        Ok(match *arg {
            DeviceArg::Bytes(bytes) => qpu::Arg::Bytes(bytes),
            DeviceArg::Buffer { memory, offset, bytes } => qpu::Arg::Buffer {
                address: memory.downcast::<Mapped>()?.address() + offset as u32,
                bytes: bytes as u32,
            },
            DeviceArg::Null => qpu::Arg::Buffer { address: 0, bytes: 0 },
            DeviceArg::Local { bytes } => qpu::Arg::Local { bytes },
        })
    };
    dispatch.args.iter().map(translate).collect()
}

fn mapped_buffers<'a>(dispatch: &Dispatch<'a>) -> impl Iterator<Item = (&'a Mapped, Range<usize>)> {
    dispatch.args.iter().filter_map(|arg| match *arg {
        DeviceArg::Buffer { memory, offset, bytes } => Some((memory.downcast().ok()?, offset..offset + bytes)),
        _ => None,
    })
}

pub(crate) fn buffers(args: &[qpu::Arg]) -> impl Iterator<Item = Range<u32>> {
    args.iter().filter_map(|arg| match *arg {
        qpu::Arg::Buffer { address, bytes } if bytes > 0 => Some(address..address + bytes),
        _ => None,
    })
}

/// A buffer with the words around it, short of those where wild loads end up.
fn surroundings(buffer: Range<u32>) -> Range<u32> {
    let margin = qpu::LOAD_MARGIN - 4;
    buffer.start - margin..(buffer.end + margin) & !3
}

fn describe(Trap { message, code_address }: Trap, launch: &qpu::Launch) -> Error {
    match code_address.map(|address| launch.origin_at(address)).filter(|origin| origin.line != 0) {
        Some(origin) => Error::Fault(format!("{origin}: {message}")),
        None => Error::Fault(message),
    }
}

impl From<qpu::Fault> for Error {
    fn from(fault: qpu::Fault) -> Self {
        Self::Fault(fault.to_string())
    }
}

impl From<LaunchError> for Error {
    fn from(error: LaunchError) -> Self {
        let variant = match error {
            LaunchError::Arguments => Self::Argument,
            LaunchError::GlobalSize => Self::GlobalSize,
            LaunchError::GroupSize => Self::GroupSize,
            LaunchError::Memory(_) => Self::OutOfResources,
        };
        variant(error.to_string())
    }
}
