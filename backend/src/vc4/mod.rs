//! The VideoCore IV, in the Raspberry Pi 0 to 3.

mod chip;
mod cost;
mod estimate;
pub(crate) mod launch;
mod memory;
mod nearest;
mod outlining;
mod plan;
mod rounding;
pub(crate) mod search;
mod speculation;
mod target;

pub use cost::{DEFAULT_FUEL, MAX_PIECE_SLOTS};
pub use launch::{Entry, Leg, Relay};
pub use target::{FLOAT_ENV, supports};
