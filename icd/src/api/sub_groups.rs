//! How a work-group divides into sub-groups. That is the same for every kernel and device.

use std::ffi::c_void;

use opencl_sys::*;
use quadrille_hostrt::SUB_GROUP_SIZE;

use super::kernel::Kernel;
use crate::ffi::{Code, nonempty, require};
use crate::object::Object;
use crate::reply::{Reply, UNKNOWN_QUERY, answer};

const SIZE: usize = SUB_GROUP_SIZE as usize;

/// How many numbers a size of one to three dimensions has.
fn dimensions(bytes: usize) -> Option<usize> {
    (1..=3).find(|count| count * size_of::<usize>() == bytes)
}

pub unsafe extern "C" fn info(
    kernel: cl_kernel,
    device: cl_device_id,
    query: cl_kernel_sub_group_info,
    input_size: usize,
    input: *const c_void,
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> cl_int {
    answer(room, out, size, || {
        let kernel = Object::<Kernel>::get(kernel)?;
        let info = kernel.device_info(device)?;
        let numbers = || {
            let count = dimensions(input_size).ok_or(Code(CL_INVALID_VALUE))?;
            nonempty(input.cast::<usize>(), count, CL_INVALID_VALUE)
        };
        Ok(match query {
            CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE => numbers().map(|_| Reply::of(SIZE))?,
            CL_KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE => {
                Reply::of(numbers()?.iter().copied().fold(1, usize::saturating_mul).div_ceil(SIZE))
            }
            CL_KERNEL_LOCAL_SIZE_FOR_SUB_GROUP_COUNT => {
                require(input_size == size_of::<usize>(), CL_INVALID_VALUE)?;
                let count = numbers()?[0];
                let wanted = if out.is_null() { Some(3) } else { dimensions(room) }.ok_or(Code(CL_INVALID_VALUE))?;
                let required = kernel.inner.required_local_size().map(|size| size.map(|side| side as usize));
                let local = required.unwrap_or([count.saturating_mul(SIZE), 1, 1]);
                let items = local[..wanted].iter().copied().fold(1, usize::saturating_mul);
                let fits = (1..=info.max_group_size as usize).contains(&items)
                    && items == count.saturating_mul(SIZE)
                    && local[0] <= info.max_item_sizes[0] as usize
                    && local[wanted..].iter().all(|&side| side == 1);
                Reply::array(&if fits { local } else { [0; 3] }[..wanted])
            }
            CL_KERNEL_MAX_NUM_SUB_GROUPS => Reply::of((info.max_group_size as usize).div_ceil(SIZE)),
            CL_KERNEL_COMPILE_NUM_SUB_GROUPS => Reply::of(0usize),
            _ => return Err(UNKNOWN_QUERY),
        })
    })
}
