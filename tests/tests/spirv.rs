//! Kernels taken through clang and LLVM's translator give the results of their source.

use std::process::Command;
use std::sync::{Arc, Mutex};

use quadrille_backend::pipeline::{self, Options, Target};
use quadrille_hostrt::{Arg, Buffer, Context, Device, DeviceKind, Geometry, Program, Queue};
use quadrille_ir::{FloatEnv, link};
use quadrille_tests::{bench, devices};

const VARIANTS: [(&str, &str); 4] = [("spir", "-O0"), ("spir", "-O2"), ("spir64", "-O0"), ("spir64", "-O2")];

fn translate(source: &str, (target, level): (&str, &str), options: &[&str]) -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("k.cl"), source).unwrap();
    let run = |tool: &str, args: &[&str]| {
        let output = Command::new(tool).current_dir(&directory).args(args).output();
        let output = output.unwrap_or_else(|error| panic!("cannot run {tool}: {error}"));
        assert!(output.status.success(), "{tool} {target} {level}: {}", String::from_utf8_lossy(&output.stderr));
    };
    let usual = ["-c", "-emit-llvm", "-Xclang", "-no-opaque-pointers", "-target", target, level, "k.cl", "-o", "k.bc"];
    run("clang-15", &[&usual, options].concat());
    run("llvm-spirv-15", &["k.bc", "-o", "k.spv"]);
    std::fs::read(directory.path().join("k.spv")).unwrap()
}

/// The interpreter with 32-bit and with 64-bit pointers.
fn interpreters() -> [Context; 2] {
    [Target::Qpu, Target::Ptx].map(|target| bench::context(&Device::interpreter(target.profile(), FloatEnv::IEEE)))
}

#[test]
fn benchmark_kernels_match_their_source() {
    let [_, wide] = interpreters();
    let qpu = bench::context(&Device::of_kind(DeviceKind::Emulator).unwrap()[0]);
    for case in bench::cases() {
        for variant in VARIANTS {
            let module = translate(&case.source, variant, &[]);
            case.check(&qpu, &module);
            case.check(&wide, &module);
        }
    }
}

/// The words that a kernel `k(global int *)` leaves, and what it prints.
fn observe(context: &Context, program: &[u8], options: &str) -> (Vec<u32>, Vec<u8>) {
    let context = &bench::context(context.device());
    let text = Arc::new(Mutex::new(Vec::new()));
    let sink = text.clone();
    context.on_print(move |bytes| sink.lock().unwrap().extend(bytes));
    let out = Buffer::from_slice(context, &(0..256).collect::<Vec<u32>>()).unwrap();
    let kernel = Program::build(context, program, options).unwrap().kernel("k").unwrap();
    let command = kernel.launch(&Geometry::new(&[8]).with_local(&[4]), &[Arg::from(&out)]).unwrap();
    Queue::new(context).unwrap().run(command, &[]).unwrap();
    (out.to_vec().unwrap(), text.lock().unwrap().clone())
}

#[test]
fn the_language_and_the_builtins_match_their_source() {
    const NO_GENERIC: &str = "-cl-ext=-all,+__opencl_c_work_group_collective_functions,+__opencl_c_int64";
    let source = include_str!("../kernels/spirv_tour.cl");
    for variant in VARIANTS {
        let options = ["-cl-std=CL3.0", "-Xclang", NO_GENERIC, "-D__opencl_c_work_group_collective_functions"];
        let module = translate(source, variant, &options);
        for context in interpreters() {
            let expected = observe(&context, source.as_bytes(), "-cl-std=CL3.0");
            assert!(expected.1.starts_with(b"even 0"));
            assert_eq!(observe(&context, &module, ""), expected, "{variant:?}");
        }
    }
}

#[test]
fn faults_name_the_source_line() {
    let module = translate("kernel void k(global int *p) {\n\n  p[9] = 1;\n}", VARIANTS[3], &["-gline-tables-only"]);
    let [context, _] = interpreters();
    let kernel = Program::build(&context, module, "").unwrap().kernel("k").unwrap();
    let command = kernel.launch(&Geometry::new(&[1]), &[Arg::from(&Buffer::new(&context, 4).unwrap())]).unwrap();
    let Err(error) = Queue::new(&context).unwrap().run(command, &[]) else { panic!("the store is out of bounds") };
    assert!(error.to_string().contains("k.cl:3:"), "{error}");
}

#[test]
fn modules_link_with_source() {
    let [context, _] = interpreters();
    let library = translate("constant int base = 40; int add(int x) { return base + x; }", VARIANTS[2], &[]);
    let user = b"int add(int); extern constant int base; kernel void k(global int *p) { *p = add(2) + base; }";
    let compile =
        |bytes| Program::compile(&context, &quadrille_hostrt::Source::new(bytes), &Default::default()).unwrap();
    let program = Program::link(&context, &[&compile(&library), &compile(user)], Default::default()).unwrap();
    let out = Buffer::new(&context, 4).unwrap();
    let command = program.kernel("k").unwrap().launch(&Geometry::new(&[1]), &[Arg::from(&out)]).unwrap();
    Queue::new(&context).unwrap().run(command, &[]).unwrap();
    assert_eq!(out.to_vec::<u32>().unwrap(), [82]);
}

/// The wide interpreter puts buffers 4 GiB apart.
#[test]
fn narrow_pointers_find_their_buffers_wherever_those_lie() {
    let source = "constant int first[2] = {1, 2}, second[2] = {3, 4};
        kernel void k(global int *out, global int *a, global int *part, constant int *c, global int *none) {
            global int *volatile kept[5] = {a + 1, part + 2, out, a + 64, (global int *)-1};
            constant int *volatile fixed[3] = {c + 1, first + 2, second};
            global int *volatile null[1] = {none};
            volatile uint numbers[2] = {(uint)a, (uint)part};
            kept[2][0] = *kept[0] + 100 * *kept[1];
            out[1] = *fixed[0] + 10 * fixed[1][-1] + 100 * *fixed[2];
            out[2] = kept[3] - a + 1000 * (fixed[1] - first);
            out[3] = numbers[1] - numbers[0] + numbers[0] % 128;
            out[4] = *(global int *)(numbers[0] + 252) + 100 * !null[0] + 1000 * (kept[4] == (global int *)-1);
        }";
    let mut contexts = interpreters().to_vec();
    contexts.push(bench::context(&Device::of_kind(DeviceKind::OpenCl).unwrap()[0]));
    for variant in &VARIANTS[..2] {
        let module = translate(source, *variant, &[]);
        for context in &contexts {
            let a = Buffer::from_slice(context, &Vec::from_iter(0..64)).unwrap();
            let (out, c) = (Buffer::new(context, 20).unwrap(), Buffer::from_slice(context, &[5, 6]).unwrap());
            let args = [(&out).into(), (&a).into(), (&a.sub_buffer(128, 64).unwrap()).into(), (&c).into(), Arg::Null];
            let kernel = Program::build(context, &module, "").unwrap().kernel("k").unwrap();
            assert_eq!(kernel.params().len(), args.len());
            Queue::new(context).unwrap().run(kernel.launch(&Geometry::new(&[1]), &args).unwrap(), &[]).unwrap();
            assert_eq!(out.to_vec::<i32>().unwrap(), [3401, 326, 2064, 128, 1163], "{variant:?}");
        }
    }
}

/// The first words that the work-items with local ids 0, 1 and 2 leave.
fn expect_generic_results(words: &[u32], count: usize, what: impl std::fmt::Debug) {
    let expected = [
        [1360, 115, 124, 27, 202, 153, 6, 40018, 183, 19, 7, 42, 4153, 1],
        [1364, 116, 124, 27, 203, 1153, 6, 20105, 1043, 105, 16, 42, 2153, 1],
        [1368, 117, 124, 27, 204, 2153, 6, 11003, 10033, 1004, 6, 42, 1153, 1],
    ];
    for (found, expected) in words.chunks(32).zip(expected) {
        assert_eq!(found[..count], expected[..count], "{what:?}");
    }
}

#[test]
fn generic_pointers_reach_every_space() {
    let source = include_str!("../kernels/generic_pointers.cl");
    let others =
        [DeviceKind::Emulator, DeviceKind::OpenCl].map(|kind| bench::context(&Device::of_kind(kind).unwrap()[0]));
    let [narrow, wide] = interpreters();
    for context in [&narrow, &wide, &others[0], &others[1]] {
        let (words, _) = observe(context, source.as_bytes(), "-cl-std=CL2.0 -Werror -DTAGGED -DSTORED");
        expect_generic_results(&words, 14, &context.device().info().name);
    }
    for variant in VARIANTS {
        let module = translate(source, variant, &["-cl-std=CL3.0", "-fno-slp-vectorize", "-DTAGGED", "-DSTORED"]);
        expect_generic_results(&observe(&others[0], &module, "").0, 14, variant);
        if variant.0 == "spir64" {
            expect_generic_results(&observe(&wide, &module, "").0, 14, variant);
        } else {
            assert!(Program::build(&wide, &module, "").err().unwrap().to_string().contains("compile for spir64"));
            let module = translate(source, variant, &["-cl-std=CL2.0", "-fno-slp-vectorize", "-DTAGGED"]);
            expect_generic_results(&observe(&wide, &module, "").0, 12, variant);
        }
    }
}

#[test]
fn generic_pointers_to_one_space_carry_no_tags() {
    let source = include_str!("../kernels/generic_pointers.cl");
    let modules = VARIANTS.map(|variant| translate(source, variant, &["-cl-std=CL3.0", "-fno-slp-vectorize"]));
    let options = Options::parse_line("-cl-std=CL3.0").unwrap();
    for bytes in modules.iter().map(Vec::as_slice).chain([source.as_bytes()]) {
        let module = pipeline::build("k", bytes, &options, &Target::Qpu.profile()).unwrap().unit.module;
        let used = link::extract(&module, &[module.kernels().next().unwrap().0]);
        assert!(!pipeline::tests_pointer_tags(&used), "{used}");
    }
}

#[test]
fn generic_pointers_pass_between_modules() {
    let library = translate("void add(int *p, int x) { *p += x; }", VARIANTS[3], &["-cl-std=CL2.0"]);
    let user = b"void add(int *, int); kernel void k(global int *p) { int x = 40; add(&x, 2); add(p, x); }";
    for context in interpreters() {
        let options = Options::parse_line("-cl-std=CL3.0").unwrap();
        let compile = |bytes| Program::compile(&context, &quadrille_hostrt::Source::new(bytes), &options).unwrap();
        let program = Program::link(&context, &[&compile(&library), &compile(user)], Default::default()).unwrap();
        assert_eq!(devices::run(&context, &program, "k", &Geometry::new(&[1]), 1, &[]), [42]);
    }
}
