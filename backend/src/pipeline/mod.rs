//! The steps that every target shares.

mod profile;

pub use profile::{Profile, Target};
