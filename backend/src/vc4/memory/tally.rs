//! Counts in the VPM without holding the mutex for each lane.
//!
//! A QPU first counts its own votes in registers. A word's count is in the lane of its column, in the byte of its row.
//! Each rotation of the votes brings some of them to their columns, and sixteen bring all. Only then does it take the
//! mutex, and add to every row of the window. So nobody may write such a window without the mutex.

use std::ops::Range;

use quadrille_codegen_vc4::mir::{Alu, Operand, Spread};
use quadrille_ir::{AtomicOp, Op, Value};
use quadrille_lanes::Analysed;
use quadrille_lanes::emit::{FALSE, LANES, ZERO};

use super::window::{Window, exclusively};
use super::{Routine, rows};
use crate::vc4::chip::{Emitter, Lowerer};
use Operand::{Const, Lane};

/// Adding to more rows takes as long as the lanes of a batch do one by one. Two batches may have twice as many.
const MAX_ROWS: u32 = 24;
/// The rows that a register counts for, in bytes.
pub(super) const ROWS_A_WORD: u32 = 4;
/// A byte cannot count the votes of more.
const MAX_BATCHES: usize = 8;

pub(super) fn is_vote(source: &Analysed, id: quadrille_ir::FuncId, value: Value) -> bool {
    let function = &source.module.functions[id];
    let inst = &function.values[value];
    inst.op == Op::Atomic(AtomicOp::Add)
        && function.as_constant(inst.args[1]).is_some()
        && !source.bodies[id].read.contains(value)
}

/// Whether the kernel adds constants to words and ignores what they held.
pub fn has_tallies(source: &Analysed) -> bool {
    let mut found = false;
    source.for_each_inst(|id, value, _| found |= is_vote(source, id, value));
    found
}

impl Window {
    pub(super) fn is_tallied(self, l: &Lowerer) -> bool {
        l.plan.has_tallies && self.rows <= MAX_ROWS * l.tiling.batches.min(2)
    }
}

/// Returns whether the atomic is a vote, and has been made.
pub(super) fn tally(
    l: &mut Lowerer,
    atomic: Value,
    window: Window,
    votes: &[(Operand, Operand)],
    amount: Operand,
) -> bool {
    if !window.is_tallied(l) || !is_vote(l.source, l.id, atomic) {
        return false;
    }
    let votes: Vec<_> = votes.iter().filter(|vote| vote.1 != FALSE).collect();
    for votes in votes.chunks(MAX_BATCHES) {
        let anyone = l.e.any_of(&Vec::from_iter(votes.iter().map(|vote| vote.1)));
        let fork = l.e.begin_if(anyone, quadrille_lanes::emit::Quantifier::Any);
        let mut counts = vec![ZERO; words_for(window.rows)];
        for &&(pointer, mask) in votes {
            let offset = l.e.sub(pointer, window.origin);
            let offset = l.e.select(mask, offset, Const(u32::MAX));
            let more = l.call_routine(Routine::Count { rows: window.rows }, &[offset]);
            counts.iter_mut().zip(more).for_each(|(count, more)| *count = l.e.add(*count, more));
        }
        let Const(amount) = amount else { unreachable!("a vote adds a constant") };
        let routine = Routine::AddCounts { rows: window.rows, amount, is_shared: window.is_shared };
        l.call_routine(routine, &[&[window.first_row], &counts[..]].concat());
        l.e.end_if(fork, &[]);
    }
    true
}

pub(super) fn words_for(rows: u32) -> usize {
    rows.div_ceil(ROWS_A_WORD) as usize
}

/// Adds to the counts how many lanes have each word's offset. A byte must have room for 16 more.
pub(super) fn count(e: &mut Emitter, offset: Operand, counts: &[Operand]) -> Vec<Operand> {
    let bits = |e: &mut Emitter, first: u32, mask: u32| {
        let shifted = e.alu_const(Alu::Shr, offset, first);
        e.alu_const(Alu::And, shifted, mask)
    };
    let (column, byte, half) = (bits(e, 2, LANES - 1), bits(e, 3, 0x18), bits(e, 6, 4));
    // Two words share a register of four-bit counts. These reach 15, so the votes that need no rotation go straight in.
    let (mut counts, word, one) = (counts.to_vec(), bits(e, 8, u32::MAX), e.alu(Alu::Shl, Const(1), byte));
    deliver(e, &mut counts, [column, word, one], 0..1);
    let (mut pairs, pair, place) = (vec![ZERO; counts.len().div_ceil(2)], bits(e, 9, u32::MAX), e.add(byte, half));
    let one = e.alu(Alu::Shl, Const(1), place);
    deliver(e, &mut pairs, [column, pair, one], 1..LANES);
    let widen = |(word, count): (usize, Operand)| {
        let shifted = e.alu_const(Alu::Shr, pairs[word / 2], 4 * (word as u32 % 2));
        let bytes = e.alu_const(Alu::And, shifted, 0x0f0f_0f0f);
        e.alu(Alu::V8AddSat, count, bytes)
    };
    counts.into_iter().enumerate().map(widen).collect()
}

/// Adds each lane's `one` to the register with its `index`, if one of the rotations brings it to its `column`. They
/// are none at all, or start with a rotation by one.
fn deliver(e: &mut Emitter, registers: &mut [Operand], [column, index, one]: [Operand; 3], rotations: Range<u32>) {
    // One comparison serves two registers, whose sums can then be paired. With the column on top, it finds the lane too.
    let parity = e.alu_const(Alu::And, index, 1);
    let is_even = e.equal(parity, ZERO);
    let ones = [e.select(is_even, one, ZERO), e.select(is_even, ZERO, one)];
    let ([own_column, top], couple) =
        ([Lane, column].map(|it| e.alu_const(Alu::Shl, it, 28)), e.alu_const(Alu::Shr, index, 1));
    let (key, is_single) = (e.alu(Alu::Or, top, couple), registers.len() <= 2);
    let add = |e: &mut Emitter, registers: &mut [Operand], [key, even, odd]: [Operand; 3]| {
        let couple = e.alu(Alu::Xor, key, own_column);
        for (own, registers) in (0..).zip(registers.chunks_mut(2)) {
            let is_own = if is_single { e.equal(key, own_column) } else { e.equal(couple, Const(own)) };
            for (register, one) in registers.iter_mut().zip([even, odd]) {
                let more = e.alu(Alu::V8AddSat, *register, one);
                *register = e.select(is_own, more, *register);
            }
        }
    };
    if is_single || rotations.len() == 1 {
        for by in rotations {
            let votes = [key, ones[0], ones[1]].map(|word| e.rotate(word, Const(by)));
            add(e, registers, votes);
        }
        return;
    }
    // Unrolled, this would keep the votes of several rotations in registers at once.
    let words = [key, ones[0], ones[1]].into_iter().chain(registers.iter().copied()).map(|it| (it, Spread::Varying));
    let open = e.begin_loop([(Const(rotations.start), Spread::Uniform)].into_iter().chain(words).collect());
    let votes = [1, 2, 3].map(|index| e.rotate(open.params[index], Const(1)));
    registers.copy_from_slice(&open.params[4..]);
    add(e, registers, votes);
    let (again, by) = (e.less(open.params[0], Const(rotations.end - 1), true), e.add_const(open.params[0], 1));
    e.repeat_if(&open, again, &[&[by], &votes[..], registers].concat());
    e.end_loop(open, rotations.len() as u64);
}

pub(super) fn add_counts(e: &mut Emitter, inputs: &[Operand], count: u32, amount: u32, is_shared: bool) {
    let (first_row, any_setup) = (inputs[0], rows::read_setup(e, inputs[0]));
    exclusively(e, is_shared, any_setup, |e| {
        for (done, &counts) in (0..count).step_by(ROWS_A_WORD as usize).zip(&inputs[1..]) {
            let row = e.add_const(first_row, done);
            let old = rows::read(e, row, (count - done).min(ROWS_A_WORD) as usize, Spread::Varying);
            let new = plus_counts(e, old, counts, 0, amount);
            rows::write(e, row, &new);
        }
    });
}

/// Rows with `amount` added for each vote in the bytes of `counts`, from the `first` on.
pub(super) fn plus_counts(
    e: &mut Emitter,
    rows: Vec<Operand>,
    counts: Operand,
    first: u8,
    amount: u32,
) -> Vec<Operand> {
    let add = |(byte, old): (u8, Operand)| {
        let votes = e.unary(Alu::Byte(byte), counts);
        let gain = e.multiply(votes, Const(amount));
        e.add(old, gain)
    };
    (first..).zip(rows).map(add).collect()
}
