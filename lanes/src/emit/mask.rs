//! Truth values. Each is a mask: a word of all ones in the lanes where it holds, and zero in the others.
//!
//! A mask also remembers the tests that made it. Code nearby repeats those instead of reading it, and a mask
//! that nobody reads is never computed.

use quadrille_mir::{Alu, Condition, Op, Operand, Relation, Test};
use smallvec::{SmallVec, smallvec};

use super::{Emitter, ZERO};
use crate::Isa;
use Operand::Const;

pub const TRUE: Operand = Const(u32::MAX);
pub const FALSE: Operand = ZERO;

/// Longer chains cost more to repeat than a mask costs to keep.
const MAX_TESTS: usize = 4;
const INFINITY: u32 = f32::INFINITY.to_bits();
const NEG_INFINITY: u32 = f32::NEG_INFINITY.to_bits();

#[derive(Clone)]
pub(super) enum Predicate {
    Word { mask: Operand, holds: bool },
    Tests { condition: Condition, holds: bool },
}

impl Predicate {
    fn test(relation: Relation, a: Operand, b: Operand) -> Self {
        Self::Tests { condition: Test::new(relation, a, b).into(), holds: true }
    }

    fn negated(self) -> Self {
        match self {
            Self::Word { mask, holds } => Self::Word { mask, holds: !holds },
            Self::Tests { condition, .. } if condition.tests.len() == 1 => {
                Self::Tests { condition: condition.tests[0].negated().into(), holds: true }
            }
            Self::Tests { condition, holds } => Self::Tests { condition, holds: !holds },
        }
    }

    fn tests(&self) -> Option<SmallVec<[Test; 2]>> {
        match *self {
            Self::Word { mask, holds } => Some(smallvec![Test { relation: Relation::Mask, inputs: [mask; 2], holds }]),
            Self::Tests { ref condition, holds } => holds.then(|| condition.tests.clone()),
        }
    }

    /// One condition for both.
    fn and<I: Isa>(&self, other: &Self) -> Option<Condition> {
        let both = Condition { tests: self.tests()?.into_iter().chain(other.tests()?).collect() };
        (both.tests.len() <= MAX_TESTS && I::can_test(&both)).then_some(both)
    }
}

impl<I: Isa> Emitter<I> {
    pub(super) fn predicate(&self, mask: Operand) -> Predicate {
        let known = match mask {
            Operand::Reg(reg) => self.predicates.get(&reg).filter(|predicate| {
                matches!(predicate, Predicate::Word { .. }) || self.cold || self.regs[reg].block == self.block.as_u32()
            }),
            _ => None,
        };
        known.cloned().unwrap_or(Predicate::Word { mask, holds: true })
    }

    /// A condition, and whether the predicate holds with it or against it.
    pub(super) fn condition(&self, predicate: Predicate) -> (Condition, bool) {
        match predicate {
            Predicate::Tests { condition, holds } => (condition, holds),
            Predicate::Word { mask, holds } => (Test::new(Relation::Mask, mask, mask).into(), holds),
        }
    }

    fn remember(&mut self, mask: Operand, predicate: Predicate) -> Operand {
        if let Operand::Reg(reg) = mask {
            self.predicates.entry(reg).or_insert(predicate);
        }
        mask
    }

    fn choose(&mut self, predicate: Predicate, if_true: Operand, if_false: Operand) -> Operand {
        let (condition, holds) = self.condition(predicate);
        let (if_true, if_false) = if holds { (if_true, if_false) } else { (if_false, if_true) };
        self.pure(Op::Select { condition, if_true, if_false })
    }

    fn mask_of(&mut self, predicate: Predicate) -> Operand {
        let mask = self.choose(predicate.clone(), TRUE, FALSE);
        self.remember(mask, predicate)
    }

    /// The mask of a relation that the chip has.
    pub fn test(&mut self, relation: Relation, a: Operand, b: Operand) -> Operand {
        self.mask_of(Predicate::test(relation, a, b))
    }

    pub fn select(&mut self, mask: Operand, if_true: Operand, if_false: Operand) -> Operand {
        match (mask, self.predicate(mask), if_true, if_false) {
            (TRUE, ..) => if_true,
            (FALSE, ..) => if_false,
            _ if if_true == if_false => if_true,
            (_, _, TRUE, FALSE) => mask,
            (_, Predicate::Word { holds: true, .. }, _, ZERO) => self.alu(Alu::AndBytes, mask, if_true),
            (_, predicate, ..) => self.choose(predicate, if_true, if_false),
        }
    }

    /// A condition under which a load or store runs in just the lanes of a mask. `None` for all lanes.
    pub fn condition_for(&self, mask: Operand) -> Option<Condition> {
        let tests = self.predicate(mask).tests().or_else(|| Predicate::Word { mask, holds: true }.tests());
        tests.filter(|_| mask != TRUE).map(|tests| Condition { tests })
    }

    pub fn not(&mut self, mask: Operand) -> Operand {
        match self.predicate(mask).negated() {
            Predicate::Word { mask, holds: true } => mask,
            word @ Predicate::Word { .. } => {
                let inverse = self.unary(Alu::Not, mask);
                self.remember(inverse, word)
            }
            tests => self.mask_of(tests),
        }
    }

    pub fn and(&mut self, a: Operand, b: Operand) -> Operand {
        match (a, b) {
            (FALSE, _) | (_, FALSE) => FALSE,
            (TRUE, other) | (other, TRUE) => other,
            _ if a == b => a,
            _ => self.combine(a, b, true),
        }
    }

    pub fn or(&mut self, a: Operand, b: Operand) -> Operand {
        match (a, b) {
            (TRUE, _) | (_, TRUE) => TRUE,
            (FALSE, other) | (other, FALSE) => other,
            _ if a == b => a,
            _ => self.combine(a, b, false),
        }
    }

    /// `a && b` if `holds`, and otherwise `a || b`, which is `!(!a && !b)`.
    fn combine(&mut self, a: Operand, b: Operand, holds: bool) -> Operand {
        let signed = |predicate: Predicate| if holds { predicate } else { predicate.negated() };
        let is_word = |mask| matches!(self.predicate(mask), Predicate::Word { .. });
        let (a, b) = if is_word(b) { (b, a) } else { (a, b) };
        if is_word(b) {
            return self.alu(if holds { Alu::AndBytes } else { Alu::OrBytes }, a, b);
        }
        let (first, second) = (signed(self.predicate(a)), signed(self.predicate(b)));
        let (open, settled) = if holds { (TRUE, FALSE) } else { (FALSE, TRUE) };
        let direct = first.and::<I>(&second);
        let kept = if direct.is_some() && !is_word(a) { open } else { a };
        match direct.or_else(|| Predicate::Word { mask: a, holds }.and::<I>(&second)) {
            Some(condition) => {
                let mask = self.pure(Op::Select { condition: condition.clone(), if_true: kept, if_false: settled });
                self.remember(mask, Predicate::Tests { condition, holds })
            }
            None => self.choose(second, a, settled),
        }
    }

    pub fn all_of(&mut self, masks: &[Operand]) -> Operand {
        masks.iter().fold(TRUE, |all, &mask| self.and(all, mask))
    }

    pub fn any_of(&mut self, masks: &[Operand]) -> Operand {
        masks.iter().fold(FALSE, |any, &mask| self.or(any, mask))
    }

    pub fn equal(&mut self, a: Operand, b: Operand) -> Operand {
        let (a_span, b_span) = (self.span(a), self.span(b));
        match (a, b) {
            _ if a == b => TRUE,
            _ if a_span.max < b_span.min || b_span.max < a_span.min => FALSE,
            (word, ZERO) | (ZERO, word) => self.test(Relation::Equal, word, ZERO),
            _ => self.test(Relation::Equal, a, b),
        }
    }

    pub fn not_equal(&mut self, a: Operand, b: Operand) -> Operand {
        let equal = self.equal(a, b);
        self.not(equal)
    }

    pub fn less(&mut self, a: Operand, b: Operand, signed: bool) -> Operand {
        let (a_span, b_span) = (self.span(a), self.span(b));
        let signed = signed || (a_span.min >= 0 && b_span.min >= 0);
        match (a, b) {
            _ if a == b || (signed && a_span.min >= b_span.max) => FALSE,
            _ if signed && a_span.max < b_span.min => TRUE,
            _ if signed => self.test(Relation::SignedLess, a, b),
            (_, ZERO) => FALSE,
            (Const(a), Const(b)) => Const(if a < b { u32::MAX } else { 0 }),
            _ => self.test(Relation::UnsignedLess, a, b),
        }
    }

    pub fn at_most(&mut self, a: Operand, b: Operand, signed: bool) -> Operand {
        let greater = self.less(b, a, signed);
        self.not(greater)
    }

    /// Whether an unsigned sum overflows.
    pub fn carries(&mut self, a: Operand, b: Operand) -> Operand {
        match self.span(a).unsigned_max().checked_add(self.span(b).unsigned_max()) {
            Some(_) => FALSE,
            None => self.test(Relation::Carries, a, b),
        }
    }

    /// Whether a float is not a NaN of the given sign. `FlushedLess` orders those beyond the infinities.
    pub fn within_infinity(&mut self, word: Operand, negative: bool) -> Operand {
        match (self.is_never_nan(word), negative) {
            (true, _) => TRUE,
            (false, true) => self.less(word, Const(NEG_INFINITY + 1), false),
            (false, false) => self.less(word, Const(INFINITY + 1), true),
        }
    }

    /// `a < b`, or `a <= b`. With `finite`, neither is NaN.
    pub fn float_less(&mut self, a: Operand, b: Operand, or_equal: bool, finite: bool) -> Operand {
        if I::HAS_IEEE_FLOATS {
            return self.test(if or_equal { Relation::FloatAtMost } else { Relation::FloatLess }, a, b);
        }
        let order = if or_equal {
            Predicate::test(Relation::FlushedLess, b, a).negated()
        } else {
            Predicate::test(Relation::FlushedLess, a, b)
        };
        let order = self.mask_of(order);
        if finite {
            return order;
        }
        let (a_ordered, b_ordered) = (self.within_infinity(a, true), self.within_infinity(b, false));
        self.all_of(&[order, b_ordered, a_ordered])
    }

    pub fn float_equal(&mut self, a: Operand, b: Operand, finite: bool) -> Operand {
        let (a, b) = if matches!(a, Const(_)) { (b, a) } else { (a, b) };
        match b {
            _ if I::HAS_IEEE_FLOATS => self.test(Relation::FloatEqual, a, b),
            Const(bits) if bits << 1 == 0 => self.test(Relation::Zero(Alu::Shl), a, Const(1)),
            Const(_) if self.is_never_nan(b) => self.equal(a, b),
            _ => {
                let mut parts = [TRUE; 3];
                if a != b {
                    parts = [self.float_less(a, b, true, true), self.float_less(b, a, true, true), TRUE];
                }
                if !(finite || self.is_never_nan(a) || self.is_never_nan(b)) {
                    let size = self.alu_const(Alu::And, a, !(1 << 31));
                    parts[2] = self.within_infinity(size, false);
                }
                self.all_of(&parts)
            }
        }
    }
}
