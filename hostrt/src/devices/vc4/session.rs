//! One process's use of the GPU: taking a turn, running a piece in it, and recovering from one that did not end.

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::control::Control;
use super::keeper::Keeper;
use super::lock::{Lock, Turn};
use super::mailbox::EXECUTE_LIMIT;
use super::memory::{Pool, Shared};
use super::power::Power;
use super::route::LaunchRoute;
use super::v3d::V3d;
use super::{Obstacle, gl_clients, idle};
use crate::device::Mapped;
use crate::sync::lock;
use crate::{Error, Result};

/// Looking for graphics programs reads all of `/proc`, so a result stands for this long.
const SCAN_INTERVAL: Duration = Duration::from_secs(1);
/// After a longer pause the GPU may have been off, and its counts no longer show whether another program has run.
const LONGEST_WATCHED_PAUSE: Duration = Duration::from_millis(20);

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Nothing has run.
    #[error("{0}")]
    Refused(Obstacle),
    /// The code has run and gone wrong, and the QPUs are idle again.
    #[error("{0}")]
    Failed(String),
    /// The QPUs may be running still.
    #[error("{0}")]
    Lost(Obstacle),
}

pub struct Session {
    shared: Arc<Shared>,
    pool: Pool,
    lock: Lock,
    /// Held while this process has the QPUs or waits for them.
    state: Mutex<State>,
}

struct State {
    control: Control,
    power: Power,
    keeper: Option<Keeper>,
    scanned: Instant,
    /// When the last piece ended, if it ended well.
    ended: Option<Instant>,
    /// Error flags that not even a reset clears.
    stuck_errors: u32,
    /// By the host's own clock, while the idle timer runs.
    last_used: Option<Instant>,
}

/// Gives up on the GPU unless it is told that the QPUs have ended, which covers a panic too.
struct Risk<'a>(&'a AtomicBool);

impl Drop for Risk<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

impl Session {
    /// It powers the GPU up only to clean up after a process that was killed.
    pub fn start(shared: &Arc<Shared>, clock_mhz: u32) -> Result<Arc<Self>, Obstacle> {
        let system = &*shared.system;
        let (turns, pool) = (Lock::open(system)?, Pool::new(shared.clone()));
        let turn = turns.take(system)?;
        let is_abandoned = turn.mark().is_some();
        if !is_abandoned {
            shared.reclaim();
        }
        drop(turn);
        let state = State {
            control: Control::new(&pool, clock_mhz)?,
            power: Power::default(),
            keeper: None,
            scanned: system.now(),
            ended: None,
            stuck_errors: 0,
            last_used: None,
        };
        let session = Arc::new(Self { shared: shared.clone(), pool, lock: turns, state: Mutex::new(state) });
        if is_abandoned {
            session.check()?;
        }
        Ok(session)
    }

    fn require_control(&self) -> Result<(), Obstacle> {
        if self.shared.is_lost() { Err(Obstacle::wedged("a kernel could not be stopped")) } else { Ok(()) }
    }

    pub fn allocate(&self, bytes: usize) -> Result<Mapped> {
        self.require_control().map_err(|obstacle| Error::Device(obstacle.to_string()))?;
        self.pool.allocate(bytes).map_err(|obstacle| Error::OutOfMemory(obstacle.to_string()))
    }

    /// Takes a turn and powers the GPU up, but runs nothing.
    pub fn check(self: &Arc<Self>) -> Result<(), Obstacle> {
        self.in_turn(|_| Ok(())).map_err(|failure| match failure {
            Failure::Refused(obstacle) | Failure::Lost(obstacle) => obstacle,
            Failure::Failed(cause) => Obstacle::wedged(cause),
        })
    }

    pub fn run(self: &Arc<Self>, entries: &[(u32, u32)]) -> Result<(), Failure> {
        self.in_turn(|state| {
            let Some(v3d) = &self.shared.access.v3d else { return self.launch(state, entries, true) };
            let vpm_base = self.prepare(v3d, state)?;
            let is_watched = state.ended.take().is_some_and(|at| self.shared.system.now() - at < LONGEST_WATCHED_PAUSE);
            let outcome = self.launch(state, entries, !is_watched || v3d.has_counted_programs());
            let outcome = outcome.and_then(|()| v3d.check_errors(state.stuck_errors).map_err(Failure::Failed));
            if !matches!(outcome, Err(Failure::Lost(_))) {
                v3d.finish(vpm_base);
            }
            state.ended = outcome.is_ok().then(|| self.shared.system.now());
            outcome
        })
    }

    /// Reserves the VPM and clears the error flags, by a reset if need be. Returns the reservation to put back.
    fn prepare(&self, v3d: &V3d, state: &mut State) -> Result<u32, Failure> {
        if let Some(before) = v3d.reserve_vpm() {
            state.stuck_errors &= v3d.errors();
            if v3d.clear_errors() == state.stuck_errors {
                return Ok(before);
            }
            v3d.finish(before);
        }
        self.recover(state, false).map_err(Failure::Lost)?;
        let before = v3d.reserve_vpm().ok_or_else(|| Failure::Refused(Obstacle::no_vpm()))?;
        state.stuck_errors = v3d.clear_errors();
        Ok(before)
    }

    fn launch(&self, state: &mut State, entries: &[(u32, u32)], sweeps: bool) -> Result<(), Failure> {
        let Err(cause) = state.control.launch(&self.shared, entries, sweeps) else { return Ok(()) };
        Err(match self.recover(state, false) {
            Ok(()) => Failure::Failed(format!("{cause}, and the GPU has been reset")),
            Err(obstacle) => Failure::Lost(Obstacle { problem: format!("{cause}; {}", obstacle.problem), ..obstacle }),
        })
    }

    /// Tries to cut the power. Others may hold it on, and whether a cut stops a QPU is not documented, so only the
    /// roll call shows that the QPUs are idle.
    fn recover(&self, state: &mut State, is_abandoned: bool) -> Result<(), Obstacle> {
        state.ended = None;
        state.power.cycle(&self.shared, is_abandoned).map_err(|obstacle| Obstacle::wedged(obstacle.problem))?;
        let answered = state.control.call_roll(&self.shared);
        answered.map_err(|cause| Obstacle::wedged(format!("a reset did not stop the QPUs ({cause})")))
    }

    /// Runs `work` with the QPUs ours and powered, once it has cleaned up after any process that was killed with them.
    fn in_turn(self: &Arc<Self>, work: impl FnOnce(&mut State) -> Result<(), Failure>) -> Result<(), Failure> {
        let (system, state) = (&*self.shared.system, &mut *lock(&self.state));
        let turn = self.require_control().and_then(|()| self.lock.take(system)).map_err(Failure::Refused)?;
        if self.shared.access.launch == LaunchRoute::Registers {
            self.require_no_graphics(state).map_err(Failure::Refused)?;
        }
        let abandoned = turn.mark();
        let outcome = self.guard(&turn, state, abandoned.as_deref(), |state| {
            let powered = state.power.up(&self.shared);
            if abandoned.is_some() {
                system.sleep(EXECUTE_LIMIT);
                self.recover(state, true).map_err(Failure::Lost)?;
                self.shared.reclaim();
            } else {
                powered.map_err(Failure::Refused)?;
            }
            work(state)
        });
        if state.power.is_held() && state.last_used.replace(Instant::now()).is_none() {
            idle::watch(self);
        }
        outcome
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

    /// Runs `work` with all memory made safe from a kill, and puts Linux's power setting back afterwards.
    fn guard(
        &self,
        turn: &Turn,
        state: &mut State,
        abandoned: Option<&str>,
        work: impl FnOnce(&mut State) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let chunks = self.pool.chunks();
        let buffers: Vec<_> = chunks.iter().filter_map(|chunk| chunk.buffer()).map(AsFd::as_fd).collect();
        let no_keeper = |error| Failure::Refused(Obstacle::file("hand memory to a keeper process", &error));
        if state.keeper.is_none() && (!buffers.is_empty() || self.shared.access.board.has_overlay()) {
            state.keeper = Some(Keeper::start(&*self.shared.system, &self.shared.access.board).map_err(no_keeper)?);
        }
        state.keeper.iter_mut().try_for_each(|keeper| keeper.hold(&buffers)).map_err(no_keeper)?;
        let setting = Power::setting(&self.shared, abandoned);
        turn.set_mark(Some(setting)).map_err(Failure::Refused)?;
        let risk = Risk(&self.shared.is_lost);
        let outcome = work(state);
        Power::put_back(&self.shared, setting);
        if !matches!(outcome, Err(Failure::Lost(_))) {
            std::mem::forget(risk);
            turn.set_mark(None).map_err(Failure::Refused)?;
            state.keeper.iter_mut().try_for_each(Keeper::let_go).map_err(no_keeper)?;
        }
        outcome
    }

    /// Lets the firmware switch the GPU off, if nothing has run for `idle`. Returns whether nothing is left to do.
    pub fn rest(&self, idle: Duration) -> bool {
        if self.shared.is_lost() {
            return true;
        }
        let Ok(mut state) = self.state.try_lock() else { return false };
        if state.last_used.is_some_and(|at| at.elapsed() < idle) {
            return false;
        }
        if state.power.is_held() {
            // If the firmware keeps no count, this cuts the power under whoever has the turn.
            let Ok(_turn) = self.lock.take(&*self.shared.system) else { return false };
            state.power.let_go(&self.shared);
        }
        (state.last_used, state.ended) = (None, None);
        true
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.rest(Duration::ZERO);
    }
}
