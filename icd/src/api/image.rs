//! Creating and describing images.
//!
//! The runtime takes the layers of a 1D array for rows, where the API gives their distance as a slice pitch.

use std::ffi::c_void;

use opencl_sys::*;
use quadrille_hostrt::{ChannelOrder, ChannelType, Error, Image, ImageFormat, ImageLayout, ImageShape};

use super::context::Context;
use super::memory::{Creation, Memory, check_flags};
use crate::ffi::{Code, Result, created, require, status, store};
use crate::object::Object;
use crate::reply::{Reply, UNKNOWN_QUERY, answer};

/// What an image has beyond a buffer.
pub struct Pixels {
    pub image: Image,
    /// Of the host's memory that it was made from, for the runtime.
    pub host_pitches: [usize; 2],
    /// The same as the application gave them, or would have.
    stated_pitches: [usize; 2],
}

impl Pixels {
    pub fn of(memory: &Memory) -> Result<&Self> {
        memory.pixels.as_ref().ok_or(Code(CL_INVALID_MEM_OBJECT))
    }

    pub fn object_type(&self) -> cl_mem_object_type {
        object_type(self.image.layout().shape)
    }
}

fn object_type(shape: ImageShape) -> cl_mem_object_type {
    match shape {
        ImageShape::D1 => CL_MEM_OBJECT_IMAGE1D,
        ImageShape::D1Buffer => CL_MEM_OBJECT_IMAGE1D_BUFFER,
        ImageShape::D1Array => CL_MEM_OBJECT_IMAGE1D_ARRAY,
        ImageShape::D2 => CL_MEM_OBJECT_IMAGE2D,
        ImageShape::D2Array => CL_MEM_OBJECT_IMAGE2D_ARRAY,
        ImageShape::D3 => CL_MEM_OBJECT_IMAGE3D,
    }
}

fn shape_of(object: cl_mem_object_type) -> Option<ImageShape> {
    ImageShape::ALL.into_iter().find(|&shape| object_type(shape) == object)
}

pub fn has_slices(shape: ImageShape) -> bool {
    matches!(shape, ImageShape::D1Array | ImageShape::D2Array | ImageShape::D3)
}

/// The runtime's pitches for the API's. Either may be 0.
pub fn runtime_pitches(shape: ImageShape, [row, slice]: [usize; 2]) -> [usize; 2] {
    match shape {
        ImageShape::D1Array if slice != 0 => [slice, 0],
        ImageShape::D2Array | ImageShape::D3 => [row, slice],
        _ => [row, 0],
    }
}

/// The API's pitches for the runtime's.
pub fn stated_pitches(shape: ImageShape, [row, slice]: [usize; 2]) -> [usize; 2] {
    match shape {
        ImageShape::D1Array => [row, row],
        ImageShape::D2Array | ImageShape::D3 => [row, slice],
        _ => [row, 0],
    }
}

unsafe fn format_of(format: *const cl_image_format) -> Result<ImageFormat> {
    let format = format.as_ref().ok_or(Code(CL_INVALID_IMAGE_FORMAT_DESCRIPTOR))?;
    let (order, ty) = (format.image_channel_order, format.image_channel_data_type);
    match (ChannelOrder::from_number(order), ChannelType::from_number(ty)) {
        (Some(order), Some(ty)) => Ok(ImageFormat::new(order, ty)?),
        _ if (CL_R..=CL_ABGR).contains(&order) && (CL_SNORM_INT8..=CL_UNORM_INT_101010_2).contains(&ty) => {
            Err(Code(CL_IMAGE_FORMAT_NOT_SUPPORTED))
        }
        _ => Err(Code(CL_INVALID_IMAGE_FORMAT_DESCRIPTOR)),
    }
}

fn cl_format(format: ImageFormat) -> cl_image_format {
    cl_image_format {
        image_channel_order: format.order() as u32,
        image_channel_data_type: format.channel_type() as u32,
    }
}

fn layout_of(description: &cl_image_desc, format: ImageFormat) -> Result<ImageLayout> {
    let shape = shape_of(description.image_type).ok_or(Code(CL_INVALID_IMAGE_DESCRIPTOR))?;
    require(description.num_mip_levels == 0 && description.num_samples == 0, CL_INVALID_IMAGE_DESCRIPTOR)?;
    let &cl_image_desc { image_width: width, image_height: height, image_array_size: layers, .. } = description;
    let size = match shape {
        ImageShape::D1 | ImageShape::D1Buffer => [width, 1, 1],
        ImageShape::D1Array => [width, layers, 1],
        ImageShape::D2 => [width, height, 1],
        ImageShape::D2Array => [width, height, layers],
        ImageShape::D3 => [width, height, description.image_depth],
    };
    Ok(ImageLayout { shape, format, size })
}

/// `invalid` is the error for pitches that make no sense.
unsafe fn make(
    creation: Creation,
    format: ImageFormat,
    description: &cl_image_desc,
    invalid: cl_int,
) -> Result<cl_mem> {
    let layout @ ImageLayout { shape, size, .. } = layout_of(description, format)?;
    layout.check_size()?;
    let parent = match (description.buffer.is_null(), shape) {
        (false, ImageShape::D1Buffer | ImageShape::D2) => {
            let is_usable =
                |parent: &_| Pixels::of(parent).is_err() && creation.context.expect_same(&parent.context).is_ok();
            Some(Object::<Memory>::get(description.buffer).ok().filter(|it| is_usable(it)).ok_or(Code(invalid))?)
        }
        (false, _) | (true, ImageShape::D1Buffer) => return Err(Code(invalid)),
        (true, _) => None,
    };

    let (row, slice) = (description.image_row_pitch, if has_slices(shape) { description.image_slice_pitch } else { 0 });
    require(creation.contents.is_some() || parent.is_some() || [row, slice] == [0, 0], invalid)?;
    let row = layout.rect([0; 3], [size[0], 1, 1], [row, 0]).map_err(|_| Code(invalid))?.pitches()[0];
    require(row.is_multiple_of(format.pixel_bytes()) && slice.is_multiple_of(row), invalid)?;
    let on_host = layout.rect([0; 3], size, runtime_pitches(shape, [row, slice])).map_err(|_| Code(invalid))?;
    let (host_pitches, stated_pitches) = (on_host.pitches(), [row, stated_pitches(shape, on_host.pitches())[1]]);
    let pixels = |image| Some(Pixels { image, host_pitches, stated_pitches });

    if let Some(parent) = parent {
        let image = Image::over(&parent.buffer, layout, row).map_err(|_| Code(CL_INVALID_IMAGE_SIZE))?;
        return creation.finish_within(parent, 0, image.buffer().clone(), pixels(image));
    }
    let image = Image::new(&creation.context.inner, layout).map_err(|error| match error {
        Error::BufferSize { .. } => Code(CL_MEM_OBJECT_ALLOCATION_FAILURE),
        other => other.into(),
    })?;
    if let Some(contents) = creation.contents {
        image.buffer().write_rows(image.rect([0; 3], size)?, on_host, contents.get().cast())?;
    }
    Ok(creation.finish(image.buffer().clone(), pixels(image)))
}

pub unsafe extern "C" fn create_with_properties(
    context: cl_context,
    properties: *const cl_mem_properties,
    flags: cl_mem_flags,
    format: *const cl_image_format,
    description: *const cl_image_desc,
    host: *mut c_void,
    error: *mut cl_int,
) -> cl_mem {
    created(error, || {
        let (creation, format) = (Creation::new(context, properties, flags, host)?, format_of(format)?);
        let description = description.as_ref().ok_or(Code(CL_INVALID_IMAGE_DESCRIPTOR))?;
        make(creation, format, description, CL_INVALID_IMAGE_DESCRIPTOR)
    })
}

pub unsafe extern "C" fn create(
    context: cl_context,
    flags: cl_mem_flags,
    format: *const cl_image_format,
    description: *const cl_image_desc,
    host: *mut c_void,
    error: *mut cl_int,
) -> cl_mem {
    create_with_properties(context, std::ptr::null(), flags, format, description, host, error)
}

/// What OpenCL 1.1's calls would have said.
fn describe(image_type: cl_mem_object_type, size: [usize; 3], pitches: [usize; 2]) -> cl_image_desc {
    let ([image_width, image_height, image_depth], [image_row_pitch, image_slice_pitch]) = (size, pitches);
    cl_image_desc {
        image_type,
        image_width,
        image_height,
        image_depth,
        image_array_size: 0,
        image_row_pitch,
        image_slice_pitch,
        num_mip_levels: 0,
        num_samples: 0,
        buffer: std::ptr::null_mut(),
    }
}

pub unsafe extern "C" fn create_2d(
    context: cl_context,
    flags: cl_mem_flags,
    format: *const cl_image_format,
    width: usize,
    height: usize,
    row_pitch: usize,
    host: *mut c_void,
    error: *mut cl_int,
) -> cl_mem {
    created(error, || {
        let description = describe(CL_MEM_OBJECT_IMAGE2D, [width, height, 1], [row_pitch, 0]);
        let creation = Creation::new(context, std::ptr::null(), flags, host)?;
        make(creation, format_of(format)?, &description, CL_INVALID_IMAGE_SIZE)
    })
}

pub unsafe extern "C" fn create_3d(
    context: cl_context,
    flags: cl_mem_flags,
    format: *const cl_image_format,
    width: usize,
    height: usize,
    depth: usize,
    row_pitch: usize,
    slice_pitch: usize,
    host: *mut c_void,
    error: *mut cl_int,
) -> cl_mem {
    created(error, || {
        let description = describe(CL_MEM_OBJECT_IMAGE3D, [width, height, depth], [row_pitch, slice_pitch]);
        let creation = Creation::new(context, std::ptr::null(), flags, host)?;
        require(depth > 1, CL_INVALID_IMAGE_SIZE)?;
        make(creation, format_of(format)?, &description, CL_INVALID_IMAGE_SIZE)
    })
}

pub unsafe extern "C" fn supported_formats(
    context: cl_context,
    flags: cl_mem_flags,
    image_type: cl_mem_object_type,
    room: cl_uint,
    formats: *mut cl_image_format,
    count: *mut cl_uint,
) -> cl_int {
    status(|| {
        Object::<Context>::get(context)?;
        check_flags(flags & !CL_MEM_KERNEL_READ_AND_WRITE)?;
        require(shape_of(image_type).is_some() && (room > 0 || formats.is_null()), CL_INVALID_VALUE)?;
        for (index, format) in ImageFormat::all().take(if formats.is_null() { 0 } else { room as usize }).enumerate() {
            store(formats.wrapping_add(index), cl_format(format));
        }
        store(count, ImageFormat::all().count() as cl_uint);
        Ok(())
    })
}

pub unsafe extern "C" fn info(
    memory: cl_mem,
    query: cl_image_info,
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> cl_int {
    answer(room, out, size, || {
        use ImageShape::*;
        let memory = Object::<Memory>::get(memory)?;
        let pixels = Pixels::of(&memory)?;
        let ImageLayout { shape, format, size } = *pixels.image.layout();
        let size_if = |has_it, axis: usize| Reply::of(if has_it { size[axis] } else { 0 });
        Ok(match query {
            CL_IMAGE_FORMAT => Reply::of(cl_format(format)),
            CL_IMAGE_ELEMENT_SIZE => Reply::of(format.pixel_bytes()),
            CL_IMAGE_ROW_PITCH => Reply::of(pixels.stated_pitches[0]),
            CL_IMAGE_SLICE_PITCH => Reply::of(pixels.stated_pitches[1]),
            CL_IMAGE_WIDTH => Reply::of(size[0]),
            CL_IMAGE_HEIGHT => size_if(matches!(shape, D2 | D2Array | D3), 1),
            CL_IMAGE_DEPTH => size_if(shape == D3, 2),
            CL_IMAGE_ARRAY_SIZE => size_if(matches!(shape, D1Array | D2Array), shape.axes() - 1),
            CL_IMAGE_BUFFER => {
                memory.parent.as_ref().map_or_else(Reply::null, |(parent, _)| Reply::of(parent.handle()))
            }
            CL_IMAGE_NUM_MIP_LEVELS | CL_IMAGE_NUM_SAMPLES => Reply::of::<cl_uint>(0),
            _ => return Err(UNKNOWN_QUERY),
        })
    })
}
