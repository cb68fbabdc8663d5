//! The launches that a board has been given and has yet to run.
//!
//! Whoever starts a launch writes its image, to a small workspace of its own, while a thread of the device's runs the
//! earlier ones. That thread takes as many as can go together: on a VideoCore IV into one start of the QPUs, and on
//! V3D into Linux's queue.

use std::collections::VecDeque;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use quadrille_backend::qpu::{self, Step, Workspace as _};
use quadrille_backend::vc4::{Entry, Leg, Relay};
use quadrille_ir::NdRange;

use super::device::Chip;
use super::launch::buffers;
use super::machine::{Job, Piece, Reach, Start, Trap};
use super::tally::Tally;
use super::workspace::Workspace;
use crate::device::{Dispatch, Pending, Ticket};
use crate::sync::lock;
use crate::{Error, Outcome, Result};

/// The sizes of one workspace, and of all together.
const LEAST_BYTES: usize = 32 << 10;
const MOST_BYTES: usize = 256 << 10;
const TOTAL_BYTES: usize = 1 << 20;
/// How long the thread waits for another launch before it ends.
const LINGER: Duration = Duration::from_millis(50);
/// No context has this number.
const NO_CONTEXT: u64 = 0;

#[derive(Default)]
pub(super) struct Backlog {
    state: Mutex<State>,
    has_grown: Condvar,
    /// For the code that joins launches.
    relay: OnceLock<Option<Workspace>>,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Prepared>,
    is_served: bool,
    spare: Vec<Workspace>,
    /// Of the workspaces that launches have.
    lent_bytes: usize,
}

struct Prepared {
    kernel: Arc<qpu::Kernel>,
    range: NdRange,
    args: Vec<(qpu::Arg<'static>, Vec<u8>)>,
    context: u64,
    workspace: Workspace,
    first: Start,
    /// The memory that it uses.
    ranges: Vec<Range<u32>>,
    /// Present if it can share a start on a VideoCore IV.
    leg: Option<Leg>,
    /// Whether the next job may be queued behind its first.
    is_one_job: bool,
    may_fault: bool,
    after: Vec<Ticket>,
    verdict: Arc<Verdict>,
}

#[derive(Default)]
struct Verdict(OnceLock<Result<Outcome>>);

impl Pending for Verdict {
    fn poll(&self) -> Option<Result<Outcome>> {
        self.0.get().cloned()
    }

    fn wait(&self) -> Result<Outcome> {
        self.0.wait().clone()
    }
}

/// An argument that borrows nothing, and the bytes that it had.
fn kept(arg: &qpu::Arg) -> (qpu::Arg<'static>, Vec<u8>) {
    match *arg {
        qpu::Arg::Bytes(bytes) => (qpu::Arg::Bytes(&[]), bytes.into()),
        qpu::Arg::Buffer { address, bytes } => (qpu::Arg::Buffer { address, bytes }, Vec::new()),
        qpu::Arg::Local { bytes } => (qpu::Arg::Local { bytes }, Vec::new()),
    }
}

impl Backlog {
    /// Frees the workspaces that no launch has. Returns whether there were any.
    pub fn shrink(&self) -> bool {
        !std::mem::take(&mut lock(&self.state).spare).is_empty()
    }

    fn lend(&self, chip: &Chip, bytes: usize) -> Option<Workspace> {
        let size = Some(bytes.next_power_of_two().max(LEAST_BYTES)).filter(|&size| size <= MOST_BYTES)?;
        let mut state = lock(&self.state);
        state.lent_bytes = Some(state.lent_bytes + size).filter(|&total| total <= TOTAL_BYTES)?;
        if let Some(index) = state.spare.iter().rposition(|spare| spare.size() == size) {
            return Some(state.spare.swap_remove(index));
        }
        let has_room = state.lent_bytes + state.spare.iter().map(Workspace::size).sum::<usize>() <= TOTAL_BYTES;
        drop(state);
        if !has_room {
            self.shrink();
        }
        chip.machine.allocate(size).map(Workspace::new).inspect_err(|_| lock(&self.state).lent_bytes -= size).ok()
    }

    fn take_back(&self, workspace: Workspace) {
        let mut state = lock(&self.state);
        state.lent_bytes -= workspace.size();
        state.spare.push(workspace);
    }

    /// The next launch, with those that can share its start. Nothing, once the thread is to end.
    fn next(&self) -> Vec<Prepared> {
        let waited = self.has_grown.wait_timeout_while(lock(&self.state), LINGER, |state| state.waiting.is_empty());
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.is_served = !state.waiting.is_empty();
        let (mut relay, mut may_have_faulted) = (Relay::default(), false);
        let sharing = state.waiting.iter().take_while(|launch| {
            let is_sure = |ticket: &Ticket| ticket.poll().map_or(!may_have_faulted, |result| result.is_ok());
            let joins = launch.after.iter().all(is_sure)
                && (launch.is_one_job || launch.leg.as_ref().is_some_and(|leg| relay.add(leg)));
            may_have_faulted |= launch.may_fault;
            joins
        });
        let count = sharing.count().max(state.is_served.into());
        state.waiting.drain(..count).collect()
    }
}

impl Chip {
    /// `None` if the launch is too large, or too many are waiting.
    pub fn start(
        self: &Arc<Self>,
        kernel: &Arc<qpu::Kernel>,
        dispatch: &Dispatch,
        args: &[qpu::Arg],
        after: &[Ticket],
    ) -> Result<Option<Ticket>> {
        let (range, context) = (dispatch.range, dispatch.context);
        let mut launch = qpu::Launch::new(kernel, &range, args)?;
        let Some(workspace) = self.backlog.lend(self, launch.workspace_bytes() as usize) else { return Ok(None) };
        let stepped = workspace.claim(context, launch.workspace_bytes() as usize).ok().and_then(|mut claim| {
            let step = launch.step(&mut claim).ok()?;
            Some((Start::of(&step)?, step, claim.address()))
        });
        let mut state = lock(&self.backlog.state);
        if !state.is_served {
            let chip = self.clone();
            state.is_served = std::thread::Builder::new()
                .name("quadrille-qpu".into())
                .spawn(move || crate::with_default_floats(|| chip.serve()))
                .is_ok();
        }
        let (Some((first, step, address)), true) = (stepped, state.is_served) else {
            drop(state);
            self.backlog.take_back(workspace);
            return Ok(None);
        };
        let leg = if let Step::Run(entries) = &step { launch.leg(entries) } else { None };
        let ticket = Arc::<Verdict>::default();
        state.waiting.push_back(Prepared {
            kernel: kernel.clone(),
            range,
            args: args.iter().map(kept).collect(),
            context,
            workspace,
            ranges: buffers(args).chain(std::iter::once(address..address + launch.workspace_bytes())).collect(),
            leg,
            is_one_job: matches!(first, Start::Job(_)) && launch.is_one_piece(),
            may_fault: launch.may_fault(),
            first,
            after: after.into(),
            verdict: ticket.clone(),
        });
        drop(state);
        self.backlog.has_grown.notify_one();
        Ok(Some(ticket))
    }

    fn serve(&self) {
        for launches in std::iter::repeat_with(|| self.backlog.next()).take_while(|launches| !launches.is_empty()) {
            let results = catch_unwind(AssertUnwindSafe(|| self.run_together(&launches)));
            let panicked = Err(Error::Device("internal error: a launch panicked".into()));
            for (launch, result) in
                launches.into_iter().zip(results.into_iter().flatten().chain(std::iter::repeat(panicked)))
            {
                self.backlog.take_back(launch.workspace);
                launch.verdict.0.get_or_init(|| result);
            }
        }
    }

    fn run_together(&self, launches: &[Prepared]) -> Vec<Result<Outcome>> {
        let _running = lock(&self.running);
        if launches.len() > 1 && launches[0].is_one_job {
            return self.run_queued(launches);
        }
        let relay = || self.backlog.relay.get_or_init(|| self.machine.allocate(Relay::BYTES).ok().map(Workspace::new));
        let Some(own) = (launches.len() > 1).then(relay).and_then(Option::as_ref) else {
            return launches.iter().map(|launch| self.run_alone(launch)).collect();
        };
        let started = link(own, launches).and_then(|entries| self.execute(&programs(&entries), &[]));
        let finish = |(index, launch)| started.clone().and_then(|()| self.finish(launch, index == 0));
        launches.iter().enumerate().map(finish).collect()
    }

    /// Only a reset can fail one that a later one waits for. That one has run by then, but has failed too.
    fn run_queued(&self, launches: &[Prepared]) -> Vec<Result<Outcome>> {
        let jobs = Vec::from_iter(launches.iter().filter_map(|launch| Job::of(&launch.first, &launch.ranges)));
        let mut failed = Vec::new();
        let conclude = |(launch, ran): (&Prepared, Result<(), Trap>)| {
            let has_failed = |ticket| failed.iter().any(|&verdict| std::ptr::addr_eq(verdict, Arc::as_ptr(ticket)));
            let result = match ran {
                _ if launch.after.iter().any(has_failed) => Err(Error::DependencyFailed),
                Ok(()) => self.finish(launch, true),
                Err(trap) => Err(Error::Fault(trap.message)),
            };
            result.inspect_err(|_| failed.push(Arc::as_ptr(&launch.verdict)))
        };
        launches.iter().zip(self.machine.execute_jobs(&jobs)).map(conclude).collect()
    }

    fn run_alone(&self, launch: &Prepared) -> Result<Outcome> {
        if launch.after.iter().any(|ticket| matches!(ticket.poll(), Some(Err(_)))) {
            return Err(Error::DependencyFailed);
        }
        self.execute(&launch.first, &launch.ranges)?;
        self.finish(launch, true)
    }

    fn execute(&self, start: &Start, ranges: &[Range<u32>]) -> Result<()> {
        let ran = match Job::of(start, ranges) {
            Some(job) => self.machine.execute_jobs(&[job]).into_iter().collect(),
            None => self.machine.execute(&Piece::new(start, &Reach::default())).map(drop),
        };
        ran.map_err(|trap| Error::Fault(trap.message))
    }

    /// Looks for faults after the first piece, and runs any others.
    fn finish(&self, prepared: &Prepared, has_own_start: bool) -> Result<Outcome> {
        let args =
            prepared.args.iter().map(|(arg, bytes)| if bytes.is_empty() { *arg } else { qpu::Arg::Bytes(bytes) });
        let args = Vec::from_iter(args);
        let mut workspace = prepared.workspace.claim(prepared.context, 0)?;
        let mut launch = qpu::Launch::new(&prepared.kernel, &prepared.range, &args)?.started_at(workspace.address());
        let mut tally = Tally::new(&prepared.kernel, self.machine.gpu());
        if has_own_start {
            tally.add_piece(&prepared.first, None, &launch);
        }
        while let Some(start) = Start::of(&launch.step(&mut workspace)?) {
            self.execute(&start, &prepared.ranges)?;
            tally.add_piece(&start, None, &launch);
        }
        Ok(Outcome { stats: Some(tally.finish(Duration::ZERO)), ..Outcome::default() })
    }
}

fn link(own: &Workspace, launches: &[Prepared]) -> Result<Vec<Entry>> {
    let mut relay = Relay::default();
    assert!(launches.iter().all(|launch| launch.leg.as_ref().is_some_and(|leg| relay.add(leg))));
    let workspaces = launches.iter().map(|launch| launch.workspace.claim(launch.context, 0));
    Ok(relay.link(&mut own.claim(NO_CONTEXT, 0)?, &mut workspaces.collect::<Result<Vec<_>>>()?))
}

fn programs(entries: &[Entry]) -> Start {
    Start::Programs(entries.iter().map(|entry| (entry.code, entry.uniforms)).collect())
}
