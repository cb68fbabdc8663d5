//! A rough time for machine IR, to choose between tilings before registers are allocated.

use quadrille_mir::{BlockData, Op, Program};
use quadrille_regalloc::frequency::TRIP_COUNT;

/// Deeper loops count as no dearer.
const MAX_DEPTH: u32 = 6;

#[derive(Clone, Copy, Default)]
pub struct Estimate {
    /// The instructions of one tile, weighted by how often they run.
    pub work: f64,
    /// Slots in which more batches would have had something to do.
    pub latency: f64,
    /// Slots for which the tile has a unit that several QPUs share.
    pub serial: f64,
    /// The instructions that should stay in the cache.
    pub size: usize,
}

impl Estimate {
    fn add(&mut self, other: Self, times: f64) {
        self.work += times * other.work;
        self.latency += times * other.latency;
        self.serial += times * other.serial;
        self.size += other.size;
    }
}

/// `of_block` leaves out what calls take.
pub fn of_program<C>(program: &Program<C>, mut of_block: impl FnMut(&BlockData<C>) -> Estimate) -> Estimate {
    let mut functions: Vec<Estimate> = Vec::new();
    for (id, function) in program.functions.iter() {
        // The main function's outer loop is the walk over tiles.
        let walks = program.functions.last().is_some_and(|(main, _)| main == id);
        let mut total = Estimate::default();
        for block in function.blocks.values().filter(|block| !block.cold) {
            let mut own = of_block(block);
            for inst in &block.insts {
                if let Op::Call { callee, .. } = inst.op {
                    let callee = &mut functions[callee.as_u32() as usize];
                    own.add(Estimate { work: callee.work + callee.latency, latency: 0.0, ..*callee }, 1.0);
                    // A function's size is counted at its first call only.
                    callee.size = 0;
                }
            }
            total.add(own, f64::from(TRIP_COUNT).powi(block.loop_depth.min(MAX_DEPTH) as i32 - i32::from(walks)));
        }
        functions.push(total);
    }
    functions.pop().unwrap_or_default()
}
