//! The state of the simulated chip, its memory and its QPUs.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use memmap2::MmapOptions;
use quadrille_emulator::{Config, Emulator, Entry, Memory, RunOptions};

use super::Setup;

/// What a process did to the hardware.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A request number and its argument, as it was sent.
    Ioctl(u32, Vec<u32>),
    /// A register's offset and its new value.
    Write(usize, u32),
    PowerControl(String),
}

/// What goes wrong with a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// The QPUs run until their power is cut.
    Hang,
    /// They go on even then.
    HangForGood,
    /// The process dies, and the QPUs run until their power is cut.
    Kill,
    /// The power fails.
    PowerCut,
    /// The QPUs hang, and the firmware never answers again.
    FirmwareHang,
}

/// Memory that the firmware or CMA has handed out.
#[derive(Clone)]
pub(super) struct Region {
    pub physical: Range<u32>,
    pub address: u32,
    pub is_locked: bool,
    /// For CMA memory, a file that is locked for as long as any descriptor or mapping of it is left.
    pub buffer: Option<PathBuf>,
}

impl Region {
    pub fn is_alive(&self) -> bool {
        self.buffer.as_ref().is_none_or(|path| File::open(path).unwrap().try_lock().is_err())
    }
}

pub struct Chip {
    pub events: Vec<Event>,
    /// Strikes the next launch.
    pub mishap: Option<Mishap>,
    pub is_power_broken: bool,
    pub is_drawing: bool,
    /// Launches that ran to their end.
    pub launches: usize,
    pub(super) setup: Setup,
    pub(super) root: PathBuf,
    /// By handle.
    pub(super) regions: BTreeMap<u32, Region>,
    pub(super) next_handle: u32,
    pub(super) has_power: bool,
    pub(super) v3d: super::v3d::State,
    /// While QPUs run out of control, why, and the handles of the memory that they may write.
    pub(super) runaway: Option<(Mishap, Vec<u32>)>,
    emulator: Emulator,
}

impl Chip {
    pub(super) fn new(setup: Setup, root: &Path) -> Self {
        Self {
            events: Vec::new(),
            mishap: None,
            is_power_broken: false,
            is_drawing: false,
            launches: 0,
            setup,
            root: root.into(),
            regions: BTreeMap::new(),
            next_handle: 1,
            has_power: false,
            v3d: Default::default(),
            runaway: None,
            emulator: Emulator::new(Config::default()),
        }
    }

    /// The number of allocations that are still held, by the firmware and by CMA.
    pub fn allocations(&self) -> usize {
        self.regions.values().filter(|region| region.is_alive()).count()
    }

    /// Whether QPUs are out of control. Panics if any memory that they may write has been freed.
    pub fn is_running_away(&self) -> bool {
        let is_safe = |handle| self.regions.get(handle).is_some_and(|region| region.is_locked && region.is_alive());
        let handles = self.runaway.as_ref().map(|(_, handles)| handles);
        assert!(handles.is_none_or(|handles| handles.iter().all(is_safe)), "running QPUs have lost their memory");
        handles.is_some()
    }

    pub fn set_power(&mut self, is_on: bool) {
        if !is_on && self.is_running_away() {
            self.runaway.take_if(|(mishap, _)| matches!(mishap, Mishap::Hang | Mishap::Kill));
        }
        if is_on != self.has_power {
            self.v3d = super::v3d::State::after_power_up(self.setup.has_overlay);
        }
        self.has_power = is_on && !self.is_power_broken;
    }

    /// The first free range of `bytes` in `area`.
    pub(super) fn find_room(&self, area: Range<u32>, bytes: u32) -> Option<Range<u32>> {
        let taken: Vec<_> = self.regions.values().filter(|region| region.is_alive()).map(|it| &it.physical).collect();
        let starts = [area.start].into_iter().chain(taken.iter().map(|range| range.end));
        let mut candidates = starts.filter_map(|start| Some(start..start.checked_add(bytes)?));
        candidates.find(|it| {
            area.start <= it.start
                && it.end <= area.end
                && taken.iter().all(|other| other.end <= it.start || it.end <= other.start)
        })
    }

    pub(super) fn add_region(&mut self, region: Region) -> u32 {
        self.regions.insert(self.next_handle, region);
        self.next_handle += 1;
        self.next_handle - 1
    }

    pub(super) fn map(&self, region: &Region) -> memmap2::MmapMut {
        let (path, offset) =
            region.buffer.clone().map_or((self.root.join("dev/mem"), region.physical.start), |path| (path, 0));
        let file = File::options().read(true).write(true).open(path).unwrap();
        // SAFETY: the runtime leaves a launch's memory alone while the simulated hardware has it.
        unsafe { MmapOptions::new().offset(offset.into()).len(region.physical.len()).map_mut(&file) }.unwrap()
    }

    /// Runs programs, which `entries` may look up in memory. Returns whether they end.
    pub(super) fn run(&mut self, keep_caches: bool, entries: impl FnOnce(&Memory) -> Vec<Entry>) -> bool {
        let is_stuck = self.is_running_away();
        self.regions.retain(|_, region| region.is_alive());
        let regions = self.regions.iter().filter(|(_, region)| region.is_locked);
        match self.mishap.take() {
            _ if is_stuck || !self.has_power => return false,
            Some(Mishap::PowerCut) => self.has_power = false,
            Some(mishap) => {
                self.runaway = Some((mishap, regions.map(|(&handle, _)| handle).collect()));
                if mishap == Mishap::Kill {
                    std::panic::resume_unwind(Box::new("killed"));
                }
            }
            None => {
                let mut mappings: Vec<_> = regions.map(|(_, region)| (region.address, self.map(region))).collect();
                let mut memory = Memory::new();
                for (address, bytes) in &mut mappings {
                    assert_eq!(*address & 0xc000_0000, self.setup.coherent_alias(), "the ARM would see stale data");
                    memory.map(*address, bytes).unwrap();
                }
                let (entries, options) = (entries(&memory), RunOptions { keep_caches, ..RunOptions::default() });
                let report =
                    self.emulator.run(&mut memory, &entries, &options).unwrap_or_else(|error| panic!("{error}"));
                assert_eq!(
                    report.interrupts, 1,
                    "the firmware waits for one interrupt, after all programs have joined"
                );
                assert!(self.emulator.config().timing.seconds(report.slots) < 0.4, "a piece nears the mailbox's limit");
                self.launches += 1;
                return true;
            }
        }
        false
    }
}
