//! A unit that serves one request at a time, booked out of order.
//!
//! QPUs run ahead of one another and a DMA books its whole length at once, so a single "free from" time would make
//! an early request queue behind later ones. Time is cut into windows instead, each with a tally of what is booked.

use crate::timing::{SLOT, Time};
use std::ops::Range;

const WINDOW: Time = 4 * SLOT;
/// Far more than any queue is long, or any QPU runs ahead.
const WINDOWS: usize = 4096;

pub struct Bandwidth {
    /// For each window, in a ring, the time up to which it is booked. An earlier time is left from an earlier lap.
    booked: Box<[Time; WINDOWS]>,
    /// Windows known to be full, so that a long queue is passed in one step.
    full: Range<u64>,
}

impl Bandwidth {
    pub fn new() -> Bandwidth {
        Bandwidth { booked: vec![0; WINDOWS].try_into().expect("it has every window"), full: 0..0 }
    }

    /// The first time after `time` at which a launch starts on a window of its own.
    pub fn fresh_start(time: Time) -> Time {
        (time / WINDOW + WINDOWS as u64) * WINDOW
    }

    /// Books `length` from `time` on, and says when it is over.
    #[inline]
    pub fn book(&mut self, time: Time, length: Time) -> Time {
        let (mut first, mut left) = (time / WINDOW, length);
        let mut window = first;
        loop {
            if self.full.contains(&window) {
                (first, window) = (first.min(self.full.start), self.full.end);
            }
            let span = window * WINDOW..(window + 1) * WINDOW;
            let booked = &mut self.booked[window as usize % WINDOWS];
            let from = if (span.start..=span.end).contains(booked) { *booked } else { span.start };
            *booked = span.end.min(from + left);
            left -= *booked - from;
            if left == 0 {
                if window > first {
                    self.full = first..window;
                }
                return (time + length).max(*booked);
            }
            window += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_queue_but_not_behind_later_ones() {
        let mut unit = Bandwidth::new();
        let ends: Vec<Time> = (0..100).map(|_| unit.book(1000 * SLOT, 3 * SLOT)).collect();
        assert_eq!((ends[0], ends[99]), (1003 * SLOT, 1300 * SLOT));
        assert_eq!(unit.book(10 * SLOT, 3 * SLOT), 13 * SLOT);
        assert_eq!(unit.book(1100 * SLOT, SLOT), 1301 * SLOT);
    }
}
