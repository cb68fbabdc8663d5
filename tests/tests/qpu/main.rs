//! Generated QPU code against the interpreter, with every checker on.

mod fuel;
mod locks;
mod resident;
mod safety;
mod staging;

use quadrille_backend::qpu::Options;
use quadrille_hostrt::{Context, Device, DeviceKind, Quirks, Settings};
use quadrille_tests::cases::{CaseFile, differences};

fn context(kind: DeviceKind, specialize: bool, qpu: Options) -> Context {
    // A limit on registers would only run the same twin again.
    let check_loads = qpu.register_limit.is_none();
    let settings = Settings { verify: true, check_loads, specialize, qpu, ..Settings::default() };
    let device = match kind {
        DeviceKind::Emulator => Device::emulator_with_quirks(0, qpu.quirks).unwrap(),
        _ => Device::of_kind(kind).unwrap().remove(0),
    };
    Context::with_settings(&device, settings)
}

/// Every way of lowering, each with the allocator free and held to a handful of registers.
fn configurations() -> Vec<(String, Context)> {
    let free = Options::default();
    let ways = [
        ("specialised", true, free),
        ("generic", false, free),
        ("8 lanes", true, Options { lanes: Some(8), ..free }),
        ("2 batches", true, Options { batches: Some(2), ..free }),
        ("16 batches", true, Options { batches: Some(16), ..free }),
        ("yielding", true, Options { fuel: 600, ..free }),
        ("quirks", true, Options { quirks: Quirks::tolerated(), fuel: 6000, ..free }),
    ];
    let limited = ways.into_iter().flat_map(|way| [(way, None), (way, Some(8))]);
    let configure = |((name, specialize, options), register_limit)| {
        let context = context(DeviceKind::Emulator, specialize, Options { register_limit, ..options });
        (format!("{name}, registers {register_limit:?}"), context)
    };
    limited.map(configure).collect()
}

fn check(file: &str) {
    let reference = context(DeviceKind::Interpreter, true, Options::default());
    let differences = differences(&CaseFile::read(file), &reference, &configurations());
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

macro_rules! matches_the_interpreter {
    ($($file:ident)*) => {$(
        #[test]
        fn $file() {
            check(stringify!($file));
        }
    )*};
}

matches_the_interpreter!(arena calls control floats geometry groups integers memory pressure staging tiles);
