//! The emulator as a machine.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use memmap2::{MmapMut, MmapRaw, UncheckedAdvice};
use quadrille_backend::qpu::MAX_PIECE_SLOTS;
use quadrille_emulator::{self as emulator, Config, Emulator, Entry, Quirks, Report, RunOptions};

use super::heap::Heap;
use super::machine::{Machine, Piece, Trap};
use crate::device::Mapped;
use crate::sync::lock;
use crate::{BUFFER_ALIGNMENT, Device, DeviceInfo, DeviceKind, Error, Result};

const MEMORY_BYTES: usize = 256 << 20;
/// Where a Pi 3B with `gpu_mem=256` has it, through the uncached alias.
const BUS_ADDRESS: u32 = 0xEF00_0000;
/// A multiple of every host's page size.
const PAGE_BYTES: usize = 64 << 10;

struct Emulated {
    info: DeviceInfo,
    quirks: Quirks,
    ram: Arc<Ram>,
    emulator: Mutex<Emulator>,
}

/// Its free parts are always zero.
struct Ram {
    pages: MmapRaw,
    heap: Mutex<Heap>,
}

struct Block {
    ram: Arc<Ram>,
    range: Range<usize>,
}

impl Device {
    /// An emulated Raspberry Pi 3B. `seed` picks among the plausible results of what is not known about the chip.
    pub fn emulator(seed: u64) -> Result<Self> {
        Self::emulator_with_quirks(seed, Quirks::empty())
    }

    /// One on which some of the compiler's assumptions are false.
    pub fn emulator_with_quirks(seed: u64, quirks: Quirks) -> Result<Self> {
        let device = Self::of_machine(Emulated::new(Config { seed, quirks, ..Config::default() })?);
        Ok(device.reopened_by(move || Self::emulator_with_quirks(seed, quirks)))
    }
}

impl Emulated {
    fn new(config: Config) -> Result<Self> {
        let pages = MmapMut::map_anon(MEMORY_BYTES).map_err(|error| Error::OutOfMemory(error.to_string()))?;
        let name = "VideoCore IV (emulated Raspberry Pi 3B)".into();
        Ok(Self {
            info: super::describe(DeviceKind::Emulator, name, MEMORY_BYTES as u64),
            quirks: config.quirks,
            ram: Arc::new(Ram { pages: pages.into(), heap: Mutex::new(Heap::new(MEMORY_BYTES)) }),
            emulator: Mutex::new(Emulator::new(config)),
        })
    }
}

impl Ram {
    fn at(&self, range: &Range<usize>) -> NonNull<u8> {
        assert!(range.start <= range.end && range.end <= MEMORY_BYTES, "outside the emulator's memory");
        NonNull::new(self.pages.as_mut_ptr().wrapping_add(range.start)).expect("a mapping is never at address 0")
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let Range { start, end } = self.range;
        let pages = start.next_multiple_of(PAGE_BYTES)..end / PAGE_BYTES * PAGE_BYTES;
        // SAFETY: nothing else uses the block. Dropped pages of a private mapping come back as zeros.
        unsafe {
            let is_dropped = !pages.is_empty()
                && self.ram.pages.unchecked_advise_range(UncheckedAdvice::DontNeed, pages.start, pages.len()).is_ok();
            for rest in if is_dropped { [start..pages.start, pages.end..end] } else { [start..end, 0..0] } {
                self.ram.at(&rest).write_bytes(0, rest.len());
            }
        }
        lock(&self.ram.heap).give_back(start..end);
    }
}

/// The whole words of `ranges`, with none twice.
pub(super) fn joined(ranges: &[Range<u32>]) -> Vec<Range<u32>> {
    let mut words: Vec<_> = ranges.iter().map(|range| range.start..range.end.next_multiple_of(4)).collect();
    words.sort_unstable_by_key(|range| range.start);
    words.dedup_by(|next, kept| {
        let joins = next.start <= kept.end;
        if joins {
            kept.end = kept.end.max(next.end);
        }
        joins
    });
    words
}

impl Machine for Emulated {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, bytes: usize) -> Result<Mapped> {
        let range = bytes.checked_next_multiple_of(BUFFER_ALIGNMENT).and_then(|bytes| lock(&self.ram.heap).take(bytes));
        let range = range.ok_or_else(|| Error::OutOfMemory(format!("there is no room for {bytes} more bytes")))?;
        let (pointer, address) = (self.ram.at(&range), BUS_ADDRESS + range.start as u32);
        // SAFETY: the heap hands out each byte once, and the block keeps the mapping alive.
        Ok(unsafe { Mapped::new(pointer, bytes, address, Box::new(Block { ram: self.ram.clone(), range })) })
    }

    fn quirks(&self, known: Quirks) -> Result<Quirks> {
        Ok(known | self.quirks)
    }

    fn execute(&self, piece: &Piece) -> Result<Option<Report>, Trap> {
        let mut memory = emulator::Memory::new();
        let words = joined(piece.ranges);
        for range in &words {
            let offsets = (range.start - BUS_ADDRESS) as usize..(range.end - BUS_ADDRESS) as usize;
            // SAFETY: the launch has locked its buffers and its workspace, and the ranges are disjoint.
            let bytes = unsafe { std::slice::from_raw_parts_mut(self.ram.at(&offsets).as_ptr(), offsets.len()) };
            memory.map(range.start, bytes).expect("the ranges are disjoint and aligned");
        }
        // Code without narrow stores rewrites the rest of a buffer's last word.
        memory.restrict(piece.ranges, if self.quirks.allows_narrow_stores() { piece.ranges } else { &words });
        memory.excuse_loads(piece.excused);
        let entries: Vec<_> = piece.entries.iter().map(|&(code, uniforms)| Entry { code, uniforms }).collect();
        let max_slots = Some(MAX_PIECE_SLOTS);
        let options =
            RunOptions { stop: Some(piece.is_late), max_slots, profile: piece.profile, ..RunOptions::default() };
        match lock(&self.emulator).run(&mut memory, &entries, &options) {
            Ok(report) if report.slots <= MAX_PIECE_SLOTS => Ok(Some(report)),
            Err(error) if error != emulator::Error::Stopped || (piece.is_late)() => {
                Err(Trap { message: error.to_string(), code_address: error.code_address() })
            }
            _ => {
                let message =
                    format!("the QPUs ran for {MAX_PIECE_SLOTS} slots without yielding, which may reset a board");
                Err(Trap { message, code_address: None })
            }
        }
    }
}
