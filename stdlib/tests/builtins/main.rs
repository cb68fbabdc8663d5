//! The builtins, compiled as a user's kernel is and run by the IR interpreter in each target's float environment.
//!
//! `QUADRILLE_SAMPLES` sets the number of seeded inputs for each function.

mod accuracy;
mod conversions;
mod geometry;
mod groups;
mod integers;
mod math;
mod overloads;
mod soft_operations;
mod support;
mod vectors;
