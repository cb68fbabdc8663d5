//! `quadrille run`.

mod bind;
mod profile;

use std::path::{Path, PathBuf};
use std::sync::mpsc::channel;

use bind::Binding;
use quadrille_hostrt::{Arg, Context, DeviceKind, Event, Geometry, Kernel, Program, Queue, Settings, Source};

use crate::build_options::{self, BuildOptions};
use crate::{Result, devices, files, progress};

const ARGUMENT_HELP: &str = "\
Kernel arguments, in order or as NAME=ARG. Their types come from the kernel:
  2.5   1,2,3   0xff   A number, a vector or the contents of a buffer
  zeros:N  ones:N      A buffer of N items
  range:N  random:N    0, 1, 2 and so on; or random bits, floats from 0 to 1, the same in every run
  @FILE                The raw bytes of a file, or the array of a .npy file
  null                 A null pointer
  N                    For a local pointer: room for N items
  TYPE:ARG             ARG with this type, for a typedef or struct: uint:1,2

Example:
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
    /// The global size [default: one work-item for each item of the first output buffer]
    #[arg(short, long, value_name = "X[,Y[,Z]]", value_delimiter = ',')]
    global: Vec<usize>,
    /// The local size [default: the device chooses]
    #[arg(short, long, value_name = "X[,Y[,Z]]", value_delimiter = ',')]
    local: Option<Vec<usize>>,
    /// The global offset
    #[arg(long, value_name = "X[,Y[,Z]]", value_delimiter = ',')]
    offset: Option<Vec<usize>>,
    /// Save a buffer, as .npy if FILE ends in that and otherwise as raw bytes; - is standard output
    #[arg(short, long, value_name = "NAME=FILE")]
    output: Vec<String>,
    /// Show all of a buffer [default, without -o: every output buffer, a long one by its ends]
    #[arg(short, long, value_name = "NAME")]
    print: Vec<String>,
    /// The kind of device [default: as QUADRILLE_DEVICE says]
    #[arg(short, long, value_name = "KIND", value_parser = devices::kind_parser())]
    device: Option<DeviceKind>,
    /// Show the kernel's time, and on the emulator where it goes, by source line and cause
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    build_options: BuildOptions,
}

pub fn main(arguments: Arguments) -> Result {
    let bytes = files::read(&arguments.file)?;
    let (device, mut settings) = (devices::open(arguments.device)?, Settings::from_environment()?);
    settings.profile_lines |= arguments.profile;
    settings.strict_loads = true;
    let context = Context::with_settings(&device, settings);
    context.time_launches();
    let kernel = choose_kernel(&load(&context, &bytes, &arguments)?, arguments.kernel.as_deref())?;
    let bindings = bind::bind(&context, &kernel, &arguments.args)?;
    let saved = arguments.output.iter().map(|word| saved_buffer(&bindings, word, &arguments.file));
    let saved = saved.collect::<Result<Vec<_>>>()?;
    let printed = arguments.print.iter().map(|name| find_buffer(&bindings, name)).collect::<Result<Vec<_>>>()?;

    let default_size = [bindings.iter().find(|it| it.is_output()).and_then(Binding::item_count).unwrap_or(1)];
    let global = if arguments.global.is_empty() { &default_size[..] } else { &arguments.global };
    let geometry = Geometry { global, local: arguments.local.as_deref(), offset: arguments.offset.as_deref() };
    let args: Vec<_> = bindings.iter().map(|binding| binding.arg.clone()).collect();
    let event = launch(&context, &kernel, &geometry, &args)?;

    saved.iter().try_for_each(|(binding, path)| binding.read()?.save(path))?;
    let is_default = saved.is_empty() && printed.is_empty();
    let shown = if is_default { bindings.iter().filter(|binding| binding.is_output()).collect() } else { printed };
    for binding in shown {
        files::print(format!("{} = {}\n", binding.param.name, binding.read()?.format(!is_default)))?;
    }
    if arguments.profile {
        let text = String::from_utf8_lossy(&bytes);
        files::warn(&profile::report(&event, context.device().info(), (&files::name(&arguments.file), &text)));
    }
    Ok(())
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
    let result = progress::show(|| format!("running on {device}"), || queue.run(command, &[]));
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
    Ok((find_buffer(bindings, name)?, Path::new(path)))
}
