//! Work that a device takes now and finishes later.
//!
//! A device finishes such work in the order in which it took it, and each piece sees all that the earlier ones wrote.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use super::Memory;
use crate::{Outcome, Result};

pub(crate) type Ticket = Arc<dyn Pending>;

/// The runtime keeps the code and the memory that it uses until it is done.
pub(crate) trait Pending: Send + Sync {
    /// `None` until it is done.
    fn poll(&self) -> Option<Result<Outcome>>;

    fn wait(&self) -> Result<Outcome>;
}

/// What happens to a run of bytes in an allocation. The host's side has as many bytes.
#[derive(Clone, Copy)]
pub(crate) enum Move<'a> {
    Read(*mut u8),
    Write(*const u8),
    /// From an offset in an allocation of the same device. The bytes do not overlap.
    Copy(&'a dyn Memory, usize),
    /// The run's length is a multiple of the pattern's.
    Fill(&'a [u8]),
}

impl Move<'_> {
    /// Makes the move on this thread. References to the host's memory cover no byte but those that move.
    ///
    /// # Safety
    /// The host's side must be valid, and nothing may write it or, for a read, use it meanwhile.
    pub unsafe fn make(self, memory: &dyn Memory, run: Range<usize>) -> Result<()> {
        match self {
            // SAFETY: the caller vouches for the bytes.
            Self::Read(to) => memory.read(run.start, unsafe { std::slice::from_raw_parts_mut(to, run.len()) }),
            // SAFETY: likewise.
            Self::Write(from) => memory.write(run.start, unsafe { std::slice::from_raw_parts(from, run.len()) }),
            Self::Copy(source, from) => memory.copy_from(run.start, source, from..from + run.len()),
            Self::Fill(pattern) => memory.fill(run, pattern),
        }
    }
}

/// A device that takes transfers in order with its launches. Once any of its work has failed, none is of use.
pub(crate) trait Copier {
    /// Whether it takes a read or a write of this many bytes in all. It takes every copy and fill.
    fn takes(&self, is_read: bool, bytes: usize) -> bool;

    /// # Safety
    /// As for [`Move::make`], until the ticket is done.
    unsafe fn start(&self, memory: &dyn Memory, run: Range<usize>, what: Move, is_timed: bool) -> Result<Ticket>;

    /// Starts a write to the start of `memory` that no longer needs `bytes` when this returns, if it can.
    fn start_from_copy(&self, _memory: &dyn Memory, _bytes: &[u8]) -> Result<Option<Ticket>> {
        Ok(None)
    }
}
