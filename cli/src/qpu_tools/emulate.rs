//! `quadrille emulate`.

use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use quadrille_emulator::{Board, Config, Emulator, Entry, Error, Memory, Report, RunOptions, Waivers};
use quadrille_hostrt::Settings;
use quadrille_qpu_asm::QPUS;

use super::code_file::{self, CodeFile};
use super::image::{self, Image};
use super::report;
use crate::{Result, files, progress};

const EXAMPLES: &str = "\
Memory is written as for `quadrille run`, and holds uint unless a type comes first:
  0x100000=1,2,3   0x100000=zeros:1024   0x100000=float:range:16   0x100000=@image.bin   0x100000=@a.npy

Example:
  quadrille emulate examples/squares.qasm -u 0x100000 -m 0x100000=zeros:16 --show 0x100000";

/// Where the code goes unless memory is there.
const DEFAULT_CODE_ADDRESS: u32 = 0x1000;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    code: CodeFile,
    /// One QPU's uniforms, such as 7,-1,2.5,0x100000, or @ADDRESS for a stream in memory. Repeat it for each QPU
    #[arg(short, long, value_name = "LIST", allow_hyphen_values = true)]
    uniforms: Vec<String>,
    /// Run this many QPUs on the same uniforms [default: one for each --uniforms]
    #[arg(short = 'n', long, value_parser = clap::value_parser!(u8).range(1..=QPUS as i64))]
    qpus: Option<u8>,
    /// Put memory at a bus address. Any other access is a fault
    #[arg(short, long, value_name = "ADDRESS=ARRAY", value_parser = image::assignment)]
    memory: Vec<(u32, String)>,
    /// Print the memory that starts there, after the run
    #[arg(long, value_name = "ADDRESS", value_parser = image::word)]
    show: Vec<u32>,
    /// Write the memory that starts there to a raw or .npy file, after the run
    #[arg(long, value_name = "ADDRESS=FILE", value_parser = image::assignment)]
    save: Vec<(u32, String)>,
    /// The bus address of the code. Inside --memory it replaces what is there [default: any free place]
    #[arg(long, value_name = "ADDRESS", value_parser = image::word)]
    code_address: Option<u32>,
    /// Start this many bytes into the code
    #[arg(long, value_name = "OFFSET", default_value = "0", value_parser = image::word)]
    entry: u32,
    /// The board to time
    #[arg(long, default_value = "pi3b", value_parser = boards())]
    board: Board,
    /// Picks the values that the hardware leaves unknown
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Also refuse what published programs get away with but Quadrille's own code avoids
    #[arg(long)]
    strict: bool,
    /// Lift a rule
    #[arg(long, value_name = "RULE", value_delimiter = ',', value_parser = waivers())]
    allow: Vec<Waivers>,
    /// Stop with an error after this much modelled time. QUADRILLE_TIMEOUT limits host time
    #[arg(long, value_name = "SLOTS")]
    max_slots: Option<u64>,
    /// Launch this many times on the same memory, and report the last
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Report runs and stalls for each instruction
    #[arg(long)]
    profile: bool,
    /// Report as one line of JSON
    #[arg(long)]
    json: bool,
}

fn boards() -> impl TypedValueParser<Value = Board> {
    PossibleValuesParser::new(Board::ALL.map(Board::name))
        .try_map(|name| Board::ALL.into_iter().find(|board| board.name() == name).ok_or("no such board"))
}

fn waivers() -> impl TypedValueParser<Value = Waivers> {
    let names = Waivers::all().iter_names().map(|(name, _)| &*name.to_lowercase().replace('_', "-").leak());
    PossibleValuesParser::new(names)
        .try_map(|name| Waivers::from_name(&name.to_uppercase().replace('-', "_")).ok_or("no such rule"))
}

pub fn main(arguments: Arguments) -> Result {
    let mut image = Image::default();
    arguments.memory.iter().try_for_each(|(address, text)| image.add_array(*address, text))?;
    for &address in arguments.show.iter().chain(arguments.save.iter().map(|(address, _)| address)) {
        image.array(address)?;
    }
    for (_, path) in &arguments.save {
        files::expect_different(&arguments.code.file, Path::new(path))?;
    }
    let code = place_code(&arguments, &mut image)?.wrapping_add(arguments.entry);
    let entries: Vec<_> =
        place_uniforms(&arguments, &mut image)?.into_iter().map(|uniforms| Entry { code, uniforms }).collect();

    let lenient = if arguments.strict { Waivers::empty() } else { Waivers::PROVEN };
    let waivers = arguments.allow.iter().fold(lenient, |all, &waiver| all | waiver);
    let (quirks, timing) = (Settings::from_environment()?.qpu.quirks, arguments.board.timing());
    let mut emulator = Emulator::new(Config { seed: arguments.seed, waivers, quirks, timing });
    let mut memory = image.map()?;
    let counts = run(&arguments, &mut emulator, &mut memory, &entries)?;
    let summary = if arguments.json { report::json } else { report::text }(&counts, arguments.board, &memory);

    for (address, path) in &arguments.save {
        image.array(*address)?.save(Path::new(path))?;
    }
    for &address in &arguments.show {
        files::print(format!("{address:#x} = {}\n", image.array(address)?.format(true)))?;
    }
    if arguments.save.iter().any(|(_, path)| files::is_stream(Path::new(path))) {
        files::warn(&summary);
        return Ok(());
    }
    files::print(summary)
}

fn place_code(arguments: &Arguments, image: &mut Image) -> Result<u32> {
    let words: Vec<u64> = arguments.code.read()?.into_iter().flat_map(|section| section.words).collect();
    let bytes = code_file::to_bytes(&words);
    if bytes.is_empty() {
        return Err(format!("{} has no instructions", files::name(&arguments.code.file)).into());
    }
    let address = arguments.code_address.map_or_else(|| image.free_address(DEFAULT_CODE_ADDRESS, bytes.len()), Ok)?;
    match image.map()?.bytes_mut(address, bytes.len()) {
        Some(inside) => inside.copy_from_slice(&bytes),
        None => image.add_bytes(address, bytes),
    }
    Ok(address)
}

/// The address of each QPU's uniforms. Each list has memory of its own, so that reading past its end is a fault.
fn place_uniforms(arguments: &Arguments, image: &mut Image) -> Result<Vec<u32>> {
    let mut addresses = Vec::new();
    for list in &arguments.uniforms {
        if let Some(address) = list.strip_prefix('@') {
            addresses.push(image::word(address)?);
            continue;
        }
        let words = list.split_terminator(',').map(image::word).collect::<Result<Vec<_>>>()?;
        let address = image.free_address(DEFAULT_CODE_ADDRESS, 4 * words.len())?;
        image.add_bytes(address, words.into_iter().flat_map(u32::to_le_bytes).collect());
        addresses.push(address);
    }
    let qpus = arguments.qpus.map_or(addresses.len().max(1), usize::from);
    match addresses[..] {
        [] => Ok(vec![image.free_address(DEFAULT_CODE_ADDRESS, 0)?; qpus]),
        [address] => Ok(vec![address; qpus]),
        _ if addresses.len() == qpus => Ok(addresses),
        _ => Err(format!("{qpus} QPUs need one --uniforms or {qpus}, not {}", addresses.len()).into()),
    }
}

fn run(arguments: &Arguments, emulator: &mut Emulator, memory: &mut Memory, entries: &[Entry]) -> Result<Report> {
    let (timeout, start) = (Settings::from_environment()?.timeout, Instant::now());
    let expired = || timeout.filter(|&timeout| start.elapsed() > timeout);
    let stop = || expired().is_some();
    let options = RunOptions {
        stop: Some(&stop),
        max_slots: arguments.max_slots,
        profile: arguments.profile,
        ..RunOptions::default()
    };
    let (current, repeat) = (AtomicU32::new(1), arguments.repeat);
    let launch = |_, number| {
        current.store(number, Ordering::Relaxed);
        emulator.run(memory, entries, &options)
    };
    let activity = || format!("emulating launch {} of {repeat}", current.load(Ordering::Relaxed));
    let result = progress::show(activity, || (1..=repeat).try_fold(Report::default(), launch));
    result.map_err(|error| match (error, expired()) {
        (Error::Stopped, Some(timeout)) => quadrille_hostrt::Error::Timeout(timeout).into(),
        (Error::Stopped, None) => "stopped: the programs ran for longer than --max-slots".into(),
        (error, _) => error.into(),
    })
}
