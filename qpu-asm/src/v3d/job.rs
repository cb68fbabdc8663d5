//! A dispatch of the compute shader unit, and the seven words that Linux's `SUBMIT_CSD` takes for it.
//!
//! Groups are packed end to end into supergroups, and those are cut into batches of 16 work-items. Each batch runs as
//! one thread. A barrier joins a whole supergroup.

use super::{Chip, Threads, Version};
use crate::layout::Field;
use crate::{INSTRUCTION_BYTES, LANES};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Job {
    pub groups: [u32; 3],
    pub group_size: u32,
    pub groups_per_supergroup: u32,
    pub batches_per_supergroup: u32,
    pub batches: u32,
    pub code: u32,
    pub uniforms: u32,
    pub threads: Threads,
    /// The code never switches threads, so its first `thrsw` ends it.
    pub single_segment: bool,
    /// V3D 7.1 always does.
    pub propagate_nan: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JobError {
    #[error("a job has 1 to 65535 groups in each dimension, 1 to 256 work-items in each, and 1 to 16 in a supergroup")]
    Size,
    #[error("a job has at least 1 batch and fewer than 2^32, and at most 256 in a supergroup")]
    Batches,
    #[error("a job's code starts on a multiple of 8 bytes, and its uniforms on a multiple of 4")]
    Misaligned,
    #[error("word {0} of the job has bits whose effect is not known")]
    UnknownBits(usize),
    #[error("the job's numbers of batches do not follow from its groups")]
    Inconsistent,
}

const GROUPS: Field = Field(31, 16);
const GROUP_SIZE: Field = Field(7, 0);
const GROUPS_PER_SUPERGROUP: Field = Field(11, 8);
const LAST_BATCH_OF_SUPERGROUP: Field = Field(19, 12);
const FOUR_THREADS: Field = Field(0, 0);
const SINGLE_SEGMENT: Field = Field(1, 1);
const PROPAGATE_NAN: Field = Field(2, 2);

/// Chips before 7.1.6 take the number of batches less one.
fn batch_bias(chip: Chip) -> u32 {
    u32::from(chip.version == Version::V42 || chip.revision < 6)
}

impl Job {
    /// The most supergroups that run at once.
    pub const RESIDENT_SUPERGROUPS: usize = 16;
    /// Linux resets the GPU if no batch has been handed out for so long.
    pub const WATCHDOG_SECONDS: f64 = 0.5;

    /// At two threads, with switches, and with its addresses still to be set.
    pub fn new(groups: [u32; 3], group_size: u32, groups_per_supergroup: u32) -> Result<Job, JobError> {
        check_size(groups, group_size, groups_per_supergroup)?;
        let batches_of = |groups: u64| (groups * u64::from(group_size)).div_ceil(LANES as u64);
        let (total, each) = (groups.map(u64::from).iter().product::<u64>(), u64::from(groups_per_supergroup));
        let batches = total / each * batches_of(each) + batches_of(total % each);
        Ok(Job {
            groups,
            group_size,
            groups_per_supergroup,
            batches_per_supergroup: batches_of(each) as u32,
            batches: batches.try_into().map_err(|_| JobError::Batches)?,
            code: 0,
            uniforms: 0,
            threads: Threads::Two,
            single_segment: false,
            propagate_nan: true,
        })
    }

    /// Whether the numbers of batches are those that [`Job::new`] gives.
    pub fn is_consistent(&self) -> bool {
        Job::new(self.groups, self.group_size, self.groups_per_supergroup)
            .is_ok_and(|job| (job.batches, job.batches_per_supergroup) == (self.batches, self.batches_per_supergroup))
    }

    /// How many of the top bits of the second payload register hold the index in the group.
    pub fn local_index_bits(&self) -> u32 {
        self.group_size.max(64).next_power_of_two().ilog2()
    }

    pub fn encode(&self, chip: Chip) -> Result<[u32; 7], JobError> {
        check_size(self.groups, self.group_size, self.groups_per_supergroup)?;
        if self.batches == 0 || !(1..=256).contains(&self.batches_per_supergroup) {
            return Err(JobError::Batches);
        }
        if !self.code.is_multiple_of(INSTRUCTION_BYTES) || !self.uniforms.is_multiple_of(4) {
            return Err(JobError::Misaligned);
        }
        let [x, y, z] = self.groups.map(|count| GROUPS.put(count) as u32);
        let shape = GROUP_SIZE.put(self.group_size)
            | GROUPS_PER_SUPERGROUP.put(self.groups_per_supergroup)
            | LAST_BATCH_OF_SUPERGROUP.put(self.batches_per_supergroup - 1);
        let mode = FOUR_THREADS.put((self.threads == Threads::Four).into())
            | SINGLE_SEGMENT.put(self.single_segment.into())
            | PROPAGATE_NAN.put((self.propagate_nan && chip.version == Version::V42).into());
        Ok([x, y, z, shape as u32, self.batches - batch_bias(chip), self.code | mode as u32, self.uniforms])
    }

    pub fn decode(words: [u32; 7], chip: Chip) -> Result<Job, JobError> {
        let [x, y, z, shape, _, code, _] = words.map(u64::from);
        let job = Job {
            groups: [x, y, z].map(|word| GROUPS.get(word)),
            group_size: GROUP_SIZE.count(shape),
            groups_per_supergroup: GROUPS_PER_SUPERGROUP.count(shape),
            batches_per_supergroup: LAST_BATCH_OF_SUPERGROUP.get(shape) + 1,
            batches: words[4].wrapping_add(batch_bias(chip)),
            code: words[5] & !(INSTRUCTION_BYTES - 1),
            uniforms: words[6],
            threads: if FOUR_THREADS.is_set(code) { Threads::Four } else { Threads::Two },
            single_segment: SINGLE_SEGMENT.is_set(code),
            propagate_nan: PROPAGATE_NAN.is_set(code) || chip.version == Version::V71,
        };
        let differs = job.encode(chip)?.into_iter().zip(words).position(|(known, given)| known != given);
        differs.map_or(Ok(job), |index| Err(JobError::UnknownBits(index)))
    }
}

fn check_size(groups: [u32; 3], group_size: u32, groups_per_supergroup: u32) -> Result<(), JobError> {
    let fits = groups.iter().all(|count| (1..1 << 16).contains(count))
        && (1..=256).contains(&group_size)
        && (1..=16).contains(&groups_per_supergroup);
    fits.then_some(()).ok_or(JobError::Size)
}
