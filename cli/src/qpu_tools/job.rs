//! The shape of the job that `quadrille emulate` runs on a Pi 4 or 5.

use quadrille_emulator::Entry;
use quadrille_qpu_asm::LANES;
use quadrille_qpu_asm::v3d::{Chip, Job, Threads, hazard};

use super::board::v3d_code;
use crate::Result;

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Pi 4 and 5")]
pub struct Shape {
    /// How many work-groups to run [default: 1]
    #[arg(long, value_name = "X[,Y[,Z]]", value_delimiter = ',')]
    groups: Vec<u32>,
    /// Work-items in each group, up to 256 [default: 16]
    #[arg(long, value_name = "ITEMS")]
    group_size: Option<u32>,
    /// Run four threads of 32 registers on each QPU, not two of 64
    #[arg(long)]
    four_threads: bool,
}

impl Shape {
    pub fn job(&self, chip: Chip, words: &[u64], entry: Entry) -> Result<[u32; 7]> {
        let mut groups = [1; 3];
        groups.get_mut(..self.groups.len()).ok_or("--groups has three numbers at most")?.copy_from_slice(&self.groups);
        let job = Job {
            code: entry.code,
            uniforms: entry.uniforms,
            threads: if self.four_threads { Threads::Four } else { Threads::Two },
            single_segment: hazard::is_single_segment(&v3d_code(words, chip.version)),
            ..Job::new(groups, self.group_size.unwrap_or(LANES as u32), 1)?
        };
        Ok(job.encode(chip)?)
    }
}
