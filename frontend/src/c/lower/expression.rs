//! Expressions.

use quadrille_ir::{Op, Type, Value};
use smallvec::SmallVec;

use super::Body;
use super::place::Address;
use crate::c::tree::{Expr, ExprId, ExprKind, FunctionId, List, Picks};
use crate::c::types::Ty;

pub type Elements = SmallVec<[Value; 16]>;

impl Body<'_, '_> {
    /// Evaluates an expression for its effects.
    pub(super) fn discard(&mut self, expr: ExprId) {
        match self.program.exprs[expr] {
            Expr { is_harmless: true, .. } => {}
            Expr { kind: ExprKind::Assign(place, value), ty, .. } if ty.is_aggregate() => {
                _ = self.assign_aggregate(expr, place, value)
            }
            Expr { ty, .. } if ty.is_aggregate() => _ = self.aggregate(expr),
            _ => _ = self.value(expr),
        }
    }

    /// Evaluates an expression that is no aggregate. Nothing may use the result of a `void` one.
    pub(super) fn value(&mut self, expr: ExprId) -> Value {
        let Expr { kind, ty, at, .. } = self.program.exprs[expr];
        let ir_type = self.program.types.ir(ty);
        match kind {
            ExprKind::Const(bits) => self.builder.constant(ir_type, bits),
            ExprKind::Load(place) => self.read(place),
            ExprKind::Variable(_) | ExprKind::Literal(..) | ExprKind::Deref(_) | ExprKind::Part { .. } => {
                self.read(expr)
            }
            ExprKind::Address(place) => self.address(place).pointer,
            ExprKind::Op(op, flags, operands) => {
                let mut values = SmallVec::<[Value; 4]>::new();
                for &operand in self.program.list(operands) {
                    values.push(self.value(operand));
                }
                self.locate(at);
                self.builder.push_with(op, ir_type, &values, flags)
            }
            ExprKind::Swizzle(vector, picks) => {
                let vector = self.value(vector);
                self.swizzle(vector, picks, ty.width())
            }
            ExprKind::Splat(scalar) => {
                let scalar = self.value(scalar);
                self.builder.push(Op::Build, ir_type, &[scalar; 16][..ty.width().into()])
            }
            ExprKind::Vector(parts) => self.vector(ir_type, parts),
            ExprKind::Call(callee, arguments) | ExprKind::Map(callee, arguments) => {
                self.call(expr, callee, arguments, None)
            }
            ExprKind::ShortCircuit { .. } => {
                self.choose(expr, ir_type, |this, holds| this.builder.constant(ir_type, holds.into()))
            }
            ExprKind::Conditional([condition, first, second]) => {
                self.choose(condition, ir_type, |this, holds| this.value(if holds { first } else { second }))
            }
            ExprKind::Assign(place, value) => {
                let (value, target) = (self.value(value), self.target(place));
                self.locate(at);
                self.write_target(target, value);
                value
            }
            ExprKind::Update { place, value, is_postfix } => self.update(expr, place, value, is_postfix),
            ExprKind::Marker(marker, pointer) => {
                let (pointer, output) = (self.value(pointer), &mut *self.unit.output);
                output.markers.call(&mut output.module, &mut self.builder, marker, pointer)
            }
            ExprKind::Bound(value) => self.bound[&value],
            ExprKind::Sequence(..) | ExprKind::Let(..) | ExprKind::Block(..) => {
                let result = self.prelude(expr);
                self.value(result)
            }
        }
    }

    /// Runs what comes before the operand that gives an expression its value, and returns that operand.
    pub(super) fn prelude(&mut self, mut expr: ExprId) -> ExprId {
        loop {
            expr = match self.program.exprs[expr].kind {
                ExprKind::Sequence(first, second) => {
                    self.discard(first);
                    second
                }
                ExprKind::Let(shared, body) => {
                    let value = self.value(shared);
                    self.bound.insert(shared, value);
                    body
                }
                ExprKind::Block(body, result) => {
                    self.statements(body);
                    self.reopen();
                    result
                }
                _ => return expr,
            };
        }
    }

    /// Evaluates an expression into memory that it does not read.
    pub(super) fn evaluate_into(&mut self, to: Address, expr: ExprId) {
        let expr = self.prelude(expr);
        let Expr { kind, ty, at, .. } = self.program.exprs[expr];
        let from = match kind {
            _ if !ty.is_aggregate() => {
                let value = self.value(expr);
                return self.store(to, value);
            }
            ExprKind::Const(_) => return self.zero(to, ty),
            ExprKind::Conditional([condition, first, second]) => {
                self.choose(condition, Type::VOID, |this, holds| {
                    this.evaluate_into(to, if holds { first } else { second });
                    to.pointer
                });
                return;
            }
            ExprKind::Assign(place, value) => self.assign_aggregate(expr, place, value),
            _ => self.aggregate(expr),
        };
        self.locate(at);
        self.copy(to, from, ty);
    }

    fn assign_aggregate(&mut self, assignment: ExprId, place: ExprId, value: ExprId) -> Address {
        let Expr { ty, at, .. } = self.program.exprs[assignment];
        let (from, to) = (self.aggregate(value), self.address(place));
        self.locate(at);
        self.copy(to, from, ty);
        to
    }

    fn update(&mut self, update: ExprId, place: ExprId, value: ExprId, is_postfix: bool) -> Value {
        let target = self.target(place);
        self.locate(self.program.exprs[place].at);
        let old = self.read_target(target);
        self.bound.insert(place, old);
        let new = self.value(value);
        self.locate(self.program.exprs[update].at);
        self.write_target(target, new);
        if is_postfix { old } else { new }
    }

    pub(super) fn call(&mut self, call: ExprId, callee: FunctionId, arguments: List, result: Option<Value>) -> Value {
        let mut values: SmallVec<[Value; 8]> = result.into_iter().collect();
        for &argument in self.program.list(arguments) {
            values.push(match self.program.exprs[argument].ty {
                ty if ty.is_aggregate() => self.address(argument).pointer,
                _ => self.value(argument),
            });
        }
        let Expr { kind, ty, at, .. } = self.program.exprs[call];
        let callee = self.unit.callee(callee);
        let op = if matches!(kind, ExprKind::Map(..)) { Op::Map(callee) } else { Op::Call(callee) };
        self.locate(at);
        self.builder.push(op, self.program.types.ir(if ty.is_aggregate() { Ty::VOID } else { ty }), &values)
    }

    pub(super) fn push_elements(&mut self, value: Value, into: &mut Elements) {
        match self.builder.function.type_of(value).width {
            1 => into.push(value),
            width => into.extend((0..width).map(|element| self.builder.extract(value, element))),
        }
    }

    fn vector(&mut self, ty: Type, parts: List) -> Value {
        let mut elements = Elements::new();
        for &part in self.program.list(parts) {
            let part = self.value(part);
            self.push_elements(part, &mut elements);
        }
        self.builder.push(Op::Build, ty, &elements)
    }

    /// The padding of a 3-vector reads as zero.
    pub(super) fn swizzle(&mut self, vector: Value, picks: Picks, width: u8) -> Value {
        let ty = self.builder.function.type_of(vector);
        let pick = |index| match picks.get(index) {
            element if element < ty.width => self.builder.extract(vector, element),
            _ => self.builder.constant(ty.element(), 0),
        };
        let elements: Elements = (0..width).map(pick).collect();
        if width == 1 { elements[0] } else { self.builder.push(Op::Build, ty.with_width(width), &elements) }
    }
}
