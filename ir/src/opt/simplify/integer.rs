//! Rules for integer and `Bool` arithmetic. A constant operand of a commutative operation is on the right.

use super::Simplifier;
use crate::BinaryOp::{self, *};
use crate::analysis::negate;
use crate::eval::{self, mask, signed};
use crate::{Cast, Comparison, Flags, Op, Type, Value};

impl Simplifier<'_> {
    pub(super) fn rewrite_integer(&mut self, op: BinaryOp, a: Value, b: Value, flags: Flags) -> Option<Value> {
        if let Some(value) = self.bits_of(b).and_then(|constant| self.join_constants(op, a, constant, flags)) {
            return Some(value);
        }
        match op {
            Add => self.rewrite_add(a, b),
            Sub => self.rewrite_sub(a, b, flags),
            Mul => self.rewrite_mul(a, b, flags),
            And | Or | Xor => self.rewrite_bitwise(op, a, b),
            Shl | LShr | AShr | RotateLeft => self.rewrite_shift(op, a, b),
            SMin | SMax | UMin | UMax => {
                let (comparison, is_min) = (
                    if matches!(op, SMin | SMax) { Comparison::SLe } else { Comparison::ULe },
                    matches!(op, SMin | UMin),
                );
                let is_ordered = |(a, b): &(Value, Value)| {
                    a == b || self.range(*a).decide(comparison, &self.range(*b)) == Some(true)
                };
                [(a, b), (b, a)].into_iter().find(is_ordered).map(|(low, high)| if is_min { low } else { high })
            }
            SDiv | UDiv | SRem | URem => self.rewrite_division(op, a, b),
            _ => None,
        }
    }

    /// `(x op c) op d` is `x op (c op d)`.
    fn join_constants(&mut self, op: BinaryOp, a: Value, outer: u64, flags: Flags) -> Option<Value> {
        let is_associative = matches!(op, Add | Mul | And | Or | Xor | SMin | SMax | UMin | UMax);
        let (x, inner) = self.with_constant(a, op).filter(|_| is_associative)?;
        let (ty, bits) = (self.ty(a), self.bits(self.ty(a)));
        let joined = eval::binary(op, bits, inner, outer, self.env());
        let is_exact = op == Add && signed(inner, bits).checked_add(signed(outer, bits)) == Some(signed(joined, bits));
        let flags = if is_exact { flags & self.function.values[a].flags } else { Flags::empty() };
        let joined = self.constant(ty, joined);
        Some(self.emit_with(Op::Binary(op), ty, &[x, joined], flags))
    }

    fn negated(&self, value: Value) -> Option<Value> {
        self.operands(value, Sub).filter(|&(zero, _)| self.bits_of(zero) == Some(0)).map(|(_, operand)| operand)
    }

    pub(super) fn negative(&mut self, value: Value) -> Value {
        let zero = self.constant(self.ty(value), 0);
        self.binary(Sub, zero, value)
    }

    pub(super) fn not(&mut self, value: Value) -> Value {
        self.immediate(Xor, value, u64::MAX)
    }

    fn rewrite_add(&mut self, a: Value, b: Value) -> Option<Value> {
        if self.bits_of(b) == Some(0) {
            return Some(a);
        }
        for (a, b) in [(a, b), (b, a)] {
            if let Some(y) = self.negated(b) {
                return Some(self.binary(Sub, a, y));
            }
            match self.operands(a, Sub) {
                Some((x, y)) if y == b => return Some(x),
                Some((x, y)) if self.bits_of(x).and(self.bits_of(b)).is_some() => {
                    let sum = self.binary(Add, x, b);
                    return Some(self.binary(Sub, sum, y));
                }
                _ => {}
            }
        }
        self.find_rotation(Add, a, b)
    }

    fn rewrite_sub(&mut self, a: Value, b: Value, flags: Flags) -> Option<Value> {
        let ty = self.ty(a);
        if let Some(constant) = self.bits_of(b) {
            let negative = self.constant(ty, constant.wrapping_neg());
            return Some(self.emit_with(
                Op::Binary(Add),
                ty,
                &[a, negative],
                if negative == b { Flags::empty() } else { flags },
            ));
        }
        let split = |value| self.with_constant(value, Add).unwrap_or((value, 0));
        let ((x, c), (y, d)) = (split(a), split(b));
        if x == y {
            return Some(self.constant(ty, c.wrapping_sub(d)));
        }
        if let Some(y) = self.negated(b) {
            return Some(self.binary(Add, a, y));
        }
        match (self.operands(a, Add), self.operands(b, Add), self.operands(b, Sub)) {
            (Some((x, y)), ..) if x == b || y == b => Some(if x == b { y } else { x }),
            (_, Some((x, y)), _) if x == a || y == a => Some(self.negative(if x == a { y } else { x })),
            (.., Some((x, y))) if x == a => Some(y),
            _ => None,
        }
    }

    fn rewrite_mul(&mut self, a: Value, b: Value, flags: Flags) -> Option<Value> {
        let (ty, bits) = (self.ty(a), self.bits(self.ty(a)));
        let Some(factor) = self.bits_of(b) else {
            let (test, other) =
                [(a, b), (b, a)].into_iter().find_map(|(a, b)| Some((self.zero_extended_bool(a)?, b)))?;
            let zero = self.constant(ty, 0);
            return Some(self.emit(Op::Select, ty, &[test, other, zero]));
        };
        if factor.is_power_of_two() {
            let count = self.constant(ty, factor.trailing_zeros().into());
            return Some(self.emit_with(
                Op::Binary(Shl),
                ty,
                &[a, count],
                if signed(factor, bits) > 0 { flags } else { Flags::empty() },
            ));
        }
        (factor == mask(bits)).then(|| self.negative(a))
    }

    pub(super) fn zero_extended_bool(&self, value: Value) -> Option<Value> {
        self.operand(value, Op::Cast(Cast::ZeroExtend)).filter(|&test| self.ty(test) == Type::BOOL)
    }

    fn rewrite_bitwise(&mut self, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
        let (ty, all) = (self.ty(a), mask(self.bits(self.ty(a))));
        if a == b {
            return Some(if op == Xor { self.constant(ty, 0) } else { a });
        }
        for (a, b) in [(a, b), (b, a)] {
            let (ours, theirs) = (self.range(a), self.range(b));
            let is_idle = match op {
                And => ours.possible_ones() & !theirs.ones == 0,
                Or => theirs.possible_ones() & !ours.ones == 0,
                _ => theirs.possible_ones() == 0,
            };
            if is_idle {
                return Some(a);
            }
            if self.with_constant(b, Xor) == Some((a, all)) {
                return Some(self.constant(ty, if op == And { 0 } else { all }));
            }
            if let Some((x, y)) = self.operands(a, op).filter(|&(x, y)| x == b || y == b) {
                return Some(if op != Xor {
                    a
                } else if x == b {
                    y
                } else {
                    x
                });
            }
        }
        match (op, self.bits_of(b), self.op(a)) {
            (And, Some(kept), _) => self.demand(a, kept).map(|simpler| self.binary(And, simpler, b)),
            (Xor, Some(1), Op::Compare(comparison)) => {
                let args = &self.function.values[a].args;
                let (opposite, x, y) = negate(comparison, args[0], args[1])?;
                Some(self.emit(Op::Compare(opposite), ty, &[x, y]))
            }
            _ => match (self.as_masked(a), self.as_masked(b)) {
                (Some((x, ours)), Some((y, theirs))) if x == y => {
                    Some(self.immediate(And, x, eval::binary(op, 64, ours, theirs, self.env())))
                }
                _ => self.join_extended_bools(op, a, b).or_else(|| self.find_rotation(op, a, b)),
            },
        }
    }

    /// The value and the mask, if this is some of another value's bits in place.
    fn as_masked(&self, value: Value) -> Option<(Value, u64)> {
        self.with_constant(value, And).or_else(|| {
            let low = self.operand(value, Op::Cast(Cast::ZeroExtend))?;
            let whole =
                self.operand(low, Op::Cast(Cast::Truncate)).filter(|&whole| self.ty(whole) == self.ty(value))?;
            Some((whole, mask(self.bits(self.ty(low)))))
        })
    }

    /// C's `&`, `|` and `^` on the results of comparisons.
    fn join_extended_bools(&mut self, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
        let extension @ Op::Cast(Cast::ZeroExtend | Cast::SignExtend) = self.op(a) else { return None };
        let (x, y) = (self.operand(a, extension)?, self.operand(b, extension)?);
        (self.ty(x) == Type::BOOL && self.ty(y) == Type::BOOL).then(|| {
            let joined = self.binary(op, x, y);
            self.emit(extension, self.ty(a), &[joined])
        })
    }

    /// A simpler value that agrees with this one in the `needed` bits.
    pub(super) fn demand(&self, value: Value, needed: u64) -> Option<Value> {
        let inst = &self.function.values[value];
        let (Op::Binary(op), &[a, b]) = (inst.op, &inst.args[..]) else { return None };
        let is_idle = |other: Value| match op {
            And => needed & !self.range(other).ones == 0,
            Or | Xor => needed & self.range(other).possible_ones() == 0,
            Add => mask(64 - needed.leading_zeros()) & self.range(other).possible_ones() == 0,
            _ => false,
        };
        [(a, b), (b, a)].into_iter().find(|&(_, other)| is_idle(other)).map(|(kept, _)| kept)
    }

    /// `x << n` joined with `x >> (width - n)`.
    fn find_rotation(&mut self, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
        let shifts = |(a, b)| self.operands(a, Shl).zip(self.operands(b, LShr));
        let ((x, left), (y, right)) = [(a, b), (b, a)].into_iter().find_map(shifts).filter(|_| op != And)?;
        let bits = u64::from(self.bits(self.ty(a)));
        let is_complement = |a, b| {
            self.operands(a, Sub)
                .is_some_and(|(whole, n)| n == b && self.bits_of(whole).is_some_and(|whole| whole % bits == 0))
        };
        let is_rotation = match (self.bits_of(left), self.bits_of(right)) {
            (Some(left), Some(right)) => left < bits && right < bits && left + right == bits,
            _ => op == Or && (is_complement(left, right) || is_complement(right, left)),
        };
        (x == y && is_rotation).then(|| self.binary(RotateLeft, x, left))
    }

    fn rewrite_shift(&mut self, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
        let bits = self.bits(self.ty(a));
        let (last, all) = (u64::from(bits - 1), mask(bits));
        if op == AShr && self.range(a).min >= 0 {
            return Some(self.binary(LShr, a, b));
        }
        let Some(count) = self.bits_of(b) else { return self.demand(b, last).map(|count| self.binary(op, a, count)) };
        if count == 0 || count > last {
            return Some(if count & last == 0 { a } else { self.immediate(op, a, count & last) });
        }
        if let Some((x, first)) = self.with_constant(a, op).filter(|&(_, first)| first <= last) {
            return Some(match op {
                Shl | LShr if first + count > last => self.constant(self.ty(a), 0),
                AShr => self.immediate(op, x, last.min(first + count)),
                _ => self.immediate(op, x, first + count),
            });
        }
        let undone = |inner| self.with_constant(a, inner).filter(|&(_, first)| first == count).map(|(x, _)| x);
        let needed = match (op, undone(Shl), undone(LShr).or(undone(AShr)), self.with_constant(a, Mul)) {
            (Shl, _, Some(x), _) => return Some(self.immediate(And, x, all << count)),
            (Shl, .., Some((x, factor))) if self.has_one_use(a) && !self.scope.tuning().reduces_strength => {
                return Some(self.immediate(Mul, x, factor << count));
            }
            (LShr, Some(x), ..) => return Some(self.immediate(And, x, all >> count)),
            (AShr, Some(x), ..) if count < last && self.range(x).fits_signed(bits - count as u32) => return Some(x),
            (Shl, ..) => all >> count,
            (LShr | AShr, ..) => all << count & all,
            _ => return None,
        };
        self.demand(a, needed).map(|simpler| self.binary(op, simpler, b))
    }
}
