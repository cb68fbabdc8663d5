//! Code that tries an assumption about a chip.

use super::{Gpu, Machine, Piece, Reach, Start};
use crate::device::{Mapped, Memory};
use crate::{Error, Result};

pub(crate) trait Probe: Sync {
    fn name(&self) -> &'static str;

    /// What holds if it passes.
    fn statement(&self) -> &'static str;

    /// How kernels do without that, if they can.
    fn fallback(&self) -> Option<&'static str> {
        None
    }

    fn prepare(&self, gpu: Gpu, allocate: &dyn Fn(usize) -> Result<Mapped>) -> Result<Trial>;
}

/// A probe in a device's memory, ready to run.
pub(crate) struct Trial {
    pub start: Start,
    pub data: Mapped,
    pub code: Mapped,
    /// All of the data, once it has run.
    pub expected: Vec<u32>,
}

impl Trial {
    /// All that it may touch.
    pub fn ranges(&self) -> Reach<'_> {
        Reach::of([&self.data, &self.code].map(|memory| (memory, 0..memory.len())))
    }

    /// Gives the modelled seconds, if the machine has a model.
    pub fn run(&self, machine: &dyn Machine) -> Result<Option<f64>> {
        let ranges = self.ranges();
        let counts = machine.execute(&Piece::new(&self.start, &ranges)).map_err(|trap| Error::Fault(trap.message))?;
        Ok(counts.map(|counts| counts.slots as f64 * counts.slot_seconds))
    }

    pub fn check(&self) -> Result<()> {
        let mut got = vec![0u32; self.expected.len()];
        self.data.read(0, bytemuck::cast_slice_mut(&mut got))?;
        compare(&got, &self.expected)
    }
}

pub(crate) fn compare(got: &[u32], expected: &[u32]) -> Result<()> {
    let wrong: Vec<_> = (0..expected.len()).filter(|&index| got[index] != expected[index]).collect();
    let Some(&first) = wrong.first() else { return Ok(()) };
    Err(Error::Device(format!(
        "{} of {} words are wrong. Word {first} is {:#010x} instead of {:#010x}",
        wrong.len(),
        expected.len(),
        got[first],
        expected[first]
    )))
}
