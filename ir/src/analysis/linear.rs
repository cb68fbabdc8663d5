//! An address or integer as a sum of multiples of other values.

use smallvec::SmallVec;

use super::Ranges;
use crate::eval::signed;
use crate::{BinaryOp, Block, Cast, Flags, Function, Op, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Term {
    /// A pointer, or an integer that is sign-extended if it is narrower than the sum.
    Value(Value),
    /// How many rounds the loop with this header has finished.
    Round(Block),
}

impl Term {
    /// # Panics
    /// On a round, which decomposing a value never gives.
    pub fn value(self) -> Value {
        match self {
            Self::Value(value) => value,
            Self::Round(_) => unreachable!("only the dependence test counts rounds"),
        }
    }
}

/// `constant + Σ factor × term`, modulo the width of the value that it stands for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Linear {
    pub terms: SmallVec<[(Term, i64); 4]>,
    pub constant: i64,
}

/// How many instructions one sum may stand for.
const FUEL: u32 = 32;

impl Linear {
    pub fn factor(&self, term: Term) -> i64 {
        self.terms.iter().find(|entry| entry.0 == term).map_or(0, |entry| entry.1)
    }

    pub fn add_term(&mut self, term: Term, factor: i64) {
        match self.terms.iter_mut().find(|entry| entry.0 == term) {
            Some(entry) => entry.1 = entry.1.wrapping_add(factor),
            None => self.terms.push((term, factor)),
        }
    }

    pub fn add_multiple(&mut self, other: &Self, factor: i64) {
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        for &(term, own) in &other.terms {
            self.add_term(term, own.wrapping_mul(factor));
        }
    }

    /// Sorts the terms, wraps the numbers to `bits` and drops what vanishes.
    pub fn normalize(&mut self, bits: u32) {
        self.constant = signed(self.constant as u64, bits);
        self.terms.retain(|(_, factor)| {
            *factor = signed(*factor as u64, bits);
            *factor != 0
        });
        self.terms.sort_unstable();
    }
}

/// Takes values apart into sums.
pub(crate) struct Decomposer<'a> {
    pub function: &'a Function,
    pub pointer_bits: u32,
    /// Proves that narrow arithmetic does not wrap, so that an extension can be looked through.
    pub ranges: Option<&'a Ranges>,
    /// Whether to look into a value. If not, it is a term.
    pub opens: &'a dyn Fn(Value) -> bool,
}

impl Decomposer<'_> {
    pub fn decompose(&self, value: Value) -> Linear {
        let mut sum = Linear::default();
        self.add(&mut sum, value, 1, false, &mut { FUEL });
        sum.normalize(self.bits(value));
        sum
    }

    fn bits(&self, value: Value) -> u32 {
        self.function.type_of(value).scalar.bits(self.pointer_bits)
    }

    fn add(&self, sum: &mut Linear, value: Value, factor: i64, is_extended: bool, fuel: &mut u32) {
        if let Some(pattern) =
            self.function.as_constant(value).filter(|_| self.function.type_of(value).space().is_none())
        {
            sum.constant = sum.constant.wrapping_add(signed(pattern, self.bits(value)).wrapping_mul(factor));
            return;
        }
        let is_open = *fuel > 0 && (self.opens)(value) && (!is_extended || self.is_exact(value));
        let Some(parts) = is_open.then(|| self.parts(value)).flatten() else {
            return sum.add_term(Term::Value(value), factor);
        };
        *fuel -= 1;
        let is_extended = is_extended || matches!(self.function.values[value].op, Op::Cast(_));
        for (part, own) in parts {
            self.add(sum, part, factor.wrapping_mul(own), is_extended, fuel);
        }
    }

    /// Whether an address may be computed from the value's parts in more bits.
    pub fn is_exact(&self, value: Value) -> bool {
        let inst = &self.function.values[value];
        matches!(inst.op, Op::Cast(_))
            || inst.flags.contains(Flags::NO_SIGNED_WRAP)
            || self.ranges.is_some_and(|ranges| ranges.never_wraps(self.function, value))
    }

    /// The operands of which the value is a sum, with their factors.
    pub fn parts(&self, value: Value) -> Option<SmallVec<[(Value, i64); 2]>> {
        let inst = &self.function.values[value];
        let constant = |operand| self.function.as_constant(operand).map(|pattern| signed(pattern, self.bits(operand)));
        let one = |part, factor| Some(SmallVec::from_slice(&[(part, factor)]));
        match (inst.op, &inst.args[..]) {
            _ if inst.ty.is_vector() => None,
            (Op::PtrAdd | Op::Binary(BinaryOp::Add), &[a, b]) => Some([(a, 1), (b, 1)].into()),
            (Op::Binary(BinaryOp::Sub), &[a, b]) => Some([(a, 1), (b, -1)].into()),
            (Op::Binary(BinaryOp::Mul), &[a, b]) => one(a, constant(b)?),
            (Op::Binary(BinaryOp::Shl), &[a, b]) => one(a, 1 << (constant(b)? as u32 & (self.bits(a) - 1))),
            (Op::Cast(Cast::SignExtend), &[a]) if self.bits(a) > 1 => one(a, 1),
            (Op::Cast(Cast::ZeroExtend), &[a]) if self.bits(a) > 1 && self.ranges?.of(a).min >= 0 => one(a, 1),
            _ => None,
        }
    }
}

/// A pointer as another one plus a constant.
pub(crate) fn strip_offset(function: &Function, mut pointer: Value, pointer_bits: u32) -> (Value, i64) {
    let mut total = 0u64;
    while let (Op::PtrAdd, &[base, offset]) = (function.values[pointer].op, &function.values[pointer].args[..])
        && let Some(offset) = function.as_constant(offset)
    {
        (pointer, total) = (base, total.wrapping_add(offset));
    }
    (pointer, signed(total, pointer_bits))
}
