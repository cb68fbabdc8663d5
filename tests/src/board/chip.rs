//! The state of the simulated chip: its memory and its power.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use memmap2::MmapOptions;
use quadrille_emulator::{Config, Emulator, Leftovers, Quirks};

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
    /// The kernel takes too long, but ends by itself if its power is not cut.
    Slow,
    /// The kernel ends, but has written outside the VPM's reservation.
    VpmError,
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

/// QPUs that are out of control.
pub(super) struct Runaway {
    pub mishap: Mishap,
    /// Of the memory that they may write.
    pub handles: Vec<u32>,
    /// How many have come since theirs.
    pub launches: u32,
}

pub struct Chip {
    pub events: Vec<Event>,
    /// Strikes the next launch that stores anything.
    pub mishap: Option<Mishap>,
    pub is_power_broken: bool,
    /// Linux or the firmware needs the GPU itself, so no program can cut its power.
    pub is_power_pinned: bool,
    /// How many have enabled the QPUs.
    pub users: u32,
    pub is_drawing: bool,
    /// Launches that have stored something.
    pub launches: usize,
    pub(super) setup: Setup,
    pub(super) root: PathBuf,
    /// By handle.
    pub(super) regions: BTreeMap<u32, Region>,
    pub(super) next_handle: u32,
    pub(super) has_power: bool,
    pub(super) is_linux_powering: bool,
    /// The power has failed, and stays off until it is switched off.
    pub(super) is_tripped: bool,
    pub(super) is_caller_killed: bool,
    pub(super) leftovers: Leftovers,
    pub(super) v3d: super::v3d::State,
    pub(super) runaway: Option<Runaway>,
    pub(super) emulator: Emulator,
}

impl Chip {
    pub(super) fn new(setup: Setup, root: &Path) -> Self {
        Self {
            events: Vec::new(),
            mishap: None,
            is_power_broken: false,
            is_power_pinned: false,
            users: 0,
            is_drawing: false,
            launches: 0,
            setup,
            root: root.into(),
            regions: BTreeMap::new(),
            next_handle: 1,
            has_power: false,
            is_linux_powering: false,
            is_tripped: false,
            is_caller_killed: false,
            leftovers: Leftovers::default(),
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
        let handles = self.runaway.as_ref().map(|runaway| &runaway.handles);
        assert!(handles.is_none_or(|handles| handles.iter().all(is_safe)), "running QPUs have lost their memory");
        handles.is_some()
    }

    /// Replaces the QPUs by ones on which some assumptions are false.
    pub fn set_quirks(&mut self, quirks: Quirks, seed: u64) {
        self.emulator = Emulator::new(Config { quirks, seed, ..Config::default() });
    }

    /// Another program's launch, which takes no lock of ours.
    pub fn run_other_program(&mut self, leftovers: Leftovers) {
        self.update_power();
        (self.leftovers, self.v3d.completed) = (leftovers, 12);
    }

    pub fn shade_vertices(&mut self) {
        self.update_power();
        self.v3d.has_shaded_vertices = true;
    }

    pub fn vpm_base(&self) -> u32 {
        self.v3d.vpm_base
    }

    pub fn has_power(&mut self) -> bool {
        self.update_power();
        self.has_power
    }

    pub(super) fn update_power(&mut self) {
        let is_wanted = self.users > 0 || self.is_linux_powering || self.is_power_pinned || self.is_drawing;
        self.is_tripped &= is_wanted;
        let is_on = is_wanted && !self.is_power_broken && !self.is_tripped;
        if !is_on && self.has_power && self.is_running_away() {
            self.runaway.take_if(|runaway| matches!(runaway.mishap, Mishap::Hang | Mishap::Slow | Mishap::Kill));
        }
        if is_on != std::mem::replace(&mut self.has_power, is_on) {
            self.v3d = super::v3d::State::after_power_up(self.setup.has_overlay);
        }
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
}
