//! What a queue is given to do.

use crate::device::Ticket;
use crate::{Outcome, Result};

/// The work of a command.
pub(crate) trait Job: Send {
    /// Gives it to the device without waiting for anything. `None` means that nothing has happened, and it must run.
    /// `after` is the work in its wait list that the device may not have finished.
    fn start(&mut self, _after: &[Ticket]) -> Result<Option<Ticket>> {
        Ok(None)
    }

    /// Does it all on this thread.
    fn run(&mut self) -> Result<Outcome>;

    /// Whether it may run while the device still has earlier commands of its queue.
    fn may_overtake(&self) -> bool {
        false
    }

    /// Hears how it went, just before its event does.
    fn conclude(&self, _result: &Result<Outcome>) {}
}

struct Function<F>(Option<F>);

impl<F: FnOnce() -> Result<()> + Send> Job for Function<F> {
    fn run(&mut self) -> Result<Outcome> {
        self.0.take().map_or(Ok(()), |function| function()).map(|()| Outcome::default())
    }
}

/// Something for a queue to do.
pub struct Command {
    pub(super) job: Option<Box<dyn Job>>,
    /// Waits for every earlier command, even out of order.
    pub(super) follows_all: bool,
    /// Every later command waits for it, even out of order.
    pub(super) blocks_later: bool,
}

impl Command {
    /// Runs a function on the host, once the earlier commands have finished.
    pub fn new(work: impl FnOnce() -> Result<()> + Send + 'static) -> Self {
        Self::of(Function(Some(work)))
    }

    pub(crate) fn of(job: impl Job + 'static) -> Self {
        Self { job: Some(Box::new(job)), ..Self::nothing() }
    }

    /// Only takes its place in the order.
    pub fn nothing() -> Self {
        Self { job: None, follows_all: false, blocks_later: false }
    }

    /// Finishes when its wait list has, or without one, when all earlier commands have.
    pub fn marker() -> Self {
        Self { follows_all: true, ..Self::nothing() }
    }

    /// A marker that later commands wait for.
    pub fn barrier() -> Self {
        Self { blocks_later: true, ..Self::marker() }
    }
}
