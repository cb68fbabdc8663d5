//! What is known of one integer: a signed interval and some of its bits.

use crate::Comparison;
use crate::eval::{mask, signed};

/// A set of integers that is never empty. A `Bool` lies in `0..=1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub min: i64,
    pub max: i64,
    /// The bits, within the width, that are known to be clear.
    pub zeros: u64,
    pub ones: u64,
    pub bits: u32,
}

/// The value of some bits as [`Range`] counts it.
fn value_of(pattern: u64, bits: u32) -> i64 {
    if bits == 1 { (pattern & 1) as i64 } else { signed(pattern, bits) }
}

impl Range {
    #[inline]
    pub fn full(bits: u32) -> Self {
        let max = mask(bits.max(2) - 1) as i64;
        Self { min: if bits == 1 { 0 } else { !max }, max, zeros: 0, ones: 0, bits }
    }

    #[inline]
    pub fn exactly(pattern: u64, bits: u32) -> Self {
        let value = value_of(pattern, bits);
        Self { min: value, max: value, zeros: !pattern & mask(bits), ones: pattern & mask(bits), bits }
    }

    /// The integers `min..=max`, wrapped to the width.
    pub fn wrapping(min: i128, max: i128, bits: u32) -> Self {
        let (low, high) = (value_of(min as u64, bits), value_of(max as u64, bits));
        let full = Self::full(bits);
        if max.checked_sub(min) == Some(i128::from(high) - i128::from(low)) { full.within(low, high) } else { full }
    }

    pub fn constant(&self) -> Option<u64> {
        (self.min == self.max).then_some(self.min as u64 & mask(self.bits))
    }

    pub fn is_full(&self) -> bool {
        *self == Self::full(self.bits)
    }

    pub fn unsigned_min(&self) -> u64 {
        if self.min >= 0 || self.max < 0 { self.min as u64 & mask(self.bits) } else { self.ones }
    }

    pub fn unsigned_max(&self) -> u64 {
        if self.min >= 0 || self.max < 0 { self.max as u64 & mask(self.bits) } else { self.possible_ones() }
    }

    pub fn possible_ones(&self) -> u64 {
        !self.zeros & mask(self.bits)
    }

    /// The number of low bits that are known to be clear.
    pub fn trailing_zeros(&self) -> u32 {
        self.zeros.trailing_ones()
    }

    pub fn fits_signed(&self, bits: u32) -> bool {
        let limit = Self::full(bits);
        self.min >= limit.min && self.max <= limit.max
    }

    pub fn fits_unsigned(&self, bits: u32) -> bool {
        self.unsigned_max() <= mask(bits)
    }

    pub fn contains(&self, other: &Self) -> bool {
        self.min <= other.min && other.max <= self.max && self.zeros & !other.zeros == 0 && self.ones & !other.ones == 0
    }

    /// A range that holds both.
    pub fn join(self, other: Self) -> Self {
        let (min, max) = (self.min.min(other.min), self.max.max(other.max));
        Self { min, max, zeros: self.zeros & other.zeros, ones: self.ones & other.ones, bits: self.bits }
    }

    /// What both say of one value. They contradict each other only in code that never runs, and then `self` stands.
    #[inline]
    pub fn meet(self, other: Self) -> Self {
        let (min, max) = (self.min.max(other.min), self.max.min(other.max));
        let both = Self { min, max, zeros: self.zeros | other.zeros, ones: self.ones | other.ones, bits: self.bits };
        if both == self { self } else { both.tightened().unwrap_or(self) }
    }

    pub fn within(self, min: i64, max: i64) -> Self {
        self.meet(Self { min, max, ..self })
    }

    pub fn with_bits(self, zeros: u64, ones: u64) -> Self {
        self.meet(Self { zeros: zeros & mask(self.bits), ones: ones & mask(self.bits), ..self })
    }

    /// Lets the interval and the bits inform each other.
    fn tightened(mut self) -> Option<Self> {
        let sign = if self.bits == 1 { 0 } else { 1 << (self.bits - 1) };
        self.min = self.min.max(value_of(self.ones | (sign & !self.zeros), self.bits));
        self.max = self.max.min(value_of(self.possible_ones() & !(sign & !self.ones), self.bits));
        if self.min > self.max || self.zeros & self.ones != 0 {
            return None;
        }
        let low = mask((self.zeros | self.ones).trailing_ones().min(self.bits - 1));
        self.min = self.min.checked_add((self.ones.wrapping_sub(self.min as u64) & low) as i64)?;
        self.max = self.max.checked_sub(((self.max as u64).wrapping_sub(self.ones) & low) as i64)?;
        let shared = !mask(64 - (self.min ^ self.max).leading_zeros()) & mask(self.bits);
        self.zeros |= !self.min as u64 & shared;
        self.ones |= self.min as u64 & shared;
        (self.min <= self.max && self.zeros & self.ones == 0).then_some(self)
    }

    /// The outcome of an integer comparison, if the ranges settle it.
    pub fn decide(&self, comparison: Comparison, other: &Self) -> Option<bool> {
        let settle = |always: bool, never: bool| (always || never).then_some(always);
        match comparison {
            Comparison::Eq => {
                let differ = self.zeros & other.ones != 0 || self.ones & other.zeros != 0;
                let same = self.min == self.max && self == other;
                settle(same, differ || self.max < other.min || other.max < self.min)
            }
            Comparison::SLt => settle(self.max < other.min, self.min >= other.max),
            Comparison::ULt => {
                settle(self.unsigned_max() < other.unsigned_min(), self.unsigned_min() >= other.unsigned_max())
            }
            Comparison::Ne => self.decide(Comparison::Eq, other).map(|holds| !holds),
            Comparison::SLe => other.decide(Comparison::SLt, self).map(|holds| !holds),
            Comparison::ULe => other.decide(Comparison::ULt, self).map(|holds| !holds),
            _ => None,
        }
    }

    /// Keeps the values for which a comparison with `other` can hold, with `self` on the left or on the right.
    pub fn assuming(self, comparison: Comparison, is_left: bool, other: Self) -> Self {
        let strict = i64::from(matches!(comparison, Comparison::SLt | Comparison::ULt));
        let below = || self.within(i64::MIN, other.max.saturating_sub(strict));
        let above = || self.within(other.min.saturating_add(strict), i64::MAX);
        match (comparison, is_left) {
            (Comparison::Eq, _) => self.meet(other),
            (Comparison::Ne, _) if other.min == other.max && self.min < self.max => {
                self.within(self.min + i64::from(self.min == other.min), self.max - i64::from(self.max == other.min))
            }
            (Comparison::SLt | Comparison::SLe, true) => below(),
            (Comparison::SLt | Comparison::SLe, false) => above(),
            (Comparison::ULt | Comparison::ULe, true) if other.min >= 0 => below().within(0, i64::MAX),
            (Comparison::ULt | Comparison::ULe, false) if self.min >= 0 => {
                self.within((other.unsigned_min() as i64).saturating_add(strict), i64::MAX)
            }
            _ => self,
        }
    }
}
