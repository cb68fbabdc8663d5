//! Gives the firmware's power back when a process stops launching, or exits.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex, Once, Weak};
use std::time::Duration;

use super::session::Session;
use crate::fork::PerProcess;
use crate::sync::lock;

/// Launches that are closer together than this keep the GPU powered.
const IDLE: Duration = Duration::from_millis(200);

static WATCHED: PerProcess<Mutex<Vec<Weak<Session>>>> = PerProcess::new();

/// OpenCL programs seldom release their contexts, and never their devices.
extern "C" fn at_exit() {
    let sessions = std::mem::take(&mut *lock(WATCHED.get()));
    sessions.iter().filter_map(Weak::upgrade).for_each(|session| _ = session.rest(Duration::ZERO));
}

pub fn watch(session: &Arc<Session>) {
    static HOOK: Once = Once::new();
    // SAFETY: the C library runs the function before this library is unloaded.
    HOOK.call_once(|| _ = unsafe { libc::atexit(at_exit) });
    let (session, mut watched) = (Arc::downgrade(session), lock(WATCHED.get()));
    watched.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&session));
    watched.push(session.clone());
    // Without a thread the power goes back at the end.
    _ = std::thread::Builder::new().name("quadrille-idle".into()).spawn(move || {
        while session.upgrade().is_some_and(|session| !session.rest(IDLE)) {
            std::thread::sleep(IDLE);
        }
    });
}
