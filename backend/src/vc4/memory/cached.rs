//! Loads through the caches.
//!
//! A TMU takes as long over one line as over sixteen lanes, and four QPUs share two of them. So when the addresses
//! are regular, gathers are arranged to be few and to touch few lines, and the ALUs put the words in their lanes.

use quadrille_codegen_vc4::mir::{Alu, Operand, Spread, Vc4Op};
use quadrille_lanes::abi::{Parameter, ROW_BYTES};
use quadrille_lanes::emit::{LANES, TRUE, lanes_where};
use quadrille_lanes::is_rounded;
use quadrille_lanes::memory::lines_of;

use crate::vc4::chip::{Access, Emitter, Lowerer};
use crate::vc4::cost::Level;
use Operand::{Const, Lane};

/// The most words that are transposed together. Each takes a register for its addresses.
const MAX_TRANSPOSED: usize = 8;
const MIN_TRANSPOSED: usize = 4;
/// The most words that are better broadcast than streamed, if each read of the stream would miss.
const MAX_SHARED: usize = 4;
/// Four QPUs share the eight lines of a uniform cache.
const MAX_STREAMS: usize = 2;
/// Closer lanes share their lines.
const MIN_TRANSPOSED_STEP: i32 = ROW_BYTES as i32;

/// The words that hold the bytes at these offsets.
pub(super) fn load_cached(
    l: &mut Lowerer,
    access: &Access,
    batch: usize,
    mask: Operand,
    offsets: &[u32],
) -> Vec<Operand> {
    let (step, words) = (access.shape.lane_step, offsets.len());
    l.program.findings.shares_loads |= l.e.loop_depth() > 1 && l.batches() > 1 && access.is_shared_by_batches();
    let is_run = access.align == 4 && words > 1;
    let is_regular = access.align == 4 && access.is_proven && l.tiling.lanes == LANES;
    match step {
        _ if access.is_in_arena() && !may_all_load(l, access, mask) => {
            gather_if_active(l, access, batch, mask, offsets)
        }
        // The stream may read ahead.
        Some(0) if is_run && access.is_in_arena() => shared_gather(l, access, batch, mask, words),
        Some(0) if is_run && words <= MAX_SHARED && would_thrash(l, access) => {
            shared_gather(l, access, batch, mask, words)
        }
        Some(0) if is_run => stream(l, access, batch, mask, words),
        Some(4) if is_regular && (3..=LANES as usize).contains(&words) => sliding(l, access, batch, mask, words as u32),
        Some(step) if is_regular && step as i32 >= MIN_TRANSPOSED_STEP && words >= MIN_TRANSPOSED => {
            let mut loaded = Vec::new();
            while loaded.len() < words {
                let count = 1 << (words - loaded.len()).min(MAX_TRANSPOSED).ilog2();
                let first = l.e.add_const(access.pointers[batch], 4 * loaded.len() as u32);
                loaded.extend(transposed(l, access, mask, first, step, count));
            }
            loaded
        }
        _ => {
            let pointer = l.contained(access, batch, mask);
            let lines = step.map_or(LANES, lines_of);
            let load = |&offset: &u32| {
                let address = l.e.add_const(pointer, offset);
                gather_lines(l, access, address, lines)
            };
            offsets.iter().map(load).collect()
        }
    }
}

/// Whether idle lanes can load from the arena like the others.
fn may_all_load(l: &Lowerer, access: &Access, mask: Operand) -> bool {
    l.is_all_meant(access, mask) || l.source.arena.is_some_and(|arena| arena.is_filled_once)
}

fn gather_if_active(l: &mut Lowerer, access: &Access, batch: usize, mask: Operand, offsets: &[u32]) -> Vec<Operand> {
    let (pointer, step) =
        (l.quietly_contained(access, TRUE, access.pointers[batch], access.bytes), access.shape.lane_step);
    let gathers = |e: &mut Emitter, pointer| {
        let gather = |&offset: &u32| {
            let address = e.add_const(pointer, offset);
            e.charge(Level::Dram.gather(step.map_or(LANES, lines_of)));
            e.read(Vc4Op::TmuLoad(address))
        };
        offsets.iter().map(gather).collect()
    };
    // A uniform result must be the same in idle lanes.
    if step == Some(0) {
        return l.e.unless_empty(mask, |e| gathers(e, pointer));
    }
    let harmless = l.program.parameter(Parameter::Harmless);
    let pointer = l.e.select(mask, pointer, harmless);
    gathers(&mut l.e, pointer)
}

/// Whether a loop streams from so many places that their lines do not last from one round to the next.
/// One that rounds its sums has no time for broadcasts, and enough for the misses.
fn would_thrash(l: &Lowerer, access: &Access) -> bool {
    let spares_stream = || {
        let (mut streams, mut rounds) = (0, false);
        l.source.for_each_inst(|id, value, inst| {
            let is_counted = id == l.id && l.is_streamed(value) && l.is_unordered_load(value);
            streams += if is_counted { l.distinct_batches(l.shape(value)) } else { 0 };
            rounds |= is_rounded(inst.op);
        });
        streams > MAX_STREAMS && !rounds
    };
    l.e.loop_depth() > 1 && *l.own.spares_stream.get_or_init(spares_stream) && !is_table(l, access)
}

/// Consecutive words that all lanes want, with a lane for each.
fn shared_gather(l: &mut Lowerer, access: &Access, batch: usize, mask: Operand, words: usize) -> Vec<Operand> {
    let pointer = l.contained(access, batch, mask);
    let row = |first: usize| {
        let count = (words - first).min(LANES as usize) as u32;
        let word = l.e.alu_const(Alu::Min, Lane, count - 1);
        let (start, offset) = (l.e.add_const(pointer, 4 * first as u32), l.e.alu_const(Alu::Shl, word, 2));
        let address = l.e.add_offsets(start, offset);
        let row = gather_lines(l, access, address, 2);
        Vec::from_iter((0..count).map(|lane| l.e.broadcast(row, Const(lane))))
    };
    (0..words).step_by(LANES as usize).flat_map(row).collect()
}

/// Consecutive words that all lanes want come through the uniform stream.
fn stream(l: &mut Lowerer, access: &Access, batch: usize, mask: Operand, words: usize) -> Vec<Operand> {
    let pointer = l.contained(access, batch, mask);
    let aligned = if l.is_trusted(access, mask) { pointer } else { l.e.alu_const(Alu::And, pointer, !3) };
    l.e.effect(Vc4Op::UniformSeek(aligned));
    l.e.charge(level_of(l, access).streamed_line().times((words as u64 - 1).div_ceil(LANES.into()) + 1));
    (0..words).flat_map(|_| l.e.effect_with(Vc4Op::UniformRead, &[Spread::Uniform])).collect()
}

/// A gather in which lanes fetch for one another, so that idle ones cannot be left out.
fn load_for_others(l: &mut Lowerer, access: &Access, mask: Operand, address: Operand, lines: u32) -> Operand {
    let address = l.quietly_contained(access, mask, address, 1);
    gather_lines(l, access, address, lines)
}

fn gather_lines(l: &mut Lowerer, access: &Access, address: Operand, lines: u32) -> Operand {
    l.e.charge(level_of(l, access).gather(lines));
    l.e.read(Vc4Op::TmuLoad(address))
}

fn is_table(l: &Lowerer, access: &Access) -> bool {
    access.extents.iter().all(|&extent| l.source.table_bytes(extent).is_some())
}

fn level_of(l: &Lowerer, access: &Access) -> Level {
    if is_table(l, access) { Level::of_tables(l.source.all_table_bytes()) } else { Level::Dram }
}

/// Each lane's words start one after the previous lane's, so the first and the last hold them all.
fn sliding(l: &mut Lowerer, access: &Access, batch: usize, mask: Operand, words: u32) -> Vec<Operand> {
    let [first, last] = [0, words - 1].map(|word| {
        let address = l.e.add_const(access.pointers[batch], 4 * word);
        load_for_others(l, access, mask, address, lines_of(4))
    });
    let following = l.e.rotate(last, Const(words - 1));
    (0..words - 1).map(|word| l.e.straddle(first, following, Const(word))).chain([last]).collect()
}

/// `count` words a lane, from lanes that are far apart. Gather `j` reads, for every lane `r` that equals `j`
/// modulo `count`, all of that lane's words into lanes `r` onward.
fn transposed(
    l: &mut Lowerer,
    access: &Access,
    mask: Operand,
    pointer: Operand,
    step: u32,
    count: usize,
) -> Vec<Operand> {
    let word = l.e.alu_const(Alu::And, Lane, count as u32 - 1);
    let (own_start, along) = (l.e.multiply(Lane, Const(step)), l.e.alu_const(Alu::Shl, word, 2));
    let owner = l.e.sub(Lane, word);
    let mut gathers: Vec<Operand> = (0..count as u32)
        .map(|gather| {
            let owner = l.e.add_const(owner, gather);
            let owner_start = l.e.multiply(owner, Const(step));
            let from_first_lane = l.e.add(owner_start, along);
            let from_first_lane = l.e.rotate(from_first_lane, Const(gather));
            let distance = l.e.sub(from_first_lane, own_start);
            let address = l.e.add_offsets(pointer, distance);
            load_for_others(l, access, mask, address, 2 * LANES / count as u32)
        })
        .collect();
    // In lane `l`, word `k` is in gather `l - k`: each lane shifts the gathers by its own number.
    gathers[1..].reverse();
    for shift in (0..count.ilog2()).map(|bit| 1 << bit) {
        let lanes = lanes_where(|lane| lane & shift != 0);
        gathers =
            (0..count).map(|k| l.e.select_lanes(lanes, gathers[(k + count - shift) % count], gathers[k])).collect();
    }
    (0..).zip(gathers).map(|(word, gather)| l.e.lane_to_front(gather, Const(word))).collect()
}
