//! Turns a kernel and its arguments into the memory image and entry points that the chip or the emulator runs.
//!
//! A launch runs in pieces. The host calls [`Launch::step`], runs what it returns, and calls it again until it is
//! done. Between pieces the QPUs are idle, so the host may give up at any time.

mod layout;
mod parameters;
mod relay;
mod routines;

use quadrille_ir::{NdRange, ParamKind};
use quadrille_qpu_asm::INSTRUCTION_BYTES;

use super::abi::{ContextWord, FaultCode, FaultKind, POINTER_ORIGIN};
use super::emit::LANES;
use super::kernel::{Cause, Kernel, Origin};
use super::plan::{Grouping, MAX_GROUP_SIZE, Tiling};
use layout::Layout;
pub(super) use relay::Footprint;
pub use relay::{Leg, Relay};
use routines::{Routines, Start};

/// Ids are below this, and a dimension has at most `MAX_SIZE` of them.
const MAX_ITEMS_ALONG: u64 = 1 << 32;
const MAX_SIZE: u64 = 1 << 31;

/// The [`Fault::what`] of an out-of-bounds load.
pub const STRAY_LOAD: &str = "an out-of-bounds load gave an unspecified value";

#[derive(Clone, Copy, Debug)]
pub enum Arg<'a> {
    /// A scalar, a vector or a struct.
    Bytes(&'a [u8]),
    /// A bus address with 128 readable bytes on either side, or 0 for null.
    Buffer {
        address: u32,
        bytes: u32,
    },
    Local {
        bytes: u32,
    },
}

/// Device memory for code, constants and scratch space. What it holds beyond the image may reach the kernel as
/// uninitialised private or local memory.
pub trait Workspace {
    /// The bus address, a multiple of [`BUFFER_ALIGNMENT`](super::BUFFER_ALIGNMENT).
    fn address(&self) -> u32;
    fn read(&mut self, offset: u32, into: &mut [u8]);
    fn write(&mut self, offset: u32, bytes: &[u8]);
}

/// The bus addresses at which one QPU starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub code: u32,
    pub uniforms: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Run(Vec<Entry>),
    Done,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LaunchError {
    #[error("the arguments do not match the kernel's parameters")]
    Arguments,
    #[error("a launch may have {MAX_SIZE} work-items along a dimension, with ids below {MAX_ITEMS_ALONG}")]
    GlobalSize,
    #[error("a work-group may have {MAX_GROUP_SIZE} work-items")]
    GroupSize,
    #[error("the launch needs {0} bytes of private, local and spill memory, which is more than the chip can address")]
    Memory(u64),
}

/// Something that the kernel must not do, which the generated code caught.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {what}")]
pub struct Fault {
    pub what: &'static str,
    pub place: String,
}

pub struct Launch<'a> {
    kernel: &'a Kernel,
    /// In lanes rather than work-items, if the kernel's vectors are split over lanes.
    range: NdRange,
    args: &'a [Arg<'a>],
    team_size: u32,
    teams: u32,
    /// The steps of the teams' walk along each dimension.
    steps: [u32; 3],
    layout: Layout,
    /// The workspace's address, from the first step on.
    base: Option<u32>,
    /// For each QPU of the last piece, the address of its last four instructions.
    exits: Vec<u32>,
}

impl<'a> Launch<'a> {
    pub fn new(kernel: &'a Kernel, range: &NdRange, args: &'a [Arg<'a>]) -> Result<Self, LaunchError> {
        let matches = |(kind, arg): (&ParamKind, &Arg)| match arg {
            Arg::Bytes(_) => matches!(kind, ParamKind::Value | ParamKind::Aggregate { .. }),
            Arg::Buffer { .. } => matches!(kind, ParamKind::Buffer | ParamKind::PrintfBuffer),
            Arg::Local { .. } => matches!(kind, ParamKind::Local { .. }),
        };
        if args.len() != kernel.params.len() || !kernel.params.iter().zip(args).all(matches) {
            return Err(LaunchError::Arguments);
        }
        let mut range = *range;
        range.global[0] = range.global[0].saturating_mul(kernel.split.into());
        range.offset[0] = range.offset[0].saturating_mul(kernel.split.into());
        if (0..3).any(|d| range.global[d] > MAX_SIZE || range.offset[d] > MAX_ITEMS_ALONG - range.global[d]) {
            return Err(LaunchError::GlobalSize);
        }
        let group_size = range.local.into_iter().fold(1, u32::saturating_mul);
        if !(1..=MAX_GROUP_SIZE).contains(&group_size) {
            return Err(LaunchError::GroupSize);
        }

        let (plan, tiling) = (&kernel.plan, &kernel.plan.tiling);
        let team_size = tiling.team_size(range.local);
        let steps = [0, 1, 2].map(|d| tiling.walk_steps(d, range.global[d], range.local[d]) as u32);
        let teams = match plan.max_teams(team_size) {
            0 => return Err(LaunchError::GroupSize),
            most => steps.into_iter().fold(1, u32::saturating_mul).min(most),
        };
        let layout = Layout::new(kernel, args, teams, team_size)?;
        Ok(Self { kernel, range, args, team_size, teams, steps, layout, base: None, exits: Vec::new() })
    }

    /// Takes over from an equal launch that has made its first step, in the workspace at this address.
    pub fn started_at(self, workspace: u32) -> Self {
        Self { base: Some(workspace), ..self }
    }

    pub fn workspace_bytes(&self) -> u32 {
        self.layout.bytes
    }

    fn qpus(&self) -> u32 {
        self.teams * self.team_size
    }

    /// The bus address of an offset in the workspace.
    fn address(&self, offset: u32) -> u32 {
        self.base.unwrap_or(0) + offset
    }

    /// The source of the instruction at a bus address.
    pub fn origin_at(&self, code_address: u32) -> Origin<'a> {
        let index = code_address.wrapping_sub(self.address(self.layout.code)) / INSTRUCTION_BYTES;
        self.kernel.origin(index as usize).unwrap_or(self.kernel.site(0, Cause::Barrier))
    }

    /// Prepares the next piece. The workspace must be the same each time.
    pub fn step(&mut self, workspace: &mut dyn Workspace) -> Result<Step, Fault> {
        let starts = match self.base.replace(workspace.address()) {
            None => vec![Start::Fresh; self.qpus() as usize],
            Some(_) => {
                self.check_faults(workspace)?;
                (0..self.qpus()).map(|qpu| self.resumption(workspace, qpu)).collect()
            }
        };
        if starts.iter().all(|&start| start == Start::Finished) {
            return Ok(Step::Done);
        }
        let routines = Routines::new(self, &starts);
        self.exits = routines.each.iter().map(|own| own.exit).collect();
        workspace.write(0, &self.image(&routines, &starts));
        if self.kernel.yields {
            (0..self.qpus()).for_each(|qpu| workspace.write(self.layout.saved.of(qpu), &[0; 4]));
        }
        let entry = |(qpu, &code)| Entry { code, uniforms: self.address(self.layout.uniforms.of(qpu)) };
        Ok(Step::Run((0..).zip(&routines.entries).map(entry).collect()))
    }

    fn check_faults(&self, workspace: &mut dyn Workspace) -> Result<(), Fault> {
        let mut codes =
            (0..self.qpus()).filter_map(|qpu| FaultCode::decode(read_word(workspace, self.layout.faults.of(qpu))));
        let Some(FaultCode(kind, site)) = codes.next() else { return Ok(()) };
        let what = match kind {
            FaultKind::StrayStore => "an out-of-bounds store was dropped",
            FaultKind::DivergentBarrier => "only some work-items of a group reached the barrier",
            FaultKind::StrayLoad => STRAY_LOAD,
        };
        Err(Fault { what, place: self.kernel.site(site, Cause::Work).to_string() })
    }

    /// A QPU that yields saves its return address first.
    fn resumption(&self, workspace: &mut dyn Workspace, qpu: u32) -> Start {
        match if self.kernel.yields { read_word(workspace, self.layout.saved.of(qpu)) } else { 0 } {
            0 => Start::Finished,
            link => Start::Resume(link),
        }
    }

    /// The workspace up to the end of the code.
    fn image(&self, routines: &Routines, starts: &[Start]) -> Vec<u8> {
        let layout = &self.layout;
        let mut image = vec![0; layout.code as usize];
        let mut put = |offset: u32, bytes: &[u8]| image[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        for (qpu, &start) in (0..).zip(starts) {
            for (index, word) in (0..).zip(routines::uniforms(self, routines, qpu, start)) {
                put(layout.uniforms.of(qpu) + 4 * index, &word.to_le_bytes());
            }
            for (offset, word) in self.context(routines, qpu) {
                put(layout.contexts.of(qpu) + offset, &word.to_le_bytes());
            }
        }
        put(layout.constants, &self.kernel.constants.placed_at(self.address(layout.constants)));
        for ((arg, kind), &offset) in self.args.iter().zip(&self.kernel.params).zip(&layout.args) {
            if let (Arg::Bytes(bytes), ParamKind::Aggregate { .. }) = (arg, kind) {
                put(offset, bytes);
            }
        }
        image.extend(self.kernel.code.iter().chain(&routines.code).flat_map(|word| word.to_le_bytes()));
        for &(index, parameter) in &self.kernel.patches {
            let at = (layout.code + index * INSTRUCTION_BYTES) as usize;
            image[at..at + 4].copy_from_slice(&self.parameter(parameter).to_le_bytes());
        }
        image
    }

    fn staging_row(&self, qpu: u32) -> u32 {
        qpu * self.kernel.plan.staging_rows
    }

    fn spill_row(&self, qpu: u32) -> u32 {
        self.staging_row(self.qpus()) + qpu * self.kernel.plan.spill_rows
    }

    fn team_row(&self, team: u32) -> u32 {
        self.spill_row(self.qpus()) + team * self.kernel.plan.team_rows()
    }

    /// The digits of a number of steps along the teams' walk, in its units. The slowest digit has no bound.
    fn walk_digits(&self, steps: u32) -> [u32; 3] {
        let mut bases = self.steps;
        let digits = match bases.iter().rposition(|&base| base > 1) {
            Some(last) => {
                bases[last] = u32::MAX;
                digits(steps, bases)
            }
            // The code may watch only some dimensions, and must pass the one tile in those.
            None => [steps; 3],
        };
        [0, 1, 2].map(|d| digits[d] * self.kernel.plan.tiling.walk_stride(d))
    }

    /// The place along dimension 0 after a number of steps along a skewed walk.
    fn skewed(&self, steps: u32) -> u32 {
        let row = self.steps[0].max(1);
        (steps + steps / row) % row * self.kernel.plan.tiling.walk_unit(0)
    }

    /// The words of a QPU's context, with their offsets.
    fn context(&self, routines: &Routines, qpu: u32) -> Vec<(u32, u32)> {
        let (layout, plan, tiling) = (&self.layout, &self.kernel.plan, &self.kernel.plan.tiling);
        let (team, member) = (qpu / self.team_size, qpu % self.team_size);
        let local_base = match plan.local_rows {
            0 => self.address(layout.local.of(team)).wrapping_sub(POINTER_ORIGIN),
            _ => self.team_row(team),
        };
        let own = &routines.each[qpu as usize];
        let mut words = vec![
            (ContextWord::StagingRow, self.staging_row(qpu)),
            (ContextWord::BarrierRoutine, own.barrier),
            (ContextWord::YieldRoutine, own.suspend),
            (ContextWord::FinishRoutine, own.finish),
            (ContextWord::FaultAddress, self.address(layout.faults.of(qpu))),
            (ContextWord::LocalBase, local_base),
            (ContextWord::PrivateBase, self.address(layout.private.of(qpu)).wrapping_sub(POINTER_ORIGIN * LANES)),
            (ContextWord::FirstSkewed, self.skewed(team)),
            (ContextWord::ControlRow, self.team_row(team) + plan.local_rows),
        ];
        let boxes = digits(member, [0, 1, 2].map(|d| self.range.local[d].div_ceil(tiling.extent(d))));
        let mut first_tile = self.walk_digits(team / tiling.abreast);
        first_tile[1] += team % tiling.abreast * tiling.walk_unit(1);
        for (d, first) in first_tile.into_iter().enumerate() {
            words.extend([(ContextWord::FirstTile(d), first), (ContextWord::Member(d), boxes[d] * tiling.extent(d))]);
        }
        let mut words: Vec<(u32, u32)> = words.into_iter().map(|(word, value)| (word.offset(), value)).collect();
        if tiling.grouping == Grouping::Table {
            for (batch, lane) in (0..tiling.batches).flat_map(|batch| (0..LANES).map(move |lane| (batch, lane))) {
                let item = (member * tiling.batches + batch) * tiling.lanes + lane % tiling.lanes;
                let entry = Tiling::table_entry(item, self.range.local);
                words.push((ContextWord::LocalIds(batch).offset() + 4 * lane, entry));
            }
        }
        words
    }
}

/// A number in mixed radix, fastest digit first.
fn digits(number: u32, [x, y, z]: [u32; 3]) -> [u32; 3] {
    [number % x, number / x % y, number / x / y % z]
}

fn read_word(workspace: &mut dyn Workspace, offset: u32) -> u32 {
    let mut bytes = [0; 4];
    workspace.read(offset, &mut bytes);
    u32::from_le_bytes(bytes)
}
