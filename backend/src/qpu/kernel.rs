//! A compiled kernel.

use quadrille_ir::{ParamKind, Position};
use quadrille_qpu_asm::{Quirks, disassemble_with};
use quadrille_regalloc as regalloc;
use serde::{Deserialize, Serialize};

use super::abi::Parameter;
use super::analysed::{Analysed, Constants};
use super::launch::Footprint;
use super::plan::Plan;
use super::search::Generated;

/// Why an instruction is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Cause {
    Work,
    Spill,
    /// Waiting for other QPUs, at a barrier or at the start or end of a piece.
    Barrier,
    /// Making float arithmetic follow IEEE 754.
    Rounding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Site {
    pub position: Position,
    pub mask: u32,
    pub is_rounding: bool,
}

/// The source of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin<'a> {
    /// Empty, with line 0, if the kernel came without positions.
    pub file: &'a str,
    pub line: u32,
    pub column: u32,
    pub cause: Cause,
    /// With [`Options::shows_masks`](super::Options::shows_masks), the number of the mask that it runs under.
    pub mask: u32,
}

impl std::fmt::Display for Origin<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.line {
            0 => write!(out, "an unknown line"),
            _ => write!(out, "{}:{}:{}", self.file, self.line, self.column),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    pub name: String,
    /// Position independent, with the entry first.
    pub code: Vec<u64>,
    /// How many values are spilled.
    pub spills: u32,
    /// For each work-item.
    pub private_bytes: u32,
    /// Local memory other than arguments.
    pub static_local_bytes: u32,
    pub(super) params: Vec<ParamKind>,
    pub(super) plan: Plan,
    /// How many lanes share each work-item's vectors.
    pub(super) split: u32,
    pub(super) yields: bool,
    pub(super) hides_loads: bool,
    /// Present if its launches can share a start.
    pub(super) footprint: Option<Footprint>,
    pub(super) spill_ram_bytes: u32,
    pub(super) constants: Constants,
    /// The load-immediates that a launch fills in.
    pub(super) patches: Vec<(u32, Parameter)>,
    /// The site and cause of each instruction.
    origins: Vec<(u32, Cause)>,
    sites: Vec<Site>,
    files: Vec<String>,
}

impl Kernel {
    pub(super) fn new(source: Analysed, generated: Generated, split: u32) -> Self {
        let footprint = Footprint::of(&source, &generated);
        let Generated { plan, lowered, code, .. } = generated;
        let cause = |cause| if cause == regalloc::Cause::Spill { Cause::Spill } else { Cause::Work };
        Self {
            name: source.module.functions[source.kernel].name.clone(),
            spills: code.spills,
            private_bytes: source.private_bytes,
            static_local_bytes: source.static_local_bytes,
            params: source.params,
            plan,
            split,
            footprint,
            yields: lowered.findings.yields,
            hides_loads: lowered.findings.hides_loads,
            spill_ram_bytes: code.spill_ram_bytes,
            constants: source.constants,
            patches: code
                .parameters
                .iter()
                .map(|&(word, number)| (word as u32, lowered.parameters[number as usize]))
                .collect(),
            origins: code.origins.iter().map(|&(site, why)| (site, cause(why))).collect(),
            code: code.words,
            sites: lowered.sites,
            files: source.module.files.into_iter().map(|(_, name)| name).collect(),
        }
    }

    /// Work-items a batch, and batches in flight.
    pub fn lanes_and_batches(&self) -> (u32, u32) {
        (self.plan.tiling.lanes, self.plan.tiling.batches)
    }

    /// The assumptions that it does without.
    pub fn quirks(&self) -> Quirks {
        self.plan.quirks
    }

    pub(super) fn site(&self, site: u32, cause: Cause) -> Origin<'_> {
        let site = self.sites.get(site as usize).copied().unwrap_or(Site {
            position: Position::NONE,
            mask: 0,
            is_rounding: false,
        });
        let Site { position: Position { file, line, column }, mask, is_rounding } = site;
        let cause = if is_rounding && cause == Cause::Work { Cause::Rounding } else { cause };
        Origin { file: self.files.get(file.as_u32() as usize).map_or("", String::as_str), line, column, cause, mask }
    }

    /// The source of the instruction with this index.
    pub fn origin(&self, index: usize) -> Option<Origin<'_>> {
        self.origins.get(index).map(|&(site, cause)| self.site(site, cause))
    }

    /// Assembly text, with source lines and the words that a launch fills in as comments.
    pub fn listing(&self) -> String {
        let (lanes, batches) = self.lanes_and_batches();
        let patches: rustc_hash::FxHashMap<u32, Parameter> = self.patches.iter().copied().collect();
        let code = disassemble_with(&self.code, &mut |index| {
            let origin = self.origin(index)?;
            let spill = if origin.cause == Cause::Spill { ", spill" } else { "" };
            let patch = patches.get(&(index as u32)).map_or(String::new(), |parameter| format!(", {parameter:?}"));
            Some(format!("line {}{spill}{patch}", origin.line))
        });
        let name = self.name.escape_debug();
        format!(
            "# kernel {name}: {} instructions, {batches} x {lanes} work-items a QPU, {} spills\n{code}",
            self.code.len(),
            self.spills
        )
    }
}
