//! The one stream that has a GPU's launches and small transfers.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::Gpu;
use super::driver::{Driver, Handle, NOT_READY, Status};
use crate::device::Pending;
use crate::sync::lock;
use crate::{Outcome, Result};

#[derive(Default)]
pub struct Stream {
    /// The stream, and how much work it has been given.
    given: Mutex<(Option<Handle>, u64)>,
    /// How much of that is known to have succeeded, which saves asking about each piece.
    done: AtomicU64,
    /// Events for reuse: those that take no time stamp, and those that do.
    events: [Mutex<Vec<Handle>>; 2],
}

pub struct Submitted {
    gpu: Arc<Gpu>,
    number: u64,
    /// Present if it is timed.
    start: Option<Handle>,
    end: Handle,
}

impl Gpu {
    /// `enqueue` is given the stream.
    pub(super) fn submit(
        self: &Arc<Self>,
        driver: &Driver,
        is_timed: bool,
        enqueue: &dyn Fn(&Driver, Handle) -> Result<()>,
    ) -> Result<Arc<Submitted>> {
        let event =
            || lock(&self.stream.events[usize::from(is_timed)]).pop().map_or_else(|| driver.new_event(is_timed), Ok);
        let (start, end) = (is_timed.then(event).transpose()?, event()?);
        let (stream, number) = &mut *lock(&self.stream.given);
        let stream = *stream.insert(stream.map_or_else(|| driver.new_stream(), Ok)?);
        *number += 1;
        let submitted = Submitted { gpu: self.clone(), number: *number, start, end };
        // SAFETY: the event and the stream are alive.
        let record = |event| driver.check(unsafe { (driver.cuEventRecord)(event, stream) });
        let given = start.map_or(Ok(()), record).and_then(|()| enqueue(driver, stream)).and_then(|()| record(end));
        // SAFETY: the stream is alive. With no ticket, a part that did go in must not outlast this call.
        given.inspect_err(|_| _ = unsafe { (driver.cuStreamSynchronize)(stream) })?;
        Ok(Arc::new(submitted))
    }
}

impl Submitted {
    pub fn is_done(&self, driver: &Driver) -> bool {
        // SAFETY: the event is alive.
        unsafe { (driver.cuEventQuery)(self.end) != NOT_READY }
    }

    pub fn wait_in(&self, driver: &Driver) -> Result<Outcome> {
        // SAFETY: the event is alive.
        self.outcome(driver, unsafe { (driver.cuEventSynchronize)(self.end) })
    }

    fn outcome(&self, driver: &Driver, status: Status) -> Result<Outcome> {
        driver.check(status)?;
        self.gpu.stream.done.fetch_max(self.number, Ordering::Release);
        // SAFETY: it writes one float.
        let millis = |start| driver.fetch(|time| unsafe { (driver.cuEventElapsedTime)(time, start, self.end) });
        let duration = self
            .start
            .map(millis)
            .transpose()?
            .and_then(|time| crate::with_default_floats(|| Duration::try_from_secs_f32(time / 1e3).ok()));
        Ok(Outcome { duration, ..Outcome::default() })
    }

    fn known_outcome(&self) -> Option<Result<Outcome>> {
        let is_known = self.start.is_none() && self.number <= self.gpu.stream.done.load(Ordering::Acquire);
        is_known.then(|| Ok(Outcome::default()))
    }
}

impl Pending for Submitted {
    fn poll(&self) -> Option<Result<Outcome>> {
        // SAFETY: the event is alive.
        let ask = |driver: &Driver| match unsafe { (driver.cuEventQuery)(self.end) } {
            NOT_READY => Ok(None),
            status => self.outcome(driver, status).map(Some),
        };
        self.known_outcome().or_else(|| self.gpu.enter(ask).transpose())
    }

    fn wait(&self) -> Result<Outcome> {
        self.known_outcome().unwrap_or_else(|| self.gpu.enter(|driver| self.wait_in(driver)))
    }
}

impl Drop for Submitted {
    fn drop(&mut self) {
        lock(&self.gpu.stream.events[usize::from(self.start.is_some())])
            .extend(self.start.into_iter().chain([self.end]));
    }
}
