//! QPU code for each of the emulator's assumptions. Each probe counts only on those before it.

use quadrille_qpu_asm::QPUS;
use quadrille_qpu_asm::setup::{DmaLoad, DmaStore, VPM_ROWS, Width};

use super::script::{INPUT_BYTES, Script};

pub type Probe = fn(&mut Script);

/// The statement of the first probe, which assumes nothing.
pub const BASICS: &str = "Twelve programs start and join, and one stores a row.";

/// A wrong guess about the last ones could hang the GPU, and about the first only give wrong numbers.
pub const ALL: [(&str, Probe); 10] = [
    ("launch", launch),
    ("read-ahead", read_ahead),
    ("whole-vpm", whole_vpm),
    ("per-qpu-setup", per_qpu_setup),
    ("vpm-read-after-write", vpm_read_after_write),
    ("vpm-read-race", vpm_read_race),
    ("load-after-store", load_after_store),
    ("narrow-dma", narrow_dma),
    ("narrow-store-neighbours", narrow_store_neighbours),
    ("both-tmus", both_tmus),
];

/// Races show only now and then, so each is run this often.
const ROUNDS: u32 = 16;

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

fn launch(script: &mut Script) {
    script.fill(0, 0, 0);
    script.store(0, row(0), 0, INPUT_BYTES);
}

/// What follows every probe's code and uniform is no valid instruction. This one reads the uniform too.
fn read_ahead(script: &mut Script) {
    script.fill_with_uniform(0, 0);
    script.store(0, row(0), 0, INPUT_BYTES);
}

fn whole_vpm(script: &mut Script) {
    (0..VPM_ROWS).for_each(|y| script.fill(0, y, y));
    script.store(0, DmaStore::rows(0, VPM_ROWS, 16), 0, INPUT_BYTES);
}

fn per_qpu_setup(script: &mut Script) {
    for (qpu, round, y) in rounds() {
        let (place, rows, length) = (output(qpu, round), 1 + qpu as u32 % 3, 1 + (qpu as u32 + round) % 12);
        (0..rows).for_each(|index| script.fill(qpu, y + index, place + index));
        script.store(qpu, DmaStore::rows(y, rows, length), 4 * qpu as u32, place);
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

fn narrow_dma(script: &mut Script) {
    for (qpu, round, y) in rounds() {
        let width = [Width::Byte, Width::Half][qpu % 2];
        let (place, size) = (output(qpu, round), width.bytes());
        let (skew, part, length) = (size * (round % 4), round / 4 % (4 / size), 16 - qpu as u32);
        script.fill(qpu, y, place);
        script.store(qpu, DmaStore { width, part, ..DmaStore::rows(y, 1, length) }, 0, place + skew);
        script.load(qpu, DmaLoad { width, part, ..DmaLoad::rows(y, 1, length) }, 64 * round + skew);
        script.store(qpu, row(y), 0, place + 64);

        // Down columns, as a work-item's own run of elements is moved.
        (0..4).for_each(|index| script.fill(qpu, y + index, place + 1 + index));
        let (horizontal, x) = (false, round % 12);
        script.load(qpu, DmaLoad { horizontal, x: x + 1, ..DmaLoad::rows(y, 1, 4) }, 16 * round);
        let columns = DmaStore { horizontal, x, width, ..DmaStore::rows(y, 4, 1 + round % (16 / size)) };
        script.store(qpu, columns, 2 * size, place + 128 + skew);
    }
}

fn narrow_store_neighbours(script: &mut Script) {
    for (qpu, round, y) in rounds() {
        script.fill(qpu, y, output(qpu, round));
        for (width, start) in [(Width::Byte, 0), (Width::Half, 64)] {
            let place = output(0, round) + start + width.bytes() * qpu as u32;
            script.store(qpu, DmaStore { width, ..DmaStore::rows(y, 1, 1) }, 0, place);
        }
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
        for assumption in &quadrille_emulator::ASSUMPTIONS[..9] {
            assert!(super::ALL.iter().any(|&(name, _)| name == assumption.name), "{}", assumption.name);
        }
    }
}
