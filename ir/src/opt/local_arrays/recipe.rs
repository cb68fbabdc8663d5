//! The steps by which a work-item can compute what was stored in any cell of a local array.

use smallvec::SmallVec;

use super::digits::{Cell, Formula};
use super::take_apart;
use crate::analysis::{Linear, Object, Term};
use crate::opt::context::Scope;
use crate::opt::edit::{Emit, int_type};
use crate::opt::memory::{build_address, build_sum};
use crate::{BinaryOp, Builder, Cast, Comparison, Flags, Function, Inst, Op, Query, Type, Value};

/// The index of a step.
pub type Operand = usize;

pub enum Step {
    /// A value that the loading work-item has.
    Own(Value),
    /// An integer of the pointer's width, or a pointer.
    Sum {
        terms: Vec<(Operand, i64)>,
        /// The factors of the global id of the group's first work-item.
        corner: [i64; 3],
        formula: Formula,
    },
    Inst(Inst, SmallVec<[Operand; 4]>),
    Load(Load),
    /// Whether a formula is at most a limit.
    AtMost(Formula, i64),
}

pub struct Load {
    pub inst: Inst,
    pub pointer: Operand,
    /// The kernel made this load for every cell that has a store.
    pub is_sure: bool,
    /// What it loads from, and the last offset at which it can.
    pub bounds: Option<(Object, u64)>,
}

pub struct Recipe {
    pub steps: Vec<Step>,
    pub result: Operand,
}

impl Recipe {
    /// The steps that the result needs.
    fn needed(&self) -> impl Iterator<Item = &Step> {
        let mut is_needed = vec![false; self.result + 1];
        is_needed[self.result] = true;
        (0..=self.result).rev().filter_map(move |index| {
            let step = is_needed[index].then(|| &self.steps[index])?;
            match step {
                Step::Sum { terms, .. } => terms.iter().for_each(|term| is_needed[term.0] = true),
                Step::Inst(_, operands) => operands.iter().for_each(|&operand| is_needed[operand] = true),
                Step::Load(load) => is_needed[load.pointer] = true,
                Step::Own(_) | Step::AtMost(..) => {}
            }
            Some(step)
        })
    }

    pub fn loads(&self) -> impl Iterator<Item = &Load> {
        self.needed().filter_map(|step| if let Step::Load(load) = step { Some(load) } else { None })
    }

    pub fn cost(&self, function: &Function, scope: &Scope) -> u32 {
        let cost = |step: &Step| match step {
            Step::Own(_) => 0,
            Step::Sum { terms, formula, .. } => terms.len() as u32 + formula.cost(),
            Step::Inst(inst, _) if !inst.args.is_empty() => scope.context.cost(function, inst),
            _ => 1,
        };
        self.needed().map(cost).sum()
    }

    /// Computes a cell's value. Unless it `has_store` for sure, each load is held to its object.
    pub fn follow(&self, builder: &mut Builder, cell: &Cell, has_store: bool, scope: &Scope) -> Value {
        Cook { recipe: self, builder, cell, has_store, scope, results: vec![None; self.steps.len()] }.value(self.result)
    }
}

struct Cook<'a, 'f> {
    recipe: &'a Recipe,
    builder: &'a mut Builder<'f>,
    cell: &'a Cell,
    has_store: bool,
    scope: &'a Scope<'a>,
    results: Vec<Option<Value>>,
}

impl Cook<'_, '_> {
    fn value(&mut self, operand: Operand) -> Value {
        if let Some(known) = self.results[operand] {
            return known;
        }
        let bits = self.scope.pointer_bits();
        let value = match &self.recipe.steps[operand] {
            Step::Own(value) => *value,
            Step::Sum { terms, corner, formula } => {
                let mut sum = formula.at(self.builder, self.cell, bits);
                terms.iter().for_each(|&(term, factor)| sum.add_term(Term::Value(self.value(term)), factor));
                (0..).zip(corner).for_each(|(dimension, &factor)| self.add_corner(&mut sum, dimension, factor));
                sum.normalize(bits);
                build_address(self.builder, &sum, &|_| 0, bits).unwrap_or_else(|| build_sum(self.builder, &sum, bits))
            }
            Step::Inst(inst, operands) => {
                let args: SmallVec<[Value; 4]> = operands.iter().map(|&operand| self.value(operand)).collect();
                self.copy(inst, &args)
            }
            Step::Load(load) => {
                let pointer = self.value(load.pointer);
                let bounds = load.bounds.filter(|_| !(load.is_sure && self.has_store));
                let pointer = bounds.map_or(pointer, |(object, last)| self.held(&load.inst, pointer, object, last));
                self.copy(&load.inst, &[pointer])
            }
            Step::AtMost(formula, limit) => {
                let sum = formula.at(self.builder, self.cell, bits);
                let (number, limit) =
                    (build_sum(self.builder, &sum, bits), self.builder.constant(int_type(bits), *limit as u64));
                self.builder.compare(Comparison::SLe, number, limit)
            }
        };
        *self.results[operand].insert(value)
    }

    fn copy(&mut self, inst: &Inst, args: &[Value]) -> Value {
        let copy = self.builder.push_with(inst.op, inst.ty, args, inst.flags - Flags::NO_SIGNED_WRAP);
        if inst.position.is_known() {
            self.builder.function.values[copy].position = inst.position;
        }
        copy
    }

    /// Together with the local id it makes the global id, which may leave the kernel with no need of its groups.
    fn add_corner(&mut self, sum: &mut Linear, dimension: u8, factor: i64) {
        if factor == 0 {
            return;
        }
        let (ty, values) = (int_type(self.scope.pointer_bits()), &self.builder.function.values);
        let is_local_id = |term: Term| values[term.value()].op == Op::Query(Query::LocalId, dimension);
        let local_id = sum.terms.iter().position(|&(term, own)| own == factor && is_local_id(term));
        let mut query = |query| Term::Value(self.builder.push(Op::Query(query, dimension), ty, &[]));
        match local_id {
            Some(at) => sum.terms[at].0 = query(Query::GlobalId),
            None => {
                let size = self.scope.context.facts.local_size[usize::from(dimension)].unwrap_or(1);
                sum.add_term(query(Query::GroupId), factor.wrapping_mul(size.into()));
                sum.add_term(query(Query::GlobalOffset), factor);
            }
        }
    }

    /// The pointer if the load can be made there, and else another at which it can.
    fn held(&mut self, load: &Inst, pointer: Value, object: Object, last: u64) -> Value {
        let (bits, ty): (u32, Type) = (self.scope.pointer_bits(), self.builder.function.type_of(pointer));
        let base = match object {
            Object::Param(index) => self.builder.function.blocks[Function::ENTRY].params[index],
            Object::Global(global) => self.builder.push(Op::GlobalAddr(global), ty, &[]),
            Object::Slot(..) => unreachable!("a recipe loads no private memory"),
        };
        let offset = match take_apart(self.builder.function, pointer, bits) {
            Some(offset) => build_sum(self.builder, &offset, bits),
            None => {
                let [to, from] = [pointer, base].map(|pointer| self.builder.cast(Cast::Bits, int_type(bits), pointer));
                self.builder.binary(BinaryOp::Sub, to, from)
            }
        };
        let align = if let Op::Load { align } = load.op { u64::from(align) } else { 1 };
        let inside = self.builder.with_constant(BinaryOp::UMin, offset, last);
        let aligned = self.builder.with_constant(BinaryOp::And, inside, !(align - 1));
        self.builder.ptr_add(base, aligned)
    }
}
