//! Finds the earlier instruction that computes the same as a new one.

use std::hash::BuildHasher;

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxBuildHasher;

use crate::{BinaryOp, Block, Function, Inst, Op, Value};

/// A chained hash table whose keys are the instructions themselves. It keeps only the latest of equal ones: in a
/// walk down the dominator tree, one that fails to dominate will never dominate again.
pub struct Numbering {
    buckets: Vec<PackedOption<Value>>,
    /// The next value in the bucket, and the value's own block.
    links: SecondaryMap<Value, (PackedOption<Value>, PackedOption<Block>)>,
}

impl Numbering {
    pub fn new(function: &Function) -> Self {
        let buckets = vec![None.into(); function.values.len().next_power_of_two().max(64)];
        let mut links = SecondaryMap::new();
        links.resize(function.values.len());
        Self { buckets, links }
    }

    pub fn bucket(&self, inst: &Inst) -> usize {
        // A sum, so that the order of the operands does not matter.
        let operands = inst.args.iter().map(|arg| (arg.index() as u64 + 1).wrapping_pow(3)).fold(0, u64::wrapping_add);
        FxBuildHasher.hash_one((inst.op, operands)) as usize & (self.buckets.len() - 1)
    }

    /// The equal instruction, if `is_usable` accepts it and its block. If not, it is forgotten.
    pub fn find(
        &mut self,
        function: &Function,
        bucket: usize,
        inst: &Inst,
        is_usable: impl FnOnce(Value, Block) -> bool,
    ) -> Option<Value> {
        let (mut previous, mut current) = (None, self.buckets[bucket].expand()?);
        while !is_equal(&function.values[current], inst) {
            (previous, current) = (Some(current), self.links[current].0.expand()?);
        }
        let (next, home) = self.links[current];
        if home.expand().is_some_and(|home| is_usable(current, home)) {
            return Some(current);
        }
        *previous.map_or(&mut self.buckets[bucket], |previous| &mut self.links[previous].0) = next;
        None
    }

    pub fn insert(&mut self, bucket: usize, value: Value, home: Block) {
        self.links[value] = (std::mem::replace(&mut self.buckets[bucket], value.into()), home.into());
    }
}

fn is_equal(a: &Inst, b: &Inst) -> bool {
    let is_swapped =
        || matches!((&a.args[..], &b.args[..]), ([w, x], [y, z]) if (w, x) == (z, y)) && is_commutative(a.op);
    (a.args == b.args || is_swapped()) && a.ty == b.ty && a.op == b.op
}

pub fn is_commutative(op: Op) -> bool {
    use crate::Comparison::{Eq, FEq, FNe, Ne};
    use BinaryOp::*;
    matches!(
        op,
        Op::Binary(Add | Mul | SMulHi | UMulHi | And | Or | Xor | SMin | SMax | UMin | UMax)
            | Op::Binary(FAdd | FMul | IeeeAdd | IeeeMul)
            | Op::Compare(Eq | Ne | FEq | FNe)
    )
}
