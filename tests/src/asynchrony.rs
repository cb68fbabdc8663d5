//! Checks for the devices that take work without waiting for it.

use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use quadrille_hostrt::{
    Buffer, Command, Context, Error, Geometry, Kernel, Program, Promise, Queue, Rect, Settings, Stage,
};

const PATIENCE: Duration = Duration::from_secs(60);
const FACTOR: u32 = 1_664_525;

/// A queue, and a kernel whose launches change a word in a way that shows their order.
struct Bench {
    context: Context,
    queue: Arc<Queue>,
    kernel: Kernel,
}

fn after_rounds(word: u32, rounds: u32, step: u32) -> u32 {
    (0..rounds).fold(word, |word, _| (word ^ word >> 7).wrapping_mul(FACTOR).wrapping_add(step))
}

impl Bench {
    fn new(context: &Context) -> Self {
        let source = format!(
            "kernel void k(global uint *word, uint rounds, uint step) {{
                uint x = *word;
                for (uint i = 0; i < rounds; i++) x = (x ^ x >> 7) * {FACTOR} + step;
                *word = x;
            }}"
        );
        let settings = Settings { specialize: false, ..context.settings().clone() };
        let context = Context::with_settings(context.device(), settings);
        let kernel = Program::build(&context, &source, "").unwrap().kernel("k").unwrap();
        Self { queue: Arc::new(Queue::new(&context).unwrap()), context, kernel }
    }

    fn word(&self) -> Buffer {
        Buffer::new(&self.context, 4).unwrap()
    }

    fn launch(&self, word: &Buffer, rounds: u32, step: u32) -> Command {
        self.kernel.launch(&Geometry::new(&[1]), &[word.into(), rounds.into(), step.into()]).unwrap()
    }
}

/// `slow` is a number of rounds that takes the device some milliseconds.
pub fn commands_keep_their_meaning(context: &Context, slow: u32) {
    let bench = Bench::new(context);
    the_device_gets_commands_before_earlier_ones_end(&bench, slow);
    events_end_though_nobody_waits(&bench, slow);
    callbacks_have_a_thread_of_their_own(&bench, slow);
    a_failure_stops_only_what_waits_for_it(&bench, slow);
    the_host_waits_for_the_device(&bench, slow);
    times_follow_the_order(&bench, slow);
}

fn the_device_gets_commands_before_earlier_ones_end(bench: &Bench, slow: u32) {
    let word = bench.word();
    let mut events = vec![bench.queue.enqueue(bench.launch(&word, slow, 1), &[])];
    for step in 2..40 {
        events.push(bench.queue.enqueue(bench.launch(&word, 1, step), &events[events.len() - 1..]));
        assert!(events[events.len() - 1].status().unwrap() >= Stage::Submitted);
    }
    events[20].wait().unwrap();
    assert!(events[..20].iter().all(|event| event.status() == Ok(Stage::Finished)));
    bench.queue.finish().unwrap();
    let expected = (2..40).fold(after_rounds(0, slow, 1), |word, step| after_rounds(word, 1, step));
    assert_eq!(word.to_vec::<u32>().unwrap(), [expected]);
}

fn events_end_though_nobody_waits(bench: &Bench, slow: u32) {
    let (word, (sender, released)) = (bench.word(), channel());
    word.on_drop(move || sender.send(()).unwrap());
    let queue = Queue::new(&bench.context).unwrap();
    let event = queue.enqueue(bench.launch(&word, slow, 1), &[]);
    drop((word, queue));
    released.recv_timeout(PATIENCE).unwrap();
    while event.status() != Ok(Stage::Finished) {
        std::thread::yield_now();
    }
}

fn callbacks_have_a_thread_of_their_own(bench: &Bench, slow: u32) {
    let (word, gate, (sender, called)) = (bench.word(), Promise::user(), channel());
    let event = bench.queue.enqueue(bench.launch(&word, slow, 1), &[gate.event().clone()]);
    let (queue, more) = (bench.queue.clone(), bench.launch(&word, 1, 2));
    let application = Arc::new(Mutex::new(()));
    let shared = application.clone();
    event.watch(Stage::Finished, move |result| {
        drop(shared.lock());
        sender.send(result.and_then(|()| queue.run(more, &[]).map(drop))).unwrap();
    });
    let held = application.lock();
    gate.finish(Ok(()));
    bench.queue.finish().unwrap();
    drop(held);
    assert_eq!(called.recv_timeout(PATIENCE), Ok(Ok(())));
    assert_eq!(word.to_vec::<u32>().unwrap(), [after_rounds(after_rounds(0, slow, 1), 1, 2)]);
}

fn a_failure_stops_only_what_waits_for_it(bench: &Bench, slow: u32) {
    let (word, queue, gate) = (bench.word(), &bench.queue, Promise::user());
    let cancelled = gate.event().clone();
    gate.finish(Err(Error::Cancelled(-9)));
    let first = queue.enqueue(bench.launch(&word, slow, 1), &[]);
    let doomed = queue.enqueue(bench.launch(&word, 1, 2), &[cancelled]);
    let next = queue.enqueue(bench.launch(&word, 1, 3), &[doomed]);
    queue.enqueue(bench.launch(&word, 1, 4), &[]);
    assert_eq!(next.wait(), Err(Error::DependencyFailed));
    assert_eq!(first.status(), Ok(Stage::Finished));
    queue.finish().unwrap();
    assert_eq!(word.to_vec::<u32>().unwrap(), [after_rounds(after_rounds(0, slow, 1), 1, 4)]);
}

fn the_host_waits_for_the_device(bench: &Bench, slow: u32) {
    let (word, once) = (bench.word(), after_rounds(0, slow, 1));
    let launched = bench.queue.enqueue(bench.launch(&word, slow, 1), &[]);
    let check = move || if launched.status() == Ok(Stage::Finished) { Ok(()) } else { Err(Error::Cancelled(-1)) };
    bench.queue.run(Command::new(check), &[]).unwrap();

    let launched = bench.queue.enqueue(bench.launch(&word, slow, 2), &[]);
    let (other, copy, all) = (Queue::new(&bench.context).unwrap(), bench.word(), Rect::linear(0, 4).unwrap());
    other.run(Command::copy(&copy, all, &word, all).unwrap(), &[launched]).unwrap();
    assert_eq!(copy.to_vec::<u32>().unwrap(), [after_rounds(once, slow, 2)]);
}

fn times_follow_the_order(bench: &Bench, slow: u32) {
    bench.context.time_launches();
    let word = bench.word();
    let events = [slow, 1, slow].map(|rounds| bench.queue.enqueue(bench.launch(&word, rounds, 1), &[]));
    bench.queue.finish().unwrap();
    let times = events.map(|event| event.timestamps().unwrap());
    let stamps = times.iter().flat_map(|times| [times.started, times.ended]);
    assert!(stamps.chain([quadrille_hostrt::now()]).is_sorted_by(|a, b| a <= b), "{times:?}");
    assert!(times.iter().all(|times| [times.queued, times.submitted, times.started].is_sorted()), "{times:?}");
}

/// Whatever a buffer's first use is.
pub fn reused_memory_reads_as_zero(context: &Context) {
    const WORDS: usize = 20_000;
    let bench = Bench::new(context);
    let reused = || {
        drop(Buffer::from_slice(&bench.context, &[0xdead_beef_u32; WORDS]).unwrap());
        Buffer::new(&bench.context, 4 * WORDS).unwrap()
    };
    let all = Rect::linear(0, 4 * WORDS).unwrap();
    let first_uses: [&dyn Fn(&Buffer); 6] = [
        &|buffer| buffer.write(0, &[7]).unwrap(),
        &|buffer| buffer.write(0, &[&[7], &[0; 70_000][..]].concat()).unwrap(),
        &|buffer| buffer.sub_buffer(0, 1).unwrap().fill(0, 1, &[7]).unwrap(),
        &|buffer| drop(bench.queue.run(bench.launch(buffer, 1, 7), &[]).unwrap()),
        &|buffer| buffer.copy_rect(all, &reused(), all).and_then(|()| buffer.write(0, &[7])).unwrap(),
        &|buffer| buffer.write(0, &[7 + buffer.to_vec::<u8>().unwrap()[9]]).unwrap(),
    ];
    for (index, first_use) in first_uses.iter().enumerate() {
        let buffer = reused();
        first_use(&buffer);
        let words = buffer.to_vec::<u32>().unwrap();
        assert!(words[0] == 7 && words[1..].iter().all(|&word| word == 0), "first use {index}");
    }
}

pub fn transfers_of_any_size_arrive(context: &Context, largest: usize) {
    let sizes = std::iter::successors(Some(largest), |size| Some(size / 3 + size / 50)).take_while(|&size| size > 0);
    for size in sizes {
        let (buffer, offset) = (Buffer::new(context, size + 8).unwrap(), size % 8);
        let mut model = vec![0; size + 8];
        let data = Vec::from_iter((0..size as u32).map(|index| (index.wrapping_mul(0x9e37_79b9) >> 24) as u8));
        buffer.write(offset, &data).unwrap();
        model[offset..][..size].copy_from_slice(&data);
        for (start, pattern) in [(1, &[9, 9][..]), (4, &[1, 2]), (2, &[3, 4, 5, 6]), (5, &[1, 2, 3]), (8, &[7; 24])] {
            let filled = pattern.repeat(size / 2 / start / pattern.len());
            if !filled.is_empty() {
                buffer.fill(start, filled.len(), pattern).unwrap();
                model[start..][..filled.len()].copy_from_slice(&filled);
            }
            assert!(buffer.to_vec::<u8>().unwrap() == model, "{size} bytes, {pattern:?}");
        }
    }
}
