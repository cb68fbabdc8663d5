//! What all devices that run QPU code share: workspaces, running a launch in pieces, the backlog and statistics.
//!
//! Each of them is a [`Machine`].

mod backlog;
mod device;
mod gpu;
mod heap;
mod launch;
mod machine;
mod pool;
mod probe;
mod progress;
mod tally;
mod workspace;

pub(crate) use gpu::{TAGGED_ADDRESSES, describe, largest_buffer};
pub(super) use heap::Heap;
pub(super) use launch::{Code, buffers, is_strict};
pub(crate) use machine::{Job, Machine, Piece, Reach, Start, Trap};
pub(super) use pool::{Chunk, Pool};
pub(crate) use probe::{Probe, Trial, compare};
pub use progress::Progress;
pub(crate) use quadrille_backend::qpu::Gpu;
pub(crate) use tally::{Counts, InstructionCounts};
