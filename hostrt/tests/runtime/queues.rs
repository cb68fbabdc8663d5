use std::sync::mpsc::{Sender, channel};

use quadrille_hostrt::{Command, Error, Promise, Queue, Stage};

use crate::context;

fn sending(sender: &Sender<u32>, number: u32) -> Command {
    let sender = sender.clone();
    Command::new(move || sender.send(number).map_err(|_| Error::Cancelled(-1)))
}

#[test]
fn an_in_order_queue_waits_behind_a_user_event() {
    let (queue, gate, (sender, ran)) = (Queue::new(&context()).unwrap(), Promise::user(), channel());
    queue.enqueue(sending(&sender, 1), &[gate.event().clone()]);
    let second = queue.enqueue(sending(&sender, 2), &[]);
    assert_eq!(second.status(), Ok(Stage::Queued));
    gate.finish(Ok(()));
    queue.finish().unwrap();
    assert_eq!(ran.try_iter().collect::<Vec<_>>(), [1, 2]);
}

#[test]
fn an_out_of_order_queue_stops_only_at_barriers() {
    let (queue, gate, (sender, ran)) = (Queue::out_of_order(&context()).unwrap(), Promise::user(), channel());
    queue.enqueue(sending(&sender, 2), &[gate.event().clone()]);
    queue.run(sending(&sender, 1), &[]).unwrap();
    queue.enqueue(Command::barrier(), &[]);
    queue.enqueue(sending(&sender, 3), &[]);
    gate.finish(Ok(()));
    queue.finish().unwrap();
    assert_eq!(ran.try_iter().collect::<Vec<_>>(), [1, 2, 3]);
}

#[test]
fn a_dropped_user_event_fails_a_long_chain() {
    let (queue, gate) = (Queue::new(&context()).unwrap(), Promise::user());
    let last = (0..50_000).fold(gate.event().clone(), |before, _| queue.enqueue(Command::marker(), &[before]));
    drop((gate, queue));
    assert_eq!(last.wait(), Err(Error::DependencyFailed));
}

#[test]
fn a_failure_is_reported_once_and_the_queue_goes_on() {
    let queue = Queue::new(&context()).unwrap();
    let failing = || Command::new(|| Err(Error::Fault("stray".into())));
    queue.enqueue(failing(), &[]);
    assert_eq!(queue.run(Command::marker(), &[]).err(), Some(Error::Fault("stray".into())));
    assert!(queue.enqueue(failing(), &[]).wait().is_err());
    assert_eq!(queue.finish(), Ok(()));
    queue.enqueue(Command::new(|| panic!("a bug")), &[]);
    assert!(matches!(queue.finish(), Err(Error::Device(_))));
    assert!(queue.run(Command::marker(), &[]).is_ok());
}
