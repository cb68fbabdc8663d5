//! `quadrille run`.

mod bind;
mod images;

use std::path::{Path, PathBuf};
use std::sync::mpsc::channel;

use bind::Binding;
use quadrille_hostrt::{
    Arg, Board, Context, Device, DeviceKind, Emulation, Event, Geometry, Kernel, Program, Queue, Settings, Source,
    floats_from_environment,
};

use crate::build_options::{self, BuildOptions};
use crate::qpu_tools::board;
use crate::{Result, devices, files, profile, progress};

const ARGUMENT_HELP: &str = "\
Kernel arguments, in order or as NAME=ARG. Their types come from the kernel:
  2.5   1,2,3   0xff   A number, a vector or the contents of a buffer
  zeros:N  ones:N      A buffer of N items. N may be WxH, WxHxD, or the name of a buffer to take the size of
  range:N  random:N    0, 1, 2 and so on; or random bits, floats from 0 to 1, the same in every run
  @FILE                The pixels of a PNG, JPEG or PNM file, the array of a .npy file, or raw bytes
  width:NAME           The width of that buffer; also height and depth
  null                 A null pointer
  N                    For a local pointer: room for N items
  linear,border        For a sampler: nearest or linear; edge, border, repeat or mirror; normalized
  TYPE:ARG             ARG with this type, for a typedef or struct: uint:1,2. An image without one is 8-bit RGBA

Examples:
  quadrille run sobel.cl in=@photo.jpg out=zeros:in width=width:in height=height:in -o out=edges.png
  quadrille run saxpy.cl y=ones:1024 x=@x.npy a=2.5 -o y=y.npy";

#[derive(clap::Args)]
#[command(after_help = format!("{ARGUMENT_HELP}\n\n{}", build_options::HELP))]
pub struct Arguments {
    /// OpenCL C, SPIR-V or an object from `quadrille compile`; - is standard input
    file: PathBuf,
    /// One for each parameter of the kernel; see below
    #[arg(value_name = "ARG")]
    args: Vec<String>,
    /// The kernel, if the file has several
    #[arg(short, long, value_name = "NAME")]
    kernel: Option<String>,
    /// The global size [default: one work-item for each item of the first output buffer, in its shape]
    #[arg(short, long, value_name = "X[,Y[,Z]]", value_delimiter = ',')]
    global: Vec<usize>,
    /// The local size [default: the device chooses]
    #[arg(short, long, value_name = "X[,Y[,Z]]", value_delimiter = ',')]
    local: Option<Vec<usize>>,
    /// The global offset
    #[arg(long, value_name = "X[,Y[,Z]]", value_delimiter = ',')]
    offset: Option<Vec<usize>>,
    /// Save a buffer, as a picture or .npy if FILE is named so and otherwise as raw bytes; - is standard output
    #[arg(short, long, value_name = "NAME=FILE")]
    output: Vec<String>,
    /// Show all of a buffer [default, without -o: every output buffer, a long one by its ends]
    #[arg(short, long, value_name = "NAME")]
    print: Vec<String>,
    /// The kind of device [default: as QUADRILLE_DEVICE says]
    #[arg(short, long, value_name = "KIND", value_parser = devices::kind_parser())]
    device: Option<DeviceKind>,
    /// The board to run on, which is emulated unless it is this Pi [default: QUADRILLE_BOARD on the emulator]
    #[arg(long, value_parser = board::parser())]
    board: Option<Board>,
    /// Write the profile as a web page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Show the kernel's time, and on the emulator where it goes, by source line and cause
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    build_options: BuildOptions,
}

pub fn main(arguments: Arguments) -> Result {
    let bytes = files::read(&arguments.file)?;
    let (device, mut settings) = (open(&arguments)?, Settings::from_environment()?);
    settings.profile_lines |= arguments.profile || arguments.html.is_some();
    settings.progress = Some(Default::default());
    settings.strict_loads = true;
    let context = Context::with_settings(&device, settings);
    context.time_launches();
    let program = load(&context, &bytes, &arguments)?;
    let kernel = choose_kernel(&program, arguments.kernel.as_deref())?;
    let bindings = bind::bind(&context, &kernel, &arguments.args)?;
    let saved = arguments.output.iter().map(|word| saved_buffer(&bindings, word, &arguments.file));
    let saved = saved.collect::<Result<Vec<_>>>()?;
    let printed = arguments.print.iter().map(|name| find_buffer(&bindings, name)).collect::<Result<Vec<_>>>()?;
    arguments.html.iter().try_for_each(|page| files::expect_different(&arguments.file, page))?;

    let global =
        &if arguments.global.is_empty() { default_size(&program, &kernel, &bindings)? } else { arguments.global };
    let geometry = Geometry { global, local: arguments.local.as_deref(), offset: arguments.offset.as_deref() };
    let args: Vec<_> = bindings.iter().map(|binding| binding.arg.clone()).collect();
    let event = launch(&context, &kernel, &geometry, &args)?;

    saved.iter().try_for_each(|(binding, path)| binding.save(path))?;
    let is_default = saved.is_empty() && printed.is_empty();
    let shown = if is_default { bindings.iter().filter(|binding| binding.is_output()).collect() } else { printed };
    for binding in shown {
        files::print(format!("{} = {}\n", binding.param.name, binding.read()?.format(!is_default)))?;
    }
    if arguments.profile {
        files::warn(&profile::of_event(&event, &device.info().name));
    }
    arguments.html.map_or(Ok(()), |page| profile::write_page(&page, &Vec::from_iter(event.stats())))
}

fn open(arguments: &Arguments) -> Result<Device> {
    let Some(board) = arguments.board else { return devices::open(arguments.device) };
    match arguments.device {
        None if Board::local() == Some(board) => devices::open(None),
        None | Some(DeviceKind::Emulator) => {
            let device = Device::emulated(Emulation { board, ..Emulation::from_environment()? })?;
            Ok(device.with_floats(floats_from_environment()?))
        }
        Some(kind) => Err(format!("--board chooses what to emulate, so it does not go with -d {}", kind.name()).into()),
    }
}

/// The sizes of the first output, with those that the kernel has no dimension for multiplied into its last.
fn default_size(program: &Program, kernel: &Kernel, bindings: &[Binding]) -> Result<Vec<usize>> {
    let mut sizes = bindings.iter().find(|it| it.is_output()).and_then(Binding::sizes).unwrap_or(&[1]).to_vec();
    let dimensions = if sizes.len() > 1 { program.dimensions(kernel.name())?.min(sizes.len()) } else { 1 };
    let last = sizes.drain(dimensions - 1..).product();
    sizes.push(last);
    Ok(sizes)
}

fn load(context: &Context, bytes: &[u8], arguments: &Arguments) -> Result<Program> {
    let options = arguments.build_options.parse()?;
    if Program::is_binary(bytes) {
        return Ok(Program::from_binary(context, bytes)?);
    }
    let name = files::name(&arguments.file);
    let source = Source { name: &name, ..Source::new(bytes) };
    let program = progress::show(|| "building".into(), || Program::build_source(context, &source, &options))?;
    files::warn(program.log());
    Ok(program)
}

fn launch(context: &Context, kernel: &Kernel, geometry: &Geometry, args: &[Arg]) -> Result<Event> {
    // Failures come back as this function's error, and what the kernel prints waits for the progress line to go.
    let (printer, printed) = channel();
    context.on_fault(|_| {});
    context.on_print(move |text| _ = printer.send(text.to_vec()));
    let command = progress::show(|| "generating code".into(), || kernel.launch(geometry, args))?;
    let (queue, device) = (Queue::new(context)?, context.device().info().kind.name());
    let activity = || match context.settings().progress.as_ref().and_then(|progress| progress.share()) {
        Some(share) => format!("running on {device}, {:.0}% done", (100.0 * share).floor().min(100.0)),
        None => format!("running on {device}"),
    };
    let result = progress::show(activity, || queue.run(command, &[]));
    printed.try_iter().try_for_each(files::print)?;
    Ok(result?)
}

fn choose_kernel(program: &Program, wanted: Option<&str>) -> Result<Kernel> {
    match (wanted, &program.kernel_names()[..]) {
        (_, []) => Err("the program has no kernel".into()),
        (None, [only]) => Ok(program.kernel(only)?),
        (Some(name), names) if names.contains(&name) => Ok(program.kernel(name)?),
        (Some(name), names) => Err(format!("the program has no kernel `{name}`, only {}", names.join(", ")).into()),
        (None, names) => Err(format!("choose a kernel with -k: {}", names.join(", ")).into()),
    }
}

fn find_buffer<'a>(bindings: &'a [Binding], name: &str) -> Result<&'a Binding<'a>> {
    let found = bindings.iter().find(|binding| binding.param.name == name && binding.is_buffer());
    found.ok_or_else(|| format!("the kernel has no buffer `{name}`").into())
}

fn saved_buffer<'a>(bindings: &'a [Binding], word: &'a str, source: &Path) -> Result<(&'a Binding<'a>, &'a Path)> {
    let (name, path) = word.split_once('=').ok_or_else(|| format!("-o needs NAME=FILE, not `{word}`"))?;
    files::expect_different(source, Path::new(path))?;
    let binding = find_buffer(bindings, name)?;
    binding.check_file(Path::new(path))?;
    Ok((binding, Path::new(path)))
}
