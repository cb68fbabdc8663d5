//! Launches that the board's device prepares ahead, and that share starts.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use quadrille_emulator::v3d::Board;
use quadrille_hostrt::{Buffer, Context, Device, DeviceKind, Error, Event, Geometry, Program, Queue, Settings};
use quadrille_tests::board::{Pi, Setup, User, drm};

use crate::{ANY, open};

const WORDS: usize = 256;
const SOURCE: &str = "
    kernel void add(global uint *to, global uint *from, uint n) { to[get_global_id(0)] = from[get_global_id(0)] + 3; }
    kernel void mirror(global uint *to, global uint *from, uint n) {
        local uint row[64];
        row[get_local_id(0)] = from[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        to[get_global_id(0)] = row[63 - get_local_id(0)];
    }
    kernel void count(global uint *to, global uint *from, uint n) { atomic_add(to + 1, from[get_global_id(0)]); }
    kernel void scatter(global uint *to, global uint *from, uint n) { to[from[0] % 2 * n] = 9; }
    kernel void walk(global uint *to, global uint *from, uint n) {
        uint x = from[0] | 1;
        while (x % 64) x += 5;
        to[0] = x;
    }";

/// The kernel, the work-items, the buffers that it writes and reads, and whether it waits for the launch before it.
type Step = (&'static str, usize, usize, usize, bool);

/// Enqueues the steps while the chip is busy. Returns their events, and what the buffers hold afterwards.
fn run<T>(context: &Context, program: &Program, occupy: impl Fn() -> T, steps: &[Step]) -> (Vec<Event>, Vec<Vec<u32>>) {
    let contents = |seed| Vec::from_iter((0..WORDS as u32).map(|index| index * 7 + seed));
    let buffers = Vec::from_iter((0..6).map(|seed| Buffer::from_slice(context, &contents(seed)).unwrap()));
    let commands = Vec::from_iter(steps.iter().map(|&(name, items, to, from, _)| {
        let args = [(&buffers[to]).into(), (&buffers[from]).into(), (WORDS as u32).into()];
        let (global, local) = ([items], [items.min(64)]);
        program.kernel(name).unwrap().launch(&Geometry::new(&global).with_local(&local), &args).unwrap()
    }));
    let (queue, busy, mut events) = (Queue::new(context).unwrap(), occupy(), Vec::new());
    for (command, &(.., waits)) in commands.into_iter().zip(steps) {
        let after = if waits { &events[events.len().saturating_sub(1)..] } else { &[] };
        events.push(queue.enqueue(command, after));
    }
    drop(busy);
    _ = queue.finish();
    (events, buffers.iter().map(|buffer| buffer.to_vec().unwrap()).collect())
}

/// Compares the board with the interpreter for each sequence. Returns the events of the last.
fn check(sequences: impl IntoIterator<Item = Vec<Step>>) -> Vec<Event> {
    let pi = Pi::new(Setup::PI_3);
    let board = Context::with_settings(open(&pi, User::Root, ANY).unwrap().device(), Settings::default());
    check_on(board, || pi.chip(), sequences)
}

fn check_on<T>(board: Context, occupy: impl Fn() -> T, sequences: impl IntoIterator<Item = Vec<Step>>) -> Vec<Event> {
    let interpreter = Device::of_kind(DeviceKind::Interpreter).unwrap();
    let reference = Context::with_settings(&interpreter[0], Settings::default());
    [&board, &reference].into_iter().for_each(|context| context.on_fault(|_| {}));
    let [ours, theirs] = [&board, &reference].map(|context| Program::build(context, SOURCE, "").unwrap());
    let compare = |steps: Vec<Step>| {
        let (events, found) = run(&board, &ours, &occupy, &steps);
        let (expected_events, expected) = run(&reference, &theirs, || (), &steps);
        assert!(found == expected, "{steps:?}");
        let kind = |event: &Event| event.wait().map_err(|error| error == Error::DependencyFailed);
        assert!(events.iter().map(kind).eq(expected_events.iter().map(kind)), "{steps:?}");
        events
    };
    sequences.into_iter().map(compare).fold(Vec::new(), |_, events| events)
}

fn starts(steps: &[Step]) -> u32 {
    check([steps.to_vec()]).iter().map(|event| event.stats().unwrap().pieces).sum()
}

/// The first may already have gone alone.
#[test]
fn small_launches_share_a_start() {
    let steps = [("add", 16, 1, 0), ("mirror", 256, 2, 1), ("add", 192, 3, 2), ("count", 64, 4, 3), ("add", 16, 5, 4)];
    assert!(starts(&steps.map(|(name, items, to, from)| (name, items, to, from, true))) <= 3);
    assert!(starts(&[("add", 192, 1, 0, false); 12]) <= 2);
}

#[test]
fn a_launch_that_would_load_stale_lines_gets_its_own_start() {
    assert_eq!(starts(&[("add", 192, 0, 0, false); 5]), 5);
}

#[test]
fn random_launches_agree_with_the_interpreter() {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut step = || {
        let mut below = |count: usize| random.next_u32() as usize % count;
        let kernels =
            [("add", 16), ("add", 192), ("mirror", 64), ("mirror", 256), ("count", 64), ("scatter", 1), ("walk", 1)];
        let ((name, items), to) = (kernels[below(kernels.len())], below(6));
        (name, items, to, (to + 1 + below(5)) % 6, below(2) == 0)
    };
    let sequences =
        Vec::from_iter((0..12).map(|round| std::iter::repeat_with(&mut step).take(4 * round + 2).collect()));
    check(sequences.clone());
    for pi in Board::ALL.map(drm::Pi::new) {
        let context = crate::render_node::open(&pi).unwrap();
        pi.driver().longest_queue = 0;
        check_on(context, || pi.pause(), sequences.clone());
        assert!(pi.driver().longest_queue > 2);
    }
}
