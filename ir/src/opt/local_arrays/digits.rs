//! Finds a formula for a number that is known at each cell of a local array.

use smallvec::SmallVec;

use crate::analysis::{Linear, Term};
use crate::eval::signed;
use crate::opt::edit::Emit;
use crate::opt::memory::build_sum;
use crate::{BinaryOp, Builder};

/// One quotient for each dimension of a local array.
const MOST_QUOTIENTS: u32 = 3;
/// How many divisors are tried for each.
const TRIES: usize = 8;

/// `constant + Σ factor × (cell / divisor)`.
#[derive(Clone, Default)]
pub struct Formula {
    constant: i64,
    /// Divisors and factors.
    quotients: SmallVec<[(i64, i64); 3]>,
}

impl Formula {
    /// One that gives each sample's number, modulo `bits`, at its cell.
    pub fn fit(mut samples: Vec<(i64, i64)>, bits: u32) -> Option<Self> {
        samples.sort_unstable();
        Self::fit_sorted(&samples, bits, MOST_QUOTIENTS)
    }

    fn fit_sorted(samples: &[(i64, i64)], bits: u32, quotients: u32) -> Option<Self> {
        let &(first, constant) = samples.first()?;
        let gain = |number: i64| signed(number.wrapping_sub(constant) as u64, bits);
        let Some(at) = samples.iter().position(|&(_, number)| gain(number) != 0) else {
            return Some(Self { constant, ..Self::default() });
        };
        // The first change must be where a quotient goes up by one.
        let (before, (after, number), left) = (samples[at - 1].0, samples[at], quotients.checked_sub(1)?);
        let steps_here = |divisor: &i64| before / divisor == first / divisor && after / divisor == first / divisor + 1;
        (1..=after).filter(steps_here).take(TRIES).find_map(|divisor| {
            let less = |&(cell, own): &(i64, i64)| (cell, own.wrapping_sub(gain(number).wrapping_mul(cell / divisor)));
            let mut rest = Self::fit_sorted(&Vec::from_iter(samples.iter().map(less)), bits, left)?;
            rest.quotients.push((divisor, gain(number)));
            Some(rest)
        })
    }

    pub fn cell() -> Self {
        Self { constant: 0, quotients: [(1, 1)][..].into() }
    }

    pub fn value(&self, cell: i64) -> i64 {
        self.quotients.iter().fold(self.constant, |sum, it| sum.wrapping_add(it.1.wrapping_mul(cell / it.0)))
    }

    pub fn cost(&self) -> u32 {
        self.quotients.len() as u32
    }

    pub fn at(&self, builder: &mut Builder, cell: &Cell, bits: u32) -> Linear {
        let mut sum = Linear { constant: self.constant, ..Linear::default() };
        for &(divisor, factor) in &self.quotients {
            let quotient = cell.quotient(divisor).unwrap_or_else(|| {
                let number = build_sum(builder, &cell.number, bits);
                let quotient = builder.with_constant(BinaryOp::UDiv, number, (divisor * cell.unit) as u64);
                Linear { terms: [(Term::Value(quotient), 1)][..].into(), constant: 0 }
            });
            sum.add_multiple(&quotient, factor);
        }
        sum
    }
}

/// The number of the cell that a load reads.
#[derive(Clone, PartialEq)]
pub struct Cell {
    /// In `unit`s to a cell.
    number: Linear,
    unit: i64,
    /// The least and the most that each of its terms can be.
    bounds: SmallVec<[(i64, i64); 4]>,
}

impl Cell {
    /// The most numbers that [`is_among`](Self::is_among) goes through at once.
    const MOST_NUMBERS: usize = 1 << 16;

    /// For an offset in bytes, whose terms are multiples of `pitch`. Also returns how far into the cell it is.
    pub fn at(offset: &Linear, bounds: &[(i64, i64)], pitch: i64) -> Option<(Self, i64)> {
        let within = offset.constant.rem_euclid(pitch);
        let number = Linear { constant: offset.constant - within, ..offset.clone() };
        let mut cell = Self { number, bounds: bounds.into(), unit: pitch };
        // A sum that may wrap does not divide term by term.
        if cell.span(|_| true).is_some_and(|ends| ends.into_iter().all(|end| i32::try_from(end).is_ok())) {
            cell.number.terms.iter_mut().for_each(|term| term.1 /= pitch);
            (cell.number.constant, cell.unit) = (cell.number.constant / pitch, 1);
        }
        let divides = offset.terms.iter().all(|term| term.1 % pitch == 0);
        (divides && (cell.unit as u64).is_power_of_two()).then_some((cell, within))
    }

    /// The least and the most that the constant comes to with the terms whose factors are chosen.
    fn span(&self, is_chosen: impl Fn(i64) -> bool) -> Option<[i64; 2]> {
        let mut terms = self.number.terms.iter().zip(&self.bounds).filter(|(term, _)| is_chosen(term.1));
        terms.try_fold([self.number.constant; 2], |[low, high], (&(_, factor), &(min, max))| {
            let (a, b) = (min.checked_mul(factor)?, max.checked_mul(factor)?);
            Some([low.checked_add(a.min(b))?, high.checked_add(a.max(b))?])
        })
    }

    /// The terms that `divisor` divides, if the others never carry into them.
    fn quotient(&self, divisor: i64) -> Option<Linear> {
        let [least, most] = self.span(|factor| factor % divisor != 0)?.map(|end| end.div_euclid(divisor));
        let whole = self.number.terms.iter().filter(|term| term.1 % divisor == 0);
        let terms = whole.map(|&(term, factor)| (term, factor / divisor)).collect();
        (least == most && self.unit == 1).then_some(Linear { terms, constant: least })
    }

    /// Whether it is sure to be one of some sorted numbers.
    pub fn is_among(&self, cells: &[i64]) -> bool {
        let mut numbers = vec![self.number.constant];
        for (&(_, factor), &(min, max)) in self.number.terms.iter().zip(&self.bounds) {
            if max.abs_diff(min) >= (Self::MOST_NUMBERS / numbers.len().max(1)) as u64 {
                return false;
            }
            let moved = |&number: &i64| (min..=max).map(move |term| number.wrapping_add(term.wrapping_mul(factor)));
            numbers = numbers.iter().flat_map(moved).collect();
            numbers.sort_unstable();
            numbers.dedup();
        }
        self.unit == 1 && numbers.iter().all(|number| cells.binary_search(number).is_ok())
    }
}
