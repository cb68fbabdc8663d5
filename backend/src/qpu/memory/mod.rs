//! Loads, stores and atomics.
//!
//! The TMU gathers quickly, but its caches never see a store, so it serves only loads that cannot follow one. All
//! else in RAM goes by DMA through a QPU's staging rows. Small local memory, and small buffers that atomics work on,
//! live in the VPM itself. Private memory is interleaved, so that one word of every lane makes one row.

mod access;
mod atomic;
mod cached;
mod deferred;
mod dma;
mod fixed;
mod load;
mod routine;
pub mod rows;
mod store;
mod watch;
mod window;

pub use deferred::DeferredRows;
pub use routine::{Compiled, Routine};
