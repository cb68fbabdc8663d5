//! Events.

use std::ffi::c_void;
use std::sync::Mutex;

use opencl_sys::*;
use quadrille_hostrt::{self as hostrt, Error, Promise, Stage, lock};

use super::context::Context;
use super::queue::Queue;
use crate::ffi::{Code, Result, Shared, created, nonempty, require, status};
use crate::object::{Kind, Object, Ref};
use crate::reply::{Reply, UNKNOWN_QUERY, answer};

pub struct Event {
    pub inner: hostrt::Event,
    pub context: Ref<Context>,
    source: Source,
}

enum Source {
    Command(Ref<Queue>, cl_command_type),
    /// Empty once the status has been set.
    User(Mutex<Option<Promise>>),
}

impl Kind for Event {
    const INVALID: cl_int = CL_INVALID_EVENT;
}

impl Event {
    pub fn of_command(inner: hostrt::Event, queue: Ref<Queue>, command_type: cl_command_type) -> Self {
        Self { inner, context: queue.context.clone(), source: Source::Command(queue, command_type) }
    }
}

fn execution_status(status: hostrt::Result<Stage>) -> cl_int {
    match status {
        Ok(Stage::Queued) => CL_QUEUED,
        Ok(Stage::Submitted) => CL_SUBMITTED,
        Ok(Stage::Running) => CL_RUNNING,
        Ok(Stage::Finished) => CL_COMPLETE,
        Err(error) => Code::from(error).0,
    }
}

pub unsafe extern "C" fn create_user(context: cl_context, error: *mut cl_int) -> cl_event {
    created(error, || {
        let (context, promise) = (Object::get(context)?, Promise::user());
        let inner = promise.event().clone();
        Ok(Object::create(Event { inner, context, source: Source::User(Mutex::new(Some(promise))) }))
    })
}

pub unsafe extern "C" fn set_user_status(event: cl_event, code: cl_int) -> cl_int {
    status(|| {
        let event = Object::<Event>::get(event)?;
        let Source::User(promise) = &event.source else { return Err(Code(CL_INVALID_EVENT)) };
        require(code <= CL_COMPLETE, CL_INVALID_VALUE)?;
        let promise = lock(promise).take().ok_or(Code(CL_INVALID_OPERATION))?;
        promise.finish(if code == CL_COMPLETE { Ok(()) } else { Err(Error::Cancelled(code)) });
        Ok(())
    })
}

pub unsafe extern "C" fn wait(count: cl_uint, handles: *const cl_event) -> cl_int {
    status(|| {
        let handles = nonempty(handles, count as usize, CL_INVALID_VALUE)?;
        let events = handles.iter().map(|&handle| Object::<Event>::get(handle)).collect::<Result<Vec<_>>>()?;
        events.iter().try_for_each(|event| event.context.expect_same(&events[0].context))?;
        let failures = events.iter().filter(|event| event.inner.wait().is_err()).count();
        require(failures == 0, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
    })
}

pub unsafe extern "C" fn set_callback(
    event: cl_event,
    wanted: cl_int,
    notify: Option<unsafe extern "C" fn(cl_event, cl_int, *mut c_void)>,
    data: *mut c_void,
) -> cl_int {
    status(|| {
        let event = Object::<Event>::get(event)?;
        let mut stages = [Stage::Submitted, Stage::Running, Stage::Finished].into_iter();
        let stage = stages.find(|&stage| execution_status(Ok(stage)) == wanted);
        let (stage, notify) = stage.zip(notify).ok_or(Code(CL_INVALID_VALUE))?;
        let data = Shared::new(data);
        event.inner.clone().watch(stage, move |result| {
            // SAFETY: the application registered this function with this data, and the closure keeps the event.
            unsafe { notify(event.handle(), execution_status(result.map(|()| stage)), data.get()) };
        });
        Ok(())
    })
}

pub unsafe extern "C" fn info(
    event: cl_event,
    query: cl_event_info,
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> cl_int {
    answer(room, out, size, || {
        let event = Object::<Event>::get(event)?;
        Ok(match (query, &event.source) {
            (CL_EVENT_COMMAND_QUEUE, Source::Command(queue, _)) => Reply::of(queue.handle()),
            (CL_EVENT_COMMAND_QUEUE, Source::User(_)) => Reply::null(),
            (CL_EVENT_COMMAND_TYPE, Source::Command(_, command_type)) => Reply::of(*command_type),
            (CL_EVENT_COMMAND_TYPE, Source::User(_)) => Reply::of(CL_COMMAND_USER),
            (CL_EVENT_CONTEXT, _) => Reply::of(event.context.handle()),
            (CL_EVENT_COMMAND_EXECUTION_STATUS, _) => Reply::of(execution_status(event.inner.status())),
            (CL_EVENT_REFERENCE_COUNT, _) => Reply::of(event.reference_count()),
            _ => return Err(UNKNOWN_QUERY),
        })
    })
}

pub unsafe extern "C" fn profiling_info(
    event: cl_event,
    query: cl_profiling_info,
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> cl_int {
    answer(room, out, size, || {
        let event = Object::<Event>::get(event)?;
        let is_profiled =
            matches!(&event.source, Source::Command(queue, _) if queue.flags & CL_QUEUE_PROFILING_ENABLE != 0);
        let times = event.inner.timestamps().filter(|_| is_profiled).ok_or(Code(CL_PROFILING_INFO_NOT_AVAILABLE))?;
        Ok(Reply::of(match query {
            CL_PROFILING_COMMAND_QUEUED => times.queued,
            CL_PROFILING_COMMAND_SUBMIT => times.submitted,
            CL_PROFILING_COMMAND_START => times.started,
            CL_PROFILING_COMMAND_END | CL_PROFILING_COMMAND_COMPLETE => times.ended,
            _ => return Err(UNKNOWN_QUERY),
        }))
    })
}
