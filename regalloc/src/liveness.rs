//! Where values or spill slots are live, as sets at block boundaries and as spans of positions.
//!
//! Instruction `i`, counted through the function, has two positions: `2i` while it reads and `2i + 1` while it runs.
//! Its results are live from `2i + 2`. So only values that survive an instruction cover its odd position.

use std::collections::BinaryHeap;
use std::ops::Range;

use cranelift_entity::EntityRef;
use smallvec::SmallVec;

use crate::bits::members;
use crate::lir::{Block, Chip, Function, Inst};

pub type Span = Range<u32>;
/// Sorted and disjoint.
pub type Spans = SmallVec<[Span; 2]>;

/// What liveness is computed for.
pub trait Variables {
    fn at_entry<C: Chip>(block: &Block<C>) -> impl Iterator<Item = usize>;
    fn read<C: Chip>(inst: &Inst<C>) -> impl Iterator<Item = usize>;
    fn written<C: Chip>(inst: &Inst<C>) -> impl Iterator<Item = usize>;
}

pub struct Values;

impl Variables for Values {
    fn at_entry<C: Chip>(block: &Block<C>) -> impl Iterator<Item = usize> {
        block.params.iter().map(|param| param.index())
    }

    fn read<C: Chip>(inst: &Inst<C>) -> impl Iterator<Item = usize> {
        inst.uses().map(|reg| reg.index())
    }

    fn written<C: Chip>(inst: &Inst<C>) -> impl Iterator<Item = usize> {
        inst.defs.iter().map(|reg| reg.index())
    }
}

/// For each block, in rising order and without its parameters. It lasts while passes work only within blocks.
pub struct LiveIn {
    variables: Vec<u32>,
    starts: Vec<u32>,
}

impl std::ops::Index<usize> for LiveIn {
    type Output = [u32];

    #[inline]
    fn index(&self, block: usize) -> &[u32] {
        &self.variables[self.starts[block] as usize..self.starts[block + 1] as usize]
    }
}

pub fn live_values<C: Chip>(function: &Function<C>) -> LiveIn {
    live_in::<Values, C>(function, function.regs.len())
}

/// The first position of each block, and then the end of the last.
pub fn starts<C: Chip>(function: &Function<C>) -> Vec<u32> {
    let ends = function.blocks.iter().scan(0, |end, block| {
        *end += 2 * block.insts.len() as u32;
        Some(*end)
    });
    std::iter::once(0).chain(ends).collect()
}

/// What [`Liveness::pressure`] gives for values, without the work of finding their spans.
pub fn pressure<C: Chip>(function: &Function<C>, live_in: &LiveIn) -> Vec<u32> {
    let starts = starts(function);
    let mut pressure = vec![0; starts[function.blocks.len()] as usize + 1];
    // The block in which each value is live, at the place that the walk has reached.
    let mut live_at = vec![usize::MAX; function.regs.len()];
    for (b, block) in function.blocks.iter().enumerate() {
        let mut set = |value: usize, to: usize| u32::from(std::mem::replace(&mut live_at[value], to) == b);
        let leaving = block.succs.iter().flat_map(|&succ| &live_in[succ]);
        let mut live: u32 = leaving.map(|&value| 1 - set(value as usize, b)).sum();
        for (i, inst) in block.insts.iter().enumerate().rev() {
            let at = starts[b] as usize + 2 * i;
            let needed: u32 = inst.defs.iter().map(|def| set(def.index(), usize::MAX)).sum();
            // A result that nothing reads has a register for a moment.
            pressure[at + 2] += inst.defs.len() as u32 - needed;
            live -= needed;
            pressure[at + 1] += live;
            for value in inst.uses() {
                live += 1 - set(value.index(), b);
            }
            pressure[at] += live;
        }
        pressure[starts[b] as usize] += block.params.iter().map(|param| 1 - set(param.index(), b)).sum::<u32>();
    }
    pressure
}

pub struct Liveness {
    pub live_in: LiveIn,
    pub spans: Vec<Spans>,
    /// The first position of each block, and then the end of the last.
    pub starts: Vec<u32>,
}

impl Liveness {
    pub fn of_values<C: Chip>(function: &Function<C>) -> Liveness {
        Liveness::new::<Values, C>(function, function.regs.len())
    }

    pub fn new<V: Variables, C: Chip>(function: &Function<C>, count: usize) -> Liveness {
        Liveness::from_live_in::<V, C>(function, live_in::<V, C>(function, count), count)
    }

    pub fn from_live_in<V: Variables, C: Chip>(function: &Function<C>, live_in: LiveIn, count: usize) -> Liveness {
        let spans = std::iter::repeat_with(Spans::new).take(count).collect();
        let mut liveness = Liveness { live_in, spans, starts: starts(function) };
        let mut ends = vec![0; count];
        for (b, block) in function.blocks.iter().enumerate().rev() {
            liveness.add_spans::<V, C>(b, block, &mut ends);
        }
        liveness.spans.iter_mut().for_each(|spans| spans.reverse());
        liveness
    }

    /// Walks a block backwards. `ends` holds the end of each open span, or 0.
    fn add_spans<V: Variables, C: Chip>(&mut self, b: usize, block: &Block<C>, ends: &mut [u32]) {
        let start = self.starts[b];
        for &variable in block.succs.iter().flat_map(|&succ| &self.live_in[succ]) {
            ends[variable as usize] = self.starts[b + 1];
        }
        let mut close = |variable: usize, from: u32, ends: &mut [u32]| {
            let end = std::mem::take(&mut ends[variable]).max(from + 1);
            match self.spans[variable].last_mut() {
                Some(next) if next.start <= end => next.start = from,
                _ => self.spans[variable].push(from..end),
            }
        };
        for (i, inst) in block.insts.iter().enumerate().rev() {
            let at = start + 2 * i as u32;
            V::written(inst).for_each(|variable| close(variable, at + 2, ends));
            V::read(inst).for_each(|variable| ends[variable] = ends[variable].max(at + 1));
        }
        V::at_entry(block).for_each(|variable| close(variable, start, ends));
        self.live_in[b].iter().for_each(|&variable| close(variable as usize, start, ends));
    }

    pub fn positions(&self) -> usize {
        self.starts[self.starts.len() - 1] as usize
    }

    /// How many variables are live at each position.
    pub fn pressure(&self) -> Vec<u32> {
        count_covering(self.spans.iter().flatten(), self.positions())
    }
}

/// How many of the spans cover each position, up to and with `end`.
pub fn count_covering<'a>(spans: impl IntoIterator<Item = &'a Span>, end: usize) -> Vec<u32> {
    let mut counts = vec![0u32; end + 1];
    for span in spans {
        counts[span.start as usize] = counts[span.start as usize].wrapping_add(1);
        counts[span.end as usize] = counts[span.end as usize].wrapping_sub(1);
    }
    for i in 1..counts.len() {
        counts[i] = counts[i].wrapping_add(counts[i - 1]);
    }
    counts
}

/// Follows each variable upwards from its exposed reads, so the work is the size of the answer.
fn live_in<V: Variables, C: Chip>(function: &Function<C>, count: usize) -> LiveIn {
    const NONE: u32 = u32::MAX;
    /// The last block so far that read a variable before writing it, and the first and the last that wrote it.
    #[derive(Clone, Copy)]
    struct Seen {
        read_in: u32,
        first_writer: u32,
        written_in: u32,
    }
    let mut seen = vec![Seen { read_in: NONE, first_writer: NONE, written_in: NONE }; count];
    let (mut reads, mut other_writers) = (Vec::<(u32, u32)>::with_capacity(count / 2), Vec::<(u32, u32)>::new());
    for (b, block) in (0u32..).zip(&function.blocks) {
        let mut write = |variable: usize, seen: &mut Seen| match std::mem::replace(&mut seen.written_in, b) {
            NONE => seen.first_writer = b,
            _ => other_writers.push((variable as u32, b)),
        };
        V::at_entry(block).for_each(|variable| write(variable, &mut seen[variable]));
        for inst in &block.insts {
            for variable in V::read(inst) {
                if seen[variable].written_in != b && std::mem::replace(&mut seen[variable].read_in, b) != b {
                    reads.push((variable as u32, b));
                }
            }
            V::written(inst).for_each(|variable| write(variable, &mut seen[variable]));
        }
    }
    // Most variables stay in one block. From here on the others go by their place among themselves.
    let mut exposed: Vec<u32> = Vec::with_capacity(reads.len());
    for (variable, seen) in (0..).zip(&mut seen).filter(|(_, seen)| seen.read_in != NONE) {
        seen.read_in = exposed.len() as u32;
        exposed.push(variable);
    }
    for accesses in [&mut reads, &mut other_writers] {
        accesses.iter_mut().for_each(|access| access.0 = seen[access.0 as usize].read_in);
        accesses.sort_unstable_by_key(|access| access.0 / u64::BITS);
    }

    // A batch of variables is marked in one word a block: in a large function each visit to a list misses the cache.
    let (mut marks, mut written) = (vec![0u64; function.blocks.len()], vec![0u64; function.blocks.len()]);
    let (mut work, mut marked) = (BinaryHeap::with_capacity(16), Vec::with_capacity(marks.len()));
    let (mut found, mut starts) = (Vec::with_capacity(marks.len()), vec![0; marks.len() + 2]);
    let (mut other_writers, batches) = (&other_writers[..], reads.chunk_by(|a, b| a.0 / u64::BITS == b.0 / u64::BITS));
    for (number, (variables, batch)) in (0..).zip(exposed.chunks(u64::BITS as usize).zip(batches)) {
        let again;
        (again, other_writers) = other_writers.split_at(other_writers.partition_point(|it| it.0 / u64::BITS == number));
        let writers = (0..).zip(variables).map(|(place, &variable)| (place, seen[variable as usize].first_writer));
        let writers = writers.chain(again.iter().copied()).filter(|&(_, b)| b != NONE);
        let bit = |place: u32| 1u64 << (place % u64::BITS);
        writers.clone().for_each(|(place, b)| written[b as usize] |= bit(place));
        // The latest block goes first, so that most variables pass through a block together.
        let mut mark = |b: usize, bits: u64, marks: &mut [u64], work: &mut BinaryHeap<usize>| {
            if bits & !marks[b] != 0 {
                marked.extend((marks[b] == 0).then_some(b));
                marks[b] |= bits;
                work.push(b);
            }
        };
        for same in batch.chunk_by(|a, b| a.1 == b.1) {
            mark(same[0].1 as usize, same.iter().fold(0, |all, read| all | bit(read.0)), &mut marks, &mut work);
        }
        while let Some(b) = work.pop() {
            for &pred in &function.blocks[b].preds {
                mark(pred, marks[b] & !written[pred], &mut marks, &mut work);
            }
        }
        writers.for_each(|(_, b)| written[b as usize] = 0);
        for b in marked.drain(..) {
            starts[b + 2] += marks[b].count_ones();
            found.push((b, variables, std::mem::take(&mut marks[b])));
        }
    }
    (1..starts.len()).for_each(|b| starts[b] += starts[b - 1]);
    let mut all = vec![0; starts[starts.len() - 1] as usize];
    for (b, variables, bits) in found {
        let places = all[starts[b + 1] as usize..].iter_mut();
        members(bits).zip(places).for_each(|(bit, place)| *place = variables[bit as usize]);
        starts[b + 1] += bits.count_ones();
    }
    LiveIn { variables: all, starts }
}

/// The items, sorted by `position`, that lie within `spans`.
pub fn within<'a, T>(items: &'a [T], spans: &'a [Span], position: fn(&T) -> u32) -> impl Iterator<Item = &'a T> {
    spans.iter().flat_map(move |span| {
        let first = items.partition_point(|item| position(item) < span.start);
        items[first..].iter().take_while(move |item| position(item) < span.end)
    })
}

#[inline]
pub fn covers(spans: &[Span], position: u32) -> bool {
    spans.get(spans.partition_point(|span| span.end <= position)).is_some_and(|span| span.start <= position)
}

pub fn overlap(a: &[Span], b: &[Span]) -> bool {
    let (few, many) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    few.iter().any(|span| {
        many.get(many.partition_point(|other| other.end <= span.start)).is_some_and(|other| other.start < span.end)
    })
}

/// Adds spans that do not overlap those in `into`.
pub fn merge(into: &mut Spans, spans: &[Span]) {
    for span in spans {
        let at = into.partition_point(|other| other.start < span.start);
        match at.checked_sub(1).filter(|&before| into[before].end == span.start) {
            Some(before) => into[before].end = span.end,
            None => into.insert(at, span.clone()),
        }
    }
}

pub fn slice<'a, T>(by_position: &'a [T], span: &Span) -> &'a [T] {
    &by_position[span.start as usize..span.end as usize]
}

pub fn slice_mut<'a, T>(by_position: &'a mut [T], span: &Span) -> &'a mut [T] {
    &mut by_position[span.start as usize..span.end as usize]
}
