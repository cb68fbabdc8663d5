//! Chooses a kernel's plan by lowering it in several ways.
//!
//! More batches in flight hide latency and share loads, for as long as they fit in the registers and the instruction
//! cache. A kernel that does not fit with one batch keeps its invariants in its loops, and then tries 8 lanes, where
//! a register holds two spilled values.

use std::cell::Cell;

use quadrille_ir::analysis::{Base, Object};
use quadrille_ir::{ArgFact, Op, Space};
use quadrille_regalloc::{self as regalloc, Code, UNSPILLED_VALUES};

use super::Options;
use super::abi::ROW_BYTES;
use super::analysed::Analysed;
use super::emit::{Hoisting, LANES};
use super::estimate::{Estimate, estimate};
use super::fuel;
use super::lower::{LEAST_UNCHECKED, Lowered, Policy, lower};
use super::plan::{Grouping, MAX_GROUP_SIZE, Plan, QPUS, Resident, Tiling};
use super::ungroup::{is_group_query, needs_group};
use crate::pipeline::BuildError;

const BATCHES: [u32; 5] = [1, 2, 4, 8, 16];
/// More batches than this pay only where they give a QPU a whole group.
const MAX_FREE_BATCHES: u32 = 8;
/// A whole group goes to one QPU only if its batches together have at most this much code before folding.
const MAX_GROWN_SIZE: usize = 8000;
/// About what the registers hold at two values each.
const MAX_HALVED_PRESSURE: u32 = 5 * UNSPILLED_VALUES / 2;
/// What each doubling of the batches must gain to be worth its time to compile.
const DOUBLING_COST: f64 = 0.05;
/// The teams of a launch that shares loads along both dimensions stand in this many rows.
const ABREAST: u32 = 3;
const STAGING_ROWS: [u32; 3] = [4, 2, 1];
/// The rows that resident buffers must leave for all else.
const WORKING_ROWS: u32 = 16;
/// Machine IR of this size fills the instruction cache, once operations are paired.
const CACHED_SIZE: usize = 600;
/// How much slower a loop runs that does not fit there.
const UNCACHED_COST: f64 = 1.8;
/// What each doubling of the batches adds to a loop that waits for its slowest work-item.
const DIVERGENCE_COST: f64 = 0.12;
/// A loop or a run of code may use this part of the fuel without a check.
const UNCHECKED_SHARE: u32 = 8;
/// Work-items in a row of up to this many are on the QPUs at the same time, even if tiles ignore their groups.
const MAX_RESIDENT_ROW: u32 = 64;

pub struct Generated {
    pub plan: Plan,
    pub lowered: Lowered,
    /// The most fuel that it uses without a check. If it never yields, that bounds the launch.
    pub overdraft: u64,
    pub code: Code,
}

struct Candidate {
    plan: Plan,
    hoisting: Hoisting,
    spills: bool,
    lowered: Lowered,
    estimate: Estimate,
}

struct Search<'a> {
    source: &'a Analysed,
    options: &'a Options,
    checks_loads: bool,
    cooperates: bool,
    residents: Vec<Resident>,
    /// The last tiling whose barriers turned out to need checks.
    checked: Cell<Option<Tiling>>,
    /// How many times its estimate the finished code is taken to cost in fuel.
    inflation: Cell<u64>,
}

pub fn generate(source: &Analysed, options: &Options, checks_loads: bool) -> Result<Generated, BuildError> {
    let is_short_row = matches!(source.facts.local_size, [Some(..=MAX_RESIDENT_ROW), Some(1), Some(1)]);
    let mut cooperates = source.local_bytes() != Some(0) || source.waits.has_any && !is_short_row;
    source.for_each_inst(|_, _, inst| {
        cooperates |= needs_group(inst) || is_group_query(inst.op);
    });
    let search = Search {
        source,
        options,
        checks_loads,
        cooperates,
        residents: residents(source, options.quirks.vpm_rows()),
        checked: Cell::new(None),
        inflation: Cell::new(1),
    };
    let lanes = options.lanes.unwrap_or(LANES);
    let simplest = search.tilings(lanes)[0];
    let pressure = match search.fitted(search.candidate(simplest, Hoisting::All, false)?)? {
        Ok(first) => return search.best(first),
        Err(pressure) => pressure,
    };
    let whole = search.allocate(search.candidate(simplest, Hoisting::None, true)?)?;
    // Half the lanes pay only if that keeps the spills in registers, and the group does not need twice the batches.
    let halved = search.tilings(LANES / 2)[0];
    let may_pay = pressure <= MAX_HALVED_PRESSURE && halved.batches == simplest.batches;
    if options.lanes.is_some() || whole.code.spill_ram_bytes == 0 || !may_pay {
        return Ok(whole);
    }
    let halved = search.allocate(search.candidate(halved, Hoisting::None, true)?)?;
    Ok(if search.time_of(&halved) < search.time_of(&whole) { halved } else { whole })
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

impl Search<'_> {
    fn team_size(&self, tiling: &Tiling) -> u32 {
        tiling.known_team_size(&self.source.facts).unwrap_or(tiling.team_size([MAX_GROUP_SIZE, 1, 1]))
    }

    /// The first dimension that fills the lanes at least half as well as any other.
    fn lane_dimension(&self, lanes: u32) -> usize {
        let facts = &self.source.facts;
        let filled = [0, 1, 2].map(|d| {
            let size = if self.cooperates { facts.local_size[d].map(u64::from) } else { facts.global_size[d] };
            size.map_or(1.0, |size| size as f64 / size.max(1).next_multiple_of(lanes.into()) as f64)
        });
        (0..3).find(|&d| filled.iter().all(|&other| 2.0 * filled[d] >= other)).unwrap_or(0)
    }

    /// The possible tilings, by rising number of batches.
    fn tilings(&self, lanes: u32) -> Vec<Tiling> {
        let facts = &self.source.facts;
        let lane_dimension = self.lane_dimension(lanes);
        let across = (lane_dimension + 1..3).find(|&d| facts.global_size[d].is_some_and(|size| size > 1));
        // A launch of unknown size may be too small to fill large tiles.
        let most_batches = match (self.options.batches, facts.global_size[lane_dimension], facts.dimensions) {
            (None, None, None) => MAX_FREE_BATCHES / 4,
            (None, None, Some(_)) => MAX_FREE_BATCHES / 2,
            _ => MAX_FREE_BATCHES,
        };
        let mut tilings = Vec::new();
        for batches in BATCHES {
            let along = |batch_dimension, grouping| Tiling {
                grouping,
                lanes,
                batches,
                lane_dimension,
                batch_dimension,
                abreast: 1,
                is_skewed: false,
            };
            let dimensions = std::iter::once(lane_dimension).chain(across.filter(|_| batches > 1));
            if !self.cooperates {
                tilings.extend(dimensions.filter(|_| batches <= most_batches).map(|d| along(d, Grouping::Free)));
                continue;
            }
            let table = along(lane_dimension, Grouping::Table);
            let wastes_nothing = |boxes: &Tiling| boxes.known_team_size(facts) == Some(self.team_size(&table));
            let boxes: Vec<Tiling> = dimensions.map(|d| along(d, Grouping::Boxes)).filter(wastes_nothing).collect();
            if self.team_size(&table) <= QPUS && (tilings.is_empty() || table.known_team_size(facts).is_some()) {
                tilings.extend(if boxes.is_empty() { vec![table] } else { boxes });
            }
            if self.team_size(&table) == 1
                && self.options.batches.is_none_or(|wanted| wanted <= batches || wanted > MAX_FREE_BATCHES)
            {
                break;
            }
        }
        if let Some(wanted) = self.options.batches {
            let nearest = tilings.iter().map(|tiling| tiling.batches).min_by_key(|batches| batches.abs_diff(wanted));
            tilings.retain(|tiling| Some(tiling.batches) == nearest);
        }
        tilings
    }

    /// Divides the VPM. Memory that fits goes there; then come teams, and then rows for staging or for spills.
    fn plan(&self, tiling: Tiling, checks_barriers: bool, spills: bool) -> Plan {
        let team_size = self.team_size(&tiling);
        let mut plan = Plan {
            tiling,
            staging_rows: 1,
            spill_rows: 1,
            local_rows: 0,
            residents: Vec::new(),
            checks_barriers,
            quirks: self.options.quirks,
        };
        if tiling.lanes == LANES {
            plan.local_rows = self.source.local_bytes().map_or(0, |bytes| bytes.div_ceil(ROW_BYTES));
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
        if !spills {
            let rows = STAGING_ROWS.into_iter().find(|&staging_rows| holds(&Plan { staging_rows, ..plan.clone() }));
            plan.staging_rows = rows.unwrap_or(1);
        }
        while holds(&Plan { spill_rows: plan.spill_rows + 1, ..plan.clone() }) {
            plan.spill_rows += 1;
        }
        plan
    }

    fn policy(&self, hoisting: Hoisting) -> Policy {
        let unchecked = u64::from(self.options.fuel / UNCHECKED_SHARE) / self.inflation.get();
        Policy { hoisting, unchecked, shows_masks: false, checks_loads: self.checks_loads }
    }

    fn candidate(&self, tiling: Tiling, hoisting: Hoisting, spills: bool) -> Result<Candidate, BuildError> {
        let policy = self.policy(hoisting);
        let mut plan = self.plan(tiling, self.checked.get() == Some(tiling), spills);
        let mut lowered = lower(self.source, &plan, policy)?;
        if lowered.findings.needs_barrier_checks && !plan.checks_barriers {
            self.checked.set(Some(tiling));
            plan = self.plan(tiling, true, spills);
            lowered = lower(self.source, &plan, policy)?;
        }
        Ok(Candidate { estimate: estimate(&lowered.mir), plan, hoisting, spills, lowered })
    }

    /// The candidate with as much hoisting as the registers have room for, or else its least known pressure.
    fn fitted(&self, mut candidate: Candidate) -> Result<Result<Candidate, u32>, BuildError> {
        loop {
            let pressure = regalloc::max_pressure(&candidate.lowered.mir);
            if pressure <= UNSPILLED_VALUES {
                return Ok(Ok(candidate));
            }
            // The outermost loop has most of the invariants.
            let hopeless =
                if candidate.hoisting == Hoisting::All { 3 * UNSPILLED_VALUES } else { 3 * UNSPILLED_VALUES / 2 };
            let Some(hoisting) = candidate.hoisting.less().filter(|_| pressure <= hopeless) else {
                return Ok(Err(pressure));
            };
            candidate = self.candidate(candidate.plan.tiling, hoisting, false)?;
        }
    }

    /// How many tiles or groups the busiest team runs.
    fn rounds(&self, plan: &Plan) -> f64 {
        let (tiling, facts) = (&plan.tiling, &self.source.facts);
        let teams = f64::from(plan.max_teams(self.team_size(tiling)));
        let steps = (0..3).map(|d| match tiling.known_walk_steps(d, facts) {
            Some(steps) => steps as f64,
            None => 1024.0 / f64::from(tiling.walk_unit(d)),
        });
        (steps.product::<f64>() / teams).ceil()
    }

    fn time(&self, candidate: &Candidate) -> f64 {
        let Candidate { plan, lowered, estimate, .. } = candidate;
        let batches = f64::from(plan.tiling.batches);
        // One batch alone seldom keeps both ALUs busy.
        let stalls = (1.0 + 0.3 / batches) * if estimate.size > CACHED_SIZE { UNCACHED_COST } else { 1.0 };
        let waiting = 1.0 + if lowered.findings.has_divergent_loop { DIVERGENCE_COST * batches.log2() } else { 0.0 };
        let plan = Plan { spill_rows: 0, ..plan.clone() };
        let team_size = self.team_size(&plan.tiling);
        let own = waiting * (estimate.work * stalls + estimate.latency);
        let queued = estimate.serial * f64::from(plan.max_teams(team_size) * team_size);
        // Every QPU fetches its code once.
        (self.rounds(&plan) * own.hypot(queued) + estimate.size as f64) * (1.0 + DOUBLING_COST * batches.log2())
    }

    fn time_of(&self, generated: &Generated) -> f64 {
        self.rounds(&generated.plan) * generated.code.cost
    }

    /// The candidates that are worth their size, slowest first.
    fn ranked(&self, first: Candidate) -> Result<Vec<Candidate>, BuildError> {
        let tilings = self.tilings(first.plan.tiling.lanes);
        let (size, least_batches) = (first.estimate.size, first.plan.tiling.batches);
        // Along each dimension, the time to beat while more batches still pay.
        let mut bars = [Some(self.time(&first)); 3];
        let mut candidates = vec![first];
        for &tiling in &tilings[1..] {
            // A QPU that has a whole group knows each lane's ids, and much of the code may fold away.
            let is_whole_group = self.cooperates && self.team_size(&tiling) == 1;
            let (grown, bar) = (size * (tiling.batches / least_batches) as usize, &mut bars[tiling.batch_dimension]);
            if if is_whole_group { grown > MAX_GROWN_SIZE } else { bar.is_none() || grown > 2 * CACHED_SIZE } {
                continue;
            }
            let candidate = self.candidate(tiling, Hoisting::All, false)?;
            let time = self.time(&candidate);
            *bar = bar.filter(|&bar| time < bar).map(|_| time);
            candidates.push(candidate);
        }
        candidates.sort_by(|a, b| self.time(b).total_cmp(&self.time(a)));
        Ok(candidates)
    }

    /// Improves the order in which the teams take the tiles of a two-dimensional launch.
    fn reordered(&self, candidate: Candidate) -> Result<Candidate, BuildError> {
        let (tiling, findings) = (candidate.plan.tiling, &candidate.lowered.findings);
        let steps = [0, 1, 2].map(|d| tiling.known_walk_steps(d, &self.source.facts).unwrap_or(0));
        if self.cooperates || candidate.plan.max_teams(1) < QPUS || steps[0] < 2 || steps[1] < 2 || steps[2] != 1 {
            return Ok(candidate);
        }
        // Teams along a row share only what does not depend on the column. In a block they share both.
        let is_large = steps[0] >= u64::from(QPUS / ABREAST) && steps[1] >= u64::from(4 * ABREAST);
        let tiling = if is_large && findings.shares_loads && (tiling.lane_dimension, tiling.batch_dimension) == (0, 1) {
            Tiling { abreast: ABREAST, ..tiling }
        } else if findings.has_divergent_loop && (steps[0].is_multiple_of(2) || steps[0].is_multiple_of(3)) {
            Tiling { is_skewed: true, ..tiling }
        } else {
            return Ok(candidate);
        };
        self.candidate(tiling, candidate.hoisting, false)
    }

    /// Allocates the best candidate that fits in the registers, or failing that the first, which does.
    fn best(&self, first: Candidate) -> Result<Generated, BuildError> {
        let simplest = first.plan.tiling;
        let mut ranked = self.ranked(first)?;
        while let Some(candidate) = ranked.pop() {
            let (is_simplest, hoisting) = (candidate.plan.tiling == simplest, candidate.hoisting);
            let Ok(candidate) = (if is_simplest { Ok(candidate) } else { self.fitted(candidate)? }) else {
                continue;
            };
            if candidate.hoisting != hoisting {
                let time = self.time(&candidate);
                ranked.insert(ranked.partition_point(|other| self.time(other) > time), candidate);
                continue;
            }
            let generated = self.allocate(self.reordered(candidate)?)?;
            if is_simplest || generated.code.spill_ram_bytes == 0 || self.options.register_limit.is_some() {
                return Ok(generated);
            }
        }
        Err(BuildError::internal("no plan for the kernel"))
    }

    fn allocate(&self, candidate: Candidate) -> Result<Generated, BuildError> {
        let Candidate { mut plan, mut lowered, hoisting, spills, .. } = candidate;
        let Options { verify, register_limit, fuel, shows_masks, .. } = *self.options;
        let policy = self.policy(hoisting);
        // Only now, so that profiling does not change the plan.
        if shows_masks {
            lowered = lower(self.source, &plan, Policy { shows_masks, ..policy })?;
        }
        let options =
            regalloc::Options { verify, register_limit, spill_rows: plan.spill_rows as u8, quirks: plan.quirks };
        let mut code = regalloc::compile(&lowered.mir, &options).map_err(BuildError::internal)?;
        let overdraft = fuel::settle(&lowered.mir, &lowered.ledgers, &mut code, fuel.min(i32::MAX as u32));
        let allowed = if lowered.findings.yields { fuel / 2 } else { fuel };
        // Spills can make the code far dearer than it looked, and it then needs more checks.
        if overdraft > allowed.into() && policy.unchecked > LEAST_UNCHECKED {
            self.inflation.update(|old| (2 * old).max(overdraft / lowered.findings.overdraft.max(1)));
            return self.allocate(self.candidate(plan.tiling, hoisting, spills)?);
        }
        plan.spill_rows = code.spill_rows_used.into();
        Ok(Generated { plan, lowered, overdraft, code })
    }
}
