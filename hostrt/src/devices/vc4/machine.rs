//! The board as a device. Opening it only asks questions: memory, the lock and power wait until they are needed.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use quadrille_qpu_asm::Quirks;

use super::memory::Shared;
use super::route::{OpenRoute, Route};
use super::session::Session;
use super::{Obstacle, probes, verdict};
use crate::device::Mapped;
use crate::devices::qpu::{Counts, Gpu, Machine, Piece, Probe, Start, Trap};
use crate::devices::system::System;
use crate::fork::Owned;
use crate::sync::lock;
use crate::{DeviceInfo, DeviceKind, Error, Result};

/// What the firmware keeps of `gpu_mem` for itself, roughly.
const FIRMWARE_MEBIBYTES: u32 = 16;

pub(crate) struct Vc4 {
    info: DeviceInfo,
    state: Owned<State>,
}

struct State {
    shared: Arc<Shared>,
    session: Mutex<Option<Arc<Session>>>,
    quirks: Mutex<Option<Quirks>>,
}

impl Vc4 {
    pub fn open(system: Arc<dyn System>, route: Route) -> Result<Self, Vec<Obstacle>> {
        let access = OpenRoute::open(&system, route)?;
        let shared = Arc::new(Shared { system, access, is_lost: AtomicBool::new(false) });
        let info = describe(&shared);
        Ok(Self { info, state: Owned::new(State { shared, session: Mutex::default(), quirks: Mutex::default() }) })
    }

    pub(super) fn shared(&self) -> &Shared {
        &self.state.shared
    }

    pub(super) fn session(&self) -> Result<Arc<Session>, Obstacle> {
        let mut session = lock(&self.state.session);
        match &*session {
            Some(session) => Ok(session.clone()),
            None => Ok(session.insert(Session::start(&self.state.shared, self.info.clock_mhz)?).clone()),
        }
    }

    fn own_session(&self) -> Result<Arc<Session>> {
        self.state.own()?;
        self.session().map_err(|obstacle| Error::Unavailable(obstacle.to_string()))
    }
}

fn describe(shared: &Shared) -> DeviceInfo {
    let OpenRoute { board, mailbox, mem, cma, gpu_mebibytes, .. } = &shared.access;
    let firmware = mem.as_ref().map_or(0, |_| u64::from(gpu_mebibytes.saturating_sub(FIRMWARE_MEBIBYTES)) << 20);
    let cma = cma.as_ref().map_or(0, |_| cma_bytes(&*shared.system));
    let usual = crate::devices::qpu::describe(
        Gpu::Vc4,
        DeviceKind::Vc4,
        format!("VideoCore IV ({})", board.model),
        firmware + cma,
    );
    let clock_mhz = mailbox.clock_mhz().ok().filter(|&mhz| mhz > 0).unwrap_or(usual.clock_mhz);
    DeviceInfo { clock_mhz, max_allocation: crate::devices::qpu::largest_buffer(firmware.max(cma)), ..usual }
}

pub(super) fn cma_bytes(system: &dyn System) -> u64 {
    system.memory("CmaTotal").unwrap_or(0)
}

impl Machine for Vc4 {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn gpu(&self) -> Gpu {
        Gpu::Vc4
    }

    fn probes(&self) -> Vec<&'static dyn Probe> {
        probes::all()
    }

    fn allocate(&self, bytes: usize) -> Result<Mapped> {
        self.own_session()?.allocate(bytes)
    }

    fn quirks(&self, known: Quirks) -> Result<Quirks> {
        let mut quirks = lock(&self.state.own()?.quirks);
        let found = match *quirks {
            Some(found) => found,
            None => verdict::find(self.shared(), &self.own_session()?, known)?,
        };
        Ok(*quirks.insert(found) | known)
    }

    fn execute(&self, piece: &Piece) -> Result<Option<Counts>, Trap> {
        let Start::Programs(entries) = piece.start else { return Err(Trap::new(Start::FOREIGN)) };
        self.own_session().map_err(Trap::new)?.run(entries).map(|()| None).map_err(Trap::new)
    }
}
