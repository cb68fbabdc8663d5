//! Mapping buffers.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;

use opencl_sys::*;
use quadrille_hostrt::{Command, Mapping, lock};

use super::queue::Request;
use crate::ffi::{Code, created, require, status};

/// A map that no unmap has been enqueued for.
pub struct OpenMap {
    mapping: Arc<Mapping>,
    is_written: bool,
}

pub unsafe extern "C" fn map(
    queue: cl_command_queue,
    memory: cl_mem,
    blocking: cl_bool,
    flags: cl_map_flags,
    offset: usize,
    size: usize,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
    error: *mut cl_int,
) -> *mut c_void {
    created(error, || {
        let request = Request::new(queue, count, waits, event)?;
        let memory = request.memory(memory)?;
        let discards = flags == CL_MAP_WRITE_INVALIDATE_REGION;
        require(discards || flags & !(CL_MAP_READ | CL_MAP_WRITE) == 0, CL_INVALID_VALUE)?;
        let place = memory.host.and_then(|host| NonNull::new(host.get().wrapping_byte_add(offset).cast()));
        let mapping = Arc::new(Mapping::new(&memory.buffer, offset, size, place)?);
        if flags & CL_MAP_READ != 0 {
            memory.expect_host_reads()?;
        }
        if flags & !CL_MAP_READ != 0 {
            memory.expect_host_writes()?;
        }
        let loaded = mapping.clone();
        // SAFETY: the application may not touch the bytes until the map has finished.
        let command = Command::new(move || if discards { Ok(()) } else { unsafe { loaded.load() } });
        request.submit(CL_COMMAND_MAP_BUFFER, blocking, command)?;
        let pointer = mapping.pointer().as_ptr().cast();
        lock(&memory.maps).push(OpenMap { mapping, is_written: flags != CL_MAP_READ });
        Ok(pointer)
    })
}

pub unsafe extern "C" fn unmap(
    queue: cl_command_queue,
    memory: cl_mem,
    pointer: *mut c_void,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    status(|| {
        let request = Request::new(queue, count, waits, event)?;
        let memory = request.memory(memory)?;
        let mut maps = lock(&memory.maps);
        let index = maps.iter().rposition(|open| open.mapping.pointer().as_ptr() == pointer.cast());
        let OpenMap { mapping, is_written } = maps.remove(index.ok_or(Code(CL_INVALID_VALUE))?);
        drop(maps);
        // SAFETY: the application may not touch the bytes once it has enqueued the unmap.
        let command = Command::new(move || if is_written { unsafe { mapping.store() } } else { Ok(()) });
        request.submit(CL_COMMAND_UNMAP_MEM_OBJECT, CL_FALSE, command)
    })
}
