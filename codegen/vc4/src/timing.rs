//! The waits that the scheduler plans for, and that plans are priced with, in slots.

use quadrille_qpu_asm::hazard::{Effects, Units};

/// From a TMU request to its result, for a line that is not in the TMU's own cache.
pub const TMU_LATENCY: u32 = 20;
/// From starting a small DMA to its end.
pub const DMA_LATENCY: u32 = 16;

/// From writing to one unit to the first read of another that the hazard rules allow.
pub fn latency(writes: Units, reads: Units) -> u32 {
    1 + Effects { writes, ..Effects::default() }.gap_before(&Effects { reads, ..Effects::default() })
}
