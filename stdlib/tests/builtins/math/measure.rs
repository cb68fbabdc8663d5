//! A function's worst error over special values and seeded inputs.

use std::fmt;

use quadrille_hostrt::Settings;

use super::{Function, reference};
use crate::support::{Machine, Number, Random, columns, emulate};

/// The inputs of one function in one type, with the right results.
pub struct Trial {
    function: &'static Function,
    ty: Number,
    inputs: Vec<Vec<u64>>,
    rows: Vec<Vec<f64>>,
    /// A result, and what it lacks in units in its last place.
    expected: Vec<(f64, f64)>,
}

#[derive(Default)]
pub struct Worst {
    /// In units in the last place. It is infinite for a wrong special value.
    pub error: f64,
    args: Vec<f64>,
    actual: f64,
    expected: f64,
}

impl fmt::Display for Worst {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:.2} units at {:?}: {:?}, not {:?}", self.error, self.args, self.actual, self.expected)
    }
}

/// Gives every other seeded row a second argument that keeps the result in range, as a random one seldom does.
fn aim(function: &Function, ty: Number, inputs: &mut [Vec<u64>], count: usize) {
    let mut random = Random(2);
    let (range, params) = (f64::from(30 - ty.format().1), function.params(ty));
    for row in (inputs[0].len() - count..inputs[0].len()).step_by(2) {
        let (x, exponent) = (ty.real(inputs[0][row]), random.between(-range, range));
        let y = match function.name() {
            "pow" | "powr" | "pown" | "half_powr" => exponent / x.abs().log2(),
            "ldexp" => exponent - x.abs().log2(),
            "rootn" => exponent / 8.0,
            "atan2" | "atan2pi" | "hypot" | "fmod" | "remainder" | "remquo" | "fdim" => x * random.between(-3.0, 3.0),
            _ => return,
        };
        inputs[1][row] = params[1].nearest(y);
    }
}

impl Trial {
    pub fn new(function: &'static Function, ty: Number, count: usize) -> Self {
        let params = function.params(ty);
        let mut inputs = columns(&params, count);
        aim(function, ty, &mut inputs, count);
        let row = |index: usize| params.iter().zip(&inputs).map(|(param, column)| param.real(column[index])).collect();
        let rows: Vec<Vec<f64>> = (0..inputs[0].len()).map(row).collect();
        let mut expected: Vec<(f64, f64)> = rows.iter().map(|args| (function.value(args), 0.0)).collect();
        if ty == Number::Double && function.bound(Machine::IEEE, ty) > 0.0 {
            let is_ordinary = |value: &f64| value.is_finite() && *value != 0.0;
            let ordinary: Vec<usize> = (0..rows.len())
                .filter(|&index| rows[index].iter().all(is_ordinary) && is_ordinary(&expected[index].0))
                .collect();
            let chosen: Vec<Vec<f64>> = ordinary.iter().map(|&index| rows[index].clone()).collect();
            for (index, precise) in ordinary.into_iter().zip(reference::precise(function.name(), &chosen)) {
                expected[index] = precise;
            }
        }
        Self { function, ty, inputs, rows, expected }
    }

    /// The worst error with the hardware's approximations erring up, down and either way.
    pub fn worst(&self, machine: Machine) -> Worst {
        let mut prepared = machine.prepare(&self.function.source(self.ty));
        let seeds = if self.ty == Number::Double { 1..2 } else { 0..3 };
        let runs = seeds.map(|seed| {
            prepared.float_env.seed = seed;
            prepared.map(&self.function.params(self.ty), &self.inputs, &[self.ty], 1).remove(0)
        });
        self.worst_of(machine, runs.flatten())
    }

    /// The worst error of the QPU's code.
    pub fn worst_emulated(&self) -> Worst {
        let (source, params) = (self.function.source(self.ty), self.function.params(self.ty));
        self.worst_of(Machine::QPU, emulate(&source, "", Settings::default(), &params, &self.inputs, self.ty).0)
    }

    /// Section 6.12.2 of OpenCL 1.2 makes denormals optional in the `half_` functions.
    fn may_flush(&self, machine: Machine) -> bool {
        machine.flushes(self.ty) || (!machine.float_env.has_full_unit && self.function.name().starts_with("half_"))
    }

    /// `results` go through the inputs any number of times.
    fn worst_of(&self, machine: Machine, results: impl IntoIterator<Item = u64>) -> Worst {
        let mut worst = Worst::default();
        for ((args, &expected), bits) in self.rows.iter().zip(&self.expected).cycle().zip(results) {
            let actual = self.ty.real(bits);
            let mut error = self.error(machine, args, expected, actual);
            if self.may_flush(machine) && error > worst.error {
                error = error.min(self.error_without_denormals(machine, args, actual));
            }
            if error > worst.error {
                worst = Worst { error, args: args.clone(), actual, expected: expected.0 };
            }
        }
        worst
    }

    fn error(&self, machine: Machine, args: &[f64], (expected, lack): (f64, f64), actual: f64) -> f64 {
        let (precision, least) = self.ty.format();
        let has_special_arg = args.iter().any(|arg| *arg == 0.0 || !arg.is_finite());
        // Either zero is the minimum of both.
        let ignores_sign = matches!(self.function.name(), "fmin" | "fmax" | "minmag" | "maxmag");
        let is_specified = has_special_arg && (expected == 0.0 || expected.abs() == 1.0 || expected.is_infinite());
        if expected.is_nan() || actual.is_nan() {
            return if expected.is_nan() == actual.is_nan() { 0.0 } else { f64::INFINITY };
        } else if expected == 0.0 && actual == 0.0 {
            return if ignores_sign || actual.to_bits() == expected.to_bits() { 0.0 } else { f64::INFINITY };
        } else if is_specified || (expected == actual && lack == 0.0) {
            return if actual == expected { 0.0 } else { f64::INFINITY };
        }

        let floor = if self.function.name() == "lgamma" && args[0] < 0.0 { 0 } else { least };
        let exponent = libm::ilogb(expected).clamp(floor, 1 - least);
        // Infinity counts as the power of two after the largest number.
        let units = |value: f64| {
            let limit = libm::scalbn(1.0, 1 - least - exponent + precision);
            libm::scalbn(value, precision - 1 - exponent).clamp(-limit, limit)
        };
        let lack = libm::scalbn(lack, libm::ilogb(expected).max(least) - exponent);
        let error = (units(actual) - units(expected) - lack).abs();
        // A result that is denormal, or within the bound of being so, may be flushed.
        let may_flush = self.may_flush(machine) && actual == 0.0 && exponent == least;
        if may_flush { (error - libm::scalbn(1.0, precision - 1)).max(0.0) } else { error }
    }

    /// The least error if some of the denormal arguments count as zeros.
    fn error_without_denormals(&self, machine: Machine, args: &[f64], actual: f64) -> f64 {
        let error = |choice: u32| {
            let flush = |(index, &arg): (usize, &f64)| match choice >> (2 * index) & 3 {
                1 if self.ty.is_denormal(arg) => 0.0,
                2 if self.ty.is_denormal(arg) => -0.0,
                _ => arg,
            };
            let flushed: Vec<f64> = args.iter().enumerate().map(flush).collect();
            self.error(machine, &flushed, (self.function.value(&flushed), 0.0), actual)
        };
        let choices = if args.iter().any(|&arg| self.ty.is_denormal(arg)) { 1 << (2 * args.len()) } else { 0 };
        (0..choices).map(error).fold(f64::INFINITY, f64::min)
    }
}
