//! Checks for the devices that take text: `cuda` and `opencl`.

use std::sync::{Arc, Mutex};

use quadrille_hostrt::{Arg, Buffer, Context, Device, Geometry, Program, Queue, Settings};
use quadrille_ir::FloatEnv;

use crate::cases::{CaseFile, differences};

/// Names that are keywords, macros or no identifiers in some target, or that clean up to the same.
pub const HOSTILE_NAMES: [&str; 16] = [
    "0f8fad5b-d9cb-469f-a165-70867728950e",
    "WARP_SZ",
    "A7",
    "function_name",
    "_",
    "$",
    "q__",
    "größe",
    "grüße",
    "kernel",
    "float4",
    "dot",
    "M_PI",
    "add",
    "v2",
    "a\"); */\n#error",
];

pub fn context(device: &Device, specialize: bool) -> Context {
    Context::with_settings(device, Settings { verify: true, specialize, ..Settings::default() })
}

/// The interpreter, with the device's pointers and IEEE arithmetic.
pub fn reference(device: &Device) -> Context {
    context(&Device::interpreter(device.info().profile, FloatEnv::IEEE), false)
}

/// A file of cases whose results do not depend on contraction.
pub fn exact_cases(name: &str) -> CaseFile {
    let file = CaseFile::read(name);
    CaseFile { source: format!("#pragma OPENCL FP_CONTRACT OFF\n{}", file.source), ..file }
}

pub fn matches_the_interpreter(context: &Context, file: &CaseFile) {
    let differences = differences(file, &reference(context.device()), &[("device".into(), context.clone())]);
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// Launches a kernel whose first argument is a buffer of `words`, and returns those.
pub fn run(
    context: &Context,
    program: &Program,
    name: &str,
    geometry: &Geometry,
    words: usize,
    rest: &[Arg],
) -> Vec<u32> {
    let output = Buffer::new(context, 4 * words).unwrap();
    let args = [&[Arg::from(&output)], rest].concat();
    let command = program.kernel(name).unwrap().launch(geometry, &args).unwrap_or_else(|error| panic!("{error}"));
    Queue::new(context).unwrap().run(command, &[]).unwrap();
    output.to_vec().unwrap()
}

/// A module with a kernel, a parameter and a table of each hostile name. Kernel `i` stores `i` and 40.
pub fn hostile_module() -> quadrille_ir::Module {
    let kernel = |index| {
        format!(
            "constant uint t{index}[] = {{{index}, 40}};
            kernel void k{index}(global uint *p) {{ p[get_global_id(0)] = t{index}[get_global_id(0)]; }}\n"
        )
    };
    let mut module = build(&String::from_iter((0..HOSTILE_NAMES.len()).map(kernel)));
    let kernels = module.functions.values_mut().filter(|function| function.kernel.is_some());
    for (function, name) in kernels.zip(HOSTILE_NAMES) {
        function.name = name.into();
        function.kernel.iter_mut().for_each(|info| info.params[0].name = name.into());
    }
    module.globals.values_mut().zip(HOSTILE_NAMES).for_each(|(global, name)| global.name = format!("{name}."));
    module
}

/// For 64-bit pointers.
pub fn build(source: &str) -> quadrille_ir::Module {
    use quadrille_backend::pipeline::{Options, Target, build, guarded};
    let built = guarded(|| build("test.cl", source.as_bytes(), &Options::default(), &Target::Ptx.profile()));
    built.unwrap_or_else(|error| panic!("{error}")).unit.module
}

pub fn kernels_are_found_by_hostile_names(context: &Context) {
    let program = Program::from_module(context, hostile_module()).unwrap();
    for (index, name) in (0..).zip(HOSTILE_NAMES) {
        assert_eq!(run(context, &program, name, &Geometry::new(&[2]), 2, &[]), [index, 40]);
    }
}

pub const ARGUMENTS: &str = "
    typedef struct { char tag; float4 quad; short list[3]; } Record;
    kernel void k(global uint *out, char c, local uchar *bytes, Record r, local long4 *wide, ushort3 v, double d,
                  global uint *none, constant uint *table) {
        uint i = get_global_id(0);
        bytes[i] = c + i;
        wide[i] = i;
        barrier(CLK_LOCAL_MEM_FENCE);
        out[i] = bytes[2 - i] + wide[2 - i].w + r.tag + r.quad.y + r.list[i] + v.z + d + !none + table[i];
        if (i == 1) printf(\"%s %d %.1f %v2hd?\\n\", \"item\", c, r.quad.y, vload2(0, r.list));
    }";

pub fn takes_every_kind_of_argument(context: &Context) {
    let printed = Arc::new(Mutex::new(Vec::<u8>::new()));
    let sink = printed.clone();
    context.on_print(move |text| sink.lock().unwrap().extend(text));
    let mut record = [0u8; 48];
    record[0] = 2;
    record[20..24].copy_from_slice(&30f32.to_le_bytes());
    record[32..38].copy_from_slice(&[1, 0, 2, 0, 3, 0]);
    let table = Buffer::from_slice(context, &[1000u32, 2000, 3000]).unwrap();
    let bytes = |bytes: &[u8]| Arg::Bytes(bytes.into());
    let (vector, double) = (bytes(&[0, 0, 0, 0, 200, 0, 0, 0]), bytes(&400f64.to_le_bytes()));
    let args =
        [bytes(&[5]), Arg::Local(3), bytes(&record), Arg::Local(96), vector, double, Arg::Null, Arg::from(&table)];
    let program = Program::build(context, ARGUMENTS, "").unwrap();
    assert_eq!(run(context, &program, "k", &Geometry::new(&[3]).with_local(&[3]), 3, &args), [1643, 2642, 3641]);
    assert_eq!(*printed.lock().unwrap(), b"item 5 30.0 1,2?\n");
}
