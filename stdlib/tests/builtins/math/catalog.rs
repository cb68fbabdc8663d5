//! Each math function with its reference and its bounds, from tables 7.1, 7.2 and 10.1 of OpenCL 1.2. In the full
//! profile we promise more of quotients and square roots.

use std::f64::consts::PI;

use super::reference as r;
use crate::support::{Machine, Number};

#[derive(Clone, Copy)]
pub enum Reference {
    Unary(fn(f64) -> f64),
    Binary(fn(f64, f64) -> f64),
    WithInt(fn(f64, i32) -> f64),
    Ternary(fn(f64, f64, f64) -> f64),
}

pub struct Function {
    /// An expression for [`Machine::source`].
    pub call: &'static str,
    /// Gives every special value exactly, and other values well enough to judge a float.
    pub reference: Reference,
    /// In units in the last place: for an embedded-profile float, a full-profile float and a double.
    bounds: [f64; 3],
}

const EXACT: [f64; 3] = [0.0; 3];
const ROUNDED: [f64; 3] = [1.0, 0.5, 0.0];
const HALF: [f64; 3] = [8192.0, 8192.0, f64::NAN];

impl Function {
    pub fn name(&self) -> &'static str {
        self.call.split('(').next().unwrap()
    }

    pub fn bound(&self, machine: Machine, ty: Number) -> f64 {
        self.bounds[if ty == Number::Double { 2 } else { usize::from(!machine.truncates(ty)) }]
    }

    pub fn exists_for(&self, ty: Number) -> bool {
        !self.bound(Machine::IEEE, ty).is_nan()
    }

    pub fn params(&self, ty: Number) -> Vec<Number> {
        match self.reference {
            Unary(_) => vec![ty],
            Binary(_) => vec![ty; 2],
            WithInt(_) => vec![ty, Number::INT],
            Ternary(_) => vec![ty; 3],
        }
    }

    pub fn value(&self, args: &[f64]) -> f64 {
        match self.reference {
            Unary(f) => f(args[0]),
            Binary(f) => f(args[0], args[1]),
            WithInt(f) => f(args[0], args[1] as i32),
            Ternary(f) => f(args[0], args[1], args[2]),
        }
    }

    pub fn source(&self, ty: Number) -> String {
        Machine::source(&self.params(ty), &[(ty, self.call.into())], 1)
    }
}

use Reference::{Binary, Ternary, Unary, WithInt};

const fn function(call: &'static str, reference: Reference, bounds: [f64; 3]) -> Function {
    Function { call, reference, bounds }
}

pub const FUNCTIONS: &[Function] = &[
    function("x / y", Binary(|x, y| x / y), [3.0, 0.5, 0.0]),
    function("1 / x", Unary(f64::recip), [3.0, 0.5, 0.0]),
    function("acos(x)", Unary(libm::acos), [4.0; 3]),
    function("acosh(x)", Unary(r::acosh), [4.0; 3]),
    function("acospi(x)", Unary(|x| libm::acos(x) / PI), [5.0; 3]),
    function("asin(x)", Unary(libm::asin), [4.0; 3]),
    function("asinh(x)", Unary(libm::asinh), [4.0; 3]),
    function("asinpi(x)", Unary(|x| libm::asin(x) / PI), [5.0; 3]),
    function("atan(x)", Unary(libm::atan), [5.0; 3]),
    function("atan2(x, y)", Binary(libm::atan2), [6.0; 3]),
    function("atan2pi(x, y)", Binary(|x, y| libm::atan2(x, y) / PI), [6.0; 3]),
    function("atanh(x)", Unary(libm::atanh), [5.0; 3]),
    function("atanpi(x)", Unary(|x| libm::atan(x) / PI), [5.0; 3]),
    function("cbrt(x)", Unary(libm::cbrt), [4.0, 2.0, 2.0]),
    function("ceil(x)", Unary(f64::ceil), EXACT),
    function("copysign(x, y)", Binary(f64::copysign), EXACT),
    function("cos(x)", Unary(libm::cos), [4.0; 3]),
    function("cosh(x)", Unary(libm::cosh), [4.0; 3]),
    function("cospi(x)", Unary(r::cospi), [4.0; 3]),
    function("erf(x)", Unary(libm::erf), [16.0; 3]),
    function("erfc(x)", Unary(libm::erfc), [16.0; 3]),
    function("exp(x)", Unary(libm::exp), [4.0, 3.0, 3.0]),
    function("exp10(x)", Unary(libm::exp10), [4.0, 3.0, 3.0]),
    function("exp2(x)", Unary(libm::exp2), [4.0, 3.0, 3.0]),
    function("expm1(x)", Unary(libm::expm1), [4.0, 3.0, 3.0]),
    function("fabs(x)", Unary(f64::abs), EXACT),
    function("fdim(x, y)", Binary(libm::fdim), ROUNDED),
    function("floor(x)", Unary(f64::floor), EXACT),
    function("fma(x, y, z)", Ternary(libm::fma), ROUNDED),
    function("fmax(x, y)", Binary(r::fmax), EXACT),
    function("fmin(x, y)", Binary(r::fmin), EXACT),
    function("fmod(x, y)", Binary(libm::fmod), EXACT),
    function("fract(x, &part)", Unary(r::fract), [1.0, 1.0, 0.0]),
    function("frexp(x, &whole)", Unary(|x| libm::frexp(x).0), EXACT),
    function("hypot(x, y)", Binary(libm::hypot), [4.0; 3]),
    function("ldexp(x, y)", WithInt(libm::scalbn), ROUNDED),
    // The specification sets no bound. Below zero, where it has zeros, the error is measured against at least 1.
    function("lgamma(x)", Unary(libm::lgamma), [16.0; 3]),
    function("log(x)", Unary(libm::log), [4.0, 3.0, 3.0]),
    function("log10(x)", Unary(libm::log10), [4.0, 3.0, 3.0]),
    function("log1p(x)", Unary(libm::log1p), [4.0, 2.0, 2.0]),
    function("log2(x)", Unary(libm::log2), [4.0, 3.0, 3.0]),
    function("logb(x)", Unary(r::logb), EXACT),
    function("maxmag(x, y)", Binary(r::maxmag), EXACT),
    function("minmag(x, y)", Binary(r::minmag), EXACT),
    function("modf(x, &part)", Unary(|x| libm::modf(x).0), EXACT),
    function("pow(x, y)", Binary(libm::pow), [16.0; 3]),
    function("pown(x, y)", WithInt(|x, n| libm::pow(x, n.into())), [16.0; 3]),
    function("powr(x, y)", Binary(r::powr), [16.0; 3]),
    function("remainder(x, y)", Binary(libm::remainder), EXACT),
    function("remquo(x, y, &whole)", Binary(libm::remainder), EXACT),
    function("rint(x)", Unary(f64::round_ties_even), EXACT),
    function("rootn(x, y)", WithInt(r::rootn), [16.0; 3]),
    function("round(x)", Unary(f64::round), EXACT),
    function("rsqrt(x)", Unary(|x| x.sqrt().recip()), [4.0, 2.0, 2.0]),
    function("sin(x)", Unary(libm::sin), [4.0; 3]),
    function("sinh(x)", Unary(libm::sinh), [4.0; 3]),
    function("sinpi(x)", Unary(r::sinpi), [4.0; 3]),
    function("sqrt(x)", Unary(f64::sqrt), [4.0, 0.5, 0.0]),
    function("tan(x)", Unary(libm::tan), [5.0; 3]),
    function("tanh(x)", Unary(libm::tanh), [5.0; 3]),
    function("tanpi(x)", Unary(r::tanpi), [6.0; 3]),
    function("tgamma(x)", Unary(libm::tgamma), [16.0; 3]),
    function("trunc(x)", Unary(f64::trunc), EXACT),
    function("half_cos(x)", Unary(libm::cos), HALF),
    function("half_divide(x, y)", Binary(|x, y| x / y), HALF),
    function("half_exp(x)", Unary(libm::exp), HALF),
    function("half_exp10(x)", Unary(libm::exp10), HALF),
    function("half_exp2(x)", Unary(libm::exp2), HALF),
    function("half_log(x)", Unary(libm::log), HALF),
    function("half_log10(x)", Unary(libm::log10), HALF),
    function("half_log2(x)", Unary(libm::log2), HALF),
    function("half_powr(x, y)", Binary(r::powr), HALF),
    function("half_recip(x)", Unary(f64::recip), HALF),
    function("half_rsqrt(x)", Unary(|x| x.sqrt().recip()), HALF),
    function("half_sin(x)", Unary(libm::sin), HALF),
    function("half_sqrt(x)", Unary(f64::sqrt), HALF),
    function("half_tan(x)", Unary(libm::tan), HALF),
];
