//! Turns on the QPUs among processes, and the mark that says that they may be running.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::time::Duration;

use rustix::fs::OFlags;

use super::Obstacle;
use super::system::{System, wait_until};

/// Empty unless the QPUs may be running.
pub const MARK: &str = "/run/lock/quadrille.running";
const WAIT_LIMIT: Duration = Duration::from_secs(30);

/// The lock itself is on `/dev/vcio`, so exactly those who may use the GPU can take it.
pub struct Lock {
    device: File,
    mark: File,
}

/// The QPUs, until it is dropped.
pub struct Turn<'a>(&'a Lock);

impl Lock {
    pub fn open(system: &dyn System, device: &File) -> Result<Self, Obstacle> {
        let open = || Ok(Self { device: device.try_clone()?, mark: open_mark(system, device)? });
        open().map_err(|error| Obstacle::file(&format!("open {MARK}"), &error))
    }

    /// One thread of a process at a time may call this.
    pub fn take(&self, system: &dyn System) -> Result<Turn<'_>, Obstacle> {
        // Whoever waits holds the mark's lock. A process that has just had its turn cannot pass.
        let is_ours = wait_until(system, WAIT_LIMIT, || self.mark.try_lock().is_ok() && self.device.try_lock().is_ok());
        _ = self.mark.unlock();
        if is_ours { Ok(Turn(self)) } else { Err(Obstacle::locked(WAIT_LIMIT.as_secs())) }
    }
}

/// Anyone may write in the mark's directory, so links are refused, and Linux refuses `O_CREAT` on another's file.
fn open_mark(system: &dyn System, device: &File) -> io::Result<File> {
    let path = system.path(MARK);
    let mut options = File::options();
    options.read(true).write(true).custom_flags(OFlags::NOFOLLOW.bits() as i32);
    let mark = match options.clone().create_new(true).mode(0o600).open(&path) {
        Ok(mark) => {
            // Only a member of the device's group can give the file to it, and no one else needs it.
            if std::os::unix::fs::fchown(&mark, None, Some(device.metadata()?.gid())).is_ok() {
                mark.set_permissions(Permissions::from_mode(0o660))?;
            }
            mark
        }
        Err(_) => options.open(&path)?,
    };
    let data = mark.metadata()?;
    if data.is_file() && data.nlink() == 1 { Ok(mark) } else { Err(io::Error::other("it is not a plain file")) }
}

impl Turn<'_> {
    /// Whether a process left without seeing its QPUs end.
    pub fn is_marked(&self) -> bool {
        !self.0.mark.metadata().is_ok_and(|data| data.len() == 0)
    }

    pub fn mark(&self, is_running: bool) -> Result<(), Obstacle> {
        self.0.mark.set_len(is_running.into()).map_err(|error| Obstacle::file(&format!("write {MARK}"), &error))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        _ = self.0.device.unlock();
    }
}
