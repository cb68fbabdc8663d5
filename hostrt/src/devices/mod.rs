//! The kinds of device, and which of them a program gets.

mod cuda;
mod diagnosis;
mod emulated;
mod interpreter;
mod opencl;
pub(crate) mod qpu;
mod system;
pub mod v3d;
pub mod vc4;

use std::path::Path;
use std::sync::Arc;

pub use diagnosis::{Diagnosis, Obstacle};
pub use emulated::{Board, Emulation};
pub use qpu::Progress;
use quadrille_backend::pipeline::{Target, with_default_floats};
pub use system::{Linux, Registers, System};

use crate::settings::{floats_from_environment, variable};
use crate::{Device, DeviceKind, Error, Result};

impl DeviceKind {
    /// The kind of this machine's GPU, if it is a Raspberry Pi.
    pub fn of_this_pi() -> Option<Self> {
        vc4::is_present(&Linux).then_some(Self::Vc4).or_else(|| v3d::is_present(&Linux).then_some(Self::V3d))
    }
}

impl Device {
    /// The devices of the kind that `QUADRILLE_DEVICE` names. Without it, the GPU of a Raspberry Pi, and on
    /// any other machine the emulator.
    pub fn all() -> Result<Vec<Self>> {
        let names = DeviceKind::ALL.map(DeviceKind::name).join(", ");
        let asked = variable("QUADRILLE_DEVICE", &format!("one of {names}"), DeviceKind::from_name)?;
        Self::of_kind(asked.or_else(DeviceKind::of_this_pi).unwrap_or(DeviceKind::Emulator))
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
            DeviceKind::Interpreter => Ok(vec![Self::interpreter(
                Target::Qpu.profile(),
                Emulation::from_environment()?.board.gpu().float_env(),
            )]),
            DeviceKind::Vc4 => Ok(vec![Self::vc4(Arc::new(Linux), vc4::Route::from_environment()?)?]),
            DeviceKind::V3d => Ok(vec![Self::v3d(Arc::new(Linux))?]),
            DeviceKind::Emulator => Ok(vec![Self::emulated(Emulation::from_environment()?)?]),
            DeviceKind::Cuda => cuda::devices(),
            DeviceKind::OpenCl => opencl::devices(),
        }
    }

    /// The `opencl` devices of the drivers that the `.icd` files in a directory name.
    pub fn of_opencl_vendors(directory: &Path) -> Result<Vec<Self>> {
        with_default_floats(|| opencl::devices_in(directory))
    }
}
