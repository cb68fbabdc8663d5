//! The board as a device.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use quadrille_qpu_asm::v3d::{Chip, QPUS_PER_SLICE, Version};

use super::drm::{self, Node, Object, Param};
use super::{counters, obstacle, probes};
use crate::device::{HostAccess, Mapped};
use crate::devices::qpu::{Chunk, Counts, Gpu, Job, Machine, Piece, Pool, Probe, Start, TAGGED_ADDRESSES, Trap};
use crate::fork::Owned;
use crate::sync::lock;
use crate::{DeviceInfo, DeviceKind, Error, Obstacle, Quirks, Result, System};

/// A multiple of every page size that Linux has on these boards.
const PAGE_BYTES: usize = 64 << 10;
/// Follows each allocation. How far the GPU reads ahead, and how long its cache lines are, is not known.
const MARGIN_BYTES: usize = 512;
/// Of the 4 GB that all processes share. A 32-bit process has less room to map it.
const MOST_MEMORY: u64 = if usize::BITS > 32 { 2 << 30 } else { 1 << 30 };

pub(super) struct V3d {
    pub chip: Chip,
    info: DeviceInfo,
    state: Owned<State>,
}

struct State {
    node: Arc<Node>,
    pool: Pool<Object>,
    is_probed: Mutex<bool>,
    /// For jobs to name, or 0.
    monitor: AtomicU32,
    /// Waiting for a job has failed, so it may still be using memory that we have since given to others.
    is_lost: AtomicBool,
}

pub(super) fn model(system: &dyn System) -> Option<String> {
    Some(system.text("/proc/device-tree/model").trim_end_matches('\0').to_string()).filter(|model| !model.is_empty())
}

pub(super) fn version(chip: Chip) -> String {
    format!("V3D {}.{}", if chip.version == Version::V42 { "4.2" } else { "7.1" }, chip.revision)
}

fn identify(node: &Node) -> Result<Chip, Obstacle> {
    let read = |param| node.param(param).map_err(obstacle::silent_driver);
    let (core0, core1, hub3) = (read(Param::CoreIdent0)?, read(Param::CoreIdent1)?, read(Param::HubIdent3)?);
    let (major, minor, slices, qpus_each) = (core0 >> 24 & 255, core1 & 15, core1 >> 4 & 15, core1 >> 8 & 15);
    let has_usual_shape = (1..=4).contains(&slices) && qpus_each == QPUS_PER_SLICE as u64;
    let version = match (major, minor) {
        (4, 2) if has_usual_shape => Version::V42,
        (7, 1) if has_usual_shape => Version::V71,
        _ => return Err(obstacle::unknown_chip(&format!("V3D {major}.{minor} with {slices} x {qpus_each} QPUs"))),
    };
    if node.param(Param::SupportsCompute).unwrap_or(0) == 0 {
        return Err(obstacle::no_compute());
    }
    Ok(Chip { version, revision: (hub3 >> 8) as u8, slices: slices as u8 })
}

impl V3d {
    pub fn open(system: Arc<dyn System>) -> Result<Self, Obstacle> {
        let name = drm::find_node(&*system).ok_or_else(|| obstacle::no_driver(&*system))?;
        let node = Node::open(system.clone(), &name).map_err(|error| obstacle::closed_node(&name, &error))?;
        let chip = identify(&node)?;
        // The GPU's memory is RAM that cannot be swapped out, so Linux keeps a quarter.
        let memory = system.memory("MemTotal").map_or(MOST_MEMORY / 4, |total| (total / 4 * 3).min(MOST_MEMORY));
        let name = format!("{} ({})", Gpu::V3d(chip).name(), model(&*system).unwrap_or_else(|| version(chip)));
        let state = State {
            node: Arc::new(node),
            pool: Pool::default(),
            is_probed: Mutex::new(false),
            monitor: AtomicU32::new(0),
            is_lost: AtomicBool::new(false),
        };
        let info = crate::devices::qpu::describe(Gpu::V3d(chip), DeviceKind::V3d, name, memory >> 20 << 20);
        Ok(Self { chip, info, state: Owned::new(state) })
    }

    /// How often Linux has reset the GPU, for anyone's fault.
    pub fn resets(&self) -> Option<u64> {
        self.state.node.param(Param::Resets).ok()
    }

    fn state(&self) -> Result<&State> {
        const LOST: &str = "Linux did not say when a job ended, so this process no longer uses the GPU";
        let state = self.state.own()?;
        if state.is_lost.load(Ordering::SeqCst) { Err(Error::Device(LOST.into())) } else { Ok(state) }
    }

    fn grow(&self, bytes: usize) -> io::Result<Chunk<Object>> {
        let held: u64 = self.state.pool.chunks().iter().map(|chunk| chunk.bytes() as u64).sum();
        if held + bytes as u64 > self.info.global_memory {
            return Err(io::Error::other(format!("this process has {} MiB of the GPU's memory", held >> 20)));
        }
        let object = self.state.node.create(bytes as u32)?;
        let (start, tagged) = (u64::from(object.address), TAGGED_ADDRESSES);
        if start < tagged.end.into() && start + bytes as u64 > tagged.start.into() {
            return Err(io::Error::other("the addresses that all programs share are nearly used up"));
        }
        Ok(Chunk::new(object.map(bytes)?, object.address, HostAccess::WriteCombined, object).already_zeroed())
    }

    /// Runs the probes that generated code depends on, all at once.
    pub fn run_probes(&self) -> Result<(), String> {
        let needed = Vec::from_iter(probes::ALL.iter().filter(|probe| probe.is_needed));
        let trials = needed.iter().map(|probe| probe.prepare(self.gpu(), &|bytes| self.allocate(bytes)));
        let trials = trials.collect::<Result<Vec<_>>>().map_err(|error| error.to_string())?;
        let jobs = trials.iter().filter_map(|trial| Job::of(&trial.start, &trial.ranges()));
        for ((probe, trial), ran) in needed.iter().zip(&trials).zip(self.execute_jobs(&Vec::from_iter(jobs))) {
            ran.map_err(|trap| trap.message)?;
            trial.check().map_err(|error| {
                let (name, statement) = (probe.name(), probe.statement());
                format!("the GPU fails the probe `{name}`. Generated code needs this: {statement} {error}")
            })?;
        }
        Ok(())
    }
}

impl Machine for V3d {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn gpu(&self) -> Gpu {
        Gpu::V3d(self.chip)
    }

    fn probes(&self) -> Vec<&'static dyn Probe> {
        probes::all()
    }

    fn allocate(&self, bytes: usize) -> Result<Mapped> {
        let memory =
            self.state()?.pool.allocate(bytes.saturating_add(MARGIN_BYTES), PAGE_BYTES, |bytes| self.grow(bytes));
        let no_room = |error| Error::OutOfMemory(format!("the GPU has no room for {bytes} more bytes: {error}"));
        Ok(memory.map_err(no_room)?.narrow(0..bytes))
    }

    /// No assumption about this chip has a way round, so it has no quirks or is of no use.
    fn quirks(&self, _known: Quirks) -> Result<Quirks> {
        let mut is_probed = lock(&self.state()?.is_probed);
        if !*is_probed {
            let refusal = |problem| Error::Unavailable(Obstacle::new(problem, obstacle::REPORT).to_string());
            self.run_probes().map_err(refusal)?;
            *is_probed = true;
        }
        Ok(Quirks::empty())
    }

    fn execute(&self, piece: &Piece) -> Result<Option<Counts>, Trap> {
        let job = Job::of(piece.start, piece.ranges).ok_or_else(|| Trap::new(Start::FOREIGN))?;
        self.execute_jobs(&[job]).into_iter().try_for_each(|result| result).map(|()| None)
    }

    fn execute_jobs(&self, jobs: &[Job]) -> Vec<Result<(), Trap>> {
        let state = match self.state() {
            Ok(state) => state,
            Err(error) => return vec![Err(Trap::new(error)); jobs.len()],
        };
        let (chunks, resets) = (state.pool.chunks(), self.resets());
        let (mut submitted, mut last) = (0, None);
        let refusal = jobs.iter().try_for_each(|job| {
            let used = chunks.iter().filter(|chunk| job.addresses.iter().any(|&address| chunk.contains(address)));
            let handles = Vec::from_iter(used.map(|chunk| chunk.lease.handle));
            let result = state.node.submit(job.words, &handles, state.monitor.load(Ordering::Relaxed));
            result.map_err(|error| Trap::new(format!("Linux refused the job: {error}")))?;
            (submitted, last) = (submitted + 1, handles.first().copied());
            Ok(())
        });
        let waited = last.map_or(Ok(()), |handle| state.node.wait(handle)).map_err(|error| {
            state.is_lost.store(true, Ordering::SeqCst);
            Trap::new(format!("cannot wait for the GPU: {error}"))
        });
        // Linux runs an innocent job again after a reset, from the start, so even one that completed may be wrong.
        let was_reset = || Trap::new("Linux reset the GPU while the kernel ran");
        let ran =
            waited.and_then(|()| if resets.is_none() || resets == self.resets() { Ok(()) } else { Err(was_reset()) });
        (0..jobs.len()).map(|index| if index < submitted { ran.clone() } else { refusal.clone() }).collect()
    }

    fn count_during(&self, work: &mut dyn FnMut()) -> Vec<(&'static str, u64)> {
        let (names, numbers) = counters::of(self.chip.version);
        let monitor = self.state().ok().and_then(|state| state.node.monitor(&numbers).ok());
        self.state.monitor.store(monitor.as_ref().map_or(0, |monitor| monitor.id), Ordering::Relaxed);
        work();
        self.state.monitor.store(0, Ordering::Relaxed);
        names.into_iter().zip(monitor.and_then(|monitor| monitor.values().ok()).unwrap_or_default()).collect()
    }
}
