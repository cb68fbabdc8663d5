//! The builtins, compiled as a user's kernel is and run by the IR interpreter in each target's float environment.
//!
//! `QUADRILLE_SAMPLES` sets the number of seeded inputs for each function.

mod accuracy;
mod conversions;
mod exact_results;
mod geometry;
mod groups;
mod integers;
mod math;
mod overloads;
mod rounding;
mod soft_operations;
mod support;
mod vectors;
