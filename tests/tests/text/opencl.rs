use std::process::Command;

use quadrille_backend::opencl;
use quadrille_backend::pipeline::Target;
use quadrille_backend::text::Options;
use quadrille_hostrt::{Context, Device, DeviceKind, Program};
use quadrille_ir::FloatEnv;
use quadrille_tests::cases::FILES;
use quadrille_tests::devices::{self, build, exact_cases, hostile_module, matches_the_interpreter};
use quadrille_tests::{asynchrony, bench};

use crate::{all_sources, run_again, scratch, succeed};

const OPTIONS: Options = Options { no_fma: false, verify: true };
const OCLGRIND: &str = "/usr/lib/oclgrind/liboclgrind-rt-icd.so";

fn pocl(specialize: bool) -> Context {
    devices::context(&Device::of_kind(DeviceKind::OpenCl).unwrap()[0], specialize)
}

/// PoCL is slow to build, so each kernel gets one program and one launch. Oclgrind runs the rest.
#[test]
fn pocl_matches_the_interpreter() {
    for mut file in FILES.map(exact_cases) {
        file.cases.dedup_by(|a, b| a.kernel == b.kernel);
        matches_the_interpreter(&pocl(true), &file);
    }
}

#[test]
fn pocl_takes_every_kind_of_argument() {
    devices::takes_every_kind_of_argument(&pocl(true));
}

#[test]
fn pocl_takes_commands_without_waiting() {
    asynchrony::commands_keep_their_meaning(&pocl(true), 3_000_000);
    asynchrony::reused_memory_reads_as_zero(&pocl(true));
    asynchrony::transfers_of_any_size_arrive(&pocl(true), 300_001);
}

#[test]
fn oclgrind_agrees_and_reports_nothing() {
    let Some(vendors) = scratch() else {
        let directory = tempfile::tempdir().unwrap();
        let log = directory.path().join("log");
        std::fs::write(directory.path().join("oclgrind.icd"), OCLGRIND).unwrap();
        let environment = [
            ("OCLGRIND_CHECK_API", "1".as_ref()),
            ("OCLGRIND_DATA_RACES", "1".as_ref()),
            // Its optimizer hides faults, and makes intrinsics that it cannot run.
            ("OCLGRIND_BUILD_OPTIONS", "-cl-opt-disable".as_ref()),
            ("OCLGRIND_LOG", log.as_os_str()),
        ];
        run_again(directory.path(), &environment);
        return assert_eq!(std::fs::read_to_string(log).unwrap(), "");
    };
    let device = &Device::of_opencl_vendors(&vendors).unwrap()[0];
    let context = devices::context(device, false);
    for mut file in FILES.map(exact_cases) {
        // Oclgrind cannot load a constant that holds pointers, and the last of these races on purpose.
        file.cases.retain(|case| {
            !["ring_of_constants", "pointers_as_values", "sum_by_compare_exchange"].contains(&&*case.kernel)
        });
        matches_the_interpreter(&context, &file);
    }
    devices::takes_every_kind_of_argument(&context);
    devices::kernels_are_found_by_hostile_names(&context);
    bench::cases().iter().for_each(|case| case.check(&devices::context(device, true), case.source.as_bytes()));
}

#[test]
fn our_output_compiles_again_and_gives_the_same_results() {
    let context = devices::context(&Device::interpreter(Target::OpenCl.profile(), FloatEnv::IEEE), false);
    let again = |source: &str, no_fma| opencl::emit(&build(source), &Options { no_fma, ..OPTIONS }).unwrap();
    for (name, file) in FILES.map(|name| (name, exact_cases(name))) {
        let sources = [&file.source, &again(&file.source, name == "floats")];
        let [first, second] = sources.map(|source| Program::build(&context, source, "").unwrap());
        for case in &file.cases {
            assert!(case.run(&context, &first).unwrap() == case.run(&context, &second).unwrap(), "{case:?}");
        }
    }
    bench::cases().iter().for_each(|case| case.check(&context, again(&case.source, false).as_bytes()));
}

#[test]
fn clang_takes_our_output_as_opencl_1_2() {
    let directory = tempfile::tempdir().unwrap();
    let mut clang = Command::new("clang-15");
    clang.args(["-cl-std=CL1.2", "-target", "spir64", "-fsyntax-only", "-Werror", "-Wno-format"]);
    for (index, module) in all_sources().iter().map(|source| build(source)).chain([hostile_module()]).enumerate() {
        let (path, text) = (directory.path().join(format!("{index}.cl")), opencl::emit(&module, &OPTIONS).unwrap());
        assert!(!text.contains("goto"));
        std::fs::write(&path, text).unwrap();
        clang.arg(path);
    }
    succeed(&mut clang);
}

#[test]
fn fusing_follows_the_source_and_the_options() {
    let emit = |pragma: &str, result: &str, no_fma| {
        let source = format!("{pragma}\nkernel void k(global float *x) {{ x[0] = x[1] * x[2] + {result}; }}");
        let text = opencl::emit(&build(&source), &Options { no_fma, ..OPTIONS }).unwrap();
        assert!(text.contains("FP_CONTRACT OFF"));
        text.contains("fma") || text.contains("mad")
    };
    assert!(emit("", "x[3]", false));
    assert!(!emit("#pragma OPENCL FP_CONTRACT OFF", "x[3]", false));
    assert!(!emit("", "mad(x[3], x[4], fma(x[5], x[6], sin(x[7]) + (float)exp((double)x[8])))", true));
}

#[test]
fn the_device_never_runs_on_our_own_driver() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name);
    std::fs::write(path("own.c"), "char QUADRILLE_ICD;").unwrap();
    succeed(Command::new("cc").args(["-shared", "-fPIC", "-o", "own.so", "own.c"]).current_dir(&directory));
    std::fs::write(path("own.icd"), format!("{}\r\n", path("own.so").display())).unwrap();
    let error = Device::of_opencl_vendors(directory.path()).err().unwrap().to_string();
    assert!(error.contains("needs another OpenCL platform") && error.contains("Quadrille itself"), "{error}");
}
