//! Loads, stores and atomics.
//!
//! The TMU gathers quickly, but its caches never see a store, so it serves only loads that cannot follow one. All
//! else in RAM goes by DMA through a QPU's staging rows. Small local memory, and small buffers that atomics work on,
//! live in the VPM itself.

mod atomic;
mod cached;
mod deferred;
mod dma;
mod fixed;
mod load;
mod merged;
mod poll;
mod routine;
pub mod rows;
mod store;
mod tally;
mod window;

pub use atomic::atomic;
pub use deferred::{DeferredRows, flush_stores};
pub use load::load;
pub use poll::{Poll, close_poll};
pub use routine::Routine;
pub use store::store;
pub use tally::has_tallies;
pub use window::Window;
