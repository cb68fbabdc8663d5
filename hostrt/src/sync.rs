//! Small helpers for shared state.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks even after a panic: one failed command must not take the device with it.
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Functions that run when their owner is dropped, the last one added first.
#[derive(Default)]
pub(crate) struct DropHooks(Mutex<Vec<Box<dyn FnOnce() + Send>>>);

impl DropHooks {
    pub fn add(&self, hook: Box<dyn FnOnce() + Send>) {
        lock(&self.0).push(hook);
    }
}

impl Drop for DropHooks {
    fn drop(&mut self) {
        let hooks = std::mem::take(&mut *lock(&self.0));
        hooks.into_iter().rev().for_each(|hook| hook());
    }
}
