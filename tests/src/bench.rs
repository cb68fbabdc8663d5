//! The benchmark's kernels, launches and expected results, as `bench/export.py` gives them.

use std::process::Command;
use std::sync::LazyLock;

use quadrille_hostrt::{Arg, Buffer, Context, Device, Geometry, Program, Queue, Result};
use serde::Deserialize;

const EXPORT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../bench/export.py");

/// One launch. Its first argument is its output.
#[derive(Deserialize)]
pub struct Case {
    pub name: String,
    pub source: String,
    args: Vec<Input>,
    global: Vec<usize>,
    local: Option<Vec<usize>>,
    element: Element,
    /// For each element of the output, the least and the most that is right.
    bounds: Vec<[f64; 2]>,
    outliers: f64,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Input {
    Buffer(Vec<u8>),
    Value(Vec<u8>),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Element {
    Uint8,
    Int32,
    Uint32,
    Float32,
}

pub fn cases() -> &'static [Case] {
    static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
        let output = Command::new("python3").arg(EXPORT).output().expect("python3 runs");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).expect("a list of cases")
    });
    &CASES
}

/// A context that runs all of the compiler's checks.
pub fn context(device: &Device) -> Context {
    crate::devices::context(device, true)
}

impl Case {
    /// Builds `program`, which is this kernel in any form, and gives the elements of its output.
    fn run(&self, context: &Context, program: &[u8]) -> Result<Vec<f64>> {
        let arg = |input: &Input| match input {
            Input::Buffer(bytes) => Buffer::from_slice(context, bytes).map(Arg::Buffer),
            Input::Value(bytes) => Ok(Arg::Bytes(bytes[..].into())),
        };
        let args = self.args.iter().map(arg).collect::<Result<Vec<_>>>()?;
        let geometry = Geometry { local: self.local.as_deref(), ..Geometry::new(&self.global) };
        let built = if Program::is_binary(program) {
            Program::from_binary(context, program)
        } else {
            Program::build(context, program, "")
        };
        let command = built?.kernel(&self.name)?.launch(&geometry, &args)?;
        Queue::new(context)?.run(command, &[])?;
        let Arg::Buffer(output) = &args[0] else { unreachable!("the first argument is the output") };
        Ok(match self.element {
            Element::Uint8 => output.to_vec::<u8>()?.into_iter().map(f64::from).collect(),
            Element::Int32 => output.to_vec::<i32>()?.into_iter().map(f64::from).collect(),
            Element::Uint32 => output.to_vec::<u32>()?.into_iter().map(f64::from).collect(),
            Element::Float32 => output.to_vec::<f32>()?.into_iter().map(f64::from).collect(),
        })
    }

    /// Runs `program`, and fails unless its output is within the benchmark's tolerance.
    pub fn check(&self, context: &Context, program: &[u8]) {
        let name = &self.name;
        let got = self.run(context, program).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(got.len(), self.bounds.len(), "{name}");
        let is_wrong = |&(got, &[least, most]): &(f64, &[f64; 2])| !(least..=most).contains(&got);
        let wrong: Vec<_> = got.into_iter().zip(&self.bounds).filter(is_wrong).collect();
        let allowed = (self.outliers * self.bounds.len() as f64) as usize;
        assert!(wrong.len() <= allowed, "{name}: {} wrong elements, the first {:?}", wrong.len(), wrong[0]);
    }
}
