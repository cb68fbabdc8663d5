//! The optimizer.
//!
//! [`converge`], [`tidy`] and [`settle_floats`] hold for any launch. For each kind of launch there follow [`specialize`],
//! [`split_elements`], [`scalarize`] and [`optimize`]; then [`expand_copies`], [`expand_unsupported`] and, if they
//! changed anything, [`optimize`] again. Every pass takes time in proportion to the code, and is repeated a bounded
//! number of times.

mod barriers;
mod branches;
mod context;
mod dead;
mod duplicate;
mod edit;
mod expand;
mod floats;
mod groups;
mod halves;
mod if_convert;
mod inline;
mod local_arrays;
mod loops;
mod memory;
mod numbering;
mod passes;
mod pipeline;
mod placement;
mod scalarize;
mod simplify;
mod slots;
mod specialize;
mod split;
mod ssa;
mod sub_groups;
#[cfg(test)]
mod tests;

pub use context::{Context, Tuning};
pub use expand::{Resolver, expand_unsupported};
pub use floats::settle_floats;
pub use groups::{arena_of, sole_stores, uses_group};
pub use memory::expand_copies;
pub use passes::run_pass;
pub use pipeline::{optimize, tidy};
pub use scalarize::scalarize;
pub use specialize::specialize;
pub use split::split_elements;
pub use sub_groups::{converge, has_collectives};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "'{function}' has a barrier, a sub-group function or a loop on an atomic and must be inlined, which passes the limit on code growth by inlining ({} instructions)",
        inline::GROWTH_LIMIT
    )]
    InliningLimit { function: String },
    #[error("the target lacks an operation, and the builtin library has no '{0}' to stand in for it")]
    MissingRoutine(String),
    #[error("'{0}' stands in for an operation that the target lacks, but needs that operation itself")]
    CircularRoutine(String),
    #[error("the optimizer has no pass '{0}'")]
    UnknownPass(String),
}
