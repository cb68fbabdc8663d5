//! Collectives. A batch is a sub-group, and all of it or none is active.

use quadrille_ir::{SubGroupOp, Value};
use quadrille_mir::{Alu, Operand, Spread};
use smallvec::smallvec;

use super::Lowerer;
use crate::emit::{Emitter, LANES, ZERO};
use crate::{Chip, Isa};
use Operand::{Const, Lane};

impl<C: Chip> Lowerer<'_, '_, C> {
    pub(super) fn collective(&mut self, value: Value, op: SubGroupOp) {
        let [first, second] = match self.function.values[value].args[..] {
            [first, second] => [first, second],
            // A runner sees its own stores, so its barrier only has to keep them in order.
            _ => return C::forget_memory(self),
        };
        let batches = (0..self.batches()).map(|batch| {
            self.check_fuel_if_due();
            let (a, b, mask, e) =
                (self.word(first, batch), self.word(second, batch), self.occupied[batch], &mut self.e);
            smallvec![match op {
                SubGroupOp::Shuffle => shuffle(e, a, b),
                SubGroupOp::ShuffleBy => shuffle_by(e, a, b),
                SubGroupOp::ShuffleXor => shuffle_xor(e, a, b),
                _ => {
                    let (holds, bit) = (e.all_of(&[mask, a, b]), e.alu(Alu::Shl, Const(1), Lane));
                    let own = if op == SubGroupOp::Any { holds } else { e.select(holds, bit, ZERO) };
                    e.reduce(own, |e, a, b| e.alu(Alu::Or, a, b))
                }
            }]
        });
        let batches = batches.collect();
        self.bind(value, batches);
    }
}

fn shuffle<I: Isa>(e: &mut Emitter<I>, word: Operand, lane: Operand) -> Operand {
    if e.spread(lane) == Spread::Uniform {
        return e.broadcast(word, lane);
    }
    let distance = e.sub(lane, Lane);
    shuffle_by(e, word, distance)
}

fn shuffle_by<I: Isa>(e: &mut Emitter<I>, word: Operand, distance: Operand) -> Operand {
    if e.spread(distance) == Spread::Uniform {
        return e.lane_to_front(word, distance);
    }
    let distance = e.alu_const(Alu::And, distance, LANES - 1);
    (1..LANES).fold(word, |found, by| {
        let (is_wanted, moved) = (e.equal(distance, Const(by)), e.lane_to_front(word, Const(by)));
        e.select(is_wanted, moved, found)
    })
}

fn shuffle_xor<I: Isa>(e: &mut Emitter<I>, word: Operand, bits: Operand) -> Operand {
    if e.spread(bits) != Spread::Uniform {
        let lane = e.alu(Alu::Xor, Lane, bits);
        return shuffle(e, word, lane);
    }
    (0..LANES.ilog2()).fold(word, |word, place| {
        let bit = e.alu_const(Alu::And, bits, 1 << place);
        let (stays, swapped) = (e.equal(bit, ZERO), e.exchange(1 << place, Some(word), Some(word), word));
        e.select(stays, word, swapped)
    })
}
