//! Events: the progress and result of a command.

use std::sync::{Arc, Condvar, LazyLock, Mutex, PoisonError};
use std::time::Instant;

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

type Watcher = Box<dyn FnOnce(Result<()>) + Send>;

/// The progress of one command. Clones refer to the same event.
#[derive(Clone)]
pub struct Event(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    finished: Condvar,
}

struct State {
    stage: Stage,
    result: Result<()>,
    /// Whether anyone has been given `result` by waiting.
    is_reported: bool,
    times: Timestamps,
    stats: Option<Box<LaunchStats>>,
    watchers: Vec<(Stage, Watcher)>,
}

impl Event {
    /// The stage, or the error of a command that has failed.
    pub fn status(&self) -> Result<Stage> {
        let state = lock(&self.0.state);
        state.result.clone().map(|()| state.stage)
    }

    /// Blocks until the command has finished.
    pub fn wait(&self) -> Result<()> {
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
        let mut state = lock(&self.0.state);
        if state.stage < stage {
            return state.watchers.push((stage, Box::new(watcher)));
        }
        let result = state.result.clone();
        drop(state);
        watcher(result);
    }

    pub(crate) fn wait_quietly(&self) -> Result<()> {
        let state = self.0.finished.wait_while(lock(&self.0.state), |state| state.stage != Stage::Finished);
        state.unwrap_or_else(PoisonError::into_inner).result.clone()
    }

    pub(crate) fn is_finished(&self) -> bool {
        lock(&self.0.state).stage == Stage::Finished
    }

    pub(crate) fn is_reported(&self) -> bool {
        lock(&self.0.state).is_reported
    }

    fn advance(&self, stage: Stage, update: impl FnOnce(&mut State)) {
        let mut state = lock(&self.0.state);
        if state.stage == Stage::Finished {
            return;
        }
        state.stage = stage;
        update(&mut state);
        let due: Vec<_> = state.watchers.extract_if(.., |(wanted, _)| *wanted <= stage).collect();
        let result = state.result.clone();
        drop(state);
        if stage == Stage::Finished {
            self.0.finished.notify_all();
        }
        due.into_iter().for_each(|(_, watcher)| watcher(result.clone()));
    }
}

/// The right to finish an event. Dropping it fails the event, so that nobody waits for ever.
pub struct Promise(Event);

impl Promise {
    /// An event that the host finishes: OpenCL's user event.
    pub fn user() -> Self {
        Self::at(Stage::Submitted)
    }

    pub fn event(&self) -> &Event {
        &self.0
    }

    pub fn finish(self, result: Result<()>) {
        self.finish_at(now(), result, None);
    }

    pub(crate) fn at(stage: Stage) -> Self {
        let time = now();
        let times = Timestamps { queued: time, submitted: time, started: time, ended: time };
        let state = State { stage, result: Ok(()), is_reported: false, times, stats: None, watchers: Vec::new() };
        Self(Event(Arc::new(Shared { state: Mutex::new(state), finished: Condvar::new() })))
    }

    pub(crate) fn submit(&self) {
        self.0.advance(Stage::Submitted, |state| state.times.submitted = now());
    }

    pub(crate) fn start_at(&self, time: u64) {
        self.0.advance(Stage::Running, |state| state.times.started = time);
    }

    pub(crate) fn finish_at(&self, time: u64, result: Result<()>, stats: Option<LaunchStats>) {
        self.0.advance(Stage::Finished, |state| {
            state.times.ended = time;
            state.result = result;
            state.stats = stats.map(Box::new);
        });
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        self.finish_at(0, Err(Error::DependencyFailed), None);
    }
}
