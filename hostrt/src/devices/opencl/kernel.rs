//! Building and launching kernels on the underlying device.
#![allow(unsafe_code)]

use std::ffi::{CString, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use opencl_sys::*;
use quadrille_backend::opencl;
use smallvec::SmallVec;

use super::Foreign;
use super::api::{self, Object, call, check};
use super::memory::Allocation;
use crate::device::{DeviceArg, Dispatch, Executable, Ticket, c_text};
use crate::sync::lock;
use crate::{Error, Outcome, Result};

pub struct Built {
    /// With what each of its arguments is set to, since setting one costs a driver more than comparing it.
    kernel: Mutex<(Object, Vec<Setting>)>,
    device: Arc<Foreign>,
}

#[derive(Clone, PartialEq)]
enum Setting {
    Other,
    Bytes(SmallVec<[u8; 16]>),
    Allocation(u64),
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
        Ok(Self { kernel: Mutex::new((kernel, Vec::new())), device: device.clone() })
    }

    fn enqueue(&self, launch: &Dispatch) -> Result<Ticket> {
        let ((kernel, settings), mut parts) = (&mut *lock(&self.kernel), Vec::new());
        settings.resize(launch.args.len(), Setting::Other);
        for ((index, &arg), setting) in (0..).zip(&launch.args).zip(settings) {
            let wanted = match arg {
                DeviceArg::Bytes(bytes) => Setting::Bytes(SmallVec::from_slice(bytes)),
                DeviceArg::Buffer { memory, offset: 0, .. } => Setting::Allocation(memory.downcast::<Allocation>()?.id),
                _ => Setting::Other,
            };
            if wanted == *setting && wanted != Setting::Other {
                continue;
            }
            *setting = Setting::Other;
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
            *setting = wanted;
        }
        let range = &launch.range;
        let sizes =
            [range.offset, range.global, range.local.map(u64::from)].map(|sizes| sizes.map(|size| size as usize));
        let [offset, global, local] = sizes.each_ref().map(|sizes| sizes.as_ptr());
        // SAFETY: each array has three sizes.
        self.device.enqueue(parts, launch.is_timed, |queue, event| unsafe {
            let (kernel, dimensions) = (kernel.raw, range.dimensions);
            Ok(call!(queue, clEnqueueNDRangeKernel(kernel, dimensions, offset, global, local, 0, null(), event)))
        })
    }
}

impl Executable for Built {
    fn start(&self, launch: &Dispatch, _: &[Ticket]) -> Result<Option<Ticket>> {
        self.enqueue(launch).map(Some)
    }

    fn run(&self, launch: &Dispatch) -> Result<Outcome> {
        let ticket = self.enqueue(launch)?;
        let is_done = || ticket.poll().is_some();
        launch.poll(&is_done).inspect_err(|_| self.device.is_stuck.store(true, Ordering::Relaxed))?;
        ticket.wait()
    }
}
