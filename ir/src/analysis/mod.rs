//! Facts about functions. An analysis is a snapshot: changing the function makes it stale.

mod cfg;
mod dominators;
mod loops;

pub use cfg::Cfg;
pub use dominators::Dominators;
pub use loops::{Loop, LoopData, Loops};
