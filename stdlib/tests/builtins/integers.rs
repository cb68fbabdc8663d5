//! The integer functions and division, against 128-bit arithmetic.

use crate::support::{Machine, Number, columns, samples};

/// The result before it wraps to the type, or `None` where it is unspecified.
type Reference = fn(Number, i128, i128, i128) -> Option<i128>;

fn high_product(ty: Number, x: i128, y: i128) -> i128 {
    x.wrapping_mul(y) >> ty.bits()
}

fn rotate(ty: Number, x: i128, count: i128) -> i128 {
    let (bits, count) = (i128::from(ty.wrap(x)), count.rem_euclid(ty.bits().into()));
    bits << count | bits >> (i128::from(ty.bits()) - count)
}

fn quotient(ty: Number, x: i128, y: i128) -> Option<i128> {
    x.checked_div(y).filter(|&quotient| ty.saturate(quotient) == quotient)
}

const FUNCTIONS: &[(&str, Reference)] = &[
    ("x / y", |ty, x, y, _| quotient(ty, x, y)),
    ("x % y", |ty, x, y, _| quotient(ty, x, y).map(|_| x % y)),
    ("abs(x)", |_, x, _, _| Some(x.abs())),
    ("abs_diff(x, y)", |_, x, y, _| Some((x - y).abs())),
    ("add_sat(x, y)", |ty, x, y, _| Some(ty.saturate(x + y))),
    ("sub_sat(x, y)", |ty, x, y, _| Some(ty.saturate(x - y))),
    ("hadd(x, y)", |_, x, y, _| Some((x + y) >> 1)),
    ("rhadd(x, y)", |_, x, y, _| Some((x + y + 1) >> 1)),
    ("clamp(x, y, z)", |_, x, y, z| (y <= z).then(|| x.clamp(y, z))),
    ("min(x, y)", |_, x, y, _| Some(x.min(y))),
    ("max(x, y)", |_, x, y, _| Some(x.max(y))),
    ("clz(x)", |ty, x, _, _| Some((ty.wrap(x).leading_zeros() + ty.bits() - 64).into())),
    ("ctz(x)", |ty, x, _, _| Some(x.trailing_zeros().min(ty.bits()).into())),
    ("popcount(x)", |ty, x, _, _| Some(ty.wrap(x).count_ones().into())),
    ("rotate(x, y)", |ty, x, y, _| Some(rotate(ty, x, y))),
    ("mul_hi(x, y)", |ty, x, y, _| Some(high_product(ty, x, y))),
    ("mad_hi(x, y, z)", |ty, x, y, z| Some(high_product(ty, x, y) + z)),
    ("mad_sat(x, y, z)", |ty, x, y, z| Some(ty.saturate(x.saturating_mul(y).saturating_add(z)))),
    ("bitselect(x, y, z)", |_, x, y, z| Some(x & !z | y & z)),
];

fn check(machine: Machine, ty: Number, width: usize, functions: &[(&str, Reference)]) {
    let inputs = columns(&[ty; 3], samples(1500));
    let convert = |call| (ty, format!("convert_{}({call})", ty.vector(width)));
    let outputs: Vec<_> = functions.iter().map(|function| convert(function.0)).collect();
    let results = machine.with_options("-cl-std=CL3.0").evaluate(&[ty; 3], &inputs, &outputs, width);
    for ((call, reference), results) in functions.iter().zip(results) {
        for (row, result) in results.into_iter().enumerate() {
            let [x, y, z] = [0, 1, 2].map(|column| ty.integer(inputs[column][row]));
            let expected = reference(ty, x, y, z).map_or(result, |value| ty.wrap(value));
            assert_eq!(result, expected, "{call} of {} for {:?} at {x}, {y}, {z}", ty.vector(width), machine.target);
        }
    }
}

#[test]
fn integer_functions_match_wide_arithmetic() {
    for (ty, width) in Number::integers().zip([4, 3, 2].into_iter().cycle()) {
        Machine::QPUS.into_iter().for_each(|machine| check(machine, ty, 1, FUNCTIONS));
        check(Machine::IEEE, ty, width, FUNCTIONS);
    }
}

#[test]
fn short_products_and_upsample_match_wide_arithmetic() {
    const SHORT_PRODUCTS: &[(&str, Reference)] = &[
        ("mul24(x >> 8, y >> 8)", |_, x, y, _| Some((x >> 8) * (y >> 8))),
        ("mad24(x >> 8, y >> 8, z)", |_, x, y, z| Some((x >> 8) * (y >> 8) + z)),
    ];
    for signed in [true, false] {
        check(Machine::QPU, Number::INT.with_sign(signed), 2, SHORT_PRODUCTS);
        for bits in [8, 16, 32] {
            let (high, low) = (Number::Integer { bits, signed }, Number::Integer { bits, signed: false });
            let call = format!("upsample(convert_{high}(x), convert_{low}(y))");
            let joined: Reference = |ty, x, y, _| Some(x << (ty.bits() / 2) | y & ((1 << (ty.bits() / 2)) - 1));
            check(Machine::QPU, Number::Integer { bits: 2 * bits, signed }, 1, &[(&call, joined)]);
        }
    }
}

/// Dividends at and beside a multiple of the divisor, where an estimate that is one out shows.
#[test]
fn division_is_exact_for_any_error_of_the_sfu() {
    for ty in [32, 64].map(|bits| Number::Integer { bits, signed: false }) {
        let mut inputs = columns(&[ty; 2], samples(8000));
        for row in 0..inputs[0].len() {
            inputs[1][row] = inputs[1][row].max(1);
            let multiple = inputs[0][row] - inputs[0][row] % inputs[1][row];
            inputs[0][row] = ty.wrap(i128::from(multiple) + row as i128 % 3 - 1);
        }
        let expected: Vec<u64> = inputs[0].iter().zip(&inputs[1]).map(|(x, y)| x / y).collect();
        for machine in Machine::QPUS {
            let mut prepared = machine.prepare(&Machine::source(&[ty; 2], &[(ty, "x / y".into())], 1));
            for seed in 0..3 {
                prepared.float_env.seed = seed;
                assert!(
                    prepared.map(&[ty; 2], &inputs, &[ty], 1)[0] == expected,
                    "{ty} on {}, seed {seed}",
                    machine.name
                );
            }
        }
    }
}
