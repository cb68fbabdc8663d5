//! What the functions of one program share while they are lowered.

use std::hash::Hash;

use cranelift_entity::PrimaryMap;
use quadrille_ir::{FuncId, Position};
use quadrille_mir::{self as mir, Operand};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Lowerer;
use super::calls::Signature;
use super::routines::Compiled;
use crate::abi::Parameter;
use crate::analysed::Analysed;
use crate::emit::{Emitter, Hoisting, Terms};
use crate::fuel::Ledger;
use crate::{Chip, Error, Isa};

#[derive(Clone, Copy)]
pub struct Policy {
    pub hoisting: Hoisting,
    /// The most fuel that a loop or a run of code may use, by estimate, without a check.
    pub unchecked: u64,
    pub shows_masks: bool,
    pub checks_loads: bool,
}

/// Where in the source an instruction comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site {
    pub position: Position,
    pub mask: u32,
    pub is_rounding: bool,
}

/// Numbers things in the order they first appear.
struct Numbering<T> {
    items: Vec<T>,
    numbers: FxHashMap<T, u32>,
}

impl<T: Copy + Eq + Hash> Numbering<T> {
    fn new() -> Self {
        Self { items: Vec::new(), numbers: FxHashMap::default() }
    }

    fn number(&mut self, item: T) -> u32 {
        *self.numbers.entry(item).or_insert_with(|| {
            self.items.push(item);
            self.items.len() as u32 - 1
        })
    }
}

/// What lowering found out about a program.
#[derive(Default)]
pub struct Findings {
    pub yields: bool,
    /// What each team needs for its arenas.
    pub arena_bytes: u32,
    /// What each runner needs after its private memory.
    pub scratch_bytes: u32,
    pub needs_barrier_checks: bool,
    pub reports_faults: bool,
    /// An estimate of the fuel that can be used after a check has passed.
    pub overdraft: u64,
    pub has_divergent_loop: bool,
    /// A loop loads something once for all batches.
    pub shares_loads: bool,
    /// The emulator might not see that a load is out of bounds, or not on which line.
    pub hides_loads: bool,
    /// An operation that should not have reached the back end.
    pub unsupported: Option<String>,
}

pub struct ProgramBuilder<'p, C: Chip> {
    pub source: &'p Analysed,
    pub plan: &'p C,
    pub policy: Policy,
    mir: mir::Program<<C::Isa as Isa>::Op>,
    ledgers: PrimaryMap<mir::FuncId, Ledger>,
    pub(super) terms: Terms,
    pub(super) routines: FxHashMap<C::Routine, Compiled>,
    pub(super) signatures: FxHashMap<FuncId, Signature>,
    pub findings: Findings,
    shown_masks: u32,
    parameters: Numbering<Parameter>,
    sites: Numbering<Site>,
}

pub struct Lowered<I: Isa> {
    pub mir: mir::Program<I::Op>,
    pub ledgers: PrimaryMap<mir::FuncId, Ledger>,
    pub parameters: Vec<Parameter>,
    /// What each origin stands for.
    pub sites: Vec<Site>,
    pub findings: Findings,
}

impl<C: Chip> ProgramBuilder<'_, C> {
    pub fn parameter(&mut self, parameter: Parameter) -> Operand {
        Operand::Parameter(self.parameters.number(parameter))
    }

    pub fn site(&mut self, position: Position, mask: u32) -> u32 {
        self.sites.number(Site { position, mask, is_rounding: false })
    }

    /// The same place, for instructions that only make float arithmetic follow IEEE 754.
    pub fn rounding_site(&mut self, site: u32) -> u32 {
        self.sites.number(Site { is_rounding: true, ..self.sites.items[site as usize] })
    }

    /// Also returns which of the function's inputs it takes.
    pub(super) fn add_function(
        &mut self,
        e: Emitter<C::Isa>,
        results: Vec<Operand>,
        keeps_fuel: bool,
    ) -> (mir::FuncId, Vec<bool>) {
        let (function, ledger, takes) = e.finish(results);
        self.ledgers.push(Ledger { keeps_fuel, ..ledger });
        (self.mir.functions.push(function), takes)
    }

    /// A number for a mask that is shown.
    pub fn new_mask(&mut self) -> u32 {
        self.shown_masks += 1;
        self.shown_masks
    }
}

pub fn lower<C: Chip>(source: &Analysed, plan: &C, policy: Policy) -> Result<Lowered<C::Isa>, Error> {
    let mut program = ProgramBuilder {
        source,
        plan,
        policy,
        mir: mir::Program::default(),
        ledgers: PrimaryMap::new(),
        terms: Terms {
            payments: Default::default(),
            team_size: plan.tiling().known_team_size(&source.facts).unwrap_or(plan.max_team_size()),
            checks_barriers: plan.checks_barriers(),
        },
        routines: FxHashMap::default(),
        signatures: FxHashMap::default(),
        findings: Findings::default(),
        shown_masks: 0,
        parameters: Numbering::new(),
        sites: Numbering::new(),
    };
    // Origin 0 is for code that belongs to no statement.
    program.site(source.module.functions[source.kernel].position, 0);
    Lowerer::new(&mut program, source.kernel).kernel();
    if let Some(operation) = program.findings.unsupported {
        return Err(Error::Unsupported(operation));
    }
    let ProgramBuilder { mir, ledgers, parameters, sites, mut findings, .. } = program;
    findings.needs_barrier_checks |= findings.yields && ledgers.values().any(Ledger::is_uneven);
    Ok(Lowered { mir, ledgers, parameters: parameters.items, sites: sites.items, findings })
}
