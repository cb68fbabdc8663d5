//! What a child of `fork` may do with its parent's objects: nothing.
//!
//! The child has none of the parent's threads, any lock may be held for ever, and a GPU's memory is still the parent's.
#![allow(unsafe_code)]

use std::io;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::sync::Once;
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicU32, Ordering};

use crate::{Error, Result};

/// How many forks lie between the first process and this one.
static GENERATION: AtomicU32 = AtomicU32::new(0);
const NO_DESCRIPTOR: i32 = -1;
/// A child can take no lock, so the table has a fixed size.
static CLOSED_IN_CHILD: [AtomicI32; 256] = [const { AtomicI32::new(NO_DESCRIPTOR) }; _];

extern "C" fn start_child() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
    for descriptor in CLOSED_IN_CHILD.iter().map(|slot| slot.swap(NO_DESCRIPTOR, Ordering::Relaxed)) {
        if descriptor != NO_DESCRIPTOR {
            // SAFETY: its owner is an `Owned`, which this process never drops.
            unsafe { libc::close(descriptor) };
        }
    }
}

/// The process in which something was made.
#[derive(Clone, Copy, Debug)]
pub struct Origin(u32);

impl Origin {
    pub fn here() -> Self {
        static WATCH: Once = Once::new();
        // SAFETY: the handler is async-signal-safe, and the C library forgets it if this library is unloaded.
        WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(start_child)) });
        Self(GENERATION.load(Ordering::Relaxed))
    }

    pub fn is_inherited(self) -> bool {
        self.0 != GENERATION.load(Ordering::Relaxed)
    }

    /// Fails in any later process.
    pub fn check(self) -> Result<()> {
        const INHERITED: &str =
            "this object belongs to the process from which this one was forked: create a new context";
        if self.is_inherited() { Err(Error::Device(INHERITED.into())) } else { Ok(()) }
    }
}

/// A value that only the process that made it drops.
pub(crate) struct Owned<T> {
    value: ManuallyDrop<T>,
    origin: Origin,
}

impl<T> Owned<T> {
    pub fn new(value: T) -> Self {
        Self { value: ManuallyDrop::new(value), origin: Origin::here() }
    }

    /// The value, in its own process.
    pub fn own(&self) -> Result<&T> {
        self.origin.check().map(|()| &**self)
    }
}

impl<T> Deref for Owned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.origin.is_inherited() {
            // SAFETY: nothing uses the value afterwards.
            unsafe { ManuallyDrop::drop(&mut self.value) };
        }
    }
}

/// A value that starts as its default in each process.
#[derive(Default)]
pub(crate) struct PerProcess<T>(AtomicPtr<Owned<T>>, PhantomData<T>);

impl<T: Default> PerProcess<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()), PhantomData)
    }

    pub fn get(&self) -> &T {
        let seen = self.0.load(Ordering::Acquire);
        // SAFETY: a value that has been stored lives at least as long as `self`. An inherited one is leaked.
        if let Some(Ok(value)) = unsafe { seen.as_ref() }.map(Owned::own) {
            return value;
        }
        let new = Box::into_raw(Box::new(Owned::new(T::default())));
        if self.0.compare_exchange(seen, new, Ordering::AcqRel, Ordering::Acquire).is_err() {
            // SAFETY: no other thread has seen it.
            drop(unsafe { Box::from_raw(new) });
        }
        self.get()
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if !self.0.get_mut().is_null() {
            // SAFETY: `get` made it from a box.
            drop(unsafe { Box::from_raw(*self.0.get_mut()) });
        }
    }
}

/// A descriptor that closes in a child, so that its locks and its pipe end with this process.
pub(crate) struct Uninherited<T> {
    /// First, so that the table never holds a closed descriptor.
    _entry: Owned<Entry>,
    file: Owned<T>,
}

struct Entry(&'static AtomicI32);

impl Drop for Entry {
    fn drop(&mut self) {
        self.0.store(NO_DESCRIPTOR, Ordering::Relaxed);
    }
}

impl<T: AsRawFd> Uninherited<T> {
    pub fn new(file: T) -> io::Result<Self> {
        let (descriptor, file) = (file.as_raw_fd(), Owned::new(file));
        let claim = |slot: &&AtomicI32| {
            slot.compare_exchange(NO_DESCRIPTOR, descriptor, Ordering::Relaxed, Ordering::Relaxed).is_ok()
        };
        let slot = CLOSED_IN_CHILD.iter().find(claim).ok_or_else(|| io::Error::other("too many devices are open"))?;
        Ok(Self { _entry: Owned::new(Entry(slot)), file })
    }
}

impl<T> Deref for Uninherited<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.file
    }
}
