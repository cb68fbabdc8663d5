//! The math functions keep their bounds and special values.

use crate::math::{FUNCTIONS, Trial};
use crate::support::{Machine, Number, Random, columns, samples};

fn check_bounds(ty: Number, count: usize) {
    let only = std::env::var("QUADRILLE_FUNCTIONS").ok();
    let is_chosen = |name| only.as_ref().is_none_or(|names| names.split(',').any(|chosen| chosen == name));
    let mut failures = Vec::new();
    for function in FUNCTIONS.iter().filter(|function| function.exists_for(ty) && is_chosen(function.name())) {
        let trial = Trial::new(function, ty, samples(count));
        let mut results = vec![
            ("the QPU's arithmetic", Machine::QPU, trial.worst(Machine::QPU)),
            ("the emulator", Machine::QPU, trial.worst_emulated()),
            ("IEEE arithmetic", Machine::IEEE, trial.worst(Machine::IEEE)),
        ];
        if ty == Number::Float {
            results
                .extend([Machine::NATIVE, Machine::V3D].map(|machine| (machine.name, machine, trial.worst(machine))));
        }
        for (place, machine, worst) in results {
            let line = format!("{ty} {} on {place}: {worst}", function.call);
            println!("{line}");
            failures.extend((worst.error > function.bound(machine, ty)).then_some(line));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn float_functions_keep_their_bounds() {
    check_bounds(Number::Float, 4000);
}

#[test]
fn double_functions_keep_their_bounds() {
    check_bounds(Number::Double, 400);
}

/// `(x, y)` rows for `call`, and its results.
fn sample(machine: Machine, call: &str, (low, high): (f64, f64)) -> Vec<(f64, f64, f64)> {
    let (ty, mut random) = (Number::Float, Random(3));
    let inputs = [0; 2].map(|_| (0..samples(1000)).map(|_| ty.nearest(random.between(low, high))).collect::<Vec<_>>());
    let results = machine.evaluate(&[ty; 2], &inputs, &[(ty, call.into())], 1).remove(0);
    let row = |(index, &result): (usize, &u64)| (ty.real(inputs[0][index]), ty.real(inputs[1][index]), ty.real(result));
    results.iter().enumerate().map(row).collect()
}

/// An expression, its value, its domain, and its largest error relative to the larger of the value and 1.
type Approximation = (&'static str, fn(f64, f64) -> f64, (f64, f64), f64);

fn check_approximations(options: &'static str, cases: &[Approximation]) {
    for machine in Machine::FULL_PROFILE {
        for &(call, reference, domain, bound) in cases {
            for (x, y, actual) in sample(machine.with_options(options), call, domain) {
                let expected = reference(x, y);
                let error = (actual - expected).abs() / expected.abs().max(1.0);
                assert!(error <= bound, "{call} for {} at {x}, {y}: {actual}, not {expected}", machine.name);
            }
        }
    }
}

#[test]
fn native_functions_are_as_good_as_the_sfu() {
    check_approximations(
        "",
        &[
            ("native_recip(x)", |x, _| 1.0 / x, (-2.0, 2.0), 1.3e-4),
            ("native_divide(x, y)", |x, y| x / y, (-9.0, 9.0), 1.3e-4),
            ("native_sqrt(x)", |x, _| x.sqrt(), (0.0, 99.0), 1.3e-4),
            ("native_rsqrt(x)", |x, _| 1.0 / x.sqrt(), (0.0, 2.0), 1.3e-4),
            ("native_exp(x)", |x, _| x.exp(), (-9.0, 9.0), 1.3e-4),
            ("native_exp2(x)", |x, _| x.exp2(), (-9.0, 9.0), 1.3e-4),
            ("native_exp10(x)", |x, _| libm::exp10(x), (-9.0, 9.0), 1.3e-4),
            ("native_log(x)", |x, _| x.ln(), (0.0, 9.0), 1.3e-4),
            ("native_log2(x)", |x, _| x.log2(), (0.0, 9.0), 1.3e-4),
            ("native_log10(x)", |x, _| x.log10(), (0.0, 9.0), 1.3e-4),
            ("native_powr(x, y)", f64::powf, (0.0, 4.0), 5e-4),
            ("native_sin(x)", |x, _| x.sin(), (-20.0, 20.0), 1e-5),
            ("native_cos(x)", |x, _| x.cos(), (-20.0, 20.0), 1e-5),
            ("native_tan(x)", |x, _| x.tan(), (-1.5, 1.5), 2e-4),
        ],
    );
}

#[test]
fn relaxed_math_keeps_the_relaxed_bounds() {
    const UNIT: f64 = f32::EPSILON as f64;
    check_approximations(
        "-cl-fast-relaxed-math",
        &[
            ("x / y", |x, y| x / y, (-9.0, 9.0), 3.0 * UNIT),
            ("sqrt(x)", |x, _| x.sqrt(), (0.0, 99.0), 4.0 * UNIT),
            ("rsqrt(x)", |x, _| 1.0 / x.sqrt(), (0.0, 2.0), 4.0 * UNIT),
            ("exp(x)", |x, _| x.exp(), (-4.0, 4.0), 12.0 * UNIT),
            ("exp10(x)", |x, _| libm::exp10(x), (-4.0, 4.0), 32.0 * UNIT),
            ("log(x)", |x, _| x.ln(), (0.0, 9.0), 4.0 * UNIT),
            ("log2(x)", |x, _| x.log2(), (0.0, 9.0), 4.0 * UNIT),
            ("pow(x, y)", f64::powf, (0.0, 9.0), 2048.0 * UNIT),
            ("pow(x, rint(y))", |x, y| x.powf(y.round_ties_even()), (-9.0, 9.0), 2048.0 * UNIT),
            ("pown(x, (int)y)", |x, y| x.powi(y as i32), (-9.0, 9.0), 2048.0 * UNIT),
            ("sin(x)", |x, _| x.sin(), (-4.0, 4.0), 1e-5),
            ("cos(x)", |x, _| x.cos(), (-4.0, 4.0), 1e-5),
            ("tan(x)", |x, _| x.tan(), (-1.5, 1.5), 1e-4),
            ("fma(x, y, x)", |x, y| x * y + x, (0.0, 9.0), 2.0 * UNIT),
        ],
    );
}

#[test]
fn relaxed_exponentials_underflow_to_the_right_denormal_or_zero() {
    for machine in Machine::FULL_PROFILE {
        for (call, doublings) in [("exp2(x)", 1.0), ("exp(x)", 1f64.exp().log2()), ("exp10(x)", 10f64.log2())] {
            let domain = (-129.0 / doublings, -125.0 / doublings);
            for (x, _, actual) in sample(machine.with_options("-cl-fast-relaxed-math"), call, domain) {
                let exact = (x * doublings).exp2();
                let is_flushed = actual == 0.0 && exact < 1.0001 * f64::from(f32::MIN_POSITIVE);
                assert!(is_flushed || (actual / exact - 1.0).abs() < 1e-4, "{call} for {} at {x}", machine.name);
            }
        }
    }
}

#[test]
fn common_functions_follow_their_formulas() {
    check_approximations(
        "",
        &[
            ("degrees(x)", |x, _| x.to_degrees(), (-9.0, 9.0), 1.2e-7),
            ("radians(x)", |x, _| x.to_radians(), (-400.0, 400.0), 2.4e-7),
            ("mix(x, y, 0.25f)", |x, y| x + (y - x) / 4.0, (-1.0, 1.0), 2.4e-7),
            ("mad(x, y, 3.0f)", |x, y| x * y + 3.0, (-1.0, 1.0), 2.4e-7),
            ("clamp((float3)x, -1.0f, fabs(y)).z", |x, y| x.clamp(-1.0, y.abs()), (-2.0, 2.0), 0.0),
            ("min((float2)x, y).y + 0 * x", f64::min, (-2.0, 2.0), 0.0),
            ("max((float8)x, y).s5", f64::max, (-2.0, 2.0), 0.0),
            ("step(x, (float4)y).w", |x, y| f64::from(u8::from(y >= x)), (-2.0, 2.0), 0.0),
            ("sign(x)", |x, _| x.signum(), (-2.0, 2.0), 0.0),
            (
                "smoothstep(-1.0f, 1.5f, (float2)x).x",
                |x, _| [((x + 1.0) / 2.5).clamp(0.0, 1.0)].map(|t| t * t * (3.0 - 2.0 * t))[0],
                (-2.0, 2.0),
                1e-6,
            ),
        ],
    );
}

#[test]
fn second_results_and_steps_are_exact() {
    for (machine, ty) in
        Machine::FULL_PROFILE.into_iter().flat_map(|machine| [(machine, Number::Float), (machine, Number::Double)])
    {
        let calls = [
            (ty, "fract(x, &part), part"),
            (ty, "modf(x, &part), part"),
            (ty, "sincos(x, &part) - sin(x) == 0 && part == cos(x) || !isfinite(x)"),
            (ty, "nextafter(x, y)"),
            (Number::INT, "frexp(x, &whole), whole"),
            (Number::INT, "remquo(x, y, &whole), whole"),
            (Number::INT, "lgamma_r(x, &whole), whole"),
            (Number::INT, "ilogb(x)"),
            (Number::INT, &format!("isnan(nan(as_{}(x)))", ty.with_sign(false))),
        ];
        let inputs = columns(&[ty; 2], samples(300));
        let results = machine.evaluate(&[ty; 2], &inputs, &calls.map(|(ty, call)| (ty, call.into())), 1);
        for row in 0..inputs[0].len() {
            let (x, y) = (ty.real(inputs[0][row]), ty.real(inputs[1][row]));
            if machine.flushes(ty) && (ty.is_denormal(x) || ty.is_denormal(y)) {
                continue;
            }
            let next =
                if ty == Number::Float { libm::nextafterf(x as f32, y as f32).into() } else { libm::nextafter(x, y) };
            let is_pole = x.is_nan() || (x <= 0.0 && x == x.trunc());
            let expected = [
                x.floor(),
                x.trunc(),
                1.0,
                next,
                libm::frexp(x).1.into(),
                (libm::remquo(x, y).1 % 128).into(),
                if is_pole { 0.0 } else { libm::lgamma_r(x).1.into() },
                if x.is_nan() { i32::MAX } else { libm::ilogb(x) }.into(),
                1.0,
            ];
            for (((ty, call), expected), column) in calls.iter().zip(expected).zip(&results) {
                let actual = ty.real(column[row]);
                assert!(ty.same(column[row], ty.nearest(expected)), "{call} at {x:?}, {y:?}: {actual}, not {expected}");
            }
        }
    }
}
