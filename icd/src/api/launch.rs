//! Launching kernels.

use opencl_sys::*;
use quadrille_hostrt::{Error, Geometry};

use super::kernel::Kernel;
use super::queue::Request;
use crate::ffi::{Code, Result, nonempty, require, status};
use crate::object::Object;

unsafe fn enqueue(
    request: Request,
    kernel: cl_kernel,
    command_type: cl_command_type,
    geometry: Result<Geometry>,
) -> Result {
    let kernel = Object::<Kernel>::get(kernel)?;
    request.queue.context.expect_same(&kernel.program.context)?;
    let command = kernel.inner.launch(&geometry?, &kernel.args()?).map_err(|error| match error {
        // Code is generated here, but the call has no code for a failed build.
        Error::Build(_) => Code(CL_OUT_OF_RESOURCES),
        other => other.into(),
    })?;
    request.submit(command_type, CL_FALSE, command)
}

pub unsafe extern "C" fn nd_range(
    queue: cl_command_queue,
    kernel: cl_kernel,
    dimensions: cl_uint,
    offset: *const usize,
    global: *const usize,
    local: *const usize,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    status(|| {
        let geometry = require((1..=3).contains(&dimensions), CL_INVALID_WORK_DIMENSION).map(|()| {
            let sizes = |pointer| nonempty(pointer, dimensions as usize, CL_INVALID_VALUE).ok();
            // Since OpenCL 2.1, a launch without a global size does nothing.
            let global = sizes(global).unwrap_or(&[0; 3][..dimensions as usize]);
            Geometry { global, local: sizes(local), offset: sizes(offset) }
        });
        enqueue(Request::new(queue, count, waits, event)?, kernel, CL_COMMAND_NDRANGE_KERNEL, geometry)
    })
}

pub unsafe extern "C" fn task(
    queue: cl_command_queue,
    kernel: cl_kernel,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    let geometry = Geometry::new(&[1]).with_local(&[1]);
    status(|| enqueue(Request::new(queue, count, waits, event)?, kernel, CL_COMMAND_TASK, Ok(geometry)))
}
