//! The QPU's code for `+ - * /`, `sqrt` and conversions gives the host's bits, but for denormals.

use quadrille_hostrt::Settings;

use crate::support::{Machine, Number, Random, columns, emulate, random_value, samples};

const FLOAT: Number = Number::Float;

/// Special values, then pairs at every distance in exponent. Half of the batches have moderate sizes throughout, so
/// that they stay on the quick path.
fn operands(count: usize) -> Vec<Vec<u64>> {
    let (mut inputs, mut random) = (columns(&[FLOAT; 2], count), Random(6));
    for row in inputs[0].len() - count..inputs[0].len() {
        let highest = if row / 256 % 2 == 0 { 220 } else { 254 };
        let first = if row % 4 == 0 { 1 + random.below(40) } else { 1 + random.below(highest) };
        let second = match random.below(4) {
            0 => 1 + random.below(highest),
            1 => first.saturating_sub(22 + random.below(5)),
            _ => first.saturating_sub(random.below(12)),
        };
        let mut operands =
            [first, second].map(|exponent| random_value(&mut random, Number::INT) & 0x807f_ffff | exponent << 23);
        operands.rotate_left(row % 2);
        (inputs[0][row], inputs[1][row]) = operands.into();
    }
    inputs
}

fn flush(x: f32) -> f32 {
    if x.is_subnormal() { 0f32.copysign(x) } else { x }
}

type Operation<'a> = (&'a str, fn(f32, f32) -> f32);

fn check(options: &str, inputs: &[Vec<u64>], operations: &[Operation]) {
    for &(call, reference) in operations {
        let source = Machine::source(&[FLOAT; 2], &[(FLOAT, call.into())], 1);
        let results = emulate(&source, options, Settings::default(), &[FLOAT; 2], inputs, FLOAT).0;
        for (row, result) in results.into_iter().enumerate() {
            let [x, y, actual] = [inputs[0][row], inputs[1][row], result].map(|bits| f32::from_bits(bits as u32));
            let expected = reference(flush(x), flush(y));
            let may_flush = expected != 0.0 && expected.abs() <= f32::MIN_POSITIVE && actual == 0.0;
            let is_right = FLOAT.same(result, expected.to_bits().into()) || may_flush;
            assert!(is_right, "{call} {options} at {x:e}, {y:e}: {actual:e}, not {expected:e}");
        }
    }
}

const BASIC: [Operation; 3] = [("x + y", |x, y| x + y), ("x - y", |x, y| x - y), ("x * y", |x, y| x * y)];

#[test]
fn operators_round_to_nearest_even() {
    let inputs = operands(samples(100_000));
    check("", &inputs, &BASIC);
    check("", &inputs, &[("x / y", |x, y| x / y), ("sqrt(x)", |x, _| x.sqrt())]);
}

/// In long code four operations share a call. The others here only make it long, and each takes a turn in every place.
#[test]
fn operators_round_in_routines_as_they_do_inline() {
    let inputs = operands(samples(10_000));
    for (call, reference) in BASIC {
        let others =
            if call.contains('*') { ["x * x", "y * y", "x * 1.1f"] } else { ["y - x", "x + 1.1f", "y + 1.1f"] };
        for place in 0..4 {
            let mut firsts = others.to_vec();
            firsts.insert(place, call);
            let chain =
                |first| (0..12).fold(format!("({first})"), |chain, step| format!("({chain} * 0.{step}3f + 1.7f)"));
            let chains: Vec<String> = firsts.iter().map(|first| format!("as_int{}", chain(first))).collect();
            let long = format!("({}) == 0x12345678 ? 0 : {call}", chains.join(" + "));
            check("", &inputs, &[(&long, reference)]);
        }
    }
}

/// Each of these lets the compiler leave out some of the work.
#[test]
fn shortcuts_change_nothing() {
    check(
        "",
        &operands(samples(10_000)),
        &[
            ("x + 1.5f", |x, _| x + 1.5),
            ("1e-19f - x", |x, _| 1e-19 - x),
            ("x + 1e-33f", |x, _| x + 1e-33),
            ("x + 0.0f", |x, _| x + 0.0),
            ("x * 0.0f", |x, _| x * 0.0),
            ("x * -4.0f", |x, _| x * -4.0),
            ("x / 0.125f", |x, _| x * 8.0),
            ("x / 3.0f", |x, _| x / 3.0),
            ("x * x", |x, _| x * x),
            ("x * 0.7f + y * y", |x, y| flush(x * 0.7) + flush(y * y)),
            ("-(x * 3.0f) - y", |x, y| -flush(x * 3.0) - y),
            ("0.0f + x * 5.0f - y", |x, y| 0.0 + flush(x * 5.0) - y),
            ("fabs(x + x) * 3.0f + y", |x, y| (x + x).abs() * 3.0 + y),
        ],
    );
}

#[test]
fn whole_numbers_convert_and_compute_as_on_the_host() {
    let inputs = columns(&[Number::INT; 2], samples(10_000));
    type Whole = (&'static str, fn(i32, i32) -> f32);
    let operations: [Whole; 7] = [
        ("(float)x", |x, _| x as f32),
        ("(float)(uint)x", |x, _| x as u32 as f32),
        ("(float)((long)x * y)", |x, y| (i64::from(x) * i64::from(y)) as f32),
        ("(float)(x >> 7) + (float)(y >> 7)", |x, y| (x >> 7) as f32 + (y >> 7) as f32),
        ("(float)(x >> 19) * (float)(y >> 18)", |x, y| (x >> 19) as f32 * (y >> 18) as f32),
        ("(float)(char)x * (float)(char)y", |x, y| f32::from(x as i8) * f32::from(y as i8)),
        ("0.299f * (uchar)x - 0.587f * (char)y", |x, y| 0.299 * f32::from(x as u8) - 0.587 * f32::from(y as i8)),
    ];
    for (call, reference) in operations {
        let source = Machine::source(&[Number::INT; 2], &[(FLOAT, call.into())], 1);
        let results = emulate(&source, "", Settings::default(), &[Number::INT; 2], &inputs, FLOAT).0;
        for (row, result) in results.into_iter().enumerate() {
            let [x, y] = [0, 1].map(|column| inputs[column][row] as i32);
            assert_eq!(result, u64::from(reference(x, y).to_bits()), "{call} at {x}, {y}");
        }
    }
}

#[test]
fn finite_math_still_rounds_to_nearest() {
    let mut inputs = operands(samples(10_000));
    inputs.iter_mut().flatten().for_each(|bits| *bits &= !(1 << 30) | !(*bits << 1));
    check("-cl-finite-math-only", &inputs, &BASIC);
}

#[test]
fn only_what_asks_for_speed_truncates() {
    let inputs = [1.0, -1e-10].map(|value| vec![FLOAT.nearest(value); 16]);
    for (call, options, truncates) in [
        ("x * x + y", "", false),
        ("x * x + y", "-cl-finite-math-only", false),
        ("x * x + y", "-cl-mad-enable", true),
        ("x + y", "-cl-mad-enable", false),
        ("mad(x, x, y)", "", true),
        ("x + y", "-cl-unsafe-math-optimizations", true),
        ("dot((float2)(x, y), (float2)x)", "", false),
        ("dot((float2)(x, y), (float2)x)", "-cl-fast-relaxed-math", true),
    ] {
        let source = Machine::source(&[FLOAT; 2], &[(FLOAT, call.into())], 1);
        let result = emulate(&source, options, Settings::default(), &[FLOAT; 2], &inputs, FLOAT).0[0];
        assert_eq!(result, FLOAT.nearest(1.0) - u64::from(truncates), "{call} {options}");
    }
}

#[test]
fn relaxed_quotients_keep_their_bound_at_every_size() {
    let mut random = Random(7);
    for (call, widest) in [("x / y", 62), ("1 / y", 126)] {
        let mut operand =
            || random_value(&mut random, Number::INT) & 0x807f_ffff | (127 - widest + random.below(2 * widest)) << 23;
        let inputs = [(); 2].map(|()| (0..samples(20_000)).map(|_| operand()).collect::<Vec<_>>());
        let source = Machine::source(&[FLOAT; 2], &[(FLOAT, call.into())], 1);
        let results = emulate(&source, "-cl-fast-relaxed-math", Settings::default(), &[FLOAT; 2], &inputs, FLOAT).0;
        for (row, result) in results.into_iter().enumerate() {
            let [x, y, actual] =
                [inputs[0][row], inputs[1][row], result].map(|bits| f64::from(f32::from_bits(bits as u32)));
            let expected = if call == "x / y" { x } else { 1.0 } / y;
            let unit = (expected.abs().log2().floor() - 23.0).exp2();
            assert!((actual - expected).abs() <= 2.5 * unit, "{call} at {x:e}, {y:e}: {actual:e}");
        }
    }
}
