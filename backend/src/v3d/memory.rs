//! Loads, stores and atomics. All go through the TMU, with an address in each lane and a condition for idle ones.
//!
//! Each slice has a cache that other slices' stores may leave stale until a barrier. Atomics go past it, so a load that
//! must see a store without a barrier is an atomic that changes nothing.

use quadrille_codegen_v3d::mir::V3dOp;
use quadrille_ir::{AtomicOp, Flags, Value};
use quadrille_lanes::Isa;
use quadrille_lanes::abi::{Parameter, ROW_BYTES};
use quadrille_lanes::emit::{FALSE, LANES, Span, TRUE, ZERO};
use quadrille_lanes::memory::Area;
use quadrille_mir::{Alu, Operand, Spread};
use quadrille_qpu_asm::v3d::Version;
use quadrille_qpu_asm::v3d::tmu::{self, Type};

use super::chip::{Access, Lowerer, V3d};
use super::cost;

/// Fewer words that all lanes want are not worth a lookup and a broadcast each.
const LEAST_SPREAD_WORDS: u32 = 8;
/// Code from fewer instructions of IR has arrived before a lookup of it would.
const LEAST_PREFETCHED_INSTS: u32 = 40;
const VECTORS: [Type; 4] = [Type::Word, Type::Vec2, Type::Vec3, Type::Vec4];

/// The most words that one lookup of an aligned access may move.
fn vector_words(l: &Lowerer, access: &Access) -> usize {
    match (access.area, l.plan.chip.version) {
        (Area::Private, _) => 1,
        // Its vectors wrap within 16 bytes.
        (_, Version::V42) => (access.vector_align as usize / 4).max(1),
        (_, Version::V71) => VECTORS.len(),
    }
}

fn narrow(bytes: u32) -> Type {
    if bytes == 1 { Type::U8 } else { Type::U16 }
}

/// The most lines that one lookup touches.
fn lines(access: &Access) -> u32 {
    access.ram_step().map_or(LANES, quadrille_lanes::memory::lines_of)
}

fn is_shared(l: &Lowerer, access: &Access) -> bool {
    match access.area {
        Area::Global => true,
        Area::LocalRam => l.has_teammates(),
        _ => false,
    }
}

/// One batch of one load.
struct Loader<'a> {
    access: &'a Access,
    batch: usize,
    /// The lanes that look up.
    mask: Operand,
    /// Within bounds and aligned in those.
    pointer: Operand,
    is_ordered: bool,
    is_coherent: bool,
    spread: Spread,
}

impl Loader<'_> {
    fn is_table(&self, l: &Lowerer) -> bool {
        self.access.extents.iter().all(|&extent| l.source.table_bytes(extent).is_some())
    }

    fn look_up(&self, l: &mut Lowerer, kind: Type, address: Operand) -> Vec<Operand> {
        let (condition, is_ordered) = (l.e.condition_for(self.mask), self.is_ordered);
        let load = V3dOp::Load { kind, address, condition, is_ordered };
        let words = if is_ordered || kind.elements() > 1 {
            l.e.effect_with(load, &[self.spread; 4][..kind.elements()])
        } else {
            vec![l.e.read(load)]
        };
        let lines = lines(self.access);
        l.e.charge(if self.is_table(l) { cost::of_cached_lines(lines) } else { cost::of_lines(lines, false) });
        words
    }

    /// The word that holds the byte at an offset from the pointer.
    fn word_at(&self, l: &mut Lowerer, offset: u32) -> Operand {
        let byte = l.e.add_const(self.pointer, offset);
        let word = if self.access.align == 4 { byte } else { l.e.alu_const(Alu::And, byte, !3) };
        let address = l.ram_address(self.access.area, self.batch, word, 0, true);
        match (self.is_coherent, self.spread) {
            (false, _) => self.look_up(l, Type::Word, address)[0],
            (true, Spread::Uniform) => update_once(l, self.access, tmu::Access::Or, address, ZERO),
            (true, _) => update(l, self.access, tmu::Access::Or, address, &[ZERO], self.mask),
        }
    }

    /// Consecutive words that all lanes want come through the second uniform stream.
    fn stream(&self, l: &mut Lowerer, words: u32) -> Vec<Operand> {
        l.e.effect(V3dOp::UniformSeek(self.pointer));
        l.e.charge(cost::of_stream((4 * words).div_ceil(ROW_BYTES) + 1));
        (0..words).flat_map(|_| l.e.effect_with(V3dOp::UniformRead, &[Spread::Uniform])).collect()
    }

    /// The same with a word in each lane. A stream that misses its cache holds up the QPU, and a lookup only the thread.
    fn spread_over_lanes(&self, l: &mut Lowerer, words: u32) -> Vec<Operand> {
        let row = |first: u32| {
            let count = (words - first).min(LANES);
            let lane = l.e.alu_const(Alu::Min, Operand::Lane, count - 1);
            let column = l.e.alu_const(Alu::Shl, lane, 2);
            let start = l.e.add_const(self.pointer, 4 * first);
            let address = l.e.add_offsets(start, column);
            let row = l.e.read(V3d::load_constant(address));
            l.e.charge(cost::of_lines(2, false));
            (0..count).map(|lane| l.e.broadcast(row, Operand::Const(lane))).collect::<Vec<_>>()
        };
        (0..words).step_by(LANES as usize).flat_map(row).collect()
    }

    fn bytes(&self, l: &mut Lowerer) -> Vec<Operand> {
        let &Access { bytes, align, area, .. } = self.access;
        let words = bytes.div_ceil(4);
        if self.is_coherent || (align < 4 && bytes > align) {
            return l.bytes_from_words(self.access, self.batch, |l, offsets| {
                offsets.iter().map(|&offset| self.word_at(l, if align == 4 { offset & !3 } else { offset })).collect()
            });
        }
        if bytes <= 2 {
            let address = l.ram_address(area, self.batch, self.pointer, 0, align == 4);
            let loaded = self.look_up(l, narrow(bytes), address)[0];
            return vec![l.e.assume_span(loaded, Span::up_to((1 << (8 * bytes)) - 1))];
        }
        if self.spread == Spread::Uniform && !self.is_ordered && words > 1 {
            let is_long = words >= LEAST_SPREAD_WORDS && !self.is_table(l);
            return if is_long { self.spread_over_lanes(l, words) } else { self.stream(l, words) };
        }
        let together = vector_words(l, self.access);
        let vectors = (0..words).step_by(together).flat_map(|first| {
            let address = l.ram_address(area, self.batch, self.pointer, 4 * first, true);
            self.look_up(l, VECTORS[together.min((words - first) as usize) - 1], address)
        });
        vectors.collect()
    }
}

pub fn load(l: &mut Lowerer, load: Value, access: &Access, batch: usize, mask: Operand) -> Vec<Operand> {
    // Where the lanes agree on the address they must agree on the result, so idle ones load too.
    let is_alike = access.shape.lane_step == Some(0);
    let mut pointer = l.contained(access, batch, if is_alike { mask } else { TRUE });
    let align = access.vector_align;
    if is_alike && !l.is_trusted(access, mask) && access.shape.low_in(batch as u32).modulo(align) != Some(0) {
        pointer = l.e.alu_const(Alu::And, pointer, align.wrapping_neg());
    }
    let is_ordered = !l.is_unordered_load(load);
    let is_volatile = l.function.values[load].flags.contains(Flags::VOLATILE);
    let loader = Loader {
        access,
        batch,
        mask: if is_alike { TRUE } else { mask },
        pointer,
        is_ordered,
        is_coherent: is_ordered
            && is_shared(l, access)
            && (l.plan.orders_by_atomics || is_volatile && matches!(access.area, Area::Global)),
        spread: if access.ram_step() == Some(0) { Spread::Uniform } else { Spread::Varying },
    };
    loader.bytes(l)
}

/// Stores `bytes` from each lane's pointer on. `elements` of `size` bytes hold them, one a word.
fn store_bytes(l: &mut Lowerer, access: &Access, batch: usize, mask: Operand, elements: &[Operand], size: u32) {
    let mut offset = 0;
    while offset < access.bytes {
        let room = access.bytes - offset;
        let width = access.align.min(1 << room.ilog2());
        let count = if width == 4 { vector_words(l, access).min(room as usize / 4) } else { 1 };
        let values = (0..count as u32).map(|index| l.e.piece(elements, size, offset + 4 * index, width)).collect();
        let address = l.ram_address(access.area, batch, access.pointers[batch], offset, width == 4);
        let kind = if width == 4 { VECTORS[count - 1] } else { narrow(width) };
        l.e.effect(V3dOp::Store { kind, address, values, condition: l.e.condition_for(mask) });
        l.e.charge(cost::of_lines(lines(access), true));
        offset += width * count as u32;
    }
}

/// The access of the first batch, grown to take in those of the others, if each batch goes on where the last ends.
fn joined(access: &Access) -> Option<Access> {
    let step = access.shape.lane_step.filter(|_| access.shape.batch_step == Some(access.bytes))?;
    let is_aligned = |&align: &u32| access.shape.low.modulo(align) == Some(0) && step.is_multiple_of(align);
    let vector_align = [16, 8, 4, 2].into_iter().find(is_aligned).unwrap_or(1).max(access.vector_align);
    let bytes = access.bytes * access.pointers.len() as u32;
    let is_apart = (step as i32).unsigned_abs() >= bytes && !matches!(access.area, Area::Private);
    is_apart.then(|| Access { bytes, vector_align, align: vector_align.min(4), ..access.clone() })
}

pub fn store(l: &mut Lowerer, store: Value) {
    let value = l.function.values[store].args[1];
    let ty = l.function.type_of(value);
    let (access, size) = (l.access(store, ty), ty.element().bytes(32).min(4));
    let masks = l.guarded_masks(&access);
    if let Some(joined) = joined(&access).filter(|_| masks.iter().all(|&mask| mask == masks[0] && mask != FALSE)) {
        let elements: Vec<Operand> = (0..l.batches()).flat_map(|batch| l.words(value, batch)).collect();
        return store_bytes(l, &joined, 0, masks[0], &elements, size);
    }
    for (batch, mask) in masks.into_iter().enumerate().filter(|&(_, mask)| mask != FALSE) {
        store_bytes(l, &access, batch, mask, &l.words(value, batch), size);
    }
}

fn update(
    l: &mut Lowerer,
    access: &Access,
    kind: tmu::Access,
    address: Operand,
    operands: &[Operand],
    mask: Operand,
) -> Operand {
    let atomic = V3dOp::Atomic { access: kind, address, operands: operands.into(), condition: l.e.condition_for(mask) };
    let found = l.e.effect_with(atomic, &[Spread::Varying])[0];
    l.e.charge(cost::of_lines(lines(access), true));
    found
}

/// The first lane updates the word that all point to.
fn update_once(l: &mut Lowerer, access: &Access, kind: tmu::Access, address: Operand, operand: Operand) -> Operand {
    let is_first = l.e.equal(Operand::Lane, ZERO);
    let found = update(l, access, kind, address, &[operand], is_first);
    l.e.broadcast(found, ZERO)
}

pub fn atomic(l: &mut Lowerer, value: Value, op: AtomicOp) -> Vec<Operand> {
    let kind = match op {
        AtomicOp::Add => tmu::Access::Add,
        AtomicOp::And => tmu::Access::And,
        AtomicOp::Or => tmu::Access::Or,
        AtomicOp::Xor => tmu::Access::Xor,
        AtomicOp::SMin => tmu::Access::Min,
        AtomicOp::SMax => tmu::Access::Max,
        AtomicOp::UMin => tmu::Access::UMin,
        AtomicOp::UMax => tmu::Access::UMax,
        AtomicOp::Exchange => tmu::Access::Exchange,
        AtomicOp::CompareExchange => tmu::Access::CompareExchange,
    };
    let atomic = l.guarded_atomic(value, op);
    let access = &atomic.access;
    let address = |l: &mut Lowerer, batch: usize| l.ram_address(access.area, batch, access.pointers[batch], 0, true);
    let combined = l.combined(&atomic, |l, batch, anyone, total| {
        let address = address(l, batch);
        if l.e.is_inhabited(anyone) {
            return update_once(l, access, kind, address, total);
        }
        let fork = l.e.begin_if(anyone, quadrille_lanes::emit::Quantifier::Any);
        let found = update_once(l, access, kind, address, total);
        l.e.end_if_or(fork, vec![found], &[ZERO])[0]
    });
    combined.unwrap_or_else(|| {
        let each = |(batch, &mask): (usize, &Operand)| {
            let address = address(l, batch);
            if mask == FALSE { ZERO } else { update(l, access, kind, address, &atomic.operands[batch], mask) }
        };
        atomic.masks.iter().enumerate().map(each).collect()
    })
}

/// Brings the code and its uniforms into the L2, which Linux empties before each job. The QPUs would wait for one line
/// after another, and the lanes of all threads can ask for one each.
pub fn prefetch_code(l: &mut Lowerer, thread: Operand) {
    let mut insts = 0;
    l.source.for_each_inst(|_, _, _| insts += 1);
    if insts < LEAST_PREFETCHED_INSTS {
        return;
    }
    let [first, last] = [Parameter::FirstCodeWord, Parameter::LastCodeWord].map(|word| l.program.parameter(word));
    let first_line = l.e.multiply(thread, Operand::Const(LANES));
    let line = l.e.add(first_line, Operand::Lane);
    let offset = l.e.multiply(line, Operand::Const(ROW_BYTES));
    let wanted = l.e.add(first, offset);
    let address = l.e.alu(Alu::UMin, wanted, last);
    l.e.effect_with(V3dOp::Load { kind: Type::Word, address, condition: None, is_ordered: true }, &[Spread::Varying]);
    l.e.charge(cost::of_lines(LANES, false));
}
