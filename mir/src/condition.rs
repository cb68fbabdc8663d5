//! What selects and branches test. How flags come to hold it is the chip's business.

use smallvec::{SmallVec, smallvec};

use crate::{Alu, Operand};

/// A relation between two words `a` and `b`. A chip has only some of those on floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    /// `a`, which is all ones or zero, is all ones.
    Mask,
    Equal,
    SignedLess,
    UnsignedLess,
    /// The unsigned sum overflows.
    Carries,
    /// The lowest bit of `a` is set.
    Odd,
    /// The result of an integer operation is zero.
    Zero(Alu),
    /// Its top bit is set.
    Negative(Alu),
    /// These three are IEEE 754's.
    FloatEqual,
    FloatLess,
    FloatAtMost,
    /// `a < b` as floats, where denormals are zero and a NaN lies beyond the infinity of its sign.
    FlushedLess,
    /// The same for their magnitudes.
    MagnitudeLess,
}

impl Relation {
    pub fn all() -> impl Iterator<Item = Relation> {
        use Relation::*;
        let plain = [
            Mask,
            Equal,
            SignedLess,
            UnsignedLess,
            Carries,
            Odd,
            FloatEqual,
            FloatLess,
            FloatAtMost,
            FlushedLess,
            MagnitudeLess,
        ];
        plain.into_iter().chain(Alu::all().flat_map(|alu| [Zero(alu), Negative(alu)]))
    }

    /// Whether it holds, unless it involves floats.
    pub fn exact(self, a: u32, b: u32) -> Option<bool> {
        Some(match self {
            Self::Mask => a != 0,
            Self::Equal => a == b,
            Self::SignedLess => (a as i32) < b as i32,
            Self::UnsignedLess => a < b,
            Self::Carries => a.checked_add(b).is_none(),
            Self::Odd => a % 2 == 1,
            Self::Zero(alu) => alu.exact(a, b)? == 0,
            Self::Negative(alu) => alu.exact(a, b)? >> 31 == 1,
            _ => return None,
        })
    }
}

/// Passes in the lanes where the relation holds, or without `holds` where it does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Test {
    pub relation: Relation,
    pub inputs: [Operand; 2],
    pub holds: bool,
}

impl Test {
    pub fn new(relation: Relation, a: Operand, b: Operand) -> Self {
        Self { relation, inputs: [a, b], holds: true }
    }

    pub fn negated(self) -> Self {
        Self { holds: !self.holds, ..self }
    }
}

/// Holds in the lanes where every test passes. There is at least one. A chip may be unable to join some tests.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Condition {
    pub tests: SmallVec<[Test; 2]>,
}

/// A derived one would copy the tests through an iterator.
impl Clone for Condition {
    #[inline]
    fn clone(&self) -> Self {
        Self { tests: SmallVec::from_slice(&self.tests) }
    }
}

impl From<Test> for Condition {
    fn from(test: Test) -> Self {
        Self { tests: smallvec![test] }
    }
}
