//! Writes straight-line programs for all twelve QPUs, and works out on the host what they must leave in memory.

use std::collections::HashMap;

use quadrille_qpu_asm::QPUS;
use quadrille_qpu_asm::setup::{DmaLoad, DmaStore, DmaStoreStride, VPM_ROWS, VpmAccess};

use super::Probe;
use crate::Result;
use crate::device::{Mapped, Memory};
use crate::devices::qpu::{Start, Trial};
use crate::devices::vc4::programs::{NO_OP, assemble, link};

/// The data starts and ends with this many bytes of input. The rest is zero.
pub const INPUT_BYTES: u32 = 4096;
const TAIL_BYTES: u32 = 128;
pub const DATA_BYTES: u32 = 72 << 10;
/// Each lane of a row has this much more than the one before, so that every byte tells its place.
const LANE_STEP: u32 = 0x01_0305;

pub struct Script {
    programs: [Vec<u64>; QPUS],
    /// Most instructions come many times, and a Pi takes long to parse them.
    assembled: HashMap<String, u64>,
    /// What follows each program.
    pub filler: u64,
    address: u32,
    memory: Vec<u8>,
    vpm: [[u32; 16]; VPM_ROWS as usize],
    /// The first semaphore that no barrier has used.
    semaphore: u32,
}

impl Script {
    fn emit(&mut self, qpu: usize, lines: &str) {
        for line in lines.split("; ") {
            let known = self.assembled.get(line).copied();
            self.programs[qpu]
                .push(known.unwrap_or_else(|| *self.assembled.entry(line.into()).or_insert(assemble(line)[0])));
        }
    }

    /// Writes the value of `r0` to a row.
    fn write(&mut self, qpu: usize, row: u32, values: [u32; 16]) {
        self.emit(qpu, &format!("ldi vw_setup, {:#x}; mov vpm, r0", VpmAccess::rows(row, 1).write_word()));
        self.vpm[row as usize] = values;
    }

    /// Fills a row with numbers that depend on `seed`.
    pub fn fill(&mut self, qpu: usize, row: u32, seed: u32) {
        let first = seed.wrapping_add(1).wrapping_mul(0x9e37_79b9);
        self.emit(qpu, &format!("ldi r0, {first:#x}; ldi r1, {LANE_STEP:#x}; mul24 r1, elem_num, r1; add r0, r0, r1"));
        self.write(qpu, row, std::array::from_fn(|lane| first.wrapping_add(lane as u32 * LANE_STEP)));
    }

    /// Reads a row into `r0`.
    fn read(&mut self, qpu: usize, row: u32) {
        self.emit(
            qpu,
            &format!("ldi vr_setup, {:#x}; nop; nop; nop; mov r0, vpm", VpmAccess::rows(row, 1).read_word()),
        );
    }

    /// Lets other QPUs rely on this one's writes.
    pub fn publish(&mut self, qpu: usize) {
        self.read(qpu, 4 * qpu as u32);
    }

    /// Reads a row, and writes it back plus one.
    pub fn increment(&mut self, qpu: usize, row: u32) {
        self.read(qpu, row);
        self.emit(qpu, "add r0, r0, 1");
        self.write(qpu, row, self.vpm[row as usize].map(|value| value.wrapping_add(1)));
    }

    /// Fills a row with `value`, or with its complement if the round is odd.
    pub fn flicker(&mut self, qpu: usize, row: u32, value: u32, round: u32) {
        let value = if round.is_multiple_of(2) { value } else { !value };
        self.emit(qpu, &format!("ldi r0, {value:#x}"));
        self.write(qpu, row, [value; 16]);
    }

    /// Reads a row that flickers. Gives another row `value`, unless a word was neither that nor its complement.
    pub fn watch(&mut self, qpu: usize, watched: u32, value: u32, row: u32) {
        self.read(qpu, watched);
        self.emit(qpu, &format!("ldi r1, {value:#x}; xor r2, r0, r1; asr r2, r2, -1; xor r0, r0, r2"));
        self.write(qpu, row, [value; 16]);
    }

    /// Gathers from each offset on, by the two TMUs in turn, before it takes any result. Gives a row their checksum.
    pub fn gather(&mut self, qpu: usize, row: u32, offsets: &[u32]) {
        self.emit(qpu, "shl r1, elem_num, 6; mov r0, 0");
        for (index, offset) in offsets.iter().enumerate() {
            self.emit(qpu, &format!("ldi r2, {:#x}; add t{}s, r2, r1", self.address + offset, index % 2));
        }
        let mut sums = [0u32; 16];
        for (index, &offset) in offsets.iter().enumerate() {
            self.emit(qpu, &format!("ldtmu{}; ror r0, r0, 1; add r0, r0, r4", index % 2));
            for (lane, sum) in sums.iter_mut().enumerate() {
                *sum = self.checksum(*sum, offset + 64 * lane as u32);
            }
        }
        self.write(qpu, row, sums);
    }

    /// Reads words through the uniform stream, and gives a row their checksum.
    pub fn stream(&mut self, qpu: usize, row: u32, offset: u32, words: u32) {
        self.emit(qpu, &format!("ldi unif_addr, {:#x}; mov r0, 0; nop", self.address + offset));
        (0..words).for_each(|_| self.emit(qpu, "ror r0, r0, 1; add r0, r0, unif"));
        let sum = (0..words).fold(0, |sum, index| self.checksum(sum, offset + 4 * index));
        self.write(qpu, row, [sum; 16]);
    }

    fn checksum(&self, sum: u32, offset: u32) -> u32 {
        sum.rotate_right(1).wrapping_add(bytemuck::pod_read_unaligned(&self.memory[offset as usize..][..4]))
    }

    fn locked(&mut self, qpu: usize, body: impl FnOnce(&mut Self)) {
        self.emit(qpu, "mov -, mutex");
        body(self);
        self.emit(qpu, "mov mutex, 0");
    }

    /// A store with `gap` bytes between its rows, under the mutex.
    pub fn store(&mut self, qpu: usize, dma: DmaStore, gap: u32, offset: u32) {
        self.locked(qpu, |script| script.store_unlocked(qpu, dma, gap, offset));
    }

    pub fn store_unlocked(&mut self, qpu: usize, dma: DmaStore, gap: u32, offset: u32) {
        self.set_up_store(qpu, dma, Some(gap));
        self.start_store(qpu, dma, gap, offset);
    }

    /// Stores one row, with whatever stride was left.
    pub fn spill(&mut self, qpu: usize, row: u32, offset: u32) {
        let dma = DmaStore::rows(row, 1, 16);
        self.locked(qpu, |script| {
            script.set_up_store(qpu, dma, None);
            script.start_store(qpu, dma, 0, offset);
        });
    }

    pub fn set_up_store(&mut self, qpu: usize, dma: DmaStore, gap: Option<u32>) {
        let stride = gap.map(|gap| DmaStoreStride { gap, block_mode: false }.word());
        [dma.word()].into_iter().chain(stride).for_each(|word| self.emit(qpu, &format!("ldi vw_setup, {word:#x}")));
    }

    /// Starts the store that has been set up, and waits for it.
    pub fn start_store(&mut self, qpu: usize, dma: DmaStore, gap: u32, offset: u32) {
        self.emit(qpu, &format!("ldi vw_addr, {:#x}; read vw_wait", self.address + offset));
        let (skipped, bytes) = (dma.part * dma.width.bytes(), dma.length * dma.width.bytes());
        for (row, byte) in (0..dma.rows).flat_map(|row| (0..bytes).map(move |byte| (row, byte))) {
            let value = *self.vpm_byte(dma.horizontal, (dma.y, dma.x), row, skipped + byte);
            self.memory[(offset + row * (bytes + gap) + byte) as usize] = value;
        }
    }

    /// The VPM's side of one byte of a DMA that starts at `(y, x)`.
    fn vpm_byte(&mut self, is_horizontal: bool, (y, x): (u32, u32), row: u32, byte: u32) -> &mut u8 {
        let (y, x) = if is_horizontal { (y + row, x + byte / 4) } else { (y + byte / 4, x + row) };
        &mut bytemuck::bytes_of_mut(&mut self.vpm[y as usize][x as usize])[byte as usize % 4]
    }

    /// A load of rows that are 64 bytes apart, under the mutex.
    pub fn load(&mut self, qpu: usize, dma: DmaLoad, offset: u32) {
        let transfer =
            format!("ldi vr_setup, {:#x}; ldi vr_addr, {:#x}; read vr_wait", dma.word(), self.address + offset);
        self.locked(qpu, |script| script.emit(qpu, &transfer));
        for (row, byte) in
            (0..dma.rows).flat_map(|row| (0..dma.length * dma.width.bytes()).map(move |byte| (row, byte)))
        {
            let value = self.memory[(offset + 64 * row + byte) as usize];
            *self.vpm_byte(dma.horizontal, (dma.y, dma.x), row, dma.part * dma.width.bytes() + byte) = value;
        }
    }

    /// The first program waits for all the others.
    fn join(&mut self) {
        for qpu in 1..QPUS {
            self.emit(qpu, &format!("srel -, {}", self.semaphore));
            self.emit(0, &format!("sacq -, {}", self.semaphore));
        }
        self.semaphore += 1;
    }

    pub fn barrier(&mut self) {
        self.join();
        for qpu in 1..QPUS {
            self.emit(0, &format!("srel -, {}", self.semaphore));
            self.emit(qpu, &format!("sacq -, {}", self.semaphore));
        }
        self.semaphore += 1;
    }
}

pub fn trial(probe: &Probe, allocate: &dyn Fn(usize) -> Result<Mapped>) -> Result<Trial> {
    let is_input = |index| !(INPUT_BYTES..DATA_BYTES - TAIL_BYTES).contains(&index);
    let byte = |index: u32| if is_input(index) { (index.wrapping_mul(0x9e37_79b9) >> 24) as u8 } else { 0 };
    let (memory, data) = (Vec::from_iter((0..DATA_BYTES).map(byte)), allocate(DATA_BYTES as usize)?);
    data.write(0, &memory)?;
    let ((programs, assembled), address) = (Default::default(), data.address());
    let mut script = Script { programs, assembled, filler: NO_OP, address, memory, vpm: [[0; 16]; _], semaphore: 0 };
    (probe.write)(&mut script);
    script.join();
    script.emit(0, "mov irq, 1");
    let (image, starts) = link(script.programs, script.filler);
    let code = allocate(image.len())?;
    code.write(0, &image)?;
    let entries = starts.iter().map(|start| (code.address() + start, address)).collect();
    let expected = script.memory.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    Ok(Trial { start: Start::Programs(entries), data, code, expected })
}
