//! Chooses a kernel's plan by lowering it in several ways.
//!
//! More batches in flight hide latency and share loads, for as long as they fit in the registers and the instruction
//! cache. A kernel that does not fit with one batch keeps its invariants in its loops.

use std::cell::Cell;

use quadrille_ir::{Op, SUB_GROUP_SIZE, opt};
use quadrille_lanes::emit::Hoisting;
use quadrille_lanes::{
    Analysed, Chip, Findings, Grouping, LEAST_UNCHECKED, Lowered, MAX_GROUP_SIZE, Policy, Tiling, lower,
};
use quadrille_regalloc::Pressure;

use super::Options;
use super::estimate::Estimate;
use crate::pipeline::BuildError;

const BATCHES: [u32; 5] = [1, 2, 4, 8, 16];
/// More batches than this pay only where they give a QPU a whole group.
const MAX_FREE_BATCHES: u32 = 8;
/// A whole group goes to one QPU only if its batches together have at most this much code before folding.
const MAX_GROWN_SIZE: usize = 8000;
/// What each doubling of the batches must gain to be worth its time to compile.
const DOUBLING_COST: f64 = 0.05;
/// What each doubling of the batches adds to a loop that waits for its slowest work-item.
const DIVERGENCE_COST: f64 = 0.12;
/// A loop or a run of code may use this part of the fuel without a check.
const UNCHECKED_SHARE: u32 = 8;
/// What the finished code adds to its estimate in fuel, and what each register file's worth of spilled values does.
const UNFORESEEN_FUEL: f64 = 0.25;
const SPILL_FUEL: f64 = 0.6;
/// The pressure, in halves of the register file, from which less hoisting is not tried: with all invariants hoisted, and
/// without those of the outermost loop, which has most.
const HOPELESS_HALVES: [u32; 2] = [6, 3];
/// Work-items in a row of up to this many are on the QPUs at the same time, even if tiles ignore their groups.
const MAX_RESIDENT_ROW: u32 = 64;

/// A chip's part in the search.
pub trait Planner {
    type Plan: Chip;
    type Code;

    /// Machine IR of this size fills the instruction cache, once operations are paired.
    const CACHED_SIZE: usize;
    /// The teams of a launch that shares loads along both dimensions stand in one of these numbers of rows.
    const ABREAST: &[u32] = &[3];
    /// What a tile adds to its time if it has lanes past the end of the launch.
    const EDGE_COST: f64 = 0.0;

    /// How many values can be live at once without spilling.
    fn unspilled_values(&self) -> u32;
    fn max_team_size(&self) -> u32;
    /// The fuel of a piece.
    fn fuel(&self) -> u32;
    fn plan(&self, tiling: Tiling, team_size: u32, checks_barriers: bool, spills: bool) -> Self::Plan;
    /// It is exact only if it is above `room`.
    fn pressure(lowered: &Lowered<IsaOf<Self>>, room: u32) -> Pressure;
    fn estimate(&self, lowered: &Lowered<IsaOf<Self>>) -> Estimate;
    /// The time for which the busiest QPU works on a launch of so many tiles or groups, if a tile takes `waiting` times
    /// its estimate.
    fn time(&self, plan: &Self::Plan, team_size: u32, steps: f64, estimate: &Estimate, waiting: f64) -> f64;
    /// Allocates registers and fills in the fuel. The plan may be settled further. Also returns the overdraft.
    fn allocate(&self, plan: &mut Self::Plan, lowered: &Lowered<IsaOf<Self>>) -> Result<(Self::Code, u64), BuildError>;
    fn spills_to_ram(code: &Self::Code) -> bool;
}

type IsaOf<P> = <<P as Planner>::Plan as Chip>::Isa;

pub struct Generated<P: Planner> {
    pub plan: P::Plan,
    pub lowered: Lowered<IsaOf<P>>,
    /// The most fuel that it uses without a check. If it never yields, that bounds the launch.
    pub overdraft: u64,
    pub code: P::Code,
}

struct Candidate<P: Planner> {
    plan: P::Plan,
    hoisting: Hoisting,
    spills: bool,
    lowered: Lowered<IsaOf<P>>,
    estimate: Estimate,
}

pub struct Search<'a, P> {
    planner: P,
    source: &'a Analysed,
    options: &'a Options,
    checks_loads: bool,
    cooperates: bool,
    /// The last tiling whose barriers turned out to need checks.
    checked: Cell<Option<Tiling>>,
    /// How many times its estimate the finished code is taken to cost in fuel.
    inflation: Cell<u64>,
}

impl<'a, P: Planner> Search<'a, P> {
    pub fn new(planner: P, source: &'a Analysed, options: &'a Options, checks_loads: bool) -> Self {
        let is_short_row = matches!(source.facts.local_size, [Some(..=MAX_RESIDENT_ROW), Some(1), Some(1)]);
        let mut cooperates = source.local_bytes() != Some(0) || source.waits.has_any && !is_short_row;
        // Any batch along such rows is a sub-group.
        let has_whole_rows = source.facts.local_size[0].is_some_and(|size| size % SUB_GROUP_SIZE == 0);
        source.for_each_inst(|_, _, inst| {
            cooperates |= opt::uses_group(inst) && !(has_whole_rows && matches!(inst.op, Op::SubGroup(_)));
        });
        Self { planner, source, options, checks_loads, cooperates, checked: Cell::new(None), inflation: Cell::new(1) }
    }

    /// The best code that fits in the registers, or else the least known pressure.
    pub fn without_spills(&self, lanes: u32) -> Result<Result<Generated<P>, u32>, BuildError> {
        match self.fitted(self.candidate(self.simplest(lanes), Hoisting::All, false)?)? {
            Ok(first) => self.best(first).map(Ok),
            Err(pressure) => Ok(Err(pressure)),
        }
    }

    /// `pressure` is what [`Self::without_spills`] found.
    pub fn with_spills(&self, lanes: u32, pressure: u32) -> Result<Generated<P>, BuildError> {
        let tilings = self.tilings(lanes);
        let mut best = self.candidate(tilings[0], Hoisting::None, true)?;
        // Then it is the chip's own code that needs the registers, and a smaller team runs that less often.
        if let Some(&next) = tilings.get(1).filter(|_| self.cooperates && best.lowered.findings.scratch_bytes > 0) {
            let other = self.candidate(next, Hoisting::None, true)?;
            best = std::cmp::min_by(best, other, |a, b| self.time(a).total_cmp(&self.time(b)));
        }
        // Spill code is not in the estimate. Lowering again takes a tenth as long as allocating again.
        let excess = f64::from(pressure) / f64::from(self.planner.unspilled_values()) - 1.0;
        self.allocate(best, SPILL_FUEL * excess.max(0.0))
    }

    pub fn simplest(&self, lanes: u32) -> Tiling {
        self.tilings(lanes)[0]
    }

    pub fn team_size(&self, tiling: &Tiling) -> u32 {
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
            let suits = |boxes: &Tiling| {
                wastes_nothing(boxes) && (!self.source.has_collectives || boxes.follows_linear_ids(facts.local_size))
            };
            let boxes: Vec<Tiling> = dimensions.map(|d| along(d, Grouping::Boxes)).filter(suits).collect();
            if self.team_size(&table) <= self.planner.max_team_size()
                && (tilings.is_empty() || table.known_team_size(facts).is_some())
            {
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

    fn policy(&self, hoisting: Hoisting) -> Policy {
        let unchecked = u64::from(self.planner.fuel() / UNCHECKED_SHARE) / self.inflation.get();
        Policy { hoisting, unchecked, shows_masks: false, checks_loads: self.checks_loads }
    }

    fn candidate(&self, tiling: Tiling, hoisting: Hoisting, spills: bool) -> Result<Candidate<P>, BuildError> {
        let policy = self.policy(hoisting);
        let mut plan = self.planner.plan(tiling, self.team_size(&tiling), self.checked.get() == Some(tiling), spills);
        let mut lowered = lower(self.source, &plan, policy)?;
        if lowered.findings.needs_barrier_checks && !plan.checks_barriers() {
            self.checked.set(Some(tiling));
            plan = self.planner.plan(tiling, self.team_size(&tiling), true, spills);
            lowered = lower(self.source, &plan, policy)?;
        }
        Ok(Candidate { estimate: self.planner.estimate(&lowered), plan, hoisting, spills, lowered })
    }

    /// The candidate with as much hoisting as the registers have room for, or else its least known pressure.
    fn fitted(&self, mut candidate: Candidate<P>) -> Result<Result<Candidate<P>, u32>, BuildError> {
        loop {
            let room = self.planner.unspilled_values();
            let Pressure { peak: pressure, without_invariants } = P::pressure(&candidate.lowered, room);
            if pressure <= room {
                return Ok(Ok(candidate));
            }
            let hopeless = room * HOPELESS_HALVES[usize::from(candidate.hoisting != Hoisting::All)] / 2;
            let Some(hoisting) = candidate.hoisting.less().filter(|_| pressure <= hopeless) else {
                return Ok(Err(pressure));
            };
            if without_invariants > room {
                return Ok(Err(without_invariants));
            }
            candidate = self.candidate(candidate.plan.tiling(), hoisting, false)?;
        }
    }

    /// How many tiles or groups the launch has.
    pub fn steps(&self, tiling: &Tiling) -> f64 {
        let along = |d| match tiling.known_walk_steps(d, &self.source.facts) {
            Some(steps) => steps as f64,
            None => 1024.0 / f64::from(tiling.walk_unit(d)),
        };
        (0..3).map(along).product()
    }

    /// The share of the tiles that stick out of the launch along a dimension.
    fn edge_share(&self, tiling: &Tiling, dimension: usize) -> f64 {
        let size = self.source.facts.global_size[dimension].filter(|_| tiling.grouping == Grouping::Free);
        let extent = u64::from(tiling.extent(dimension));
        size.filter(|size| size % extent != 0).map_or(0.0, |size| 1.0 / size.div_ceil(extent) as f64)
    }

    fn time(&self, Candidate { plan, lowered, estimate, .. }: &Candidate<P>) -> f64 {
        let (tiling, doublings) = (plan.tiling(), f64::from(plan.tiling().batches).log2());
        let waiting = 1.0 + if lowered.findings.has_divergent_loop { DIVERGENCE_COST * doublings } else { 0.0 };
        let edges = 1.0 + P::EDGE_COST * (0..3).map(|d| self.edge_share(&tiling, d)).sum::<f64>();
        let time = edges * self.planner.time(plan, self.team_size(&tiling), self.steps(&tiling), estimate, waiting);
        // Every QPU fetches its code once.
        (time + estimate.size as f64) * (1.0 + DOUBLING_COST * doublings)
    }

    /// The candidates that are worth their size, slowest first.
    fn ranked(&self, first: Candidate<P>) -> Result<Vec<Candidate<P>>, BuildError> {
        let tilings = self.tilings(first.plan.tiling().lanes);
        let (size, least_batches) = (first.estimate.size, first.plan.tiling().batches);
        // Along each dimension, the time to beat while more batches still pay.
        let mut bars = [Some(self.time(&first)); 3];
        let has_scratch = first.lowered.findings.scratch_bytes > 0;
        let mut candidates = vec![first];
        for &tiling in &tilings[1..] {
            // A QPU that has a whole group knows each lane's ids, and much of the code may fold away.
            let is_whole_group = self.cooperates && self.team_size(&tiling) == 1;
            let (grown, bar) = (size * (tiling.batches / least_batches) as usize, &mut bars[tiling.batch_dimension]);
            // A chip's scratch memory comes with long code that does not grow with the batches.
            if if is_whole_group || self.cooperates && has_scratch {
                grown > MAX_GROWN_SIZE
            } else {
                bar.is_none() || grown > 2 * P::CACHED_SIZE
            } {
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
    fn reordered(&self, candidate: Candidate<P>) -> Result<Candidate<P>, BuildError> {
        let (tiling, findings) = (candidate.plan.tiling(), &candidate.lowered.findings);
        let steps = [0, 1, 2].map(|d| tiling.known_walk_steps(d, &self.source.facts).unwrap_or(0));
        let teams = candidate.plan.max_teams(1);
        if self.cooperates || steps[0] < 2 || steps[1] < 2 || steps[2] != 1 {
            return Ok(candidate);
        }
        // Teams along a row share only what does not depend on the column. In a block they share both.
        let suits = |&rows: &u32| {
            teams.is_multiple_of(rows) && steps[0] >= u64::from(teams / rows) && steps[1] >= u64::from(4 * rows)
        };
        let shares = findings.shares_loads && (tiling.lane_dimension, tiling.batch_dimension) == (0, 1);
        let abreast =
            P::ABREAST.iter().copied().filter(suits).min_by_key(|&rows| steps[1].next_multiple_of(rows.into()));
        let is_uneven = findings.has_divergent_loop || P::EDGE_COST * self.edge_share(&tiling, 0) > 0.0;
        let tiling = if let Some(abreast) = abreast.filter(|_| shares) {
            Tiling { abreast, ..tiling }
        } else if is_uneven && (steps[0].is_multiple_of(2) || steps[0].is_multiple_of(3)) {
            Tiling { is_skewed: true, ..tiling }
        } else {
            return Ok(candidate);
        };
        self.candidate(tiling, candidate.hoisting, false)
    }

    /// Allocates the best candidate that fits in the registers, or failing that the first, which does.
    fn best(&self, first: Candidate<P>) -> Result<Generated<P>, BuildError> {
        let simplest = first.plan.tiling();
        let mut ranked = self.ranked(first)?;
        while let Some(candidate) = ranked.pop() {
            let (is_simplest, hoisting) = (candidate.plan.tiling() == simplest, candidate.hoisting);
            let Ok(candidate) = (if is_simplest { Ok(candidate) } else { self.fitted(candidate)? }) else {
                continue;
            };
            if candidate.hoisting != hoisting {
                let time = self.time(&candidate);
                ranked.insert(ranked.partition_point(|other| self.time(other) > time), candidate);
                continue;
            }
            let generated = self.allocate(self.reordered(candidate)?, 0.0)?;
            if is_simplest || !P::spills_to_ram(&generated.code) || self.options.register_limit.is_some() {
                return Ok(generated);
            }
        }
        Err(BuildError::internal("no plan for the kernel"))
    }

    /// Whether code may run for too long between checks. If so, later candidates get more of them.
    fn needs_checks(&self, findings: &Findings, overdraft: u64) -> bool {
        let fuel = self.planner.fuel();
        let allowed = if findings.yields { fuel / 2 } else { fuel };
        let needs = overdraft > allowed.into() && self.policy(Hoisting::None).unchecked > LEAST_UNCHECKED;
        if needs {
            self.inflation.update(|old| (2 * old).max(overdraft / findings.overdraft.max(1)));
        }
        needs
    }

    /// Spills are expected to add `spill_share` of the estimate to the fuel.
    fn allocate(&self, candidate: Candidate<P>, spill_share: f64) -> Result<Generated<P>, BuildError> {
        let Candidate { mut plan, mut lowered, hoisting, spills, .. } = candidate;
        let again = |plan: &P::Plan| self.allocate(self.candidate(plan.tiling(), hoisting, spills)?, spill_share);
        let expected = lowered.findings.overdraft as f64 * (1.0 + UNFORESEEN_FUEL + spill_share);
        if lowered.findings.yields && self.needs_checks(&lowered.findings, expected as u64) {
            return again(&plan);
        }
        // Only now, so that profiling does not change the plan.
        if self.options.shows_masks {
            lowered = lower(self.source, &plan, Policy { shows_masks: true, ..self.policy(hoisting) })?;
        }
        quadrille_dump::after("lanes", || &lowered.mir);
        let (code, overdraft) = self.planner.allocate(&mut plan, &lowered)?;
        if self.needs_checks(&lowered.findings, overdraft) {
            return again(&plan);
        }
        Ok(Generated { plan, lowered, overdraft, code })
    }
}
