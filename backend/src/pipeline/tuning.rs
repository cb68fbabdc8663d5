//! How each target trades size for speed.

use quadrille_ir::opt::Tuning;

use super::Target;

impl Target {
    pub fn tuning(self) -> Tuning {
        if self == Self::Qpu { QPU_TUNING } else { Tuning::default() }
    }
}

/// For 32-bit lanes under a mask, with a small instruction cache, dear multiplies and dearer stores.
pub(crate) const QPU_TUNING: Tuning = Tuning {
    inline_size: 40,
    inline_growth: 160,
    speculation: 14,
    full_unroll: 160,
    array_unroll: 4000,
    partial_unroll: 112,
    unroll_factor: 16,
    runtime_unroll_factor: 4,
    select_chain: 64,
    merged_load_bytes: 64,
    merged_store_bytes: 64,
    rounding: 3,
    registers: 40,
    merges_unaligned: true,
    narrows: true,
    reduces_strength: true,
    forwards_local_arrays: true,
    regroups: false,
    has_arena: false,
    guards_stores: true,
};
