//! The ways to get memory and to launch, and which of them this process can use.

use std::fmt;
use std::fs::File;
use std::sync::Arc;

use super::mailbox::Mailbox;
use super::v3d::V3d;
use super::{Board, Obstacle, gl_clients};
use crate::devices::system::{MEM, System, VCSM_CMA};

/// With less `gpu_mem` the Pi boots a firmware without the QPU services.
const LEAST_MEBIBYTES: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryRoute {
    /// The firmware's heap, mapped through `/dev/mem`.
    Firmware,
    /// Linux's contiguous memory, through `/dev/vcsm-cma`.
    Cma,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaunchRoute {
    Registers,
    Mailbox,
}

/// What `QUADRILLE_VC4_ROUTE` insists on. The rest is chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Route {
    pub memory: Option<MemoryRoute>,
    pub launch: Option<LaunchRoute>,
}

impl Route {
    pub fn from_environment() -> crate::Result<Self> {
        let expected = "firmware or cma, registers or mailbox, or one of each with a comma between";
        Ok(crate::settings::variable("QUADRILLE_VC4_ROUTE", expected, Self::parse)?.unwrap_or_default())
    }

    fn parse(text: &str) -> Option<Self> {
        let mut route = Self::default();
        for word in text.split(',') {
            let is_new = match word.trim() {
                "firmware" => route.memory.replace(MemoryRoute::Firmware).is_none(),
                "cma" => route.memory.replace(MemoryRoute::Cma).is_none(),
                "registers" => route.launch.replace(LaunchRoute::Registers).is_none(),
                "mailbox" => route.launch.replace(LaunchRoute::Mailbox).is_none(),
                _ => false,
            };
            is_new.then_some(())?;
        }
        Some(route)
    }
}

/// The open devices of a route. Opening them changes nothing on the board.
pub struct OpenRoute {
    pub board: Board,
    pub mailbox: Mailbox,
    pub gpu_mebibytes: u32,
    /// `/dev/mem`, if memory comes from the firmware, alone or once CMA has no more.
    pub mem: Option<File>,
    /// `/dev/vcsm-cma`, if memory comes from there.
    pub cma: Option<File>,
    /// Present whichever way the process launches, if it may use them and no graphics program does.
    pub v3d: Option<V3d>,
    pub launch: LaunchRoute,
}

impl OpenRoute {
    /// Gives every obstacle, and not only the first.
    pub fn open(system: &Arc<dyn System>, route: Route) -> Result<Self, Vec<Obstacle>> {
        let board = Board::detect(&**system).map_err(|obstacle| vec![obstacle])?;
        let refused = |name, error| Obstacle::device(&**system, name, &error);
        let [mem, cma] = [MEM, VCSM_CMA].map(|name| system.open_device(name).map_err(|error| refused(name, error)));
        let v3d = mem
            .as_ref()
            .map_err(Obstacle::clone)
            .and_then(|mem| system.registers(mem, board.v3d_address).map(V3d).map_err(|error| refused(MEM, error)));
        let firmware = Mailbox::open(system).and_then(|mailbox| {
            let mebibytes = mailbox.gpu_mebibytes().map_err(|error| Obstacle::firmware(&error))?;
            let is_whole = mebibytes >= LEAST_MEBIBYTES;
            if is_whole { Ok((mailbox, mebibytes)) } else { Err(Obstacle::cut_down_firmware(&**system, mebibytes)) }
        });
        let client = v3d.as_ref().ok().and_then(|_| gl_clients::find(&**system));
        // Without the overlay, the firmware draws for graphics programs, and fits launches by mailbox in between.
        let by_registers = board.has_overlay() || (v3d.is_ok() && client.is_none());
        let launch = route.launch.unwrap_or(if by_registers { LaunchRoute::Registers } else { LaunchRoute::Mailbox });

        let mut obstacles: Vec<_> = firmware.as_ref().err().cloned().into_iter().collect();
        obstacles.extend(match route.memory {
            Some(MemoryRoute::Firmware) => mem.as_ref().err().cloned(),
            None if mem.is_ok() => None,
            Some(MemoryRoute::Cma) | None => cma.as_ref().err().cloned(),
        });
        obstacles.extend(match (launch, &v3d) {
            (LaunchRoute::Registers, Ok(_)) => client.as_deref().map(Obstacle::gl_client),
            _ if board.has_overlay() => Some(Obstacle::overlay(&**system)),
            (LaunchRoute::Registers, Err(obstacle)) => Some(obstacle.clone()),
            (LaunchRoute::Mailbox, _) => None,
        });
        obstacles.dedup();
        let (Ok((mailbox, gpu_mebibytes)), true) = (firmware, obstacles.is_empty()) else { return Err(obstacles) };
        let mem = mem.ok().filter(|_| route.memory != Some(MemoryRoute::Cma));
        let cma = cma.ok().filter(|_| route.memory != Some(MemoryRoute::Firmware));
        Ok(Self { board, mailbox, gpu_mebibytes, mem, cma, v3d: v3d.ok().filter(|_| client.is_none()), launch })
    }
}

impl fmt::Display for OpenRoute {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let memory = match (&self.mem, &self.cma) {
            (Some(_), Some(_)) => "CMA, then the firmware",
            (Some(_), None) => "the firmware",
            (None, _) => "CMA",
        };
        write!(f, "memory from {memory}; launch by {}", format!("{:?}", self.launch).to_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routes_parse() {
        let both = Route { memory: Some(MemoryRoute::Cma), launch: Some(LaunchRoute::Mailbox) };
        assert_eq!(["mailbox, cma", "cma,firmware", "vchiq"].map(Route::parse), [Some(both), None, None]);
    }
}
