//! What is known of each `F32`, so that IEEE arithmetic in software can leave work out.
//!
//! Forwards go bounds on a value's size and bits, and on its sign. Backwards goes whether anything can tell its -0
//! from +0. All of it assumes hardware that is not IEEE: there a native operation never gives -0 and ignores the sign
//! of a zero, and a denormal operand counts as a zero of its sign.

use cranelift_entity::{EntitySet, SecondaryMap};

use super::{Cfg, Ranges, instructions};
use crate::BinaryOp::*;
use crate::{Block, Cast, Function, Inst, Op, Type, UnaryOp, Value};

const DIGITS: i32 = f32::MANTISSA_DIGITS as i32;
/// The exponents of the least normal number and of its last place.
const LEAST_NORMAL: i32 = f32::MIN_EXP - 1;
const LEAST_UNIT: i32 = f32::MIN_EXP - DIGITS;
/// Beyond any float, so that only zero is a multiple of it.
const ZERO_UNIT: i32 = 1000;
/// If the signs of loop parameters have not settled after this many sweeps, nothing is claimed of them.
const MOST_SWEEPS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FloatRange {
    /// No magnitude is larger. This is infinite if the value may be infinite or NaN.
    pub largest: f64,
    /// The value is a multiple of 2 to this power.
    pub unit: i32,
    /// The most bits from its highest to its lowest that is set.
    pub digits: i32,
    /// Whether a number may have its sign bit set, and whether a zero or a denormal may.
    pub has_negatives: bool,
    pub has_negative_zero: bool,
}

impl Default for FloatRange {
    fn default() -> Self {
        Self { largest: f64::INFINITY, unit: LEAST_UNIT, digits: DIGITS, has_negatives: true, has_negative_zero: true }
    }
}

impl FloatRange {
    fn of_constant(value: f32) -> Self {
        let has_negatives = value.is_sign_negative();
        let signed = Self { has_negatives, has_negative_zero: has_negatives && !value.is_normal(), ..Self::default() };
        let zeros = (value.to_bits() | 1 << (DIGITS - 1)).trailing_zeros() as i32;
        let unit = (value.abs().to_bits() >> (DIGITS - 1)) as i32 - 1 + LEAST_UNIT + zeros;
        match value.abs() {
            0.0 => Self { largest: 0.0, unit: ZERO_UNIT, digits: 0, ..signed },
            size if size.is_normal() => Self { largest: size.into(), unit, digits: DIGITS - zeros, ..signed },
            _ => signed,
        }
    }

    /// Of multiples of 2^`unit` up to `largest`, before they are rounded. The signs are left open.
    fn unrounded(largest: f64, unit: i32) -> Self {
        // A power of two has one digit, so the bound itself does not count.
        let digits = (largest.log2().ceil() - f64::from(unit)).clamp(1.0, 1000.0) as i32;
        Self { largest, unit: unit.min(ZERO_UNIT), digits, ..Self::default() }
    }

    fn rounded(self) -> Self {
        let largest = self.largest * if self.digits <= DIGITS { 1.0 } else { 1.0 + f64::from(f32::EPSILON) };
        let largest = if largest <= f32::MAX.into() { largest } else { f64::INFINITY };
        Self { largest, unit: self.unit.max(LEAST_UNIT), digits: self.digits.min(DIGITS), ..self }
    }

    fn unrounded_sum(self, other: Self) -> Self {
        let has_negatives = self.has_negatives || other.has_negatives;
        let has_negative_zero = self.has_negative_zero && other.has_negative_zero;
        Self {
            has_negatives,
            has_negative_zero,
            ..Self::unrounded(self.largest + other.largest, self.unit.min(other.unit))
        }
    }

    fn unrounded_product(self, other: Self) -> Self {
        let largest = if self.is_finite() && other.is_finite() { self.largest * other.largest } else { f64::INFINITY };
        let product = Self::unrounded(largest, self.unit + other.unit);
        let digits = self.digits + other.digits - i32::from(self.digits.min(other.digits) == 1);
        let has_negatives = self.has_negatives || other.has_negatives;
        Self { digits: digits.min(product.digits), has_negatives, has_negative_zero: has_negatives, ..product }
    }

    fn union(self, other: Self) -> Self {
        Self {
            largest: self.largest.max(other.largest),
            unit: self.unit.min(other.unit),
            digits: self.digits.max(other.digits),
            has_negatives: self.has_negatives || other.has_negatives,
            has_negative_zero: self.has_negative_zero || other.has_negative_zero,
        }
    }

    fn negated(self) -> Self {
        Self { has_negatives: true, has_negative_zero: true, ..self }
    }

    pub fn is_finite(self) -> bool {
        self.largest.is_finite()
    }

    /// Whether every multiple of its unit is zero or a normal number.
    pub fn avoids_denormals(self) -> bool {
        self.unit >= LEAST_NORMAL
    }
}

/// What is known of one `IeeeAdd`, `IeeeSub` or `IeeeMul`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rounding {
    pub operands: [FloatRange; 2],
    pub result: FloatRange,
    /// The result has at most 24 digits before it is rounded.
    pub is_exact: bool,
    /// A zero result is never negative, or nothing would notice.
    pub ignores_zero_sign: bool,
}

pub struct Floats {
    ranges: SecondaryMap<Value, FloatRange>,
    roundings: SecondaryMap<Value, Rounding>,
}

impl Floats {
    /// For a scalarized function.
    pub fn new(function: &Function, integers: &Ranges) -> Self {
        let mut floats = Self { ranges: SecondaryMap::new(), roundings: SecondaryMap::new() };
        if function.values.values().any(|inst| inst.op.is_ieee()) {
            let cfg = Cfg::new(function);
            let sources = sources_of_params(function, &cfg);
            floats.find_ranges(function, &cfg, &sources, integers);
            let signed = floats.signed_zeros(function, &cfg, &sources);
            for (value, _) in instructions(function, &cfg).filter(|(_, inst)| inst.op.is_ieee()) {
                floats.roundings[value].ignores_zero_sign = !signed.contains(value);
            }
        }
        floats
    }

    /// It claims nothing of an instruction that was added since the analysis.
    pub fn rounding(&self, value: Value) -> Rounding {
        self.roundings[value]
    }

    fn range(&self, function: &Function, value: Value) -> FloatRange {
        function
            .as_constant(value)
            .map_or(self.ranges[value], |bits| FloatRange::of_constant(f32::from_bits(bits as u32)))
    }

    /// A loop parameter has any size, and is taken to have no sign until a sweep shows one.
    fn find_ranges(&mut self, function: &Function, cfg: &Cfg, sources: &Sources, integers: &Ranges) {
        let floats_of =
            |block: Block| function.blocks[block].params.iter().filter(|&&it| function.type_of(it) == Type::F32);
        let carried = cfg.order().iter().filter(|&&block| cfg.is_reentered(block));
        let carried: Vec<Value> = carried.flat_map(|&block| floats_of(block)).copied().collect();
        for &param in &carried {
            self.ranges[param] = FloatRange { has_negatives: false, has_negative_zero: false, ..FloatRange::default() };
        }
        for sweep in 1.. {
            for &block in cfg.order() {
                for &param in floats_of(block).filter(|_| !cfg.is_reentered(block)) {
                    self.ranges[param] = self.union_of(function, &sources[param]);
                }
                for &value in function.blocks[block].body.iter().filter(|&&it| function.type_of(it) == Type::F32) {
                    self.ranges[value] = self.transfer(function, value, block, integers);
                }
            }
            let mut is_settled = true;
            for &param in &carried {
                let passed =
                    if sweep < MOST_SWEEPS { self.union_of(function, &sources[param]) } else { FloatRange::default() };
                let widened = self.ranges[param].union(passed);
                is_settled &= std::mem::replace(&mut self.ranges[param], widened) == widened;
            }
            if is_settled {
                break;
            }
        }
    }

    fn union_of(&self, function: &Function, values: &[Value]) -> FloatRange {
        values.iter().map(|&value| self.range(function, value)).reduce(FloatRange::union).unwrap_or_default()
    }

    fn transfer(&mut self, function: &Function, value: Value, block: Block, integers: &Ranges) -> FloatRange {
        let Inst { op, ref args, .. } = function.values[value];
        match op.native() {
            Op::Unary(UnaryOp::FNeg) => self.range(function, args[0]).negated(),
            Op::Unary(UnaryOp::FAbs) => {
                FloatRange { has_negatives: false, has_negative_zero: false, ..self.range(function, args[0]) }
            }
            Op::Binary(FMin | FMax) => self.union_of(function, args),
            Op::Select => self.union_of(function, &args[1..]),
            Op::Cast(Cast::SignedToFloat) => {
                let whole = integers.at(function, args[0], block);
                let largest = whole.min.unsigned_abs().max(whole.max.unsigned_abs()) as f64;
                let range = FloatRange::unrounded(largest, whole.trailing_zeros() as i32).rounded();
                FloatRange { has_negatives: whole.min < 0, has_negative_zero: false, ..range }
            }
            Op::Binary(native @ (FAdd | FSub | FMul)) => {
                let operands @ [a, b] = [0, 1].map(|index| self.range(function, args[index]));
                let constant = function.as_constant(args[1]).map(|bits| f32::from_bits(bits as u32));
                let mut exact = match native {
                    FAdd => a.unrounded_sum(b),
                    FSub => a.unrounded_sum(constant.map_or(b.negated(), |it| FloatRange::of_constant(-it))),
                    _ => a.unrounded_product(b),
                };
                if native == FMul && args[0] == args[1] {
                    (exact.has_negatives, exact.has_negative_zero) = (false, false);
                }
                let keeps_zeros = constant.is_some_and(|it| it > 0.0 && (it >= 1.0 || exact.avoids_denormals()));
                exact.has_negative_zero &= op.is_ieee() && (a.has_negative_zero || native != FMul || !keeps_zeros);
                let result = exact.rounded();
                if op.is_ieee() {
                    let is_exact = exact.digits <= DIGITS;
                    self.roundings[value] = Rounding { operands, result, is_exact, ignores_zero_sign: false };
                    return result;
                }
                // A NaN of either sign becomes an infinity, and an overflow may become the largest float.
                let has_negatives = result.has_negatives || !result.is_finite();
                let unbounded = FloatRange { has_negatives, has_negative_zero: false, ..FloatRange::default() };
                if result.is_finite() { result } else { unbounded }
            }
            _ => FloatRange::default(),
        }
    }

    /// The values that may be -0 where something can tell.
    fn signed_zeros(&self, function: &Function, cfg: &Cfg, sources: &Sources) -> EntitySet<Value> {
        let mut pending: Vec<Value> = Vec::new();
        for &block in cfg.order() {
            if let crate::Terminator::Return(result) = function.blocks[block].terminator {
                pending.extend(result);
            }
        }
        for (_, inst) in instructions(function, cfg) {
            let is_blind = matches!(
                inst.op,
                Op::Compare(_)
                    | Op::Cast(Cast::FloatToSigned)
                    | Op::Unary(UnaryOp::FAbs)
                    | Op::Binary(FAdd | FSub | FMul)
            );
            if !is_blind && !passes_sign(inst) {
                pending.extend(&inst.args);
            }
        }
        let mut signed = EntitySet::new();
        while let Some(value) = pending.pop() {
            let inst = &function.values[value];
            if self.range(function, value).has_negative_zero && signed.insert(value) {
                pending.extend(if passes_sign(inst) { &inst.args[..] } else { &sources[value] });
            }
        }
        signed
    }
}

/// Whether the sign of a zero operand can change only the sign of a zero result.
fn passes_sign(inst: &Inst) -> bool {
    matches!(inst.op, Op::Binary(IeeeAdd | IeeeSub | IeeeMul | FMin | FMax) | Op::Unary(UnaryOp::FNeg) | Op::Select)
}

/// What the edges pass to each block parameter of type `F32`.
type Sources = SecondaryMap<Value, Vec<Value>>;

fn sources_of_params(function: &Function, cfg: &Cfg) -> Sources {
    let mut sources = Sources::new();
    for edge in cfg.order().iter().flat_map(|&block| function.blocks[block].terminator.edges()) {
        for (&param, &arg) in function.blocks[edge.target].params.iter().zip(&edge.args) {
            if function.type_of(param) == Type::F32 {
                sources[param].push(arg);
            }
        }
    }
    sources
}
