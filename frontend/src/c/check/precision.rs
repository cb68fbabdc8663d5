//! The precision of unsuffixed literals on a device that does not report `cl_khr_fp64`.
//!
//! There `0.1` is a `float`, so that ordinary kernels stay clear of software doubles. Yet `double x = 1.0 / 3` must
//! not lose half of its digits. So each `float` that owes its type to such a literal keeps the recipe that made it, and
//! is made again in `double` if it meets one. Nothing outside the literal's own expression has a say.

use super::Checker;
use super::call::Values;
use crate::builtins::Primitive;
use crate::c::literal;
use crate::c::report::Checked;
use crate::c::token::Name;
use crate::c::tree::ExprId;
use crate::c::types::Ty;

pub(super) enum Recipe {
    /// The bits of a `double`.
    Literal(u64),
    Unary(Name, ExprId),
    Binary(Name, [ExprId; 2]),
    Conditional(ExprId, [ExprId; 2]),
    Overloaded(Name, Box<Values>),
}

impl Checker<'_> {
    pub fn number(&mut self, spelling: Name) -> Checked<ExprId> {
        let text = self.names.text(spelling);
        let read = |unsuffixed| literal::number(&text, unsuffixed);
        match read(Primitive::Float).and_then(|narrow| Ok((narrow, read(Primitive::Double)?))) {
            Ok(((Primitive::Float, narrow), (Primitive::Double, wide))) if !self.single_precision_constant => {
                Ok(self.unsuffixed(narrow, wide))
            }
            Ok(((primitive, bits), _)) => Ok(self.constant(Ty::of(primitive), bits)),
            Err(message) => Err(self.error(message)),
        }
    }

    /// A constant that C makes a `double`, given by its bits in both types.
    pub(super) fn unsuffixed(&mut self, narrow: u64, wide: u64) -> ExprId {
        if self.has_double || self.enables_double {
            return self.constant(Ty::of(Primitive::Double), wide);
        }
        let literal = self.constant(Ty::of(Primitive::Float), narrow);
        self.recipes.insert(literal, Recipe::Literal(wide));
        literal
    }

    /// Keeps the recipe of a `float` that may have to be made again.
    pub(super) fn remember(&mut self, result: ExprId, operands: &[ExprId], recipe: impl FnOnce() -> Recipe) -> ExprId {
        if self.ty(result) != Ty::of(Primitive::Float) || !operands.iter().any(|it| self.recipes.contains_key(it)) {
            return result;
        }
        // The result may be one of the operands, which has its own recipe.
        let result = if operands.contains(&result) { self.retyped(result, self.ty(result)) } else { result };
        self.recipes.insert(result, recipe());
        result
    }

    /// The value that a cast gives, whose type is no longer open.
    pub(super) fn settled(&mut self, value: ExprId) -> ExprId {
        if self.recipes.contains_key(&value) { self.retyped(value, self.ty(value)) } else { value }
    }

    /// The same expression with `double` literals, if it has any that are open.
    pub(super) fn widened(&mut self, value: ExprId) -> ExprId {
        let Some(recipe) = self.recipes.remove(&value).filter(|_| !self.report.is_fatal) else { return value };
        let outer = std::mem::replace(&mut self.at, self.program.exprs[value].at);
        let again = match recipe {
            Recipe::Literal(bits) => Ok(self.constant(Ty::of(Primitive::Double), bits)),
            Recipe::Unary(operator, operand) => {
                let operand = self.widened(operand);
                self.unary(operator, operand)
            }
            Recipe::Binary(operator, operands) => {
                let [left, right] = operands.map(|it| self.widened(it));
                self.binary(operator, left, right)
            }
            Recipe::Conditional(condition, arms) => {
                let [first, second] = arms.map(|it| self.widened(it));
                self.conditional(condition, Some(first), second)
            }
            Recipe::Overloaded(name, values) => {
                let values: Values = values.iter().map(|&it| self.widened(it)).collect();
                // `pow(x, 0.5)` of a `float` has no one overload in `double`.
                match self.best_overload(name, &values) {
                    Ok((id, map_width)) => self.call_function(id, map_width, values),
                    Err(_) => Ok(value),
                }
            }
        };
        self.at = outer;
        again.ok().filter(|&it| self.ty(it).primitive().is_float() && !self.ty(it).is_vector()).unwrap_or(value)
    }

    /// Whether the type is made of `double`, or points to one that is.
    pub(super) fn involves_double(&self, ty: Ty) -> bool {
        self.program.types.pointee(ty).map_or(ty, |pointee| pointee.ty).primitive() == Primitive::Double
    }
}
