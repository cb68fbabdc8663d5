//! Relational functions and shuffles.

use crate::support::{Machine, Number, Prepared, Random, columns};

type Predicate = (&'static str, fn(Number, f64, f64) -> bool);

const PREDICATES: &[Predicate] = &[
    ("isequal(x, y)", |_, x, y| x == y),
    ("isnotequal(x, y)", |_, x, y| x != y),
    ("isgreater(x, y)", |_, x, y| x > y),
    ("isgreaterequal(x, y)", |_, x, y| x >= y),
    ("isless(x, y)", |_, x, y| x < y),
    ("islessequal(x, y)", |_, x, y| x <= y),
    ("islessgreater(x, y)", |_, x, y| x.partial_cmp(&y).is_some_and(|order| order.is_ne())),
    ("isordered(x, y)", |_, x, y| x.partial_cmp(&y).is_some()),
    ("isunordered(x, y)", |_, x, y| x.partial_cmp(&y).is_none()),
    ("isfinite(x)", |_, x, _| x.is_finite()),
    ("isinf(x)", |_, x, _| x.is_infinite()),
    ("isnan(x)", |_, x, _| x.is_nan()),
    ("isnormal(x)", |ty, x, _| x.is_normal() && !ty.is_denormal(x)),
    ("signbit(x)", |_, x, _| x.is_sign_negative()),
];

#[test]
fn predicates_give_one_for_a_scalar_and_all_ones_for_an_element() {
    for (ty, width) in [(Number::Float, 1), (Number::Float, 3), (Number::Double, 1), (Number::Double, 2)] {
        let inputs = columns(&[ty; 2], 100);
        let result_type = ty.with_sign(true);
        let outputs: Vec<_> = PREDICATES.iter().map(|predicate| (result_type, predicate.0.into())).collect();
        for ((call, holds), results) in PREDICATES.iter().zip(Machine::QPU.evaluate(&[ty; 2], &inputs, &outputs, width))
        {
            for (row, result) in results.into_iter().enumerate() {
                let (x, y) = (ty.real(inputs[0][row]), ty.real(inputs[1][row]));
                let expected = i128::from(holds(ty, x, y)) * if width == 1 { 1 } else { -1 };
                assert_eq!(result_type.integer(result), expected, "{call} of {} at {x:?}, {y:?}", ty.vector(width));
            }
        }
    }
}

#[test]
fn select_tests_all_of_a_scalar_and_the_top_bit_of_an_element() {
    for (index, ty) in Number::all().enumerate() {
        for width in [1, [2, 3, 4, 8, 16][index % 5]] {
            let types = [ty, ty, ty.with_sign(index % 3 == 0)];
            let inputs = columns(&types, 100);
            let results = Machine::QPU.evaluate(&types, &inputs, &[(ty, "select(x, y, z)".into())], width).remove(0);
            for (row, result) in results.into_iter().enumerate() {
                let test = if width == 1 { inputs[2][row] } else { inputs[2][row] >> (ty.bits() - 1) };
                assert_eq!(result, inputs[usize::from(test != 0)][row], "{}", ty.vector(width));
            }
        }
    }
}

#[test]
fn any_and_all_test_top_bits() {
    for (bits, width) in [(8, 16), (16, 8), (32, 3), (64, 4), (8, 1), (32, 2)] {
        let ty = Number::Integer { bits, signed: true };
        // Each vector has one element that differs from the rest, or none.
        let element = |index: usize| (index / width % (width + 1) == index % width) != (index / width > width);
        let values: Vec<u64> =
            (0..2 * (width + 1) * width).map(|index| ty.wrap(if element(index) { -2 } else { 9 })).collect();
        let outputs = ["any", "all"].map(|name| (ty, format!("({})({ty}){name}(x)", ty.vector(width))));
        let results = Machine::QPU.evaluate(&[ty], std::slice::from_ref(&values), &outputs, width);
        for (index, vector) in values.chunks(width).enumerate() {
            let negatives = vector.iter().filter(|&&value| value != 9).count();
            let expected = [negatives > 0, negatives == width].map(u64::from);
            assert_eq!([results[0][index * width], results[1][index * width]], expected, "{ty} {vector:?}");
        }
    }
}

#[test]
fn shuffles_use_only_the_low_bits_of_the_mask() {
    let (mut types, mut random) = (Number::all().cycle(), Random(6));
    for (from, to) in [2, 4, 8, 16].into_iter().flat_map(|from| [2, 4, 8, 16].map(|to| (from, to))) {
        let (ty, rows) = (types.next().unwrap(), 8);
        let mask_type = ty.with_sign(false);
        let source = format!(
            "kernel void test(global {ty}{from} *in, global {mask_type}{to} *mask,
                             global {ty}{to} *one, global {ty}{to} *two) {{
                size_t i = get_global_id(0);
                one[i] = shuffle(in[0], mask[i]);
                two[i] = shuffle2(in[0], in[1], mask[i]); }}"
        );
        let mut buffers = [(ty, 2 * from), (mask_type, rows * to), (ty, rows * to), (ty, rows * to)]
            .map(|(ty, count)| (ty, (0..count).map(|_| ty.wrap(random.bits().into())).collect::<Vec<u64>>()));
        Machine::QPU.prepare(&source).run(&Prepared::line(rows), &mut buffers);
        let picked =
            |count: usize| buffers[1].1.iter().map(|&index| buffers[0].1[index as usize % count]).collect::<Vec<_>>();
        assert_eq!(buffers[2].1, picked(from), "shuffle from {ty}{from} to {to}");
        assert_eq!(buffers[3].1, picked(2 * from), "shuffle2 from {ty}{from} to {to}");
    }
}
