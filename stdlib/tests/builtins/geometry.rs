//! The geometric functions, at sizes whose squares overflow and underflow too.

use crate::support::{Machine, Number, Random, samples};

fn length(v: &[f64]) -> f64 {
    v.iter().fold(0.0, |sum, &element| libm::hypot(sum, element))
}

/// The results of `call`, with a scalar repeated in each element.
fn evaluate(machine: Machine, ty: Number, width: usize, call: &str, x: &[f64], y: &[f64]) -> Vec<f64> {
    let inputs = [x, y].map(|values| values.iter().map(|&value| ty.nearest(value)).collect());
    let results = machine.evaluate(&[ty; 2], &inputs, &[(ty, format!("({}){call}", ty.vector(width)))], width);
    results[0].iter().map(|&bits| ty.real(bits)).collect()
}

fn vectors(ty: Number, width: usize, range: f64, seed: u64) -> Vec<f64> {
    let mut random = Random(seed);
    let mut vector = |_| {
        let scale = random.between(-range, range).exp2();
        (0..width).map(|_| ty.real(ty.nearest(scale * random.between(-1.0, 1.0)))).collect::<Vec<_>>()
    };
    (0..samples(300)).flat_map(&mut vector).collect()
}

fn cases() -> impl Iterator<Item = (Machine, Number, usize)> {
    let types = |machine| (1..=4).flat_map(move |width| [Number::Float, Number::Double].map(|ty| (machine, ty, width)));
    Machine::ALL.into_iter().flat_map(types)
}

fn assert_near(ty: Number, actual: f64, expected: f64, units: f64, what: &str) {
    let unit = libm::scalbn(1.0, libm::ilogb(expected) + 1 - ty.format().0);
    assert!((actual - expected).abs() <= units * unit, "{what} of {ty}: {actual:?}, not {expected:?}");
}

#[test]
fn lengths_and_directions_keep_their_bounds_at_any_size() {
    for (machine, ty, width) in cases() {
        let (x, n) = (vectors(ty, width, f64::from(-ty.format().1 - 24), 7), width as f64);
        let opposite: Vec<f64> = x.iter().map(|element| -element).collect();
        let [lengths, distances, directions] = ["length(x)", "distance(x, y)", "normalize(x)"]
            .map(|call| evaluate(machine, ty, width, call, &x, &opposite));
        for index in 0..x.len() {
            let size = length(&x[index / width * width..][..width]);
            assert_near(ty, lengths[index], size, 2.75 + 0.5 * n, "length");
            assert_near(ty, distances[index], 2.0 * size, 2.5 + 2.0 * n, "distance");
            assert_near(ty, directions[index], x[index] / size, 2.0 + n, "normalize");
        }
    }
}

/// One element of a result, from two vectors and its index.
type Formula<'a> = dyn Fn(&[f64], &[f64], usize) -> f64 + 'a;

#[test]
fn products_and_fast_forms_follow_their_formulas() {
    for (machine, ty, width) in cases() {
        let (x, y) = (vectors(ty, width, 1.0, 8), vectors(ty, width, 1.0, 9));
        let check = |call: &str, bound: f64, reference: &Formula| {
            for (index, actual) in evaluate(machine, ty, width, call, &x, &y).into_iter().enumerate() {
                let start = index / width * width;
                let expected = reference(&x[start..][..width], &y[start..][..width], index % width);
                assert!((actual - expected).abs() <= bound, "{call} of {ty}{width}: {actual}, not {expected}");
            }
        };
        let bound = libm::scalbn(1.0, 6 - ty.format().0);
        check("dot(x, y)", bound, &|x, y, _| x.iter().zip(y).map(|(a, b)| a * b).sum());
        if width >= 3 {
            let cross =
                |x: &[f64], y: &[f64], i: usize| x[(i + 1) % 3] * y[(i + 2) % 3] - x[(i + 2) % 3] * y[(i + 1) % 3];
            check("cross(x, y)", bound, &|x, y, i| if i == 3 { 0.0 } else { cross(x, y, i) });
        }
        if ty == Number::Float {
            check("fast_length(x)", 1e-3, &|x, _, _| length(x));
            check("fast_distance(x, -x)", 1e-3, &|x, _, _| 2.0 * length(x));
            check("fast_normalize(x)", 2e-4, &|x, _, i| x[i] / length(x));
        }
    }
}

#[test]
fn zeros_infinities_and_nans_have_the_specified_directions() {
    let (infinity, nan) = (f64::INFINITY, f64::NAN);
    let x = [0.0, -0.0, -infinity, 5.0, 1.0, nan];
    for (machine, ty, _) in cases().filter(|case| case.2 == 2) {
        let run = |call| format!("{:.5?}", evaluate(machine, ty, 2, call, &x, &x));
        assert_eq!(run("normalize(x)"), format!("{:.5?}", [0.0, -0.0, -1.0, 0.0, nan, nan]));
        assert_eq!(run("length(x)"), format!("{:.5?}", [0.0, 0.0, infinity, infinity, nan, nan]));
    }
}
