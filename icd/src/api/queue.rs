//! Command queues, and what every enqueue call shares.

use std::ffi::c_void;

use opencl_sys::*;
use quadrille_hostrt::{self as hostrt, Command};

use super::context::Context;
use super::device::QUEUE_PROPERTIES;
use super::event::Event;
use super::memory::Memory;
use crate::ffi::{Code, Result, created, list, nonempty, property_list, require, status, store};
use crate::object::{Kind, Object, Ref};
use crate::reply::{Reply, UNKNOWN_QUERY, answer};

pub struct Queue {
    inner: hostrt::Queue,
    pub context: Ref<Context>,
    pub flags: cl_command_queue_properties,
    properties: Vec<cl_queue_properties>,
}

impl Kind for Queue {
    const INVALID: cl_int = CL_INVALID_COMMAND_QUEUE;
}

/// The queue, wait list and event of one enqueue call.
pub struct Request {
    pub queue: Ref<Queue>,
    after: Vec<hostrt::Event>,
    event: *mut cl_event,
}

impl Request {
    pub unsafe fn new(
        queue: cl_command_queue,
        count: cl_uint,
        waits: *const cl_event,
        event: *mut cl_event,
    ) -> Result<Self> {
        let queue = Object::<Queue>::get(queue)?;
        let wait = |&handle| {
            let event = Object::<Event>::get(handle).map_err(|_| Code(CL_INVALID_EVENT_WAIT_LIST))?;
            queue.context.expect_same(&event.context).map(|()| event.inner.clone())
        };
        let after = list(waits, count as usize, CL_INVALID_EVENT_WAIT_LIST)?.iter().map(wait).collect::<Result<_>>()?;
        Ok(Self { queue, after, event })
    }

    /// A memory object of the queue's context.
    pub unsafe fn memory(&self, handle: cl_mem) -> Result<Ref<Memory>> {
        let memory = Object::<Memory>::get(handle)?;
        self.queue.context.expect_same(&memory.context).map(|()| memory)
    }

    pub unsafe fn buffer(&self, handle: cl_mem) -> Result<Ref<Memory>> {
        let memory = self.memory(handle)?;
        require(memory.pixels.is_none(), CL_INVALID_MEM_OBJECT).map(|()| memory)
    }

    pub unsafe fn submit(self, command_type: cl_command_type, blocking: cl_bool, command: Command) -> Result {
        let inner = match blocking {
            CL_FALSE => self.queue.inner.enqueue(command, &self.after),
            // Clients such as pyopencl answer `CL_OUT_OF_RESOURCES` by trying again, which would hide a failed kernel.
            _ => self
                .queue
                .inner
                .run(command, &self.after)
                .map_err(|_| Code(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST))?,
        };
        if !self.event.is_null() {
            store(self.event, Object::create(Event::of_command(inner, self.queue, command_type)));
        }
        Ok(())
    }
}

unsafe fn open(
    context: cl_context,
    device: cl_device_id,
    flags: Result<cl_command_queue_properties>,
    properties: Vec<cl_queue_properties>,
) -> Result<cl_command_queue> {
    let context = Object::<Context>::get(context)?;
    context.expect_device(device)?;
    let flags = flags?;
    require(flags & !(QUEUE_PROPERTIES | CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT) == 0, CL_INVALID_VALUE)?;
    require(flags & !QUEUE_PROPERTIES == 0, CL_INVALID_QUEUE_PROPERTIES)?;
    let is_in_order = flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0;
    if flags & CL_QUEUE_PROFILING_ENABLE != 0 {
        context.inner.time_launches();
    }
    let inner = if is_in_order { hostrt::Queue::new } else { hostrt::Queue::out_of_order }(&context.inner)?;
    Ok(Object::create(Queue { inner, context, flags, properties }))
}

pub unsafe extern "C" fn create(
    context: cl_context,
    device: cl_device_id,
    flags: cl_command_queue_properties,
    error: *mut cl_int,
) -> cl_command_queue {
    let flags = require(flags & !QUEUE_PROPERTIES == 0, CL_INVALID_VALUE).map(|()| flags);
    created(error, || open(context, device, flags, Vec::new()))
}

pub unsafe extern "C" fn create_with_properties(
    context: cl_context,
    device: cl_device_id,
    properties: *const cl_queue_properties,
    error: *mut cl_int,
) -> cl_command_queue {
    created(error, || {
        let properties = property_list(properties);
        let flags = match properties[..] {
            [] | [0] => Ok(0),
            [name, flags, 0] if name == u64::from(CL_QUEUE_PROPERTIES) => Ok(flags),
            _ => Err(Code(CL_INVALID_VALUE)),
        };
        open(context, device, flags, properties)
    })
}

pub unsafe extern "C" fn info(
    queue: cl_command_queue,
    query: cl_command_queue_info,
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> cl_int {
    answer(room, out, size, || {
        let queue = Object::<Queue>::get(queue)?;
        Ok(match query {
            CL_QUEUE_CONTEXT => Reply::of(queue.context.handle()),
            CL_QUEUE_DEVICE => Reply::of(queue.context.device.handle()),
            CL_QUEUE_REFERENCE_COUNT => Reply::of(queue.reference_count()),
            CL_QUEUE_PROPERTIES => Reply::of(queue.flags),
            CL_QUEUE_PROPERTIES_ARRAY => Reply::array(&queue.properties),
            CL_QUEUE_DEVICE_DEFAULT => Reply::null(),
            // Only a queue on the device has a size.
            CL_QUEUE_SIZE => return Err(Code(CL_INVALID_COMMAND_QUEUE)),
            _ => return Err(UNKNOWN_QUERY),
        })
    })
}

/// Commands are submitted as soon as they can run.
pub unsafe extern "C" fn flush(queue: cl_command_queue) -> cl_int {
    status(|| Object::<Queue>::get(queue).map(drop))
}

pub unsafe extern "C" fn finish(queue: cl_command_queue) -> cl_int {
    status(|| Ok(Object::<Queue>::get(queue)?.inner.finish()?))
}

pub unsafe extern "C" fn marker(
    queue: cl_command_queue,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    status(|| Request::new(queue, count, waits, event)?.submit(CL_COMMAND_MARKER, CL_FALSE, Command::marker()))
}

pub unsafe extern "C" fn barrier(
    queue: cl_command_queue,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    status(|| Request::new(queue, count, waits, event)?.submit(CL_COMMAND_BARRIER, CL_FALSE, Command::barrier()))
}

pub unsafe extern "C" fn plain_marker(queue: cl_command_queue, event: *mut cl_event) -> cl_int {
    if event.is_null() { CL_INVALID_VALUE } else { marker(queue, 0, std::ptr::null(), event) }
}

pub unsafe extern "C" fn plain_barrier(queue: cl_command_queue) -> cl_int {
    barrier(queue, 0, std::ptr::null(), std::ptr::null_mut())
}

pub unsafe extern "C" fn wait_for_events(queue: cl_command_queue, count: cl_uint, waits: *const cl_event) -> cl_int {
    status(|| {
        let mut handles = nonempty(waits, count as usize, CL_INVALID_VALUE)?.iter();
        handles.try_for_each(|&handle| Object::<Event>::get(handle).map(drop))?;
        Request::new(queue, count, waits, std::ptr::null_mut())?.submit(
            CL_COMMAND_BARRIER,
            CL_FALSE,
            Command::barrier(),
        )
    })
}
