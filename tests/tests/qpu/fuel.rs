//! How long the pieces of a launch are. On a board, one that outlasts its fuel could outlast the mailbox.

use quadrille_backend::qpu::Options;
use quadrille_backend::v3d::FUEL_FACTOR;
use quadrille_backend::vc4::MAX_PIECE_SLOTS;
use quadrille_hostrt::{Arg, Buffer, Context, Geometry, LaunchStats, Program, Queue, Quirks, Result, Settings};
use quadrille_tests::cases::seeded_words;

use super::{BOARDS, emulator};

const FUEL: u32 = 300_000;
const WORDS: usize = 1 << 16;

/// Runs one group of `items`, in which `body` turns `x` into the result. `ZERO` is 0, but the compiler cannot tell.
fn run(board: &str, functions: &str, body: &str, items: usize, qpu: Options) -> Result<(LaunchStats, Vec<u32>)> {
    let settings = Settings { check_loads: false, qpu, ..Settings::default() };
    let context = Context::with_settings(&emulator(board, 0, qpu.quirks), settings);
    context.on_fault(|_| {});
    let source = format!(
        "#define ZERO (in[0] == in[1])\n{functions}
        kernel void k(global uint *out, global uint *other, global const uint *in) {{
            uint id = get_global_id(0), x = in[id]; {body} out[id] = x; }}"
    );
    let kernel = Program::build(&context, source, "").unwrap().kernel("k").unwrap();
    let buffers = [1, 2, 3].map(|seed| Buffer::from_slice(&context, &seeded_words(seed, WORDS)).unwrap());
    let launch = kernel.launch(&Geometry::new(&[items]).with_local(&[items]), &buffers.each_ref().map(Arg::from))?;
    let event = Queue::new(&context)?.run(launch, &[])?;
    Ok((event.stats().unwrap(), buffers[0].to_vec()?))
}

fn one_batch(fuel: u32) -> Options {
    Options { fuel, batches: Some(1), ..Options::default() }
}

/// Returns each chip's statistics and results for a launch that needs several pieces, none longer than its fuel.
fn run_in_pieces(functions: &str, body: &str, items: usize, qpu: Options) -> Vec<(LaunchStats, Vec<u32>)> {
    let on = |(&board, factor)| {
        let (stats, results) = run(board, functions, body, items, Options { fuel: qpu.fuel / factor, ..qpu }).unwrap();
        assert!(stats.pieces > 1 && stats.slots <= u64::from(stats.pieces * qpu.fuel), "{board}: {body}: {stats:?}");
        (stats, results)
    };
    let boards = if qpu.quirks.is_empty() { &BOARDS[..] } else { &BOARDS[..1] };
    boards.iter().zip([1, FUEL_FACTOR, FUEL_FACTOR]).map(on).collect()
}

#[test]
fn a_piece_takes_no_longer_than_its_fuel() {
    let steps = [
        (20_000, "x = x * x + i;"),
        (500, "x += in[(x + i) % 65536];"),
        (300, "other[(x + 3 * i) % 65536] = i;"),
        (1500, "other[id + 192 * (i % 64)] = x;"),
        (500, "((global uchar *)other)[4 * id + 1025 * i % 65536] = x;"),
        (200, "other[id] = x; x += other[(x + i) % 65536];"),
        (100, "x += atomic_cmpxchg(other + (x & 1), i, x);"),
        (1000, "barrier(CLK_GLOBAL_MEM_FENCE); x += i / (x | 1);"),
    ];
    for (rounds, step) in steps {
        let body = format!("for (uint i = 0; i < {rounds} + ZERO; i++) {{ {step} }}");
        for quirks in [Quirks::empty(), Quirks::tolerated()] {
            run_in_pieces("", &body, 192, Options { quirks, ..one_batch(FUEL) });
        }
    }
}

#[test]
fn spills_take_fuel() {
    let each = |step: &dyn Fn(usize) -> String| String::from_iter((0..40).map(step));
    let start = each(&|i| format!("uint v{i} = in[id + {i}];"));
    let round = each(&|i| format!("v{i} += v{} ^ i;", (i + 17) % 40));
    let end = each(&|i| format!("x ^= v{i};"));
    for (bound, quirks) in [("40", Quirks::empty()), ("40 + ZERO", Quirks::empty()), ("40", Quirks::tolerated())] {
        let body = format!("{start} for (uint i = 0; i < {bound}; i++) {{ {round} }} {end}");
        let qpu = Options { register_limit: Some(8), lanes: Some(16), quirks, ..one_batch(FUEL) };
        assert!(run_in_pieces("", &body, 192, qpu).iter().all(|(stats, _)| stats.spills > 20));
    }
}

#[test]
fn qpus_that_take_turns_share_the_fuel() {
    let body = "for (uint turn = 0; turn < 12 + ZERO; turn++) {
        if (id / 16 == turn) for (uint i = 0; i < 8000 + ZERO; i++) x = (x ^ x >> 3) + i;
        barrier(CLK_GLOBAL_MEM_FENCE); }";
    run_in_pieces("", body, 192, one_batch(FUEL));
}

#[test]
fn code_without_long_loops_yields() {
    let mut tree = "__attribute__((noinline)) uint f0(uint x) { return x * x + 7; }".to_owned();
    for depth in 1..=14 {
        tree += &format!("__attribute__((noinline)) uint f{depth}(uint x) {{ return f{0}(f{0}(x) + 1); }}", depth - 1);
    }
    let stores = String::from_iter((0..200).map(|i| format!("other[(x >> {}) % 65536] = x += {i};", i % 16)));
    let once = "for (uint i = 0; i <= ZERO; i++) x = f8(x);".repeat(64);
    let short = "for (uint i = 0; i < 200; i++) x = f0(x);".repeat(100);
    for (body, items) in [("x = f14(x);", 16), (&stores, 192), (&once, 16), (&short, 16)] {
        let (_, whole) = run(BOARDS[0], &tree, body, items, Options::default()).unwrap();
        assert!(run_in_pieces(&tree, body, items, one_batch(FUEL)).iter().all(|(_, results)| *results == whole));
    }
}

#[test]
fn code_that_does_not_run_takes_no_fuel() {
    let inner = "for (uint j = 0; j < 20000; j++)";
    let steps = [
        format!("if (in[i] == 12345) {inner} x = x * x + j;"),
        format!("if (x == 12345) {inner} x = x * x + j;"),
        format!("if (x == 12345) {inner} x = x * x + j; barrier(CLK_GLOBAL_MEM_FENCE);"),
        format!("{inner} {{ x = x * x + j; if (x != 12345) break; }}"),
        "x = rare(x);".to_owned(),
    ];
    let rare = format!("__attribute__((noinline)) uint rare(uint x) {{ if (x == 12345) {inner} x *= x; return x; }}");
    for step in steps {
        let body = format!("for (uint i = 0; i < 500; i++) {{ x += i; {step} }}");
        let qpu = one_batch(Options::default().fuel);
        assert_eq!(BOARDS.map(|board| run(board, &rare, &body, 64, qpu).unwrap().0.pieces), [1; 3], "{step}");
    }
}

#[test]
fn the_emulator_fails_a_piece_that_a_board_could_give_up_on() {
    let body = "for (uint i = 0; i < 5000 + ZERO; i++) other[(x + 77 * i) % 65536] = i;";
    let message = run(BOARDS[0], "", body, 192, one_batch(1 << 30)).unwrap_err().to_string();
    assert!(message.contains(&format!("{MAX_PIECE_SLOTS} slots without yielding")), "{message}");
}
