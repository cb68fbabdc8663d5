//! The chip's part in choosing a kernel's plan.

use quadrille_codegen_v3d::mir::V3dOp;
use quadrille_codegen_v3d::{self as codegen, Code, Entry, Pressure, Uniform};
use quadrille_ir::{AtomicOp, LaunchFacts, Op};
use quadrille_lanes::abi::Parameter;
use quadrille_lanes::emit::LANES;
use quadrille_lanes::{Analysed, Lowered, Tiling, fuel};
use quadrille_mir as mir;
use quadrille_qpu_asm::v3d::{Chip, QPUS_PER_SLICE, Threads};
use serde::{Deserialize, Serialize};

use super::chip::V3d;
use super::cost;
use super::estimate::estimate;
use super::plan::{MAX_TEAM_SIZE, Plan};
use crate::pipeline::BuildError;
use crate::qpu::estimate::Estimate;
use crate::qpu::kernel::{ChipData, Machine};
use crate::qpu::search::{self, Generated, Search};
use crate::qpu::{Kernel, Options};

/// One batch alone seldom keeps both ALUs busy, and loses this share.
const UNPAIRED_COST: f64 = 0.3;
/// What it takes a thread to start and to end.
const THREAD_SLOTS: f64 = 24.0;
/// What it takes to fetch an instruction from DRAM, beyond the slot that the search counts.
const COLD_FETCH_SLOTS: f64 = 2.0;
/// How much slower a loop runs that does not fit in the instruction cache.
const UNCACHED_COST: f64 = 1.5;
/// With fewer tiles, starting four threads takes longer than they save.
const LEAST_TILES_A_QPU: u64 = 32;

/// What a launch needs of a kernel beside what it needs on any chip.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Data {
    pub(crate) plan: Plan,
    pub(super) uniforms: Vec<Uniform>,
    /// Where a later piece starts.
    pub(super) resume: Option<Entry>,
}

impl Data {
    /// Comments for a listing.
    pub fn list_uniforms(&self, patches: &[(u32, Parameter)]) -> String {
        let line = |(index, uniform): (u32, &Uniform)| match (uniform, patches.binary_search_by_key(&index, |it| it.0))
        {
            (_, Ok(found)) => format!("# uniform {index}: {:?}\n", patches[found].1),
            (Uniform::Const(bits), _) => format!("# uniform {index}: {bits:#x}\n"),
            _ => format!("# uniform {index}: {uniform:?}\n"),
        };
        (0..).zip(&self.uniforms).map(line).collect()
    }
}

struct Planner<'a> {
    facts: &'a LaunchFacts,
    chip: Chip,
    options: Options,
    orders_by_atomics: bool,
}

pub fn generate(source: Analysed, chip: Chip, options: &Options, checks_loads: bool) -> Result<Kernel, BuildError> {
    let planner =
        Planner { facts: &source.facts, chip, options: *options, orders_by_atomics: orders_by_atomics(&source) };
    let search = Search::new(planner, &source, options, checks_loads);
    let Generated { plan, lowered, code, .. } =
        search.without_spills(LANES)?.or_else(|pressure| search.with_spills(LANES, pressure))?;
    let parameter =
        |(index, &uniform)| if let Uniform::Parameter(number) = uniform { Some((index, number)) } else { None };
    let machine = Machine {
        tiling: plan.tiling,
        words: code.words,
        origins: code.origins.iter().map(|&(site, cause)| (site, cause == codegen::Cause::Spill)).collect(),
        parameters: code.uniforms.iter().enumerate().filter_map(parameter).collect(),
        spills: code.spills,
        spill_bytes: code.frame_bytes,
        data: ChipData::V3d(Data { plan, uniforms: code.uniforms, resume: code.resume }),
    };
    Ok(Kernel::new(source, lowered, machine))
}

/// Whether a work-item may learn from an atomic that another has stored something, and then load it.
fn orders_by_atomics(source: &Analysed) -> bool {
    let (mut reads_atomic, mut has_fence, mut retries) = (false, false, false);
    source.for_each_inst(|id, value, inst| {
        reads_atomic |= matches!(inst.op, Op::Atomic(_)) && source.bodies[id].read.contains(value);
        has_fence |= matches!(inst.op, Op::Fence(_));
        retries |= inst.op == Op::Atomic(AtomicOp::CompareExchange);
    });
    source.waits.has_any || reads_atomic && (has_fence || retries)
}

/// Whether each store's words and its address fit in the TMU's queue.
fn stores_fit(program: &mir::Program<V3dOp>, threads: Threads) -> bool {
    let mut insts = program.functions.values().flat_map(|it| it.blocks.values()).flat_map(|block| &block.insts);
    !insts.any(
        |inst| matches!(&inst.op, mir::Op::Chip(V3dOp::Store { values, .. }) if values.len() >= threads.tmu_words()),
    )
}

impl Planner<'_> {
    /// Four threads hide more of the waiting for barriers and memory, but each has to start, with half the registers.
    fn threads(&self, plan: &Plan, lowered: &Lowered<V3d>) -> Threads {
        let Estimate { work, latency, .. } = estimate(&lowered.mir);
        let tiles = (0..3).try_fold(1u64, |all, d| all.checked_mul(plan.tiling.known_walk_steps(d, self.facts)?));
        let is_long = tiles.is_none_or(|tiles| tiles >= LEAST_TILES_A_QPU * self.chip.qpus() as u64);
        let fits = || {
            let registers = codegen::unspilled_values(self.chip.version, Threads::Four);
            stores_fit(&lowered.mir, Threads::Four) && codegen::pressure(&lowered.mir, registers).peak <= registers
        };
        if (plan.meets || is_long && latency > work) && fits() { Threads::Four } else { Threads::Two }
    }
}

impl search::Planner for Planner<'_> {
    type Plan = Plan;
    type Code = Code;

    const CACHED_SIZE: usize = 700;

    fn unspilled_values(&self) -> u32 {
        codegen::unspilled_values(self.chip.version, Threads::Two)
    }

    fn max_team_size(&self) -> u32 {
        MAX_TEAM_SIZE
    }

    fn fuel(&self) -> u32 {
        self.options.fuel.saturating_mul(cost::FUEL_FACTOR).min(i32::MAX as u32)
    }

    fn plan(&self, tiling: Tiling, _: u32, checks_barriers: bool, _: bool) -> Plan {
        let Self { chip, orders_by_atomics, .. } = *self;
        let meets = tiling.known_team_size(self.facts) != Some(1);
        Plan { chip, tiling, threads: Threads::Two, meets, checks_barriers, orders_by_atomics }
    }

    fn pressure(lowered: &Lowered<V3d>, room: u32) -> Pressure {
        codegen::pressure(&lowered.mir, room)
    }

    fn estimate(&self, lowered: &Lowered<V3d>) -> Estimate {
        estimate(&lowered.mir)
    }

    fn time(&self, plan: &Plan, team_size: u32, steps: f64, estimate: &Estimate, waiting: f64) -> f64 {
        let teams = f64::from(plan.max_teams(team_size)).min(steps);
        let sharing = (teams * f64::from(team_size) / self.chip.qpus() as f64).ceil();
        let fetching = if estimate.size > Self::CACHED_SIZE { UNCACHED_COST } else { 1.0 };
        let work = waiting * estimate.work * fetching * (1.0 + UNPAIRED_COST / f64::from(plan.tiling.batches));
        let busy = (sharing * work).max(work + waiting * estimate.latency);
        let queued = estimate.serial * sharing * QPUS_PER_SLICE as f64;
        (steps / teams).ceil() * busy.hypot(queued) + sharing * THREAD_SLOTS + estimate.size as f64 * COLD_FETCH_SLOTS
    }

    fn allocate(&self, plan: &mut Plan, lowered: &Lowered<V3d>) -> Result<(Code, u64), BuildError> {
        let Options { verify, register_limit, .. } = self.options;
        let compile = |threads| {
            let options = codegen::Options { version: self.chip.version, threads, verify, register_limit };
            codegen::compile(&lowered.mir, &options).map_err(BuildError::internal)
        };
        plan.threads = self.threads(plan, lowered);
        let mut code = compile(plan.threads)?;
        if plan.threads == Threads::Four && code.spills > 0 && register_limit.is_none() {
            (plan.threads, code) = (Threads::Two, compile(Threads::Two)?);
        }
        let sizes = code.blocks.iter().map(|block| (block.source, block.words, cost::of_spills(block.ram_spills)));
        let settled = fuel::settle(&lowered.mir, &lowered.ledgers, sizes, &cost::TARIFF, self.fuel());
        for uniform in &mut code.uniforms {
            if let Uniform::Parameter(number) = *uniform {
                *uniform = settled.amount(number).map_or(*uniform, Uniform::Const);
            }
        }
        Ok((code, settled.overdraft))
    }

    fn spills_to_ram(code: &Code) -> bool {
        code.spills > 0
    }
}
