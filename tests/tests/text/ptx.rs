use std::cell::Cell;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use quadrille_backend::ptx::{self, Gpu};
use quadrille_backend::text::Options;
use quadrille_hostrt::{Context, Device, DeviceKind, Error, Geometry, Program};
use quadrille_ir::interp::{self, Arg};
use quadrille_ir::{ArgFact, FloatEnv, FuncId, LaunchFacts, Module, NdRange};
use quadrille_tests::cases::{Case, FILES, SCALAR, WORDS, seeded_words};
use quadrille_tests::devices::{build, exact_cases, hostile_module};

use crate::{all_sources, run_again, scratch, succeed};

const OPTIONS: Options = Options { no_fma: false, verify: true };
const GPU: Gpu = Gpu { multiprocessors: 1, can_stop: false, starts_early: false, tile: None };

/// From `PATH`, or else from NVIDIA's Python package.
static PTXAS: LazyLock<PathBuf> = LazyLock::new(|| {
    let script = "import shutil; print(shutil.which('ptxas') or \
        __import__('nvidia.cuda_nvcc').cuda_nvcc.__path__[0] + '/bin/ptxas')";
    succeed(Command::new("python3").args(["-c", script])).trim().into()
});

/// Returns ptxas's report.
fn assemble(text: &str) -> String {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("test.ptx"), text).unwrap();
    succeed(Command::new(&*PTXAS).args(["-O0", "-v", "-arch=sm_90", "test.ptx"]).current_dir(&directory))
}

#[test]
fn ptxas_accepts_every_kernel() {
    for module in all_sources().iter().map(|source| build(source)).chain([hostile_module()]) {
        let text = ptx::emit(&module, &OPTIONS).unwrap();
        assert_eq!(assemble(&text).matches("Compiling entry function").count(), module.kernels().count());
        assert_eq!(text, ptx::emit(&module, &OPTIONS).unwrap());
    }
}

#[test]
fn fusing_follows_the_source_and_the_options() {
    let emit = |pragma: &str, no_fma| {
        let source =
            format!("{pragma}\nkernel void k(global float *x) {{ x[0] = x[1] * x[2] + fma(x[3], x[4], x[5]); }}");
        ptx::emit(&build(&source), &Options { no_fma, ..OPTIONS }).unwrap()
    };
    assert!(!emit("", false).contains("mul.rn.f32"));
    let unfused = emit("#pragma OPENCL FP_CONTRACT OFF", false);
    // The driver misrounds a plain sum that it folds.
    assert!(unfused.contains("mul.rn.f32") && !unfused.contains("add.rn.f32"));
    let without = emit("", true);
    assert!(!without.contains("fma") && !without.contains("mul.f32") && !without.contains("add.f32"));
    assemble(&without);
}

/// The instructions of a source that start like this.
fn instructions(source: &str, start: &str) -> Vec<String> {
    let text = ptx::emit(&build(source), &OPTIONS).unwrap();
    text.lines().map(str::trim).filter(|line| line.starts_with(start)).map(String::from).collect()
}

#[test]
fn the_driver_cannot_see_a_negation_in_a_signed_extreme() {
    let source = "kernel void k(global int *x) { x[0] = max(x[1], (int)abs(x[2])) + min(min(x[3], -x[4]), x[5]); }";
    let extremes = ["max.s32", "min.s32"].map(|name| instructions(source, name)).concat();
    assert_eq!(extremes.len(), 4);
    for extreme in extremes {
        let second = extreme.trim_end_matches(';').rsplit(' ').next().unwrap();
        assert_eq!(instructions(source, &format!("cvt.u32.u64 {second},")).len(), 1, "{extreme}");
    }
}

#[test]
fn a_function_has_one_return_that_the_driver_cannot_copy() {
    let source = "__attribute__((noinline)) int f(global int *x) { if (x[0]) return x[1]; x[2] = 1; return 7; }
        kernel void k(global int *x) { x[3] = f(x + get_global_id(0)); }";
    assert_eq!(instructions(source, "call").len(), 1);
    assert_eq!(instructions(source, "ret;").len(), 2);
    assert!(ptx::emit(&build(source), &OPTIONS).unwrap().contains("$return:\n    pmevent.mask 0;"));
}

#[test]
fn calls_pass_whole_words() {
    let source = "__attribute__((noinline)) uchar2 f(short2 x) { return convert_uchar2_sat(x); }
        kernel void k(global uchar2 *y, global short2 *x) { *y = f(*x); }";
    assert_eq!(instructions(source, "call").len(), 1);
    for access in ["ld.param", "st.param"].map(|name| instructions(source, name)).concat() {
        assert!(access.contains(".u32 ") || access.contains(".u64 "), "{access}");
    }
}

fn range_of(case: &Case) -> NdRange {
    let padded = |sizes: Option<&Vec<usize>>, rest| {
        std::array::from_fn(|axis| sizes.and_then(|sizes| sizes.get(axis)).map_or(rest, |&size| size as u64))
    };
    NdRange {
        dimensions: case.global.len() as u32,
        global: padded(Some(&case.global), 1),
        local: padded(case.local.as_ref(), 1).map(|size| size as u32),
        offset: padded(case.offset.as_ref(), 0),
    }
}

fn facts_of(case: &Case, output_words: usize) -> LaunchFacts {
    let range = range_of(case);
    let buffer = |words| ArgFact::Memory { bytes: Some(4 * words as u64), distinct: !case.is_aliased };
    LaunchFacts {
        dimensions: Some(range.dimensions),
        global_size: range.global.map(Some),
        local_size: range.local.map(Some),
        offset: range.offset.map(Some),
        args: vec![buffer(output_words), buffer(WORDS), ArgFact::Value(SCALAR.into())],
    }
}

fn interpret(module: &Module, kernel: FuncId, range: &NdRange, case: &Case, output_words: usize) -> Vec<Cell<u8>> {
    let buffer =
        |seed, words| Vec::from_iter(seeded_words(seed, words).into_iter().flat_map(u32::to_le_bytes).map(Cell::new));
    let (output, input) = (buffer(1, output_words), buffer(2, WORDS));
    let args = [
        Arg::Buffer(&output),
        Arg::Buffer(if case.is_aliased { &output } else { &input }),
        Arg::Bytes(&SCALAR.to_le_bytes()),
    ];
    interp::run(module, kernel, range, &args, &FloatEnv::IEEE).unwrap_or_else(|error| panic!("{case:?}: {error}"));
    output
}

fn check_tuned(module: &Module, case: &Case, output_words: usize, tiles: &[Option<[u32; 2]>]) {
    let kernel = module.find_function(&case.kernel).unwrap();
    let expected = interpret(module, kernel, &range_of(case), case, output_words);
    for &tile in tiles {
        let tuned = ptx::tune(module, kernel, &facts_of(case, output_words), &Gpu { tile, ..GPU }, &OPTIONS);
        let tuned = tuned.unwrap_or_else(|error| panic!("{case:?} in tiles of {tile:?}: {error}"));
        let found =
            interpret(&tuned.module, tuned.kernel, &ptx::known_range(&tuned.facts).unwrap(), case, output_words);
        assert!(found == expected, "{case:?} in tiles of {tile:?}");
    }
}

#[test]
fn tiles_of_work_items_compute_what_single_ones_do() {
    for file in FILES.map(exact_cases) {
        let module = build(&file.source);
        for case in &file.cases {
            let tiles = if case.global.len() > 1 { &[None, Some([4, 2]), Some([1, 4])][..] } else { &[Some([2, 1])] };
            check_tuned(&module, case, WORDS, tiles);
        }
    }
}

#[test]
fn small_buffers_of_counters_move_to_shared_memory() {
    let file = exact_cases("tiles");
    let module = build(&file.source);
    for case in file.cases.iter().filter(|case| ["counts_bytes", "keeps_minima"].contains(&&*case.kernel)) {
        check_tuned(&module, case, 17, &[None, Some([4, 1])]);
        let (kernel, gpu) =
            (module.find_function(&case.kernel).unwrap(), Gpu { can_stop: true, starts_early: true, ..GPU });
        let text = ptx::compile(&module, kernel, &facts_of(case, 17), &gpu, &OPTIONS).unwrap().text;
        assert!(text.contains("atom.shared"), "{text}");
        assemble(&text);
    }
}

#[test]
fn neighbours_share_wide_read_only_loads() {
    let module =
        build("kernel void k(global uint *y, global uint *x, uint a) { int i = get_global_id(0); y[i] = a * x[i]; }");
    let case = Case { kernel: "k".into(), global: vec![WORDS], local: Some(vec![64]), offset: None, is_aliased: false };
    let code =
        ptx::compile(&module, module.find_function("k").unwrap(), &facts_of(&case, WORDS), &GPU, &OPTIONS).unwrap();
    assert!(code.text.contains("ld.global.nc.v4") && code.text.contains("st.global.v4"), "{}", code.text);
    assert_eq!(code.threads.unwrap().global, [WORDS as u64 / 4, 1, 1]);
}

/// The code for a kernel that takes the arguments of a [`Case`], which ptxas must accept.
fn tuned(body: &str, local: usize) -> ptx::Kernel {
    let module = build(&format!("kernel void k(global uint *y, global uint *x, uint a) {{ {body} }}"));
    let case =
        Case { kernel: "k".into(), global: vec![WORDS], local: Some(vec![local]), offset: None, is_aliased: false };
    check_tuned(&module, &case, WORDS, &[None]);
    let code = ptx::compile(&module, module.find_function("k").unwrap(), &facts_of(&case, WORDS), &GPU, &OPTIONS);
    code.inspect(|code| drop(assemble(&code.text))).unwrap()
}

#[test]
fn small_groups_share_a_block_and_wait_only_for_their_own_lanes() {
    let body = "local uint row[64]; uint i = get_local_id(0); row[i] = x[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE); y[get_global_id(0)] = row[i ^ 5];";
    for local in [8, 64] {
        let code = tuned(body, local);
        assert!(code.text.contains("bar.warp.sync") && !code.text.contains("bar.sync"), "{}", code.text);
        assert!(code.groups_in_block > 1 && code.threads.unwrap().local[2] == code.groups_in_block);
    }
}

#[test]
fn small_private_arrays_of_words_move_to_shared_memory() {
    for (element, space) in [("uint", "st.shared"), ("uchar", "st.local")] {
        let body = format!(
            "{element} own[24]; uint i = get_global_id(0);
            for (uint j = 0; j < 24; j++) own[(j + x[i] % 7) % 24] = j;
            y[i] = own[x[i] % 24];"
        );
        assert!(tuned(&body, 64).text.contains(space));
    }
}

#[test]
fn loads_run_ahead_of_counting() {
    let text = tuned("for (uint j = 0; j < 256; j++) atomic_inc(y + x[j * 4 ^ get_global_id(0)] % 64);", 64).text;
    let before_counting = text.split("atom.").next().unwrap();
    assert!(before_counting.matches("ld.global.nc").count() >= 8, "{text}");
}

#[test]
fn divisions_are_shared_and_narrowed() {
    let count = |source, start| instructions(source, start).len();
    let both = "kernel void k(global int *x) { int a = x[0], b = x[1]; x[2] = a % b; x[3] = a / b; }";
    assert_eq!([count(both, "div."), count(both, "rem.")], [1, 0]);
    let wide = "kernel void k(global long *x) { x[2] = x[0] % x[1]; }";
    assert_eq!([count(wide, "rem.s64"), count(wide, "rem.u32")], [1, 1]);
    assert_eq!(count("kernel void k(global long *x) { x[1] = x[0] % 8 == 0; }", "shr."), 0);
}

/// Runs the current test again with a `libcuda.so.1` made of this C.
fn run_again_with_driver(source: &str) {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("driver.c"), source).unwrap();
    succeed(Command::new("cc").args(["-shared", "-fPIC", "-o", "libcuda.so.1", "driver.c"]).current_dir(&directory));
    run_again(directory.path(), &[("LD_LIBRARY_PATH", directory.path().as_os_str())]);
}

#[test]
fn a_missing_driver_is_named() {
    if scratch().is_none() {
        return run_again_with_driver("int unrelated;");
    }
    let error = Device::of_kind(DeviceKind::Cuda).err().unwrap().to_string();
    assert!(error.contains("needs NVIDIA's driver") && error.contains("libcuda.so.1"), "{error}");
}

#[test]
fn a_jit_error_reaches_the_build_log() {
    if scratch().is_none() {
        return run_again_with_driver(include_str!("refusing_driver.c"));
    }
    let context = Context::new(&Device::of_kind(DeviceKind::Cuda).unwrap()[0]).unwrap();
    let program = Program::build(&context, "kernel void k() {}", "").unwrap();
    assert!(matches!(program.kernel("k").unwrap().launch(&Geometry::new(&[1]), &[]), Err(Error::Build(_))));
    assert!(program.launch_log().contains("line 1: no"), "{}", program.launch_log());
}
