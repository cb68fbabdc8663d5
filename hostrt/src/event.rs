//! Events: the progress and result of a command.

use std::ops::Range;
use std::sync::{Arc, Condvar, LazyLock, Mutex, OnceLock, PoisonError, Weak};
use std::time::Instant;

use crate::fork::Origin;
use crate::queue::{Flights, Interest};
use crate::sync::lock;
use crate::{Error, LaunchStats, Result};

/// How far a command has come. A command that fails is `Finished` too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Queued,
    Submitted,
    Running,
    Finished,
}

/// When a command reached each stage, in nanoseconds of [`now`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timestamps {
    pub queued: u64,
    pub submitted: u64,
    pub started: u64,
    pub ended: u64,
}

/// The clock of [`Timestamps`]. It is never 0.
pub fn now() -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_nanos() as u64 + 1
}

struct Watcher {
    stage: Stage,
    call: Box<dyn FnOnce(Result<()>) + Send>,
    _interest: Option<Interest>,
}

/// Watchers whose stage has come, to be called while no lock is held.
#[must_use]
#[derive(Default)]
pub(crate) struct Due(Vec<(Watcher, Result<()>)>);

impl Due {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn call(self) {
        self.0.into_iter().for_each(|(watcher, result)| (watcher.call)(result));
    }
}

/// The progress of one command. Clones refer to the same event.
#[derive(Clone)]
pub struct Event(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    finished: Condvar,
    /// Those of its queue, if it has one.
    flights: Weak<Flights>,
    /// Its place among them, once its command has started.
    place: OnceLock<u64>,
    origin: Origin,
}

struct State {
    stage: Stage,
    result: Result<()>,
    /// Whether anyone has been given `result` by waiting.
    is_reported: bool,
    has_sleepers: bool,
    times: Timestamps,
    stats: Option<Box<LaunchStats>>,
    watchers: Vec<Watcher>,
}

impl Event {
    /// The stage, or the error of a command that has failed.
    pub fn status(&self) -> Result<Stage> {
        self.0.origin.check()?;
        if let Some(flights) = self.flights_if_submitted() {
            flights.refresh();
            if flights.is_first(self) && lock(&self.0.state).watchers.is_empty() {
                self.mark_running();
            }
        }
        let state = lock(&self.0.state);
        state.result.clone().map(|()| state.stage)
    }

    /// Blocks until the command has finished.
    pub fn wait(&self) -> Result<()> {
        self.0.origin.check()?;
        let result = self.wait_quietly();
        lock(&self.0.state).is_reported = true;
        result
    }

    /// Available once the command has succeeded.
    pub fn timestamps(&self) -> Option<Timestamps> {
        let state = lock(&self.0.state);
        (state.stage == Stage::Finished && state.result.is_ok()).then_some(state.times)
    }

    /// Available once a QPU launch has succeeded.
    pub fn stats(&self) -> Option<LaunchStats> {
        lock(&self.0.state).stats.as_deref().cloned()
    }

    /// Calls `watcher` once the command has reached `stage`: now if it has, and otherwise on the thread that brings
    /// it there. The watcher must not wait for a command.
    pub fn watch(&self, stage: Stage, watcher: impl FnOnce(Result<()>) + Send + 'static) {
        let needs_device = stage > Stage::Submitted && self.stage() < stage;
        let _interest = self.0.flights.upgrade().filter(|_| needs_device).map(Flights::interest);
        let mut state = lock(&self.0.state);
        if state.stage < stage {
            return state.watchers.push(Watcher { stage, call: Box::new(watcher), _interest });
        }
        let result = state.result.clone();
        drop(state);
        watcher(result);
    }

    pub(crate) fn failed(error: Error) -> Self {
        let promise = Promise::user();
        let event = promise.event().clone();
        promise.finish(Err(error));
        event
    }

    pub(crate) fn wait_quietly(&self) -> Result<()> {
        self.flights_if_submitted().inspect(|flights| flights.wait_for(self));
        let _interest = self.0.flights.upgrade().filter(|_| !self.is_finished()).map(Flights::interest);
        let state = self.0.finished.wait_while(lock(&self.0.state), |state| {
            state.has_sleepers = state.stage != Stage::Finished;
            state.has_sleepers
        });
        state.unwrap_or_else(PoisonError::into_inner).result.clone()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn is_among(&self, flights: &Arc<Flights>) -> bool {
        self.0.flights.as_ptr() == Arc::as_ptr(flights)
    }

    pub(crate) fn place(&self) -> Option<u64> {
        self.0.place.get().copied()
    }

    pub(crate) fn set_place(&self, place: u64) {
        self.0.place.get_or_init(|| place);
    }

    /// As last seen: it does not ask the device.
    pub(crate) fn stage(&self) -> Stage {
        lock(&self.0.state).stage
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.stage() == Stage::Finished
    }

    pub(crate) fn has_failed(&self) -> bool {
        lock(&self.0.state).result.is_err()
    }

    pub(crate) fn mark_running(&self) {
        self.advance(Stage::Running, |_| {}).call();
    }

    pub(crate) fn is_reported(&self) -> bool {
        lock(&self.0.state).is_reported
    }

    fn flights_if_submitted(&self) -> Option<Arc<Flights>> {
        matches!(self.stage(), Stage::Submitted | Stage::Running).then(|| self.0.flights.upgrade())?
    }

    fn advance(&self, stage: Stage, update: impl FnOnce(&mut State)) -> Due {
        let state = &mut *lock(&self.0.state);
        if state.stage >= stage {
            return Due::default();
        }
        state.stage = stage;
        update(state);
        if stage == Stage::Finished && state.has_sleepers {
            self.0.finished.notify_all();
        }
        if state.watchers.is_empty() {
            return Due::default();
        }
        let due = state.watchers.extract_if(.., |watcher| watcher.stage <= stage);
        Due(due.map(|watcher| (watcher, state.result.clone())).collect())
    }
}

/// The right to finish an event. Dropping it fails the event, so that nobody waits for ever.
pub struct Promise(Event);

impl Promise {
    /// An event that the host finishes: OpenCL's user event.
    pub fn user() -> Self {
        Self::at(Stage::Submitted, Weak::new())
    }

    pub fn event(&self) -> &Event {
        &self.0
    }

    pub fn finish(self, result: Result<()>) {
        let created = lock(&self.0.0.state).times.started;
        self.settle(created..now(), result, None).call();
    }

    pub(crate) fn in_queue(flights: &Arc<Flights>) -> Self {
        Self::at(Stage::Queued, Arc::downgrade(flights))
    }

    fn at(stage: Stage, flights: Weak<Flights>) -> Self {
        let time = now();
        let times = Timestamps { queued: time, submitted: time, started: time, ended: time };
        let (is_reported, has_sleepers) = (false, false);
        let state =
            State { stage, result: Ok(()), is_reported, has_sleepers, times, stats: None, watchers: Vec::new() };
        Self(Event(Arc::new(Shared {
            state: Mutex::new(state),
            finished: Condvar::new(),
            flights,
            place: OnceLock::new(),
            origin: Origin::here(),
        })))
    }

    pub(crate) fn submit(&self, time: u64) {
        self.0.advance(Stage::Submitted, |state| state.times.submitted = time).call();
    }

    pub(crate) fn settle(&self, time: Range<u64>, result: Result<()>, stats: Option<LaunchStats>) -> Due {
        self.0.advance(Stage::Finished, |state| {
            (state.times.started, state.times.ended) = (time.start, time.end);
            state.result = result;
            state.stats = stats.map(Box::new);
        })
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        self.settle(0..0, Err(Error::DependencyFailed), None).call();
    }
}
