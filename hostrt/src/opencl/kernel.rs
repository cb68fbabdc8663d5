//! Building and launching kernels on the underlying device.
#![allow(unsafe_code)]

use std::ffi::{CString, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use opencl_sys::*;
use quadrille_backend::opencl;
use quadrille_backend::pipeline::little_endian;

use super::Foreign;
use super::api::{self, Object, call, check};
use super::memory::Allocation;
use crate::device::{DeviceArg, Dispatch, Executable, c_text};
use crate::sync::lock;
use crate::{Error, Outcome, Result};

pub struct Built {
    kernel: Mutex<Object>,
    device: Arc<Foreign>,
}

impl Built {
    pub(super) fn new(device: &Arc<Foreign>, code: opencl::Kernel) -> Result<Self> {
        let (context, id) = (&device.connection()?.context, device.device.raw);
        let (mut text, length) = (code.text.as_ptr().cast(), code.text.len());
        let options = if device.rounds_division { c"-w -cl-fp32-correctly-rounded-divide-sqrt" } else { c"-w" };
        let symbol = CString::new(code.symbol).expect("an identifier has no NUL");
        // SAFETY: the text has its length, the other strings are terminated, and `query` passes a buffer with its size.
        let kernel = unsafe {
            let program = Object::create(context.table().clReleaseProgram, |status| {
                Ok(call!(context, clCreateProgramWithSource(1, &mut text, &length, status)))
            })?;
            if let Err(error) = check(call!(program, clBuildProgram(1, &id, options.as_ptr(), None, null_mut()))) {
                let log = api::query(&|size, into, needed| {
                    Ok(call!(program, clGetProgramBuildInfo(id, CL_PROGRAM_BUILD_LOG, size, into, needed)))
                });
                return Err(Error::Build(format!("error: {error}\n{}\n", c_text(&log.unwrap_or_default()))));
            }
            Object::create(context.table().clReleaseKernel, |status| {
                Ok(call!(program, clCreateKernel(symbol.as_ptr(), status)))
            })
        }?;
        Ok(Self { kernel: Mutex::new(kernel), device: device.clone() })
    }

    /// Returns the launch's event, and the sub-buffers that it uses.
    fn start(&self, launch: &Dispatch) -> Result<(Object, Vec<Object>)> {
        let (kernel, queue, mut parts) = (lock(&self.kernel), &self.device.connection()?.queue, Vec::new());
        for (index, &arg) in (0..).zip(&launch.args) {
            let mut buffer: cl_mem = null_mut();
            if let DeviceArg::Buffer { memory, offset, bytes } = arg {
                let allocation = memory.downcast::<Allocation>()?;
                let part = (offset > 0).then(|| allocation.part(offset, bytes)).transpose()?;
                buffer = part.as_ref().unwrap_or(&allocation.buffer).raw;
                parts.extend(part);
            }
            let (size, value): (usize, *const c_void) = match arg {
                DeviceArg::Bytes(bytes) => (bytes.len(), bytes.as_ptr().cast()),
                DeviceArg::Local { bytes } => (bytes as usize, null()),
                DeviceArg::Buffer { .. } | DeviceArg::Null => (size_of::<cl_mem>(), (&raw const buffer).cast()),
            };
            // SAFETY: `value` has `size` bytes, and the kernel is locked.
            check(unsafe { call!(kernel, clSetKernelArg(index, size, value)) })?;
        }
        let range = &launch.range;
        let sizes =
            [range.offset, range.global, range.local.map(u64::from)].map(|sizes| sizes.map(|size| size as usize));
        let [offset, global, local] = sizes.each_ref().map(|sizes| sizes.as_ptr());
        // SAFETY: each array has three sizes, and the call leaves an event where it succeeds.
        let event = unsafe {
            Object::create(queue.table().clReleaseEvent, |status| {
                let (mut event, dimensions) = (null_mut(), range.dimensions);
                *status = call!(
                    queue,
                    clEnqueueNDRangeKernel(kernel.raw, dimensions, offset, global, local, 0, null(), &mut event)
                );
                Ok(event)
            })
        }?;
        // SAFETY: the queue is alive.
        check(unsafe { call!(queue, clFlush()) })?;
        Ok((event, parts))
    }
}

impl Executable for Built {
    fn run(&self, launch: &Dispatch) -> Result<Outcome> {
        let (event, _parts) = self.start(launch)?;
        let is_done = || {
            let name = CL_EVENT_COMMAND_EXECUTION_STATUS;
            // SAFETY: `query` passes a buffer with its size.
            let status =
                api::query(&|size, into, needed| Ok(unsafe { call!(event, clGetEventInfo(name, size, into, needed)) }));
            !status.is_ok_and(|status| little_endian(&status) as cl_int > CL_COMPLETE)
        };
        launch.poll(&is_done).inspect_err(|_| self.device.is_stuck.store(true, Ordering::Relaxed))?;
        // SAFETY: it is given one live event.
        check(unsafe { api::function(event.table().clWaitForEvents)?(1, &event.raw) })?;
        let [start, end] = [CL_PROFILING_COMMAND_START, CL_PROFILING_COMMAND_END].map(|name| {
            // SAFETY: `query` passes a buffer with its size.
            api::query(&|size, into, needed| {
                Ok(unsafe { call!(event, clGetEventProfilingInfo(name, size, into, needed)) })
            })
        });
        let nanos =
            start.ok().zip(end.ok()).map(|(start, end)| little_endian(&end).saturating_sub(little_endian(&start)));
        Ok(Outcome { duration: nanos.map(Duration::from_nanos), ..Outcome::default() })
    }
}
