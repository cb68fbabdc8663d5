//! The kernels in `kernels/cases`, which every target must run exactly as the interpreter does.
//!
//! A line `// run: GLOBAL [/ LOCAL] [+ OFFSET] [aliased]; ...` gives the launches of the kernel after it. With
//! `aliased`, both of its buffer arguments are one buffer.

use quadrille_hostrt::{Arg, Buffer, Context, Geometry, Program, Queue, Result};

pub const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/cases");
pub const FILES: [&str; 10] =
    ["calls", "control", "floats", "geometry", "groups", "integers", "memory", "pressure", "sub_groups", "tiles"];

/// As in `common.h`.
pub const WORDS: usize = 16384;
pub const SCALAR: u32 = 7;

#[derive(Clone, Debug)]
pub struct Case {
    pub kernel: String,
    pub global: Vec<usize>,
    pub local: Option<Vec<usize>>,
    pub offset: Option<Vec<usize>>,
    pub is_aliased: bool,
}

pub struct CaseFile {
    /// With the header pasted in.
    pub source: String,
    pub cases: Vec<Case>,
}

pub fn seeded_words(seed: u64, count: usize) -> Vec<u32> {
    let mut random = quadrille_random::Random(seed);
    (0..count).map(|_| random.word()).collect()
}

fn sizes(text: &str) -> Vec<usize> {
    text.split(',').map(|size| size.trim().parse().expect("a size")).collect()
}

/// The name in `CASE(name)`, `kernel void name(` or `MACRO(.., name)`.
fn kernel_name(line: &str) -> &str {
    let head = line.strip_prefix("kernel void ").map_or_else(|| line.split(')').next(), |rest| rest.split('(').next());
    head.and_then(|head| head.rsplit(['(', ' ']).next()).expect("a kernel after its launches")
}

impl CaseFile {
    pub fn read(name: &str) -> Self {
        let read = |file: &str| std::fs::read_to_string(format!("{DIRECTORY}/{file}")).expect("a file of cases");
        let text = read(&format!("{name}.cl"));
        let launches = text.lines().zip(text.lines().skip(1)).filter_map(|(line, next)| {
            Some(line.strip_prefix("// run: ")?.split(';').map(move |launch| Case::parse(kernel_name(next), launch)))
        });
        Self { cases: launches.flatten().collect(), source: text.replace("#include \"common.h\"", &read("common.h")) }
    }
}

impl Case {
    fn parse(kernel: &str, launch: &str) -> Self {
        let split = |text: &'_ str, mark| match text.split_once(mark) {
            Some((rest, part)) => (rest.to_owned(), Some(sizes(part))),
            None => (text.to_owned(), None),
        };
        let (rest, offset) = split(launch.trim_end_matches("aliased"), '+');
        let (global, local) = split(&rest, '/');
        Self { kernel: kernel.into(), global: sizes(&global), local, offset, is_aliased: launch.ends_with("aliased") }
    }

    /// What the output buffer holds afterwards.
    pub fn run(&self, context: &Context, program: &Program) -> Result<Vec<u32>> {
        let output = Buffer::from_slice(context, &seeded_words(1, WORDS))?;
        let input =
            if self.is_aliased { output.clone() } else { Buffer::from_slice(context, &seeded_words(2, WORDS))? };
        let mut geometry = Geometry::new(&self.global);
        geometry = self.local.as_ref().map_or(geometry, |local| geometry.with_local(local));
        geometry = self.offset.as_ref().map_or(geometry, |offset| geometry.with_offset(offset));
        let args = [Arg::from(&output), Arg::from(&input), Arg::from(SCALAR)];
        Queue::new(context)?.run(program.kernel(&self.kernel)?.launch(&geometry, &args)?, &[])?;
        output.to_vec()
    }
}

/// Runs a file's cases in each context, and returns a line for each that fails or differs from `reference`.
pub fn differences(file: &CaseFile, reference: &Context, contexts: &[(String, Context)]) -> Vec<String> {
    let build = |context| Program::build(context, &file.source, "").unwrap_or_else(|error| panic!("{error}"));
    let program = build(reference);
    let run = |case: &Case| case.run(reference, &program).unwrap_or_else(|error| panic!("{case:?}: {error}"));
    let expected: Vec<Vec<u32>> = file.cases.iter().map(run).collect();
    let mut lines = Vec::new();
    for (name, context) in contexts {
        let program = build(context);
        for (case, expected) in file.cases.iter().zip(&expected) {
            let problem = match case.run(context, &program) {
                Ok(found) => (0..WORDS)
                    .find(|&at| found[at] != expected[at])
                    .map(|at| format!("word {at} is {:#x}, and should be {:#x}", found[at], expected[at])),
                Err(error) => Some(error.to_string()),
            };
            lines.extend(problem.map(|problem| format!("{name}: {case:?}: {problem}")));
        }
    }
    lines
}
