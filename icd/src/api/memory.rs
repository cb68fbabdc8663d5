//! Buffers and sub-buffers, and what images share with them.

use std::ffi::c_void;
use std::sync::Mutex;

use opencl_sys::*;
use quadrille_hostrt::{Arg, Buffer, ImageAccess, lock};

use super::context::Context;
use super::image::Pixels;
use super::map::OpenMap;
use crate::ffi::{Code, Notify, Result, Shared, created, destructor, property_list, require, status};
use crate::object::{Kind, Object, Ref};
use crate::reply::{Reply, UNKNOWN_QUERY, answer};

const KERNEL_ACCESS: cl_mem_flags = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;
const HOST_ACCESS: cl_mem_flags = CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS;
const PLACEMENT: cl_mem_flags = CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR;

pub struct Memory {
    pub buffer: Buffer,
    pub context: Ref<Context>,
    /// With `CL_MEM_USE_HOST_PTR`, where maps put the contents.
    pub host: Option<Shared>,
    pub maps: Mutex<Vec<OpenMap>>,
    /// Present in an image.
    pub pixels: Option<Pixels>,
    /// The buffer that a sub-buffer or an image was made from, and its offset there.
    pub parent: Option<(Ref<Memory>, usize)>,
    flags: cl_mem_flags,
    properties: Vec<cl_mem_properties>,
}

impl Kind for Memory {
    const INVALID: cl_int = CL_INVALID_MEM_OBJECT;
}

/// The checked arguments that all calls to create a memory object have.
pub struct Creation {
    pub context: Ref<Context>,
    properties: Vec<cl_mem_properties>,
    flags: cl_mem_flags,
    /// The initial contents.
    pub contents: Option<Shared>,
}

impl Creation {
    pub unsafe fn new(
        context: cl_context,
        properties: *const cl_mem_properties,
        flags: cl_mem_flags,
        host: *mut c_void,
    ) -> Result<Self> {
        let context = Object::<Context>::get(context)?;
        let properties = property_list(properties);
        require(properties.len() <= 1, CL_INVALID_PROPERTY)?;
        check_flags(flags)?;
        let has_contents = flags & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR) != 0;
        require(has_contents != host.is_null(), CL_INVALID_HOST_PTR)?;
        Ok(Self { context, properties, flags, contents: has_contents.then(|| Shared::new(host)) })
    }

    pub fn finish(self, buffer: Buffer, pixels: Option<Pixels>) -> cl_mem {
        let Self { context, properties, flags, contents } = self;
        let host = contents.filter(|_| flags & CL_MEM_USE_HOST_PTR != 0);
        let flags = if flags == 0 { CL_MEM_READ_WRITE } else { flags };
        Object::create(Memory {
            buffer,
            context,
            host,
            maps: Mutex::default(),
            pixels,
            parent: None,
            flags,
            properties,
        })
    }

    /// For an object in the memory of `parent`, from `offset` on.
    pub fn finish_within(
        self,
        parent: Ref<Memory>,
        offset: usize,
        buffer: Buffer,
        pixels: Option<Pixels>,
    ) -> Result<cl_mem> {
        let Self { context, properties, flags, .. } = self;
        let flags = parent.inherit(flags)?;
        let host = parent.host.map(|host| Shared::new(host.get().wrapping_byte_add(offset)));
        let parent = Some((parent, offset));
        Ok(Object::create(Memory { buffer, context, host, maps: Mutex::default(), pixels, parent, flags, properties }))
    }
}

impl Memory {
    pub fn as_arg(&self) -> Arg {
        self.pixels.as_ref().map_or_else(|| Arg::from(&self.buffer), |pixels| Arg::from(&pixels.image))
    }

    pub fn allows_kernels(&self, access: ImageAccess) -> bool {
        match self.flags & KERNEL_ACCESS {
            CL_MEM_READ_ONLY => access == ImageAccess::ReadOnly,
            CL_MEM_WRITE_ONLY => access == ImageAccess::WriteOnly,
            _ => true,
        }
    }

    pub fn expect_host_reads(&self) -> Result {
        require(self.flags & (CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS) == 0, CL_INVALID_OPERATION)
    }

    pub fn expect_host_writes(&self) -> Result {
        require(self.flags & (CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS) == 0, CL_INVALID_OPERATION)
    }

    /// The flags of an object made from this one. It may give up access that its parent has, but gain none.
    fn inherit(&self, flags: cl_mem_flags) -> Result<cl_mem_flags> {
        check_flags(flags)?;
        let or_inherited = |group| if flags & group == 0 { self.flags & group } else { flags & group };
        let (kernel, host) = (or_inherited(KERNEL_ACCESS), or_inherited(HOST_ACCESS));
        let narrows_kernel = [0, CL_MEM_READ_WRITE, kernel].contains(&(self.flags & KERNEL_ACCESS));
        let narrows_host = host == CL_MEM_HOST_NO_ACCESS || [0, host].contains(&(self.flags & HOST_ACCESS));
        require(flags & PLACEMENT == 0 && narrows_kernel && narrows_host, CL_INVALID_VALUE)?;
        Ok(kernel | host | self.flags & PLACEMENT)
    }
}

pub fn check_flags(flags: cl_mem_flags) -> Result {
    let is_known = flags & !(KERNEL_ACCESS | HOST_ACCESS | PLACEMENT) == 0;
    let is_unambiguous = [KERNEL_ACCESS, HOST_ACCESS].iter().all(|group| (flags & group).count_ones() <= 1);
    let is_placed_once = flags & CL_MEM_USE_HOST_PTR == 0 || flags & PLACEMENT == CL_MEM_USE_HOST_PTR;
    require(is_known && is_unambiguous && is_placed_once, CL_INVALID_VALUE)
}

pub unsafe extern "C" fn create(
    context: cl_context,
    flags: cl_mem_flags,
    size: usize,
    host: *mut c_void,
    error: *mut cl_int,
) -> cl_mem {
    create_with_properties(context, std::ptr::null(), flags, size, host, error)
}

pub unsafe extern "C" fn create_with_properties(
    context: cl_context,
    properties: *const cl_mem_properties,
    flags: cl_mem_flags,
    size: usize,
    host: *mut c_void,
    error: *mut cl_int,
) -> cl_mem {
    created(error, || {
        let creation = Creation::new(context, properties, flags, host)?;
        let context = &creation.context.inner;
        // The size is checked before it is taken for that of the host's memory.
        let buffer = match creation.contents.filter(|_| size as u64 <= context.device().info().max_allocation) {
            Some(contents) => Buffer::from_slice(context, contents.bytes(size)),
            None => Buffer::new(context, size),
        }?;
        Ok(creation.finish(buffer, None))
    })
}

pub unsafe extern "C" fn create_sub_buffer(
    parent: cl_mem,
    flags: cl_mem_flags,
    create_type: cl_buffer_create_type,
    region: *const c_void,
    error: *mut cl_int,
) -> cl_mem {
    created(error, || {
        let parent = Object::<Memory>::get(parent)?;
        require(parent.parent.is_none() && parent.pixels.is_none(), CL_INVALID_MEM_OBJECT)?;
        parent.inherit(flags)?;
        require(create_type == CL_BUFFER_CREATE_TYPE_REGION, CL_INVALID_VALUE)?;
        let region = region.cast::<cl_buffer_region>().as_ref().ok_or(Code(CL_INVALID_VALUE))?;
        require(region.size > 0, CL_INVALID_BUFFER_SIZE)?;
        let buffer = parent.buffer.sub_buffer(region.origin, region.size)?;
        let creation = Creation { context: parent.context.clone(), properties: Vec::new(), flags, contents: None };
        creation.finish_within(parent, region.origin, buffer, None)
    })
}

pub unsafe extern "C" fn info(
    memory: cl_mem,
    query: cl_mem_info,
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> cl_int {
    answer(room, out, size, || {
        let memory = Object::<Memory>::get(memory)?;
        let parent = memory.parent.as_ref();
        Ok(match query {
            CL_MEM_TYPE => Reply::of(memory.pixels.as_ref().map_or(CL_MEM_OBJECT_BUFFER, Pixels::object_type)),
            CL_MEM_FLAGS => Reply::of(memory.flags),
            CL_MEM_SIZE => Reply::of(memory.buffer.size()),
            CL_MEM_HOST_PTR => memory.host.map_or_else(Reply::null, |host| Reply::of(host.get())),
            CL_MEM_MAP_COUNT => Reply::of(lock(&memory.maps).len() as cl_uint),
            CL_MEM_REFERENCE_COUNT => Reply::of(memory.reference_count()),
            CL_MEM_CONTEXT => Reply::of(memory.context.handle()),
            CL_MEM_ASSOCIATED_MEMOBJECT => parent.map_or_else(Reply::null, |(parent, _)| Reply::of(parent.handle())),
            CL_MEM_OFFSET => Reply::of(parent.map_or(0, |&(_, offset)| offset)),
            CL_MEM_USES_SVM_POINTER => Reply::flag(false),
            CL_MEM_PROPERTIES => Reply::array(&memory.properties),
            _ => return Err(UNKNOWN_QUERY),
        })
    })
}

pub unsafe extern "C" fn set_destructor(memory: cl_mem, notify: Notify, data: *mut c_void) -> cl_int {
    status(|| {
        Object::<Memory>::get(memory)?.buffer.on_drop(destructor(memory, notify, data)?);
        Ok(())
    })
}
