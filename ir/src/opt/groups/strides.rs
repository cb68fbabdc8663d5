//! Measures how far each access moves with each digit of the work-item's number.
//!
//! The kernel is evaluated for a work-item in the middle of the launch and for one neighbour along each digit, in the
//! first round of each loop. That is only a guess at the others, so it may guide choices but prove nothing.

use std::hash::BuildHasher;

use cranelift_entity::EntityRef;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::LINE_BYTES;
use crate::analysis::Flow;
use crate::opt::edit::edge;
use crate::{FloatEnv, Function, Op, Query, Space, eval};

/// How often a loop is taken to go round.
const TRIPS: f64 = 8.0;

/// Part of a global id: `id / unit % size`.
#[derive(Clone, Copy)]
pub struct Digit {
    pub dimension: usize,
    pub unit: u64,
    pub size: u64,
}

/// Accesses to global memory that lie side by side and move together.
pub struct Stream {
    pub is_store: bool,
    pub bytes: i64,
    /// How often it runs.
    pub weight: f64,
    /// In bytes, for each digit.
    pub strides: SmallVec<[i64; 6]>,
    start: i64,
}

impl Stream {
    fn absorb(&mut self, other: &Self) -> bool {
        let (start, end) = (self.start.min(other.start), (self.start + self.bytes).max(other.start + other.bytes));
        let adjoins = end - start <= (self.bytes + other.bytes).min(LINE_BYTES.into());
        let joins =
            adjoins && (self.is_store, self.weight, &self.strides) == (other.is_store, other.weight, &other.strides);
        if joins {
            (self.start, self.bytes) = (start, end - start);
        }
        joins
    }
}

/// The streams, and how many instructions a work-item runs.
pub fn measure(function: &Function, digits: &[Digit], local: [u64; 3], bits: u32) -> (Vec<Stream>, f64) {
    let flow = Flow::new(function);
    let mut middle = [0; 3];
    digits.iter().for_each(|digit| middle[digit.dimension] += digit.size / 2 * digit.unit);
    let own = evaluate(function, &flow, middle, local, bits);
    let neighbour = |digit: &Digit| {
        let mut id = middle;
        id[digit.dimension] -= digit.unit;
        evaluate(function, &flow, id, local, bits)
    };
    let neighbours: Vec<_> = digits.iter().map(neighbour).collect();
    let (mut streams, mut work) = (Vec::<Stream>::new(), 0.0);
    for &block in flow.cfg.order() {
        let weight = TRIPS.powi(flow.loops.depth(block).min(6) as i32);
        work += weight * function.blocks[block].body.len() as f64;
        for inst in function.blocks[block].body.iter().map(|&value| &function.values[value]) {
            let (ty, pointer) = match (inst.op, &inst.args[..]) {
                (Op::Load { .. }, &[pointer]) => (inst.ty, pointer),
                (Op::Store { .. }, &[pointer, value]) => (function.type_of(value), pointer),
                _ => continue,
            };
            let address = |values: &Vec<u64>| i64::from(values[pointer.index()] as u32);
            let strides = neighbours.iter().map(|other| address(&own) - address(other)).collect();
            let (is_store, bytes) = (inst.args.len() == 2, ty.bytes(bits).into());
            let stream = Stream { is_store, bytes, weight, strides, start: address(&own) };
            if function.type_of(pointer).space() != Some(Space::Private)
                && !streams.iter_mut().rev().take(32).any(|earlier| earlier.absorb(&stream))
            {
                streams.push(stream);
            }
        }
    }
    (streams, work)
}

/// A number for each value. What cannot be computed gets a hash of what it depends on.
fn evaluate(function: &Function, flow: &Flow, id: [u64; 3], local: [u64; 3], bits: u32) -> Vec<u64> {
    let start = |(value, inst): (crate::Value, &crate::Inst)| match inst.op {
        Op::Const(bits) => bits,
        _ => FxBuildHasher.hash_one(value) << 12 & eval::mask(inst.ty.scalar.bits(bits)),
    };
    let mut numbers: Vec<u64> = function.values.iter().map(start).collect();
    for &block in flow.cfg.order() {
        let data = &function.blocks[block];
        if let Some(&way_in) = flow.edges_to(function, block).first() {
            for (param, arg) in data.params.iter().zip(&edge(function, way_in).args) {
                numbers[param.index()] = numbers[arg.index()];
            }
        }
        for &value in &data.body {
            let inst = &function.values[value];
            let args: SmallVec<[u64; 4]> = inst.args.iter().map(|arg| numbers[arg.index()]).collect();
            let operand = inst.args.first().map_or(inst.ty, |&arg| function.type_of(arg));
            let computed = match inst.op {
                Op::Query(Query::GlobalId, d) => Some(id[usize::from(d)]),
                Op::Query(Query::LocalId, d) => Some(id[usize::from(d)] % local[usize::from(d)]),
                Op::Query(Query::GroupId, d) => Some(id[usize::from(d)] / local[usize::from(d)]),
                _ if inst.ty.is_vector() || operand.is_vector() => None,
                op => eval::eval(op, inst.ty.scalar, operand.scalar, &args, bits, &FloatEnv::IEEE),
            };
            let hash = || FxBuildHasher.hash_one((value, &args)) & eval::mask(inst.ty.scalar.bits(bits));
            numbers[value.index()] = computed.unwrap_or_else(hash);
        }
    }
    numbers
}
