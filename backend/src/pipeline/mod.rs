//! The steps that every target shares.
//!
//! [`build`] turns source into a linked [`Unit`] that suits any launch. A back end then calls [`prepare`] to get one
//! kernel of it in the form that it selects instructions from.

mod binary;
mod float_state;
mod floats;
mod guard;
mod images;
pub mod pieces;
mod prepare;
mod profile;
mod source;
mod threading;
mod tuning;
mod unit;
pub mod variables;

pub use binary::BinaryError;
pub use float_state::with_default_floats;
pub use guard::guarded;
pub(crate) use guard::guarded_each;
pub(crate) use prepare::prepare_with;
pub use prepare::{Lowering, Prepared, prepare};
pub use profile::{Floats, Profile, Target};
pub use quadrille_frontend::{OptionError, Options, half, tests_pointer_tags};
pub use source::{Source, SpecConstants};
pub(crate) use tuning::QPU_TUNING;
pub use unit::{Built, LinkOptions, Unit, UnitKind, build, build_source, compile, link};

/// Differs between any two versions of the compiler's source. Generated code is reused only under the same one.
pub const COMPILER_IDENTITY: &str = env!("COMPILER_IDENTITY");

/// The log of a build that failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BuildError(pub String);

impl BuildError {
    /// A log of one message that has no place in the source.
    pub fn new(message: impl std::fmt::Display) -> Self {
        Self(format!("error: {message}\n"))
    }

    /// A bug of ours.
    pub fn internal(message: impl std::fmt::Display) -> Self {
        Self::new(format_args!("internal compiler error: {message}"))
    }
}

/// The bits of a scalar of up to eight bytes.
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}
