//! The range of an operation's result, from those of its operands.

use super::Range;
use crate::eval::mask;
use crate::{BinaryOp, Cast, Function, Inst, LaunchFacts, Op, Query, Scalar, Type, UnaryOp, Value};

/// No device has work-groups as wide as this.
const LOCAL_SIZE_LIMIT: u64 = 1 << 16;

/// Whether ranges say anything of this type: a scalar integer, `Bool` or pointer.
pub fn is_tracked(ty: Type) -> bool {
    !ty.is_vector() && !ty.scalar.is_float() && ty.scalar != Scalar::Void
}

/// The range that assumes nothing.
#[inline]
pub fn unknown(ty: Type, pointer_bits: u32) -> Range {
    Range::full(if is_tracked(ty) { ty.scalar.bits(pointer_bits) } else { 64 })
}

/// The range of `inst`, given a way to get that of an operand.
pub fn transfer(
    function: &Function,
    inst: &Inst,
    pointer_bits: u32,
    facts: &LaunchFacts,
    range: &mut dyn FnMut(Value) -> Range,
) -> Range {
    let full = unknown(inst.ty, pointer_bits);
    if !is_tracked(inst.ty) {
        return full;
    }
    let is_integer = |value: Value| is_tracked(function.type_of(value)) && function.type_of(value).space().is_none();
    match (inst.op, &inst.args[..]) {
        (Op::Const(pattern), _) => Range::exactly(pattern, full.bits),
        // Normalizing: a count that wraps to zero belongs to an operand that is zero.
        (Op::Binary(BinaryOp::Shl), &[a, b])
            if function.values[b].op == Op::Unary(UnaryOp::Clz) && function.values[b].args[0] == a =>
        {
            full.with_bits(mask(range(b).min.clamp(0, 64) as u32), 0)
        }
        (Op::Binary(op), &[a, b]) => range(a).binary(op, range(b)),
        (Op::PtrAdd, &[a, b]) => range(a).binary(BinaryOp::Add, range(b)),
        (Op::SlotAddr(_) | Op::GlobalAddr(_), _) => Range::exactly(0, full.bits),
        (Op::Compare(comparison), &[a, b]) if is_integer(a) => {
            range(a).decide(comparison, &range(b)).map_or(full, |holds| Range::exactly(holds.into(), 1))
        }
        (Op::Select, &[condition, a, b]) => match range(condition).constant() {
            Some(holds) => range(if holds != 0 { a } else { b }),
            None => chosen(function, condition, [a, b], range),
        },
        (Op::Cast(cast @ (Cast::Truncate | Cast::ZeroExtend | Cast::SignExtend)), &[a]) => {
            range(a).resize(cast, full.bits)
        }
        (Op::Unary(UnaryOp::Clz), &[a]) => {
            let (operand, unused) = (range(a), 64 - full.bits);
            let count = |pattern: u64| i64::from(pattern.leading_zeros() - unused);
            full.within(count(operand.unsigned_max()), count(operand.unsigned_min()))
        }
        (Op::Unary(UnaryOp::Popcount), &[a]) => full.within(0, range(a).possible_ones().count_ones().into()),
        (Op::Query(query, dimension), _) => query_bounds(facts, query, dimension.into())
            .map_or(full, |(min, max)| Range::wrapping(min.into(), max.into(), full.bits)),
        (Op::WorkDim, _) => facts.dimensions.map_or(full.within(1, 3), |count| Range::exactly(count.into(), 32)),
        _ => full,
    }
}

/// Joins the arms of a select, each under what the condition says of it.
fn chosen(function: &Function, condition: Value, arms: [Value; 2], range: &mut dyn FnMut(Value) -> Range) -> Range {
    let mut ranges = arms.map(&mut *range);
    let test = &function.values[condition];
    if let (Op::Compare(comparison), &[a, b], None) = (test.op, &test.args[..], function.type_of(arms[0]).space()) {
        for (index, holding) in [Some((comparison, a, b)), negate(comparison, a, b)].into_iter().enumerate() {
            let Some((comparison, a, b)) = holding else { continue };
            let arm = arms[index];
            if (arm == a || arm == b) && !function.values[arm].op.is_floating() {
                ranges[index] = ranges[index].assuming(comparison, arm == a, range(if arm == a { b } else { a }));
            }
        }
    }
    ranges[0].join(ranges[1])
}

/// The comparison that holds exactly when this one does not.
pub fn negate(comparison: crate::Comparison, a: Value, b: Value) -> Option<(crate::Comparison, Value, Value)> {
    use crate::Comparison::*;
    Some(match comparison {
        Eq => (Ne, a, b),
        Ne => (Eq, a, b),
        FEq => (FNe, a, b),
        FNe => (FEq, a, b),
        SLt => (SLe, b, a),
        SLe => (SLt, b, a),
        ULt => (ULe, b, a),
        ULe => (ULt, b, a),
        FLt | FLe => return None,
    })
}

/// The least and the greatest result of a work-item function.
pub fn query_bounds(facts: &LaunchFacts, query: Query, dimension: usize) -> Option<(u64, u64)> {
    let is_unused = facts.dimensions.is_some_and(|count| dimension >= count as usize);
    let global = facts.global_size.get(dimension)?.or(is_unused.then_some(1));
    let local = facts.local_size[dimension].map(u64::from).or(is_unused.then_some(1));
    let offset = facts.offset[dimension].or(is_unused.then_some(0));
    let (least_local, most_local) = (local.unwrap_or(1), local.or(global).unwrap_or(LOCAL_SIZE_LIMIT));
    let most_groups = global.and_then(|global| global.checked_div(least_local));
    Some(match query {
        Query::GlobalId => (offset?, offset?.checked_add(global?.checked_sub(1)?)?),
        Query::LocalId => (0, most_local.checked_sub(1)?),
        Query::GroupId => (0, most_groups?.checked_sub(1)?),
        Query::GlobalSize => (global?, global?),
        Query::LocalSize => (least_local, most_local),
        Query::NumGroups => (if local.is_some() { most_groups? } else { 1 }, most_groups?),
        Query::GlobalOffset => (offset?, offset?),
    })
}

fn hull(values: [i128; 4]) -> (i128, i128) {
    values.into_iter().fold((i128::MAX, i128::MIN), |(min, max), value| (min.min(value), max.max(value)))
}

impl Range {
    fn ends(&self) -> (i128, i128) {
        (self.min.into(), self.max.into())
    }

    fn unsigned_ends(&self) -> (i128, i128) {
        (self.unsigned_min().into(), self.unsigned_max().into())
    }

    /// The least and greatest shift count.
    fn counts(&self) -> (u32, u32) {
        let counts = self.with_mask(u64::from(self.bits - 1));
        (counts.min as u32, counts.max as u32)
    }

    fn with_mask(self, pattern: u64) -> Self {
        if self.possible_ones() & !pattern == 0 {
            return self;
        }
        Self::full(self.bits).with_bits(self.zeros | !pattern, self.ones & pattern)
    }

    /// The bounds of a sum, difference, product or left shift before it wraps.
    pub fn exact_bounds(&self, op: BinaryOp, other: &Self) -> Option<(i128, i128)> {
        let ((a, b), (c, d)) = (self.ends(), other.ends());
        Some(match op {
            BinaryOp::Add => (a + c, b + d),
            BinaryOp::Sub => (a - d, b - c),
            BinaryOp::Mul => hull([a * c, a * d, b * c, b * d]),
            BinaryOp::Shl => {
                let (few, many) = other.counts();
                hull([a << few, a << many, b << few, b << many])
            }
            _ => return None,
        })
    }

    /// The range of a cast between integers.
    pub fn resize(self, cast: Cast, bits: u32) -> Self {
        let upper = !mask(self.bits);
        match cast {
            Cast::Truncate => Self::wrapping(self.min.into(), self.max.into(), bits).with_bits(self.zeros, self.ones),
            Cast::SignExtend if self.bits == 1 => Self::full(bits).within(-self.max, -self.min),
            Cast::SignExtend => Self::full(bits).within(self.min, self.max).with_bits(self.zeros, self.ones),
            _ => {
                let (min, max) = self.unsigned_ends();
                Self::wrapping(min, max, bits).with_bits(self.zeros | upper, self.ones)
            }
        }
    }

    /// The range of an integer operation.
    pub fn binary(self, op: BinaryOp, other: Self) -> Self {
        use BinaryOp::*;
        let (bits, full) = (self.bits, Self::full(self.bits));
        let wrapping = |(min, max)| Self::wrapping(min, max, bits);
        let ((a, b), (c, d)) = (self.unsigned_ends(), other.unsigned_ends());
        match op {
            Add | Sub | Mul | Shl => {
                let (zeros, ones) = self.low_bits(op, &other);
                self.exact_bounds(op, &other).map_or(full, wrapping).with_bits(zeros, ones)
            }
            And => wrapping((0, b.min(d))).with_bits(self.zeros | other.zeros, self.ones & other.ones),
            Or | Xor => {
                let known = (self.zeros | self.ones) & (other.zeros | other.ones);
                let (zeros, ones) = match op {
                    Or => (self.zeros & other.zeros, self.ones | other.ones),
                    _ => (known & !(self.ones ^ other.ones), known & (self.ones ^ other.ones)),
                };
                wrapping((0, b + d)).with_bits(zeros, ones)
            }
            LShr | AShr => {
                let (few, many) = other.counts();
                let (a, b) = if op == LShr { (a, b) } else { self.ends() };
                let shifted = wrapping(hull([a >> few, a >> many, b >> few, b >> many]));
                if few == many { shifted.with_bits(self.zeros >> few, self.ones >> few) } else { shifted }
            }
            SMin => self.join(other).within(i64::MIN, self.max.min(other.max)),
            SMax => self.join(other).within(self.min.max(other.min), i64::MAX),
            UMin => self.join(other).meet(wrapping((a.min(c), b.min(d)))),
            UMax => self.join(other).meet(wrapping((a.max(c), b.max(d)))),
            UMulHi => wrapping((0, ((b as u128 * d as u128) >> bits) as i128)),
            SMulHi => self.exact_bounds(Mul, &other).map_or(full, |(min, max)| wrapping((min >> bits, max >> bits))),
            UDiv if c > 0 => wrapping((a / d, b / c)),
            URem if c > 0 => wrapping((0, b.min(d - 1))),
            SDiv | SRem if other.min > 0 => {
                let ((a, b), (c, d)) = (self.ends(), other.ends());
                wrapping(if op == SDiv {
                    hull([a / c, a / d, b / c, b / d])
                } else {
                    (a.clamp(1 - d, 0), b.clamp(0, d - 1))
                })
            }
            _ => full,
        }
    }

    /// The clear and set bits of an operation whose carries only go upward.
    fn low_bits(&self, op: BinaryOp, other: &Self) -> (u64, u64) {
        let known = mask(((self.zeros | self.ones) & (other.zeros | other.ones)).trailing_ones());
        let split = |pattern: u64| (!pattern & known, pattern & known);
        match op {
            BinaryOp::Add if self.possible_ones() & other.possible_ones() == 0 => {
                (self.zeros & other.zeros, self.ones | other.ones)
            }
            BinaryOp::Add => split(self.ones.wrapping_add(other.ones)),
            BinaryOp::Sub => split(self.ones.wrapping_sub(other.ones)),
            BinaryOp::Mul => {
                let (zeros, ones) = split(self.ones.wrapping_mul(other.ones));
                (zeros | mask((self.trailing_zeros() + other.trailing_zeros()).min(64)), ones)
            }
            _ => match other.counts() {
                (few, many) if few == many => (self.zeros << few | mask(few), self.ones << few),
                (few, _) => (mask((few + self.trailing_zeros()).min(64)), 0),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Comparison, FloatEnv, eval};

    /// Some bits, and the other members that a range around them is to have.
    fn sample() -> impl Strategy<Value = (u64, u64, bool)> {
        let edgy = || {
            (any::<i64>(), 0..64u32, 0..64u32)
                .prop_map(|(x, right, left)| ((x >> right) << (left % 5 * left % 64)) as u64)
        };
        (edgy(), edgy(), any::<bool>())
    }

    fn around((member, other, is_near): (u64, u64, bool), bits: u32) -> (u64, Range) {
        let other = if is_near { member.wrapping_add(other % 7) } else { other };
        (member & mask(bits), Range::exactly(member, bits).join(Range::exactly(other, bits)))
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_result_lies_in_its_range(a in sample(), b in sample(), width in 0..4u32) {
            use BinaryOp::*;
            use Comparison::*;
            let bits = 8 << width;
            let ((x, left), (y, right)) = (around(a, bits), around(b, bits));
            let arithmetic = [Add, Sub, Mul, SMulHi, UMulHi, SDiv, UDiv, SRem, URem, SMin, SMax, UMin, UMax];
            for op in arithmetic.into_iter().chain([And, Or, Xor, Shl, LShr, AShr, RotateLeft]) {
                let result = Range::exactly(eval::binary(op, bits, x, y, &FloatEnv::IEEE), bits);
                prop_assert!(left.binary(op, right).contains(&result), "{op:?} {left:?} {right:?}");
            }
            for comparison in [Eq, Ne, SLt, SLe, ULt, ULe] {
                let holds = eval::compare(comparison, bits, x, y);
                prop_assert_ne!(left.decide(comparison, &right), Some(!holds));
                prop_assert!(!holds || left.assuming(comparison, true, right).contains(&Range::exactly(x, bits)));
                prop_assert!(!holds || right.assuming(comparison, false, left).contains(&Range::exactly(y, bits)));
            }
            for (cast, to) in [(Cast::Truncate, 8), (Cast::ZeroExtend, 64), (Cast::SignExtend, 64)] {
                let result = Range::exactly(eval::cast(cast, bits, to, x, &FloatEnv::IEEE), to);
                prop_assert!(left.resize(cast, to).contains(&result), "{cast:?} {left:?}");
            }
        }
    }
}
