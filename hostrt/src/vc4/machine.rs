//! The board as a machine: taking turns, power, running a piece, and recovering from one that did not end.

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use quadrille_emulator::Report;
use quadrille_qpu_asm::{QPUS, Quirks, assemble};

use super::keeper::Keeper;
use super::lock::{Lock, MARK, Turn};
use super::mailbox::EXECUTE_LIMIT;
use super::memory::{Pool, Shared};
use super::route::{Access, LaunchRoute, Route};
use super::system::{System, wait_until};
use super::{Obstacle, gl_clients};
use crate::device::{Mapped, Memory};
use crate::qpu::{self, Machine, Piece, Trap};
use crate::sync::lock;
use crate::{DeviceInfo, DeviceKind, Error, Result};

/// What the firmware keeps of `gpu_mem` for itself, roughly.
const FIRMWARE_MEBIBYTES: u32 = 16;
const POWER_LIMIT: Duration = Duration::from_millis(500);
/// Looking for graphics programs reads all of `/proc`, so a result stands for this long.
const SCAN_INTERVAL: Duration = Duration::from_secs(1);

/// The control block starts with the mailbox's list of programs. The two programs of the roll call follow.
const ROLL_CALL_OFFSETS: [usize; 2] = [256, 1024];
const CONTROL_BYTES: usize = 4096;

/// The first program and the others. None ends until all twelve have run and had the mutex, so when they do end, no
/// QPU is left in earlier code.
fn roll_call() -> [String; 2] {
    let (pass_mutex, end) = ("mov -, mutex\nmov mutex, 0\n", "thrend\nnop\nnop\n");
    let for_others = |line: &str| line.repeat(QPUS - 1);
    let lead = ["sacq -, 0\n", "srel -, 1\n", "sacq -, 2\n"].map(for_others).concat();
    [format!("{pass_mutex}{lead}mov irq, 1\n{end}"), format!("{pass_mutex}srel -, 0\nsacq -, 1\nsrel -, 2\n{end}")]
}

pub(crate) struct Vc4 {
    info: DeviceInfo,
    shared: Arc<Shared>,
    pool: Pool,
    lock: Lock,
    /// Held while this process has the QPUs or waits for them.
    state: Mutex<State>,
}

struct State {
    control: Mapped,
    keeper: Option<Keeper>,
    scanned: Instant,
}

/// Gives up on the GPU unless it is told that the QPUs have ended, which covers a panic too.
struct Risk<'a>(&'a AtomicBool);

impl Drop for Risk<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

impl Vc4 {
    pub fn open(system: Arc<dyn System>, route: Route) -> Result<Self, Vec<Obstacle>> {
        let access = Access::open(&system, route)?;
        Self::start(Shared { system, access, is_lost: AtomicBool::new(false) }).map_err(|obstacle| vec![obstacle])
    }

    fn start(shared: Shared) -> Result<Self, Obstacle> {
        let shared = Arc::new(shared);
        let (system, access) = (&*shared.system, &shared.access);
        let (lock, pool) = (Lock::open(system, &access.mailbox.device)?, Pool::new(shared.clone()));
        let turn = lock.take(system)?;
        if !turn.is_marked() {
            shared.reclaim();
        }
        drop(turn);
        let control = pool.allocate(CONTROL_BYTES)?;
        for (text, offset) in roll_call().iter().zip(ROLL_CALL_OFFSETS) {
            let code = assemble(text).expect("the roll call assembles");
            control.write(offset, bytemuck::cast_slice(&code)).expect("mapped memory can be written");
        }
        let state = Mutex::new(State { control, keeper: None, scanned: system.now() });
        let vc4 = Self { info: describe(&shared), shared: shared.clone(), pool, lock, state };
        vc4.take_turn(&mut crate::sync::lock(&vc4.state)).and_then(|_turn| vc4.power_up())?;
        Ok(vc4)
    }

    pub fn route(&self) -> String {
        self.shared.access.to_string()
    }

    fn require_control(&self) -> Result<(), Obstacle> {
        if self.shared.is_lost() { Err(Obstacle::wedged("a kernel could not be stopped")) } else { Ok(()) }
    }

    /// Waits for the QPUs, and cleans up after a process that was killed while it had them.
    fn take_turn(&self, state: &mut State) -> Result<Turn<'_>, Obstacle> {
        self.require_control()?;
        let system = &*self.shared.system;
        let turn = self.lock.take(system)?;
        if self.shared.access.launch == LaunchRoute::Registers {
            self.require_no_graphics(state)?;
        }
        if turn.is_marked() {
            system.sleep(EXECUTE_LIMIT);
            self.guard(&turn, state, |control| self.recover(control))?;
            self.shared.reclaim();
        }
        Ok(turn)
    }

    fn require_no_graphics(&self, state: &mut State) -> Result<(), Obstacle> {
        let system = &*self.shared.system;
        if self.shared.access.v3d.as_ref().is_some_and(|v3d| v3d.has_power() && v3d.is_drawing()) {
            return Err(Obstacle::gl_client(gl_clients::find(system).as_deref().unwrap_or("a program")));
        }
        if system.now() - state.scanned >= SCAN_INTERVAL {
            gl_clients::find(system).map_or(Ok(()), |client| Err(Obstacle::gl_client(&client)))?;
            state.scanned = system.now();
        }
        Ok(())
    }

    /// Runs `work`, which must succeed only if it has seen the QPUs end, with all memory made safe from a kill.
    fn guard<T>(
        &self,
        turn: &Turn,
        state: &mut State,
        work: impl FnOnce(&Mapped) -> Result<T, Obstacle>,
    ) -> Result<T, Obstacle> {
        let chunks = self.pool.chunks();
        let buffers: Vec<_> = chunks.iter().filter_map(|chunk| chunk.buffer()).map(AsFd::as_fd).collect();
        let no_keeper = |error| Obstacle::file("hand CMA memory to a keeper process", &error);
        if state.keeper.is_none() && !buffers.is_empty() {
            state.keeper = Some(Keeper::start(&self.shared.system.path(MARK)).map_err(no_keeper)?);
        }
        state.keeper.iter_mut().try_for_each(|keeper| keeper.hold(&buffers)).map_err(no_keeper)?;
        turn.mark(true)?;
        let risk = Risk(&self.shared.is_lost);
        let outcome = work(&state.control)?;
        std::mem::forget(risk);
        turn.mark(false)?;
        state.keeper.iter_mut().try_for_each(Keeper::let_go).map_err(no_keeper)?;
        Ok(outcome)
    }

    /// The power stays on afterwards, as other processes may count on it.
    fn power_up(&self) -> Result<(), Obstacle> {
        let (system, Access { board, mailbox, v3d, .. }) = (&*self.shared.system, &self.shared.access);
        if let Some(directory) = &board.power_directory {
            system.set(&format!("{directory}/control"), "on").map_err(|_| Obstacle::overlay(system))?;
        }
        // With the overlay the firmware may refuse, and the registers have the last word.
        let agrees = mailbox.enable_qpus(true);
        let has_power = match v3d {
            Some(v3d) => wait_until(system, POWER_LIMIT, || v3d.has_power()),
            None => agrees.map_err(|error| Obstacle::firmware(&error))?,
        };
        if has_power { Ok(()) } else { Err(Obstacle::no_power(system)) }
    }

    /// Cuts the power and restores it. Whether that stops a QPU is not documented, so a roll call has to show it.
    fn recover(&self, control: &Mapped) -> Result<(), Obstacle> {
        let (system, Access { board, mailbox, v3d, .. }) = (&*self.shared.system, &self.shared.access);
        _ = mailbox.enable_qpus(false);
        if let Some(directory) = &board.power_directory {
            _ = system.set(&format!("{directory}/control"), "auto");
        }
        wait_until(system, POWER_LIMIT, || v3d.as_ref().is_some_and(|v3d| !v3d.has_power()));
        self.power_up().map_err(|obstacle| Obstacle::wedged(obstacle.problem))?;
        let entry = |program: usize| (control.address() + ROLL_CALL_OFFSETS[program.min(1)] as u32, control.address());
        let entries: [_; QPUS] = std::array::from_fn(entry);
        self.launch(control, &entries)
            .map_err(|cause| Obstacle::wedged(format!("a reset did not stop the QPUs ({cause})")))
    }

    fn launch(&self, control: &Mapped, entries: &[(u32, u32)]) -> Result<(), String> {
        let Access { mailbox, v3d, launch, .. } = &self.shared.access;
        let by_mailbox = || {
            let list: Vec<_> = entries.iter().flat_map(|&(code, uniforms)| [uniforms, code]).collect();
            control.write(0, bytemuck::cast_slice(&list)).map_err(|error| error.to_string())?;
            match mailbox.execute(entries.len() as u32, control.address()) {
                Ok(true) => Ok(()),
                Ok(false) => Err(format!("the QPUs did not end within {} ms", EXECUTE_LIMIT.as_millis())),
                Err(error) => Err(Obstacle::firmware(&error).problem),
            }
        };
        match (v3d, launch) {
            (Some(v3d), LaunchRoute::Registers) => v3d.with_vpm(|| v3d.run(&*self.shared.system, entries)),
            (Some(v3d), LaunchRoute::Mailbox) => v3d.with_vpm(by_mailbox),
            (None, _) => by_mailbox(),
        }
    }

    fn run(&self, entries: &[(u32, u32)]) -> Result<(), String> {
        let mut state = lock(&self.state);
        let mut attempt = || {
            let turn = self.take_turn(&mut state)?;
            // Another program may have switched the QPUs off, and without the registers only asking again can tell.
            if !self.shared.access.v3d.as_ref().is_some_and(|v3d| v3d.has_power()) {
                self.power_up()?;
            }
            self.guard(&turn, &mut state, |control| match self.launch(control, entries) {
                Ok(()) => Ok(Ok(())),
                Err(cause) => match self.recover(control) {
                    Ok(()) => Ok(Err(format!("{cause}, and the GPU has been reset"))),
                    Err(obstacle) => Err(Obstacle { problem: format!("{cause}; {}", obstacle.problem), ..obstacle }),
                },
            })
        };
        attempt().map_err(|obstacle| obstacle.to_string())?
    }
}

fn describe(shared: &Shared) -> DeviceInfo {
    let Access { board, mailbox, mem, cma, gpu_mebibytes, .. } = &shared.access;
    let firmware = mem.as_ref().map_or(0, |_| u64::from(gpu_mebibytes.saturating_sub(FIRMWARE_MEBIBYTES)) << 20);
    let cma = cma.as_ref().map_or(0, |_| cma_bytes(&*shared.system));
    let usual = qpu::describe(DeviceKind::Vc4, format!("VideoCore IV ({})", board.model), firmware + cma);
    let clock_mhz = mailbox.clock_mhz().ok().filter(|&mhz| mhz > 0).unwrap_or(usual.clock_mhz);
    DeviceInfo { clock_mhz, max_allocation: firmware.max(cma) / 2, ..usual }
}

pub(super) fn cma_bytes(system: &dyn System) -> u64 {
    let text = std::fs::read_to_string(system.path("/proc/meminfo")).unwrap_or_default();
    let total = text.lines().find_map(|line| line.strip_prefix("CmaTotal:")?.split_whitespace().next()?.parse().ok());
    total.unwrap_or(0u64) << 10
}

impl Machine for Vc4 {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, bytes: usize) -> Result<Mapped> {
        self.require_control().map_err(|obstacle| Error::Device(obstacle.to_string()))?;
        self.pool.allocate(bytes).map_err(|obstacle| Error::OutOfMemory(obstacle.to_string()))
    }

    fn quirks(&self, known: Quirks) -> Result<Quirks> {
        Ok(known)
    }

    fn execute(&self, piece: &Piece) -> Result<Option<Report>, Trap> {
        self.run(piece.entries).map(|()| None).map_err(|message| Trap { message, code_address: None })
    }
}
