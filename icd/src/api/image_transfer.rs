//! Reads, writes, copies and fills of images.

use std::ffi::c_void;

use opencl_sys::*;
use quadrille_hostrt::{Buffer, Command, Image, ImageShape, Rect};

use super::image::{Pixels, has_slices, runtime_pitches};
use super::queue::Request;
use super::transfer::{Rects, reading, writing};
use crate::ffi::{Result, nonempty, require, status, triple};

/// A box of an image, and one of its size that starts other memory with these pitches.
unsafe fn boxes(image: &Image, origin: *const usize, region: *const usize, pitches: [usize; 2]) -> Rects {
    let (layout, region) = (image.layout(), triple(region)?);
    require(has_slices(layout.shape) || pitches[1] == 0, CL_INVALID_VALUE)?;
    Ok([image.rect(triple(origin)?, region)?, layout.rect([0; 3], region, runtime_pitches(layout.shape, pitches))?])
}

/// The two sides of a copy between an image and a buffer, the image's first.
unsafe fn sides(
    request: &Request,
    [image, buffer]: [cl_mem; 2],
    origin: *const usize,
    region: *const usize,
    offset: usize,
) -> Result<[(Buffer, Rect); 2]> {
    let (memory, other) = (request.memory(image)?, request.buffer(buffer)?);
    let image = &Pixels::of(&memory)?.image;
    let is_parent = memory.parent.as_ref().is_some_and(|(parent, _)| parent.handle() == buffer);
    require(!is_parent || image.layout().shape != ImageShape::D1Buffer, CL_INVALID_MEM_OBJECT)?;
    let ([pixels, dense], [_, rows, slices]) = (boxes(image, origin, region, [0, 0])?, triple(region)?);
    let bytes = Rect::new([offset, 0, 0], [dense.pitches()[0], rows, slices], 0, 0)?;
    Ok([(memory.buffer.clone(), pixels), (other.buffer.clone(), bytes)])
}

pub unsafe extern "C" fn read(
    queue: cl_command_queue,
    memory: cl_mem,
    blocking: cl_bool,
    origin: *const usize,
    region: *const usize,
    row_pitch: usize,
    slice_pitch: usize,
    host: *mut c_void,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    status(|| {
        let request = Request::new(queue, count, waits, event)?;
        let memory = request.memory(memory)?;
        let rects = boxes(&Pixels::of(&memory)?.image, origin, region, [row_pitch, slice_pitch]);
        request.submit(CL_COMMAND_READ_IMAGE, blocking, reading(&memory, rects, host)?)
    })
}

pub unsafe extern "C" fn write(
    queue: cl_command_queue,
    memory: cl_mem,
    blocking: cl_bool,
    origin: *const usize,
    region: *const usize,
    row_pitch: usize,
    slice_pitch: usize,
    host: *const c_void,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    status(|| {
        let request = Request::new(queue, count, waits, event)?;
        let memory = request.memory(memory)?;
        let rects = boxes(&Pixels::of(&memory)?.image, origin, region, [row_pitch, slice_pitch]);
        request.submit(CL_COMMAND_WRITE_IMAGE, blocking, writing(&memory, rects, host)?)
    })
}

pub unsafe extern "C" fn copy(
    queue: cl_command_queue,
    source: cl_mem,
    target: cl_mem,
    source_origin: *const usize,
    target_origin: *const usize,
    region: *const usize,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    status(|| {
        let request = Request::new(queue, count, waits, event)?;
        let (source, target) = (request.memory(source)?, request.memory(target)?);
        let (source, target) = (&Pixels::of(&source)?.image, &Pixels::of(&target)?.image);
        let command =
            Command::copy_image(target, triple(target_origin)?, source, triple(source_origin)?, triple(region)?)?;
        request.submit(CL_COMMAND_COPY_IMAGE, CL_FALSE, command)
    })
}

pub unsafe extern "C" fn copy_to_buffer(
    queue: cl_command_queue,
    image: cl_mem,
    buffer: cl_mem,
    origin: *const usize,
    region: *const usize,
    offset: usize,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    status(|| {
        let request = Request::new(queue, count, waits, event)?;
        let [(source, from), (target, to)] = sides(&request, [image, buffer], origin, region, offset)?;
        request.submit(CL_COMMAND_COPY_IMAGE_TO_BUFFER, CL_FALSE, Command::copy(&target, to, &source, from)?)
    })
}

pub unsafe extern "C" fn copy_from_buffer(
    queue: cl_command_queue,
    buffer: cl_mem,
    image: cl_mem,
    offset: usize,
    origin: *const usize,
    region: *const usize,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    status(|| {
        let request = Request::new(queue, count, waits, event)?;
        let [(target, to), (source, from)] = sides(&request, [image, buffer], origin, region, offset)?;
        request.submit(CL_COMMAND_COPY_BUFFER_TO_IMAGE, CL_FALSE, Command::copy(&target, to, &source, from)?)
    })
}

pub unsafe extern "C" fn fill(
    queue: cl_command_queue,
    memory: cl_mem,
    color: *const c_void,
    origin: *const usize,
    region: *const usize,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    status(|| {
        let request = Request::new(queue, count, waits, event)?;
        let memory = request.memory(memory)?;
        let (image, color) = (&Pixels::of(&memory)?.image, nonempty(color.cast::<[u8; 4]>(), 4, CL_INVALID_VALUE)?);
        let color = std::array::from_fn(|index| u32::from_ne_bytes(color[index]));
        let command = Command::fill_image(image, triple(origin)?, triple(region)?, color)?;
        request.submit(CL_COMMAND_FILL_IMAGE, CL_FALSE, command)
    })
}
