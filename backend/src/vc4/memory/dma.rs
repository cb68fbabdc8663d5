//! DMA between RAM and a QPU's staging rows.
//!
//! A store is left in flight, and whatever next needs the rows or the memory waits for it. A load holds the mutex,
//! because unlocked loads have been seen to give wrong data.

use quadrille_codegen_vc4::mir::{Alu, Operand, Spread, Vc4Op};
use quadrille_lanes::abi::ROW_BYTES;
use quadrille_lanes::emit::{FALSE, LANES, Quantifier, ZERO};
use quadrille_qpu_asm::setup::{DmaLoad, DmaStore, DmaStoreStride, Width};

use super::rows::{self, Packing};
use crate::vc4::chip::Emitter;
use crate::vc4::cost;
use Operand::{Const, Lane};

/// What one lane of a scatter or gather moves at most: a word through each staging row.
const MAX_LANE_BYTES: u32 = 16;

/// Vectors that go to runs of memory of `bytes` each, in units of `width`.
pub(super) struct Run {
    pub values: Vec<Operand>,
    pub width: Width,
    pub bytes: u32,
}

impl Run {
    pub fn word(value: Operand) -> Self {
        Self { values: vec![value], width: Width::Word, bytes: 4 }
    }

    fn setup(&self, rows: u32, horizontal: bool) -> DmaStore {
        DmaStore { horizontal, width: self.width, ..DmaStore::rows(0, rows, self.bytes / self.width.bytes()) }
    }
}

/// One DMA store, with the vectors that it takes.
pub(super) struct Block {
    address: Operand,
    packing: Packing,
    setup: DmaStore,
    gap: u32,
    values: Vec<Operand>,
}

impl Block {
    pub fn width(&self) -> Width {
        self.setup.width
    }

    /// Each row of values makes one run of memory, `step` after the last.
    pub fn rows(address: Operand, run: Run, packing: Packing, step: u32) -> Self {
        Self {
            address,
            packing,
            setup: run.setup(run.values.len() as u32 / packing.vectors_a_row(), true),
            gap: step - run.bytes,
            values: run.values,
        }
    }

    /// Each of the first `lanes` makes one run of memory, with a word from each value.
    pub fn columns(address: Operand, run: Run, lanes: u32, step: u32) -> Self {
        let horizontal = lanes == 1 && run.values.len() == 1;
        Self {
            address,
            packing: Packing::WORDS,
            setup: run.setup(lanes, horizontal),
            gap: step - run.bytes,
            values: run.values,
        }
    }
}

fn stride(gap: u32) -> Operand {
    Const(DmaStoreStride { gap, block_mode: false }.word())
}

/// `word` with each field in its bits from a shift on.
fn with_fields(e: &mut Emitter, word: u32, fields: &[(Operand, u32)]) -> Operand {
    fields.iter().fold(Const(word), |word, &(field, shift)| {
        let placed = e.alu_const(Alu::Shl, field, shift);
        e.alu(Alu::Or, word, placed)
    })
}

pub(super) fn store(e: &mut Emitter, staging: Operand, block: &Block) {
    e.effect(Vc4Op::DmaStoreWait);
    rows::write_packed(e, staging, block.packing, &block.values);
    let setup = with_fields(e, block.setup.word(), &[(staging, DmaStore::Y_SHIFT)]);
    e.effect(Vc4Op::DmaStore { setup, stride: stride(block.gap), address: block.address });
    e.charge(cost::of_dma(block.setup.rows, block.setup.length * block.width().bytes()));
}

/// Runs `body` with the mutex held, once this QPU's stores are done.
fn locked<T>(e: &mut Emitter, body: impl FnOnce(&mut Emitter) -> T) -> T {
    e.effect(Vc4Op::DmaStoreWait);
    e.effect(Vc4Op::MutexAcquire);
    let result = body(e);
    e.effect(Vc4Op::MutexRelease);
    result
}

/// Loads `length` words from each of `count` consecutive rows of memory into the staging rows.
fn load_rows(e: &mut Emitter, staging: Operand, address: Operand, count: u32, length: u32) {
    let setup = with_fields(e, DmaLoad::rows(0, count, length).word(), &[(staging, DmaLoad::Y_SHIFT)]);
    e.effect(Vc4Op::DmaLoad { setup, pitch: None, address });
    e.effect(Vc4Op::DmaLoadWait);
    e.charge(cost::of_dma(count, 4 * length));
}

/// The same, under the mutex.
pub(super) fn stage(e: &mut Emitter, staging: Operand, address: Operand, count: u32, length: u32) {
    locked(e, |e| load_rows(e, staging, address, count, length));
}

pub(super) fn fetch(e: &mut Emitter, staging: Operand, address: Operand, count: u32, length: u32) -> Vec<Operand> {
    stage(e, staging, address, count, length);
    rows::read(e, staging, count as usize, Spread::Varying)
}

/// Runs of active lanes whose addresses follow one another. Each takes one DMA.
#[derive(Clone, Copy)]
struct LaneRuns {
    address: Operand,
    /// Of the first lane of each run.
    ballot: Operand,
    /// In those lanes, how many the run has.
    length: Operand,
    /// How many DMAs fuel is charged for.
    charged: u32,
}

impl LaneRuns {
    fn find(e: &mut Emitter, address: Operand, mask: Operand, step: u32) -> Self {
        let (earlier, earlier_active) = (e.rotate(address, Const(1)), e.rotate(mask, Const(1)));
        let expected = e.add_const(earlier, step);
        let parts = [mask, earlier_active, e.equal(address, expected), e.not_equal(Lane, ZERO)];
        let continues = e.all_of(&parts);
        let breaks = e.not(continues);
        let starts = e.and(mask, breaks);
        let ballot = e.ballot(&[starts, breaks]);

        let past_own = e.add_const(Lane, LANES + 1);
        let later_breaks = e.alu(Alu::Shl, ballot, past_own);
        let (to_break, to_end) = (e.unary(Alu::Clz, later_breaks), e.sub(Const(LANES - 1), Lane));
        let followers = e.alu(Alu::Min, to_break, to_end);
        Self { address, ballot, length: e.add_const(followers, 1), charged: LANES }
    }

    /// Starts one DMA for each run, once the last is done, with that lane's set-up word and address.
    fn each(self, e: &mut Emitter, setup: Operand, wait: Vc4Op, start: fn(Operand, Operand) -> Vc4Op) {
        e.for_each_lane(self.ballot, self.charged, |e, lane| {
            let (setup, address) = (e.lane_to_front(setup, lane), e.lane_to_front(self.address, lane));
            e.effect(wait);
            e.effect(start(setup, address));
            e.charge(cost::of_dma(1, MAX_LANE_BYTES));
        });
    }

    /// Loads `length` words to each run's first lane and on: along the row if `horizontal`, or else down its column.
    fn load(self, e: &mut Emitter, staging: Operand, horizontal: bool) {
        let length = e.alu_const(Alu::And, self.length, LANES - 1);
        let fields = [(staging, DmaLoad::Y_SHIFT), (Lane, 0), (length, DmaLoad::LENGTH_SHIFT)];
        let setup = with_fields(e, DmaLoad { horizontal, ..DmaLoad::rows(0, 1, 0) }.word(), &fields);
        self.each(e, setup, Vc4Op::DmaLoadWait, |setup, address| Vc4Op::DmaLoad { setup, pitch: None, address });
        e.effect(Vc4Op::DmaLoadWait);
    }

    fn store(self, e: &mut Emitter, staging: Operand, run: &Run) {
        let is_row = run.bytes == run.width.bytes();
        let (setup, length_shift, packing) = match is_row {
            true => (DmaStore { length: 0, ..run.setup(1, true) }, DmaStore::LENGTH_SHIFT, run.width),
            false => (run.setup(0, false), DmaStore::ROWS_SHIFT, Width::Word),
        };
        let parts = 4 / packing.bytes();
        let (column, part) =
            (e.alu_const(Alu::Shr, Lane, parts.trailing_zeros()), e.alu_const(Alu::And, Lane, parts - 1));
        let fields =
            [(staging, DmaStore::Y_SHIFT), (column, DmaStore::X_SHIFT), (part, 0), (self.length, length_shift)];
        let setup = with_fields(e, setup.word(), &fields);
        e.effect(Vc4Op::DmaStoreWait);
        rows::write_packed(e, staging, Packing { width: packing, is_dense: false }, &run.values);
        self.each(e, setup, Vc4Op::DmaStoreWait, |setup, address| Vc4Op::DmaStore {
            setup,
            stride: stride(0),
            address,
        });
    }
}

/// Stores each active lane's bytes at its own address.
pub(super) fn scatter(e: &mut Emitter, staging: Operand, address: Operand, mask: Operand, run: &Run) {
    e.if_any(mask, |e| LaneRuns::find(e, address, mask, run.bytes).store(e, staging, run));
}

/// Loads consecutive words from each active lane's own address.
pub(super) fn gather(e: &mut Emitter, staging: Operand, address: Operand, mask: Operand, words: u32) -> Vec<Operand> {
    e.if_any(mask, |e| {
        let runs = match words {
            1 => LaneRuns::find(e, address, mask, 4),
            _ => LaneRuns { address, ballot: e.ballot(&[mask]), length: Const(words), charged: LANES },
        };
        locked(e, |e| runs.load(e, staging, words == 1));
    });
    e.effect(Vc4Op::DmaStoreWait);
    rows::read(e, staging, words as usize, Spread::Varying)
}

/// Replaces the word at one address by `update` of it, and returns the old word in lane 0.
pub(super) fn update_one(
    e: &mut Emitter,
    staging: Operand,
    address: Operand,
    update: impl FnOnce(&mut Emitter, Operand) -> Operand,
) -> Operand {
    locked(e, |e| {
        load_rows(e, staging, address, 1, 1);
        let old = rows::read(e, staging, 1, Spread::Varying)[0];
        let new = Run::word(update(e, old));
        store(e, staging, &Block::columns(address, new, 1, 4));
        e.effect(Vc4Op::DmaStoreWait);
        old
    })
}

/// Replaces `count` whole rows of memory by `update` of them.
pub(super) fn update_rows(
    e: &mut Emitter,
    staging: Operand,
    address: Operand,
    count: u32,
    update: impl FnOnce(&mut Emitter, Vec<Operand>) -> Vec<Operand>,
) {
    locked(e, |e| {
        load_rows(e, staging, address, count, LANES);
        let old = rows::read(e, staging, count as usize, Spread::Varying);
        let new = Run { values: update(e, old), width: Width::Word, bytes: ROW_BYTES };
        store(e, staging, &Block::rows(address, new, Packing::WORDS, ROW_BYTES));
        e.effect(Vc4Op::DmaStoreWait);
    });
}

/// The lanes of a mask that no earlier one shares an address with. A few more may be left out, but never all.
fn first_at_each_address(e: &mut Emitter, address: Operand, mask: Operand) -> Operand {
    // With its lane number below it, an address is `n` above the same address `n` lanes earlier.
    let shifted = e.alu_const(Alu::Shl, address, 2);
    let tagged = e.add(shifted, Lane);
    let keys = e.select(mask, tagged, ZERO);
    let repeats = (1..LANES).fold(FALSE, |repeats, distance| {
        let (earlier, expected) = (e.rotate(keys, Const(distance)), e.sub(keys, Const(distance)));
        let same = e.equal(earlier, expected);
        e.or(repeats, same)
    });
    let is_first = e.not(repeats);
    e.and(mask, is_first)
}

/// Replaces the word at each active lane's address by `update` of it, and returns the old words. Lanes with
/// different addresses go together.
pub(super) fn update_each(
    e: &mut Emitter,
    staging: Operand,
    address: Operand,
    mask: Operand,
    update: impl FnOnce(&mut Emitter, Operand) -> Operand,
) -> Operand {
    let fork = e.begin_if(mask, Quantifier::Any);
    let open = e.begin_loop(vec![(mask, Spread::Varying), (ZERO, Spread::Varying)]);
    let (pending, found) = (open.params[0], open.params[1]);
    let going = first_at_each_address(e, address, pending);
    // All rounds together have a run for each lane at most.
    let runs = LaneRuns { charged: 1, ..LaneRuns::find(e, address, going, 4) };
    let old = locked(e, |e| {
        runs.load(e, staging, true);
        let old = rows::read(e, staging, 1, Spread::Varying)[0];
        let new = Run::word(update(e, old));
        runs.store(e, staging, &new);
        e.effect(Vc4Op::DmaStoreWait);
        old
    });
    let (pending, found) = (e.alu(Alu::Xor, pending, going), e.select(going, old, found));
    e.repeat_if(&open, pending, &[pending, found]);
    e.end_loop(open, LANES.into());
    e.end_if_or(fork, vec![found], &[ZERO])[0]
}
