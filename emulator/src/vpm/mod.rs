//! The VPM: its words, who has a claim on which, and each QPU's set-up.

mod access;
mod dma;

pub use dma::Engines;

use crate::bandwidth::Bandwidth;
use crate::error::Checked;
use crate::noise::Noise;
use crate::timing::{Time, ticks};
use crate::vector::Vector;
use crate::{Config, Quirks, Rule, Waivers};
use quadrille_qpu_asm::setup::{DmaLoad, DmaStore, DmaStoreStride, VPM_ROWS, VpmAccess};
use quadrille_qpu_asm::{LANES, QPUS};
use rustc_hash::FxHashSet;

const ROWS: usize = VPM_ROWS as usize;

/// The words in any of some rows and any of some columns, as bit masks.
#[derive(Clone, Copy, Default)]
struct Area {
    rows: u64,
    columns: u16,
}

impl Area {
    /// Neither count is 0.
    #[inline(always)]
    fn new(y: u32, rows: u32, x: u32, columns: u32) -> Area {
        Area { rows: u64::MAX >> (64 - rows) << y, columns: u16::MAX >> (16 - columns) << x }
    }

    #[inline(always)]
    fn each_row(self) -> impl Iterator<Item = usize> {
        let rests = std::iter::successors(Some(self.rows), |rest| Some(rest & rest.wrapping_sub(1)));
        rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as usize)
    }

    /// The rows in which the two have a word in common.
    #[inline(always)]
    fn overlap(self, other: Area) -> u64 {
        if self.columns & other.columns == 0 { 0 } else { self.rows & other.rows }
    }
}

/// Words that each QPU has left in some unfinished state.
#[derive(Default)]
struct Claims {
    /// Each QPU's rows in any column: enough to clear most accesses.
    rows: [u64; QPUS],
    /// The areas that make up those rows. What a QPU with no rows has here is left over.
    areas: [Vec<Area>; QPUS],
}

impl Claims {
    /// Areas of the same columns are joined, which leaves one as a rule and bounds their number.
    #[inline(always)]
    fn add(&mut self, qpu: usize, area: Area) {
        let areas = &mut self.areas[qpu];
        if self.rows[qpu] == 0 {
            areas.clear();
        }
        match areas.iter_mut().find(|held| held.columns == area.columns) {
            Some(held) => held.rows |= area.rows,
            None => areas.push(area),
        }
        self.rows[qpu] |= area.rows;
    }

    fn release(&mut self, qpu: usize) {
        self.rows[qpu] = 0;
    }

    /// The columns of a row that one QPU has claimed.
    fn columns(&self, qpu: usize, row: usize) -> u16 {
        let areas = self.areas[qpu].iter().filter(|area| (self.rows[qpu] & area.rows) >> row & 1 != 0);
        areas.fold(0, |columns, area| columns | area.columns)
    }

    /// A QPU, other than `except`, that has a claim in `area`, and the row.
    #[inline(always)]
    fn conflict(&self, area: Area, except: Option<usize>) -> Option<(usize, u32)> {
        let mut claimants = 0u32;
        for qpu in 0..QPUS {
            claimants |= u32::from(self.rows[qpu] & area.rows != 0) << qpu;
        }
        claimants &= !except.map_or(0, |qpu| 1 << qpu);
        while claimants != 0 {
            let qpu = claimants.trailing_zeros() as usize;
            let rows = self.areas[qpu].iter().fold(0, |rows, held| rows | held.overlap(area));
            if rows != 0 {
                return Some((qpu, rows.trailing_zeros()));
            }
            claimants &= claimants - 1;
        }
        None
    }
}

pub struct Vpm {
    rows: [Vector; ROWS],
    /// A DMA holds its words until its QPU has waited, however long ago the model finished it.
    storing: Claims,
    loading: Claims,
    /// Writes that may still be queued in the QPU.
    unflushed: Claims,
    /// What the words in `unflushed` held before.
    older: [Vector; ROWS],
    checks_flushes: bool,
    /// What any QPU wrote last, for [`Quirks::SHARED_STORE_SETUP`].
    store_setup: StoreSetup,
    /// The lines of this launch's stores, for [`Quirks::STALE_DMA_LOADS`].
    stored_lines: FxHashSet<u32>,
    read_port: Bandwidth,
    write_port: Bandwidth,
    vector_time: Time,
    latency: Time,
}

impl Vpm {
    pub fn new(config: &Config) -> Vpm {
        Vpm {
            rows: [Vector::default(); ROWS],
            storing: Claims::default(),
            loading: Claims::default(),
            unflushed: Claims::default(),
            older: [Vector::default(); ROWS],
            checks_flushes: !config.waivers.contains(Waivers::UNFLUSHED_VPM),
            store_setup: StoreSetup::default(),
            stored_lines: FxHashSet::default(),
            read_port: Bandwidth::new(),
            write_port: Bandwidth::new(),
            vector_time: ticks(config.timing.vpm_vector),
            latency: ticks(config.timing.vpm_latency),
        }
    }

    pub fn begin(&mut self, garbage: &[Vector]) {
        self.rows.copy_from_slice(&garbage[..ROWS]);
        self.store_setup = StoreSetup::default();
        self.stored_lines.clear();
        for claims in [&mut self.storing, &mut self.loading, &mut self.unflushed] {
            claims.rows = [0; QPUS];
        }
    }

    pub fn has_dma(&self, qpu: usize) -> bool {
        self.storing.rows[qpu] | self.loading.rows[qpu] != 0
    }

    /// Whether DMA leaves the words free to be read, or with `writes` changed.
    #[inline(always)]
    fn check_dma(&self, area: Area, writes: bool) -> Checked {
        let storing = if writes { self.storing.conflict(area, None) } else { None };
        match storing.or(self.loading.conflict(area, None)) {
            Some((owner, row)) => Err(Box::new(Rule::VpmInFlight { row, owner })),
            None => Ok(()),
        }
    }

    /// Another QPU whose writes to the words may not have arrived, and the row.
    #[inline(always)]
    fn unflushed_by_other(&self, qpu: usize, area: Area) -> Option<(usize, u32)> {
        self.unflushed.conflict(area, Some(qpu)).filter(|_| self.checks_flushes)
    }

    /// The rules for a write or a DMA.
    #[inline(always)]
    fn check(&self, qpu: usize, area: Area, writes: bool) -> Checked {
        self.check_dma(area, writes)?;
        self.unflushed_by_other(qpu, area)
            .map_or(Ok(()), |(owner, row)| Err(Box::new(Rule::VpmUnflushed { row, owner })))
    }

    /// Notes words that `qpu` is about to write.
    #[inline(always)]
    fn queue_write(&mut self, qpu: usize, area: Area) {
        for row in area.each_row() {
            let first_written = area.columns & !self.unflushed.columns(qpu, row);
            self.older[row] = self.older[row].with(first_written, &self.rows[row]);
        }
        self.unflushed.add(qpu, area);
    }

    /// Takes back the unflushed writes of QPUs other than `reader` in the rows of `area`. A second call restores them.
    #[inline(never)]
    fn swap_unflushed(&mut self, reader: usize, area: Area) {
        for row in area.each_row() {
            let others = (0..QPUS).filter(|&qpu| qpu != reader);
            let columns = others.fold(0, |columns, qpu| columns | self.unflushed.columns(qpu, row));
            let (new, old) = (self.rows[row], self.older[row]);
            (self.rows[row], self.older[row]) = (new.with(columns, &old), old.with(columns, &new));
        }
    }

    #[cold]
    fn spoil(&mut self, area: Area, noise: &mut Noise) {
        area.each_row().for_each(|row| self.rows[row] = self.rows[row].with(area.columns, &noise.vector()));
    }

    /// Loses what has just been written to rows that the chip does not have.
    #[inline(always)]
    fn drop_missing_rows(&mut self, written: Area, quirks: Quirks, noise: &mut Noise) {
        if quirks.contains(Quirks::SHORT_VPM) {
            self.spoil(Area { rows: written.rows & u64::MAX << quirks.vpm_rows(), ..written }, noise);
        }
    }

    /// The 16 rows that a column lies in, and its place in them.
    #[inline(always)]
    fn column(&mut self, start: Start) -> (&mut [Vector; LANES], usize) {
        (&mut self.rows.as_chunks_mut().0[start.y as usize % ROWS / LANES], start.x as usize % LANES)
    }

    /// Element `index` of `bytes` each, counted along a row or down a column from a word.
    #[inline(always)]
    fn element(&mut self, start: Start, index: u32, bytes: u32) -> Element<'_> {
        let (word, shift) = (index * bytes / 4, index * bytes % 4 * 8);
        let (y, x) = if start.horizontal { (start.y, start.x + word) } else { (start.y + word, start.x) };
        Element { word: self.word(y, x), shift, mask: u32::MAX >> (32 - 8 * bytes) }
    }

    #[inline(always)]
    fn word(&mut self, y: u32, x: u32) -> &mut u32 {
        &mut self.rows[y as usize % ROWS].0[x as usize % LANES]
    }
}

/// A word of the VPM, and the direction in which to go on from it.
#[derive(Clone, Copy)]
struct Start {
    y: u32,
    x: u32,
    horizontal: bool,
}

impl Start {
    #[inline(always)]
    fn area(self, words: u32) -> Area {
        if self.horizontal { Area::new(self.y, 1, self.x, words) } else { Area::new(self.y, words, self.x, 1) }
    }
}

/// A byte, half or word.
struct Element<'a> {
    word: &'a mut u32,
    shift: u32,
    mask: u32,
}

impl Element<'_> {
    #[inline(always)]
    fn get(&self) -> u32 {
        *self.word >> self.shift & self.mask
    }

    #[inline(always)]
    fn set(&mut self, value: u32) {
        *self.word = *self.word & !(self.mask << self.shift) | (value & self.mask) << self.shift;
    }
}

#[derive(Clone, Copy, Default)]
struct StoreSetup {
    shape: Option<DmaStore>,
    stride: Option<DmaStoreStride>,
}

/// One QPU's set-up and unfinished work.
#[derive(Default)]
pub struct Port {
    /// `count` is the vectors left.
    read: Option<VpmAccess>,
    read_ready: Time,
    write: Option<VpmAccess>,
    load: Option<DmaLoad>,
    load_pitch: Option<u32>,
    load_done: Time,
    store_setup: StoreSetup,
    store_done: Time,
    /// A store that has not reached memory yet.
    held_store: Option<dma::Transfer>,
}

impl Port {
    pub fn has_reads(&self) -> bool {
        self.read.is_some()
    }
}
