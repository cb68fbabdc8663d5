//! A target's pipeline and float environment, on the interpreter.

use std::fmt::Write;

use quadrille_backend::pipeline::{self, Floats, Lowering, Target};
use quadrille_backend::{v3d, vc4};
use quadrille_frontend::Options;
use quadrille_ir::interp::{Arg, Program};
use quadrille_ir::{FloatEnv, FuncId, LaunchFacts, Module, NdRange, Op, Type, UnaryOp};

use super::{Mode, Number};

#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub target: Target,
    pub floats: Floats,
    pub options: &'static str,
    pub supports: fn(Op, Type, Type) -> bool,
    pub float_env: FloatEnv,
    pub name: &'static str,
}

/// As poor as an IEEE target's approximations may be: within two units. The seed picks the direction.
fn poor_approximation(op: UnaryOp, input: u32, seed: u64) -> u32 {
    let nearest = (FloatEnv::IEEE.approximate)(op, input, seed);
    let is_exact = !f32::from_bits(nearest).is_finite() || nearest << 9 == 0 || nearest << 1 == 0x7f7f_ffff << 1;
    if is_exact { nearest } else { nearest.wrapping_add_signed([0, 1, -1][seed as usize % 3]) }
}

impl Machine {
    pub const QPU: Self = Self {
        target: Target::Qpu,
        floats: Floats::Ieee,
        options: "",
        supports: vc4::supports,
        float_env: vc4::FLOAT_ENV,
        name: "the VideoCore IV",
    };
    pub const NATIVE: Self = Self { floats: Floats::Native, name: "native floats", ..Self::QPU };
    pub const V3D: Self = Self { supports: v3d::supports, float_env: v3d::FLOAT_ENV, name: "V3D", ..Self::QPU };
    pub const IEEE: Self = Self {
        target: Target::Ptx,
        supports: |_, _, _| true,
        float_env: FloatEnv { approximate: poor_approximation, ..FloatEnv::IEEE },
        name: "a full float unit",
        ..Self::QPU
    };
    pub const QPUS: [Self; 2] = [Self::QPU, Self::V3D];
    pub const FULL_PROFILE: [Self; 3] = [Self::QPU, Self::V3D, Self::IEEE];
    pub const ALL: [Self; 4] = [Self::QPU, Self::NATIVE, Self::V3D, Self::IEEE];

    pub fn with_options(self, options: &'static str) -> Self {
        Self { options, ..self }
    }

    /// Whether the type lacks denormals here.
    pub fn flushes(self, ty: Number) -> bool {
        !self.float_env.is_ieee && ty == Number::Float
    }

    /// Whether it also rounds toward zero.
    pub fn truncates(self, ty: Number) -> bool {
        self.flushes(ty) && self.floats == Floats::Native
    }

    pub fn rounding(self, ty: Number) -> Mode {
        if self.truncates(ty) { Mode::Zero } else { Mode::Nearest }
    }

    /// The linked module, and its kernel `test`.
    pub fn build(self, source: &str) -> (Module, FuncId) {
        let options = Options::parse_line(self.options).unwrap();
        let built =
            pipeline::build("test.cl", source.as_bytes(), &options, &self.target.profile().with_floats(self.floats));
        let module = built.unwrap_or_else(|error| panic!("{}", error.0)).unit.module;
        let kernel = module.functions.iter().find(|(_, function)| function.name == "test").unwrap().0;
        (module, kernel)
    }

    pub fn prepare(self, source: &str) -> Prepared {
        let (module, kernel) = self.build(source);
        let lowering = Lowering {
            float_env: self.float_env,
            tuning: self.target.tuning(),
            supports: self.supports,
            split_elements: false,
            scalarize: true,
            verify: true,
        };
        let prepared = pipeline::prepare(&module, kernel, &LaunchFacts::default(), &lowering);
        let prepared = prepared.unwrap_or_else(|error| panic!("{}\n{source}", error.0));
        Prepared { module: prepared.module, kernel: prepared.kernel, float_env: self.float_env }
    }

    /// A kernel that stores each `(type, expression)` of `outputs`, which may use the inputs `x`, `y` and `z`, and
    /// the variables `whole` (an int) and `part` (of `x`'s type).
    pub fn source(inputs: &[Number], outputs: &[(Number, String)], width: usize) -> String {
        let (mut params, mut body) = (Vec::new(), String::new());
        for (ty, name) in inputs.iter().zip(["x", "y", "z"]) {
            params.push(format!("global const {ty} *{name}s"));
            let value = if width == 1 { format!("{name}s[i]") } else { format!("vload{width}(i, {name}s)") };
            writeln!(body, "{} {name} = {value};", ty.vector(width)).unwrap();
        }
        writeln!(body, "{} whole; {} part;", Number::INT.vector(width), inputs[0].vector(width)).unwrap();
        for (index, (ty, expression)) in outputs.iter().enumerate() {
            params.push(format!("global {ty} *out{index}"));
            match width {
                1 => writeln!(body, "out{index}[i] = ({expression});"),
                _ => writeln!(body, "vstore{width}(({expression}), i, out{index});"),
            }
            .unwrap();
        }
        format!("kernel void test({}) {{\nsize_t i = get_global_id(0);\n{body}}}", params.join(", "))
    }

    /// A column for each output, computed `width` rows at a time.
    pub fn evaluate(
        self,
        types: &[Number],
        inputs: &[Vec<u64>],
        outputs: &[(Number, String)],
        width: usize,
    ) -> Vec<Vec<u64>> {
        let output_types: Vec<Number> = outputs.iter().map(|output| output.0).collect();
        self.prepare(&Self::source(types, outputs, width)).map(types, inputs, &output_types, width)
    }
}

pub struct Prepared {
    module: Module,
    kernel: FuncId,
    /// Its seed may change between runs.
    pub float_env: FloatEnv,
}

impl Prepared {
    /// Runs the kernel on one buffer for each argument.
    pub fn run(&self, range: &NdRange, buffers: &mut [(Number, Vec<u64>)]) {
        let mut memory: Vec<Vec<u8>> = buffers.iter().map(|(ty, values)| ty.pack(values)).collect();
        let args: Vec<Arg> = memory.iter_mut().map(|bytes| Arg::buffer(bytes)).collect();
        let program = Program::new(&self.module, self.kernel, &self.float_env).unwrap();
        program.run(range, &args, &mut || false).unwrap_or_else(|error| panic!("{error}"));
        for ((ty, values), bytes) in buffers.iter_mut().zip(&memory) {
            *values = ty.unpack(bytes);
        }
    }

    /// Runs a kernel from [`Machine::source`].
    pub fn map(&self, types: &[Number], inputs: &[Vec<u64>], outputs: &[Number], width: usize) -> Vec<Vec<u64>> {
        let rows = inputs[0].len();
        let mut buffers: Vec<_> = types.iter().copied().zip(inputs.iter().cloned()).collect();
        buffers.extend(outputs.iter().map(|&ty| (ty, vec![0; rows])));
        self.run(&Self::line(rows / width), &mut buffers);
        buffers.into_iter().skip(inputs.len()).map(|buffer| buffer.1).collect()
    }

    pub fn line(work_items: usize) -> NdRange {
        NdRange { dimensions: 1, global: [work_items as u64, 1, 1], local: [1; 3], offset: [0; 3] }
    }
}
