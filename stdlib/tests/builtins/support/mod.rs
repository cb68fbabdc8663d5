//! Running expressions on many inputs.

mod emulated;
mod inputs;
mod machine;
mod number;

pub use emulated::emulate;
pub use inputs::{columns, random_value, samples};
pub use quadrille_random::Random;

pub use machine::{Machine, Prepared};
pub use number::{Mode, Number, round};
