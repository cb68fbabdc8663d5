//! Random sequences of commands against a model, as `fuzz/calls.py` makes them for the devices that the driver lists.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use quadrille_emulator::v3d::Board;
use quadrille_hostrt::{Buffer, Command, Context, Event, Geometry, Program, Promise, Queue, Rect, Settings};
use quadrille_tests::board::{Pi, drm};

use crate::{ROUTES, open};

const WORDS: usize = 64;
const SOURCE: &str =
    "kernel void k(global uint *a, global uint *b) { a[get_global_id(0)] += 3 * b[get_global_id(0)]; }";

/// A buffer, what it will hold, and the latest command on it.
struct Modelled(Buffer, Vec<u32>, Option<Event>);

fn sequence(context: &Context, program: &Program, random: &mut TestRng) {
    let mut below = |count: usize| random.next_u32() as usize % count;
    let fresh = || Modelled(Buffer::new(context, 4 * WORDS).unwrap(), vec![0; WORDS], None);
    let queues = [Queue::new, Queue::new, Queue::out_of_order].map(|queue| queue(context).unwrap());
    let (mut memories, mut gates, mut checks) = ([(); 4].map(|()| fresh()), Vec::new(), Vec::new());
    let (all, mut queue) = (Rect::linear(0, 4 * WORDS).unwrap(), &queues[0]);
    for step in 0..60u32 {
        let to = below(4);
        let [target, source] = memories.get_disjoint_mut([to, (to + 1 + below(3)) % 4]).unwrap();
        let command = match below(8) {
            0 => {
                let (buffer, expected) = (target.0.clone(), target.1.clone());
                Command::new(move || buffer.to_vec::<u32>().map(|found| assert_eq!(found, expected)))
            }
            1 => {
                target.1.fill(step);
                Command::fill(&target.0, 0, 4 * WORDS, &step.to_le_bytes()).unwrap()
            }
            2 => {
                target.1.clone_from(&source.1);
                Command::copy(&target.0, all, &source.0, all).unwrap()
            }
            3 => {
                *source = fresh();
                Command::marker()
            }
            _ => {
                target.1.iter_mut().zip(&source.1).for_each(|(a, b)| *a = a.wrapping_add(b.wrapping_mul(3)));
                let args = [(&target.0).into(), (&source.0).into()];
                program.kernel("k").unwrap().launch(&Geometry::new(&[WORDS]), &args).unwrap()
            }
        };
        let mut after = Vec::from_iter([&target.2, &source.2].into_iter().flatten().cloned());
        match below(12) {
            0 => gates.push(Promise::user()),
            1 => gates.drain(..).for_each(|gate| gate.finish(Ok(()))),
            2..6 => queue = &queues[below(queues.len())],
            _ => {}
        }
        after.extend(gates.last().map(|gate| gate.event().clone()));
        checks.push(queue.enqueue(command, &after));
        (target.2, source.2) = (checks.last().cloned(), checks.last().cloned());
    }
    gates.into_iter().for_each(|gate| gate.finish(Ok(())));
    assert!(checks.iter().all(|event| event.wait().is_ok()));
    memories.iter().for_each(|Modelled(buffer, expected, _)| assert_eq!(buffer.to_vec::<u32>().unwrap(), *expected));
}

#[test]
fn random_commands_agree_with_the_model() {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    for (setup, user, route) in ROUTES {
        let context = Context::with_settings(open(&Pi::new(setup), user, route).unwrap().device(), Settings::default());
        let program = Program::build(&context, SOURCE, "").unwrap();
        (0..4).for_each(|_| sequence(&context, &program, &mut random));
    }
    for board in Board::ALL {
        let context = crate::render_node::open(&drm::Pi::new(board)).unwrap();
        let program = Program::build(&context, SOURCE, "").unwrap();
        (0..8).for_each(|_| sequence(&context, &program, &mut random));
    }
}
