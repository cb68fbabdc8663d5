//! Chooses which work-items are neighbours by the memory that they touch, whatever the launch's dimensions say.
//!
//! Each global id is cut into at most two digits: where the local size cuts it, or where the kernel divides it. The
//! digits are then dealt to new dimensions. Dimension 0 fills the lanes, and along dimension 1 lie the work-items that
//! share the most loads. Any order gives the same results, since these work-items never cooperate.

use cranelift_entity::EntitySet;

use super::strides::{Digit, Stream, measure};
use super::{LANES, LINE_BYTES, at_entry, digit_of, plain_sizes, query};
use crate::analysis::{Cfg, Decomposer, Flow, Homes, Linear, Term, instructions};
use crate::opt::Context;
use crate::opt::edit::{Emit, rewrite};
use crate::opt::memory::build_address;
use crate::{BinaryOp, Builder, Function, Module, Op, Query, Value};

/// Costs, in instructions. A store counts for as long as it keeps every other processor from storing.
const GATHER: f64 = 8.0;
const LOADED_LINE: f64 = 8.0;
const STORED_LINE: f64 = 70.0;
const SPACED_STORE: f64 = 500.0;
const STORED_RUN: f64 = 160.0;
/// Taking an id apart in every lane.
const UNEVEN_LANES: f64 = 16.0;
/// The launch's own order stays unless another costs at most this share of it.
const WORTHWHILE: f64 = 0.75;
/// A row of this many work-items wastes few lanes.
const LONG_ROW: u64 = 128;
/// A column of this many keeps the chip busy.
const LONG_COLUMN: u64 = 24;

/// Indices of digits, the fastest first.
type Chain = Vec<usize>;

struct Survey {
    digits: Vec<Digit>,
    streams: Vec<Stream>,
    work: f64,
}

/// Returns whether it chose another order than the launch's.
pub fn reorder(module: &mut Module, context: &mut Context) -> bool {
    let Some((global, local)) = plain_sizes(&context.facts) else { return false };
    let (bits, function) = (module.pointer_bits, &mut module.functions[context.kernel]);
    let cuts = [0, 1, 2].map(|dimension| cut_of(function, dimension, global[dimension], local[dimension]));
    let halves = |dimension: usize| {
        let cut = cuts[dimension];
        [(1, cut), (cut, global[dimension] / cut)].map(|(unit, size)| Digit { dimension, unit, size })
    };
    let digits: Vec<Digit> = (0..3).flat_map(halves).filter(|digit| digit.size > 1).collect();
    if digits.len() < 2 {
        return false;
    }
    let (streams, work) = measure(function, &digits, local, bits);
    let survey = Survey { digits, streams, work };
    let Some(order) = survey.best_order().or_else(|| survey.joined_rows().filter(|_| ids_only_address(function)))
    else {
        return false;
    };
    Renumbering { survey: &survey, order: &order, cuts, local, bits }.apply(function);
    context.facts.global_size = order.each_ref().map(|chain| Some(survey.size(chain)));
    (context.facts.local_size, context.facts.dimensions) = ([Some(1); 3], Some(3));
    true
}

/// Whether the ids go only into addresses, and those are sums of multiples of them.
fn ids_only_address(function: &Function) -> bool {
    let (cfg, mut sums) = (Cfg::new(function), EntitySet::new());
    for (value, inst) in instructions(function, &cfg) {
        let is_sum = |index: usize| inst.args.get(index).is_some_and(|&arg| sums.contains(arg));
        match inst.op {
            Op::Query(Query::GlobalId, _) => _ = sums.insert(value),
            Op::Query(..) => return false,
            _ if !(0..inst.args.len()).any(is_sum) => {}
            Op::Load { .. } | Op::Store { .. } if !is_sum(1) => {}
            Op::PtrAdd | Op::Binary(BinaryOp::Add | BinaryOp::Sub) => _ = sums.insert(value),
            Op::Binary(BinaryOp::Mul | BinaryOp::Shl) if function.as_constant(inst.args[1]).is_some() => {
                _ = sums.insert(value)
            }
            _ => return false,
        }
    }
    cfg.order().iter().flat_map(|&block| function.blocks[block].terminator.operands()).all(|it| !sums.contains(it))
}

/// For an instruction that divides a global id by a constant: the dimension, the divisor, and whether it gives the
/// quotient.
fn division(function: &Function, value: Value) -> Option<(usize, u64, bool)> {
    let inst = &function.values[value];
    let (Op::Binary(op), &[id, constant]) = (inst.op, &inst.args[..]) else { return None };
    let (Op::Query(Query::GlobalId, dimension), constant) = (function.values[id].op, function.as_constant(constant)?)
    else {
        return None;
    };
    let (divisor, is_quotient) = match op {
        BinaryOp::UDiv | BinaryOp::SDiv => (constant, true),
        BinaryOp::URem | BinaryOp::SRem => (constant, false),
        BinaryOp::LShr | BinaryOp::AShr if constant < 31 => (1 << constant, true),
        BinaryOp::And if constant < 1 << 31 && (constant + 1).is_power_of_two() => (constant + 1, false),
        _ => return None,
    };
    Some((dimension.into(), divisor, is_quotient))
}

fn cut_of(function: &Function, dimension: usize, global: u64, local: u64) -> u64 {
    let cut = |value: Value| match function.values[value].op {
        Op::Query(Query::LocalId | Query::GroupId, own) => Some((own.into(), local)),
        _ => division(function, value).map(|(own, divisor, _)| (own, divisor)),
    };
    let cfg = Cfg::new(function);
    let mut cuts = instructions(function, &cfg).filter_map(|(value, _)| cut(value));
    cuts.find(|&(own, cut)| own == dimension && cut > 1 && global.is_multiple_of(cut)).map_or(global, |cut| cut.1)
}

impl Survey {
    fn size(&self, chain: &[usize]) -> u64 {
        chain.iter().map(|&digit| self.digits[digit].size).product()
    }

    /// Whether every access goes on with one digit where it ends with another.
    fn continues(&self, first: usize, next: usize) -> bool {
        let size = self.digits[first].size as i64;
        self.streams.iter().all(|stream| stream.strides[next] == stream.strides[first] * size)
    }

    /// The chain with a digit, and then those that continue it and that are still free.
    fn extended(&self, chain: &[usize], digit: usize, taken: &[usize]) -> Chain {
        let chain = [chain, &[digit]].concat();
        let is_free = |next: &usize| !chain.contains(next) && !taken.contains(next);
        match (0..self.digits.len()).filter(is_free).find(|&next| self.continues(digit, next)) {
            Some(next) => self.extended(&chain, next, taken),
            None => chain,
        }
    }

    /// Whether addresses step evenly from lane to lane.
    fn is_even(&self, chain: &[usize]) -> bool {
        let run = chain.chunk_by(|&a, &b| self.continues(a, b)).next().unwrap_or_default();
        run.len() == chain.len() || self.size(run).is_multiple_of(LANES as u64)
    }

    /// For a batch of work-items whose lanes count through a chain.
    fn stream_cost(&self, stream: &Stream, chain: &[usize], is_even: bool) -> f64 {
        let address = |lane: u64| {
            let place = |(at, &digit): (usize, &usize)| {
                stream.strides[digit] * (lane / self.size(&chain[..at]) % self.digits[digit].size) as i64
            };
            chain.iter().enumerate().map(place).sum::<i64>()
        };
        let mut addresses: Vec<i64> = (0..self.size(chain).min(LANES as u64)).map(address).collect();
        let runs = addresses.chunk_by(|a, b| b - a == stream.bytes || b - a == -stream.bytes && is_even).count();
        let words = (stream.bytes as f64 / 4.0).ceil();
        let is_uniform = addresses.iter().all(|&address| address == 0);
        addresses.iter_mut().for_each(|address| *address = address.div_euclid(LINE_BYTES.into()));
        addresses.sort_unstable();
        addresses.dedup();
        stream.weight
            * match stream.is_store {
                false if is_uniform => GATHER + words,
                false => GATHER * words + LOADED_LINE * addresses.len() as f64,
                true if is_uniform => STORED_RUN,
                true if is_even && runs == 1 => STORED_LINE * words,
                true if is_even => SPACED_STORE * (words / 4.0).ceil(),
                true => STORED_RUN * runs as f64 + STORED_LINE * words,
            }
    }

    fn cost(&self, chain: &[usize]) -> f64 {
        let (size, is_even) = (self.size(chain), self.is_even(chain));
        let memory: f64 = self.streams.iter().map(|stream| self.stream_cost(stream, chain, is_even)).sum();
        let waste = size.next_multiple_of(LANES as u64) as f64 / size as f64;
        waste * (self.work + memory + if is_even { 0.0 } else { UNEVEN_LANES })
    }

    /// The cheapest chain for the lanes that starts with this one, and its cost.
    fn best_lanes(&self, chain: Chain) -> (f64, Chain) {
        let size = self.size(&chain);
        let is_short = !size.is_multiple_of(LANES as u64) && size < LONG_ROW && chain.len() < 4;
        let free = (0..self.digits.len()).filter(|digit| is_short && !chain.contains(digit));
        let longer: Vec<_> = free.map(|digit| self.best_lanes(self.extended(&chain, digit, &[]))).collect();
        longer.into_iter().fold((self.cost(&chain), chain), |best, own| if own.0 < best.0 { own } else { best })
    }

    /// Rows that adjoin in every buffer as one long row, which large tiles fit better.
    fn joined_rows(&self) -> Option<[Chain; 3]> {
        let row = self.extended(&[], 0, &[]);
        let rest = (0..self.digits.len()).filter(|digit| !row.contains(digit)).collect();
        (row.len() > 1 && !self.digits[0].size.is_multiple_of(LONG_ROW)).then_some([row, rest, Chain::new()])
    }

    fn best_order(&self) -> Option<[Chain; 3]> {
        let all = || 0..self.digits.len();
        let given: Chain = all().filter(|&digit| self.digits[digit].dimension == self.digits[0].dimension).collect();
        let (cost, mut lanes) = self.best_lanes(Chain::new());
        if lanes.is_empty() || cost > WORTHWHILE * self.cost(&given) {
            return None;
        }
        let is_even = self.is_even(&lanes);
        let shared = |digit: usize| -> f64 {
            let share = |stream: &Stream| match stream.strides[digit].unsigned_abs() {
                0 => 1.0,
                stride => f64::from(stride < LINE_BYTES.into()) / 2.0,
            };
            let loads = self.streams.iter().filter(|stream| !stream.is_store);
            loads.map(|stream| share(stream) * self.stream_cost(stream, &lanes, is_even)).sum()
        };
        let free = || all().filter(|digit| !lanes.contains(digit));
        let is_first = |&digit: &usize| !free().any(|other| other < digit && self.continues(other, digit));
        let across = free().filter(is_first).rev().max_by(|&a, &b| shared(a).total_cmp(&shared(b)));
        let across = across.map_or(Chain::new(), |digit| self.extended(&[], digit, &lanes));
        let mut rest: Chain = free().filter(|digit| !across.contains(digit)).collect();
        // Tiles that run at the same time then share what a loop loads for its lanes, which is the most of its lines.
        let is_reused =
            |stream: &Stream| stream.weight > 1.0 && stream.strides[lanes[0]] != 0 && stream.strides[across[0]] == 0;
        if self.size(&across) >= LONG_COLUMN && self.streams.iter().any(is_reused) {
            let whole = (1..lanes.len()).find(|&count| self.size(&lanes[..count]).is_multiple_of(LANES as u64));
            rest.splice(..0, lanes.split_off(whole.unwrap_or(lanes.len())));
        }
        Some([lanes, across, rest])
    }
}

struct Renumbering<'a> {
    survey: &'a Survey,
    order: &'a [Chain; 3],
    cuts: [u64; 3],
    local: [u64; 3],
    bits: u32,
}

/// Digits that are next to each other in a new id, as one number.
struct Span<'a> {
    digits: &'a [usize],
    value: Value,
}

impl Renumbering<'_> {
    fn apply(&self, function: &mut Function) {
        let (cfg, known) = (Cfg::new(function), function.values.len());
        let divisions: Vec<_> = function.values.keys().map(|value| division(function, value)).collect();
        let spans = at_entry(function, |builder| self.spans(builder));
        let is_old = |value: Value| (value.as_u32() as usize) < known;
        rewrite(function, cfg.order(), &mut |builder, value| {
            let (dimension, cut, is_quotient) = match builder.function.values[value].op {
                _ if !is_old(value) => return None,
                Op::Query(Query::GlobalId, dimension) => (dimension.into(), 1, true),
                Op::Query(query @ (Query::LocalId | Query::GroupId), dimension) => {
                    (dimension.into(), self.local[usize::from(dimension)], query == Query::GroupId)
                }
                _ => divisions[value.as_u32() as usize].filter(|&(own, cut, _)| cut == self.cuts[own])?,
            };
            let is_exact = cut == self.cuts[dimension];
            let is_wanted = |digit: &Digit| !is_exact || (digit.unit >= cut) == is_quotient;
            let own = self.survey.digits.iter().enumerate().filter(|it| it.1.dimension == dimension && is_wanted(it.1));
            let id = self.number(builder, &spans, &Vec::from_iter(own.map(|it| it.0)));
            let op = if is_quotient { BinaryOp::UDiv } else { BinaryOp::URem };
            Some(if is_exact || cut == 1 && is_quotient { id } else { builder.with_constant(op, id, cut) })
        });
        self.join_digits(function, &spans);
    }

    /// The longest come first.
    fn spans(&self, builder: &mut Builder) -> Vec<Span<'_>> {
        let mut spans = Vec::new();
        for (dimension, chain) in self.order.iter().enumerate() {
            let id = query(builder, Query::GlobalId, dimension, self.bits);
            for count in (1..=chain.len()).rev() {
                for (at, digits) in chain.windows(count).enumerate() {
                    let value = digit_of(builder, id, self.survey.size(&chain[..at]), self.survey.size(digits));
                    spans.push(Span { digits, value });
                }
            }
        }
        spans
    }

    fn number(&self, builder: &mut Builder, spans: &[Span], digits: &[usize]) -> Value {
        match (spans.iter().find(|span| span.digits == digits), digits) {
            (Some(span), _) => span.value,
            (None, [low, high @ ..]) => {
                let [rest, high] = [&[*low], high].map(|part| self.number(builder, spans, part));
                let scaled = builder.with_constant(BinaryOp::Mul, high, self.survey.digits[*low].size);
                builder.binary(BinaryOp::Add, rest, scaled)
            }
            (None, []) => builder.constant(crate::opt::edit::int_type(self.bits), 0),
        }
    }

    /// Where an address counts through several digits, it uses their span, whose steps the target can see.
    fn join_digits(&self, function: &mut Function, spans: &[Span]) {
        let flow = Flow::new(function);
        let homes = Homes::new(function, &flow.cfg);
        let decomposer = Decomposer { function, pointer_bits: self.bits, ranges: None, opens: &|_| true };
        let mut sums = rustc_hash::FxHashMap::default();
        for (value, inst) in instructions(function, &flow.cfg) {
            if matches!(inst.op, Op::Load { .. } | Op::Store { .. }) {
                sums.extend(self.joined(decomposer.decompose(inst.args[0]), spans).map(|sum| (value, sum)));
            }
        }
        rewrite(function, flow.cfg.order(), &mut |builder, value| {
            let depth = |value| flow.loops.depth(homes.of(value));
            builder.function.values[value].args[0] = build_address(builder, sums.get(&value)?, &depth, self.bits)?;
            None
        });
    }

    /// `None` if no two terms join.
    fn joined(&self, mut sum: Linear, spans: &[Span]) -> Option<Linear> {
        let term = |digits: &[usize]| spans.iter().find(|span| span.digits == digits).map(|it| Term::Value(it.value));
        let mut changed = false;
        for span in spans.iter().rev() {
            for (low, high) in (1..span.digits.len()).map(|at| span.digits.split_at(at)) {
                let (size, low, high) = (self.survey.size(low) as i64, term(low)?, term(high)?);
                let factor = sum.factor(low);
                if factor != 0 && sum.factor(high) == factor.wrapping_mul(size) {
                    sum.terms.retain(|own| own.0 != low && own.0 != high);
                    sum.add_term(Term::Value(span.value), factor);
                    changed = true;
                }
            }
        }
        changed.then_some(sum)
    }
}
