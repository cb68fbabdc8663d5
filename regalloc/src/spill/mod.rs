//! Lowers register pressure to what the files hold, before regalloc2 sees the function.
//!
//! Each block is walked with the set of values in registers. When that overflows, the value whose next use is furthest
//! off goes to its web's slot, with cheap kinds of value going first. A live value that is not in a register is always
//! in its slot. Code on the edges makes a block's predecessors agree, and reloaded values get new names, so the result
//! is still SSA. Slots then get homes: a bit, a lane or half of a register if the value allows, or else memory.

mod distant;
mod edges;
mod evict;
mod homes;
mod next_use;
mod packing;

use cranelift_entity::EntityRef;

use crate::convention::{Budget, MIN_WINDOW, SLACK};
use crate::lir::{Chip, Function, Kind};
use crate::liveness::{LiveIn, Liveness, Values};
use crate::tidy;
use crate::webs::Webs;
pub use distant::spill_distant;
use homes::Homes;
use next_use::NextUses;
pub use packing::Packing;

/// Packing stops where it would leave fewer registers than this for everything else.
const MIN_UNPACKED: u32 = 12;

pub struct Spills {
    /// How many values are ever stored.
    pub values: u32,
    /// Registers taken from the top of the budget.
    pub packs: u32,
    /// How much each memory slot is used.
    pub memory: Vec<f32>,
}

/// What the runs of the spiller on one function have in common.
struct Analysis<'a, C: Chip> {
    function: &'a Function<C>,
    budget: &'a Budget<'a>,
    webs: Webs,
    /// For each web.
    packings: Vec<Packing>,
    /// For each value, whether any word will do for it.
    undefined: Vec<bool>,
    next_uses: NextUses,
    /// For a loop header, the peak pressure in the loop's hot blocks.
    loop_peaks: Vec<Option<u32>>,
}

/// Adds to the values and the memory slots of [`spill_distant`]. `packings` are those that the chip has code for.
pub fn spill<C: Chip>(
    function: &mut Function<C>,
    live_in: LiveIn,
    budget: &Budget,
    packings: &[Packing],
    (values, mut memory): (u32, Vec<f32>),
) -> Spills {
    let pressure = budget.pressure(function, &live_in);
    if pressure.iter().all(|&live| live <= budget.registers - SLACK) {
        return Spills { values, packs: 0, memory };
    }
    let liveness = Liveness::from_live_in::<Values, C>(function, live_in, function.regs.len());
    let analysis = Analysis::new(function, budget, packings, liveness, &pressure);
    let floor = MIN_UNPACKED.min(budget.registers - budget.registers / 4).max(MIN_WINDOW);
    let own = function.insts().filter(|inst| matches!(inst.kind, Kind::Enter | Kind::Return));
    let convention = own.map(|inst| (inst.srcs.len() + inst.defs.len()) as u32 + SLACK).max().unwrap_or(0);
    let most_packs = budget.registers.saturating_sub(floor.max(convention).max(budget.widest_call(function)));

    // Every register that is set aside pushes one more value out, so the need is found by trying. Each try also
    // shows which values are stored so often that once, where they are defined, is cheaper.
    let mut packs = 0;
    let mut stored_early = vec![false; function.regs.len()];
    let mut is_first = true;
    let (mut evicted, homes) = loop {
        let mut evicted = evict::evict(&analysis, budget.registers - packs - SLACK, &stored_early);
        let homes = Homes::new(&mut evicted.function, &analysis.packings);
        let [bits, lanes, halves] = homes.packs_wanted();
        let shortfall = (bits + lanes + halves).saturating_sub(packs);
        let learned = evicted.find_early_stores(&analysis, &mut stored_early) && std::mem::take(&mut is_first);
        if (shortfall == 0 || packs == most_packs) && !learned {
            break (evicted, homes);
        }
        packs = most_packs.min(packs + shortfall + shortfall.min(halves));
    };
    let values = values + homes.webs;
    let packs = homes.apply(&mut evicted.function, budget.registers, packs, &mut memory);
    let mut spilled = evicted.function;
    tidy::remove_trivial_params(&mut spilled);
    *function = spilled;
    Spills { values, packs, memory }
}

impl<'a, C: Chip> Analysis<'a, C> {
    fn new(
        function: &'a Function<C>,
        budget: &'a Budget,
        packings: &[Packing],
        liveness: Liveness,
        pressure: &[u32],
    ) -> Self {
        let peaks: Vec<u32> = (function.blocks.iter().zip(liveness.starts.windows(2)))
            .map(|(block, ends)| {
                let peak = pressure[ends[0] as usize..ends[1] as usize].iter().max();
                peak.filter(|_| !block.cold).map_or(0, |&peak| peak)
            })
            .collect();
        let mut loop_peaks = vec![None; function.blocks.len()];
        for blocks in function.loops() {
            loop_peaks[*blocks.start()] = peaks[blocks.clone()].iter().max().copied();
        }
        let next_uses = NextUses::new(function, &liveness);
        let webs = Webs::new(function, liveness.spans);
        let packings = packing::packings(function, &webs, packings);
        let mut undefined = vec![false; function.regs.len()];
        function
            .insts()
            .filter(|inst| inst.kind == Kind::Undefined)
            .for_each(|inst| undefined[inst.defs[0].index()] = true);
        Analysis { function, budget, webs, packings, undefined, next_uses, loop_peaks }
    }
}
