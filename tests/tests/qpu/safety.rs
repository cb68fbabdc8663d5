//! What generated code does for kernels that are wrong. The chip has no MMU and cannot be interrupted.

use std::time::Duration;

use quadrille_backend::qpu::Options;
use quadrille_hostrt::{Arg, Buffer, Context, Error, Geometry, LaunchStats, Program, Queue, Quirks, Result, Settings};
use quadrille_tests::cases::seeded_words;

use super::{BOARDS, emulator};

const ITEMS: usize = 128;
/// The kernel gets the middle third of this many words.
const WORDS: usize = 3 * ITEMS;
const UNTOUCHED: u32 = 0x5a5a_5a5a;

/// A board, and the settings to run with.
#[derive(Clone)]
struct Way(&'static str, Settings);

impl From<Settings> for Way {
    fn from(settings: Settings) -> Self {
        Self(BOARDS[0], settings)
    }
}

impl Way {
    fn context(self) -> Context {
        Context::with_settings(&emulator(self.0, 0, Quirks::empty()), self.1)
    }
}

/// Runs `body`, which is on line 2, in one group. Returns the outcome and all of the allocation around `out`.
fn run(body: &str, settings: impl Into<Way>) -> (Result<LaunchStats>, Vec<u32>) {
    run_and_report(body, settings, |_| {})
}

fn run_and_report(
    body: &str,
    settings: impl Into<Way>,
    report: impl Fn(&str) + Send + Sync + 'static,
) -> (Result<LaunchStats>, Vec<u32>) {
    let context = settings.into().context();
    context.on_fault(report);
    let source = format!(
        "kernel void wrong(global uint *out, global const uint *in) {{ uint id = get_global_id(0);\n{body}\n}}"
    );
    let kernel = Program::build(&context, source, "").unwrap().kernel("wrong").unwrap();
    let whole = Buffer::from_slice(&context, &[UNTOUCHED; WORDS]).unwrap();
    let (out, input) = (
        whole.sub_buffer(4 * ITEMS, 4 * ITEMS).unwrap(),
        Buffer::from_slice(&context, &seeded_words(3, ITEMS)).unwrap(),
    );
    let launch = kernel.launch(&Geometry::new(&[ITEMS]).with_local(&[ITEMS]), &[Arg::from(&out), Arg::from(&input)]);
    let event = Queue::new(&context).unwrap().run(launch.unwrap(), &[]);
    (event.map(|event| event.stats().unwrap()), whole.to_vec().unwrap())
}

fn ways() -> [Way; 6] {
    let checked = Settings { verify: true, ..Settings::default() };
    let one_batch = Options { batches: Some(1), ..Options::default() };
    let settings =
        [checked.clone(), Settings { specialize: false, ..checked.clone() }, Settings { qpu: one_batch, ..checked }];
    [(0, 0), (0, 1), (0, 2), (1, 0), (2, 1), (2, 2)].map(|(board, way)| Way(BOARDS[board], settings[way].clone()))
}

fn assert_fault(body: &str, cause: &str) {
    for settings in ways() {
        let (outcome, memory) = run(body, settings);
        let message = outcome.expect_err(body).to_string();
        assert!(message.contains(cause) && message.contains(".cl:2:"), "{body}: {message}");
        assert!(memory[..ITEMS].iter().chain(&memory[2 * ITEMS..]).all(|&word| word == UNTOUCHED), "{body}");
    }
}

#[test]
fn a_stray_store_is_dropped_and_named() {
    let bodies = [
        "out[id + 1] = 1;",
        "out[(int)id - 1] = 1;",
        "out[3 * id] = 1;",
        "out[in[id]] = 1;",
        "out[128] = 1;",
        "((global uchar *)out)[4 * id + 4] = 1;",
        "vstore3((uchar3)1, id, (global uchar *)out + 129);",
        "vstore4((uint4)1, 0, out + id);",
        "atomic_inc(out + id + 64);",
        "atomic_add(out - 1, id);",
        "*(global uint *)in[id] = 1;",
        "*(global uint *)((size_t)out + 4 * id + 4) = 1;",
        "(id & 1 ? out : (global uint *)in)[id + 1] = 1;",
        "uint own[200]; for (uint i = 0; i < 200; i++) own[in[i % 128]] = i; out[id] = own[id];",
        "uint own[4] = {0}; own[in[id]] = 7; out[id] = own[id % 4];",
        "uint own[4] = {0}; for (uint i = 0; i <= id / 127 * 4; i++) own[i] = id; out[id] = own[in[id] % 4];",
        "uchar2 own[3] = {0}; own[(int)(id % 3) - (id == 70) * 2] = 1;\n own[id % 3].x++; out[id] = own[1].x;",
        "uint unread[4]; unread[id] = 1;",
        "uint unread[4000]; unread[in[id]] = 1;",
        "local uint part[128]; part[id + 1] = 1; barrier(CLK_LOCAL_MEM_FENCE); out[id] = part[id ^ 1] + part[0]++;",
        "local uint part[4096]; part[in[id]] = 1; barrier(CLK_LOCAL_MEM_FENCE); out[id] = part[id];",
    ];
    bodies.into_iter().for_each(|body| assert_fault(body, "out-of-bounds store"));
}

#[test]
fn the_other_stores_of_a_batch_still_happen() {
    let (_, memory) = run("out[id + 1] = id;", Settings::default());
    assert_eq!(memory[ITEMS + 1..2 * ITEMS], Vec::from_iter(0..ITEMS as u32 - 1));
}

#[test]
fn the_emulator_names_a_wild_load() {
    let bodies = ["out[id] = in[id + 1];", "out[id] = in[in[id]];", "out[id] = in[-1];"];
    bodies.into_iter().for_each(|body| assert_fault(body, "out-of-bounds load"));
    assert_fault("out[id] = 1; out[0] = out[in[id]];", " load ");
}

#[test]
fn a_load_just_outside_a_buffer_is_named_and_the_kernel_goes_on() {
    let bodies = [
        "out[id] = in[id + 1];",
        "uint far = in[in[0] % 2 + 141]; out[id] = id < 127 ? in[id + 1] : far;",
        "out[id] = in[id]; barrier(CLK_GLOBAL_MEM_FENCE); uint x = out[id + 1]; barrier(CLK_GLOBAL_MEM_FENCE); out[id] = x;",
    ];
    for body in bodies {
        let (sender, messages) = std::sync::mpsc::channel();
        let (outcome, memory) =
            run_and_report(body, Settings::default(), move |text| sender.send(text.to_owned()).unwrap());
        outcome.unwrap();
        assert_eq!(memory[ITEMS..2 * ITEMS - 1], seeded_words(3, ITEMS)[1..], "{body}");
        let message = messages.try_recv().unwrap();
        assert!(message.contains("out-of-bounds load") && message.contains(".cl:2:"), "{body}: {message}");
    }
    for body in ["out[id] = in[id + 16];", "out[id] = in[in[id]];", "out[id] = in[-16];"] {
        assert!(run(body, Settings::default()).0.unwrap_err().to_string().contains("out-of-bounds load"), "{body}");
    }
}

/// Each has a load that is out of bounds if `OVER` is 1, and in bounds if it is 0, on the line after its `\n`.
const ARRAY_LOADS: [&str; 13] = [
    // In the VPM: contiguous, uniform, gathered and known when compiling. The next array follows at once.
    "local uint a[128], b[128]; a[id] = id; b[id] = 1; a[id] += in[id]; SYNC;\n out[id] = a[id + OVER] + b[id ^ 1];",
    "local uint a[100]; if (id < 100) a[id] = in[id]; SYNC;\n out[id] = id & 1 ? a[ZERO + 99 + OVER] : 0;",
    "local uint a[128]; a[id] = in[id]; SYNC; uint at = in[id] % 512;\n if (at < 128 + 300 * OVER) out[id] = a[at];",
    "local uchar a[128]; a[id] = in[id]; SYNC;\n if (id <= 124 + OVER) out[id] = as_uint(vload4(0, a + id));",
    // The optimizer replaces these two arrays.
    "local uint a[128]; a[id] = in[id]; SYNC;\n out[id] = a[127 - id + OVER];",
    "uint a[4] = {id, 1, in[id], 3};\n out[id] = a[id % 4 + OVER];",
    // In RAM.
    "local uint a[4096]; a[id] = id; a[id + 128] = 1; SYNC;\n if (id + 1 > 5 * !OVER) out[id] = a[id - 5 + ZERO];",
    "uint a[200]; for (uint i = 0; i < 200; i++) a[i] = id + i;\n out[id] = a[ZERO + 199 + OVER];",
    "uint a[200]; for (uint i = 0; i < 200; i++) a[i] = i;\n if (id + ZERO < 100 + OVER) out[id] = a[2 * id];",
    "constant uint a[] = {1, 2, 3}; constant uint b[] = {4, 5};\n out[id] = a[id % (3 + OVER)] + b[id % 2];",
    // In a buffer: one address for some lanes, a buffer in the VPM, and code that two lines share.
    "uint x = 0;\n if (id & 1) x = in[ZERO + 127 + OVER]; out[id] = x;",
    "atomic_inc(out + id); SYNC;\n uint x = out[id + OVER + ZERO]; SYNC; out[id] = x;",
    "out[id] = 0; SYNC; uint x = out[in[id] % 128];\n x += out[(id ^ 5) + OVER + ZERO]; SYNC; out[id] = x;",
];

fn array_load(body: &str, over: u32) -> String {
    let body = body.replace("SYNC", "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)");
    body.replace("ZERO", "(in[0] == in[1])").replace("OVER", &over.to_string())
}

#[test]
fn the_emulator_names_a_load_outside_an_array() {
    for (body, settings) in ARRAY_LOADS.into_iter().flat_map(|body| ways().map(|settings| (body, settings))) {
        run(&array_load(body, 0), settings.clone()).0.expect(body);
        let message = run(&array_load(body, 1), settings).0.expect_err(body).to_string();
        assert!(message.contains("load") && message.contains(".cl:3:"), "{body}: {message}");
    }
}

#[test]
fn the_emulator_names_a_load_past_a_local_argument() {
    let context = ways()[0].clone().context();
    context.on_fault(|_| {});
    let source = "kernel void k(global uint *out, local uint *a, local uint *b) { uint id = get_local_id(0);
        a[id] = out[id]; b[id] = id; barrier(CLK_LOCAL_MEM_FENCE);
        out[id] = a[id + 1] * b[id ^ 1]; }";
    let kernel = Program::build(&context, source, "").unwrap().kernel("k").unwrap();
    let [long, short] = [65, 64].map(|words| {
        let args = [Arg::from(&Buffer::new(&context, 4 * 64).unwrap()), Arg::Local(4 * words), Arg::Local(4 * 64)];
        let launch = kernel.launch(&Geometry::new(&[64]).with_local(&[64]), &args).unwrap();
        Queue::new(&context).unwrap().run(launch, &[]).map(drop)
    });
    long.unwrap();
    assert!(short.unwrap_err().to_string().contains(".cl:3:"));
}

#[test]
fn checking_loads_changes_nothing_in_the_launch() {
    let (body, (sender, messages)) = (array_load(ARRAY_LOADS[0], 1), std::sync::mpsc::channel());
    let [checked, unchecked] = [true, false].map(|check_loads| {
        let (settings, sender) = (Settings { check_loads, ..Settings::default() }, sender.clone());
        let (stats, memory) = run_and_report(&body, settings, move |text| sender.send(text.to_owned()).unwrap());
        (stats.map(|stats| (stats.slots, stats.instructions)).unwrap(), memory)
    });
    assert_eq!(checked, unchecked);
    let [message] = &Vec::from_iter(messages.try_iter())[..] else { panic!("one launch reports") };
    assert!(
        message.starts_with("kernel `wrong`: program.cl:3:") && message.contains("out-of-bounds load"),
        "{message}"
    );
}

#[test]
fn a_check_that_stops_early_says_so() {
    // Only the twin has its constants at such an address.
    let body = "constant uint a[] = {1, 2, 3}; uint x = a[in[id] % 2 + 2 * (in[0] == in[1])];
        while ((size_t)(a + x) >> 24 == 0x81) out[id]++;";
    let (sender, messages) = std::sync::mpsc::channel();
    let qpu = Options { fuel: 100_000, ..Options::default() };
    let settings = Settings { qpu, ..Settings::default() };
    run_and_report(body, settings, move |text| sender.send(text.to_owned()).unwrap()).0.unwrap();
    assert!(messages.try_recv().unwrap().contains("not checked against their bounds, because the check stopped early"));
}

/// A copy would bring every page of the buffer into this process's memory.
#[test]
fn a_short_launch_is_checked_without_a_copy_of_its_buffers() {
    const BYTES: usize = 128 << 20;
    let peak_bytes = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        1024 * line.trim().trim_end_matches("kB").trim().parse::<usize>().unwrap()
    };
    let context = ways()[0].clone().context();
    context.on_fault(|_| {});
    let source = "kernel void k(global int *out) { int id = get_global_id(0), own[3] = {1, 2, id};
        out[id] += own[out[id]]; out[id + 16] = own[out[id] - 1]; }";
    let kernel = Program::build(&context, source, "").unwrap().kernel("k").unwrap();
    let (out, before) = (Buffer::new(&context, BYTES).unwrap(), peak_bytes());
    let launch = || Queue::new(&context)?.run(kernel.launch(&Geometry::new(&[16]), &[Arg::from(&out)])?, &[]);
    for sum in [1, 3] {
        launch().unwrap();
        assert_eq!(out.sub_buffer(0, 64).unwrap().to_vec::<i32>().unwrap(), [sum; 16]);
    }
    assert!(launch().map(drop).unwrap_err().to_string().contains(".cl:2:"));
    assert!(peak_bytes() - before < 3 * BYTES / 4);
}

/// Runs `body` on 16 × 48 work-items, with the words of `input` in `in`, which is null if there are none.
fn run_rows(body: &str, input: &[u32], settings: impl Into<Way>) -> Result<Vec<u32>> {
    let context = settings.into().context();
    context.on_fault(|_| {});
    let source = format!(
        "kernel void rows(global uint *out, global const uint *in) {{
            uint x = get_global_id(0), y = get_global_id(1), r = 0; {body} out[16 * y + x] = r; }}"
    );
    let kernel = Program::build(&context, source, "").unwrap().kernel("rows").unwrap();
    let out = Buffer::new(&context, 4 * 16 * 48).unwrap();
    let input = if input.is_empty() { Arg::Null } else { Arg::from(&Buffer::from_slice(&context, input).unwrap()) };
    Queue::new(&context).unwrap().run(kernel.launch(&Geometry::new(&[16, 48]), &[Arg::from(&out), input])?, &[])?;
    out.to_vec()
}

/// Row 4 shares a tile with three idle batches, whose pointers are held to the buffer's last `ushort`.
#[test]
fn a_clamped_pointer_is_aligned_for_dma() {
    let qpu = Options { batches: Some(4), ..Options::default() };
    let body = "if (y < 5) r = ((volatile global const ushort *)in)[4 * y];";
    let out =
        run_rows(body, &[7, 0, 7, 0, 7, 0, 7, 0, 9], Settings { verify: true, qpu, ..Settings::default() }).unwrap();
    assert_eq!(out, [&[7; 16 * 4][..], &[9; 16], &[0; 16 * 43]].concat());
}

#[test]
fn a_load_that_nobody_makes_may_be_wider_than_its_buffer() {
    for settings in ways() {
        let out = run_rows("if (x == 16 + in[0]) r = ((global const ulong *)in)[0] >> 16;", &[7], settings);
        assert_eq!(out.unwrap(), [0; 16 * 48]);
    }
}

#[test]
fn the_emulator_names_a_load_from_null() {
    let settings = Settings { verify: true, ..Settings::default() };
    assert_eq!(run_rows("if (in) r = in[x];", &[], settings.clone()).unwrap(), [0; 16 * 48]);
    let message = run_rows("r = in[x];", &[], settings).unwrap_err().to_string();
    assert!(message.contains(".cl:2:") && message.contains("out-of-bounds load"), "{message}");
}

#[test]
fn idle_lanes_load_nothing_wild() {
    for settings in ways() {
        let (outcome, memory) =
            run("uint at = in[id]; out[id] = at < 128 ? in[at] : id > 5 ? in[id - 6] : 0;", settings);
        outcome.unwrap();
        assert_eq!(memory[ITEMS + 6..2 * ITEMS], seeded_words(3, ITEMS - 6));
    }
}

#[test]
fn a_barrier_that_only_some_reach_is_named() {
    let conditions = ["id & 1", "id < 64", "id >= 16"];
    for condition in conditions {
        let body = format!("out[id] = id; if ({condition}) barrier(CLK_GLOBAL_MEM_FENCE); out[id] += out[id ^ 64];");
        assert_fault(&body, "only some work-items");
    }
}

#[test]
fn an_endless_kernel_times_out() {
    let bodies = [
        "while (in[id] != 1) out[id]++;",
        "while (in[id / 64] & id / 64 || id == 70) {} barrier(CLK_GLOBAL_MEM_FENCE);",
    ];
    for (body, board) in bodies.into_iter().flat_map(|body| BOARDS.map(|board| (body, board))) {
        let qpu = Options { fuel: 100_000, ..Options::default() };
        let settings = Settings { timeout: Some(Duration::from_millis(200)), qpu, ..Settings::default() };
        let (outcome, _) = run(body, Way(board, settings));
        assert!(matches!(outcome, Err(Error::Timeout(_))), "{body}: {outcome:?}");
    }
    run("out[id] = id;", Settings::default()).0.unwrap();
}

/// The twin first tries the buffers themselves, and is stopped when copying them would have been quicker.
#[test]
fn a_long_launch_on_large_buffers_is_checked_to_its_end() {
    let source = "kernel void k(global uint *out, uint last) { uint id = get_global_id(0), own[3] = {1, 2, id};
        out[id] = own[id == 65535 ? last : out[id]]; }";
    for board in BOARDS {
        let context = Way(board, Settings { specialize: false, ..ways()[0].1.clone() }).context();
        context.on_fault(|_| {});
        let kernel = Program::build(&context, source, "").unwrap().kernel("k").unwrap();
        let [inside, outside] = [2u32, 3].map(|last| {
            let args = [Arg::from(&Buffer::new(&context, 4 << 16).unwrap()), Arg::from(last)];
            Queue::new(&context).unwrap().run(kernel.launch(&Geometry::new(&[1 << 16]), &args).unwrap(), &[]).map(drop)
        });
        inside.expect(board);
        assert!(outside.unwrap_err().to_string().contains("out-of-bounds load"), "{board}");
    }
}
