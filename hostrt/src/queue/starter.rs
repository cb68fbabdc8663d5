//! Takes a queue's commands one at a time, in the order in which they became ready.
//!
//! While nothing is ahead of it, the thread that enqueues a command gives it to the device itself. Whatever would make
//! that thread wait is left to the queue's own.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::flights::{Flights, Progress, Task};
use crate::event::now;
use crate::sync::lock;
use crate::{Error, Outcome, Result};

/// Dropping it ends the thread, once that has no more to do.
pub(super) struct Starter(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    flights: Arc<Flights>,
}

#[derive(Default)]
struct State {
    ready: VecDeque<Task>,
    /// Whether some thread is starting or running a task.
    is_busy: bool,
    is_closed: bool,
}

impl Starter {
    pub fn spawn() -> Result<Self> {
        let shared = Arc::new(Shared { state: Mutex::default(), changed: Condvar::new(), flights: Arc::default() });
        let served = shared.clone();
        std::thread::Builder::new()
            .name("quadrille-queue".into())
            .spawn(move || served.serve())
            .map_err(|error| Error::Device(format!("cannot start a thread for the queue: {error}")))?;
        Ok(Self(shared))
    }

    pub fn flights(&self) -> &Arc<Flights> {
        &self.0.flights
    }

    /// Leaves a task to the queue's thread.
    pub fn push(&self, task: Task) {
        let mut state = lock(&self.0.state);
        state.ready.push_back(task);
        self.0.wake_for(&state);
    }

    /// Does as much of a task on this thread as its turn and `may_wait` allow.
    pub fn offer(&self, task: Task, may_wait: bool) {
        let mut state = lock(&self.0.state);
        if state.is_busy || !state.ready.is_empty() {
            return state.ready.push_back(task);
        }
        state.is_busy = true;
        drop(state);
        self.0.take_turn(task, may_wait);
        self.0.wake_for(&lock(&self.0.state));
    }
}

impl Drop for Starter {
    fn drop(&mut self) {
        lock(&self.0.state).is_closed = true;
        self.0.changed.notify_one();
    }
}

impl Shared {
    fn wake_for(&self, state: &State) {
        if !state.is_busy && !state.ready.is_empty() {
            self.changed.notify_one();
        }
    }

    fn serve(&self) {
        let is_idle = |state: &mut State| state.is_busy || (state.ready.is_empty() && !state.is_closed);
        loop {
            let mut state = self.changed.wait_while(lock(&self.state), is_idle).unwrap_or_else(PoisonError::into_inner);
            let Some(task) = state.ready.pop_front() else { return self.flights.close() };
            state.is_busy = true;
            drop(state);
            self.take_turn(task, true);
        }
    }

    fn take_turn(&self, mut task: Task, may_wait: bool) {
        let attempt =
            catch_unwind(AssertUnwindSafe(|| crate::with_default_floats(|| self.attempt(&mut task, may_wait))));
        let panicked = |_| Some(Progress::done(Err(Error::Device("internal error: a command panicked".into()))));
        match attempt.unwrap_or_else(panicked) {
            Some(progress) => {
                let is_due = self.flights.add(task, progress);
                // Its callbacks may enqueue and wait, so the turn ends first.
                lock(&self.state).is_busy = false;
                if is_due {
                    self.flights.land_finished();
                }
            }
            None => {
                let mut state = lock(&self.state);
                state.ready.push_front(task);
                state.is_busy = false;
            }
        }
    }

    /// `None` if it would have to wait and may not.
    fn attempt(&self, task: &mut Task, may_wait: bool) -> Option<Progress> {
        let drain = || may_wait.then(|| self.flights.drain());
        task.started = now();
        task.promise.submit(task.started);
        let after = self.flights.tickets_of(&task.after).or_else(|| drain().map(|()| Default::default()))?;
        if task.is_doomed() {
            return Some(Progress::done(Err(Error::DependencyFailed)));
        }
        let Some(job) = &mut task.job else {
            task.depends_on = after.into_vec();
            return Some(Progress::done(Ok(Outcome::default())));
        };
        match job.start(&after) {
            Ok(Some(ticket)) => return Some(Progress::OnDevice(ticket)),
            Ok(None) if may_wait => {}
            Ok(None) => return None,
            Err(error) => return Some(Progress::done(Err(error))),
        }
        if !job.may_overtake() || !after.is_empty() {
            drain()?;
            if task.is_doomed() {
                return Some(Progress::done(Err(Error::DependencyFailed)));
            }
        }
        task.promise.event().mark_running();
        task.started = now();
        task.job.as_mut().map(|job| Progress::done(job.run()))
    }
}
