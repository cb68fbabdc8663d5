//! The commands of a queue that have started, until their events finish, which they do in order.
//!
//! A thread that waits for an event waits for the device itself, and then finishes the events that are due. Waking
//! another thread would take longer than a small kernel does. Callbacks, and commands that nobody asks about, are
//! left to a thread that is started with the first command that the device takes.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::ThreadId;
use std::time::Duration;

use smallvec::SmallVec;

use super::Job;
use crate::device::Ticket;
use crate::event::{Due, now};
use crate::sync::lock;
use crate::{Error, Event, Outcome, Promise, Result};

/// How often the thread looks at commands that nobody waits for.
const TICK: Duration = Duration::from_millis(2);
/// It sleeps only after this many ticks without a command, so that a busy queue never has to wake it.
const IDLE_TICKS: u32 = 8;

/// A command with its event.
pub(super) struct Task {
    pub job: Option<Box<dyn Job>>,
    pub promise: Promise,
    /// Its wait list.
    pub after: Vec<Event>,
    /// If it has no work of its own, the device's work that its wait list stands for.
    pub depends_on: Vec<Ticket>,
    /// When the host started it.
    pub started: u64,
}

impl Task {
    pub fn is_doomed(&self) -> bool {
        self.after.iter().any(Event::has_failed)
    }
}

pub(super) enum Progress {
    OnDevice(Ticket),
    /// With the time at which it ended.
    Done(Box<Result<Outcome>>, u64),
}

impl Progress {
    pub fn done(result: Result<Outcome>) -> Self {
        Self::Done(Box::new(result), now())
    }

    fn ticket(&self) -> Option<Ticket> {
        if let Self::OnDevice(ticket) = self { Some(ticket.clone()) } else { None }
    }
}

#[derive(Default)]
pub(crate) struct Flights {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    flights: VecDeque<(Task, Progress)>,
    /// The event of the last flight, until it has finished.
    newest: Option<Event>,
    /// The place of the first flight among all that there have been.
    first: u64,
    /// How many callbacks and sleeping threads need to hear of an event at once.
    interests: usize,
    /// Whether some thread is finishing events.
    is_landing: bool,
    /// Whether somebody has seen work end, and left it to another thread.
    is_due: bool,
    thread: Option<ThreadId>,
    idle_ticks: u32,
    is_closed: bool,
    /// When the last command ended. Modelled time can run ahead of the host's.
    clock: u64,
    /// A command that failed of itself, until the host has been told.
    failed: Option<Event>,
}

impl State {
    /// For an event of this queue.
    fn index_of(&self, event: &Event) -> Option<usize> {
        event.place()?.checked_sub(self.first).map(|index| index as usize)
    }
}

/// While there is one, events finish as soon as the device is done.
pub(crate) struct Interest(Arc<Flights>);

impl Drop for Interest {
    fn drop(&mut self) {
        lock(&self.0.state).interests -= 1;
    }
}

impl Flights {
    /// Returns whether the caller must call [`land_finished`](Self::land_finished).
    pub(super) fn add(self: &Arc<Self>, task: Task, progress: Progress) -> bool {
        let mut state = lock(&self.state);
        if let (Progress::OnDevice(ticket), None) = (&progress, state.thread) {
            let served = self.clone();
            let thread = std::thread::Builder::new()
                .name("quadrille-events".into())
                .spawn(move || crate::with_default_floats(|| served.serve()));
            // With no thread to look after it, the command has to end now.
            state.thread = thread.map(|thread| thread.thread().id()).inspect_err(|_| _ = ticket.wait()).ok();
        }
        let is_due = state.thread.is_none() || (state.flights.is_empty() && matches!(progress, Progress::Done(..)));
        task.promise.event().set_place(state.first + state.flights.len() as u64);
        state.newest = Some(task.promise.event().clone());
        state.flights.push_back((task, progress));
        if !is_due && (std::mem::take(&mut state.idle_ticks) >= IDLE_TICKS || state.interests > 0) {
            self.changed.notify_one();
        }
        is_due
    }

    /// The device's work on which a wait list still depends. `None` if only waiting can tell whether it has failed.
    pub(super) fn tickets_of(&self, events: &[Event]) -> Option<SmallVec<[Ticket; 4]>> {
        let mut tickets = SmallVec::new();
        for event in events.iter().filter(|event| !event.is_finished()) {
            let state = lock(&self.state);
            match state.index_of(event).map(|index| &state.flights[index]) {
                Some((_, Progress::OnDevice(ticket))) => tickets.push(ticket.clone()),
                Some((task, Progress::Done(result, _))) if result.is_ok() => {
                    tickets.extend(task.depends_on.iter().cloned())
                }
                _ if event.is_finished() => {}
                _ => return None,
            }
        }
        tickets.sort_unstable_by_key(|ticket: &Ticket| Arc::as_ptr(ticket).addr());
        tickets.dedup_by(|a, b| Arc::ptr_eq(a, b));
        Some(tickets)
    }

    /// Waits until all their events have finished.
    pub(super) fn drain(&self) {
        let newest = lock(&self.state).newest.clone();
        newest.map(|event| event.wait_quietly());
    }

    /// No more will be added.
    pub(super) fn close(&self) {
        lock(&self.state).is_closed = true;
        self.changed.notify_one();
    }

    pub(super) fn take_failed(&self) -> Option<Event> {
        lock(&self.state).failed.take()
    }

    pub fn interest(self: Arc<Self>) -> Interest {
        let mut state = lock(&self.state);
        state.interests += 1;
        if !state.flights.is_empty() {
            self.changed.notify_one();
        }
        drop(state);
        Interest(self)
    }

    /// If the event's command has started, waits until the device is done with it.
    pub fn wait_for(&self, event: &Event) {
        let state = lock(&self.state);
        if let Some(index) = state.index_of(event) {
            let ticket = state.flights.range(..=index).rev().find_map(|(_, progress)| progress.ticket());
            drop(state);
            ticket.map(|ticket| ticket.wait());
            self.refresh();
        }
    }

    /// Brings events up to date, but keeps callbacks off the application's threads, which may hold its locks.
    pub fn refresh(&self) {
        let mut state = lock(&self.state);
        if state.interests > 0 && state.thread.is_some_and(|thread| thread != std::thread::current().id()) {
            state.is_due = true;
            return self.changed.notify_one();
        }
        drop(state);
        self.land_finished();
    }

    /// Whether the device has nothing of this queue's ahead of the event's command.
    pub fn is_first(&self, event: &Event) -> bool {
        lock(&self.state).index_of(event) == Some(0)
    }

    /// Finishes the events that are due, unless another thread is at it and so will.
    pub(super) fn land_finished(&self) {
        let mut state = lock(&self.state);
        state.is_due = true;
        while !state.is_landing && state.is_due {
            state.is_due = false;
            let Some((_, first)) = state.flights.front() else { return };
            let ticket = first.ticket();
            state.is_landing = true;
            drop(state);
            let due = match ticket {
                Some(ticket) => ticket.poll().map(|result| self.land(Some(result))),
                None => Some(self.land(None)),
            };
            state = lock(&self.state);
            state.is_landing = false;
            state.is_due |= due.is_some();
            if let Some(due) = due.filter(|due| !due.is_empty()) {
                drop(state);
                _ = catch_unwind(AssertUnwindSafe(|| due.call()));
                state = lock(&self.state);
            }
        }
        if state.interests > 0 && !state.flights.is_empty() {
            self.changed.notify_one();
        }
    }

    /// Finishes the first event, with the device's result if the device had its command.
    fn land(&self, from_device: Option<Result<Outcome>>) -> Due {
        let mut state = lock(&self.state);
        let ((task, progress), clock) = (state.flights.pop_front().expect("one thread lands at a time"), state.clock);
        state.first += 1;
        drop(state);
        let (started, is_doomed) = (task.started.max(clock), task.is_doomed());
        let (result, by_host) = match (progress, from_device) {
            (Progress::Done(result, ended), _) => (*result, ended - task.started),
            (Progress::OnDevice(_), result) => (result.expect("it was polled"), now().saturating_sub(started)),
        };
        // The command's buffers go first, so that whoever waits for it finds them released.
        let conclude = || task.job.filter(|_| !is_doomed).map(|job| job.conclude(&result));
        _ = catch_unwind(AssertUnwindSafe(conclude));
        let (result, stats, ended) = match result {
            _ if is_doomed => (Err(Error::DependencyFailed), None, clock),
            Ok(Outcome { duration, stats, .. }) => {
                (Ok(()), stats, started + duration.map_or(by_host, |time| time.as_nanos() as u64))
            }
            Err(error) => (Err(error), None, clock),
        };
        let event = task.promise.event().clone();
        if result.is_err() && !is_doomed {
            let mut state = lock(&self.state);
            if state.failed.as_ref().is_none_or(Event::is_reported) {
                state.failed = Some(event.clone());
            }
        }
        let due = task.promise.settle(started..ended, result, stats);
        let mut state = lock(&self.state);
        state.clock = ended;
        state.newest.take_if(|newest| newest.is(&event));
        due
    }

    fn serve(&self) {
        loop {
            let mut state = lock(&self.state);
            match state.flights.front() {
                None if state.is_closed => return,
                None if state.idle_ticks >= IDLE_TICKS => drop(self.changed.wait(state)),
                None => {
                    state.idle_ticks += 1;
                    self.doze(state);
                }
                Some(_) if state.is_due && !state.is_landing => drop(state),
                Some((task, progress)) if state.interests > 0 && !state.is_landing => {
                    let (event, ticket) = (task.promise.event().clone(), progress.ticket());
                    drop(state);
                    _ = catch_unwind(AssertUnwindSafe(|| event.mark_running()));
                    ticket.map(|ticket| ticket.wait());
                }
                Some(_) => {
                    self.doze(state);
                    self.look_ahead();
                }
            }
            self.land_finished();
        }
    }

    /// Finds a late ticket that is done. That may tell the device about all earlier ones, which spares its driver.
    fn look_ahead(&self) {
        for back in (0..usize::BITS).map(|step| 1 << step) {
            let state = lock(&self.state);
            let Some(index) = state.flights.len().checked_sub(back) else { return };
            let ticket = state.flights[index].1.ticket();
            drop(state);
            if ticket.is_some_and(|ticket| ticket.poll().is_some()) {
                return;
            }
        }
    }

    fn doze(&self, state: MutexGuard<State>) {
        drop(self.changed.wait_timeout(state, TICK).unwrap_or_else(PoisonError::into_inner));
    }
}
