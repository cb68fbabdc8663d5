//! The pieces of a launch: each QPU's uniforms, routines and entry point.

mod relay;
mod routines;

use std::ops::Deref;

use quadrille_lanes::abi::{ContextWord, ROW_BYTES};
use quadrille_qpu_asm::INSTRUCTION_BYTES;
use quadrille_qpu_asm::setup::VPM_ROWS;

use super::chip::{BARRIER_ROUTINE, FINISH_ROUTINE, STAGING_ROW, YIELD_ROUTINE};
use super::plan::Plan;
use super::search::Data;
use crate::qpu::launch::{Needs, read_word};
use crate::qpu::{Kernel, Launch, Step, Workspace};
pub(super) use relay::Footprint;
pub use relay::{Leg, Relay};
use routines::{Routines, Start};

/// The bus addresses at which one QPU starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub code: u32,
    pub uniforms: u32,
}

impl Data {
    pub fn max_teams(&self, team_size: u32) -> u32 {
        self.plan.max_teams(team_size)
    }

    pub fn needs(&self, kernel: &Kernel, qpus: u32) -> Needs {
        let words = kernel.code.len() + routines::max_words(kernel, &self.plan, qpus);
        let if_yields = |rows: u32| if kernel.yields { rows * ROW_BYTES } else { 0 };
        Needs {
            uniforms: ROW_BYTES,
            code: words as u64 * u64::from(INSTRUCTION_BYTES),
            has_local_window: self.plan.local_rows > 0,
            saved_each: if_yields(routines::SAVED_REGISTERS),
            saved_shared: if_yields(VPM_ROWS),
        }
    }

    /// Leaves in the launch's notes the address of each QPU's last four instructions.
    pub fn step(&self, launch: &mut Launch, workspace: &mut dyn Workspace, is_first: bool) -> Step {
        let planned = Planned { launch, plan: &self.plan };
        let start = |qpu| if is_first { Start::Fresh } else { planned.resumption(workspace, qpu) };
        let starts: Vec<Start> = (0..launch.runners()).map(start).collect();
        if starts.iter().all(|&start| start == Start::Finished) {
            return Step::Done;
        }
        let routines = Routines::new(&planned, &starts);
        workspace.write(0, &planned.image(&routines, &starts));
        if launch.kernel.yields {
            (0..launch.runners()).for_each(|qpu| workspace.write(launch.layout.saved.of(qpu), &[0; 4]));
        }
        launch.notes = routines.each.iter().map(|own| own.exit).collect();
        let entry = |(qpu, &code)| Entry { code, uniforms: launch.address(launch.layout.uniforms.of(qpu)) };
        Step::Run((0..).zip(&routines.entries).map(entry).collect())
    }
}

/// A launch with its division of the VPM.
struct Planned<'a> {
    launch: &'a Launch<'a>,
    plan: &'a Plan,
}

impl<'a> Deref for Planned<'a> {
    type Target = Launch<'a>;

    fn deref(&self) -> &Launch<'a> {
        self.launch
    }
}

impl Planned<'_> {
    /// A QPU that yields saves its return address first.
    fn resumption(&self, workspace: &mut dyn Workspace, qpu: u32) -> Start {
        match if self.kernel.yields { read_word(workspace, self.layout.saved.of(qpu)) } else { 0 } {
            0 => Start::Finished,
            link => Start::Resume(link),
        }
    }

    /// The workspace up to the end of the code.
    fn image(&self, routines: &Routines, starts: &[Start]) -> Vec<u8> {
        let mut image = self.launch.image(|qpu| self.context(routines, qpu));
        image.extend(routines.code.iter().flat_map(|word| word.to_le_bytes()));
        let mut put = |offset: u32, word: u32| image[offset as usize..][..4].copy_from_slice(&word.to_le_bytes());
        for (qpu, &start) in (0..).zip(starts) {
            for (index, word) in (0..).zip(routines::uniforms(self, routines, qpu, start)) {
                put(self.layout.uniforms.of(qpu) + 4 * index, word);
            }
        }
        for &(index, parameter) in &self.kernel.patches {
            put(self.layout.code + index * INSTRUCTION_BYTES, self.parameter(parameter));
        }
        image
    }

    fn staging_row(&self, qpu: u32) -> u32 {
        qpu * self.plan.staging_rows
    }

    fn spill_row(&self, qpu: u32) -> u32 {
        self.staging_row(self.runners()) + qpu * self.plan.spill_rows
    }

    fn team_row(&self, team: u32) -> u32 {
        self.spill_row(self.runners()) + team * self.plan.team_rows()
    }

    fn context(&self, routines: &Routines, qpu: u32) -> Vec<(ContextWord, u32)> {
        let (own, team_row) = (&routines.each[qpu as usize], self.team_row(qpu / self.team_size));
        let mut words = vec![
            (STAGING_ROW, self.staging_row(qpu)),
            (BARRIER_ROUTINE, own.barrier),
            (YIELD_ROUTINE, own.suspend),
            (FINISH_ROUTINE, own.finish),
            (ContextWord::Control, team_row + self.plan.local_rows),
        ];
        words.extend((self.plan.local_rows > 0).then_some((ContextWord::LocalBase, team_row)));
        words
    }
}
