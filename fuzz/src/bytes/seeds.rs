//! Valid inputs, made from the files of other tests.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use quadrille_backend::pipeline::{self, Options, Target, Unit};
use quadrille_backend::qpu::{self, Gpu, object};
use quadrille_emulator::v3d::Board;
use quadrille_qpu_asm::{assemble, disassemble, v3d};

use crate::kernels::generate;

const SMALL_KERNELS: [&str; 5] = ["saxpy16", "histogram", "mandelbrot", "reduce", "gray"];

fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(relative)
}

fn read(relative: &str) -> Vec<u8> {
    std::fs::read(path(relative)).unwrap_or_else(|error| panic!("cannot read {relative}: {error}"))
}

fn text(relative: &str) -> String {
    String::from_utf8(read(relative)).expect("a text file")
}

pub fn macros() -> Vec<Vec<u8>> {
    let files = ["tests/c/run/macros.cl", "tests/c/messages/preprocessor.cl", "src/c/preprocess/atomics.h"];
    files.map(|file| read(&format!("frontend/{file}"))).into()
}

pub fn sources() -> Vec<Vec<u8>> {
    let header = text("frontend/tests/c/run/check.h");
    let tests = ["arithmetic", "control", "double", "functions", "records", "vectors"]
        .map(|name| text(&format!("frontend/tests/c/run/{name}.cl")).replace("#include \"check.h\"", &header));
    let generated = (0..40).map(|seed| generate(seed).source()).filter(|source| source.len() < 2500);
    tests.into_iter().chain(generated).map(String::into_bytes).chain(SMALL_KERNELS.map(kernel_source)).collect()
}

fn kernel_source(name: &str) -> Vec<u8> {
    read(&format!("bench/kernels/{name}.cl"))
}

fn units() -> [Unit; SMALL_KERNELS.len()] {
    let build = |name| pipeline::build(name, &kernel_source(name), &Options::default(), &Target::Qpu.profile());
    SMALL_KERNELS.map(|name| build(name).expect("a kernel that builds").unit)
}

fn kernels(unit: &Unit, gpu: Gpu) -> Vec<qpu::Kernel> {
    object::generic_kernels(unit, &qpu::Options { gpu, ..qpu::Options::default() }).expect("a kernel that compiles")
}

/// It needs clang-15 and llvm-spirv-15.
pub fn spirv() -> Vec<Vec<u8>> {
    const COLLECTIVES: [&str; 4] = [
        "-cl-std=CL3.0",
        "-Xclang",
        "-cl-ext=-all,+__opencl_c_work_group_collective_functions,+__opencl_c_int64",
        "-D__opencl_c_work_group_collective_functions",
    ];
    let translate = |file: &str, target, level| {
        let usual = ["-w", "-c", "-emit-llvm", "-Xclang", "-no-opaque-pointers", "-o", "-", "-target", target, level];
        let clang =
            Command::new("clang-15").args(usual).args(COLLECTIVES).arg(path(file)).stdout(Stdio::piped()).spawn();
        let mut clang = clang.expect("clang-15 is installed");
        let bitcode = clang.stdout.take().expect("a pipe");
        let output = Command::new("llvm-spirv-15").args(["-", "-o", "-"]).stdin(bitcode).output();
        let output = output.expect("llvm-spirv-15 is installed");
        assert!(clang.wait().is_ok_and(|status| status.success()) && output.status.success(), "{file}");
        output.stdout
    };
    let small = SMALL_KERNELS.map(|name| translate(&format!("bench/kernels/{name}.cl"), "spir", "-O2"));
    small.into_iter().chain([translate("tests/kernels/spirv_tour.cl", "spir64", "-O2")]).collect()
}

pub fn ir_text() -> Vec<Vec<u8>> {
    let printed = units().map(|unit| unit.module.to_string().into_bytes());
    printed.into_iter().chain([read("ir/src/fixtures/everything.qir")]).collect()
}

/// Stretches of generated code, and a whole program.
fn programs(gpu: Gpu) -> Vec<Vec<u64>> {
    let code: Vec<u64> = units().iter().flat_map(|unit| kernels(unit, gpu)).flat_map(|kernel| kernel.code).collect();
    let example = match gpu {
        Gpu::Vc4 => assemble(&text("examples/squares.qasm")),
        Gpu::V3d(chip) => v3d::assemble(&text("examples/squares-v3d.qasm"), chip.version),
    };
    code.chunks(24).map(<[u64]>::to_vec).chain([example.expect("an example that assembles")]).collect()
}

pub fn assembly() -> Vec<Vec<u8>> {
    let listings = programs(Gpu::Vc4).into_iter().map(|words| disassemble(&words).into_bytes());
    listings.chain([read("examples/squares.qasm")]).collect()
}

pub fn v3d_assembly() -> Vec<Vec<u8>> {
    let listings = Board::ALL.map(Board::chip).into_iter().flat_map(|chip| {
        programs(Gpu::V3d(chip)).into_iter().map(move |words| v3d::disassemble(&words, chip.version).into_bytes())
    });
    listings.chain([read("examples/squares-v3d.qasm")]).collect()
}

fn code_for(gpu: Gpu) -> Vec<Vec<u8>> {
    programs(gpu).iter().map(|words| words.iter().flat_map(|word| word.to_le_bytes()).collect()).collect()
}

pub fn code() -> Vec<Vec<u8>> {
    code_for(Gpu::Vc4)
}

pub fn v3d_code() -> Vec<Vec<u8>> {
    Board::ALL.into_iter().flat_map(|board| code_for(Gpu::V3d(board.chip()))).collect()
}

pub fn objects() -> Vec<Vec<u8>> {
    let object = |unit: &Unit, gpu| object::write(unit, &kernels(unit, gpu)).expect("an object");
    let all = |unit: &Unit| [unit.to_bytes(), object(unit, Gpu::Vc4), object(unit, Gpu::V3d(Board::Pi5.chip()))];
    units().iter().flat_map(all).collect()
}
