//! `quadrille compile`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use quadrille_backend::pipeline::{self, Unit};
use quadrille_backend::{opencl, ptx, qpu};
use quadrille_hostrt::{Quirks, Settings, floats_from_environment};

use crate::build_options::{self, BuildOptions};
use crate::qpu_tools::board::{self, Board};
use crate::{Result, files, progress};

#[derive(clap::Args)]
#[command(after_help = build_options::HELP)]
pub struct Arguments {
    /// OpenCL C or SPIR-V; - is standard input
    file: PathBuf,
    /// What to compile for
    #[arg(short, long, default_value = "qpu")]
    target: Target,
    /// The board that QPU code is for [default: QUADRILLE_BOARD, this Pi, or else pi3b]
    #[arg(long, value_parser = board::parser())]
    board: Option<Board>,
    /// Where to write; - is standard output [default: text to standard output, an object to NAME.o]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// What to write [default: object for qpu, asm for the others]
    #[arg(long)]
    emit: Option<Emit>,
    /// Emit no fma, and nothing that a driver may fuse (ptx and opencl; the QPU has neither)
    #[arg(long)]
    no_fma: bool,
    #[command(flatten)]
    build_options: BuildOptions,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Target {
    /// The GPU of a Raspberry Pi
    Qpu,
    /// NVIDIA's PTX
    Ptx,
    /// Plain OpenCL C 1.2
    Opencl,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Emit {
    /// The linked IR as text
    Ir,
    /// QPU assembly, PTX or OpenCL C
    Asm,
    /// What `quadrille run` and clCreateProgramWithBinary load: ELF for qpu, a program binary for the others
    Object,
}

pub fn main(arguments: Arguments) -> Result {
    let Arguments { file, target, .. } = &arguments;
    let emit = arguments.emit.unwrap_or(if *target == Target::Qpu { Emit::Object } else { Emit::Asm });
    let output = arguments.output.clone().unwrap_or_else(|| default_output(file, emit));
    files::expect_different(file, &output)?;
    if emit == Emit::Object && files::is_stream(&output) && std::io::stdout().is_terminal() {
        return Err("an object is not text: name a file with -o, or use --emit asm".into());
    }
    if arguments.board.is_some() && *target != Target::Qpu {
        return Err("--board goes only with -t qpu".into());
    }
    let gpu = arguments.board.map_or_else(board::usual, Ok)?.gpu();
    let profile = match target {
        Target::Qpu if gpu.float_env().is_ieee => pipeline::Target::Qpu.profile(),
        Target::Qpu => pipeline::Target::Qpu.profile().with_floats(floats_from_environment()?),
        Target::Ptx => pipeline::Target::Ptx.profile(),
        Target::Opencl => pipeline::Target::OpenCl.profile(),
    };
    let (options, source) = (arguments.build_options.parse()?, files::read(file)?);
    let bytes = pipeline::guarded(|| {
        let build = || pipeline::build(&files::name(file), &source, &options, &profile);
        let built = progress::show(|| "building".into(), build)?;
        files::warn(&built.log);
        progress::show(|| "generating code".into(), || generate(&built.unit, emit, gpu, &arguments))
    })?;
    files::write(&output, &bytes)
}

fn default_output(file: &Path, emit: Emit) -> PathBuf {
    let name = file.file_name().filter(|_| emit == Emit::Object && !files::is_stream(file));
    name.map_or_else(|| "-".into(), |name| Path::new(name).with_extension("o"))
}

fn generate(unit: &Unit, emit: Emit, gpu: qpu::Gpu, arguments: &Arguments) -> Result<Vec<u8>> {
    let mut settings = Settings::from_environment()?;
    settings.no_fma |= arguments.no_fma;
    let text_options = settings.text_options();
    let quirks = if gpu == qpu::Gpu::Vc4 { settings.qpu.quirks } else { Quirks::empty() };
    let qpu_options = qpu::Options { gpu, quirks, verify: settings.verify, ..settings.qpu };
    let qpu_kernels = || qpu::object::generic_kernels(unit, &qpu_options);
    Ok(match (emit, arguments.target) {
        (Emit::Asm, Target::Ptx) => ptx::emit(&unit.module, &text_options)?.into(),
        (Emit::Asm, Target::Opencl) => opencl::emit(&unit.module, &text_options)?.into(),
        (Emit::Ir, _) => unit.module.to_string().into(),
        (Emit::Object, Target::Ptx | Target::Opencl) => unit.to_bytes(),
        (Emit::Object, Target::Qpu) => qpu::object::write(unit, &qpu_kernels()?)?,
        (Emit::Asm, Target::Qpu) => {
            qpu_kernels()?.iter().map(qpu::Kernel::listing).collect::<Vec<_>>().join("\n").into()
        }
    })
}
