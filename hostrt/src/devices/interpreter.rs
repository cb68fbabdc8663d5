//! The reference device, which runs IR as the front end made it.

use quadrille_backend::pipeline::Profile;
use quadrille_ir::interp::{self, ErrorKind};
use quadrille_ir::{FloatEnv, LaunchFacts};

use crate::device::{Backend, DeviceArg, Dispatch, Executable, KernelIr, Mapped, Memory};
use crate::{Device, DeviceInfo, DeviceKind, Error, Outcome, Result, Settings};

struct Interpreter {
    info: DeviceInfo,
    float_env: FloatEnv,
}

impl Device {
    /// An interpreter that stands in for any target. [`DeviceKind::Interpreter`] stands in for the QPU.
    pub fn interpreter(profile: Profile, float_env: FloatEnv) -> Self {
        let info = DeviceInfo {
            vendor: "Quadrille".into(),
            vendor_id: 0,
            profile,
            has_ieee_float: float_env.is_ieee,
            ..super::qpu::describe(
                super::qpu::Gpu::Vc4,
                DeviceKind::Interpreter,
                "Quadrille IR interpreter".into(),
                1 << 30,
            )
        };
        Self::new(Interpreter { info, float_env }).reopened_by(move || Ok(Self::interpreter(profile, float_env)))
    }
}

impl Backend for Interpreter {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        Ok(Box::new(Mapped::anonymous(bytes)?))
    }

    fn compile(&self, kernel: KernelIr, _: &LaunchFacts, _: &Settings) -> Result<Box<dyn Executable>> {
        let decoded = interp::Program::new(kernel.module, kernel.id, &self.float_env);
        Ok(Box::new(decoded.map_err(|error| Error::OutOfResources(error.to_string()))?))
    }
}

impl Executable for interp::Program {
    fn run(&self, launch: &Dispatch) -> Result<Outcome> {
        let args = launch.args.iter().map(|&arg| {
            Ok(match arg {
                DeviceArg::Bytes(bytes) => interp::Arg::Bytes(bytes),
                DeviceArg::Buffer { memory, offset, bytes } => {
                    interp::Arg::Buffer(memory.downcast::<Mapped>()?.cells(offset, bytes))
                }
                DeviceArg::Null => interp::Arg::Null,
                DeviceArg::Local { bytes } => interp::Arg::Local { bytes },
            })
        });
        match self.run(&launch.range, &args.collect::<Result<Vec<_>>>()?, &mut || launch.check_time().is_err()) {
            Ok(()) => Ok(Outcome::default()),
            Err(error) if error.kind == ErrorKind::Cancelled => launch.check_time().map(|()| Outcome::default()),
            Err(error) => Err(Error::Fault(error.to_string())),
        }
    }
}
