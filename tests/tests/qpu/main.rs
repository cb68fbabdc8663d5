//! Generated QPU code against the interpreter, with every checker on.

mod fuel;
mod growth;
mod locks;
mod resident;
mod safety;
mod staging;

use quadrille_backend::pipeline::{self, Lowering, Prepared, Target};
use quadrille_backend::qpu::Options;
use quadrille_backend::vc4;
use quadrille_hostrt::{Board, Context, Device, Emulation, Quirks, Settings};
use quadrille_ir::LaunchFacts;
use quadrille_tests::cases::{CaseFile, differences};

/// One for each chip.
const BOARDS: [&str; 3] = ["pi3b", "pi4", "pi5"];

fn emulator(board: &str, seed: u64, quirks: Quirks) -> Device {
    let board = Board::from_name(board).unwrap();
    Device::emulated(Emulation { board, seed, quirks, ..Emulation::default() }).unwrap()
}

fn context(device: &Device, specialize: bool, qpu: Options) -> Context {
    // A limit on registers would only run the same twin again.
    let check_loads = qpu.register_limit.is_none();
    Context::with_settings(device, Settings { verify: true, check_loads, specialize, qpu, ..Settings::default() })
}

/// The first kernel, optimized for any launch on a VideoCore IV.
fn prepared(source: &str) -> Prepared {
    let built = pipeline::build("test.cl", source.as_bytes(), &Default::default(), &Target::Qpu.profile());
    let module = built.unwrap().unit.module;
    let (kernel, _) = module.kernels().next().unwrap();
    let (float_env, tuning, supports) = (vc4::FLOAT_ENV, Target::Qpu.tuning(), vc4::supports);
    let lowering = Lowering { float_env, tuning, supports, split_elements: false, scalarize: true, verify: true };
    pipeline::prepare(&module, kernel, &LaunchFacts::default(), &lowering).unwrap()
}

/// Every way of lowering, each with the allocator free and held to a handful of registers.
fn configurations(board: &str) -> Vec<(String, Context)> {
    let free = Options::default();
    let mut ways = vec![
        ("specialised", true, free),
        ("generic", false, free),
        ("2 batches", true, Options { batches: Some(2), ..free }),
        ("16 batches", true, Options { batches: Some(16), ..free }),
        ("yielding", true, Options { fuel: 600, ..free }),
    ];
    if board == BOARDS[0] {
        ways.push(("8 lanes", true, Options { lanes: Some(8), ..free }));
        ways.push(("quirks", true, Options { quirks: Quirks::tolerated(), fuel: 6000, ..free }));
    }
    let limited = ways.into_iter().flat_map(|way| [(way, None), (way, Some(8))]);
    let configure = |(index, ((name, specialize, options), register_limit)): (u64, ((_, _, Options), _))| {
        // Only on V3D does the seed change the order of threads and when stores show.
        let device = emulator(board, if board == BOARDS[0] { 0 } else { index / 2 }, options.quirks);
        let context = context(&device, specialize, Options { register_limit, ..options });
        (format!("{board}, {name}, registers {register_limit:?}"), context)
    };
    (0..).zip(limited).map(configure).collect()
}

fn check(board: &str, file: &str) {
    let gpu = Board::from_name(board).unwrap().gpu();
    let reference = context(&Device::interpreter(Target::Qpu.profile(), gpu.float_env()), true, Options::default());
    let differences = differences(&CaseFile::read(file), &reference, &configurations(board));
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

macro_rules! matches_the_interpreter {
    ($($file:ident)*) => {
        matches_the_interpreter!(pi3b: $($file)*);
        matches_the_interpreter!(pi4: $($file)*);
        matches_the_interpreter!(pi5: $($file)*);
    };
    ($board:ident: $($file:ident)*) => {
        mod $board {$(
            #[test]
            fn $file() {
                super::check(stringify!($board), stringify!($file));
            }
        )*}
    };
}

matches_the_interpreter!(arena calls control floats geometry groups integers memory pressure staging sub_groups tiles);
