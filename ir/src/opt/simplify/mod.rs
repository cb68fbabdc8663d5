//! Folds, rewrites and numbers values in one walk down the dominator tree.
//!
//! Whatever a rule emits is simplified and numbered in turn, so one walk nearly reaches a fixed point. Branches on
//! constants are resolved on the way, and the blocks that they cut off are never visited.

mod cast;
mod compare;
mod division;
mod float;
mod integer;

mod pointer;

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::context::Scope;
use super::edit::for_each_use;
use super::numbering::{Numbering, is_commutative};
use crate::analysis::{Flow, Range, Ranges, implied, is_tracked, transfer, unknown};
use crate::eval::{self, mask};
use crate::{BinaryOp, Block, Flags, FloatEnv, Function, Inst, Op, Position, Terminator, Type, Value};

/// How deep rules may call on one another.
const NESTING: u32 = 12;

/// How hard a walk tries.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// Ranges come from operands alone.
    Quick,
    /// They also come from loops and conditions.
    Thorough,
    /// And divisions by constants are expanded, which hides them from other rules.
    Final,
}

struct Facts {
    /// What the value has become, once it has been looked at.
    replacement: Option<Value>,
    range: Range,
    /// About right: it guides choices, and proves nothing.
    uses: u32,
    /// The value that a `Bool` has in all that a block dominates.
    truth: Option<(Block, bool)>,
}

struct Simplifier<'a> {
    function: &'a mut Function,
    scope: &'a Scope<'a>,
    flow: &'a Flow,
    hints: Option<Ranges>,
    effort: Effort,
    facts: Vec<Facts>,
    constants: FxHashMap<(Type, u64), Value>,
    numbering: Numbering,
    /// The edges that have been found to lead to each block.
    arrivals: Vec<SmallVec<[(Block, usize); 2]>>,
    block: Block,
    body: Vec<Value>,
    position: Position,
    nesting: u32,
}

pub fn simplify(function: &mut Function, scope: &Scope, effort: Effort) {
    let flow = Flow::new(function);
    let hints = (effort > Effort::Quick && flow.cfg.order().len() > 1).then(|| scope.ranges(function, &flow));
    let fresh =
        |inst: &Inst| Facts { replacement: None, range: unknown(inst.ty, scope.pointer_bits()), uses: 0, truth: None };
    let mut facts = Vec::with_capacity(function.values.len() + function.values.len() / 4 + 16);
    facts.extend(function.values.values().map(fresh));
    for_each_use(function, &flow.cfg, |value, _| facts[value.index()].uses += 1);

    let mut simplifier = Simplifier {
        arrivals: vec![SmallVec::new(); function.blocks.len()],
        numbering: Numbering::new(function),
        function,
        scope,
        flow: &flow,
        hints,
        effort,
        facts,
        constants: FxHashMap::with_capacity_and_hasher(24, Default::default()),

        block: Function::ENTRY,
        body: Vec::new(),
        position: Position::NONE,
        nesting: 0,
    };
    for &block in flow.dominators.preorder() {
        simplifier.visit(block);
    }
}

impl Simplifier<'_> {
    fn visit(&mut self, block: Block) {
        self.block = block;
        if !self.enter(block) {
            return;
        }
        let mut body = std::mem::take(&mut self.function.blocks[block].body);
        self.body.reserve(body.len());
        for value in body.drain(..) {
            self.position = self.function.values[value].position;
            let old = &self.function.values[value];
            let mut inst = Inst { args: SmallVec::from_slice(&old.args), ..*old };
            for arg in &mut inst.args {
                *arg = self.resolve(*arg);
            }
            let new = self.reduce(inst, Some(value));
            if new != value {
                self.replace(value, new);
            }
        }
        self.function.blocks[block].body = std::mem::replace(&mut self.body, body);
        self.leave(block);
    }

    fn replace(&mut self, old: Value, new: Value) {
        self.facts[new.index()].uses += self.facts[old.index()].uses.saturating_sub(1);
        self.facts[old.index()].replacement = Some(new);
    }

    /// Learns what the edges into a block say. Returns whether it can be reached.
    fn enter(&mut self, block: Block) -> bool {
        let Flow { cfg, dominators, .. } = self.flow;
        let arrivals = std::mem::take(&mut self.arrivals[block.index()]);
        let mut later = cfg.predecessors(block).iter().filter(|&&from| cfg.rank(from) >= cfg.rank(block));
        let has_all_edges = later.clone().next().is_none();
        let has_all_entries = later.all(|&from| dominators.dominates(block, from));
        if arrivals.is_empty() && has_all_entries && block != Function::ENTRY {
            return false;
        }
        if let (&[(from, edge)], true) = (&arrivals[..], has_all_entries)
            && let Terminator::Branch(condition, _) = self.function.blocks[from].terminator
        {
            for (part, holds) in implied(self.function, condition, edge == 0) {
                if self.truth(part).is_none() {
                    self.facts[part.index()].truth = Some((block, holds));
                }
            }
        }
        for index in 0..self.function.blocks[block].params.len() {
            let param = self.function.blocks[block].params[index];
            let mut args = arrivals.iter().map(|&edge| super::edit::edge(self.function, edge).args[index]);
            if let Some(first) = args.next().filter(|&first| has_all_edges && args.all(|arg| arg == first)) {
                self.replace(param, first);
            } else if let Some(range) = self.hints.as_ref().map(|hints| hints.of(param)) {
                self.facts[param.index()].range = range;
                self.facts[param.index()].replacement = self.constant_in(range, self.ty(param));
            }
        }
        true
    }

    fn leave(&mut self, block: Block) {
        let mut terminator = std::mem::replace(&mut self.function.blocks[block].terminator, Terminator::Return(None));
        terminator.map_operands(|value| self.resolve(value));
        if let Terminator::Branch(condition, edges) = &mut terminator {
            if let Some((inner, 1)) = self.with_constant(*condition, BinaryOp::Xor) {
                *condition = inner;
                edges.swap(0, 1);
            }
            match self.function.values[*condition].op {
                Op::Const(1) => terminator = Terminator::Jump(edges[0].clone()),
                Op::Const(_) | Op::Undef => terminator = Terminator::Jump(edges[1].clone()),
                _ => {}
            }
        }
        for (index, edge) in terminator.edges().iter().enumerate() {
            self.arrivals[edge.target.index()].push((block, index));
        }
        self.function.blocks[block].terminator = terminator;
    }

    fn truth(&self, value: Value) -> Option<bool> {
        let (from, holds) = self.facts[value.index()].truth?;
        self.flow.dominators.dominates(from, self.block).then_some(holds)
    }

    fn resolve(&mut self, old: Value) -> Value {
        let value = match (self.facts[old.index()].replacement, self.function.values[old].op) {
            (Some(new), _) => new,
            (None, Op::Const(bits)) => self.adopt_constant(old, bits),
            (None, _) => old,
        };
        self.truth(value).map_or(value, |holds| self.constant(Type::BOOL, holds.into()))
    }

    fn adopt_constant(&mut self, value: Value, bits: u64) -> Value {
        let ty = self.ty(value);
        let first = *self.constants.entry((ty, bits)).or_insert(value);
        let facts = &mut self.facts[value.index()];
        facts.replacement = Some(first);
        if is_tracked(ty) {
            facts.range = Range::exactly(bits, facts.range.bits);
        }
        first
    }

    fn allocate(&mut self, inst: Inst) -> Value {
        self.facts.push(Facts {
            replacement: None,
            range: unknown(inst.ty, self.scope.pointer_bits()),
            uses: 1,
            truth: None,
        });
        self.function.values.push(inst)
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let bits = bits & mask(self.bits(ty));
        self.constants.get(&(ty, bits)).copied().unwrap_or_else(|| {
            let value = self.allocate(Inst::new(Op::Const(bits), ty, &[]));
            self.adopt_constant(value, bits)
        })
    }

    fn constant_in(&mut self, range: Range, ty: Type) -> Option<Value> {
        range.constant().filter(|_| ty.space().is_none()).map(|bits| self.constant(ty, bits))
    }

    fn emit_with(&mut self, op: Op, ty: Type, args: &[Value], flags: Flags) -> Value {
        self.nesting += 1;
        let value =
            self.reduce(Inst { op, ty, flags, args: SmallVec::from_slice(args), position: self.position }, None);
        self.nesting -= 1;
        value
    }

    fn emit(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.emit_with(op, ty, args, Flags::empty())
    }

    fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.emit(Op::Binary(op), self.ty(a), &[a, b])
    }

    fn immediate(&mut self, op: BinaryOp, a: Value, b: u64) -> Value {
        let b = self.constant(self.ty(a), b);
        self.binary(op, a, b)
    }

    /// The simplest value that equals `inst`. If it has to be computed, `home` is the number that it gets.
    fn reduce(&mut self, mut inst: Inst, home: Option<Value>) -> Value {
        self.normalize(&mut inst);
        if let Some(value) = self.fold(&inst) {
            return value;
        }
        let bucket = self.is_repeatable(&inst).then(|| self.numbering.bucket(&inst));
        let dominates = |_, home| self.flow.dominators.dominates(home, self.block);
        if let Some(value) = bucket.and_then(|bucket| self.numbering.find(self.function, bucket, &inst, dominates)) {
            self.function.values[value].flags &= inst.flags;
            self.facts[value.index()].uses += 1;
            return value;
        }
        let facts = &self.scope.context.facts;
        let mut range = transfer(self.function, &inst, self.scope.pointer_bits(), facts, &mut |arg| self.range(arg));
        if let Some((hints, home)) = self.hints.as_ref().zip(home) {
            range = range.meet(hints.of(home));
        }
        let simpler = self.constant_in(range, inst.ty);
        if let Some(value) = simpler.or_else(|| (self.nesting < NESTING).then(|| self.rewrite(&inst, range)).flatten())
        {
            return value;
        }
        let is_idle =
            matches!(inst.op, Op::Store { .. }) && self.op(inst.args[1]) == Op::Undef && inst.flags.is_empty();
        let value = home.unwrap_or_else(|| self.allocate(inst.clone()));
        self.function.values[value] = inst;
        self.facts[value.index()].range = range;
        if let Some(bucket) = bucket {
            self.numbering.insert(bucket, value, self.block);
        }
        if !is_idle {
            self.body.push(value);
        }
        value
    }

    /// Puts a constant on the right, and takes an undefined operand of arithmetic to be zero.
    fn normalize(&mut self, inst: &mut Inst) {
        if matches!(inst.op, Op::Binary(_) | Op::Compare(_) | Op::Unary(_) | Op::Cast(_) | Op::Fma) {
            for arg in &mut inst.args {
                if matches!(self.op(*arg), Op::Undef) && !matches!(inst.op, Op::Cast(crate::Cast::Bits)) {
                    *arg = self.constant(self.ty(*arg), 0);
                }
            }
        }
        if is_commutative(inst.op) && self.bits_of(inst.args[0]).is_some() {
            inst.args.swap(0, 1);
        }
    }

    fn is_repeatable(&self, inst: &Inst) -> bool {
        match inst.op {
            // A vector is built where it is used.
            Op::Build => false,
            Op::Call(callee) => self.scope.graph.of_function(callee).is_empty() && !inst.ty.is_vector(),
            op => op.is_pure(),
        }
    }

    /// Evaluates an operation on constants.
    fn fold(&mut self, inst: &Inst) -> Option<Value> {
        let operand = self.ty(*inst.args.first().filter(|&&first| self.bits_of(first).is_some())?);
        let args: SmallVec<[u64; 4]> = inst.args.iter().map(|&arg| self.bits_of(arg)).collect::<Option<_>>()?;
        let rounds = inst.ty.scalar.is_float()
            && !matches!(inst.op, Op::Cast(crate::Cast::Bits) | Op::Unary(crate::UnaryOp::FNeg));
        if rounds && !self.scope.is_targeted {
            return None;
        }
        let bits = eval::eval(inst.op, inst.ty.scalar, operand.scalar, &args, self.scope.pointer_bits(), self.env())?;
        let is_allowed = self.scope.context.may_change_floats || !self.may_differ_at_run_time(inst, &args, bits);
        is_allowed.then(|| self.constant(inst.ty, bits))
    }

    fn rewrite(&mut self, inst: &Inst, range: Range) -> Option<Value> {
        match (inst.op, &inst.args[..]) {
            (Op::Extract(index), &[vector]) => self.rewrite_extract(vector, index),
            (Op::Load { .. }, &[pointer]) if !inst.flags.contains(Flags::VOLATILE) => {
                self.load_constant(inst.ty, pointer)
            }
            (Op::Binary(BinaryOp::FDiv), &[a, b]) => self.rewrite_float(BinaryOp::FDiv, a, b, inst.flags),
            _ if inst.ty.is_vector() => None,
            (Op::Binary(op), &[a, b]) if inst.ty.scalar.is_float() => self.rewrite_float(op, a, b, inst.flags),
            (Op::Binary(op), &[a, b]) => {
                self.rewrite_integer(op, a, b, inst.flags).or_else(|| self.narrow(op, a, b, range))
            }
            (Op::Unary(op), &[a]) => self.rewrite_unary(op, a),
            (Op::Compare(comparison), &[a, b]) => self.rewrite_compare(comparison, a, b),
            (Op::Cast(cast), &[a]) => self.rewrite_cast(cast, inst.ty, a),
            (Op::Select, &[condition, a, b]) => self.rewrite_select(condition, a, b),
            (Op::PtrAdd, &[pointer, offset]) => self.rewrite_offset(pointer, offset),
            _ => None,
        }
    }

    fn rewrite_extract(&mut self, vector: Value, index: u8) -> Option<Value> {
        let ty = self.ty(vector).element();
        match self.op(vector) {
            Op::Build => Some(self.function.values[vector].args[usize::from(index)]),
            Op::Const(bits) => Some(self.constant(ty, bits)),
            Op::Undef => Some(self.allocate(Inst::new(Op::Undef, ty, &[]))),
            _ => None,
        }
    }

    fn env(&self) -> &FloatEnv {
        &self.scope.context.float_env
    }

    fn op(&self, value: Value) -> Op {
        self.function.values[value].op
    }

    fn ty(&self, value: Value) -> Type {
        self.function.type_of(value)
    }

    fn bits(&self, ty: Type) -> u32 {
        ty.scalar.bits(self.scope.pointer_bits())
    }

    /// The bits of a constant.
    fn bits_of(&self, value: Value) -> Option<u64> {
        self.function.as_constant(value)
    }

    /// The range in the current block.
    fn range(&self, value: Value) -> Range {
        let own = self.facts[value.index()].range;
        match &self.hints {
            Some(hints) if hints.is_conditioned(value) => own.meet(hints.near(self.function, value, self.block)),
            _ => own,
        }
    }

    fn has_one_use(&self, value: Value) -> bool {
        self.facts[value.index()].uses <= 1
    }

    fn operands(&self, value: Value, op: BinaryOp) -> Option<(Value, Value)> {
        let inst = &self.function.values[value];
        matches!(inst.op, Op::Binary(own) if own == op).then(|| (inst.args[0], inst.args[1]))
    }

    /// The operand and the constant, if the value is `operand op constant`.
    fn with_constant(&self, value: Value, op: BinaryOp) -> Option<(Value, u64)> {
        let (operand, constant) = self.operands(value, op)?;
        Some((operand, self.bits_of(constant)?))
    }

    /// The operand of a unary operation or a cast.
    fn operand(&self, value: Value, op: Op) -> Option<Value> {
        (self.op(value) == op).then(|| self.function.values[value].args[0])
    }
}
