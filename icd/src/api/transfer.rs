//! Reads, writes, copies and fills. A linear transfer is a rectangle of one row.

use std::ffi::c_void;

use opencl_sys::*;
use quadrille_hostrt::{Command, Rect};

use super::memory::Memory;
use super::queue::Request;
use crate::ffi::{Result, nonempty, require, status, triple};

/// The boxes on the two sides of a transfer. An error in them is reported after those in the handles.
pub type Rects = Result<[Rect; 2]>;

fn linear(first_offset: usize, second_offset: usize, size: usize) -> Rects {
    Ok([Rect::linear(first_offset, size)?, Rect::linear(second_offset, size)?])
}

unsafe fn boxes(origins: [*const usize; 2], region: *const usize, pitches: [[usize; 2]; 2]) -> Rects {
    let side = |index: usize| -> Result<Rect> {
        Ok(Rect::new(triple(origins[index])?, triple(region)?, pitches[index][0], pitches[index][1])?)
    };
    Ok([side(0)?, side(1)?])
}

pub unsafe fn reading(memory: &Memory, rects: Rects, host: *mut c_void) -> Result<Command> {
    let [from, to] = rects?;
    memory.buffer.check_bounds(from)?;
    require(!host.is_null(), CL_INVALID_VALUE)?;
    memory.expect_host_reads()?;
    Ok(Command::read(&memory.buffer, from, to, host.cast())?)
}

pub unsafe fn writing(memory: &Memory, rects: Rects, host: *const c_void) -> Result<Command> {
    let [to, from] = rects?;
    memory.buffer.check_bounds(to)?;
    require(!host.is_null(), CL_INVALID_VALUE)?;
    memory.expect_host_writes()?;
    Ok(Command::write(&memory.buffer, to, from, host.cast())?)
}

unsafe fn copying(request: &Request, source: cl_mem, target: cl_mem, rects: Rects) -> Result<Command> {
    let is_one_buffer = source == target;
    let (source, target) = (request.buffer(source)?.buffer.clone(), request.buffer(target)?.buffer.clone());
    let [from, to] = rects?;
    let is_linear = from.pitches() == [from.span().len(); 2];
    let shares_a_pitch = from.pitches().iter().zip(to.pitches()).any(|(&ours, theirs)| ours == theirs);
    require(!is_one_buffer || is_linear || shares_a_pitch, CL_INVALID_VALUE)?;
    Ok(Command::copy(&target, to, &source, from)?)
}

pub unsafe extern "C" fn read(
    queue: cl_command_queue,
    memory: cl_mem,
    blocking: cl_bool,
    offset: usize,
    size: usize,
    host: *mut c_void,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    status(|| {
        let request = Request::new(queue, count, waits, event)?;
        let command = reading(&*request.buffer(memory)?, linear(offset, 0, size), host)?;
        request.submit(CL_COMMAND_READ_BUFFER, blocking, command)
    })
}

pub unsafe extern "C" fn write(
    queue: cl_command_queue,
    memory: cl_mem,
    blocking: cl_bool,
    offset: usize,
    size: usize,
    host: *const c_void,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    status(|| {
        let request = Request::new(queue, count, waits, event)?;
        let command = writing(&*request.buffer(memory)?, linear(offset, 0, size), host)?;
        request.submit(CL_COMMAND_WRITE_BUFFER, blocking, command)
    })
}

pub unsafe extern "C" fn copy(
    queue: cl_command_queue,
    source: cl_mem,
    target: cl_mem,
    source_offset: usize,
    target_offset: usize,
    size: usize,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    status(|| {
        let request = Request::new(queue, count, waits, event)?;
        let command = copying(&request, source, target, linear(source_offset, target_offset, size))?;
        request.submit(CL_COMMAND_COPY_BUFFER, CL_FALSE, command)
    })
}

pub unsafe extern "C" fn read_rect(
    queue: cl_command_queue,
    memory: cl_mem,
    blocking: cl_bool,
    origin: *const usize,
    host_origin: *const usize,
    region: *const usize,
    row_pitch: usize,
    slice_pitch: usize,
    host_row_pitch: usize,
    host_slice_pitch: usize,
    host: *mut c_void,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    status(|| {
        let request = Request::new(queue, count, waits, event)?;
        let rects =
            boxes([origin, host_origin], region, [[row_pitch, slice_pitch], [host_row_pitch, host_slice_pitch]]);
        let command = reading(&*request.buffer(memory)?, rects, host)?;
        request.submit(CL_COMMAND_READ_BUFFER_RECT, blocking, command)
    })
}

pub unsafe extern "C" fn write_rect(
    queue: cl_command_queue,
    memory: cl_mem,
    blocking: cl_bool,
    origin: *const usize,
    host_origin: *const usize,
    region: *const usize,
    row_pitch: usize,
    slice_pitch: usize,
    host_row_pitch: usize,
    host_slice_pitch: usize,
    host: *const c_void,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    status(|| {
        let request = Request::new(queue, count, waits, event)?;
        let rects =
            boxes([origin, host_origin], region, [[row_pitch, slice_pitch], [host_row_pitch, host_slice_pitch]]);
        let command = writing(&*request.buffer(memory)?, rects, host)?;
        request.submit(CL_COMMAND_WRITE_BUFFER_RECT, blocking, command)
    })
}

pub unsafe extern "C" fn copy_rect(
    queue: cl_command_queue,
    source: cl_mem,
    target: cl_mem,
    source_origin: *const usize,
    target_origin: *const usize,
    region: *const usize,
    source_row_pitch: usize,
    source_slice_pitch: usize,
    target_row_pitch: usize,
    target_slice_pitch: usize,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    status(|| {
        let request = Request::new(queue, count, waits, event)?;
        let pitches = [[source_row_pitch, source_slice_pitch], [target_row_pitch, target_slice_pitch]];
        let command = copying(&request, source, target, boxes([source_origin, target_origin], region, pitches))?;
        request.submit(CL_COMMAND_COPY_BUFFER_RECT, CL_FALSE, command)
    })
}

pub unsafe extern "C" fn fill(
    queue: cl_command_queue,
    memory: cl_mem,
    pattern: *const c_void,
    pattern_size: usize,
    offset: usize,
    size: usize,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    status(|| {
        let request = Request::new(queue, count, waits, event)?;
        let buffer = request.buffer(memory)?.buffer.clone();
        require(pattern_size.is_power_of_two() && pattern_size <= size_of::<[cl_long; 16]>(), CL_INVALID_VALUE)?;
        require(offset.is_multiple_of(pattern_size) && size.is_multiple_of(pattern_size), CL_INVALID_VALUE)?;
        require(offset.checked_add(size).is_some_and(|end| end <= buffer.size()), CL_INVALID_VALUE)?;
        let pattern = nonempty(pattern.cast::<u8>(), pattern_size, CL_INVALID_VALUE)?;
        let command = if size == 0 { Command::nothing() } else { Command::fill(&buffer, offset, size, pattern)? };
        request.submit(CL_COMMAND_FILL_BUFFER, CL_FALSE, command)
    })
}

/// A context has one device, so nothing needs to move.
pub unsafe extern "C" fn migrate(
    queue: cl_command_queue,
    memory_count: cl_uint,
    memories: *const cl_mem,
    flags: cl_mem_migration_flags,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    status(|| {
        let request = Request::new(queue, count, waits, event)?;
        let memories = nonempty(memories, memory_count as usize, CL_INVALID_VALUE)?;
        memories.iter().try_for_each(|&memory| request.memory(memory).map(drop))?;
        let known = CL_MIGRATE_MEM_OBJECT_HOST | CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED;
        require(flags & !known == 0, CL_INVALID_VALUE)?;
        request.submit(CL_COMMAND_MIGRATE_MEM_OBJECTS, CL_FALSE, Command::nothing())
    })
}
