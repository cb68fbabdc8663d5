//! Mapping buffers and images.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;

use opencl_sys::*;
use quadrille_hostrt::{Command, Mapping, lock};

use super::image::{Pixels, stated_pitches};
use super::memory::Memory;
use super::queue::Request;
use crate::ffi::{Code, Result, created, require, status, store, triple};

/// A map that no unmap has been enqueued for.
pub struct OpenMap {
    mapping: Arc<Mapping>,
    is_written: bool,
}

unsafe fn open(
    request: Request,
    command_type: cl_command_type,
    memory: &Memory,
    blocking: cl_bool,
    flags: cl_map_flags,
    mapping: Mapping,
) -> Result<*mut c_void> {
    let discards = flags == CL_MAP_WRITE_INVALIDATE_REGION;
    require(discards || flags & !(CL_MAP_READ | CL_MAP_WRITE) == 0, CL_INVALID_VALUE)?;
    if flags & CL_MAP_READ != 0 {
        memory.expect_host_reads()?;
    }
    if flags & !CL_MAP_READ != 0 {
        memory.expect_host_writes()?;
    }
    let mapping = Arc::new(mapping);
    let loaded = mapping.clone();
    // SAFETY: the application may not touch the bytes until the map has finished.
    let command = Command::new(move || if discards { Ok(()) } else { unsafe { loaded.load() } });
    request.submit(command_type, blocking, command)?;
    let pointer = mapping.pointer().as_ptr().cast();
    lock(&memory.maps).push(OpenMap { mapping, is_written: flags != CL_MAP_READ });
    Ok(pointer)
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
        let memory = request.buffer(memory)?;
        let place = memory.host.and_then(|host| NonNull::new(host.get().wrapping_byte_add(offset).cast()));
        let mapping = Mapping::new(&memory.buffer, offset, size, place)?;
        open(request, CL_COMMAND_MAP_BUFFER, &memory, blocking, flags, mapping)
    })
}

pub unsafe extern "C" fn map_image(
    queue: cl_command_queue,
    memory: cl_mem,
    blocking: cl_bool,
    flags: cl_map_flags,
    origin: *const usize,
    region: *const usize,
    row_pitch: *mut usize,
    slice_pitch: *mut usize,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
    error: *mut cl_int,
) -> *mut c_void {
    created(error, || {
        let request = Request::new(queue, count, waits, event)?;
        let memory = request.memory(memory)?;
        let (pixels, origin, region) = (Pixels::of(&memory)?, triple(origin)?, triple(region)?);
        let layout = pixels.image.layout();
        let on_host = layout.rect(origin, region, pixels.host_pitches)?;
        let place =
            memory.host.and_then(|host| NonNull::new(host.get().wrapping_byte_add(on_host.span().start).cast()));
        let mapping = Mapping::of_rect(&memory.buffer, pixels.image.rect(origin, region)?, place.zip(Some(on_host)))?;
        let [row, slice] = stated_pitches(layout.shape, mapping.pitches());
        require(!row_pitch.is_null() && (slice == 0 || !slice_pitch.is_null()), CL_INVALID_VALUE)?;
        let pointer = open(request, CL_COMMAND_MAP_IMAGE, &memory, blocking, flags, mapping)?;
        store(row_pitch, row);
        store(slice_pitch, slice);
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
