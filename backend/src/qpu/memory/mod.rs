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

/// The slots that an access may take when all QPUs queue for the same unit. They only ration fuel.
mod cost {
    pub const ROW_LOAD: u64 = 80;
    pub const GATHER: u64 = 700;
    pub const DMA: u64 = 250;
    pub const DMA_A_LANE: u64 = 16 * DMA;
    pub const LOCKED_ROW: u64 = 200;
}
