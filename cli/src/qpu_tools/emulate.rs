//! `quadrille emulate`.

use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use clap::builder::PossibleValuesParser;
use quadrille_emulator::{Config, Emulator, Entry, Error, Memory, Report, RunOptions, Waivers, v3d};
use quadrille_hostrt::Settings;
use quadrille_qpu_asm::QPUS;

use super::board::Board;
use super::code_file::{self, CodeFile};
use super::image::{self, Image};
use super::job::Shape;
use super::report;
use crate::{Result, files, progress};

const EXAMPLES: &str = "\
Memory is written as for `quadrille run`, and holds uint unless a type comes first:
  0x100000=1,2,3   0x100000=zeros:1024   0x100000=float:range:16   0x100000=@image.bin   0x100000=@a.npy

Examples:
  quadrille emulate examples/squares.qasm --board pi3b -u 0x100000 -m 0x100000=zeros:16 --show 0x100000
  quadrille emulate examples/squares-v3d.qasm --board pi5 -u 0x100000 -m 0x100000=zeros:16 --show 0x100000";

/// Where the code goes unless memory is there.
const DEFAULT_CODE_ADDRESS: u32 = 0x1000;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    code: CodeFile,
    /// One QPU's uniforms, such as 7,-1,2.5,0x100000, or @ADDRESS for a stream in memory. Up to the Pi 3,
    /// repeat it for each QPU
    #[arg(short, long, value_name = "LIST", allow_hyphen_values = true)]
    uniforms: Vec<String>,
    /// Up to the Pi 3, run this many QPUs on the same uniforms [default: one for each --uniforms]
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
    /// Picks the values that the hardware leaves unknown
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Also refuse what published programs get away with but Quadrille's own code avoids
    #[arg(long)]
    strict: bool,
    /// Lift a rule
    #[arg(long, value_name = "RULE", value_delimiter = ',', value_parser = waivers())]
    allow: Vec<String>,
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
    #[command(flatten)]
    shape: Shape,
}

fn waivers() -> PossibleValuesParser {
    let (vc4, v3d) = (Waivers::all().iter_names(), v3d::Waivers::all().iter_names());
    let names = vc4.map(|(name, _)| name).chain(v3d.map(|(name, _)| name));
    PossibleValuesParser::new(names.map(|name| &*name.to_lowercase().replace('_', "-").leak()))
}

impl Arguments {
    /// Those of `--allow`, and `proven` unless `--strict` is given.
    fn waivers<W: FromIterator<W>>(&self, board: Board, proven: W, from_name: fn(&str) -> Option<W>) -> Result<W> {
        let named = |name: &String| {
            let waiver = from_name(&name.to_uppercase().replace('-', "_"));
            waiver.ok_or_else(|| format!("{} has no rule `{name}`", board.name()).into())
        };
        self.allow.iter().map(named).chain((!self.strict).then_some(Ok(proven))).collect()
    }
}

/// Runs the code once. `None` if it was stopped.
type Launch = Box<dyn FnMut(&mut Memory, &RunOptions) -> Result<Option<Report>>>;

fn prepare(arguments: &Arguments, board: Board, words: &[u64], entries: Vec<Entry>) -> Result<Launch> {
    let seed = arguments.seed;
    match (board, &entries[..]) {
        (Board::Vc4(pi), _) if arguments.shape == Shape::default() => {
            let waivers = arguments.waivers(board, Waivers::PROVEN, Waivers::from_name)?;
            let (quirks, timing) = (Settings::from_environment()?.qpu.quirks, pi.timing());
            let mut emulator = Emulator::new(Config { seed, waivers, quirks, timing });
            Ok(Box::new(move |memory, options| match emulator.run(memory, &entries, options) {
                Err(Error::Stopped) => Ok(None),
                outcome => Ok(Some(outcome?)),
            }))
        }
        (Board::V3d(pi), &[entry]) if arguments.qpus.is_none() => {
            let waivers = arguments.waivers(board, v3d::Waivers::all(), v3d::Waivers::from_name)?;
            let job = arguments.shape.job(pi.chip(), words, entry)?;
            let mut emulator = v3d::Emulator::new(v3d::Config { seed, waivers, ..v3d::Config::new(pi) });
            Ok(Box::new(move |memory, options| match emulator.run(memory, job, options) {
                Err(v3d::Error::Stopped) => Ok(None),
                outcome => Ok(Some(outcome?)),
            }))
        }
        (Board::Vc4(_), _) => Err("--groups, --group-size and --four-threads need --board pi4 or pi5".into()),
        (Board::V3d(_), _) => Err("a Pi 4 or 5 runs --groups on one list of --uniforms, and takes no --qpus".into()),
    }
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
    let (board, sections) = arguments.code.read()?;
    let words: Vec<u64> = sections.into_iter().flat_map(|section| section.words).collect();
    let code = place_code(&arguments, &words, &mut image)?.wrapping_add(arguments.entry);
    let entries: Vec<_> =
        place_uniforms(&arguments, &mut image)?.into_iter().map(|uniforms| Entry { code, uniforms }).collect();

    let launch = prepare(&arguments, board, &words, entries)?;
    let mut memory = image.map()?;
    let counts = run(&arguments, launch, &mut memory)?;
    let summary = if arguments.json { report::json } else { report::text }(&counts, board, &memory);

    for (address, path) in &arguments.save {
        image.array(*address)?.save(Path::new(path), 1)?;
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

fn place_code(arguments: &Arguments, words: &[u64], image: &mut Image) -> Result<u32> {
    let bytes = code_file::to_bytes(words);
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

fn run(arguments: &Arguments, mut launch: Launch, memory: &mut Memory) -> Result<Report> {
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
        launch(memory, &options)?.ok_or_else(|| match expired() {
            Some(timeout) => quadrille_hostrt::Error::Timeout(timeout).into(),
            None => "stopped: the programs ran for longer than --max-slots".into(),
        })
    };
    let activity = || format!("emulating launch {} of {repeat}", current.load(Ordering::Relaxed));
    progress::show(activity, || (1..=repeat).try_fold(Report::default(), launch))
}
