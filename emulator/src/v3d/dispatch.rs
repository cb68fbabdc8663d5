//! Cuts a job into batches, and keeps each supergroup's barrier.

use super::{Config, Waivers};
use crate::noise::Noise;
use crate::timing::Time;
use crate::vector::Vector;
use quadrille_qpu_asm::LANES;
use quadrille_qpu_asm::v3d::Job;

/// Sixteen work-items, for one thread.
pub struct Batch {
    pub number: u32,
    /// Its index among those that are running.
    pub supergroup: usize,
    pub payload: [Vector; 2],
    /// The lanes that have a work-item.
    pub live: u16,
}

#[derive(Clone, Copy, Default)]
pub struct Supergroup {
    pub batches: u32,
    /// Its place is free once this is 0.
    unfinished: u32,
    /// How many wait at the barrier, and when the last of them came.
    pub arrived: u32,
    latest: Time,
}

pub struct Dispatcher {
    job: Job,
    groups: u64,
    groups_per_supergroup: u32,
    has_group_slots: bool,
    started: u32,
    /// The supergroup that is being handed out.
    current: usize,
    pub supergroups: [Supergroup; Job::RESIDENT_SUPERGROUPS],
}

impl Dispatcher {
    pub fn new(job: Job, config: &Config) -> Dispatcher {
        // py-videocore6 and 7 show that the counts of batches are what the chip goes by.
        let (groups, groups_per_supergroup) = match job.is_consistent() {
            true => (job.groups.map(u64::from).iter().product(), job.groups_per_supergroup),
            false => (u64::MAX, (job.batches_per_supergroup * LANES as u32 / job.group_size).max(1)),
        };
        let has_group_slots = config.allows(Waivers::GROUP_SLOTS);
        let supergroups = Default::default();
        Dispatcher { job, groups, groups_per_supergroup, has_group_slots, started: 0, current: 0, supergroups }
    }

    /// `None` if all have started, or as many supergroups are running as can.
    pub fn next(&mut self, noise: &mut Noise) -> Option<Batch> {
        let Job { batches, batches_per_supergroup, group_size, groups: [width, height, _], .. } = self.job;
        let (number, within) = (self.started, self.started % batches_per_supergroup);
        if number == batches {
            return None;
        }
        if within == 0 {
            self.current = self.supergroups.iter().position(|supergroup| supergroup.unfinished == 0)?;
            let batches = batches_per_supergroup.min(batches - number);
            self.supergroups[self.current] = Supergroup { batches, unfinished: batches, ..Supergroup::default() };
        }
        self.started += 1;

        let mut batch = Batch { number, supergroup: self.current, payload: [noise.vector(), noise.vector()], live: 0 };
        let first_group = u64::from(number / batches_per_supergroup) * u64::from(self.groups_per_supergroup);
        let local_shift = 32 - self.job.local_index_bits();
        for lane in 0..LANES {
            let item = within * LANES as u32 + lane as u32;
            let (member, local) = (item / group_size, item % group_size);
            let group = first_group + u64::from(member);
            if member >= self.groups_per_supergroup || group >= self.groups {
                break;
            }
            let (row, x) = (group / u64::from(width), (group % u64::from(width)) as u32);
            let (z, y) = ((row / u64::from(height)) as u32 & 0xffff, (row % u64::from(height)) as u32);
            let slot = self.current as u32 * self.groups_per_supergroup + member;
            let spare = if self.has_group_slots { slot } else { batch.payload[1].0[lane] };
            batch.payload[0].0[lane] = y << 16 | x;
            batch.payload[1].0[lane] = (local << local_shift) | ((spare << 16) % (1 << local_shift)) | z;
            batch.live |= 1 << lane;
        }
        Some(batch)
    }

    /// If this batch is the last to come, says when the latest came.
    pub fn arrive(&mut self, supergroup: usize, time: Time) -> Option<Time> {
        let supergroup = &mut self.supergroups[supergroup];
        supergroup.arrived = (supergroup.arrived + 1) % supergroup.batches;
        supergroup.latest = supergroup.latest.max(time);
        (supergroup.arrived == 0).then_some(supergroup.latest)
    }

    pub fn finish(&mut self, supergroup: usize) {
        self.supergroups[supergroup].unfinished -= 1;
    }
}
