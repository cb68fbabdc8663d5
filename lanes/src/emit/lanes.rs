//! Operations across lanes.

use quadrille_mir::{Alu, Op, Operand, Spread};

use super::{Emitter, LANES, ZERO};
use crate::Isa;
use Operand::{Const, Lane};

/// The rotations that bring every lane to every other in the fewest steps.
const DOUBLING: [u32; 4] = [1, 2, 4, 8];

impl<I: Isa> Emitter<I> {
    /// Moves lane `i` to lane `i + by`.
    pub fn rotate(&mut self, value: Operand, by: Operand) -> Operand {
        let by = if let Const(by) = by { Const(by % LANES) } else { by };
        if by == ZERO || self.spread(value) == Spread::Uniform { value } else { self.pure(Op::Rotate { value, by }) }
    }

    /// Moves a lane to lane 0.
    pub fn lane_to_front(&mut self, value: Operand, lane: Operand) -> Operand {
        let by = self.sub(ZERO, lane);
        self.rotate(value, by)
    }

    /// One lane in every lane.
    pub fn broadcast(&mut self, value: Operand, lane: Operand) -> Operand {
        match self.lane_to_front(value, lane) {
            uniform if self.spread(uniform) == Spread::Uniform => uniform,
            front => self.pure(Op::Broadcast(front)),
        }
    }

    /// Combines all 16 lanes, in every lane.
    pub fn reduce(&mut self, value: Operand, combine: impl Fn(&mut Self, Operand, Operand) -> Operand) -> Operand {
        let total = DOUBLING.into_iter().fold(value, |total, by| {
            let moved = self.rotate(total, Const(by));
            combine(self, total, moved)
        });
        self.assume_spread(total, Spread::Uniform)
    }

    /// In each lane, the combination of the lanes before it.
    pub fn scan(
        &mut self,
        value: Operand,
        identity: Operand,
        combine: impl Fn(&mut Self, Operand, Operand) -> Operand,
    ) -> Operand {
        let shifted = |emitter: &mut Self, value, by| {
            let (moved, wrapped) = (emitter.rotate(value, Const(by)), emitter.less(Lane, Const(by), true));
            emitter.select(wrapped, identity, moved)
        };
        let start = shifted(self, value, 1);
        DOUBLING.into_iter().fold(start, |total, by| {
            let moved = shifted(self, total, by);
            combine(self, total, moved)
        })
    }

    /// The lanes of each mask as 16 bits of one uniform word, from the top bit down, so that `clz` finds them.
    pub fn ballot(&mut self, masks: &[Operand]) -> Operand {
        let bits = masks.iter().zip([0x8000_0000, 0x8000]).fold(ZERO, |bits, (&mask, first)| {
            let own = self.alu(Alu::Shr, Const(first), Lane);
            let own = self.select(mask, own, ZERO);
            self.alu(Alu::Or, bits, own)
        });
        self.reduce(bits, |emitter, a, b| emitter.alu(Alu::Or, a, b))
    }

    /// The value of some lane in the mask, in every lane.
    pub fn pick_active(&mut self, value: Operand, mask: Operand) -> Operand {
        if self.spread(value) == Spread::Uniform {
            return value;
        }
        if let Some(lanes) = self.known_lanes(mask) {
            return self.broadcast(value, Const(lanes.trailing_zeros()));
        }
        let active = self.select(mask, value, Const(i32::MIN as u32));
        self.reduce(active, |emitter, a, b| emitter.alu(Alu::Max, a, b))
    }

    /// Runs `body` for each lane in the top half of a [`ballot`](Self::ballot). There must be at least one.
    /// Fuel is charged for `lanes` of them.
    pub fn for_each_lane(&mut self, ballot: Operand, lanes: u32, body: impl FnOnce(&mut Self, Operand)) {
        let pending = self.alu_const(Alu::And, ballot, 0xffff_0000);
        let open = self.begin_loop(vec![(pending, Spread::Uniform)]);
        let lane = self.unary(Alu::Clz, open.params[0]);
        body(self, lane);
        let bit = self.alu(Alu::Shr, Const(0x8000_0000), lane);
        let pending = self.alu(Alu::Xor, open.params[0], bit);
        let more = self.not_equal(pending, ZERO);
        self.repeat_if(&open, more, &[pending]);
        self.end_loop(open, lanes.into());
    }

    /// Takes each lane from `up` if its number has `bit`, moved up by that, and otherwise from `down`, moved down.
    pub(crate) fn exchange(&mut self, bit: u32, up: Option<Operand>, down: Option<Operand>, own: Operand) -> Operand {
        let upper = up.map_or(own, |word| self.rotate(word, Const(bit)));
        let lower = down.map_or(own, |word| self.lane_to_front(word, Const(bit)));
        self.select_lanes(super::lanes_where(|lane| lane as u32 & bit != 0), upper, lower)
    }

    pub fn reverse(&mut self, value: Operand) -> Operand {
        DOUBLING.into_iter().fold(value, |value, bit| self.exchange(bit, Some(value), Some(value), value))
    }

    /// Turns a power of two of words a lane into vectors that hold all of lane 0's, then all of lane 1's, and so on.
    pub fn interleave(&mut self, words: &[Operand]) -> Vec<Operand> {
        // A word's place is its lane's number and then its index. Each step trades the index bit that stands for
        // the lowest bit of the place that no lane bit has yet, for the lane bit that should.
        let mut places: Vec<u32> = (0..words.len().ilog2()).collect();
        let (mut words, index_bits) = (words.to_vec(), places.len());
        for (lane_bit, bit) in DOUBLING.into_iter().enumerate() {
            let pair = 1 << (lane_bit % index_bits);
            places[lane_bit % index_bits] = (lane_bit + index_bits) as u32;
            let traded = (0..words.len()).map(|index| match index & pair {
                0 => self.exchange(bit, Some(words[index | pair]), None, words[index]),
                _ => self.exchange(bit, None, Some(words[index ^ pair]), words[index]),
            });
            words = traded.collect();
        }
        let index_of =
            |row: usize| (0..index_bits).map(|bit| (row >> (places[bit] - LANES.ilog2()) & 1) << bit).sum::<usize>();
        (0..words.len()).map(|row| words[index_of(row)]).collect()
    }

    /// Joins the ends of two vectors into the 16 words that start at `column` of the first.
    pub fn straddle(&mut self, first: Operand, second: Operand, column: Operand) -> Operand {
        let both = match column {
            Const(column) => self.select_lanes(super::lanes_where(|lane| (lane as u32) < column), second, first),
            _ => {
                let is_second = self.less(Lane, column, true);
                self.select(is_second, second, first)
            }
        };
        self.lane_to_front(both, column)
    }
}
