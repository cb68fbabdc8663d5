//! The integer comparisons that branches establish, indexed by the values that they bound.

use cranelift_entity::EntityRef;
use smallvec::{SmallVec, smallvec};

use super::{Flow, negate};
use crate::{BinaryOp, Block, Comparison, Function, Op, Terminator, Value};

/// How many of a value's first conditions, and of its nearest ones, a query looks at.
const OUTERMOST: usize = 4;
const NEAREST: usize = 8;
/// How many parts of one branch condition count.
const PARTS: usize = 16;

/// The body of a block, or one of the edges that leave it.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub block: Block,
    pub edge: Option<usize>,
}

/// `subject + addend` compares with `other` on one edge, and in all blocks that only this edge leads to.
pub(super) struct Condition {
    subject: Value,
    pub addend: u64,
    pub comparison: Comparison,
    pub is_left: bool,
    pub other: Value,
    /// Blocks are numbered in the dominator tree's preorder.
    source: u32,
    edge: usize,
    region: std::ops::Range<u32>,
}

pub(super) struct Conditions {
    /// By subject, then by source.
    sorted: Vec<Condition>,
    /// Each value's part of `sorted`.
    spans: Vec<(u32, u32)>,
    numbers: Vec<u32>,
}

impl Conditions {
    pub fn new(function: &Function, flow: &Flow) -> Self {
        let mut numbers = vec![0; function.blocks.len()];
        for (number, &block) in flow.dominators.preorder().iter().enumerate() {
            numbers[block.index()] = number as u32;
        }
        let mut sorted = Vec::new();
        for &block in flow.dominators.preorder() {
            let Terminator::Branch(test, edges) = &function.blocks[block].terminator else { continue };
            for (edge, target) in edges.iter().map(|edge| edge.target).enumerate() {
                let first = numbers[target.index()];
                let size = if flow.has_one_entry(target, block) { flow.dominators.subtree(target).len() } else { 0 };
                for (comparison, left, right) in comparisons(function, *test, edge == 0) {
                    for (side, other, is_left) in [(left, right, true), (right, left, false)] {
                        sorted.extend(subjects(function, side).map(|(subject, addend)| {
                            let (source, region) = (numbers[block.index()], first..first + size as u32);
                            Condition { subject, addend, comparison, is_left, other, source, edge, region }
                        }));
                    }
                }
            }
        }
        sorted.sort_by_key(|condition| condition.subject);
        let mut spans = vec![(0, 0); if sorted.is_empty() { 0 } else { function.values.len() }];
        let mut start = 0;
        for run in sorted.chunk_by(|a, b| a.subject == b.subject) {
            spans[run[0].subject.index()] = (start, start + run.len() as u32);
            start += run.len() as u32;
        }
        Self { sorted, spans, numbers }
    }

    pub fn is_empty(&self) -> bool {
        self.sorted.is_empty()
    }

    #[inline]
    pub fn mentions(&self, value: Value) -> bool {
        self.spans.get(value.index()).is_some_and(|&(start, end)| start < end)
    }

    /// Conditions on `value` that hold at `place`.
    pub fn holding(&self, value: Value, place: Place) -> impl Iterator<Item = &Condition> {
        let known = self.spans.get(value.index()).zip(self.numbers.get(place.block.index()));
        let (&(start, end), &here) = known.unwrap_or((&(0, 0), &0));
        let all = &self.sorted[start as usize..end as usize];
        let earlier = &all[..all.partition_point(|condition| condition.source <= here)];
        let (outermost, rest) = earlier.split_at(earlier.len().min(OUTERMOST));
        outermost.iter().chain(&rest[rest.len().saturating_sub(NEAREST)..]).filter(move |condition| {
            condition.region.contains(&here) || (condition.source == here && place.edge == Some(condition.edge))
        })
    }
}

/// The value itself, and the one to which it adds a constant.
fn subjects(function: &Function, value: Value) -> impl Iterator<Item = (Value, u64)> {
    let inst = &function.values[value];
    let inner = match (inst.op, &inst.args[..]) {
        (Op::Binary(BinaryOp::Add), &[inner, addend]) => function.as_constant(addend).map(|addend| (inner, addend)),
        _ => None,
    };
    std::iter::once((value, 0)).chain(inner).filter(|&(subject, _)| !function.values[subject].op.is_floating())
}

/// The `Bool`s whose values follow from that of `test`, which is the first.
pub(crate) fn implied(function: &Function, test: Value, holds: bool) -> SmallVec<[(Value, bool); 4]> {
    let mut parts: SmallVec<[(Value, bool); 4]> = smallvec![(test, holds)];
    for index in 0..PARTS {
        let Some(&(part, holds)) = parts.get(index) else { break };
        let inst = &function.values[part];
        match (inst.op, &inst.args[..], holds) {
            (Op::Binary(BinaryOp::And), &[a, b], true) | (Op::Binary(BinaryOp::Or), &[a, b], false) => {
                parts.extend([(a, holds), (b, holds)]);
            }
            (Op::Binary(BinaryOp::Xor), &[a, b], _) if function.as_constant(b) == Some(1) => parts.push((a, !holds)),
            _ => {}
        }
    }
    parts
}

fn comparisons(function: &Function, test: Value, holds: bool) -> impl Iterator<Item = (Comparison, Value, Value)> {
    implied(function, test, holds).into_iter().filter_map(|(part, holds)| {
        let inst = &function.values[part];
        let (Op::Compare(comparison), &[a, b]) = (inst.op, &inst.args[..]) else { return None };
        let comparison = function.type_of(a).scalar.is_int().then_some(comparison)?;
        if holds { Some((comparison, a, b)) } else { negate(comparison, a, b) }
    })
}
