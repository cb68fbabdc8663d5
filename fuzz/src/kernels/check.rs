//! Runs a case on the unoptimised interpreter and in other ways, and compares the buffers.

use std::time::Duration;

use fastrand::Rng;
use quadrille_backend::pipeline::{self, Lowering, Options, Target};
use quadrille_backend::qpu::Gpu;
use quadrille_backend::{opencl, text};
use quadrille_hostrt::{
    Board, Context, Device, DeviceKind, Emulation, Error, Program, QpuOptions, Quirks, Result, Settings,
};
use quadrille_ir::{FloatEnv, FuncId};
use serde_json::json;

use super::{Argument, Case};

/// Ten times what the slowest generated kernels need, with many batches in few registers.
const TIMEOUT: Duration = Duration::from_secs(120);

/// How many launches the driver specialises for exactly, before it drops the facts that have changed.
const EXACT_VARIANTS: u32 = 3;

/// What the generated code may assume of its launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Knowledge {
    All,
    /// What it has in common with some earlier launches.
    Some,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    /// The interpreter on IR optimised for a target. The seed picks the facts that the optimizer is told.
    Optimized {
        /// `None` for PTX.
        gpu: Option<Gpu>,
        seed: u64,
    },
    Emulator {
        board: Board,
        seed: u64,
        knowledge: Knowledge,
        qpu: QpuOptions,
    },
    /// Our PTX on the first NVIDIA GPU, or our OpenCL C on the first other platform.
    Device {
        kind: DeviceKind,
        specialize: bool,
    },
}

impl Way {
    /// The ways that need nothing installed: the optimizer, the QPU as users get it, and the QPU under constraints.
    pub fn on(board: Board, seed: u64) -> Vec<Self> {
        let mut rng = Rng::with_seed(!seed);
        let free = QpuOptions::default();
        let qpu = QpuOptions {
            register_limit: rng.bool().then(|| rng.u8(8..32)),
            lanes: (rng.u32(..4) == 0).then_some(8),
            batches: rng.bool().then(|| 1 << rng.u32(..5)),
            fuel: if rng.u32(..3) == 0 { rng.u32(600..20_000) } else { free.fuel },
            ..free
        };
        let knowledge = match rng.u32(..8) {
            0 => Knowledge::Some,
            1..4 => Knowledge::None,
            _ => Knowledge::All,
        };
        // Each quirk comes alone, and with others.
        let tolerated: Vec<Quirks> = Quirks::tolerated().iter().collect();
        let quirks = match rng.u32(..4) {
            _ if board.gpu() != Gpu::Vc4 => Quirks::empty(),
            0 => tolerated[rng.usize(..tolerated.len())],
            1 => tolerated.into_iter().filter(|_| rng.bool()).collect(),
            _ => Quirks::empty(),
        };
        vec![
            Self::Optimized { gpu: rng.bool().then_some(board.gpu()), seed },
            Self::Emulator { board, seed, knowledge: Knowledge::All, qpu: free },
            Self::Emulator { board, seed: seed + 1, knowledge, qpu: QpuOptions { quirks, ..qpu } },
        ]
    }

    /// The same, on each of the three chips in turn.
    pub fn choose(seed: u64) -> Vec<Self> {
        let name = ["pi3b", "pi4", "pi5"][(seed % 3) as usize];
        Self::on(Board::from_name(name).unwrap_or(Board::DEFAULT), seed)
    }

    fn loses_device(self, error: &Error) -> bool {
        matches!(
            (self, error),
            (Self::Device { kind: DeviceKind::Cuda, .. }, Error::Fault(_))
                | (Self::Device { kind: DeviceKind::OpenCl, .. }, Error::Timeout(_))
        )
    }

    fn target(self) -> Machine {
        match self {
            Self::Optimized { gpu: Some(gpu), .. } => (Target::Qpu, Some(gpu)),
            Self::Emulator { board, .. } => (Target::Qpu, Some(board.gpu())),
            Self::Optimized { .. } | Self::Device { kind: DeviceKind::Cuda, .. } => (Target::Ptx, None),
            Self::Device { .. } => (Target::OpenCl, None),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub way: Way,
    pub message: String,
}

#[derive(Clone, Debug)]
pub enum Verdict {
    Agreed,
    /// Its work-groups are too large for the device.
    Skipped,
    /// The reference did not build or run it: a bug of the generator or of the front end.
    Invalid(Error),
    Failed(Failure),
}

#[derive(Default)]
pub struct Checker {
    /// Kept open from one kernel to the next.
    device: Option<Device>,
    is_device_lost: bool,
}

/// What the unoptimised interpreter makes of a case.
struct Reference {
    target: Machine,
    context: Context,
    unit: pipeline::Unit,
    buffers: Vec<Vec<u8>>,
}

/// A target, with its GPU if that has QPUs.
type Machine = (Target, Option<Gpu>);

fn float_env((_, gpu): Machine) -> FloatEnv {
    gpu.map_or(FloatEnv::IEEE, Gpu::float_env)
}

fn context(device: &Device, specialize: bool, qpu: QpuOptions) -> Context {
    // A twin doubles the work, so only some of the runs look for its false reports.
    let check_loads = qpu.batches == Some(1) || qpu.lanes.is_some();
    let settings =
        Settings { verify: true, specialize, check_loads, qpu, timeout: Some(TIMEOUT), ..Settings::default() };
    let context = Context::with_settings(device, settings);
    context.on_fault(|_| {});
    context
}

impl Reference {
    fn new(case: &Case, target: Machine) -> Result<Self> {
        let device = Device::interpreter(target.0.profile(), float_env(target)).with_floats(case.floats);
        let context = context(&device, false, QpuOptions::default());
        let options = Options::parse_line(case.options).expect("the generator's options are valid");
        let unit = pipeline::build("k.cl", case.source().as_bytes(), &options, &device.info().profile)?.unit;
        let buffers = case.run(&context, &Program::from_module(&context, unit.module.clone())?)?;
        Ok(Self { target, context, unit, buffers })
    }

    fn kernel(&self) -> Result<FuncId> {
        self.unit.module.kernels().map(|(id, _)| id).next().ok_or(Error::NoKernel(Case::KERNEL.into()))
    }

    fn optimized(&self, case: &Case, seed: u64) -> Result<quadrille_ir::Module> {
        let is_qpu = self.target.0 == Target::Qpu;
        let lowering = Lowering {
            float_env: float_env(self.target),
            tuning: self.target.0.tuning(),
            supports: self.target.1.map_or(|_, _, _| true, Gpu::supports),
            split_elements: false,
            scalarize: is_qpu || seed.is_multiple_of(2),
            verify: true,
        };
        let mut rng = Rng::with_seed(seed);
        Ok(pipeline::prepare(&self.unit.module, self.kernel()?, &case.facts(&mut || rng.u32(..4) > 0), &lowering)?
            .module)
    }
}

impl Case {
    /// For `other_platform.py`. The result is that of a device with 64-bit pointers and IEEE arithmetic.
    pub fn to_json(&self, seed: u64) -> Result<String> {
        let argument = |argument: &Argument| match argument {
            Argument::Buffer(bytes) => json!(["buffer", bytes]),
            Argument::Image(..) => json!(["image", null]),
            Argument::Alias => json!(["alias", null]),
            Argument::Local(bytes) => json!(["local", bytes]),
            Argument::Word(word) => json!(["word", word]),
        };
        let reference = Reference::new(self, (Target::OpenCl, None))?;
        let (module, options) = (&reference.unit.module, text::Options { no_fma: false, verify: true });
        let ours = match seed.is_multiple_of(2) {
            true => opencl::compile(module, reference.kernel()?, &self.facts(&mut || true), &options)?.text,
            false => opencl::emit(module, &options)?,
        };
        let object = json!({
            "seed": seed,
            "source": self.source(),
            "ours": ours,
            "launch": [self.global, self.local, self.offset],
            "arguments": self.arguments.iter().map(argument).collect::<Vec<_>>(),
            "expected": reference.buffers,
        });
        Ok(object.to_string())
    }
}

impl Checker {
    pub fn check(&mut self, case: &Case, ways: &[Way]) -> Verdict {
        let mut reference: Option<Reference> = None;
        for &way in ways {
            if matches!(way, Way::Device { kind, .. } if self.device(kind).is_ok_and(|device| !fits(case, device))) {
                return Verdict::Skipped;
            }
            let kept = reference.take().filter(|reference| reference.target == way.target());
            let reference = match kept.map_or_else(|| Reference::new(case, way.target()), Ok) {
                Ok(new) => reference.insert(new),
                Err(error) => return Verdict::Invalid(error),
            };
            let problem = match self.run(case, way, reference) {
                Ok(buffers) => difference(&buffers, &reference.buffers),
                Err(error) => {
                    self.is_device_lost |= way.loses_device(&error);
                    Some(error.to_string())
                }
            };
            if let Some(message) = problem {
                return Verdict::Failed(Failure { way, message });
            }
        }
        Verdict::Agreed
    }

    /// Whether the device refuses all further work, so that later verdicts mean nothing.
    pub fn is_device_lost(&self) -> bool {
        self.is_device_lost
    }

    fn run(&mut self, case: &Case, way: Way, reference: &Reference) -> Result<Vec<Vec<u8>>> {
        let plain = || reference.unit.module.clone();
        let (context, module) = match way {
            Way::Optimized { seed, .. } => (reference.context.clone(), reference.optimized(case, seed)?),
            Way::Emulator { board, seed, knowledge, qpu } => {
                let emulation = Emulation { board, seed, quirks: qpu.quirks, ..Emulation::default() };
                let device = Device::emulated(emulation)?.with_floats(case.floats);
                (context(&device, knowledge != Knowledge::None, qpu), plain())
            }
            Way::Device { kind, specialize } => {
                (context(self.device(kind)?, specialize, QpuOptions::default()), plain())
            }
        };
        let program = Program::from_module(&context, module)?;
        if matches!(way, Way::Emulator { knowledge: Knowledge::Some, .. }) {
            (0..EXACT_VARIANTS).try_for_each(|word| case.smaller(word).run(&context, &program).map(drop))?;
        }
        case.run(&context, &program)
    }

    fn device(&mut self, kind: DeviceKind) -> Result<&Device> {
        if self.device.as_ref().is_none_or(|device| device.info().kind != kind) {
            self.device = Device::of_kind(kind)?.into_iter().next();
        }
        self.device.as_ref().ok_or_else(|| Error::Unavailable(format!("there is no {} device", kind.name())))
    }
}

fn fits(case: &Case, device: &Device) -> bool {
    let (local, info) = (case.local.as_deref().unwrap_or_default(), device.info());
    local.iter().product::<usize>() <= info.max_group_size as usize
        && local.iter().zip(info.max_item_sizes).all(|(&size, limit)| size <= limit as usize)
}

fn difference(found: &[Vec<u8>], expected: &[Vec<u8>]) -> Option<String> {
    found.iter().zip(expected).enumerate().find_map(|(buffer, (found, expected))| {
        let words = || found.chunks(4).zip(expected.chunks(4)).enumerate().filter(|(_, (a, b))| a != b);
        let (at, (found, expected)) = words().next()?;
        let [found, expected] = [found, expected].map(pipeline::little_endian);
        Some(format!(
            "wrong result: word {at} of buffer {buffer} is {found:#x}, not {expected:#x} ({} differ)",
            words().count()
        ))
    })
}
