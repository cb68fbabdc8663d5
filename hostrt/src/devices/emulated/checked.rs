//! Finds a kernel's stray accesses on the emulator, and says what they were.
//!
//! Generated code knows only the line of one, and the emulator only an address. So after one the interpreter runs the
//! launch again, on copies, and names the array, the offset and the work-item. It starts from the buffers as they were
//! if that was cheap to keep.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use quadrille_backend::qpu;
use quadrille_ir::FloatEnv;
use quadrille_ir::interp::{self, ErrorKind};

use super::twin::{Region, Twin, copy_buffers};
use crate::device::{DeviceArg, Dispatch, Executable};
use crate::devices::qpu::{Code, is_strict};
use crate::{Error, Outcome, Result};

/// Counters and short tables are kept before every launch. With `strict_loads`, all buffers are.
const MOST_KEPT_BYTES: usize = 4096;
/// A launch is explained only if its buffers have at most this many bytes, in all or for each work-item.
const MOST_COPIED_BYTES: u64 = 16 << 20;
const MOST_BYTES_AN_ITEM: u64 = 256;
/// After this the interpreter gives up, and the message stays as it is.
const PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Checked {
    pub code: Code,
    pub twin: Option<Twin>,
    pub float_env: FloatEnv,
    /// Only a kernel's first warning is shown.
    pub has_warned: AtomicBool,
}

/// For each argument, what its buffer held before the launch.
type Kept = Vec<Option<Vec<u8>>>;

fn is_worth_copying(dispatch: &Dispatch) -> bool {
    let sizes =
        dispatch.args.iter().map(|arg| if let DeviceArg::Buffer { bytes, .. } = *arg { bytes as u64 } else { 0 });
    sizes.sum::<u64>()
        <= dispatch.range.global.into_iter().fold(MOST_BYTES_AN_ITEM, u64::saturating_mul).max(MOST_COPIED_BYTES)
}

fn keep(dispatch: &Dispatch) -> Result<Kept> {
    let keeps_all = dispatch.settings.strict_loads && is_worth_copying(dispatch);
    let contents = |arg: &DeviceArg| match *arg {
        DeviceArg::Buffer { memory, offset, bytes } if bytes <= MOST_KEPT_BYTES || keeps_all => {
            let mut copy = vec![0; bytes];
            memory.read(offset, &mut copy).map(|()| Some(copy))
        }
        _ => Ok(None),
    };
    dispatch.args.iter().map(contents).collect()
}

impl Executable for Checked {
    fn check(&self, dispatch: &Dispatch) -> Result<()> {
        self.code.check(dispatch)
    }

    fn run(&self, dispatch: &Dispatch) -> Result<Outcome> {
        self.code.in_turn(dispatch, |dispatch, args| {
            let (kept, mut has_trapped) = (keep(dispatch)?, false);
            let mut run = || self.code.run_pieces(dispatch, args, &mut has_trapped);
            let found = match self.twin.as_ref().filter(|twin| twin.may_find_faults()) {
                Some(twin) => twin.run_beside(dispatch, args, run)?,
                None => (run(), None),
            };
            let result = match found {
                (Ok(_), Some(fault)) if is_strict(dispatch) => Err(fault.into()),
                (Ok(outcome), Some(fault)) => Ok(Outcome { warning: Some(fault.to_string()), ..outcome }),
                // A trap may come of an earlier load, or lie in code that several lines share.
                (Err(Error::Fault(_)), Some(fault)) if has_trapped => Err(fault.into()),
                (result, _) => result,
            };
            let explain = |message| self.explain(message, dispatch, args, &kept);
            match result {
                Err(Error::Fault(message)) => Err(Error::Fault(explain(message))),
                Ok(mut outcome) if outcome.warning.is_some() && !self.has_warned.swap(true, Ordering::Relaxed) => {
                    outcome.warning = outcome.warning.map(explain);
                    Ok(outcome)
                }
                result => result,
            }
        })
    }
}

impl Checked {
    /// The emulator's own words, about instructions and addresses, give way. A guard's stay.
    fn explain(&self, message: String, dispatch: &Dispatch, args: &[qpu::Arg], kept: &Kept) -> String {
        let is_the_emulators = ["is outside the memory", "is not aligned"].iter().any(|it| message.contains(it));
        let is_about_memory = is_the_emulators || message.contains("out-of-bounds");
        let Some(found) =
            (is_about_memory && is_worth_copying(dispatch)).then(|| self.interpret(dispatch, args, kept)).flatten()
        else {
            return message;
        };
        let is_exact = args
            .iter()
            .zip(kept)
            .all(|(arg, kept)| kept.is_some() || !matches!(arg, qpu::Arg::Buffer { bytes: 1.., .. }));
        let caveat = if is_exact { "" } else { ", when it is run again on what it has left in the large buffers" };
        match &found.place {
            _ if is_the_emulators => format!("{found}{caveat}"),
            Some(place) if message.starts_with(&format!("{place}:")) => format!("{message}: {}{caveat}", found.message),
            _ => format!("{message}\n{found}{caveat}"),
        }
    }

    fn interpret(&self, dispatch: &Dispatch, args: &[qpu::Arg], kept: &Kept) -> Option<interp::Error> {
        let mut copies = copy_buffers(dispatch, args).ok()?;
        let starts = Vec::from_iter(copies.iter().map(|&Region(start, _)| start));
        let regions = Vec::from_iter(copies.iter_mut().map(|it| Cell::from_mut(&mut it.1[..]).as_slice_of_cells()));
        let translate = |(arg, kept): (_, &Option<Vec<u8>>)| match arg {
            qpu::Arg::Bytes(bytes) => Some(interp::Arg::Bytes(bytes)),
            qpu::Arg::Local { bytes } => Some(interp::Arg::Local { bytes }),
            qpu::Arg::Buffer { bytes: 0, .. } => Some(interp::Arg::Null),
            qpu::Arg::Buffer { address, bytes } => {
                let index = starts.iter().rposition(|&start| start <= address)?;
                let cells = &regions[index][(address - starts[index]) as usize..][..bytes as usize];
                cells.iter().zip(kept.iter().flatten()).for_each(|(cell, &byte)| cell.set(byte));
                Some(interp::Arg::Buffer(cells))
            }
        };
        let args = args.iter().copied().zip(kept).map(translate).collect::<Option<Vec<_>>>()?;
        let program = interp::Program::new(dispatch.kernel.module, dispatch.kernel.id, &self.float_env).ok()?;
        let started = Instant::now();
        let error = program.run(&dispatch.range, &args, &mut || started.elapsed() > PATIENCE).err()?;
        matches!(error.kind, ErrorKind::OutOfBounds | ErrorKind::Misaligned).then_some(error)
    }
}
