//! Statements and branches.

use quadrille_ir::{BinaryOp, Block, Comparison, Edge, Op, Terminator, Type, Value};

use super::Body;
use crate::c::tree::{BodyId, Case, ExprId, ExprKind, Label, Statement};

/// A `switch` tests up to this many cases in turn, and halves a longer list.
const LONGEST_CHAIN: usize = 4;

/// What a `switch` compares, and where it goes without a match.
#[derive(Clone, Copy)]
struct Dispatch {
    value: Value,
    is_signed: bool,
    default: Block,
}

impl Body<'_, '_> {
    fn block_of(&mut self, label: Label) -> Block {
        *self.blocks[label].get_or_insert_with(|| self.builder.function.add_block())
    }

    fn terminate(&mut self, terminator: Terminator) {
        self.builder.terminate(terminator);
        self.is_terminated = true;
    }

    fn enter(&mut self, block: Block) {
        if !self.is_terminated {
            self.builder.terminate(Terminator::Jump(block.into()));
        }
        self.builder.block = block;
        self.is_terminated = false;
    }

    /// Gives code that nothing reaches a block to be in.
    pub(super) fn reopen(&mut self) {
        if self.is_terminated {
            let block = self.builder.function.add_block();
            self.enter(block);
        }
    }

    pub(super) fn statements(&mut self, body: BodyId) {
        let statements = &self.program.bodies[body];
        // Labels in a row share a block, so that neighbouring cases can merge.
        for run in statements.chunk_by(|a, b| matches!((a, b), (Statement::Label(_), Statement::Label(_)))) {
            if let [Statement::Label(first), others @ ..] = run
                && !others.is_empty()
            {
                let labels = others
                    .iter()
                    .filter_map(|other| if let Statement::Label(label) = other { Some(*label) } else { None });
                let block = self.block_of(*first);
                labels.for_each(|label| self.blocks[label] = Some(block));
            }
        }
        for statement in statements {
            self.statement(statement);
        }
    }

    fn statement(&mut self, statement: &Statement) {
        match *statement {
            Statement::Label(label) | Statement::LoopHead(label, _) => {
                let block = self.block_of(label);
                if block != self.builder.block {
                    self.enter(block);
                }
                if let Statement::LoopHead(_, unroll) = *statement {
                    self.builder.function.blocks[block].unroll = unroll;
                }
            }
            // Only a label, and never one in a statement expression, can make code reachable again.
            _ if self.is_terminated => {}
            Statement::Evaluate(expr) => self.discard(expr),
            Statement::Initialize(id, ref initializer) => self.initialize(id, initializer),
            Statement::Goto(label) => {
                let block = self.block_of(label);
                self.terminate(Terminator::Jump(block.into()));
            }
            Statement::Branch(condition, labels) => {
                let blocks = labels.map(|label| self.block_of(label));
                self.branch(condition, blocks);
            }
            Statement::Switch(expr, ref cases, default) => self.switch(expr, cases, default),
            Statement::Return(value) => self.return_statement(value),
        }
    }

    fn return_statement(&mut self, expr: Option<ExprId>) {
        let value = match (expr, self.result) {
            (Some(expr), Some(result)) => {
                self.evaluate_into(result, expr);
                None
            }
            _ => expr.map(|expr| self.value(expr)).filter(|_| self.builder.function.result != Type::VOID),
        };
        self.terminate(Terminator::Return(value));
    }

    /// The end of a function's body, where one with a result gives zero.
    pub(super) fn return_anything(&mut self) {
        let ty = self.builder.function.result;
        let value = (ty != Type::VOID).then(|| self.builder.constant(ty, 0));
        self.terminate(Terminator::Return(value));
    }

    /// Goes to the first block if the `bool` holds, and to the second if not.
    fn branch(&mut self, condition: ExprId, [yes, no]: [Block; 2]) {
        let condition = self.prelude(condition);
        match self.program.exprs[condition].kind {
            ExprKind::Const(holds) => self.terminate(Terminator::Jump(if holds != 0 { yes } else { no }.into())),
            ExprKind::ShortCircuit { is_and, left, right } => {
                let middle = self.builder.function.add_block();
                self.branch(left, if is_and { [middle, no] } else { [yes, middle] });
                self.enter(middle);
                self.branch(right, [yes, no]);
            }
            ExprKind::Op(Op::Binary(BinaryOp::Xor), _, operands)
                if let [inverted, one] = *self.program.list(operands)
                    && self.program.as_constant(one) == Some(1) =>
            {
                self.branch(inverted, [no, yes]);
            }
            _ => {
                let condition = self.value(condition);
                self.terminate(Terminator::Branch(condition, [yes.into(), no.into()]));
            }
        }
    }

    /// Runs one of two arms, and gives its value unless the type is void.
    pub(super) fn choose(
        &mut self,
        condition: ExprId,
        ty: Type,
        mut arm: impl FnMut(&mut Self, bool) -> Value,
    ) -> Value {
        let [yes, no, join] = std::array::from_fn(|_| self.builder.function.add_block());
        self.branch(condition, [yes, no]);
        for (block, holds) in [(yes, true), (no, false)] {
            self.enter(block);
            let value = arm(self, holds);
            self.terminate(Terminator::Jump(Edge {
                target: join,
                args: (ty != Type::VOID).then_some(value).into_iter().collect(),
            }));
        }
        self.enter(join);
        if ty == Type::VOID { self.builder.function.undef(ty) } else { self.builder.function.add_param(join, ty) }
    }

    fn switch(&mut self, expr: ExprId, cases: &[Case], default: Label) {
        let is_signed = self.program.exprs[expr].ty.primitive().is_signed();
        let dispatch = Dispatch { value: self.value(expr), is_signed, default: self.block_of(default) };
        let mut merged: Vec<(Case, Block)> = Vec::with_capacity(cases.len());
        for &case in cases {
            let block = self.block_of(case.label);
            match merged.last_mut() {
                _ if block == dispatch.default => {}
                Some((last, target)) if *target == block && last.high + 1 == case.low => last.high = case.high,
                _ => merged.push((case, block)),
            }
        }
        self.dispatch(dispatch, &merged);
    }

    fn dispatch(&mut self, dispatch: Dispatch, cases: &[(Case, Block)]) {
        let Dispatch { value, is_signed, default } = dispatch;
        let ty = self.builder.function.type_of(value);
        if cases.len() > LONGEST_CHAIN {
            let (lower, upper) = cases.split_at(cases.len() / 2);
            let pivot = self.builder.constant(ty, upper[0].0.low as u64);
            let is_lower =
                self.builder.compare(if is_signed { Comparison::SLt } else { Comparison::ULt }, value, pivot);
            let blocks: [Block; 2] = std::array::from_fn(|_| self.builder.function.add_block());
            self.terminate(Terminator::Branch(is_lower, blocks.map(Edge::from)));
            for (block, half) in blocks.into_iter().zip([lower, upper]) {
                self.enter(block);
                self.dispatch(dispatch, half);
            }
            return;
        }
        for &(Case { low, high, .. }, target) in cases {
            let first = self.builder.constant(ty, low as u64);
            let matches = if low == high {
                self.builder.compare(Comparison::Eq, value, first)
            } else {
                let distance = self.builder.binary(BinaryOp::Sub, value, first);
                let span = self.builder.constant(ty, (high - low) as u64);
                self.builder.compare(Comparison::ULe, distance, span)
            };
            let next = self.builder.function.add_block();
            self.terminate(Terminator::Branch(matches, [target.into(), next.into()]));
            self.enter(next);
        }
        self.terminate(Terminator::Jump(default.into()));
    }
}
