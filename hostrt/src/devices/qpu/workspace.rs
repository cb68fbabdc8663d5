//! The memory for a launch's code, constants and scratch space.

use std::sync::{Mutex, MutexGuard};

use quadrille_backend::qpu;

use crate::Result;
use crate::device::{Mapped, Memory};
use crate::sync::lock;

pub(super) struct Workspace {
    bytes: usize,
    state: Mutex<State>,
}

struct State {
    memory: Mapped,
    /// The context that used it last.
    owner: Option<u64>,
    /// How many of the first bytes hold nothing of any other context's.
    clean: usize,
}

/// A workspace that one launch has to itself.
pub(super) struct Claim<'a>(MutexGuard<'a, State>);

impl Workspace {
    pub fn new(memory: Mapped) -> Self {
        Self { bytes: memory.len(), state: Mutex::new(State { clean: memory.len(), memory, owner: None }) }
    }

    pub fn size(&self) -> usize {
        self.bytes
    }

    /// Clears what other contexts have left in the first `bytes`.
    pub fn claim(&self, context: u64, bytes: usize) -> Result<Claim<'_>> {
        let mut state = lock(&self.state);
        let done = if state.owner.is_none_or(|owner| owner == context) { state.clean } else { 0 };
        if done < bytes {
            state.memory.fill(done..bytes, &[0])?;
        }
        (state.owner, state.clean) = (Some(context), done.max(bytes));
        Ok(Claim(state))
    }
}

impl Claim<'_> {
    pub fn memory(&self) -> &Mapped {
        &self.0.memory
    }
}

impl qpu::Workspace for Claim<'_> {
    fn address(&self) -> u32 {
        self.0.memory.address()
    }

    fn read(&mut self, offset: u32, into: &mut [u8]) {
        self.0.memory.read(offset as usize, into).expect("mapped memory can be read");
    }

    fn write(&mut self, offset: u32, bytes: &[u8]) {
        self.0.memory.write(offset as usize, bytes).expect("mapped memory can be written");
    }
}
