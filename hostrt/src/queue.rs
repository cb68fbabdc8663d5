//! Command queues.
//!
//! A command goes to the queue's thread only once everything that it waits for has finished, so that thread never
//! blocks on an event. The order of an in-order queue is one more such wait, which does not pass failure on.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};

use crate::event::now;
use crate::sync::lock;
use crate::{Context, Error, Event, Outcome, Promise, Result, Stage};

type Work = Box<dyn FnOnce() -> Result<Outcome> + Send>;

/// Something for a queue to do.
pub struct Command {
    work: Work,
    /// Waits for every earlier command, even out of order.
    follows_all: bool,
    /// Every later command waits for it, even out of order.
    blocks_later: bool,
}

impl Command {
    /// Runs a function, such as a transfer by the methods of [`Buffer`](crate::Buffer).
    pub fn new(work: impl FnOnce() -> Result<()> + Send + 'static) -> Self {
        Self::with_outcome(Box::new(|| work().map(|()| Outcome::default())))
    }

    pub(crate) fn with_outcome(work: Work) -> Self {
        Self { work, follows_all: false, blocks_later: false }
    }

    /// Finishes when its wait list has, or without one, when all earlier commands have.
    pub fn marker() -> Self {
        Self { follows_all: true, ..Self::new(|| Ok(())) }
    }

    /// A marker that later commands wait for.
    pub fn barrier() -> Self {
        Self { blocks_later: true, ..Self::marker() }
    }
}

/// Runs commands on a thread of its own. Those that are pending when it is dropped still run.
pub struct Queue {
    context: Context,
    is_in_order: bool,
    ready: Sender<Task>,
    history: Mutex<History>,
    shared: Arc<Shared>,
}

/// The commands that a new one may have to follow.
#[derive(Default)]
struct History {
    barrier: Option<Event>,
    since_barrier: Vec<Event>,
}

#[derive(Default)]
struct Shared {
    /// When the last command ended. Modelled time can run ahead of the host's.
    clock: Mutex<u64>,
    /// A command that failed of itself, until the host has been told.
    failed: Mutex<Option<Event>>,
}

impl Queue {
    /// A queue that runs each command after the one before.
    pub fn new(context: &Context) -> Result<Self> {
        Self::spawn(context, true)
    }

    /// A queue that is ordered only by wait lists, markers and barriers.
    pub fn out_of_order(context: &Context) -> Result<Self> {
        Self::spawn(context, false)
    }

    fn spawn(context: &Context, is_in_order: bool) -> Result<Self> {
        let (ready, tasks) = channel::<Task>();
        let shared = Arc::new(Shared::default());
        let worker = shared.clone();
        std::thread::Builder::new()
            .name("quadrille-queue".into())
            .spawn(move || tasks.into_iter().for_each(|task| task.run(&worker)))
            .map_err(|error| Error::Device(format!("cannot start a thread for the queue: {error}")))?;
        Ok(Self { context: context.clone(), is_in_order, ready, history: Mutex::default(), shared })
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Runs `command` once the events of `after` have finished. If one of those fails, so does the command.
    pub fn enqueue(&self, command: Command, after: &[Event]) -> Event {
        let (event, waiting) = self.register(command, after);
        drop(waiting);
        event
    }

    /// Like [`enqueue`](Self::enqueue), and then waits. It also fails if an earlier command of this queue has failed
    /// unnoticed, so that the results of a failed kernel are never taken for good ones.
    pub fn run(&self, command: Command, after: &[Event]) -> Result<Event> {
        let (event, waiting) = self.register(command, after);
        // With nothing to wait for, this thread does the work and saves two thread switches.
        if let Some(task) = Arc::into_inner(waiting).and_then(|mut waiting| waiting.take()) {
            task.run(&self.shared);
        }
        event.wait()?;
        self.take_failure().map(|()| event)
    }

    /// Waits for all commands so far, and returns the error of one that has failed unnoticed.
    pub fn finish(&self) -> Result<()> {
        let pending = lock(&self.history).all();
        for event in pending {
            let _ = event.wait_quietly();
        }
        self.take_failure()
    }

    fn take_failure(&self) -> Result<()> {
        let failed = lock(&self.shared.failed).take();
        failed.filter(|event| !event.is_reported()).map_or(Ok(()), |event| event.wait())
    }

    /// The command starts when the last reference to the returned `Waiting` is dropped.
    fn register(&self, command: Command, after: &[Event]) -> (Event, Arc<Waiting>) {
        let promise = Promise::at(Stage::Queued);
        let event = promise.event().clone();
        let follows_all = command.follows_all && after.is_empty();
        let earlier = lock(&self.history).add(&event, follows_all, command.blocks_later || self.is_in_order);
        let task = Mutex::new(Some(Task { work: Some(command.work), promise }));
        let waiting = Arc::new(Waiting { task, is_doomed: AtomicBool::new(false), ready: self.ready.clone() });
        let waits = after.iter().map(|event| (event, true)).chain(earlier.iter().map(|event| (event, false)));
        for (event, passes_failure) in waits {
            let waiting = waiting.clone();
            event.watch(Stage::Finished, move |result| {
                waiting.is_doomed.fetch_or(passes_failure && result.is_err(), Ordering::Relaxed);
            });
        }
        (event, waiting)
    }
}

impl History {
    fn all(&self) -> Vec<Event> {
        self.barrier.iter().chain(&self.since_barrier).cloned().collect()
    }

    /// Records a command, and returns those that it must follow.
    fn add(&mut self, event: &Event, follows_all: bool, blocks_later: bool) -> Vec<Event> {
        let earlier = if follows_all { self.all() } else { Vec::from_iter(self.barrier.clone()) };
        if follows_all {
            self.since_barrier.clear();
        } else if self.since_barrier.len() == self.since_barrier.capacity() {
            self.since_barrier.retain(|event| !event.is_finished());
            self.since_barrier.reserve(self.since_barrier.len());
        }
        if blocks_later {
            self.barrier = Some(event.clone());
        } else {
            self.since_barrier.push(event.clone());
        }
        earlier
    }
}

/// A task that each unfinished event ahead of it holds a reference to.
struct Waiting {
    task: Mutex<Option<Task>>,
    is_doomed: AtomicBool,
    ready: Sender<Task>,
}

impl Waiting {
    fn take(&mut self) -> Option<Task> {
        let mut task = lock(&self.task).take()?;
        if *self.is_doomed.get_mut() {
            task.work = None;
        }
        Some(task)
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        if let Some(task) = self.take() {
            // Should the thread have died, dropping the task fails its event.
            let _ = self.ready.send(task);
        }
    }
}

struct Task {
    /// `None` if something that it waited for has failed.
    work: Option<Work>,
    promise: Promise,
}

impl Task {
    fn run(self, queue: &Shared) {
        let Some(work) = self.work else { return self.promise.finish(Err(Error::DependencyFailed)) };
        self.promise.submit();
        let host_started = now();
        let started = host_started.max(*lock(&queue.clock));
        self.promise.start_at(started);
        let panicked = |_| Err(Error::Device("internal error: a command panicked".into()));
        match catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked) {
            Ok(Outcome { duration, stats, .. }) => {
                let ended = started + duration.map_or_else(|| now() - host_started, |time| time.as_nanos() as u64);
                *lock(&queue.clock) = ended;
                self.promise.finish_at(ended, Ok(()), stats);
            }
            Err(error) => {
                let mut failed = lock(&queue.failed);
                if failed.as_ref().is_none_or(Event::is_reported) {
                    *failed = Some(self.promise.event().clone());
                }
                drop(failed);
                self.promise.finish(Err(error));
            }
        }
    }
}
