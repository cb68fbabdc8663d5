//! Turns a kernel and its arguments into the memory image and entry points that the chip or the emulator runs.
//!
//! A launch runs in pieces. The host calls [`Launch::step`], runs what it returns, and calls it again until it is
//! done. Between pieces the QPUs are idle, so the host may give up at any time.

mod layout;
mod parameters;

use quadrille_ir::{NdRange, ParamKind};
use quadrille_lanes::abi::{ContextWord, FaultCode, FaultKind, POINTER_ORIGIN};
use quadrille_lanes::emit::LANES;
use quadrille_lanes::{Grouping, MAX_GROUP_SIZE, Tiling};
use quadrille_qpu_asm::INSTRUCTION_BYTES;

use super::kernel::{Cause, ChipData, Kernel, Origin};
use crate::vc4;
use layout::Layout;
pub(crate) use layout::Needs;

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

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// On a VideoCore IV.
    Run(Vec<vc4::Entry>),
    /// On V3D: the words for Linux's `SUBMIT_CSD`.
    Job([u32; 7]),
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
    pub(crate) kernel: &'a Kernel,
    /// In lanes rather than work-items, if the kernel's vectors are split over lanes.
    range: NdRange,
    pub(crate) args: &'a [Arg<'a>],
    pub(crate) team_size: u32,
    pub(crate) teams: u32,
    /// The steps of the teams' walk along each dimension.
    steps: [u32; 3],
    pub(crate) layout: Layout,
    /// The workspace's address, from the first step on.
    pub(crate) base: Option<u32>,
    /// A word that the chip keeps for each runner from one step to the next.
    pub(crate) notes: Vec<u32>,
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
        range.global = [0, 1, 2].map(|d| kernel.global_size[d].unwrap_or(range.global[d]));
        let asked = std::mem::take(&mut range.local);
        range.local = [0, 1, 2].map(|d| kernel.local_size[d].unwrap_or(asked[d]));
        if (0..3).any(|d| range.global[d] > MAX_SIZE || range.offset[d] > MAX_ITEMS_ALONG - range.global[d]) {
            return Err(LaunchError::GlobalSize);
        }
        let group_size = asked.into_iter().fold(1, u32::saturating_mul);
        if !(1..=MAX_GROUP_SIZE).contains(&group_size) {
            return Err(LaunchError::GroupSize);
        }

        let tiling = &kernel.tiling;
        let team_size = tiling.team_size(range.local);
        let steps = [0, 1, 2].map(|d| tiling.walk_steps(d, range.global[d], range.local[d]) as u32);
        let most_teams = match &kernel.data {
            ChipData::Vc4(data) => data.max_teams(team_size),
            ChipData::V3d(data) => data.plan.max_teams(team_size),
        };
        if most_teams == 0 {
            return Err(LaunchError::GroupSize);
        }
        let teams = steps.into_iter().fold(1, u32::saturating_mul).min(most_teams);
        let needs = match &kernel.data {
            ChipData::Vc4(data) => data.needs(kernel, teams * team_size),
            ChipData::V3d(data) => data.needs(kernel),
        };
        let layout = Layout::new(kernel, args, teams, team_size, needs)?;
        Ok(Self { kernel, range, args, team_size, teams, steps, layout, base: None, notes: Vec::new() })
    }

    /// Takes over from an equal launch that has made its first step, in the workspace at this address.
    pub fn started_at(self, workspace: u32) -> Self {
        Self { base: Some(workspace), ..self }
    }

    /// Whether it is sure to be done after one piece.
    pub fn is_one_piece(&self) -> bool {
        !self.kernel.yields
    }

    /// Whether a guard may fail it.
    pub fn may_fault(&self) -> bool {
        self.kernel.may_fault
    }

    /// The bus address of the code, and how often the runners go on to another step of their walk, all together.
    pub fn walk(&self) -> (u32, u64) {
        let steps = self.steps.into_iter().map(u64::from).fold(1, u64::saturating_mul);
        (self.address(self.layout.code), (steps - u64::from(self.teams)).saturating_mul(self.team_size.into()))
    }

    pub fn workspace_bytes(&self) -> u32 {
        self.layout.bytes
    }

    pub(crate) fn runners(&self) -> u32 {
        self.teams * self.team_size
    }

    /// The bus address of an offset in the workspace.
    pub(crate) fn address(&self, offset: u32) -> u32 {
        self.base.unwrap_or(0) + offset
    }

    /// The source of the instruction at a bus address.
    pub fn origin_at(&self, code_address: u32) -> Origin<'a> {
        let index = code_address.wrapping_sub(self.address(self.layout.code)) / INSTRUCTION_BYTES;
        self.kernel.origin(index as usize).unwrap_or(self.kernel.site(0, Cause::Barrier))
    }

    /// Prepares the next piece. The workspace must be the same each time.
    pub fn step(&mut self, workspace: &mut dyn Workspace) -> Result<Step, Fault> {
        let is_first = self.base.replace(workspace.address()).is_none();
        if !is_first && let Some(fault) = self.recorded_fault(workspace) {
            return Err(fault);
        }
        match &self.kernel.data {
            ChipData::Vc4(data) => Ok(data.step(self, workspace, is_first)),
            ChipData::V3d(data) => data.step(self, workspace, is_first),
        }
    }

    /// What a guard has caught so far, also in a piece that did not end.
    pub fn recorded_fault(&self, workspace: &mut dyn Workspace) -> Option<Fault> {
        let mut codes = (0..if self.kernel.may_fault { self.runners() } else { 0 })
            .filter_map(|runner| FaultCode::decode(read_word(workspace, self.layout.faults.of(runner))));
        let FaultCode(kind, site) = codes.next()?;
        let what = match kind {
            FaultKind::StrayStore => "an out-of-bounds store was dropped",
            FaultKind::DivergentBarrier => "only some work-items of a group reached the barrier",
            FaultKind::StrayLoad => STRAY_LOAD,
        };
        Some(Fault { what, place: self.kernel.site(site, Cause::Work).to_string() })
    }

    /// The workspace up to the end of the kernel's code. `own` gives a runner's context words that the chip defines.
    pub(crate) fn image(&self, own: impl Fn(u32) -> Vec<(ContextWord, u32)>) -> Vec<u8> {
        let layout = &self.layout;
        let mut image = vec![0; layout.code as usize];
        let mut put = |offset: u32, bytes: &[u8]| image[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        for runner in 0..self.runners() {
            let own = own(runner).into_iter().map(|(word, value)| (word.offset(), value));
            for (offset, word) in self.context(runner).into_iter().chain(own) {
                put(layout.contexts.of(runner) + offset, &word.to_le_bytes());
            }
        }
        put(layout.constants, &self.kernel.constants.placed_at(self.address(layout.constants)));
        for ((arg, kind), &offset) in self.args.iter().zip(&self.kernel.params).zip(&layout.args) {
            if let (Arg::Bytes(bytes), ParamKind::Aggregate { .. }) = (arg, kind) {
                put(offset, bytes);
            }
        }
        image.extend(self.kernel.code.iter().flat_map(|word| word.to_le_bytes()));
        image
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
        [0, 1, 2].map(|d| digits[d] * self.kernel.tiling.walk_stride(d))
    }

    /// The place along dimension 0 after a number of steps along a skewed walk.
    fn skewed(&self, steps: u32) -> u32 {
        let row = self.steps[0].max(1);
        (steps + steps / row) % row * self.kernel.tiling.walk_unit(0)
    }

    /// The words of a runner's context that are the same on any chip, with their offsets.
    fn context(&self, runner: u32) -> Vec<(u32, u32)> {
        let (layout, tiling) = (&self.layout, &self.kernel.tiling);
        let (team, member) = (runner / self.team_size, runner % self.team_size);
        let private = self.address(layout.private.of(runner));
        let mut words = vec![
            (ContextWord::FaultAddress, self.address(layout.faults.of(runner))),
            (ContextWord::LocalBase, self.address(layout.local.of(team)).wrapping_sub(POINTER_ORIGIN)),
            (ContextWord::PrivateBase, private.wrapping_sub(POINTER_ORIGIN * LANES)),
            (ContextWord::Arena, self.address(layout.arenas.of(team))),
            (ContextWord::FirstSkewed, self.skewed(team)),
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

pub(crate) fn read_word(workspace: &mut dyn Workspace, offset: u32) -> u32 {
    let mut bytes = [0; 4];
    workspace.read(offset, &mut bytes);
    u32::from_le_bytes(bytes)
}
