//! Kernels and their arguments.

use std::ffi::{c_char, c_void};
use std::sync::{Arc, Mutex, Weak};

use opencl_sys::*;
use quadrille_hostrt::{self as hostrt, Arg, ImageAccess, Param, ParamType, lock};

use super::image::Pixels;
use super::memory::Memory;
use super::program::Program;
use super::sampler::Sampler;
use crate::ffi::{Code, Result, c_string, created, nonempty, require, status, store, store_handles};
use crate::object::{Kind, Object, Ref};
use crate::reply::{Reply, UNKNOWN_QUERY, answer};

pub struct Kernel {
    pub inner: hostrt::Kernel,
    pub program: Ref<Program>,
    args: Mutex<Vec<Binding>>,
    _token: Arc<()>,
}

#[derive(Clone)]
enum Binding {
    Unset,
    Plain(Arg),
    /// Being an argument does not keep a buffer alive.
    Memory(Weak<Object<Memory>>),
}

impl Kind for Kernel {
    const INVALID: cl_int = CL_INVALID_KERNEL;
}

impl Kernel {
    fn new(program: &Ref<Program>, inner: hostrt::Kernel) -> Self {
        let args = Mutex::new(vec![Binding::Unset; inner.params().len()]);
        Self { inner, program: program.clone(), args, _token: program.kernel_token.clone() }
    }

    /// For a query that names the kernel's device, or leaves it null.
    pub fn device_info(&self, device: cl_device_id) -> Result<&hostrt::DeviceInfo> {
        if !device.is_null() {
            self.program.context.expect_device(device)?;
        }
        Ok(self.program.context.device.inner.info())
    }

    /// The arguments as they are now.
    pub fn args(&self) -> Result<Vec<Arg>> {
        let arg = |binding: &Binding| match binding {
            Binding::Unset => None,
            Binding::Plain(arg) => Some(arg.clone()),
            Binding::Memory(memory) => memory.upgrade().map(|memory| memory.as_arg()),
        };
        lock(&self.args).iter().map(arg).collect::<Option<_>>().ok_or(Code(CL_INVALID_KERNEL_ARGS))
    }

    fn param(&self, index: cl_uint) -> Result<&Param> {
        self.inner.params().get(index as usize).ok_or(Code(CL_INVALID_ARG_INDEX))
    }

    fn local_bytes(&self) -> u64 {
        let args = lock(&self.args);
        self.inner.local_bytes(args.iter().filter_map(|it| if let Binding::Plain(arg) = it { Some(arg) } else { None }))
    }

    unsafe fn bind(&self, param: &Param, size: usize, value: *const c_void) -> Result<Binding> {
        match param.ty {
            ParamType::Value { bytes } => {
                require(!value.is_null(), CL_INVALID_ARG_VALUE)?;
                require(size == bytes, CL_INVALID_ARG_SIZE)?;
                Ok(Binding::Plain(Arg::Bytes(nonempty(value.cast::<u8>(), size, CL_INVALID_ARG_SIZE)?.into())))
            }
            ParamType::Local => {
                require(value.is_null(), CL_INVALID_ARG_VALUE)?;
                require(size > 0, CL_INVALID_ARG_SIZE)?;
                Ok(Binding::Plain(Arg::Local(size)))
            }
            ParamType::Global | ParamType::Constant => {
                let Some(handle) = handle(size, value)?.filter(|handle| !handle.is_null()) else {
                    return Ok(Binding::Plain(Arg::Null));
                };
                let memory = self.memory(handle)?;
                require(memory.pixels.is_none(), CL_INVALID_MEM_OBJECT)?;
                Ok(Binding::Memory(Arc::downgrade(&memory)))
            }
            ParamType::Image(shape, access) => {
                let memory = self.memory(handle(size, value)?.ok_or(Code(CL_INVALID_ARG_VALUE))?)?;
                let fits = Pixels::of(&memory)?.image.layout().shape == shape && memory.allows_kernels(access);
                require(fits, CL_INVALID_ARG_VALUE).map(|()| Binding::Memory(Arc::downgrade(&memory)))
            }
            ParamType::Sampler => {
                let sampler = Object::<Sampler>::get(handle(size, value)?.ok_or(Code(CL_INVALID_ARG_VALUE))?)?;
                self.program.context.expect_same(&sampler.context).map_err(|_| Code(CL_INVALID_SAMPLER))?;
                Ok(Binding::Plain(sampler.inner.into()))
            }
        }
    }

    unsafe fn memory(&self, handle: cl_mem) -> Result<Ref<Memory>> {
        let memory = Object::<Memory>::get(handle)?;
        self.program.context.expect_same(&memory.context).map_err(|_| Code(CL_INVALID_MEM_OBJECT))?;
        Ok(memory)
    }
}

/// The handle that an argument points to, unless it is null.
unsafe fn handle(size: usize, value: *const c_void) -> Result<Option<*mut c_void>> {
    require(size == size_of::<cl_mem>(), CL_INVALID_ARG_SIZE)?;
    Ok((!value.is_null()).then(|| value.cast::<*mut c_void>().read_unaligned()))
}

pub unsafe extern "C" fn create(program: cl_program, name: *const c_char, error: *mut cl_int) -> cl_kernel {
    created(error, || {
        let program = Object::<Program>::get(program)?;
        let executable = program.executable()?;
        let name = c_string(name).ok_or(Code(CL_INVALID_VALUE))?;
        Ok(Object::create(Kernel::new(&program, executable.kernel(&name)?)))
    })
}

pub unsafe extern "C" fn create_all(
    program: cl_program,
    room: cl_uint,
    kernels: *mut cl_kernel,
    count: *mut cl_uint,
) -> cl_int {
    status(|| {
        let program = Object::<Program>::get(program)?;
        let executable = program.executable()?;
        let names = executable.kernel_names();
        if kernels.is_null() {
            store(count, names.len() as cl_uint);
            return Ok(());
        }
        require(room as usize >= names.len(), CL_INVALID_VALUE)?;
        let found = names.iter().map(|name| executable.kernel(name)).collect::<hostrt::Result<Vec<_>>>()?;
        let handles: Vec<_> = found.into_iter().map(|inner| Object::create(Kernel::new(&program, inner))).collect();
        store_handles(&handles, room, kernels, count);
        Ok(())
    })
}

pub unsafe extern "C" fn clone(kernel: cl_kernel, error: *mut cl_int) -> cl_kernel {
    created(error, || {
        let kernel = Object::<Kernel>::get(kernel)?;
        let args = Mutex::new(lock(&kernel.args).clone());
        Ok(Object::create(Kernel { args, ..Kernel::new(&kernel.program, kernel.inner.clone()) }))
    })
}

pub unsafe extern "C" fn set_arg(kernel: cl_kernel, index: cl_uint, size: usize, value: *const c_void) -> cl_int {
    status(|| {
        let kernel = Object::<Kernel>::get(kernel)?;
        let binding = kernel.bind(kernel.param(index)?, size, value)?;
        lock(&kernel.args)[index as usize] = binding;
        Ok(())
    })
}

pub unsafe extern "C" fn info(
    kernel: cl_kernel,
    query: cl_kernel_info,
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> cl_int {
    answer(room, out, size, || {
        let kernel = Object::<Kernel>::get(kernel)?;
        Ok(match query {
            CL_KERNEL_FUNCTION_NAME => Reply::text(kernel.inner.name()),
            CL_KERNEL_NUM_ARGS => Reply::of(kernel.inner.params().len() as cl_uint),
            CL_KERNEL_REFERENCE_COUNT => Reply::of(kernel.reference_count()),
            CL_KERNEL_CONTEXT => Reply::of(kernel.program.context.handle()),
            CL_KERNEL_PROGRAM => Reply::of(kernel.program.handle()),
            CL_KERNEL_ATTRIBUTES => Reply::text(kernel.inner.attributes()),
            _ => return Err(UNKNOWN_QUERY),
        })
    })
}

pub unsafe extern "C" fn arg_info(
    kernel: cl_kernel,
    index: cl_uint,
    query: cl_kernel_arg_info,
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> cl_int {
    answer(room, out, size, || {
        let kernel = Object::<Kernel>::get(kernel)?;
        let param = kernel.param(index)?;
        require(kernel.program.executable()?.has_arg_info(), CL_KERNEL_ARG_INFO_NOT_AVAILABLE)?;
        Ok(match query {
            CL_KERNEL_ARG_NAME => Reply::text(&param.name),
            CL_KERNEL_ARG_TYPE_NAME => Reply::text(&param.type_name),
            CL_KERNEL_ARG_ACCESS_QUALIFIER => Reply::of(match param.ty {
                ParamType::Image(_, ImageAccess::ReadOnly) => CL_KERNEL_ARG_ACCESS_READ_ONLY,
                ParamType::Image(_, ImageAccess::WriteOnly) => CL_KERNEL_ARG_ACCESS_WRITE_ONLY,
                ParamType::Image(_, ImageAccess::ReadWrite) => CL_KERNEL_ARG_ACCESS_READ_WRITE,
                _ => CL_KERNEL_ARG_ACCESS_NONE,
            }),
            CL_KERNEL_ARG_ADDRESS_QUALIFIER => Reply::of(match param.ty {
                ParamType::Value { .. } | ParamType::Sampler => CL_KERNEL_ARG_ADDRESS_PRIVATE,
                ParamType::Global | ParamType::Image(..) => CL_KERNEL_ARG_ADDRESS_GLOBAL,
                ParamType::Constant => CL_KERNEL_ARG_ADDRESS_CONSTANT,
                ParamType::Local => CL_KERNEL_ARG_ADDRESS_LOCAL,
            }),
            CL_KERNEL_ARG_TYPE_QUALIFIER => Reply::of(cl_bitfield::from(
                (u32::from(param.is_const) * CL_KERNEL_ARG_TYPE_CONST)
                    | (u32::from(param.is_restrict) * CL_KERNEL_ARG_TYPE_RESTRICT)
                    | (u32::from(param.is_volatile) * CL_KERNEL_ARG_TYPE_VOLATILE),
            )),
            _ => return Err(UNKNOWN_QUERY),
        })
    })
}

pub unsafe extern "C" fn group_info(
    kernel: cl_kernel,
    device: cl_device_id,
    query: cl_kernel_work_group_info,
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> cl_int {
    answer(room, out, size, || {
        let kernel = Object::<Kernel>::get(kernel)?;
        let info = kernel.device_info(device)?;
        Ok(match query {
            CL_KERNEL_WORK_GROUP_SIZE => Reply::of(info.max_group_size as usize),
            CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE => Reply::of(info.preferred_multiple as usize),
            CL_KERNEL_COMPILE_WORK_GROUP_SIZE => {
                Reply::array(&kernel.inner.required_local_size().unwrap_or_default().map(|size| size as usize))
            }
            CL_KERNEL_LOCAL_MEM_SIZE => Reply::of(kernel.local_bytes()),
            CL_KERNEL_PRIVATE_MEM_SIZE => Reply::of(kernel.inner.private_bytes()),
            _ => return Err(UNKNOWN_QUERY),
        })
    })
}
