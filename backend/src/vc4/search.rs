//! The chip's part in choosing a kernel's plan. A kernel that must spill also tries 8 lanes, where a register holds
//! two spilled values.

use quadrille_codegen_vc4::{self as regalloc, Code, Pressure, UNSPILLED_VALUES};
use quadrille_ir::analysis::{Base, Object};
use quadrille_ir::{ArgFact, Op, Space};
use quadrille_lanes::abi::ROW_BYTES;
use quadrille_lanes::emit::LANES;
use quadrille_lanes::{Analysed, Lowered, Tiling, fuel};
use serde::{Deserialize, Serialize};

use super::chip::Vc4;
use super::cost::{self, Level};
use super::estimate::estimate;
use super::launch::Footprint;
use super::plan::{Plan, QPUS, Resident};
use crate::pipeline::BuildError;
use crate::qpu::estimate::Estimate;
use crate::qpu::kernel::{ChipData, Machine};
use crate::qpu::search::{self, Generated, Search};
use crate::qpu::{Kernel, Options};

/// About what the registers hold at two values each.
const MAX_HALVED_PRESSURE: u32 = 5 * UNSPILLED_VALUES / 2;
const STAGING_ROWS: [u32; 3] = [4, 2, 1];
/// The rows that resident buffers must leave for all else.
const WORKING_ROWS: u32 = 16;
/// How much slower a loop runs that does not fit there.
const UNCACHED_COST: f64 = 1.8;
/// One batch alone seldom keeps both ALUs busy, and loses this share.
const UNPAIRED_COST: f64 = 0.3;

/// What a launch needs of a kernel beside what it needs on any chip.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Data {
    pub(super) plan: Plan,
    /// Present if its launches can share a start.
    pub(super) footprint: Option<Footprint>,
}

impl Data {
    pub fn quirks(&self) -> quadrille_qpu_asm::Quirks {
        self.plan.quirks
    }
}

pub struct Planner {
    options: Options,
    local_bytes: Option<u32>,
    residents: Vec<Resident>,
    has_tallies: bool,
}

pub fn generate(source: Analysed, options: &Options, checks_loads: bool) -> Result<Kernel, BuildError> {
    let generated = best(&source, options, checks_loads)?;
    let footprint = Footprint::of(&source, &generated);
    let Generated { plan, lowered, code, .. } = generated;
    let machine = Machine {
        tiling: plan.tiling,
        words: code.words,
        origins: code.origins.iter().map(|&(site, cause)| (site, cause == regalloc::Cause::Spill)).collect(),
        parameters: code.parameters,
        spills: code.spills,
        spill_bytes: code.spill_ram_bytes,
        data: ChipData::Vc4(Data { plan, footprint }),
    };
    Ok(Kernel::new(source, lowered, machine))
}

fn best(source: &Analysed, options: &Options, checks_loads: bool) -> Result<Generated<Planner>, BuildError> {
    let residents = residents(source, options.quirks.vpm_rows());
    let planner = Planner {
        options: *options,
        local_bytes: source.local_bytes(),
        residents,
        has_tallies: super::memory::has_tallies(source),
    };
    let (search, lanes) = (Search::new(planner, source, options, checks_loads), options.lanes.unwrap_or(LANES));
    let pressure = match search.without_spills(lanes)? {
        Ok(generated) => return Ok(generated),
        Err(pressure) => pressure,
    };
    let whole = search.with_spills(lanes, pressure)?;
    // Half the lanes pay only if that keeps the spills in registers, and the group does not need twice the batches.
    let may_pay = pressure <= MAX_HALVED_PRESSURE && search.simplest(LANES / 2).batches == whole.plan.tiling.batches;
    if options.lanes.is_some() || whole.code.spill_ram_bytes == 0 || !may_pay {
        return Ok(whole);
    }
    let time = |plan: &Plan, cost| rounds(plan, search.team_size(&plan.tiling), search.steps(&plan.tiling)) * cost;
    let to_beat = time(&whole.plan, whole.code.cost);
    // At best, half the lanes spill nothing.
    let halved = Plan { tiling: search.simplest(LANES / 2), ..whole.plan.clone() };
    if time(&halved, whole.code.cost - whole.code.spill_cost) >= to_beat {
        return Ok(whole);
    }
    let halved = search.with_spills(LANES / 2, pressure)?;
    Ok(if time(&halved.plan, halved.code.cost) < to_beat { halved } else { whole })
}

/// How many of a launch's tiles or groups the busiest team runs.
fn rounds(plan: &Plan, team_size: u32, steps: f64) -> f64 {
    (steps / f64::from(plan.max_teams(team_size))).ceil()
}

/// The small buffers that atomics work on, if every access that can reach one reaches nothing else.
fn residents(source: &Analysed, vpm_rows: u32) -> Vec<Resident> {
    let (mut atomic, mut mixed, mut has_unknown) = (Vec::new(), Vec::new(), false);
    source.for_each_inst(|id, value, inst| {
        let is_access = matches!(inst.op, Op::Load { .. } | Op::Store { .. } | Op::Atomic(_));
        if is_access && matches!(source.space_of(id, value), Some(Space::Global | Space::Constant)) {
            match &source.accesses.get(id, value).base {
                Base::Unknown => has_unknown = true,
                Base::Objects(objects) if objects.len() > 1 => mixed.extend(objects.iter().copied()),
                Base::Objects(objects) => {
                    atomic.extend(objects.first().copied().filter(|_| matches!(inst.op, Op::Atomic(_))))
                }
            }
        }
    });
    let mut top = vpm_rows;
    let resident = |arg: u32| {
        let object = Object::Param(arg as _);
        let ArgFact::Memory { bytes: Some(bytes), distinct: true } = *source.facts.arg(arg as usize) else {
            return None;
        };
        let rows = u32::try_from(bytes.div_ceil(ROW_BYTES.into())).ok()?;
        let fits = bytes > 0 && bytes % 4 == 0 && rows <= top - WORKING_ROWS;
        (fits && !has_unknown && atomic.contains(&object) && !mixed.contains(&object)).then(|| {
            top -= rows;
            Resident { arg, bytes: bytes as u32, first_row: top }
        })
    };
    (0..source.params.len() as u32).filter_map(resident).collect()
}

impl search::Planner for Planner {
    type Plan = Plan;
    type Code = Code;

    const CACHED_SIZE: usize = 600;
    const ABREAST: &[u32] = &[3, 4];
    /// It stores run by run.
    const EDGE_COST: f64 = 3.0;

    fn unspilled_values(&self) -> u32 {
        UNSPILLED_VALUES
    }

    fn max_team_size(&self) -> u32 {
        QPUS
    }

    fn fuel(&self) -> u32 {
        self.options.fuel.min(i32::MAX as u32)
    }

    /// Divides the VPM. Memory that fits goes there; then come teams, and then rows for staging or for spills.
    fn plan(&self, tiling: Tiling, team_size: u32, checks_barriers: bool, spills: bool) -> Plan {
        let mut plan = Plan {
            tiling,
            staging_rows: 1,
            spill_rows: 1,
            local_rows: 0,
            residents: Vec::new(),
            has_tallies: self.has_tallies,
            checks_barriers,
            quirks: self.options.quirks,
        };
        if tiling.lanes == LANES {
            plan.local_rows = self.local_bytes.map_or(0, |bytes| bytes.div_ceil(ROW_BYTES));
            if plan.max_teams(team_size) == 0 {
                plan.local_rows = 0;
            }
            let teams = plan.max_teams(team_size);
            plan.residents.clone_from(&self.residents);
            if 2 * plan.max_teams(team_size) <= teams {
                plan.residents.clear();
            }
        }
        let teams = plan.max_teams(team_size);
        let holds = |plan: &Plan| plan.max_teams(team_size) == teams;
        // Counting in RAM holds the mutex for every DMA, so it needs long ones.
        if !spills || plan.has_tallies && plan.local_rows == 0 && plan.residents.is_empty() {
            let rows = STAGING_ROWS.into_iter().find(|&staging_rows| holds(&Plan { staging_rows, ..plan.clone() }));
            plan.staging_rows = rows.unwrap_or(1);
        }
        while holds(&Plan { spill_rows: plan.spill_rows + 1, ..plan.clone() }) {
            plan.spill_rows += 1;
        }
        plan
    }

    fn pressure(lowered: &Lowered<Vc4>, room: u32) -> Pressure {
        regalloc::pressure(&lowered.mir, room)
    }

    fn estimate(&self, lowered: &Lowered<Vc4>) -> Estimate {
        estimate(&lowered.mir)
    }

    fn time(&self, plan: &Plan, team_size: u32, steps: f64, estimate: &Estimate, waiting: f64) -> f64 {
        let fetching = if estimate.size > Self::CACHED_SIZE { UNCACHED_COST } else { 1.0 };
        let stalls = (1.0 + UNPAIRED_COST / f64::from(plan.tiling.batches)) * fetching;
        let plan = Plan { spill_rows: 0, ..plan.clone() };
        let own = waiting * (estimate.work * stalls + estimate.latency);
        let queued = estimate.serial * f64::from(plan.max_teams(team_size) * team_size);
        rounds(&plan, team_size, steps) * own.hypot(queued)
    }

    fn allocate(&self, plan: &mut Plan, lowered: &Lowered<Vc4>) -> Result<(Code, u64), BuildError> {
        let Options { verify, register_limit, .. } = self.options;
        let options =
            regalloc::Options { verify, register_limit, spill_rows: plan.spill_rows as u8, quirks: plan.quirks };
        let mut code = regalloc::compile(&lowered.mir, &options).map_err(BuildError::internal)?;
        let sizes = code.blocks.iter().map(|it| (it.source, it.words, cost::of_spills(it.spill_words, it.ram_spills)));
        let tariff = Level::of_code(code.words.len()).tariff();
        let settled = fuel::settle(&lowered.mir, &lowered.ledgers, sizes, &tariff, self.fuel());
        code.parameters.retain(|&(word, number)| {
            settled.amount(number).inspect(|&amount| code.words[word] |= u64::from(amount)).is_none()
        });
        plan.spill_rows = code.spill_rows_used.into();
        Ok((code, settled.overdraft))
    }

    fn spills_to_ram(code: &Code) -> bool {
        code.spill_ram_bytes > 0
    }
}
