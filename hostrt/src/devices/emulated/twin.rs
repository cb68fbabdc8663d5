//! Runs a kernel's checked twin for a launch on the emulator.
//!
//! It first runs on the buffers themselves, for about as long as copying them would take, and its stores are then
//! undone. Only a launch that outlasts that has them copied, so that the twin can run beside it on another thread.
#![allow(unsafe_code)]

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use quadrille_backend::pipeline::BuildError;
use quadrille_backend::qpu::{self, TwinSource};
use quadrille_emulator::{Memory, RunOptions};
use quadrille_ir::NdRange;

use super::ram::joined;
use super::{Board, Emulation, Engine};
use crate::device::{DeviceArg, Dispatch, Mapped};
use crate::devices::qpu::{Start, buffers};
use crate::{Error, Outcome, Result, cache};

/// A twin starts no piece after this many times the instructions of the launch. Its groups may run in another order,
/// in which a kernel that waits for other groups never ends.
const PATIENCE: u64 = 64;
/// The instructions that it gets if the launch faults, to find a load that is to blame.
const INQUEST: u64 = 100_000_000;
/// Copying this many bytes takes about as long as emulating a slot.
const BYTES_A_SLOT: u64 = 256;
/// Buffers that take fewer slots than this to copy are not worth a trial.
const LEAST_TRIAL_SLOTS: u64 = 1024;

pub(super) struct Twin {
    board: Board,
    source: TwinSource,
    cached: cache::Entry,
    /// Compiled beside the first launch.
    code: OnceLock<Result<Option<qpu::Kernel>, BuildError>>,
}

/// A twin's first fault, or why it did not get to the end.
type Verdict = Result<Option<qpu::Fault>, String>;

/// Bytes at a bus address.
pub(super) struct Region(pub u32, pub Vec<u8>);

impl qpu::Workspace for Region {
    fn address(&self) -> u32 {
        self.0
    }

    fn read(&mut self, offset: u32, into: &mut [u8]) {
        into.copy_from_slice(&self.1[offset as usize..][..into.len()]);
    }

    fn write(&mut self, offset: u32, bytes: &[u8]) {
        self.1[offset as usize..][..bytes.len()].copy_from_slice(bytes);
    }
}

impl Twin {
    pub fn new(board: Board, source: TwinSource, cached: cache::Entry) -> Self {
        Self { board, source, cached, code: OnceLock::new() }
    }

    fn engine(&self) -> Engine {
        Engine::new(&Emulation { board: self.board, ..Emulation::default() })
    }

    pub fn may_find_faults(&self) -> bool {
        matches!(self.code.get(), None | Some(Ok(Some(_))))
    }

    /// The result of `launch`, and what the twin found. The result has a warning if the twin did not get to the end.
    pub fn run_beside(
        &self,
        dispatch: &Dispatch,
        args: &[qpu::Arg],
        launch: impl FnOnce() -> Result<Outcome>,
    ) -> Result<(Result<Outcome>, Option<qpu::Fault>)> {
        let deadline = dispatch.settings.timeout.and_then(|timeout| dispatch.started.checked_add(timeout));
        let check = Check { twin: self, range: &dispatch.range, args, deadline };
        let (result, verdict) = match check.try_in_place(dispatch)? {
            Some(verdict) => (launch(), verdict),
            None => check.run_on_copies(copy_buffers(dispatch, args)?, launch),
        };
        match (self.code.get(), verdict) {
            (Some(Err(error)), _) if dispatch.settings.verify => Err(Error::from(error.clone())),
            (_, Ok(found)) => Ok((result, found)),
            (_, Err(reason)) => {
                let warning = Some(format!("some loads were not checked against their bounds, because {reason}"));
                Ok((result.map(|outcome| Outcome { warning: outcome.warning.or(warning), ..outcome }), None))
            }
        }
    }
}

/// Buffers that overlap share a region.
pub(super) fn copy_buffers(dispatch: &Dispatch, args: &[qpu::Arg]) -> Result<Vec<Region>> {
    let ranges = joined(&Vec::from_iter(buffers(args)));
    let mut copies: Vec<_> = ranges.iter().map(|range| Region(range.start, vec![0; range.len()])).collect();
    for pair in dispatch.args.iter().zip(args) {
        if let (&DeviceArg::Buffer { memory, offset, bytes }, &qpu::Arg::Buffer { address, .. }) = pair
            && let Some(index) = ranges.iter().position(|range| range.contains(&address))
        {
            let Region(start, copy) = &mut copies[index];
            memory.read(offset, &mut copy[(address - *start) as usize..][..bytes])?;
        }
    }
    Ok(copies)
}

/// The twin's part in one launch.
struct Check<'a> {
    twin: &'a Twin,
    range: &'a NdRange,
    args: &'a [qpu::Arg<'a>],
    deadline: Option<Instant>,
}

impl Check<'_> {
    /// `None` if the buffers are small, or the twin needs longer.
    fn try_in_place(&self, dispatch: &Dispatch) -> Result<Option<Verdict>> {
        let ranges = joined(&Vec::from_iter(buffers(self.args)));
        let slots = ranges.iter().map(|range| range.len() as u64).sum::<u64>() / BYTES_A_SLOT;
        if slots < LEAST_TRIAL_SLOTS {
            return Ok(None);
        }
        let mut regions = Vec::new();
        for arg in &dispatch.args {
            let DeviceArg::Buffer { memory, .. } = arg else { continue };
            let memory = memory.downcast::<Mapped>()?;
            for range in &ranges {
                let offset = range.start.wrapping_sub(memory.address()) as usize;
                if offset < memory.len() && regions.iter().all(|&(start, _)| start != range.start) {
                    let cells = memory.cells(offset, range.len().min(memory.len() - offset));
                    // SAFETY: cells may be written, each is taken once, and this thread has the buffers to itself.
                    let bytes =
                        unsafe { std::slice::from_raw_parts_mut(cells.as_ptr().cast_mut().cast(), cells.len()) };
                    regions.push((range.start, bytes));
                }
            }
        }
        let mut emulator = self.twin.engine();
        emulator.keep_overwritten();
        let verdict = self.run(&mut emulator, &mut regions, Some(slots), &AtomicU64::new(0));
        emulator.undo(&mut mapped(&mut regions));
        Ok(Some(verdict).filter(|verdict| verdict.is_ok() || !self.twin.may_find_faults()))
    }

    fn run_on_copies(
        &self,
        mut copies: Vec<Region>,
        launch: impl FnOnce() -> Result<Outcome>,
    ) -> (Result<Outcome>, Verdict) {
        let budget = AtomicU64::new(u64::MAX);
        std::thread::scope(|scope| {
            let twin = std::thread::Builder::new().spawn_scoped(scope, || {
                let mut regions = Vec::from_iter(copies.iter_mut().map(|Region(at, bytes)| (*at, &mut bytes[..])));
                self.run(&mut self.twin.engine(), &mut regions, None, &budget)
            });
            let result = launch();
            let instructions = match &result {
                Ok(outcome) => outcome.stats.as_ref().map_or(0, |stats| PATIENCE * stats.instructions),
                Err(Error::Fault(_)) => INQUEST,
                Err(_) => 0,
            };
            budget.store(instructions, Ordering::Relaxed);
            let twin = twin.map_err(|error| format!("the check could not get a thread: {error}"));
            (result, twin.and_then(|twin| twin.join().unwrap_or_else(|_| Err("the check failed".into()))))
        })
    }

    /// Starts no piece after `budget` instructions.
    fn run(
        &self,
        emulator: &mut Engine,
        regions: &mut [(u32, &mut [u8])],
        max_slots: Option<u64>,
        budget: &AtomicU64,
    ) -> Verdict {
        let cannot_run = |error: &dyn std::fmt::Display| format!("the check could not run: {error}");
        let code = self.twin.code.get_or_init(|| self.twin.cached.get_or_generate(|| self.twin.source.compile()));
        let Some(kernel) = code.as_ref().map_err(|error| cannot_run(error))? else { return Ok(None) };
        let mut launch = qpu::Launch::new(kernel, self.range, self.args).map_err(|error| cannot_run(&error))?;
        let mut workspace = Region(self.twin.board.spare_address(), vec![0; launch.workspace_bytes() as usize]);
        let is_late = || self.deadline.is_some_and(|deadline| Instant::now() > deadline);
        let options = RunOptions { stop: Some(&is_late), max_slots, ..RunOptions::default() };
        let mut spent = 0;
        loop {
            let start = match launch.step(&mut workspace).map(|step| Start::of(&step)) {
                Err(fault) => return Ok(Some(fault)),
                Ok(None) => return Ok(None),
                _ if spent > budget.load(Ordering::Relaxed) => {
                    return Err(format!("the check stopped early, at {PATIENCE} times the launch's instructions"));
                }
                Ok(Some(start)) => start,
            };
            let mut memory = mapped(regions);
            memory.map(workspace.0, &mut workspace.1).map_err(|error| cannot_run(&error))?;
            let report = emulator.run(&mut memory, &start, &options).map_err(|trap| trap.message);
            match report.and_then(|report| report.ok_or_else(|| "its time was up".into())) {
                Ok(report) => spent += report.instructions,
                // A QPU that has recorded a fault leaves its team in a deadlock.
                Err(error) => {
                    let fault = launch.recorded_fault(&mut workspace);
                    return fault.map(Some).ok_or_else(|| format!("the check stopped early: {error}"));
                }
            }
        }
    }
}

fn mapped<'a>(regions: &'a mut [(u32, &mut [u8])]) -> Memory<'a> {
    let mut memory = Memory::new();
    for (address, bytes) in regions {
        memory.map(*address, bytes).expect("the buffers' ranges are disjoint and aligned");
    }
    memory
}
