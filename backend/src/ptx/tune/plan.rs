//! Chooses the tile of work-items that a thread runs, and the shape of a block.
//!
//! Each candidate is priced by the instructions that it issues and the cache lines that its warps touch. The price
//! rests on estimates, so it decides only speed; what is legal comes from [`Variance`].

use quadrille_ir::structured::{Region, Statement};
use quadrille_ir::{AtomicOp, Flags, Function, NdRange, Op, Space, Value};

use super::variance::{Variance, Varies};
use crate::ptx::block::{self, groups_in_block};
use crate::ptx::memory::WIDEST_ACCESS;
use crate::ptx::{Gpu, MAX_BLOCK};

const WARP: u64 = block::WARP as u64;
const LINE_BYTES: u64 = 128;
/// Prices, in instructions.
const LINE_PRICE: f64 = 4.0;
const THREAD_PRICE: f64 = 40.0;
/// The warps of a block share it.
const BLOCK_PRICE: f64 = 300.0;
/// For a group of several warps.
const BARRIER_PRICE: f64 = 8.0;
/// What doubling a tile must gain, as it takes registers and leaves fewer threads.
const DOUBLING_TAX: f64 = 1.08;
/// Taken for every loop.
const TRIP_COUNT: f64 = 32.0;
const MOST_ITEMS: u32 = 16;
const MOST_INSTRUCTIONS: u64 = 1500;
const MOST_LOOP_VALUES: u64 = 48;
/// Fewer threads on each multiprocessor than this cannot hide latency.
pub const FEWEST_RESIDENT: u64 = 512;
const SMALLEST_BLOCK: u32 = 64;
const USUAL_BLOCK: u64 = 256;

pub struct Launch<'a> {
    pub range: &'a NdRange,
    /// Whether the kernel can tell how work-items are grouped. Each group must then be a block.
    pub has_groups: bool,
    pub shared_bytes: Option<u64>,
    pub gpu: &'a Gpu,
    pub wants_large_blocks: bool,
}

pub struct Plan {
    pub tile: [u32; 3],
    pub block: [u32; 3],
    /// An estimate.
    pub atomics_per_item: u64,
}

struct Traffic {
    weight: f64,
    bytes: u64,
    /// In bytes.
    strides: [Option<u64>; 2],
    can_merge: bool,
}

/// What a work-item does. The arrays are indexed by how things vary.
#[derive(Default)]
struct Profile {
    work: [f64; 4],
    instructions: [u64; 4],
    /// The parameters of each loop.
    loops: Vec<[u64; 4]>,
    accesses: Vec<Traffic>,
    atomics: f64,
    barriers: f64,
    /// The axes along which work-items cannot share a thread.
    separate: Varies,
    /// Those along which they would run loops one after another, or multiply private arrays.
    divergent: Varies,
}

pub fn choose(function: &Function, tree: &Region, variance: &Variance, launch: &Launch) -> Plan {
    let mut profiler = Profiler { function, variance, profile: Profile::default() };
    profiler.region(tree, 1.0, Varies::empty());
    let profile = profiler.profile;
    let tiles = [1, 2, 4].into_iter().flat_map(|y| [1, 2, 4, 8, 16].map(|x| [x, y, 1]));
    let is_legal = |&tile: &[u32; 3]| profile.allows(tile) && launch.allows(tile);
    let is_good = |&tile: &[u32; 3]| tile == [1; 3] || (profile.is_worthwhile(tile) && launch.has_enough_threads(tile));
    let tiles = match launch.gpu.tile.map(|[x, y]| [x, y, 1]).filter(is_legal) {
        Some(asked) => vec![asked],
        None => tiles.filter(is_legal).filter(is_good).collect(),
    };
    let mut best: Option<(f64, [u32; 3], [u32; 3])> = None;
    for tile in tiles {
        for block in launch.blocks(tile) {
            let price = profile.price(tile, block, launch) * launch.padding(tile, block);
            if best.is_none_or(|best| price < best.0) {
                best = Some((price, tile, block));
            }
        }
    }
    let (_, tile, block) = best.expect("a thread can always run one work-item");
    Plan { tile, block, atomics_per_item: profile.atomics as u64 }
}

impl Launch<'_> {
    fn threads(&self, tile: [u32; 3]) -> [u64; 3] {
        std::array::from_fn(|axis| self.range.global[axis] / u64::from(tile[axis]))
    }

    fn total_threads(&self, tile: [u32; 3]) -> u64 {
        self.threads(tile).into_iter().fold(1, u64::saturating_mul)
    }

    fn allows(&self, tile: [u32; 3]) -> bool {
        let whole = if self.has_groups { self.range.local.map(u64::from) } else { self.range.global };
        (0..2).all(|axis| whole[axis].is_multiple_of(tile[axis].into()))
    }

    fn has_enough_threads(&self, tile: [u32; 3]) -> bool {
        let group = self.range.local.into_iter().product::<u32>() / (tile[0] * tile[1]);
        (!self.has_groups || (group >= block::WARP && self.block_of_groups(tile) >= SMALLEST_BLOCK))
            && self.total_threads(tile) >= FEWEST_RESIDENT * u64::from(self.gpu.multiprocessors)
    }

    /// The threads of a block, where that is made of whole groups.
    fn block_of_groups(&self, tile: [u32; 3]) -> u32 {
        let threads = NdRange { global: self.threads(tile), local: self.blocks(tile)[0], ..*self.range };
        threads.local.into_iter().product::<u32>() * groups_in_block(&threads, self.shared_bytes, self.gpu)
    }

    /// The candidates, widest first.
    fn blocks(&self, tile: [u32; 3]) -> Vec<[u32; 3]> {
        if self.has_groups {
            return vec![std::array::from_fn(|axis| self.range.local[axis] / tile[axis])];
        }
        let (most, blocks_each) = if self.wants_large_blocks { (MAX_BLOCK.into(), 1) } else { (USUAL_BLOCK, 8) };
        let share = self.total_threads(tile) / u64::from(blocks_each * self.gpu.multiprocessors);
        let size = 1 << share.clamp(WARP, most).ilog2();
        let extents = self.threads(tile).map(|threads| threads.min(size).next_power_of_two());
        let shape = |widest: u64| {
            let y = extents[1].min(size / widest.min(extents[0]));
            let z = extents[2].min(size / widest.min(extents[0]) / y).min(64);
            [extents[0].min(size / y / z), y, z].map(|length| length as u32)
        };
        [WARP, 16, 8].map(shape).into()
    }

    /// Threads started for each that has work.
    fn padding(&self, tile: [u32; 3], block: [u32; 3]) -> f64 {
        let lengths = self.threads(tile).into_iter().zip(block);
        lengths.map(|(threads, block)| threads.next_multiple_of(block.into()) as f64 / threads as f64).product()
    }
}

/// How many copies a tile has of something, by how it varies.
fn copies([x, y, _]: [u32; 3]) -> [u64; 4] {
    [1, x, y, x * y].map(u64::from)
}

fn index(varies: Varies) -> usize {
    (varies & Varies::EVERY_WAY).bits().into()
}

impl Profile {
    fn allows(&self, tile: [u32; 3]) -> bool {
        (0..2).all(|axis| tile[axis] == 1 || !self.separate.contains(Varies::AXES[axis]))
    }

    fn is_worthwhile(&self, tile: [u32; 3]) -> bool {
        let total =
            |counts: &[u64; 4]| counts.iter().zip(copies(tile)).map(|(count, copies)| count * copies).sum::<u64>();
        (0..2).all(|axis| tile[axis] == 1 || !self.divergent.contains(Varies::AXES[axis]))
            && tile[0] * tile[1] <= MOST_ITEMS
            && total(&self.instructions) <= MOST_INSTRUCTIONS
            && self.loops.iter().all(|params| total(params) <= MOST_LOOP_VALUES)
    }

    /// For one work-item.
    fn price(&self, tile: [u32; 3], block: [u32; 3], launch: &Launch) -> f64 {
        let width = u64::from(block[0]).min(WARP);
        let warp = [width, WARP.div_ceil(width).min(block[1].into())];
        let work: f64 = self.work.iter().zip(copies(tile)).map(|(work, copies)| work * copies as f64).sum();
        let lines: f64 = self.accesses.iter().map(|access| access.weight * access.lines(tile, warp) as f64).sum();
        let items = tile[0] * tile[1];
        let warps = if launch.has_groups { launch.block_of_groups(tile).div_ceil(block::WARP) } else { u32::MAX };
        let waits = if block.into_iter().product::<u32>() > block::WARP { BARRIER_PRICE * self.barriers } else { 0.0 };
        (THREAD_PRICE + BLOCK_PRICE / f64::from(warps) + waits + work + LINE_PRICE * lines) / f64::from(items)
            * DOUBLING_TAX.powi(items.ilog2() as i32)
    }
}

impl Traffic {
    /// The cache lines that a warp touches, summed over the instructions that make the access for its tiles.
    fn lines(&self, tile: [u32; 3], warp: [u64; 2]) -> u64 {
        let along = |axis: usize| {
            let (items, threads) = (u64::from(tile[axis]), warp[axis]);
            match self.strides[axis] {
                None => items * threads,
                Some(0) => 1,
                Some(stride) => {
                    // Small strides are taken to be filled by the neighbouring accesses of a record.
                    let merges = self.can_merge && (stride == self.bytes || stride <= 4);
                    let instructions = if merges { (items * self.bytes).div_ceil(WIDEST_ACCESS.into()) } else { items };
                    instructions * stride.saturating_mul(items * threads).div_ceil(LINE_BYTES).min(threads)
                }
            }
        };
        along(0) * along(1)
    }
}

struct Profiler<'a> {
    function: &'a Function,
    variance: &'a Variance,
    profile: Profile,
}

impl Profiler<'_> {
    /// `control` is how the conditions around the region vary.
    fn region(&mut self, region: &Region, weight: f64, control: Varies) {
        for statement in &region.statements {
            match statement {
                Statement::Inst(value) => self.instruction(*value, weight, control),
                Statement::If { condition, then, otherwise, .. } => {
                    let control = control | self.variance.of(*condition);
                    self.region(then, weight, control);
                    self.region(otherwise, weight, control);
                }
                Statement::Loop { params, body, repeat, .. } => {
                    let mut counts = [0; 4];
                    for &param in params {
                        counts[index(self.variance.of(param))] += 1;
                    }
                    self.profile.loops.push(counts);
                    self.profile.divergent |= self.variance.of(*repeat);
                    if control.contains(Varies::BY_DATA) {
                        self.profile.divergent |= control;
                    }
                    self.region(body, (weight * TRIP_COUNT).min(1e9), control | self.variance.of(*repeat));
                }
            }
        }
    }

    fn instruction(&mut self, value: Value, weight: f64, control: Varies) {
        let inst = &self.function.values[value];
        let is_split = control.contains(Varies::BY_DATA);
        let varies = index(self.variance.of(value) | if is_split { control } else { Varies::empty() });
        self.profile.work[varies] += weight;
        self.profile.instructions[varies] += 1;
        let moved = match inst.op {
            Op::Load { .. } => Some(inst.ty),
            Op::Store { .. } => Some(self.function.type_of(inst.args[1])),
            _ => None,
        };
        match (inst.op, moved) {
            (Op::Barrier(_), _) => {
                self.profile.separate |= control;
                self.profile.barriers += weight;
            }
            (Op::Atomic(AtomicOp::CompareExchange) | Op::Fence(_), _) => self.profile.separate = Varies::EVERY_WAY,
            (Op::SlotAddr(_), _) => self.profile.divergent = Varies::EVERY_WAY,
            (Op::Atomic(_), _) => self.profile.atomics += weight,
            _ if inst.flags.contains(Flags::VOLATILE) => self.profile.separate = Varies::EVERY_WAY,
            (_, Some(ty)) if self.function.type_of(inst.args[0]).space() != Some(Space::Private) => {
                let strides = [0, 1].map(|axis| self.variance.slope(inst.args[0], axis).map(i64::unsigned_abs));
                self.profile.accesses.push(Traffic {
                    weight,
                    bytes: ty.bytes(64).into(),
                    strides,
                    can_merge: !is_split,
                });
            }
            _ => {}
        }
    }
}
