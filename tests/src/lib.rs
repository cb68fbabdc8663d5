//! Tests that span the whole compiler.

pub mod asynchrony;
pub mod bench;
pub mod board;
pub mod cases;
pub mod devices;
