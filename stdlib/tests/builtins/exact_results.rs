//! A result that is exactly representable is exact, on every target.

use crate::support::{Machine, Number, Random, samples};

/// Rows of `x`, `y` and the result, from the number of digits in the type.
type Rows<'a> = &'a dyn Fn(i32) -> Vec<[f64; 3]>;

fn check(calls: &[&str], rows: Rows) {
    for (machine, ty) in Machine::FULL_PROFILE.into_iter().flat_map(|it| [(it, Number::Float), (it, Number::Double)]) {
        let is_held = |value: &f64| ty.real(ty.nearest(*value)) == *value && !ty.is_denormal(*value);
        let rows: Vec<_> = rows(ty.format().0).into_iter().filter(|row| row.iter().all(is_held)).collect();
        // Software doubles are slow to interpret.
        let step = if machine.target == Machine::QPU.target && ty == Number::Double { 1 + rows.len() / 60 } else { 1 };
        let rows: Vec<_> = rows.into_iter().step_by(step).collect();
        assert!(rows.len() > 10, "{calls:?} has few rows of {ty}");
        let inputs = [0, 1].map(|column| rows.iter().map(|row| ty.nearest(row[column])).collect());
        for call in calls {
            let call = call.replace('T', &ty.to_string());
            let mut prepared = machine.prepare(&Machine::source(&[ty; 2], &[(ty, call.clone())], 1));
            for seed in 0..3 {
                prepared.float_env.seed = seed;
                for ([x, y, expected], &bits) in rows.iter().zip(&prepared.map(&[ty; 2], &inputs, &[ty], 1)[0]) {
                    assert_eq!(ty.real(bits), *expected, "{call} of {ty} at {x:?}, {y:?} for {}", machine.name);
                }
            }
        }
    }
}

/// Whole numbers of up to `digits` bits, each with a power of two of up to `range` either way.
fn scaled_numbers(digits: i32, range: u64) -> impl Iterator<Item = (f64, f64)> {
    let mut random = Random(10);
    (0..samples(600)).map(move |_| {
        let whole = 1 + (random.below((1 << digits) - 1) >> random.below(3).pow(3).min(digits as u64));
        (whole as f64, libm::scalbn(1.0, random.below(2 * range + 1) as i32 - range as i32))
    })
}

/// `[base, n, base^n]` wherever the power has at most `digits` bits.
fn whole_powers(digits: i32) -> impl Iterator<Item = [f64; 3]> {
    let bases = (2u128..130).chain([255, 1000, 4095, 4097, 65_537, 9_999_999]);
    bases.flat_map(move |base| {
        let (odd, twos) = (base >> base.trailing_zeros(), base.trailing_zeros());
        let powers = (0..40).map_while(move |n| Some((n, odd.checked_pow(n).filter(|power| power >> digits == 0)?)));
        powers.map(move |(n, power)| [base as f64, n.into(), libm::scalbn(power as f64, (twos * n) as i32)])
    })
}

#[test]
fn quotients_and_square_roots() {
    let factors = |digits| scaled_numbers(digits / 2, 20).map(|(whole, scale)| whole * scale);
    check(&["x / y"], &|digits| factors(digits).zip(factors(digits).skip(1)).map(|(a, b)| [a * b, b, a]).collect());
    check(&["sqrt(x)", "pow(x, (T)0.5)", "rootn(x, 2)"], &|digits| {
        scaled_numbers(digits / 2, 0).map(|(root, _)| [root * root, 0.0, root]).collect()
    });
    check(&["rsqrt(x)"], &|_| (-63..64).map(|n| [4f64.powi(n), 0.0, 0.5f64.powi(n)]).collect());
}

#[test]
fn cube_roots() {
    check(&["cbrt(x)", "-cbrt(-x)", "rootn(x, 3)"], &|digits| {
        scaled_numbers(digits / 3, 30)
            .map(|(whole, scale)| whole * scale)
            .map(|root| [root.powi(3), 0.0, root])
            .collect()
    });
}

#[test]
fn right_triangles() {
    check(&["hypot(x, y)", "hypot(-y, x)"], &|digits| {
        let numbers = || scaled_numbers(digits / 2 - 1, 90);
        let triangle = |((m, scale), (n, _)): ((f64, f64), (f64, f64))| {
            [m * m - n * n, 2.0 * m * n, m * m + n * n].map(|side| side * scale)
        };
        numbers().zip(numbers().skip(1)).map(triangle).collect()
    });
}

#[test]
fn directions() {
    let sizes =
        |digits, result| scaled_numbers(digits, 90).map(|(whole, scale)| [whole * scale, 0.0, result]).collect();
    check(&["normalize((T2)(x, y)).x", "-normalize((T3)(y, y, -x)).z"], &|digits| sizes(digits, 1.0));
    check(&["normalize((T4)x).w"], &|digits| sizes(digits, 0.5));
    check(&["normalize((T4)(3 * x, 5 * x, x, -x)).x"], &|digits| sizes(digits - 3, 0.5));
}

#[test]
fn powers_of_ten() {
    let powers = || (0..=22).map(|n| (f64::from(n), 10u128.pow(n) as f64));
    check(&["exp10(x)"], &|_| powers().map(|(n, power)| [n, 0.0, power]).collect());
    check(&["log10(x)"], &|_| powers().map(|(n, power)| [power, 0.0, n]).collect());
}

#[test]
fn powers_and_roots_of_whole_numbers() {
    check(&["pow(x, y)", "powr(x, y)", "pown(x, (int)y)", "fabs(pow(-x, y))"], &|digits| {
        whole_powers(digits).collect()
    });
    check(&["pow(x, y)", "pown(x, (int)y)"], &|_| (-126..128).map(|n| [2.0, n.into(), 2f64.powi(n)]).collect());
    check(&["rootn(x, (int)y)"], &|digits| {
        whole_powers(digits).filter(|row| row[1] > 0.0).map(|[base, n, power]| [power, n, base]).collect()
    });
    check(&["pow(x, y)"], &|_| (2..60).map(f64::from).map(|root| [root.powi(4), 0.75, root.powi(3)]).collect());
}
