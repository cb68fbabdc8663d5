//! Kernels and their arguments.

use std::ffi::{c_char, c_void};
use std::sync::{Arc, Mutex, Weak};

use opencl_sys::*;
use quadrille_hostrt::{self as hostrt, Arg, Param, ParamType, lock};

use super::memory::Memory;
use super::program::Program;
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

    /// The arguments as they are now.
    pub fn args(&self) -> Result<Vec<Arg>> {
        let arg = |binding: &Binding| match binding {
            Binding::Unset => None,
            Binding::Plain(arg) => Some(arg.clone()),
            Binding::Memory(memory) => memory.upgrade().map(|memory| Arg::from(&memory.buffer)),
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
                require(size == size_of::<cl_mem>(), CL_INVALID_ARG_SIZE)?;
                let handle =
                    if value.is_null() { std::ptr::null_mut() } else { value.cast::<cl_mem>().read_unaligned() };
                if handle.is_null() {
                    return Ok(Binding::Plain(Arg::Null));
                }
                let memory = Object::<Memory>::get(handle)?;
                self.program.context.expect_same(&memory.context).map_err(|_| Code(CL_INVALID_MEM_OBJECT))?;
                Ok(Binding::Memory(Arc::downgrade(&memory)))
            }
        }
    }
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
            CL_KERNEL_ARG_ACCESS_QUALIFIER => Reply::of(CL_KERNEL_ARG_ACCESS_NONE),
            CL_KERNEL_ARG_ADDRESS_QUALIFIER => Reply::of(match param.ty {
                ParamType::Value { .. } => CL_KERNEL_ARG_ADDRESS_PRIVATE,
                ParamType::Global => CL_KERNEL_ARG_ADDRESS_GLOBAL,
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
        if !device.is_null() {
            kernel.program.context.expect_device(device)?;
        }
        let info = kernel.program.context.device.inner.info();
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
