//! QPU code that tries each assumption about the chip. A probe counts on no assumption that code can do without.

mod script;

use quadrille_qpu_asm::setup::{DmaLoad, DmaStore, VPM_ROWS, Width};
use quadrille_qpu_asm::{QPUS, Quirks};
use script::{DATA_BYTES, INPUT_BYTES, Script};

use crate::Result;
use crate::device::Mapped;
use crate::devices::qpu::{self, Gpu, Trial};

pub struct Probe {
    pub name: &'static str,
    /// What the chip has if the probe fails. Without any, it cannot be used at all.
    pub quirk: Quirks,
    /// What holds if it passes, if that is not just the assumption's statement.
    own_statement: Option<&'static str>,
    write: fn(&mut Script),
}

impl Probe {
    const fn new(name: &'static str, quirk: Quirks, write: fn(&mut Script)) -> Self {
        Self { name, quirk, own_statement: None, write }
    }

    const fn showing(self, statement: &'static str) -> Self {
        Self { own_statement: Some(statement), ..self }
    }
}

impl qpu::Probe for Probe {
    fn name(&self) -> &'static str {
        self.name
    }

    fn statement(&self) -> &'static str {
        self.own_statement.or(self.quirk.assumptions().next().map(|it| it.statement)).unwrap_or_default()
    }

    fn fallback(&self) -> Option<&'static str> {
        self.quirk.assumptions().find_map(|assumption| assumption.fallback)
    }

    fn prepare(&self, _: Gpu, allocate: &dyn Fn(usize) -> Result<Mapped>) -> Result<Trial> {
        script::trial(self, allocate)
    }
}

pub fn all() -> Vec<&'static dyn qpu::Probe> {
    ALL.iter().map(|probe| probe as _).collect()
}

/// A wrong guess about the last ones could hang the GPU, and about the first only give wrong numbers.
pub static ALL: [Probe; 15] = [
    Probe::new("launch", Quirks::empty(), launch).showing("Twelve programs start and join, and one stores 48 rows."),
    Probe::new("whole-vpm", Quirks::SHORT_VPM, whole_vpm),
    Probe::new("store-strides", Quirks::SHARED_STORE_SETUP, store_strides)
        .showing("A QPU's store keeps its shape and stride while all others set up their own."),
    Probe::new("per-qpu-setup", Quirks::SHARED_STORE_SETUP, per_qpu_setup),
    Probe::new("large-gaps", Quirks::SHORT_GAPS, large_gaps),
    Probe::new("vpm-read-after-write", Quirks::STALE_VPM_READS, vpm_read_after_write),
    Probe::new("vpm-read-race", Quirks::TORN_VPM_READS, vpm_read_race),
    Probe::new("load-after-store", Quirks::STALE_DMA_LOADS, load_after_store),
    Probe::new("spills-in-ram", Quirks::STALE_DMA_LOADS, spills_in_ram).showing(
        "Rows go to RAM and come back through one VPM row, as spills do, or several at once, as private arrays do.",
    ),
    Probe::new("narrow-dma", Quirks::NO_NARROW_DMA, narrow_dma),
    Probe::new("vertical-narrow-stores", Quirks::NO_NARROW_DMA, vertical_narrow_stores)
        .showing("Each lane's run of bytes or halves is stored from its own column."),
    Probe::new("narrow-store-neighbours", Quirks::CLOBBERED_NEIGHBOURS, narrow_store_neighbours),
    Probe::new("uniform-stream", Quirks::NO_UNIFORM_STREAM, uniform_stream),
    Probe::new("read-ahead", Quirks::FATAL_READ_AHEAD, read_ahead),
    Probe::new("both-tmus", Quirks::ONE_TMU, both_tmus),
];

/// Races show only now and then, so each is run this often.
const ROUNDS: u32 = 8;

/// Each QPU with each round, and the first of its own rows.
fn rounds() -> impl Iterator<Item = (usize, u32, u32)> {
    (0..QPUS).flat_map(|qpu| (0..ROUNDS).map(move |round| (qpu, round, 4 * qpu as u32)))
}

/// 256 bytes of output that belong to one QPU and round.
fn output(qpu: usize, round: u32) -> u32 {
    INPUT_BYTES + 256 * (qpu as u32 * ROUNDS + round)
}

fn row(y: u32) -> DmaStore {
    DmaStore::rows(y, 1, 16)
}

fn fill_and_store(script: &mut Script, rows: u32) {
    (0..rows).for_each(|y| script.fill(0, y, y));
    script.store(0, DmaStore::rows(0, rows, 16), 0, INPUT_BYTES);
}

fn launch(script: &mut Script) {
    fill_and_store(script, Quirks::SHORT_VPM.vpm_rows());
}

fn whole_vpm(script: &mut Script) {
    fill_and_store(script, VPM_ROWS);
}

fn read_ahead(script: &mut Script) {
    script.filler = u64::MAX;
    fill_and_store(script, 1);
}

/// All QPUs set up before any starts, so no luck in a race can hide a shared register.
fn store_strides(script: &mut Script) {
    let shapes =
        (0..QPUS).map(|qpu| (qpu, DmaStore::rows(4 * qpu as u32, 2 + qpu as u32 % 3, 1 + qpu as u32), 68 * qpu as u32));
    for (qpu, shape, gap) in shapes.clone() {
        (0..4).for_each(|index| script.fill(qpu, shape.y + index, shape.y + index));
        script.publish(qpu);
        script.set_up_store(qpu, shape, Some(gap));
    }
    script.barrier();
    shapes.for_each(|(qpu, shape, gap)| script.start_store(qpu, shape, gap, output(qpu, 0)));
}

fn large_gaps(script: &mut Script) {
    for qpu in 0..QPUS {
        let (y, gap) = (4 * qpu as u32, [0x2000, 0x4800, 0x9000, 0xfffc][qpu % 4]);
        (0..2).for_each(|index| script.fill(qpu, y + index, y + index));
        let shape = DmaStore { horizontal: qpu < QPUS / 2, ..DmaStore::rows(y, 2, 2) };
        script.store(qpu, shape, gap, INPUT_BYTES + 32 * qpu as u32);
    }
}

fn per_qpu_setup(script: &mut Script) {
    for (qpu, round, y) in rounds() {
        let (place, rows, length) = (output(qpu, round), 1 + qpu as u32 % 3, 1 + (qpu as u32 + round) % 12);
        (0..rows).for_each(|index| script.fill(qpu, y + index, place + index));
        script.store_unlocked(qpu, DmaStore::rows(y, rows, length), 4 * qpu as u32, place);
    }
}

fn vpm_read_after_write(script: &mut Script) {
    for (qpu, round, y) in rounds() {
        script.fill(qpu, y, output(qpu, round));
        (0..4).for_each(|_| script.increment(qpu, y));
        script.store(qpu, row(y), 0, output(qpu, round));
    }
}

fn vpm_read_race(script: &mut Script) {
    const VALUE: u32 = 0x5a3c_9671;
    script.flicker(0, 0, VALUE, 0);
    script.store(0, row(0), 0, output(0, 0));
    script.barrier();
    // The writer has less to do in a round, so it gets more of them.
    (0..32 * ROUNDS).for_each(|round| script.flicker(0, 0, VALUE, round));
    for (qpu, round, y) in rounds().filter(|&(qpu, ..)| qpu > 0) {
        script.watch(qpu, 0, VALUE, y);
        script.store(qpu, row(y), 0, output(qpu, round));
    }
}

fn load_after_store(script: &mut Script) {
    let echo = |script: &mut Script, qpu, y, from, to| {
        script.load(qpu, DmaLoad::rows(y + 1, 1, 16), from);
        script.store(qpu, row(y + 1), 0, to);
    };
    for (qpu, round, y) in rounds() {
        let place = output(qpu, round);
        script.fill(qpu, y, place);
        script.store(qpu, row(y), 0, place);
        echo(script, qpu, y, place, place + 64);
    }
    script.barrier();
    for (qpu, round, y) in rounds() {
        echo(script, qpu, y, output((qpu + 1) % QPUS, round), output(qpu, round) + 128);
    }
}

fn spills_in_ram(script: &mut Script) {
    for (qpu, round, y) in rounds() {
        let slots = [0, 64, 128].map(|offset| output(qpu, round) + offset);
        for slot in slots {
            script.fill(qpu, y, slot);
            script.spill(qpu, y, slot);
        }
        slots.into_iter().rev().for_each(|slot| script.load(qpu, DmaLoad::rows(y, 1, 16), slot));
        script.increment(qpu, y);
        script.spill(qpu, y, slots[2] + 64);
        script.load(qpu, DmaLoad::rows(y, 4, [16, 8][round as usize % 2]), slots[0]);
        script.increment(qpu, y + 3);
        script.store(qpu, DmaStore::rows(y + 1, 3, 16), 0, slots[0]);
    }
}

fn narrow_dma(script: &mut Script) {
    for (qpu, round, y) in rounds() {
        let width = [Width::Byte, Width::Half][qpu % 2];
        let (place, size) = (output(qpu, round), width.bytes());
        let (skew, part, length) = (size * (round % 4), (round / 4 + qpu as u32 / 2) % (4 / size), 16 - qpu as u32);
        script.fill(qpu, y, place);
        script.store(qpu, DmaStore { width, part, ..DmaStore::rows(y, 1, length) }, 0, place + skew);
        script.load(qpu, DmaLoad { width, part, ..DmaLoad::rows(y, 1, length) }, 64 * round + skew);
        script.store(qpu, row(y), 0, place + 64);

        // Down columns, as a work-item's own run of elements is moved.
        (0..4).for_each(|index| script.fill(qpu, y + index, place + 1 + index));
        let (horizontal, x) = (false, (round + qpu as u32) % 12);
        script.load(qpu, DmaLoad { horizontal, x: x + 1, ..DmaLoad::rows(y, 1, 4) }, 16 * round);
        let columns =
            DmaStore { horizontal, x, width, ..DmaStore::rows(y, 4, 1 + (round + 3 * qpu as u32) % (16 / size)) };
        script.store(qpu, columns, 2 * size, place + 128 + skew);
    }
}

/// One DMA for all lanes with a gap between them, or for a run of lanes with none.
fn vertical_narrow_stores(script: &mut Script) {
    for qpu in 0..QPUS {
        let (y, width) = (4 * qpu as u32, [Width::Byte, Width::Half][qpu % 2]);
        (0..4).for_each(|index| script.fill(qpu, y + index, y + index));
        for step in 0..4 {
            let (x, size) = (step % 2 * (1 + qpu as u32), width.bytes());
            let (length, gap) = (1 + (5 * step + qpu as u32 / 2) % (16 / size), if x == 0 { size * step } else { 0 });
            let columns = DmaStore { horizontal: false, x, width, ..DmaStore::rows(y, 16 - x, length) };
            script.store(qpu, columns, gap, output(qpu, 0) + 512 * step + size * (step % 3));
        }
    }
}

/// The stores race, so all have the same set-up, in case the chip shares it.
fn narrow_store_neighbours(script: &mut Script) {
    script.fill(0, 0, 0);
    script.publish(0);
    for (width, start) in [(Width::Byte, 0), (Width::Half, 64)] {
        script.barrier();
        for (qpu, round, _) in rounds() {
            let place = output(0, round) + start + width.bytes() * qpu as u32;
            script.store_unlocked(qpu, DmaStore { width, ..DmaStore::rows(0, 1, 1) }, 0, place);
        }
    }
}

/// Streams start at every word of a line, are left unfinished, and run up to the last word of memory.
fn uniform_stream(script: &mut Script) {
    for (qpu, round, y) in rounds() {
        let words = 2 + (5 * round + qpu as u32) % 19;
        let offset = if round == 0 { DATA_BYTES - 4 * words } else { 4 * (61 * round + 7 * qpu as u32) % 3072 };
        script.stream(qpu, y, offset, words);
        script.store(qpu, row(y), 0, output(qpu, round));
    }
}

fn both_tmus(script: &mut Script) {
    for (qpu, round, y) in rounds() {
        let offsets: [_; 8] = std::array::from_fn(|index| (388 * index as u32 + 52 * round + 4 * qpu as u32) % 3072);
        script.gather(qpu, y, &offsets);
        script.store(qpu, row(y), 0, output(qpu, round));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_assumption_has_a_probe() {
        for assumption in quadrille_qpu_asm::ASSUMPTIONS {
            let is_its_own = |probe: &super::Probe| (probe.name, probe.quirk) == (assumption.name, assumption.quirk);
            assert!(super::ALL.iter().any(is_its_own), "{}", assumption.name);
        }
    }
}
