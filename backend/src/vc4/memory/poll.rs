//! Counts into memory that is too large for the VPM, without holding the mutex for each lane.
//!
//! A QPU writes its votes to a log of its own. When that is full, or the counts may be needed, it goes through the log
//! once for each *span* of the memory. It counts that span's votes in registers, as a `tally` does, and adds the counts
//! to whole rows under the mutex. Until then nobody may look at the memory, or write it without the mutex.

use std::rc::Rc;

use quadrille_codegen_vc4::mir::{Alu, Operand, Spread};
use quadrille_ir::analysis::{Base, Object};
use quadrille_ir::structured::{Region, Statement};
use quadrille_ir::{ArgFact, AtomicOp, FuncId, Op, Space, Value};
use quadrille_lanes::Chip;
use quadrille_lanes::abi::{ContextWord, POINTER_ORIGIN, Parameter, ROW_BYTES};
use quadrille_lanes::emit::{FALSE, LANES, Quantifier, ZERO};
use quadrille_lanes::memory::Area;
use quadrille_qpu_asm::setup::Width;
use rustc_hash::FxHashSet;

use super::atomic::Update;
use super::dma::{self, Block, Run};
use super::rows::{self, Packing};
use super::{Routine, tally};
use crate::vc4::chip::{Emitter, Lowerer, STAGING_ROW};
use crate::vc4::plan::Plan;
use Operand::Const;

/// A log is counted when it has grown to this.
const LOG_BYTES: u32 = 512 * ROW_BYTES;
/// Room for the batches of one more vote, and for a fetch past them.
const LOG_MARGIN: u32 = 20 * ROW_BYTES;
/// The memory that one register counts for.
const WORD_BYTES: u32 = tally::ROWS_A_WORD * ROW_BYTES;
const MAX_SPAN_WORDS: u32 = 16;
/// With more spans, counting takes as long as the lanes do one by one.
const MAX_BYTES: u32 = 8 * MAX_SPAN_WORDS * WORD_BYTES;
/// One batch takes as long, lane by lane, as adding this many registers of counts.
const WORDS_A_BATCH: u32 = 6;
/// The offset that an idle lane logs.
const NO_VOTE: u32 = 1 << 30;

#[derive(Clone, Copy, PartialEq)]
enum Target {
    Local,
    Arg(u32),
}

/// The votes of a kernel that are logged. They all add the same amount.
pub struct Poll {
    target: Target,
    bytes: u32,
    amount: u32,
    votes: FxHashSet<Value>,
    /// Those ahead of which the log must be counted.
    barriers: FxHashSet<Value>,
}

/// What has been done to local memory since the last barrier.
type Phase = u8;
const VOTED: Phase = 1;
const ACCESSED: Phase = 2;

impl Poll {
    fn of(l: &Lowerer) -> Option<Self> {
        if !l.plan.has_tallies || l.id != l.source.kernel || l.source.waits.has_any || l.tiling.lanes != LANES {
            return None;
        }
        let mut votes = Vec::new();
        l.source.for_each_inst(|id, value, inst| {
            if id == l.id && tally::is_vote(l.source, id, value) && l.shape(inst.args[0]).lane_step != Some(0) {
                votes.extend(target_of(l, value).map(|target| (value, target, l.function.as_constant(inst.args[1]))));
            }
        });
        let &(_, (target, bytes), amount) = votes.first()?;
        let votes = votes.iter().filter(|vote| (vote.1.0, vote.2) == (target, amount)).map(|vote| vote.0).collect();
        let mut poll = Self { target, bytes, amount: amount? as u32, votes, barriers: FxHashSet::default() };
        let mut is_seen = false;
        l.source.for_each_inst(|id, value, _| {
            is_seen |= (id != l.id || target != Target::Local) && poll.is_seen_by(l, id, value);
        });
        (!is_seen && (target != Target::Local || poll.phases(l, &l.body.tree, 0)? & VOTED == 0)).then_some(poll)
    }

    /// Whether an instruction may touch the memory in another way than by a vote.
    fn is_seen_by(&self, l: &Lowerer, id: FuncId, value: Value) -> bool {
        let op = l.source.module.functions[id].values[value].op;
        matches!(op, Op::Load { .. } | Op::Store { .. } | Op::Atomic(_))
            && !tally::is_vote(l.source, id, value)
            && match (self.target, l.source.space_of(id, value), &l.source.accesses.get(id, value).base) {
                (Target::Local, space, _) => space == Some(Space::Local),
                (_, Some(Space::Local | Space::Private), _) => false,
                (_, _, Base::Unknown) => true,
                (Target::Arg(arg), _, Base::Objects(objects)) => objects.contains(&Object::Param(arg as _)),
            }
    }

    fn effect(&self, l: &Lowerer, value: Value) -> Phase {
        if self.votes.contains(&value) { VOTED } else { ACCESSED * Phase::from(self.is_seen_by(l, l.id, value)) }
    }

    /// Finds the barriers that follow votes, and returns the phase at the region's end. `None` if some phase has votes
    /// and other accesses.
    fn phases(&mut self, l: &Lowerer, region: &Region, mut phase: Phase) -> Option<Phase> {
        let is_barrier = |statement: &Statement| matches!(statement, Statement::Inst(value) if matches!(l.function.values[*value].op, Op::Barrier(_)));
        for statement in &region.statements {
            phase = match statement {
                Statement::Inst(value) if is_barrier(statement) => {
                    self.barriers.extend((phase & VOTED != 0).then_some(*value));
                    0
                }
                Statement::Inst(value) => phase | self.effect(l, *value),
                Statement::If { then, otherwise, .. } => {
                    self.phases(l, then, phase)? | self.phases(l, otherwise, phase)?
                }
                Statement::Loop { body, .. } => {
                    // A round also follows the end of the last one.
                    let after_last = body.statements.rsplit(is_barrier).next().unwrap_or_default();
                    let mut note = |statement: &Statement| {
                        if let Statement::Inst(value) = statement {
                            phase |= self.effect(l, *value);
                        }
                    };
                    for statement in after_last {
                        match statement {
                            Statement::Inst(_) => note(statement),
                            Statement::If { then, otherwise, .. } => {
                                [then, otherwise].iter().for_each(|arm| arm.walk(&mut note))
                            }
                            Statement::Loop { body, .. } => body.walk(&mut note),
                        }
                    }
                    self.phases(l, body, phase)?
                }
            };
            (phase != VOTED | ACCESSED).then_some(())?;
        }
        Some(phase)
    }

    fn origin(&self, l: &mut Lowerer) -> Operand {
        match self.target {
            Target::Local => Const(POINTER_ORIGIN),
            Target::Arg(arg) => l.program.parameter(Parameter::ArgPointer(arg)),
        }
    }

    fn address(&self, l: &mut Lowerer, offset: Operand) -> Operand {
        let (origin, area) = (self.origin(l), if self.target == Target::Local { Area::LocalRam } else { Area::Global });
        let pointer = l.e.add(origin, offset);
        l.ram_address(area, 0, pointer, 0, true)
    }

    fn words(&self) -> u32 {
        self.bytes.div_ceil(WORD_BYTES)
    }
}

/// The memory that a vote goes to, and its size, if that is in RAM and can be counted.
fn target_of(l: &Lowerer, vote: Value) -> Option<(Target, u32)> {
    let (target, bytes) = match (l.space_of(vote)?, l.source.accesses.get(l.id, vote).base.single()) {
        (Space::Local, _) if !l.plan.has_local_window() => (Target::Local, l.source.local_bytes()?),
        // Counting may yield, and after its last group a runner has nobody to yield with.
        (Space::Global, Some(Object::Param(arg))) if !Plan::is_resident(l, vote) && !l.has_teammates() => {
            let ArgFact::Memory { bytes, distinct: true } = *l.source.facts.arg(arg) else { return None };
            (Target::Arg(arg as u32), bytes?.try_into().ok()?)
        }
        _ => return None,
    };
    (bytes % 4 == 0 && (WORD_BYTES..=MAX_BYTES).contains(&bytes)).then_some((target, bytes))
}

fn poll_of(l: &mut Lowerer) -> Option<Rc<Poll>> {
    l.own.poll.get_or_init(|| Poll::of(l).map(Rc::new)).clone()
}

/// The log follows the runner's private memory.
fn log_at(l: &mut Lowerer, offset: Operand) -> Operand {
    l.program.findings.scratch_bytes = LOG_BYTES + LOG_MARGIN;
    let private = l.context_word(ContextWord::PrivateBase);
    let past = (l.source.private_bytes * l.tiling.batches + POINTER_ORIGIN).wrapping_mul(LANES);
    let first = l.e.add_const(private, past);
    l.e.add(first, offset)
}

/// Returns whether the atomic is one of the poll's, and has been logged. `votes` has each batch's pointer and mask.
pub(super) fn log(l: &mut Lowerer, atomic: Value, votes: &[(Operand, Operand)]) -> bool {
    let Some(poll) = poll_of(l).filter(|poll| poll.votes.contains(&atomic)) else { return false };
    let (origin, staging) = (poll.origin(l), l.context_word(STAGING_ROW));
    let votes: Vec<_> = votes.iter().filter(|vote| vote.1 != FALSE).collect();
    for votes in votes.chunks(l.plan.staging_rows as usize) {
        let anyone = l.e.any_of(&Vec::from_iter(votes.iter().map(|vote| vote.1)));
        let fork = l.e.begin_if(anyone, Quantifier::Any);
        let offset = |&&(pointer, mask): &&(Operand, Operand)| {
            let offset = l.e.sub(pointer, origin);
            l.e.select(mask, offset, Const(NO_VOTE))
        };
        let run = Run { values: votes.iter().map(offset).collect(), width: Width::Word, bytes: ROW_BYTES };
        let end = log_at(l, l.e.clock.own);
        dma::store(&mut l.e, staging, &Block::rows(end, run, Packing::WORDS, ROW_BYTES));
        l.e.clock.own = l.e.add_const(l.e.clock.own, votes.len() as u32 * ROW_BYTES);
        l.e.end_if(fork, &[]);
    }
    let is_full = l.e.less(Const(LOG_BYTES - 1), l.e.clock.own, true);
    let fork = l.e.begin_rare(is_full);
    count_log(l, &poll);
    l.e.end_if(fork, &[]);
    true
}

/// Empties the log if it must be empty at a barrier, or without one at the end of the launch.
pub fn close_poll(l: &mut Lowerer, barrier: Option<Value>) {
    let is_due = |poll: &Rc<Poll>| barrier.map_or(poll.target != Target::Local, |it| poll.barriers.contains(&it));
    let Some(poll) = poll_of(l).filter(is_due) else { return };
    let is_long = l.e.less(Const(poll.words() / WORDS_A_BATCH * ROW_BYTES), l.e.clock.own, true);
    let mut fork = l.e.begin_if(is_long, Quantifier::Any);
    count_log(l, &poll);
    l.e.begin_else(&mut fork, Vec::new(), true);
    replay_log(l, &poll);
    l.e.end_if(fork, &[]);
}

/// Makes the votes one by one.
fn replay_log(l: &mut Lowerer, poll: &Poll) {
    let (end, staging) = (std::mem::replace(&mut l.e.clock.own, ZERO), l.context_word(STAGING_ROW));
    let has_votes = l.e.less(ZERO, end, true);
    let fork = l.e.begin_if(has_votes, Quantifier::Any);
    let open = l.e.begin_loop(vec![(ZERO, Spread::Uniform)]);
    let entry = log_at(l, open.params[0]);
    let offsets = dma::fetch(&mut l.e, staging, entry, 1, LANES)[0];
    let (addresses, mask) = (poll.address(l, offsets), l.e.less(offsets, Const(NO_VOTE), true));
    l.call_routine(Routine::Update(Update::Atomic(AtomicOp::Add)), &[staging, addresses, mask, Const(poll.amount)]);
    let next = l.e.add_const(open.params[0], ROW_BYTES);
    let again = l.e.less(next, end, true);
    l.end_own_round(open, again, &[next]);
    l.e.end_if(fork, &[]);
}

/// The log must not be empty.
fn count_log(l: &mut Lowerer, poll: &Poll) {
    let end = std::mem::replace(&mut l.e.clock.own, ZERO);
    let words = poll.words().div_ceil(poll.words().div_ceil(MAX_SPAN_WORDS));
    let open = l.e.begin_loop(vec![(ZERO, Spread::Uniform); 2]);
    let (span, at) = (open.params[0], open.params[1]);
    let (counts, at) = count_span(l, poll, span, words, [at, end]);
    add_counts(l, poll, span, counts);
    let (goes_on, next_span) = (l.e.less(at, end, true), l.e.add_const(span, words * WORD_BYTES));
    let next = [l.e.select(goes_on, span, next_span), l.e.select(goes_on, at, ZERO)];
    let again = l.e.less(next[0], Const(poll.words() * WORD_BYTES), true);
    l.end_own_round(open, again, &next);
}

/// Counts the votes for the span at an offset, in a part of the log. Also returns where it stopped, which is early if
/// a byte might overflow.
fn count_span(
    l: &mut Lowerer,
    poll: &Poll,
    span: Operand,
    words: u32,
    [at, end]: [Operand; 2],
) -> (Vec<Operand>, Operand) {
    let (staging, fetched) = (l.context_word(STAGING_ROW), l.plan.staging_rows);
    let with_counts = |first: Operand, counts: &[Operand]| {
        Vec::from_iter([(first, Spread::Uniform)].into_iter().chain(counts.iter().map(|&word| (word, Spread::Varying))))
    };
    let open = l.e.begin_loop(with_counts(at, &vec![ZERO; words as usize]));
    let (entry, e) = (log_at(l, open.params[0]), &mut l.e);
    dma::stage(e, staging, entry, fetched, LANES);

    // A yield would lose the staged rows, so this loop has none.
    let (left, row_shift) = (e.sub(end, open.params[0]), ROW_BYTES.ilog2());
    let left = e.alu_const(Alu::Shr, left, row_shift);
    let staged = e.alu_const(Alu::Min, left, fetched);
    let (each, last_row) = (e.begin_loop(with_counts(staging, &open.params[1..])), e.add(staging, staged));
    let offsets = rows::read(e, each.params[0], 1, Spread::Varying)[0];
    let counts = count_batch(e, poll, offsets, span, &each.params[1..]);
    let row = e.add_const(each.params[0], 1);
    let again = e.less(row, last_row, true);
    e.repeat_if(&each, again, &[&[row], &counts[..]].concat());
    e.end_loop(each, fetched.into());

    let most = counts.iter().fold(ZERO, |most, &word| e.alu(Alu::V8Max, most, word));
    let most = e.reduce(most, |e, a, b| e.alu(Alu::Or, a, b));
    let (high_bits, next) =
        (e.alu_const(Alu::And, most, 0x8080_8080), e.add_const(open.params[0], fetched * ROW_BYTES));
    let parts = [e.equal(high_bits, ZERO), e.less(next, end, true)];
    let again = e.all_of(&parts);
    l.end_own_round(open, again, &[&[next], &counts[..]].concat());
    (counts, next)
}

fn count_batch(e: &mut Emitter, poll: &Poll, offsets: Operand, span: Operand, counts: &[Operand]) -> Vec<Operand> {
    // The last register counts for the last rows, which may overlap those before.
    let is_in_last = e.at_most(Const((poll.words() - 1) * WORD_BYTES), offsets, true);
    let moved = e.add_const(offsets, poll.words() * WORD_BYTES - poll.bytes);
    let offsets = e.select(is_in_last, moved, offsets);
    let within = e.sub(offsets, span);
    let is_inside = e.less(within, Const(counts.len() as u32 * WORD_BYTES), false);
    let fork = e.begin_if(is_inside, Quantifier::Any);
    let sums = tally::count(e, within, counts);
    e.end_if_or(fork, sums, counts)
}

fn add_counts(l: &mut Lowerer, poll: &Poll, span: Operand, counts: Vec<Operand>) {
    let (staging, together, words) = (l.context_word(STAGING_ROW), l.plan.staging_rows, counts.len() as u32);
    let counts = counts.into_iter().map(|word| (word, Spread::Varying));
    let open = l.e.begin_loop([(ZERO, Spread::Uniform)].into_iter().chain(counts).collect());
    let (done, word) = (open.params[0], open.params[1]);
    let offset = l.e.add(span, done);
    let offset = l.e.alu_const(Alu::Min, offset, poll.bytes - WORD_BYTES);
    let (first, has_votes) = (poll.address(l, offset), l.e.not_equal(word, ZERO));
    l.e.if_any(has_votes, |e| {
        for row in (0..tally::ROWS_A_WORD).step_by(together as usize) {
            let address = e.add_const(first, row * ROW_BYTES);
            let add = |e: &mut Emitter, old| tally::plus_counts(e, old, word, row as u8, poll.amount);
            dma::update_rows(e, staging, address, together, add);
        }
    });
    let done = l.e.add_const(done, WORD_BYTES);
    let again = l.e.less(done, Const(words * WORD_BYTES), true);
    let next = [&[done], &open.params[2..], &[ZERO]].concat();
    l.end_own_round(open, again, &next);
}
