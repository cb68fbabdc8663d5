//! DMA between RAM and a QPU's staging rows.
//!
//! A store is left in flight, and whatever next needs the rows or the memory waits for it. A load holds the mutex,
//! because unlocked loads have been seen to give wrong data.

use quadrille_qpu_asm::setup::{DmaLoad, DmaStore, DmaStoreStride, Width};
use quadrille_regalloc::mir::{Alu, Op, Operand, Spread};

use super::{cost, rows};
use crate::qpu::emit::{Emitter, LANES, Quantifier, ZERO};
use Operand::{Const, Lane};

/// One DMA store, with the vectors that it takes.
pub(super) struct Block {
    address: Operand,
    values: Vec<Operand>,
    /// How the lanes are packed into the staging rows.
    packing: Width,
    setup: DmaStore,
    gap: u32,
}

impl Block {
    /// Each value's first `lanes` make one run of memory.
    pub fn rows(
        address: Operand,
        values: &[Operand],
        width: Width,
        lanes: u32,
        is_whole_words: bool,
        gap: u32,
    ) -> Self {
        let unit = if is_whole_words { Width::Word } else { width };
        let setup =
            DmaStore { width: unit, ..DmaStore::rows(0, values.len() as u32, lanes * width.bytes() / unit.bytes()) };
        Self { address, values: values.to_vec(), packing: width, setup, gap }
    }

    /// Each of the first `lanes` makes one run of memory, with a word from each value.
    pub fn columns(address: Operand, values: &[Operand], lanes: u32, gap: u32) -> Self {
        let setup = DmaStore { horizontal: false, ..DmaStore::rows(0, lanes, values.len() as u32) };
        Self { address, values: values.to_vec(), packing: Width::Word, setup, gap }
    }
}

fn stride(gap: u32) -> Operand {
    Const(DmaStoreStride { gap, block_mode: false }.word())
}

/// `word` with `field` in its bits from `shift` on.
fn with_field(e: &mut Emitter, word: Operand, field: Operand, shift: u32) -> Operand {
    let placed = e.alu_const(Alu::Shl, field, shift);
    e.alu(Alu::Or, word, placed)
}

pub(super) fn store(e: &mut Emitter, staging: Operand, block: &Block) {
    e.effect(Op::DmaStoreWait);
    rows::write_packed(e, staging, block.packing, &block.values);
    let setup = with_field(e, Const(block.setup.word()), staging, DmaStore::Y_SHIFT);
    e.effect(Op::DmaStore { setup, stride: stride(block.gap), address: block.address });
    e.cost += cost::DMA + cost::DMA / 6 * u64::from(block.setup.rows);
}

/// Loads into the staging rows. The mutex is held.
fn load(e: &mut Emitter, setup: Operand, address: Operand) {
    e.effect(Op::DmaLoad { setup, pitch: None, address });
    e.effect(Op::DmaLoadWait);
}

/// Runs `body` with the mutex held, once this QPU's stores are done.
pub(super) fn locked<T>(e: &mut Emitter, body: impl FnOnce(&mut Emitter) -> T) -> T {
    e.effect(Op::DmaStoreWait);
    e.effect(Op::MutexAcquire);
    let result = body(e);
    e.effect(Op::MutexRelease);
    result
}

/// Loads `length` words from each of `count` consecutive rows of memory.
pub(super) fn fetch(e: &mut Emitter, staging: Operand, address: Operand, count: u32, length: u32) -> Vec<Operand> {
    let setup = with_field(e, Const(DmaLoad::rows(0, count, length).word()), staging, DmaLoad::Y_SHIFT);
    locked(e, |e| load(e, setup, address));
    e.cost += cost::DMA * u64::from(count);
    rows::read(e, staging, count as usize, Spread::Varying)
}

/// Finds the runs of active lanes whose addresses are `step` apart. Returns a ballot of their first lanes, and in
/// each of those the length of its run.
fn runs(e: &mut Emitter, address: Operand, mask: Operand, step: u32) -> (Operand, Operand) {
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
    (ballot, e.add_const(followers, 1))
}

/// Starts one DMA for each run, with that lane's set-up word and address.
fn for_each_run(
    e: &mut Emitter,
    ballot: Operand,
    setup: Operand,
    address: Operand,
    start: fn(&mut Emitter, Operand, Operand),
) {
    e.for_each_lane(ballot, &[], |e, lane, _| {
        let (setup, address) = (e.lane_to_front(setup, lane), e.lane_to_front(address, lane));
        start(e, setup, address);
        Vec::new()
    });
    e.cost += cost::DMA_A_LANE;
}

/// The set-up word that stores from each lane's own place in a staging row.
fn lane_store_setup(e: &mut Emitter, staging: Operand, setup: DmaStore) -> Operand {
    let parts = 4 / setup.width.bytes();
    let (column, part) = (e.alu_const(Alu::Shr, Lane, parts.trailing_zeros()), e.alu_const(Alu::And, Lane, parts - 1));
    let fields = [(staging, DmaStore::Y_SHIFT), (column, DmaStore::X_SHIFT), (part, 0)];
    fields.into_iter().fold(Const(setup.word()), |word, (field, shift)| with_field(e, word, field, shift))
}

/// Stores each active lane's values, one after another, at its own address.
pub(super) fn scatter(
    e: &mut Emitter,
    staging: Operand,
    address: Operand,
    mask: Operand,
    width: Width,
    values: &[Operand],
) {
    e.if_any(mask, |e| {
        let words = values.len() as u32;
        let (ballot, length) = runs(e, address, mask, words * width.bytes());
        let (setup, length_shift) = match words {
            1 => (DmaStore { width, ..DmaStore::rows(0, 1, 0) }, DmaStore::LENGTH_SHIFT),
            _ => (DmaStore { horizontal: false, ..DmaStore::rows(0, 0, words) }, DmaStore::ROWS_SHIFT),
        };
        let setup = lane_store_setup(e, staging, setup);
        let setup = with_field(e, setup, length, length_shift);
        e.effect(Op::DmaStoreWait);
        rows::write_packed(e, staging, width, values);
        for_each_run(e, ballot, setup, address, |e, setup, address| {
            e.effect(Op::DmaStoreWait);
            e.effect(Op::DmaStore { setup, stride: stride(0), address });
        });
    });
}

/// The set-up word that loads `length` words to each lane's own place in a staging row.
fn lane_load_setup(e: &mut Emitter, staging: Operand, length: Operand) -> Operand {
    let length = e.alu_const(Alu::And, length, LANES - 1);
    let fields = [(staging, DmaLoad::Y_SHIFT), (Lane, 0), (length, DmaLoad::LENGTH_SHIFT)];
    fields
        .into_iter()
        .fold(Const(DmaLoad::rows(0, 1, 0).word()), |word, (field, shift)| with_field(e, word, field, shift))
}

/// Loads a word from each active lane's own address.
pub(super) fn gather(e: &mut Emitter, staging: Operand, address: Operand, mask: Operand) -> Operand {
    e.if_any(mask, |e| {
        let (ballot, length) = runs(e, address, mask, 4);
        let setup = lane_load_setup(e, staging, length);
        locked(e, |e| for_each_run(e, ballot, setup, address, load));
    });
    e.effect(Op::DmaStoreWait);
    rows::read(e, staging, 1, Spread::Varying)[0]
}

/// Replaces the word at each active lane's address by `update` of it, one lane at a time, and returns the old words.
pub(super) fn update_each(
    e: &mut Emitter,
    staging: Operand,
    address: Operand,
    mask: Operand,
    update: impl FnOnce(&mut Emitter, Operand) -> Operand,
) -> Operand {
    let fork = e.begin_if(mask, Quantifier::Any);
    let ballot = e.ballot(&[mask]);
    let setups = [lane_load_setup(e, staging, Const(1)), lane_store_setup(e, staging, DmaStore::rows(0, 1, 1))];
    let found = locked(e, |e| {
        e.for_each_lane(ballot, &[ZERO], |e, lane, found| {
            let [load_setup, setup, address] = [setups[0], setups[1], address].map(|word| e.lane_to_front(word, lane));
            load(e, load_setup, address);
            let old = rows::read(e, staging, 1, Spread::Varying)[0];
            let new = update(e, old);
            rows::write(e, staging, &[new]);
            e.effect(Op::DmaStore { setup, stride: stride(0), address });
            e.effect(Op::DmaStoreWait);
            let is_own = e.equal(Lane, lane);
            vec![e.select(is_own, old, found[0])]
        })
    });
    e.cost += 3 * cost::DMA_A_LANE;
    e.end_if_or(fork, found, &[ZERO])[0]
}
