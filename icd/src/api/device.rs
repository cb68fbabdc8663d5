//! Devices and what they report.

use std::ffi::c_void;

use opencl_sys::*;
use quadrille_hostrt::{self as hostrt, BUFFER_ALIGNMENT, DeviceClass, ImageLayout, ImageShape, PRINTF_BUFFER_BYTES};

use super::platform::{self, PLATFORMS, Platform, version};
use crate::ffi::{require, status, store_handles};
use crate::object::{Kind, Object, Ref};
use crate::reply::{Reply, UNKNOWN_QUERY, answer};

const SPIRV_MINOR_VERSIONS: std::ops::RangeInclusive<u32> = 0..=4;

pub const QUEUE_PROPERTIES: cl_command_queue_properties =
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE;

pub struct Device {
    pub inner: hostrt::Device,
    platform_index: usize,
}

impl Kind for Device {
    const INVALID: cl_int = CL_INVALID_DEVICE;
}

impl Device {
    pub fn new(inner: hostrt::Device, platform_index: usize) -> Ref<Self> {
        Object::new(Self { inner, platform_index })
    }

    pub fn platform(&self) -> cl_platform_id {
        PLATFORMS[self.platform_index].handle()
    }

    pub fn cl_type(&self) -> cl_device_type {
        match self.inner.info().class {
            DeviceClass::Gpu => CL_DEVICE_TYPE_GPU,
            DeviceClass::Cpu => CL_DEVICE_TYPE_CPU,
            DeviceClass::Accelerator => CL_DEVICE_TYPE_ACCELERATOR,
        }
    }

    pub fn profile(&self) -> &'static str {
        if self.inner.info().profile.is_embedded { "EMBEDDED_PROFILE" } else { "FULL_PROFILE" }
    }

    fn identity(&self, query: cl_device_info) -> Option<Reply> {
        let info = self.inner.info();
        Some(match query {
            CL_DEVICE_TYPE => Reply::of(self.cl_type()),
            CL_DEVICE_NAME => Reply::text(&info.name),
            CL_DEVICE_VENDOR => Reply::text(&info.vendor),
            CL_DEVICE_VENDOR_ID => Reply::of(info.vendor_id),
            CL_DEVICE_PLATFORM => Reply::of(self.platform()),
            CL_DEVICE_PROFILE => Reply::text(self.profile()),
            CL_DEVICE_VERSION => Reply::text(platform::VERSION),
            CL_DEVICE_NUMERIC_VERSION => Reply::of(platform::NUMERIC_VERSION),
            // Libraries key their caches of binaries by this, and a binary keeps the arithmetic that it was built for.
            CL_DRIVER_VERSION if info.rounds_to_nearest() => Reply::text(concat!(env!("CARGO_PKG_VERSION"), " IEEE")),
            CL_DRIVER_VERSION => Reply::text(env!("CARGO_PKG_VERSION")),
            // The form that the query requires, with a date that claims no submission.
            CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED => Reply::text("v0000-01-01-00"),
            CL_DEVICE_REFERENCE_COUNT => Reply::of::<cl_uint>(1),
            CL_DEVICE_AVAILABLE | CL_DEVICE_ENDIAN_LITTLE | CL_DEVICE_PREFERRED_INTEROP_USER_SYNC => Reply::flag(true),
            _ => return None,
        })
    }

    fn language(&self, query: cl_device_info) -> Option<Reply> {
        let info = self.inner.info();
        let extensions = || info.profile.extensions().into_iter().chain(platform::EXTENSIONS);
        let ieee = CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN | CL_FP_DENORM | CL_FP_FMA;
        Some(match query {
            CL_DEVICE_COMPILER_AVAILABLE | CL_DEVICE_LINKER_AVAILABLE => Reply::flag(true),
            CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT | CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT => {
                Reply::flag(true)
            }
            CL_DEVICE_OPENCL_C_VERSION => Reply::text("OpenCL C 1.2 Quadrille"),
            CL_DEVICE_OPENCL_C_ALL_VERSIONS => {
                Reply::versions([version(1, 0), version(1, 1), version(1, 2), version(3, 0)].map(|it| ("OpenCL C", it)))
            }
            CL_DEVICE_OPENCL_C_FEATURES => {
                Reply::versions(info.profile.features().into_iter().map(|name| (name, version(3, 0))))
            }
            CL_DEVICE_EXTENSIONS => Reply::text(extensions().collect::<Vec<_>>().join(" ")),
            CL_DEVICE_EXTENSIONS_WITH_VERSION => Reply::versions(extensions().map(|name| (name, version(1, 0)))),
            CL_DEVICE_IL_VERSION => {
                Reply::text(SPIRV_MINOR_VERSIONS.map(|minor| format!("SPIR-V_1.{minor}")).collect::<Vec<_>>().join(" "))
            }
            CL_DEVICE_ILS_WITH_VERSION => {
                Reply::versions(SPIRV_MINOR_VERSIONS.map(|minor| ("SPIR-V", version(1, minor))))
            }
            CL_DEVICE_ADDRESS_BITS => Reply::of(info.profile.pointer_bits),
            CL_DEVICE_SINGLE_FP_CONFIG if info.has_ieee_float => Reply::of(ieee | CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT),
            CL_DEVICE_SINGLE_FP_CONFIG if info.rounds_to_nearest() => {
                Reply::of(ieee & !CL_FP_DENORM | CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT)
            }
            CL_DEVICE_SINGLE_FP_CONFIG => Reply::of(CL_FP_ROUND_TO_ZERO),
            CL_DEVICE_HALF_FP_CONFIG if info.rounds_to_nearest() => Reply::of(ieee),
            CL_DEVICE_HALF_FP_CONFIG => Reply::of(CL_FP_ROUND_TO_NEAREST | CL_FP_DENORM),
            CL_DEVICE_DOUBLE_FP_CONFIG => Reply::of(if info.profile.has_double { ieee } else { 0 }),
            // Work-items fill the lanes, so scalar code is as good as any.
            CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF
            | CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF
            | CL_DEVICE_PREFERRED_VECTOR_WIDTH_CHAR..=CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT
            | CL_DEVICE_NATIVE_VECTOR_WIDTH_CHAR..=CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT => Reply::of::<cl_uint>(1),
            CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE | CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE => {
                Reply::of(cl_uint::from(info.profile.has_double))
            }
            CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES => {
                Reply::of(CL_DEVICE_ATOMIC_ORDER_RELAXED | CL_DEVICE_ATOMIC_SCOPE_WORK_GROUP)
            }
            CL_DEVICE_ATOMIC_FENCE_CAPABILITIES => Reply::of(
                CL_DEVICE_ATOMIC_ORDER_RELAXED | CL_DEVICE_ATOMIC_ORDER_ACQ_REL | CL_DEVICE_ATOMIC_SCOPE_WORK_GROUP,
            ),
            _ => return None,
        })
    }

    fn execution(&self, query: cl_device_info) -> Option<Reply> {
        let info = self.inner.info();
        Some(match query {
            CL_DEVICE_MAX_COMPUTE_UNITS => Reply::of(info.compute_units),
            CL_DEVICE_MAX_CLOCK_FREQUENCY => Reply::of(info.clock_mhz),
            CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS => Reply::of::<cl_uint>(3),
            CL_DEVICE_MAX_WORK_ITEM_SIZES => Reply::array(&info.max_item_sizes.map(|size| size as usize)),
            CL_DEVICE_MAX_WORK_GROUP_SIZE => Reply::of(info.max_group_size as usize),
            CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE => Reply::of(info.preferred_multiple as usize),
            CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT => Reply::flag(true),
            CL_DEVICE_MAX_NUM_SUB_GROUPS => Reply::of(info.max_group_size.div_ceil(hostrt::SUB_GROUP_SIZE)),
            CL_DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS => {
                Reply::flag(!matches!(info.kind, hostrt::DeviceKind::OpenCl | hostrt::DeviceKind::Interpreter))
            }
            CL_DEVICE_MAX_PARAMETER_SIZE => Reply::of::<usize>(1024),
            CL_DEVICE_PRINTF_BUFFER_SIZE => Reply::of(PRINTF_BUFFER_BYTES),
            CL_DEVICE_PROFILING_TIMER_RESOLUTION => Reply::of::<usize>(1),
            CL_DEVICE_EXECUTION_CAPABILITIES => Reply::of(CL_EXEC_KERNEL),
            CL_DEVICE_QUEUE_ON_HOST_PROPERTIES => Reply::of(QUEUE_PROPERTIES),
            _ => return None,
        })
    }

    fn memory(&self, query: cl_device_info) -> Option<Reply> {
        let info = self.inner.info();
        Some(match query {
            CL_DEVICE_GLOBAL_MEM_SIZE => Reply::of(info.global_memory),
            CL_DEVICE_MAX_MEM_ALLOC_SIZE => Reply::of(info.max_allocation),
            CL_DEVICE_GLOBAL_MEM_CACHE_TYPE => Reply::of(if info.cache == 0 { CL_NONE } else { CL_READ_ONLY_CACHE }),
            CL_DEVICE_GLOBAL_MEM_CACHE_SIZE => Reply::of(info.cache),
            CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE => Reply::of(info.cache_line),
            CL_DEVICE_LOCAL_MEM_TYPE => Reply::of(if info.has_dedicated_local_memory { CL_LOCAL } else { CL_GLOBAL }),
            CL_DEVICE_LOCAL_MEM_SIZE => Reply::of(info.local_memory),
            // Constant buffers are global ones, so more and larger ones work too.
            CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE => Reply::of::<cl_ulong>(64 << 10),
            CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE | CL_DEVICE_GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE => {
                Reply::of::<usize>(16 << 20)
            }
            CL_DEVICE_MAX_CONSTANT_ARGS => Reply::of::<cl_uint>(16),
            CL_DEVICE_MEM_BASE_ADDR_ALIGN => Reply::of(8 * BUFFER_ALIGNMENT as cl_uint),
            CL_DEVICE_MIN_DATA_TYPE_ALIGN_SIZE => Reply::of(BUFFER_ALIGNMENT as cl_uint),
            CL_DEVICE_HOST_UNIFIED_MEMORY => Reply::flag(info.has_unified_memory),
            _ => return None,
        })
    }

    fn images(&self, query: cl_device_info) -> Option<Reply> {
        let limit = |shape, axis: usize| Reply::of(ImageLayout::max_size(shape)[axis]);
        Some(match query {
            CL_DEVICE_IMAGE_SUPPORT => Reply::flag(true),
            CL_DEVICE_IMAGE2D_MAX_WIDTH => limit(ImageShape::D2, 0),
            CL_DEVICE_IMAGE2D_MAX_HEIGHT => limit(ImageShape::D2, 1),
            CL_DEVICE_IMAGE3D_MAX_WIDTH => limit(ImageShape::D3, 0),
            CL_DEVICE_IMAGE3D_MAX_HEIGHT => limit(ImageShape::D3, 1),
            CL_DEVICE_IMAGE3D_MAX_DEPTH => limit(ImageShape::D3, 2),
            CL_DEVICE_IMAGE_MAX_BUFFER_SIZE => limit(ImageShape::D1Buffer, 0),
            CL_DEVICE_IMAGE_MAX_ARRAY_SIZE => limit(ImageShape::D2Array, 2),
            // They are buffers and integers, so more work too.
            CL_DEVICE_MAX_READ_IMAGE_ARGS => Reply::of::<cl_uint>(128),
            CL_DEVICE_MAX_WRITE_IMAGE_ARGS | CL_DEVICE_MAX_READ_WRITE_IMAGE_ARGS => Reply::of::<cl_uint>(64),
            CL_DEVICE_MAX_SAMPLERS => Reply::of::<cl_uint>(16),
            CL_DEVICE_IMAGE_PITCH_ALIGNMENT | CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT => Reply::of::<cl_uint>(1),
            _ => return None,
        })
    }
}

/// The answers for the optional features that no device has.
fn absent(query: cl_device_info) -> Option<Reply> {
    Some(match query {
        CL_DEVICE_ERROR_CORRECTION_SUPPORT | CL_DEVICE_PIPE_SUPPORT => Reply::flag(false),
        CL_DEVICE_PARTITION_MAX_SUB_DEVICES
        | CL_DEVICE_QUEUE_ON_DEVICE_PREFERRED_SIZE
        | CL_DEVICE_QUEUE_ON_DEVICE_MAX_SIZE
        | CL_DEVICE_MAX_ON_DEVICE_QUEUES
        | CL_DEVICE_MAX_ON_DEVICE_EVENTS
        | CL_DEVICE_MAX_PIPE_ARGS
        | CL_DEVICE_PIPE_MAX_ACTIVE_RESERVATIONS
        | CL_DEVICE_PIPE_MAX_PACKET_SIZE
        | CL_DEVICE_PREFERRED_PLATFORM_ATOMIC_ALIGNMENT
        | CL_DEVICE_PREFERRED_GLOBAL_ATOMIC_ALIGNMENT
        | CL_DEVICE_PREFERRED_LOCAL_ATOMIC_ALIGNMENT => Reply::of::<cl_uint>(0),
        CL_DEVICE_SVM_CAPABILITIES
        | CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES
        | CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES
        | CL_DEVICE_PARTITION_AFFINITY_DOMAIN => Reply::of::<cl_bitfield>(0),
        CL_DEVICE_PARTITION_PROPERTIES | CL_DEVICE_PARTITION_TYPE => Reply::of::<cl_device_partition_property>(0),
        CL_DEVICE_PARENT_DEVICE => Reply::null(),
        CL_DEVICE_BUILT_IN_KERNELS => Reply::text(""),
        CL_DEVICE_BUILT_IN_KERNELS_WITH_VERSION => Reply::empty(),
        _ => return None,
    })
}

pub unsafe extern "C" fn info(
    device: cl_device_id,
    query: cl_device_info,
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> cl_int {
    answer(room, out, size, || {
        let device = Object::<Device>::get(device)?;
        let topics = [Device::identity, Device::language, Device::execution, Device::memory, Device::images];
        topics.iter().find_map(|topic| topic(&device, query)).or_else(|| absent(query)).ok_or(UNKNOWN_QUERY)
    })
}

pub unsafe extern "C" fn ids(
    platform: cl_platform_id,
    wanted: cl_device_type,
    room: cl_uint,
    devices: *mut cl_device_id,
    count: *mut cl_uint,
) -> cl_int {
    status(|| {
        let platform = Platform::or_default(platform)?;
        require(if devices.is_null() { !count.is_null() } else { room > 0 }, CL_INVALID_VALUE)?;
        let found = platform.device_of_type(wanted).map(Object::handle);
        store_handles(found.ok().as_slice(), room, devices, count);
        found.map(drop)
    })
}

/// Retaining and releasing a root device do nothing.
pub unsafe extern "C" fn check(device: cl_device_id) -> cl_int {
    status(|| Object::<Device>::get(device).map(drop))
}
