//! How much of float arithmetic a kernel uses.

use fastrand::Rng;
use quadrille_hostrt::Floats;

use super::super::types::{FLOAT_BOUND, Type};
use super::Generator;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FloatUse {
    /// The QPU's own arithmetic, on moderate values. Its quotients and roots have more than one right result.
    Native,
    Moderate,
    /// Also overflow, underflow, signed zeros, infinities and NaNs.
    Extreme,
}

const EXTREMES: [f64; 12] =
    [0.0, 0.0, 1e-42, 1.2e-38, 3e-36, 1e-31, 1e-19, 1e19, 6e30, 3.4e38, f64::INFINITY, f64::NAN];

impl FloatUse {
    pub fn new(rng: &mut Rng) -> Self {
        [Self::Native, Self::Moderate, Self::Extreme, Self::Extreme][rng.usize(..4)]
    }

    pub fn floats(self) -> Floats {
        if self == Self::Native { Floats::Native } else { Floats::Ieee }
    }

    /// Defines the macro that every stored or passed float goes through. It leaves one NaN, or else moderate values
    /// and, as `clamp` may choose either, one zero.
    pub fn tame_macro(self) -> String {
        match self {
            Self::Extreme => "#define TAME(T, x) (isnan(x) ? (T)as_float(0x7fc00000) : (x))".into(),
            _ => format!("#define TAME(T, x) (clamp(x, (T)-{FLOAT_BOUND}, (T){FLOAT_BOUND}) + (T)0)"),
        }
    }
}

impl Generator {
    /// The bits of one element. Only if it `may_be_special` is a float ever infinite or NaN.
    pub fn sample(&mut self, ty: Type, may_be_special: bool) -> u64 {
        if !ty.is_float() || self.float_use != FloatUse::Extreme || !self.one_in(6) {
            return ty.sample(&mut self.rng);
        }
        let size = self.pick(&EXTREMES[..EXTREMES.len() - if may_be_special { 0 } else { 2 }]);
        ty.float_bits(if self.rng.bool() && !size.is_nan() { -size } else { size })
    }

    pub fn sample_bytes(&mut self, ty: Type, elements: usize) -> Vec<u8> {
        (0..elements).flat_map(|_| self.sample(ty, true).to_le_bytes().into_iter().take(ty.element_bytes())).collect()
    }

    /// An operand for what may or may not take a denormal for zero. A product always does, or never, unless the
    /// front end folds it.
    pub fn normal_operand(&self) -> &'static str {
        if self.float_use == FloatUse::Extreme { "$ * (n ? 1 : 1)" } else { "$" }
    }

    pub fn float_quotient(&mut self, ty: Type) -> Option<&'static str> {
        match self.float_use {
            FloatUse::Native if ty.bits == 32 => None,
            FloatUse::Extreme => Some(self.pick(&["$ / $", "$ / $", "sqrt($)"])),
            _ => Some(self.pick(&["$ / (fabs($) + 1)", "$ / 3", "$ / 8", "sqrt(fabs($))"])),
        }
    }

    pub fn float_builtin(&mut self) -> String {
        match self.rng.u32(..11) {
            // Either zero is the least of both.
            0 | 1 if self.float_use == FloatUse::Extreme => format!("({}($, $) + 0)", self.pick(&["fmin", "fmax"])),
            0 | 1 => format!("{}($, $)", self.pick(&["fmin", "fmax"])),
            2 | 3 => format!("{}({})", self.pick(&["floor", "ceil"]), self.normal_operand()),
            _ => self
                .pick(&["fabs($)", "trunc($)", "rint($)", "round($)", "step($, $)", "fdim($, $)", "fma($, $, $)"])
                .into(),
        }
    }
}
