//! The GPU's power. With the KMS overlay it is Linux's to give, and otherwise the firmware's.
//!
//! Linux recovers from a graphics hang by letting the power go, so `power/control` is `on` only during a turn. The
//! firmware seems to count its users, but nobody knows, so all that is done here is right either way.

use std::time::Duration;

use super::Obstacle;
use super::mailbox::Switch;
use super::memory::Shared;
use crate::devices::system::wait_until;

const POWER_LIMIT: Duration = Duration::from_millis(500);
/// How long the firmware may take to switch off once it has agreed to.
const SWITCH_LIMIT: Duration = Duration::from_millis(20);
/// A reset takes the power from at most this many of the firmware's users.
const MAX_USERS: u32 = 64;
/// The values of `power/control`. The keeper knows the first too.
const AUTO: &str = "auto";
const ON: &str = "on";

#[derive(Default)]
pub struct Power {
    /// Whether this process is one of the firmware's users.
    is_held: bool,
}

/// `None` if the registers cannot be read.
fn has_power(shared: &Shared) -> Option<bool> {
    shared.access.v3d.as_ref().map(|v3d| v3d.has_power())
}

fn set_control(shared: &Shared, value: &str) -> std::io::Result<()> {
    shared.access.board.power_control.iter().try_for_each(|control| shared.system.set(control, value))
}

impl Power {
    pub fn is_held(&self) -> bool {
        self.is_held
    }

    /// What `power/control` was before Quadrille changed it. `abandoned` is what a killed process knew of that.
    pub fn setting(shared: &Shared, abandoned: Option<&str>) -> &'static str {
        let Some(control) = &shared.access.board.power_control else { return ON };
        let is_on = std::fs::read_to_string(shared.system.path(control)).is_ok_and(|value| value.trim_end() == ON);
        if is_on && abandoned != Some(AUTO) { ON } else { AUTO }
    }

    pub fn put_back(shared: &Shared, setting: &str) {
        if setting != ON {
            _ = set_control(shared, setting);
        }
    }

    pub fn up(&mut self, shared: &Shared) -> Result<(), Obstacle> {
        let (system, has_overlay) = (&*shared.system, shared.access.board.has_overlay());
        set_control(shared, ON).map_err(|_| Obstacle::overlay(system))?;
        if !(has_overlay || self.is_held) || has_power(shared) == Some(false) {
            match shared.access.mailbox.switch_qpus(true) {
                Ok(Switch::Done | Switch::Shared) => self.is_held = true,
                // With the overlay the firmware may refuse, and the registers have the last word.
                _ if shared.access.v3d.is_some() => {}
                Ok(Switch::Refused) => return Err(Obstacle::no_power(system)),
                Err(error) => return Err(Obstacle::firmware(&error)),
            }
        }
        let is_up = wait_until(system, POWER_LIMIT, || has_power(shared) != Some(false));
        if is_up { Ok(()) } else { Err(Obstacle::no_power(system)) }
    }

    pub fn let_go(&mut self, shared: &Shared) {
        if std::mem::take(&mut self.is_held) {
            _ = shared.access.mailbox.switch_qpus(false);
        }
    }

    /// Cuts the power if that can be done, and restores it for every user but one that has `abandoned` the GPU.
    pub fn cycle(&mut self, shared: &Shared, is_abandoned: bool) -> Result<(), Obstacle> {
        let mailbox = &shared.access.mailbox;
        let goes_off = |limit| wait_until(&*shared.system, limit, || has_power(shared) != Some(true));
        if shared.access.board.has_overlay() {
            self.let_go(shared);
            _ = set_control(shared, AUTO);
            goes_off(POWER_LIMIT);
            return self.up(shared);
        }
        let is_last = |_: &u32| match mailbox.switch_qpus(false) {
            Ok(Switch::Done) => goes_off(SWITCH_LIMIT),
            Ok(Switch::Shared) => false,
            Ok(Switch::Refused) | Err(_) => true,
        };
        let users = (1..MAX_USERS).find(is_last).unwrap_or(MAX_USERS - 1);
        let others = users.saturating_sub(u32::from(std::mem::take(&mut self.is_held)) + u32::from(is_abandoned));
        (0..others).for_each(|_| _ = mailbox.switch_qpus(true));
        self.up(shared)
    }
}
