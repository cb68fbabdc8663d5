//! Contexts.

use std::ffi::{CString, c_char, c_void};

use opencl_sys::*;
use quadrille_hostrt as hostrt;

use super::device::Device;
use super::platform::Platform;
use crate::ffi::{Code, Notify, Result, Shared, created, destructor, list, nonempty, property_list, require, status};
use crate::object::{Kind, Object, Ref};
use crate::reply::{Reply, UNKNOWN_QUERY, answer};

type ErrorCallback = Option<unsafe extern "C" fn(*const c_char, *const c_void, usize, *mut c_void)>;

pub struct Context {
    pub inner: hostrt::Context,
    pub device: Ref<Device>,
    properties: Vec<cl_context_properties>,
}

impl Kind for Context {
    const INVALID: cl_int = CL_INVALID_CONTEXT;
}

impl Context {
    pub fn expect_device(&self, device: cl_device_id) -> Result {
        require(device == self.device.handle(), CL_INVALID_DEVICE)
    }

    /// Checks a list of devices that may be absent.
    pub unsafe fn expect_devices(&self, count: cl_uint, devices: *const cl_device_id) -> Result {
        list(devices, count as usize, CL_INVALID_VALUE)?.iter().try_for_each(|&device| self.expect_device(device))
    }

    pub fn expect_same(&self, other: &Self) -> Result {
        require(std::ptr::eq(self, other), CL_INVALID_CONTEXT)
    }
}

/// The platform that the properties name, or null.
unsafe fn named_platform(properties: &[cl_context_properties]) -> Result<cl_platform_id> {
    let (mut platform, mut user_sync) = (None, None);
    for &[name, value] in properties.as_chunks().0 {
        let earlier = match name {
            CL_CONTEXT_PLATFORM => platform.replace(Object::<Platform>::get(value as _)?.handle()).is_some(),
            CL_CONTEXT_INTEROP_USER_SYNC if matches!(value, 0 | 1) => user_sync.replace(value).is_some(),
            _ => return Err(Code(CL_INVALID_PROPERTY)),
        };
        require(!earlier, CL_INVALID_PROPERTY)?;
    }
    Ok(platform.unwrap_or(std::ptr::null_mut()))
}

unsafe fn open(
    properties: *const cl_context_properties,
    notify: ErrorCallback,
    data: *mut c_void,
    choose_device: &dyn Fn(cl_platform_id) -> Result<Ref<Device>>,
) -> Result<cl_context> {
    let properties = property_list(properties);
    let platform = named_platform(&properties)?;
    require(notify.is_some() || data.is_null(), CL_INVALID_VALUE)?;
    let device = choose_device(platform)?;
    let inner = hostrt::Context::new(&device.inner).inspect_err(|error| hostrt::log(&error.to_string()))?;
    if let Some(notify) = notify {
        let data = Shared::new(data);
        inner.on_fault(move |message| {
            hostrt::log(message);
            let message = CString::new(message.replace('\0', "")).unwrap_or_default();
            // SAFETY: the application registered this function with this data.
            unsafe { notify(message.as_ptr(), std::ptr::null(), 0, data.get()) };
        });
    }
    Ok(Object::create(Context { inner, device, properties }))
}

pub unsafe extern "C" fn create(
    properties: *const cl_context_properties,
    count: cl_uint,
    devices: *const cl_device_id,
    notify: ErrorCallback,
    data: *mut c_void,
    error: *mut cl_int,
) -> cl_context {
    let choose_device = |platform: cl_platform_id| {
        let devices = nonempty(devices, count as usize, CL_INVALID_VALUE)?;
        let device = Object::<Device>::get(devices[0])?;
        let is_on_platform = platform.is_null() || platform == device.platform();
        require(is_on_platform && devices.iter().all(|&other| other == devices[0]), CL_INVALID_DEVICE)?;
        Ok(device)
    };
    created(error, || open(properties, notify, data, &choose_device))
}

pub unsafe extern "C" fn create_from_type(
    properties: *const cl_context_properties,
    wanted: cl_device_type,
    notify: ErrorCallback,
    data: *mut c_void,
    error: *mut cl_int,
) -> cl_context {
    let choose_device = |platform| Platform::or_default(platform)?.device_of_type(wanted).cloned();
    created(error, || open(properties, notify, data, &choose_device))
}

pub unsafe extern "C" fn info(
    context: cl_context,
    query: cl_context_info,
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> cl_int {
    answer(room, out, size, || {
        let context = Object::<Context>::get(context)?;
        Ok(match query {
            CL_CONTEXT_REFERENCE_COUNT => Reply::of(context.reference_count()),
            CL_CONTEXT_NUM_DEVICES => Reply::of::<cl_uint>(1),
            CL_CONTEXT_DEVICES => Reply::of(context.device.handle()),
            CL_CONTEXT_PROPERTIES => Reply::array(&context.properties),
            _ => return Err(UNKNOWN_QUERY),
        })
    })
}

pub unsafe extern "C" fn set_destructor(context: cl_context, notify: Notify, data: *mut c_void) -> cl_int {
    status(|| {
        Object::<Context>::get(context)?.inner.on_drop(destructor(context, notify, data)?);
        Ok(())
    })
}
