//! Finding and describing devices.

mod aligned;
mod backend;
mod info;
mod mapped;
mod pending;
mod spare;

use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

pub(crate) use backend::{
    Backend, DeviceArg, Dispatch, Executable, KernelIr, Memory, USEFUL_GROUP, c_text, portable_name,
};
pub use info::{DeviceClass, DeviceInfo, DeviceKind};
pub(crate) use mapped::Mapped;
pub(crate) use pending::{Copier, Move, Pending, Ticket};
use quadrille_backend::pipeline::{Floats, Target, with_default_floats};
use quadrille_backend::qpu::FLOAT_ENV;
pub(crate) use spare::{Lease, Spare};

use crate::fork::{Origin, PerProcess};
use crate::settings::{floats_from_environment, quirks, variable};
use crate::sync::lock;
use crate::vc4::{self, Linux, Route};
use crate::{Error, Result, cuda, opencl};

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
    /// The devices of the kind that `QUADRILLE_DEVICE` names. Without it, the GPU of a Raspberry Pi 0 to 3, and on
    /// any other machine the emulator.
    pub fn all() -> Result<Vec<Self>> {
        let names = DeviceKind::ALL.map(DeviceKind::name).join(", ");
        let asked = variable("QUADRILLE_DEVICE", &format!("one of {names}"), DeviceKind::from_name)?;
        Self::of_kind(
            asked.unwrap_or_else(|| if vc4::is_present(&Linux) { DeviceKind::Vc4 } else { DeviceKind::Emulator }),
        )
    }

    /// The first of [`Device::all`].
    pub fn first() -> Result<Self> {
        Self::all()?.into_iter().next().ok_or_else(|| Error::Unavailable("there is no device".into()))
    }

    /// Opens every device of one kind, with the arithmetic that `QUADRILLE_FLOATS` names.
    pub fn of_kind(kind: DeviceKind) -> Result<Vec<Self>> {
        let floats = floats_from_environment()?;
        // The threads that other drivers start inherit the float state.
        Ok(with_default_floats(|| Self::open(kind))?.iter().map(|device| device.with_floats(floats)).collect())
    }

    fn open(kind: DeviceKind) -> Result<Vec<Self>> {
        match kind {
            DeviceKind::Interpreter => Ok(vec![Self::interpreter(Target::Qpu.profile(), FLOAT_ENV)]),
            DeviceKind::Vc4 => Ok(vec![Self::vc4(Arc::new(Linux), Route::from_environment()?)?]),
            DeviceKind::Emulator => Ok(vec![Self::emulator_with_quirks(0, quirks()?)?]),
            DeviceKind::Cuda => cuda::devices(),
            DeviceKind::OpenCl => opencl::devices(),
        }
    }

    /// The `opencl` devices of the drivers that the `.icd` files in a directory name.
    pub fn of_opencl_vendors(directory: &Path) -> Result<Vec<Self>> {
        with_default_floats(|| opencl::devices_in(directory))
    }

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
