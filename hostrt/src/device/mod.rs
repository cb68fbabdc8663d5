//! What the runtime knows of a device, whatever its kind. The kinds are in `devices`.

mod aligned;
mod backend;
mod info;
mod mapped;
mod pending;
mod spare;

use std::sync::{Arc, Mutex, Weak};

pub(crate) use backend::{
    Backend, DeviceArg, Dispatch, Executable, KernelIr, Memory, USEFUL_GROUP, c_text, portable_name,
};
pub use info::{DeviceClass, DeviceInfo, DeviceKind};
pub(crate) use mapped::{HostAccess, Mapped};
pub(crate) use pending::{Copier, Move, Pending, Ticket};
use quadrille_backend::pipeline::Floats;
pub(crate) use spare::{Lease, Spare};

use crate::fork::{Origin, PerProcess};
use crate::sync::lock;
use crate::{Error, Result};

/// Something that runs kernels. Clones refer to the same device. In a child of `fork`, a new context opens it anew.
#[derive(Clone)]
pub struct Device(pub(crate) Arc<dyn Backend>, Arc<Lineage>, Arc<DeviceInfo>, Arc<Mutex<Weak<Spare>>>);

/// How a forked child comes by a device of its own.
struct Lineage {
    origin: Origin,
    reopen: Box<dyn Fn() -> Result<Device> + Send + Sync>,
    reopened: PerProcess<Mutex<Option<Device>>>,
}

impl Lineage {
    fn new(reopen: impl Fn() -> Result<Device> + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { origin: Origin::here(), reopen: Box::new(reopen), reopened: PerProcess::new() })
    }
}

impl Device {
    pub(crate) fn new(backend: impl Backend + 'static) -> Self {
        const CANNOT_FORK: &str = "the driver beneath this device was started before `fork`, and cannot run in the \
            child. Fork before the first OpenCL call, or start a new program, as Python's `spawn` method does";
        let info = Arc::new(backend.info().clone());
        Self(Arc::new(backend), Lineage::new(|| Err(Error::Unavailable(CANNOT_FORK.into()))), info, Arc::default())
    }

    /// The same device, building programs for this arithmetic. Hardware that is IEEE has only one.
    pub fn with_floats(&self, floats: Floats) -> Self {
        let info = self.info();
        let profile = if info.has_ieee_float { info.profile } else { info.profile.with_floats(floats) };
        Self(self.0.clone(), self.1.clone(), Arc::new(DeviceInfo { profile, ..info.clone() }), self.3.clone())
    }

    pub(crate) fn reopened_by(self, reopen: impl Fn() -> Result<Self> + Send + Sync + 'static) -> Self {
        Self(self.0, Lineage::new(reopen), self.2, self.3)
    }

    pub(crate) fn spare(&self) -> Arc<Spare> {
        Spare::of(&self.0, &mut lock(&self.3))
    }

    pub(crate) fn origin(&self) -> Origin {
        self.1.origin
    }

    /// This device, or in a forked child the one that stands for it.
    pub(crate) fn in_this_process(&self) -> Result<Self> {
        if !self.origin().is_inherited() {
            return Ok(self.clone());
        }
        let mut reopened = lock(self.1.reopened.get());
        let Self(backend, lineage, info, spare) = match &*reopened {
            Some(device) => device.clone(),
            None => reopened.insert((self.1.reopen)()?).clone(),
        };
        Ok(Self(backend, lineage, Arc::new(DeviceInfo { profile: self.info().profile, ..(*info).clone() }), spare))
    }

    pub fn info(&self) -> &DeviceInfo {
        &self.2
    }
}
