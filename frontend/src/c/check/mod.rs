//! Type checking: the parser calls these methods to build each expression.
//!
//! Operands that are constants are folded at once, in IEEE arithmetic.

mod access;
mod bits;
mod call;
mod constant;
mod convert;
mod generic;
mod gnu;
mod half;
mod operator;
mod overload;
mod precision;
mod primitive;
mod recursion;

use std::rc::Rc;

use quadrille_ir::{BinaryOp, Cast, Flags, FloatEnv, Op, UnaryOp};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub use self::call::Argument;
pub use self::gnu::is_compiler_builtin;
use super::limits::{EXPRESSION_DEPTH, PROGRAM_SIZE};
use super::report::{Checked, Report, Reported};
use super::source::Location;
use super::token::{Name, Names};
use super::tree::{BodyId, Category, Expr, ExprId, ExprKind, FunctionId, Program};
use super::types::{Layout, Qualifiers, Ty};
use crate::builtins::Primitive;
use crate::{Builtins, Options};

pub struct Checker<'a> {
    pub program: Program,
    pub names: &'a mut Names,
    pub report: &'a mut Report,
    /// Where the construct that is being built stands in the source.
    pub at: Location,
    /// Whether this is the builtin library's dialect.
    pub is_library: bool,
    /// Whether the device reports `cl_khr_fp64`.
    pub has_double: bool,
    /// Whether a pragma has enabled that extension here.
    pub enables_double: bool,
    /// Whether a pointer that names no space is generic, and not private.
    pub has_generic: bool,
    /// The state of `FP_CONTRACT`.
    pub contracts: bool,
    /// The program's own functions.
    pub functions: FxHashMap<Name, SmallVec<[FunctionId; 1]>>,
    /// The calls that the current function makes to them.
    pub calls: Vec<(FunctionId, Location)>,
    /// The height of the tallest expression since this was last reset.
    pub tallest: u16,
    single_precision_constant: bool,
    float_flags: Flags,
    builtins: &'a dyn Builtins,
    candidates: FxHashMap<Name, Rc<[overload::Candidate]>>,
    recipes: FxHashMap<ExprId, precision::Recipe>,
    constant_bytes: usize,
}

impl<'a> Checker<'a> {
    pub fn new(
        pointer_bits: u32,
        options: &Options,
        builtins: &'a dyn Builtins,
        names: &'a mut Names,
        report: &'a mut Report,
    ) -> Self {
        Self {
            program: Program::new(pointer_bits),
            names,
            report,
            at: Location::default(),
            is_library: false,
            has_double: false,
            enables_double: false,
            has_generic: false,
            contracts: true,
            functions: FxHashMap::default(),
            calls: Vec::new(),
            tallest: 0,
            single_precision_constant: options.single_precision_constant,
            float_flags: options.float_flags(),
            builtins,
            candidates: FxHashMap::default(),
            recipes: FxHashMap::default(),
            constant_bytes: 0,
        }
    }

    /// Sets the location of what is built next.
    pub fn at(&mut self, at: Location) -> &mut Self {
        self.at = at;
        self
    }

    pub fn error(&mut self, text: impl Into<String>) -> Reported {
        self.report.error(self.at, text)
    }

    pub fn ty(&self, expr: ExprId) -> Ty {
        self.program.exprs[expr].ty
    }

    pub fn spell(&self, ty: Ty) -> String {
        self.program.types.spell(ty, self.names)
    }

    pub fn layout(&mut self, ty: Ty) -> Checked<Layout> {
        self.program.types.layout(ty).ok_or_else(|| self.error(format!("the type `{}` is incomplete", self.spell(ty))))
    }

    fn bits(&self, ty: Ty) -> u32 {
        self.program.types.ir(ty).scalar.bits(self.program.types.pointer_bits)
    }

    /// Adds a value. It is harmless if `is_harmless` and all its operands are.
    fn node(&mut self, kind: ExprKind, ty: Ty, operands: &[ExprId], mut is_harmless: bool) -> ExprId {
        let mut height = 0;
        for &operand in operands {
            height = height.max(self.program.exprs[operand].height);
            is_harmless &= self.program.exprs[operand].is_harmless;
        }
        let (category, qualifiers) = (Category::Value, Qualifiers::default());
        let expr = self.program.exprs.push(Expr { kind, ty, category, qualifiers, is_harmless, height, at: self.at });
        self.stack_on(expr, height);
        expr
    }

    /// Passing a limit is fatal, which the parser notices before it goes further.
    fn stack_on(&mut self, expr: ExprId, height: u16) {
        let height = height.saturating_add(1);
        self.program.exprs[expr].height = height;
        self.tallest = self.tallest.max(height);
        _ = self.report.within(EXPRESSION_DEPTH, height.into(), self.at);
        _ = self.report.within(PROGRAM_SIZE, self.program.exprs.len(), self.at);
    }

    pub fn constant(&mut self, ty: Ty, bits: u64) -> ExprId {
        self.node(ExprKind::Const(bits & quadrille_ir::eval::mask(self.bits(ty).max(1))), ty, &[], true)
    }

    /// The same value as a type that IR does not tell apart.
    fn retyped(&mut self, expr: ExprId, ty: Ty) -> ExprId {
        self.program.exprs.push(Expr { ty, ..self.program.exprs[expr] })
    }

    fn op(&mut self, op: Op, ty: Ty, operands: &[ExprId]) -> ExprId {
        self.op_with(op, Flags::empty(), ty, operands)
    }

    fn op_with(&mut self, op: Op, mut flags: Flags, ty: Ty, operands: &[ExprId]) -> ExprId {
        let first = operands.first().map_or(ty, |&first| self.ty(first));
        if first.primitive() == Primitive::Half
            && let Some(result) = self.half_operation(op, ty, operands)
        {
            return result;
        }
        let constants: Option<SmallVec<[u64; 3]>> = operands.iter().map(|&it| self.program.as_constant(it)).collect();
        if let Some(bits) = constants.and_then(|constants| self.fold(op, ty, first, &constants)) {
            return self.constant(ty, bits);
        }
        if first.primitive().is_float() && matches!(op, Op::Unary(_) | Op::Binary(_) | Op::Compare(_)) {
            flags |= self.float_flags;
        }
        use BinaryOp::{FDiv, SDiv, SRem, UDiv, URem};
        let is_dear = matches!(op, Op::Binary(SDiv | UDiv | SRem | URem | FDiv) | Op::Unary(UnaryOp::Sqrt))
            || [ty, first].iter().any(|it| it.primitive() == Primitive::Double);
        let list = self.program.add_list(operands);
        self.node(ExprKind::Op(op, flags, list), ty, operands, op.is_pure() && !is_dear)
    }

    /// One element of an operation on constants. What depends on the target is left to it.
    fn fold(&self, op: Op, ty: Ty, first: Ty, operands: &[u64]) -> Option<u64> {
        use BinaryOp::{SDiv, SRem, UDiv, URem};
        match op {
            Op::Binary(SDiv | UDiv | SRem | URem) if operands[1] == 0 => None,
            Op::Cast(Cast::Bits) if ty.width() != first.width() => None,
            Op::Unary(unary) if unary != UnaryOp::FNeg && ty.primitive().is_float() => None,
            Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Cast(_) | Op::Select | Op::PtrAdd => {
                let types = &self.program.types;
                let (result, operand) = (types.ir(ty).scalar, types.ir(first).scalar);
                quadrille_ir::eval(op, result, operand, operands, types.pointer_bits, &FloatEnv::IEEE)
            }
            _ => None,
        }
    }

    /// Builds an expression that uses `value` more than once, though it is evaluated once.
    fn sharing(&mut self, value: ExprId, build: impl FnOnce(&mut Self, ExprId) -> Checked<ExprId>) -> Checked<ExprId> {
        if self.program.as_constant(value).is_some() {
            return build(self, value);
        }
        let bound = self.node(ExprKind::Bound(value), self.ty(value), &[], true);
        let body = build(self, bound)?;
        Ok(self.node(ExprKind::Let(value, body), self.ty(body), &[value, body], true))
    }

    pub fn sequence(&mut self, first: ExprId, second: ExprId) -> Checked<ExprId> {
        let (first, second) = (self.value(first)?, self.value(second)?);
        if self.program.exprs[first].is_harmless {
            return Ok(second);
        }
        Ok(self.node(ExprKind::Sequence(first, second), self.ty(second), &[first, second], true))
    }

    /// A statement expression, all of which was built since `tallest` was reset.
    pub fn block(&mut self, body: BodyId, result: ExprId) -> ExprId {
        let block = self.node(ExprKind::Block(body, result), self.ty(result), &[], false);
        self.stack_on(block, self.tallest);
        block
    }
}
