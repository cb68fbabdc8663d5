//! Commands on the underlying device's one queue.
#![allow(unsafe_code)]

use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Duration;

use opencl_sys::*;

use super::Foreign;
use super::api::{self, Object, call, check};
use crate::device::{Pending, Ticket};
use crate::{Outcome, Result};

struct Enqueued {
    event: Object,
    is_timed: bool,
    _sub_buffers: Vec<Object>,
}

impl Foreign {
    /// `command` is given the queue and a place for its event.
    pub(super) fn enqueue(
        &self,
        _sub_buffers: Vec<Object>,
        is_timed: bool,
        command: impl FnOnce(&Object, *mut cl_event) -> Result<cl_int>,
    ) -> Result<Ticket> {
        let queue = &self.connection()?.queue;
        // SAFETY: a command that succeeds leaves an event.
        let event = unsafe {
            Object::create(queue.table().clReleaseEvent, |status| {
                let mut event = null_mut();
                *status = command(queue, &mut event)?;
                Ok(event)
            })
        }?;
        let ticket = Arc::new(Enqueued { event, is_timed, _sub_buffers });
        // SAFETY: the queue is alive.
        check(unsafe { call!(queue, clFlush()) }).inspect_err(|_| _ = ticket.wait())?;
        Ok(ticket)
    }
}

impl Enqueued {
    fn status(&self) -> Result<cl_int> {
        let (name, mut status) = (CL_EVENT_COMMAND_EXECUTION_STATUS, 0);
        let into = (&raw mut status).cast();
        // SAFETY: it is given room for the one integer.
        check(unsafe { call!(self.event, clGetEventInfo(name, size_of::<cl_int>(), into, null_mut())) })?;
        Ok(status)
    }

    fn time(&self, name: cl_profiling_info) -> Result<u64> {
        let mut nanos = 0;
        let into = (&raw mut nanos).cast();
        // SAFETY: it is given room for the one integer.
        check(unsafe { call!(self.event, clGetEventProfilingInfo(name, size_of::<u64>(), into, null_mut())) })?;
        Ok(nanos)
    }

    fn outcome(&self) -> Outcome {
        let nanos = || {
            let [start, end] = [CL_PROFILING_COMMAND_START, CL_PROFILING_COMMAND_END].map(|name| self.time(name).ok());
            Some(end?.saturating_sub(start?))
        };
        Outcome { duration: self.is_timed.then(nanos).flatten().map(Duration::from_nanos), ..Outcome::default() }
    }
}

impl Pending for Enqueued {
    fn poll(&self) -> Option<Result<Outcome>> {
        match self.status() {
            Ok(status) if status > CL_COMPLETE => None,
            status => Some(status.and_then(check).map(|()| self.outcome())),
        }
    }

    fn wait(&self) -> Result<Outcome> {
        // SAFETY: it is given one live event.
        let waited = unsafe { api::function(self.event.table().clWaitForEvents)?(1, &self.event.raw) };
        self.poll().unwrap_or_else(|| check(waited).map(|()| self.outcome()))
    }
}
