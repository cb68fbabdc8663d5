//! Tests that span the whole compiler.

pub mod cases;
pub mod devices;
