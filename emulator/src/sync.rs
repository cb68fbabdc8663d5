//! The mutex, the semaphores, and which QPU runs next.

use crate::error::{Checked, require};
use crate::timing::Time;
use crate::{Rule, Stall};
use quadrille_qpu_asm::QPUS;
use std::collections::VecDeque;

const SEMAPHORES: usize = 16;
const SEMAPHORE_MAX: u8 = 15;
const NEVER: Time = Time::MAX >> 4;

/// Holds the mutex for a program that has ended.
const NOBODY: usize = QPUS;

/// What an earlier program has left behind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Leftovers {
    /// Each is 15 at most.
    pub semaphores: [u8; SEMAPHORES],
    /// Any QPU may then release it.
    pub is_mutex_held: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    Mutex,
    Semaphore(usize),
}

impl Wait {
    pub fn stall(self) -> Stall {
        if self == Wait::Mutex { Stall::Mutex } else { Stall::Semaphore }
    }
}

/// QPUs are named by their numbers.
pub struct Sync {
    /// When each QPU can go on.
    ready: [Time; QPUS],
    pub waits: [Option<Wait>; QPUS],
    /// The running QPU may touch shared state up to this time, since no other could do so earlier.
    pub horizon: Time,
    /// The holder, and then those who wait, in order.
    mutex: VecDeque<usize>,
    semaphores: [u8; SEMAPHORES],
    wake: Time,
}

impl Sync {
    pub fn new(wake: Time, leftovers: Leftovers) -> Sync {
        Sync {
            ready: [NEVER; QPUS],
            waits: [None; QPUS],
            horizon: 0,
            mutex: leftovers.is_mutex_held.then_some(NOBODY).into_iter().collect(),
            semaphores: leftovers.semaphores.map(|count| count.min(SEMAPHORE_MAX)),
            wake,
        }
    }

    pub fn make_ready(&mut self, qpu: usize, time: Time) {
        self.ready[qpu] = time;
        self.horizon = self.horizon.min(time);
    }

    /// Takes the QPU that is furthest behind, with the time at which it goes on.
    #[inline(always)]
    pub fn next(&mut self) -> Option<(usize, Time)> {
        let (mut first, mut second) = (u64::MAX, u64::MAX);
        for (qpu, time) in self.ready.into_iter().enumerate() {
            let key = time << 4 | qpu as u64;
            (first, second) = (first.min(key), second.min(first.max(key)));
        }
        let (qpu, time) = (first as usize & 15, first >> 4);
        (self.ready[qpu], self.horizon) = (NEVER, second >> 4);
        (time != NEVER).then_some((qpu, time))
    }

    pub fn mutex_holder(&self) -> Option<usize> {
        self.mutex.front().copied()
    }

    /// Says whether the QPU has it. If not, the QPU is made ready when it does.
    pub fn take_mutex(&mut self, qpu: usize) -> bool {
        if self.waits[qpu].take().is_some() {
            return true;
        }
        self.mutex.push_back(qpu);
        self.waits[qpu] = (self.mutex.len() > 1).then_some(Wait::Mutex);
        self.mutex.len() == 1
    }

    pub fn release_mutex(&mut self, qpu: usize, time: Time) -> Checked {
        require(self.mutex.pop_front().is_some_and(|holder| holder == qpu || holder == NOBODY), || Rule::MutexNotHeld)?;
        if let Some(next) = self.mutex_holder() {
            self.make_ready(next, time + self.wake);
        }
        Ok(())
    }

    /// Says whether the count changed. If not, the QPU is made ready to try again when another changes it.
    pub fn change_semaphore(&mut self, qpu: usize, number: usize, acquire: bool, time: Time) -> bool {
        let wait = Some(Wait::Semaphore(number));
        let count = &mut self.semaphores[number];
        if *count == if acquire { 0 } else { SEMAPHORE_MAX } {
            self.waits[qpu] = wait;
            return false;
        }
        *count = if acquire { *count - 1 } else { *count + 1 };
        self.waits[qpu] = None;
        for other in 0..QPUS {
            if self.waits[other] == wait && self.ready[other] == NEVER {
                self.make_ready(other, time + self.wake);
            }
        }
        true
    }

    pub fn semaphores_are_zero(&self) -> bool {
        self.semaphores == [0; SEMAPHORES]
    }

    pub fn describe_waits(&self) -> String {
        let describe = |(qpu, wait): (usize, &Option<Wait>)| {
            Some(match (*wait)? {
                Wait::Mutex => match self.mutex_holder()? {
                    NOBODY => format!("QPU {qpu} waits for the mutex, which an earlier program left held"),
                    holder => format!("QPU {qpu} waits for the mutex, which QPU {holder} holds"),
                },
                Wait::Semaphore(number) => {
                    format!("QPU {qpu} waits for semaphore {number}, which is {}", self.semaphores[number])
                }
            })
        };
        self.waits.iter().enumerate().filter_map(describe).collect::<Vec<_>>().join("; ")
    }
}
