//! Buffers and sub-buffers.

use std::ffi::c_void;
use std::sync::Mutex;

use opencl_sys::*;
use quadrille_hostrt::{Buffer, lock};

use super::context::Context;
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
    flags: cl_mem_flags,
    /// A sub-buffer's parent, and its offset there.
    parent: Option<(Ref<Memory>, usize)>,
    properties: Vec<cl_mem_properties>,
}

impl Kind for Memory {
    const INVALID: cl_int = CL_INVALID_MEM_OBJECT;
}

impl Memory {
    pub fn expect_host_reads(&self) -> Result {
        require(self.flags & (CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS) == 0, CL_INVALID_OPERATION)
    }

    pub fn expect_host_writes(&self) -> Result {
        require(self.flags & (CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS) == 0, CL_INVALID_OPERATION)
    }

    /// The flags of a sub-buffer. It may give up access that its parent has, but gain none.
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

fn check_flags(flags: cl_mem_flags) -> Result {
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
        let context = Object::<Context>::get(context)?;
        let properties = property_list(properties);
        require(properties.len() <= 1, CL_INVALID_PROPERTY)?;
        check_flags(flags)?;
        let has_contents = flags & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR) != 0;
        require(has_contents != host.is_null(), CL_INVALID_HOST_PTR)?;
        // The size is checked before it is taken for that of the host's memory.
        let buffer = match has_contents && size as u64 <= context.inner.device().info().max_allocation {
            true => Buffer::from_slice(&context.inner, Shared::new(host).bytes(size)),
            false => Buffer::new(&context.inner, size),
        }?;
        let host = (flags & CL_MEM_USE_HOST_PTR != 0).then(|| Shared::new(host));
        let flags = if flags == 0 { CL_MEM_READ_WRITE } else { flags };
        Ok(Object::create(Memory { buffer, context, host, maps: Mutex::default(), flags, parent: None, properties }))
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
        require(parent.parent.is_none(), CL_INVALID_MEM_OBJECT)?;
        let flags = parent.inherit(flags)?;
        require(create_type == CL_BUFFER_CREATE_TYPE_REGION, CL_INVALID_VALUE)?;
        let region = region.cast::<cl_buffer_region>().as_ref().ok_or(Code(CL_INVALID_VALUE))?;
        require(region.size > 0, CL_INVALID_BUFFER_SIZE)?;
        Ok(Object::create(Memory {
            buffer: parent.buffer.sub_buffer(region.origin, region.size)?,
            context: parent.context.clone(),
            host: parent.host.map(|host| Shared::new(host.get().wrapping_byte_add(region.origin))),
            maps: Mutex::default(),
            flags,
            parent: Some((parent, region.origin)),
            properties: Vec::new(),
        }))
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
            CL_MEM_TYPE => Reply::of(CL_MEM_OBJECT_BUFFER),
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
