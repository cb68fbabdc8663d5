//! A compiled kernel.

use quadrille_ir::{ParamKind, Position};
use quadrille_lanes::abi::Parameter;
use quadrille_lanes::{Analysed, Constants, Isa, Lowered, Site, Tiling};
use quadrille_qpu_asm::{self as asm, Quirks};
use serde::{Deserialize, Serialize};

use super::Gpu;
use crate::{v3d, vc4};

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
pub(crate) enum ChipData {
    Vc4(vc4::search::Data),
    V3d(v3d::search::Data),
}

/// A chip's finished code.
pub(crate) struct Machine {
    pub tiling: Tiling,
    pub words: Vec<u64>,
    /// Each word's site, and whether it is there for a spill.
    pub origins: Vec<(u32, bool)>,
    /// Where each machine IR parameter goes.
    pub parameters: Vec<(usize, u32)>,
    pub spills: u32,
    pub spill_bytes: u32,
    pub data: ChipData,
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
    pub(crate) params: Vec<ParamKind>,
    pub(crate) tiling: Tiling,
    /// How many lanes share each work-item's vectors.
    pub(crate) split: u32,
    /// The sizes that it runs with where they are known, which need not be those that it was launched with.
    pub(crate) global_size: [Option<u64>; 3],
    pub(crate) local_size: [Option<u32>; 3],
    /// For each team.
    pub(crate) arena_bytes: u32,
    pub(crate) scratch_bytes: u32,
    pub(crate) yields: bool,
    pub(crate) may_fault: bool,
    pub(crate) hides_loads: bool,
    /// For each runner.
    pub(crate) spill_bytes: u32,
    pub(crate) constants: Constants,
    /// What a launch fills in, by the index of the instruction or uniform.
    pub(crate) patches: Vec<(u32, Parameter)>,
    pub(crate) data: ChipData,
    /// The site and cause of each instruction.
    origins: Vec<(u32, Cause)>,
    sites: Vec<Site>,
    files: Vec<String>,
}

impl Kernel {
    pub(crate) fn new(source: Analysed, lowered: Lowered<impl Isa>, machine: Machine) -> Self {
        let patch = |(index, number): (usize, u32)| (index as u32, lowered.parameters[number as usize]);
        let origin = |(site, is_spill)| (site, if is_spill { Cause::Spill } else { Cause::Work });
        Self {
            name: source.module.functions[source.kernel].name.clone(),
            code: machine.words,
            spills: machine.spills,
            private_bytes: source.private_bytes,
            static_local_bytes: source.static_local_bytes,
            params: source.params,
            tiling: machine.tiling,
            split: source.split,
            global_size: source.facts.global_size,
            local_size: source.facts.local_size,
            arena_bytes: lowered.findings.arena_bytes,
            scratch_bytes: lowered.findings.scratch_bytes,
            yields: lowered.findings.yields,
            may_fault: lowered.findings.reports_faults,
            hides_loads: lowered.findings.hides_loads,
            spill_bytes: machine.spill_bytes,
            constants: source.constants,
            patches: machine.parameters.into_iter().map(patch).collect(),
            data: machine.data,
            origins: machine.origins.into_iter().map(origin).collect(),
            sites: lowered.sites,
            files: source.module.files.into_iter().map(|(_, name)| name).collect(),
        }
    }

    /// Work-items a batch, and batches in flight.
    pub fn lanes_and_batches(&self) -> (u32, u32) {
        (self.tiling.lanes, self.tiling.batches)
    }

    /// What it runs on.
    pub fn gpu(&self) -> Gpu {
        match &self.data {
            ChipData::Vc4(_) => Gpu::Vc4,
            ChipData::V3d(data) => Gpu::V3d(data.plan.chip),
        }
    }

    /// The assumptions that it does without.
    pub fn quirks(&self) -> Quirks {
        match &self.data {
            ChipData::Vc4(data) => data.quirks(),
            ChipData::V3d(_) => Quirks::empty(),
        }
    }

    pub(crate) fn site(&self, site: u32, cause: Cause) -> Origin<'_> {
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
        let is_patched = self.gpu() == Gpu::Vc4;
        let patches: rustc_hash::FxHashMap<u32, Parameter> =
            self.patches.iter().copied().filter(|_| is_patched).collect();
        let comment = &mut |index| {
            let origin = self.origin(index)?;
            let spill = if origin.cause == Cause::Spill { ", spill" } else { "" };
            let patch = patches.get(&(index as u32)).map_or(String::new(), |parameter| format!(", {parameter:?}"));
            Some(format!("line {}{spill}{patch}", origin.line))
        };
        let (code, runner) = match &self.data {
            ChipData::Vc4(_) => (asm::disassemble_with(&self.code, comment), "a QPU".into()),
            ChipData::V3d(data) => {
                let code = asm::v3d::disassemble_with(&self.code, data.plan.chip.version, comment);
                (code + &data.list_uniforms(&self.patches), format!("in each of {} threads", data.plan.threads as u8))
            }
        };
        let (name, length, spills) = (self.name.escape_debug(), self.code.len(), self.spills);
        format!(
            "# kernel {name}: {length} instructions, {batches} x {lanes} work-items {runner}, {spills} spills\n{code}"
        )
    }
}
