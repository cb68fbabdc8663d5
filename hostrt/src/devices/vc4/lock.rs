//! Turns on the QPUs among processes, and the mark that says that they may be running.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::time::Duration;

use rustix::fs::OFlags;

use super::Obstacle;
use crate::devices::system::{System, VCIO, wait_until};
use crate::fork::Uninherited;

/// Empty unless the QPUs may be running. It then has the value that `power/control` should go back to.
pub const MARK: &str = "/run/lock/quadrille.running";
const WAIT_LIMIT: Duration = Duration::from_secs(30);

/// The lock itself is on `/dev/vcio`, so exactly those who may use the GPU can take it.
pub struct Lock {
    device: Uninherited<File>,
    mark: Uninherited<File>,
}

/// The QPUs, until it is dropped.
pub struct Turn<'a>(&'a Lock);

impl Lock {
    pub fn open(system: &dyn System) -> Result<Self, Obstacle> {
        let device = system.open_device(VCIO).map_err(|error| Obstacle::device(system, VCIO, &error))?;
        let open = || {
            let mark = Uninherited::new(open_shared(system, MARK, &device)?)?;
            Ok(Self { device: Uninherited::new(device)?, mark })
        };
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

/// Opens or makes a file for all who may use `device`. Anyone may write in its directory, so links are refused, and
/// Linux refuses `O_CREAT` on another's file.
pub fn open_shared(system: &dyn System, name: &str, device: &File) -> io::Result<File> {
    let path = system.path(name);
    let mut options = File::options();
    options.read(true).write(true).custom_flags(OFlags::NOFOLLOW.bits() as i32);
    let file = match options.clone().create_new(true).mode(0o600).open(&path) {
        Ok(file) => {
            // Only a member of the device's group can give the file to it, and no one else needs it.
            if std::os::unix::fs::fchown(&file, None, Some(device.metadata()?.gid())).is_ok() {
                file.set_permissions(Permissions::from_mode(0o660))?;
            }
            file
        }
        Err(_) => options.open(&path)?,
    };
    let data = file.metadata()?;
    if data.is_file() && data.nlink() == 1 { Ok(file) } else { Err(io::Error::other("it is not a plain file")) }
}

impl Turn<'_> {
    /// What a process has left there that did not see its QPUs end.
    pub fn mark(&self) -> Option<String> {
        let mut text = [0; 8];
        match self.0.mark.read_at(&mut text, 0) {
            Ok(0) => None,
            length => Some(String::from_utf8_lossy(&text[..length.unwrap_or(0)]).trim_end().into()),
        }
    }

    pub fn set_mark(&self, text: Option<&str>) -> Result<(), Obstacle> {
        let written = match text {
            Some(text) => self.0.mark.write_all_at(format!("{text:7}\n").as_bytes(), 0),
            None => self.0.mark.set_len(0),
        };
        written.map_err(|error| Obstacle::file(&format!("write {MARK}"), &error))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        _ = self.0.device.unlock();
    }
}
