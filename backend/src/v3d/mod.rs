//! V3D 4.2 and 7.1, in the Raspberry Pi 4 and 5.

mod chip;
mod cost;
mod estimate;
mod launch;
mod memory;
mod plan;
pub(crate) mod search;
mod target;

pub use cost::FUEL_FACTOR;
pub use target::{FLOAT_ENV, supports};
