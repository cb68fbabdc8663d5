//! The benchmark's kernels with seeded inputs, for comparing one way of running them with another.

use quadrille_backend::pipeline::Target;
use quadrille_hostrt::{Arg, Buffer, Context, Device, Geometry, Program, Queue, Result};
use quadrille_ir::FloatEnv;
use quadrille_random::Random;

/// One launch. Its first argument is its output.
pub struct Case {
    pub name: &'static str,
    pub source: &'static str,
    inputs: Vec<Input>,
    global: Vec<usize>,
    local: Option<Vec<usize>>,
    /// The share of integer outputs that may differ, where rounding decides a branch.
    outliers: f64,
}

enum Input {
    Integers(Vec<u32>),
    Floats(Vec<f32>),
    Int(usize),
    Float(f32),
}

struct Inputs(Random);

impl Inputs {
    fn masked(&mut self, count: usize, mask: u32) -> Input {
        Input::Integers((0..count).map(|_| self.0.word() & mask).collect())
    }

    fn between(&mut self, count: usize, low: f64, high: f64) -> Input {
        Input::Floats((0..count).map(|_| self.0.between(low, high) as f32).collect())
    }

    fn floats(&mut self, count: usize) -> Input {
        self.between(count, 0.0, 1.0)
    }
}

macro_rules! case {
    ($name:literal, $global:expr, $inputs:expr) => {
        Case {
            name: $name,
            source: include_str!(concat!("../../bench/kernels/", $name, ".cl")),
            inputs: $inputs.into(),
            global: $global.into(),
            local: None,
            outliers: 0.0,
        }
    };
}

/// All 17, at about an eighth of the benchmark's smallest size.
pub fn cases() -> Vec<Case> {
    use Input::{Float, Int};
    let random = &mut Inputs(Random(1));
    let (words, floats) = (|count| Input::Integers(vec![0; count]), |count| Input::Floats(vec![0.0; count]));
    let mut matrices = || [floats(1024), random.floats(1024), random.floats(1024), Int(32)];
    let (plain, tiled) = (matrices(), matrices());
    let starts: Vec<_> = (0..=192).map(|row| 12 * row + random.0.word_below(8)).collect();
    let sparse =
        [floats(192), Input::Integers(starts), random.masked(2312, 127), random.floats(2312), random.floats(128)];
    let [spot, strike, years] =
        [(20.0, 40.0), (20.0, 40.0), (0.25, 5.0)].map(|(low, high)| random.between(192, low, high));
    vec![
        case!("saxpy", [1536], [random.floats(1536), random.floats(1536), Float(1.5)]),
        case!("saxpy16", [96], [random.floats(1536), random.floats(1536), Float(1.5)]),
        case!("flops16", [24], [floats(384), random.floats(384), Float(0.99)]),
        case!("sgemm", [32, 32], plain),
        Case { local: Some(vec![16, 16]), ..case!("sgemm_tiled", [32, 32], tiled) },
        case!("sobel", [32, 32], [words(256), random.masked(256, 0x3f3f_3f3f), Int(32), Int(32)]),
        case!("gray", [1536], [words(384), random.masked(1152, !0)]),
        case!("transpose", [32, 32], [floats(1024), random.floats(1024), Int(32)]),
        Case { local: Some(vec![64]), ..case!("reduce", [192], [words(1), random.masked(3072, 255), Int(3072)]) },
        case!("histogram", [384], [words(256), random.masked(96, !0)]),
        case!("spmv", [192], sparse),
        Case { outliers: 0.005, ..case!("mandelbrot", [24, 24], [words(576), Int(24), Float(0.125)]) },
        case!("nbody", [64], [floats(256), random.floats(256), Int(64)]),
        case!("black_scholes", [192], [floats(192), spot, strike, years, Float(0.02), Float(0.3)]),
        Case { outliers: 0.003, ..case!("monte_carlo", [48], [words(48), Int(32)]) },
        case!("sha256", [48], [words(384), random.masked(768, !0)]),
        case!("pressure", [48], [words(48), random.masked(48, !0), Int(8)]),
    ]
}

/// A context that runs all of the compiler's checks.
pub fn context(device: &Device) -> Context {
    crate::devices::context(device, true)
}

impl Case {
    /// Builds `program`, which is this kernel in any form, and gives the words of its output.
    pub fn run(&self, context: &Context, program: &[u8]) -> Result<Vec<u32>> {
        let arg = |input: &Input| match input {
            Input::Integers(values) => Buffer::from_slice(context, values).map(Arg::Buffer),
            Input::Floats(values) => Buffer::from_slice(context, values).map(Arg::Buffer),
            Input::Int(value) => Ok(Arg::from(*value as i32)),
            Input::Float(value) => Ok(Arg::from(*value)),
        };
        let args = self.inputs.iter().map(arg).collect::<Result<Vec<_>>>()?;
        let geometry = Geometry { local: self.local.as_deref(), ..Geometry::new(&self.global) };
        let built = if Program::is_binary(program) {
            Program::from_binary(context, program)
        } else {
            Program::build(context, program, "")
        };
        let command = built?.kernel(self.name)?.launch(&geometry, &args)?;
        Queue::new(context)?.run(command, &[])?;
        let Arg::Buffer(output) = &args[0] else { unreachable!("the first argument is the output") };
        output.to_vec()
    }

    /// The output of the source on the interpreter, with IEEE arithmetic.
    pub fn reference(&self) -> Vec<u32> {
        let interpreter = Device::interpreter(Target::Qpu.profile(), FloatEnv::IEEE);
        self.run(&context(&interpreter), self.source.as_bytes()).expect("the interpreter runs the benchmark")
    }

    /// Runs `program`, and fails unless its output is within the benchmark's tolerance of the reference.
    pub fn check(&self, context: &Context, program: &[u8]) {
        let name = self.name;
        let (got, want) =
            (self.run(context, program).unwrap_or_else(|error| panic!("{name}: {error}")), self.reference());
        let largest = want.iter().map(|&bits| f32::from_bits(bits).abs()).fold(0.0, f32::max);
        let agree = |(got, want): &(u32, u32)| match self.inputs[0] {
            Input::Floats(_) => {
                let [got, want] = [*got, *want].map(f32::from_bits);
                (got - want).abs() <= 1e-3 * want.abs() + 1e-4 * largest
            }
            _ => got == want,
        };
        let wrong: Vec<_> = got.into_iter().zip(want.iter().copied()).filter(|pair| !agree(pair)).collect();
        assert!(want.iter().any(|&word| word != 0), "{name} computes nothing");
        let allowed = (self.outliers * want.len() as f64) as usize;
        assert!(wrong.len() <= allowed, "{name}: {} wrong words, the first {:x?}", wrong.len(), wrong[0]);
    }
}
