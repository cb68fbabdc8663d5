//! Command queues.
//!
//! A command is ready once what it waits for in other queues has finished, and what it follows in its own has been
//! submitted. The `starter` takes ready commands in order, and they are `flights` until they finish, in that order too.
//! So no thread blocks on a wait list, and a device need not finish one command before it gets the next.

mod command;
mod flights;
mod starter;

use std::sync::{Arc, Mutex};

pub use command::Command;
pub(crate) use command::Job;
use flights::Task;
pub(crate) use flights::{Flights, Interest};
use smallvec::SmallVec;
use starter::Starter;

use crate::fork::Owned;
use crate::sync::lock;
use crate::{Context, Event, Promise, Result, Stage};

/// Runs commands in the background. Those that are pending when it is dropped still run.
pub struct Queue {
    context: Context,
    is_in_order: bool,
    starter: Owned<Arc<Starter>>,
    history: Mutex<History>,
}

/// The commands that a new one may have to follow.
#[derive(Default)]
struct History {
    barrier: Option<Event>,
    since_barrier: Vec<Event>,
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
        context.device().origin().check()?;
        let starter = Owned::new(Arc::new(Starter::spawn()?));
        Ok(Self { context: context.clone(), is_in_order, starter, history: Mutex::default() })
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Runs `command` once the events of `after` have finished. If one of those fails, so does the command.
    pub fn enqueue(&self, command: Command, after: &[Event]) -> Event {
        self.submit(command, after, false)
    }

    /// Like [`enqueue`](Self::enqueue), and then waits. It also fails if an earlier command of this queue has failed
    /// unnoticed, so that the results of a failed kernel are never taken for good ones.
    pub fn run(&self, command: Command, after: &[Event]) -> Result<Event> {
        let event = self.submit(command, after, true);
        event.wait()?;
        self.take_failure().map(|()| event)
    }

    /// Waits for all commands so far, and returns the error of one that has failed unnoticed.
    pub fn finish(&self) -> Result<()> {
        self.starter.own()?;
        let pending = lock(&self.history).all();
        for event in pending.iter().rev() {
            let _ = event.wait_quietly();
        }
        self.take_failure()
    }

    fn take_failure(&self) -> Result<()> {
        let failed = self.starter.flights().take_failed();
        failed.filter(|event| !event.is_reported()).map_or(Ok(()), |event| event.wait())
    }

    fn submit(&self, command: Command, after: &[Event], may_wait: bool) -> Event {
        let flights = match self.starter.own() {
            Ok(starter) => starter.flights(),
            Err(error) => return Event::failed(error),
        };
        let promise = Promise::in_queue(flights);
        let event = promise.event().clone();
        let follows_all = command.follows_all && after.is_empty();
        let earlier = lock(&self.history).add(&event, follows_all, command.blocks_later || self.is_in_order);
        let task = Task { job: command.job, promise, after: after.into(), depends_on: Vec::new(), started: 0 };
        let needed = |event: &Event| if event.is_among(flights) { Stage::Submitted } else { Stage::Finished };
        let mut ahead = after.iter().chain(&earlier).filter(|event| event.stage() < needed(event)).peekable();
        if ahead.peek().is_none() {
            self.starter.offer(task, may_wait);
            return event;
        }
        let waiting = Arc::new(Waiting { task: Mutex::new(Some(task)), starter: Arc::clone(&self.starter) });
        for event in ahead {
            let waiting = waiting.clone();
            event.watch(needed(event), move |_| drop(waiting));
        }
        event
    }
}

impl History {
    fn all(&self) -> SmallVec<[Event; 1]> {
        self.barrier.iter().chain(&self.since_barrier).cloned().collect()
    }

    /// Records a command, and returns those that it must follow.
    fn add(&mut self, event: &Event, follows_all: bool, blocks_later: bool) -> SmallVec<[Event; 1]> {
        let earlier = if follows_all { self.all() } else { SmallVec::from_iter(self.barrier.clone()) };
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

/// A task that each event ahead of it holds a reference to.
struct Waiting {
    task: Mutex<Option<Task>>,
    starter: Arc<Starter>,
}

impl Drop for Waiting {
    fn drop(&mut self) {
        if let Some(task) = lock(&self.task).take() {
            self.starter.push(task);
        }
    }
}
