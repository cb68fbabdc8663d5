//! The shape of a launch, and what a compiled variant may assume about it.

use serde::{Deserialize, Serialize};

/// The index space of a launch. Unused dimensions have size 1 and offset 0, and `local` divides `global`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NdRange {
    pub dimensions: u32,
    pub global: [u64; 3],
    pub local: [u32; 3],
    pub offset: [u64; 3],
}

/// What is known of one kernel argument.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ArgFact {
    #[default]
    Unknown,
    /// The bits of a scalar.
    Value(u64),
    /// A buffer that is not null, at an address aligned to 128 bytes, or local memory.
    Memory {
        bytes: Option<u64>,
        /// It overlaps no other argument.
        distinct: bool,
    },
}

/// What holds for every launch of a variant. The default assumes nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LaunchFacts {
    pub dimensions: Option<u32>,
    pub global_size: [Option<u64>; 3],
    pub local_size: [Option<u32>; 3],
    pub offset: [Option<u64>; 3],
    /// One for each kernel parameter, or none at all.
    pub args: Vec<ArgFact>,
}

impl LaunchFacts {
    pub fn arg(&self, index: usize) -> &ArgFact {
        self.args.get(index).unwrap_or(&ArgFact::Unknown)
    }
}
