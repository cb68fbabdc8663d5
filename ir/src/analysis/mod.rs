//! Facts about functions. An analysis is a snapshot: changing the function makes it stale.

mod accesses;
mod cfg;
mod conditions;
mod dependence;
mod dominators;
mod effects;
mod flow;
mod induction;
mod linear;
mod loops;
mod provenance;
mod range;
mod ranges;
mod shape;
mod transfer;
mod uniformity;
mod waits;

pub(crate) use accesses::touches;
pub use accesses::{Access, Accesses};
pub use cfg::Cfg;
pub(crate) use conditions::implied;
pub use dominators::Dominators;
pub use effects::{CallGraph, Effects, instructions};
pub use flow::{Flow, Homes};
pub(crate) use induction::steps;
pub(crate) use linear::{Decomposer, Linear, Term, strip_offset};
pub use loops::{Loop, LoopData, Loops};
pub(crate) use provenance::{Aliases, Classes, PRIVATE_CLASSES, Provenance, SHARED_CLASSES};
pub use provenance::{Base, Object};
pub use range::Range;
pub use ranges::Ranges;
pub use shape::{Lockstep, LowBits, Shape};
pub(crate) use transfer::{is_tracked, negate, query_bounds, transfer, unknown};
pub use uniformity::Uniformity;
pub use waits::Waits;
pub(crate) use waits::{can_poll, has_waiting_loop};
