//! DMA between the VPM and memory. All QPUs share one engine for loads and one for stores.

use super::{Area, Start, StoreSetup, Vpm};
use crate::error::{Checked, require};
use crate::memory::{BURST_BYTES, Direction, Hierarchy, LINE_BYTES, lines};
use crate::qpu::{Chip, Qpu};
use crate::timing::{Time, ticks};
use crate::{Memory, Quirks, Rule, Stall, Timing, Unit, Waivers};
use quadrille_qpu_asm::LANES;
use quadrille_qpu_asm::setup::{DmaStore, VPM_ROWS};

#[derive(Clone, Copy)]
pub struct Transfer {
    direction: Direction,
    address: u32,
    /// From the start of one row in memory to the next.
    pitch: u32,
    rows: u32,
    row_bytes: u32,
    element_bytes: u32,
    start: Start,
    /// Bytes of the first word before the first element.
    skip: u32,
    /// From one row's start in the VPM to the next: down, and across.
    step: (u32, u32),
}

impl Transfer {
    fn address_of(&self, row: u32) -> u32 {
        self.address.wrapping_add(row * self.pitch)
    }

    fn start_of(&self, row: u32) -> Start {
        Start { y: self.start.y + row * self.step.0, x: self.start.x + row * self.step.1, ..self.start }
    }

    /// The VPM words that it touches.
    fn area(&self) -> Checked<Area> {
        let (words, last) = ((self.skip + self.row_bytes).div_ceil(4), self.start_of(self.rows - 1));
        require(last.y < VPM_ROWS && last.x < LANES as u32, || Rule::DmaShape)?;
        let along = if self.start.horizontal { self.start.x } else { self.start.y % 16 };
        let first = self.start.area(words.min(16 - along));
        // Columns that follow one another down the VPM may start at different depths in their blocks.
        let deepest = if self.start.horizontal {
            along
        } else {
            (0..self.rows).map(|row| self.start_of(row).y % 16).fold(0, u32::max)
        };
        require(deepest + words <= 16, || Rule::DmaShape)?;
        Ok((1..self.rows).fold(first, |all, row| Area {
            rows: all.rows | first.rows << (row * self.step.0),
            columns: all.columns | first.columns << (row * self.step.1),
        }))
    }

    fn check_memory(&self, memory: &Memory, issuer: u32) -> Checked {
        let unit = if self.direction == Direction::Read { Unit::DmaLoad } else { Unit::DmaStore };
        for address in (0..self.rows.min(2)).map(|row| self.address_of(row)) {
            require(address & (self.element_bytes - 1) == 0, || Rule::Misaligned { unit, address })?;
        }
        let check = |address, bytes: u32| memory.check(self.direction, address, bytes as usize);
        if check(self.address, self.span()).is_ok() {
            return Ok(());
        }
        let is_excused = |start| unit == Unit::DmaLoad && memory.excuse(start, self.row_bytes as usize, issuer);
        (0..self.rows)
            .map(|row| self.address_of(row))
            .try_for_each(|start| {
                check(start, self.row_bytes).or_else(|gap| is_excused(start).then_some(()).ok_or(gap))
            })
            .map_err(|address| Box::new(Rule::OutOfBounds { unit, address }))
    }

    /// Bytes from the first in memory to the last.
    fn span(&self) -> u32 {
        (self.rows - 1) * self.pitch + self.row_bytes
    }

    /// Moves the rows, whose memory has been checked. They nearly always lie in one region.
    fn copy(&self, vpm: &mut Vpm, memory: &mut Memory) {
        let length = self.row_bytes as usize;
        if let Some(bytes) = memory.bytes_mut(self.address, self.span() as usize) {
            return (0..self.rows)
                .for_each(|row| self.copy_row(row, vpm, &mut bytes[(row * self.pitch) as usize..][..length]));
        }
        for row in 0..self.rows {
            let start = self.address_of(row);
            match memory.bytes_mut(start, length) {
                Some(bytes) => self.copy_row(row, vpm, bytes),
                None => {
                    // An excused load, which is mapped only in part.
                    let mut bytes = Vec::from_iter((0..self.row_bytes).map(|at| memory.word(start + at) as u8));
                    self.copy_row(row, vpm, &mut bytes);
                }
            }
        }
    }

    #[inline(always)]
    fn copy_row(&self, row: u32, vpm: &mut Vpm, bytes: &mut [u8]) {
        let start = self.start_of(row);
        if self.element_bytes == 4 {
            let step = if start.horizontal { (0, 1) } else { (1, 0) };
            for (bytes, index) in bytes.as_chunks_mut().0.iter_mut().zip(0..) {
                let word = vpm.word(start.y + index * step.0, start.x + index * step.1);
                match self.direction {
                    Direction::Read => *word = u32::from_le_bytes(*bytes),
                    Direction::Write => *bytes = word.to_le_bytes(),
                }
            }
            return;
        }
        for (byte, index) in bytes.iter_mut().zip(self.skip..) {
            let mut element = vpm.element(start, index, 1);
            match self.direction {
                Direction::Read => element.set(u32::from(*byte)),
                Direction::Write => *byte = element.get() as u8,
            }
        }
    }

    fn store(&self, chip: &mut Chip, memory: &mut Memory) {
        match &mut chip.below.stale {
            Some(stale) if self.pitch <= LINE_BYTES => stale.before_store(memory, self.address, self.span()),
            Some(stale) => {
                (0..self.rows).for_each(|row| stale.before_store(memory, self.address_of(row), self.row_bytes))
            }
            None => {}
        }
        if let Some(overwritten) = &mut chip.overwritten {
            let rows = (0..self.rows).map(|row| self.address_of(row));
            overwritten.extend(rows.filter_map(|at| Some((at, memory.bytes(at, self.row_bytes as usize)?.to_vec()))));
        }
        self.copy(&mut chip.vpm, memory);
        if self.element_bytes < 4 && !chip.config.quirks.allows_narrow_stores() {
            (0..self.rows).for_each(|row| chip.spoil_narrow_store(memory, self.address_of(row), self.row_bytes));
        }
        if chip.has(Quirks::STALE_DMA_LOADS) {
            chip.vpm.stored_lines.extend(self.lines());
        }
    }

    fn lines(&self) -> impl Iterator<Item = u32> {
        (0..self.rows).flat_map(|row| lines(self.address_of(row), self.row_bytes))
    }
}

struct Engine {
    free: Time,
    start: Time,
    row: Time,
    burst: Time,
}

impl Engine {
    fn new(costs: [f64; 3]) -> Engine {
        let [start, row, burst] = costs.map(ticks);
        Engine { free: 0, start, row, burst }
    }

    /// Queues a transfer and says when it is done.
    fn run(&mut self, transfer: &Transfer, time: Time, below: &mut Hierarchy) -> Time {
        self.free = self.free.max(time) + self.start;
        let mut moved = 0;
        for address in (0..transfer.rows).map(|row| transfer.address_of(row)) {
            let bursts = (address % BURST_BYTES + transfer.row_bytes).div_ceil(BURST_BYTES);
            moved = below.dram.transfer(transfer.direction, address, bursts, self.free).0;
            self.free += self.row + self.burst * Time::from(bursts);
        }
        self.free = self.free.max(moved);
        self.free
    }
}

pub struct Engines {
    load: Engine,
    store: Engine,
}

impl Engines {
    pub fn new(timing: &Timing) -> Engines {
        Engines {
            load: Engine::new([timing.load_start, timing.load_row, timing.load_burst]),
            store: Engine::new([timing.store_start, timing.store_row, timing.store_burst]),
        }
    }
}

impl Qpu {
    /// A load takes its data at once, the earliest that it could.
    #[inline(never)]
    pub fn start_load(&mut self, address: u32, chip: &mut Chip, memory: &mut Memory) -> Checked {
        chip.loaders |= 1 << self.number;
        let is_safe = chip.sync.mutex_holder() == Some(self.number)
            || chip.allows(Waivers::UNLOCKED_LOAD)
            || (chip.loaders == 1 << self.number && chip.allows(Waivers::LONE_UNLOCKED_LOAD));
        require(is_safe, || Rule::UnlockedLoad)?;
        let load = self.port.load.ok_or(Rule::MissingSetup("DMA load set-up"))?;
        let pitch = load.pitch.or(self.port.load_pitch).or((load.rows == 1).then_some(0));
        let element_bytes = load.width.bytes();
        let transfer = Transfer {
            direction: Direction::Read,
            address,
            pitch: pitch.ok_or(Rule::MissingSetup("DMA load pitch"))?,
            rows: load.rows,
            row_bytes: load.length * element_bytes,
            element_bytes,
            start: Start { y: load.y, x: load.x, horizontal: load.horizontal },
            skip: load.part * element_bytes,
            step: (load.vpm_pitch, 0),
        };
        let area = transfer.area()?;
        chip.vpm.check(self.number, area, true)?;
        self.check_pending_reads(area)?;
        transfer.check_memory(memory, self.pc)?;
        chip.vpm.loading.add(self.number, area);
        transfer.copy(&mut chip.vpm, memory);
        if chip.has(Quirks::NO_NARROW_DMA) && element_bytes < 4
            || chip.has(Quirks::STALE_DMA_LOADS) && transfer.lines().any(|line| chip.vpm.stored_lines.contains(&line))
        {
            chip.vpm.spoil(area, &mut chip.noise);
        }
        chip.vpm.drop_missing_rows(area, chip.config.quirks, &mut chip.noise);
        self.wait_until(self.port.load_done, Stall::DmaLoad);
        self.port.load_done = chip.engines.load.run(&transfer, self.time, &mut chip.below);
        Ok(())
    }

    pub fn wait_for_load(&mut self, chip: &mut Chip) {
        self.wait_until(self.port.load_done, Stall::DmaLoad);
        chip.vpm.loading.release(self.number);
    }

    /// A store reaches memory either at once or when it is waited for, by the toss of a coin.
    #[inline(never)]
    pub fn start_store(&mut self, address: u32, chip: &mut Chip, memory: &mut Memory) -> Checked {
        let StoreSetup { shape, stride } = *self.store_setup(chip);
        let store = shape.ok_or(Rule::MissingSetup("DMA store set-up"))?;
        if let Some(stride) = stride.filter(|stride| stride.block_mode && store.rows > 1) {
            require(store == DmaStore { x: store.x, ..DmaStore::rows(store.y, store.rows, 1) }, || {
                Rule::BadSetup(stride.word())
            })?;
        }
        let gap =
            stride.map(|stride| stride.gap).or((store.rows == 1 || chip.allows(Waivers::UNSET_STRIDE)).then_some(0));
        let element_bytes = store.width.bytes();
        let row_bytes = store.length * element_bytes;
        let transfer = Transfer {
            direction: Direction::Write,
            address,
            pitch: row_bytes + gap.ok_or(Rule::MissingSetup("DMA store stride"))?,
            rows: store.rows,
            row_bytes,
            element_bytes,
            start: Start { y: store.y, x: store.x, horizontal: store.horizontal },
            skip: store.part * element_bytes,
            step: if store.horizontal { (1, 0) } else { (0, 1) },
        };
        let area = transfer.area()?;
        chip.vpm.check(self.number, area, false)?;
        transfer.check_memory(memory, self.pc)?;
        chip.vpm.unflushed.release(self.number);
        chip.vpm.storing.add(self.number, area);
        self.finish_store(chip, memory);
        self.port.store_done = chip.engines.store.run(&transfer, self.time, &mut chip.below);
        if chip.noise.coin() {
            self.port.held_store = Some(transfer);
        } else {
            transfer.store(chip, memory);
            self.overtake_gathers(address, transfer.span(), memory);
        }
        Ok(())
    }

    /// GPU_FFT starts stores back to back, so one must stall until the last is done.
    fn finish_store(&mut self, chip: &mut Chip, memory: &mut Memory) {
        self.wait_until(self.port.store_done, Stall::DmaStore);
        if let Some(transfer) = self.port.held_store.take() {
            transfer.store(chip, memory);
        }
    }

    pub fn wait_for_store(&mut self, chip: &mut Chip, memory: &mut Memory) {
        self.finish_store(chip, memory);
        chip.vpm.storing.release(self.number);
    }
}
