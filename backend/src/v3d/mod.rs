//! The back end for the QPUs of V3D 4.2 and 7.1.

mod target;

pub use target::{FLOAT_ENV, supports};
