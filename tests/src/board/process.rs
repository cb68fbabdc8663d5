//! One process's view of the simulated board.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use quadrille_hostrt::lock;
use quadrille_hostrt::vc4::{Registers, System};

use super::{Event, Pi, ROOT_CGROUP};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    Root,
    /// A member of the group `video`.
    Video,
    Other,
}

pub(super) struct Clock(Mutex<Instant>);

impl Clock {
    pub fn now(&self) -> Instant {
        self.advance(Duration::from_micros(20))
    }

    fn advance(&self, time: Duration) -> Instant {
        let mut now = lock(&self.0);
        *now += time;
        *now
    }
}

pub(super) struct Process {
    pi: Arc<Pi>,
    user: User,
    is_patient: bool,
    clock: Arc<Clock>,
}

impl Process {
    pub fn new(pi: Arc<Pi>, user: User, is_patient: bool) -> Self {
        Self { pi, user, is_patient, clock: Arc::new(Clock(Mutex::new(Instant::now()))) }
    }

    fn is(&self, file: &File, name: &str) -> bool {
        self.pi.path(name).metadata().is_ok_and(|data| data.ino() == file.metadata().unwrap().ino())
    }

    fn permit(&self, is_for_video: bool) -> io::Result<()> {
        let is_allowed = self.user == User::Root || (self.user == User::Video && is_for_video);
        if is_allowed { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
    }
}

impl System for Process {
    fn root(&self) -> &Path {
        self.pi.root.path()
    }

    fn open_device(&self, name: &str) -> io::Result<File> {
        let file = File::options().read(true).write(true).open(self.path(name))?;
        self.permit(file.metadata()?.mode() & 0o060 == 0o060).map(|()| file)
    }

    unsafe fn ioctl(&self, device: &File, request: u32, argument: &mut [u32]) -> io::Result<()> {
        let mut chip = self.pi.chip();
        chip.events.push(Event::Ioctl(request, argument.into()));
        match (request, usize::BITS) {
            (0xc004_6400, 32) | (0xc008_6400, 64) if self.is(device, "/dev/vcio") => {
                chip.property(argument).map(|time| _ = self.clock.advance(time))
            }
            (0x8040_4a5a, _) if self.is(device, "/dev/vcsm-cma") => chip.allocate_cma(argument),
            _ => panic!("this device has no ioctl {request:#x}"),
        }
    }

    fn set(&self, name: &str, value: &str) -> io::Result<()> {
        self.permit(false)?;
        self.pi.write(name, value);
        if name == ROOT_CGROUP {
            return Ok(());
        }
        let mut chip = self.pi.chip();
        assert!(chip.setup.has_overlay && name == chip.setup.power_control() && ["on", "auto"].contains(&value));
        chip.events.push(Event::PowerControl(value.into()));
        chip.is_linux_powering = value == "on";
        chip.update_power();
        Ok(())
    }

    fn registers(&self, mem: &File, address: u32) -> io::Result<Box<dyn Registers>> {
        assert!(self.is(mem, "/dev/mem") && address == self.pi.chip().setup.peripherals() + 0xc0_0000);
        Ok(Box::new(super::v3d::V3d(self.pi.clone(), self.clock.clone())))
    }

    fn now(&self) -> Instant {
        self.clock.now()
    }

    fn sleep(&self, time: Duration) {
        self.clock.advance(time);
        if self.is_patient {
            std::thread::sleep(time);
        }
    }
}
