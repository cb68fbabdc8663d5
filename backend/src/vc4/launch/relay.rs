//! Runs several small launches in one start of the QPUs.
//!
//! Each launch is a *leg*, with the image that it would have alone. In all but the last, a QPU that would end jumps to
//! a few instructions here instead, and waits on its own semaphore for its next leg. The first QPU ends a leg only after all
//! the others have, and it then releases those of the next.
//!
//! Only the host can clear the caches, and stores go around them. So a leg may not load through them from a buffer
//! that an earlier one has written, if that or a still earlier one has loaded from it.

use std::ops::Range;

use quadrille_ir::analysis::Object;
use quadrille_ir::{Op, Space};
use quadrille_lanes::Analysed;
use quadrille_qpu_asm::{BRANCH_BASE, Branch, BranchCond, Dest, INSTRUCTION_BYTES, QPUS};
use serde::{Deserialize, Serialize};

use super::routines::{END_SEMAPHORE, Writer};
use super::{Entry, Planned};
use crate::qpu::kernel::ChipData;
use crate::qpu::search::Generated;
use crate::qpu::{Arg, BUFFER_ALIGNMENT, Launch, Workspace};
use crate::vc4::DEFAULT_FUEL;
use crate::vc4::search::Planner;

const MOST_LEGS: usize = 16;
/// A bound on what a leg's routines add to its kernel's time.
const HANDOVER_SLOTS: u64 = 50_000;
const HANDOVER_WORDS: usize = 16;

/// What a kernel does that matters to the other legs of a start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Footprint {
    /// A bound on its time.
    slots: u64,
    /// The arguments that it may load from.
    loaded: Vec<usize>,
    written: Vec<usize>,
}

impl Footprint {
    /// `None` unless the kernel ends in one piece, leaves the semaphores at 0, and keeps each access to a known buffer.
    pub fn of(source: &Analysed, Generated { plan, lowered, overdraft, .. }: &Generated<Planner>) -> Option<Self> {
        let (mut loaded, mut is_known) = (Vec::new(), true);
        source.for_each_inst(|id, value, inst| {
            let is_access = matches!(inst.op, Op::Load { .. } | Op::Store { .. } | Op::Atomic(_));
            if is_access && matches!(source.space_of(id, value), Some(Space::Global | Space::Constant)) {
                match (source.accesses.get(id, value).base.single(), inst.op) {
                    (None, _) => is_known = false,
                    (Some(Object::Param(arg)), Op::Load { .. } | Op::Atomic(_)) => loaded.push(arg),
                    _ => {}
                }
            }
        });
        loaded.sort_unstable();
        loaded.dedup();
        let written = (0..source.params.len()).filter(|&arg| source.accesses.is_written(Object::Param(arg))).collect();
        let (findings, slots) = (&lowered.findings, overdraft.saturating_add(HANDOVER_SLOTS));
        let suits =
            is_known && source.arena.is_none() && !findings.yields && !plan.checks_barriers && plan.quirks.is_empty();
        suits.then_some(Self { slots, loaded, written })
    }
}

/// A launch whose image has been written.
pub struct Leg {
    /// For each QPU.
    runners: Vec<Runner>,
    workspace: u32,
    slots: u64,
    loaded: Vec<Range<u32>>,
    written: Vec<Range<u32>>,
    /// Whether a guard may fail it.
    pub may_fault: bool,
}

struct Runner {
    entry: Entry,
    exit: u32,
    staging_row: u32,
}

impl Launch<'_> {
    /// After the first step, which gave `entries`.
    pub fn leg(&self, entries: &[Entry]) -> Option<Leg> {
        let ChipData::Vc4(data) = &self.kernel.data else { return None };
        let (footprint, planned) = (data.footprint.as_ref()?, Planned { launch: self, plan: &data.plan });
        // Idle lanes and fetching ahead stay within the padding, which for a sub-buffer is part of its parent.
        let ranges = |args: &[usize], margin: u32| {
            let range = |&arg: &usize| match self.args[arg] {
                Arg::Buffer { address: start @ 1.., bytes } => Some(start - margin..start + bytes + margin),
                _ => None,
            };
            args.iter().filter_map(range).collect()
        };
        let runner = |((qpu, &entry), &exit)| Runner { entry, exit, staging_row: planned.staging_row(qpu) };
        Some(Leg {
            runners: (0..).zip(entries).zip(&self.notes).map(runner).collect(),
            workspace: self.base?,
            slots: footprint.slots,
            loaded: ranges(&footprint.loaded, BUFFER_ALIGNMENT),
            written: ranges(&footprint.written, 0),
            may_fault: self.may_fault(),
        })
    }
}

#[derive(Default)]
pub struct Relay<'a> {
    legs: Vec<&'a Leg>,
    slots: u64,
    /// What the caches may have as it no longer is.
    stale: Vec<Range<u32>>,
}

fn overlap(a: &Range<u32>, b: &Range<u32>) -> bool {
    a.start < b.end && b.start < a.end
}

impl<'a> Relay<'a> {
    /// The size of the workspace that [`Relay::link`] needs.
    pub const BYTES: usize = (MOST_LEGS + 1) * (QPUS + 1) * HANDOVER_WORDS * INSTRUCTION_BYTES as usize;

    /// Returns whether the leg can follow those so far.
    pub fn add(&mut self, leg: &'a Leg) -> bool {
        let is_stale = leg.loaded.iter().any(|range| self.stale.iter().any(|stale| overlap(range, stale)));
        if is_stale || self.legs.len() == MOST_LEGS || self.slots + leg.slots > DEFAULT_FUEL.into() {
            return false;
        }
        self.legs.push(leg);
        self.slots += leg.slots;
        let cached = self.legs.iter().flat_map(|leg| &leg.loaded);
        self.stale.extend(leg.written.iter().filter(|range| cached.clone().any(|it| overlap(range, it))).cloned());
        true
    }

    /// Writes the hand-overs to `own`, and jumps to them into the workspaces of the legs. Returns where the QPUs start.
    pub fn link(&self, own: &mut dyn Workspace, workspaces: &mut [impl Workspace]) -> Vec<Entry> {
        let (mut code, base) = (Writer::default(), own.address());
        let here = |code: &Writer| base + code.here() as u32 * INSTRUCTION_BYTES;
        let qpus = self.legs.iter().map(|leg| leg.runners.len()).max().unwrap_or(0);
        let mut entries = Vec::new();
        for qpu in 0..qpus {
            let runs =
                self.legs.iter().enumerate().filter_map(|(index, leg)| Some((index, leg, leg.runners.get(qpu)?)));
            let mut is_finished = false;
            for (index, leg, runner) in runs {
                if entries.len() == qpu {
                    entries.push(if index == 0 { runner.entry } else { Entry { code: here(&code), ..runner.entry } });
                }
                if index > 0 {
                    match qpu {
                        0 => code.semaphores(false, 1..leg.runners.len() as u32),
                        _ => code.semaphores(true, [qpu as u32]),
                    }
                    code.set(Dest::UniformsAddress, runner.entry.uniforms);
                    code.branch(jump(here(&code), runner.entry.code));
                }
                is_finished = index + 1 == self.legs.len();
                if !is_finished {
                    let mut patch = Writer::default();
                    patch.branch(jump(runner.exit, here(&code)));
                    workspaces[index].write(runner.exit - leg.workspace, &bytes(&patch));
                    // The next leg gives this QPU's rows to others.
                    code.publish(runner.staging_row);
                    code.semaphores(false, (qpu > 0).then_some(END_SEMAPHORE));
                }
            }
            if !is_finished {
                code.end();
            }
        }
        own.write(0, &bytes(&code));
        entries
    }
}

fn jump(from: u32, to: u32) -> Branch {
    let offset = to.wrapping_sub(from).wrapping_sub(BRANCH_BASE) as i32;
    Branch { offset, ..Branch::relative(BranchCond::Always, 0, 0) }
}

fn bytes(code: &Writer) -> Vec<u8> {
    code.words.iter().flat_map(|word| word.to_le_bytes()).collect()
}
