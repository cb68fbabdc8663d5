//! Writes straight-line programs for all twelve QPUs, and works out on the host what they must leave in memory.

use std::fmt::Write;
use std::time::{Duration, Instant};

use quadrille_emulator::Board;
use quadrille_qpu_asm::setup::{DmaLoad, DmaStore, DmaStoreStride, VPM_ROWS, VpmAccess};
use quadrille_qpu_asm::{QPUS, assemble};

use super::probes::Probe;
use crate::device::Memory;
use crate::qpu::Piece;
use crate::{Device, Error, Result};

/// The data starts with this many bytes of input. The rest is zero.
pub const INPUT_BYTES: u32 = 4096;
const DATA_BYTES: usize = 64 << 10;
/// Each lane of a row has this much more than the one before, so that every byte tells its place.
const LANE_STEP: u32 = 0x01_0305;
/// What each program reads as its only uniform.
const UNIFORM: u32 = 0x600d_f00d;
/// All ones fill the gaps after the code and the uniform.
const GAP_BYTES: usize = 256;

pub struct Script {
    programs: [String; QPUS],
    address: u32,
    memory: Vec<u8>,
    vpm: [[u32; 16]; VPM_ROWS as usize],
    /// The first semaphore that no barrier has used.
    semaphore: u32,
}

impl Script {
    fn emit(&mut self, qpu: usize, lines: &str) {
        lines.split("; ").for_each(|line| _ = writeln!(self.programs[qpu], "{line}"));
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

    pub fn fill_with_uniform(&mut self, qpu: usize, row: u32) {
        self.emit(qpu, "mov r0, unif");
        self.write(qpu, row, [UNIFORM; 16]);
    }

    /// Reads a row into `r0`.
    fn read(&mut self, qpu: usize, row: u32) {
        self.emit(
            qpu,
            &format!("ldi vr_setup, {:#x}; nop; nop; nop; mov r0, vpm", VpmAccess::rows(row, 1).read_word()),
        );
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
                let word = bytemuck::pod_read_unaligned(&self.memory[offset as usize + 64 * lane..][..4]);
                *sum = sum.rotate_right(1).wrapping_add(word);
            }
        }
        self.write(qpu, row, sums);
    }

    /// A store with `gap` bytes between its rows.
    pub fn store(&mut self, qpu: usize, dma: DmaStore, gap: u32, offset: u32) {
        let (stride, address) = (DmaStoreStride { gap, block_mode: false }.word(), self.address + offset);
        self.emit(
            qpu,
            &format!(
                "ldi vw_setup, {stride:#x}; ldi vw_setup, {:#x}; ldi vw_addr, {address:#x}; read vw_wait",
                dma.word()
            ),
        );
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

    /// A load of one row, under the mutex.
    pub fn load(&mut self, qpu: usize, dma: DmaLoad, offset: u32) {
        let transfer =
            format!("ldi vr_setup, {:#x}; ldi vr_addr, {:#x}; read vr_wait", dma.word(), self.address + offset);
        self.emit(qpu, &format!("mov -, mutex; {transfer}; mov mutex, 0"));
        for byte in 0..dma.length * dma.width.bytes() {
            let value = self.memory[(offset + byte) as usize];
            *self.vpm_byte(dma.horizontal, (dma.y, dma.x), 0, dma.part * dma.width.bytes() + byte) = value;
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

    /// The bytes of the uniform and of all programs, and where each program starts.
    fn image(&mut self) -> (Vec<u8>, Vec<u32>) {
        self.join();
        self.emit(0, "mov irq, 1");
        let (mut image, mut starts) = (UNIFORM.to_le_bytes().to_vec(), Vec::new());
        for qpu in 0..QPUS {
            self.emit(qpu, "thrend; nop; nop");
            image.resize(image.len().next_multiple_of(GAP_BYTES) + GAP_BYTES, 0xff);
            starts.push(image.len() as u32);
            image.extend(bytemuck::cast_slice(&assemble(&self.programs[qpu]).expect("a probe assembles")));
        }
        image.resize(image.len() + GAP_BYTES, 0xff);
        (image, starts)
    }
}

/// Runs a probe and checks all of its memory. Gives the modelled time if there is one, and otherwise the host's.
pub fn run(device: &Device, probe: Probe) -> Result<Duration> {
    let machine = device.0.machine().ok_or_else(|| Error::Unavailable("the device has no QPUs".into()))?;
    let mut memory: Vec<u8> = (0..INPUT_BYTES).map(|index| (index.wrapping_mul(0x9e37_79b9) >> 24) as u8).collect();
    memory.resize(DATA_BYTES, 0);
    let data = machine.allocate(DATA_BYTES)?;
    data.write(0, &memory)?;
    let mut script =
        Script { programs: Default::default(), address: data.address(), memory, vpm: [[0; 16]; _], semaphore: 0 };
    probe(&mut script);
    let (image, starts) = script.image();
    let code = machine.allocate(image.len())?;
    code.write(0, &image)?;

    let entries: Vec<_> = starts.iter().map(|start| (code.address() + start, code.address())).collect();
    let ranges = [&data, &code].map(|memory| memory.address()..memory.address() + memory.len() as u32);
    let started = Instant::now();
    let report = machine.execute(&Piece {
        entries: &entries,
        ranges: &ranges,
        excused: &[],
        is_late: &|| false,
        profile: false,
    });
    let time = match report.map_err(|trap| Error::Fault(trap.message))? {
        Some(report) => Duration::from_secs_f64(Board::Pi3B.timing().seconds(report.slots)),
        None => started.elapsed(),
    };
    let mut got = vec![0u32; DATA_BYTES / 4];
    data.read(0, bytemuck::cast_slice_mut(&mut got))?;
    let expected: Vec<_> = script.memory.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    super::compare(&got, &expected).map(|()| time)
}
