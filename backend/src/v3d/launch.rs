//! The pieces of a launch. Each is one job, whose threads share one list of uniforms.

use quadrille_codegen_v3d::Addresses;
use quadrille_lanes::abi::ContextWord;
use quadrille_lanes::emit::LANES;
use quadrille_qpu_asm::INSTRUCTION_BYTES;
use quadrille_qpu_asm::v3d::Job;

use super::chip::{CONTROL, STARTS, STATUS, Status};
use super::plan::MAX_TEAM_SIZE;
use super::search::Data;
use crate::pipeline::little_endian;
use crate::qpu::launch::Needs;
use crate::qpu::{Fault, Kernel, Launch, Step, Workspace};

impl Data {
    pub fn needs(&self, kernel: &Kernel) -> Needs {
        let code = kernel.code.len() as u64 * u64::from(INSTRUCTION_BYTES) + 4 * self.uniforms.len() as u64;
        Needs { code, ..Needs::default() }
    }

    fn addresses(&self, launch: &Launch) -> Addresses {
        let code = launch.address(launch.layout.code);
        let uniforms = code + launch.kernel.code.len() as u32 * INSTRUCTION_BYTES;
        Addresses { code, uniforms, frames: launch.address(launch.layout.spills.of(0)) }
    }

    /// The workspace up to the end of the uniforms.
    fn image(&self, launch: &Launch) -> Vec<u8> {
        let control = |thread: u32| {
            let context = launch.layout.contexts.of(thread - thread % launch.team_size);
            vec![(ContextWord::Control, launch.address(context) + CONTROL.offset())]
        };
        let addresses = self.addresses(launch);
        let mut uniforms: Vec<u32> = self.uniforms.iter().map(|uniform| uniform.resolve(addresses, |_| 0)).collect();
        for &(index, parameter) in &launch.kernel.patches {
            uniforms[index as usize] = launch.parameter(parameter);
        }
        let mut image = launch.image(control);
        image.extend(uniforms.iter().flat_map(|word| word.to_le_bytes()));
        image
    }

    /// Returns whether any thread has more to do, and clears the status of each that has.
    fn take_statuses(&self, launch: &Launch, workspace: &mut dyn Workspace) -> Result<bool, Fault> {
        let contexts = launch.layout.contexts;
        let mut bytes = vec![0; (contexts.of(launch.runners()) - contexts.of(0)) as usize];
        workspace.read(contexts.of(0), &mut bytes);
        let mut has_more = false;
        for context in (0..launch.runners()).map(|thread| contexts.of(thread)) {
            let word =
                |word: ContextWord| little_endian(&bytes[(context - contexts.of(0) + word.offset()) as usize..][..4]);
            let has_yielded = word(STATUS) == Status::Yielded as u64;
            if word(STARTS) != 1 || !(has_yielded || word(STATUS) == Status::Finished as u64) {
                let what = "the GPU did not run the launch to its end, and may have been reset";
                return Err(Fault { what, place: launch.kernel.name.clone() });
            }
            if has_yielded {
                has_more = true;
                workspace.write(context + STATUS.offset(), &[0; 4]);
            }
        }
        Ok(has_more)
    }

    pub fn step(&self, launch: &Launch, workspace: &mut dyn Workspace, is_first: bool) -> Result<Step, Fault> {
        let threads = launch.runners();
        if threads == 0 || !is_first && !self.take_statuses(launch, workspace)? {
            return Ok(Step::Done);
        }
        if is_first {
            workspace.write(0, &self.image(launch));
        }
        if is_first && launch.kernel.yields {
            (0..threads).for_each(|thread| workspace.write(launch.layout.spills.of(thread), &[0; 4]));
        }
        let Addresses { code, uniforms, .. } = self.addresses(launch);
        let entry = self.resume.filter(|_| !is_first).unwrap_or_default();
        let together = if self.plan.meets { launch.team_size } else { threads.min(MAX_TEAM_SIZE) };
        let words = Job::new([threads, 1, 1], LANES, together).and_then(|job| {
            let (code, uniforms) = (code + entry.word * INSTRUCTION_BYTES, uniforms + 4 * entry.uniform);
            Job { code, uniforms, threads: self.plan.threads, ..job }.encode(self.plan.chip)
        });
        Ok(Step::Job(words.expect("a job of at most 64 threads, in an aligned workspace")))
    }
}
