//! The memory for a launch's code, constants and scratch space.

use std::sync::Mutex;

use quadrille_backend::qpu;

use crate::Result;
use crate::device::{Mapped, Memory};
use crate::sync::lock;

pub(super) struct Workspace {
    memory: Mapped,
    /// The context that used it last, and how many of the first bytes hold nothing of any other's.
    clean: Mutex<(Option<u64>, usize)>,
}

impl Workspace {
    pub fn new(memory: Mapped) -> Self {
        Self { clean: Mutex::new((None, memory.len())), memory }
    }

    pub fn size(&self) -> usize {
        self.memory.len()
    }

    /// Clears what other contexts have left in the first `bytes`.
    pub fn claim(&self, context: u64, bytes: usize) -> Result<()> {
        let mut clean = lock(&self.clean);
        let done = if clean.0.is_none_or(|owner| owner == context) { clean.1 } else { 0 };
        if done < bytes {
            self.memory.fill(done..bytes, &[0])?;
        }
        *clean = (Some(context), done.max(bytes));
        Ok(())
    }
}

impl qpu::Workspace for &Workspace {
    fn address(&self) -> u32 {
        self.memory.address()
    }

    fn read(&mut self, offset: u32, into: &mut [u8]) {
        self.memory.read(offset as usize, into).expect("mapped memory can be read");
    }

    fn write(&mut self, offset: u32, bytes: &[u8]) {
        self.memory.write(offset as usize, bytes).expect("mapped memory can be written");
    }
}
