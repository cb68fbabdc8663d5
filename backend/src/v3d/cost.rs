//! The most slots that each kind of work can take. The chip's real times are unknown, so these are several times the
//! emulator's.

use quadrille_codegen_v3d::mir::V3dOp;
use quadrille_lanes::fuel::{Cost, Tariff};
use quadrille_mir::Op;
use quadrille_qpu_asm::LANES;
use quadrille_qpu_asm::v3d::{QPUS_PER_SLICE, Threads};

/// A piece has this many times the slots of one on the VideoCore IV: 0.34 s on a Pi 4 whose clock has fallen to half.
/// Linux allows 0.5 s.
pub const FUEL_FACTOR: u32 = 2;

const MOST_QPUS: u64 = 16;
/// From the last thread's arrival at a barrier until all go on, or from a lookup until its result.
const ROUND_TRIP: u64 = 48;

/// The threads of one QPU take half of the tank between them, and all threads' shared slots the rest. Uniforms are
/// fetched like code, and a word may read one.
pub const TARIFF: Tariff = Tariff {
    own_price: 2 * Threads::Four as u64,
    shared_price: 2 * Threads::Four as u64 * MOST_QPUS,
    cached_words: 224,
    line: Cost { own: 32, shared: 1 },
};

/// What an operation takes besides its word and the lines that it moves.
pub fn of_op(op: &Op<V3dOp>) -> Cost {
    let lookup = |words: usize| Cost::own(ROUND_TRIP + (QPUS_PER_SLICE * (1 + words)) as u64);
    match op {
        Op::Chip(V3dOp::Load { kind, .. } | V3dOp::Store { kind, .. }) => lookup(kind.elements()),
        Op::Chip(V3dOp::Atomic { .. }) => lookup(1).plus(Cost::shared(2 * LANES as u64)),
        Op::Chip(V3dOp::Barrier | V3dOp::Fence) => Cost::own(2 * ROUND_TRIP),
        Op::Sfu(..) | Op::Rotate { .. } | Op::Broadcast(_) => Cost::own(1),
        _ => Cost::default(),
    }
}

/// The lines of one lookup. A line that is written may have to be read from DRAM first.
pub fn of_lines(lines: u32, is_written: bool) -> Cost {
    Cost { own: QPUS_PER_SLICE as u64, shared: if is_written { 4 } else { 2 } }.times(lines.into())
}

/// The same where the lines stay in the L2.
pub fn of_cached_lines(lines: u32) -> Cost {
    Cost { own: QPUS_PER_SLICE as u64 * u64::from(lines), shared: u64::from(lines.div_ceil(2)) }
}

/// Lines of uniforms, for each of which the QPU stands still.
pub fn of_stream(lines: u32) -> Cost {
    Cost { own: ROUND_TRIP, shared: 2 }.times(lines.into())
}

/// So many spills and reloads.
pub fn of_spills(lookups: u32) -> Cost {
    of_lines(1, true).plus(Cost::own(ROUND_TRIP)).times(lookups.into())
}
