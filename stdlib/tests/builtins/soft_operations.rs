//! The float operations that a target may lack. Integer division is with the integer functions, and casts are with
//! the conversions.

use quadrille_ir::Op;

use crate::support::{Machine, Number, Random, columns, samples};

/// Makes a third of the seeded rows nearly cancel in `x + y`, and a third in `x * y + z`.
fn cancelling_columns(ty: Number, count: usize) -> Vec<Vec<u64>> {
    let (mut inputs, mut random) = (columns(&[ty; 3], count), Random(4));
    for row in inputs[0].len() - count..inputs[0].len() {
        let (x, y) = (ty.real(inputs[0][row]), ty.real(inputs[1][row]));
        let factor = [-1.0, -1.0 - random.between(-60.0, 0.0).exp2(), -random.between(-60.0, 60.0).exp2()][row / 3 % 3];
        match row % 3 {
            0 => inputs[1][row] = ty.nearest(x * factor),
            1 => inputs[2][row] = ty.nearest(x * y * factor),
            _ => {}
        }
    }
    inputs
}

type Operation = (&'static str, fn(f64, f64, f64) -> f64);

fn check_bits(machine: Machine, ty: Number, operations: &[Operation]) {
    let inputs = cancelling_columns(ty, samples(6000));
    let outputs: Vec<_> = operations.iter().map(|operation| (ty, operation.0.into())).collect();
    let mut prepared = machine.prepare(&Machine::source(&[ty; 3], &outputs, 1));
    let runs = (0..if machine.float_env.is_ieee { 3 } else { 1 }).flat_map(|seed| {
        prepared.float_env.seed = seed;
        prepared.map(&[ty; 3], &inputs, &vec![ty; operations.len()], 1)
    });
    for ((call, reference), results) in operations.iter().cycle().zip(runs) {
        for (row, result) in results.into_iter().enumerate() {
            let [x, y, z] = [0, 1, 2].map(|column| ty.real(inputs[column][row]));
            let (actual, expected) = (ty.real(result), reference(x, y, z));
            let lacks_it = [x, y, z, expected].iter().any(|&value| ty.is_denormal(value))
                || (machine.truncates(ty) && expected == actual);
            let is_right = ty.same(result, ty.nearest(expected)) || (machine.flushes(ty) && lacks_it);
            assert!(is_right, "{call} at {x:?}, {y:?}, {z:?}: {actual:?}, not {expected:?}");
        }
    }
}

#[test]
fn software_double_is_ieee() {
    let operations: &[Operation] = &[
        ("x + y", |x, y, _| x + y),
        ("x - y", |x, y, _| x - y),
        ("x * y", |x, y, _| x * y),
        ("x / y", |x, y, _| x / y),
        ("fma(x, y, z)", libm::fma),
        ("sqrt(x)", |x, _, _| x.sqrt()),
        ("sqrt(x * x)", |x, _, _| (x * x).sqrt()),
        ("x == y", |x, y, _| (x == y).into()),
        ("x != y", |x, y, _| (x != y).into()),
        ("x < y", |x, y, _| (x < y).into()),
        ("x >= y", |x, y, _| (x >= y).into()),
    ];
    Machine::QPUS.into_iter().for_each(|machine| check_bits(machine, Number::Double, operations));
}

/// The product is exact in a double, and so is what its sum with `z` leaves out.
fn truncated_fma(x: f64, y: f64, z: f64) -> f64 {
    let (product, sum) = (x * y, x * y + z);
    let left_out = (product - (sum - (sum - product))) + (z - (sum - product));
    let inside = if left_out * sum < 0.0 { f64::from_bits(sum.to_bits() - 1) } else { sum };
    crate::support::round(inside, Number::Float.format(), crate::support::Mode::Zero)
}

#[test]
fn fma_rounds_once_toward_zero_with_native_floats() {
    check_bits(Machine::NATIVE, Number::Float, &[("fma(x, y, z)", truncated_fma)]);
}

const SINGLE_FMA: Operation = ("fma(x, y, z)", |x, y, z| libm::fmaf(x as f32, y as f32, z as f32).into());

#[test]
fn fma_rounds_once_to_nearest_on_the_qpu() {
    check_bits(Machine::QPU, Number::Float, &[SINGLE_FMA]);
}

#[test]
fn fma_rounds_once_to_nearest_on_an_ieee_target_without_it() {
    let machine = Machine { supports: |op, _, _| op != Op::Fma, ..Machine::IEEE };
    check_bits(machine, Number::Float, &[SINGLE_FMA]);
    check_bits(machine, Number::Double, &[("fma(x, y, z)", libm::fma)]);
}

#[test]
fn quotients_roots_and_fma_round_once_on_v3d() {
    // The last two lie beside ties.
    let operations: &[Operation] = &[
        SINGLE_FMA,
        ("x / y", |x, y, _| x / y),
        ("x * z / z", |x, _, z| (x as f32 * z as f32 / z as f32).into()),
        ("sqrt(x)", |x, _, _| x.sqrt()),
        ("sqrt(x * nextafter(x, 0))", |x, _, _| (x as f32 * libm::nextafterf(x as f32, 0.0)).sqrt().into()),
        ("fma(x, 1 / x, y)", |x, y, _| (x as f32).mul_add(1.0 / x as f32, y as f32).into()),
    ];
    check_bits(Machine::V3D, Number::Float, operations);
}

#[test]
fn short_quotients_and_roots_are_exact_with_native_floats() {
    let (ty, mut random) = (Number::Float, Random(5));
    let counts: Vec<u64> = (1..=2048).map(|count| ty.nearest(count.into())).collect();
    let others = counts.iter().map(|_| ty.nearest(1.0 + random.below(8000) as f64)).collect();
    let calls = ["x * y / y", "sqrt(x * x)", "hypot(x, 0.0f)", "x * (sin(y) / sin(y))"];
    let mut prepared = Machine::NATIVE.prepare(&Machine::source(&[ty; 2], &calls.map(|call| (ty, call.into())), 1));
    let inputs = [counts, others];
    for seed in 0..3 {
        prepared.float_env.seed = seed;
        for (call, results) in calls.iter().zip(prepared.map(&[ty; 2], &inputs, &[ty; 4], 1)) {
            assert!(results == inputs[0], "{call} with seed {seed}");
        }
    }
}
