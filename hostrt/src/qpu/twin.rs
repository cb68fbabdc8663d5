//! Runs a kernel's checked twin beside a launch on the emulator, on another thread and a copy of the buffers.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use quadrille_backend::pipeline::BuildError;
use quadrille_backend::qpu::{self, Step, TwinSource};
use quadrille_emulator::{Config, Emulator, Entry, Memory, RunOptions};
use quadrille_ir::NdRange;

use super::emulated::joined;
use super::launch::buffers;
use crate::device::{DeviceArg, Dispatch};
use crate::{Error, Outcome, Result, cache};

/// Below the emulator's own memory.
const WORKSPACE_ADDRESS: u32 = 0xC000_0000;
/// A twin starts no piece after this many times the instructions of the launch. Its groups may run in another order,
/// in which a kernel that waits for other groups never ends.
const PATIENCE: u64 = 8;

pub(super) struct Twin {
    source: TwinSource,
    cached: cache::Entry,
    /// Compiled beside the first launch.
    code: OnceLock<Result<Option<qpu::Kernel>, BuildError>>,
}

/// Bytes at a bus address.
struct Region(u32, Vec<u8>);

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
    pub fn new(source: TwinSource, cached: cache::Entry) -> Self {
        Self { source, cached, code: OnceLock::new() }
    }

    pub fn may_find_faults(&self) -> bool {
        matches!(self.code.get(), None | Some(Ok(Some(_))))
    }

    /// The result of `launch`, and what the twin found. A twin that cannot run finds nothing.
    pub fn run_beside(
        &self,
        dispatch: &Dispatch,
        args: &[qpu::Arg],
        launch: impl FnOnce() -> Result<Outcome>,
    ) -> Result<(Result<Outcome>, Option<qpu::Fault>)> {
        let (copies, budget) = (copy_buffers(dispatch, args)?, AtomicU64::new(u64::MAX));
        let deadline = dispatch.settings.timeout.and_then(|timeout| dispatch.started.checked_add(timeout));
        let range = &dispatch.range;
        let (result, found) = std::thread::scope(|scope| {
            let twin = std::thread::Builder::new().spawn_scoped(scope, || {
                let code = self.code.get_or_init(|| self.cached.get_or_generate(|| self.source.compile()));
                find_fault(code.as_ref().ok()?.as_ref()?, range, args, copies, &budget, deadline)
            });
            let result = launch();
            let stats = result.as_ref().ok().and_then(|outcome| outcome.stats.as_ref());
            budget.store(stats.map_or(0, |stats| PATIENCE * stats.instructions), Ordering::Relaxed);
            (result, twin.ok().and_then(|twin| twin.join().ok()?))
        });
        match self.code.get() {
            Some(Err(error)) if dispatch.settings.verify => Err(Error::from(error.clone())),
            _ => Ok((result, found)),
        }
    }
}

fn copy_buffers(dispatch: &Dispatch, args: &[qpu::Arg]) -> Result<Vec<Region>> {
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

fn find_fault(
    kernel: &qpu::Kernel,
    range: &NdRange,
    args: &[qpu::Arg],
    mut copies: Vec<Region>,
    budget: &AtomicU64,
    deadline: Option<Instant>,
) -> Option<qpu::Fault> {
    let mut launch = qpu::Launch::new(kernel, range, args).ok()?;
    let mut workspace = Region(WORKSPACE_ADDRESS, vec![0; launch.workspace_bytes() as usize]);
    let is_late = || deadline.is_some_and(|deadline| Instant::now() > deadline);
    let options = RunOptions { stop: Some(&is_late), ..RunOptions::default() };
    let (mut emulator, mut spent, mut goes_on) = (Emulator::new(Config::default()), 0, true);
    loop {
        let entries: Vec<Entry> = match launch.step(&mut workspace) {
            Ok(Step::Run(entries)) if goes_on => {
                entries.iter().map(|entry| Entry { code: entry.code, uniforms: entry.uniforms }).collect()
            }
            step => return step.err(),
        };
        let mut memory = Memory::new();
        for Region(address, bytes) in copies.iter_mut().chain([&mut workspace]) {
            memory.map(*address, bytes).ok()?;
        }
        // A QPU that has recorded a fault leaves its team in a deadlock, so an error needs one more step too.
        let report = emulator.run(&mut memory, &entries, &options);
        spent += report.as_ref().map_or(0, |report| report.instructions);
        goes_on = report.is_ok() && spent <= budget.load(Ordering::Relaxed);
    }
}
