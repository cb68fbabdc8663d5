//! Handles, type tags and reference counts.

use std::ffi::c_void;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::{CL_INVALID_DEVICE, CL_INVALID_PLATFORM, cl_int};
use quadrille_hostrt::{Origin, log};

use crate::dispatch::TABLE;
use crate::ffi::{Code, Result, require, status};

/// A type that handles point to.
pub trait Kind: Send + Sync {
    /// The error for a handle that is not of this type. It also tells the types apart.
    const INVALID: cl_int;
}

/// The part of an object that is the same for every type. The loader expects the table first.
#[repr(C)]
struct Header {
    dispatch: &'static cl_icd_dispatch,
    tag: cl_int,
    /// The application's references. Each also holds one count of the `Arc`.
    references: AtomicU32,
    origin: Origin,
}

#[repr(C)]
pub struct Object<T> {
    header: Header,
    value: T,
}

pub type Ref<T> = Arc<Object<T>>;

impl<T: Kind> Object<T> {
    /// An object that the application holds no reference to.
    pub fn new(value: T) -> Ref<T> {
        Arc::new(Self {
            header: Header { dispatch: &TABLE, tag: T::INVALID, references: AtomicU32::new(0), origin: Origin::here() },
            value,
        })
    }

    /// Makes an object and gives the application its only reference.
    pub fn create(value: T) -> *mut c_void {
        Self::new(value).give()
    }

    /// Gives the application one more reference.
    pub fn give(self: Arc<Self>) -> *mut c_void {
        self.header.references.fetch_add(1, Ordering::Relaxed);
        Arc::into_raw(self).cast_mut().cast()
    }

    pub unsafe fn get(handle: *mut c_void) -> Result<Ref<T>> {
        let object = Self::get_even_if_inherited(handle)?;
        // Platforms and devices only describe, so a forked child may use its parent's.
        if !matches!(T::INVALID, CL_INVALID_PLATFORM | CL_INVALID_DEVICE)
            && let Err(error) = object.header.origin.check()
        {
            log(&error.to_string());
            return Err(Code(T::INVALID));
        }
        Ok(object)
    }

    unsafe fn get_even_if_inherited(handle: *mut c_void) -> Result<Ref<T>> {
        // SAFETY: a handle of any type starts with a header, and other drivers' handles with a table at least.
        let is_valid = !handle.is_null()
            && unsafe { std::ptr::eq(*handle.cast::<*const cl_icd_dispatch>(), &TABLE) }
            && unsafe { (*handle.cast::<Header>()).tag == T::INVALID };
        require(is_valid, T::INVALID)?;
        // SAFETY: the tag shows that this is a live `Arc` of this type.
        unsafe {
            Arc::increment_strong_count(handle.cast::<Self>());
            Ok(Arc::from_raw(handle.cast()))
        }
    }

    /// The handle, without a new reference.
    pub fn handle(self: &Arc<Self>) -> *mut c_void {
        Arc::as_ptr(self).cast_mut().cast()
    }

    pub fn reference_count(&self) -> u32 {
        self.header.references.load(Ordering::Relaxed)
    }
}

impl<T> Deref for Object<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

pub unsafe extern "C" fn retain<T: Kind>(handle: *mut c_void) -> cl_int {
    status(|| Object::<T>::get_even_if_inherited(handle).map(|object| _ = object.give()))
}

pub unsafe extern "C" fn release<T: Kind>(handle: *mut c_void) -> cl_int {
    status(|| {
        let object = Object::<T>::get_even_if_inherited(handle)?;
        // A child's destructors release what it has inherited, which is its parent's to free.
        if object.header.origin.is_inherited() {
            return Ok(());
        }
        let references = &object.header.references;
        let released = references.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |count| count.checked_sub(1));
        released.map_err(|_| Code(T::INVALID))?;
        // SAFETY: the reference that was just given up held this count.
        unsafe { Arc::decrement_strong_count(Arc::as_ptr(&object)) };
        Ok(())
    })
}
