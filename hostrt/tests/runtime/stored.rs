//! Objects and program binaries, as released versions wrote them and as this one does.

use std::sync::mpsc::channel;

use quadrille_backend::pipeline::{Target, Unit};
use quadrille_backend::qpu::{self, object};
use quadrille_hostrt::{
    Arg, Buffer, BuildOptions, Context, Device, Geometry, LinkOptions, Program, ProgramKind, Queue, Settings, Source,
};
use quadrille_ir::FloatEnv;

use crate::{context, context_with};

fn stored(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/runtime/format-1/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn load(context: &Context, name: &str) -> Program {
    Program::from_binary(context, &stored(name)).unwrap()
}

fn compile(context: &Context, source: &[u8], options: &str) -> Program {
    Program::compile(context, &Source::new(source), &BuildOptions::parse_line(options).unwrap()).unwrap()
}

fn expect_tour(context: &Context, program: &Program) {
    let (sender, printed) = channel();
    context.on_print(move |text| sender.send(text.to_vec()).unwrap());
    let out = Buffer::new(context, 48).unwrap();
    let pair = Arg::Bytes([7i64, 15 << 32].map(i64::to_le_bytes).as_flattened().into());
    let args = [(&out).into(), Arg::Local(16), pair, 5.into()];
    let command = program.kernel("tour").unwrap().launch(&Geometry::new(&[4]), &args).unwrap();
    Queue::new(context).unwrap().run(command, &[]).unwrap();
    let expected = [4301, 324, 609, 301, 12351, 12353, 12355, 12357, 4322, 4327, 4333, 4341];
    assert_eq!(out.to_vec::<i32>().unwrap(), expected);
    assert_eq!(printed.recv().unwrap(), b"total 4321\n");
}

#[test]
fn objects_and_executables_of_format_1_run() {
    let general = context_with(Settings { specialize: false, ..Settings::default() });
    let wide = Context::with_settings(&Device::interpreter(Target::Ptx.profile(), FloatEnv::IEEE), Settings::default());
    for (context, name) in [(general, "object.o"), (context(), "executable.bin"), (wide, "executable-64.bin")] {
        let program = load(&context, name);
        expect_tour(&context, &program);
        expect_tour(&context, &Program::from_binary(&context, program.binary()).unwrap());
    }
}

#[test]
fn unlinked_programs_and_libraries_of_format_1_link_with_old_and_new() {
    let context = context();
    let (unlinked, library) = (load(&context, "unlinked.bin"), load(&context, "library.bin"));
    assert_eq!([unlinked.kind(), library.kind()], [ProgramKind::Object, ProgramKind::Library]);
    let [kernels, helpers] = ["kernels.cl", "helpers.cl"].map(|name| compile(&context, &stored(name), ""));
    for inputs in [[&unlinked, &library], [&unlinked, &helpers], [&kernels, &library]] {
        expect_tour(&context, &Program::link(&context, &inputs, LinkOptions::default()).unwrap());
    }
}

#[test]
fn binaries_keep_argument_information_and_weak_linkage() {
    let context = context();
    let reloaded = |source: &str, options| {
        Program::from_binary(&context, compile(&context, source.as_bytes(), options).binary()).unwrap()
    };
    let user = "__attribute__((weak)) int f(void) { return 1; } __attribute__((weak)) constant int c = 10;
        kernel void k(global int *out) { *out = f() + c; }";
    let user = reloaded(user, "-cl-kernel-arg-info");
    let strong = reloaded("int f(void) { return 2; } constant int c = 20;", "");
    let weak = reloaded("int f(void) __attribute__((weak)); int f(void) { return 3; }", "");
    assert!(user.has_arg_info() && !strong.has_arg_info());
    let orders: [(&[&Program], i32); 5] = [
        (&[&user], 11),
        (&[&user, &strong], 22),
        (&[&strong, &weak, &user], 22),
        (&[&user, &weak], 11),
        (&[&weak, &user], 13),
    ];
    for (inputs, expected) in orders {
        let program = Program::link(&context, inputs, LinkOptions::default()).unwrap();
        assert!(Program::from_binary(&context, program.binary()).unwrap().has_arg_info());
        let out = Buffer::new(&context, 4).unwrap();
        let command = program.kernel("k").unwrap().launch(&Geometry::new(&[1]), &[(&out).into()]).unwrap();
        Queue::new(&context).unwrap().run(command, &[]).unwrap();
        assert_eq!(out.to_vec::<i32>().unwrap(), [expected]);
    }
}

#[test]
fn link_errors_use_the_names_of_the_source() {
    let context = context();
    let error = |sources: &[&str]| {
        let units: Vec<_> = sources.iter().map(|source| compile(&context, source.as_bytes(), "")).collect();
        Program::link(&context, &Vec::from_iter(&units), LinkOptions::default()).err().unwrap().to_string()
    };
    let pick = "__attribute__((overloadable)) int pick(float x)";
    let undefined = error(&[&format!("{pick};\nint f(void) {{ return pick(1); }}")]);
    assert_eq!(undefined, "program.cl:2:22: error: undefined function 'pick'");
    let defined = format!("{pick} {{ return 1; }}");
    assert!(error(&[&defined, &defined]).contains("duplicate definition of function 'pick' ("));
    let prototype = "typedef struct { int a; } S; kernel void k(S s);";
    assert!(error(&[&format!("{prototype} void f(S s) {{ k(s); }}")]).ends_with("undefined function 'k'"));
    let kernel = format!("{prototype} kernel void k(S s) {{}}");
    let twice = error(&[&kernel, &kernel]);
    assert!(twice.contains("function 'k' (") && twice.lines().count() == 1, "{twice}");
}

#[test]
fn the_linker_takes_the_compilers_options() {
    let harmless = "-cl-std=CL1.2 -D N=1 -I headers -w -Werror -cl-mad-enable -cl-kernel-arg-info -cl-opt-disable";
    assert!(!LinkOptions::parse_line(harmless).unwrap().create_library);
    assert!(LinkOptions::parse_line("-w -enable-link-options -create-library").unwrap().create_library);
    assert!(["-enable-link-options", "-cl-nonsense", "-D"].iter().all(|line| LinkOptions::parse_line(line).is_err()));
}

#[test]
fn no_flipped_bit_of_an_object_changes_what_runs() {
    let context = context();
    let source = "kernel void k(global int *o) { *o = 1; } kernel void j(global int *o) { *o = 2; }";
    let unit = Unit::from_bytes(Program::build(&context, source, "").unwrap().binary()).unwrap();
    let kernels = object::generic_kernels(&unit, &qpu::Options::default()).unwrap();
    let mut bytes = object::write(&unit, &kernels).unwrap();
    assert_eq!(object::load(&bytes).unwrap().kernels, kernels);
    for bit in 0..8 * bytes.len() {
        bytes[bit / 8] ^= 1 << (bit % 8);
        if let Ok(loaded) = object::load(&bytes) {
            assert!(loaded.unit.module == unit.module, "bit {bit}");
            assert!(loaded.kernels.is_empty() || loaded.kernels == kernels, "bit {bit}");
        }
        bytes[bit / 8] ^= 1 << (bit % 8);
    }
}
